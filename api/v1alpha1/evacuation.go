package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Evacuation bars a zone, or some nodes, from holding election Leases. The API server enforces it by itself.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=evac,categories=tenure
// +kubebuilder:metadata:annotations="helm.sh/resource-policy=keep"
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Zone,type=string,JSONPath=`.spec.zone`
// +kubebuilder:printcolumn:name=Until,type=string,JSONPath=`.spec.until`
// +kubebuilder:printcolumn:name=Nodes,type=string,priority=1,JSONPath=`.spec.nodes`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type Evacuation struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec EvacuationSpec `json:"spec"`
	// +optional
	Status EvacuationStatus `json:"status,omitzero"`
}

// EvacuationSpec says where leaders may not be, and for how long.
//
// +kubebuilder:validation:XValidation:rule="has(self.zone) || has(self.nodes) && size(self.nodes) > 0",message="name a zone, or some nodes"
type EvacuationSpec struct {
	// Zone bars a holder whose Lease has this topology.kubernetes.io/zone label. The zone's nodes must be
	// listed too, since admission cannot look them up; a controller, if one runs, adds the missing ones.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	Zone string `json:"zone,omitempty"`
	// Nodes bars a writer whose token, or else whose identity, names one of them.
	// +kubebuilder:validation:MaxItems=5000
	Nodes []string `json:"nodes,omitempty"`
	// Hostnames are what those nodes are called in an identity, where that is not their name.
	// +kubebuilder:validation:MaxItems=10000
	Hostnames []string `json:"hostnames,omitempty"`
	// Elsewhere are the host names of the other nodes. A writer with one of them in its identity is not barred
	// by a zone label that it inherited.
	// +kubebuilder:validation:MaxItems=10000
	Elsewhere []string `json:"elsewhere,omitempty"`

	// Until is when the policy stops refusing.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Pattern=`^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d([.,]\d+)?(Z|[+-]([01]\d|2[0-4]):([0-5]\d|60))$`
	Until metav1.Time `json:"until"`
	// Since is when the evacuation came into force as it now stands. The default is its creation.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Pattern=`^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d([.,]\d+)?(Z|[+-]([01]\d|2[0-4]):([0-5]\d|60))$`
	Since *metav1.Time `json:"since,omitempty"`
	// GracePeriod is how long a Lease must be vacant before it may be taken from inside, and kept.
	// +kubebuilder:default="30s"
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('1s')",message="must be a duration of at least 1s, such as 30s"
	GracePeriod *metav1.Duration `json:"gracePeriod,omitempty"`

	// Namespaces limits it to their Leases. Empty means all.
	// +kubebuilder:validation:MaxItems=1000
	Namespaces []string `json:"namespaces,omitempty"`
	// Except are Leases to leave alone, each as NAMESPACE/NAME.
	// +kubebuilder:validation:MaxItems=5000
	// +kubebuilder:validation:items:Pattern=`^[a-z0-9-]+/[^/]+$`
	Except []string `json:"except,omitempty"`
}

// EvacuationStatus is written by the controller, where one runs.
type EvacuationStatus struct {
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// Nodes are in the zone and not in the spec. They are barred too.
	Nodes []string `json:"nodes,omitempty"`
}

// EvacuationList is a list of evacuations.
//
// +kubebuilder:object:root=true
type EvacuationList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Evacuation `json:"items"`
}
