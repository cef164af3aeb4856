---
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
