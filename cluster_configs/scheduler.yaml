# A scheduler that is already running, with no TLS: anyone who can reach it can run code on it.
kind: scheduler
address: tcp://127.0.0.1:8786
wait_seconds: 300 # For a worker, at the start or after the last one has gone.
