# `make images` builds this one, and tenure-agents. For ClusterLabs agents outside Jobs, make that the controller.image.
image:
  repository: tenure
  tag: "" # The default is the chart's appVersion.
  pullPolicy: IfNotPresent
imagePullSecrets: []

# For `helm template`. With `helm install`, use --create-namespace.
createNamespace: false

# Give the heartbeats and the controller a share of the API server that other clients cannot use up. Kubernetes 1.29 or later.
flowControl: true

# An admission policy and a role, for Kubernetes 1.30 or later. It needs no pod, so it can be installed with controller.enabled=false.
evacuation:
  enabled: true

controller:
  enabled: true
  replicas: 2
  image: "" # A whole reference, in place of the one above.
  maxUnhealthy: 33%
  extraArgs: []
  # These three place the controller where it can reach the BMCs.
  hostNetwork: false
  nodeSelector: {}
  tolerations: []
  metricsPort: 8080
  healthPort: 8081
  resources:
    requests: {cpu: 100m, memory: 128Mi}
  # Your own agents, by name, as in --set-file controller.agents.fence_relay=./fence_relay
  agents: {}
  # These give the agents a workload identity, or files such as an SSH key.
  serviceAccountAnnotations: {}
  podLabels: {}
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []

# For devices with a job. Their account, tenure-agent, can only read.
jobs:
  serviceAccountAnnotations: {}

# Every replica listens on this UDP port of its node, which keeps a notice's source address. The namespace must allow host ports.
kdump:
  enabled: false
  port: 7410

# Its admission policy needs the node's name in a pod's token: Kubernetes 1.30 or later.
witness:
  enabled: true
  namespace: tenure-witness
  nodeSelector: {}
  # A witness that is evicted, or that its node's network add-on cuts off, speaks for nobody.
  tolerations:
    - operator: Exists
  hostNetwork: false
  # A CPU limit would delay heartbeats.
  resources:
    requests: {cpu: 10m, memory: 48Mi}

monitoring:
  # These two need the Prometheus Operator's resources.
  serviceMonitor: false
  alerts: false
  # A ConfigMap with the label that Grafana's sidecar looks for.
  dashboard: false
  # For all three, where they are selected by a label.
  labels: {}
