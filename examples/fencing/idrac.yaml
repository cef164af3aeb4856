# Dell iDRAC, over the built-in Redfish. Put the iDRACs' CA in spec.caBundle.
apiVersion: v1
kind: Secret
metadata: {name: idrac-login, namespace: tenure-system}
stringData: {password: CHANGE-ME}
---
apiVersion: tenure.dev/v1alpha1
kind: FenceDevice
metadata: {name: idrac}
spec:
  agent: redfish
  parameters: {username: root, systems_uri: /redfish/v1/Systems/System.Embedded.1}
  secretName: idrac-login
  nodes:
    worker-1: {parameters: {ip: 192.0.2.11}}
    worker-2: {parameters: {ip: 192.0.2.12}}
---
apiVersion: tenure.dev/v1alpha1
kind: FencePolicy
metadata: {name: idrac}
spec:
  nodeSelector: {matchLabels: {node-restriction.kubernetes.io/pool: idrac}}
  power:
    - devices: [idrac]
