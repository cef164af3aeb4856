package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// NodeFence is the record of one incident. It holds all the state of the fence.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=nf,categories=tenure
// +kubebuilder:metadata:annotations="helm.sh/resource-policy=keep"
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Node,type=string,JSONPath=`.spec.nodeName`
// +kubebuilder:printcolumn:name=Phase,type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name=Fenced,type=string,JSONPath=`.status.conditions[?(@.type=="Fenced")].status`
// +kubebuilder:printcolumn:name=Released,type=string,JSONPath=`.status.conditions[?(@.type=="Released")].status`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name=Status,type=string,JSONPath=`.status.message`
type NodeFence struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec NodeFenceSpec `json:"spec"`
	// +optional
	Status NodeFenceStatus `json:"status,omitzero"`
}

// NodeFenceSpec names one boot of one machine. A record that does not match the node starts nothing.
//
// +kubebuilder:validation:XValidation:rule="!has(oldSelf.confirmedOffBy) || has(self.confirmedOffBy)",message="to take a confirmation back, delete the record"
// +kubebuilder:validation:XValidation:rule="(self.trigger == 'Test') == (oldSelf.trigger == 'Test')",message="a test cannot become a fence, nor a fence a test: make a new record"
type NodeFenceSpec struct {
	// NodeName is the name of the Node.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="a record is about one node: make a new one"
	NodeName string `json:"nodeName"`
	// NodeUID is the Node's metadata.uid.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=128
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="a record is about one node: make a new one"
	NodeUID types.UID `json:"nodeUID"`
	// BootID is the Node's status.nodeInfo.bootID.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=128
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="a record is about one boot: make a new one"
	BootID string `json:"bootID"`

	// Trigger is what started the fence. Manual fences the node whether or not it sends heartbeats. Test switches a
	// drained node off and on again, and releases nothing. The controller sets Silence or Condition.
	// +kubebuilder:default=Manual
	Trigger Trigger `json:"trigger,omitempty"`
	// RequestedBy is the name that the requester gave. Tenure does not check it: the audit log has the proof.
	// +kubebuilder:validation:MaxLength=512
	RequestedBy string `json:"requestedBy,omitempty"`
	// Reason is a note for the history.
	// +kubebuilder:validation:MaxLength=1024
	Reason string `json:"reason,omitempty"`
	// Force lets a Manual fence pass the brakes TooManySuspects and TooManyOff. Every other brake still applies.
	Force bool `json:"force,omitempty"`
	// Level is the power level of the node's policy that a Test switches, counted from 1. The default is the first.
	// A policy's watchdog is the level after the last.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=6
	Level int32 `json:"level,omitempty"`

	// ConfirmedOffBy names a person who has made sure that the machine is off. Setting it releases the node's work.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=512
	ConfirmedOffBy string `json:"confirmedOffBy,omitempty"`
	// Recover asks for the node's storage and power to be restored as soon as that is safe. Raise the number to ask
	// again.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=2147483647
	Recover int32 `json:"recover,omitempty"`
	// Retry gives every level all of its attempts again. Raise the number to ask again.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=2147483647
	Retry int32 `json:"retry,omitempty"`
}

// Trigger is what started a fence.
//
// +kubebuilder:validation:Enum=Manual;Silence;Condition;Test
type Trigger string

// The triggers.
const (
	TriggerManual  Trigger = "Manual"
	TriggerSilence Trigger = "Silence"
	// TriggerCondition is one of a policy's unhealthy conditions.
	TriggerCondition Trigger = "Condition"
	// TriggerTest is a person's request to verify a drained node's outlets by a power cycle.
	TriggerTest Trigger = "Test"
)

// Phase is where a fence stands.
type Phase string

