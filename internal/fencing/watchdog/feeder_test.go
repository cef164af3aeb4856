package watchdog_test

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tenure/tenure/internal/clock"
	"github.com/tenure/tenure/internal/fencing/peers"
	"github.com/tenure/tenure/internal/fencing/watchdog"
	"github.com/tenure/tenure/internal/test/expect"
)

// The simulator tests the protocol as a whole. These tests are for what it leaves out: devices that cannot be used, tests
// of a device, and packets that are not genuine.

// pair is two feeders with a perfect network. The tests are about the first.
type pair struct {
	now   clock.Instant
	nodes [2]*node
}

type node struct {
	*pair
	name   string
	feeder *watchdog.Feeder
	lease  watchdog.Entry
	// inspected and opened are what its device answers.
	inspected, opened watchdog.Device
	offline, isolated bool
	// did lists what it has done to the device, without repeats.
	did   []string
	fedAt clock.Instant
	sent  watchdog.Packet
}

func newPair() (a, b *node) {
	p := &pair{now: clock.Instant(time.Hour)}
	for i, name := range []string{"a", "b"} {
		device := watchdog.Device{Identity: "iTCO_wdt"}
		p.nodes[i] = &node{pair: p, name: name, inspected: device, opened: device}
		p.nodes[i].opened.Timeout, p.nodes[i].lease.Orders.Arm = watchdog.Timeout, true
		p.nodes[i].restart(byte(i))
	}
	return p.nodes[0], p.nodes[1]
}

func (n *node) restart(seed byte) {
	n.feeder = watchdog.NewFeeder(n.name, "boot", netip.MustParseAddrPort("192.0.2.1:7412"), [32]byte{1: seed})
}

func (n *node) other() *node { return n.nodes[1-slices.Index(n.nodes[:], n)] }

func (p *pair) run(d time.Duration) {
	for end := p.now.Add(d); p.now < end; p.now = p.now.Add(watchdog.TickPeriod) {
		var cell peers.Cell
		for _, n := range p.nodes {
			if n.tell(watchdog.Tick{}); n.lease.Report != nil {
				cell.Members = append(cell.Members, peers.Member{Node: n.name, Key: n.lease.Report.Key})
			}
		}
		for _, n := range p.nodes {
			if !slices.EqualFunc(cell.Members, n.lease.Orders.Cell.Members, sameKey) {
				n.lease.Orders.Cell = cell
				n.tell(watchdog.Nudged{})
			}
		}
	}
}

func sameKey(a, b peers.Member) bool { return a.Key == b.Key }

func (n *node) tell(event watchdog.Event) {
	for _, action := range n.feeder.Step(event, n.now) {
		switch action := action.(type) {
		case watchdog.Inspect:
			n.tell(watchdog.Inspected{Device: n.inspected})
		case watchdog.Send:
			if n.sent = action.Packet; !n.isolated && !n.other().isolated {
				n.other().tell(watchdog.Received{Packet: action.Packet})
			}
		case watchdog.Write:
			n.write(action.Report)
		default:
			n.work(action)
		}
	}
}

func (n *node) work(action watchdog.Action) {
	n.did = slices.Compact(append(n.did, strings.TrimPrefix(fmt.Sprintf("%T", action), "watchdog.")))
	switch action {
	case watchdog.Feed{}:
		n.fedAt = n.now
	case watchdog.Open{}:
		n.tell(watchdog.Opened{Device: n.opened})
	case watchdog.Leave{Delete: true}:
		n.lease.Report = nil
	}
}

func (n *node) write(report watchdog.Report) {
	switch found := n.lease; {
	case n.offline:
		n.tell(watchdog.Written{})
	case found.Mark.Fences("boot"):
		n.tell(watchdog.Written{Found: found})
	default:
		report = report.Replacing(found)
		n.lease.Report, n.lease.Mark = &report, watchdog.Mark{}
		n.tell(watchdog.Written{Stored: true, Found: found})
	}
}

