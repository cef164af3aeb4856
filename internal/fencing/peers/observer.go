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
	// firstRetryPause is the time between a write that failed and the next. It doubles up to the heartbeats' interval.
	firstRetryPause = 200 * time.Millisecond
)

// Event is something that happened.
type Event interface{ event() }

type (
	// Tick says only that time has passed.
	Tick struct{}
	// Assigned gives the witness its cell. The zero Cell leaves it with no peers.
	Assigned struct{ Cell Cell }
	// Received is a packet, from whatever address.
	Received struct{ Packet Packet }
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
	random   *rand.Rand
	key      PrivateKey

	cell  Cell
	paths []*path

	now, pingAt clock.Instant
	sequence    uint64

	stored, latest Mark
	// written is the news of the last write, and mustWrite says that a write is due whatever the news.
	written            summary
	mustWrite, writing bool
	// The next write comes no sooner than writeFrom, and no later than writeBy.
	writeFrom, writeBy clock.Instant
	retryPause         time.Duration

	actions []Action
}

// summary is all whose change is worth a write.
type summary struct {
	cell     string
	peers    []news
	answered bool
	interval time.Duration
}

// NewObserver returns a witness with no peers, whose heartbeats have this interval. The seed must be random and secret.
func NewObserver(node string, interval time.Duration, seed [32]byte) *Observer {
	source := rand.NewChaCha8(seed)
	_, _ = source.Read(seed[:]) // It cannot fail.
	//nolint:gosec // ChaCha8 is a cryptographic generator.
	return &Observer{
		node:      node,
		id:        IDOf(node),
		interval:  interval,
		random:    rand.New(source),
		key:       NewPrivateKey(seed),
		mustWrite: true,
	}
}

// Step applies one event. The actions are valid until the next call.
func (o *Observer) Step(e Event, now clock.Instant) []Action {
	o.actions = o.actions[:0]
	if now.Sub(o.now) > longestGap {
		for _, p := range o.paths {
			p.quietSince, p.probes = now, 0
		}
	}
	o.now = now
	switch e := e.(type) {
	case Assigned:
		o.assign(e.Cell)
	case Received:
		o.receive(e.Packet)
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

// assign keeps what is known of each peer whose addresses and key are the same.
func (o *Observer) assign(cell Cell) {
	var paths []*path
	for _, member := range cell.Members {
		i := slices.IndexFunc(o.paths, func(p *path) bool {
			return p.Node == member.Node && p.Witness == member.Witness && p.Kubelet == member.Kubelet &&
				p.Key == member.Key
		})
		switch {
		case member.Node == o.node:
		case i >= 0:
			o.paths[i].Member = member
			paths = append(paths, o.paths[i])
		default:
			paths = append(paths, &path{Member: member, id: IDOf(member.Node), sealer: o.key.SealerFor(member.Key)})
		}
	}
	o.cell, o.paths = cell, paths
}

func (o *Observer) receive(packet Packet) {
	i := slices.IndexFunc(o.paths, func(p *path) bool { return p.id == packet.From })
	if i < 0 {
		return
	}
	p := o.paths[i]
	if packet.Sequence <= p.last.Sequence || p.sealer == nil || !packet.Seal.Equal(packet.sealWith(p.sealer)) {
		return
	}
	// The peer may have reported this witness. If its clock stood still, that is the only way for it to know.
	o.mustWrite = o.mustWrite || packet.Lapses != p.last.Lapses
	if p.hear(packet, o.now); packet.Urgent {
		o.send(p, Packet{})
	}
}

func (o *Observer) handleWritten(ok bool) {
	if o.writing = false; ok {
		o.stored, o.retryPause = o.latest, 0
		return
	}
	o.retryPause = min(max(firstRetryPause, 2*o.retryPause), o.written.interval)
	// The jitter keeps a cluster's witnesses from returning all at once after an outage.
	jitter := time.Duration(o.random.Int64N(int64(o.retryPause)/4 + 1))
	o.mustWrite, o.writeFrom = true, o.now.Add(o.retryPause-jitter)
}

func (o *Observer) plan() {
	if o.hasNews() {
		o.mustWrite = true
	}
	if o.written.answered && !o.isAnswered() {
		// This write voids the reports on this witness, so it does not wait out the failures of earlier ones.
		o.writeFrom, o.retryPause = min(o.writeFrom, o.now.Add(writeSpacing)), 0
	}
	switch {
	case !o.writing && o.now >= o.writeFrom && (o.mustWrite || o.now >= o.writeBy):
		o.write()
	case o.now >= o.pingAt:
		o.ping()
	}
}

func (o *Observer) ping() {
	o.pingAt = o.now.Add(PingPeriod)
	for _, p := range o.paths {
		if o.send(p, Packet{Urgent: p.isOverdue(o.now)}); p.mustProbe(o.now) {
			o.actions = append(o.actions, Probe{p.Kubelet})
		}
	}
}

func (o *Observer) send(to *path, packet Packet) {
	if to.sealer != nil {
		o.sequence++
		packet.From, packet.Sequence, packet.Lapses = o.id, o.sequence, to.lapses
		packet.Sent, packet.Echo, packet.Stored, packet.Latest = o.now, to.last.Sent, o.stored, o.latest
		packet.Seal = packet.sealWith(to.sealer)
		o.actions = append(o.actions, Send{to.Witness, packet})
	}
}

// isAnswered reports whether so many peers have lately heard this witness that the others are too few to accuse it.
func (o *Observer) isAnswered() bool {
	unanswered := 0
	for _, p := range o.paths {
		if p.answeredAt == 0 || o.now.Sub(p.answeredAt) >= silentAfter {
			unanswered++
		}
	}
	return len(o.paths) > 0 && !o.cell.isMost(unanswered)
}

// wasAnsweredByMost reports whether enough peers have ever heard this witness to time its silence.
func (o *Observer) wasAnsweredByMost() bool {
	answered := 0
	for _, p := range o.paths {
		if p.answeredAt != 0 {
			answered++
		}
	}
	return o.cell.isMost(answered)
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

func (o *Observer) write() {
	report := Report{Mark: Mark(max(1, o.random.Uint32())), Key: o.key.Public(), Cell: o.cell.Version}
	o.written, o.latest = summary{cell: o.cell.Version, answered: o.isAnswered(), interval: o.interval}, 0
	if o.written.answered {
		o.latest = report.Mark
	}
	// Half of its peers are enough for a witness to stay slow. If it took all, the loss of a zone would speed up nearly
	// every witness in the cluster at once.
	if o.written.answered && o.wasAnsweredByMost() {
		o.written.interval = max(o.interval, o.cell.SlowInterval)
	}
	report.Slowed.Duration = o.written.interval - o.interval
	// The peers get the mark before the write begins, in case this node dies just after it.
	o.ping()
	for _, p := range o.paths {
		report.Peers, o.written.peers = append(report.Peers, p.sighting(o.now)), append(o.written.peers, p.news(o.now))
	}
	next := o.written.interval
	if o.mustWrite && report.Slowed.Duration > 0 {
		// News comes to many witnesses at once, as in a rollout, and they would then write in bursts for ever.
		next = o.interval + time.Duration(o.random.Int64N(int64(report.Slowed.Duration)))
	}
	o.writing, o.mustWrite = true, false
	o.writeFrom, o.writeBy = o.now.Add(writeSpacing), o.now.Add(next)
	o.actions = append(o.actions, Write{report, o.written.interval})
}