// The phases. A record is closed in the last three.
const (
	// PhasePending means that the fence has not passed the brakes. The node is untouched.
	PhasePending Phase = "Pending"
	// PhaseFencing means that the fence is listening for a kdump notice, cutting the storage or the power, or waiting
	// for the watchdog.
	PhaseFencing Phase = "Fencing"
	// PhaseIsolated means that the node's storage is cut off, and its power stays on for now.
	PhaseIsolated Phase = "Isolated"
	// PhaseDumping means that the work is released, and the power stays on for a crash dump.
	PhaseDumping Phase = "Dumping"
	// PhaseFenced means that the node is confirmed off or has sent a kdump notice. The fence now checks that the
	// heartbeats have stopped.
	PhaseFenced Phase = "Fenced"
	// PhaseReleasing means that the node's pods are being deleted.
	PhaseReleasing Phase = "Releasing"
	// PhaseReleased means that the fence is waiting for the pods and their volume attachments to go.
	PhaseReleased Phase = "Released"
	// PhaseReconnecting means that the node's storage is being connected again.
	PhaseReconnecting Phase = "Reconnecting"
	// PhaseDeleting means that the Node is being deleted.
	PhaseDeleting Phase = "Deleting"
	// PhaseOff means that the node stays off until a person asks for its recovery.
	PhaseOff Phase = "Off"
	// PhasePoweringOn means that the power is being switched on.
	PhasePoweringOn Phase = "PoweringOn"
	// PhaseRecovering means that the fence is waiting for the node to boot and to stay Ready.
	PhaseRecovering Phase = "Recovering"
	// PhaseHalted means that the node showed a sign of life after it was confirmed off. Nothing more is released.
	PhaseHalted Phase = "Halted"
	// PhaseWithdrawing means that the fence is no longer wanted, and is being undone.
	PhaseWithdrawing Phase = "Withdrawing"
	// PhaseRecovered means that the fence has ended with the node back in service.
	PhaseRecovered Phase = "Recovered"
	// PhaseDeleted means that the fence has ended with the Node deleted, as the policy asks.
	PhaseDeleted Phase = "Deleted"
	// PhaseCancelled means that the fence has ended in any other way.
	PhaseCancelled Phase = "Cancelled"
)

