# libvirt over SSH, where each domain is named as its node. The agent reads one that is shutting down as off.
apiVersion: v1
kind: Secret
metadata: {name: libvirt-login, namespace: tenure-system}
stringData: {password: CHANGE-ME}
---
apiVersion: tenure.dev/v1alpha1
kind: FenceDevice
metadata: {name: libvirt}
spec:
  agent: fence_virsh
  parameters: {ip: 192.0.2.41, username: fence}
  secretName: libvirt-login
  plugFrom: {field: name, pattern: 'worker-\d+'}
---
apiVersion: tenure.dev/v1alpha1
kind: FencePolicy
metadata: {name: libvirt}
spec:
  nodeSelector: {matchLabels: {node-restriction.kubernetes.io/pool: libvirt}}
  power:
    - devices: [libvirt]
