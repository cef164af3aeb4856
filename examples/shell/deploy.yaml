apiVersion: v1
kind: Namespace
metadata: {name: example-shell}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: shell, namespace: example-shell}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: shell, namespace: example-shell}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update, watch]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: shell, namespace: example-shell}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: shell}
subjects: [{kind: ServiceAccount, name: shell, namespace: example-shell}]
---
# Renewals get the share of an overloaded API server that Kubernetes' own elections have.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata: {name: example-shell}
spec:
  matchingPrecedence: 500
  priorityLevelConfiguration: {name: leader-election}
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects: [{kind: ServiceAccount, serviceAccount: {name: shell, namespace: example-shell}}]
      resourceRules: [{apiGroups: [coordination.k8s.io], resources: [leases], verbs: ["*"], namespaces: [example-shell]}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: shell, namespace: example-shell}
spec:
  replicas: 2
  selector:
    matchLabels: {app: shell}
  template:
    metadata:
      labels: {app: shell}
    spec:
      serviceAccountName: shell
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: shell}
      initContainers:
        - name: tenure
          image: tenure:0.1.0
          command: [/tenure, copy, /shared]
          volumeMounts: [{name: shared, mountPath: /shared}]
      containers:
        - name: shell
          image: busybox:stable
          command:
            - /shared/tenure
            - run
            - --lease=shell
            - --
            - sh
            - -c
            - |
              trap 'exit 0' TERM
              while true; do
                echo "working with the token $TENURE_TOKEN"
                sleep 10 & wait
              done
          volumeMounts: [{name: shared, mountPath: /shared}]
      volumes:
        - {name: shared, emptyDir: {}}