// NodeFenceStatus is what has happened so far.
type NodeFenceStatus struct {
	// ObservedGeneration is the generation of the spec that this status describes.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// Phase is the phase that the fence is in.
	Phase Phase `json:"phase,omitempty"`
	// Message says where the fence stands, in words.
	Message string `json:"message,omitempty"`
	// Conditions has the conditions Fenced, Released, Recovered, Held and NeedsAttention.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// Policy names the FencePolicy that the fence runs under.
	Policy string `json:"policy,omitempty"`
	// Evidence is why the node was taken for dead, or unhealthy.
	Evidence string `json:"evidence,omitempty"`
	// Work says whether the node has Stateful work, which is a StatefulSet's pod or a pod with a persistent volume, or
	// only Stateless work. It is empty until the node's pods have been read.
	Work WorkKind `json:"work,omitempty"`
	// DryRun says what Tenure would have done, if only the policy's dry run kept it from acting.
	DryRun *DryRun `json:"dryRun,omitempty"`
	// LastHeartbeats holds the renewTime of the node's last known heartbeat from the kubelet and from the witness. Any
	// other heartbeat is a sign of life.
	// +optional
	LastHeartbeats Heartbeats `json:"lastHeartbeats,omitzero"`
	// Addresses are the IP addresses that this node, and no other, had while it was alive. A kdump notice counts only
	// if it comes from one of them.
	Addresses []string `json:"addresses,omitempty"`
	// Attempts lists the tries at switching. Each attempt is recorded before it is made.
	Attempts []Attempt `json:"attempts,omitempty"`
	// Isolation is set once the node has been cut off from its storage.
	Isolation *Isolation `json:"isolation,omitempty"`
	// MarkedForReset is when the node's Lease was seen to have the mark that makes its watchdog reset it.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Pattern=`^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d[.,]\d{6}(Z|[+-]([01]\d|2[0-4]):([0-5]\d|60))$`
	MarkedForReset *metav1.MicroTime `json:"markedForReset,omitempty"`
	// Fence is the confirmation that allows the release. If the node is later confirmed off, that replaces an isolation
	// or a crash dump here.
	Fence *Fence `json:"fence,omitempty"`
	// Release is set just before the first pod is deleted.
	Release *Release `json:"release,omitempty"`
	// PowerCycle is SwitchedOff and then SwitchedOn, for as long as this fence can still verify its outlets.
	PowerCycle CycleStage `json:"powerCycle,omitempty"`
	// ReadsOff says that the node is silent and that its power was last read as off. Such a node is not suspect.
	ReadsOff bool `json:"readsOff,omitempty"`
	// FencedTooOften says that the node was left off because this was its third fence in an hour.
	FencedTooOften bool `json:"fencedTooOften,omitempty"`
	// ObservedRecover is the last value of spec.recover that was acted on.
	// +kubebuilder:validation:Minimum=-2147483648
	// +kubebuilder:validation:Maximum=2147483647
	ObservedRecover int32 `json:"observedRecover,omitempty"`
	// ObservedRetry is the last value of spec.retry that was acted on.
	// +kubebuilder:validation:Minimum=-2147483648
	// +kubebuilder:validation:Maximum=2147483647
	ObservedRetry int32 `json:"observedRetry,omitempty"`
	// AttemptsBeforeRetry is how many attempts had been made by then. They no longer count towards the policy's limit.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=2147483647
	AttemptsBeforeRetry int64 `json:"attemptsBeforeRetry,omitempty"`
	// PhaseSince is when the phase began.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Pattern=`^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d[.,]\d{6}(Z|[+-]([01]\d|2[0-4]):([0-5]\d|60))$`
	PhaseSince *metav1.MicroTime `json:"phaseSince,omitempty"`
	// Timeline lists the steps of the fence. A long timeline keeps the first twenty and the last eighty.
	Timeline []Step `json:"timeline,omitempty"`
}

// WorkKind is what a node runs.
type WorkKind string

// The kinds of work.
const (
	WorkStateful  WorkKind = "Stateful"
	WorkStateless WorkKind = "Stateless"
)

// CycleStage is how far a power cycle has got with verifying its outlets.
type CycleStage string

// The stages of a power cycle.
const (
	// CycleSwitchedOff means that the node was alive until its power was cut.
	CycleSwitchedOff CycleStage = "SwitchedOff"
	// CycleSwitchedOn means that the node then stayed silent until its power was restored.
	CycleSwitchedOn CycleStage = "SwitchedOn"
)

// DryRun is what a policy in the mode DryRun would have done, and what became of the node without it.
type DryRun struct {
	// Time is when Tenure would have acted.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Pattern=`^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d[.,]\d{6}(Z|[+-]([01]\d|2[0-4]):([0-5]\d|60))$`
	Time metav1.MicroTime `json:"time"`
	// Action is SwitchOff or Isolate, or Release for a node that was off already.
	Action DryRunAction `json:"action"`
	// Plan says in words what Tenure would have done.
	Plan string `json:"plan"`
	// Returned is when the node came back by itself, if it did.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Pattern=`^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d[.,]\d{6}(Z|[+-]([01]\d|2[0-4]):([0-5]\d|60))$`
	Returned *metav1.MicroTime `json:"returned,omitempty"`
	// Rebooted says that the node came back with a new boot ID. If it came back without one, it had never stopped.
	Rebooted bool `json:"rebooted,omitempty"`
}

// DryRunAction is the first thing that a fence would have done.
type DryRunAction string

// The actions that a dry run leaves out.
const (
	WouldSwitchOff DryRunAction = "SwitchOff"
	WouldIsolate   DryRunAction = "Isolate"
	WouldRelease   DryRunAction = "Release"
)

