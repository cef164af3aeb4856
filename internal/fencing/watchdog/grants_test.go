package watchdog

import (
	"fmt"
	"testing"
	"time"

	"github.com/tenure/tenure/internal/clock"
	"github.com/tenure/tenure/internal/fencing/peers"
	"github.com/tenure/tenure/internal/test/expect"
)

const start = clock.Instant(time.Hour)

func ordersForCell(nodes ...string) (orders Orders) {
	key := peers.NewPrivateKey([32]byte{1: 1}).Public()
	for _, node := range nodes {
		orders.Cell.Members = append(orders.Cell.Members, peers.Member{Node: node, Key: key})
	}
	return orders
}

func grantsInCell(nodes ...string) *grants {
	g := newGrants("a", peers.NewPrivateKey([32]byte{1: 2}))
	g.follow(ordersForCell(nodes...), start)
	return &g
}

func TestAPeerThatLeftTheCellIsAskedForAWhileAndKeptWhileItIsGrantedTo(t *testing.T) {
	const lastGrantAfter = 5 * time.Second
	g := grantsInCell("b")
	g.follow(Orders{}, start)
	g.peers[0].grantedAt = start.Add(lastGrantAfter)
	for _, step := range []struct {
		after       time.Duration
		asked, kept int
	}{
		{keepPeer - 1, 1, 1},
		{keepPeer, 0, 1},
		{lastGrantAfter + keepPeer - 1, 0, 1},
		{lastGrantAfter + keepPeer, 0, 0},
	} {
		now := start.Add(step.after)
		g.follow(Orders{}, now)
		expect.Equal(t, fmt.Sprint("peers asked after ", step.after), len(g.appendAsks(nil, now)), step.asked)
		expect.Equal(t, fmt.Sprint("peers kept after ", step.after), len(g.peers), step.kept)
	}
}

func TestCellsThatChangeQuicklyPushOutOnlyTheOldestPeers(t *testing.T) {
	g := grantsInCell()
	var all, kept []string
	for cell := range 3 {
		for member := range peers.LargestCell {
			all = append(all, fmt.Sprintf("node-%d-%d", cell, member))
		}
		g.follow(ordersForCell(all[cell*peers.LargestCell:]...), start)
	}
	for _, p := range g.peers {
		kept = append(kept, p.Node)
	}
	expect.Equal(t, "peers", kept, all[peers.LargestCell:])
}

func TestASilentPeerStopsBeingAGrantor(t *testing.T) {
	g := grantsInCell("b")
	g.peers[0].answeredAt = start
	expect.Equal(t, "grantors just before", g.grantors(start.Add(keepPeer-1), false), []string{"b"})
	expect.Equal(t, "grantors", g.grantors(start.Add(keepPeer), false), nil)
}

func TestARepeatedOrderToRefuseKeepsTheTimeOfTheLastGrant(t *testing.T) {
	g, orders := grantsInCell(), Orders{Refuse: []Identity{{Node: "stranger"}}}
	g.follow(orders, start)
	now := start.Add(time.Minute)
	g.follow(orders, now)
	expect.Equal(t, "refusals", g.refusals(orders, now), []Refusal{{orders.Refuse[0], time.Minute}})
	expect.Equal(t, "feeders remembered", len(g.refused), 1)
}
