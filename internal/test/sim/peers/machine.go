package peers

import (
	"encoding/binary"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/tenure/tenure/internal/clock"
	"github.com/tenure/tenure/internal/fencing/peers"
)

const (
	// writeTimeout is when a witness gives a write up. The write may land later.
	writeTimeout   = time.Second
	longestLatency = 1500 * time.Millisecond
)

// machine is one node, with its witness and its Lease. Each fault lasts until the time in its field.
type machine struct {
	*world
	name, rack string
	// key is the one that the controller has read on its Lease.
	key     peers.Key
	address netip.Addr
	// cell is as the controller has it, and knownCell as the witness does.
	cell, knownCell peers.Cell
	lease           lease
	truth

	// observer is nil while no witness of this release runs.
	observer         *peers.Observer
	tickAt, lastStep clock.Instant
	started          time.Duration
	// inbox has what has arrived while the witness was not running, and lost is the time that its clock has missed.
	inbox []peers.Event
	lost  time.Duration
	// writeCount orders the writes, as the Lease's compare-and-swap does.
	writeCount int
	// answers counts the pings that it has answered at once, and overheard has some of those, for a forger to use.
	answers   int
	overheard []overheard

	// While a machine is down, it is off or frozen whole. While its witness is paused, its kernel answers.
	downUntil, pausedUntil time.Duration
	// deafUntil has the machines whose packets do not reach this one.
	deafUntil                      map[*machine]time.Duration
	slowUntil, kubeletBlockedUntil time.Duration
	apiCutUntil, apiSlowUntil      time.Duration
	// writeLag is added to every request to the API server.
	writeLag time.Duration
}

// overheard is a ping, with the version of the cell under which it was answered.
type overheard struct {
	peers.Packet
	cell string
}

type lease struct {
	report            *peers.Report
	written, interval time.Duration
	writeCount        int
	// heard is the writer's truth when it made the report.
	heard map[*machine]time.Duration
}

func (l lease) reportsOn(m *machine) bool {
	return l.report != nil && slices.ContainsFunc(l.report.Peers, func(s peers.Sighting) bool {
		return s.Node == m.name && s.State != peers.Unknown
	})
}

func (m *machine) witnessAddress() netip.AddrPort { return netip.AddrPortFrom(m.address, 7411) }

func (m *machine) now() clock.Instant { return clock.Instant(time.Hour + m.Now - m.lost) }

func (m *machine) isUp() bool { return m.Now >= m.downUntil }

func (m *machine) startWitness() {
	var seed [32]byte
	binary.BigEndian.PutUint64(seed[:], m.Uint64())
	m.observer, m.inbox, m.tickAt = peers.NewObserver(m.name, interval, seed), nil, 0
	m.started, m.lastStep = m.Now, 0
	m.tell(peers.Assigned{Cell: m.knownCell})
}

func (m *machine) assign(cell peers.Cell) {
	m.cell = cell
	m.After(m.apiDelay()+max(0, m.apiCutUntil-m.Now), func() {
		if m.cell.Version == cell.Version {
			m.knownCell = cell
			m.tell(peers.Assigned{Cell: cell})
		}
	})
}

func (m *machine) apiDelay() time.Duration {
	if m.Now < m.apiSlowUntil {
		return m.Between(0, longestFault) >> m.IntN(4)
	}
	return m.writeLag + m.Between(2*time.Millisecond, 40*time.Millisecond)
}

// tell gives the witness an event, as soon as it runs.
func (m *machine) tell(event peers.Event) {
	m.inbox = append(m.inbox, event)
	m.drain()
}

func (m *machine) drain() {
	for m.observer != nil && len(m.inbox) > 0 && m.isUp() && m.Now >= m.pausedUntil {
		event := m.inbox[0]
		m.inbox = m.inbox[1:]
		actions := m.observer.Step(m.tamperWithEvent(event), m.tamperWithClock())
		if received, is := event.(peers.Received); is {
			m.noteArrival(received.Packet, actions)
		}
		for _, action := range actions {
			m.perform(action)
		}
		m.scheduleTick()
	}
}

