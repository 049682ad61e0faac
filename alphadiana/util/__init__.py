"""Small parts that know nothing about experiments: files, processes, secrets and this machine."""
