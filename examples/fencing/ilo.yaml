# HPE iLO 5, over IPMI, which must be turned on in the iLO's access settings.
# The built-in redfish is the other way, with systems_uri: /redfish/v1/Systems/1.
apiVersion: v1
kind: Secret
metadata: {name: ilo-login, namespace: tenure-system}
stringData: {password: CHANGE-ME}
---
apiVersion: tenure.dev/v1alpha1
kind: FenceDevice
metadata: {name: ilo}
spec:
  agent: fence_ilo5
  parameters: {username: Administrator, cipher: "3"}
  secretName: ilo-login
  nodes:
    worker-1: {parameters: {ip: 192.0.2.11}}
    worker-2: {parameters: {ip: 192.0.2.12}}
---
apiVersion: tenure.dev/v1alpha1
kind: FencePolicy
metadata: {name: ilo}
spec:
  nodeSelector: {matchLabels: {node-restriction.kubernetes.io/pool: ilo}}
  power:
    - devices: [ilo]
