package watchdog

import (
	"maps"
	"time"

	"github.com/tenure/tenure/internal/clock"
	"github.com/tenure/tenure/internal/fencing/peers/cells"
	"github.com/tenure/tenure/internal/fencing/watchdog"
)

const stepPeriod = 500 * time.Millisecond

// controller is whichever replica leads. A standby has the same roster, so a takeover changes only the planner.
type controller struct {
	*world
	clock   driftingClock
	roster  *watchdog.Roster
	planner cells.Planner
	// stream counts its watches. Events of the present one are delivered in order, and the last is due at streamUntil.
	stream           int
	streamUntil, lag time.Duration
	// It is blind until blindUntil, and has had a watch since seeingSince.
	blind                   bool
	blindUntil, seeingSince time.Duration
	planAt                  time.Duration
}

func (c *controller) now() clock.Instant { return c.clock.at(c.Now) }

func (c *controller) start() {
	c.restart(0)
	var tick func()
	tick = func() {
		c.step()
		c.After(stepPeriod, tick)
	}
	tick()
}

// restart is that of every replica.
func (c *controller) restart(downFor time.Duration) {
	c.clock, c.roster, c.planner = c.newClock(), watchdog.NewRoster(longestGap), cells.Planner{}
	c.goBlind(downFor)
}

func (c *controller) goBlind(d time.Duration) {
	c.stream++
	c.blind, c.blindUntil = true, max(c.blindUntil, c.troubleFor(d))
}

// tell is the watch.
func (c *controller) tell(node string, e watchdog.Entry) {
	if c.blind {
		return
	}
	stream := c.stream
	c.streamUntil = max(c.streamUntil, c.Now+c.latency()+c.lag)
	c.After(c.streamUntil-c.Now, func() {
		if c.stream == stream && c.roster.Observe(node, c.tamperWithEntry(e), c.now()) {
			c.planAt = 0
		}
	})
}

func (c *controller) step() {
	if !c.store.isUp() {
		c.goBlind(0)
		return
	}
	if c.Now < c.blindUntil {
		return
	}
	if c.blind {
		c.blind, c.seeingSince, c.streamUntil, c.planAt = false, c.Now, 0, 0
		entries := maps.Clone(c.store.entries)
		for node, e := range entries {
			entries[node] = c.tamperWithEntry(e)
		}
		c.roster.Listed(entries, c.now())
	}
	c.roster.Watched(c.now())
	for _, m := range c.machines {
		m.renewKubelet()
	}
	for _, m := range c.machines {
		m.stepFence()
	}
	if c.Now >= c.planAt {
		c.planAt = c.Now + 5*time.Second
		c.giveOrders()
	}
}

// giveOrders patches without a version, and so may be late.
func (c *controller) giveOrders() {
	for _, assignment := range c.roster.Plan(&c.planner, c.wishFor, c.now()) {
		c.After(c.latency()+c.lag, func() {
			if e := c.store.entries[assignment.Node]; c.store.isUp() && e.UID != "" {
				if e.Orders.Cell.Version != assignment.Orders.Cell.Version {
					c.Note("new cell", assignment.Node)
				}
				e.Orders = c.tamperWithOrders(assignment.Orders)
				c.store.put(assignment.Node, e)
			}
		})
	}
}

func (c *controller) wishFor(node string) (wish watchdog.Wish) {
	wish.Arm, wish.AllowSoftware = c.byName[node].member().WantsWatchdog()
	return wish
}
