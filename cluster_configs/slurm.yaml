# A Slurm job for each worker; the scheduler runs in the client. For another queue, set kind to pbs,
# sge, lsf, oar, moab or htcondor. Keys for TLS are made for the job, and kept while it runs in the
# working folder, which the nodes must share.
kind: slurm
host: 0.0.0.0 # Where the scheduler listens for the nodes.
workers: 8
threads: 16
memory_limit: 32GB
wait_seconds: 3600 # The queue may be long.
options: # For dask-jobqueue.
  walltime: "04:00:00"
