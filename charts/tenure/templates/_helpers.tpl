{{/* Names are fixed, because a cluster has one Tenure. */}}

{{- define "tenure.labels" -}}
app.kubernetes.io/name: tenure
app.kubernetes.io/component: {{ . }}
{{- end }}

{{/* Takes the root, a component, and further labels. No value can replace a label that selects the pods. */}}
{{- define "tenure.labelsWith" -}}
{{ toJson (merge (include "tenure.labels" (index . 1) | fromYaml) (index . 2 | default dict) ((first .).Values.commonLabels | default dict)) }}
{{- end }}

{{/* The labels of an object that has none of its own. */}}
{{- define "tenure.commonLabels" -}}
{{- with .Values.commonLabels }}
  labels: {{ toJson . }}
{{- end }}
{{- end }}

{{- define "tenure.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}{{ with .Values.image.digest }}@{{ . }}{{ end }}
{{- end }}

{{- define "tenure.network" -}}
hostNetwork: {{ .hostNetwork }}
{{- if .hostNetwork }}
dnsPolicy: ClusterFirstWithHostNet
{{- end }}
{{- end }}

{{/*
YAML may respell a bare value: 010 becomes 8, and "no" becomes false. So only the parameters that match the first pattern
may be bare numbers, and those that match the second may not be bare booleans.
*/}}
{{- define "tenure.numericParameters" -}}
^(--)?(ipport|udpport|cipher|delay|lanplus|ssl|ssh|notls|quiet|verbose|inet[46].only|port.as.ip|ssl.(in)?secure|snmp.version|verbose.level|retry.on|.*(timeout|wait|sleep))$
{{- end }}
{{- define "tenure.textParameters" -}}
(?i)pass|secret|token|community|key|^(--)?(ip|ipaddr|plug|port|uuid|username|login|switch|managed|region|zone|project)$
{{- end }}

{{- define "tenure.podSecurity" -}}
securityContext:
  runAsNonRoot: true
  {{- if not .Values.leaveUserToPlatform }}
  runAsUser: 65532
  runAsGroup: 65532
  {{- end }}
  seccompProfile: {type: RuntimeDefault}
{{- with .Values.imagePullSecrets }}
imagePullSecrets: {{ toJson . }}
{{- end }}
{{- end }}

{{- define "tenure.containerSecurity" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* Binds a role to the account of the same name. Without a namespace, it is a ClusterRole. */}}
{{- define "tenure.binding" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ if not .namespace }}Cluster{{ end }}RoleBinding
metadata:
  name: {{ .name }}
  {{- with .namespace }}
  namespace: {{ quote . }}
  {{- end }}
  {{- if .keep }}
  annotations: {helm.sh/resource-policy: keep}
  {{- end }}
  {{- include "tenure.commonLabels" .root }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ if not .namespace }}Cluster{{ end }}Role, name: {{ .name }}}
subjects:
  - {kind: ServiceAccount, name: {{ .name }}, namespace: {{ quote .accountNamespace }}}
{{- end }}

{{/* Keeps the account of this name to its own node's Lease, and from the annotation that the controller sets there. */}}
{{- define "tenure.ownLeaseOnly" -}}
# Without this, one broken or hostile node could speak for the others, or fall silent in their name.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ .name }}
  {{- include "tenure.commonLabels" .root }}
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: {{ quote .namespace }}}
    resourceRules:
      - {apiGroups: [coordination.k8s.io], apiVersions: ["*"], resources: [leases], operations: [CREATE, UPDATE, DELETE]}
  matchConditions:
    - name: by-a-{{ .who }}
      expression: request.userInfo.username == 'system:serviceaccount:' + request.namespace + ':{{ .name }}'
  validations:
    - expression: >-
        has(request.userInfo.extra) && 'authentication.kubernetes.io/node-name' in request.userInfo.extra &&
        request.name in request.userInfo.extra['authentication.kubernetes.io/node-name']
      reason: Forbidden
      message: a {{ .who }} may write only the Lease that is named after the node in its pod's token
    - expression: >-
        request.operation == 'DELETE' ||
        object.metadata.?annotations[?'{{ .annotation }}'].orValue('') ==
        (oldObject == null ? '' : oldObject.metadata.?annotations[?'{{ .annotation }}'].orValue(''))
      reason: Forbidden
      message: only the controller may choose a {{ .who }}'s {{ .what }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ .name }}
  {{- include "tenure.commonLabels" .root }}
spec:
  policyName: {{ .name }}
  validationActions: [Deny]
{{- end }}
