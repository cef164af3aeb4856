# EC2, under the account's workload identity: set controller.serviceAccountAnnotations in the chart.
# The role needs ec2:DescribeInstances, StopInstances and StartInstances. The agent also needs the instance metadata service.
apiVersion: tenure.dev/v1alpha1
kind: FenceDevice
metadata: {name: aws}
spec:
  agent: fence_aws
  parameters: {region: eu-west-1}
  plugFrom: {field: providerID, pattern: 'aws:///eu-west-1[a-z]/(i-[0-9a-f]+)'}
---
apiVersion: tenure.dev/v1alpha1
kind: FencePolicy
metadata: {name: aws}
spec:
  nodeSelector: {matchLabels: {node-restriction.kubernetes.io/pool: aws}}
  power:
    - devices: [aws]
  afterRelease: DeleteNode
  attempts: {timeout: 10m} # A forced stop can take minutes.
