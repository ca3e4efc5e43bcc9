# An example for Alertmanager, which holds back the alerts of a node in maintenance. Prometheus must load maintenance.yml.
route:
  receiver: operators
  # GPUs of one node that fail together make one notification.
  group_by: [alertname, cluster, instance]
  group_wait: 30s
  group_interval: 5m
  routes:
    - matchers: ['alertname="AmdNodeInMaintenance"']
      receiver: nobody

inhibit_rules:
  - source_matchers: ['alertname="AmdNodeInMaintenance"']
    # A node that is draining still runs jobs, whose owners must learn of wrong results and faults.
    target_matchers:
      - alertname=~"Amd(Gpu|Node|Exporter).*"
      - alertname!~"AmdGpuUncorrectableErrors|AmdGpuWorkload.*"
    equal: [cluster, instance]

receivers:
  - name: nobody
  - name: operators
    webhook_configs:
      - url: http://localhost:5001/
