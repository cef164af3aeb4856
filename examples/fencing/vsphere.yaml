# vSphere, where each machine is named as its node. The agent reads a suspended machine as off.
apiVersion: v1
kind: Secret
metadata: {name: vsphere-login, namespace: tenure-system}
stringData: {password: CHANGE-ME}
---
apiVersion: tenure.dev/v1alpha1
kind: FenceDevice
metadata: {name: vsphere}
spec:
  agent: fence_vmware_rest
  parameters: {ip: vcenter.example.com, ipport: "443", ssl_secure: "1", username: fence@vsphere.local}
  secretName: vsphere-login
  plugFrom: {field: name, pattern: 'worker-\d+'}
---
apiVersion: tenure.dev/v1alpha1
kind: FencePolicy
metadata: {name: vsphere}
spec:
  nodeSelector: {matchLabels: {node-restriction.kubernetes.io/pool: vsphere}}
  power:
    - devices: [vsphere]
