// Package silence judges the silence of heartbeats from one ordered stream of changes. It does no I/O
// and reads no clock.
//
// A quiet stream proves nothing, so the judge has probes written, which come back in that same stream.
// A probe that was sent at time T and has come back shows that every write before T has been seen.
// Silence is counted up to the last such T and no further. It is counted from no earlier than the start
// of the present unbroken run of prompt probes, since before that the senders may have been unable to write.
package silence

import (
	"cmp"
	"iter"
	"maps"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenure/tenure/internal/clock"
	"github.com/tenure/tenure/internal/lease/leasekind"
)

const (
	// closestProbes is the shortest time between two probes. It bounds the writes when many deadlines pass together.
	closestProbes = 25 * time.Millisecond
	// defaultLimit applies to a Lease that gives no duration. It is the duration of a kubelet's Lease.
	defaultLimit = 40 * time.Second
)

// State is the verdict on one heartbeat.
type State string

// The states, which package heartbeat describes.
const (
	Unknown State = "unknown"
	Alive   State = "alive"
	Silent  State = "silent"
	Left    State = "left"
	Blind   State = "blind"
)

// Verdict is what is known of one Lease.
type Verdict struct {
	Lease   *coordinationv1.Lease
	State   State
	Silence time.Duration
	// Heard is when a renewal was last seen, or zero.
	Heard clock.Instant
}

// Sight is the judge's proof that its view is live.
type Sight struct {
	// Since is when the judge last began to see. It is zero while the judge is blind.
	Since clock.Instant
	// Proven is the time up to which every write has been seen, and so up to which silence is counted.
	Proven clock.Instant
}

type entry struct {
	lease *coordinationv1.Lease
	state State
	heard clock.Instant
}

// Judge keeps a verdict on each Lease. It starts out blind, and is not safe for concurrent use.
type Judge struct {
	silentAfter, blindAfter time.Duration
	changed                 func(Verdict)
	entries                 map[types.NamespacedName]*entry

	// seesSince is when sight last began, or zero while blind. proven is when the newest probe that came back was sent.
	seesSince, proven clock.Instant
	// probes has the time at which each probe that is still out was sent.
	probes    map[uint64]clock.Instant
	lastProbe uint64
	lastSent  clock.Instant
	// nextDeadline is no later than the first deadline that has no probe yet.
	nextDeadline clock.Instant
	// wanted is a time for which the caller wants a probe.
	wanted clock.Instant
	// stallsAt is when the stream counts as stalled, unless something arrives.
	stallsAt clock.Instant
}

// New returns a judge that calls changed for each new state. With silentAfter zero, each Lease's own
// duration is its limit.
func New(silentAfter, blindAfter time.Duration, changed func(Verdict)) *Judge {
	return &Judge{
		silentAfter: silentAfter, blindAfter: blindAfter, changed: changed,
		entries: map[types.NamespacedName]*entry{}, probes: map[uint64]clock.Instant{},
		nextDeadline: clock.Never, stallsAt: clock.Never,
	}
}

// Key identifies a Lease.
func Key(lease *coordinationv1.Lease) types.NamespacedName {
	return types.NamespacedName{Namespace: lease.Namespace, Name: lease.Name}
}

// Sees reports whether the judge has proof that its view is live, and reports every Lease as blind if that proof has
// just run out. Every other method calls it first, so that news which arrives after a pause cannot hide the pause.
func (j *Judge) Sees(now clock.Instant) bool {
	if j.seesSince != 0 && now >= j.proven.Add(j.blindAfter) {
		j.GoBlind()
	}
	return j.seesSince != 0
}

// Sight returns the proof of sight as it stands.
func (j *Judge) Sight(now clock.Instant) Sight {
	j.Sees(now)
	return Sight{Since: j.seesSince, Proven: j.proven}
}

// GoBlind drops the proof of sight. The caller uses it when the stream has broken.
func (j *Judge) GoBlind() {
	j.seesSince, j.nextDeadline = 0, clock.Never
	for _, e := range j.entries {
		j.set(e, Blind)
	}
}

// Listed starts a new stream from these Leases.
func (j *Judge) Listed(leases []*coordinationv1.Lease, now clock.Instant) {
	j.GoBlind()
	j.arrive(now)
	gone := maps.Clone(j.entries)
	for _, lease := range leases {
		delete(gone, Key(lease))
		if _, known := j.entries[Key(lease)]; known {
			j.Observe(lease, now)
		} else {
			j.entries[Key(lease)] = &entry{lease: lease, state: Blind}
		}
	}
	for _, e := range gone {
		j.Remove(e.lease, now)
	}
	j.lastSent = 0
}

// Observe takes in a new version of a Lease.
func (j *Judge) Observe(lease *coordinationv1.Lease, now clock.Instant) {
	sees := j.arrive(now)
	e, known := j.entries[Key(lease)]
	if !known {
		e = &entry{state: Blind}
		j.entries[Key(lease)] = e
	}
	renewed := !known || leasekind.Renewed(e.lease, lease)
	e.lease = lease
	if renewed {
		e.heard = now
	}
	if renewed && sees {
		j.set(e, Alive)
		j.nextDeadline = min(j.nextDeadline, j.deadline(e))
	}
}

