package fencing

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenure/tenure/api/v1alpha1"
)

// The rules on what is released.
const (
	ConfirmedFence  = "nothing is released without a confirmed fence"
	FreshReading    = "nothing is released on an old reading"
	OneWriter       = "a released pod never writes again"
	VerifiedIfEarly = "only a verified outlet's reading releases a node before its kubelet is missed"
	InOrder         = "taints and deletions come in their order"
)

// The rules on what is switched.
const (
	OnlyTheDead   = "no live node is cut unasked"
	TrustedOutlet = "only an outlet that has read on is used"
	LastLook      = "no command is sent once it is not wanted"
	OneController = "no command is sent after its term"
	NoLateCommand = "no attempt outlives its record"
	SameNode      = "a record touches only its own Node and boot"
	Restored      = "a restored record starts nothing"
	WrongOutlet   = "a wrong outlet costs one machine one power cycle"
	GivenTime     = "an isolated or dumping node is given its time"
	Departed      = "power returns only after the work has left"
	StaysOff      = "a node that is to stay off does"
	HarmlessTest  = "a test cuts only a drained node, and releases nothing"
	OwnOutlet     = "only a node's own outlet is verified"
)

// The rules on the brakes.
const (
	Paused        = "a pause holds"
	OptedOut      = "the opt-out label holds"
	Claimed       = "another's claim holds"
	DryRun        = "a dry run changes nothing"
	Ambiguous     = "two policies or a shared outlet hold"
	WitnessAlive  = "a live witness holds"
	Spared        = "a node that is only cut off is spared, if its policy says so"
	RebootGrace   = "a cordoned node has time to reboot"
	NothingToMove = "a node with nothing to move is spared"
	Storm         = "too many suspects hold"
	HalfOff       = "half of the nodes being off holds"
	Quorum        = "no quorum is broken"
	Concurrency   = "only so many fences switch at once"
)

// The rules on getting things done.
const (
	Transitions  = "no transition is refused"
	Retries      = "retries back off and end"
	NoMissedWake = "every decision has an event or a deadline"
	Progress     = "every node is back once the faults have healed"
)

// The oracles spell out the names that are part of the contract, and do not take them from the code that they judge.
const (
	fencingTaint    = "tenure.dev/fencing"
	optOutLabel     = "tenure.dev/fence"
	autoscalerTaint = "ToBeDeletedByClusterAutoscaler"
)

// incident is what has really happened under one record.
type incident struct {
	*machine
	// record is the last version that a controller stored. It stays after the record is deleted.
	record    *v1alpha1.NodeFence
	restored  bool
	createdAt time.Duration
	// isolated and dumping are when the record first showed either.
	isolated, dumping milestone
	// beatsAtDecision is the machine's count of renewals when the last attempt was decided on.
	beatsAtDecision int
	// offCommands counts those that were sent to a BMC.
	offCommands int
	// cutItsOwn and cutAnother say whose power its commands have cut.
	cutItsOwn, cutAnother bool
}

// milestone is a moment that a term has put on record by its own clock.
type milestone struct {
	at time.Duration
	by *term
}

// mostElapsed is the most time that the term can take to have passed since the milestone.
func (s milestone) mostElapsed(t *term) time.Duration {
	elapsed := generously(t.Now - s.at)
	if s.by != t {
		elapsed += 2*mostSkew + t.Now/25
	}
	return elapsed
}

// generously returns the most that a controller's fast clock can make of a true duration.
func generously(d time.Duration) time.Duration { return d*103/100 + time.Millisecond }

func (w *world) incidentOf(record types.UID) *incident {
	return w.incidents[slices.IndexFunc(w.incidents, func(i *incident) bool { return i.record.UID == record })]
}

func isOpen(record *v1alpha1.NodeFence) bool {
	phase := record.Status.Phase
	return phase != v1alpha1.PhaseRecovered && phase != v1alpha1.PhaseDeleted && phase != v1alpha1.PhaseCancelled
}

// openRecord returns the oldest that is stored and is no copy, or nil.
func (m *machine) openRecord() *v1alpha1.NodeFence {
	for _, i := range m.incidents {
		if i.machine == m && !i.restored && isOpen(i.record) {
			if stored := m.api.record(i.record.UID); stored != nil {
				return stored
			}
		}
	}
	return nil
}

// reasonOf returns the reason of the record's condition, if that is true.
func reasonOf(record *v1alpha1.NodeFence, kind string) string {
	for _, condition := range record.Status.Conditions {
		if condition.Type == kind && condition.Status == metav1.ConditionTrue {
			return condition.Reason
		}
	}
	return ""
}

func isTest(record *v1alpha1.NodeFence) bool {
	return record.Spec.Trigger == v1alpha1.TriggerTest && record.Spec.ConfirmedOffBy == ""
}

func hasStep(record *v1alpha1.NodeFence, reason string) bool {
	return slices.ContainsFunc(record.Status.Timeline, func(s v1alpha1.Step) bool { return s.Reason == reason })
}

func tainted(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == fencingTaint })
}

// isForeign reports whether the taint is one that the faults set. They alone use this effect.
func isForeign(taint corev1.Taint) bool { return taint.Effect == corev1.TaintEffectPreferNoSchedule }

// outOfService returns the effect of Tenure's out-of-service taint, or nothing.
func outOfService(node *corev1.Node) corev1.TaintEffect {
	for _, taint := range node.Spec.Taints {
		if taint.Key == corev1.TaintNodeOutOfService && !isForeign(taint) {
			return taint.Effect
		}
	}
	return ""
}

// observability is what the faults have let one controller see.
type observability struct {
	// troubledAt is when it last failed to get the heartbeats. blindAt is when it last had failed for so long that it
	// must have noticed.
	troubledAt, blindAt, gap time.Duration
	// stalledAt is when the last gap began that was long enough to make it reconnect.
	stalledAt time.Duration
}

func (o *observability) noteObservability(now time.Duration, hears bool) {
	if hears {
		o.gap = 0
		return
	}
	if o.gap, o.troubledAt = o.gap+tick, now; o.gap > blindAfter {
		o.blindAt = now
	}
}
