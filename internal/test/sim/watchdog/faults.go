package watchdog

import (
	"slices"
	"time"

	"github.com/tenure/tenure/api/v1alpha1"
	"github.com/tenure/tenure/internal/fencing/peers/cells"
	"github.com/tenure/tenure/internal/fencing/watchdog"
)

// fault strikes the machine, or the whole cluster, for about this long.
type fault struct {
	name   string
	strike func(m *machine, lasts time.Duration)
}

var faults = []fault{
	{"cut off from the API server", (*machine).cutOff},
	{"cut off from everything", func(m *machine, d time.Duration) {
		m.cutOff(d)
		m.split([]*machine{m}, d)
	}},
	{"an island without the API server", func(m *machine, d time.Duration) {
		island := append(m.someMachines(), m)
		for _, other := range island {
			other.cutOff(d)
		}
		m.split(island, d)
	}},
	{"links that fail one way", func(m *machine, d time.Duration) {
		for _, from := range m.machines {
			for _, to := range m.someMachines() {
				from.sendFrom[to] = max(from.sendFrom[to], m.troubleFor(d))
			}
		}
	}},
	{"lost, late and replayed messages", func(m *machine, d time.Duration) {
		m.loss, m.lossUntil = 10+m.IntN(60), max(m.lossUntil, m.troubleFor(d))
	}},
	{"feeder crashes", func(m *machine, d time.Duration) {
		m.withFeeder(func(p *process) { p.end(d / 8) })
		m.troubleFor(m.resetsAfter())
	}},
	{"feeder pauses", func(m *machine, d time.Duration) {
		m.withFeeder(func(p *process) { p.pausedUntil = max(p.pausedUntil, m.troubleFor(d/4)) })
	}},
	{"cut off, and then the feeder lingers", func(m *machine, _ time.Duration) {
		m.cutOff(longestFault)
		m.split([]*machine{m}, longestFault)
		m.After(m.Between(4*time.Second, 9*time.Second), func() { m.withFeeder(func(p *process) { p.lingers = true }) })
	}},
	{"power loss", (*machine).stop},
	{"Lease deleted", func(m *machine, _ time.Duration) {
		if m.store.isUp() {
			m.store.remove(m.name)
			m.troubleFor(watchdog.RestInterval)
		}
	}},
	{"controller's watch lags", func(m *machine, d time.Duration) {
		m.controller.lag = m.Between(0, 3*time.Second)
		m.After(m.troubleFor(d)-m.Now, func() { m.controller.lag = 0 })
	}},
	{"fencing paused", func(m *machine, d time.Duration) { m.fencingPausedUntil = m.troubleFor(d / 4) }},
}

// mildFaults must reset nobody, so long as they come one at a time.
var mildFaults = []fault{
	{
		"API server stops",
		func(m *machine, d time.Duration) { m.store.downUntil = max(m.store.downUntil, m.troubleFor(d)) },
	},
	{"feeder upgraded", func(m *machine, d time.Duration) { m.stopFeeder(d / 3) }},
	{"all feeders upgraded", func(m *machine, d time.Duration) {
		for _, each := range m.machines {
			m.After(m.Between(0, d/8), func() { each.stopFeeder(m.Between(0, d/8)) })
		}
		m.troubleFor(d / 4)
	}},
	{"alone without the API server for long", func(m *machine, d time.Duration) { m.cutOff(longestFault + d) }},
	{"API server stops while a feeder is upgraded", func(m *machine, d time.Duration) {
		if len(m.machines) > 2 { // Otherwise the other node has no peer left.
			m.stopFeeder(0)
		}
		m.troubleFor(d)
		m.After(m.Between(0, 4*time.Second), func() { m.store.downUntil = max(m.store.downUntil, m.troubleFor(d)) })
	}},
	{"dry run", func(m *machine, d time.Duration) { m.dryRunUntil = m.troubleFor(d) }},
	{"opted out", func(m *machine, d time.Duration) { m.optedOutUntil = m.troubleFor(d) }},
	{"controller blind or paused", func(m *machine, d time.Duration) { m.controller.goBlind(d / 2) }},
	{"controller restarts", func(m *machine, d time.Duration) { m.controller.restart(d / 4) }},
	{"standby takes over", func(m *machine, _ time.Duration) { m.controller.planner = cells.Planner{} }},
}

