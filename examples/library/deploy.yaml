apiVersion: v1
kind: Namespace
metadata: {name: example-library}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: library, namespace: example-library}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: library, namespace: example-library}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update, watch]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: library, namespace: example-library}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: library}
subjects: [{kind: ServiceAccount, name: library, namespace: example-library}]
---
# Renewals get the share of an overloaded API server that Kubernetes' own elections have.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata: {name: example-library}
spec:
  matchingPrecedence: 500
  priorityLevelConfiguration: {name: leader-election}
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects: [{kind: ServiceAccount, serviceAccount: {name: library, namespace: example-library}}]
      resourceRules: [{apiGroups: [coordination.k8s.io], resources: [leases], verbs: ["*"], namespaces: [example-library]}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: library, namespace: example-library}
spec:
  replicas: 2
  selector:
    matchLabels: {app: library}
  template:
    metadata:
      labels: {app: library}
    spec:
      serviceAccountName: library
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: library}
      containers:
        - name: library
          image: example-library:0.1.0 # See ../Dockerfile.
          command: [/library]
          env:
            # This is empty where the cluster does not copy a node's topology labels to its pods.
            - name: ZONE
              valueFrom: {fieldRef: {fieldPath: "metadata.labels['topology.kubernetes.io/zone']"}}
