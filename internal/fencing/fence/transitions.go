package fence

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenure/tenure/api/v1alpha1"
)

// These are short names for the phases. A record that has just been created has none.
const (
	created      = v1alpha1.Phase("")
	pending      = v1alpha1.PhasePending
	fencing      = v1alpha1.PhaseFencing
	isolated     = v1alpha1.PhaseIsolated
	dumping      = v1alpha1.PhaseDumping
	fenced       = v1alpha1.PhaseFenced
	releasing    = v1alpha1.PhaseReleasing
	released     = v1alpha1.PhaseReleased
	reconnecting = v1alpha1.PhaseReconnecting
	deleting     = v1alpha1.PhaseDeleting
	off          = v1alpha1.PhaseOff
	poweringOn   = v1alpha1.PhasePoweringOn
	recovering   = v1alpha1.PhaseRecovering
	halted       = v1alpha1.PhaseHalted
	withdrawing  = v1alpha1.PhaseWithdrawing
	recovered    = v1alpha1.PhaseRecovered
	deleted      = v1alpha1.PhaseDeleted
	cancelled    = v1alpha1.PhaseCancelled
)

// Transition is a change of phase that a step may make. One step can make several in a row.
// A transition from a phase to itself restarts that phase's clock.
type Transition struct {
	// From lists the phases that the transition can leave. If it is empty, the transition can leave any open phase.
	From []v1alpha1.Phase
	To   v1alpha1.Phase
	When string
}

func from(phases ...v1alpha1.Phase) []v1alpha1.Phase { return phases }

// usualTransitions are those of a fence that goes as its policy plans.
var usualTransitions = []Transition{
	{from(created), pending, "the record matches its node"},
	{from(pending), fencing, "no brake holds"},
	{from(fencing), fenced, "the fence is confirmed"},
	{from(fencing), isolated, "storage cut"},
	{from(isolated), fenced, "all work is cut off"},
	{from(isolated), fencing, "powerAfter is over"},
	{from(dumping), fencing, "kdump.timeout is over"},
	{from(fenced), releasing, "heartbeats have stopped"},
	{from(releasing), released, "pods deleted"},
	{from(released), isolated, "still running"},
	{from(released), dumping, "still dumping"},
	{from(released), reconnecting, "off, with its storage cut"},
	{from(released, reconnecting), poweringOn, "pods and volumes are gone"},
	{from(released, reconnecting), off, "the node is to stay off"},
	{from(released, reconnecting), deleting, "afterRelease is DeleteNode"},
	{from(released), recovering, "reset by its watchdog"},
	{from(off), poweringOn, "tenure fence recover"},
	{from(poweringOn), recovering, "power is on"},
	{from(recovering), recovered, "new boot, and Ready"},
	{from(deleting), deleted, "the Node is gone"},
}

// exceptionalTransitions are those of a fence that a person, the node or a failure interrupts.
var exceptionalTransitions = []Transition{
	{from(isolated, dumping), fenced, "The node is found or confirmed off, or sends a kdump notice while isolated"},
	{from(isolated), fencing, "Someone has connected the storage, which must be cut again"},
	{
		from(fenced, releasing, released), isolated,
		"The isolation no longer covers all of the node's work, or the release cannot go on",
	},
	{from(releasing), dumping, "The release cannot go on, and the node is due to be switched off or has been"},
	{
		from(fencing, isolated, dumping, fenced, releasing, released, reconnecting, deleting, off, poweringOn,
			recovering),
		halted, "The node shows life that its fence rules out",
	},
	{
		from(fencing, isolated, dumping, fenced, releasing, released, halted), reconnecting,
		"The node has a new boot ID, and its storage is cut",
	},
	{
		from(fencing, isolated, dumping, fenced, releasing, released, reconnecting, deleting, off, halted), recovering,
		"The node has a new boot ID, and its storage is connected",
	},
	{from(fenced), poweringOn, "The node has fallen silent in a test, which releases nothing"},
	{
		from(fenced, reconnecting, deleting), recovering,
		"The watchdog has reset a node that was tested or isolated, or whose Node is no longer to be deleted",
	},
	{from(deleting), off, "The policy no longer asks for the Node to be deleted"},
	{from(deleting), poweringOn, "The policy now asks for the power, or a person does"},
	{from(poweringOn, recovering), poweringOn, "A person asks for another try"},
	{from(reconnecting), reconnecting, "A person asks for another try"},
	{from(withdrawing), withdrawing, "A person asks for another try"},
	{
		from(fencing, isolated, dumping, fenced, releasing, released, reconnecting, halted), withdrawing,
		"The node returns in time, a test fails, or a person calls the fence off or deletes the record",
	},
	{from(withdrawing), fencing, "The node returned, and has died since"},
	{from(withdrawing), fenced, "An off command takes effect after a person called the fence off"},
	{from(withdrawing, reconnecting), isolated, "The record was deleted, but the node's old pods may still run"},
	{from(releasing), releasing, "The record does not say when the release began, so it begins again"},
	{nil, cancelled, "The fence is undone, the record is deleted or starts nothing, or the Node is gone or dies again"},
}

// Transitions returns every change of phase that [Step] can make. The manual's diagram is generated from them.
// The caller must not change the slices.
func Transitions() (usual, exceptional []Transition) { return usualTransitions, exceptionalTransitions }

// Allowed reports whether the change of phase is among the [Transitions].
func Allowed(from, to v1alpha1.Phase) bool {
	matches := func(t Transition) bool {
		return t.To == to && (slices.Contains(t.From, from) || len(t.From) == 0 && !final(from))
	}
	return slices.ContainsFunc(usualTransitions, matches) || slices.ContainsFunc(exceptionalTransitions, matches)
}

func final(phase v1alpha1.Phase) bool {
	return phase == recovered || phase == deleted || phase == cancelled
}

// setPhase is the only place where the phase changes. If the change is not allowed, [Step] discards the whole step.
func (m *machine) setPhase(phase v1alpha1.Phase) {
	if !Allowed(m.status.Phase, phase) && m.illegal == nil {
		m.illegal = newProblem(ReasonIllegalTransition,
			"the fence stands still, because it may not go from the phase %q to %q; please report this as a bug, "+
				"with the output of `kubectl get nodefence %s -o yaml`", m.status.Phase, phase, m.record.Name)
	}
	m.status.Phase, m.status.PhaseSince = phase, &metav1.MicroTime{Time: m.now}
	m.status.ReadsOff = false // The phases that watch the power set it again.
}

// enter changes the phase, and says why in the timeline.
func (m *machine) enter(phase v1alpha1.Phase, reason, message string) {
	m.setPhase(phase)
	m.note(reason, message)
}

// cancel closes the record, and gives the reason in each condition that the fence did not reach.
func (m *machine) cancel(reason, message string) {
	if m.marksRefused() {
		message += "; Tenure's taints could not be removed yet" + m.Refused.Mark.because() + ", and it keeps trying"
	}
	m.held, m.alerted = nil, nil
	m.enter(cancelled, reason, message)
	for _, kind := range milestones {
		if trueCondition(m.status, kind) == nil {
			m.setCondition(kind, metav1.ConditionFalse, reason, message)
		}
	}
}
