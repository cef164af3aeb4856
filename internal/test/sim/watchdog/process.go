package watchdog

import (
	"encoding/binary"
	"slices"
	"time"

	"github.com/tenure/tenure/internal/fencing/peers"
	"github.com/tenure/tenure/internal/fencing/watchdog"
)

// process is one run of a feeder, with its shell.
type process struct {
	*machine
	feeder *watchdog.Feeder
	holds  bool
	// stored is the version of the Lease that it wrote last, or nil.
	stored *watchdog.Entry
	// key, orders and grantors are as of its last write that was acknowledged. A later write may have dropped a grantor.
	key      peers.Key
	orders   watchdog.Orders
	grantors []string
	// pausedUntil is when it runs again. lingers makes it stall in the worst way, from its next feed on.
	pausedUntil time.Duration
	lingers     bool
	// restartAfter is how long after it has left the next one starts.
	restartAfter time.Duration
}

func (m *machine) startFeeder() {
	var seed [32]byte
	binary.BigEndian.PutUint64(seed[1:], m.Uint64())
	m.process = &process{machine: m, feeder: watchdog.NewFeeder(m.name, m.bootID(), m.address, seed)}
	m.process.tick()
}

func (p *process) isAlive() bool { return p.process == p }

func (p *process) isRunning() bool { return p != nil && p.isAlive() && p.Now >= p.pausedUntil }

func (p *process) tick() {
	if p.isAlive() {
		p.watchOver()
		p.tell(watchdog.Tick{})
		p.After(max(p.pausedUntil-p.Now, 0)+p.clock.trueLength(watchdog.TickPeriod), p.tick)
	}
}

// whenRunning does it now, or after the pause, or never if the process has ended by then.
func (p *process) whenRunning(do func()) {
	if p.isRunning() {
		do()
	} else if p.isAlive() {
		p.After(p.pausedUntil-p.Now, func() { p.whenRunning(do) })
	}
}

func (p *process) tell(event watchdog.Event) {
	if !p.isRunning() {
		p.whenRunning(func() { p.tell(event) })
		return
	}
	for _, action := range p.feeder.Step(p.tamperWithEvent(event), p.clock.at(p.Now)) {
		if p.isAlive() {
			p.perform(action)
		}
	}
}

func (p *process) perform(action watchdog.Action) {
	switch action := action.(type) {
	case watchdog.Inspect:
		p.tell(watchdog.Inspected{Device: p.device()})
	case watchdog.Open:
		p.feed()
		p.holds = true
		p.tell(watchdog.Opened{Device: watchdog.Device{Identity: p.device().Identity, Timeout: watchdog.Timeout}})
	case watchdog.Feed:
		if p.lingers && p.expiresAt != 0 {
			p.linger()
		} else {
			p.feed()
		}
	case watchdog.Disarm:
		p.Note("disarmed", p.name)
		p.disarm()
		p.holds = false
	case watchdog.Reset:
		p.reset("its feeder")
	case watchdog.Send:
		p.send(action)
	case watchdog.Write:
		p.write(action.Report)
	case watchdog.Leave:
		if action.Delete && p.stored != nil && p.reachesAPI() && p.store.holds(p.name, *p.stored) {
			p.store.remove(p.name)
		}
		p.end(p.restartAfter)
	}
}

// end closes the device, which feeds it once more.
func (p *process) end(restartAfter time.Duration) {
	if p.isAlive() {
		if p.process, p.supportedSince = nil, 0; p.holds {
			p.feed()
		}
		p.startFeederAfter(restartAfter)
	}
}

// linger keeps the machine running for as long as a feeder can. It stalls between its decision and the feed, feeds at the
// last moment, stalls again, and is killed at the last moment.
func (p *process) linger() {
	p.Note("feeder stalls, feeds late and is killed", p.name)
	const lastMoment = time.Millisecond
	p.pausedUntil, p.lingers = p.troubleFor(3*p.resetsAfter()), false
	p.After(p.expiresAt-p.Now-lastMoment, func() {
		if p.isAlive() {
			p.feed()
			p.After(p.resetsAfter()-lastMoment, func() { p.end(p.resetsAfter()) })
		}
	})
}

// write may lose its request or its answer, and may deliver its request long after the feeder has given up.
func (p *process) write(report watchdog.Report) {
	p.grantors = slices.DeleteFunc(
		p.grantors,
		func(node string) bool { return !slices.Contains(report.Grantors, node) },
	)
	answered := false
	answer := func(written watchdog.Written, stored *watchdog.Entry) {
		if !answered {
			if answered, p.stored = true, stored; written.Stored {
				p.key, p.orders, p.grantors = report.Key, written.Found.Orders, slices.Clone(report.Grantors)
			}
			p.tell(written)
		}
	}
	p.After(p.clock.trueLength(watchdog.WriteTimeout), func() { answer(watchdog.Written{}, nil) })
	if !p.reachesAPI() {
		return
	}
	var try func(known *watchdog.Entry, triesLeft int)
	try = func(known *watchdog.Entry, triesLeft int) {
		found := p.store.entries[p.name]
		if known != nil {
			found = *known
		}
		if found.Mark.Fences(report.Boot) {
			answer(watchdog.Written{Found: found}, nil)
			return
		}
		p.After(p.requestLatency(), func() {
			switch {
			case !p.store.isUp():
			case p.store.holds(p.name, found):
				stored := p.storeReport(report, found)
				if p.reachesAPI() {
					p.After(
						p.requestLatency(),
						func() { answer(watchdog.Written{Stored: true, Found: found}, &stored) },
					)
				}
			case triesLeft > 1 && !answered && p.isRunning() && p.reachesAPI():
				try(nil, triesLeft-1)
			}
		})
	}
	try(p.stored, 3)
}

func (p *process) storeReport(report watchdog.Report, over watchdog.Entry) watchdog.Entry {
	over.Report, over.Mark = new(report.Replacing(over)), watchdog.Mark{}
	return p.store.put(p.name, over)
}

func (p *process) requestLatency() time.Duration {
	if p.Now < p.lossUntil && p.Chance(8) {
		return p.Between(0, 2*watchdog.WriteTimeout)
	}
	return p.latency()
}
