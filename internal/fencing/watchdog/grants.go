package watchdog

import (
	"slices"
	"time"

	"github.com/tenure/tenure/internal/clock"
	"github.com/tenure/tenure/internal/fencing/peers"
)

// keepPeer is how long a peer stays a grantor after its last grant, and is asked after it has left the cell. The
// first keeps a dead peer from holding up a later fence. The second lets the new cell grant before the old one stops.
const keepPeer = 15 * time.Second

// grants is a feeder's dealings with its peers. Its memory is bounded, whatever packets arrive.
type grants struct {
	node  string
	id    peers.NodeID
	key   peers.PrivateKey
	peers []*peer
	// accepted are the nodes whose grants count. Every report that may be the stored one names them.
	accepted []string
	// refused are the marked feeders that this one has been told of, the oldest first.
	refused []refusedFeeder
}

type peer struct {
	peers.Member
	id     peers.NodeID
	sealer *peers.Sealer
	// grantedAt is when this feeder last granted to the peer, or else when it first could have.
	grantedAt clock.Instant
	// answeredAt is when the newest request was sent that the peer has granted, or zero.
	answeredAt clock.Instant
	// refuses says that the peer has called this feeder marked.
	refuses bool
	// leftAt is when the peer left the cell, or zero. A peer that left long enough ago is retired: it is no longer asked,
	// and is still answered, since a feeder that cannot reach the API server never learns that it has left.
	leftAt  clock.Instant
	retired bool
}

type refusedFeeder struct {
	Identity
	grantedAt clock.Instant
}

func (p *peer) identity() Identity { return Identity{p.Node, p.Key} }

func (p *peer) isGranting(now clock.Instant) bool {
	return p.answeredAt != 0 && now.Sub(p.answeredAt) < keepPeer
}

func newGrants(node string, key peers.PrivateKey) grants {
	return grants{node: node, id: peers.IDOf(node), key: key}
}

// follow takes in the orders that a write has found.
func (g *grants) follow(orders Orders, now clock.Instant) {
	for _, p := range g.peers {
		if p.leftAt == 0 {
			p.leftAt = now
		}
	}
	for _, member := range orders.Cell.Members {
		if member.Node != g.node {
			g.join(member, now)
		}
	}
	excess := len(g.peers) - mostPeers
	g.peers = slices.DeleteFunc(g.peers, func(p *peer) bool {
		p.retired = p.leftAt != 0 && now.Sub(p.leftAt) >= keepPeer
		drop := p.retired && now.Sub(p.grantedAt) >= keepPeer || p.leftAt != 0 && excess > 0
		if drop {
			excess--
		}
		return drop
	})
	for _, marked := range orders.Refuse {
		g.refuse(marked, now)
	}
	if excess := len(g.refused) - 2*mostRefusals; excess > 0 {
		g.refused = slices.Delete(g.refused, 0, excess)
	}
}

func (g *grants) join(member peers.Member, now clock.Instant) {
	i := slices.IndexFunc(g.peers, func(p *peer) bool { return p.Node == member.Node })
	if i < 0 {
		i, g.peers = len(g.peers), append(g.peers, &peer{id: peers.IDOf(member.Node)})
	}
	p := g.peers[i]
	if p.sealer == nil || p.Key != member.Key {
		p.sealer, p.grantedAt, p.refuses = g.key.SealerFor(member.Key), now, false
	}
	p.Member, p.leftAt = member, 0
}

// refuse puts the feeder last, so that one which is still in the orders is never forgotten.
func (g *grants) refuse(marked Identity, now clock.Instant) {
	entry := refusedFeeder{marked, now}
	if i := g.indexOfRefused(marked); i >= 0 {
		entry = g.refused[i]
		g.refused = slices.Delete(g.refused, i, i+1)
	} else if i := slices.IndexFunc(g.peers, func(p *peer) bool { return p.identity() == marked }); i >= 0 {
		entry.grantedAt = g.peers[i].grantedAt
	}
	g.refused = append(g.refused, entry)
}

