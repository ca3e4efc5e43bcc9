{{- if .Values.dashboards.enabled }}
{{- range $path, $_ := .Files.Glob "files/dashboards/*.json" }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- $own := merge (dict "suffix" (print "-" (base $path | trimSuffix ".json"))) $.Values.dashboards }}
  {{- include "amd-exporter.metadata" (list $ $own) | nindent 2 }}
data:
  {{- /* The sidecar puts the files of all ConfigMaps in one folder. */}}
  amd-exporter-{{ base $path }}: {{ include "amd-exporter.with-label-names" (list $ ($.Files.Get $path)) | quote }}
{{- end }}
{{- end }}
