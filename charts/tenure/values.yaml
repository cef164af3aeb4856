# `make images` builds this one, and tenure-agents. For ClusterLabs agents outside Jobs, make that the controller.image.
image:
  repository: tenure
  tag: "" # The default is the chart's appVersion.
  digest: "" # Such as sha256:..., which pins the image whatever its tag points at.
  pullPolicy: IfNotPresent
imagePullSecrets: []

# These labels go on every object and pod of the chart.
commonLabels: {}

# An existing PriorityClass for the controller, its Jobs and the witnesses. If this is empty, the chart makes the class "tenure".
priorityClassName: ""

# Set this on OpenShift, which assigns each pod's user ID itself. Otherwise every pod runs as user 65532.
leaveUserToPlatform: false

# The specs of FenceDevices and FencePolicies, by name. A device's Secret must be made separately.
devices: {}
#  bmc: {agent: ipmi, secretName: bmc-login, nodes: {worker-1: {parameters: {ip: 192.0.2.11}}}}
policies: {}
#  workers: {nodeSelector: {matchLabels: {pool: db}}, power: [{devices: [bmc]}]}

oncall:
  # Those who get the roles tenure-oncall, as in [{kind: Group, name: sre}]. They can switch nodes off.
  subjects: []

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
  # These four place the controller where it can reach the BMCs.
  hostNetwork: false
  nodeSelector: {}
  tolerations: []
  affinity: {} # A podAntiAffinity replaces the chart's own, which keeps the replicas on different nodes.
  podAnnotations: {}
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
  affinity: {}
  podAnnotations: {}
  hostNetwork: false
  # Witnesses ping each other on this UDP port, and probe the kubelets' port. Where either is blocked, fences are only slower.
  peers:
    enabled: true
    port: 7411
  # Lets only witnesses reach a witness. It also lets them reach each other where all else is denied. It limits no egress.
  networkPolicy: false
  # Runs a privileged feeder beside each witness, which arms the node's watchdog if a policy asks for that.
  # Read docs/watchdog.md first: when the whole network fails, every armed node resets.
  watchdog:
    enabled: false
    namespace: tenure-watchdog
    device: /dev/watchdog0
    # Feeders ask each other for permits on this UDP port of their nodes.
    port: 7412
    # Empty means the witnesses' nodeSelector.
    nodeSelector: {}
    # A limit could stall or kill a feeder, and so reset its node.
    resources:
      requests: {cpu: 100m, memory: 48Mi}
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
