package fencing

import (
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/tenure/tenure/internal/clock"
	"github.com/tenure/tenure/internal/fencing/tracker"
	"github.com/tenure/tenure/internal/lease/silence"
)

const (
	blindAfter = 2 * time.Second
	// These are the timings of the controllers' own election.
	renewDeadline, leaderLeaseDuration = 5 * time.Second, 6 * time.Second
)

// processClock is the pair of clocks that one process has.
type processClock struct {
	w *world
	// skew is what its wall clock is off by, and rate is how fast both run, in thousandths.
	skew time.Duration
	rate int64
}

func (w *world) newClock() processClock {
	return processClock{w: w, skew: w.Between(-mostSkew, mostSkew), rate: int64(980 + w.IntN(41))}
}

// now moves on between two readings, and is never zero.
func (c processClock) now() clock.Instant {
	c.w.moments += time.Microsecond
	return clock.Instant(time.Hour + c.w.Now*time.Duration(c.rate)/1000 + c.w.moments)
}

// wall drifts with the monotonic clock, but never further than mostSkew, as if a time service held it there.
func (c processClock) wall() time.Time {
	drifted := time.Duration(c.now()) - time.Hour + c.skew
	exact := c.w.Now + c.w.moments
	return epoch.Add(min(max(drifted, exact-mostSkew), exact+mostSkew)).Truncate(time.Microsecond)
}

// replica is the place of one controller, in which a process runs or is about to be started.
type replica struct {
	*world
	*process
	downUntil time.Duration
}

// process is a running controller. It keeps watch whether or not it leads.
type process struct {
	processClock
	monitor *silence.Judge
	tracker *tracker.Tracker
	// cache and seen are what its watches have delivered, and changed names the nodes that the monitor has news of.
	cache   objects
	seen    [mostMachines]leases
	changed []string
	// bootSeenAt is when a watch last brought it a new boot ID of each node.
	bootSeenAt [mostMachines]time.Duration
	// term is nil for a standby.
	term *term

	// Until each of these, it does not run; its watch of the Leases delivers nothing; its other watches do not.
	frozenUntil, stalledUntil, staleUntil time.Duration
	// trap, if set, springs in the middle of its next write.
	trap trap
	observability
}

// run is one tick of the controller.
func (r *replica) run() {
	if r.process == nil && r.Now >= r.downUntil && r.apiIsUp() {
		r.start()
	}
	if r.process == nil {
		return
	}
	frozen := r.Now < r.frozenUntil
	hears := !frozen && r.apiIsUp() && r.Now >= r.stalledUntil
	r.noteObservability(r.Now, hears)
	if frozen {
		return
	}
	// The monitor times a stall by its own clock, so the oracle does too. A gap of exactly the limit may go either way.
	if !hears && r.gap*time.Duration(r.rate)/1000 > blindAfter/2 {
		r.stalledAt = r.Now - r.gap
	}
	if r.term != nil && !r.term.resume() {
		return
	}
	if hears {
		r.followLeases()
	}
	if stalled, _, _ := r.monitor.PlanReconnect(r.now()); stalled && !r.flaw.ignoresStalls {
		r.tracker.Reconnected(r.now())
	}
	r.advanceTracker()
	for _, m := range r.machines {
		if m.noticeAt == r.Now && m.state == dumping {
			r.tracker.KdumpNotice(m.address(), r.now())
		}
	}
	r.elect()
	if r.followObjects(); r.term != nil && r.Now >= r.term.readyAt {
		r.term.work()
	} else {
		r.tracker.TakeNews()
	}
}

func (r *replica) start() {
	p := &process{processClock: r.newClock(), observability: observability{troubledAt: r.Now, blindAt: r.Now}}
	p.monitor = silence.New(0, blindAfter, func(v silence.Verdict) { p.changed = append(p.changed, v.Lease.Name) })
	p.tracker = tracker.New(intstr.FromInt(r.clusterLimit), func(node string) tracker.Observation {
		now := p.now()
		kubelet, _ := p.monitor.Verdict(types.NamespacedName{Namespace: corev1.NamespaceNodeLease, Name: node}, now)
		witness, _ := p.monitor.Verdict(types.NamespacedName{Namespace: witnessNamespace, Name: node}, now)
		return tracker.Observe(kubelet, witness)
	})
	p.tracker.ListenForKdump(p.now())
	var listed []*coordinationv1.Lease
	for _, both := range r.api.leases {
		listed = append(listed, both.kubelet, both.witness)
	}
	p.monitor.Listed(slices.DeleteFunc(listed, func(l *coordinationv1.Lease) bool { return l == nil }), p.now())
	p.seen, r.process = r.api.leases, p
	r.listObjects()
}

