# yaml-language-server: $schema=job.schema.json
# Customer segments from a table that has gaps and text columns, with k chosen.
input: data/customers.csv
prepare:
  id_column: customer_id
  missing: skip
  scale: standard
choose_k:
  k_max: 8
output:
  run: results/segments/run.zarr
  labels: results/segments/customers.csv
  centers: results/segments/centres.csv
  report: results/segments/report.html
