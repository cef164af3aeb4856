# OpenStack. The agent needs python3-novaclient, which you must add to the agents image.
apiVersion: v1
kind: Secret
metadata: {name: openstack-login, namespace: tenure-system}
stringData: {password: CHANGE-ME}
---
apiVersion: tenure.dev/v1alpha1
kind: FenceDevice
metadata: {name: openstack}
spec:
  agent: fence_openstack
  parameters: {auth_url: "https://keystone.example.com/v3", username: fence, project_name: kubernetes}
  secretName: openstack-login
  plugFrom: {field: providerID, pattern: 'openstack:///([0-9a-f-]{36})'}
---
apiVersion: tenure.dev/v1alpha1
kind: FencePolicy
metadata: {name: openstack}
spec:
  nodeSelector: {matchLabels: {node-restriction.kubernetes.io/pool: openstack}}
  power:
    - devices: [openstack]
  afterRelease: DeleteNode
  attempts: {timeout: 10m} # A forced stop can take minutes.
