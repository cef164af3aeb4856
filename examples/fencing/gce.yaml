# Compute Engine, under the account's workload identity. Make a device and a policy for each zone.
apiVersion: tenure.dev/v1alpha1
kind: FenceDevice
metadata: {name: gce}
spec:
  agent: fence_gce
  parameters: {project: my-project, zone: europe-west1-b}
  plugFrom: {field: providerID, pattern: 'gce://my-project/europe-west1-b/(db-[a-z0-9-]+)'}
---
apiVersion: tenure.dev/v1alpha1
kind: FencePolicy
metadata: {name: gce}
spec:
  nodeSelector: {matchLabels: {node-restriction.kubernetes.io/pool: gce}}
  power:
    - devices: [gce]
  afterRelease: DeleteNode
  attempts: {timeout: 10m} # A forced stop can take minutes.
