{{- $features := .Values.features }}
{{- $secrets := .Values.secrets }}
{{- $privileged := or $features.amdsmi $features.hsmp $features.counters }}
{{- $uid := include "amd-exporter.uid" . | int }}
{{- $image := printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion | toJson | trimAll "\"") }}
{{- $mounts := include "amd-exporter.mounts" . | fromYamlArray }}
{{- $seLinux := .Values.seLinuxOptions | default (include "amd-exporter.has-scc" . | empty | ternary dict (dict "type" "spc_t")) }}
{{- $is130 := semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version }}
{{- $is131 := semverCompare ">=1.31.0-0" .Capabilities.KubeVersion.Version }}
{{- $annotations := dict "checksum/config" (print (include "amd-exporter.config" .) (toJson .Values.dme.config) | sha256sum) }}
{{- /* AppArmor's default profile refuses to look at processes that are outside it. */}}
{{- $unconfined := and $features.processes (not $privileged) }}
{{- if and $unconfined (not $is130) }}
{{- $_ := set $annotations "container.apparmor.security.beta.kubernetes.io/exporter" "unconfined" }}
{{- end }}
{{- if and .Values.tls (not $secrets.web) }}
{{- fail "tls needs secrets.web, a Secret with web.yml and the certificates" }}
{{- end }}
{{- $surge := dig "rollingUpdate" "maxSurge" 0 (.Values.updateStrategy | default dict) | toString }}
{{- if and .Values.features.healthSocket (not (has $surge (list "0" "0%"))) }}
{{- fail "features.healthSocket needs updateStrategy.rollingUpdate.maxSurge=0, since only one pod on a node can serve the socket" }}
{{- end }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "amd-exporter.metadata" (list . dict) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "amd-exporter.selector" . | nindent 6 }}
  updateStrategy:
    {{- toYaml .Values.updateStrategy | nindent 4 }}
  template:
    metadata:
      labels:
        {{- merge (include "amd-exporter.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations:
        {{- merge $annotations .Values.podAnnotations | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ include "amd-exporter.service-account" . | quote }}
      automountServiceAccountToken: {{ not (empty (include "amd-exporter.uses-api" .)) }}
      tolerations:
        {{- include "amd-exporter.tolerations" . | nindent 8 }}
      enableServiceLinks: false
      terminationGracePeriodSeconds: 10
      {{- range $key := list "imagePullSecrets" "nodeSelector" "affinity" "priorityClassName" }}
      {{- with index $.Values $key }}
      {{- dict $key . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      {{- if and $uid (include "amd-exporter.state-path" .) }}
      {{- /* The kubelet makes a host's folder for root. If this fails, the exporter serves without history and says so. */}}
      initContainers:
        - name: own-state
          image: {{ $image | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [sh, -c, "chown {{ $uid }}:65534 /state || true"]
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            readOnlyRootFilesystem: true
            runAsNonRoot: false
            runAsUser: 0
            allowPrivilegeEscalation: false
            seccompProfile: {type: RuntimeDefault}
            capabilities: {drop: [ALL], add: [CHOWN]}
            {{- with $seLinux }}
            seLinuxOptions: {{ toJson . }}
            {{- end }}
          volumeMounts:
            - {name: state, mountPath: /state}
      {{- end }}
      containers:
        - name: exporter
          image: {{ $image | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - --web.listen-address=:{{ include "amd-exporter.port" . }}
            {{- if .Values.dme.enabled }}
            - --dme.config=/etc/amd-exporter/config/dme.json
            {{- end }}
            {{- if $secrets.web }}
            - --web.config.file=/etc/amd-exporter/web/web.yml
            {{- end }}
            {{- if $secrets.otlpCa }}
            - --otlp.ca-file=/etc/amd-exporter/otlp-ca/ca.crt
            {{- end }}
            {{- if $secrets.otlpClient }}
            - --otlp.cert-file=/etc/amd-exporter/otlp-client/tls.crt
            - --otlp.key-file=/etc/amd-exporter/otlp-client/tls.key
            {{- end }}
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            {{- with $secrets.otlpHeaders }}
            - name: AMD_EXPORTER_OTLP_HEADERS
              valueFrom: {secretKeyRef: {name: {{ . | quote }}, key: headers}}
            {{- end }}
            - {name: STATE_DIRECTORY, value: /var/lib/amd-exporter}
            {{- /* Variables rather than flags, so that commands run by `kubectl exec` have them too. */}}
            - {name: AMD_EXPORTER_CONFIG_FILE, value: /etc/amd-exporter/config/config.toml}
            {{- if not (.Values.config).demo }}
            - {name: AMD_EXPORTER_PATH_ROOTFS, value: /host}
            {{- end }}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: metrics, containerPort: {{ include "amd-exporter.port" . }}}
          {{- range $probe, $path := dict "livenessProbe" "/-/healthy" "readinessProbe" "/-/ready" }}
          {{ $probe }}:
            httpGet: {path: {{ $path }}, port: metrics, scheme: {{ ternary "HTTPS" "HTTP" $.Values.tls }}}
            timeoutSeconds: 5
          {{- end }}
          resources:
            {{- ternary .Values.resourcesWithCounters .Values.resources $features.counters | toYaml | nindent 12 }}
          securityContext:
            readOnlyRootFilesystem: true
            runAsNonRoot: {{ ne $uid 0 }}
            runAsUser: {{ $uid }}
            runAsGroup: 65534
            {{- with $seLinux }}
            seLinuxOptions: {{ toJson . }}
            {{- end }}
            {{- if $privileged }}
            privileged: true
            {{- else }}
            allowPrivilegeEscalation: false
            seccompProfile: {type: RuntimeDefault}
            capabilities:
              drop: [ALL]
              {{- with concat ($features.processes | default false | ternary (list "SYS_PTRACE" "DAC_READ_SEARCH") list) ($features.events | default false | ternary (list "SYSLOG") list) }}
              add: {{ toJson . }}
              {{- end }}
            {{- end }}
            {{- if and $unconfined $is130 }}
            appArmorProfile: {type: Unconfined}
            {{- end }}
          {{- if $features.counters }}
          {{- /* A container gets only the devices that exist when it starts, and ROCm looks nowhere else for this one. */}}
          lifecycle:
            postStart: {exec: {command: [ln, -sf, /host/dev/kfd, /dev/kfd]}}
          {{- end }}
          volumeMounts:
            {{- range $mounts }}
            - {name: {{ .name }}, mountPath: {{ .path }}, readOnly: {{ not .writable }}{{ if and $is131 .source.hostPath (not .writable) }}, recursiveReadOnly: IfPossible{{ end }}}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        {{- range $mounts }}
        - {{ merge (dict "name" .name) .source | toJson }}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
