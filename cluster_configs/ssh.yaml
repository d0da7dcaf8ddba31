# The first host runs the scheduler, and each of the others runs workers. Keys for TLS are made for
# the job, and removed after it. Logins and known hosts are those of your SSH configuration.
kind: ssh
hosts: [node1.example.org, node1.example.org, node2.example.org]
workers: 1 # Processes on each host.
threads: 8
memory_limit: 16GB
# python: /opt/dkmeans/bin/python   # By default, the same path as here.
