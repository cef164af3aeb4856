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
