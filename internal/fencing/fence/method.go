package fence

import (
	"cmp"
	"slices"

	"github.com/tenure/tenure/api/v1alpha1"
)

// methods are the ways to fence, mildest first. The watchdog lets each power level have one try before it.
// To add one, implement [method] in a file of its own and list it here.
var methods = []method{personMethod{}, kdumpMethod{}, isolationMethod{}, watchdogMethod{}, powerMethod{}}

// method is one way to make sure that a node can no longer harm the work that is moved off it.
type method interface {
	// storedAs returns the values of status.fence.method that stand for this method.
	storedAs() []v1alpha1.FenceMethod
	// alreadyFenced returns the proof that the node is fenced with nothing left to do, or nil. Such a proof comes
	// before the plan of any method.
	alreadyFenced(m *machine, found *evidence) *proof
	// plan returns the method's next move, or nil to leave the node to the next method. It may ask for readings.
	plan(m *machine) *move
	// canStopNode reports whether the policy lets Tenure stop the node for good by this method.
	canStopNode(f *Facts) bool
	// requireStillFenced is the last look before a release. If it returns false, it has asked for what it lacks, or
	// has held, interrupted or halted the fence.
	requireStillFenced(m *machine) bool
	// explainSurvival tells a person what went wrong, for a node that turns out to live on under the same boot.
	explainSurvival(fence *v1alpha1.Fence) string
}

// stopgap is a method that lets the work move while the node keeps its power. Its fence is finished only by a reboot,
// or by a method that stops the node.
type stopgap interface {
	method
	// leavesNodeRunning reports whether the node's kubelet and old pods may go on running under this fence.
	leavesNodeRunning() bool
	// event names what fenced the node, for the message that a heartbeat came after it.
	event() string
	// timeIsUp reports whether the node has kept its power for as long as the policy allows.
	timeIsUp(m *machine) bool
	// beginWait enters the phase in which a released node waits for that time to be up.
	beginWait(m *machine)
}

// proof is what a fence rests on.
type proof struct {
	method  v1alpha1.FenceMethod
	outlets []v1alpha1.Outlet
	message string
}

// move is the next thing to do on the way to a confirmed fence.
type move struct {
	// proof is set if the fence can be confirmed now.
	proof *proof
	// operation and outlets are set if something is to be switched off.
	operation operation
	outlets   []v1alpha1.Outlet
	// marksLease says that the node is to be marked for its watchdog.
	marksLease bool
	// wait is set if the policy gives the node time.
	wait *problem
	// failure is set if the move cannot be made now, and a person should know.
	failure *problem
}

// findProof returns the proof that the node is already fenced, or nil.
func (m *machine) findProof(found *evidence) *proof {
	if m.triggeredBy(test) {
		return nil // Only its own command proves anything.
	}
	for _, method := range methods {
		if p := method.alreadyFenced(m, found); p != nil {
			return p
		}
	}
	return nil
}

// planMove returns the move of the mildest method that has one. It asks for a person only if no later method can help.
func (m *machine) planMove() move {
	if m.triggeredBy(test) {
		return m.planTest()
	}
	var stuck *move
	for _, method := range methods {
		switch next := method.plan(m); {
		case next == nil:
		case next.failure != nil && next.failure.reason == BrakeNeedsAPerson:
			stuck = cmp.Or(stuck, next)
		default:
			return *next
		}
	}
	return *cmp.Or(stuck, m.askAPerson("the policy has no power level"))
}

// methodOf returns the method that the fence rests on. Without a fence, or for a method that this version does not
// know, it returns the power, which has the strictest checks.
func methodOf(status *v1alpha1.NodeFenceStatus) method {
	for _, method := range methods {
		if status.Fence != nil && slices.Contains(method.storedAs(), status.Fence.Method) {
			return method
		}
	}
	return powerMethod{}
}

// stopgapOf returns the method that the fence rests on if that is a stopgap, and otherwise nil.
func stopgapOf(status *v1alpha1.NodeFenceStatus) stopgap {
	s, _ := methodOf(status).(stopgap)
	return s
}

// StillPowered reports whether the node is fenced by a method that has left its power on.
func StillPowered(status *v1alpha1.NodeFenceStatus) bool { return stopgapOf(status) != nil }

func (m *machine) stillPowered() bool { return StillPowered(m.status) }

// leftRunning reports whether the node is fenced by a method under which it may go on running.
func (m *machine) leftRunning() bool {
	return m.stillPowered() && stopgapOf(m.status).leavesNodeRunning()
}

// canStopNode reports whether any method can stop the node without a person's help.
func (f *Facts) canStopNode() bool {
	return slices.ContainsFunc(methods, func(method method) bool { return method.canStopNode(f) })
}

// stopgapIsOver reports whether the fence rests on a stopgap, and can now be finished by another method.
func (m *machine) stopgapIsOver() bool {
	return m.stillPowered() && (m.triggeredBy(confirmation) || m.canStopNode() && stopgapOf(m.status).timeIsUp(m))
}

// resumeStopgap leaves the release, and goes back to fencing a node that still has its power.
func (m *machine) resumeStopgap() { stopgapOf(m.status).beginWait(m) }