// Remove takes in a deletion.
func (j *Judge) Remove(lease *coordinationv1.Lease, now clock.Instant) {
	j.arrive(now)
	if e, known := j.entries[Key(lease)]; known {
		delete(j.entries, Key(lease))
		j.set(e, Left)
	}
}

// Probed takes in a probe that has come back.
func (j *Judge) Probed(probe uint64, now clock.Instant) {
	sees := j.arrive(now)
	sent, ours := j.probes[probe]
	delete(j.probes, probe)
	// To regain sight, a probe must be prompt enough that the next can follow before this proof runs out.
	if !ours || !sees && now.Sub(sent) > j.blindAfter/2 {
		return
	}
	j.proven = max(j.proven, sent)
	if !sees {
		j.seesSince = now
	}
	for _, e := range j.entries {
		if !sees {
			j.set(e, Unknown)
		} else if j.deadline(e) <= j.proven {
			j.set(e, Silent)
		}
	}
	j.findNextDeadline()
}

// Plan returns the number of a probe to write now, or zero, and when to call again.
func (j *Judge) Plan(now clock.Instant) (probe uint64, wake clock.Instant) {
	sees := j.Sees(now)
	if j.nextDeadline <= now {
		j.findNextDeadline() // That Lease has most likely been renewed since.
	}
	if j.probeAt() <= now {
		maps.DeleteFunc(j.probes, func(_ uint64, sent clock.Instant) bool { return now.Sub(sent) > j.blindAfter })
		j.lastProbe++
		probe, j.probes[j.lastProbe], j.lastSent = j.lastProbe, now, now
		j.findNextDeadline()
	}
	if sees {
		return probe, min(j.probeAt(), j.proven.Add(j.blindAfter))
	}
	return probe, j.probeAt()
}

// PlanReconnect reports whether the stream has stalled, which it has when nothing at all has arrived for half the time
// that the judge takes to go blind. A stream that is merely behind has not. The caller then continues the stream over a
// new connection, and writes the probe with the number repeat again, since it may be stuck in the old one.
//
// A stall is reported once, until something has arrived again.
func (j *Judge) PlanReconnect(now clock.Instant) (stalled bool, repeat uint64, wake clock.Instant) {
	if now < j.stallsAt {
		return false, 0, j.stallsAt
	}
	j.stallsAt = clock.Never
	return true, j.lastProbe, clock.Never
}

// arrive notes that the stream has brought something, and reports whether the judge sees.
func (j *Judge) arrive(now clock.Instant) (sees bool) {
	j.stallsAt = now.Add(j.blindAfter / 2)
	return j.Sees(now)
}

// WantProof has a probe sent at this time, in place of any that was asked for before. It is for a caller with limits of
// its own, which would otherwise wait for the next routine probe.
func (j *Judge) WantProof(at clock.Instant) { j.wanted = at }

func (j *Judge) probeAt() clock.Instant {
	at := min(j.lastSent.Add(j.blindAfter/4), j.nextDeadline)
	if j.wanted > j.lastSent {
		at = min(at, j.wanted)
	}
	return max(at, j.lastSent.Add(closestProbes))
}

func (j *Judge) findNextDeadline() {
	j.nextDeadline = clock.Never
	for _, e := range j.entries {
		if deadline := j.deadline(e); e.state != Blind && deadline > j.lastSent {
			j.nextDeadline = min(j.nextDeadline, deadline)
		}
	}
}

func (j *Judge) deadline(e *entry) clock.Instant {
	return max(e.heard, j.seesSince).Add(cmp.Or(j.silentAfter, leasekind.Duration(e.lease), defaultLimit))
}

func (j *Judge) set(e *entry, state State) {
	if e.state != state {
		e.state = state
		j.changed(j.verdict(e))
	}
}

func (j *Judge) verdict(e *entry) Verdict {
	v := Verdict{Lease: e.lease, State: e.state, Heard: e.heard}
	if e.state != Blind && e.state != Left {
		v.Silence = max(0, j.proven.Sub(max(e.heard, j.seesSince)))
	}
	return v
}

// Verdict returns the verdict on one Lease, or false if the judge does not know the Lease.
func (j *Judge) Verdict(key types.NamespacedName, now clock.Instant) (Verdict, bool) {
	j.Sees(now)
	e, known := j.entries[key]
	if !known {
		return Verdict{}, false
	}
	return j.verdict(e), true
}

// Verdicts returns the verdict on every Lease, in no order.
func (j *Judge) Verdicts(now clock.Instant) iter.Seq[Verdict] {
	j.Sees(now)
	return func(yield func(Verdict) bool) {
		for _, e := range j.entries {
			if !yield(j.verdict(e)) {
				return
			}
		}
	}
}
