{{- if and .Values.controller.enabled .Values.flowControl }}
{{- $parts := dict "tenure" .Release.Namespace }}
{{- if .Values.witness.enabled }}{{ $_ := set $parts "tenure-witness" .Values.witness.namespace }}{{ end }}
{{- if dig "watchdog" "enabled" false .Values.witness }}
{{- $_ := set $parts "tenure-watchdog" (.Values.witness.watchdog.namespace | default "tenure-watchdog") }}
{{- end }}
{{- range $account, $namespace := $parts }}
---
# A level for each part, so that neither starves the other.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata:
  name: {{ $account }}
  {{- include "tenure.commonLabels" $ }}
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: 20
    lendablePercent: 0
    limitResponse:
      type: Queue
      queuing: {queues: 16, handSize: 4, queueLengthLimit: 100}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: {{ $account }}
  {{- include "tenure.commonLabels" $ }}
spec:
  matchingPrecedence: 450
  priorityLevelConfiguration: {name: {{ $account }}}
  distinguisherMethod: {type: ByNamespace}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {name: {{ $account }}, namespace: {{ quote $namespace }}}
      resourceRules:
        - {verbs: ["*"], apiGroups: ["*"], resources: ["*"], namespaces: ["*"], clusterScope: true}
{{- end }}
{{- end }}
