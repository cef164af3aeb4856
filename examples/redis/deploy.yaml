# A Redis primary and two replicas. Clients connect to the Service "redis". docs/servers.md explains each part.
#
# Tenure picks a leader, and not the most current replica. Redis replicates asynchronously, so a failover can lose the
# last writes, although they were acknowledged.
#
# Redis has no password here. Set requirepass and masterauth, and REDISCLI_AUTH for the script, before you store real data.
apiVersion: v1
kind: Namespace
metadata: {name: example-redis}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: redis, namespace: example-redis}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: redis, namespace: example-redis}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update, watch]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  - {apiGroups: [""], resources: [services], resourceNames: [redis], verbs: [get]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [create]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], resourceNames: [redis-tenure], verbs: [get, update, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: redis, namespace: example-redis}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: redis}
subjects: [{kind: ServiceAccount, name: redis, namespace: example-redis}]
---
# Renewals get the share of an overloaded API server that Kubernetes' own elections have.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata: {name: example-redis}
spec:
  matchingPrecedence: 500
  priorityLevelConfiguration: {name: leader-election}
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects: [{kind: ServiceAccount, serviceAccount: {name: redis, namespace: example-redis}}]
      resourceRules: [{apiGroups: [coordination.k8s.io], resources: [leases], verbs: ["*"], namespaces: [example-redis]}]
---
# This Service has no selector. The leader points it at itself.
apiVersion: v1
kind: Service
metadata: {name: redis, namespace: example-redis}
spec:
  ports: [{name: redis, port: 6379}]
---
# This Service gives each pod a name, by which the replicas find the primary.
apiVersion: v1
kind: Service
metadata: {name: redis-pods, namespace: example-redis}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app: redis}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: redis, namespace: example-redis}
data:
  redis.conf: |
    # Every server starts as a read-only replica of an address at which nothing listens. Only a promotion makes it writable.
    replicaof 127.0.0.1 0
    dir /data
    appendonly yes
    save ""
    unixsocket /run/redis/socket
    protected-mode no
    repl-diskless-sync-delay 0
  role: |
    set -eu
    # Without -e, redis-cli exits with 0 even if the server refuses the command.
    redis() { redis-cli -e -s /run/redis/socket "$@"; }

    case $1 in
    promote)
      : >/data/joined
      redis replicaof no one >/dev/null
      ;;
    demote)
      if [ -n "$TENURE_HOLDER" ]; then
        redis replicaof "$TENURE_HOLDER.redis-pods" 6379 >/dev/null
        # Clients that are still connected here must connect again, to reach the new primary.
        redis client kill type normal >/dev/null
      else
        redis replicaof 127.0.0.1 0 >/dev/null
      fi
      ;;
    check)
      info=$(redis info persistence replication)
      case $info in *loading:1*) echo "Redis is loading its data"; exit 1 ;; esac
      case $info in *master_link_status:up* | *master_link_down_since_seconds:[0-9]*) : >/data/joined ;; esac
      if [ -n "$TENURE_TOKEN" ]; then
        case $info in *role:slave*) echo "the leader is not a primary"; exit 1 ;; esac
      fi
      # An empty primary would erase the replicas' data. So a server that has never had the data may lead only to begin a
      # new set, which is when all three answer and have no keys.
      [ -e /data/joined ] || for pod in redis-0 redis-1 redis-2; do
        case $(redis-cli -h "$pod.redis-pods" info persistence keyspace 2>&1) in
        *keys=* | *loading:1*) ;;
        *loading:0*) continue ;;
        esac
        echo "this replica has not copied the data yet, and $pod may have some"
        exit 1
      done
      ;;
    esac
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: redis, namespace: example-redis}
spec:
  replicas: 3
  serviceName: redis-pods
  podManagementPolicy: Parallel
  # A rolling update gives each new replica this long to catch up, before it stops the next.
  minReadySeconds: 10
  selector:
    matchLabels: {app: redis}
  template:
    metadata:
      labels: {app: redis}
    spec:
      serviceAccountName: redis
      securityContext: {fsGroup: 65532}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: redis}
      initContainers:
        - name: tenure
          image: tenure:0.1.0
          command: [/tenure, copy, /shared]
          volumeMounts: [{name: shared, mountPath: /shared}]
      containers:
        - name: redis
          image: debian-redis:bookworm
          command:
            - /shared/tenure
            - run
            - --lease=redis
            - --identity=$(POD_NAME)
            - --service=redis
            - --on-promote=sh /config/role promote
            - --on-demote=sh /config/role demote
            - --health-check=sh /config/role check
            - --
            - redis-server
            - /config/redis.conf
            - --bind
            - $(POD_IP)
          env:
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
          # Every replica is Ready, whether it leads or not.
          readinessProbe:
            tcpSocket: {port: 6379}
          volumeMounts:
            - {name: shared, mountPath: /shared}
            - {name: config, mountPath: /config}
            - {name: run, mountPath: /run/redis}
            - {name: data, mountPath: /data}
      volumes:
        - {name: shared, emptyDir: {}}
        - {name: config, configMap: {name: redis}}
        - {name: run, emptyDir: {}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 1Gi}}
