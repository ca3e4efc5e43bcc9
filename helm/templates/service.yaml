{{- if .Values.service.enabled }}
apiVersion: v1
kind: Service
metadata:
  {{- include "amd-exporter.metadata" (list . .Values.service) | nindent 2 }}
spec:
  {{- /* Each pod tells of its own node, so there is nothing to balance. */}}
  clusterIP: None
  selector:
    {{- include "amd-exporter.selector" . | nindent 4 }}
  ports:
    - {name: metrics, port: {{ include "amd-exporter.port" . }}, targetPort: metrics}
{{- end }}
