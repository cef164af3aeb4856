# oVirt, where each machine is named as its node.
apiVersion: v1
kind: Secret
metadata: {name: ovirt-login, namespace: tenure-system}
stringData: {password: CHANGE-ME}
---
apiVersion: tenure.dev/v1alpha1
kind: FenceDevice
metadata: {name: ovirt}
spec:
  agent: fence_rhevm
  parameters: {ip: engine.example.com, ipport: "443", ssl_secure: "1", username: fence@internal, disable_http_filter: "1"}
  secretName: ovirt-login
  plugFrom: {field: name, pattern: 'worker-\d+'}
---
apiVersion: tenure.dev/v1alpha1
kind: FencePolicy
metadata: {name: ovirt}
spec:
  nodeSelector: {matchLabels: {node-restriction.kubernetes.io/pool: ovirt}}
  power:
    - devices: [ovirt]
