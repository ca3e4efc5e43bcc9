{{- /* RBAC cannot hold a pod to its own node. From 1.30 its token names that node, and these policies can. */}}
{{- $features := .Values.features }}
{{- $values := .Values.admissionPolicy | default dict }}
{{- $isSupported := semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version }}
{{- if and (or $features.nodeCondition $features.podEvents) $isSupported (dig "enabled" true $values) }}
{{- $user := printf "system:serviceaccount:%s:%s" .Release.Namespace (include "amd-exporter.service-account" .) }}
{{- $policies := list }}
{{- if $features.nodeCondition }}{{ $policies = append $policies "node" }}{{ end }}
{{- if $features.podEvents }}{{ $policies = append $policies "events" }}{{ end }}
{{- if and $features.podEvents (dig "checkPods" true $values) }}{{ $policies = append $policies "pods" }}{{ end }}
{{- range $policy := $policies }}
{{- $naming := list $ (print ".own-" $policy) }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "amd-exporter.cluster-wide-metadata" $naming | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConditions:
    - {name: exporter, expression: {{ printf "request.userInfo.username == %q" $user | quote }}}
  variables:
    - name: node
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([''])[0]
  {{- if eq $policy "node" }}
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes/status]}
  validations:
    - expression: object.metadata.name == variables.node
      message: amd-exporter may write only to its own node
    - expression: >-
        object.status.?conditions.orValue([]).filter(each, each.type != 'AmdGpuUnfit')
        == oldObject.status.?conditions.orValue([]).filter(each, each.type != 'AmdGpuUnfit')
        {{- range list "labels" "annotations" "finalizers" "ownerReferences" }}
        && object.metadata.?{{ . }} == oldObject.metadata.?{{ . }}
        {{- end }}
        {{- range list "capacity" "allocatable" "addresses" "daemonEndpoints" "nodeInfo" "images" "volumesInUse" "volumesAttached" }}
        && dyn(object.status).?{{ . }} == dyn(oldObject.status).?{{ . }}
        {{- end }}
      message: amd-exporter may change only the condition AmdGpuUnfit
  {{- else if eq $policy "events" }}
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [events]}
  validations:
    - expression: >-
        variables.node != '' && object.?source.?host == optional.of(variables.node)
        && object.?source.?component == optional.of('amd-exporter')
        && object.involvedObject.?kind == optional.of('Pod')
        && object.metadata.?labels[?'app.kubernetes.io/managed-by'] == optional.of('amd-exporter')
      message: amd-exporter may write only Events on pods, in its own name and that of its own node
  {{- else }}
  # The policy is evaluated for each pod of the Event's namespace. The label keeps other Events from paying for that.
  paramKind: {apiVersion: v1, kind: Pod}
  matchConstraints:
    objectSelector:
      matchLabels: {app.kubernetes.io/managed-by: amd-exporter}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [events]}
  validations:
    - expression: >-
        params.metadata.uid != object.involvedObject.?uid.orValue(params.metadata.uid)
        || params.metadata.name != object.involvedObject.name
        || params.spec.?nodeName == optional.of(variables.node)
      message: amd-exporter may write only to the pods of its own node
  {{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "amd-exporter.cluster-wide-metadata" $naming | nindent 2 }}
spec:
  policyName: {{ include "amd-exporter.cluster-wide-name" $naming }}
  validationActions: [Deny]
  {{- if eq $policy "pods" }}
  paramRef: {selector: {}, parameterNotFoundAction: Allow}
  {{- end }}
{{- end }}
{{- end }}
