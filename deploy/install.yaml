---
# Source: tenure/templates/controller.yaml
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: tenure
value: 1000000000
description: Tenure's controller and witnesses, without which a dead node's work does not move.

---
# Source: tenure/templates/namespaces.yaml
apiVersion: v1
kind: Namespace
metadata:
  name: "tenure-system"
  labels:
    pod-security.kubernetes.io/enforce: restricted

---
# Source: tenure/templates/namespaces.yaml
apiVersion: v1
kind: Namespace
metadata:
  name: "tenure-witness"
  labels:
    pod-security.kubernetes.io/enforce: restricted

---
# Source: tenure/templates/controller.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: tenure-controller
  namespace: "tenure-system"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: tenure
      app.kubernetes.io/component: controller

---
# Source: tenure/templates/agent-rbac.yaml
# The account of the Jobs that run fence agents. It writes nothing, and reads no Secret.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: tenure-agent
  namespace: "tenure-system"
  annotations: {}
imagePullSecrets: []

---
# Source: tenure/templates/controller-rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: tenure
  namespace: "tenure-system"
  annotations: {}

---
# Source: tenure/templates/witness.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: tenure-witness
  namespace: "tenure-witness"

---
# Source: tenure/templates/crds.yaml
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
    helm.sh/resource-policy: keep
  name: evacuations.tenure.dev
spec:
  group: tenure.dev
  names:
    categories:
    - tenure
    kind: Evacuation
    listKind: EvacuationList
    plural: evacuations
    shortNames:
    - evac
    singular: evacuation
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.zone
      name: Zone
      type: string
    - jsonPath: .spec.until
      name: Until
      type: string
    - jsonPath: .spec.nodes
      name: Nodes
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Evacuation bars a zone, or some nodes, from holding election
          Leases. The API server enforces it by itself.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: EvacuationSpec says where leaders may not be, and for how
              long.
            properties:
              elsewhere:
                description: |-
                  Elsewhere lists the host names of the nodes that are not barred. A writer whose identity has one of these names
                  is not barred by a zone label that an earlier holder left on the Lease.
                items:
                  type: string
                maxItems: 10000
                type: array
              except:
                description: Except lists Leases to leave alone, each as NAMESPACE/NAME.
                items:
                  pattern: ^[a-z0-9-]+/[^/]+$
                  type: string
                maxItems: 5000
                type: array
              gracePeriod:
                default: 30s
                description: GracePeriod is how long a Lease must be vacant before
                  a barred candidate may take it and keep it.
                type: string
                x-kubernetes-validations:
                - message: must be a duration of at least 1s, such as 30s
                  rule: duration(self) >= duration('1s')
              hostnames:
                description: |-
                  Hostnames are the host names of the barred nodes, where they differ from the node names. Identities often start
                  with a host name.
                items:
                  type: string
                maxItems: 10000
                type: array
              namespaces:
                description: Namespaces limits the evacuation to the Leases in these
                  namespaces. Empty means all namespaces.
                items:
                  type: string
                maxItems: 1000
                type: array
              nodes:
                description: |-
                  Nodes lists the barred nodes. A writer is barred if its service account token names one of them, or, when the
                  token names no node, if its identity does.
                items:
                  type: string
                maxItems: 5000
                type: array
              reason:
                description: Reason is a note for whoever finds the evacuation, or
                  its Events.
                maxLength: 512
                type: string
              requestedBy:
                description: 'RequestedBy is the name that the requester gave. Tenure
                  does not check it: the audit log has the proof.'
                maxLength: 512
                type: string
              since:
                description: Since is when the evacuation came into force in its present
                  form. The default is its creation time.
                format: date-time
                pattern: ^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d([.,]\d+)?(Z|[+-]([01]\d|2[0-4]):([0-5]\d|60))$
                type: string
              until:
                description: Until is when the evacuation ends, and the API server
                  stops refusing writes.
                format: date-time
                pattern: ^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d([.,]\d+)?(Z|[+-]([01]\d|2[0-4]):([0-5]\d|60))$
                type: string
              zone:
                description: |-
                  Zone bars a holder whose Lease has this topology.kubernetes.io/zone label. The zone's nodes must be listed too,
                  since admission cannot look them up; Tenure's controller, if it runs, adds the missing nodes.
                maxLength: 63
                minLength: 1
                type: string
            required:
            - until
            type: object
            x-kubernetes-validations:
            - message: name a zone, or some nodes
              rule: has(self.zone) || has(self.nodes) && size(self.nodes) > 0
          status:
            description: EvacuationStatus is written by Tenure's controller, if it
              runs.
            properties:
              nodes:
                description: Nodes lists the nodes of the zone that the spec does
                  not name. They are barred too.
                items:
                  type: string
                type: array
              observedGeneration:
                description: ObservedGeneration is the generation of the spec that
                  this status describes.
                format: int64
                type: integer
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}


---
# Source: tenure/templates/crds.yaml
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
    helm.sh/resource-policy: keep
  name: fencedevices.tenure.dev
