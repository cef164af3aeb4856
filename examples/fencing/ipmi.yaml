# Any BMC with IPMI over LAN. Without a cipher, ipmitool spends many seconds looking for one.
apiVersion: v1
kind: Secret
metadata: {name: ipmi-login, namespace: tenure-system}
stringData: {password: CHANGE-ME}
---
apiVersion: tenure.dev/v1alpha1
kind: FenceDevice
metadata: {name: ipmi}
spec:
  agent: fence_ipmilan
  parameters: {lanplus: "1", cipher: "3", username: admin}
  secretName: ipmi-login
  nodes:
    worker-1: {parameters: {ip: 192.0.2.11}}
    worker-2: {parameters: {ip: 192.0.2.12}}
---
apiVersion: tenure.dev/v1alpha1
kind: FencePolicy
metadata: {name: ipmi}
spec:
  nodeSelector: {matchLabels: {node-restriction.kubernetes.io/pool: ipmi}}
  power:
    - devices: [ipmi]
