apiVersion: 1
providers:
  - name: amd-exporter
    folder: AMD GPUs
    type: file
    options:
      path: /etc/grafana/dashboards
