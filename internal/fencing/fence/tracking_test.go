package fence_test

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/tenure/tenure/api/v1alpha1"
	"github.com/tenure/tenure/internal/clock"
	"github.com/tenure/tenure/internal/fencing/fence"
	"github.com/tenure/tenure/internal/fencing/tracker"
)

// instant puts a time on the controller's monotonic clock, on which zero means never.
func instant(t time.Time) clock.Instant { return clock.Instant(t.Sub(longAgo) + time.Hour) }

// startTracker is the start of a controller process, with the default limit on suspects.
func (w *world) startTracker() {
	w.tracker = tracker.New(intstr.FromString("33%"), w.observe)
	if !w.deaf {
		w.tracker.ListenForKdump(instant(w.started))
	}
	w.trackObjects()
	w.trackHeartbeats()
}

// observe stands in for the heartbeat monitor, whose clocks restart whenever it begins to see.
func (w *world) observe(name string) (seen tracker.Observation) {
	beat := func(h heart) fence.Beat {
		if h.renewed.IsZero() {
			return fence.Beat{}
		}
		b := fence.Beat{Renewed: h.renewed, Duration: h.duration, NeverHeard: !h.renewed.After(w.started)}
		if !w.blind {
			b.Silence = min(w.now.Sub(h.renewed), w.now.Sub(w.sees))
			b.Heard = h.renewed.After(w.sees) && b.Silence < h.duration
		}
		return b
	}
	heard := func(h heart) (at clock.Instant) {
		if h.renewed.After(w.started) {
			at = instant(h.renewed)
		}
		return at
	}
	for _, n := range w.nodes {
		if n.Name == name {
			seen.Kubelet, seen.Witness, seen.WitnessLease = beat(n.kubelet), beat(n.witness), n.witnessLease
			seen.KubeletHeard, seen.WitnessHeard = heard(n.kubelet), heard(n.witness)
		}
	}
	return seen
}

func (w *world) trackHeartbeats() {
	var changed []string
	for _, n := range w.nodes {
		if renewals := [2]time.Time{n.kubelet.renewed, n.witness.renewed}; renewals != n.tracked ||
			n.witnessLease != n.trackedLease {
			n.tracked, n.trackedLease, changed = renewals, n.witnessLease, append(changed, n.Name)
		}
	}
	sight := tracker.Sight{Since: instant(w.sees), Proven: instant(w.now)}
	if w.blind {
		sight = tracker.Sight{}
	}
	w.tracker.Advance(sight, changed, instant(w.now))
}

// trackObjects tells the tracker of everything that an event may have changed.
func (w *world) trackObjects() {
	for _, name := range w.policyNames {
		policy := &v1alpha1.FencePolicy{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: w.policy}
		policy.Spec.NodeSelector.MatchLabels = map[string]string{name: ""}
		w.tracker.SetPolicy(policy, instant(w.now))
	}
	for _, n := range w.nodes {
		w.trackNode(n)
	}
	for _, record := range w.records {
		w.tracker.SetRecord(record.DeepCopy(), instant(w.now))
	}
}

func (w *world) trackNode(n *node) {
	if n.gone {
		w.tracker.RemoveNode(n.Name, instant(w.now))
	} else {
		w.tracker.SetNode(n.DeepCopy(), instant(w.now))
	}
}
