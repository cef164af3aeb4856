{{- if and .Values.controller.enabled .Values.witness.enabled }}
{{- $w := .Values.witness }}
{{- /* An upgrade with --reuse-values lacks the values that its old chart did not have. */}}
{{- $peers := dig "peers" "enabled" true $w }}
{{- $port := dig "peers" "port" 7411 $w }}
{{- if eq $w.namespace .Release.Namespace }}
{{- fail "witness.namespace is the release's own, whose Leases every node could then reach: name another" }}
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: tenure-witness
  namespace: {{ quote $w.namespace }}
  {{- include "tenure.commonLabels" $ }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: tenure-witness
  namespace: {{ quote $w.namespace }}
  {{- include "tenure.commonLabels" $ }}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update, delete]}
---
{{ include "tenure.binding" (dict "root" $ "name" "tenure-witness" "namespace" $w.namespace "accountNamespace" $w.namespace) }}
---
{{ include "tenure.ownLeaseOnly" (dict "root" $ "name" "tenure-witness" "namespace" $w.namespace "who" "witness" "annotation" "tenure.dev/cell" "what" "cell") }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: tenure-witness
  namespace: {{ quote $w.namespace }}
  labels: {{ include "tenure.labelsWith" (list $ "witness" nil) }}
spec:
  selector:
    matchLabels: {{- include "tenure.labels" "witness" | nindent 6 }}
  updateStrategy:
    rollingUpdate: {maxUnavailable: 10%}
  template:
    metadata:
      labels: {{ include "tenure.labelsWith" (list $ "witness" nil) }}
      {{- with $w.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: tenure-witness
      priorityClassName: {{ .Values.priorityClassName | default "tenure" | quote }}
      {{- include "tenure.network" $w | nindent 6 }}
      nodeSelector: {{ toJson (merge (dict "kubernetes.io/os" "linux") $w.nodeSelector) }}
      tolerations: {{ toJson $w.tolerations }}
      {{- with $w.affinity }}
      affinity: {{ toJson . }}
      {{- end }}
      terminationGracePeriodSeconds: 10
      {{- include "tenure.podSecurity" . | nindent 6 }}
      containers:
        - name: witness
          image: {{ include "tenure.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [/tenure, witness]
          args:
            - --node=$(NODE_NAME)
            - --namespace={{ $w.namespace }}
            - --peer-bind-address={{ ternary (printf "[$(POD_IP)]:%v" $port) "0" $peers }}
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
          resources: {{ toJson $w.resources }}
          {{- include "tenure.containerSecurity" . | nindent 10 }}
{{- if $w.networkPolicy }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: tenure-witness
  namespace: {{ quote $w.namespace }}
  {{- include "tenure.commonLabels" $ }}
spec:
  podSelector:
    matchLabels: {{- include "tenure.labels" "witness" | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {{- include "tenure.labels" "witness" | nindent 14 }}
      ports:
        - {protocol: UDP, port: {{ $port }}}
  # The addresses and ports of the API server and the kubelets differ between clusters, and a wrong guess would silence
  # every witness.
  egress:
    - {}
{{- end }}
{{- end }}
