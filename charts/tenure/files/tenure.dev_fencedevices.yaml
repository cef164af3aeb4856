---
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
        description: FenceDevice maps nodes to the outlets that switch their power.
          Nothing else does.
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
              FenceDeviceSpec is an agent with its parameters. From weakest to strongest, they come from the shared
              parameters, the shared Secret, the node's parameters and the node's Secret.
            properties:
              agent:
                description: Agent is a ClusterLabs agent, such as fence_ipmilan,
                  or the built-in redfish.
                maxLength: 64
                type: string
                x-kubernetes-validations:
                - message: agent must be redfish, or the plain name of a ClusterLabs
                    agent such as fence_ipmilan, without a path
                  rule: self == 'redfish' || self.matches('^fence_[a-z0-9_-]+$')
              caBundle:
                description: CABundle has, as PEM, the certificates that the Redfish
                  service's is checked against. The default is the system's.
                maxLength: 262144
                type: string
              nodes:
                additionalProperties:
                  description: Settings are parameters, given directly or in a Secret.
                  properties:
                    parameters:
                      additionalProperties:
                        description: Parameter is one line of text.
                        maxLength: 1024
                        pattern: ^[^\r\n]*$
                        type: string
                      description: Parameters are named as in the agent's metadata.
                        Quote numbers and booleans.
                      maxProperties: 32
                      type: object
                      x-kubernetes-validations:
                      - message: 'Tenure chooses the action, and refuses parameters
                          that run a program or fake a status: remove action, missing_as_off
                          and password_script'
                        rule: '!(''action'' in self || ''missing_as_off'' in self
                          || ''password_script'' in self || ''passwd_script'' in self)'
                      - message: 'method=cycle can report success without cutting
                          the power: remove it'
                        rule: '!(''method'' in self) || self[''method''] != ''cycle'''
                    secretName:
                      description: SecretName names a Secret in the controller's namespace,
                        whose keys are parameters.
                      maxLength: 253
                      type: string
                  type: object
                description: Nodes are those that the device switches, by name, each
                  with its own settings.
                maxProperties: 1000
                type: object
              parameters:
                additionalProperties:
                  description: Parameter is one line of text.
                  maxLength: 1024
                  pattern: ^[^\r\n]*$
                  type: string
                description: Parameters are named as in the agent's metadata. Quote
                  numbers and booleans.
                maxProperties: 32
                type: object
                x-kubernetes-validations:
                - message: 'Tenure chooses the action, and refuses parameters that
                    run a program or fake a status: remove action, missing_as_off
                    and password_script'
                  rule: '!(''action'' in self || ''missing_as_off'' in self || ''password_script''
                    in self || ''passwd_script'' in self)'
                - message: 'method=cycle can report success without cutting the power:
                    remove it'
                  rule: '!(''method'' in self) || self[''method''] != ''cycle'''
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
          status:
            description: FenceDeviceStatus is what the controller has read from the
              device.
            properties:
              conditions:
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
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
                    fingerprint:
                      description: Fingerprint stands for the configuration, without
                        credentials, and the Node object that the trust was gained
                        under.
                      type: string
                    power:
                      description: Power is the last reading, and empty if that failed.
                      type: string
                    problem:
                      description: Problem says what is wrong, and what to do.
                      type: string
                    trusted:
                      description: Trusted says that the outlet has read on while
                        the node was alive. Only then is it switched, or believed
                        to be off.
                      type: boolean
                  required:
                  - trusted
                  type: object
                description: Nodes has each node's outlet.
                type: object
              observedCheck:
                description: ObservedCheck is the last value of the annotation tenure.dev/check
                  for which every outlet was read.
                type: string
              observedGeneration:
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
