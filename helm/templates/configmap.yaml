apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "amd-exporter.metadata" (list . dict) | nindent 2 }}
data:
  config.toml: |
    {{- include "amd-exporter.config" . | nindent 4 }}
  {{- if .Values.dme.enabled }}
  dme.json: {{ toJson .Values.dme.config | toJson }}
  {{- end }}
