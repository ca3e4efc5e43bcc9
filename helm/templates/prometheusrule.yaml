{{- if .Values.prometheusRule.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "amd-exporter.metadata" (list . .Values.prometheusRule) | nindent 2 }}
spec:
  {{- .Files.Get "files/rules.yml" | required "the chart lacks files/rules.yml" | nindent 2 }}
{{- end }}
