package peers

import (
	"slices"
	"time"

	"github.com/tenure/tenure/internal/clock"
)

const (
	// PingPeriod is the time between two pings of a peer.
	PingPeriod = 200 * time.Millisecond
	// pingJitter is how late a ping may be without seeming lost.
	pingJitter = PingPeriod / 4
	// After probeAfter without a packet from a peer, each ping comes with a probe of its kubelet's port. After silentAfter
	// with no answer to either, the peer is Silent.
	probeAfter  = 2 * PingPeriod
	silentAfter = 4 * PingPeriod
	// fewestProbes must have been sent by then, which they have unless this witness was paused for a moment.
	fewestProbes = 2
	// quietAfter is when a silent witness is reported although its machine may be alive. It is longer than a busy node
	// usually keeps a process waiting.
	quietAfter = 2 * time.Second
	// eagerFor is how long the kubelet's port is probed with every ping, before the probes slow down.
	eagerFor = 5 * time.Second

	// A kubelet's port is proved again after reproveAfter, because a firewall may have changed. That is seldom, since the
	// kubelet logs each connection. The proof lapses when so many probes in a row go unanswered.
	reproveAfter = 5 * time.Minute
	mostMisses   = 3
)

// path is what a witness knows of one peer.
type path struct {
	Member
	id NodeID
	// sealer is nil if the peer has no usable key, and so is never heard.
	sealer *Sealer

	// witnessProved says that a packet has arrived, and kubeletProved that a probe has been answered.
	witnessProved, kubeletProved bool
	// last is the peer's newest packet.
	last Packet
	// quietSince is when that arrived, or the end of this witness's last pause if that is later.
	quietSince clock.Instant
	// answeredAt is when the newest ping was sent that the peer has answered.
	answeredAt clock.Instant
	// lapsed says that the peer has not been heard since it was last found to be silent, and lapses counts such times.
	lapsed bool
	lapses uint32
	// outlivedAt is when its machine answered although its witness had stopped, or zero.
	outlivedAt clock.Instant

	probeAt clock.Instant
	// misses counts the routine probes since the last answer.
	misses int
	// probes counts those that were sent because the peer has been quiet since quietSince.
	probes int
}

// hear takes a packet that is genuine and new. It may still have been long on its way.
func (p *path) hear(packet Packet, now clock.Instant) {
	if p.lapsed {
		p.probeAt = min(p.probeAt, now)
	}
	p.witnessProved, p.last, p.quietSince, p.lapsed, p.probes = true, packet, now, false, 0
	if p.answeredAt = max(p.answeredAt, packet.Echo); p.answeredAt >= p.outlivedAt {
		p.outlivedAt = 0
	}
}

// isOverdue reports whether the peer should answer at once, and not only with its next ping. On a good path, a ping
// arrives in every period, and each ping of this witness is answered within two. Not asking there halves the packets.
func (p *path) isOverdue(now clock.Instant) bool {
	return p.outlived() ||
		now.Sub(p.quietSince) > PingPeriod+pingJitter || now.Sub(p.answeredAt) > 2*PingPeriod+pingJitter
}

func (p *path) outlived() bool { return p.outlivedAt != 0 }

func (p *path) lapse() {
	if !p.lapsed {
		p.lapsed = true
		p.lapses++
	}
}

// hearKubelet takes an answer to a probe. A node whose witness has stopped first could not speak up if only its peers lost
// it, so it is never Silent until that witness is back.
func (p *path) hearKubelet(now clock.Instant) {
	if p.witnessProved && (p.lapsed || now.Sub(p.quietSince) >= probeAfter) {
		p.outlivedAt = now
	}
	p.kubeletProved, p.misses, p.probeAt = true, 0, now.Add(reproveAfter)
}

// mustProbe is called with each ping, and reports whether to probe the kubelet's port too.
func (p *path) mustProbe(now clock.Instant) bool {
	quiet := now.Sub(p.quietSince)
	switch {
	case !p.witnessProved || p.outlived():
		return false
	case p.lapsed || quiet >= probeAfter:
		if quiet >= eagerFor && now < p.probeAt {
			return false
		}
		p.probeAt = now.Add(time.Second)
		p.probes++
	case now < p.probeAt:
		return false
	default:
		p.kubeletProved = p.kubeletProved && p.misses < mostMisses
		p.probeAt = now.Add(time.Second << min(p.misses, mostMisses))
		p.misses++
	}
	return true
}

func (p *path) state(now clock.Instant) State {
	switch quiet := now.Sub(p.quietSince); {
	case !p.witnessProved:
		return Unknown
	case quiet >= silentAfter && p.probes >= fewestProbes && p.kubeletProved && !p.outlived():
		p.lapse()
		return Silent
	case quiet < quietAfter && !p.lapsed:
		return Heard
	}
	if p.lapse(); p.outlived() {
		return KernelOnly
	}
	return Quiet
}

// news is the part of a sighting whose change is worth a write.
type news struct {
	state          State
	kubeletBlocked bool
	milestones     int
}

func (p *path) news(now clock.Instant) news {
	n := news{state: p.state(now), kubeletBlocked: !p.kubeletProved && p.misses > mostMisses}
	for _, milestone := range p.Milestones {
		if p.lapsed && now.Sub(p.quietSince) >= milestone {
			n.milestones++
		}
	}
	return n
}

// nextChange is when more silence will next change the news.
func (p *path) nextChange(now clock.Instant) clock.Instant {
	next := clock.Never
	consider := func(after time.Duration) {
		if at := p.quietSince.Add(after); p.witnessProved && at > now {
			next = min(next, at)
		}
	}
	if at := p.answeredAt.Add(silentAfter); at > now {
		next = at
	}
	consider(silentAfter)
	consider(quietAfter)
	for _, milestone := range p.Milestones {
		consider(milestone)
	}
	return next
}

func (p *path) sighting(now clock.Instant) Sighting {
	n := p.news(now)
	s := Sighting{Node: p.Node, State: n.state, KubeletBlocked: n.kubeletBlocked}
	if p.lapsed {
		s.Silence.Duration = now.Sub(p.quietSince).Truncate(time.Millisecond)
		s.Marks = slices.Compact([]Mark{p.last.Stored, p.last.Latest})
	}
	return s
}
