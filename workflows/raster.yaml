# yaml-language-server: $schema=job.schema.json
# A map of land cover from a (band, y, x) image with a border of nodata.
input: data/scene.npy
prepare:
  feature_dim: 0
  nodata: 0
fit:
  n_clusters: 3
output:
  run: results/raster/run.zarr
  report: results/raster/report.html
resources:
  memory_limit: 1GB
