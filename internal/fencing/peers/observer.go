package peers

import (
	"math/rand/v2"
	"net/netip"
	"slices"
	"time"

	"github.com/tenure/tenure/internal/clock"
)

const (
	// longestGap is the most time between two events of a witness that is running. After a longer gap, all silence is
	// timed afresh.
	longestGap = 2*PingPeriod + PingPeriod/2
	// writeSpacing is the least time between two writes, so that one fault's changes share a write.
	writeSpacing = 100 * time.Millisecond
	// retryPause is the time between a write that failed and the next.
	retryPause = 500 * time.Millisecond
	// recentPings is how many pings back an answer is accepted.
	recentPings = 8
)

// Event is something that happened.
type Event interface{ event() }

type (
	// Tick says only that time has passed.
	Tick struct{}
	// Assigned gives the witness its cell. The zero Cell leaves it with no peers.
	Assigned struct{ Cell Cell }
	// Received is a packet.
	Received struct {
		From   netip.AddrPort
		Packet Packet
	}
	// KubeletAnswered says that a Probe was accepted or refused. A probe that times out, or that a router rejects as
	// unreachable, is no event.
	KubeletAnswered struct{ Address netip.AddrPort }
	// Written answers a Write. Each Write gets exactly one answer.
	Written struct{ OK bool }
)

// Action is something for the caller to do, in order and without blocking.
type Action interface{ action() }

type (
	// Send sends a packet.
	Send struct {
		To     netip.AddrPort
		Packet Packet
	}
	// Probe opens a TCP connection, and closes it again.
	Probe struct{ Address netip.AddrPort }
	// Write renews the witness's Lease. Interval is the longest time until the next renewal, from which the Lease's
	// duration follows.
	Write struct {
		Report   Report
		Interval time.Duration
	}
)

func (Tick) event()            {}
func (Assigned) event()        {}
func (Received) event()        {}
func (KubeletAnswered) event() {}
func (Written) event()         {}

func (Send) action()  {}
func (Probe) action() {}
func (Write) action() {}

// Observer is one witness's side of the protocol. Its memory depends only on its cell, whatever packets arrive. It is
// not safe for concurrent use.
type Observer struct {
	node     string
	id       NodeID
	interval time.Duration
	random   *rand.ChaCha8

	cell  Cell
	paths []*path

	now, pingAt clock.Instant
	nonces      [recentPings]uint64
	pings       int

	stored, latest Secret
	// written is the news of the last write, and mustWrite says that a write is due whatever the news.
	written            summary
	mustWrite, writing bool
	// The next write comes no sooner than writeFrom, and no later than writeBy.
	writeFrom, writeBy clock.Instant

	actions []Action
}

// summary is all whose change is worth a write.
type summary struct {
	cell  string
	peers []news
	// answered says that most peers answer. A witness that loses them says so at once, which voids their reports on it.
	answered bool
}

// NewObserver returns a witness with no peers, whose heartbeats have this interval. The seed must be random and secret.
func NewObserver(node string, interval time.Duration, seed [32]byte) *Observer {
	return &Observer{node: node, id: IDOf(node), interval: interval, random: rand.NewChaCha8(seed), mustWrite: true}
}

// Step applies one event. The actions are valid until the next call.
func (o *Observer) Step(e Event, now clock.Instant) []Action {
	o.actions = o.actions[:0]
	if len(o.paths) > 0 && now.Sub(o.now) > longestGap {
		o.resume(now)
	}
	o.now = now
	switch e := e.(type) {
	case Assigned:
		o.assign(e.Cell)
	case Received:
		o.receive(e.From, e.Packet)
	case KubeletAnswered:
		for _, p := range o.paths {
			if p.Kubelet == e.Address {
				p.hearKubelet(now)
			}
		}
	case Written:
		o.handleWritten(e.OK)
	case Tick:
	}
	o.plan()
	return o.actions
}

// Wake is when the observer next needs a Tick.
func (o *Observer) Wake() clock.Instant {
	wake := clock.Never
	if !o.writing {
		if wake = max(o.writeFrom, o.writeBy); o.mustWrite {
			wake = o.writeFrom
		}
	}
	for _, p := range o.paths {
		wake = min(wake, o.pingAt, p.nextChange(o.now))
	}
	return wake
}

// resume follows a pause, in which this witness could neither hear its peers nor answer them. They may have reported it,
// and a write voids that.
func (o *Observer) resume(now clock.Instant) {
	o.mustWrite = o.mustWrite || now.Sub(o.now) >= silentAfter-PingPeriod
	for _, p := range o.paths {
		p.quietSince, p.answeredAt = now, now
	}
}

