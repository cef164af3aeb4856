package fence

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/tenure/tenure/api/v1alpha1"
	"github.com/tenure/tenure/internal/fencing/watchdog"
)

// Facts are what the controller knows of one node.
type Facts struct {
	// Fresh says that the node, its heartbeats, its policies, the pause and the workload have just been read from the
	// API server. Nothing is switched or released on facts that are not fresh.
	Fresh bool
	// Node is nil if no Node has the name.
	Node *corev1.Node
	Heartbeats
	// Policies are those that select the node, with their defaults filled in.
	Policies []*v1alpha1.FencePolicy
	Wiring
	// Conditions say how long the controller has seen each of the node's conditions with its present status.
	Conditions map[corev1.NodeConditionType]time.Duration
	// Seeing is the time since the controller was last blind. No observation counts for longer than that.
	Seeing time.Duration
	Kdump  Kdump
	// Watchdog is about the boot that the Node reports.
	Watchdog watchdog.Verdict
	// Pause says why fencing is paused for the node. It is empty if fencing is not paused.
	Pause string
	ClusterHealth
	// Workload is nil unless it was read lately, for a step that [NeedsWorkload].
	Workload *Workload
	// Others has at least the node's other records, and every other record that is [Busy] or [Cutting].
	Others []*v1alpha1.NodeFence
	// UnreadableRecord says that the node has a stored record that the controller cannot decode.
	UnreadableRecord bool

	// Progress describes the record's latest attempt, if this controller has run or adopted it in this term.
	Progress *Progress
	// Refused has the writes that did not take effect the last time that this controller tried them.
	Refused Refusals
	// Leading is how long this controller's term has lasted.
	Leading time.Duration
	// Settled is how long ago this controller saw the last doubtful attempt end, which is when [CountDoubtful] last
	// changed. A Job's late command is waited out from then.
	Settled time.Duration
}

// Kdump is what the controller's kdump listener knows of a node.
type Kdump struct {
	// Listening is how long the listener has been running. It is zero if there is no listener.
	Listening time.Duration
	// Addresses are those that the node had, and no other node had, when it was last seen alive.
	Addresses []string
	// Senders are the addresses that have sent a notice since the node's last heartbeat, and are no other node's.
	Senders []string
}

// ClusterHealth is what the state of the other nodes means for one node's fence.
type ClusterHealth struct {
	// Storm describes a group that has too many suspects if this node is counted as one. It is empty if none has.
	Storm string
	// Calm is the time since any of the node's groups last had too many suspects, or might have had if the controller had
	// known more about its [Member.Undecided] nodes.
	Calm time.Duration
	// SinceStall is the time since the controller last gave up a connection that had stalled. It is nil if it never has.
	SinceStall *time.Duration
	// StormUnseen says that the node's policy or failure domain would have too many suspects if its [Member.Unwatched]
	// nodes were suspect too. The peers' reports alone then cannot rule out a storm.
	StormUnseen bool
	// SomeSlowed says that some witness in the cluster has slowed down.
	SomeSlowed bool
	// NoQuorum says why the control plane or etcd cannot spare the node. It is empty if they can.
	NoQuorum string
	// HalfOff describes a policy of which Tenure has switched off half of the nodes. It is empty if there is none.
	HalfOff string
	// UnheardSinceCuts says that the node has not been heard since the off commands of earlier fences could last take
	// effect. Through a wrong address, one of those may have switched it off, though it still seems alive.
	UnheardSinceCuts bool
	// Unproven are the off commands, for any node, that have not silenced their node. The slice is shared.
	Unproven []UnprovenCommand
}

// Progress is the state of an attempt that this controller runs.
type Progress struct {
	// Attempt is the attempt's index in the status.
	Attempt int
	// Result is empty while the attempt runs.
	Result  v1alpha1.AttemptResult
	Message string
}

// Refusals has one entry for each action that writes to the API server. An entry is nil if the action's last try
// succeeded, or if there was none. A lost compare-and-swap is no refusal: the step is simply taken again.
type Refusals struct{ Mark, MarkLease, DeletePods, DeleteNode *Refusal }

// Refusal is a write that was denied, that timed out, or whose effect a webhook removed.
type Refusal struct {
	// Cause is the reason for the last failure, in words.
	Cause string
	// Count is how many tries in a row have failed, and Age is the time since the last one ended.
	Count int
	Age   time.Duration
}

// view is the facts, with the deadlines that have been found in them so far.
type view struct {
	*Facts
	deadlines
}