func armed(t *testing.T) (a, b *node) {
	t.Helper()
	a, b = newPair()
	a.run(5 * time.Second)
	expect.Equal(t, "what it did", a.did, []string{"Open", "Feed"})
	expect.Equal(t, "armed", a.lease.Report.Armed, true)
	a.did = nil
	return a, b
}

func (n *node) mark(mark watchdog.Mark) {
	n.lease.Mark = mark
	n.tell(watchdog.Nudged{})
}

func TestADeviceThatCannotBeTrustedIsNotArmed(t *testing.T) {
	for problem, c := range map[string]struct {
		spoil func(*node)
		did   []string
	}{
		"no such device":     {func(a *node) { a.inspected.Problem = "no such device" }, nil},
		"RuntimeWatchdogSec": {func(a *node) { a.inspected.Running = true }, nil},
		"allowSoftware":      {func(a *node) { a.inspected.Identity = watchdog.SoftwareIdentity }, nil},
		"no peer grants":     {func(a *node) { a.isolated = true }, nil},
		"no magic close":     {func(a *node) { a.opened.Problem = "no magic close" }, []string{"Open"}},
		"timeout of 2s":      {func(a *node) { a.opened.Timeout = 2 * time.Second }, []string{"Open", "Disarm"}},
		"timeout of 1m1s":    {func(a *node) { a.opened.Timeout = 61 * time.Second }, []string{"Open", "Disarm"}},
	} {
		t.Run(problem, func(t *testing.T) {
			a, _ := newPair()
			sound := *a
			c.spoil(a)
			a.run(8 * time.Second)
			expect.Contains(t, a.lease.Report.Problem, problem)
			expect.Equal(t, "armed", a.lease.Report.Armed, false)
			expect.Equal(t, "what it did", a.did, c.did)

			a.inspected, a.opened, a.isolated = sound.inspected, sound.opened, false
			a.run(watchdog.RestInterval)
			expect.Equal(t, "once mended", a.lease.Report.Standing,
				watchdog.Standing{Device: "iTCO_wdt", Armed: true, StopsWithin: 40 * time.Second})
		})
	}
}

func TestThePromiseFollowsTheDeviceAndTheTimeoutThatWasReadBack(t *testing.T) {
	for stopsWithin, device := range map[time.Duration]watchdog.Device{
		25 * time.Second:  {Identity: watchdog.SoftwareIdentity, Timeout: 5 * time.Second},
		19 * time.Second:  {Identity: "i6300ESB timer", Timeout: 3 * time.Second},
		370 * time.Second: {Identity: "wdat_wdt", Timeout: time.Minute},
	} {
		a, _ := newPair()
		a.inspected.Identity, a.opened, a.lease.Orders.AllowSoftware = device.Identity, device, true
		a.run(5 * time.Second)
		expect.Equal(t, device.Identity, a.lease.Report.StopsWithin, stopsWithin)
	}
}

func TestFeedingEndsWithThePermitAndResumesWithTheNext(t *testing.T) {
	a, _ := armed(t)
	lastAsked := a.now.Add(-watchdog.TickPeriod)
	a.offline, a.isolated = true, true
	a.run(12 * time.Second)
	expect.Equal(t, "the last feed", a.fedAt.Sub(lastAsked), watchdog.PermitLasts-watchdog.TickPeriod)
	a.isolated = false
	a.tell(watchdog.Tick{})
	expect.Equal(t, "the next feed", a.fedAt, a.now)
}

