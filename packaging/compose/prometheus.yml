global:
  scrape_interval: 15s

rule_files: [rules.yml]

scrape_configs:
  - job_name: amd-exporter
    static_configs:
      - targets: ["exporter:9450"]
        # The name of the node in dashboards and alerts.
        labels: {instance: localhost}