// Heartbeats are the renewTimes of a node's Leases.
type Heartbeats struct {
	// Kubelet is the renewTime of the kubelet's Lease.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Pattern=`^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d[.,]\d{6}(Z|[+-]([01]\d|2[0-4]):([0-5]\d|60))$`
	Kubelet *metav1.MicroTime `json:"kubelet,omitempty"`
	// Witness is the renewTime of the witness's Lease.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Pattern=`^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d[.,]\d{6}(Z|[+-]([01]\d|2[0-4]):([0-5]\d|60))$`
	Witness *metav1.MicroTime `json:"witness,omitempty"`
}

// Outlet is a device's outlet for the node, as it was configured at the time.
type Outlet struct {
	// Device is the name of the FenceDevice.
	Device string `json:"device"`
	// Fingerprint is the outlet's fingerprint, as the FenceDevice's status showed it at the time.
	Fingerprint string `json:"fingerprint"`
}

// Attempt is one try at switching.
type Attempt struct {
	// Action says whether the attempt switches on or off.
	Action Power `json:"action"`
	// Outlets lists the outlets that the attempt switches, each by its device and fingerprint.
	Outlets []Outlet `json:"outlets"`
	// Storage says that the outlets switch the node's storage, and not its power.
	Storage bool `json:"storage,omitempty"`
	// Jobs counts the outlets whose agent runs in a Job.
	// +kubebuilder:validation:Minimum=-2147483648
	// +kubebuilder:validation:Maximum=2147483647
	Jobs int32 `json:"jobs,omitempty"`
	// Silence holds the node's last heartbeats, if the attempt rests on its silence. The attempt sends no command once
	// the node has sent another heartbeat.
	Silence *Heartbeats `json:"silence,omitempty"`
	// Started is when the attempt was recorded.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Pattern=`^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d[.,]\d{6}(Z|[+-]([01]\d|2[0-4]):([0-5]\d|60))$`
	Started metav1.MicroTime `json:"started"`
	// Timeout is how long the attempt may run. If a command may still be on its way when the attempt ends, the fence
	// waits at least this long again.
	// +kubebuilder:validation:XValidation:rule="duration(self) == duration(self)",message="must be a duration, such as 60s"
	Timeout metav1.Duration `json:"timeout"`
	// Result says how the attempt ended. It is empty while the attempt runs.
	Result AttemptResult `json:"result,omitempty"`
	// Finished is when the attempt ended.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Pattern=`^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d[.,]\d{6}(Z|[+-]([01]\d|2[0-4]):([0-5]\d|60))$`
	Finished *metav1.MicroTime `json:"finished,omitempty"`
	// Message says why the attempt did not succeed.
	Message string `json:"message,omitempty"`
}

// AttemptResult is how an attempt ended.
type AttemptResult string

// The results of an attempt.
const (
	// AttemptConfirmed means that a separate status read confirmed the switch.
	AttemptConfirmed AttemptResult = "Confirmed"
	// AttemptAlreadyOff means that the power was already off, so no command was sent.
	AttemptAlreadyOff AttemptResult = "AlreadyOff"
	// AttemptUnreachable means that the device could not be read, so no command was sent.
	AttemptUnreachable AttemptResult = "Unreachable"
	// AttemptNotSent means that the controller stopped the attempt before it sent a command.
	AttemptNotSent AttemptResult = "NotSent"
	// AttemptFailed means that the switch was not confirmed, though the command may have taken effect.
	AttemptFailed AttemptResult = "Failed"
	// AttemptLost means that the attempt was interrupted, and its command may have taken effect.
	AttemptLost AttemptResult = "Lost"
)

// Isolation is the confirmation that a node was cut off from its storage.
type Isolation struct {
	// Time is when the isolation was confirmed.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Pattern=`^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d[.,]\d{6}(Z|[+-]([01]\d|2[0-4]):([0-5]\d|60))$`
	Time metav1.MicroTime `json:"time"`
	// Outlets lists the storage outlets that read off.
	Outlets []Outlet `json:"outlets"`
}