spec:
  group: tenure.dev
  names:
    categories:
    - tenure
    kind: FenceDevice
    listKind: FenceDeviceList
    plural: fencedevices
    shortNames:
    - fdev
    singular: fencedevice
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.agent
      name: Agent
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Status
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          FenceDevice maps nodes to the outlets that switch their power or their storage. Tenure takes this mapping from
          nowhere else.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: |-
              FenceDeviceSpec is an agent with its parameters. Parameters come from four places, and each overrides those before
              it: the shared parameters, the shared Secret, the node's parameters and the node's Secret.
            properties:
              agent:
                description: Agent is the built-in ipmi or redfish, or a ClusterLabs
                  agent such as fence_apc_snmp.
                maxLength: 64
                type: string
                x-kubernetes-validations:
                - message: agent must be ipmi, redfish, or the plain name of a ClusterLabs
                    agent such as fence_apc_snmp, without a path
                  rule: self in ['ipmi', 'redfish'] || self.matches('^fence_[a-z0-9_-]+$')
              caBundle:
                description: |-
                  CABundle holds PEM certificates for the built-in redfish. A BMC's certificate must be issued by one of them, or
                  be one of them, in which case its name and dates are not checked. Without it, the system's CAs are used.
                maxLength: 262144
                type: string
              job:
                description: Job makes the agent run in a Job on another node, instead
                  of in the controller.
                properties:
                  hostNetwork:
                    description: HostNetwork runs the Jobs on their node's network.
                      The namespace must allow privileged pods.
                    type: boolean
                  image:
                    description: Image is a container image with the agent in /usr/sbin.
                      The agent runs as user 65532, on a read-only file system.
                    maxLength: 512
                    minLength: 1
                    type: string
                  nodeSelector:
                    additionalProperties:
                      type: string
                    description: NodeSelector limits the Jobs to nodes with these
                      labels, such as nodes that can reach the device.
                    maxProperties: 16
                    type: object
                  podLabels:
                    additionalProperties:
                      type: string
                    description: PodLabels are put on the Jobs' pods, for a workload
                      identity or a network policy that selects pods by label.
                    maxProperties: 16
                    type: object
                  tolerateTaints:
                    description: TolerateTaints has the keys of taints that the Jobs
                      tolerate.
                    items:
                      maxLength: 317
                      minLength: 1
                      type: string
                    maxItems: 16
                    type: array
                    x-kubernetes-list-type: set
                required:
                - image
                type: object
              nodes:
                additionalProperties:
                  description: Settings are parameters, given directly or in a Secret.
                  properties:
                    parameters:
                      additionalProperties:
                        description: Parameter is one line of text. A bare number
                          or boolean is read as its text.
                        maxLength: 1024
                        pattern: ^[^\r\n]*$
                        x-kubernetes-preserve-unknown-fields: true
                      description: |-
                        Parameters are the agent's parameters, under the names in its metadata or as its long options. Ports, timeouts
                        and switches may be bare numbers and booleans. Put any other number in quotes.
                      maxProperties: 32
                      type: object
                    secretName:
                      description: SecretName names a Secret in the controller's namespace,
                        whose keys are parameters.
                      maxLength: 253
                      type: string
                  type: object
                description: Nodes lists the nodes that the device switches, by name,
                  each with its own settings.
                maxProperties: 1000
                type: object
              parameters:
                additionalProperties:
                  description: Parameter is one line of text. A bare number or boolean
                    is read as its text.
                  maxLength: 1024
                  pattern: ^[^\r\n]*$
                  x-kubernetes-preserve-unknown-fields: true
                description: |-
                  Parameters are the agent's parameters, under the names in its metadata or as its long options. Ports, timeouts
                  and switches may be bare numbers and booleans. Put any other number in quotes.
                maxProperties: 32
                type: object
              plugFrom:
                description: |-
                  PlugFrom adds every node that matches its pattern to the device. It derives the node's plug, unless an entry
                  under nodes gives a plug.
                properties:
                  field:
                    description: |-
                      Field is the Node's field that the plug is taken from. A kubelet chooses its own providerID, so make the pattern
                      narrow.
                    enum:
                    - name
                    - providerID
                    type: string
                  pattern:
                    description: |-
                      Pattern is a regular expression that must match the whole field. The plug is its one group, or the
                      whole field if it has none, and may contain only letters, digits, dots, underscores and hyphens.
                    maxLength: 256
                    minLength: 1
                    type: string
                    x-kubernetes-validations:
                    - message: must be a regular expression in Go's syntax
                      rule: '''''.find(self) == '''''
                required:
                - field
                - pattern
                type: object
              secretName:
                description: SecretName names a Secret in the controller's namespace,
                  whose keys are parameters.
                maxLength: 253
                type: string
            required:
            - agent
            type: object
            x-kubernetes-validations:
            - message: caBundle is only for the built-in agent redfish; a ClusterLabs
                agent trusts its image's certificates
              rule: '!has(self.caBundle) || self.agent == ''redfish'''
            - message: 'redfish has no plugs, so plugFrom cannot tell its nodes apart:
                give each an ip under nodes'
              rule: '!has(self.plugFrom) || self.agent != ''redfish'''
            - message: 'ipmi has no plugs, so plugFrom cannot tell its nodes apart:
                give each an ip under nodes'
              rule: '!has(self.plugFrom) || self.agent != ''ipmi'''
          status:
            description: FenceDeviceStatus is what the controller has read from the
              device.
            properties:
              conditions:
                description: Conditions has the condition Ready, which is true if
                  every outlet can be switched.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      pattern: ^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d([.,]\d+)?(Z|[+-]([01]\d|2[0-4]):([0-5]\d|60))$
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              nodes:
                additionalProperties:
                  description: OutletStatus is one node's outlet.
                  properties:
                    address:
                      description: Address is where the outlet is. Any part of it
                        that comes from a Secret is left out.
                      type: string
                    belongsTo:
                      description: BelongsTo names the Node that has that UUID, if
                        exactly one has.
                      type: string
                    binding:
                      description: Binding is a hash of the address and the Node object
                        for which the verification holds.
                      type: string
                    fingerprint:
                      description: |-
                        Fingerprint is a hash of the parameters and the Node object under which the outlet became trusted. Credentials
                        are not part of it.
                      type: string
                    lastPowerCycle:
                      description: LastPowerCycle is when a power cycle last verified
                        the outlet.
                      format: date-time
                      pattern: ^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d[.,]\d{6}(Z|[+-]([01]\d|2[0-4]):([0-5]\d|60))$
                      type: string
                    plug:
                      description: Plug is the plug that plugFrom derived for the
                        node, if any.
                      type: string
                    power:
                      description: Power is the outlet's last reading. It is empty
                        if the last read failed.
                      type: string
                    problem:
                      description: Problem says what is wrong, and what to do.
                      type: string
                    storage:
                      description: Storage says that the outlet cuts the node off
                        from its storage, and leaves it running.
                      type: boolean
                    systemUUID:
                      description: SystemUUID is the UUID that the BMC last reported
                        to the built-in ipmi or redfish.
                      type: string
                    trusted:
                      description: |-
                        Trusted says that the outlet has read on while the node was alive. Tenure switches an outlet, or believes that it
                        is off, only if it is trusted.
                      type: boolean
                    verified:
                      description: |-
                        Verified says what has proved that the outlet is this node's own: the UUID that its BMC reports, or a PowerCycle.
                        It is empty if nothing has.
                      type: string
                  required:
                  - trusted
                  type: object
                description: Nodes describes the outlet of each node.
                type: object
              observedCheck:
                description: ObservedCheck is the last value of the annotation tenure.dev/check
                  for which every outlet was read.
                type: string
              observedGeneration:
                description: ObservedGeneration is the generation of the spec that
                  this status describes.
                format: int64
                type: integer
              warning:
                description: Warning describes a known way in which the agent can
                  give a false answer, and which Tenure cannot guard against.
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}


---
# Source: tenure/templates/crds.yaml
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
    helm.sh/resource-policy: keep
  name: fencepolicies.tenure.dev