// assign keeps what is known of each peer whose addresses are the same.
func (o *Observer) assign(cell Cell) {
	var paths []*path
	for _, member := range cell.Members {
		i := slices.IndexFunc(o.paths, func(p *path) bool {
			return p.Node == member.Node && p.Witness == member.Witness && p.Kubelet == member.Kubelet
		})
		switch {
		case member.Node == o.node:
		case i >= 0:
			o.paths[i].Member = member
			paths = append(paths, o.paths[i])
		default:
			paths = append(paths, &path{Member: member, id: IDOf(member.Node)})
		}
	}
	o.cell, o.paths = cell, paths
}

// receive answers a ping from anyone, because the sender may know of a new cell sooner than this witness does.
func (o *Observer) receive(from netip.AddrPort, packet Packet) {
	if packet.To != o.id {
		return
	}
	if !packet.IsAnswer {
		o.send(from, Packet{IsAnswer: true, To: packet.From, Nonce: packet.Nonce})
	}
	i := slices.IndexFunc(o.paths, func(p *path) bool { return p.id == packet.From })
	if i < 0 {
		return
	}
	p := o.paths[i]
	if p.hear(packet, o.now); packet.IsAnswer && slices.Contains(o.nonces[:min(o.pings, recentPings)], packet.Nonce) {
		p.witnessProved, p.answeredAt = true, o.now
	}
}

func (o *Observer) handleWritten(ok bool) {
	if o.writing = false; ok {
		o.stored = o.latest
	} else {
		o.mustWrite, o.writeFrom = true, o.now.Add(retryPause)
	}
}

func (o *Observer) plan() {
	o.mustWrite = o.mustWrite || o.hasNews()
	writes := !o.writing && o.now >= o.writeFrom && (o.mustWrite || o.now >= o.writeBy)
	var secret Secret
	if writes {
		_, _ = o.random.Read(secret[:]) // It cannot fail.
		// A witness that most peers do not answer would not notice if they stopped hearing it too, and so could not speak
		// up. It keeps its secret, so that no report on it counts.
		if o.latest = (Secret{}); o.isAnswered() {
			o.latest = secret
		}
	}
	// The peers get a write's secret before the write begins, in case this node dies just after it.
	if writes || o.now >= o.pingAt {
		o.ping()
	}
	if writes {
		o.write(secret.Mark())
	}
}

func (o *Observer) ping() {
	nonce := o.random.Uint64()
	o.nonces[o.pings%recentPings], o.pings, o.pingAt = nonce, o.pings+1, o.now.Add(PingPeriod)
	for _, p := range o.paths {
		if o.send(p.Witness, Packet{To: p.id, Nonce: nonce}); p.mustProbe(o.now) {
			o.actions = append(o.actions, Probe{p.Kubelet})
		}
	}
}

func (o *Observer) send(to netip.AddrPort, packet Packet) {
	packet.From, packet.Stored, packet.Latest = o.id, o.stored, o.latest
	o.actions = append(o.actions, Send{to, packet})
}

// isAnswered goes by answers alone. A peer's own ping does not show that it hears this witness.
func (o *Observer) isAnswered() bool {
	count := 0
	for _, p := range o.paths {
		if p.witnessProved && !p.lapsed && o.now.Sub(p.answeredAt) < silentAfter {
			count++
		}
	}
	return o.cell.isMost(count)
}

func (o *Observer) hasNews() bool {
	changed := o.written.cell != o.cell.Version || len(o.written.peers) != len(o.paths)
	for i, p := range o.paths {
		// Every path is asked, because that is how it notices its own silence.
		if n := p.news(o.now); !changed && n != o.written.peers[i] {
			changed = true
		}
	}
	return changed || o.written.answered != o.isAnswered()
}

func (o *Observer) write(mark Mark) {
	w := Write{Report: Report{Mark: mark, Cell: o.cell.Version}, Interval: o.interval}
	o.written = summary{cell: o.cell.Version, answered: o.isAnswered()}
	for _, p := range o.paths {
		w.Report.Peers, o.written.peers = append(
			w.Report.Peers,
			p.sighting(o.now),
		), append(
			o.written.peers,
			p.news(o.now),
		)
	}
	// Most peers are enough to time this witness's silence. If it took all, the loss of a zone would speed up nearly every
	// witness in the cluster at once.
	if o.written.answered {
		w.Interval = max(w.Interval, o.cell.SlowInterval)
	}
	o.writing, o.mustWrite, o.writeFrom, o.writeBy = true, false, o.now.Add(writeSpacing), o.now.Add(w.Interval)
	o.actions = append(o.actions, w)
}
