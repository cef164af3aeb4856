package watchdog_test

import (
	"net/netip"
	"testing"
	"time"

	"github.com/tenure/tenure/internal/clock"
	"github.com/tenure/tenure/internal/fencing/peers"
	"github.com/tenure/tenure/internal/fencing/peers/cells"
	"github.com/tenure/tenure/internal/fencing/watchdog"
	"github.com/tenure/tenure/internal/test/expect"
)

// ledger is a store of Leases, with a roster that watches it. It begins with the armed nodes a, b and c.
type ledger struct {
	*watchdog.Roster
	now      clock.Instant
	revision int64
	entries  map[string]watchdog.Entry
	ended    string
}

func newLedger() *ledger {
	l := &ledger{
		Roster:  watchdog.NewRoster(watchdog.LongestGap),
		now:     clock.Instant(time.Hour),
		entries: map[string]watchdog.Entry{},
	}
	l.Listed(nil, l.now)
	for _, node := range []string{"a", "b", "c"} {
		l.put(node, watchdog.Entry{UID: "uid", Report: &watchdog.Report{
			Boot: "boot", Key: peers.Key{node[0]}, Address: netip.MustParseAddrPort("192.0.2.1:7412"),
			Standing: watchdog.Standing{Armed: true, StopsWithin: 25 * time.Second},
		}})
		l.write(node, func(*watchdog.Report) {})
	}
	l.write("a", func(r *watchdog.Report) { r.Grantors = []string{"c", "b"} })
	return l
}

func (l *ledger) put(node string, e watchdog.Entry) (news bool) {
	l.revision++
	e.Version = l.revision
	l.entries[node] = e
	return l.Observe(node, e, l.now)
}

func (l *ledger) write(node string, change func(*watchdog.Report)) (news bool) {
	e := l.entries[node]
	report := *e.Report
	e.Report, report.Beat, report.Over = &report, report.Beat+1, e.Version
	change(&report)
	return l.put(node, e)
}

func (l *ledger) mark(node string) {
	e := l.entries[node]
	e.Mark = watchdog.Mark{Boot: "boot"}
	l.put(node, e)
}

var feederOfA = watchdog.Identity{Node: "a", Key: peers.Key{'a'}}

func (l *ledger) acknowledge(node string, sinceGrant time.Duration) {
	l.write(node, func(r *watchdog.Report) {
		r.Refusing = []watchdog.Refusal{{Identity: feederOfA, SinceGrant: sinceGrant}}
	})
}

func (l *ledger) wait(d time.Duration) {
	l.now = l.now.Add(d)
	l.Watched(l.now)
}

func (l *ledger) judge(node string) watchdog.Verdict {
	return l.Judge(watchdog.Question{
		Node:  node,
		Boot:  "boot",
		Fresh: new(l.entries[node]),
		Ended: func(node, _ string) bool { return node == l.ended },
	}, l.now)
}

func TestTheWaitCountsFromTheLastPermitThatAnyoneCanHaveGiven(t *testing.T) {
	l := newLedger()
	l.wait(20 * time.Second)
	l.mark("a")
	expect.Equal(t, "awaited", l.judge("a").Awaited, []string{"b", "c"})
	l.acknowledge("b", time.Minute)
	l.acknowledge("c", 11*time.Second)
	expect.Equal(t, "awaited", l.judge("a").Awaited, nil)
	expect.Equal(t, "remaining", l.judge("a").Remaining, 17500*time.Millisecond) // Of the 11 s, one may be drift.

	l.wait(11 * time.Second)
	l.acknowledge("c", 22*time.Second)
	l.wait(6499 * time.Millisecond)
	expect.Equal(t, "has reset", l.judge("a").HasReset(), false)
	l.wait(time.Millisecond)
	expect.Equal(t, "has reset", l.judge("a").HasReset(), true)

	unseen := l.entries["a"]
	unseen.Version++
	l.entries["a"] = unseen
	expect.Equal(t, "has reset, after a change that the watch has not brought", l.judge("a").HasReset(), false)
}