spec:
  group: tenure.dev
  names:
    categories:
    - tenure
    kind: FencePolicy
    listKind: FencePolicyList
    plural: fencepolicies
    shortNames:
    - fpol
    singular: fencepolicy
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.mode
      name: Mode
      type: string
    - jsonPath: .status.selected
      name: Nodes
      type: integer
    - jsonPath: .status.protected
      name: Protected
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Held")].status
      name: Held
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Status
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: FencePolicy says which nodes are fenced when they die, with which
          devices, and within which limits.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: FencePolicySpec needs only a selector, and the power levels,
              an isolation or the watchdog.
            properties:
              afterRelease:
                default: PowerOn
                description: |-
                  AfterRelease says what happens to a fenced node once its work has moved: it is switched on again, it stays off,
                  or it stays off and its Node is deleted.
                enum:
                - PowerOn
                - StayOff
                - DeleteNode
                type: string
              attempts:
                default: {}
                description: Attempts sets the timeout of an attempt to switch, and
                  how often it is repeated.
                properties:
                  backoff:
                    default: 10s
                    description: Backoff is the wait after every level has failed.
                      It doubles each time.
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration from 1s to 1h
                      rule: duration(self) >= duration('1s') && duration(self) <=
                        duration('1h')
                  limit:
                    default: 5
                    description: Limit is how often each level is tried before the
                      fence waits for a person.
                    format: int32
                    maximum: 20
                    minimum: 1
                    type: integer
                  timeout:
                    default: 60s
                    description: Timeout is how long one level may take, with its
                      status reads.
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration from 1s to 30m
                      rule: duration(self) >= duration('1s') && duration(self) <=
                        duration('30m')
                type: object
              failureDomain:
                description: |-
                  FailureDomain is the key of a node label. If several nodes share a value of that label and all of them are
                  suspect, Tenure does not cut their power.
                maxLength: 317
                type: string
              isolate:
                description: Isolate cuts the node off from its storage first, and
                  makes power the last resort.
                properties:
                  devices:
                    description: Devices names FenceDevices with storage agents. The
                      node is isolated when all of them read off.
                    items:
                      maxLength: 253
                      minLength: 1
                      type: string
                    maxItems: 4
                    minItems: 1
                    type: array
                    x-kubernetes-list-type: set
                  powerAfter:
                    default: 5m
                    description: PowerAfter is how long an isolated node has to return
                      before its power is cut.
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration, such as 5m
                      rule: duration(self) >= duration('0s')
                  releaseClasses:
                    description: |-
                      ReleaseClasses lists the storage classes that these devices cut off. If a node's StatefulSet pods and persistent
                      volumes use only these classes, its work is released while it still has power.
                    items:
                      maxLength: 253
                      minLength: 1
                      type: string
                    maxItems: 32
                    minItems: 1
                    type: array
                    x-kubernetes-list-type: set
                required:
                - devices
                type: object
              kdump:
                description: Kdump lets a node that is writing a crash dump keep its
                  power. The controller needs --kdump-bind-address.
                properties:
                  timeout:
                    default: 30m
                    description: Timeout is how long after the first notice the power
                      stays on.
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration of at least 1s, such as 30m
                      rule: duration(self) >= duration('1s')
                  wait:
                    default: 60s
                    description: |-
                      Wait is how long a fence listens for a kdump notice before it cuts anything. A crash kernel sends a notice every
                      10 s.
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration of at least 1s, such as 60s
                      rule: duration(self) >= duration('1s')
                type: object
              lostFor:
                description: |-
                  LostFor, if it is set, is how long a node must be lost to its peers before it is fenced. A node is lost when neither
                  its witness nor its kernel answers them, and it sends no heartbeat. A node that only stalls for this long is reset.
                type: string
                x-kubernetes-validations:
                - message: must be a duration from 2s to 1h
                  rule: duration(self) >= duration('2s') && duration(self) <= duration('1h')
              maxConcurrent:
                default: 1
                description: MaxConcurrent is how many fences may be switching or
                  releasing at once.
                format: int32
                maximum: 2147483647
                minimum: 1
                type: integer
              maxUnhealthy:
                anyOf:
                - type: integer
                - type: string
                default: 20%
                description: |-
                  MaxUnhealthy is how many of the policy's nodes may be suspect. If more are, Tenure assumes a network fault and
                  cuts no power. A percentage rounds up.
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: must be a count, or a percentage from 0% to 100%
                  rule: 'type(self) == int ? self >= 0 : self.matches(''^(100|[1-9]?[0-9])%$'')'
                - message: must be a count of at most 2147483647
                  rule: type(self) != int || self <= 2147483647
              mode:
                default: DryRun
                description: Mode says whether Tenure acts. Under DryRun, it only
                  records what it would have done.
                enum:
                - Enforce
                - DryRun
                type: string
              nodeSelector:
                description: NodeSelector picks the nodes. Use labels under node-restriction.kubernetes.io,
                  which a kubelet cannot set.
                properties:
                  matchExpressions:
                    description: matchExpressions is a list of label selector requirements.
                      The requirements are ANDed.
                    items:
                      description: |-
                        A label selector requirement is a selector that contains values, a key, and an operator that
                        relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies
                            to.
                          type: string
                        operator:
                          description: |-
                            operator represents a key's relationship to a set of values.
                            Valid operators are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: |-
                            values is an array of string values. If the operator is In or NotIn,
                            the values array must be non-empty. If the operator is Exists or DoesNotExist,
                            the values array must be empty. This array is replaced during a strategic
                            merge patch.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: |-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                      map is equivalent to an element of matchExpressions, whose key field is "key", the
                      operator is "In", and the values array contains only "value". The requirements are ANDed.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
                x-kubernetes-validations:
                - message: an operator must be In or NotIn, with values, or Exists
                    or DoesNotExist, without values
                  rule: '!has(self.matchExpressions) || self.matchExpressions.all(e,
                    has(e.values) && size(e.values) > 0 ? e.operator in [''In'', ''NotIn'']
                    : e.operator in [''Exists'', ''DoesNotExist''])'
              onCutOff:
                default: Fence
                description: |-
                  OnCutOff says what happens to a node that its peers still hear, and the API server does not. It is fenced like a dead
                  node, or it is spared for as long as they hear it.
                enum:
                - Fence
                - Spare
                type: string
              onlyStateful:
                description: OnlyStateful spares nodes with no StatefulSet pod and
                  no attached volume.
                type: boolean
              power:
                description: Power lists the ways to cut a node's power, called levels.
                  They are tried in order.
                items:
                  description: Level is one way to cut a node's power.
                  properties:
                    devices:
                      description: Devices names FenceDevices. The node is fenced
                        when all of them read off.
                      items:
                        maxLength: 253
                        minLength: 1
                        type: string
                      maxItems: 4
                      minItems: 1
                      type: array
                      x-kubernetes-list-type: set
                  required:
                  - devices
                  type: object
                maxItems: 5
                minItems: 1
                type: array
              rebootGrace:
                default: 15m
                description: RebootGrace is how long a cordoned node may be silent
                  before it is fenced.
                type: string
                x-kubernetes-validations:
                - message: must be a duration, such as 15m
                  rule: duration(self) >= duration('0s')
              recoveryTimeout:
                default: 15m
                description: RecoveryTimeout is how long a node has to return after
                  its power is restored, before Tenure raises an alert.
                type: string
                x-kubernetes-validations:
                - message: must be a duration of at least 1s, such as 15m
                  rule: duration(self) >= duration('1s')
              releaseTimeout:
                default: 2m
                description: |-
                  ReleaseTimeout is how long to wait for the deleted pods and their volume attachments to go. After this time, a
                  pod that a finalizer holds no longer keeps the node off. A remaining attachment still keeps it off, and raises an
                  alert.
                type: string
                x-kubernetes-validations:
                - message: must be a duration of at least 1s, such as 2m
                  rule: duration(self) >= duration('1s')
              silentFor:
                default: 65s
                description: |-
                  SilentFor is how long a kubelet must be silent before its node is fenced, if the node has no witness. A healthy
                  kubelet can be silent for 55 s when an API server dies.
                type: string
                x-kubernetes-validations:
                - message: must be a duration of at least 1s, such as 65s
                  rule: duration(self) >= duration('1s')
              stableFor:
                default: 30s
                description: StableFor is how long a node must be Ready after its
                  boot before it gets work again.
                type: string
                x-kubernetes-validations:
                - message: must be a duration, such as 30s
                  rule: duration(self) >= duration('0s')
              unhealthyConditions:
                description: |-
                  UnhealthyConditions lists node conditions that get a node fenced even while it sends heartbeats. The brakes still
                  apply.
                items:
                  description: UnhealthyCondition is a state of one of a Node's conditions.
                  properties:
                    for:
                      description: For is how long the controller must have seen the
                        condition in this state, without a break.
                      type: string
                      x-kubernetes-validations:
                      - message: must be a duration of at least 1s, such as 2m
                        rule: duration(self) >= duration('1s')
                    status:
                      description: Status is the status of that condition which counts
                        as unhealthy.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: Type is the type of the Node condition, such as
                        KernelDeadlock.
                      maxLength: 316
                      minLength: 1
                      type: string
                  required:
                  - for
                  - status
                  - type
                  type: object
                  x-kubernetes-validations:
                  - message: Ready=True is a healthy node
                    rule: self.type != 'Ready' || self.status != 'True'
                maxItems: 16
                type: array
                x-kubernetes-list-map-keys:
                - type
                - status
                x-kubernetes-list-type: map
              watchdog:
                description: |-
                  Watchdog has each node reset itself when it is fenced. With power levels, it is the last level. An armed node also
                  resets whenever it loses the API server and all its peers. The chart needs witness.watchdog.enabled.
                properties:
                  allowSoftware:
                    description: AllowSoftware accepts the kernel's softdog, which
                      cannot reset a machine whose kernel hangs.
                    type: boolean
                type: object
              witnessSilentFor:
                default: 10s
                description: |-
                  WitnessSilentFor is how long a witness must be silent before its node is fenced. The kubelet must also have
                  missed a renewal.
                type: string
                x-kubernetes-validations:
                - message: must be a duration of at least 1s, such as 10s
                  rule: duration(self) >= duration('1s')
            required:
            - nodeSelector
            type: object
            x-kubernetes-validations:
            - message: 'give power, isolate or both, or else watchdog: a node that
                nothing cuts off cannot be fenced'
              rule: has(self.power) || has(self.isolate) || has(self.watchdog)
            - message: without power, isolate needs releaseClasses, or nothing would
                ever be released
              rule: has(self.power) || has(self.watchdog) || !has(self.isolate) ||
                has(self.isolate.releaseClasses)
            - message: 'give watchdog or kdump, and not both: the watchdog would reset
                a node in the middle of its crash dump'
              rule: '!has(self.watchdog) || !has(self.kdump)'
          status:
            description: FencePolicyStatus says which nodes are protected.
            properties:
              conditions:
                description: |-
                  Conditions has the condition Ready, which is true if every selected node is protected, and the condition Held,
                  which is true while a pause or too many suspects hold fencing.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      pattern: ^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d([.,]\d+)?(Z|[+-]([01]\d|2[0-4]):([0-5]\d|60))$
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              cutOff:
                description: CutOff names the selected nodes that their peers hear,
                  and the API server does not.
                items:
                  type: string
                type: array
              lost:
                description: Lost names the selected nodes that their peers have lost,
                  and that have not been heard since.
                items:
                  type: string
                type: array
              observedChecks:
                additionalProperties:
                  type: string
                description: |-
                  ObservedChecks gives, for each of the policy's devices, the observedCheck that the device had when this status was
                  worked out. By that, `tenure fence check` knows that the status reflects the readings that it asked for.
                type: object
              observedGeneration:
                description: ObservedGeneration is the generation of the spec that
                  this status describes.
                format: int64
                type: integer
              protected:
                description: |-
                  Protected counts the selected nodes that would be fenced, in Enforce mode, if they died now. A node does not
                  count while a brake such as a pause or a missing quorum would hold its fence.
                format: int32
                maximum: 2147483647
                minimum: -2147483648
                type: integer
              protectedNodes:
                description: ProtectedNodes names the protected nodes.
                items:
                  type: string
                type: array
              selected:
                description: Selected counts the nodes that the selector picks.
                format: int32
                maximum: 2147483647
                minimum: -2147483648
                type: integer
              unprotected:
                additionalProperties:
                  type: string
                description: Unprotected gives the reason for each selected node that
                  is not protected, for up to 500 nodes.
                type: object
              warnings:
                description: Warnings lists the steps of the policy that a fence would
                  have to leave out, and why.
                items:
                  type: string
                type: array
              withoutPeers:
                additionalProperties:
                  type: string
                description: |-
                  WithoutPeers gives the reason for each selected node that has a witness, and whose peers could not report its death,
                  for up to 500 nodes. Such a node is fenced by its heartbeats alone.
                type: object
              withoutWitness:
                description: WithoutWitness names the selected nodes that have no
                  witness. If one hangs, it is fenced only after silentFor.
                items:
                  type: string
                type: array
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}