func TestASilentPeerIsDroppedFromTheReportUnlessTheAPIServerWasAway(t *testing.T) {
	a, _ := armed(t)
	a.isolated = true
	a.run(16 * time.Second)
	expect.Equal(t, "grantors", a.lease.Report.Grantors, nil)

	a, _ = armed(t)
	a.isolated, a.offline = true, true
	a.run(16 * time.Second)
	a.now = a.now.Add(watchdog.TickPeriod)
	var first watchdog.Report
	for _, action := range a.feeder.Step(watchdog.Nudged{}, a.now) {
		if write, isWrite := action.(watchdog.Write); isWrite {
			first = write.Report
		}
	}
	expect.Equal(t, "grantors in the first write after the outage", first.Grantors, []string{"b"})
}

func TestAFeederThatNeedsAPermitRetriesAWriteFourTimesASecond(t *testing.T) {
	a, _ := armed(t)
	a.isolated, a.offline = true, true
	a.run(5 * time.Second)
	a.tell(watchdog.Tick{})
	failedAt, before := a.now, a.lease.Report.Beat
	a.offline, a.now = false, failedAt.Add(watchdog.TickPeriod/4-1)
	a.tell(watchdog.Nudged{})
	expect.Equal(t, "the beat just before", a.lease.Report.Beat, before)
	a.now = failedAt.Add(watchdog.TickPeriod / 4)
	a.tell(watchdog.Nudged{})
	expect.Equal(t, "the beat has risen", a.lease.Report.Beat > before, true)
}

func TestAFeederResetsAMachineThatItsDeviceHasFailedToReset(t *testing.T) {
	a, _ := armed(t)
	a.now = a.now.Add(time.Minute) // A pause of the whole machine is no failure of the device.
	a.run(3 * time.Second)
	expect.Equal(t, "it has reset", slices.Contains(a.did, "Reset"), false)
	a.offline, a.isolated, a.did = true, true, nil
	a.run(21 * time.Second)
	expect.Equal(t, "what it did", a.did, []string{"Feed"})
	a.run(time.Second)
	expect.Equal(t, "what it did", a.did, []string{"Feed", "Reset"})
}

func TestAFeederWhoseMarkHasGoneSaysWhatToDo(t *testing.T) {
	a, b := armed(t)
	b.lease.Orders.Refuse = []watchdog.Identity{{Node: "a", Key: a.lease.Report.Key}}
	a.run(30 * time.Second)
	expect.Contains(t, a.lease.Report.Problem, "delete the node's tenure-watchdog pod")
	expect.Equal(t, "what it did", a.did, []string{"Feed", "Disarm"})
}

func TestAForgedOrReplayedGrantIsNoPermit(t *testing.T) {
	a, b := armed(t)
	a.tell(watchdog.Tick{})
	grant := b.sent
	expect.Equal(t, "the packet", grant.Kind, watchdog.Grant)
	a.offline, a.isolated = true, true
	a.run(watchdog.PermitLasts)
	forged, reflected := grant, a.sent
	forged.Asked, reflected.Kind = a.now, watchdog.Grant
	a.did = nil
	for _, packet := range []watchdog.Packet{grant, forged, reflected} {
		a.tell(watchdog.Received{Packet: packet})
		a.run(time.Second)
	}
	expect.Equal(t, "what it did", a.did, nil)
}

func TestAPeersWordResetsOnlyANodeThatCannotReadItsLease(t *testing.T) {
	a, b := armed(t)
	b.lease.Orders.Refuse = []watchdog.Identity{{Node: "a", Key: a.lease.Report.Key}}
	b.tell(watchdog.Nudged{})
	expect.Equal(t, "the acknowledgement", b.lease.Report.Refusing,
		[]watchdog.Refusal{{Identity: b.lease.Orders.Refuse[0], SinceGrant: watchdog.TickPeriod}})
	b.lease.Orders.Refuse = nil // The refusal outlasts the order.
	b.tell(watchdog.Nudged{})
	a.run(5 * time.Second)
	expect.Equal(t, "what it did", a.did, []string{"Feed"})
	a.offline = true
	a.run(4 * time.Second)
	expect.Equal(t, "what it did", a.did, []string{"Feed", "Reset"})
}

