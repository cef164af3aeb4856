{{- if .Values.controller.enabled }}
{{- $c := .Values.controller }}
{{- if not .Values.priorityClassName }}
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: tenure
  {{- include "tenure.commonLabels" $ }}
value: 1000000000
description: Tenure's controller and witnesses, without which a dead node's work does not move.
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tenure-controller
  namespace: {{ quote .Release.Namespace }}
  labels: {{ include "tenure.labelsWith" (list $ "controller" nil) }}
spec:
  replicas: {{ $c.replicas }}
  selector:
    matchLabels: {{- include "tenure.labels" "controller" | nindent 6 }}
  # No two may share a node, so a surge could wait for ever.
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  template:
    metadata:
      labels: {{ include "tenure.labelsWith" (list $ "controller" $c.podLabels) }}
      {{- $annotations := merge (dict) ($c.podAnnotations | default dict) }}
      {{- /* A file that is mounted alone does not follow its ConfigMap, so a change must restart the pods. */}}
      {{- with $c.agents }}{{ $_ := set $annotations "tenure.dev/agents" (toJson . | sha256sum) }}{{ end }}
      {{- with $annotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: tenure
      priorityClassName: {{ .Values.priorityClassName | default "tenure" | quote }}
      {{- include "tenure.network" $c | nindent 6 }}
      nodeSelector: {{ toJson $c.nodeSelector }}
      tolerations: {{ toJson $c.tolerations }}
      affinity:
        {{- with omit ($c.affinity | default dict) "podAntiAffinity" }}{{ toYaml . | nindent 8 }}{{ end }}
        {{- with ($c.affinity).podAntiAffinity }}
        podAntiAffinity: {{ toJson . }}
        {{- else }}
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {{- include "tenure.labels" "controller" | nindent 18 }}
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: topology.kubernetes.io/zone
                labelSelector:
                  matchLabels: {{- include "tenure.labels" "controller" | nindent 20 }}
        {{- end }}
      {{- include "tenure.podSecurity" . | nindent 6 }}
      containers:
        - name: controller
          image: {{ $c.image | default (include "tenure.image" .) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [/tenure, controller]
          args:
            - --max-unhealthy={{ $c.maxUnhealthy }}
            - --witness-namespace={{ .Values.witness.namespace }}
            {{- with without (list (dig "watchdog" "namespace" "" .Values.witness)) "" "tenure-watchdog" }}
            - --watchdog-namespace={{ first . }}
            {{- end }}
            - --metrics-bind-address=:{{ $c.metricsPort }}
            - --health-probe-bind-address=:{{ $c.healthPort }}
            - {{ printf "--image=%s" (include "tenure.image" .) | quote }}
            {{- if .Values.kdump.enabled }}
            - --kdump-bind-address=:{{ .Values.kdump.port }}
            {{- end }}
            {{- with .Values.priorityClassName }}
            - {{ printf "--job-priority-class=%s" . | quote }}
            {{- end }}
            {{- if .Values.leaveUserToPlatform }}
            - --job-any-user
            {{- end }}
            {{- range $c.extraArgs }}
            - {{ quote . }}
            {{- end }}
          {{- with $c.extraEnv }}
          env: {{ toJson . }}
          {{- end }}
          ports:
            - {name: metrics, containerPort: {{ $c.metricsPort }}}
            - {name: health, containerPort: {{ $c.healthPort }}}
            {{- if .Values.kdump.enabled }}
            - {name: kdump, protocol: UDP, containerPort: {{ .Values.kdump.port }}, hostPort: {{ .Values.kdump.port }}}
            {{- end }}
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            timeoutSeconds: 5
          resources: {{ toJson $c.resources }}
          {{- include "tenure.containerSecurity" . | nindent 10 }}
          volumeMounts:
            - {name: scratch, mountPath: /tmp}
            {{- range $name, $_ := $c.agents }}
            - {name: agents, subPath: {{ $name }}, mountPath: /usr/sbin/{{ $name }}, readOnly: true}
            {{- end }}
            {{- range $c.extraVolumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - name: scratch
          emptyDir: {medium: Memory, sizeLimit: 16Mi}
        {{- if $c.agents }}
        - name: agents
          configMap: {name: tenure-agents, defaultMode: 365} # 0555
        {{- end }}
        {{- range $c.extraVolumes }}
        - {{ toJson . }}
        {{- end }}
{{- with $c.agents }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: tenure-agents
  namespace: {{ quote $.Release.Namespace }}
  {{- include "tenure.commonLabels" $ }}
# A script that was saved on Windows would not start.
data:
  {{- range $name, $script := . }}
  {{ $name }}: {{ $script | trimPrefix "\ufeff" | replace "\r\n" "\n" | toJson }}
  {{- end }}
{{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: tenure-controller
  namespace: {{ quote .Release.Namespace }}
  {{- include "tenure.commonLabels" $ }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "tenure.labels" "controller" | nindent 6 }}
{{- end }}