func (w *world) someMachines() []*machine {
	return slices.DeleteFunc(slices.Clone(w.machines), func(*machine) bool { return w.Chance(2) })
}

func (w *world) anyMachine() *machine { return w.machines[w.IntN(len(w.machines))] }

func (m *machine) cutOff(d time.Duration) { m.apiFrom = max(m.apiFrom, m.troubleFor(d)) }

// split keeps all packets from passing between the island and the other machines.
func (w *world) split(island []*machine, d time.Duration) {
	for _, from := range w.machines {
		for _, to := range w.machines {
			if slices.Contains(island, from) != slices.Contains(island, to) {
				from.sendFrom[to] = max(from.sendFrom[to], w.troubleFor(d))
			}
		}
	}
}

func (m *machine) withFeeder(do func(*process)) {
	if m.process != nil {
		do(m.process)
	}
}

func (m *machine) stopFeeder(restartAfter time.Duration) {
	m.withFeeder(func(p *process) {
		p.restartAfter = restartAfter
		m.troubleFor(restartAfter + time.Second)
		p.tell(watchdog.Stop{})
	})
}

func (w *world) strike(f fault, m *machine) {
	lasts := w.Between(time.Second, longestFault)
	if w.Chance(3) {
		lasts = longestFault
	}
	w.Note(f.name, m.name, lasts)
	f.strike(m, lasts)
}

// inflict aims half of its faults at one victim, so that they meet each other and its fence.
func (w *world) inflict() {
	victim, all := w.anyMachine(), slices.Concat(faults, faults[:3], mildFaults)
	target := func() *machine {
		if w.Chance(2) {
			return victim
		}
		return w.anyMachine()
	}
	sometime := func() time.Duration { return w.Between(0, faultsEnd-faultsBegin) }
	for range 1 + w.IntN(5) {
		f, m := all[w.IntN(len(all))], target()
		w.After(sometime(), func() {
			if w.strike(f, m); w.Chance(2) {
				w.After(w.Between(0, 2*time.Second), func() { m.requestFence(v1alpha1.TriggerManual) })
			}
		})
	}
	triggers := []v1alpha1.Trigger{v1alpha1.TriggerManual, v1alpha1.TriggerSilence, v1alpha1.TriggerTest}
	for range w.IntN(3) {
		m, trigger := target(), triggers[w.IntN(len(triggers))]
		w.After(sometime(), func() { m.requestFence(trigger) })
	}
	if w.Chance(3) {
		w.restoreAround(victim, w.Between(0, 10*time.Second))
	}
}

// restoreAround restores a backup later on. Often the victim has disarmed since, and is then cut off and fenced.
func (w *world) restoreAround(victim *machine, after time.Duration) {
	w.After(after, func() {
		restore, worst := w.store.backUp(), w.Chance(2)
		age := w.Between(longestGap*11/10, 2*longestGap)
		if w.troubleFor(age); worst {
			victim.dryRunUntil = w.Now + age
		}
		w.After(age, func() {
			if restore(); worst {
				victim.cutOff(longestFault)
				victim.requestFence(v1alpha1.TriggerManual)
			}
		})
	})
}

// maintain has a few mild faults follow each other, and sometimes an uninstall.
func (w *world) maintain() {
	w.Note("only mild faults")
	for range 1 + w.IntN(2) {
		w.strike(mildFaults[w.IntN(len(mildFaults))], w.anyMachine())
		for w.Now < w.troubleUntil+calm && !w.Failed() {
			w.runUntil(w.troubleUntil + calm)
		}
	}
	if w.Chance(3) {
		w.Note("uninstall")
		w.controller.goBlind(time.Hour)
		w.troubleUntil = w.Now
		for _, m := range w.machines {
			m.uninstalled = true
			w.After(w.Between(0, 10*time.Second), func() { m.stopFeeder(0) })
		}
	}
}
