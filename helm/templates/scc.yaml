{{- if include "amd-exporter.has-scc" . }}
{{- $features := .Values.features }}
{{- $privileged := or $features.amdsmi $features.hsmp $features.counters }}
{{- $capabilities := list "CHOWN" }}
{{- if $features.processes }}{{ $capabilities = concat $capabilities (list "SYS_PTRACE" "DAC_READ_SEARCH") }}{{ end }}
{{- if $features.events }}{{ $capabilities = append $capabilities "SYSLOG" }}{{ end }}
apiVersion: security.openshift.io/v1
kind: SecurityContextConstraints
metadata:
  {{- include "amd-exporter.cluster-wide-metadata" (list . "") | nindent 2 }}
users:
  - system:serviceaccount:{{ .Release.Namespace }}:{{ include "amd-exporter.service-account" . }}
allowPrivilegedContainer: {{ $privileged }}
allowPrivilegeEscalation: {{ $privileged }}
allowedCapabilities: {{ toJson $capabilities }}
allowHostDirVolumePlugin: true
allowHostIPC: false
allowHostNetwork: false
allowHostPID: false
allowHostPorts: false
readOnlyRootFilesystem: true
runAsUser: {type: RunAsAny}
seLinuxContext: {type: RunAsAny}
fsGroup: {type: RunAsAny}
supplementalGroups: {type: RunAsAny}
seccompProfiles: [{{ ternary "'*'" "runtime/default" $privileged }}]
volumes: [configMap, downwardAPI, emptyDir, hostPath, projected, secret]
{{- end }}
