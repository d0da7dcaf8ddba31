# Only the cluster's own pods, the job's, and the operator may reach the cluster.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: dkmeans
spec:
  podSelector:
    matchLabels: { dask.org/cluster-name: dkmeans }
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: { dask.org/cluster-name: dkmeans }
        - podSelector:
            matchLabels: { app.kubernetes.io/name: dkmeans-nightly }
        - namespaceSelector:
            matchLabels: { kubernetes.io/metadata.name: dask-operator }
