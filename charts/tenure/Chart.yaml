apiVersion: v2
name: tenure
description: Failover for Kubernetes, on the Lease API
type: application
version: 0.1.0
appVersion: 0.1.0
# Admission policies, and the node's name in a pod's token.
kubeVersion: ">=1.30.0-0"
