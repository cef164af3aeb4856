package watchdog

import (
	"slices"
	"time"

	"github.com/tenure/tenure/api/v1alpha1"
	"github.com/tenure/tenure/internal/fencing/fence"
	"github.com/tenure/tenure/internal/fencing/peers"
	"github.com/tenure/tenure/internal/fencing/watchdog"
)

// The rules.
const (
	EndedBeforeRelease = "no work is released while its node could still run"
	NoNeedlessReset    = "no node resets while it can reach the API server or a peer that is able to grant, unless it is fenced"
	MildResetsNobody   = "outages of the API server, upgrades, changes of policy and uninstalls reset nobody"
	BrakesBeforeMark   = "no node is marked while a brake holds"
	HearsAndResets     = "a marked node that can hear the API server resets at once"
	ArmedAgain         = "after the faults, every node is armed again"
	ReleasedInTime     = "the work of a node that is cut off moves in time"
)

const (
	// recoverWithin is how long a feeder may need to get a permit once it can: a write that times out, and another.
	recoverWithin = watchdog.WriteTimeout + 3*watchdog.TickPeriod
	// hearWithin allows for a watch that has missed the mark.
	hearWithin = watchdog.RestInterval + recoverWithin
	// examSlack is for the steps of the fence, and for drift.
	examSlack = 8 * time.Second
)

// verdicts is what the rules know of one boot.
type verdicts struct {
	// marked says that the boot has had a mark of any kind.
	marked bool
	// supportedSince is since when its feeder has run and has had a source of permits, without a break, or zero.
	supportedSince, watchedAt time.Duration
	// hearingSince is since when its feeder has held the device and could have read a mark that fences it, or zero.
	hearingSince time.Duration
}

func (m *machine) noteMark(mark watchdog.Mark) {
	if mark.Boot == m.bootID() {
		m.marked = true
		m.troubleFor(hearWithin)
	}
}

func (p *process) knows(other *process) bool {
	return slices.ContainsFunc(p.orders.Cell.Members, func(member peers.Member) bool {
		return member.Node == other.name && member.Key == other.key
	})
}

// watchOver is called before each tick.
func (p *process) watchOver() {
	sound := p.isRunning() && p.Now >= p.lossUntil && p.Now-p.watchedAt < 2*watchdog.TickPeriod
	since := func(start *time.Duration, holds bool) {
		if !holds {
			*start = 0
		} else if *start == 0 {
			*start = p.Now
		}
	}
	p.watchedAt = p.Now
	// The device of a feeder that has crashed may reset the node, whatever the next feeder can reach.
	since(&p.supportedSince, sound && p.holds && (p.reachesAPI() || slices.ContainsFunc(p.machines, p.isGrantedBy)))
	mark := p.store.entries[p.name].Mark
	since(&p.hearingSince, sound && p.holds && p.reachesAPI() && mark.Boot != "" && mark.Fences(p.bootID()))
	if p.hearingSince != 0 && p.Now-p.hearingSince > hearWithin {
		p.Fail(HearsAndResets, "%s has been able to read its mark since %v", p.name, p.hearingSince)
	}
}

// isGrantedBy reports whether the other machine is able to grant: the two have read of each other, the Lease names it as
// a grantor, and packets pass both ways.
func (p *process) isGrantedBy(other *machine) bool {
	return other.process.isRunning() && slices.Contains(p.grantors, other.name) && p.reaches(other) &&
		other.reaches(p.machine) && p.knows(other.process) && other.process.knows(p)
}

func (m *machine) checkReset() {
	stillSupported := m.process.isRunning() && m.supportedSince != 0 && m.Now-m.watchedAt < 2*watchdog.TickPeriod
	switch {
	case m.mild:
		m.Fail(MildResetsNobody, "%s has reset", m.name)
	case !m.marked && stillSupported && m.Now-m.supportedSince > recoverWithin:
		m.Fail(NoNeedlessReset, "%s could have had permits since %v", m.name, m.supportedSince)
	}
}

func (m *machine) checkMark(record *v1alpha1.NodeFence) {
	dryRun := m.Now < m.dryRunUntil && !fence.IsTest(record)
	if m.Now < m.fencingPausedUntil || m.Now < m.optedOutUntil || dryRun {
		m.Fail(BrakesBeforeMark, "%s is marked", m.name)
	}
}

func (m *machine) checkRelease(record *v1alpha1.NodeFence) {
	if m.Note("released", m.name); m.running && m.bootID() == record.Spec.BootID {
		m.Fail(EndedBeforeRelease, "%s still runs", m.name)
	}
}

func (m *machine) checkStatus(record *v1alpha1.NodeFence) {
	status := &record.Status
	if alert := fence.Alert(status); alert != nil && alert.Reason == fence.ReasonIllegalTransition {
		m.Fail(ReleasedInTime, "%s", alert.Message)
	}
	// A release may follow a confirmation at any time, so the confirmation itself must be true.
	if status.Phase == v1alpha1.PhaseFenced && !fence.IsTest(record) && m.running && m.bootID() == record.Spec.BootID {
		m.Fail(EndedBeforeRelease, "%s is confirmed as fenced, and still runs", m.name)
	}
}

// checkAllArmed passes over a cluster with a boot that has outlived its mark, which only a deleted or restored Lease
// allows. Its peers refuse that feeder for good.
func (w *world) checkAllArmed() {
	for _, m := range w.machines {
		report := w.store.entries[m.name].Report
		switch {
		case w.hasMarkedBoot():
		case m.uninstalled && (m.process != nil || m.expiresAt != 0):
			w.Fail(MildResetsNobody, "the feeder of %s has not left", m.name)
		case !m.uninstalled && (report == nil || !report.Armed || report.Boot != m.bootID()):
			w.Fail(ArmedAgain, "%s reports %+v", m.name, report)
		}
	}
}

func (w *world) hasMarkedBoot() bool {
	return slices.ContainsFunc(w.machines, func(m *machine) bool { return m.marked || m.openFence() != nil })
}

// examine cuts a node off for good, and fences it at once.
func (w *world) examine() {
	m := w.machines[w.IntN(len(w.machines))]
	if w.Failed() || m.uninstalled || w.hasMarkedBoot() {
		return
	}
	if w.mild, m.apiFrom = false, w.Now+time.Hour; w.Chance(2) {
		w.Note("last fault: a node is cut off from everything")
		w.split([]*machine{m}, time.Hour)
	} else {
		w.Note("last fault: a node is cut off from the API server")
	}
	m.requestFence(v1alpha1.TriggerManual)
	stops := w.store.entries[m.name].Report.StopsWithin
	for end := w.Now + stops + stops/10 + examSlack; m.pods != nil && !w.Failed(); w.runUntil(w.Now + time.Second) {
		if w.Now > end {
			w.Fail(ReleasedInTime, "the record of %s says: %s", m.name, m.fences[len(m.fences)-1].Status.Message)
		}
	}
}