---
# Source: tenure/templates/crds.yaml
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
    helm.sh/resource-policy: keep
  name: nodefences.tenure.dev
spec:
  group: tenure.dev
  names:
    categories:
    - tenure
    kind: NodeFence
    listKind: NodeFenceList
    plural: nodefences
    shortNames:
    - nf
    singular: nodefence
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.nodeName
      name: Node
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.conditions[?(@.type=="Fenced")].status
      name: Fenced
      type: string
    - jsonPath: .status.conditions[?(@.type=="Released")].status
      name: Released
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.message
      name: Status
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: NodeFence is the record of one incident. It holds all the state
          of the fence.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: NodeFenceSpec names one boot of one machine. A record that
              does not match the node starts nothing.
            properties:
              bootID:
                description: BootID is the Node's status.nodeInfo.bootID.
                maxLength: 128
                minLength: 1
                type: string
                x-kubernetes-validations:
                - message: 'a record is about one boot: make a new one'
                  rule: self == oldSelf
              confirmedOffBy:
                description: ConfirmedOffBy names a person who has made sure that
                  the machine is off. Setting it releases the node's work.
                maxLength: 512
                minLength: 1
                type: string
              force:
                description: Force lets a Manual fence pass the brakes TooManySuspects
                  and TooManyOff. Every other brake still applies.
                type: boolean
              level:
                description: |-
                  Level is the power level of the node's policy that a Test switches, counted from 1. The default is the first.
                  A policy's watchdog is the level after the last.
                format: int32
                maximum: 6
                minimum: 1
                type: integer
              nodeName:
                description: NodeName is the name of the Node.
                maxLength: 253
                minLength: 1
                type: string
                x-kubernetes-validations:
                - message: 'a record is about one node: make a new one'
                  rule: self == oldSelf
              nodeUID:
                description: NodeUID is the Node's metadata.uid.
                maxLength: 128
                minLength: 1
                type: string
                x-kubernetes-validations:
                - message: 'a record is about one node: make a new one'
                  rule: self == oldSelf
              reason:
                description: Reason is a note for the history.
                maxLength: 1024
                type: string
              recover:
                description: |-
                  Recover asks for the node's storage and power to be restored as soon as that is safe. Raise the number to ask
                  again.
                format: int32
                maximum: 2147483647
                minimum: 0
                type: integer
              requestedBy:
                description: 'RequestedBy is the name that the requester gave. Tenure
                  does not check it: the audit log has the proof.'
                maxLength: 512
                type: string
              retry:
                description: Retry gives every level all of its attempts again. Raise
                  the number to ask again.
                format: int32
                maximum: 2147483647
                minimum: 0
                type: integer
              trigger:
                default: Manual
                description: |-
                  Trigger is what started the fence. Manual fences the node whether or not it sends heartbeats. Test switches a
                  drained node off and on again, and releases nothing. The controller sets Silence or Condition.
                enum:
                - Manual
                - Silence
                - Condition
                - Test
                type: string
            required:
            - bootID
            - nodeName
            - nodeUID
            type: object
            x-kubernetes-validations:
            - message: to take a confirmation back, delete the record
              rule: '!has(oldSelf.confirmedOffBy) || has(self.confirmedOffBy)'
            - message: 'a test cannot become a fence, nor a fence a test: make a new
                record'
              rule: (self.trigger == 'Test') == (oldSelf.trigger == 'Test')
          status:
            description: NodeFenceStatus is what has happened so far.
            properties:
              addresses:
                description: |-
                  Addresses are the IP addresses that this node, and no other, had while it was alive. A kdump notice counts only
                  if it comes from one of them.
                items:
                  type: string
                type: array
              attempts:
                description: Attempts lists the tries at switching. Each attempt is
                  recorded before it is made.
                items:
                  description: Attempt is one try at switching.
                  properties:
                    action:
                      description: Action says whether the attempt switches on or
                        off.
                      type: string
                    finished:
                      description: Finished is when the attempt ended.
                      format: date-time
                      pattern: ^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d[.,]\d{6}(Z|[+-]([01]\d|2[0-4]):([0-5]\d|60))$
                      type: string
                    jobs:
                      description: Jobs counts the outlets whose agent runs in a Job.
                      format: int32
                      maximum: 2147483647
                      minimum: -2147483648
                      type: integer
                    message:
                      description: Message says why the attempt did not succeed.
                      type: string
                    outlets:
                      description: Outlets lists the outlets that the attempt switches,
                        each by its device and fingerprint.
                      items:
                        description: Outlet is a device's outlet for the node, as
                          it was configured at the time.
                        properties:
                          device:
                            description: Device is the name of the FenceDevice.
                            type: string
                          fingerprint:
                            description: Fingerprint is the outlet's fingerprint,
                              as the FenceDevice's status showed it at the time.
                            type: string
                        required:
                        - device
                        - fingerprint
                        type: object
                      type: array
                    result:
                      description: Result says how the attempt ended. It is empty
                        while the attempt runs.
                      type: string
                    silence:
                      description: |-
                        Silence holds the node's last heartbeats, if the attempt rests on its silence. The attempt sends no command once
                        the node has sent another heartbeat.
                      properties:
                        kubelet:
                          description: Kubelet is the renewTime of the kubelet's Lease.
                          format: date-time
                          pattern: ^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d[.,]\d{6}(Z|[+-]([01]\d|2[0-4]):([0-5]\d|60))$
                          type: string
                        witness:
                          description: Witness is the renewTime of the witness's Lease.
                          format: date-time
                          pattern: ^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d[.,]\d{6}(Z|[+-]([01]\d|2[0-4]):([0-5]\d|60))$
                          type: string
                      type: object
                    started:
                      description: Started is when the attempt was recorded.
                      format: date-time
                      pattern: ^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d[.,]\d{6}(Z|[+-]([01]\d|2[0-4]):([0-5]\d|60))$
                      type: string
                    storage:
                      description: Storage says that the outlets switch the node's
                        storage, and not its power.
                      type: boolean
                    timeout:
                      description: |-
                        Timeout is how long the attempt may run. If a command may still be on its way when the attempt ends, the fence
                        waits at least this long again.
                      type: string
                      x-kubernetes-validations:
                      - message: must be a duration, such as 60s
                        rule: duration(self) == duration(self)
                  required:
                  - action
                  - outlets
                  - started
                  - timeout
                  type: object
                type: array
              attemptsBeforeRetry:
                description: AttemptsBeforeRetry is how many attempts had been made
                  by then. They no longer count towards the policy's limit.
                format: int64
                maximum: 2147483647
                minimum: 0
                type: integer
              conditions:
                description: Conditions has the conditions Fenced, Released, Recovered,
                  Held and NeedsAttention.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      pattern: ^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d([.,]\d+)?(Z|[+-]([01]\d|2[0-4]):([0-5]\d|60))$
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              dryRun:
                description: DryRun says what Tenure would have done, if only the
                  policy's dry run kept it from acting.
                properties:
                  action:
                    description: Action is SwitchOff or Isolate, or Release for a
                      node that was off already.
                    type: string
                  plan:
                    description: Plan says in words what Tenure would have done.
                    type: string
                  rebooted:
                    description: Rebooted says that the node came back with a new
                      boot ID. If it came back without one, it had never stopped.
                    type: boolean
                  returned:
                    description: Returned is when the node came back by itself, if
                      it did.
                    format: date-time
                    pattern: ^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d[.,]\d{6}(Z|[+-]([01]\d|2[0-4]):([0-5]\d|60))$
                    type: string
                  time:
                    description: Time is when Tenure would have acted.
                    format: date-time
                    pattern: ^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d[.,]\d{6}(Z|[+-]([01]\d|2[0-4]):([0-5]\d|60))$
                    type: string
                required:
                - action
                - plan
                - time
                type: object
              evidence:
                description: Evidence is why the node was taken for dead, or unhealthy.
                type: string
              fence:
                description: |-
                  Fence is the confirmation that allows the release. If the node is later confirmed off, that replaces an isolation
                  or a crash dump here.
                properties:
                  doubted:
                    description: |-
                      Doubted identifies every outlet that the fence's devices had when the node was heard after the fence. Each entry
                      is a hash of an outlet's node and address. Such an outlet is not used until it is verified, its address
                      changes, or this record is deleted.
                    items:
                      type: string
                    type: array
                  heardAgain:
                    description: HeardAgain is when the node first renewed a Lease
                      after its fence, if it had no new boot ID by then.
                    format: date-time
                    pattern: ^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d[.,]\d{6}(Z|[+-]([01]\d|2[0-4]):([0-5]\d|60))$
                    type: string
                  method:
                    description: |-
                      Method says how the node was fenced: Switched, FoundOff, ConfirmedByPerson, Watchdog, Isolated or CrashDump. The
                      last two leave the node's boot running.
                    type: string
                  outlets:
                    description: Outlets lists the outlets that read off. It is empty
                      for a watchdog, a crash dump and a person's confirmation.
                    items:
                      description: Outlet is a device's outlet for the node, as it
                        was configured at the time.
                      properties:
                        device:
                          description: Device is the name of the FenceDevice.
                          type: string
                        fingerprint:
                          description: Fingerprint is the outlet's fingerprint, as
                            the FenceDevice's status showed it at the time.
                          type: string
                      required:
                      - device
                      - fingerprint
                      type: object
                    type: array
                  refuted:
                    description: |-
                      Refuted says that the node kept running under the same boot ID, so these outlets are not its own. They are not
                      trusted again until their configuration changes or this record is deleted.
                    type: boolean
                  time:
                    description: Time is when the fence was confirmed.
                    format: date-time
                    pattern: ^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d[.,]\d{6}(Z|[+-]([01]\d|2[0-4]):([0-5]\d|60))$
                    type: string
                  verified:
                    description: |-
                      Verified identifies the outlets that this fence's power cycle has verified, each by its binding in the
                      FenceDevice's status.
                    items:
                      type: string
                    type: array
                required:
                - method
                - time
                type: object
              fencedTooOften:
                description: FencedTooOften says that the node was left off because
                  this was its third fence in an hour.
                type: boolean
              isolation:
                description: Isolation is set once the node has been cut off from
                  its storage.
                properties:
                  outlets:
                    description: Outlets lists the storage outlets that read off.
                    items:
                      description: Outlet is a device's outlet for the node, as it
                        was configured at the time.
                      properties:
                        device:
                          description: Device is the name of the FenceDevice.
                          type: string
                        fingerprint:
                          description: Fingerprint is the outlet's fingerprint, as
                            the FenceDevice's status showed it at the time.
                          type: string
                      required:
                      - device
                      - fingerprint
                      type: object
                    type: array
                  time:
                    description: Time is when the isolation was confirmed.
                    format: date-time
                    pattern: ^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d[.,]\d{6}(Z|[+-]([01]\d|2[0-4]):([0-5]\d|60))$
                    type: string
                required:
                - outlets
                - time
                type: object
              lastHeartbeats:
                description: |-
                  LastHeartbeats holds the renewTime of the node's last known heartbeat from the kubelet and from the witness. Any
                  other heartbeat is a sign of life.
                properties:
                  kubelet:
                    description: Kubelet is the renewTime of the kubelet's Lease.
                    format: date-time
                    pattern: ^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d[.,]\d{6}(Z|[+-]([01]\d|2[0-4]):([0-5]\d|60))$
                    type: string
                  witness:
                    description: Witness is the renewTime of the witness's Lease.
                    format: date-time
                    pattern: ^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d[.,]\d{6}(Z|[+-]([01]\d|2[0-4]):([0-5]\d|60))$
                    type: string
                type: object
              markedForReset:
                description: MarkedForReset is when the node's Lease was seen to have
                  the mark that makes its watchdog reset it.
                format: date-time
                pattern: ^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d[.,]\d{6}(Z|[+-]([01]\d|2[0-4]):([0-5]\d|60))$
                type: string
              message:
                description: Message says where the fence stands, in words.
                type: string
              observedGeneration:
                description: ObservedGeneration is the generation of the spec that
                  this status describes.
                format: int64
                type: integer
              observedRecover:
                description: ObservedRecover is the last value of spec.recover that
                  was acted on.
                format: int32
                maximum: 2147483647
                minimum: -2147483648
                type: integer
              observedRetry:
                description: ObservedRetry is the last value of spec.retry that was
                  acted on.
                format: int32
                maximum: 2147483647
                minimum: -2147483648
                type: integer
              phase:
                description: Phase is the phase that the fence is in.
                type: string
              phaseSince:
                description: PhaseSince is when the phase began.
                format: date-time
                pattern: ^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d[.,]\d{6}(Z|[+-]([01]\d|2[0-4]):([0-5]\d|60))$
                type: string
              policy:
                description: Policy names the FencePolicy that the fence runs under.
                type: string
              powerCycle:
                description: PowerCycle is SwitchedOff and then SwitchedOn, for as
                  long as this fence can still verify its outlets.
                type: string
              readsOff:
                description: ReadsOff says that the node is silent and that its power
                  was last read as off. Such a node is not suspect.
                type: boolean
              release:
                description: Release is set just before the first pod is deleted.
                properties:
                  began:
                    description: Began is when the release began.
                    format: date-time
                    pattern: ^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d[.,]\d{6}(Z|[+-]([01]\d|2[0-4]):([0-5]\d|60))$
                    type: string
                  pods:
                    description: Pods names up to 250 of the pods that the release
                      deletes, each as NAMESPACE/NAME.
                    items:
                      type: string
                    type: array
                  podsDeleted:
                    description: PodsDeleted is when the last of the node's pods was
                      deleted.
                    format: date-time
                    pattern: ^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d[.,]\d{6}(Z|[+-]([01]\d|2[0-4]):([0-5]\d|60))$
                    type: string
                  truncated:
                    description: Truncated says that there were more pods or volumes
                      than are named.
                    type: boolean
                  volumes:
                    description: Volumes names up to 250 of the PersistentVolumeClaims
                      of those pods, each as NAMESPACE/NAME.
                    items:
                      type: string
                    type: array
                required:
                - began
                type: object
              timeline:
                description: Timeline lists the steps of the fence. A long timeline
                  keeps the first twenty and the last eighty.
                items:
                  description: Step is one entry in an incident's timeline.
                  properties:
                    message:
                      description: Message describes the step.
                      type: string
                    reason:
                      description: Reason names the step in one word, which is also
                        the reason of its Event.
                      type: string
                    time:
                      description: Time is when the step was taken.
                      format: date-time
                      pattern: ^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d[.,]\d{6}(Z|[+-]([01]\d|2[0-4]):([0-5]\d|60))$
                      type: string
                    warning:
                      description: Warning marks a brake, a failure or an alert.
                      type: boolean
                  required:
                  - message
                  - reason
                  - time
                  type: object
                type: array
              work:
                description: |-
                  Work says whether the node has Stateful work, which is a StatefulSet's pod or a pod with a persistent volume, or
                  only Stateless work. It is empty until the node's pods have been read.
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}


