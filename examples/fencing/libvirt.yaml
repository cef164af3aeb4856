# libvirt over SSH, where each domain is named as its node.
#
# The agent runs plain `virsh`, which shows an ordinary user only that user's own domains. On the host, put the user in
# the group libvirt, and add this line to its ~/.config/libvirt/libvirt.conf: uri_default = "qemu:///system"
# `ssh fence@192.0.2.41 virsh domstate worker-1` must then print "running", in English.
#
# The agent trusts whichever host key it sees first. To pin the key, build it into the image's /etc/ssh/ssh_known_hosts.
# A domain that was saved to disk reads as off but can resume, so set ON_SHUTDOWN=shutdown for libvirt-guests.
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