func (g *grants) indexOfRefused(feeder Identity) int {
	return slices.IndexFunc(g.refused, func(r refusedFeeder) bool { return r.Identity == feeder })
}

func (g *grants) refusals(orders Orders, now clock.Instant) (refusals []Refusal) {
	for _, marked := range orders.Refuse {
		refusals = append(refusals, Refusal{marked, now.Sub(g.refused[g.indexOfRefused(marked)].grantedAt)})
	}
	return refusals
}

func (g *grants) sealed(to *peer, packet Packet) Send {
	packet.From = g.id
	packet.Seal = packet.sealWith(to.sealer)
	return Send{to.Witness, packet}
}

func (g *grants) appendAsks(actions []Action, now clock.Instant) []Action {
	for _, p := range g.peers {
		if p.sealer != nil && !p.retired {
			actions = append(actions, g.sealed(p, Packet{Kind: Ask, Asked: now}))
		}
	}
	return actions
}

// answer is what a packet amounts to. The zero value is nothing.
type answer struct {
	reply                 *Send
	permits, newlyRefused bool
}

func (g *grants) receive(packet Packet, now clock.Instant) (a answer) {
	i := slices.IndexFunc(g.peers, func(p *peer) bool { return p.id == packet.From })
	if i < 0 || g.peers[i].sealer == nil || !packet.Seal.Equal(packet.sealWith(g.peers[i].sealer)) {
		return a
	}
	switch p := g.peers[i]; {
	case packet.Kind == Ask && g.indexOfRefused(p.identity()) >= 0:
		a.reply = new(g.sealed(p, Packet{Kind: Refuse, Asked: packet.Asked}))
	case packet.Kind == Ask:
		p.grantedAt = now
		a.reply = new(g.sealed(p, Packet{Kind: Grant, Asked: packet.Asked}))
	case packet.Kind == Refuse:
		a.newlyRefused, p.refuses = !p.refuses, true
	case packet.Asked <= now:
		p.answeredAt = max(p.answeredAt, packet.Asked)
		a.permits = slices.Contains(g.accepted, p.Node)
	}
	return a
}

func (g *grants) anyGranting(now clock.Instant) bool {
	return slices.ContainsFunc(g.peers, func(p *peer) bool { return p.isGranting(now) })
}

// anyPermitting reports whether a peer is granting whose grants count.
func (g *grants) anyPermitting(now clock.Instant) bool {
	return slices.ContainsFunc(
		g.peers,
		func(p *peer) bool { return p.isGranting(now) && slices.Contains(g.accepted, p.Node) },
	)
}

func (g *grants) anyRefuses() bool {
	return slices.ContainsFunc(g.peers, func(p *peer) bool { return p.refuses })
}

// allRefuse reports whether every peer whose grant would count has called this feeder marked.
func (g *grants) allRefuse() (all bool) {
	for _, p := range g.peers {
		if slices.Contains(g.accepted, p.Node) {
			if all = p.refuses; !all {
				break
			}
		}
	}
	return all
}

// grantors returns the peers to name in a report. With keepSilent, it has all whose grants count now.
func (g *grants) grantors(now clock.Instant, keepSilent bool) (nodes []string) {
	for _, p := range g.peers {
		if p.isGranting(now) || keepSilent && slices.Contains(g.accepted, p.Node) {
			nodes = append(nodes, p.Node)
		}
	}
	return nodes
}

// acceptOnly is for the grantors of a write that has begun, and accept for those of one that was acknowledged.
func (g *grants) acceptOnly(grantors []string) {
	g.accepted = slices.DeleteFunc(g.accepted, func(node string) bool { return !slices.Contains(grantors, node) })
}

func (g *grants) accept(grantors []string) { g.accepted = slices.Clone(grantors) }
