# Azure virtual machines outside a scale set, under a service principal.
# The agent needs python3-azure, which you must add to the agents image.
apiVersion: v1
kind: Secret
metadata: {name: azure-login, namespace: tenure-system}
stringData: {password: CHANGE-ME}
---
apiVersion: tenure.dev/v1alpha1
kind: FenceDevice
metadata: {name: azure}
spec:
  agent: fence_azure_arm
  parameters: {resourceGroup: kubernetes, tenantId: TENANT-ID, subscriptionId: SUBSCRIPTION-ID, username: APPLICATION-ID}
  secretName: azure-login
  plugFrom: {field: providerID, pattern: 'azure:///subscriptions/[^/]+/resourceGroups/kubernetes/providers/Microsoft\.Compute/virtualMachines/(db-[a-z0-9-]+)'}
---
apiVersion: tenure.dev/v1alpha1
kind: FencePolicy
metadata: {name: azure}
spec:
  nodeSelector: {matchLabels: {node-restriction.kubernetes.io/pool: azure}}
  power:
    - devices: [azure]
  afterRelease: DeleteNode
  attempts: {timeout: 10m} # A forced stop can take minutes.
