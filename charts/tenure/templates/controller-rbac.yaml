{{- if .Values.controller.enabled }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: tenure
  namespace: {{ quote .Release.Namespace }}
  annotations: {{ toJson .Values.controller.serviceAccountAnnotations }}
  {{- include "tenure.commonLabels" $ }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tenure
  {{- include "tenure.commonLabels" $ }}
rules:
  - {apiGroups: [tenure.dev], resources: [fencedevices, fencepolicies], verbs: [get, list, watch]}
  - {apiGroups: [tenure.dev], resources: [nodefences], verbs: [list, watch, create, patch, delete]}
  - {apiGroups: [tenure.dev], resources: [fencedevices/status, fencepolicies/status, nodefences/status, evacuations/status], verbs: [update]}
  - {apiGroups: [tenure.dev], resources: [evacuations], verbs: [list, watch, delete]}
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch, patch, delete]}
  - {apiGroups: [""], resources: [pods], verbs: [list, delete]}
  # A Job replaces a pod only once it is marked as failed.
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  - {apiGroups: [""], resources: [persistentvolumeclaims, persistentvolumes], verbs: [get]}
  - {apiGroups: [storage.k8s.io], resources: [volumeattachments], verbs: [list]}
  # One watch has to bring the kubelets' Leases, the witnesses' and the controller's own probe.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, list, watch]}
  - {apiGroups: ["", events.k8s.io], resources: [events], verbs: [create, patch]}
---
{{ include "tenure.binding" (dict "root" $ "name" "tenure" "accountNamespace" .Release.Namespace) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: tenure
  namespace: {{ quote .Release.Namespace }}
  {{- include "tenure.commonLabels" $ }}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [tenure-controller, tenure-probe], verbs: [update, patch]}
  - {apiGroups: [batch], resources: [jobs], verbs: [get, watch, create, delete]}
  - {apiGroups: [""], resources: [pods], verbs: [watch]}
  - {apiGroups: [""], resources: [secrets], verbs: [list, watch]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [tenure-pause], verbs: [get, list, watch]}
---
{{ include "tenure.binding" (dict "root" $ "name" "tenure" "namespace" .Release.Namespace "accountNamespace" .Release.Namespace) }}
{{- if .Values.witness.enabled }}
---
# The controller puts each witness's cell on its Lease, and deletes the Leases of nodes that are gone.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: tenure
  namespace: {{ quote .Values.witness.namespace }}
  {{- include "tenure.commonLabels" $ }}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [patch, delete]}
---
{{ include "tenure.binding" (dict "root" $ "name" "tenure" "namespace" .Values.witness.namespace "accountNamespace" .Release.Namespace) }}
{{- end }}
{{- end }}
