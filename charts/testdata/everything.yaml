createNamespace: true
imagePullSecrets: [{name: pull}]
kdump: {enabled: true}
monitoring: {serviceMonitor: true, alerts: true, dashboard: true, labels: {release: prometheus}}
jobs:
  serviceAccountAnnotations: {eks.amazonaws.com/role-arn: role}
controller:
  serviceAccountAnnotations: {eks.amazonaws.com/role-arn: role}
  podLabels: {azure.workload.identity/use: "true"}
  extraArgs: [--keep-records=10]
  extraEnv: [{name: AWS_REGION, value: eu-west-1}]
  extraVolumes: [{name: key, secret: {secretName: key}}]
  extraVolumeMounts: [{name: key, mountPath: /key}]
  podAnnotations: {example.com/scrape: "true"}
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms: [{matchExpressions: [{key: bmc-network, operator: Exists}]}]
witness:
  hostNetwork: true
  peers: {port: 7500}
  watchdog: {enabled: true, namespace: dogs, device: /dev/watchdog1, port: 7501}
  networkPolicy: true
  podAnnotations: {example.com/scrape: "false"}
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms: [{matchExpressions: [{key: virtual, operator: DoesNotExist}]}]
image: {digest: "sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"}
commonLabels: {team: platform}
priorityClassName: system-cluster-critical
leaveUserToPlatform: true
oncall: {subjects: [{kind: Group, name: sre}]}
