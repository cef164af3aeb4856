# A machine with two power supplies, on two APC PDUs. They are one level, so both must read off.
#
# The community needs write access: a read-only one passes `tenure fence check`, and then cannot switch. SNMP 1 sends it
# in the clear. For SNMP 3, set snmp_version, username, snmp_sec_level, snmp_auth_prot and snmp_priv_prot, and put password
# and snmp_priv_passwd in the Secret.
apiVersion: v1
kind: Secret
metadata: {name: pdu-login, namespace: tenure-system}
stringData: {community: CHANGE-ME}
---
apiVersion: tenure.dev/v1alpha1
kind: FenceDevice
metadata: {name: pdu-a}
spec:
  agent: fence_apc_snmp
  parameters: {ip: 192.0.2.21, snmp_version: "1"}
  secretName: pdu-login
  nodes:
    worker-1: {parameters: {plug: "1"}}
    worker-2: {parameters: {plug: "2"}}
---
apiVersion: tenure.dev/v1alpha1
kind: FenceDevice
metadata: {name: pdu-b}
spec:
  agent: fence_apc_snmp
  parameters: {ip: 192.0.2.22, snmp_version: "1"}
  secretName: pdu-login
  nodes:
    worker-1: {parameters: {plug: "1"}}
    worker-2: {parameters: {plug: "2"}}
---
apiVersion: tenure.dev/v1alpha1
kind: FencePolicy
metadata: {name: pdu-pair}
spec:
  nodeSelector: {matchLabels: {node-restriction.kubernetes.io/pool: pdu-pair}}
  power:
    - devices: [pdu-a, pdu-b]
