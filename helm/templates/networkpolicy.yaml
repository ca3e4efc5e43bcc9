{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "amd-exporter.metadata" (list . dict) | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "amd-exporter.selector" . | nindent 6 }}
  {{- $pushes := dig "otlp" "endpoint" "" (.Values.config | default dict) }}
  {{- range .Values.extraEnv }}
  {{- $pushes = or $pushes (regexMatch "OTLP_(METRICS_)?ENDPOINT$" .name) }}
  {{- end }}
  policyTypes: [Ingress{{ if not (or $pushes (include "amd-exporter.uses-api" .)) }}, Egress{{ end }}]
  ingress:
    - ports: [{port: metrics}]
      {{- with .Values.networkPolicy.from }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
{{- end }}
