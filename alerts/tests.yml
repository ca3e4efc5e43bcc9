# promtool test rules alerts/tests.yml
# Most cases list every alert that has ever fired, so a second alert for one cause fails them.
# A scraped series ends with `stale`. A pushed one just ends, and lingers for five minutes.
rule_files: [rules.yml]
evaluation_interval: 1m
group_eval_order: [amd-exporter-presence, amd-exporter]

tests:
  - name: a GPU that vanishes is missing, and not also unresponsive or its peers' lost link
    input_series:
      - {series: 'amd_gpu_up{instance="n", device="0", pci_address="a"}', values: 1x9 0x50}
      - {series: 'amd_gpu_health_problem{instance="n", device="0", pci_address="a", check="vanished"}', values: _x10 1x50}
      - {series: 'amd_gpu_health_problem{instance="n", device="0", pci_address="a", check="temperature"}', values: _x9 1x51}
      - {series: 'amd_gpu_health_problem{instance="n", device="0", pci_address="a", check="pcie_width"}', values: _x9 1x51}
      - {series: 'amd_gpu_health_problem{instance="n", device="0", pci_address="a", check="pending_pages"}', values: _x9 1x51}
      - {series: 'amd_gpu_health_problem{instance="n", device="1", pci_address="b", check="xgmi_link"}', values: _x10 1x50}
    promql_expr_test:
      - expr: &ever group without (alertstate, severity) (last_over_time(ALERTS{alertstate="firing"}[2d]))
        eval_time: 1h
        exp_samples:
          - {labels: '{alertname="AmdGpuMissing", instance="n", pci_address="a"}', value: 1}

  - name: a GPU that was forgotten or given to another driver is not missing
    input_series:
      - {series: 'amd_exporter_build_info{instance="n"}', values: 1x60}
      - {series: 'amd_gpu_info{instance="n", device="0", pci_address="a"}', values: 1x9 stale}
      - {series: 'amd_gpu_up{instance="n", device="0", pci_address="a"}', values: 1x9 stale}
      - {series: 'amd_node_gpu_released{instance="n", pci_address="a"}', values: _x10 1x50}
    promql_expr_test:
      - {expr: *ever, eval_time: 1h, exp_samples: []}

  - name: a GPU that the exporter does not remember is missing for a day, though another takes its number
    input_series:
      - {series: 'amd_exporter_build_info{instance="n"}', values: 1x1500}
      - {series: 'amd_gpu_info{instance="n", device="0", pci_address="a"}', values: 1x9 stale}
      - {series: 'amd_gpu_up{instance="n", device="0", pci_address="a"}', values: 1x9 stale}
      - {series: 'amd_gpu_info{instance="n", device="1", pci_address="b"}', values: 1x9 stale}
      - {series: 'amd_gpu_up{instance="n", device="1", pci_address="b"}', values: 1x9 stale}
      - {series: 'amd_gpu_up{instance="n", device="0", pci_address="b"}', values: _x10 1x1490}
    promql_expr_test:
      - expr: &now group without (alertstate, severity) (ALERTS{alertstate="firing"})
        eval_time: 23h
        exp_samples:
          - {labels: '{alertname="AmdGpuMissing", instance="n", pci_address="a"}', value: 1}
      - {expr: *now, eval_time: 25h, exp_samples: []}

  - name: a node that reboots with seven of eight GPUs has one alert, for as long as that lasts
    input_series:
      - {series: 'up{instance="n"}', values: 1x9 0x4 1x1600}
      - {series: 'amd_exporter_build_info{instance="n"}', values: 1x9 stale _x4 1x1600}
      - {series: 'amd_node_gpus_expected{instance="n"}', values: 8x9 stale _x4 8x1600}
      - {series: 'amd_node_gpus_missing{instance="n"}', values: 0x9 stale _x4 1x1560 0x39}
      - {series: 'amd_gpu_up{instance="n", device="0", pci_address="a"}', values: 1x9 stale _x4 1x1600}
      - {series: 'amd_gpu_up{instance="n", device="1", pci_address="b"}', values: 1x9 stale _x4 1x1600}
      - {series: 'amd_gpu_up{instance="n", device="2", pci_address="c"}', values: 1x9 stale _x4 1x1600}
      - {series: 'amd_gpu_up{instance="n", device="3", pci_address="d"}', values: 1x9 stale _x4 0x1560 1x39}
      - {series: 'amd_gpu_up{instance="n", device="4", pci_address="e"}', values: 1x9 stale _x4 1x1600}
      - {series: 'amd_gpu_up{instance="n", device="5", pci_address="f"}', values: 1x9 stale _x4 1x1600}
      - {series: 'amd_gpu_up{instance="n", device="6", pci_address="g"}', values: 1x9 stale _x4 1x1600}
      - {series: 'amd_gpu_up{instance="n", device="7", pci_address="h"}', values: 1x9 stale _x4 1x1600}
      - {series: 'amd_gpu_info{instance="n", device="3", pci_address="d", driver_version="6"}', values: 1x9 stale _x1565 1x39}
      - {series: 'amd_gpu_info{instance="n", device="3", pci_address="d"}', values: _x15 1x1560 stale}
      - {series: 'amd_gpu_health_problem{instance="n", device="3", pci_address="d", check="vanished"}', values: _x15 1x1560 stale}
      - {series: 'amd_gpu_health_problem{instance="n", device="0", pci_address="a", check="xgmi_link"}', values: _x15 1x1560 stale}
    promql_expr_test:
      - expr: *ever
        eval_time: 26h40m
        exp_samples: &fourth
          - {labels: '{alertname="AmdGpuMissing", instance="n", pci_address="d"}', value: 1}
      - {expr: *now, eval_time: 26h, exp_samples: *fourth}
      - {expr: *now, eval_time: 26h40m, exp_samples: []}

  - name: a GPU without a driver is missing, and not also unresponsive, unhealthy or a shortfall
    input_series:
      - {series: 'amd_node_gpus_expected{instance="n"}', values: 1x40}
      - {series: 'amd_node_gpus_missing{instance="n"}', values: 1x40}
      - {series: 'amd_gpu_up{instance="n", device="0", pci_address="a"}', values: 0x40}
      - {series: 'amd_gpu_health_problem{instance="n", device="0", pci_address="a", check="no_driver"}', values: 1x40}
      - {series: 'amd_exporter_source_up{instance="n", source="amdsmi"}', values: 0x40}
    promql_expr_test:
      - expr: *ever
        eval_time: 40m
        exp_samples:
          - {labels: '{alertname="AmdGpuMissing", instance="n", pci_address="a"}', value: 1}

  - name: GPUs that were never seen are one alert for the node, even if it has no other
    input_series:
      - {series: 'amd_node_gpus_expected{instance="n"}', values: 2x40}
      - {series: 'amd_node_gpus_missing{instance="n"}', values: 1x40}
      - {series: 'amd_gpu_up{instance="n", device="0", pci_address="a"}', values: 1x40}
      - {series: 'amd_gpu_health_problem{instance="n", device="0", pci_address="a", check="xgmi_link"}', values: 1x40}
      - {series: 'amd_node_gpus_expected{instance="empty"}', values: 8x40}
      - {series: 'amd_node_gpus_missing{instance="empty"}', values: 8x40}
    promql_expr_test:
      - expr: *ever
        eval_time: 40m
        exp_samples:
          - {labels: '{alertname="AmdNodeGpusMissing", instance="n"}', value: 1}
          - {labels: '{alertname="AmdNodeGpusMissing", instance="empty"}', value: 1}
    alert_rule_test:
      - alertname: AmdNodeGpusMissing
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: critical, instance: "n"}
            exp_annotations:
              summary: The node n lacks 1 of its expected GPUs.
              description: &compare >-
                Drain the node. Compare lspci with a sound node's and look for PCI errors in dmesg, then power-cycle
                the node. If it is meant to have fewer, lower --health.expected-gpus.
          - exp_labels: {severity: critical, instance: empty}
            exp_annotations:
              summary: The node empty lacks 8 of its expected GPUs.
              description: *compare

  - name: a GPU lost with the exporter's state is named for a day, and then counted without a gap
    input_series:
      - {series: 'amd_exporter_build_info{instance="n"}', values: 1x1500}
      - {series: 'amd_node_gpus_expected{instance="n"}', values: 2x1500}
      - {series: 'amd_node_gpus_missing{instance="n"}', values: 0x9 1x1490}
      - {series: 'amd_gpu_info{instance="n", device="0", pci_address="a"}', values: 1x9 stale}
      - {series: 'amd_gpu_up{instance="n", device="0", pci_address="a"}', values: 1x9 stale}
      - {series: 'amd_gpu_up{instance="n", device="1", pci_address="b"}', values: 1x9 stale}
      - {series: 'amd_gpu_up{instance="n", device="0", pci_address="b"}', values: _x10 1x1490}
    promql_expr_test:
      - expr: *ever
        eval_time: 23h
        exp_samples:
          - {labels: '{alertname="AmdGpuMissing", instance="n", pci_address="a"}', value: 1}
      - expr: *now
        eval_time: 25h
        exp_samples:
          - {labels: '{alertname="AmdNodeGpusMissing", instance="n"}', value: 1}
      - {expr: 'count_over_time(absent(ALERTS{alertstate="firing"})[24h:1m])', eval_time: 25h, exp_samples: []}

  - name: a driver that loads late and a GPU that appears late are no alerts
    input_series:
      - {series: 'amd_node_gpus_expected{instance="n"}', values: 2x30}
      - {series: 'amd_node_gpus_missing{instance="n"}', values: 2x2 0x27}
      - {series: 'amd_gpu_up{instance="n", device="0", pci_address="a"}', values: 0x2 1x27}
      - {series: 'amd_gpu_health_problem{instance="n", device="0", pci_address="a", check="no_driver"}', values: 1x2 stale}
      - {series: 'amd_gpu_up{instance="n", device="1", pci_address="b"}', values: _x3 1x27}
    promql_expr_test:
      - {expr: *ever, eval_time: 30m, exp_samples: []}

  - name: two GPUs that swap numbers are not missing, and an idle job stays idle beside a busy one
    input_series:
      - {series: 'amd_exporter_build_info{instance="n"}', values: 1x70}
      - {series: 'amd_node_gpus_expected{instance="n"}', values: 2x70}
      - {series: 'amd_node_gpus_missing{instance="n"}', values: 0x70}
      - {series: 'amd_gpu_up{instance="n", device="0", pci_address="a"}', values: 1x29}
      - {series: 'amd_gpu_info{instance="n", device="0", pci_address="a"}', values: 1x29}
      - {series: 'amd_gpu_workload_info{instance="n", device="0", pci_address="a", kind="job", job_id="idle"}', values: 1x29}
      - {series: 'amd_gpu_busy_seconds_total{instance="n", device="0", pci_address="a", block="gfx"}', values: 0x29}
      - {series: 'amd_gpu_up{instance="n", device="1", pci_address="b"}', values: 1x29}
      - {series: 'amd_gpu_info{instance="n", device="1", pci_address="b"}', values: 1x29}
      - {series: 'amd_gpu_workload_info{instance="n", device="1", pci_address="b", kind="job", job_id="busy"}', values: 1x29}
      - {series: 'amd_gpu_busy_seconds_total{instance="n", device="1", pci_address="b", block="gfx"}', values: 0+60x29}
      - {series: 'amd_gpu_up{instance="n", device="1", pci_address="a"}', values: _x30 1x40}
      - {series: 'amd_gpu_info{instance="n", device="1", pci_address="a"}', values: _x30 1x40}
      - {series: 'amd_gpu_workload_info{instance="n", device="1", pci_address="a", kind="job", job_id="idle"}', values: _x30 1x40}
      - {series: 'amd_gpu_busy_seconds_total{instance="n", device="1", pci_address="a", block="gfx"}', values: _x30 0x40}
      - {series: 'amd_gpu_up{instance="n", device="0", pci_address="b"}', values: _x30 1x40}
      - {series: 'amd_gpu_info{instance="n", device="0", pci_address="b"}', values: _x30 1x40}
      - {series: 'amd_gpu_workload_info{instance="n", device="0", pci_address="b", kind="job", job_id="busy"}', values: _x30 1x40}
      - {series: 'amd_gpu_busy_seconds_total{instance="n", device="0", pci_address="b", block="gfx"}', values: _x30 0+60x40}
    promql_expr_test:
      - expr: *ever
        eval_time: 70m
        exp_samples:
          - {labels: '{alertname="AmdGpuAllocationIdle", instance="n", kind="job", job_id="idle"}', value: 1}

  - name: a driver reload, a reset and the end of a demo are no alerts
    input_series:
      - {series: 'amd_exporter_build_info{instance="n"}', values: 1x60}
      - {series: 'amd_gpu_up{instance="n", device="0", pci_address="a"}', values: 1x9 0 0 1x9 0 0 0 1x35}
      - {series: 'amd_gpu_health_problem{instance="n", device="0", pci_address="a", check="vanished"}', values: _x10 1 1}
      - {series: 'amd_gpu_info{instance="n", device="1", pci_address="b", simulated="true"}', values: 1x5 stale}
    promql_expr_test:
      - {expr: *ever, eval_time: 1h, exp_samples: []}

  - name: a hung GPU is one alert, which lasts through a restart
    input_series:
      - {series: 'amd_gpu_up{instance="n", device="0", pci_address="a"}', values: 0x29 stale _ 0x28}
      - {series: 'amd_gpu_health_problem{instance="n", device="0", pci_address="a", check="unresponsive"}', values: 1x60}
      - {series: 'amd_exporter_source_up{instance="n", source="amdsmi"}', values: 0x29 stale _ 0x28}
    promql_expr_test:
      - expr: *ever
        eval_time: 1h
        exp_samples: &unresponsive
          - {labels: '{alertname="AmdGpuUnresponsive", instance="n", device="0", pci_address="a"}', value: 1}
      - {expr: *now, eval_time: 33m, exp_samples: *unresponsive}

  - name: new uncorrectable errors are one alert for an hour, and then leave the GPU unhealthy
    input_series:
      - {series: 'amd_gpu_ecc_errors_total{instance="n", device="0", pci_address="a", block="umc", severity="uncorrectable"}', values: 0x9 2x110}
      - {series: 'amd_gpu_ecc_errors_total{instance="n", device="0", pci_address="a", block="gfx", severity="uncorrectable"}', values: 0x9 1x110}
      - {series: 'amd_gpu_health_problem{instance="n", device="0", pci_address="a", check="ecc_uncorrectable"}', values: _x10 1x110}
      - {series: 'amd_gpu_health_problem{instance="n", device="0", pci_address="a", check="pending_pages"}', values: _x10 1x110}
    promql_expr_test:
      - expr: *ever
        eval_time: 1h
        exp_samples:
          - {labels: '{alertname="AmdGpuUncorrectableErrors", instance="n", device="0", pci_address="a"}', value: 1}
      - expr: *now
        eval_time: 2h
        exp_samples:
          - {labels: '{alertname="AmdGpuUnhealthy", instance="n", device="0", pci_address="a", check="ecc_uncorrectable"}', value: 1}

  - name: old errors are not new after a restart or a driver reload, and corrected ones do not count
    input_series:
      - {series: 'amd_gpu_ecc_errors_total{instance="n", device="0", pci_address="a", severity="uncorrectable"}', values: _x5 3x9 stale _x8 3x9 0x25}
      - {series: 'amd_gpu_ecc_errors_total{instance="n", device="0", pci_address="a", severity="correctable"}', values: 0+5x60}
    promql_expr_test:
      - {expr: *ever, eval_time: 1h, exp_samples: []}

  - name: too many retired pages are unhealthy, and a page that is soon retired is not
    input_series:
      - {series: 'amd_gpu_health_problem{instance="n", device="0", pci_address="a", check="retired_pages"}', values: 1x30}
      - {series: 'amd_gpu_health_problem{instance="n", device="1", pci_address="b", check="pending_pages"}', values: 1x3}
    promql_expr_test:
      - expr: *ever
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="AmdGpuUnhealthy", instance="n", device="0", pci_address="a", check="retired_pages"}', value: 1}

  - name: a GPU near its limit or the operator's margin overheats, and is not also throttled
    input_series:
      - {series: 'amd_gpu_temperature_celsius{instance="n", device="0", pci_address="a", sensor="junction"}', values: 98x40}
      - {series: 'amd_gpu_temperature_limit_celsius{instance="n", device="0", pci_address="a", sensor="junction", limit="critical"}', values: 100x40}
      - {series: 'amd_gpu_throttled_seconds_total{instance="n", device="0", pci_address="a", reason="thermal"}', values: 0+60x40}
      - {series: 'amd_gpu_health_problem{instance="n", device="1", pci_address="b", check="temperature"}', values: 1x40}
    promql_expr_test:
      - expr: *ever
        eval_time: 40m
        exp_samples:
          - {labels: '{alertname="AmdGpuOverheating", instance="n", device="0", pci_address="a"}', value: 1}
          - {labels: '{alertname="AmdGpuOverheating", instance="n", device="1", pci_address="b"}', value: 1}

  - name: one pushed spike is not overheating, and each sensor has its own limit
    input_series:
      - {series: 'amd_gpu_temperature_celsius{instance="n", device="0", pci_address="a", sensor="junction"}', values: 80x9 101 80x30}
      - {series: 'amd_gpu_temperature_celsius{instance="n", device="0", pci_address="a", sensor="memory"}', values: 100x40}
      - {series: 'amd_gpu_temperature_limit_celsius{instance="n", device="0", pci_address="a", sensor="junction", limit="critical"}', values: 100x40}
      - {series: 'amd_gpu_temperature_limit_celsius{instance="n", device="0", pci_address="a", sensor="memory", limit="critical"}', values: 105x40}
      - {series: 'amd_gpu_health_problem{instance="n", device="0", pci_address="a", check="temperature"}', values: _x10 1}
    promql_expr_test:
      - {expr: *ever, eval_time: 40m, exp_samples: []}

  - name: throttling is seen by an Instinct's seconds, for two reasons at once, and by a Radeon's state
    input_series:
      - {series: 'amd_gpu_throttled_seconds_total{instance="n", device="0", pci_address="a", reason="memory_thermal"}', values: 0+30x30}
      - {series: 'amd_gpu_throttled_seconds_total{instance="n", device="0", pci_address="a", reason="prochot"}', values: 0+20x30}
      - {series: 'amd_gpu_throttle_active{instance="n", device="1", pci_address="b", reason="thermal"}', values: 1x30}
    alert_rule_test:
      - alertname: AmdGpuThrottled
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, instance: "n", device: "0", pci_address: a}
            exp_annotations:
              summary: GPU 0 (a) on n is throttled by heat or PROCHOT 50% of the time.
              description: &cool >-
                Its jobs run slower. Compare its temperatures with its neighbours' and check its cooling. For the
                reason prochot, check the power supplies and the BMC's log.
          - exp_labels: {severity: warning, instance: "n", device: "1", pci_address: b}
            exp_annotations:
              summary: GPU 1 (b) on n is throttled by heat or PROCHOT 100% of the time.
              description: *cool

  - name: the power cap, a counter that restarts, and the last state before sleep are not throttling
    input_series:
      - {series: 'amd_gpu_throttled_seconds_total{instance="n", device="0", pci_address="a", reason="power"}', values: 0+60x40}
      - {series: 'amd_gpu_throttled_seconds_total{instance="n", device="0", pci_address="a", reason="thermal"}', values: 9000+1x9 0+1x30}
      - {series: 'amd_gpu_throttle_active{instance="n", device="1", pci_address="b", reason="power"}', values: 1x40}
      - {series: 'amd_gpu_throttle_active{instance="n", device="2", pci_address="c", reason="thermal"}', values: 0x9 1x2 stale}
    promql_expr_test:
      - {expr: *ever, eval_time: 40m, exp_samples: []}

  - name: a narrow PCIe link is an alert, and so are the two ends of an XGMI link together
    input_series:
      - {series: 'amd_gpu_health_problem{instance="n", device="0", pci_address="a", check="pcie_width"}', values: 1x30}
      - {series: 'amd_gpu_health_problem{instance="n", device="1", pci_address="b", check="xgmi_link"}', values: 1x30}
      - {series: 'amd_gpu_health_problem{instance="n", device="2", pci_address="c", check="xgmi_link"}', values: 1x30}
    promql_expr_test:
      - expr: *ever
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="AmdGpuPcieLinkDegraded", instance="n", device="0", pci_address="a"}', value: 1}
          - {labels: '{alertname="AmdGpuXgmiLinkDown", instance="n"}', value: 1}

  - name: an idle Radeon's narrow link, and links that retrain, are not degraded
    input_series:
      - {series: 'amd_gpu_pcie_link_width{instance="n", device="0", pci_address="a"}', values: 1x30}
      - {series: 'amd_gpu_pcie_link_max_width{instance="n", device="0", pci_address="a"}', values: 16x30}
      - {series: 'amd_gpu_health_problem{instance="n", device="1", pci_address="b", check="pcie_width"}', values: 1 1}
      - {series: 'amd_gpu_health_problem{instance="n", device="1", pci_address="b", check="xgmi_link"}', values: 1 1}
    promql_expr_test:
      - {expr: *ever, eval_time: 30m, exp_samples: []}

  - name: a job's idle GPUs are one alert, and a pod's idle Radeon is another
    input_series:
      - {series: 'amd_gpu_workload_info{instance="n", device="0", pci_address="a", kind="job", job_id="7", job_user="u"}', values: 1x70}
      - {series: 'amd_gpu_workload_info{instance="n", device="1", pci_address="b", kind="job", job_id="7", job_user="u"}', values: 1x70}
      - {series: 'amd_gpu_workload_info{instance="n", device="2", pci_address="c", kind="job", job_id="7", job_user="u"}', values: 1x70}
      - {series: 'amd_gpu_busy_seconds_total{instance="n", device="0", pci_address="a", block="gfx"}', values: 5000+1x29 0+1x40}
      - {series: 'amd_gpu_busy_seconds_total{instance="n", device="1", pci_address="b", block="gfx"}', values: 0x70}
      - {series: 'amd_gpu_busy_seconds_total{instance="n", device="2", pci_address="c", block="gfx"}', values: 0+50x70}
      - {series: 'amd_gpu_workload_info{instance="r", device="0", pci_address="a", kind="pod", namespace="ns", pod="p", container="a"}', values: 1x70}
      - {series: 'amd_gpu_workload_info{instance="r", device="0", pci_address="a", kind="pod", namespace="ns", pod="p", container="b"}', values: 1x70}
      - {series: 'amd_gpu_busy_ratio{instance="r", device="0", pci_address="a", block="gfx"}', values: 0.01x70}
    alert_rule_test:
      - {alertname: AmdGpuAllocationIdle, eval_time: 55m, exp_alerts: []}
      - alertname: AmdGpuAllocationIdle
        eval_time: 70m
        exp_alerts:
          - exp_labels: {severity: info, instance: "n", kind: job, job_id: "7", job_user: u}
            exp_annotations:
              summary: Job 7 has left 2 of its GPUs or partitions on n idle for an hour.
              description: &ask Ask its owner whether it is stuck, and to end it or request fewer GPUs.
          - exp_labels: {severity: info, instance: r, kind: pod, namespace: ns, pod: p}
            exp_annotations:
              summary: Pod ns/p has left 1 of its GPUs or partitions on r idle for an hour.
              description: *ask

  - name: a sleeping GPU is idle, and partitions are judged one by one
    input_series:
      - {series: 'amd_gpu_workload_info{instance="n", device="0", pci_address="a", kind="pod", pod="asleep"}', values: 1x70}
      - {series: 'amd_gpu_suspended{instance="n", device="0", pci_address="a"}', values: 1x70}
      - {series: 'amd_gpu_workload_info{instance="n", device="1", pci_address="b", partition="0", kind="pod", pod="idle"}', values: 1x70}
      - {series: 'amd_gpu_workload_info{instance="n", device="1", pci_address="b", partition="1", kind="pod", pod="busy"}', values: 1x70}
      - {series: 'amd_gpu_busy_seconds_total{instance="n", device="1", pci_address="b", block="gfx"}', values: 0+2x70}
      - {series: 'amd_gpu_engine_busy_seconds_total{instance="n", device="1", pci_address="b", partition="0", block="gfx", xcc="0"}', values: 0x70}
      - {series: 'amd_gpu_engine_busy_seconds_total{instance="n", device="1", pci_address="b", partition="1", block="gfx", xcc="1"}', values: 0+16x70}
      - {series: 'amd_gpu_workload_info{instance="n", device="2", pci_address="c", partition="0", kind="pod", pod="sampled"}', values: 1x70}
      - {series: 'amd_gpu_engine_busy_ratio{instance="n", device="2", pci_address="c", partition="0", block="gfx", xcc="0"}', values: 0x70}
    promql_expr_test:
      - expr: *ever
        eval_time: 70m
        exp_samples:
          - {labels: '{alertname="AmdGpuAllocationIdle", instance="n", kind="pod", pod="asleep"}', value: 1}
          - {labels: '{alertname="AmdGpuAllocationIdle", instance="n", kind="pod", pod="idle"}', value: 1}
          - {labels: '{alertname="AmdGpuAllocationIdle", instance="n", kind="pod", pod="sampled"}', value: 1}

  - name: work between samples, video, a desktop and a GPU without readings are not idle allocations
    input_series:
      - {series: 'amd_gpu_workload_info{instance="n", device="0", pci_address="a", kind="pod", pod="bursts"}', values: 1x70}
      - {series: 'amd_gpu_busy_seconds_total{instance="n", device="0", pci_address="a", block="gfx"}', values: 0+20x70}
      - {series: 'amd_gpu_busy_ratio{instance="n", device="0", pci_address="a", block="gfx"}', values: 0x70}
      - {series: 'amd_gpu_workload_info{instance="n", device="1", pci_address="b", kind="pod", pod="video"}', values: 1x70}
      - {series: 'amd_gpu_busy_ratio{instance="n", device="1", pci_address="b", block="gfx"}', values: 0x70}
      - {series: 'amd_gpu_engine_busy_ratio{instance="n", device="1", pci_address="b", block="vcn"}', values: 0.6x70}
      - {series: 'amd_gpu_workload_info{instance="n", device="2", pci_address="c", kind="unit", program="sway"}', values: 1x70}
      - {series: 'amd_gpu_busy_ratio{instance="n", device="2", pci_address="c", block="gfx"}', values: 0x70}
      - {series: 'amd_gpu_workload_info{instance="n", device="3", pci_address="d", kind="pod", pod="unread"}', values: 1x70}
      - {series: 'amd_gpu_suspended{instance="n", device="3", pci_address="d"}', values: 0x70}
    promql_expr_test:
      - {expr: *ever, eval_time: 70m, exp_samples: []}

  - name: an exporter that is down is one alert for as long as it lasts, though it pushed too
    input_series:
      - {series: 'up{job="any", instance="n"}', values: 1x9 0x1550 1x10}
      - {series: 'up{job="node", instance="n"}', values: 1x9 0x1560}
      - {series: 'amd_exporter_build_info{job="any", instance="n"}', values: 1x9 stale _x1550 1x10}
      - {series: 'amd_exporter_build_info{job="pushed", instance="n"}', values: 1x9}
    promql_expr_test:
      - expr: *ever
        eval_time: 26h
        exp_samples: &down
          - {labels: '{alertname="AmdExporterDown", job="any", instance="n"}', value: 1}
      - {expr: *now, eval_time: 26h, exp_samples: *down}
      - {expr: *now, eval_time: 26h5m, exp_samples: []}

  - name: an exporter that stops pushing is silent, and its GPUs are not missing
    input_series:
      - {series: 'amd_exporter_build_info{job="any", instance="n"}', values: 1x9}
      - {series: 'amd_gpu_info{job="any", instance="n", device="0", pci_address="a"}', values: 1x9}
      - {series: 'amd_gpu_up{job="any", instance="n", device="0", pci_address="a"}', values: 1x9}
    promql_expr_test:
      - expr: *ever
        eval_time: 40m
        exp_samples:
          - {labels: '{alertname="AmdExporterSilent", instance="n"}', value: 1}

  - name: upgrades, scraped or pushed, and a target that is removed are no alerts
    input_series:
      - {series: 'up{job="any", instance="scraped"}', values: 1x9 0x2 1x27}
      - {series: 'amd_exporter_build_info{job="any", instance="scraped", version="1"}', values: 1x9 stale}
      - {series: 'amd_exporter_build_info{job="any", instance="scraped", version="2"}', values: _x13 1x27}
      - {series: 'amd_exporter_build_info{job="any", instance="pushed", version="1"}', values: 1x9}
      - {series: 'amd_exporter_build_info{job="any", instance="pushed", version="2"}', values: _x16 1x24}
      - {series: 'up{job="any", instance="removed"}', values: 1x9 stale}
      - {series: 'amd_exporter_build_info{job="any", instance="removed"}', values: 1x9 stale}
    promql_expr_test:
      - {expr: *ever, eval_time: 40m, exp_samples: []}

  - name: a source that keeps failing is an alert, and one that recovers is not
    input_series:
      - {series: 'amd_gpu_up{instance="n", device="0", pci_address="a"}', values: 1x30}
      - {series: 'amd_exporter_source_up{instance="n", source="amdsmi"}', values: 0x30}
      - {series: 'amd_exporter_source_up{instance="n", source="kubelet"}', values: 1x4 0x9 1x15}
    promql_expr_test:
      - expr: *ever
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="AmdExporterSourceFailing", instance="n", source="amdsmi"}', value: 1}

  - name: pushes that keep failing are an alert, and a collector's restart is not
    input_series:
      - {series: 'amd_exporter_otlp_pushes_total{instance="n"}', values: 0+1x40}
      - {series: 'amd_exporter_otlp_push_failures_total{instance="n"}', values: 0+1x40}
      - {series: 'amd_exporter_otlp_pushes_total{instance="blip"}', values: 0+1x40}
      - {series: 'amd_exporter_otlp_push_failures_total{instance="blip"}', values: 0x9 1 2 3 4x27}
    promql_expr_test:
      - expr: *ever
        eval_time: 40m
        exp_samples:
          - {labels: '{alertname="AmdExporterPushFailing", instance="n"}', value: 1}
