# yaml-language-server: $schema=job.schema.json
# Group embeddings by direction, on worker processes.
input: data/embeddings.parquet
cluster: ../cluster_configs/local.yaml
prepare:
  metric: cosine
fit:
  n_clusters: 12
output:
  run: results/embeddings/run.zarr
  labels: results/embeddings/groups.parquet
  distance: true
