image:
  # No image is published: build the Dockerfile, and push it to your own registry.
  repository: amd-exporter
  # Empty means the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Each adds only the access that it needs; docs/kubernetes.md has the table.
features:
  # Which pod holds each GPU. The kubelet's socket takes only uid 0; without this the pod is not root.
  pods: true
  # What each workload uses, from the host's processes. Adds CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH.
  processes: false
  # The next three open a device, for which Kubernetes offers nothing short of a privileged container.
  # Needs the image's target amdsmi or rocm.
  amdsmi: false
  # /dev/hsmp, for an EPYC whose driver has no files for its readings.
  hsmp: false
  # Needs the image's target rocm. Counts `default` unless config.counters.select says otherwise.
  counters: false

# The exporter's settings, laid out as in its TOML file. For example:
#   config:
#     collect: {timeout: 2s}
#     health: {error-age: 12h}
#     otlp: {endpoint: "http://collector.monitoring:4318"}
config: {}

port: 9450

# The names of Secrets in the release's namespace.
secrets:
  # Its key web.yml is the file of --web.config.file. Its other keys lie beside that file.
  web: ""
  # Its key `headers` is the value of --otlp.headers.
  otlpHeaders: ""
  # Its key ca.crt is what to trust when pushing.
  otlpCa: ""
  # Its keys tls.crt and tls.key are the client certificate for pushing.
  otlpClient: ""
# Whether web.yml turns TLS on. Probes and monitors then use HTTPS.
tls: false

# Where these are on the nodes.
hostPaths:
  sys: /sys
  proc: /proc
  dev: /dev
  kubelet: /var/lib/kubelet
  containerLogs: /var/log/containers
  # Holds the pause marker.
  run: /run/amd-exporter

resources:
  requests: {cpu: 10m, memory: 32Mi}
  limits: {memory: 256Mi}
# Takes the place of `resources` while features.counters is on, since ROCm's runtime is large.
resourcesWithCounters:
  requests: {cpu: 100m, memory: 256Mi}
  limits: {memory: 2Gi}

# With AMD's GPU operator or Node Feature Discovery, add feature.node.kubernetes.io/amd-gpu: "true".
nodeSelector:
  kubernetes.io/os: linux
tolerations:
  - {key: amd.com/gpu, operator: Exists}
affinity: {}
priorityClassName: ""
updateStrategy:
  type: RollingUpdate
  rollingUpdate: {maxUnavailable: 10%}
# Where SELinux is enforced, the kubelet's socket and other processes need {type: spc_t}.
seLinuxOptions: {}
podLabels: {}
podAnnotations: {}
extraEnv: []
extraVolumes: []
extraVolumeMounts: []

service:
  enabled: true
  annotations: {}

# Turn on one of these two. `endpoint` adds to what is scraped, as with basicAuth or tlsConfig.
serviceMonitor:
  enabled: false
  labels: {}
  interval: 30s
  endpoint: {}
podMonitor:
  enabled: false
  labels: {}
  interval: 30s
  endpoint: {}

prometheusRule:
  enabled: false
  labels: {}

# A ConfigMap for each dashboard, for Grafana's sidecar.
dashboards:
  enabled: false
  # Empty means the release's.
  namespace: ""
  labels:
    grafana_dashboard: "1"
  annotations: {}

# Lets only the metrics port in, and nothing out unless the exporter pushes.
networkPolicy:
  enabled: false
  # Who may scrape. Empty means anyone.
  from: []