func TestOnlyAMarkForThisBootResetsTheNode(t *testing.T) {
	a, _ := armed(t)
	a.mark(watchdog.Mark{Boot: "an earlier boot"})
	expect.Equal(t, "the mark", a.lease.Mark, watchdog.Mark{})
	a.did = nil
	a.mark(watchdog.Mark{Boot: "boot"})
	a.run(time.Minute)
	a.tell(watchdog.Stop{})
	expect.Equal(t, "what it did", a.did, []string{"Reset", "Leave"})
	expect.Equal(t, "the Lease is left", a.lease.Report != nil, true)
}

func TestAStopWaitsForTheAPIServerBeforeItDisarms(t *testing.T) {
	a, _ := armed(t)
	a.offline = true
	a.tell(watchdog.Stop{})
	a.run(time.Minute)
	expect.Equal(t, "what it did", a.did, []string{"Feed"})
	a.offline = false
	a.run(4 * time.Second)
	expect.Equal(t, "what it did", a.did, []string{"Feed", "Disarm", "Leave"})
	expect.Equal(t, "the report", a.lease.Report, nil)
}

func TestAFeederTakesOverTheDeviceThatItsPredecessorLeftRunning(t *testing.T) {
	a, _ := armed(t)
	a.inspected.Running = true
	a.restart(9)
	a.tell(watchdog.Tick{})
	expect.Equal(t, "what it did at once", a.did[0], "Open")
	a.inspected.Running = false
	a.run(5 * time.Second)
	expect.Equal(t, "armed", a.lease.Report.Armed, true)
}

func TestAMachineThatOutlivesATestIsNotArmedAgainInThatBoot(t *testing.T) {
	a, _ := armed(t)
	a.did = nil
	a.mark(watchdog.Mark{Boot: "boot", Test: true})
	a.did = nil
	a.run(11 * time.Second)
	expect.Equal(t, "what it did", a.did, nil)
	expect.Equal(t, "testing", a.lease.Report.Testing, true)
	a.run(3 * time.Second)
	expect.Equal(t, "what it did", a.did, []string{"Feed", "Disarm"})

	a.tell(watchdog.Stop{})
	a.restart(8)
	for _, action := range a.feeder.Step(watchdog.Inspected{Device: a.inspected}, a.now) {
		a.lease.Report = new(action.(watchdog.Write).Report.Replacing(a.lease)) // This feeder dies before the answer.
	}
	a.restart(9)
	a.run(20 * time.Second)
	expect.Equal(t, "what it did", a.did, []string{"Feed", "Disarm", "Leave"})
	expect.Contains(t, a.lease.Report.Problem, "did not reset the machine in a test")
}

func TestATestOpensADeviceThatADryRunLeavesDisarmed(t *testing.T) {
	a, _ := newPair()
	a.lease.Orders.Arm = false
	a.run(5 * time.Second)
	a.mark(watchdog.Mark{Boot: "boot", Test: true})
	a.run(5 * time.Second)
	expect.Equal(t, "what it did", a.did, []string{"Open"})
	expect.Equal(t, "armed", a.lease.Report.Armed, false)
}

func TestAnOldOrRestoredRequestForATestIsIgnored(t *testing.T) {
	for name, age := range map[string]func(*node){
		"old": func(a *node) {
			a.offline = true
			a.run(watchdog.TestBeginsWithin)
			a.offline = false
		},
		"restored": func(a *node) {
			backup := a.lease.Report
			a.run(watchdog.RestInterval)
			a.lease.Report = backup
		},
	} {
		a, _ := armed(t)
		age(a)
		a.mark(watchdog.Mark{Boot: "boot", Test: true})
		a.run(4 * time.Second)
		expect.Equal(t, name+": the mark", a.lease.Mark, watchdog.Mark{})
		expect.Equal(t, name+": testing", a.lease.Report.Testing, false)
	}
}
