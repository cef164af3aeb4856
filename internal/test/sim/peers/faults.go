package peers

import (
	"slices"
	"time"

	"github.com/tenure/tenure/internal/fencing/peers"
)

// fault strikes a machine. A fault that lasts does so until the given time.
type fault struct {
	name   string
	strike func(m *machine, until time.Duration)
}

var faults = []fault{
	{"power loss", (*machine).losePower},
	{"frozen machine", (*machine).freeze},
	{"paused witness", (*machine).pause},
	{"crashed witness", func(m *machine, until time.Duration) { m.stopWitness(until) }},
	{"witness of the last release", (*machine).downgrade},
	{"cut off from the API server", (*machine).cutOff},
	{"slow API server", func(m *machine, until time.Duration) {
		m.apiSlowUntil = max(m.apiSlowUntil, until)
		m.mute(until + longestFault + slowInterval)
	}},
	{"isolated from its peers", func(m *machine, until time.Duration) {
		m.deafen(m.machines, until)
		m.gag(m.machines, until)
	}},
	{"slow network", func(m *machine, until time.Duration) { m.slowUntil = max(m.slowUntil, until) }},
	{"hears nobody", func(m *machine, until time.Duration) { m.deafen(m.machines, until) }},
	{"heard by nobody", func(m *machine, until time.Duration) { m.gag(m.machines, until) }},
	{"hears nobody, and then is heard by nobody", func(m *machine, until time.Duration) {
		m.deafen(m.machines, until)
		m.After(m.Between(0, until-m.Now), func() { m.gag(m.machines, until) })
	}},
	{"heard by few", func(m *machine, until time.Duration) { m.gag(m.someOthers(), until) }},
	{"blocked kubelet port", func(m *machine, until time.Duration) {
		// The block comes with a new witness on each peer, so that none has reached the port before.
		m.kubeletBlockedUntil = max(m.kubeletBlockedUntil, until)
		for _, peer := range m.machines {
			if peer != m {
				peer.stopWitness(m.Now)
			}
		}
		m.After(m.Between(0, until-m.Now), func() { m.pause(until) })
	}},
	{"rack cut off", func(m *machine, until time.Duration) { m.cutRack(until) }},
	{"new cells", func(m *machine, _ time.Duration) { m.regroup(m.someOthers()) }},
	{"forged and replayed packets", (*machine).forge},
}

// inflict strikes once, and arranges the next fault.
func (w *world) inflict() {
	if w.Now >= faultsEnd {
		return
	}
	w.After(w.Between(0, 3*time.Second)>>w.IntN(4), w.inflict)
	m := w.machines[w.IntN(len(w.machines))]
	if w.Chance(2) {
		m = w.machines[0] // Faults that come together on one node are the dangerous ones.
	}
	f, until := faults[w.IntN(len(faults))], w.Now+w.Between(0, longestFault)
	if w.mild {
		if w.Now < max(m.downUntil, m.pausedUntil)+time.Second {
			return
		}
		f, until = faults[1+w.IntN(2)], w.Now+w.Between(0, time.Second)
	}
	w.Note(f.name, m.name, until)
	f.strike(m, until)
}

func (m *machine) someOthers() []*machine {
	return slices.DeleteFunc(slices.Clone(m.machines), func(other *machine) bool { return other == m || m.Chance(2) })
}

func (m *machine) stopWitness(until time.Duration) {
	m.observer = nil
	m.mute(until)
	m.stops++
	stop := m.stops
	m.After(until-m.Now, func() {
		if m.stops == stop {
			m.startWitness()
		}
	})
}

func (m *machine) losePower(until time.Duration) {
	m.stopWitness(max(until, m.downUntil))
	m.goDown(until)
}

// freeze sometimes stops the machine's clock too, as the pause of a virtual machine can.
func (m *machine) freeze(until time.Duration) {
	if m.isUp() && m.Chance(2) {
		m.lost += until - m.Now
		// If its peers' packets are then lost too, it learns of the freeze only by missing their answers.
		m.mute(until + 2*peers.PingPeriod)
	}
	m.goDown(until)
}

func (m *machine) goDown(until time.Duration) {
	m.downUntil = max(m.downUntil, until)
	m.mute(until)
	m.After(until-m.Now, m.wake)
}

func (m *machine) pause(until time.Duration) {
	m.pausedUntil = max(m.pausedUntil, until)
	m.mute(until)
	m.After(until-m.Now, m.wake)
}

func (m *machine) wake() {
	m.tickAt = 0
	m.tell(peers.Tick{})
}

// downgrade runs a witness that renews its Lease, and knows nothing of peers.
func (m *machine) downgrade(until time.Duration) {
	m.stopWitness(until)
	stop := m.stops
	for at := m.Now; at < until; at += interval {
		m.After(at-m.Now, func() {
			if m.stops == stop && m.isUp() {
				m.store(nil, interval, func() {})
			}
		})
	}
}

func (m *machine) cutOff(until time.Duration) {
	m.apiCutUntil = max(m.apiCutUntil, until)
	m.mute(until + writeTimeout + slowInterval)
}

func (m *machine) deafen(to []*machine, until time.Duration) {
	for _, other := range to {
		other.gag([]*machine{m}, until)
	}
}

// gag keeps the machine's packets from the others. That also keeps them from hearing its answers, and it from hearing
// theirs.
func (m *machine) gag(to []*machine, until time.Duration) {
	for _, other := range to {
		other.deafUntil[m] = max(other.deafUntil[m], until)
	}
}

// cutRack fails a rack's switch. Its machines still reach each other.
func (m *machine) cutRack(until time.Duration) (inside []*machine) {
	var outside []*machine
	for _, other := range m.machines {
		if other.rack == m.rack {
			inside = append(inside, other)
		} else {
			outside = append(outside, other)
		}
	}
	for _, member := range inside {
		member.cutOff(until)
		member.gag(outside, until)
		member.deafen(outside, until)
	}
	return inside
}

// forge gives the machine pings that it has answered before, as they were or altered.
func (m *machine) forge(until time.Duration) {
	if m.Now >= until {
		return
	}
	m.After(m.Between(0, time.Second), func() { m.forge(until) })
	if len(m.overheard) == 0 || len(m.inbox) > 0 {
		return
	}
	old := m.overheard[m.IntN(len(m.overheard))]
	// A witness forgets a peer that leaves its cell. If the peer returns, one of its old packets may pass for new.
	if old.cell != m.knownCell.Version || m.Chance(2) {
		old.Sequence += 1000
	}
	before := m.answers
	if m.receive(m.tamperWithForgery(old.Packet)); m.answers > before {
		m.Fail(ForgeryIgnored, "%s answered", m.name)
	}
}
