# promtool test rules alerts/tests.yml
# Most cases list every alert that has ever fired, so a second alert for one cause fails them.
# A scraped series ends with `stale`. A pushed one just ends, and lingers for five minutes.
rule_files: [rules.yml, maintenance.yml]
evaluation_interval: 1m
group_eval_order: [amd-exporter-presence, amd-exporter, amd-exporter-itself, amd-exporter-jobs, amd-exporter-maintenance]

tests:
  - name: a GPU that vanishes is missing, and not also unresponsive or its peers' lost link
    input_series:
      - {series: 'amd_gpu_up{instance="n", device="0", pci_address="a"}', values: 1x9 0x50}
      - {series: 'amd_gpu_health_problem{instance="n", device="0", pci_address="a", check="vanished"}', values: _x10 1x50}
      - {series: 'amd_gpu_health_problem{instance="n", device="0", pci_address="a", check="temperature"}', values: _x9 1x51}
      - {series: 'amd_gpu_health_warning{instance="n", device="0", pci_address="a", check="pcie_width"}', values: _x9 1x51}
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
                Drain the node, and run "amd-exporter check" and lspci on it. If lspci lists the GPUs, look at the
                amdgpu driver and dmesg: a power cycle does not cure a missing driver. If not, run
                "amd-exporter events", then power-cycle the node. If it is meant to have fewer, use
                "amd-exporter forget" and lower --health.expected-gpus.
              problems: xgmi_link
              action: see the description
              owner: none known
          - exp_labels: {severity: critical, instance: empty}
            exp_annotations:
              summary: The node empty lacks 8 of its expected GPUs.
              description: *compare
              problems: unknown
              action: see the description
              owner: none known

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

  - name: GPUs that all leave within a minute, and return one after another, are one alert for the node
    input_series:
      - {series: 'amd_node_gpus_expected{instance="n"}', values: 3x70}
      - {series: 'amd_node_gpus_missing{instance="n"}', values: 0x9 1 3x38 2 0x19}
      - {series: 'amd_exporter_source_up{instance="n", source="amdsmi"}', values: 1x10 0x38 1x20}
      - {series: 'amd_gpu_up{instance="n", device="0", pci_address="a"}', values: 1x9 0x39 1x20}
      - {series: 'amd_gpu_health_problem{instance="n", device="0", pci_address="a", check="vanished"}', values: _x10 1x39 stale}
      - {series: 'amd_gpu_health_problem{instance="n", device="0", pci_address="a", check="device_lost"}', values: _x10 1x39 stale}
      - {series: 'amd_gpu_up{instance="n", device="1", pci_address="b"}', values: 1x10 0x39 1x19}
      - {series: 'amd_gpu_health_problem{instance="n", device="1", pci_address="b", check="vanished"}', values: _x11 1x39 stale}
      - {series: 'amd_gpu_health_problem{instance="n", device="1", pci_address="b", check="pending_pages"}', values: _x11 1x39 stale}
      - {series: 'amd_gpu_up{instance="n", device="2", pci_address="c"}', values: 1x10 0x39 1x19}
      - {series: 'amd_gpu_health_problem{instance="n", device="2", pci_address="c", check="vanished"}', values: _x11 1x39 stale}
      - {series: 'amd_gpu_health_problem{instance="n", device="2", pci_address="c", check="xgmi_link"}', values: _x10 1x40 stale}
    promql_expr_test:
      - expr: *ever
        eval_time: 70m
        exp_samples:
          - {labels: '{alertname="AmdNodeGpusMissing", instance="n"}', value: 1}
      # Exactly one alert fires in each minute.
      - {expr: 'count_over_time(absent(count(ALERTS{alertstate="firing"}) == 1)[35m:1m])', eval_time: 54m, exp_samples: []}
      - {expr: *now, eval_time: 1h, exp_samples: []}

  - name: a node that stays without its driver is one alert, once the wait for each GPU has ended
    input_series:
      - {series: 'amd_node_gpus_expected{instance="n"}', values: 2x60}
      - {series: 'amd_node_gpus_missing{instance="n"}', values: 2x60}
      - {series: 'amd_gpu_up{instance="n", device="0", pci_address="a"}', values: 0x60}
      - {series: 'amd_gpu_health_problem{instance="n", device="0", pci_address="a", check="no_driver"}', values: 1x60}
      - {series: 'amd_gpu_health_action{instance="n", device="0", pci_address="a", action="wait"}', values: 1x29 stale}
      - {series: 'amd_gpu_health_action{instance="n", device="0", pci_address="a", action="reboot"}', values: _x30 1x30}
      - {series: 'amd_gpu_up{instance="n", device="1", pci_address="b"}', values: 0x60}
      - {series: 'amd_gpu_health_problem{instance="n", device="1", pci_address="b", check="no_driver"}', values: 1x60}
      - {series: 'amd_gpu_health_action{instance="n", device="1", pci_address="b", action="wait"}', values: 1x30 stale}
      - {series: 'amd_gpu_health_action{instance="n", device="1", pci_address="b", action="reboot"}', values: _x31 1x30}
    promql_expr_test:
      - {expr: *ever, eval_time: 36m, exp_samples: []}
      - expr: *ever
        eval_time: 1h
        exp_samples:
          - {labels: '{alertname="AmdNodeGpusMissing", instance="n"}', value: 1}
    alert_rule_test:
      - alertname: AmdNodeGpusMissing
        eval_time: 1h
        exp_alerts:
          - exp_labels: {severity: critical, instance: "n"}
            exp_annotations:
              summary: The node n lacks 2 of its expected GPUs.
              description: *compare
              problems: no_driver
              action: reboot
              owner: none known

  - name: a GPU's alert and its node's take over from each other, with no gap or overlap
    input_series:
      - {series: 'amd_node_gpus_expected{instance="n"}', values: 2x70}
      - {series: 'amd_node_gpus_missing{instance="n"}', values: 1x19 2x19 1x30}
      - {series: 'amd_gpu_up{instance="n", device="0", pci_address="a"}', values: 0x70}
      - {series: 'amd_gpu_health_problem{instance="n", device="0", pci_address="a", check="vanished"}', values: 1x70}
      - {series: 'amd_gpu_up{instance="n", device="1", pci_address="b"}', values: 1x19 0x19 1x30}
      - {series: 'amd_gpu_health_problem{instance="n", device="1", pci_address="b", check="vanished"}', values: _x20 1x19 stale}
    promql_expr_test:
      - expr: *now
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="AmdNodeGpusMissing", instance="n"}', value: 1}
      - expr: *now
        eval_time: 1h
        exp_samples:
          - {labels: '{alertname="AmdGpuMissing", instance="n", pci_address="a"}', value: 1}
      # Exactly one alert fires in each minute.
      - {expr: 'count_over_time(absent(count(ALERTS{alertstate="firing"}) == 1)[64m:1m])', eval_time: 70m, exp_samples: []}

  - name: a missing GPU keeps its own alert while the others wait for a new driver
    input_series:
      - {series: 'amd_node_gpus_expected{instance="n"}', values: 2x40}
      - {series: 'amd_node_gpus_missing{instance="n"}', values: 1x9 2x19 1x10}
      - {series: 'amd_gpu_up{instance="n", device="0", pci_address="a"}', values: 0x40}
      - {series: 'amd_gpu_health_problem{instance="n", device="0", pci_address="a", check="vanished"}', values: 1x40}
      - {series: 'amd_gpu_up{instance="n", device="1", pci_address="b"}', values: 1x9 0x19 1x10}
      - {series: 'amd_gpu_health_problem{instance="n", device="1", pci_address="b", check="vanished"}', values: _x10 1x19 stale}
      - {series: 'amd_gpu_health_action{instance="n", device="1", pci_address="b", action="wait"}', values: _x10 1x19 stale}
    promql_expr_test:
      - expr: *ever
        eval_time: 40m
        exp_samples:
          - {labels: '{alertname="AmdGpuMissing", instance="n", pci_address="a"}', value: 1}
      # Exactly one alert fires in each minute.
      - {expr: 'count_over_time(absent(count(ALERTS{alertstate="firing"}) == 1)[34m:1m])', eval_time: 40m, exp_samples: []}

  - name: one GPU without a driver, beside seven that were never seen, is one alert
    input_series:
      - {series: 'amd_node_gpus_expected{instance="n"}', values: 8x20}
      - {series: 'amd_node_gpus_missing{instance="n"}', values: 8x20}
      - {series: 'amd_gpu_up{instance="n", device="0", pci_address="a"}', values: 0x20}
      - {series: 'amd_gpu_health_problem{instance="n", device="0", pci_address="a", check="no_driver"}', values: 1x20}
    promql_expr_test:
      - expr: *ever
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="AmdNodeGpusMissing", instance="n"}', value: 1}

  - name: a name that returns on a machine without GPUs is no alert
    input_series:
      # The same CPU, but the target was gone meanwhile.
      - {series: 'amd_gpu_info{instance="twin", device="0", pci_address="a"}', values: 1x9 stale}
      - {series: 'amd_gpu_up{instance="twin", device="0", pci_address="a"}', values: 1x9 stale}
      - {series: 'amd_gpu_info{instance="twin", device="1", pci_address="b"}', values: 1x9 stale}
      - {series: 'amd_gpu_up{instance="twin", device="1", pci_address="b"}', values: 1x9 stale}
      - {series: 'up{instance="twin"}', values: 1x9 stale _x9 1x40}
      - {series: 'amd_exporter_build_info{instance="twin"}', values: 1x9 stale _x9 1x40}
      - {series: 'amd_cpu_info{instance="twin", cpu="0", model_name="EPYC"}', values: 1x9 stale _x9 1x40}
      # A fixed target, with another model of CPU, or more CPUs.
      - {series: 'amd_gpu_info{instance="model", device="0", pci_address="a"}', values: 1x9 stale}
      - {series: 'amd_gpu_up{instance="model", device="0", pci_address="a"}', values: 1x9 stale}
      - {series: 'up{instance="model"}', values: 1x9 0x3 1x46}
      - {series: 'amd_exporter_build_info{instance="model"}', values: 1x9 stale _x3 1x46}
      - {series: 'amd_cpu_info{instance="model", cpu="0", model_name="EPYC"}', values: 1x9 stale}
      - {series: 'amd_cpu_info{instance="model", cpu="0", model_name="Xeon"}', values: _x14 1x46}
      - {series: 'amd_gpu_info{instance="size", device="0", pci_address="a"}', values: 1x9 stale}
      - {series: 'amd_gpu_up{instance="size", device="0", pci_address="a"}', values: 1x9 stale}
      - {series: 'up{instance="size"}', values: 1x9 0x3 1x46}
      - {series: 'amd_exporter_build_info{instance="size"}', values: 1x9 stale _x3 1x46}
      - {series: 'amd_cpu_info{instance="size", cpu="0", model_name="EPYC"}', values: 1x9 stale _x3 1x46}
      - {series: 'amd_cpu_info{instance="size", cpu="1", model_name="EPYC"}', values: _x14 1x46}
      # Without the group cpu, nothing says that it is the same machine.
      - {series: 'amd_gpu_info{instance="bare", device="0", pci_address="a"}', values: 1x9 stale}
      - {series: 'amd_gpu_up{instance="bare", device="0", pci_address="a"}', values: 1x9 stale}
      - {series: 'up{instance="bare"}', values: 1x9 0x3 1x46}
      - {series: 'amd_exporter_build_info{instance="bare"}', values: 1x9 stale _x3 1x46}
      - {series: 'amd_gpu_info{instance="pushed", device="0", pci_address="a"}', values: 1x9}
      - {series: 'amd_gpu_up{instance="pushed", device="0", pci_address="a"}', values: 1x9}
      - {series: 'amd_exporter_build_info{instance="pushed"}', values: 1x9 _x8 1x42}
      - {series: 'amd_cpu_info{instance="pushed", cpu="0", model_name="EPYC"}', values: 1x9 _x8 1x42}
    promql_expr_test:
      - {expr: *ever, eval_time: 1h, exp_samples: []}

  - name: a machine that reboots without its only Radeon, or without both, has one alert
    input_series:
      - {series: 'amd_gpu_info{instance="one", device="0", pci_address="a"}', values: 1x9 stale}
      - {series: 'amd_gpu_up{instance="one", device="0", pci_address="a"}', values: 1x9 stale}
      - {series: 'up{instance="one"}', values: 1x9 0x2 1x47}
      - {series: 'amd_exporter_build_info{instance="one"}', values: 1x9 stale _x2 1x47}
      - {series: 'amd_cpu_info{instance="one", cpu="0", model_name="Ryzen"}', values: 1x9 stale _x2 1x47}
      - {series: 'amd_gpu_info{instance="two", device="0", pci_address="a"}', values: 1x9 stale}
      - {series: 'amd_gpu_up{instance="two", device="0", pci_address="a"}', values: 1x9 stale}
      - {series: 'amd_gpu_info{instance="two", device="1", pci_address="b"}', values: 1x9 stale}
      - {series: 'amd_gpu_up{instance="two", device="1", pci_address="b"}', values: 1x9 stale}
      - {series: 'up{instance="two"}', values: 1x9 0x2 1x47}
      - {series: 'amd_exporter_build_info{instance="two"}', values: 1x9 stale _x2 1x47}
      - {series: 'amd_cpu_info{instance="two", cpu="0", model_name="Ryzen"}', values: 1x9 stale _x2 1x47}
      - {series: 'amd_gpu_info{instance="pushed", device="0", pci_address="a"}', values: 1x9}
      - {series: 'amd_gpu_up{instance="pushed", device="0", pci_address="a"}', values: 1x9}
      - {series: 'amd_exporter_build_info{instance="pushed"}', values: 1x9 _x3 1x47}
      - {series: 'amd_cpu_info{instance="pushed", cpu="0", model_name="Ryzen"}', values: 1x9 _x3 1x47}
    promql_expr_test:
      - expr: *ever
        eval_time: 1h
        exp_samples:
          - {labels: '{alertname="AmdGpuMissing", instance="one", pci_address="a"}', value: 1}
          - {labels: '{alertname="AmdNodeGpusMissing", instance="two"}', value: 1}
          - {labels: '{alertname="AmdGpuMissing", instance="pushed", pci_address="a"}', value: 1}
      - expr: *now
        eval_time: 1h
        exp_samples:
          - {labels: '{alertname="AmdGpuMissing", instance="one", pci_address="a"}', value: 1}
          - {labels: '{alertname="AmdNodeGpusMissing", instance="two"}', value: 1}
          - {labels: '{alertname="AmdGpuMissing", instance="pushed", pci_address="a"}', value: 1}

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
              serial: unknown
              action: see the description
              owner: none known
          - exp_labels: {severity: warning, instance: "n", device: "1", pci_address: b}
            exp_annotations:
              summary: GPU 1 (b) on n is throttled by heat or PROCHOT 100% of the time.
              description: *cool
              serial: unknown
              action: see the description
              owner: none known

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
      - {series: 'amd_gpu_health_warning{instance="n", device="0", pci_address="a", check="pcie_width"}', values: 1x30}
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
      - {series: 'amd_gpu_health_warning{instance="n", device="1", pci_address="b", check="pcie_width"}', values: 1 1}
      - {series: 'amd_gpu_health_problem{instance="n", device="1", pci_address="b", check="xgmi_link"}', values: 1 1}
    promql_expr_test:
      - {expr: *ever, eval_time: 30m, exp_samples: []}

  - name: each way in which a GPU stops is one alert within three minutes
    input_series:
      - {series: 'amd_gpu_up{instance="n", device="0", pci_address="a"}', values: 1x40}
      - {series: 'amd_gpu_health_problem{instance="n", device="0", pci_address="a", check="frozen_firmware"}', values: _x5 1x35}
      - {series: 'amd_gpu_up{instance="n", device="1", pci_address="b"}', values: 1x4 0x35}
      - {series: 'amd_gpu_health_problem{instance="n", device="1", pci_address="b", check="reset_failed"}', values: _x5 1x35}
      - {series: 'amd_gpu_up{instance="n", device="2", pci_address="c"}', values: 1x4 0x35}
      - {series: 'amd_gpu_health_problem{instance="n", device="2", pci_address="c", check="recovery_disabled"}', values: _x5 1x35}
      - {series: 'amd_gpu_up{instance="n", device="3", pci_address="d"}', values: 1x4 0x35}
      - {series: 'amd_gpu_health_problem{instance="n", device="3", pci_address="d", check="init_failed"}', values: _x5 1x35}
      - {series: 'amd_gpu_up{instance="n", device="4", pci_address="e"}', values: 1x4 0x35}
      - {series: 'amd_gpu_health_problem{instance="n", device="4", pci_address="e", check="device_lost"}', values: _x5 1x35}
      - {series: 'amd_gpu_health_problem{instance="n", device="0", pci_address="a", check="temperature"}', values: _x4 1x36}
      - {series: 'amd_gpu_health_problem{instance="n", device="1", pci_address="b", check="unresponsive"}', values: _x6 1x34}
      - {series: 'amd_gpu_health_problem{instance="n", device="1", pci_address="b", check="pending_pages"}', values: _x5 1x35}
      - {series: 'amd_gpu_health_problem{instance="n", device="2", pci_address="c", check="xgmi_link"}', values: _x5 1x35}
      - {series: 'amd_gpu_health_warning{instance="n", device="0", pci_address="a", check="pcie_width"}', values: _x4 1x36}
    promql_expr_test:
      - expr: *ever
        eval_time: 7m
        exp_samples: &stopped
          - {labels: '{alertname="AmdGpuFailed", instance="n", device="0", pci_address="a"}', value: 1}
          - {labels: '{alertname="AmdGpuFailed", instance="n", device="1", pci_address="b"}', value: 1}
          - {labels: '{alertname="AmdGpuFailed", instance="n", device="2", pci_address="c"}', value: 1}
          - {labels: '{alertname="AmdGpuFailed", instance="n", device="3", pci_address="d"}', value: 1}
          - {labels: '{alertname="AmdGpuFailed", instance="n", device="4", pci_address="e"}', value: 1}
      - {expr: *ever, eval_time: 40m, exp_samples: *stopped}

  - name: a failed reset that the next one mends, and a hive that a reset brings back, are no alerts
    input_series:
      - {series: 'amd_gpu_up{instance="n", device="0", pci_address="a"}', values: 1x4 0 0 1x20}
      - {series: 'amd_gpu_health_problem{instance="n", device="0", pci_address="a", check="reset_failed"}', values: _x5 1 1 stale}
      - {series: 'amd_gpu_up{instance="n", device="1", pci_address="b"}', values: 1x4 0 0 1x20}
      - {series: 'amd_gpu_health_problem{instance="n", device="1", pci_address="b", check="fatal_error"}', values: _x5 1 1 stale}
    promql_expr_test:
      - {expr: *ever, eval_time: 25m, exp_samples: []}

  - name: a GPU that the driver could not start is missing, and the alert says why and has its earlier serial
    input_series:
      - {series: 'amd_gpu_up{instance="n", device="0", pci_address="a"}', values: 1x4 0x25}
      - {series: 'amd_gpu_info{instance="n", device="0", pci_address="a", serial="S0"}', values: 1x4 stale}
      - {series: 'amd_gpu_info{instance="n", device="0", pci_address="a", serial=""}', values: _x5 1x25}
      - {series: 'amd_gpu_health_problem{instance="n", device="0", pci_address="a", check="no_driver"}', values: _x5 1x25}
      - {series: 'amd_gpu_health_problem{instance="n", device="0", pci_address="a", check="init_failed"}', values: _x5 1x25}
      - {series: 'amd_gpu_health_action{instance="n", device="0", pci_address="a", action="reboot"}', values: _x5 1x25}
      - {series: 'amd_gpu_workload_info{instance="n", device="0", pci_address="a", kind="unit", unit="ollama.service"}', values: 1x4 stale}
    promql_expr_test:
      - expr: *ever
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="AmdGpuMissing", instance="n", pci_address="a"}', value: 1}
    alert_rule_test:
      - alertname: AmdGpuMissing
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: critical, instance: "n", pci_address: a}
            exp_annotations:
              summary: The GPU at a on n is gone.
              description: >-
                Drain the node. Run "amd-exporter check" and "amd-exporter events" on it for the cause. If lspci still
                lists the GPU, look at the amdgpu driver and dmesg. If not, power-cycle the node. If the GPU was
                removed on purpose, run "amd-exporter forget a".
              problems: init_failed, no_driver
              serial: S0
              action: reboot
              owner: unit ollama.service

  - name: two workloads, doubled info, and a new check, action and owner leave one unbroken alert
    input_series:
      - {series: 'amd_gpu_up{instance="n", device="0", pci_address="a"}', values: 1x40}
      - {series: 'amd_gpu_info{instance="n", device="0", pci_address="a", serial="S0", driver_version="1"}', values: 1x40}
      - {series: 'amd_gpu_info{instance="n", device="0", pci_address="a", serial="S0", driver_version="2"}', values: 1x40}
      - {series: 'amd_gpu_health_problem{instance="n", device="0", pci_address="a", check="frozen_firmware"}', values: _x5 1x35}
      - {series: 'amd_gpu_health_problem{instance="n", device="0", pci_address="a", check="reset_failed"}', values: _x20 1x20}
      - {series: 'amd_gpu_health_action{instance="n", device="0", pci_address="a", action="reset"}', values: _x5 1x14}
      - {series: 'amd_gpu_health_action{instance="n", device="0", pci_address="a", action="reboot"}', values: _x20 1x20}
      - {series: 'amd_gpu_workload_info{instance="n", device="0", pci_address="a", kind="pod", namespace="ns", pod="p", container="a", program="x"}', values: 1x9 stale}
      - {series: 'amd_gpu_workload_info{instance="n", device="0", pci_address="a", kind="pod", namespace="ns", pod="p", container="b", program="y"}', values: 1x9 stale}
      - {series: 'amd_gpu_workload_info{instance="n", device="0", pci_address="a", kind="job", job_id="7", job_user="u"}', values: 1x9 stale}
      - {series: 'amd_gpu_workload_info{instance="n", device="0", pci_address="a", kind="job", job_id="8", job_user="u"}', values: _x12 1x28}
    promql_expr_test:
      - {expr: 'sum(count_over_time(ALERTS{alertstate="firing"}[1h]))', eval_time: 40m, exp_samples: [{labels: '{}', value: 34}]}
    alert_rule_test:
      - alertname: AmdGpuFailed
        eval_time: 21m
        exp_alerts:
          - exp_labels: {severity: critical, instance: "n", device: "0", pci_address: a}
            exp_annotations:
              summary: GPU 0 (a) on n has stopped working.
              description: >-
                It will not recover by itself. Drain the node. There, "amd-exporter check" says what to do, and
                "amd-exporter events" what led to it.
              problems: frozen_firmware, reset_failed
              serial: S0
              action: reboot
              owner: job 7 of u, pod ns/p

  - name: a GPU that was free when it broke has no owner, though a job takes it later
    input_series:
      - {series: 'amd_gpu_up{instance="n", device="0", pci_address="a"}', values: 1x30}
      - {series: 'amd_gpu_health_problem{instance="n", device="0", pci_address="a", check="bad_page_limit"}', values: _x5 1x25}
      - {series: 'amd_gpu_health_problem{instance="n", device="0", pci_address="a", check="retired_pages"}', values: _x5 1x25}
      - {series: 'amd_gpu_health_problem{instance="n", device="0", pci_address="a", check="pending_pages"}', values: _x5 1x25}
      - {series: 'amd_gpu_health_warning{instance="n", device="0", pci_address="a", check="bad_page_warning"}', values: 1x30}
      - {series: 'amd_gpu_health_action{instance="n", device="0", pci_address="a", action="replace"}', values: _x5 1x25}
      - {series: 'amd_gpu_info{instance="n", device="0", pci_address="a", product_name="no serial"}', values: 1x30}
      - {series: 'amd_gpu_workload_info{instance="n", device="0", pci_address="a", kind="job", job_id="7", job_user="u"}', values: 1 1 stale}
      - {series: 'amd_gpu_workload_info{instance="n", device="0", pci_address="a", kind="job", job_id="8", job_user="u"}', values: _x9 1x21}
    promql_expr_test:
      - expr: *ever
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="AmdGpuUnhealthy", instance="n", device="0", pci_address="a", check="bad_page_limit"}', value: 1}
    alert_rule_test:
      - alertname: AmdGpuUnhealthy
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, instance: "n", device: "0", pci_address: a, check: bad_page_limit}
            exp_annotations:
              summary: GPU 0 (a) on n fails the check bad_page_limit.
              description: >-
                It is unfit for work, and "amd-exporter check" on the node has the figures. For uncorrectable errors
                or pending pages, drain the node and reset the GPU. Replace one that has too many bad or retired
                pages.
              serial: unknown
              action: replace
              owner: none known

  - name: an error names the job that it killed between two scrapes, and still does after a reboot
    input_series:
      - {series: 'amd_gpu_up{instance="n", device="0", pci_address="a"}', values: 1x19 stale _x9 1x30}
      - {series: 'amd_gpu_info{instance="n", device="0", pci_address="a", serial="S0"}', values: 1x19 stale _x9 1x30}
      - {series: 'amd_gpu_events_total{instance="n", device="0", pci_address="a", kind="ecc_uncorrectable"}', values: 0x9 1x9 stale _x9 0x30}
      - {series: 'amd_gpu_health_problem{instance="n", device="0", pci_address="a", check="ecc_uncorrectable"}', values: _x10 1x9 stale}
      - {series: 'amd_gpu_workload_events_total{instance="n", device="0", pci_address="a", kind="job", job_id="killed", job_user="u", event="ecc_uncorrectable"}', values: _x10 1x4 stale}
      - {series: 'amd_gpu_workload_info{instance="n", device="0", pci_address="a", kind="job", job_id="before", job_user="u"}', values: 1x9 stale}
      - {series: 'amd_gpu_workload_info{instance="n", device="0", pci_address="a", kind="job", job_id="after", job_user="u"}', values: _x10 1x9 stale _x9 1x30}
    alert_rule_test:
      - alertname: AmdGpuUncorrectableErrors
        eval_time: 10m
        exp_alerts: &killed
          - exp_labels: {severity: critical, instance: "n", device: "0", pci_address: a}
            exp_annotations:
              summary: GPU 0 (a) on n has new uncorrectable ECC errors.
              description: >-
                The results of its jobs may be wrong. Drain the node, tell their owners, and reset the GPU so that bad
                pages are retired. If the errors return, replace it, and give AMD's support the AFID from
                "amd-exporter events".
              serial: S0
              action: see the description
              owner: job killed of u
      - alertname: AmdGpuUncorrectableErrors
        eval_time: 1h
        exp_alerts: *killed

  - name: GPUs that all fail and stay on the bus are one alert for the node
    input_series:
      - {series: 'amd_node_gpus_expected{instance="n"}', values: 2x40}
      - {series: 'amd_gpu_up{instance="n", device="0", pci_address="a"}', values: 1x4 0x35}
      - {series: 'amd_gpu_health_problem{instance="n", device="0", pci_address="a", check="reset_failed"}', values: _x5 1x35}
      - {series: 'amd_gpu_up{instance="n", device="1", pci_address="b"}', values: 1x4 0x35}
      - {series: 'amd_gpu_health_problem{instance="n", device="1", pci_address="b", check="unresponsive"}', values: _x6 1x34}
    promql_expr_test:
      - expr: *ever
        eval_time: 40m
        exp_samples:
          - {labels: '{alertname="AmdNodeGpusFailed", instance="n"}', value: 1}

  - name: a dead hive is one alert for the node, though its reset fails too
    input_series:
      - {series: 'amd_gpu_up{instance="n", device="0", pci_address="a"}', values: 1x4 0x35}
      - {series: 'amd_gpu_health_problem{instance="n", device="0", pci_address="a", check="fatal_error"}', values: _x5 1x35}
      - {series: 'amd_gpu_health_problem{instance="n", device="0", pci_address="a", check="unresponsive"}', values: _x6 1x34}
      - {series: 'amd_gpu_health_problem{instance="n", device="0", pci_address="a", check="reset_failed"}', values: _x7 1x33}
      - {series: 'amd_gpu_health_action{instance="n", device="0", pci_address="a", action="reboot"}', values: _x5 1x35}
      - {series: 'amd_gpu_workload_info{instance="n", device="0", pci_address="a", kind="job", job_id="7", job_user="u"}', values: 1x4 stale}
      - {series: 'amd_gpu_up{instance="n", device="1", pci_address="b"}', values: 1x4 0x35}
      - {series: 'amd_gpu_health_problem{instance="n", device="1", pci_address="b", check="fatal_error"}', values: _x5 1x35}
      - {series: 'amd_gpu_health_problem{instance="n", device="1", pci_address="b", check="unresponsive"}', values: _x6 1x34}
      - {series: 'amd_gpu_health_problem{instance="n", device="1", pci_address="b", check="reset_failed"}', values: _x7 1x33}
      - {series: 'amd_gpu_health_action{instance="n", device="1", pci_address="b", action="reboot"}', values: _x5 1x35}
      - {series: 'amd_gpu_workload_info{instance="n", device="1", pci_address="b", kind="job", job_id="7", job_user="u"}', values: 1x4 stale}
      - {series: 'amd_gpu_health_problem{instance="n", device="0", pci_address="a", check="xgmi_link"}', values: _x5 1x35}
      - {series: 'amd_gpu_info{instance="n", device="0", pci_address="a", serial="S0"}', values: 1x40}
    promql_expr_test:
      - expr: *ever
        eval_time: 40m
        exp_samples:
          - {labels: '{alertname="AmdNodeFatalError", instance="n"}', value: 1}
    alert_rule_test:
      - alertname: AmdNodeFatalError
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: critical, instance: "n"}
            exp_annotations:
              summary: A fatal error has stopped GPUs of n, and no reset has brought them back.
              description: >-
                Their jobs are lost. Drain the node and reboot it. Most of these GPUs may be sound: "amd-exporter
                events" on the node names the one at fault, if the driver did.
              gpus: GPU 0 (a, serial S0), GPU 1 (b)
              action: reboot
              owner: job 7 of u

  - name: a link that is narrow, slow and noisy is one alert, and so are a slow one and an older exporter's narrow one
    input_series:
      - {series: 'amd_gpu_health_warning{instance="n", device="0", pci_address="a", check="pcie_width"}', values: 1x30}
      - {series: 'amd_gpu_health_warning{instance="n", device="0", pci_address="a", check="pcie_speed"}', values: 1x30}
      - {series: 'amd_gpu_health_warning{instance="n", device="0", pci_address="a", check="pcie_errors"}', values: 1x30}
      - {series: 'amd_gpu_health_warning{instance="n", device="0", pci_address="a", check="pcie_replays"}', values: 1x30}
      - {series: 'amd_gpu_health_warning{instance="n", device="1", pci_address="b", check="pcie_speed"}', values: 1x30}
      - {series: 'amd_gpu_health_problem{instance="old", device="0", pci_address="a", check="pcie_width"}', values: 1x30}
    promql_expr_test:
      - expr: *ever
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="AmdGpuPcieLinkDegraded", instance="n", device="0", pci_address="a"}', value: 1}
          - {labels: '{alertname="AmdGpuPcieLinkDegraded", instance="n", device="1", pci_address="b"}', value: 1}
          - {labels: '{alertname="AmdGpuPcieLinkDegraded", instance="old", device="0", pci_address="a"}', value: 1}

  - name: other warnings are an alert for each cause, and a hive's are the node's
    input_series:
      - {series: 'amd_gpu_health_warning{instance="n", device="0", pci_address="a", check="pcie_errors"}', values: 1x30}
      - {series: 'amd_gpu_health_warning{instance="n", device="0", pci_address="a", check="pcie_replays"}', values: 1x30}
      - {series: 'amd_gpu_health_warning{instance="n", device="0", pci_address="a", check="firmware"}', values: 1x30}
      - {series: 'amd_gpu_health_warning{instance="n", device="1", pci_address="b", check="pcie_replays"}', values: 1x30}
      - {series: 'amd_gpu_health_warning{instance="n", device="0", pci_address="a", check="xgmi_width"}', values: 1x30}
      - {series: 'amd_gpu_health_warning{instance="n", device="1", pci_address="b", check="xgmi_width"}', values: 1x30}
      - {series: 'amd_gpu_health_warning{instance="n", device="0", pci_address="a", check="xgmi_speed"}', values: 1x30}
      - {series: 'amd_gpu_health_warning{instance="n", device="1", pci_address="b", check="xgmi_speed"}', values: 1x30}
      - {series: 'amd_gpu_health_warning{instance="n", device="0", pci_address="a", check="repeated_resets"}', values: 1x30}
      - {series: 'amd_gpu_health_warning{instance="n", device="1", pci_address="b", check="repeated_resets"}', values: 1x30}
      - {series: 'amd_gpu_health_warning{instance="slow", device="0", pci_address="a", check="xgmi_speed"}', values: 1x30}
    promql_expr_test:
      - expr: *ever
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="AmdGpuHealthWarning", instance="n", device="0", pci_address="a", check="pcie_errors"}', value: 1}
          - {labels: '{alertname="AmdGpuHealthWarning", instance="n", device="0", pci_address="a", check="firmware"}', value: 1}
          - {labels: '{alertname="AmdGpuHealthWarning", instance="n", device="1", pci_address="b", check="pcie_replays"}', value: 1}
          - {labels: '{alertname="AmdNodeHealthWarning", instance="n", check="xgmi_width"}', value: 1}
          - {labels: '{alertname="AmdNodeHealthWarning", instance="n", check="repeated_resets"}', value: 1}
          - {labels: '{alertname="AmdNodeHealthWarning", instance="slow", check="xgmi_speed"}', value: 1}

  - name: a warning names the present holder, and a node's warning only the GPUs that have it
    input_series:
      - {series: 'amd_gpu_up{instance="n", device="0", pci_address="a"}', values: 1x30}
      - {series: 'amd_gpu_health_warning{instance="n", device="0", pci_address="a", check="power_cap"}', values: 1x30}
      - {series: 'amd_gpu_health_action{instance="n", device="0", pci_address="a", action="watch"}', values: 1x30}
      - {series: 'amd_gpu_workload_info{instance="n", device="0", pci_address="a", kind="job", job_id="7", job_user="u"}', values: 1x19 stale}
      - {series: 'amd_gpu_workload_info{instance="n", device="0", pci_address="a", kind="job", job_id="8", job_user="u"}', values: _x20 1x10}
      - {series: 'amd_gpu_health_warning{instance="n", device="1", pci_address="b", check="repeated_resets"}', values: 1x30}
      - {series: 'amd_gpu_health_action{instance="n", device="1", pci_address="b", action="watch"}', values: 1x30}
      - {series: 'amd_gpu_info{instance="n", device="1", pci_address="b", serial="S1"}', values: 1x30}
    alert_rule_test:
      - alertname: AmdGpuHealthWarning
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, instance: "n", device: "0", pci_address: a, check: power_cap}
            exp_annotations:
              summary: GPU 0 (a) on n has the warning power_cap.
              description: >-
                Nothing needs to be drained. "amd-exporter check" on the node has the figures and the remedy. If this
                is meant, add power_cap to --health.ignore.
              serial: unknown
              action: watch
              owner: job 8 of u
      - alertname: AmdNodeHealthWarning
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, instance: "n", check: repeated_resets}
            exp_annotations:
              summary: GPUs of n have the warning repeated_resets.
              description: >-
                Nothing needs to be drained. "amd-exporter check" on the node has the figures and the remedy. If this
                is meant, add repeated_resets to --health.ignore.
              gpus: GPU 1 (b, serial S1)
              action: watch
              owner: job 8 of u

  - name: warnings that pass are no alerts
    input_series:
      - {series: 'amd_gpu_health_warning{instance="n", device="0", pci_address="a", check="pcie_replays"}', values: 1x4}
      - {series: 'amd_gpu_health_warning{instance="n", device="0", pci_address="a", check="xgmi_width"}', values: 1x4}
    promql_expr_test:
      - {expr: *ever, eval_time: 30m, exp_samples: []}

  - name: the resets that a broken GPU brings on its hive are no warning
    input_series:
      - {series: 'amd_gpu_health_problem{instance="n", device="0", pci_address="a", check="retired_pages"}', values: 1x30}
      - {series: 'amd_gpu_health_warning{instance="n", device="1", pci_address="b", check="repeated_resets"}', values: 1x30}
    promql_expr_test:
      - expr: *ever
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="AmdGpuUnhealthy", instance="n", device="0", pci_address="a", check="retired_pages"}', value: 1}

  - name: a fault is one alert for each workload, with its cause, even if its series begins at 1
    input_series:
      # The job's fault leads to a reset, which also ends a neighbour.
      - {series: 'amd_gpu_workload_events_total{instance="n", device="0", pci_address="a", kind="job", job_id="buggy", job_user="u", event="page_fault"}', values: 0x9 1x6 stale}
      - {series: 'amd_gpu_workload_events_total{instance="n", device="0", pci_address="a", kind="job", job_id="buggy", job_user="u", event="gpu_reset"}', values: 0x11 1x4 stale}
      - {series: 'amd_gpu_workload_events_total{instance="n", device="1", pci_address="b", kind="job", job_id="buggy", job_user="u", event="gpu_reset"}', values: 0x11 1x4 stale}
      - {series: 'amd_gpu_workload_events_total{instance="n", device="1", pci_address="b", kind="pod", namespace="ns", pod="neighbour", event="gpu_reset"}', values: 0x11 1x28}
      # The reset is seen before the error that caused it.
      - {series: 'amd_gpu_workload_events_total{instance="n", device="2", pci_address="c", kind="job", job_id="short", job_user="u", event="gpu_reset"}', values: _x10 1x5 stale}
      - {series: 'amd_gpu_workload_events_total{instance="n", device="2", pci_address="c", kind="job", job_id="short", job_user="u", event="ecc_uncorrectable"}', values: _x11 1x4 stale}
      - {series: 'amd_gpu_info{instance="n", device="2", pci_address="c", serial="S2", driver_version="1"}', values: 1x40}
      - {series: 'amd_gpu_info{instance="n", device="2", pci_address="c", serial="S2", driver_version="2"}', values: 1x40}
      - {series: 'amd_gpu_health_action{instance="n", device="2", pci_address="c", action="reset"}', values: _x11 1x29}
    promql_expr_test:
      - expr: *ever
        eval_time: 40m
        exp_samples:
          - {labels: '{alertname="AmdGpuWorkloadFault", instance="n", kind="job", job_id="buggy", job_user="u", cause="application"}', value: 1}
          - {labels: '{alertname="AmdGpuWorkloadFault", instance="n", kind="pod", namespace="ns", pod="neighbour", cause="unknown"}', value: 1}
          - {labels: '{alertname="AmdGpuWorkloadFault", instance="n", kind="job", job_id="short", job_user="u", cause="hardware"}', value: 1}
      - {expr: *now, eval_time: 40m, exp_samples: []}
    alert_rule_test:
      - alertname: AmdGpuWorkloadFault
        eval_time: 13m
        exp_alerts:
          - exp_labels: {severity: info, instance: "n", kind: job, job_id: buggy, job_user: u, cause: application}
            exp_annotations:
              summary: Job buggy on n has caused a GPU fault.
              description: >-
                This kind of fault is usually the program's own. Tell its owner to debug it. "amd-exporter events" on
                the node has the details.
              events: gpu_reset on GPU 0 (a), page_fault on GPU 0 (a), gpu_reset on GPU 1 (b)
          - exp_labels: {severity: info, instance: "n", kind: pod, namespace: ns, pod: neighbour, cause: unknown}
            exp_annotations:
              summary: Pod ns/neighbour on n was hit by a GPU hang or reset of unknown cause.
              description: >-
                The cause may be this workload, another, or the GPU. Tell its owner to run it again. "amd-exporter
                events" on the node has the details.
              events: gpu_reset on GPU 1 (b)
          - exp_labels: {severity: info, instance: "n", kind: job, job_id: short, job_user: u, cause: hardware}
            exp_annotations:
              summary: Job short on n was hit by a fault of the GPU's hardware.
              description: >-
                It is not at fault, and its results may be wrong. Tell its owner to run it again. "amd-exporter
                events" on the node has the details.
              events: >-
                ecc_uncorrectable on GPU 2 (c, serial S2, action reset), gpu_reset on GPU 2 (c, serial S2, action
                reset)

  - name: an old fault is not new after a gap or a restart, and one in the gap or after the restart is
    input_series:
      - {series: 'amd_gpu_workload_events_total{instance="n", device="0", pci_address="a", kind="job", job_id="gap", job_user="u", event="page_fault"}', values: 1x29 stale _x9 1x10}
      - {series: 'amd_gpu_workload_events_total{instance="n", device="1", pci_address="b", kind="job", job_id="restart", job_user="u", event="page_fault"}', values: 1x39 0x10}
      - {series: 'amd_gpu_workload_events_total{instance="n", device="2", pci_address="c", kind="job", job_id="in-gap", job_user="u", event="page_fault"}', values: 0x29 stale _x9 1x10}
      - {series: 'amd_gpu_workload_events_total{instance="n", device="3", pci_address="d", kind="job", job_id="again", job_user="u", event="page_fault"}', values: 1x39 0 1x9}
    promql_expr_test:
      - expr: *now
        eval_time: 45m
        exp_samples:
          - {labels: '{alertname="AmdGpuWorkloadFault", instance="n", kind="job", job_id="in-gap", job_user="u", cause="application"}', value: 1}
          - {labels: '{alertname="AmdGpuWorkloadFault", instance="n", kind="job", job_id="again", job_user="u", cause="application"}', value: 1}

  - name: harmless events, counts of 0 and a desktop's fault are no workload's alert
    input_series:
      - {series: 'amd_gpu_workload_events_total{instance="n", device="0", pci_address="a", kind="job", job_id="7", job_user="u", event="page_fault"}', values: 0x30}
      - {series: 'amd_gpu_workload_events_total{instance="n", device="0", pci_address="a", kind="job", job_id="7", job_user="u", event="ecc_correctable"}', values: _x5 1+1x25}
      - {series: 'amd_gpu_workload_events_total{instance="n", device="0", pci_address="a", kind="job", job_id="7", job_user="u", event="thermal_throttle"}', values: _x5 1x25}
      - {series: 'amd_gpu_workload_events_total{instance="n", device="1", pci_address="b", kind="unit", unit="sway", event="ring_timeout"}', values: 0x9 1x20}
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
              summary: Job 7 has left 2 of its GPUs or partitions on n mostly idle over the last hour.
              description: &ask Ask its owner whether it is stuck, and to end it or request fewer GPUs.
          - exp_labels: {severity: info, instance: r, kind: pod, namespace: ns, pod: p}
            exp_annotations:
              summary: Pod ns/p has left 1 of its GPUs or partitions on r mostly idle over the last hour.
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

  - name: 40 seconds of work in 50 minutes is idle without a break, on an Instinct, a partition and a Radeon that sleeps
    input_series:
      - {series: 'amd_gpu_workload_info{instance="n", device="0", pci_address="a", kind="pod", pod="instinct"}', values: 1x180}
      - {series: 'amd_gpu_busy_seconds_total{instance="n", device="0", pci_address="a", block="gfx"}', values: 0x29 40x49 80x49 120x50}
      - {series: 'amd_gpu_workload_info{instance="n", device="1", pci_address="b", partition="0", kind="pod", pod="partition"}', values: 1x180}
      - {series: 'amd_gpu_engine_busy_seconds_total{instance="n", device="1", pci_address="b", partition="0", block="gfx", xcc="0"}', values: 0x29 40x49 80x49 120x50}
      - {series: 'amd_gpu_workload_info{instance="n", device="2", pci_address="c", kind="pod", pod="radeon"}', values: 1x180}
      - {series: 'amd_gpu_busy_ratio{instance="n", device="2", pci_address="c", block="gfx"}', values: _x30 1 stale _x48 1 stale _x48 1 stale}
      - {series: 'amd_gpu_suspended{instance="n", device="2", pci_address="c"}', values: 1x29 0 1x48 0 1x48 0 1x49}
      - {series: 'amd_gpu_workload_info{instance="n", device="3", pci_address="d", kind="pod", pod="clip"}', values: 1x180}
      - {series: 'amd_gpu_busy_ratio{instance="n", device="3", pci_address="d", block="gfx"}', values: 0x180}
      - {series: 'amd_gpu_engine_busy_ratio{instance="n", device="3", pci_address="d", block="vcn"}', values: 0x29 0.7 0x48 0.7 0x48 0.7 0x49}
    promql_expr_test:
      - {expr: *ever, eval_time: 59m, exp_samples: []}
      - expr: group without (alertstate, severity) (count_over_time(ALERTS{alertstate="firing"}[3h]) >= 120)
        eval_time: 3h
        exp_samples:
          - {labels: '{alertname="AmdGpuAllocationIdle", instance="n", kind="pod", pod="instinct"}', value: 1}
          - {labels: '{alertname="AmdGpuAllocationIdle", instance="n", kind="pod", pod="partition"}', value: 1}
          - {labels: '{alertname="AmdGpuAllocationIdle", instance="n", kind="pod", pod="radeon"}', value: 1}
          - {labels: '{alertname="AmdGpuAllocationIdle", instance="n", kind="pod", pod="clip"}', value: 1}

  - name: five minutes of work in 50 is not idle, as compute, video or JPEG, and nor is a pod that is new or has just returned
    input_series:
      - {series: 'amd_gpu_workload_info{instance="n", device="0", pci_address="a", kind="pod", pod="instinct"}', values: 1x130}
      - {series: 'amd_gpu_busy_seconds_total{instance="n", device="0", pci_address="a", block="gfx"}', values: 0x29 60+60x4 300x44 360+60x4 600x45}
      - {series: 'amd_gpu_workload_info{instance="n", device="1", pci_address="b", kind="pod", pod="radeon"}', values: 1x130}
      - {series: 'amd_gpu_busy_ratio{instance="n", device="1", pci_address="b", block="gfx"}', values: 0x29 1x4 0x44 1x4 0x45}
      - {series: 'amd_gpu_workload_info{instance="n", device="2", pci_address="c", kind="pod", pod="video"}', values: 1x130}
      - {series: 'amd_gpu_busy_ratio{instance="n", device="2", pci_address="c", block="gfx"}', values: 0x130}
      - {series: 'amd_gpu_engine_busy_ratio{instance="n", device="2", pci_address="c", block="vcn"}', values: 0x29 1x4 0x44 1x4 0x45}
      - {series: 'amd_gpu_workload_info{instance="n", device="3", pci_address="d", partition="0", kind="pod", pod="jpeg"}', values: 1x130}
      - {series: 'amd_gpu_engine_busy_seconds_total{instance="n", device="3", pci_address="d", partition="0", block="gfx", xcc="0"}', values: 0x130}
      - {series: 'amd_gpu_engine_busy_ratio{instance="n", device="3", pci_address="d", block="jpeg"}', values: 0x29 1x4 0x44 1x4 0x45}
      - {series: 'amd_gpu_workload_info{instance="n", device="4", pci_address="e", kind="pod", pod="returned"}', values: 1x39 stale _x49 1x40}
      - {series: 'amd_gpu_workload_info{instance="n", device="4", pci_address="e", kind="pod", pod="new"}', values: _x80 1x50}
      - {series: 'amd_gpu_busy_seconds_total{instance="n", device="4", pci_address="e", block="gfx"}', values: 0x130}
    promql_expr_test:
      - {expr: *ever, eval_time: 130m, exp_samples: []}

  - name: the idle alert ends when the work starts or the pod ends
    input_series:
      - {series: 'amd_gpu_workload_info{instance="n", device="0", pci_address="a", kind="pod", pod="starts"}', values: 1x90}
      - {series: 'amd_gpu_busy_seconds_total{instance="n", device="0", pci_address="a", block="gfx"}', values: 0x70 60+60x19}
      - {series: 'amd_gpu_workload_info{instance="n", device="1", pci_address="b", kind="pod", pod="ends"}', values: 1x70 stale}
      - {series: 'amd_gpu_busy_seconds_total{instance="n", device="1", pci_address="b", block="gfx"}', values: 0x90}
    promql_expr_test:
      - expr: *now
        eval_time: 70m
        exp_samples:
          - {labels: '{alertname="AmdGpuAllocationIdle", instance="n", kind="pod", pod="starts"}', value: 1}
          - {labels: '{alertname="AmdGpuAllocationIdle", instance="n", kind="pod", pod="ends"}', value: 1}
      - {expr: *now, eval_time: 85m, exp_samples: []}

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

  - name: a GPU far below its peers' clock is a straggler, though they are on another node and the job pauses
    input_series:
      - {series: 'amd_gpu_workload_info{instance="n", device="0", pci_address="a", kind="job", job_id="7"}', values: 1x40}
      - {series: 'amd_gpu_busy_seconds_total{instance="n", device="0", pci_address="a", block="gfx"}', values: 0+60x15 900 900 960+60x22}
      - {series: 'amd_gpu_clock_hertz{instance="n", device="0", pci_address="a", block="gfx"}', values: 1200e6x40}
      - {series: 'amd_gpu_workload_info{instance="m", device="0", pci_address="a", kind="job", job_id="7"}', values: 1x40}
      - {series: 'amd_gpu_busy_seconds_total{instance="m", device="0", pci_address="a", block="gfx"}', values: 0+60x15 900 900 960+60x22}
      - {series: 'amd_gpu_clock_hertz{instance="m", device="0", pci_address="a", block="gfx"}', values: 2100e6x40}
      - {series: 'amd_gpu_workload_info{instance="m", device="1", pci_address="b", kind="job", job_id="7"}', values: 1x40}
      - {series: 'amd_gpu_busy_seconds_total{instance="m", device="1", pci_address="b", block="gfx"}', values: 0+60x15 900 900 960+60x22}
      - {series: 'amd_gpu_clock_hertz{instance="m", device="1", pci_address="b", block="gfx"}', values: 2100e6x40}
      - {series: 'amd_gpu_info{instance="n", device="0", pci_address="a", serial="S0"}', values: 1x40}
    promql_expr_test:
      - expr: *ever
        eval_time: 40m
        exp_samples:
          - {labels: '{alertname="AmdGpuStraggler", instance="n", device="0", pci_address="a", kind="job", job_id="7"}', value: 1}
    alert_rule_test:
      - alertname: AmdGpuStraggler
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: info, instance: "n", device: "0", pci_address: a, kind: job, job_id: "7"}
            exp_annotations:
              summary: GPU 0 (a) on n lags behind the other GPUs of job 7.
              description: >-
                Its clock is far lower, or heat throttles it far more, and they may all wait for it. Compare them in
                the dashboard "Why is my job slow?". If it is too hot, check its cooling. Otherwise compare its power
                cap and performance level with theirs. Until it is mended, run the job on another GPU.
              serial: S0

  - name: a GPU that is far more throttled is a straggler to its owner and throttled to the operator, and a slow Radeon is one too
    input_series:
      - {series: 'amd_gpu_workload_info{instance="n", device="0", pci_address="a", kind="pod", namespace="ns", pod="p"}', values: 1x40}
      - {series: 'amd_gpu_busy_seconds_total{instance="n", device="0", pci_address="a", block="gfx"}', values: 0+60x40}
      - {series: 'amd_gpu_clock_hertz{instance="n", device="0", pci_address="a", block="gfx"}', values: 1900e6x40}
      - {series: 'amd_gpu_throttled_seconds_total{instance="n", device="0", pci_address="a", reason="thermal"}', values: 0+30x40}
      - {series: 'amd_gpu_workload_info{instance="n", device="1", pci_address="b", kind="pod", namespace="ns", pod="p"}', values: 1x40}
      - {series: 'amd_gpu_busy_seconds_total{instance="n", device="1", pci_address="b", block="gfx"}', values: 0+60x40}
      - {series: 'amd_gpu_clock_hertz{instance="n", device="1", pci_address="b", block="gfx"}', values: 2100e6x40}
      - {series: 'amd_gpu_throttled_seconds_total{instance="n", device="1", pci_address="b", reason="thermal"}', values: 0x40}
      - {series: 'amd_gpu_workload_info{instance="n", device="2", pci_address="c", kind="pod", namespace="ns", pod="p"}', values: 1x40}
      - {series: 'amd_gpu_busy_seconds_total{instance="n", device="2", pci_address="c", block="gfx"}', values: 0+60x40}
      - {series: 'amd_gpu_clock_hertz{instance="n", device="2", pci_address="c", block="gfx"}', values: 2100e6x40}
      - {series: 'amd_gpu_throttled_seconds_total{instance="n", device="2", pci_address="c", reason="thermal"}', values: 0x40}
      - {series: 'amd_gpu_workload_info{instance="r", device="0", pci_address="a", kind="pod", namespace="ns", pod="q"}', values: 1x40}
      - {series: 'amd_gpu_busy_ratio{instance="r", device="0", pci_address="a", block="gfx"}', values: 1x40}
      - {series: 'amd_gpu_clock_hertz{instance="r", device="0", pci_address="a", block="gfx"}', values: 1200e6x40}
      - {series: 'amd_gpu_workload_info{instance="r", device="1", pci_address="b", kind="pod", namespace="ns", pod="q"}', values: 1x40}
      - {series: 'amd_gpu_busy_ratio{instance="r", device="1", pci_address="b", block="gfx"}', values: 1x40}
      - {series: 'amd_gpu_clock_hertz{instance="r", device="1", pci_address="b", block="gfx"}', values: 2400e6x40}
    promql_expr_test:
      - expr: *ever
        eval_time: 40m
        exp_samples:
          - {labels: '{alertname="AmdGpuStraggler", instance="n", device="0", pci_address="a", kind="pod", namespace="ns", pod="p"}', value: 1}
          - {labels: '{alertname="AmdGpuThrottled", instance="n", device="0", pci_address="a"}', value: 1}
          - {labels: '{alertname="AmdGpuStraggler", instance="r", device="0", pci_address="a", kind="pod", namespace="ns", pod="q"}', value: 1}

  - name: one GPU that its power cap holds far behind the others of its node is a straggler
    input_series:
      - {series: 'amd_gpu_workload_info{instance="n", device="0", pci_address="a", kind="job", job_id="7"}', values: 1x40}
      - {series: 'amd_gpu_busy_seconds_total{instance="n", device="0", pci_address="a", block="gfx"}', values: 0+60x40}
      - {series: 'amd_gpu_clock_hertz{instance="n", device="0", pci_address="a", block="gfx"}', values: 1200e6x40}
      - {series: 'amd_gpu_throttled_seconds_total{instance="n", device="0", pci_address="a", reason="power"}', values: 0+60x40}
      - {series: 'amd_gpu_xgmi_bytes_total{instance="n", device="0", pci_address="a"}', values: 0+6e10x40}
      - {series: 'amd_gpu_workload_info{instance="n", device="1", pci_address="b", kind="job", job_id="7"}', values: 1x40}
      - {series: 'amd_gpu_busy_seconds_total{instance="n", device="1", pci_address="b", block="gfx"}', values: 0+60x40}
      - {series: 'amd_gpu_clock_hertz{instance="n", device="1", pci_address="b", block="gfx"}', values: 2000e6x40}
      - {series: 'amd_gpu_throttled_seconds_total{instance="n", device="1", pci_address="b", reason="power"}', values: 0+30x40}
      - {series: 'amd_gpu_xgmi_bytes_total{instance="n", device="1", pci_address="b"}', values: 0+6e10x40}
      - {series: 'amd_gpu_workload_info{instance="n", device="2", pci_address="c", kind="job", job_id="7"}', values: 1x40}
      - {series: 'amd_gpu_busy_seconds_total{instance="n", device="2", pci_address="c", block="gfx"}', values: 0+60x40}
      - {series: 'amd_gpu_clock_hertz{instance="n", device="2", pci_address="c", block="gfx"}', values: 2000e6x40}
      - {series: 'amd_gpu_throttled_seconds_total{instance="n", device="2", pci_address="c", reason="power"}', values: 0+30x40}
      - {series: 'amd_gpu_xgmi_bytes_total{instance="n", device="2", pci_address="c"}', values: 0+6e10x40}
    promql_expr_test:
      - expr: *ever
        eval_time: 40m
        exp_samples:
          - {labels: '{alertname="AmdGpuStraggler", instance="n", device="0", pci_address="a", kind="job", job_id="7"}', value: 1}

  - name: a node that is at its power cap as a whole has no straggler
    input_series:
      - {series: 'amd_gpu_workload_info{instance="n", device="0", pci_address="a", kind="job", job_id="7"}', values: 1x40}
      - {series: 'amd_gpu_busy_seconds_total{instance="n", device="0", pci_address="a", block="gfx"}', values: 0+60x40}
      - {series: 'amd_gpu_clock_hertz{instance="n", device="0", pci_address="a", block="gfx"}', values: 1400e6x40}
      - {series: 'amd_gpu_throttled_seconds_total{instance="n", device="0", pci_address="a", reason="power"}', values: 0+60x40}
      - {series: 'amd_gpu_workload_info{instance="n", device="1", pci_address="b", kind="job", job_id="7"}', values: 1x40}
      - {series: 'amd_gpu_busy_seconds_total{instance="n", device="1", pci_address="b", block="gfx"}', values: 0+60x40}
      - {series: 'amd_gpu_clock_hertz{instance="n", device="1", pci_address="b", block="gfx"}', values: 1550e6x40}
      - {series: 'amd_gpu_throttled_seconds_total{instance="n", device="1", pci_address="b", reason="power"}', values: 0+60x40}
      - {series: 'amd_gpu_workload_info{instance="w", device="0", pci_address="a", kind="job", job_id="7"}', values: 1x40}
      - {series: 'amd_gpu_busy_seconds_total{instance="w", device="0", pci_address="a", block="gfx"}', values: 0+60x40}
      - {series: 'amd_gpu_clock_hertz{instance="w", device="0", pci_address="a", block="gfx"}', values: 1450e6x40}
      - {series: 'amd_gpu_power_watts{instance="w", device="0", pci_address="a"}', values: 745x40}
      - {series: 'amd_gpu_power_cap_watts{instance="w", device="0", pci_address="a"}', values: 750x40}
      - {series: 'amd_gpu_workload_info{instance="w", device="1", pci_address="b", kind="job", job_id="7"}', values: 1x40}
      - {series: 'amd_gpu_busy_seconds_total{instance="w", device="1", pci_address="b", block="gfx"}', values: 0+60x40}
      - {series: 'amd_gpu_clock_hertz{instance="w", device="1", pci_address="b", block="gfx"}', values: 1450e6x40}
      - {series: 'amd_gpu_power_watts{instance="w", device="1", pci_address="b"}', values: 745x40}
      - {series: 'amd_gpu_power_cap_watts{instance="w", device="1", pci_address="b"}', values: 750x40}
      - {series: 'amd_gpu_workload_info{instance="m", device="0", pci_address="a", kind="job", job_id="7"}', values: 1x40}
      - {series: 'amd_gpu_busy_seconds_total{instance="m", device="0", pci_address="a", block="gfx"}', values: 0+60x40}
      - {series: 'amd_gpu_clock_hertz{instance="m", device="0", pci_address="a", block="gfx"}', values: 2100e6x40}
      - {series: 'amd_gpu_workload_info{instance="m", device="1", pci_address="b", kind="job", job_id="7"}', values: 1x40}
      - {series: 'amd_gpu_busy_seconds_total{instance="m", device="1", pci_address="b", block="gfx"}', values: 0+60x40}
      - {series: 'amd_gpu_clock_hertz{instance="m", device="1", pci_address="b", block="gfx"}', values: 2100e6x40}
      - {series: 'amd_gpu_workload_info{instance="m", device="2", pci_address="c", kind="job", job_id="7"}', values: 1x40}
      - {series: 'amd_gpu_busy_seconds_total{instance="m", device="2", pci_address="c", block="gfx"}', values: 0+60x40}
      - {series: 'amd_gpu_clock_hertz{instance="m", device="2", pci_address="c", block="gfx"}', values: 2100e6x40}
      - {series: 'amd_gpu_workload_info{instance="m", device="3", pci_address="d", kind="job", job_id="7"}', values: 1x40}
      - {series: 'amd_gpu_busy_seconds_total{instance="m", device="3", pci_address="d", block="gfx"}', values: 0+60x40}
      - {series: 'amd_gpu_clock_hertz{instance="m", device="3", pci_address="d", block="gfx"}', values: 2100e6x40}
      - {series: 'amd_gpu_workload_info{instance="m", device="4", pci_address="e", kind="job", job_id="7"}', values: 1x40}
      - {series: 'amd_gpu_busy_seconds_total{instance="m", device="4", pci_address="e", block="gfx"}', values: 0+60x40}
      - {series: 'amd_gpu_clock_hertz{instance="m", device="4", pci_address="e", block="gfx"}', values: 2100e6x40}
    promql_expr_test:
      - {expr: *ever, eval_time: 40m, exp_samples: []}

  - name: inference replicas with uneven load have no straggler
    input_series:
      # Idle or lightly loaded.
      - {series: 'amd_gpu_workload_info{instance="a", device="0", pci_address="a", kind="pod", namespace="ns", pod="light"}', values: 1x40}
      - {series: 'amd_gpu_busy_seconds_total{instance="a", device="0", pci_address="a", block="gfx"}', values: 0+6x40}
      - {series: 'amd_gpu_clock_hertz{instance="a", device="0", pci_address="a", block="gfx"}', values: 500e6x40}
      - {series: 'amd_gpu_workload_info{instance="a", device="1", pci_address="b", kind="pod", namespace="ns", pod="light"}', values: 1x40}
      - {series: 'amd_gpu_busy_seconds_total{instance="a", device="1", pci_address="b", block="gfx"}', values: 0+42x40}
      - {series: 'amd_gpu_clock_hertz{instance="a", device="1", pci_address="b", block="gfx"}', values: 1400e6x40}
      - {series: 'amd_gpu_workload_info{instance="a", device="2", pci_address="c", kind="pod", namespace="ns", pod="light"}', values: 1x40}
      - {series: 'amd_gpu_busy_seconds_total{instance="a", device="2", pci_address="c", block="gfx"}', values: 0+60x40}
      - {series: 'amd_gpu_clock_hertz{instance="a", device="2", pci_address="c", block="gfx"}', values: 2100e6x40}
      - {series: 'amd_gpu_workload_info{instance="a", device="3", pci_address="d", kind="pod", namespace="ns", pod="light"}', values: 1x40}
      - {series: 'amd_gpu_busy_seconds_total{instance="a", device="3", pci_address="d", block="gfx"}', values: 0+60x40}
      - {series: 'amd_gpu_clock_hertz{instance="a", device="3", pci_address="d", block="gfx"}', values: 2100e6x40}
      - {series: 'amd_gpu_workload_info{instance="a", device="4", pci_address="e", kind="pod", namespace="ns", pod="light"}', values: 1x40}
      - {series: 'amd_gpu_busy_seconds_total{instance="a", device="4", pci_address="e", block="gfx"}', values: 0+60x40}
      - {series: 'amd_gpu_clock_hertz{instance="a", device="4", pci_address="e", block="gfx"}', values: 2100e6x40}
      # Busier than the rest, and so at its cap.
      - {series: 'amd_gpu_workload_info{instance="b", device="0", pci_address="a", kind="pod", namespace="ns", pod="heavy"}', values: 1x40}
      - {series: 'amd_gpu_busy_seconds_total{instance="b", device="0", pci_address="a", block="gfx"}', values: 0+60x40}
      - {series: 'amd_gpu_clock_hertz{instance="b", device="0", pci_address="a", block="gfx"}', values: 1400e6x40}
      - {series: 'amd_gpu_throttled_seconds_total{instance="b", device="0", pci_address="a", reason="power"}', values: 0+60x40}
      - {series: 'amd_gpu_xgmi_bytes_total{instance="b", device="0", pci_address="a"}', values: 0+6e10x40}
      - {series: 'amd_gpu_workload_info{instance="b", device="1", pci_address="b", kind="pod", namespace="ns", pod="heavy"}', values: 1x40}
      - {series: 'amd_gpu_busy_seconds_total{instance="b", device="1", pci_address="b", block="gfx"}', values: 0+42x40}
      - {series: 'amd_gpu_clock_hertz{instance="b", device="1", pci_address="b", block="gfx"}', values: 2100e6x40}
      - {series: 'amd_gpu_xgmi_bytes_total{instance="b", device="1", pci_address="b"}', values: 0+6e10x40}
      - {series: 'amd_gpu_workload_info{instance="b", device="2", pci_address="c", kind="pod", namespace="ns", pod="heavy"}', values: 1x40}
      - {series: 'amd_gpu_busy_seconds_total{instance="b", device="2", pci_address="c", block="gfx"}', values: 0+42x40}
      - {series: 'amd_gpu_clock_hertz{instance="b", device="2", pci_address="c", block="gfx"}', values: 2100e6x40}
      - {series: 'amd_gpu_xgmi_bytes_total{instance="b", device="2", pci_address="c"}', values: 0+6e10x40}
      # As busy as the rest, with larger batches, and working alone.
      - {series: 'amd_gpu_workload_info{instance="c", device="0", pci_address="a", kind="pod", namespace="ns", pod="alone"}', values: 1x40}
      - {series: 'amd_gpu_busy_seconds_total{instance="c", device="0", pci_address="a", block="gfx"}', values: 0+60x40}
      - {series: 'amd_gpu_clock_hertz{instance="c", device="0", pci_address="a", block="gfx"}', values: 1400e6x40}
      - {series: 'amd_gpu_throttled_seconds_total{instance="c", device="0", pci_address="a", reason="power"}', values: 0+60x40}
      - {series: 'amd_gpu_xgmi_bytes_total{instance="c", device="0", pci_address="a"}', values: 0x40}
      - {series: 'amd_gpu_workload_info{instance="c", device="1", pci_address="b", kind="pod", namespace="ns", pod="alone"}', values: 1x40}
      - {series: 'amd_gpu_busy_seconds_total{instance="c", device="1", pci_address="b", block="gfx"}', values: 0+60x40}
      - {series: 'amd_gpu_clock_hertz{instance="c", device="1", pci_address="b", block="gfx"}', values: 2100e6x40}
      - {series: 'amd_gpu_xgmi_bytes_total{instance="c", device="1", pci_address="b"}', values: 0x40}
      - {series: 'amd_gpu_workload_info{instance="c", device="2", pci_address="c", kind="pod", namespace="ns", pod="alone"}', values: 1x40}
      - {series: 'amd_gpu_busy_seconds_total{instance="c", device="2", pci_address="c", block="gfx"}', values: 0+60x40}
      - {series: 'amd_gpu_clock_hertz{instance="c", device="2", pci_address="c", block="gfx"}', values: 2100e6x40}
      - {series: 'amd_gpu_xgmi_bytes_total{instance="c", device="2", pci_address="c"}', values: 0x40}
      # Each in a pod of its own.
      - {series: 'amd_gpu_workload_info{instance="d", device="0", pci_address="a", kind="pod", namespace="ns", pod="one"}', values: 1x40}
      - {series: 'amd_gpu_busy_seconds_total{instance="d", device="0", pci_address="a", block="gfx"}', values: 0+60x40}
      - {series: 'amd_gpu_clock_hertz{instance="d", device="0", pci_address="a", block="gfx"}', values: 1200e6x40}
      - {series: 'amd_gpu_workload_info{instance="d", device="1", pci_address="b", kind="pod", namespace="ns", pod="two"}', values: 1x40}
      - {series: 'amd_gpu_busy_seconds_total{instance="d", device="1", pci_address="b", block="gfx"}', values: 0+60x40}
      - {series: 'amd_gpu_clock_hertz{instance="d", device="1", pci_address="b", block="gfx"}', values: 2100e6x40}
    promql_expr_test:
      - {expr: *ever, eval_time: 40m, exp_samples: []}

  - name: a slower model, a GPU with two workloads, and a short dip are no stragglers
    input_series:
      - {series: 'amd_gpu_workload_info{instance="n", device="0", pci_address="a", kind="job", job_id="7"}', values: 1x40}
      - {series: 'amd_gpu_busy_seconds_total{instance="n", device="0", pci_address="a", block="gfx"}', values: 0+60x40}
      - {series: 'amd_gpu_clock_hertz{instance="n", device="0", pci_address="a", block="gfx"}', values: 1700e6x40}
      - {series: 'amd_gpu_info{instance="n", device="0", pci_address="a", pci_device_id="0x740f"}', values: 1x40}
      - {series: 'amd_gpu_workload_info{instance="m", device="0", pci_address="a", kind="job", job_id="7"}', values: 1x40}
      - {series: 'amd_gpu_busy_seconds_total{instance="m", device="0", pci_address="a", block="gfx"}', values: 0+60x40}
      - {series: 'amd_gpu_clock_hertz{instance="m", device="0", pci_address="a", block="gfx"}', values: 2100e6x40}
      - {series: 'amd_gpu_info{instance="m", device="0", pci_address="a", pci_device_id="0x74a1"}', values: 1x40}
      - {series: 'amd_gpu_workload_info{instance="m", device="1", pci_address="b", kind="job", job_id="7"}', values: 1x40}
      - {series: 'amd_gpu_busy_seconds_total{instance="m", device="1", pci_address="b", block="gfx"}', values: 0+60x40}
      - {series: 'amd_gpu_clock_hertz{instance="m", device="1", pci_address="b", block="gfx"}', values: 2100e6x40}
      - {series: 'amd_gpu_info{instance="m", device="1", pci_address="b", pci_device_id="0x74a1"}', values: 1x40}
      - {series: 'amd_gpu_workload_info{instance="s", device="0", pci_address="a", kind="pod", namespace="ns", pod="p"}', values: 1x40}
      - {series: 'amd_gpu_workload_info{instance="s", device="0", pci_address="a", kind="pod", namespace="ns", pod="q"}', values: 1x40}
      - {series: 'amd_gpu_busy_seconds_total{instance="s", device="0", pci_address="a", block="gfx"}', values: 0+60x40}
      - {series: 'amd_gpu_clock_hertz{instance="s", device="0", pci_address="a", block="gfx"}', values: 1200e6x40}
      - {series: 'amd_gpu_workload_info{instance="s", device="1", pci_address="b", kind="pod", namespace="ns", pod="p"}', values: 1x40}
      - {series: 'amd_gpu_busy_seconds_total{instance="s", device="1", pci_address="b", block="gfx"}', values: 0+60x40}
      - {series: 'amd_gpu_clock_hertz{instance="s", device="1", pci_address="b", block="gfx"}', values: 2100e6x40}
      - {series: 'amd_gpu_workload_info{instance="s", device="2", pci_address="c", kind="pod", namespace="ns", pod="p"}', values: 1x40}
      - {series: 'amd_gpu_busy_seconds_total{instance="s", device="2", pci_address="c", block="gfx"}', values: 0+60x40}
      - {series: 'amd_gpu_clock_hertz{instance="s", device="2", pci_address="c", block="gfx"}', values: 2100e6x40}
      - {series: 'amd_gpu_workload_info{instance="s", device="3", pci_address="d", kind="pod", namespace="ns", pod="p"}', values: 1x40}
      - {series: 'amd_gpu_busy_seconds_total{instance="s", device="3", pci_address="d", block="gfx"}', values: 0+60x40}
      - {series: 'amd_gpu_clock_hertz{instance="s", device="3", pci_address="d", block="gfx"}', values: 2100e6x9 1200e6x7 2100e6x22}
    promql_expr_test:
      - {expr: *ever, eval_time: 40m, exp_samples: []}

  - name: two containers, a bystander, a new number and doubled series leave one straggler and no error
    input_series:
      - {series: 'amd_gpu_workload_info{instance="n", device="0", pci_address="a", kind="pod", namespace="ns", pod="p"}', values: 1x40}
      - {series: 'amd_gpu_busy_seconds_total{instance="n", device="0", pci_address="a", block="gfx"}', values: 0+60x40}
      - {series: 'amd_gpu_clock_hertz{instance="n", device="0", pci_address="a", block="gfx"}', values: 1200e6x40}
      - {series: 'amd_gpu_workload_info{instance="n", device="1", pci_address="b", kind="pod", namespace="ns", pod="p"}', values: 1x40}
      - {series: 'amd_gpu_busy_seconds_total{instance="n", device="1", pci_address="b", block="gfx"}', values: 0+60x40}
      - {series: 'amd_gpu_clock_hertz{instance="n", device="1", pci_address="b", block="gfx"}', values: 2100e6x40}
      - {series: 'amd_gpu_workload_info{instance="n", device="2", pci_address="c", kind="pod", namespace="ns", pod="p"}', values: 1x40}
      - {series: 'amd_gpu_busy_seconds_total{instance="n", device="2", pci_address="c", block="gfx"}', values: 0+60x40}
      - {series: 'amd_gpu_clock_hertz{instance="n", device="2", pci_address="c", block="gfx"}', values: 2100e6x40}
      - {series: 'amd_gpu_workload_info{instance="n", device="0", pci_address="a", kind="pod", namespace="ns", pod="p", container="second"}', values: 1x40}
      - {series: 'amd_gpu_workload_info{instance="n", device="0", pci_address="a", kind="unit", unit="monitor"}', values: 1x40}
      - {series: 'amd_gpu_busy_seconds_total{instance="n", device="0", pci_address="a", block="gfx", job="pushed"}', values: 0+60x40}
      - {series: 'amd_gpu_clock_hertz{instance="n", device="0", pci_address="a", block="gfx", job="pushed"}', values: 1200e6x40}
      - {series: 'amd_gpu_workload_info{instance="n", device="5", pci_address="b", kind="pod", namespace="ns", pod="p"}', values: 1x20}
      - {series: 'amd_gpu_busy_seconds_total{instance="n", device="5", pci_address="b", block="gfx"}', values: 0x20}
    promql_expr_test:
      - expr: *ever
        eval_time: 40m
        exp_samples:
          - {labels: '{alertname="AmdGpuStraggler", instance="n", device="0", pci_address="a", kind="pod", namespace="ns", pod="p"}', value: 1}

  - name: a job that spins without traffic is one alert for all its nodes, with two cards for a GPU, a shared card or none
    input_series:
      - {series: 'amd_gpu_workload_info{instance="n", device="0", pci_address="a", kind="job", job_id="7"}', values: 1x40}
      - {series: 'amd_gpu_busy_seconds_total{instance="n", device="0", pci_address="a", block="gfx"}', values: 0+60x40}
      - {series: 'amd_gpu_power_watts{instance="n", device="0", pci_address="a"}', values: 180x40}
      - {series: 'amd_gpu_power_cap_watts{instance="n", device="0", pci_address="a"}', values: 750x40}
      - {series: 'amd_gpu_xgmi_bytes_total{instance="n", device="0", pci_address="a"}', values: 0x40}
      - {series: 'amd_gpu_workload_info{instance="n", device="1", pci_address="b", kind="job", job_id="7"}', values: 1x40}
      - {series: 'amd_gpu_busy_seconds_total{instance="n", device="1", pci_address="b", block="gfx"}', values: 0+60x40}
      - {series: 'amd_gpu_power_watts{instance="n", device="1", pci_address="b"}', values: 180x40}
      - {series: 'amd_gpu_power_cap_watts{instance="n", device="1", pci_address="b"}', values: 750x40}
      - {series: 'amd_gpu_xgmi_bytes_total{instance="n", device="1", pci_address="b"}', values: 0x40}
      - {series: 'amd_gpu_nic_info{instance="n", device="0", pci_address="a", nic="x"}', values: 1x40}
      - {series: 'amd_gpu_nic_info{instance="n", device="0", pci_address="a", nic="y"}', values: 1x40}
      - {series: 'amd_gpu_nic_info{instance="n", device="1", pci_address="b", nic="y"}', values: 1x40}
      - {series: 'amd_rdma_port_bytes_total{instance="n", nic="x", port="1", direction="transmit"}', values: 0+600x40}
      - {series: 'amd_rdma_port_bytes_total{instance="n", nic="y", port="1", direction="transmit"}', values: 0+600x40}
      - {series: 'amd_gpu_workload_info{instance="m", device="0", pci_address="a", kind="job", job_id="7"}', values: 1x40}
      - {series: 'amd_gpu_busy_seconds_total{instance="m", device="0", pci_address="a", block="gfx"}', values: 0+60x40}
      - {series: 'amd_gpu_power_watts{instance="m", device="0", pci_address="a"}', values: 180x40}
      - {series: 'amd_gpu_power_cap_watts{instance="m", device="0", pci_address="a"}', values: 750x40}
      - {series: 'amd_gpu_xgmi_bytes_total{instance="m", device="0", pci_address="a"}', values: 0x40}
    promql_expr_test:
      - expr: *ever
        eval_time: 40m
        exp_samples:
          - {labels: '{alertname="AmdGpuWorkloadHung", kind="job", job_id="7"}', value: 1}
    alert_rule_test:
      - alertname: AmdGpuWorkloadHung
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, kind: job, job_id: "7"}
            exp_annotations:
              summary: "Job 7 seems to have hung: 3 of its GPUs are fully busy at near-idle power with no traffic, and none works."
              description: >-
                They probably wait in a collective for a rank that has died or cannot be reached. Read each rank's log
                for the first error, run "amd-exporter events" on its nodes, and look for a card that is down in the
                dashboard "Why is my job slow?". Then restart it from its last checkpoint.
              nodes: m, n
              odd_gpus: none, since all spin

  - name: a hang is found after work, on both dies of an MI250, and under a lowered cap
    input_series:
      - {series: 'amd_gpu_workload_info{instance="n", device="0", pci_address="a", kind="pod", namespace="ns", pod="late"}', values: 1x40}
      - {series: 'amd_gpu_busy_seconds_total{instance="n", device="0", pci_address="a", block="gfx"}', values: 0+60x40}
      - {series: 'amd_gpu_power_watts{instance="n", device="0", pci_address="a"}', values: 700x14 180x25}
      - {series: 'amd_gpu_power_cap_watts{instance="n", device="0", pci_address="a"}', values: 750x40}
      - {series: 'amd_gpu_xgmi_bytes_total{instance="n", device="0", pci_address="a"}', values: 0+6e10x14 84e10x25}
      - {series: 'amd_gpu_workload_info{instance="n", device="1", pci_address="b", kind="pod", namespace="ns", pod="late"}', values: 1x40}
      - {series: 'amd_gpu_busy_seconds_total{instance="n", device="1", pci_address="b", block="gfx"}', values: 0+60x40}
      - {series: 'amd_gpu_power_watts{instance="n", device="1", pci_address="b"}', values: 700x14 180x25}
      - {series: 'amd_gpu_power_cap_watts{instance="n", device="1", pci_address="b"}', values: 750x40}
      - {series: 'amd_gpu_xgmi_bytes_total{instance="n", device="1", pci_address="b"}', values: 0+6e10x14 84e10x25}
      - {series: 'amd_gpu_workload_info{instance="m", device="0", pci_address="a", kind="pod", namespace="ns", pod="dies"}', values: 1x40}
      - {series: 'amd_gpu_busy_seconds_total{instance="m", device="0", pci_address="a", block="gfx"}', values: 0+60x40}
      - {series: 'amd_gpu_power_watts{instance="m", device="0", pci_address="a"}', values: 150x40}
      - {series: 'amd_gpu_power_cap_watts{instance="m", device="0", pci_address="a"}', values: 560x40}
      - {series: 'amd_gpu_xgmi_bytes_total{instance="m", device="0", pci_address="a"}', values: 0x40}
      - {series: 'amd_gpu_workload_info{instance="m", device="1", pci_address="b", kind="pod", namespace="ns", pod="dies"}', values: 1x40}
      - {series: 'amd_gpu_busy_seconds_total{instance="m", device="1", pci_address="b", block="gfx"}', values: 0+60x40}
      - {series: 'amd_gpu_xgmi_bytes_total{instance="m", device="1", pci_address="b"}', values: 0x40}
      - {series: 'amd_gpu_workload_info{instance="c", device="0", pci_address="a", kind="pod", namespace="ns", pod="capped"}', values: 1x40}
      - {series: 'amd_gpu_busy_seconds_total{instance="c", device="0", pci_address="a", block="gfx"}', values: 0+60x40}
      - {series: 'amd_gpu_power_watts{instance="c", device="0", pci_address="a"}', values: 180x40}
      - {series: 'amd_gpu_power_cap_watts{instance="c", device="0", pci_address="a"}', values: 400x40}
      - {series: 'amd_gpu_xgmi_bytes_total{instance="c", device="0", pci_address="a"}', values: 0x40}
      - {series: 'amd_gpu_power_cap_default_watts{instance="c", device="0", pci_address="a"}', values: 750x40}
      - {series: 'amd_gpu_workload_info{instance="c", device="1", pci_address="b", kind="pod", namespace="ns", pod="capped"}', values: 1x40}
      - {series: 'amd_gpu_busy_seconds_total{instance="c", device="1", pci_address="b", block="gfx"}', values: 0+60x40}
      - {series: 'amd_gpu_power_watts{instance="c", device="1", pci_address="b"}', values: 180x40}
      - {series: 'amd_gpu_power_cap_watts{instance="c", device="1", pci_address="b"}', values: 400x40}
      - {series: 'amd_gpu_xgmi_bytes_total{instance="c", device="1", pci_address="b"}', values: 0x40}
      - {series: 'amd_gpu_power_cap_default_watts{instance="c", device="1", pci_address="b"}', values: 750x40}
    promql_expr_test:
      - expr: *ever
        eval_time: 40m
        exp_samples:
          - {labels: '{alertname="AmdGpuWorkloadHung", kind="pod", namespace="ns", pod="late"}', value: 1}
          - {labels: '{alertname="AmdGpuWorkloadHung", kind="pod", namespace="ns", pod="dies"}', value: 1}
          - {labels: '{alertname="AmdGpuWorkloadHung", kind="pod", namespace="ns", pod="capped"}', value: 1}

  - name: a hang in which some GPUs idle names the fewer kind, also on an MI350X, and one spinning GPU is no hang
    input_series:
      - {series: 'amd_gpu_workload_info{instance="n", device="0", pci_address="a", kind="job", job_id="7"}', values: 1x40}
      - {series: 'amd_gpu_busy_seconds_total{instance="n", device="0", pci_address="a", block="gfx"}', values: 0+60x40}
      - {series: 'amd_gpu_power_watts{instance="n", device="0", pci_address="a"}', values: 180x40}
      - {series: 'amd_gpu_power_cap_watts{instance="n", device="0", pci_address="a"}', values: 750x40}
      - {series: 'amd_gpu_xgmi_bytes_total{instance="n", device="0", pci_address="a"}', values: 0x40}
      - {series: 'amd_gpu_workload_info{instance="n", device="1", pci_address="b", kind="job", job_id="7"}', values: 1x40}
      - {series: 'amd_gpu_busy_seconds_total{instance="n", device="1", pci_address="b", block="gfx"}', values: 0+60x40}
      - {series: 'amd_gpu_power_watts{instance="n", device="1", pci_address="b"}', values: 180x40}
      - {series: 'amd_gpu_power_cap_watts{instance="n", device="1", pci_address="b"}', values: 750x40}
      - {series: 'amd_gpu_xgmi_bytes_total{instance="n", device="1", pci_address="b"}', values: 0x40}
      - {series: 'amd_gpu_workload_info{instance="n", device="2", pci_address="c", kind="job", job_id="7"}', values: 1x40}
      - {series: 'amd_gpu_busy_seconds_total{instance="n", device="2", pci_address="c", block="gfx"}', values: 0+0x40}
      - {series: 'amd_gpu_power_watts{instance="n", device="2", pci_address="c"}', values: 140x40}
      - {series: 'amd_gpu_power_cap_watts{instance="n", device="2", pci_address="c"}', values: 750x40}
      - {series: 'amd_gpu_xgmi_bytes_total{instance="n", device="2", pci_address="c"}', values: 0x40}
      - {series: 'amd_gpu_workload_info{instance="m", device="0", pci_address="a", kind="job", job_id="8"}', values: 1x40}
      - {series: 'amd_gpu_busy_seconds_total{instance="m", device="0", pci_address="a", block="gfx"}', values: 0+60x40}
      - {series: 'amd_gpu_power_watts{instance="m", device="0", pci_address="a"}', values: 370x40}
      - {series: 'amd_gpu_power_cap_watts{instance="m", device="0", pci_address="a"}', values: 1000x40}
      - {series: 'amd_gpu_xgmi_bytes_total{instance="m", device="0", pci_address="a"}', values: 0x40}
      - {series: 'amd_gpu_info{instance="m", device="0", pci_address="a", pci_device_id="0x75a0"}', values: 1x40}
      - {series: 'amd_gpu_workload_info{instance="m", device="1", pci_address="b", kind="job", job_id="8"}', values: 1x40}
      - {series: 'amd_gpu_busy_seconds_total{instance="m", device="1", pci_address="b", block="gfx"}', values: 0+60x40}
      - {series: 'amd_gpu_power_watts{instance="m", device="1", pci_address="b"}', values: 370x40}
      - {series: 'amd_gpu_power_cap_watts{instance="m", device="1", pci_address="b"}', values: 1000x40}
      - {series: 'amd_gpu_xgmi_bytes_total{instance="m", device="1", pci_address="b"}', values: 0x40}
      - {series: 'amd_gpu_info{instance="m", device="1", pci_address="b", pci_device_id="0x75a0"}', values: 1x40}
      - {series: 'amd_gpu_workload_info{instance="m", device="2", pci_address="c", kind="job", job_id="8"}', values: 1x40}
      - {series: 'amd_gpu_busy_seconds_total{instance="m", device="2", pci_address="c", block="gfx"}', values: 0+0x40}
      - {series: 'amd_gpu_power_watts{instance="m", device="2", pci_address="c"}', values: 260x40}
      - {series: 'amd_gpu_power_cap_watts{instance="m", device="2", pci_address="c"}', values: 1000x40}
      - {series: 'amd_gpu_xgmi_bytes_total{instance="m", device="2", pci_address="c"}', values: 0x40}
      - {series: 'amd_gpu_info{instance="m", device="2", pci_address="c", pci_device_id="0x75a0"}', values: 1x40}
      - {series: 'amd_gpu_workload_info{instance="m", device="3", pci_address="d", kind="job", job_id="8"}', values: 1x40}
      - {series: 'amd_gpu_busy_seconds_total{instance="m", device="3", pci_address="d", block="gfx"}', values: 0+0x40}
      - {series: 'amd_gpu_power_watts{instance="m", device="3", pci_address="d"}', values: 260x40}
      - {series: 'amd_gpu_power_cap_watts{instance="m", device="3", pci_address="d"}', values: 1000x40}
      - {series: 'amd_gpu_xgmi_bytes_total{instance="m", device="3", pci_address="d"}', values: 0x40}
      - {series: 'amd_gpu_info{instance="m", device="3", pci_address="d", pci_device_id="0x75a0"}', values: 1x40}
      - {series: 'amd_gpu_workload_info{instance="o", device="0", pci_address="a", kind="job", job_id="9"}', values: 1x40}
      - {series: 'amd_gpu_busy_seconds_total{instance="o", device="0", pci_address="a", block="gfx"}', values: 0+60x40}
      - {series: 'amd_gpu_power_watts{instance="o", device="0", pci_address="a"}', values: 180x40}
      - {series: 'amd_gpu_power_cap_watts{instance="o", device="0", pci_address="a"}', values: 750x40}
      - {series: 'amd_gpu_xgmi_bytes_total{instance="o", device="0", pci_address="a"}', values: 0x40}
      - {series: 'amd_gpu_workload_info{instance="o", device="1", pci_address="b", kind="job", job_id="9"}', values: 1x40}
      - {series: 'amd_gpu_busy_seconds_total{instance="o", device="1", pci_address="b", block="gfx"}', values: 0+0x40}
      - {series: 'amd_gpu_power_watts{instance="o", device="1", pci_address="b"}', values: 140x40}
      - {series: 'amd_gpu_power_cap_watts{instance="o", device="1", pci_address="b"}', values: 750x40}
      - {series: 'amd_gpu_xgmi_bytes_total{instance="o", device="1", pci_address="b"}', values: 0x40}
    alert_rule_test:
      - alertname: AmdGpuWorkloadHung
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, kind: job, job_id: "7"}
            exp_annotations:
              summary: "Job 7 seems to have hung: 2 of its GPUs are fully busy at near-idle power with no traffic, and none works."
              description: >-
                They probably wait in a collective for a rank that has died or cannot be reached. Read each rank's log
                for the first error, run "amd-exporter events" on its nodes, and look for a card that is down in the
                dashboard "Why is my job slow?". Then restart it from its last checkpoint.
              nodes: "n"
              odd_gpus: "idle while the rest spin: GPU 2 (c) on n"
          - exp_labels: {severity: warning, kind: job, job_id: "8"}
            exp_annotations:
              summary: "Job 8 seems to have hung: 2 of its GPUs are fully busy at near-idle power with no traffic, and none works."
              description: >-
                They probably wait in a collective for a rank that has died or cannot be reached. Read each rank's log
                for the first error, run "amd-exporter events" on its nodes, and look for a card that is down in the
                dashboard "Why is my job slow?". Then restart it from its last checkpoint.
              nodes: "m"
              odd_gpus: "spinning while the rest are idle: GPU 0 (a) on m, GPU 1 (b) on m"

  - name: a label group of the scrape target makes no group, and hides none
    input_series:
      - {series: 'amd_gpu_workload_info{instance="n", group="gpu", device="0", pci_address="a", kind="pod", namespace="ns", pod="alone"}', values: 1x40}
      - {series: 'amd_workload_pod_info{instance="n", group="gpu", namespace="ns", pod="alone"}', values: 1x40}
      - {series: 'amd_gpu_busy_seconds_total{instance="n", group="gpu", device="0", pci_address="a", block="gfx"}', values: 0+60x40}
      - {series: 'amd_gpu_clock_hertz{instance="n", group="gpu", device="0", pci_address="a", block="gfx"}', values: 1200e6x40}
      - {series: 'amd_gpu_workload_info{instance="n", group="gpu", device="1", pci_address="b", kind="pod", namespace="ns", pod="other"}', values: 1x40}
      - {series: 'amd_workload_pod_info{instance="n", group="gpu", namespace="ns", pod="other"}', values: 1x40}
      - {series: 'amd_gpu_busy_seconds_total{instance="n", group="gpu", device="1", pci_address="b", block="gfx"}', values: 0+60x40}
      - {series: 'amd_gpu_clock_hertz{instance="n", group="gpu", device="1", pci_address="b", block="gfx"}', values: 2100e6x40}
      - {series: 'amd_gpu_workload_info{instance="n", group="gpu", device="2", pci_address="c", kind="pod", namespace="ns", pod="slow"}', values: 1x40}
      - {series: 'amd_workload_pod_info{instance="n", group="gpu", exported_group="llm", namespace="ns", pod="slow"}', values: 1x40}
      - {series: 'amd_gpu_busy_seconds_total{instance="n", group="gpu", device="2", pci_address="c", block="gfx"}', values: 0+60x40}
      - {series: 'amd_gpu_clock_hertz{instance="n", group="gpu", device="2", pci_address="c", block="gfx"}', values: 1200e6x40}
      - {series: 'amd_gpu_workload_info{instance="n", group="gpu", device="3", pci_address="d", kind="pod", namespace="ns", pod="fast"}', values: 1x40}
      - {series: 'amd_workload_pod_info{instance="n", group="llm", namespace="ns", pod="fast"}', values: 1x40}
      - {series: 'amd_gpu_busy_seconds_total{instance="n", group="gpu", device="3", pci_address="d", block="gfx"}', values: 0+60x40}
      - {series: 'amd_gpu_clock_hertz{instance="n", group="gpu", device="3", pci_address="d", block="gfx"}', values: 2100e6x40}
    promql_expr_test:
      - expr: *ever
        eval_time: 40m
        exp_samples:
          - {labels: '{alertname="AmdGpuStraggler", instance="n", device="2", pci_address="c", kind="pod", namespace="ns", group="llm"}', value: 1}

  - name: XGMI traffic, RDMA traffic or one GPU at work is no hang
    input_series:
      - {series: 'amd_gpu_workload_info{instance="a", device="0", pci_address="a", kind="pod", namespace="ns", pod="xgmi"}', values: 1x40}
      - {series: 'amd_gpu_busy_seconds_total{instance="a", device="0", pci_address="a", block="gfx"}', values: 0+60x40}
      - {series: 'amd_gpu_power_watts{instance="a", device="0", pci_address="a"}', values: 180x40}
      - {series: 'amd_gpu_power_cap_watts{instance="a", device="0", pci_address="a"}', values: 750x40}
      - {series: 'amd_gpu_xgmi_bytes_total{instance="a", device="0", pci_address="a"}', values: 0+6e10x40}
      - {series: 'amd_gpu_workload_info{instance="a", device="1", pci_address="b", kind="pod", namespace="ns", pod="xgmi"}', values: 1x40}
      - {series: 'amd_gpu_busy_seconds_total{instance="a", device="1", pci_address="b", block="gfx"}', values: 0+60x40}
      - {series: 'amd_gpu_power_watts{instance="a", device="1", pci_address="b"}', values: 180x40}
      - {series: 'amd_gpu_power_cap_watts{instance="a", device="1", pci_address="b"}', values: 750x40}
      - {series: 'amd_gpu_xgmi_bytes_total{instance="a", device="1", pci_address="b"}', values: 0+6e10x40}
      - {series: 'amd_gpu_workload_info{instance="b", device="0", pci_address="a", kind="pod", namespace="ns", pod="rdma"}', values: 1x40}
      - {series: 'amd_gpu_busy_seconds_total{instance="b", device="0", pci_address="a", block="gfx"}', values: 0+60x40}
      - {series: 'amd_gpu_power_watts{instance="b", device="0", pci_address="a"}', values: 180x40}
      - {series: 'amd_gpu_power_cap_watts{instance="b", device="0", pci_address="a"}', values: 750x40}
      - {series: 'amd_gpu_xgmi_bytes_total{instance="b", device="0", pci_address="a"}', values: 0x40}
      - {series: 'amd_gpu_workload_info{instance="b", device="1", pci_address="b", kind="pod", namespace="ns", pod="rdma"}', values: 1x40}
      - {series: 'amd_gpu_busy_seconds_total{instance="b", device="1", pci_address="b", block="gfx"}', values: 0+60x40}
      - {series: 'amd_gpu_power_watts{instance="b", device="1", pci_address="b"}', values: 180x40}
      - {series: 'amd_gpu_power_cap_watts{instance="b", device="1", pci_address="b"}', values: 750x40}
      - {series: 'amd_gpu_xgmi_bytes_total{instance="b", device="1", pci_address="b"}', values: 0x40}
      - {series: 'amd_gpu_nic_info{instance="b", device="0", pci_address="a", nic="x"}', values: 1x40}
      - {series: 'amd_gpu_nic_info{instance="b", device="0", pci_address="a", nic="y"}', values: 1x40}
      - {series: 'amd_rdma_port_bytes_total{instance="b", nic="x", port="1", direction="transmit"}', values: 0+600x40}
      - {series: 'amd_rdma_port_bytes_total{instance="b", nic="y", port="1", direction="transmit"}', values: 0+6e10x40}
      - {series: 'amd_gpu_workload_info{instance="c", device="0", pci_address="a", kind="job", job_id="7"}', values: 1x40}
      - {series: 'amd_gpu_busy_seconds_total{instance="c", device="0", pci_address="a", block="gfx"}', values: 0+60x40}
      - {series: 'amd_gpu_power_watts{instance="c", device="0", pci_address="a"}', values: 180x40}
      - {series: 'amd_gpu_power_cap_watts{instance="c", device="0", pci_address="a"}', values: 750x40}
      - {series: 'amd_gpu_xgmi_bytes_total{instance="c", device="0", pci_address="a"}', values: 0x40}
      - {series: 'amd_gpu_workload_info{instance="c", device="1", pci_address="b", kind="job", job_id="7"}', values: 1x40}
      - {series: 'amd_gpu_busy_seconds_total{instance="c", device="1", pci_address="b", block="gfx"}', values: 0+60x40}
      - {series: 'amd_gpu_power_watts{instance="c", device="1", pci_address="b"}', values: 180x40}
      - {series: 'amd_gpu_power_cap_watts{instance="c", device="1", pci_address="b"}', values: 750x40}
      - {series: 'amd_gpu_xgmi_bytes_total{instance="c", device="1", pci_address="b"}', values: 0x40}
      - {series: 'amd_gpu_workload_info{instance="d", device="0", pci_address="a", kind="job", job_id="7"}', values: 1x40}
      - {series: 'amd_gpu_busy_seconds_total{instance="d", device="0", pci_address="a", block="gfx"}', values: 0+60x40}
      - {series: 'amd_gpu_power_watts{instance="d", device="0", pci_address="a"}', values: 600x40}
      - {series: 'amd_gpu_power_cap_watts{instance="d", device="0", pci_address="a"}', values: 750x40}
      - {series: 'amd_gpu_xgmi_bytes_total{instance="d", device="0", pci_address="a"}', values: 0x40}
    promql_expr_test:
      - {expr: *ever, eval_time: 40m, exp_samples: []}

  - name: a checkpoint is no hang and has no straggler, whether all wait for 12 minutes or one writes for 25
    input_series:
      - {series: 'amd_gpu_workload_info{instance="n", device="0", pci_address="a", kind="pod", namespace="ns", pod="all"}', values: 1x40}
      - {series: 'amd_gpu_busy_seconds_total{instance="n", device="0", pci_address="a", block="gfx"}', values: 0+60x40}
      - {series: 'amd_gpu_power_watts{instance="n", device="0", pci_address="a"}', values: 700x9 180x11 700x18}
      - {series: 'amd_gpu_power_cap_watts{instance="n", device="0", pci_address="a"}', values: 750x40}
      - {series: 'amd_gpu_xgmi_bytes_total{instance="n", device="0", pci_address="a"}', values: 0+6e10x9 54e10x11 60e10+6e10x18}
      - {series: 'amd_gpu_workload_info{instance="n", device="1", pci_address="b", kind="pod", namespace="ns", pod="all"}', values: 1x40}
      - {series: 'amd_gpu_busy_seconds_total{instance="n", device="1", pci_address="b", block="gfx"}', values: 0+60x40}
      - {series: 'amd_gpu_power_watts{instance="n", device="1", pci_address="b"}', values: 700x9 180x11 700x18}
      - {series: 'amd_gpu_power_cap_watts{instance="n", device="1", pci_address="b"}', values: 750x40}
      - {series: 'amd_gpu_xgmi_bytes_total{instance="n", device="1", pci_address="b"}', values: 0+6e10x9 54e10x11 60e10+6e10x18}
      - {series: 'amd_gpu_workload_info{instance="m", device="0", pci_address="a", kind="pod", namespace="ns", pod="one"}', values: 1x40}
      - {series: 'amd_gpu_busy_seconds_total{instance="m", device="0", pci_address="a", block="gfx"}', values: 0+60x9 540x24 600+60x5}
      - {series: 'amd_gpu_clock_hertz{instance="m", device="0", pci_address="a", block="gfx"}', values: 2100e6x9 132e6x24 2100e6x5}
      - {series: 'amd_gpu_power_watts{instance="m", device="0", pci_address="a"}', values: 700x9 140x24 700x5}
      - {series: 'amd_gpu_power_cap_watts{instance="m", device="0", pci_address="a"}', values: 750x40}
      - {series: 'amd_gpu_xgmi_bytes_total{instance="m", device="0", pci_address="a"}', values: 0x40}
      - {series: 'amd_gpu_workload_info{instance="m", device="1", pci_address="b", kind="pod", namespace="ns", pod="one"}', values: 1x40}
      - {series: 'amd_gpu_busy_seconds_total{instance="m", device="1", pci_address="b", block="gfx"}', values: 0+60x40}
      - {series: 'amd_gpu_clock_hertz{instance="m", device="1", pci_address="b", block="gfx"}', values: 2100e6x40}
      - {series: 'amd_gpu_power_watts{instance="m", device="1", pci_address="b"}', values: 700x9 180x24 700x5}
      - {series: 'amd_gpu_power_cap_watts{instance="m", device="1", pci_address="b"}', values: 750x40}
      - {series: 'amd_gpu_xgmi_bytes_total{instance="m", device="1", pci_address="b"}', values: 0x40}
      - {series: 'amd_gpu_workload_info{instance="m", device="2", pci_address="c", kind="pod", namespace="ns", pod="one"}', values: 1x40}
      - {series: 'amd_gpu_busy_seconds_total{instance="m", device="2", pci_address="c", block="gfx"}', values: 0+60x40}
      - {series: 'amd_gpu_clock_hertz{instance="m", device="2", pci_address="c", block="gfx"}', values: 2100e6x40}
      - {series: 'amd_gpu_power_watts{instance="m", device="2", pci_address="c"}', values: 700x9 180x24 700x5}
      - {series: 'amd_gpu_power_cap_watts{instance="m", device="2", pci_address="c"}', values: 750x40}
      - {series: 'amd_gpu_xgmi_bytes_total{instance="m", device="2", pci_address="c"}', values: 0x40}
    promql_expr_test:
      - {expr: *ever, eval_time: 40m, exp_samples: []}

  - name: a lone GPU, a GPU with two workloads, and GPUs whose traffic, power or cap is unknown are no hang
    input_series:
      - {series: 'amd_gpu_workload_info{instance="a", device="0", pci_address="a", kind="pod", namespace="ns", pod="lone"}', values: 1x40}
      - {series: 'amd_gpu_busy_seconds_total{instance="a", device="0", pci_address="a", block="gfx"}', values: 0+60x40}
      - {series: 'amd_gpu_power_watts{instance="a", device="0", pci_address="a"}', values: 180x40}
      - {series: 'amd_gpu_power_cap_watts{instance="a", device="0", pci_address="a"}', values: 750x40}
      - {series: 'amd_gpu_xgmi_bytes_total{instance="a", device="0", pci_address="a"}', values: 0x40}
      - {series: 'amd_gpu_workload_info{instance="b", device="0", pci_address="a", kind="pod", namespace="ns", pod="p"}', values: 1x40}
      - {series: 'amd_gpu_workload_info{instance="b", device="0", pci_address="a", kind="pod", namespace="ns", pod="q"}', values: 1x40}
      - {series: 'amd_gpu_busy_seconds_total{instance="b", device="0", pci_address="a", block="gfx"}', values: 0+60x40}
      - {series: 'amd_gpu_power_watts{instance="b", device="0", pci_address="a"}', values: 180x40}
      - {series: 'amd_gpu_power_cap_watts{instance="b", device="0", pci_address="a"}', values: 750x40}
      - {series: 'amd_gpu_xgmi_bytes_total{instance="b", device="0", pci_address="a"}', values: 0x40}
      - {series: 'amd_gpu_workload_info{instance="b", device="1", pci_address="b", kind="pod", namespace="ns", pod="p"}', values: 1x40}
      - {series: 'amd_gpu_busy_seconds_total{instance="b", device="1", pci_address="b", block="gfx"}', values: 0+60x40}
      - {series: 'amd_gpu_power_watts{instance="b", device="1", pci_address="b"}', values: 180x40}
      - {series: 'amd_gpu_power_cap_watts{instance="b", device="1", pci_address="b"}', values: 750x40}
      - {series: 'amd_gpu_xgmi_bytes_total{instance="b", device="1", pci_address="b"}', values: 0x40}
      - {series: 'amd_gpu_workload_info{instance="b", device="2", pci_address="c", kind="pod", namespace="ns", pod="p"}', values: 1x40}
      - {series: 'amd_gpu_busy_seconds_total{instance="b", device="2", pci_address="c", block="gfx"}', values: 0+60x40}
      - {series: 'amd_gpu_power_watts{instance="b", device="2", pci_address="c"}', values: 180x40}
      - {series: 'amd_gpu_power_cap_watts{instance="b", device="2", pci_address="c"}', values: 750x40}
      - {series: 'amd_gpu_xgmi_bytes_total{instance="b", device="2", pci_address="c"}', values: 0x40}
      - {series: 'amd_gpu_workload_info{instance="r", device="0", pci_address="a", kind="pod", namespace="ns", pod="radeons"}', values: 1x40}
      - {series: 'amd_gpu_busy_ratio{instance="r", device="0", pci_address="a", block="gfx"}', values: 1x40}
      - {series: 'amd_gpu_power_watts{instance="r", device="0", pci_address="a"}', values: 60x40}
      - {series: 'amd_gpu_power_cap_watts{instance="r", device="0", pci_address="a"}', values: 300x40}
      - {series: 'amd_gpu_workload_info{instance="r", device="1", pci_address="b", kind="pod", namespace="ns", pod="radeons"}', values: 1x40}
      - {series: 'amd_gpu_busy_ratio{instance="r", device="1", pci_address="b", block="gfx"}', values: 1x40}
      - {series: 'amd_gpu_power_watts{instance="r", device="1", pci_address="b"}', values: 60x40}
      - {series: 'amd_gpu_power_cap_watts{instance="r", device="1", pci_address="b"}', values: 300x40}
      - {series: 'amd_gpu_workload_info{instance="c", device="0", pci_address="a", kind="pod", namespace="ns", pod="no-power"}', values: 1x40}
      - {series: 'amd_gpu_busy_seconds_total{instance="c", device="0", pci_address="a", block="gfx"}', values: 0+60x40}
      - {series: 'amd_gpu_xgmi_bytes_total{instance="c", device="0", pci_address="a"}', values: 0x40}
      - {series: 'amd_gpu_workload_info{instance="c", device="1", pci_address="b", kind="pod", namespace="ns", pod="no-power"}', values: 1x40}
      - {series: 'amd_gpu_busy_seconds_total{instance="c", device="1", pci_address="b", block="gfx"}', values: 0+60x40}
      - {series: 'amd_gpu_xgmi_bytes_total{instance="c", device="1", pci_address="b"}', values: 0x40}
      - {series: 'amd_gpu_workload_info{instance="d", device="0", pci_address="a", kind="pod", namespace="ns", pod="no-cap"}', values: 1x40}
      - {series: 'amd_gpu_busy_seconds_total{instance="d", device="0", pci_address="a", block="gfx"}', values: 0+60x40}
      - {series: 'amd_gpu_power_watts{instance="d", device="0", pci_address="a"}', values: 180x40}
      - {series: 'amd_gpu_xgmi_bytes_total{instance="d", device="0", pci_address="a"}', values: 0x40}
      - {series: 'amd_gpu_workload_info{instance="d", device="1", pci_address="b", kind="pod", namespace="ns", pod="no-cap"}', values: 1x40}
      - {series: 'amd_gpu_busy_seconds_total{instance="d", device="1", pci_address="b", block="gfx"}', values: 0+60x40}
      - {series: 'amd_gpu_power_watts{instance="d", device="1", pci_address="b"}', values: 180x40}
      - {series: 'amd_gpu_xgmi_bytes_total{instance="d", device="1", pci_address="b"}', values: 0x40}
    promql_expr_test:
      - {expr: *ever, eval_time: 40m, exp_samples: []}

  - name: a card's warning is one alert however many GPUs it serves, and a flapping port is not also down or slow
    input_series:
      - {series: 'amd_gpu_health_warning{instance="d", device="0", pci_address="a", check="nic_down"}', values: 1x40}
      - {series: 'amd_gpu_health_warning{instance="d", device="1", pci_address="b", check="nic_down"}', values: 1x40}
      - {series: 'amd_gpu_nic_info{instance="d", device="0", pci_address="a", nic="x"}', values: 1x40}
      - {series: 'amd_gpu_nic_info{instance="d", device="1", pci_address="b", nic="x"}', values: 1x40}
      - {series: 'amd_gpu_nic_info{instance="d", device="2", pci_address="c", nic="y"}', values: 1x40}
      - {series: 'amd_gpu_health_warning{instance="f", device="0", pci_address="a", check="nic_flapping"}', values: 1x40}
      - {series: 'amd_gpu_health_warning{instance="f", device="0", pci_address="a", check="nic_down"}', values: _x5 1x9 stale}
      - {series: 'amd_gpu_health_warning{instance="f", device="0", pci_address="a", check="nic_slow"}', values: _x16 1x24}
      - {series: 'amd_gpu_health_warning{instance="s", device="0", pci_address="a", check="nic_slow"}', values: 1x40}
    promql_expr_test:
      - expr: *ever
        eval_time: 40m
        exp_samples:
          - {labels: '{alertname="AmdNodeNetworkWarning", instance="d", check="nic_down"}', value: 1}
          - {labels: '{alertname="AmdNodeNetworkWarning", instance="f", check="nic_flapping"}', value: 1}
          - {labels: '{alertname="AmdNodeNetworkWarning", instance="s", check="nic_slow"}', value: 1}
    alert_rule_test:
      - alertname: AmdNodeNetworkWarning
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, instance: d, check: nic_down}
            exp_annotations:
              summary: An RDMA port of d is down.
              description: >-
                Jobs on several nodes fail or slow down. Check its cable, its transceiver and the switch's port. If it
                was unplugged on purpose, run "amd-exporter forget" with the card's name.
                "amd-exporter check" on the node names the port.
              cards: x
              gpus: GPU 0 (a), GPU 1 (b)
              owner: none known
          - exp_labels: {severity: warning, instance: f, check: nic_flapping}
            exp_annotations:
              summary: An RDMA port of f keeps going down.
              description: >-
                Each drop can stall or end a job on several nodes. Clean or replace its cable or transceiver.
                "amd-exporter check" on the node names the port.
              cards: unknown
              gpus: GPU 0 (a)
              owner: none known
          - exp_labels: {severity: warning, instance: s, check: nic_slow}
            exp_annotations:
              summary: An RDMA port of s is slower than its siblings.
              description: >-
                It sets the pace of jobs on several nodes. Check its cable, and the speed of the switch's port. If this
                is meant, add nic_slow to --health.ignore.
                "amd-exporter check" on the node names the port.
              cards: unknown
              gpus: GPU 0 (a)
              owner: none known

  - name: two cards' troubles and a GPU's own are an alert each, a short drop is none, and none is a workload's fault
    input_series:
      - {series: 'amd_gpu_health_warning{instance="n", device="0", pci_address="a", check="nic_down"}', values: 1x40}
      - {series: 'amd_gpu_health_warning{instance="n", device="1", pci_address="b", check="nic_slow"}', values: 1x40}
      - {series: 'amd_gpu_health_problem{instance="n", device="0", pci_address="a", check="retired_pages"}', values: 1x40}
      - {series: 'amd_gpu_health_warning{instance="short", device="0", pci_address="a", check="nic_down"}', values: _x5 1x2 stale}
      - {series: 'amd_gpu_workload_events_total{instance="n", device="0", pci_address="a", kind="job", job_id="7", event="nic_down"}', values: 0x4 1x35}
      - {series: 'amd_gpu_workload_events_total{instance="n", device="0", pci_address="a", kind="job", job_id="7", event="nic_flapping"}', values: 0x4 1x35}
      - {series: 'amd_gpu_workload_events_total{instance="n", device="0", pci_address="a", kind="job", job_id="7", event="nic_slow"}', values: 0x4 1x35}
    promql_expr_test:
      - expr: *ever
        eval_time: 40m
        exp_samples:
          - {labels: '{alertname="AmdNodeNetworkWarning", instance="n", check="nic_down"}', value: 1}
          - {labels: '{alertname="AmdNodeNetworkWarning", instance="n", check="nic_slow"}', value: 1}
          - {labels: '{alertname="AmdGpuUnhealthy", instance="n", device="0", pci_address="a", check="retired_pages"}', value: 1}

  - name: a driver that is waited for pages nobody until the exporter stops waiting
    interval: 1m
    input_series:
      - {series: 'amd_exporter_build_info{instance="n"}', values: 1x60}
      - {series: 'amd_node_gpus_expected{instance="n"}', values: 3x60}
      - {series: 'amd_node_gpus_missing{instance="n"}', values: 1x60}
      - {series: 'amd_gpu_up{instance="n", device="0", pci_address="a"}', values: 0x60}
      - {series: 'amd_gpu_health_problem{instance="n", device="0", pci_address="a", check="no_driver"}', values: 1x60}
      - {series: 'amd_gpu_health_action{instance="n", device="0", pci_address="a", action="wait"}', values: 1x29 stale}
      - {series: 'amd_gpu_up{instance="n", device="1", pci_address="b"}', values: 1x60}
      - {series: 'amd_gpu_health_problem{instance="n", device="1", pci_address="b", check="not_started"}', values: 1x60}
      - {series: 'amd_gpu_health_action{instance="n", device="1", pci_address="b", action="wait"}', values: 1x29 stale}
      - {series: 'amd_gpu_up{instance="n", device="2", pci_address="c"}', values: 0x60}
      - {series: 'amd_gpu_health_problem{instance="n", device="2", pci_address="c", check="unresponsive"}', values: 1x60}
      - {series: 'amd_gpu_health_action{instance="n", device="2", pci_address="c", action="wait"}', values: 1x29 stale}
    promql_expr_test:
      - {expr: *ever, eval_time: 29m, exp_samples: []}
      - expr: *ever
        eval_time: 45m
        exp_samples:
          - {labels: '{alertname="AmdGpuMissing", instance="n", pci_address="a"}', value: 1}
          - {labels: '{alertname="AmdGpuFailed", instance="n", device="1", pci_address="b"}', value: 1}
          - {labels: '{alertname="AmdGpuUnresponsive", instance="n", device="2", pci_address="c"}', value: 1}

  # test-alertmanager.py sends the alerts that this case expects to a real Alertmanager.
  - name: a node that was sound when it was cordoned or drained is in maintenance, and one that a fault drained is not
    input_series:
      - {series: 'kube_node_spec_unschedulable{instance="10.0.0.9:8080", node="cordoned"}', values: 0x4 1x35}
      - {series: 'up{instance="cordoned"}', values: 1x40}
      - {series: 'amd_gpu_health_problem{instance="cordoned", device="0", pci_address="a", check="vanished"}', values: _x15 1x25}
      - {series: 'amd_gpu_events_total{instance="cordoned", device="0", pci_address="a", kind="ecc_uncorrectable"}', values: 0x14 1x25}
      - {series: 'slurm_node_cpu_total{instance="head:9341", node="drained", status="drained*"}', values: _x5 192x35}
      - {series: 'slurm_node_drain_reason_info{instance="head:9341", node="drained", reason="new BIOS"}', values: _x5 1x35}
      - {series: 'up{instance="drained:9450"}', values: 1x14 0x25}
      - {series: 'amd_exporter_build_info{instance="drained:9450"}', values: 1x14 stale}
      - {series: 'kube_node_spec_unschedulable{instance="10.0.0.9:8080", node="working"}', values: 0x40}
      - {series: 'up{instance="working"}', values: 1x40}
      - {series: 'amd_gpu_health_problem{instance="working", device="0", pci_address="a", check="reset_failed"}', values: _x15 1x25}
      - {series: 'amd_gpu_health_problem{instance="working", device="1", pci_address="b", check="reset_failed"}', values: _x15 1x25}
      # The drain is seen a minute before the fault that caused it.
      - {series: 'kube_node_spec_unschedulable{instance="10.0.0.9:8080", node="remedied"}', values: 0x13 1x26}
      - {series: 'up{instance="remedied"}', values: 1x40}
      - {series: 'amd_gpu_health_problem{instance="remedied", device="0", pci_address="a", check="vanished"}', values: _x15 1x25}
      - {series: 'slurm_node_cpu_total{instance="head:9341", node="checked", status="draining"}', values: _x14 192x26}
      - {series: 'slurm_node_drain_reason_info{instance="head:9341", node="checked", reason="amd-exporter: UNFIT: GPU 0 (a) vanished: reboot"}', values: _x14 1x26}
      - {series: 'up{instance="checked:9450"}', values: 1x40}
      - {series: 'amd_gpu_health_problem{instance="checked:9450", device="0", pci_address="a", check="vanished"}', values: _x15 1x25}
    promql_expr_test:
      - expr: group without (alertstate) (ALERTS{alertstate="firing"})
        eval_time: 40m
        exp_samples: &for-alertmanager
          - {labels: '{alertname="AmdNodeInMaintenance", instance="cordoned", severity="none"}', value: 1}
          - {labels: '{alertname="AmdGpuMissing", instance="cordoned", pci_address="a", severity="critical"}', value: 1}
          - {labels: '{alertname="AmdGpuUncorrectableErrors", instance="cordoned", device="0", pci_address="a", severity="critical"}', value: 1}
          - {labels: '{alertname="AmdNodeInMaintenance", instance="drained:9450", severity="none"}', value: 1}
          - {labels: '{alertname="AmdExporterDown", instance="drained:9450", severity="warning"}', value: 1}
          - {labels: '{alertname="AmdGpuFailed", instance="working", device="0", pci_address="a", severity="critical"}', value: 1}
          - {labels: '{alertname="AmdGpuFailed", instance="working", device="1", pci_address="b", severity="critical"}', value: 1}
          - {labels: '{alertname="AmdGpuMissing", instance="remedied", pci_address="a", severity="critical"}', value: 1}
          - {labels: '{alertname="AmdGpuMissing", instance="checked:9450", pci_address="a", severity="critical"}', value: 1}

  - name: maintenance outlasts a gap in the scheduler's metrics and a node's last push, and ends after the cordon
    input_series:
      - {series: 'kube_node_spec_unschedulable{instance="10.0.0.9:8080", node="n"}', values: 1x19 stale _x2 1x16 0x20}
      - {series: 'up{instance="n"}', values: 1x60}
      - {series: 'amd_gpu_health_problem{instance="n", device="0", pci_address="a", check="no_driver"}', values: _x10 1x50}
      - {series: 'kube_node_spec_unschedulable{instance="10.0.0.9:8080", node="pushed"}', values: 1x39 0x20}
      - {series: 'amd_exporter_build_info{instance="pushed"}', values: 1x9}
    promql_expr_test:
      - expr: &maintenance group by (alertname, instance) (ALERTS{alertname="AmdNodeInMaintenance", alertstate="firing"})
        eval_time: 39m
        exp_samples:
          - {labels: '{alertname="AmdNodeInMaintenance", instance="n"}', value: 1}
          - {labels: '{alertname="AmdNodeInMaintenance", instance="pushed"}', value: 1}
      - {expr: *maintenance, eval_time: 51m, exp_samples: []}

  - name: a node that crashes after its fault, that is merely down, or that check has drained is not in maintenance
    input_series:
      - {series: 'kube_node_spec_unschedulable{instance="10.0.0.9:8080", node="crashed"}', values: 0x5 1x14}
      - {series: 'up{instance="crashed"}', values: 1x6 0x13}
      - {series: 'amd_gpu_health_problem{instance="crashed", device="0", pci_address="a", check="device_lost"}', values: _x5 1 1 stale}
      - {series: 'slurm_node_cpu_total{instance="head:9341", node="down", status="down*"}', values: 192x20}
      - {series: 'slurm_node_drain_reason_info{instance="head:9341", node="down", reason="Not responding"}', values: 1x20}
      - {series: 'up{instance="down"}', values: 0x20}
      - {series: 'slurm_node_cpu_total{instance="head:9341", node="checked", status="drained"}', values: 192x20}
      - {series: 'slurm_node_drain_reason_info{instance="head:9341", node="checked", reason="amd-exporter: UNFIT: GPU 0 (a) vanished: reboot"}', values: 1x20}
      - {series: 'up{instance="checked"}', values: 0x20}
    promql_expr_test:
      - {expr: *maintenance, eval_time: 20m, exp_samples: []}

  - name: the pods of a group are compared as one job, and a Deployment's replicas are not
    input_series:
      - {series: 'amd_gpu_workload_info{instance="n1", device="0", pci_address="a", kind="pod", namespace="ml", pod="llm-0"}', values: 1x40}
      - {series: 'amd_workload_pod_info{instance="n1", namespace="ml", pod="llm-0", group="llm"}', values: 1x40}
      - {series: 'amd_gpu_busy_ratio{instance="n1", device="0", pci_address="a", block="gfx"}', values: 1x40}
      - {series: 'amd_gpu_clock_hertz{instance="n1", device="0", pci_address="a", block="gfx"}', values: 2.3e9x40}
      - {series: 'amd_gpu_workload_info{instance="n2", device="0", pci_address="a", kind="pod", namespace="ml", pod="llm-1"}', values: 1x40}
      - {series: 'amd_workload_pod_info{instance="n2", namespace="ml", pod="llm-1", group="llm"}', values: 1x40}
      - {series: 'amd_gpu_busy_ratio{instance="n2", device="0", pci_address="a", block="gfx"}', values: 1x40}
      - {series: 'amd_gpu_clock_hertz{instance="n2", device="0", pci_address="a", block="gfx"}', values: 2.3e9x40}
      - {series: 'amd_gpu_workload_info{instance="n3", device="0", pci_address="a", kind="pod", namespace="ml", pod="llm-2"}', values: 1x40}
      - {series: 'amd_workload_pod_info{instance="n3", namespace="ml", pod="llm-2", group="llm"}', values: 1x40}
      - {series: 'amd_gpu_busy_ratio{instance="n3", device="0", pci_address="a", block="gfx"}', values: 1x40}
      - {series: 'amd_gpu_clock_hertz{instance="n3", device="0", pci_address="a", block="gfx"}', values: 1.2e9x40}
      - {series: 'amd_gpu_workload_info{instance="n4", device="0", pci_address="a", kind="pod", namespace="ml", pod="chat-a"}', values: 1x40}
      - {series: 'amd_workload_pod_info{instance="n4", namespace="ml", pod="chat-a", controller="chat"}', values: 1x40}
      - {series: 'amd_gpu_busy_ratio{instance="n4", device="0", pci_address="a", block="gfx"}', values: 1x40}
      - {series: 'amd_gpu_clock_hertz{instance="n4", device="0", pci_address="a", block="gfx"}', values: 2.3e9x40}
      - {series: 'amd_gpu_workload_info{instance="n5", device="0", pci_address="a", kind="pod", namespace="ml", pod="chat-b"}', values: 1x40}
      - {series: 'amd_workload_pod_info{instance="n5", namespace="ml", pod="chat-b", controller="chat"}', values: 1x40}
      - {series: 'amd_gpu_busy_ratio{instance="n5", device="0", pci_address="a", block="gfx"}', values: 1x40}
      - {series: 'amd_gpu_clock_hertz{instance="n5", device="0", pci_address="a", block="gfx"}', values: 2.3e9x40}
      - {series: 'amd_gpu_workload_info{instance="n6", device="0", pci_address="a", kind="pod", namespace="ml", pod="chat-c"}', values: 1x40}
      - {series: 'amd_workload_pod_info{instance="n6", namespace="ml", pod="chat-c", controller="chat"}', values: 1x40}
      - {series: 'amd_gpu_busy_ratio{instance="n6", device="0", pci_address="a", block="gfx"}', values: 1x40}
      - {series: 'amd_gpu_clock_hertz{instance="n6", device="0", pci_address="a", block="gfx"}', values: 1.2e9x40}
    promql_expr_test:
      - expr: group by (alertname, instance, namespace, pod, group) (ALERTS{alertstate="firing"})
        eval_time: 40m
        exp_samples:
          - {labels: '{alertname="AmdGpuStraggler", instance="n3", namespace="ml", group="llm"}', value: 1}

  - name: a group of one-GPU pods can hang
    input_series:
      - {series: 'amd_gpu_workload_info{instance="n1", device="0", pci_address="a", kind="pod", namespace="ml", pod="llm-0"}', values: 1x40}
      - {series: 'amd_workload_pod_info{instance="n1", namespace="ml", pod="llm-0", group="llm"}', values: 1x40}
      - {series: 'amd_gpu_busy_ratio{instance="n1", device="0", pci_address="a", block="gfx"}', values: 1x40}
      - {series: 'amd_gpu_power_watts{instance="n1", device="0", pci_address="a"}', values: 200x40}
      - {series: 'amd_gpu_power_cap_watts{instance="n1", device="0", pci_address="a"}', values: 750x40}
      - {series: 'amd_gpu_xgmi_bytes_total{instance="n1", device="0", pci_address="a", link="1"}', values: 0x40}
      - {series: 'amd_gpu_workload_info{instance="n2", device="0", pci_address="a", kind="pod", namespace="ml", pod="llm-1"}', values: 1x40}
      - {series: 'amd_workload_pod_info{instance="n2", namespace="ml", pod="llm-1", group="llm"}', values: 1x40}
      - {series: 'amd_gpu_busy_ratio{instance="n2", device="0", pci_address="a", block="gfx"}', values: 1x40}
      - {series: 'amd_gpu_power_watts{instance="n2", device="0", pci_address="a"}', values: 200x40}
      - {series: 'amd_gpu_power_cap_watts{instance="n2", device="0", pci_address="a"}', values: 750x40}
      - {series: 'amd_gpu_xgmi_bytes_total{instance="n2", device="0", pci_address="a", link="1"}', values: 0x40}
    promql_expr_test:
      - expr: group by (alertname, namespace, pod, group) (ALERTS{alertstate="firing"})
        eval_time: 40m
        exp_samples:
          - {labels: '{alertname="AmdGpuWorkloadHung", namespace="ml", group="llm"}', value: 1}

  - name: a node's fault holds back no alert of its namesake in another cluster
    input_series:
      - {series: 'amd_gpu_health_problem{cluster="east", instance="n", device="0", pci_address="a", check="fatal_error"}', values: 1x20}
      - {series: 'amd_gpu_health_problem{cluster="west", instance="n", device="0", pci_address="a", check="reset_failed"}', values: 1x20}
      - {series: 'amd_gpu_workload_info{cluster="west", instance="m", kind="pod", namespace="gpu-ops", exported_namespace="ml", pod="p"}', values: 1x20}
    promql_expr_test:
      - expr: group by (alertname, cluster) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="AmdNodeFatalError", cluster="east"}', value: 1}
          - {labels: '{alertname="AmdGpuFailed", cluster="west"}', value: 1}
          - {labels: '{alertname="AmdExporterOwnersRenamed", cluster="west"}', value: 1}
