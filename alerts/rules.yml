# Alert rules for amd-exporter. The label instance names the node.
# A GPU is its instance and pci_address. Its number, device, can change, and is kept only for display.
# A rule that reads ALERTS gives way to an earlier one with the same cause, so their order matters.
# A GPU that is down keeps its last health problems, so those are not alerted on.
# keep_firing_for bridges the gap of an exporter's restart.
groups:
  # These look back a day, so they run less often.
  - name: amd-exporter-presence
    interval: 2m
    rules:
      # The range finds a GPU that the exporter does not remember: a Radeon, or any if it lost its state.
      # That GPU's number may be another's by now, so this alert has no device.
      - alert: AmdGpuMissing
        expr: |
          group by (instance, pci_address) (
            amd_gpu_health_problem{check=~"vanished|no_driver"}
            or (
              last_over_time(amd_gpu_info{simulated=""}[1d])
              unless on (instance, pci_address) (amd_gpu_up or amd_node_gpu_released)
              and on (instance) amd_exporter_build_info
            )
          )
        for: 6m
        keep_firing_for: 5m
        labels:
          severity: critical
        annotations:
          summary: The GPU at {{ $labels.pci_address }} on {{ $labels.instance }} is gone.
          description: >-
            Drain the node. Look for the GPU in lspci and for amdgpu's errors in dmesg, then power-cycle the node.
            If it was removed on purpose, run "amd-exporter forget {{ $labels.pci_address }}".

      # The GPUs that AmdGpuMissing cannot name. The range is a little shorter than there, so this takes over in time.
      - alert: AmdNodeGpusMissing
        expr: |
          (
            max by (instance) (amd_node_gpus_expected)
            - count by (instance) (
              group by (instance, pci_address) (amd_gpu_up or last_over_time(amd_gpu_info{simulated=""}[23h50m]))
              unless on (instance, pci_address) amd_node_gpu_released
            )
            or max by (instance) (amd_node_gpus_expected)
          ) > 0
          and on (instance) amd_node_gpus_missing > 0
        for: 6m
        keep_firing_for: 5m
        labels:
          severity: critical
        annotations:
          summary: The node {{ $labels.instance }} lacks {{ $value }} of its expected GPUs.
          description: >-
            Drain the node. Compare lspci with a sound node's and look for PCI errors in dmesg, then power-cycle the
            node. If it is meant to have fewer, lower --health.expected-gpus.

      # The alert itself remembers a target that has been down for longer than the range.
      - alert: AmdExporterDown
        expr: |
          group by (job, instance) (
            up == 0
            and on (job, instance) (
              last_over_time(amd_exporter_build_info[1d])
              or last_over_time(ALERTS{alertname="AmdExporterDown"}[1h])
            )
          )
        for: 6m
        labels:
          severity: warning
        annotations:
          summary: The exporter on {{ $labels.instance }} cannot be scraped.
          description: >-
            No GPU alert can fire for this node. Check that it is up, then read the error on Prometheus's targets page
            and the exporter's log.

      # Tells an exporter that pushed from a target that was removed, once both have gone.
      - record: job_instance:amd_exporter_pushed:group
        expr: group by (job, instance) (amd_exporter_build_info unless on (job, instance) up)

      - alert: AmdExporterSilent
        expr: |
          group by (instance) (last_over_time(job_instance:amd_exporter_pushed:group[1d]))
          unless on (instance) amd_exporter_build_info
          unless on (instance) ALERTS{alertname="AmdExporterDown"}
        for: 4m
        labels:
          severity: warning
        annotations:
          summary: The exporter on {{ $labels.instance }} has stopped pushing.
          description: >-
            No GPU alert can fire for this node. Check that it is up, then read the logs of the exporter and the
            collector. If the node was retired, silence this for a day.

  - name: amd-exporter
    interval: 1m
    rules:
      - alert: AmdGpuUnresponsive
        expr: |
          group by (instance, device, pci_address) (amd_gpu_up == 0)
          unless on (instance, pci_address) amd_gpu_health_problem{check=~"vanished|no_driver"}
        for: 5m
        keep_firing_for: 5m
        labels:
          severity: critical
        annotations:
          summary: GPU {{ $labels.device }} ({{ $labels.pci_address }}) on {{ $labels.instance }} does not answer.
          description: >-
            Look in dmesg for ring timeouts or a failed reset. Drain the node, then reset the GPU or reboot.
            If the GPU works and is only slow to read, raise --collect.timeout.

      - alert: AmdGpuUncorrectableErrors
        expr: |
          sum by (instance, device, pci_address) (increase(amd_gpu_ecc_errors_total{severity="uncorrectable"}[1h])) > 0
        labels:
          severity: critical
        annotations:
          summary: >-
            GPU {{ $labels.device }} ({{ $labels.pci_address }}) on {{ $labels.instance }}
            has new uncorrectable ECC errors.
          description: >-
            The results of its jobs may be wrong. Drain the node, tell their owners, and reset the GPU so that bad
            pages are retired. Replace it if the errors return.

      # Every check that has no alert of its own. Uncorrectable errors come first, since they cause the bad pages.
      - alert: AmdGpuUnhealthy
        expr: |
          group by (instance, device, pci_address, check) (
            amd_gpu_health_problem{check="ecc_uncorrectable"}
            or on (instance, pci_address)
            amd_gpu_health_problem{check!~"vanished|no_driver|unresponsive|temperature|pcie_width|xgmi_link"}
          )
          unless on (instance, pci_address)
          ALERTS{alertname=~"AmdGpu(UncorrectableErrors|Unresponsive|Missing)", alertstate="firing"}
        for: 10m
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            GPU {{ $labels.device }} ({{ $labels.pci_address }}) on {{ $labels.instance }}
            fails the check {{ $labels.check }}.
          description: >-
            The exporter's log has the figures. For uncorrectable errors or pending pages, drain the node and reset
            the GPU. Replace one that has too many retired pages.

      # Firmware holds a hot GPU just under its limit, where the health check alone would flicker.
      - alert: AmdGpuOverheating
        expr: |
          group by (instance, device, pci_address) (
            max by (instance, device, pci_address, sensor) (amd_gpu_temperature_celsius)
            >= min by (instance, device, pci_address, sensor) (amd_gpu_temperature_limit_celsius{limit="critical"}) - 3
            or amd_gpu_health_problem{check="temperature"}
          )
          unless on (instance, pci_address) amd_gpu_up == 0
        for: 6m
        keep_firing_for: 5m
        labels:
          severity: critical
        annotations:
          summary: >-
            GPU {{ $labels.device }} ({{ $labels.pci_address }}) on {{ $labels.instance }}
            is at or near its critical temperature.
          description: >-
            It slows down, and shuts down if it gets much hotter. Check the fans, the airflow or coolant, and the
            inlet temperature. Until then, lower its power cap or drain the node.

      # Not for power or current: a healthy GPU at full load sits at those limits.
      - alert: AmdGpuThrottled
        expr: |
          max by (instance, device, pci_address) (
            rate(amd_gpu_throttled_seconds_total{reason=~".*thermal|prochot"}[5m])
            or avg_over_time(amd_gpu_throttle_active{reason=~".*thermal|prochot"}[5m])
          ) > 0.25
          unless on (instance, pci_address) ALERTS{alertname="AmdGpuOverheating", alertstate="firing"}
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: >-
            GPU {{ $labels.device }} ({{ $labels.pci_address }}) on {{ $labels.instance }} is throttled by heat or PROCHOT
            {{ $value | humanizePercentage }} of the time.
          description: >-
            Its jobs run slower. Compare its temperatures with its neighbours' and check its cooling. For the reason
            prochot, check the power supplies and the BMC's log.

      # The health check knows when an idle Radeon may narrow its link; the width alone does not.
      - alert: AmdGpuPcieLinkDegraded
        expr: |
          group by (instance, device, pci_address) (amd_gpu_health_problem{check="pcie_width"})
          unless on (instance, pci_address) amd_gpu_up == 0
        for: 10m
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            GPU {{ $labels.device }} ({{ $labels.pci_address }}) on {{ $labels.instance }} has a narrow PCIe link.
          description: >-
            Copies to and from the host are slower. Drain the node, then reseat the card and its riser. If the slot is
            wired that way, set --health.ignore pcie_width.

      # One for the node: both ends report a link, and a lost GPU takes a link from each of its peers.
      - alert: AmdGpuXgmiLinkDown
        expr: |
          group by (instance) (amd_gpu_health_problem{check="xgmi_link"})
          unless on (instance) ALERTS{alertname=~"AmdGpu(Unresponsive|Missing)|AmdNodeGpusMissing"}
        for: 10m
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: An XGMI link between the GPUs of {{ $labels.instance }} is down.
          description: >-
            Jobs on several GPUs slow down or fail. Find the link with amd_gpu_xgmi_link_up == 0, then drain and
            power-cycle the node. If it stays down, have the baseboard or bridge checked.

      # Busy time is exact, so it comes before the sampled ratio. A sleeping GPU has neither, and is idle.
      - alert: AmdGpuAllocationIdle
        expr: |
          count by (instance, kind, namespace, pod, job_id, job_user) (
            group by (instance, pci_address, partition, kind, namespace, pod, job_id, job_user) (
              amd_gpu_workload_info{kind=~"pod|job"}
            )
            and on (instance, pci_address, partition) (
              max by (instance, pci_address) (rate(amd_gpu_busy_seconds_total{block="gfx"}[10m]))
              or max by (instance, pci_address) (avg_over_time(amd_gpu_busy_ratio{block="gfx"}[10m]))
              or max by (instance, pci_address, partition) (rate(amd_gpu_engine_busy_seconds_total{partition!=""}[10m]))
              or max by (instance, pci_address, partition) (avg_over_time(amd_gpu_engine_busy_ratio{block="gfx", partition!=""}[10m]))
              or 0 * max by (instance, pci_address) (amd_gpu_suspended == 1)
            ) < 0.05
            unless on (instance, pci_address) avg_over_time(amd_gpu_engine_busy_ratio{block="vcn"}[10m]) >= 0.05
          )
        for: 1h
        keep_firing_for: 5m
        labels:
          severity: info
        annotations:
          summary: >-
            {{ if $labels.job_id }}Job {{ $labels.job_id }}{{ else }}Pod {{ $labels.namespace }}/{{ $labels.pod }}{{ end }}
            has left {{ $value }} of its GPUs or partitions on {{ $labels.instance }} idle for an hour.
          description: Ask its owner whether it is stuck, and to end it or request fewer GPUs.

      # A GPU that hangs also fails the sources that read it.
      - alert: AmdExporterSourceFailing
        expr: |
          group by (instance, source) (
            amd_exporter_source_up == 0
            unless (amd_exporter_source_up{source=~"amdsmi|counters"} and on (instance) amd_gpu_up == 0)
          )
        for: 15m
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: The source {{ $labels.source }} of the exporter on {{ $labels.instance }} fails.
          description: >-
            Its readings may be missing. The exporter's log says why, once; the usual cause is a missing mount, device
            or permission.

      - alert: AmdExporterPushFailing
        expr: |
          max by (instance) (
            rate(amd_exporter_otlp_push_failures_total[10m]) / rate(amd_exporter_otlp_pushes_total[10m])
          ) > 0.25
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The exporter on {{ $labels.instance }} fails {{ $value | humanizePercentage }} of its OTLP pushes.
          description: The exporter's log has the cause. Check the collector, its address, and the credentials.
