{{- $w := .Values.witness }}
{{- /* An upgrade with --reuse-values lacks the values that its old chart did not have. */}}
{{- if and .Values.controller.enabled (dig "watchdog" "enabled" false $w) }}
{{- $d := $w.watchdog }}
{{- $namespace := $d.namespace | default "tenure-watchdog" }}
{{- if has $namespace (list .Release.Namespace $w.namespace) }}
{{- fail "witness.watchdog.namespace is the release's or the witnesses' own: name another, since it allows privileged pods" }}
{{- end }}
# A feeder can disarm its watchdog only through the API server. If it lost its rights before it had stopped, its node
# would reset. So these four objects outlast an uninstall.
apiVersion: v1
kind: Namespace
metadata:
  name: {{ quote $namespace }}
  annotations: {helm.sh/resource-policy: keep}
  labels:
    pod-security.kubernetes.io/enforce: privileged
    {{- with omit (.Values.commonLabels | default dict) "pod-security.kubernetes.io/enforce" }}{{ toYaml . | nindent 4 }}{{ end }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: tenure-watchdog
  namespace: {{ quote $namespace }}
  annotations: {helm.sh/resource-policy: keep}
  {{- include "tenure.commonLabels" $ }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: tenure-watchdog
  namespace: {{ quote $namespace }}
  annotations: {helm.sh/resource-policy: keep}
  {{- include "tenure.commonLabels" $ }}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, watch, create, update, delete]}
---
{{ include "tenure.binding" (dict "root" $ "name" "tenure-watchdog" "namespace" $namespace "accountNamespace" $namespace "keep" true) }}
---
# The controller puts orders and marks on the feeders' Leases, and deletes the Leases of nodes that are gone.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: tenure
  namespace: {{ quote $namespace }}
  {{- include "tenure.commonLabels" $ }}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [patch, delete]}
---
{{ include "tenure.binding" (dict "root" $ "name" "tenure" "namespace" $namespace "accountNamespace" .Release.Namespace) }}
---
{{ include "tenure.ownLeaseOnly" (dict "root" $ "name" "tenure-watchdog" "namespace" $namespace "who" "feeder" "annotation" "tenure.dev/watchdog-orders" "what" "orders") }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: tenure-watchdog
  namespace: {{ quote $namespace }}
  labels: {{ include "tenure.labelsWith" (list $ "watchdog" nil) }}
spec:
  selector:
    matchLabels: {{- include "tenure.labels" "watchdog" | nindent 6 }}
  # A new feeder needs a few seconds to arm, and its node is unprotected until then.
  minReadySeconds: 5
  updateStrategy:
    rollingUpdate: {maxUnavailable: 10%}
  template:
    metadata:
      labels: {{ include "tenure.labelsWith" (list $ "watchdog" nil) }}
      {{- with $w.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: tenure-watchdog
      # The kubelet evicts no pod of this class.
      priorityClassName: system-node-critical
      # In the pods' network, a fault of the network add-on would reset every node.
      hostNetwork: true
      nodeSelector: {{ toJson (merge (dict "kubernetes.io/os" "linux") ($d.nodeSelector | default $w.nodeSelector)) }}
      tolerations: [{operator: Exists}]
      {{- with $w.affinity }}
      affinity: {{ toJson . }}
      {{- end }}
      # A feeder that is told to stop during an outage of the API server goes on feeding, and must not be killed.
      terminationGracePeriodSeconds: 86400
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets: {{ toJson . }}
      {{- end }}
      containers:
        - name: feeder
          image: {{ include "tenure.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [/tenure, watchdog]
          args:
            - --node=$(NODE_NAME)
            - --namespace={{ $namespace }}
            - --peer-bind-address=[$(HOST_IP)]:{{ $d.port | default 7412 }}
            - {{ printf "--device=%s" ($d.device | default "/dev/watchdog0") | quote }}
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            - name: HOST_IP
              valueFrom: {fieldRef: {fieldPath: status.hostIP}}
          resources: {{ toJson ($d.resources | default (dict "requests" (dict "cpu" "100m" "memory" "48Mi"))) }}
          securityContext: {privileged: true, runAsUser: 0, readOnlyRootFilesystem: true}
          # The kubelet would otherwise mount this file into the host's /dev.
          terminationMessagePath: /termination-log
          volumeMounts:
            - {name: dev, mountPath: /dev}
      # With the host's own /dev, a device is found as soon as its driver is loaded.
      volumes:
        - name: dev
          hostPath: {path: /dev, type: Directory}
{{- end }}
