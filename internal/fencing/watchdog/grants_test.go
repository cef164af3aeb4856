package watchdog_test

import (
	"fmt"
	"net/netip"
	"testing"
	"time"

	"github.com/tenure/tenure/internal/fencing/peers"
	"github.com/tenure/tenure/internal/fencing/watchdog"
	"github.com/tenure/tenure/internal/test/expect"
)

// keepPeer is how long a feeder goes on asking a peer that has left its cell, and naming one that has gone silent.
const keepPeer = 15 * time.Second

// wait moves the clock without a tick, and then has the feeder write its Lease and so find its orders.
func (n *node) wait(d time.Duration) {
	n.now = n.now.Add(d)
	n.tell(watchdog.Nudged{})
}

// asks returns the addresses that the feeder's next tick sends a request to. The requests are lost.
func (n *node) asks() (addresses []netip.AddrPort) {
	for _, action := range n.feeder.Step(watchdog.Tick{}, n.now) {
		if send, is := action.(watchdog.Send); is {
			addresses = append(addresses, send.To)
		}
	}
	return addresses
}

// isGranted has the feeder ask its peer, and reports whether that grants.
func (n *node) isGranted() bool {
	n.other().sent = watchdog.Packet{}
	n.tell(watchdog.Tick{})
	return n.other().sent.Kind == watchdog.Grant
}

func TestAPeerThatLeftTheCellIsAskedForAWhileAndKeptWhileItIsGrantedTo(t *testing.T) {
	const lastGrantAfter = 5 * time.Second
	for _, c := range []struct {
		after          time.Duration
		asked, granted bool
	}{
		{keepPeer - 1, true, true},
		{keepPeer, false, true},
		{lastGrantAfter + keepPeer - 1, false, true},
		{lastGrantAfter + keepPeer, false, false},
	} {
		a, b := armed(t)
		a.lease.Orders.Cell = peers.Cell{}
		a.wait(0)
		a.wait(lastGrantAfter)
		expect.Equal(t, "the last grant", b.isGranted(), true)
		a.wait(c.after - lastGrantAfter)
		expect.Equal(t, fmt.Sprint("granted to after ", c.after), b.isGranted(), c.granted)
		expect.Equal(t, fmt.Sprint("asked after ", c.after), len(a.asks()) > 0, c.asked)
	}
}

func TestCellsThatChangeQuicklyPushOutOnlyTheOldestPeers(t *testing.T) {
	a, _ := newPair()
	key := peers.NewPrivateKey([32]byte{1: 1}).Public()
	var all []netip.AddrPort
	for range 3 {
		var cell peers.Cell
		for range peers.LargestCell {
			address := netip.MustParseAddrPort(fmt.Sprintf("192.0.2.%d:7412", len(all)+2))
			all = append(all, address)
			cell.Members = append(cell.Members, peers.Member{Node: address.String(), Witness: address, Key: key})
		}
		a.lease.Orders.Cell = cell
		a.wait(0)
	}
	expect.Equal(t, "the peers that are asked", fmt.Sprint(a.asks()), fmt.Sprint(all[peers.LargestCell:]))
}

func TestASilentPeerStopsBeingAGrantor(t *testing.T) {
	a, _ := armed(t)
	expect.Equal(t, "the last grant", a.isGranted(), true)
	a.wait(keepPeer - 1)
	expect.Equal(t, "grantors just before", a.lease.Report.Grantors, []string{"b"})
	a.wait(1)
	expect.Equal(t, "grantors", a.lease.Report.Grantors, nil)
}

func TestARepeatedOrderToRefuseKeepsTheTimeOfTheLastGrant(t *testing.T) {
	a, _ := armed(t)
	stranger := watchdog.Identity{Node: "stranger"}
	a.lease.Orders.Refuse = []watchdog.Identity{stranger}
	a.wait(0)
	a.wait(time.Minute)
	a.wait(0)
	want := []watchdog.Refusal{{Identity: stranger, SinceGrant: time.Minute}}
	expect.Equal(t, "refusals", a.lease.Report.Refusing, want)
}

func TestAnOrderThatIsRepeatedOftenPushesOutNoOtherRefusal(t *testing.T) {
	const moreThanAreRemembered = 200
	a, b := armed(t)
	a.lease.Orders.Refuse = []watchdog.Identity{{Node: "b", Key: b.lease.Report.Key}}
	a.wait(0)
	a.lease.Orders.Refuse = []watchdog.Identity{{Node: "stranger"}}
	for range moreThanAreRemembered {
		a.wait(0)
	}
	expect.Equal(t, "granted to the marked peer", b.isGranted(), false)
}
