---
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
