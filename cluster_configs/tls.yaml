# A scheduler that is already running, with TLS. Paths are from this file's folder.
kind: scheduler
address: tls://scheduler.example.org:8786
tls:
  ca_file: keys/ca.pem
  cert: keys/client.pem
  key: keys/client.key
