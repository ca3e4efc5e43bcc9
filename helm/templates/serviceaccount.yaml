{{- $account := .Values.serviceAccount | default dict }}
{{- if dig "create" true $account }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- $metadata := include "amd-exporter.metadata" (list . $account) | fromYaml }}
  {{- set $metadata "name" (include "amd-exporter.service-account" .) | toYaml | nindent 2 }}
automountServiceAccountToken: false
{{- else if and (not $account.name) (or (include "amd-exporter.uses-api" .) (include "amd-exporter.has-scc" .)) }}
{{- fail "give serviceAccount.name, or every pod of the namespace's default account would get the exporter's rights" }}
{{- end }}