---
# Source: tenure/templates/agent-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tenure-agent
rules:
  - {apiGroups: [tenure.dev], resources: [fencedevices, nodefences], verbs: [get]}
  # The list shows whose BMC it is, if a BMC does not report its own node's UUID.
  - {apiGroups: [""], resources: [nodes], verbs: [get, list]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get]}

---
# Source: tenure/templates/controller-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tenure
rules:
  - {apiGroups: [tenure.dev], resources: [fencedevices, fencepolicies], verbs: [get, list, watch]}
  - {apiGroups: [tenure.dev], resources: [nodefences], verbs: [list, watch, create, patch, delete]}
  - {apiGroups: [tenure.dev], resources: [fencedevices/status, fencepolicies/status, nodefences/status, evacuations/status], verbs: [update]}
  - {apiGroups: [tenure.dev], resources: [evacuations], verbs: [list, watch, delete]}
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch, patch, delete]}
  - {apiGroups: [""], resources: [pods], verbs: [list, delete]}
  # A Job replaces a pod only once it is marked as failed.
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  - {apiGroups: [""], resources: [persistentvolumeclaims, persistentvolumes], verbs: [get]}
  - {apiGroups: [storage.k8s.io], resources: [volumeattachments], verbs: [list]}
  # One watch has to bring the kubelets' Leases, the witnesses' and the controller's own probe.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, list, watch]}
  - {apiGroups: ["", events.k8s.io], resources: [events], verbs: [create, patch]}

