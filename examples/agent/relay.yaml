# A device for the agent beside this file.
apiVersion: v1
kind: Secret
metadata: {name: relay-login, namespace: tenure-system}
stringData: {token: CHANGE-ME}
---
apiVersion: tenure.dev/v1alpha1
kind: FenceDevice
metadata: {name: relay}
spec:
  agent: fence_relay
  parameters: {ip: 192.0.2.51}
  secretName: relay-login
  nodes:
    worker-1: {parameters: {plug: "1"}}
    worker-2: {parameters: {plug: "2"}}
---
apiVersion: tenure.dev/v1alpha1
kind: FencePolicy
metadata: {name: relay}
spec:
  nodeSelector: {matchLabels: {node-restriction.kubernetes.io/pool: relay}}
  power:
    - devices: [relay]