func TestAGrantorThatIsFencedItselfCountsFromWhenThatWasKnown(t *testing.T) {
	l := newLedger()
	l.mark("a")
	l.acknowledge("b", 0)
	l.wait(time.Minute)
	l.ended = "c"
	expect.Equal(t, "the dependents of c", l.Dependents("c"), []string{"a"})
	expect.Equal(t, "remaining", l.judge("a").Remaining, 27500*time.Millisecond)
	l.wait(time.Minute)
	expect.Equal(t, "has reset", l.judge("a").HasReset(), true)
	l.ended = ""
	expect.Equal(t, "awaited, once its fence has halted", l.judge("a").Awaited, []string{"c"})
}

func TestAReportIsBelievedOnlyIfItWasSeenToBeWritten(t *testing.T) {
	for name, c := range map[string]struct {
		happen   func(l *ledger, backup watchdog.Entry)
		believed bool
	}{
		"a short blindness": {func(l *ledger, _ watchdog.Entry) {
			l.now = l.now.Add(watchdog.LongestGap)
			l.Listed(l.entries, l.now)
		}, true},
		"a short blindness, long after its last write": {func(l *ledger, _ watchdog.Entry) {
			l.now = l.now.Add(watchdog.LongestGap)
			l.Watched(l.now)
			l.now = l.now.Add(time.Second)
			l.Listed(l.entries, l.now)
		}, false},
		"a long blindness": {func(l *ledger, _ watchdog.Entry) {
			l.now = l.now.Add(watchdog.LongestGap + 1)
			l.write("a", func(*watchdog.Report) {}) // This event may have been on its way for all that time.
			l.Listed(l.entries, l.now)
		}, false},
		"a restart": {func(l *ledger, _ watchdog.Entry) {
			l.Roster = watchdog.NewRoster(watchdog.LongestGap)
			l.Listed(l.entries, l.now)
		}, false},
		"a restore of etcd": {func(l *ledger, backup watchdog.Entry) {
			l.entries["a"] = backup
			l.Listed(l.entries, l.now)
		}, false},
		"a restore in place": {func(l *ledger, backup watchdog.Entry) { l.put("a", backup) }, false},
		"a copy": {func(l *ledger, _ watchdog.Entry) {
			copied := l.entries["a"]
			copied.UID = "another"
			l.put("a", copied)
		}, false},
	} {
		l := newLedger()
		backup := l.entries["a"]
		expect.Equal(t, "a plain heartbeat is news", l.write("a", func(*watchdog.Report) {}), false)
		c.happen(l, backup)
		expect.Equal(t, "believed after "+name, l.judge("a").Problem == "", c.believed)
		expect.Equal(t, "the next is news after "+name, l.write("a", func(*watchdog.Report) {}), !c.believed)
		expect.Equal(t, "the problem after the next write", l.judge("a").Problem, "")
	}
}

func TestANodeWithoutAFeederOfItsPresentBootCannotBeMarked(t *testing.T) {
	l := newLedger()
	l.write("b", func(r *watchdog.Report) { r.Boot = "earlier" })
	l.Observe("c", watchdog.Entry{}, l.now)
	expect.Contains(t, l.judge("b").Problem, "has not reported since the node booted")
	expect.Equal(t, "the problem", l.judge("c").Problem, watchdog.NoFeeder)
}

func TestOrdersTellTheGrantorsOfAMarkFirstAndLeaveALongDeadFeederOut(t *testing.T) {
	l, planner := newLedger(), &cells.Planner{}
	give := func() (nodes []string) {
		for _, a := range l.Plan(planner, func(node string) watchdog.Wish { return watchdog.Wish{Arm: node == "a"} }, l.now) {
			e := l.entries[a.Node]
			e.Orders, nodes = a.Orders, append(nodes, a.Node)
			l.put(a.Node, e)
		}
		return nodes
	}
	l.mark("a")
	expect.Equal(t, "told", give(), []string{"b", "c", "a"})
	expect.Equal(t, "the marks for b", l.entries["b"].Orders.Refuse, []watchdog.Identity{feederOfA})
	expect.Equal(t, "a arms and b does not", l.entries["a"].Orders.Arm && !l.entries["b"].Orders.Arm, true)
	expect.Equal(t, "told again", give(), nil)

	l.wait(time.Minute)
	l.acknowledge("b", 0)
	l.acknowledge("c", 0)
	expect.Equal(t, "told", give(), []string{"b", "c"})
	expect.Equal(t, "the size of the cell", len(l.entries["b"].Orders.Cell.Members), 2)
}
