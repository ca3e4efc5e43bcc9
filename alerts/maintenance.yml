# An optional rule that marks the nodes whose alerts alertmanager.yml holds back. Load it beside rules.yml.
groups:
  - name: amd-exporter-maintenance
    interval: 1m
    rules:
      # The schedulers name a node in the label node, and our alerts in instance, which may have a port.
      # A fault often causes the drain, and must reach somebody. So maintenance cannot begin within 15 minutes of a GPU's
      # problem, and the wait lets that problem be scraped. Once maintenance has begun, no problem ends it.
      - alert: AmdNodeInMaintenance
        expr: |
          group by (cluster, instance) (
            label_replace(up or last_over_time(job_instance:amd_exporter_pushed:group[1d]), "node", "$1", "instance", "([^:]+).*")
            and on (cluster, node) (kube_node_spec_unschedulable == 1 or slurm_node_cpu_total{status=~"drain.*"})
            unless on (cluster, node) slurm_node_drain_reason_info{reason=~"amd-exporter: .*"}
          )
          unless on (cluster, instance) (
            last_over_time(amd_gpu_health_problem[15m])
            unless on (cluster, instance) ALERTS{alertname="AmdNodeInMaintenance", alertstate="firing"}
          )
        for: 2m
        # The alerts that are held back keep firing for some minutes after the repair.
        keep_firing_for: 10m
        labels:
          severity: none
        annotations:
          summary: The node {{ $labels.instance }} is cordoned or drained, so its GPU alerts are held back.