---
# Source: tenure/templates/evacuation.yaml
# This is what `tenure status` and `tenure evacuate` need. The role tenure-oncall adds fencing to it.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tenure-responder
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list, watch]}
  - {apiGroups: [""], resources: [pods], verbs: [get, list]}
  - {apiGroups: [""], resources: [nodes], verbs: [list]}
  - {apiGroups: [tenure.dev], resources: [evacuations], verbs: [list, create, update, delete]}
  - {apiGroups: [tenure.dev], resources: [nodefences, fencepolicies], verbs: [list]}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
    resourceNames: [tenure-evacuation]
    verbs: [get]

---
# Source: tenure/templates/evacuation.yaml
# This is what `tenure handoff` needs, and what lets `tenure evacuate` move Tenure's leaders at once. Bind it in the
# namespaces of the elections: bound in all, it could also forge the nodes' heartbeats.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tenure-handoff
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, update]}

---
# Source: tenure/templates/oncall.yaml
# Whoever has these two roles can follow the runbooks. They can switch nodes off, but cannot change a device or a policy.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tenure-oncall
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [nodes, pods], verbs: [get, list]}
  - {apiGroups: ["", events.k8s.io], resources: [events], verbs: [list, create]}
  - {apiGroups: [storage.k8s.io], resources: [volumeattachments], verbs: [get, list]}
  - {apiGroups: [tenure.dev], resources: [evacuations], verbs: [get, list, create, update, delete]}
  - {apiGroups: [tenure.dev], resources: [nodefences], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [tenure.dev], resources: [fencepolicies], verbs: [get, list]}
  # `tenure fence check` sets an annotation. The verb check makes the admission policy below limit the patch to that.
  - {apiGroups: [tenure.dev], resources: [fencedevices], verbs: [get, list, patch, check]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [tenure-pause], verbs: [get, create, update, patch]}
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
  - {apiGroups: [flowcontrol.apiserver.k8s.io], resources: [flowschemas], resourceNames: [tenure], verbs: [get]}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
    resourceNames: [tenure-evacuation, tenure-witness]
    verbs: [get]

---
# Source: tenure/templates/agent-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: tenure-agent
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: tenure-agent}
subjects:
  - {kind: ServiceAccount, name: tenure-agent, namespace: "tenure-system"}

---
# Source: tenure/templates/controller-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: tenure
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: tenure}
subjects:
  - {kind: ServiceAccount, name: tenure, namespace: "tenure-system"}

---
# Source: tenure/templates/agent-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: tenure-agent
  namespace: "tenure-system"
rules:
  - {apiGroups: [""], resources: [configmaps], resourceNames: [tenure-pause], verbs: [get]}

