# Worker processes on this machine, which listen on loopback only.
kind: local
workers: 2
threads: 1
memory_limit: 2GB
