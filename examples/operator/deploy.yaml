apiVersion: v1
kind: Namespace
metadata: {name: example-operator}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: operator, namespace: example-operator}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: operator, namespace: example-operator}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update, watch]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  - {apiGroups: [""], resources: [configmaps], verbs: [list, watch, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: operator, namespace: example-operator}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: operator}
subjects: [{kind: ServiceAccount, name: operator, namespace: example-operator}]
---
# Renewals get the share of an overloaded API server that Kubernetes' own elections have.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata: {name: example-operator}
spec:
  matchingPrecedence: 500
  priorityLevelConfiguration: {name: leader-election}
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects: [{kind: ServiceAccount, serviceAccount: {name: operator, namespace: example-operator}}]
      resourceRules: [{apiGroups: [coordination.k8s.io], resources: [leases], verbs: ["*"], namespaces: [example-operator]}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: operator, namespace: example-operator}
spec:
  replicas: 2
  selector:
    matchLabels: {app: operator}
  template:
    metadata:
      labels: {app: operator}
    spec:
      serviceAccountName: operator
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: operator}
      containers:
        - name: operator
          image: example-operator:0.1.0 # See ../Dockerfile.
          command: [/operator]
          env:
            - name: NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