---
# Source: tenure/templates/controller-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: tenure
  namespace: "tenure-system"
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [tenure-controller, tenure-probe], verbs: [update, patch]}
  - {apiGroups: [batch], resources: [jobs], verbs: [get, watch, create, delete]}
  - {apiGroups: [""], resources: [pods], verbs: [watch]}
  - {apiGroups: [""], resources: [secrets], verbs: [list, watch]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [tenure-pause], verbs: [get, list, watch]}

---
# Source: tenure/templates/controller-rbac.yaml
# The controller puts each witness's cell on its Lease, and deletes the Leases of nodes that are gone.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: tenure
  namespace: "tenure-witness"
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [patch, delete]}

---
# Source: tenure/templates/oncall.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: tenure-oncall
  namespace: "tenure-system"
rules:
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
  - {apiGroups: [apps], resources: [deployments], verbs: [get, list]}

---
# Source: tenure/templates/witness.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: tenure-witness
  namespace: "tenure-witness"
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update, delete]}

---
# Source: tenure/templates/agent-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: tenure-agent
  namespace: "tenure-system"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: tenure-agent}
subjects:
  - {kind: ServiceAccount, name: tenure-agent, namespace: "tenure-system"}

---
# Source: tenure/templates/controller-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: tenure
  namespace: "tenure-system"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: tenure}
subjects:
  - {kind: ServiceAccount, name: tenure, namespace: "tenure-system"}

---
# Source: tenure/templates/controller-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: tenure
  namespace: "tenure-witness"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: tenure}
subjects:
  - {kind: ServiceAccount, name: tenure, namespace: "tenure-system"}

---
# Source: tenure/templates/witness.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: tenure-witness
  namespace: "tenure-witness"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: tenure-witness}
subjects:
  - {kind: ServiceAccount, name: tenure-witness, namespace: "tenure-witness"}

---
# Source: tenure/templates/witness.yaml
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: tenure-witness
  namespace: "tenure-witness"
  labels: {"app.kubernetes.io/component":"witness","app.kubernetes.io/name":"tenure"}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: tenure
      app.kubernetes.io/component: witness
  updateStrategy:
    rollingUpdate: {maxUnavailable: 10%}
  template:
    metadata:
      labels: {"app.kubernetes.io/component":"witness","app.kubernetes.io/name":"tenure"}
    spec:
      serviceAccountName: tenure-witness
      priorityClassName: "tenure"
      hostNetwork: false
      nodeSelector: {"kubernetes.io/os":"linux"}
      tolerations: [{"operator":"Exists"}]
      terminationGracePeriodSeconds: 10
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: witness
          image: "tenure:0.1.0"
          imagePullPolicy: IfNotPresent
          command: [/tenure, witness]
          args:
            - --node=$(NODE_NAME)
            - --namespace=tenure-witness
            - --peer-bind-address=[$(POD_IP)]:7411
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
          resources: {"requests":{"cpu":"10m","memory":"48Mi"}}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}

---
# Source: tenure/templates/controller.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tenure-controller
  namespace: "tenure-system"
  labels: {"app.kubernetes.io/component":"controller","app.kubernetes.io/name":"tenure"}
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: tenure
      app.kubernetes.io/component: controller
  # No two may share a node, so a surge could wait for ever.
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  template:
    metadata:
      labels: {"app.kubernetes.io/component":"controller","app.kubernetes.io/name":"tenure"}
    spec:
      serviceAccountName: tenure
      priorityClassName: "tenure"
      hostNetwork: false
      nodeSelector: {}
      tolerations: []
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels:
                  app.kubernetes.io/name: tenure
                  app.kubernetes.io/component: controller
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: topology.kubernetes.io/zone
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: tenure
                    app.kubernetes.io/component: controller
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: controller
          image: "tenure:0.1.0"
          imagePullPolicy: IfNotPresent
          command: [/tenure, controller]
          args:
            - --max-unhealthy=33%
            - --witness-namespace=tenure-witness
            - --metrics-bind-address=:8080
            - --health-probe-bind-address=:8081
            - "--image=tenure:0.1.0"
          ports:
            - {name: metrics, containerPort: 8080}
            - {name: health, containerPort: 8081}
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            timeoutSeconds: 5
          resources: {"requests":{"cpu":"100m","memory":"128Mi"}}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: scratch, mountPath: /tmp}
      volumes:
        - name: scratch
          emptyDir: {medium: Memory, sizeLimit: 16Mi}

---
# Source: tenure/templates/flowcontrol.yaml
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: tenure
spec:
  matchingPrecedence: 450
  priorityLevelConfiguration: {name: tenure}
  distinguisherMethod: {type: ByNamespace}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {name: tenure, namespace: "tenure-system"}
      resourceRules:
        - {verbs: ["*"], apiGroups: ["*"], resources: ["*"], namespaces: ["*"], clusterScope: true}

---
# Source: tenure/templates/flowcontrol.yaml
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: tenure-witness
spec:
  matchingPrecedence: 450
  priorityLevelConfiguration: {name: tenure-witness}
  distinguisherMethod: {type: ByNamespace}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {name: tenure-witness, namespace: "tenure-witness"}
      resourceRules:
        - {verbs: ["*"], apiGroups: ["*"], resources: ["*"], namespaces: ["*"], clusterScope: true}

---
# Source: tenure/templates/flowcontrol.yaml
# A level for each part, so that neither starves the other.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata:
  name: tenure
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: 20
    lendablePercent: 0
    limitResponse:
      type: Queue
      queuing: {queues: 16, handSize: 4, queueLengthLimit: 100}

---
# Source: tenure/templates/flowcontrol.yaml
# A level for each part, so that neither starves the other.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata:
  name: tenure-witness
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: 20
    lendablePercent: 0
    limitResponse:
      type: Queue
      queuing: {queues: 16, handSize: 4, queueLengthLimit: 100}

