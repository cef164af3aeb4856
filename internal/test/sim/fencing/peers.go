package fencing

import (
	"maps"
	"slices"
	"time"

	"github.com/tenure/tenure/api/v1alpha1"
	"github.com/tenure/tenure/internal/clock"
	"github.com/tenure/tenure/internal/test/sim"
	"github.com/tenure/tenure/internal/test/sim/mesh"
)

const lostFor, slowInterval = 2 * time.Second, 3 * time.Second

// peering is the truth about a machine and its peers.
type peering struct {
	// peer is nil unless its witness has peers.
	peer *mesh.Witness
	// These say that its kernel stops when it hangs, and that its peers lose it too when it is cut off.
	hangsWhole, isCutWhole bool
	// Until unreachableUntil, it reaches the API server and not its peers.
	unreachableUntil time.Duration
	// reachableAt is when its peers could last reach it. From lostFrom to lostAt, they last could not for lostFor or more.
	reachableAt, lostFrom, lostAt time.Duration
	// onlineFor is how long its witness has been able to write, and heardFor how long such a witness has answered it.
	onlineFor, heardFor time.Duration
}

var peerFaults = []fault{
	{
		"peers cannot reach it",
		silences | hidesWiring,
		func(m *machine, until time.Duration) { m.unreachableUntil = until },
	},
	{"stall", silences | hidesWiring, func(m *machine, _ time.Duration) {
		m.cutUntil = max(m.cutUntil, m.Now+m.Between(0, 2*lostFor))
		m.unreachableUntil = m.cutUntil
	}},
	{"witness frozen out of reach", silences | hidesWiring, func(m *machine, until time.Duration) {
		m.unreachableUntil, m.frozenUntil = until, until
	}},
}

// PlayWithPeers is a [sim.World] like [Play], in which most witnesses have peers.
func PlayWithPeers(h *sim.History) {
	w := newWorld(h)
	w.mesh = &mesh.Mesh{Namespace: witnessNamespace, SlowInterval: oneOf(w, 0, 0, slowInterval)}
	for _, m := range w.machines {
		m.hasWitness = m.hasWitness || !w.miswired && !w.Chance(6)
		if m.hangsWhole, m.isCutWhole = w.Chance(2), w.Chance(2); m.hasWitness && !w.Chance(12) {
			m.peer = &mesh.Witness{Node: m.name, Address: m.address(), Interval: witnessInterval}
			w.mesh.Witnesses = append(w.mesh.Witnesses, m.peer)
		}
	}
	if w.reportsUUIDs = !w.Chance(3); !w.Chance(3) {
		w.spec.LostFor = duration(lostFor)
	}
	w.spec.OnCutOff = oneOf(w, v1alpha1.OnCutOffFence, v1alpha1.OnCutOffFence, v1alpha1.OnCutOffSpare)
	policy := w.api.policies[0].DeepCopy()
	policy.Spec = w.spec
	w.api.setPolicies(policy)
	if !w.liars && !w.miswired {
		w.enabled = append(w.enabled, peerFaults...)
	}
	w.play()
}

func (m *machine) reachable() bool {
	kernelRuns := m.state == running || m.state == dumping || m.state == hung && !m.hangsWhole
	return kernelRuns && m.Now >= m.unreachableUntil && (m.Now >= m.cutUntil || !m.isCutWhole)
}

// outOfReachSince counts from when its peers lost it, if their own outage began just before the machine's. It had no time
// then to notice that, and to say that it was alive.
func (m *machine) outOfReachSince() time.Duration {
	const noticeTime = time.Second
	if m.peer == nil || len(m.peer.AnsweredBy) == 0 {
		return m.reachableAt
	}
	answered := time.Duration(slices.Max(slices.Collect(maps.Values(m.peer.AnsweredBy)))) - time.Hour
	return min(m.reachableAt, max(answered, m.reachableAt-noticeTime))
}

// runPeers is one tick of the witnesses that have peers.
func (w *world) runPeers() {
	if w.mesh == nil {
		return
	}
	now := clock.Instant(time.Hour + w.Now)
	for _, m := range w.machines {
		// A machine that is back at this tick was out of reach until now, and its peers have yet to get an answer.
		if wasAway := w.Now-m.reachableAt > tick; (wasAway || !m.reachable()) && w.Now-m.outOfReachSince() >= lostFor {
			m.lostFrom, m.lostAt = m.reachableAt, w.Now
		}
		if m.reachable() {
			m.reachableAt = w.Now
		}
		if p := m.peer; p != nil {
			p.Runs, p.Reachable, p.Online = m.state == running && w.Now >= m.frozenUntil, m.reachable(), m.online()
			p.Boot, p.Clock, p.Lease = m.bootID, epoch.Add(w.Now+m.skew), m.api.leases[m.index].witness
			lasts(&m.onlineFor, p.Runs && p.Online)
		}
	}
	w.mesh.Step(now)
	for _, m := range w.machines {
		if m.peer == nil {
			continue
		}
		if m.peer.Lease != m.api.leases[m.index].witness {
			m.witnessAt, m.api.leases[m.index].witness = w.Now, m.peer.Lease
			m.beats++
		}
		lasts(&m.heardFor, slices.ContainsFunc(w.machines, func(other *machine) bool {
			return other.node() != nil && other.onlineFor > longestNews && m.peer.AnsweredBy[other.name] == now
		}))
	}
}

// assignCells is the controller's reconciler for cells.
func (t *term) assignCells() {
	if t.mesh == nil || t.gate() != nil || t.tracker.Blind() {
		return
	}
	for _, assignment := range t.planner.Plan(t.tracker.Witnesses(t.now())) {
		m := t.machines[indexOf(assignment.Node)]
		m.peer.Lease = t.api.leases[m.index].witness
		t.mesh.Assign(assignment)
		t.api.leases[m.index].witness = m.peer.Lease
	}
}

// slowing is how much longer than its interval the machine's witness may wait.
func (m *machine) slowing() time.Duration {
	if m.peer == nil || m.mesh.SlowInterval == 0 {
		return 0
	}
	return m.mesh.SlowInterval - witnessInterval
}
