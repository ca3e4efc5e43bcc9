services:
  exporter:
    command: ["--demo", "--counters=default"]
    # The demo writes its simulated node to a temporary folder.
    environment: {TMPDIR: /dev/shm}
