{{- $ofService := .Values.serviceMonitor.enabled }}
{{- if and $ofService .Values.podMonitor.enabled }}
{{- fail "serviceMonitor and podMonitor together would scrape each node twice; turn on one" }}
{{- else if and $ofService (not .Values.service.enabled) }}
{{- fail "serviceMonitor needs service.enabled; or use podMonitor" }}
{{- else if or $ofService .Values.podMonitor.enabled }}
{{- $monitor := ternary .Values.serviceMonitor .Values.podMonitor $ofService }}
apiVersion: monitoring.coreos.com/v1
kind: {{ ternary "ServiceMonitor" "PodMonitor" $ofService }}
metadata:
  {{- include "amd-exporter.selected-metadata" (list . $monitor) | nindent 2 }}
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      {{- include "amd-exporter.selector" . | nindent 6 }}
  {{ ternary "endpoints" "podMetricsEndpoints" $ofService }}:
    {{- include "amd-exporter.endpoint" (list . $monitor) | nindent 4 }}
{{- end }}
