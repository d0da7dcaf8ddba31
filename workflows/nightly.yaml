# yaml-language-server: $schema=job.schema.json
# A refit for each day, which keeps the cluster numbers of the last one and flags drift:
#   dkmeans run nightly.yaml --set date=2026-01-02
values:
  date: 2026-01-01
input: data/orders/${date}.parquet
fit:
  n_clusters: 4
  init: results/nightly/*.zarr # The last finished run before this one. The first has none.
drift:
  max_movement: 2
output:
  run: results/nightly/${date}.zarr
  labels: results/nightly/${date}.parquet
  overwrite: true # A day's data may be restated.
