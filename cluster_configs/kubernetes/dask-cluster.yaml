# Use your own image, with the client's version of dkmeans.
apiVersion: kubernetes.dask.org/v1
kind: DaskCluster
metadata:
  name: dkmeans
spec:
  worker:
    replicas: 8
    spec:
      containers:
        - name: worker
          image: example.org/dkmeans:0.1.0
          args: [dask, worker, --name, $(DASK_WORKER_NAME), --nthreads, "4", --memory-limit, 8GiB, --no-dashboard]
          resources:
            limits: { cpu: "4", memory: 8Gi }
  scheduler:
    spec:
      containers:
        - name: scheduler
          image: example.org/dkmeans:0.1.0
          args: [dask, scheduler]
          ports:
            - { name: tcp-comm, containerPort: 8786, protocol: TCP }
            - { name: http-dashboard, containerPort: 8787, protocol: TCP }
          readinessProbe:
            httpGet: { port: http-dashboard, path: /health }
    service:
      type: ClusterIP
      selector:
        dask.org/cluster-name: dkmeans
        dask.org/component: scheduler
      ports:
        - { name: tcp-comm, port: 8786, targetPort: tcp-comm, protocol: TCP }
        - { name: http-dashboard, port: 8787, targetPort: http-dashboard, protocol: TCP }
