# Storage first, at a switch that has IF-MIB, and power as the last resort.
# A node with two paths to its storage needs a device for each, and both under isolate.
#
# Name each port exactly as its ifDescr. A number is taken for an ifIndex, which can change when the switch restarts.
# The community needs write access: a read-only one passes `tenure fence check`, and then cannot shut a port.
# The agent does not save the switch's configuration, so a switch that restarts can reconnect an isolated node.
apiVersion: v1
kind: Secret
metadata: {name: san-login, namespace: tenure-system}
stringData: {community: CHANGE-ME}
---
apiVersion: tenure.dev/v1alpha1
kind: FenceDevice
metadata: {name: san}
spec:
  agent: fence_ifmib
  parameters: {ip: 192.0.2.31, snmp_version: 2c}
  secretName: san-login
  nodes:
    worker-1: {parameters: {plug: fc1/1}}
    worker-2: {parameters: {plug: fc1/2}}
---
apiVersion: v1
kind: Secret
metadata: {name: san-bmc-login, namespace: tenure-system}
stringData: {password: CHANGE-ME}
---
apiVersion: tenure.dev/v1alpha1
kind: FenceDevice
metadata: {name: san-bmc}
spec:
  agent: fence_ipmilan
  parameters: {lanplus: "1", cipher: "3", username: admin}
  secretName: san-bmc-login
  nodes:
    worker-1: {parameters: {ip: 192.0.2.11}}
    worker-2: {parameters: {ip: 192.0.2.12}}
---
apiVersion: tenure.dev/v1alpha1
kind: FencePolicy
metadata: {name: san-switch}
spec:
  nodeSelector: {matchLabels: {node-restriction.kubernetes.io/pool: san-switch}}
  isolate: {devices: [san], releaseClasses: [fibre], powerAfter: 5m}
  power:
    - devices: [san-bmc]