// crash ends the process. A dead holder is not always waited out.
func (r *replica) crash() {
	if r.process != nil && r.term != nil && r.term.valid() {
		r.api.leaderFreeAt = r.Now + r.Between(0, leaderLeaseDuration)
	}
	r.process, r.downUntil = nil, r.Now+r.Between(0, 4*time.Second)
}

func (r *replica) followLeases() {
	for i, m := range r.machines {
		stored, seen := r.api.leases[i], r.seen[i]
		if stored == seen {
			continue
		}
		for _, pair := range [][2]*coordinationv1.Lease{{stored.kubelet, seen.kubelet}, {stored.witness, seen.witness}} {
			if pair[0] == nil && pair[1] != nil {
				r.monitor.Remove(pair[1], r.now())
			} else if pair[0] != pair[1] {
				r.monitor.Observe(pair[0], r.now())
			}
		}
		r.seen[i], r.changed, m.deliveredAt = stored, append(r.changed, m.name), r.Now
	}
	if r.mesh != nil { // The other histories show that nothing rests on such a prompt proof.
		r.monitor.WantProof(r.tracker.ProofWanted())
	}
	if probe, _ := r.monitor.Plan(r.now()); probe != 0 {
		r.monitor.Probed(probe, r.now())
	}
}

func (r *replica) advanceTracker() {
	sight := r.monitor.Sight(r.now())
	slices.Sort(r.changed)
	changed := slices.Compact(r.changed)
	r.changed = nil
	r.tracker.Advance(sight, changed, r.now())
	if r.term != nil {
		for _, node := range changed {
			r.term.outletsHear(indexOf(node))
		}
	}
}

func (r *replica) followObjects() {
	if r.apiIsUp() && r.Now >= r.staleUntil {
		r.listObjects()
	}
}

// listObjects brings the caches up to date.
func (r *replica) listObjects() {
	stored, cached := r.api.objects, r.cache
	if stored.version == cached.version {
		return
	}
	r.cache = stored
	for _, policy := range cached.policies[min(len(cached.policies), len(stored.policies)):] {
		r.tracker.RemovePolicy(policy.Name, r.now())
	}
	for _, policy := range stored.policies {
		if !slices.Contains(cached.policies, policy) {
			r.tracker.SetPolicy(policy, r.now())
		}
	}
	for i, node := range stored.nodes {
		if node == nil {
			r.tracker.RemoveNode(nodeNames[i], r.now())
		} else if node != cached.nodes[i] {
			r.tracker.SetNode(r.flaw.trackedNode(node), r.now())
			if before := cached.nodes[i]; before != nil &&
				before.Status.NodeInfo.BootID != node.Status.NodeInfo.BootID {
				r.bootSeenAt[i] = r.Now
			}
		}
	}
	for _, known := range r.tracker.Records() {
		if stored.record(known.UID) == nil {
			r.tracker.RemoveRecord(known, r.now())
		}
	}
	for _, record := range stored.records {
		if !slices.Contains(cached.records, record) {
			r.tracker.SetRecord(record, r.now())
		}
	}
	if r.term != nil && stored.pauseVersion != cached.pauseVersion {
		r.term.wakeAll()
	}
}

// elect renews, ends or begins a term. A process that wakes after its term has run out works on for one more tick,
// as a real one does until its context is cancelled.
func (r *replica) elect() {
	switch t := r.term; {
	case t != nil && !t.valid() && !t.overran:
		t.overran = true
	case t != nil && !t.valid():
		r.term = nil
	case !r.apiIsUp() || t == nil && r.Now < r.api.leaderFreeAt:
	default:
		if t == nil {
			r.Note("term")
			r.listObjects() // A new leader must know of every record that the last one wrote.
			r.term = r.newTerm()
		}
		r.term.validUntil, r.api.leaderFreeAt = r.Now+renewDeadline, r.Now+leaderLeaseDuration
	}
}

// leader returns the replica whose term is valid, or nil.
func (w *world) leader() *replica {
	for _, r := range w.replicas {
		if r.process != nil && r.term != nil && r.term.valid() {
			return r
		}
	}
	return nil
}
