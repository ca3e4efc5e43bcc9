{{- if .Values.prometheusRule.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "amd-exporter.selected-metadata" (list . .Values.prometheusRule) | nindent 2 }}
spec:
  {{- include "amd-exporter.rules" . | nindent 2 }}
{{- end }}
