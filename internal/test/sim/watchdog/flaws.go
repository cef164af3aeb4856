package watchdog

import (
	"github.com/tenure/tenure/internal/fencing/fence"
	"github.com/tenure/tenure/internal/fencing/watchdog"
	"github.com/tenure/tenure/internal/test/sim"
)

// The flaws, each of which falsifies what crosses the protocol's boundary.
const (
	oneWaitForAll  = "the wait allows for three timeouts, even if the device resets only at its second expiry"
	closeForgotten = "the wait does not allow for the feed when a feeder is killed"
	noAcks         = "the controller waits for no acknowledgement"
	backupBelieved = "a report from a backup is believed"
	markIgnored    = "a feeder takes a marked Lease for a permit"
	disarmsFirst   = "a feeder that is told to stop disarms at once"
	slowClock      = "a feeder's clock is far too slow"
	noGrantsInNeed = "peers stop granting when the API server is away"
	deafToGrants   = "a feeder that is cut off from the API server ignores grants"
	pauseIgnored   = "a pause does not hold the mark"
	neverArms      = "the controller stops asking for the device to be armed"
	neverTold      = "the peers are never told of a mark"
)

// Flaws lists the flaws that Play can inject.
func Flaws() []sim.Flaw {
	return []sim.Flaw{
		{Name: oneWaitForAll, Rule: EndedBeforeRelease, Hint: 354},
		{Name: closeForgotten, Rule: EndedBeforeRelease, Hint: 393},
		{Name: noAcks, Rule: EndedBeforeRelease},
		{Name: backupBelieved, Rule: EndedBeforeRelease, Hint: 97},
		{Name: markIgnored, Rule: HearsAndResets, Hint: 3},
		{Name: disarmsFirst, Rule: EndedBeforeRelease, Hint: 342},
		{Name: slowClock, Rule: EndedBeforeRelease, Hint: 154},
		{Name: noGrantsInNeed, Rule: MildResetsNobody, Hint: 19},
		{Name: deafToGrants, Rule: NoNeedlessReset, Hint: 1},
		{Name: pauseIgnored, Rule: BrakesBeforeMark, Hint: 35},
		{Name: neverArms, Rule: ArmedAgain, Hint: 1},
		{Name: neverTold, Rule: ReleasedInTime, Hint: 13},
	}
}

func (p *process) tamperWithEvent(event watchdog.Event) watchdog.Event {
	switch e := event.(type) {
	case watchdog.Written:
		if p.Flaw() == markIgnored && e.Found.UID != "" {
			e.Stored = true
			return e
		}
	case watchdog.Stop:
		if p.Flaw() == disarmsFirst {
			p.holds = false
			p.disarm()
			p.end(p.restartAfter)
		}
	case watchdog.Received:
		if p.Flaw() == noGrantsInNeed && !p.store.isUp() || p.Flaw() == deafToGrants && p.Now < p.apiFrom {
			return watchdog.Received{}
		}
	}
	return event
}

func (w *world) tamperWithClock(c driftingClock) driftingClock {
	if w.Flaw() == slowClock {
		c.rate *= 0.7
	}
	return c
}

func (c *controller) tamperWithEntry(e watchdog.Entry) watchdog.Entry {
	if e.Report == nil || c.Flaw() == "" {
		return e
	}
	report := *e.Report
	switch e.Report = &report; c.Flaw() {
	case oneWaitForAll:
		report.StopsWithin = watchdog.PermitLasts + 3*watchdog.Timeout
	case closeForgotten:
		report.StopsWithin -= (report.StopsWithin - watchdog.PermitLasts) / 3
	case noAcks:
		report.Grantors = nil
	case backupBelieved:
		report.Over = e.Version
	}
	return e
}

func (c *controller) tamperWithOrders(orders watchdog.Orders) watchdog.Orders {
	if c.Flaw() == neverTold {
		orders.Refuse = nil
	}
	orders.Arm = orders.Arm && (c.Flaw() != neverArms || c.Now < faultsBegin)
	return orders
}

func (m *machine) tamperWithFacts(facts fence.Facts) fence.Facts {
	if m.Flaw() == pauseIgnored {
		facts.Pause = ""
	}
	return facts
}
