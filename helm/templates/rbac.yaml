{{- if include "amd-exporter.uses-api" . }}
{{- $features := .Values.features }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "amd-exporter.cluster-wide-metadata" (list . "") | nindent 2 }}
rules:
  {{- if or $features.podInfo $features.podEvents }}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  {{- end }}
  {{- if $features.nodeCondition }}
  - {apiGroups: [""], resources: [nodes/status], verbs: [get, patch]}
  {{- end }}
  {{- if $features.podEvents }}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "amd-exporter.cluster-wide-metadata" (list . "") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ include "amd-exporter.cluster-wide-name" (list . "") }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "amd-exporter.service-account" . | quote }}, namespace: {{ .Release.Namespace | quote }}}
{{- end }}