// Release records how far the release of the node's work has got.
type Release struct {
	// Began is when the release began.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Pattern=`^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d[.,]\d{6}(Z|[+-]([01]\d|2[0-4]):([0-5]\d|60))$`
	Began metav1.MicroTime `json:"began"`
	// PodsDeleted is when the last of the node's pods was deleted.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Pattern=`^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d[.,]\d{6}(Z|[+-]([01]\d|2[0-4]):([0-5]\d|60))$`
	PodsDeleted *metav1.MicroTime `json:"podsDeleted,omitempty"`
	// Pods names up to 250 of the pods that the release deletes, each as NAMESPACE/NAME.
	Pods []string `json:"pods,omitempty"`
	// Volumes names up to 250 of the PersistentVolumeClaims of those pods, each as NAMESPACE/NAME.
	Volumes []string `json:"volumes,omitempty"`
	// Truncated says that there were more pods or volumes than are named.
	Truncated bool `json:"truncated,omitempty"`
}

// Fence is the confirmation that a node can no longer write.
type Fence struct {
	// Time is when the fence was confirmed.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Pattern=`^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d[.,]\d{6}(Z|[+-]([01]\d|2[0-4]):([0-5]\d|60))$`
	Time metav1.MicroTime `json:"time"`
	// Method says how the node was fenced: Switched, FoundOff, ConfirmedByPerson, Watchdog, Isolated or CrashDump. The
	// last two leave the node's boot running.
	Method FenceMethod `json:"method"`
	// Outlets lists the outlets that read off. It is empty for a watchdog, a crash dump and a person's confirmation.
	Outlets []Outlet `json:"outlets,omitempty"`
	// HeardAgain is when the node first renewed a Lease after its fence, if it had no new boot ID by then.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Pattern=`^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d[.,]\d{6}(Z|[+-]([01]\d|2[0-4]):([0-5]\d|60))$`
	HeardAgain *metav1.MicroTime `json:"heardAgain,omitempty"`
	// Refuted says that the node kept running under the same boot ID, so these outlets are not its own. They are not
	// trusted again until their configuration changes or this record is deleted.
	Refuted bool `json:"refuted,omitempty"`
	// Doubted identifies every outlet that the fence's devices had when the node was heard after the fence. Each entry
	// is a hash of an outlet's node and address. Such an outlet is not used until it is verified, its address
	// changes, or this record is deleted.
	Doubted []string `json:"doubted,omitempty"`
	// Verified identifies the outlets that this fence's power cycle has verified, each by its binding in the
	// FenceDevice's status.
	Verified []string `json:"verified,omitempty"`
}

// FenceMethod is what a fence rests on.
type FenceMethod string

// The methods.
const (
	FenceSwitched  FenceMethod = "Switched"
	FenceFoundOff  FenceMethod = "FoundOff"
	FenceConfirmed FenceMethod = "ConfirmedByPerson"
	// FenceWatchdog ends the node's boot, and the machine then starts again by itself.
	FenceWatchdog FenceMethod = "Watchdog"
	// FenceIsolated and FenceCrashDump leave the power on.
	FenceIsolated  FenceMethod = "Isolated"
	FenceCrashDump FenceMethod = "CrashDump"
)

// Step is one entry in an incident's timeline.
type Step struct {
	// Time is when the step was taken.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Pattern=`^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d[.,]\d{6}(Z|[+-]([01]\d|2[0-4]):([0-5]\d|60))$`
	Time metav1.MicroTime `json:"time"`
	// Reason names the step in one word, which is also the reason of its Event.
	Reason string `json:"reason"`
	// Message describes the step.
	Message string `json:"message"`
	// Warning marks a brake, a failure or an alert.
	Warning bool `json:"warning,omitempty"`
}

// NodeFenceList is a list of records.
//
// +kubebuilder:object:root=true
type NodeFenceList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []NodeFence `json:"items"`
}
