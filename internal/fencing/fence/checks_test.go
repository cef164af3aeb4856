package fence_test

import (
	"maps"
	"math"
	"reflect"
	"slices"
	"time"

	"github.com/tenure/tenure/api/v1alpha1"
	"github.com/tenure/tenure/internal/fencing/fence"
)

// checkCached fails the test if a step on cached facts has switched, confirmed or released anything.
func (w *world) checkCached(n *node, before, after *v1alpha1.NodeFenceStatus, actions []fence.Action) {
	drastic := before.Fence == nil && after.Fence != nil || before.Release == nil && after.Release != nil
	for _, action := range actions {
		switch action := action.(type) {
		case fence.Switch, fence.MarkLease, fence.DeletePods, fence.DeleteNode:
			drastic = true
		case fence.Mark:
			drastic = drastic || action.OutOfService != "" && action.OutOfService != fence.MarksOf(n.Node).OutOfService
		}
	}
	if drastic {
		w.t.Fatalf("a step from %s to %s, with %#v, rests on cached facts", before.Phase, after.Phase, actions)
	}
}

// checkWake is for a step that has changed nothing. It fails the test if, with no event at all, the machine would
// decide otherwise just before the time at which it asked to be woken. The record is nil for a step of Detect.
func (w *world) checkWake(record *v1alpha1.NodeFence, facts fence.Facts, actions []fence.Action) {
	sleep := time.Duration(0)
	for _, action := range actions {
		if wake, is := action.(fence.WakeAfter); is {
			sleep = wake.Duration
		}
	}
	switch {
	case slices.Contains(actions, fence.Action(fence.Refresh{})):
		return
	case sleep > 0:
	case record != nil:
		w.t.Fatalf("the open record %s asks for no wake-up", record.Name)
	case facts.Troubled():
		sleep = time.Hour
	default:
		return
	}
	if change, changes := facts.NextChange(); record == nil && !facts.Troubled() && changes {
		sleep = min(sleep, change) // The tracker wakes a node when it becomes troubled.
	}
	// A record's times are in microseconds, so no earlier time can be told from the wake-up.
	sleep = max(sleep-time.Microsecond, 0)
	later, changed := after(facts, sleep), false
	var laterActions []fence.Action
	if record == nil {
		var spec *v1alpha1.NodeFenceSpec
		spec, laterActions = fence.Detect(later)
		changed = spec != nil
	} else {
		var status v1alpha1.NodeFenceStatus
		status, laterActions = fence.Step(record, later, w.clock().Add(sleep))
		changed = !reflect.DeepEqual(status, record.Status)
	}
	if changed || !reflect.DeepEqual(writes(laterActions), writes(actions)) {
		w.t.Fatalf("at %v the machine asks for %#v, but %v later it decides otherwise, with %#v, after:\n%s",
			w.now.Sub(epoch), actions, sleep, laterActions, w.output)
	}
}

func writes(actions []fence.Action) (kept []fence.Action) {
	for _, action := range actions {
		switch action.(type) {
		case fence.Read, fence.WakeAfter:
		default:
			kept = append(kept, action)
		}
	}
	return kept
}

// after returns the facts with every clock advanced, and nothing else changed.
func after(facts fence.Facts, d time.Duration) fence.Facts {
	facts.Leading, facts.Settled = facts.Leading+d, facts.Settled+d
	if !facts.Blind {
		facts.Seeing += d
		for _, beat := range []*fence.Beat{&facts.Kubelet, &facts.Witness} {
			if !beat.Renewed.IsZero() {
				beat.Silence += d
			}
		}
	}
	if loss := facts.Peers.Loss; loss != nil {
		facts.Peers.Loss = &fence.Loss{Reported: loss.Reported}
		for _, by := range loss.By {
			facts.Peers.Loss.By = append(facts.Peers.Loss.By, fence.LostBy{Peer: by.Peer, Ago: by.Ago + d})
		}
	}
	if facts.Kdump.Listening > 0 {
		facts.Kdump.Listening += d
	}
	if facts.Storm == "" && facts.Calm < math.MaxInt64 {
		facts.Calm += d
	}
	if facts.SinceStall != nil {
		facts.SinceStall = new(*facts.SinceStall + d)
	}
	facts.Conditions = maps.Clone(facts.Conditions)
	for kind := range facts.Conditions {
		facts.Conditions[kind] += d
	}
	facts.Watchdog.Remaining -= d
	refused := &facts.Refused
	for _, r := range []**fence.Refusal{&refused.Mark, &refused.MarkLease, &refused.DeletePods, &refused.DeleteNode} {
		if *r != nil {
			*r = &fence.Refusal{Cause: (*r).Cause, Count: (*r).Count, Age: (*r).Age + d}
		}
	}
	outlets := map[string]fence.Outlet{}
	for device, o := range facts.Outlets {
		o.Age += d
		outlets[device] = o
	}
	facts.Wiring = wire(outlets, facts.Policies)
	return facts
}
