{{/* files/rules.yml with the values of prometheusRule. The top of that file explains the comments that are read here. */}}
{{- define "amd-exporter.rules" -}}
{{- $alerts := .Values.prometheusRule.alerts | default dict }}
{{- $spec := include "amd-exporter.rules-text" . | fromYaml }}
{{- range $group := $spec.groups }}
  {{- $kept := list }}
  {{- range $rule := $group.rules }}
    {{- $own := get $alerts ($rule.alert | default "") | default dict }}
    {{- if dig "enabled" true $own }}
      {{- $kept = append $kept $rule }}
      {{- if $rule.alert }}
        {{- $common := deepCopy ($.Values.prometheusRule.alertLabels | default dict) }}
        {{- $labels := $own.labels | default dict }}
        {{- /* The first `by` names the labels that tell one GPU's or job's alert from another's. */}}
        {{- range regexFindAll `\w+` (regexFind `by \(.*?\)` $rule.expr) -1 | rest | concat (list "alertname" "alertstate") }}
          {{- if hasKey $labels . }}
            {{- fail (printf "prometheusRule: %s sets the label %s itself; choose another name" $rule.alert .) }}
          {{- end }}
          {{- $_ := unset $common . }}
        {{- end }}
        {{- $labels = mergeOverwrite $common $labels }}
        {{- $_ := mergeOverwrite $rule (pick $own "for" "annotations") (dict "labels" $labels) }}
      {{- end }}
    {{- end }}
  {{- end }}
  {{- $_ := set $group "rules" $kept }}
{{- end }}
{{- toYaml $spec }}
{{- end }}

{{/* The file's text with the changes to its expressions. Only checked names and numbers are written into it. */}}
{{- define "amd-exporter.rules-text" -}}
{{- $text := .Files.Get "files/rules.yml" | required "the chart lacks files/rules.yml" }}
{{- $waits := dict }}
{{- range (fromYaml $text).groups }}
  {{- range .rules }}
    {{- if .alert }}{{ $_ := set $waits .alert (.for | default "0s") }}{{ end }}
  {{- end }}
{{- end }}
{{- range $alert, $own := .Values.prometheusRule.alerts }}
  {{- if not (hasKey $waits $alert) }}
    {{- fail (printf "prometheusRule.alerts has no alert %q. The alerts are: %s" $alert (keys $waits | sortAlpha | join ", ")) }}
  {{- end }}

  {{- $prefix := printf " # %s." $alert }}
  {{- $names := list }}
  {{- range regexFindAll (printf `\d%s\w+` (regexQuoteMeta $prefix)) $text -1 }}
    {{- $names = append $names (splitList "." . | last) | uniq | sortAlpha }}
  {{- end }}
  {{- range $name, $value := $own.thresholds }}
    {{- if not (has $name $names) }}
      {{- fail (printf "%s has no threshold %q. Its thresholds are: %s" $alert $name (join ", " $names | default "none")) }}
    {{- end }}
    {{- $text = regexReplaceAll (printf `[\d.e]+(%s%s\n)` (regexQuoteMeta $prefix) $name) $text (print $value "${1}") }}
  {{- end }}

  {{- $wait := include "amd-exporter.seconds" ($own.for | default "0s") | int }}
  {{- with regexFind (printf `%sfor is at most \w+` (regexQuoteMeta $prefix)) $text }}
    {{- if gt $wait (splitList " " . | last | include "amd-exporter.seconds" | int) }}
      {{- fail (printf "%s, since the condition of that alert ends by itself" (trimPrefix " # " .)) }}
    {{- end }}
  {{- end }}

  {{- /* An alert that is off or late must not keep others quiet, so it holds them back only while it fires. */}}
  {{- if or (not (dig "enabled" true $own)) (gt $wait (get $waits $alert | include "amd-exporter.seconds" | int)) }}
    {{- $firing := `ALERTS{alertname=~"${3}", alertstate="firing"` }}
    {{- $hold := printf `${1} (${2} and on (cluster, instance, pci_address) %s} or ${2} and on (cluster, instance) %s, pci_address=""})` $firing $firing }}
    {{- $text = regexReplaceAll (printf `(unless on \(.*?\)) (.*) # held back by (.*\b%s\b.*)` $alert) $text $hold }}
  {{- end }}
{{- end }}
{{- include "amd-exporter.with-label-names" (list . $text) }}
{{- end }}

{{/* Takes the root context, and the text of rules or of a dashboard. A word that follows another word is prose, and stays. */}}
{{- define "amd-exporter.with-label-names" -}}
{{- $text := index . 1 }}
{{- $names := (index . 0).Values.labelNames | default dict }}
{{- if eq (get $names "namespace") "exported_namespace" }}
  {{- /* The queries that warn of this label must find nothing, now that it is expected. */}}
  {{- $text = replace "exported_namespace" "exported_exported_namespace" $text }}
{{- end }}
{{- range $usual, $name := $names }}
  {{- $text = regexReplaceAll (printf `([^\w ]|\W )%s\b` $usual) $text (print "${1}" $name) }}
{{- end }}
{{- $text }}
{{- end }}

{{/* Takes a duration such as 1d or 1h30m. Go's durations have no days. */}}
{{- define "amd-exporter.seconds" -}}
{{- $days := regexFind `^\d+d` . }}
{{- $rest := trimPrefix $days . | default "0s" -}}
{{ mustToDate "2006-01-02Z07" "1970-01-01Z" | mustDateModify $rest | unixEpoch | add (trimSuffix "d" $days | atoi | mul 86400) }}
{{- end }}
