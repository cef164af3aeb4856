package fence

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/tenure/tenure/api/v1alpha1"
)

// The brakes, as the reason of the condition Held and in metrics.
const (
	BrakeBlind          = "Blind"
	BrakePaused         = "Paused"
	BrakeOptedOut       = "OptedOut"
	BrakeClaimed        = "ClaimedByAnother"
	BrakeNoPolicy       = "NoPolicy"
	BrakeTwoPolicies    = "TwoPolicies"
	BrakeSharedOutlet   = "SharedOutlet"
	BrakeWitnessAlive   = "WitnessAlive"
	BrakeCutOff         = "CutOff"
	BrakeNoEvidence     = "ClocksRestarted"
	BrakeStall          = "WatchStalled"
	BrakeStorm          = "TooManySuspects"
	BrakeQuorum         = "ControlPlaneQuorum"
	BrakeRebooting      = "RebootGrace"
	BrakeIdle           = "NothingToMove"
	BrakeDryRun         = "DryRun"
	BrakeConcurrency    = "MaxConcurrent"
	BrakeBackoff        = "Backoff"
	BrakeNeedsAPerson   = "AwaitingConfirmation"
	BrakeUnreadableOff  = "PowerUnreadable"
	BrakePodsNotDeleted = "PodsNotDeleted"
	BrakeListening      = "AwaitingKdumpNotice"
	BrakeDumping        = "CrashDump"
	BrakePowerAfter     = "PowerAfter"
	BrakeHalfOff        = "TooManyOff"
	BrakeUnprovenOutlet = "UnprovenOutlet"
	BrakeTaintRefused   = "TaintRefused"
	BrakeMarkRefused    = "MarkRefused"
	BrakeNotTestable    = "NotTestable"
	BrakeUnheard        = "AwaitingHeartbeat"
)

// stages is a set of the points in a fence at which brakes are checked.
type stages uint16

const (
	// beforePlan comes before the next move towards a fence is chosen.
	beforePlan stages = 1 << iota
	// beforeFirstCut is checked together with beforePlan, if the node is not yet off or isolated. A kdump notice is not
	// authenticated, so a node that has sent one still has to pass this stage before its work is released.
	beforeFirstCut
	// afterPlan comes when the next move has been chosen.
	afterPlan
	// beforeMove comes with afterPlan, unless the move is to wait.
	beforeMove
	// beforeCommand comes with afterPlan, if the move is to cut the power or the storage, or to mark the node.
	beforeCommand
	// lastLook comes just before an off command, in a controller or in a Job. Its checks get only the Node and the pause.
	lastLook
	// untilSent is during an attempt. A brake aborts the attempt, unless its command has been sent.
	untilSent
	// duringAttempt is during an attempt too. A brake aborts the attempt, whether or not its command has been sent.
	duringAttempt
	// beforeRelease comes before the out-of-service taint is set, and before pods or the Node are deleted.
	beforeRelease
	// beforeRestore comes before the power or the storage is switched on.
	beforeRestore

	// anyCut is for the brakes that protect the cluster from losing one more node.
	anyCut = beforeFirstCut | beforeCommand | untilSent
	// anyHarm is for the brakes by which a person keeps Tenure away from the node and its pods.
	anyHarm = beforePlan | lastLook | duringAttempt | beforeRelease
)

// brake is one reason for a fence to wait.
type brake struct {
	reason   string
	triggers triggers
	stages   stages
	// check says why the brake holds. It returns nothing if the brake does not hold.
	check func(*checkpoint) string
	// endsAtRelease says that the brake no longer applies once the node's pods may run elsewhere.
	endsAtRelease bool
}

// These are the values of endsAtRelease. A brake that doubts whether the node should be fenced at all applies only
// until the release, because from then on the fence has to be finished.
const untilRelease, always = true, false

