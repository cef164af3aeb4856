package fence

import (
	"fmt"
	"slices"
)

// Each check in this file says why its brake holds, and returns nothing if the brake does not hold.
// The list in brakes.go says when each is asked. The brakes that count nodes are decided in tracker/census.go.

func (f *Facts) blind() string {
	if f.Blind {
		return "the controller has no proof that it sees the heartbeats"
	}
	return ""
}

func (f *Facts) paused() string          { return f.Pause }
func (f *Facts) claimed() string         { return claimedByAnother(f.Node) }
func (f *Facts) tooManySuspects() string { return f.Storm }
func (f *Facts) noQuorum() string        { return f.NoQuorum }
func (f *Facts) tooManyOff() string      { return f.HalfOff }

// claimedUnlessAwaitingRelease makes an exception for a Node that is being deleted and whose machine is confirmed off.
// Whoever deletes that Node waits for its pods to go, and only a release can end them.
func (c *checkpoint) claimedUnlessAwaitingRelease() string {
	confirmedOff := c.triggeredBy(confirmation) || c.status.Fence != nil && !c.stillPowered()
	if confirmedOff && c.Node.DeletionTimestamp != nil && !outOfServiceByAnother(c.Node) {
		return ""
	}
	return c.claimed()
}

func (f *Facts) optedOut() string {
	if f.Node.Labels[OptOutLabel] == "false" {
		return "the node has the label " + OptOutLabel + "=false"
	}
	return ""
}

func (f *Facts) noPolicy() string {
	if len(f.Policies) == 0 {
		return "no FencePolicy selects the node; add one, or switch it off yourself and run " + f.command("confirm")
	}
	return ""
}

func (f *Facts) twoPolicies() string {
	if len(f.Policies) > 1 {
		return fmt.Sprintf("the policies %s and %s both select the node; narrow one",
			f.Policies[0].Name, f.Policies[1].Name)
	}
	return ""
}

func (f *Facts) sharedOutlet() string {
	for _, outlet := range append(slices.Concat(f.Levels...), f.Storage...) {
		if outlet.SharedWith != "" {
			return fmt.Sprintf("the node and %s resolve to one outlet of %s; give each its own",
				outlet.SharedWith, outlet.Device)
		}
	}
	return ""
}

// witnessAlive holds where only the kubelet is down. The node's pods may well be serving.
func (c *checkpoint) witnessAlive() string {
	if c.witnessBeating() && (c.kubeletMissed() || c.openedForSilence()) {
		return "the witness is alive though the kubelet is not; if the node has just returned, wait for its kubelet; " +
			"otherwise repair the kubelet, or run " + c.command("node")
	}
	return ""
}

// noEvidence holds while the evidence is incomplete, as it is after blindness. It also holds after a storm, until the
// node has been silent for the whole time again, unless the node's power reads off.
func (c *checkpoint) noEvidence() string {
	const message = "the node's silence or condition is being timed again, as after an outage or too many suspects"
	if c.evidence == nil || c.openedForSilence() && c.witnessOnTime() {
		return message
	}
	if c.evidence.offLevel == nil && c.Storm == "" && !c.reached(c.Calm, c.evidence.took) {
		return message
	}
	return ""
}

// inRebootGrace holds for a cordoned node, which is probably being rebooted on purpose.
func (c *checkpoint) inRebootGrace() string {
	grace := c.policy().RebootGrace.Duration
	if c.Node.Spec.Unschedulable && !c.reached(max(c.Kubelet.Silence, c.now.Sub(Began(c.record))), grace) {
		return fmt.Sprintf("the node is cordoned, so it has %v to reboot", grace)
	}
	return ""
}

func (f *Facts) nothingToMove() string {
	if f.Workload == nil {
		return workloadUnknown
	}
	pods := f.Workload.unfinishedPods()
	if len(pods) == 0 {
		return "the node has no pod to move; DaemonSet, static and finished pods do not count"
	}
	if f.policy().OnlyStateful && !slices.ContainsFunc(pods, OfStatefulSet) && len(f.Workload.Attachments) == 0 {
		return "the node has no StatefulSet pod and no attached volume, and the policy has onlyStateful"
	}
	return ""
}

func (c *checkpoint) noFreeSlot() string {
	var busy int32
	for _, other := range c.Others {
		if other.Status.Policy == c.status.Policy && Busy(&other.Status) {
			busy++
		}
	}
	if limit := c.policy().MaxConcurrent; busy >= limit {
		return fmt.Sprintf("maxConcurrent is %d, and that many other fences are switching or releasing", limit)
	}
	return ""
}
