# Alert rules for amd-exporter. The label instance names the node, and cluster, if there is one, its cluster.
# A GPU is its instance and pci_address. Its number, device, can change, and is kept only for display.
# A rule that reads ALERTS gives way to an earlier one with the same cause, so their order matters.
# A GPU that is down keeps its last health problems, so those are not alerted on.
# A GPU whose action is wait needs nobody. The exporter ends that after --health.wait-limit.
# The serial, action and owner are annotations. As labels, each change of them would start another alert.
# keep_firing_for bridges the gap of an exporter's restart.
#
# The Helm chart can rename the labels cluster and namespace. It also reads three kinds of comment in this file:
#   NUMBER # ALERT.NAME                   A threshold that the chart's values can set. No message may quote it.
#   unless on ... # held back by A|B      If A or B is switched off or delayed, the line applies only while one of them fires.
#   # ALERT.for is at most DURATION       The condition ends by itself, so a longer wait would never fire.
groups:
  # These look back a day, so they run less often.
  - name: amd-exporter-presence
    interval: 2m
    rules:
      # No series identifies a machine, so the model and number of its CPUs stand in for that. They are recorded while
      # the node has a GPU. A node that leaves Prometheus's targets ends with 0, since its name may pass to another.
      - record: instance_model:amd_gpu_node_cpus:count
        expr: |
          count by (cluster, instance, model_name) (amd_cpu_info) and on (cluster, instance) amd_gpu_up
          or 0 * (instance_model:amd_gpu_node_cpus:count > 0) unless on (cluster, instance) (up or amd_exporter_build_info)

      # The range finds a GPU that the exporter does not remember: a Radeon, or any if it lost its state.
      # A node that reports no GPU at all must look like the machine that had it.
      - record: gpu:amd_gpu_missing:group
        expr: |
          group by (cluster, instance, pci_address) (
            amd_gpu_health_problem{check=~"vanished|no_driver"}
            or (
              last_over_time(amd_gpu_info{simulated=""}[1d])
              unless on (cluster, instance, pci_address) (amd_gpu_up or amd_node_gpu_released)
              and on (cluster, instance) (
                amd_gpu_up
                or count by (cluster, instance, model_name) (amd_cpu_info) == last_over_time(instance_model:amd_gpu_node_cpus:count[1d])
              )
            )
          )
          unless on (cluster, instance, pci_address) amd_gpu_health_action{action="wait"}

      # The number of GPUs of a node that should have several, and has lost them all.
      - record: instance:amd_all_gpus_missing:count
        expr: |
          (max by (cluster, instance) (amd_node_gpus_missing) > 1 or count by (cluster, instance) (gpu:amd_gpu_missing:group) > 1)
          unless on (cluster, instance) (amd_gpu_up unless on (cluster, instance, pci_address) gpu:amd_gpu_missing:group)

      # A missing GPU's number may be another's by now, so this alert has no device.
      # AmdGpuMissing.for is at most 23h
      - alert: AmdGpuMissing
        expr: |
          group by (cluster, instance, pci_address) (gpu:amd_gpu_missing:group)
          unless on (cluster, instance) instance:amd_all_gpus_missing:count # held back by AmdNodeGpusMissing
        for: 6m
        keep_firing_for: 6m
        labels:
          severity: critical
        annotations:
          summary: The GPU at {{ $labels.pci_address }} on {{ $labels.instance }} is gone.
          description: >-
            Drain the node. Run "amd-exporter check" and "amd-exporter events" on it for the cause. If lspci still lists
            the GPU, look at the amdgpu driver and dmesg. If not, power-cycle the node.
            If the GPU was removed on purpose, run "amd-exporter forget {{ $labels.pci_address }}".
          # The other alerts share these four. A pushed series lingers beside its successor, so the newest is taken.
          # An alert without an address gets the problems, actions and owners of its whole node.
          problems: &problems >-
            {{ range $i, $problem := printf `group by (check) (amd_gpu_health_problem{cluster=%q, instance=%q, pci_address=~%q})`
                 $labels.cluster $labels.instance (or $labels.pci_address ".+") | query | sortByLabel "check" -}}
              {{ if $i }}, {{ end }}{{ .Labels.check -}}
            {{ else }}unknown{{ end }}
          serial: &serial >-
            {{ $info := printf `amd_gpu_info{cluster=%q, instance=%q, pci_address=%q, serial!=""}`
                 $labels.cluster $labels.instance $labels.pci_address -}}
            {{ with printf `topk(1, timestamp(%s)) or on () last_over_time(%[1]s[1d])` $info | query -}}
              {{ . | first | label "serial" -}}
            {{ else }}unknown{{ end }}
          action: &action >-
            {{ range $i, $action := printf
                 `group by (action) (topk by (pci_address) (1, timestamp(amd_gpu_health_action{cluster=%q, instance=%q, pci_address=~%q})))`
                 $labels.cluster $labels.instance (or $labels.pci_address ".+") | query | sortByLabel "action" -}}
              {{ if $i }}, {{ end }}{{ .Labels.action -}}
            {{ else }}see the description{{ end }}
          owner: &owner >-
            {{ $owners := printf `gpu_workload:amd_gpu_owner:group{cluster=%q, instance=%q, pci_address=~%q`
                 $labels.cluster $labels.instance (or $labels.pci_address ".+") -}}
            {{ range $i, $owner := printf
                 `group by (kind, namespace, pod, job_id, job_user) (%s, kind=~"pod|job"})
                  or group by (kind, container_id, unit, program) (%[1]s, kind!~"pod|job"})` $owners | query
                 | sortByLabel "program" | sortByLabel "unit" | sortByLabel "container_id" | sortByLabel "job_id"
                 | sortByLabel "pod" | sortByLabel "namespace" | sortByLabel "kind" -}}
              {{ if $i }}, {{ end }}{{ with .Labels }}{{ .kind }} {{ if .pod }}{{ .namespace }}/{{ end -}}
              {{ or .pod .job_id .container_id .unit .program }}{{ with .job_user }} of {{ . }}{{ end }}{{ end -}}
            {{ else }}none known{{ end }}

      # All of a node's GPUs, or those that AmdGpuMissing cannot name. Each of the two alerts keeps firing for as long as
      # the other waits, so one takes over from the other without a gap.
      # The last three lines select nothing, unless the chart has switched AmdGpuMissing off or delayed it.
      - alert: AmdNodeGpusMissing
        expr: |
          max by (cluster, instance) (instance:amd_all_gpus_missing:count)
          or (
            max by (cluster, instance) (amd_node_gpus_expected)
            - count by (cluster, instance) (group by (cluster, instance, pci_address) (amd_gpu_up or gpu:amd_gpu_missing:group))
            or max by (cluster, instance) (amd_node_gpus_expected)
          ) > 0
          and on (cluster, instance) amd_node_gpus_missing > 0
          or max by (cluster, instance) (amd_node_gpus_missing) > 0
          unless on (cluster, instance) amd_gpu_health_action{action="wait"}
          unless on (cluster, instance) (amd_node_gpus_missing or gpu:amd_gpu_missing:group) # held back by AmdGpuMissing
        for: 6m
        keep_firing_for: 6m
        labels:
          severity: critical
        annotations:
          summary: The node {{ $labels.instance }} lacks {{ $value }} of its expected GPUs.
          description: >-
            Drain the node, and run "amd-exporter check" and lspci on it. If lspci lists the GPUs, look at the amdgpu
            driver and dmesg: a power cycle does not cure a missing driver. If not, run "amd-exporter events", then
            power-cycle the node. If it is meant to have fewer, use "amd-exporter forget" and lower --health.expected-gpus.
          problems: *problems
          action: *action
          owner: *owner

      # The alert itself remembers a target that has been down for longer than the range.
      - alert: AmdExporterDown
        expr: |
          group by (cluster, job, instance) (
            up == 0
            and on (cluster, job, instance) (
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
        expr: group by (cluster, job, instance) (amd_exporter_build_info unless on (cluster, job, instance) up)

      # AmdExporterSilent.for is at most 23h
      - alert: AmdExporterSilent
        expr: |
          group by (cluster, instance) (last_over_time(job_instance:amd_exporter_pushed:group[1d]))
          unless on (cluster, instance) amd_exporter_build_info
          unless on (cluster, instance) ALERTS{alertname="AmdExporterDown"} # held back by AmdExporterDown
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
      # The events of the last five minutes that can end a workload. increase() alone would miss a series that is first
      # seen above 0, as a short job's is, and one that rose while the node could not be scraped.
      - record: gpu_workload_event:amd_gpu_recent_faults:group
        expr: |
          group by (cluster, instance, device, pci_address, kind, namespace, pod, job_id, job_user, container_id, unit, program, event) (
            (
              amd_gpu_workload_events_total > 0
              unless amd_gpu_workload_events_total == last_over_time(amd_gpu_workload_events_total[1h] offset 5m)
              or increase(amd_gpu_workload_events_total[5m]) > 0
            )
            unless amd_gpu_workload_events_total{event=~"display_hang|ecc_deferred|ecc_correctable|page_retired|bad_page_warning|bad_page_limit|pcie_error|thermal_throttle|nic_down|nic_flapping|nic_slow"}
          )

      # A reboot makes a GPU fit again, while the alert for its errors goes on.
      - record: gpu:amd_gpu_fit:group
        expr: |
          group by (cluster, instance, pci_address) (amd_gpu_up == 1)
          unless on (cluster, instance, pci_address) amd_gpu_health_problem
          unless on (cluster, instance, pci_address) ALERTS{alertname="AmdGpuUncorrectableErrors"}

      # The workloads that the GPU's own fault has just hit, or else its holders. Once it is unfit, the rule repeats its
      # last answer, so that an alert keeps naming the job that was there and not the next one.
      - record: gpu_workload:amd_gpu_owner:group
        expr: |
          group by (cluster, instance, pci_address, kind, namespace, pod, job_id, job_user, container_id, unit, program) (
            gpu_workload_event:amd_gpu_recent_faults:group{event!~"page_fault|illegal_command|shader_error|ring_timeout|queue_reset"}
            or on (cluster, instance, pci_address) (
              amd_gpu_workload_info and on (cluster, instance, pci_address) last_over_time(gpu:amd_gpu_fit:group[90s])
            )
            or on (cluster, instance, pci_address) (
              gpu_workload:amd_gpu_owner:group
              unless on (cluster, instance, pci_address) gpu:amd_gpu_fit:group
              and on (cluster, instance, pci_address) last_over_time(amd_gpu_up[1h])
            )
          )

      # One for the node, since a fatal error stops the whole hive. A reset that works takes about a minute.
      - alert: AmdNodeFatalError
        expr: |
          group by (cluster, instance) (
            amd_gpu_health_problem{check="fatal_error"}
            unless on (cluster, instance, pci_address) amd_gpu_health_problem{check=~"vanished|no_driver"} # held back by AmdGpuMissing
            unless on (cluster, instance) instance:amd_all_gpus_missing:count # held back by AmdNodeGpusMissing
          )
        for: 2m
        keep_firing_for: 5m
        labels:
          severity: critical
        annotations:
          summary: A fatal error has stopped GPUs of {{ $labels.instance }}, and no reset has brought them back.
          description: >-
            Their jobs are lost. Drain the node and reboot it. Most of these GPUs may be sound: "amd-exporter events"
            on the node names the one at fault, if the driver did.
          # The GPUs behind an alert on a node. The two such alerts that have no label check are this and the XGMI link's.
          gpus: &gpus >-
            {{ range $i, $gpu := printf
                 `group by (cluster, instance, device, pci_address) ({__name__=~"amd_gpu_health_(problem|warning)", cluster=%q, instance=%q, check=~%q})`
                 $labels.cluster $labels.instance (or $labels.check "fatal_error|xgmi_link") | query | sortByLabel "pci_address" -}}
              {{ if $i }}, {{ end }}GPU {{ .Labels.device }} ({{ .Labels.pci_address -}}
              {{ range printf `topk(1, timestamp(amd_gpu_info{cluster=%q, instance=%q, pci_address=%q, serial!=""}))`
                   $labels.cluster .Labels.instance .Labels.pci_address | query }}, serial {{ .Labels.serial }}{{ end }})
            {{- end }}
          action: *action
          owner: *owner

      # One for the node, since a hive's GPUs fail together.
      - alert: AmdNodeGpusFailed
        expr: |
          count by (cluster, instance) (
            group by (cluster, instance, pci_address) (
              amd_gpu_health_problem{check=~"frozen_firmware|reset_failed|recovery_disabled|init_failed|device_lost|not_started|unresponsive"}
            )
            unless on (cluster, instance, pci_address) amd_gpu_health_action{action="wait"}
          )
          == on (cluster, instance) (max by (cluster, instance) (amd_node_gpus_expected) > 1)
          unless on (cluster, instance) instance:amd_all_gpus_missing:count # held back by AmdNodeGpusMissing
          unless on (cluster, instance) amd_gpu_health_problem{check="fatal_error"} # held back by AmdNodeFatalError
        for: 2m
        keep_firing_for: 5m
        labels:
          severity: critical
        annotations:
          summary: All {{ $value }} GPUs of {{ $labels.instance }} have stopped working.
          description: >-
            Drain the node. There, "amd-exporter check" says what to do, and "amd-exporter events" what led to it.
          action: *action
          owner: *owner

      # One of these checks often leads to another, so they are an annotation and not a label.
      - alert: AmdGpuFailed
        expr: |
          group by (cluster, instance, device, pci_address) (
            amd_gpu_health_problem{check=~"frozen_firmware|reset_failed|recovery_disabled|init_failed|device_lost|not_started"}
          )
          unless on (cluster, instance, pci_address) amd_gpu_health_action{action="wait"}
          unless on (cluster, instance, pci_address) amd_gpu_health_problem{check=~"vanished|no_driver"} # held back by AmdGpuMissing
          unless on (cluster, instance) instance:amd_all_gpus_missing:count # held back by AmdNodeGpusMissing
          unless on (cluster, instance, pci_address) amd_gpu_health_problem{check="fatal_error"} # held back by AmdNodeFatalError
          unless on (cluster, instance) ALERTS{alertname="AmdNodeGpusFailed"} # held back by AmdNodeGpusFailed
        for: 2m
        keep_firing_for: 5m
        labels:
          severity: critical
        annotations:
          summary: GPU {{ $labels.device }} ({{ $labels.pci_address }}) on {{ $labels.instance }} has stopped working.
          description: >-
            It will not recover by itself. Drain the node. There, "amd-exporter check" says what to do, and
            "amd-exporter events" what led to it.
          problems: *problems
          serial: *serial
          action: *action
          owner: *owner

      - alert: AmdGpuUnresponsive
        expr: |
          group by (cluster, instance, device, pci_address) (amd_gpu_up == 0)
          unless on (cluster, instance, pci_address) amd_gpu_health_action{action="wait"}
          unless on (cluster, instance, pci_address) amd_gpu_health_problem{check=~"vanished|no_driver"} # held back by AmdGpuMissing
          unless on (cluster, instance) instance:amd_all_gpus_missing:count # held back by AmdNodeGpusMissing
          unless on (cluster, instance, pci_address) amd_gpu_health_problem{check="fatal_error"} # held back by AmdNodeFatalError
          unless on (cluster, instance) ALERTS{alertname="AmdNodeGpusFailed"} # held back by AmdNodeGpusFailed
          unless on (cluster, instance, pci_address) ALERTS{alertname="AmdGpuFailed"} # held back by AmdGpuFailed
        for: 5m
        keep_firing_for: 5m
        labels:
          severity: critical
        annotations:
          summary: GPU {{ $labels.device }} ({{ $labels.pci_address }}) on {{ $labels.instance }} does not answer.
          description: >-
            Run "amd-exporter events" on the node for what led to it. Drain the node, then reset the GPU or reboot.
            If the GPU works and is only slow to read, raise --collect.timeout.
          serial: *serial
          action: *action
          owner: *owner

      # After a fatal error the driver's counts cannot be read, and only the event tells.
      # AmdGpuUncorrectableErrors.for is at most 55m
      - alert: AmdGpuUncorrectableErrors
        expr: |
          sum by (cluster, instance, device, pci_address) (increase(amd_gpu_ecc_errors_total{severity="uncorrectable"}[1h])) > 0
          or sum by (cluster, instance, device, pci_address) (increase(amd_gpu_events_total{kind="ecc_uncorrectable"}[1h])) > 0
        labels:
          severity: critical
        annotations:
          summary: >-
            GPU {{ $labels.device }} ({{ $labels.pci_address }}) on {{ $labels.instance }}
            has new uncorrectable ECC errors.
          description: >-
            The results of its jobs may be wrong. Drain the node, tell their owners, and reset the GPU so that bad
            pages are retired. If the errors return, replace it, and give AMD's support the AFID from
            "amd-exporter events".
          serial: *serial
          action: *action
          owner: *owner

      # Every check that has no alert of its own. Uncorrectable errors come first, since they cause the bad pages.
      - alert: AmdGpuUnhealthy
        expr: |
          group by (cluster, instance, device, pci_address, check) (
            amd_gpu_health_problem{check="ecc_uncorrectable"}
            or on (cluster, instance, pci_address) amd_gpu_health_problem{check="bad_page_limit"}
            or on (cluster, instance, pci_address) amd_gpu_health_problem{check="retired_pages"}
            or on (cluster, instance, pci_address)
            amd_gpu_health_problem{check!~"vanished|no_driver|not_started|unresponsive|temperature|pcie_width|xgmi_link"}
          )
          unless on (cluster, instance, pci_address) amd_gpu_health_problem{check="fatal_error"} # held back by AmdNodeFatalError
          unless on (cluster, instance) instance:amd_all_gpus_missing:count # held back by AmdNodeGpusMissing
          unless on (cluster, instance) ALERTS{alertname="AmdNodeGpusFailed", alertstate="firing"}
          unless on (cluster, instance, pci_address)
          ALERTS{alertname=~"AmdGpu(UncorrectableErrors|Failed|Unresponsive|Missing)", alertstate="firing"}
        for: 10m
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            GPU {{ $labels.device }} ({{ $labels.pci_address }}) on {{ $labels.instance }}
            fails the check {{ $labels.check }}.
          description: >-
            It is unfit for work, and "amd-exporter check" on the node has the figures. For uncorrectable errors or
            pending pages, drain the node and reset the GPU. Replace one that has too many bad or retired pages.
          serial: *serial
          action: *action
          owner: *owner

      # Firmware holds a hot GPU just under its limit, where the health check alone would flicker.
      - alert: AmdGpuOverheating
        expr: |
          group by (cluster, instance, device, pci_address) (
            max by (cluster, instance, device, pci_address, sensor) (amd_gpu_temperature_celsius)
            >= min by (cluster, instance, device, pci_address, sensor) (amd_gpu_temperature_limit_celsius{limit="critical"}) - 3 # AmdGpuOverheating.marginCelsius
            or amd_gpu_health_problem{check="temperature"}
          )
          unless on (cluster, instance, pci_address) amd_gpu_up == 0
          unless on (cluster, instance) ALERTS{alertname="AmdNodeGpusFailed"} # held back by AmdNodeGpusFailed
          unless on (cluster, instance, pci_address) ALERTS{alertname="AmdGpuFailed"} # held back by AmdGpuFailed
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
          serial: *serial
          action: *action
          owner: *owner

      # Not for power or current: a healthy GPU at full load sits at those limits.
      - alert: AmdGpuThrottled
        expr: |
          max by (cluster, instance, device, pci_address) (
            rate(amd_gpu_throttled_seconds_total{reason=~".*thermal|prochot"}[5m])
            or avg_over_time(amd_gpu_throttle_active{reason=~".*thermal|prochot"}[5m])
          ) > 0.25 # AmdGpuThrottled.throttledRatio
          unless on (cluster, instance, pci_address) ALERTS{alertname="AmdGpuOverheating", alertstate="firing"}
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
          serial: *serial
          action: *action
          owner: *owner

      # The health check knows when an idle Radeon may narrow its link; the width alone does not.
      # An older exporter, which may share these rules during an upgrade, reports pcie_width as a problem.
      - alert: AmdGpuPcieLinkDegraded
        expr: |
          group by (cluster, instance, device, pci_address) (
            amd_gpu_health_warning{check=~"pcie_width|pcie_speed"} or amd_gpu_health_problem{check="pcie_width"}
          )
          unless on (cluster, instance) ALERTS{alertname="AmdNodeGpusFailed"} # held back by AmdNodeGpusFailed
          unless on (cluster, instance, pci_address) ALERTS{alertname="AmdGpuFailed"} # held back by AmdGpuFailed
          unless on (cluster, instance, pci_address) amd_gpu_up == 0
        for: 10m
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            GPU {{ $labels.device }} ({{ $labels.pci_address }}) on {{ $labels.instance }} has a narrow or slow PCIe link.
          description: >-
            Copies to and from the host are slower. "amd-exporter check" on the node has the figures. Reseat the card
            and its riser, and check the BIOS's limit on the link's speed. If the slot is meant to be that way, add
            pcie_width or pcie_speed to --health.ignore.
          serial: *serial
          action: *action
          owner: *owner

      # One for the node: both ends report a link, and a lost GPU takes a link from each of its peers.
      - alert: AmdGpuXgmiLinkDown
        expr: |
          group by (cluster, instance) (amd_gpu_health_problem{check="xgmi_link"})
          unless on (cluster, instance) ALERTS{alertname="AmdGpuMissing"} # held back by AmdGpuMissing
          unless on (cluster, instance) ALERTS{alertname="AmdNodeGpusMissing"} # held back by AmdNodeGpusMissing
          unless on (cluster, instance) ALERTS{alertname="AmdNodeFatalError"} # held back by AmdNodeFatalError
          unless on (cluster, instance) ALERTS{alertname="AmdNodeGpusFailed"} # held back by AmdNodeGpusFailed
          unless on (cluster, instance) ALERTS{alertname="AmdGpuFailed"} # held back by AmdGpuFailed
          unless on (cluster, instance) ALERTS{alertname="AmdGpuUnresponsive"} # held back by AmdGpuUnresponsive
        for: 10m
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: An XGMI link between the GPUs of {{ $labels.instance }} is down.
          description: >-
            Jobs on several GPUs slow down or fail. Find the link with amd_gpu_xgmi_link_up == 0, then drain and
            power-cycle the node. If it stays down, have the baseboard or bridge checked.
          gpus: *gpus
          action: *action
          owner: *owner

      # Every warning that has no alert of its own. A bad PCIe link shows in several, of which the gravest is kept.
      - alert: AmdGpuHealthWarning
        expr: |
          group by (cluster, instance, device, pci_address, check) (
            amd_gpu_health_warning{check!~"pcie_width|pcie_speed|pcie_errors|pcie_replays|xgmi_width|xgmi_speed|repeated_resets|nic_down|nic_flapping|nic_slow"}
            or (
              (amd_gpu_health_warning{check="pcie_errors"} or on (cluster, instance, pci_address) amd_gpu_health_warning{check="pcie_replays"})
              unless on (cluster, instance, pci_address) amd_gpu_health_warning{check=~"pcie_width|pcie_speed"} # held back by AmdGpuPcieLinkDegraded
            )
          )
          unless on (cluster, instance, pci_address) amd_gpu_health_problem # held back by AmdGpuMissing|AmdNodeGpusMissing|AmdNodeFatalError|AmdNodeGpusFailed|AmdGpuFailed|AmdGpuUnresponsive|AmdGpuUncorrectableErrors|AmdGpuUnhealthy|AmdGpuOverheating|AmdGpuXgmiLinkDown
        for: 15m
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            GPU {{ $labels.device }} ({{ $labels.pci_address }}) on {{ $labels.instance }}
            has the warning {{ $labels.check }}.
          description: &still-fit >-
            Nothing needs to be drained. "amd-exporter check" on the node has the figures and the remedy. If this is
            meant, add {{ $labels.check }} to --health.ignore.
          serial: *serial
          action: *action
          owner: *owner

      # One for the node: a hive's GPUs share their links, and are reset together.
      - alert: AmdNodeHealthWarning
        expr: |
          group by (cluster, instance, check) (
            amd_gpu_health_warning{check="xgmi_width"}
            or on (cluster, instance) amd_gpu_health_warning{check="xgmi_speed"}
            or amd_gpu_health_warning{check="repeated_resets"}
          )
          unless on (cluster, instance) amd_gpu_health_problem # held back by AmdGpuMissing|AmdNodeGpusMissing|AmdNodeFatalError|AmdNodeGpusFailed|AmdGpuFailed|AmdGpuUnresponsive|AmdGpuUncorrectableErrors|AmdGpuUnhealthy|AmdGpuOverheating|AmdGpuXgmiLinkDown
        for: 15m
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: GPUs of {{ $labels.instance }} have the warning {{ $labels.check }}.
          description: *still-fit
          gpus: *gpus
          action: *action
          owner: *owner

      # One for the node, since a card can serve several GPUs and the warning does not name it. A port that flaps is
      # also down or slow at times. The GPU's own problems have another cause, and hold nothing back.
      - alert: AmdNodeNetworkWarning
        expr: |
          group by (cluster, instance, check) (
            amd_gpu_health_warning{check="nic_flapping"}
            or on (cluster, instance, pci_address) amd_gpu_health_warning{check="nic_down"}
            or on (cluster, instance, pci_address) amd_gpu_health_warning{check="nic_slow"}
          )
        for: 6m
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            An RDMA port of {{ $labels.instance }}
            {{ if eq $labels.check "nic_down" }}is down
            {{- else if eq $labels.check "nic_flapping" }}keeps going down
            {{- else }}is slower than its siblings{{ end }}.
          description: >-
            {{ if eq $labels.check "nic_down" }}Jobs on several nodes fail or slow down. Check its cable, its transceiver
            and the switch's port. If it was unplugged on purpose, run "amd-exporter forget" with the card's name.
            {{- else if eq $labels.check "nic_flapping" }}Each drop can stall or end a job on several nodes. Clean or
            replace its cable or transceiver.
            {{- else }}It sets the pace of jobs on several nodes. Check its cable, and the speed of the switch's port. If
            this is meant, add nic_slow to --health.ignore.{{ end }}
            "amd-exporter check" on the node names the port.
          cards: >-
            {{ range $i, $card := printf
                 `group by (nic) (
                    amd_gpu_nic_info{cluster=%q, instance=%q}
                    and on (pci_address) amd_gpu_health_warning{cluster=%[1]q, instance=%[2]q, check=%q})`
                 $labels.cluster $labels.instance $labels.check | query | sortByLabel "nic" -}}
              {{ if $i }}, {{ end }}{{ .Labels.nic -}}
            {{ else }}unknown{{ end }}
          gpus: *gpus
          owner: *owner

      # One fault makes several events, so a workload gets only the most telling cause: hardware, then application.
      # The minute's wait is for an ECC error, which is often counted only after the reset that it caused.
      # AmdGpuWorkloadFault.for is at most 3m
      - alert: AmdGpuWorkloadFault
        expr: |
          group by (cluster, instance, kind, namespace, pod, job_id, job_user, cause) (
            label_replace(
              gpu_workload_event:amd_gpu_recent_faults:group{kind=~"pod|job", event=~"reset_failed|init_failed|device_lost|fatal_interrupt|ecc_uncorrectable|poison_consumed|thermal_shutdown"},
              "cause", "hardware", "", ""
            )
            or on (cluster, instance, kind, namespace, pod, job_id, job_user) label_replace(
              gpu_workload_event:amd_gpu_recent_faults:group{kind=~"pod|job", event=~"page_fault|illegal_command|shader_error|ring_timeout|queue_reset"}
              unless on (cluster, instance, kind, namespace, pod, job_id, job_user) ALERTS{alertname="AmdGpuWorkloadFault", cause="hardware"},
              "cause", "application", "", ""
            )
            or on (cluster, instance, kind, namespace, pod, job_id, job_user) label_replace(
              gpu_workload_event:amd_gpu_recent_faults:group{kind=~"pod|job"}
              unless on (cluster, instance, kind, namespace, pod, job_id, job_user) ALERTS{alertname="AmdGpuWorkloadFault", cause!="unknown"},
              "cause", "unknown", "", ""
            )
          )
        for: 1m
        keep_firing_for: 10m
        labels:
          severity: info
        annotations:
          summary: >-
            {{ if $labels.job_id }}Job {{ $labels.job_id }}{{ else }}Pod {{ $labels.namespace }}/{{ $labels.pod }}{{ end }}
            on {{ $labels.instance }}
            {{ if eq $labels.cause "application" }}has caused a GPU fault
            {{- else if eq $labels.cause "hardware" }}was hit by a fault of the GPU's hardware
            {{- else }}was hit by a GPU hang or reset of unknown cause{{ end }}.
          description: >-
            {{ if eq $labels.cause "application" }}This kind of fault is usually the program's own. Tell its owner to debug it.
            {{- else if eq $labels.cause "hardware" }}It is not at fault, and its results may be wrong. Tell its owner to run it again.
            {{- else }}The cause may be this workload, another, or the GPU. Tell its owner to run it again.{{ end }}
            "amd-exporter events" on the node has the details.
          events: >-
            {{ range $i, $fault := printf
                 `group by (cluster, instance, device, pci_address, event) (
                    gpu_workload_event:amd_gpu_recent_faults:group{cluster=%q, instance=%q, namespace=%q, pod=%q, job_id=%q})`
                 $labels.cluster $labels.instance $labels.namespace $labels.pod $labels.job_id
                 | query | sortByLabel "event" | sortByLabel "pci_address" -}}
              {{ $gpu := printf `cluster=%q, instance=%q, pci_address=%q` $labels.cluster .Labels.instance .Labels.pci_address -}}
              {{ if $i }}, {{ end }}{{ .Labels.event }} on GPU {{ .Labels.device }} ({{ .Labels.pci_address -}}
              {{ range printf `topk(1, timestamp(amd_gpu_info{%s, serial!=""}))` $gpu | query }}, serial {{ .Labels.serial }}{{ end -}}
              {{ range printf `topk(1, timestamp(amd_gpu_health_action{%s}))` $gpu | query }}, action {{ .Labels.action }}{{ end }})
            {{- end }}

      # How busy each allocation is, with graphics and compute or else with video. A sleeping GPU is idle.
      # Busy time is exact, so it comes before the sampled ratio.
      - record: gpu_workload:amd_gpu_busy:ratio
        expr: |
          max by (cluster, instance, pci_address, partition, kind, namespace, pod, job_id, job_user) (
            amd_gpu_workload_info{kind=~"pod|job"} * on (cluster, instance, pci_address, partition) group_left () (
              0 * max by (cluster, instance, pci_address) (amd_gpu_suspended == 1)
              or max by (cluster, instance, pci_address) (rate(amd_gpu_busy_seconds_total{block="gfx"}[5m]))
              or max by (cluster, instance, pci_address) (avg_over_time(amd_gpu_busy_ratio{block="gfx"}[2m]))
              or max by (cluster, instance, pci_address, partition) (rate(amd_gpu_engine_busy_seconds_total{partition!=""}[5m]))
              or max by (cluster, instance, pci_address, partition) (avg_over_time(amd_gpu_engine_busy_ratio{block="gfx", partition!=""}[2m]))
            )
            or amd_gpu_workload_info{kind=~"pod|job"} * on (cluster, instance, pci_address) group_left (block) topk by (cluster, instance, pci_address) (
              1, avg_over_time(amd_gpu_engine_busy_ratio{block=~"vcn|jpeg"}[2m]) >= 0.05 # AmdGpuAllocationIdle.busyRatio
            )
          )

      # The hour's mean, which a short burst of work does not hide. The allocation must be an hour old, and known for
      # most of that hour.
      - alert: AmdGpuAllocationIdle
        expr: |
          count by (cluster, instance, kind, namespace, pod, job_id, job_user) (
            avg_over_time(gpu_workload:amd_gpu_busy:ratio[1h]) < 0.05 # AmdGpuAllocationIdle.busyRatio
            and gpu_workload:amd_gpu_busy:ratio
            and last_over_time(gpu_workload:amd_gpu_busy:ratio[15m] offset 1h)
            and count_over_time(gpu_workload:amd_gpu_busy:ratio[1h]) >= 45
          )
        keep_firing_for: 5m
        labels:
          severity: info
        annotations:
          summary: >-
            {{ if $labels.job_id }}Job {{ $labels.job_id }}{{ else }}Pod {{ $labels.namespace }}/{{ $labels.pod }}{{ end }}
            has left {{ $value }} of its GPUs or partitions on {{ $labels.instance }} mostly idle over the last hour.
          description: Ask its owner whether it is stuck, and to end it or request fewer GPUs.

  # Mimir takes at most 20 rules in a group by default.
  - name: amd-exporter-itself
    interval: 1m
    rules:
      # Prometheus gives our label this prefix if the target has the same one and honor_labels is off, as on OpenShift.
      - alert: AmdExporterOwnersRenamed
        expr: |
          group by (cluster) (
            amd_gpu_workload_info{kind="pod", exported_namespace!=""} or amd_gpu_workload_info{kind="pod", exported_pod!=""}
          )
        for: 15m
        keep_firing_for: 1h
        labels:
          severity: warning
        annotations:
          summary: The alerts and dashboards take every GPU's owner for the exporter's own pod.
          description: >-
            Prometheus has renamed the owners' labels. Set honor_labels in its scrape config. If it overrides that, as
            OpenShift's does, set the chart's value labelNames.namespace to the renamed label.

      # A GPU that hangs also fails the sources that read it.
      - alert: AmdExporterSourceFailing
        expr: |
          group by (cluster, instance, source) (
            amd_exporter_source_up{source!~"amdsmi|counters"} == 0
            or amd_exporter_source_up == 0
            unless on (cluster, instance) amd_gpu_up == 0 # held back by AmdGpuMissing|AmdNodeGpusMissing|AmdNodeFatalError|AmdNodeGpusFailed|AmdGpuFailed|AmdGpuUnresponsive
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
          max by (cluster, instance) (
            rate(amd_exporter_otlp_push_failures_total[10m]) / rate(amd_exporter_otlp_pushes_total[10m])
          ) > 0.25 # AmdExporterPushFailing.failedRatio
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The exporter on {{ $labels.instance }} fails {{ $value | humanizePercentage }} of its OTLP pushes.
          description: The exporter's log has the cause. Check the collector, its address, and the credentials.

  # These compare the GPUs of one job, pod or group of pods, on all its nodes.
  - name: amd-exporter-jobs
    interval: 1m
    rules:
      # Each pod that is in a group. A label group of the scrape target is on every series, and is not the pod's.
      - record: pod:amd_workload_group:group
        expr: |
          group by (cluster, instance, namespace, pod, group) (
            topk by (cluster, instance, namespace, pod) (
              1,
              label_replace(timestamp(amd_workload_pod_info{group!=""}), "group", "$1", "exported_group", "(.+)")
              unless on (cluster, instance, group) amd_gpu_workload_info
            )
          )

      # The holders of each GPU. The pods of a group are one workload, so they have the label group in place of pod.
      - record: gpu_workload:amd_gpu_holder:group
        expr: |
          group by (cluster, instance, device, pci_address, kind, namespace, pod, job_id, job_user) (
            amd_gpu_workload_info{kind=~"pod|job"} unless on (cluster, instance, namespace, pod) pod:amd_workload_group:group
          )
          or group by (cluster, instance, device, pci_address, kind, namespace, group, job_id, job_user) (
            amd_gpu_workload_info{kind="pod"} * on (cluster, instance, namespace, pod) group_left (group) pod:amd_workload_group:group
          )

      # How busy each GPU is that one pod or job has to itself. A shared GPU's readings are not those of either workload.
      - record: gpu_workload:amd_gpu_unshared_busy:ratio10m
        expr: |
          group without () (
            gpu_workload:amd_gpu_holder:group
            and on (cluster, instance, device, pci_address) topk by (cluster, instance, pci_address) (1, timestamp(amd_gpu_workload_info{kind=~"pod|job"}))
          )
          * on (cluster, instance, pci_address) group_left () (
            sum by (cluster, instance, pci_address) (
              max by (cluster, instance, device, pci_address) (rate(amd_gpu_busy_seconds_total{block="gfx"}[10m]))
            )
            or max by (cluster, instance, pci_address) (avg_over_time(amd_gpu_busy_ratio{block="gfx"}[10m]))
          )
          and on (cluster, instance, pci_address) count by (cluster, instance, pci_address) (
            group by (cluster, instance, pci_address, kind, namespace, pod, group, job_id, job_user) (gpu_workload:amd_gpu_holder:group)
          ) == 1

      # The bytes of a GPU's XGMI links or of its busiest card, whichever are more. A GPU with neither has no sample.
      - record: gpu:amd_gpu_traffic_bytes:rate5m
        expr: |
          max by (cluster, instance, pci_address) (
            sum by (cluster, instance, pci_address) (
              max by (cluster, instance, pci_address, link, direction) (rate(amd_gpu_xgmi_bytes_total[5m]))
            )
            or group by (cluster, instance, pci_address, nic) (amd_gpu_nic_info) * on (cluster, instance, nic) group_left () sum by (cluster, instance, nic) (
              max by (cluster, instance, nic, port, direction) (rate(amd_rdma_port_bytes_total[5m]))
            )
          )

      # The clock of each such GPU that is busy. The median is not lowered by pauses. Models differ, so each has its label.
      - record: gpu_workload:amd_gpu_busy_clock_hertz:median10m
        expr: |
          group without () (
            gpu_workload:amd_gpu_unshared_busy:ratio10m >= 0.6 # AmdGpuStraggler.busyRatio
          )
          * on (cluster, instance, pci_address) group_left ()
          avg by (cluster, instance, pci_address) (quantile_over_time(0.5, amd_gpu_clock_hertz{block="gfx"}[10m]))
          * on (cluster, instance, pci_address) group_left (pci_device_id) group by (cluster, instance, pci_address, pci_device_id) (
            topk by (cluster, instance, pci_address) (1, timestamp(amd_gpu_info))
            or on (cluster, instance, pci_address) gpu_workload:amd_gpu_unshared_busy:ratio10m
          )

      - record: gpu_workload:amd_gpu_busy_heat_throttled:ratio10m
        expr: |
          group without () (
            gpu_workload:amd_gpu_unshared_busy:ratio10m >= 0.6 # AmdGpuStraggler.busyRatio
          )
          * on (cluster, instance, pci_address) group_left () max by (cluster, instance, pci_address) (
            rate(amd_gpu_throttled_seconds_total{reason=~".*thermal|prochot"}[10m])
            or avg_over_time(amd_gpu_throttle_active{reason=~".*thermal|prochot"}[10m])
          )

      # Heavy work lowers a sound GPU's clock at its power cap. Such a GPU therefore counts only if it is far behind the
      # others of its own node, is no busier than they are, and is not known to work alone, as a replica does.
      # A GPU that has less to do than its peers keeps none of them waiting.
      - alert: AmdGpuStraggler
        expr: |
          group by (cluster, instance, device, pci_address, kind, namespace, pod, group, job_id, job_user) (
            gpu_workload:amd_gpu_busy_heat_throttled:ratio10m
            > on (cluster, kind, namespace, pod, group, job_id, job_user) group_left ()
            quantile by (cluster, kind, namespace, pod, group, job_id, job_user) (0.5, gpu_workload:amd_gpu_busy_heat_throttled:ratio10m) + 0.25 # AmdGpuStraggler.extraThrottledRatio
            or (
              gpu_workload:amd_gpu_busy_clock_hertz:median10m
              < on (cluster, kind, namespace, pod, group, job_id, job_user, pci_device_id) group_left ()
              quantile by (cluster, kind, namespace, pod, group, job_id, job_user, pci_device_id) (0.5, gpu_workload:amd_gpu_busy_clock_hertz:median10m)
              * 0.85 # AmdGpuStraggler.clockRatio
              unless on (cluster, instance, pci_address) (
                rate(amd_gpu_throttled_seconds_total{reason="power"}[10m]) > 0.25
                or avg_over_time(amd_gpu_throttle_active{reason=~"power|current"}[10m]) > 0.25
                or max by (cluster, instance, pci_address) (avg_over_time(amd_gpu_power_watts[10m]))
                > 0.9 * min by (cluster, instance, pci_address) (amd_gpu_power_cap_watts > 0)
              )
            )
            or (
              gpu_workload:amd_gpu_busy_clock_hertz:median10m
              < on (cluster, instance, kind, namespace, pod, group, job_id, job_user, pci_device_id) group_left ()
              quantile by (cluster, instance, kind, namespace, pod, group, job_id, job_user, pci_device_id) (0.5, gpu_workload:amd_gpu_busy_clock_hertz:median10m)
              * 0.8 # AmdGpuStraggler.nodeClockRatio
              and on (cluster, instance, pci_address) (
                gpu_workload:amd_gpu_unshared_busy:ratio10m
                < on (cluster, instance, kind, namespace, pod, group, job_id, job_user) group_left ()
                quantile by (cluster, instance, kind, namespace, pod, group, job_id, job_user) (0.5, gpu_workload:amd_gpu_unshared_busy:ratio10m) + 0.1
              )
              unless on (cluster, instance, pci_address) gpu:amd_gpu_traffic_bytes:rate5m < 1e7
            )
          )
          unless on (cluster, instance, pci_address) (
            gpu_workload:amd_gpu_unshared_busy:ratio10m
            < on (cluster, kind, namespace, pod, group, job_id, job_user) group_left ()
            quantile by (cluster, kind, namespace, pod, group, job_id, job_user) (0.5, gpu_workload:amd_gpu_unshared_busy:ratio10m) - 0.15
          )
        for: 15m
        keep_firing_for: 5m
        labels:
          severity: info
        annotations:
          summary: >-
            GPU {{ $labels.device }} ({{ $labels.pci_address }}) on {{ $labels.instance }} lags behind the other GPUs of
            {{ if $labels.job_id }}job {{ $labels.job_id }}
            {{- else if $labels.group }}group {{ $labels.namespace }}/{{ $labels.group }}
            {{- else }}pod {{ $labels.namespace }}/{{ $labels.pod }}{{ end }}.
          description: >-
            Its clock is far lower, or heat throttles it far more, and they may all wait for it. Compare them in the
            dashboard "Why is my job slow?". If it is too hot, check its cooling. Otherwise compare its power cap and
            performance level with theirs. Until it is mended, run the job on another GPU.
          serial: *serial

      # A GPU that waits in a collective spins: it is fully busy, draws little, and moves nothing. Only the first die of
      # an MI250 reports power. An MI350X idles at 27 % of its cap, and so is allowed 50 W more.
      - record: gpu_workload:amd_gpu_spinning:group
        expr: |
          group without () (
            gpu_workload:amd_gpu_unshared_busy:ratio10m >= 0.95 # AmdGpuWorkloadHung.busyRatio
          )
          and on (cluster, instance, pci_address) gpu:amd_gpu_traffic_bytes:rate5m < 1e7 # AmdGpuWorkloadHung.trafficBytesPerSecond
          unless on (cluster, instance, pci_address) (
            max by (cluster, instance, pci_address) (max_over_time(amd_gpu_power_watts[5m])) > 0
            unless max by (cluster, instance, pci_address) (max_over_time(amd_gpu_power_watts[5m])) < (
              max by (cluster, instance, pci_address) (amd_gpu_power_cap_default_watts > 0)
              or max by (cluster, instance, pci_address) (amd_gpu_power_cap_watts)
            ) * 0.35 # AmdGpuWorkloadHung.powerRatio
            + (
              50 * group by (cluster, instance, pci_address) (amd_gpu_info{pci_device_id=~"0x75[ab]0"})
              or 0 * group by (cluster, instance, pci_address) (amd_gpu_power_watts)
            )
          )

      # In a hang at start-up only some GPUs spin, and the rest are idle. A GPU that has worked in the last half hour may
      # be writing a checkpoint. One such GPU, or one that is shared or unread, clears the whole workload.
      - alert: AmdGpuWorkloadHung
        expr: |
          count by (cluster, kind, namespace, pod, group, job_id, job_user) (gpu_workload:amd_gpu_spinning:group) >= 2 # AmdGpuWorkloadHung.minGpus
          and on (cluster, kind, namespace, pod, group, job_id, job_user) (
            gpu_workload:amd_gpu_spinning:group
            and on (cluster, instance, pci_address) amd_gpu_power_watts > 0
          )
          unless on (cluster, kind, namespace, pod, group, job_id, job_user) (
            gpu_workload:amd_gpu_holder:group
            unless on (cluster, instance, pci_address) (
              gpu_workload:amd_gpu_spinning:group
              or max_over_time(gpu_workload:amd_gpu_unshared_busy:ratio10m[20m]) < 0.05 and gpu_workload:amd_gpu_unshared_busy:ratio10m
            )
          )
        for: 10m
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ if $labels.job_id }}Job {{ $labels.job_id }}
            {{- else if $labels.group }}Group {{ $labels.namespace }}/{{ $labels.group }}
            {{- else }}Pod {{ $labels.namespace }}/{{ $labels.pod }}{{ end }}
            seems to have hung: {{ $value }} of its GPUs are fully busy at near-idle power with no traffic, and none works.
          description: >-
            They probably wait in a collective for a rank that has died or cannot be reached. Read each rank's log for
            the first error, run "amd-exporter events" on its nodes, and look for a card that is down in the dashboard
            "Why is my job slow?". Then restart it from its last checkpoint.
          nodes: >-
            {{ range $i, $node := printf
                 `group by (cluster, instance) (gpu_workload:amd_gpu_holder:group{cluster=%q, namespace=%q, pod=%q, group=%q, job_id=%q, job_user=%q})`
                 $labels.cluster $labels.namespace $labels.pod $labels.group $labels.job_id $labels.job_user | query | sortByLabel "instance" -}}
              {{ if $i }}, {{ end }}{{ .Labels.instance -}}
            {{ end }}
          odd_gpus: >-
            {{ $own := printf `{cluster=%q, namespace=%q, pod=%q, group=%q, job_id=%q, job_user=%q}`
                 $labels.cluster $labels.namespace $labels.pod $labels.group $labels.job_id $labels.job_user -}}
            {{ $odd := printf `gpu_workload:amd_gpu_spinning:group%s` $own | query -}}
            {{ $idle := printf `gpu_workload:amd_gpu_unshared_busy:ratio10m%s < 0.05` $own | query -}}
            {{ if not $idle }}none, since all spin{{ else -}}
              {{ if lt (len $idle) (len $odd) }}idle while the rest spin{{ $odd = $idle }}{{ else }}spinning while the rest are idle{{ end -}}
              {{ range $i, $gpu := $odd | sortByLabel "pci_address" | sortByLabel "instance" -}}
                {{ if $i }},{{ else }}:{{ end }} GPU {{ .Labels.device }} ({{ .Labels.pci_address }}) on {{ .Labels.instance -}}
              {{ end -}}
            {{ end }}

  # The next two groups make the dashboards cheap. Where they have not run, the dashboards read the exporter's own
  # series in their place: the label recorded is the switch. A window of 4m holds several pushes at the default interval.
  - name: amd-exporter-dashboards
    interval: 2m
    rules:
      # Shows when these rules have run.
      - record: cluster:amd_exporter_build_info:count
        expr: count by (cluster) (amd_exporter_build_info)
        labels: &recorded
          recorded: "yes"

      - record: gpu:amd_gpu_busy:ratio4m
        expr: |
          clamp_max(
            sum by (cluster, instance, pci_address) (
              max by (cluster, instance, pci_address, device) (rate(amd_gpu_busy_seconds_total{block="gfx"}[4m]))
            )
            or max by (cluster, instance, pci_address) (avg_over_time(amd_gpu_busy_ratio{block="gfx"}[4m]))
            or 0 * max by (cluster, instance, pci_address) (amd_gpu_suspended == 1),
            1
          )
        labels: *recorded

      - record: gpu:amd_gpu_temperature_celsius:max
        expr: max by (cluster, instance, pci_address) (amd_gpu_temperature_celsius)
        labels: *recorded

      - record: instance:amd_gpu_power_watts:sum
        expr: sum by (cluster, instance) (max by (cluster, instance, pci_address) (amd_gpu_power_watts))
        labels: *recorded

      - record: instance:amd_gpu_power_cap_watts:sum
        expr: sum by (cluster, instance) (max by (cluster, instance, pci_address) (amd_gpu_power_cap_watts))
        labels: *recorded

      - record: instance_reason:amd_gpu_throttled:sum4m
        expr: |
          sum by (cluster, instance, reason) (
            clamp_max(
              max by (cluster, instance, pci_address, reason) (
                rate(amd_gpu_throttled_seconds_total[4m]) or avg_over_time(amd_gpu_throttle_active[4m])
              ),
              1
            )
          )
        labels: *recorded

      - record: instance:amd_gpus_with_throttling:count
        expr: |
          count by (cluster, instance) (
            group by (cluster, instance, pci_address) (amd_gpu_throttled_seconds_total or amd_gpu_throttle_active)
          )
        labels: *recorded

      - record: instance_severity:amd_gpu_ecc_errors:rate4m
        expr: sum by (cluster, instance, severity) (rate(amd_gpu_ecc_errors_total[4m]))
        labels: *recorded

      # A partition that counts its own XCCs, or else its whole GPU.
      - record: allocation:amd_gpu_busy:ratio4m
        expr: |
          max by (cluster, instance, pci_address, partition, kind, namespace, pod, job_id, job_user, container_id, unit, program) (
            amd_gpu_workload_info * on (cluster, instance, pci_address, partition) group_left ()
            avg by (cluster, instance, pci_address, partition) (rate(amd_gpu_engine_busy_seconds_total{block="gfx", partition!=""}[4m]))
            or amd_gpu_workload_info * on (cluster, instance, pci_address) group_left () gpu:amd_gpu_busy:ratio4m
          )
        labels: *recorded

      # An account's figures once they stand still: it has ended, or its node has fallen silent.
      - record: account:amd_gpu_workload_held_seconds_total:last
        expr: |
          amd_gpu_workload_held_seconds_total and amd_gpu_workload_end_time_seconds
          or last_over_time(amd_gpu_workload_held_seconds_total[10m]) unless amd_gpu_workload_held_seconds_total
        labels: *recorded

      - record: account:amd_gpu_workload_charged_seconds_total:last
        expr: |
          amd_gpu_workload_charged_seconds_total and amd_gpu_workload_end_time_seconds
          or last_over_time(amd_gpu_workload_charged_seconds_total[10m]) unless amd_gpu_workload_charged_seconds_total
        labels: *recorded

      - record: account:amd_gpu_workload_busy_seconds_total:last
        expr: |
          amd_gpu_workload_busy_seconds_total and amd_gpu_workload_end_time_seconds
          or last_over_time(amd_gpu_workload_busy_seconds_total[10m]) unless amd_gpu_workload_busy_seconds_total
        labels: *recorded

      - record: account:amd_gpu_workload_energy_joules_total:last
        expr: |
          amd_gpu_workload_energy_joules_total and amd_gpu_workload_end_time_seconds
          or last_over_time(amd_gpu_workload_energy_joules_total[10m]) unless amd_gpu_workload_energy_joules_total
        labels: *recorded

      - record: account:amd_gpu_workload_memory_peak_bytes:last
        expr: |
          amd_gpu_workload_memory_peak_bytes and ignoring (pool) amd_gpu_workload_end_time_seconds
          or last_over_time(amd_gpu_workload_memory_peak_bytes[10m]) unless amd_gpu_workload_memory_peak_bytes
        labels: *recorded

      # The samples from which the dashboards estimate what a GPU does not count.
      - record: account:amd_gpu_power_watts:uncounted
        expr: |
          group without () (
            amd_gpu_workload_held_seconds_total unless amd_gpu_workload_energy_joules_total unless amd_gpu_workload_end_time_seconds
          )
          * on (cluster, instance, pci_address) group_left ()
          max by (cluster, instance, pci_address) (amd_gpu_power_watts or 0 * (amd_gpu_suspended == 1))
        labels: *recorded

      - record: account:amd_gpu_busy_ratio:uncounted
        expr: |
          group without () (
            amd_gpu_workload_held_seconds_total unless amd_gpu_workload_busy_seconds_total unless amd_gpu_workload_end_time_seconds
          )
          * on (cluster, instance, pci_address) group_left ()
          max by (cluster, instance, pci_address) (amd_gpu_busy_ratio{block="gfx"} or 0 * (amd_gpu_suspended == 1))
        labels: *recorded

  # Each reading has the labels of the GPU's holder, so that one job's graphs read only that job's series.
  - name: amd-exporter-job-dashboard
    interval: 2m
    rules:
      - record: holder:amd_gpu_workload_info:group
        expr: |
          group by (cluster, instance, device, pci_address, namespace, pod, group, job_id, job_user) (
            amd_gpu_workload_info{kind="pod"} * on (cluster, instance, namespace, pod) group_left (group) pod:amd_workload_group:group
            or on (cluster, instance, namespace, pod) amd_gpu_workload_info{kind=~"pod|job"}
          )
        labels: *recorded

      - record: holder:amd_gpu_clock_hertz:avg4m
        expr: |
          holder:amd_gpu_workload_info:group * on (cluster, instance, pci_address) group_left ()
          avg by (cluster, instance, pci_address) (avg_over_time(amd_gpu_clock_hertz{block="gfx"}[4m]))

      - record: holder:amd_gpu_power_watts:avg4m
        expr: |
          holder:amd_gpu_workload_info:group * on (cluster, instance, pci_address) group_left ()
          max by (cluster, instance, pci_address) (avg_over_time(amd_gpu_power_watts[4m]))

      - record: holder:amd_gpu_heat_throttled:ratio4m
        expr: |
          holder:amd_gpu_workload_info:group * on (cluster, instance, pci_address) group_left () clamp_max(
            max by (cluster, instance, pci_address) (
              rate(amd_gpu_throttled_seconds_total{reason=~".*thermal|prochot"}[4m])
              or avg_over_time(amd_gpu_throttle_active{reason=~".*thermal|prochot"}[4m])
            ),
            1
          )

      - record: holder_pool:amd_gpu_memory_used_bytes:max
        expr: |
          holder:amd_gpu_workload_info:group * on (cluster, instance, pci_address) group_left (pool)
          max by (cluster, instance, pci_address, pool) (amd_gpu_memory_used_bytes{pool="vram"})
          or holder:amd_gpu_workload_info:group * on (cluster, instance, pci_address) group_left (pool)
          max by (cluster, instance, pci_address, pool) (amd_gpu_memory_used_bytes{pool="gtt"})

      - record: holder:amd_gpu_xgmi_bytes:rate4m
        expr: |
          holder:amd_gpu_workload_info:group * on (cluster, instance, pci_address) group_left () sum by (cluster, instance, pci_address) (
            max by (cluster, instance, pci_address, link, direction) (rate(amd_gpu_xgmi_bytes_total[4m]))
          )

      # The next three add up the GPU's nearest cards. The most frequent kind stands for a port, since one trouble shows in several.
      - record: holder:amd_rdma_bytes:rate4m
        expr: |
          holder:amd_gpu_workload_info:group * on (cluster, instance, pci_address) group_left () sum by (cluster, instance, pci_address) (
            group by (cluster, instance, pci_address, nic) (amd_gpu_nic_info) * on (cluster, instance, nic) group_left () sum by (cluster, instance, nic) (
              max by (cluster, instance, nic, port, direction) (rate(amd_rdma_port_bytes_total[4m]))
            )
          )

      - record: holder:amd_rdma_retransmits:rate4m
        expr: |
          holder:amd_gpu_workload_info:group * on (cluster, instance, pci_address) group_left () sum by (cluster, instance, pci_address) (
            group by (cluster, instance, pci_address, nic) (amd_gpu_nic_info) * on (cluster, instance, nic) group_left () sum by (cluster, instance, nic) (
              max by (cluster, instance, nic, port, direction) (rate(amd_rdma_port_errors_total{kind=~"retransmit|ack_timeout|sequence_error"}[4m]))
            )
          )

      - record: holder:amd_rdma_congestion:rate4m
        expr: |
          holder:amd_gpu_workload_info:group * on (cluster, instance, pci_address) group_left () sum by (cluster, instance, pci_address) (
            group by (cluster, instance, pci_address, nic) (amd_gpu_nic_info) * on (cluster, instance, nic) group_left () sum by (cluster, instance, nic) (
              max by (cluster, instance, nic, port, direction) (rate(amd_rdma_port_congestion_total[4m]))
            )
          )

      # The flaps since the last evaluation, if there were any. The hour bridges a gap in the scrapes.
      - record: port:amd_rdma_port_flaps:increase2m
        expr: |
          max by (cluster, instance, nic, port) (
            amd_rdma_port_flaps_total - last_over_time(amd_rdma_port_flaps_total[1h] offset 2m)
          ) > 0
        labels: *recorded