// brakes are checked in this order, and the first that holds is shown. A reason appears twice if its check depends on
// the stage.
var brakes = []brake{
	{BrakeBlind, everyTrigger, beforePlan | beforeRelease, (*checkpoint).blind, always},
	// A pause holds even what restores a node, because someone may have their hands in the machine.
	{BrakePaused, everyTrigger, anyHarm | beforeRestore, (*checkpoint).paused, always},
	{BrakeClaimed, everyTrigger, beforePlan | beforeRelease, (*checkpoint).claimedUnlessAwaitingRelease, always},
	{BrakeClaimed, everyTrigger, lastLook | untilSent | beforeRestore, (*checkpoint).claimed, always},
	{BrakeOptedOut, everyTrigger, anyHarm, (*checkpoint).optedOut, always},

	{BrakeNoPolicy, unlessConfirmedOff, beforePlan, (*checkpoint).noPolicy, always},
	{BrakeTwoPolicies, unlessConfirmedOff, beforePlan, (*checkpoint).twoPolicies, always},
	{BrakeSharedOutlet, unlessConfirmedOff, beforePlan, (*checkpoint).sharedOutlet, always},

	{BrakeWitnessAlive, unlessByHand, beforePlan | duringAttempt, (*checkpoint).witnessAlive, untilRelease},
	{BrakeCutOff, unlessByHand, beforePlan, (*checkpoint).sparedAsCutOff, untilRelease},
	{BrakeCutOff, unlessByHand, untilSent, (*checkpoint).cutOffAgain, untilRelease},
	{BrakeNoEvidence, unlessByHand, beforePlan, (*checkpoint).noEvidence, untilRelease},
	{BrakeRebooting, unlessByHand, beforePlan, (*checkpoint).inRebootGrace, untilRelease},

	{BrakeNotTestable, test, beforePlan, (*checkpoint).notTestable, always},

	{BrakeStorm, unlessForced, anyCut, (*checkpoint).tooManySuspects, always},
	{BrakeQuorum, everyTrigger, anyCut, (*checkpoint).noQuorum, always},
	{BrakeHalfOff, unlessForced, anyCut, (*checkpoint).tooManyOff, always},

	{BrakeIdle, unlessByHand, beforePlan, (*checkpoint).nothingToMove, untilRelease},
	{BrakeUnprovenOutlet, unlessByHand, beforeCommand, (*checkpoint).possibleBystander, untilRelease},
	{BrakeUnprovenOutlet, unlessByHand, beforeCommand, (*checkpoint).unprovenBeforeLiveCut, untilRelease},
	{BrakeDryRun, unlessTest, afterPlan, (*checkpoint).dryRunPlan, always},
	{BrakeDryRun, unlessTest, untilSent | beforeRelease, (*checkpoint).changedToDryRun, always},
	{BrakeStall, unlessByHand, beforeMove, (*checkpoint).stallMayExplainEvidence, untilRelease},
	{BrakeStall, unlessTest & unlessConfirmedOff, beforeRelease, (*checkpoint).stallMayExplainSilence, untilRelease},
	{BrakeConcurrency, everyTrigger, beforeMove, (*checkpoint).noFreeSlot, always},
	{BrakeConcurrency, test, beforeMove, (*checkpoint).anotherFenceIsBusy, always},
	{BrakeUnheard, test, beforeMove, (*checkpoint).unheardSinceRequest, always},

	// These have no check. The step that waits, or that has failed, sets them itself, whatever the trigger.
	{reason: BrakeListening},      // method_kdump.go
	{reason: BrakeDumping},        // method_kdump.go
	{reason: BrakePowerAfter},     // method_isolation.go
	{reason: BrakeBackoff},        // attempts.go
	{reason: BrakeNeedsAPerson},   // method_person.go
	{reason: BrakeUnreadableOff},  // method_power.go
	{reason: BrakePodsNotDeleted}, // release.go
	{reason: BrakeTaintRefused},   // refusal.go
	{reason: BrakeMarkRefused},    // method_watchdog.go
}

// Brakes lists every reason that the condition Held can have while it is true.
func Brakes() (reasons []string) {
	for _, b := range brakes {
		if !slices.Contains(reasons, b.reason) {
			reasons = append(reasons, b.reason)
		}
	}
	return reasons
}

// workloadUnknown is the answer of a check that needs the workload, and does not have it.
const workloadUnknown = "the node's pods have not been read yet"

// checkpoint is what a brake's check looks at.
type checkpoint struct {
	*machine
	// evidence is what shows the node to be dead or unhealthy, or nil. It is set for the stages beforePlan and afterPlan.
	evidence *evidence
	// next is the move that was chosen. It is set for the stage afterPlan.
	next move
}

// checkBrakes returns the first brake that holds at any of these stages, or nil. It asks for fresh facts if it gets
// as far as a check that lacks the workload.
func (c checkpoint) checkBrakes(at stages) *problem {
	for _, b := range brakes {
		if b.stages&at == 0 || !c.triggeredBy(b.triggers) || b.endsAtRelease && c.releaseBegan() {
			continue
		}
		why := b.check(&c)
		if why == workloadUnknown {
			c.requireFreshFacts()
		}
		if why != "" {
			return &problem{b.reason, why}
		}
	}
	return nil
}

// OffForbidden says why the node must not be switched off, whoever asked, by the brakes of the stage lastLook.
// It returns nothing if none of them holds.
func OffForbidden(node *corev1.Node, pause string) string {
	m := machine{
		view: view{Facts: &Facts{Node: node, Pause: pause}}, record: &v1alpha1.NodeFence{},
		status: &v1alpha1.NodeFenceStatus{},
	}
	if held := m.brakeAt(lastLook); held != nil {
		return held.message
	}
	return ""
}

// brakeAt returns the first brake that holds, or nil, for a stage whose checks need no evidence, move or workload.
func (m *machine) brakeAt(at stages) *problem { return checkpoint{machine: m}.checkBrakes(at) }
