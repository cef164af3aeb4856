---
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
                  Elsewhere are the host names of the other nodes. A writer with one of them in its identity is not barred
                  by a zone label that it inherited.
                items:
                  type: string
                maxItems: 10000
                type: array
              except:
                description: Except are Leases to leave alone, each as NAMESPACE/NAME.
                items:
                  pattern: ^[a-z0-9-]+/[^/]+$
                  type: string
                maxItems: 5000
                type: array
              gracePeriod:
                default: 30s
                description: GracePeriod is how long a Lease must be vacant before
                  it may be taken from inside, and kept.
                type: string
                x-kubernetes-validations:
                - message: must be a duration of at least 1s, such as 30s
                  rule: duration(self) >= duration('1s')
              hostnames:
                description: Hostnames are what those nodes are called in an identity,
                  where that is not their name.
                items:
                  type: string
                maxItems: 10000
                type: array
              namespaces:
                description: Namespaces limits it to their Leases. Empty means all.
                items:
                  type: string
                maxItems: 1000
                type: array
              nodes:
                description: Nodes bars a writer whose token, or else whose identity,
                  names one of them.
                items:
                  type: string
                maxItems: 5000
                type: array
              since:
                description: Since is when the evacuation came into force as it now
                  stands. The default is its creation.
                format: date-time
                pattern: ^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d([.,]\d+)?(Z|[+-]([01]\d|2[0-4]):([0-5]\d|60))$
                type: string
              until:
                description: Until is when the policy stops refusing.
                format: date-time
                pattern: ^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d([.,]\d+)?(Z|[+-]([01]\d|2[0-4]):([0-5]\d|60))$
                type: string
              zone:
                description: |-
                  Zone bars a holder whose Lease has this topology.kubernetes.io/zone label. The zone's nodes must be
                  listed too, since admission cannot look them up; a controller, if one runs, adds the missing ones.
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
            description: EvacuationStatus is written by the controller, where one
              runs.
            properties:
              nodes:
                description: Nodes are in the zone and not in the spec. They are barred
                  too.
                items:
                  type: string
                type: array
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
