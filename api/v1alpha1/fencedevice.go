package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// FenceDevice maps nodes to the outlets that switch their power. Nothing else does.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=fdev,categories=tenure
// +kubebuilder:metadata:annotations="helm.sh/resource-policy=keep"
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Agent,type=string,JSONPath=`.spec.agent`
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Status,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type FenceDevice struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec FenceDeviceSpec `json:"spec"`
	// +optional
	Status FenceDeviceStatus `json:"status,omitzero"`
}

// FenceDeviceSpec is an agent with its parameters. From weakest to strongest, they come from the shared
// parameters, the shared Secret, the node's parameters and the node's Secret.
//
// +kubebuilder:validation:XValidation:rule="!has(self.caBundle) || self.agent == 'redfish'",message="caBundle is only for the built-in agent redfish; a ClusterLabs agent trusts its image's certificates"
type FenceDeviceSpec struct {
	// Agent is a ClusterLabs agent, such as fence_ipmilan, or the built-in redfish.
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:XValidation:rule="self == 'redfish' || self.matches('^fence_[a-z0-9_-]+$')",message="agent must be redfish, or the plain name of a ClusterLabs agent such as fence_ipmilan, without a path"
	Agent string `json:"agent"`

	Settings `json:",inline"`

	// CABundle has, as PEM, the certificates that the Redfish service's is checked against. The default is the system's.
	// +kubebuilder:validation:MaxLength=262144
	CABundle string `json:"caBundle,omitempty"`

	// Nodes are those that the device switches, by name, each with its own settings.
	// +kubebuilder:validation:MaxProperties=1000
	Nodes map[string]Settings `json:"nodes,omitempty"`
}

// Settings are parameters, given directly or in a Secret.
type Settings struct {
	// Parameters are named as in the agent's metadata. Quote numbers and booleans.
	// +kubebuilder:validation:MaxProperties=32
	// +kubebuilder:validation:XValidation:rule="!('action' in self || 'missing_as_off' in self || 'password_script' in self || 'passwd_script' in self)",message="Tenure chooses the action, and refuses parameters that run a program or fake a status: remove action, missing_as_off and password_script"
	// +kubebuilder:validation:XValidation:rule="!('method' in self) || self['method'] != 'cycle'",message="method=cycle can report success without cutting the power: remove it"
	Parameters map[string]Parameter `json:"parameters,omitempty"`

	// SecretName names a Secret in the controller's namespace, whose keys are parameters.
	// +kubebuilder:validation:MaxLength=253
	SecretName string `json:"secretName,omitempty"`
}

// Parameter is one line of text.
//
// +kubebuilder:validation:MaxLength=1024
// +kubebuilder:validation:Pattern=`^[^\r\n]*$`
type Parameter string

// FenceDeviceStatus is what the controller has read from the device.
type FenceDeviceStatus struct {
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// ObservedCheck is the last value of the annotation tenure.dev/check for which every outlet was read.
	ObservedCheck string `json:"observedCheck,omitempty"`
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// Nodes has each node's outlet.
	Nodes map[string]OutletStatus `json:"nodes,omitempty"`
}

// OutletStatus is one node's outlet.
type OutletStatus struct {
	// Power is the last reading, and empty if that failed.
	Power Power `json:"power,omitempty"`
	// Trusted says that the outlet has read on while the node was alive. Only then is it switched, or believed to be off.
	Trusted bool `json:"trusted"`
	// Fingerprint stands for the configuration, without credentials, and the Node object that the trust was gained under.
	Fingerprint string `json:"fingerprint,omitempty"`
	// Problem says what is wrong, and what to do.
	Problem string `json:"problem,omitempty"`
}

// Power is the state of an outlet.
type Power string

// The states of an outlet.
const (
	PowerOn  Power = "On"
	PowerOff Power = "Off"
)

// FenceDeviceList is a list of devices.
//
// +kubebuilder:object:root=true
type FenceDeviceList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []FenceDevice `json:"items"`
}
