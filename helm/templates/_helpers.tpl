{{- define "amd-exporter.name" -}}
{{ ternary .Release.Name (printf "%s-%s" .Release.Name .Chart.Name) (contains .Chart.Name .Release.Name) | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- define "amd-exporter.selector" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "amd-exporter.labels" -}}
{{ include "amd-exporter.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ .Chart.Name }}-{{ .Chart.Version }}
{{- end }}

{{/* Takes the root context, and the values of the object, which may have further labels and annotations. */}}
{{- define "amd-exporter.metadata" -}}
{{- $root := index . 0 }}
{{- $own := index . 1 -}}
name: {{ include "amd-exporter.name" $root }}{{ $own.suffix }}
namespace: {{ $own.namespace | default $root.Release.Namespace | quote }}
labels:
  {{- merge (include "amd-exporter.labels" $root | fromYaml) ($own.labels | default dict) | toYaml | nindent 2 }}
{{- with $own.annotations }}
annotations:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{/* The same, for an object that kube-prometheus-stack selects by the name of its release. */}}
{{- define "amd-exporter.selected-metadata" -}}
{{- $root := index . 0 }}
{{- $labels := deepCopy ((index . 1).labels | default dict) }}
{{- with $root.Values.prometheusRelease }}
{{- $labels = merge $labels (dict "release" .) }}
{{- end }}
{{- include "amd-exporter.metadata" (list $root (dict "labels" $labels)) }}
{{- end }}

{{- define "amd-exporter.port" -}}
{{ ternary .Values.dme.port .Values.port .Values.dme.enabled | int }}
{{- end }}

{{/* Empty unless a feature needs the API server. */}}
{{- define "amd-exporter.uses-api" -}}
{{- with .Values.features }}{{ if or .podInfo .nodeCondition .podEvents }}true{{ end }}{{ end }}
{{- end }}

{{- define "amd-exporter.service-account" -}}
{{- $account := .Values.serviceAccount | default dict -}}
{{ $account.name | default (ternary (include "amd-exporter.name" .) "default" (dig "create" true $account)) }}
{{- end }}

{{/* Takes the root context and a suffix. Releases in two namespaces may have one name. */}}
{{- define "amd-exporter.cluster-wide-name" -}}
{{- $root := index . 0 -}}
{{ $root.Release.Namespace }}.{{ include "amd-exporter.name" $root }}{{ index . 1 }}
{{- end }}

{{- define "amd-exporter.cluster-wide-metadata" -}}
name: {{ include "amd-exporter.cluster-wide-name" . }}
labels:
  {{- include "amd-exporter.labels" (index . 0) | nindent 2 }}
{{- end }}

{{/* Empty unless this is OpenShift, and the chart is to grant the pod its access there. */}}
{{- define "amd-exporter.has-scc" -}}
{{- if and (.Capabilities.APIVersions.Has "security.openshift.io/v1") (dig "scc" true (.Values.openshift | default dict)) }}true{{ end }}
{{- end }}

{{/* The user's, and those for AMD's operator. A pod that opens the GPUs must leave for partitioning and for a new driver. */}}
{{- define "amd-exporter.tolerations" -}}
{{- $keys := list "amd-gpu-unhealthy" }}
{{- if not (or .Values.features.amdsmi .Values.features.counters) }}
{{- $keys = concat $keys (list "amd-dcm" "amd-gpu-driver-upgrade") }}
{{- end }}
{{- $all := .Values.tolerations | default list }}
{{- range $keys }}
{{- $all = append $all (dict "key" . "operator" "Exists") }}
{{- end }}
{{- toYaml (uniq $all) }}
{{- end }}

{{/* The TOML file: the user's settings over those that follow from the features. */}}
{{- define "amd-exporter.config" -}}
{{- $features := .Values.features }}
{{- $config := dict "backend" (ternary "auto" "sysfs" $features.amdsmi) }}
{{- $_ := set $config "workload" (dict "processes" $features.processes "kubelet-socket" (ternary "" "none" $features.pods)) }}
{{- if $features.events }}
{{- $_ := set $config "events" (dict "kernel-log" "syslog") }}
{{- end }}
{{- if and (or $features.podInfo $features.podEvents) (not (or $features.pods $features.processes)) }}
{{- fail "features.podInfo and features.podEvents need features.pods, which tells the pods that hold a GPU" }}
{{- end }}
{{- $kubernetes := dict }}
{{- $ownKubernetes := (.Values.config).kubernetes | default dict }}
{{- range $key, $feature := dict "pods" "podInfo" "node-condition" "nodeCondition" "events" "podEvents" }}
{{- if get $features $feature }}
{{- $_ := set $kubernetes $key true }}
{{- else if get $ownKubernetes $key }}
{{- fail (printf "config.kubernetes.%s needs features.%s, which grants its rights" $key $feature) }}
{{- end }}
{{- end }}
{{- if and (or (get $ownKubernetes "pod-labels") (get $ownKubernetes "group-labels")) (not (or $features.podInfo $features.podEvents)) }}
{{- fail "the labels in config.kubernetes need features.podInfo" }}
{{- end }}
{{- if $kubernetes }}
{{- $_ := set $config "kubernetes" $kubernetes }}
{{- end }}
{{- if and (.Values.config).demo (or $kubernetes $features.healthSocket) }}
{{- fail "the simulated faults of config.demo must not reach the cluster; turn off podInfo, podEvents, nodeCondition and healthSocket" }}
{{- end }}
{{- $metrics := (.Values.config).metrics | default "all" | toString }}
{{- range $feature, $groups := dict "podInfo" "workload" "podEvents" "workload health events" "nodeCondition" "health" "healthSocket" "health" }}
{{- range splitList " " $groups }}
{{- if and (get $features $feature) (not (regexMatch (print . "|all") $metrics)) }}
{{- fail (printf "features.%s needs %s in config.metrics" $feature .) }}
{{- end }}
{{- end }}
{{- end }}
{{- /* As in the exporter, the case of its keys does not matter. */}}
{{- $dme := .Values.dme.config | default dict | toJson | lower | fromJson }}
{{- $profiler := ($dme.gpuconfig).profilermetrics | default dict }}
{{- if .Values.dme.enabled }}
{{- $_ := set $config "names" "native,dme" }}
{{- $hasSocket := dig "dme" "health" (ne ((($dme.commonconfig).healthservice).enable | toString) "false") (.Values.config | default dict) }}
{{- $_ := set $config "dme" (dict "health" $hasSocket) }}
{{- if and $hasSocket (not (regexMatch "health|all" $metrics)) }}
{{- fail "the health socket of dme.enabled needs health in config.metrics, or config.dme.health: false" }}
{{- end }}
{{- if and (has true (values $profiler)) (not $features.counters) }}
{{- fail "ProfilerMetrics in dme.config needs features.counters, which makes the pod privileged" }}
{{- end }}
{{- else if .Values.dme.config }}
{{- fail "dme.config needs dme.enabled" }}
{{- else if and (dig "dme" "health" false (.Values.config | default dict)) (not $features.healthSocket) }}
{{- fail "config.dme.health needs features.healthSocket or dme.enabled" }}
{{- end }}
{{- if $features.healthSocket }}
{{- $_ := set $config "dme" (dict "health" true) }}
{{- end }}
{{- if $features.counters }}
{{- if not (and .Values.dme.enabled $profiler) }}
{{- $_ := set $config "counters" (dict "select" "default") }}
{{- end }}
{{- else if and (ne (dig "counters" "select" "off" (.Values.config | default dict) | toString) "off") (not (.Values.config).demo) }}
{{- fail "config.counters.select needs features.counters, which makes the pod privileged" }}
{{- end }}
{{- if and (eq (dig "backend" "" (.Values.config | default dict)) "amdsmi") (not $features.amdsmi) }}
{{- fail "config.backend amdsmi needs features.amdsmi, which makes the pod privileged" }}
{{- end }}
{{- range $key := list "processes" "pids" "occupancy" }}
{{- if and (dig "workload" $key false ($.Values.config | default dict)) (not $features.processes) (not ($.Values.config).demo) }}
{{- fail (printf "config.workload.%s needs features.processes" $key) }}
{{- end }}
{{- end }}
{{- mergeOverwrite $config (deepCopy (.Values.config | default dict)) | toToml }}
{{- end }}

{{- define "amd-exporter.uid" -}}
{{- $features := .Values.features -}}
{{ ternary 0 65534 (or $features.amdsmi $features.hsmp $features.counters $features.pods $features.processes $features.events $features.healthSocket .Values.dme.enabled) }}
{{- end }}

{{/* Empty if no history is kept on the node. Each uid has a folder of its own, since neither may read the other's files. */}}
{{- define "amd-exporter.state-path" -}}
{{- $base := .Values.hostPaths.state | default "/var/lib/amd-exporter-pods" }}
{{- if not (or (eq $base "none") (.Values.config).demo) }}
{{- printf "%s/%s/%s-%s" $base .Release.Namespace (include "amd-exporter.name" .) (include "amd-exporter.uid" .) }}
{{- end }}
{{- end }}

{{/* What the pod mounts: each has a name, a path in the container, and a source. */}}
{{- define "amd-exporter.mounts" -}}
{{- $features := .Values.features }}
{{- $host := .Values.hostPaths }}
- {name: config, path: /etc/amd-exporter/config, source: {configMap: {name: {{ include "amd-exporter.name" . }}}}}
{{- /* Not all of /sys: the cgroups and other file systems below it would stay writable on older runtimes. */}}
{{- range list "bus" "class" "devices" "module" }}
- {name: sys-{{ . }}, path: /host/sys/{{ . }}, source: {hostPath: {path: {{ print $host.sys "/" . | quote }}, type: Directory}}}
{{- end }}
{{- with include "amd-exporter.state-path" . }}
- {name: state, path: /var/lib/amd-exporter, writable: true, source: {hostPath: {path: {{ . | quote }}, type: DirectoryOrCreate}}}
{{- else }}
- {name: state, path: /var/lib/amd-exporter, writable: true, source: {emptyDir: {sizeLimit: 512Mi}}}
{{- end }}
{{- if $features.processes }}
- {name: proc, path: /host/proc, source: {hostPath: {path: {{ $host.proc | quote }}, type: Directory}}}
{{- else }}
- {name: cpuinfo, path: /host/proc/cpuinfo, source: {hostPath: {path: {{ print $host.proc "/cpuinfo" | quote }}, type: File}}}
- {name: cmdline, path: /host/proc/cmdline, source: {hostPath: {path: {{ print $host.proc "/cmdline" | quote }}, type: File}}}
- {name: sysctl, path: /host/proc/sys/kernel, source: {hostPath: {path: {{ print $host.proc "/sys/kernel" | quote }}, type: Directory}}}
{{- end }}
{{- if or $features.pods $features.processes }}
{{- /* It holds only links, to logs that are not mounted. */}}
- {name: container-logs, path: /host/var/log/containers, source: {hostPath: {path: {{ $host.containerLogs | quote }}, type: DirectoryOrCreate}}}
{{- end }}
{{- if $features.pods }}
- {name: cdi, path: /host/run/cdi, source: {hostPath: {path: {{ $host.cdi | default "/var/run/cdi" | quote }}, type: DirectoryOrCreate}}}
{{- /* The folder, since a kubelet that restarts makes a new socket. */}}
- {name: pod-resources, path: /host/var/lib/kubelet/pod-resources, source: {hostPath: {path: {{ print $host.kubelet "/pod-resources" | quote }}, type: Directory}}}
{{- end }}
{{- if or .Values.dme.enabled $features.healthSocket }}
- {name: dme, path: /host/var/lib/amd-metrics-exporter, writable: true, source: {hostPath: {path: {{ $host.dme | quote }}, type: DirectoryOrCreate}}}
{{- end }}
{{- if or $features.hsmp $features.counters }}
{{- /* The folder, so that the pod starts without the device, and sees it when it appears. */}}
- {name: dev, path: /host/dev, source: {hostPath: {path: {{ $host.dev | quote }}, type: Directory}}}
{{- end }}
{{- if or $features.amdsmi $features.counters }}
{{- /* AMD's libraries cannot be pointed at another root. */}}
- {name: library-sys, path: /sys, source: {hostPath: {path: {{ $host.sys | quote }}, type: Directory}}}
- {name: dri, path: /dev/dri, source: {hostPath: {path: {{ print $host.dev "/dri" | quote }}, type: DirectoryOrCreate}}}
- {name: run, path: /host/run/amd-exporter, source: {hostPath: {path: {{ $host.run | quote }}, type: DirectoryOrCreate}}}
{{- end }}
{{- if or $features.amdsmi $features.counters (.Values.config).demo }}
- {name: tmp, path: /tmp, writable: true, source: {emptyDir: {medium: Memory, sizeLimit: 128Mi}}}
{{- end }}
{{- range $name, $secret := dict "web" .Values.secrets.web "otlp-ca" .Values.secrets.otlpCa "otlp-client" .Values.secrets.otlpClient }}
{{- if $secret }}
- {name: {{ $name }}, path: /etc/amd-exporter/{{ $name }}, source: {secret: {secretName: {{ $secret | quote }}}}}
{{- end }}
{{- end }}
{{- end }}

{{/* Takes the root context and a monitor's values. */}}
{{- define "amd-exporter.endpoint" -}}
{{- $root := index . 0 }}
{{- $monitor := index . 1 }}
{{- /* The exporter's own pod must never pass for a GPU's owner, and a node's history must outlast its pods. */}}
{{- $relabelings := list
  (dict "action" "replace" "sourceLabels" (list "__meta_kubernetes_pod_node_name") "targetLabel" "instance")
  (dict "action" "labeldrop" "regex" "pod|namespace|container|service|endpoint") }}
{{- $endpoint := dict "port" "metrics" "interval" $monitor.interval "honorLabels" true "scheme" (ternary "https" "http" $root.Values.tls) }}
{{- $endpoint = mergeOverwrite $endpoint (deepCopy $monitor.endpoint) }}
{{- set $endpoint "relabelings" (concat $relabelings ($monitor.endpoint.relabelings | default list)) | list | toYaml }}
{{- end }}
