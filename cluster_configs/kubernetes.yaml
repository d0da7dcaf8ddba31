# A DaskCluster, by Dask's operator, which has no TLS. Apply kubernetes/network-policy.yaml first.
kind: kubernetes
resource: kubernetes/dask-cluster.yaml
tls: false
wait_seconds: 600
