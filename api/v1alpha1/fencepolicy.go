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

// FencePolicySpec needs only a selector, and the power levels, an isolation or the watchdog.
//
// +kubebuilder:validation:XValidation:rule="has(self.power) || has(self.isolate) || has(self.watchdog)",message="give power, isolate or both, or else watchdog: a node that nothing cuts off cannot be fenced"
// +kubebuilder:validation:XValidation:rule="has(self.power) || has(self.watchdog) || !has(self.isolate) || has(self.isolate.releaseClasses)",message="without power, isolate needs releaseClasses, or nothing would ever be released"
// +kubebuilder:validation:XValidation:rule="!has(self.watchdog) || !has(self.kdump)",message="give watchdog or kdump, and not both: the watchdog would reset a node in the middle of its crash dump"
type FencePolicySpec struct {
	// NodeSelector picks the nodes. Use labels under node-restriction.kubernetes.io, which a kubelet cannot set.
	// +kubebuilder:validation:XValidation:rule="!has(self.matchExpressions) || self.matchExpressions.all(e, has(e.values) && size(e.values) > 0 ? e.operator in ['In', 'NotIn'] : e.operator in ['Exists', 'DoesNotExist'])",message="an operator must be In or NotIn, with values, or Exists or DoesNotExist, without values"
	NodeSelector metav1.LabelSelector `json:"nodeSelector"`

	// Mode says whether Tenure acts. Under DryRun, it only records what it would have done.
	// +kubebuilder:default=DryRun
	Mode Mode `json:"mode,omitempty"`

	// Power lists the ways to cut a node's power, called levels. They are tried in order.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=5
	Power []Level `json:"power,omitempty"`

	// Isolate cuts the node off from its storage first, and makes power the last resort.
	Isolate *Isolate `json:"isolate,omitempty"`

	// Watchdog has each node reset itself when it is fenced. With power levels, it is the last level. An armed node also
	// resets whenever it loses the API server and all its peers. The chart needs witness.watchdog.enabled.
	Watchdog *Watchdog `json:"watchdog,omitempty"`

	// Kdump lets a node that is writing a crash dump keep its power. The controller needs --kdump-bind-address.
	Kdump *Kdump `json:"kdump,omitempty"`

	// UnhealthyConditions lists node conditions that get a node fenced even while it sends heartbeats. The brakes still
	// apply.
	// +kubebuilder:validation:MaxItems=16
	// +listType=map
	// +listMapKey=type
	// +listMapKey=status
	UnhealthyConditions []UnhealthyCondition `json:"unhealthyConditions,omitempty"`

	// SilentFor is how long a kubelet must be silent before its node is fenced, if the node has no witness. A healthy
	// kubelet can be silent for 55 s when an API server dies.
	// +kubebuilder:default="65s"
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('1s')",message="must be a duration of at least 1s, such as 65s"
	SilentFor *metav1.Duration `json:"silentFor,omitempty"`

	// WitnessSilentFor is how long a witness must be silent before its node is fenced. The kubelet must also have
	// missed a renewal.
	// +kubebuilder:default="10s"
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('1s')",message="must be a duration of at least 1s, such as 10s"
	WitnessSilentFor *metav1.Duration `json:"witnessSilentFor,omitempty"`

	// LostFor, if it is set, is how long a node must be lost to its peers before it is fenced. A node is lost when neither
	// its witness nor its kernel answers them, and it sends no heartbeat. A node that only stalls for this long is reset.
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('2s') && duration(self) <= duration('1h')",message="must be a duration from 2s to 1h"
	LostFor *metav1.Duration `json:"lostFor,omitempty"`

	// OnCutOff says what happens to a node that its peers still hear, and the API server does not. It is fenced like a dead
	// node, or it is spared for as long as they hear it.
	// +kubebuilder:default=Fence
	OnCutOff OnCutOff `json:"onCutOff,omitempty"`

	// MaxUnhealthy is how many of the policy's nodes may be suspect. If more are, Tenure assumes a network fault and
	// cuts no power. A percentage rounds up.
	// +kubebuilder:default="20%"
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:XValidation:rule="type(self) == int ? self >= 0 : self.matches('^(100|[1-9]?[0-9])%$')",message="must be a count, or a percentage from 0% to 100%"
	// +kubebuilder:validation:XValidation:rule="type(self) != int || self <= 2147483647",message="must be a count of at most 2147483647"
	MaxUnhealthy *intstr.IntOrString `json:"maxUnhealthy,omitempty"`

	// MaxConcurrent is how many fences may be switching or releasing at once.
	// +kubebuilder:default=1
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=2147483647
	MaxConcurrent int32 `json:"maxConcurrent,omitempty"`

	// AfterRelease says what happens to a fenced node once its work has moved: it is switched on again, it stays off,
	// or it stays off and its Node is deleted.
	// +kubebuilder:default=PowerOn
	AfterRelease AfterRelease `json:"afterRelease,omitempty"`

	// OnlyStateful spares nodes with no StatefulSet pod and no attached volume.
	OnlyStateful bool `json:"onlyStateful,omitempty"`

	// FailureDomain is the key of a node label. If several nodes share a value of that label and all of them are
	// suspect, Tenure does not cut their power.
	// +kubebuilder:validation:MaxLength=317
	FailureDomain string `json:"failureDomain,omitempty"`

	// Attempts sets the timeout of an attempt to switch, and how often it is repeated.
	// +kubebuilder:default={}
	// +optional
	Attempts Attempts `json:"attempts,omitzero"`

	// RebootGrace is how long a cordoned node may be silent before it is fenced.
	// +kubebuilder:default="15m"
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('0s')",message="must be a duration, such as 15m"
	RebootGrace *metav1.Duration `json:"rebootGrace,omitempty"`

	// ReleaseTimeout is how long to wait for the deleted pods and their volume attachments to go. After this time, a
	// pod that a finalizer holds no longer keeps the node off. A remaining attachment still keeps it off, and raises an
	// alert.
	// +kubebuilder:default="2m"
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('1s')",message="must be a duration of at least 1s, such as 2m"
	ReleaseTimeout *metav1.Duration `json:"releaseTimeout,omitempty"`

	// StableFor is how long a node must be Ready after its boot before it gets work again.
	// +kubebuilder:default="30s"
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('0s')",message="must be a duration, such as 30s"
	StableFor *metav1.Duration `json:"stableFor,omitempty"`

	// RecoveryTimeout is how long a node has to return after its power is restored, before Tenure raises an alert.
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

// OnCutOff is what becomes of a node that has lost only the API server.
//
// +kubebuilder:validation:Enum=Fence;Spare
type OnCutOff string

// The choices for a node that is cut off.
const (
	OnCutOffFence OnCutOff = "Fence"
	OnCutOffSpare OnCutOff = "Spare"
)

// AfterRelease is what becomes of a fenced node.
//
// +kubebuilder:validation:Enum=PowerOn;StayOff;DeleteNode
type AfterRelease string

// The choices after a release.
const (
	AfterReleasePowerOn AfterRelease = "PowerOn"
	AfterReleaseStayOff AfterRelease = "StayOff"
	// AfterReleaseDeleteNode leaves the machine off and deletes its Node, for a pool that replaces machines.
	AfterReleaseDeleteNode AfterRelease = "DeleteNode"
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

// Isolate is how a node is cut off from its storage.
type Isolate struct {
	// Devices names FenceDevices with storage agents. The node is isolated when all of them read off.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=4
	// +kubebuilder:validation:items:MinLength=1
	// +kubebuilder:validation:items:MaxLength=253
	// +listType=set
	Devices []string `json:"devices"`
	// ReleaseClasses lists the storage classes that these devices cut off. If a node's StatefulSet pods and persistent
	// volumes use only these classes, its work is released while it still has power.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=32
	// +kubebuilder:validation:items:MinLength=1
	// +kubebuilder:validation:items:MaxLength=253
	// +listType=set
	ReleaseClasses []string `json:"releaseClasses,omitempty"`
	// PowerAfter is how long an isolated node has to return before its power is cut.
	// +kubebuilder:default="5m"
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('0s')",message="must be a duration, such as 5m"
	PowerAfter *metav1.Duration `json:"powerAfter,omitempty"`
}

// Watchdog says which watchdog devices may be used.
type Watchdog struct {
	// AllowSoftware accepts the kernel's softdog, which cannot reset a machine whose kernel hangs.
	AllowSoftware bool `json:"allowSoftware,omitempty"`
}

// Kdump says how much time a node gets for a crash dump.
type Kdump struct {
	// Wait is how long a fence listens for a kdump notice before it cuts anything. A crash kernel sends a notice every
	// 10 s.
	// +kubebuilder:default="60s"
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('1s')",message="must be a duration of at least 1s, such as 60s"
	Wait *metav1.Duration `json:"wait,omitempty"`
	// Timeout is how long after the first notice the power stays on.
	// +kubebuilder:default="30m"
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('1s')",message="must be a duration of at least 1s, such as 30m"
	Timeout *metav1.Duration `json:"timeout,omitempty"`
}

// UnhealthyCondition is a state of one of a Node's conditions.
//
// +kubebuilder:validation:XValidation:rule="self.type != 'Ready' || self.status != 'True'",message="Ready=True is a healthy node"
type UnhealthyCondition struct {
	// Type is the type of the Node condition, such as KernelDeadlock.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=316
	Type string `json:"type"`
	// Status is the status of that condition which counts as unhealthy.
	// +kubebuilder:validation:Enum="True";"False";Unknown
	Status metav1.ConditionStatus `json:"status"`
	// For is how long the controller must have seen the condition in this state, without a break.
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('1s')",message="must be a duration of at least 1s, such as 2m"
	For metav1.Duration `json:"for"`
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
	// ObservedGeneration is the generation of the spec that this status describes.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// ObservedChecks gives, for each of the policy's devices, the observedCheck that the device had when this status was
	// worked out. By that, `tenure fence check` knows that the status reflects the readings that it asked for.
	ObservedChecks map[string]string `json:"observedChecks,omitempty"`
	// Conditions has the condition Ready, which is true if every selected node is protected, and the condition Held,
	// which is true while a pause or too many suspects hold fencing.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// Selected counts the nodes that the selector picks.
	// +optional
	// +kubebuilder:validation:Minimum=-2147483648
	// +kubebuilder:validation:Maximum=2147483647
	Selected int32 `json:"selected"`
	// Protected counts the selected nodes that would be fenced, in Enforce mode, if they died now. A node does not
	// count while a brake such as a pause or a missing quorum would hold its fence.
	// +optional
	// +kubebuilder:validation:Minimum=-2147483648
	// +kubebuilder:validation:Maximum=2147483647
	Protected int32 `json:"protected"`
	// ProtectedNodes names the protected nodes.
	ProtectedNodes []string `json:"protectedNodes,omitempty"`
	// Unprotected gives the reason for each selected node that is not protected, for up to 500 nodes.
	Unprotected map[string]string `json:"unprotected,omitempty"`
	// WithoutWitness names the selected nodes that have no witness. If one hangs, it is fenced only after silentFor.
	WithoutWitness []string `json:"withoutWitness,omitempty"`
	// WithoutPeers gives the reason for each selected node that has a witness, and whose peers could not report its death,
	// for up to 500 nodes. Such a node is fenced by its heartbeats alone.
	WithoutPeers map[string]string `json:"withoutPeers,omitempty"`
	// Lost names the selected nodes that their peers have lost, and that have not been heard since.
	Lost []string `json:"lost,omitempty"`
	// CutOff names the selected nodes that their peers hear, and the API server does not.
	CutOff []string `json:"cutOff,omitempty"`
	// Warnings lists the steps of the policy that a fence would have to leave out, and why.
	Warnings []string `json:"warnings,omitempty"`
}

// FencePolicyList is a list of policies.
//
// +kubebuilder:object:root=true
type FencePolicyList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []FencePolicy `json:"items"`
}