---
# Source: tenure/templates/evacuation.yaml
# Tenure's elector knows a refusal by this policy's name.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: tenure-evacuation
spec:
  # A fault here must not cost every leader in the cluster its Lease.
  failurePolicy: Ignore
  paramKind: {apiVersion: tenure.dev/v1alpha1, kind: Evacuation}
  matchConstraints:
    # Each Evacuation adds to the cost of every write that is matched.
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: [kube-node-lease, "tenure-witness"]
    resourceRules:
      - {apiGroups: [coordination.k8s.io], apiVersions: [v1], resources: [leases], operations: [CREATE, UPDATE]}
      - {apiGroups: [tenure.dev], apiVersions: [v1alpha1], resources: [evacuations], operations: [UPDATE]}
  variables:
    - name: lease
      expression: dyn(object).spec
    - name: old
      expression: "oldObject == null ? dyn({}) : dyn(oldObject).spec"
    - name: holder
      expression: variables.lease.?holderIdentity.orValue('')
    # CEL has no clock. The time that is being written serves as one.
    - name: now
      expression: timestamp(variables.lease.renewTime)
    - name: takesOrRenews
      expression: >-
        request.resource.resource == 'leases' && has(dyn(object).spec) && has(variables.lease.acquireTime) &&
        has(variables.lease.renewTime) && variables.holder != '' && variables.lease != variables.old
    - name: covered
      expression: >-
        variables.now < timestamp(params.spec.until) &&
        (size(params.spec.?namespaces.orValue([])) == 0 || request.namespace in params.spec.namespaces) &&
        !(request.namespace + '/' + object.metadata.name in params.spec.?except.orValue([]))

    # A token's node is vouched for, so it wins over the host name at the start of the identity.
    - name: tokenNodes
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([])
    - name: host
      expression: "size(variables.tokenNodes) > 0 ? variables.tokenNodes[0] : variables.holder.split('_', 2)[0]"
    - name: onBarredNode
      expression: >-
        variables.host in params.spec.?nodes.orValue([]) || variables.host in params.?status.?nodes.orValue([]) ||
        size(variables.tokenNodes) == 0 && variables.host in params.spec.?hostnames.orValue([])
    # client-go never removes a label, so only one that Tenure stamped in this very write is surely the writer's.
    - name: stamp
      expression: object.metadata.?annotations[?'tenure.dev/term'].orValue('')
    - name: inBarredZone
      expression: >-
        has(params.spec.zone) && object.metadata.?labels[?'topology.kubernetes.io/zone'].orValue('') == params.spec.zone &&
        (size(variables.tokenNodes) == 0 && !(variables.host in params.spec.?elsewhere.orValue([])) ||
         variables.stamp.contains('"renewTime":"' + string(variables.lease.renewTime) + '"') &&
         variables.stamp.matches('"labels":\\[[^\\]]*"topology\\.kubernetes\\.io/zone"'))

    # Nothing is evacuated into nothing. Within the first grace period no write from inside passes, so a holder
    # that has been admitted since was the last resort, and is kept. acquireTime would not show that, because
    # client-go keeps the old one when it comes back under its old identity.
    - name: grace
      expression: duration(params.spec.gracePeriod)
    - name: settled
      expression: timestamp(params.spec.?since.orValue(params.metadata.creationTimestamp)) + variables.grace
    - name: oldHolder
      expression: variables.old.?holderIdentity.orValue('')
    - name: lastResort
      expression: >-
        variables.now >= variables.settled && (!has(variables.old.renewTime) ||
         variables.oldHolder == variables.holder && timestamp(variables.old.renewTime) >= variables.settled ||
         variables.now - timestamp(variables.old.renewTime) >= variables.grace +
           duration(string(variables.oldHolder == '' ? 0 : variables.old.?leaseDurationSeconds.orValue(0)) + 's'))
  validations:
    - expression: >-
        !(variables.takesOrRenews && variables.covered && (variables.onBarredNode || variables.inBarredZone) && !variables.lastResort)
      reason: Forbidden
      messageExpression: >-
        'this replica may not lead: the Evacuation ' + params.metadata.name + ' bars where it runs until ' + string(params.spec.until)
    # `tenure evacuate` provokes this refusal, as proof that the policy is in force with the Evacuation as it stands.
    - expression: >-
        request.resource.resource == 'leases' || !request.dryRun ||
        object.metadata.?annotations[?'tenure.dev/proof'].orValue('') != params.metadata.uid + '/' + string(params.metadata.generation)
      reason: Forbidden
      message: the evacuation is in force

---
# Source: tenure/templates/oncall.yaml
# Whoever could change a device's address could have its password sent there.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: tenure-oncall
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [tenure.dev], apiVersions: [v1alpha1], resources: [fencedevices], operations: [UPDATE]}
  validations:
    - expression: >-
        dyn(object).spec == dyn(oldObject).spec &&
        dyn(object).metadata.?ownerReferences.orValue([]) == dyn(oldObject).metadata.?ownerReferences.orValue([]) ||
        !authorizer.requestResource.check('check').allowed() || authorizer.requestResource.check('update').allowed()
      reason: Forbidden
      message: the role tenure-oncall may check a device, but changing one takes the right to update fencedevices

---
# Source: tenure/templates/parameters.yaml
# A parameter has no type in the FenceDevice's schema, so that schema's own rules cannot see it.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: tenure-parameters
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [tenure.dev], apiVersions: [v1alpha1], resources: [fencedevices], operations: [CREATE, UPDATE]}
  matchConditions:
    - name: the-spec-changes
      expression: oldObject == null || dyn(object).spec != dyn(oldObject).spec
  variables:
    - name: spec
      expression: dyn(object).spec
    - name: shared
      expression: "has(variables.spec.parameters) ? variables.spec.parameters : dyn({})"
    - name: nodes
      expression: "has(variables.spec.nodes) ? variables.spec.nodes : dyn({})"
    - name: layers
      expression: >-
        [variables.shared] + variables.nodes.map(node, has(variables.nodes[node].parameters), variables.nodes[node].parameters)
    # For each layer that has any, the parameters that are not text and would have to be.
    - name: unquoted
      expression: >-
        variables.layers.map(p, p.filter(name, type(p[name]) != string && !(
          (type(p[name]) == int || type(p[name]) == double) && name.matches('^(--)?(ipport|udpport|cipher|delay|lanplus|ssl|ssh|notls|quiet|verbose|inet[46].only|port.as.ip|ssl.(in)?secure|snmp.version|verbose.level|retry.on|.*(timeout|wait|sleep))$') ||
          type(p[name]) == bool && !name.matches('(?i)pass|secret|token|community|key|^(--)?(ip|ipaddr|plug|port|uuid|username|login|switch|managed|region|zone|project)$')
        ))).filter(names, size(names) > 0)
  validations:
    - expression: size(variables.unquoted) == 0
      messageExpression: >-
        'put the value of the parameter ' + variables.unquoted[0][0] + ' in quotes, as one line of text: ' +
        'YAML may change the spelling of a bare value, as it turns 010 into 8'
      message: put the values of the parameters in quotes, because YAML may change the spelling of a bare value
    - expression: >-
        variables.layers.all(p, !('action' in p || 'missing_as_off' in p || 'password_script' in p || 'passwd_script' in p))
      message: >-
        Tenure chooses the action, and refuses parameters that run a program or fake a status: remove action,
        missing_as_off and password_script
    - expression: variables.layers.all(p, !('method' in p) || p['method'] != 'cycle')
      message: "method=cycle can report success without cutting the power: remove it"
    - expression: "!has(variables.spec.plugFrom) || !['plug', 'port', 'uuid'].exists(name, name in variables.shared)"
      message: with plugFrom, the shared parameters must not name a plug

---
# Source: tenure/templates/witness.yaml
# Without this, one broken or hostile node could speak for the others, or fall silent in their name.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: tenure-witness
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: "tenure-witness"}
    resourceRules:
      - {apiGroups: [coordination.k8s.io], apiVersions: ["*"], resources: [leases], operations: [CREATE, UPDATE, DELETE]}
  matchConditions:
    - name: by-a-witness
      expression: request.userInfo.username == 'system:serviceaccount:' + request.namespace + ':tenure-witness'
  validations:
    - expression: >-
        has(request.userInfo.extra) && 'authentication.kubernetes.io/node-name' in request.userInfo.extra &&
        request.name in request.userInfo.extra['authentication.kubernetes.io/node-name']
      reason: Forbidden
      message: a witness may write only the Lease that is named after the node in its pod's token
    - expression: >-
        request.operation == 'DELETE' ||
        object.metadata.?annotations[?'tenure.dev/cell'].orValue('') ==
        (oldObject == null ? '' : oldObject.metadata.?annotations[?'tenure.dev/cell'].orValue(''))
      reason: Forbidden
      message: only the controller may choose a witness's cell

---
# Source: tenure/templates/evacuation.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: tenure-evacuation
spec:
  policyName: tenure-evacuation
  validationActions: [Deny]
  paramRef: {selector: {}, parameterNotFoundAction: Allow}

---
# Source: tenure/templates/oncall.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: tenure-oncall
spec:
  policyName: tenure-oncall
  validationActions: [Deny]

---
# Source: tenure/templates/parameters.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: tenure-parameters
spec:
  policyName: tenure-parameters
  validationActions: [Deny]

---
# Source: tenure/templates/witness.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: tenure-witness
spec:
  policyName: tenure-witness
  validationActions: [Deny]