// noteArrival keeps the newest packet from each machine, and counts the packet if the witness answers it at once.
func (m *machine) noteArrival(packet peers.Packet, actions []peers.Action) {
	from := m.byID[packet.From]
	if packet.Sent > m.newest[from].sent {
		m.newest[from] = arrival{packet.Sent, m.Now}
	}
	if len(actions) > 0 && packet.Urgent {
		if send, is := actions[0].(peers.Send); is && send.To == from.witnessAddress() &&
			send.Packet.Echo == packet.Sent {
			m.answers++
		}
	}
}

func (m *machine) scheduleTick() {
	observer, wake := m.observer, m.observer.Wake()
	if wake == clock.Never || m.tickAt != 0 && wake >= m.tickAt {
		return
	}
	m.tickAt = wake
	m.After(wake.Sub(m.now()), func() {
		if m.observer == observer && m.tickAt == wake {
			m.tickAt = 0
			m.tell(peers.Tick{})
		}
	})
}

func (m *machine) perform(action peers.Action) {
	switch action := m.tamperWithAction(action).(type) {
	case peers.Send:
		to := m.byAddress[action.To.Addr()]
		if newest := m.newest[to]; action.Packet.Echo == newest.sent {
			m.heard[to] = newest.at
		}
		m.carry(to, func() { to.receive(action.Packet) })
	case peers.Probe:
		m.probe(action.Address)
	case peers.Write:
		m.write(action)
	}
}

// carry takes a packet to another machine's kernel: once, not at all, or twice.
func (m *machine) carry(to *machine, deliver func()) {
	if m.Now < to.deafUntil[m] || m.IntN(100) < m.loss {
		return
	}
	arrive := func() {
		if to.isUp() {
			deliver()
		}
	}
	if m.After(m.latency(to), arrive); m.loss > 5 && m.Chance(10) {
		m.After(m.Between(0, time.Second), arrive)
	}
}

func (m *machine) latency(to *machine) time.Duration {
	if m.Now < to.slowUntil {
		return m.Between(0, longestLatency)
	}
	return m.Between(100*time.Microsecond, 5*time.Millisecond)
}

func (m *machine) receive(packet peers.Packet) {
	if m.observer == nil {
		return
	}
	before := m.answers
	if m.tell(peers.Received{Packet: packet}); m.answers > before && m.Now < faultsEnd {
		m.overheard = append(m.overheard[max(0, len(m.overheard)-20):], overheard{packet, m.knownCell.Version})
	}
}

func (m *machine) probe(address netip.AddrPort) {
	to, observer := m.byAddress[address.Addr()], m.observer
	m.carry(to, func() {
		if m.Now >= to.kubeletBlockedUntil {
			to.carry(m, func() {
				if m.observer == observer {
					m.tell(peers.KubeletAnswered{Address: address})
				}
			})
		}
	})
}

func (m *machine) write(w peers.Write) {
	observer, answered := m.observer, false
	answer := func(ok bool) {
		if !answered && m.observer == observer {
			answered = true
			m.tell(peers.Written{OK: ok})
		}
	}
	m.checkReport(w.Report)
	m.store(&w.Report, w.Interval, func() { m.After(m.apiDelay(), func() { answer(true) }) })
	m.After(writeTimeout, func() { answer(false) })
}

func (m *machine) store(report *peers.Report, interval time.Duration, stored func()) {
	if m.Now < m.apiCutUntil {
		return
	}
	m.writeCount++
	count, heard := m.writeCount, maps.Clone(m.heard)
	m.After(m.apiDelay(), func() {
		if count < m.lease.writeCount {
			return
		}
		m.lease = lease{report, m.Now, interval, count, heard}
		if report != nil && report.Key != m.key {
			m.key = report.Key
			m.publish(m.cell.Members)
		}
		m.writes++
		stored()
		for _, member := range m.cell.Members {
			m.checkVerdict(m.byName[member.Node])
		}
	})
}
