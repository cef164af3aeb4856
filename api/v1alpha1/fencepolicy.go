package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// FencePolicy says which nodes are fenced when they die, with which devices, and within which limits.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=fpol,categories=tenure
// +kubebuilder:metadata:annotations="helm.sh/resource-policy=keep"
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Mode,type=string,JSONPath=`.spec.mode`
// +kubebuilder:printcolumn:name=Nodes,type=integer,JSONPath=`.status.selected`
// +kubebuilder:printcolumn:name=Protected,type=integer,JSONPath=`.status.protected`
// +kubebuilder:printcolumn:name=Held,type=string,JSONPath=`.status.conditions[?(@.type=="Held")].status`
// +kubebuilder:printcolumn:name=Status,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type FencePolicy struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec FencePolicySpec `json:"spec"`
	// +optional
	Status FencePolicyStatus `json:"status,omitzero"`
}

// FencePolicySpec needs only a selector and the power levels.
type FencePolicySpec struct {
	// NodeSelector picks the nodes. Use labels under node-restriction.kubernetes.io, which a kubelet cannot set.
	NodeSelector metav1.LabelSelector `json:"nodeSelector"`

	// Mode is Enforce, or DryRun, which only records what it would have done.
	// +kubebuilder:default=DryRun
	Mode Mode `json:"mode,omitempty"`

	// Power has the levels, which are tried in order.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=5
	Power []Level `json:"power"`

	// SilentFor is how long a kubelet must be silent when no witness speaks for its node. A healthy kubelet
	// can be silent for 55 s when an API server dies.
	// +kubebuilder:default="65s"
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('1s')",message="must be a duration of at least 1s, such as 65s"
	SilentFor *metav1.Duration `json:"silentFor,omitempty"`

	// WitnessSilentFor is how long a witness must be silent. The kubelet must also have missed a renewal.
	// +kubebuilder:default="10s"
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('1s')",message="must be a duration of at least 1s, such as 10s"
	WitnessSilentFor *metav1.Duration `json:"witnessSilentFor,omitempty"`

	// MaxUnhealthy is how many of the nodes may be suspect before the network is blamed and no power is cut.
	// A percentage rounds up.
	// +kubebuilder:default="20%"
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:XValidation:rule="type(self) == int ? self >= 0 : self.matches('^(100|[1-9]?[0-9])%$')",message="must be a count, or a percentage from 0% to 100%"
	MaxUnhealthy *intstr.IntOrString `json:"maxUnhealthy,omitempty"`

	// MaxConcurrent is how many fences may be switching or releasing at once.
	// +kubebuilder:default=1
	// +kubebuilder:validation:Minimum=1
	MaxConcurrent int32 `json:"maxConcurrent,omitempty"`

	// AfterRelease is what becomes of a node once its work has moved.
	// +kubebuilder:default=PowerOn
	AfterRelease AfterRelease `json:"afterRelease,omitempty"`

	// OnlyStateful spares nodes with no StatefulSet pod and no attached volume.
	OnlyStateful bool `json:"onlyStateful,omitempty"`

	// FailureDomain is a node label. No power is cut where every one of several nodes that share its value is suspect.
	// +kubebuilder:validation:MaxLength=317
	FailureDomain string `json:"failureDomain,omitempty"`

	// Attempts limits the tries at switching.
	// +kubebuilder:default={}
	// +optional
	Attempts Attempts `json:"attempts,omitzero"`

	// RebootGrace is how long a cordoned node may be silent.
	// +kubebuilder:default="15m"
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('0s')",message="must be a duration, such as 15m"
	RebootGrace *metav1.Duration `json:"rebootGrace,omitempty"`

	// ReleaseTimeout is how long to wait for the deleted pods and their attachments to go. After it, a pod's
	// finalizer no longer keeps the node off; an attachment does, and raises an alert.
	// +kubebuilder:default="2m"
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('1s')",message="must be a duration of at least 1s, such as 2m"
	ReleaseTimeout *metav1.Duration `json:"releaseTimeout,omitempty"`

	// StableFor is how long a node must be Ready after its boot before it gets work again.
	// +kubebuilder:default="30s"
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('0s')",message="must be a duration, such as 30s"
	StableFor *metav1.Duration `json:"stableFor,omitempty"`

	// RecoveryTimeout is how long after the power is back an absent node raises an alert.
	// +kubebuilder:default="15m"
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('1s')",message="must be a duration of at least 1s, such as 15m"
	RecoveryTimeout *metav1.Duration `json:"recoveryTimeout,omitempty"`
}

// Mode says whether a policy acts.
//
// +kubebuilder:validation:Enum=Enforce;DryRun
type Mode string

// The modes.
const (
	ModeEnforce Mode = "Enforce"
	ModeDryRun  Mode = "DryRun"
)

// AfterRelease is what becomes of a fenced node.
//
// +kubebuilder:validation:Enum=PowerOn;StayOff
type AfterRelease string

// The choices after a release.
const (
	AfterReleasePowerOn AfterRelease = "PowerOn"
	AfterReleaseStayOff AfterRelease = "StayOff"
)

// Level is one way to cut a node's power.
type Level struct {
	// Devices names FenceDevices. The node is fenced when all of them read off.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=4
	// +kubebuilder:validation:items:MinLength=1
	// +kubebuilder:validation:items:MaxLength=253
	// +listType=set
	Devices []string `json:"devices"`
}

// Attempts limits the tries at switching.
type Attempts struct {
	// Timeout is how long one level may take, with its status reads.
	// +kubebuilder:default="60s"
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('1s') && duration(self) <= duration('30m')",message="must be a duration from 1s to 30m"
	Timeout *metav1.Duration `json:"timeout,omitempty"`
	// Backoff is the wait after every level has failed. It doubles each time.
	// +kubebuilder:default="10s"
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('1s') && duration(self) <= duration('1h')",message="must be a duration from 1s to 1h"
	Backoff *metav1.Duration `json:"backoff,omitempty"`
	// Limit is how often each level is tried before the fence waits for a person.
	// +kubebuilder:default=5
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=20
	Limit int32 `json:"limit,omitempty"`
}

// FencePolicyStatus says which nodes are protected.
type FencePolicyStatus struct {
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// Selected counts the nodes that the selector picks.
	// +optional
	Selected int32 `json:"selected"`
	// Protected counts those that could be fenced, in Enforce mode, if they died now.
	// +optional
	Protected int32 `json:"protected"`
	// ProtectedNodes names them.
	ProtectedNodes []string `json:"protectedNodes,omitempty"`
	// Unprotected says, for up to 500 of the others, why not.
	Unprotected map[string]string `json:"unprotected,omitempty"`
}

// FencePolicyList is a list of policies.
//
// +kubebuilder:object:root=true
type FencePolicyList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []FencePolicy `json:"items"`
}
