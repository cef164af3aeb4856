package peers

import (
	"slices"
	"time"

	"github.com/tenure/tenure/internal/clock"
	"github.com/tenure/tenure/internal/fencing/peers"
	"github.com/tenure/tenure/internal/test/sim"
)

// The flaws, each of which falsifies what crosses the protocol's boundary.
const (
	kernelIgnored  = "a machine's answer is ignored once its witness is silent"
	pathAssumed    = "silence counts on a path that never answered"
	pauseUnnoticed = "an observer's own pause counts as its peers' silence"
	marksIgnored   = "a report counts whatever the node has written since"
	ageIgnored     = "a node's last write counts as older than it is"
	neverSpeaksUp  = "a witness does not say that it has lost its peers"
	silenceDoubled = "silence is overstated"
	longestCounts  = "the longest silence counts, and not the shortest"
	forgeryPasses  = "a forged packet passes for the next genuine one"
	noSettling     = "a node is lost as soon as it is reported"
	noMilestones   = "a lasting silence is not reported again"
	neverRetracts  = "a peer that has returned stays unheard"
	// NeverSlows is for PlayLarge.
	NeverSlows = "a witness never slows down"
)

// Flaws lists the flaws that Play can inject.
func Flaws() []sim.Flaw {
	return []sim.Flaw{
		{Name: kernelIgnored, Rule: KernelIsLife},
		{Name: pathAssumed, Rule: KernelIsLife},
		{Name: pauseUnnoticed, Rule: KernelIsLife, Hint: 32},
		{Name: marksIgnored, Rule: WriterIsAlive, Hint: 133},
		{Name: ageIgnored, Rule: WriteVoids},
		{Name: neverSpeaksUp, Rule: WriterIsAlive},
		{Name: silenceDoubled, Rule: MildIsHarmless},
		{Name: longestCounts, Rule: NoneHearsIt},
		{Name: forgeryPasses, Rule: ForgeryIgnored},
		{Name: noSettling, Rule: WholeFaultSeen, Hint: 36},
		{Name: noMilestones, Rule: FoundInTime},
		{Name: neverRetracts, Rule: AllWellAgain},
	}
}

func (m *machine) tamperWithEvent(event peers.Event) peers.Event {
	switch e := event.(type) {
	case peers.KubeletAnswered:
		if m.Flaw() == kernelIgnored && m.Now > faultsBegin {
			return peers.Tick{}
		}
	case peers.Received:
		if m.Flaw() == neverRetracts && m.byID[e.Packet.From].stops > 0 {
			return peers.Tick{}
		}
	case peers.Assigned:
		return peers.Assigned{Cell: m.tamperWithCell(e.Cell)}
	}
	return event
}

func (m *machine) tamperWithCell(cell peers.Cell) peers.Cell {
	switch m.Flaw() {
	case NeverSlows:
		cell.SlowInterval = 0
	case noMilestones:
		members := cell.Members
		cell.Members = nil
		for _, member := range members {
			member.Milestones = nil
			cell.Members = append(cell.Members, member)
		}
	}
	return cell
}

func (m *machine) tamperWithForgery(packet peers.Packet) peers.Packet {
	if from := m.byID[packet.From]; m.Flaw() == forgeryPasses && from.observer != nil {
		for _, action := range from.observer.Step(peers.Tick{}, from.observer.Wake()) {
			if send, is := action.(peers.Send); is && send.To == m.witnessAddress() {
				return send.Packet
			}
		}
	}
	return packet
}

// tamperWithClock returns the time to tell the observer.
func (m *machine) tamperWithClock() clock.Instant {
	// These steps hide a pause from the observer, and what it wants to send in them is lost.
	for m.Flaw() == pauseUnnoticed && m.lastStep != 0 && m.now().Sub(m.lastStep) > peers.PingPeriod {
		m.lastStep = m.lastStep.Add(peers.PingPeriod)
		for _, action := range m.observer.Step(peers.Tick{}, m.lastStep) {
			if write, is := action.(peers.Write); is {
				m.write(write)
			}
		}
	}
	m.lastStep = m.now()
	return m.now()
}

func (m *machine) tamperWithAction(action peers.Action) peers.Action {
	switch a := action.(type) {
	case peers.Probe:
		if m.Flaw() == pathAssumed && m.lease.report != nil && m.Now < m.started+time.Second {
			m.After(0, func() { m.tell(peers.KubeletAnswered(a)) })
		}
	case peers.Write:
		lostAll := len(a.Report.Peers) > 0
		for _, s := range a.Report.Peers {
			lostAll = lostAll && s.State == peers.Silent
		}
		if m.Flaw() == neverSpeaksUp && (lostAll || a.Interval == interval && m.slow && m.Now > faultsBegin) {
			m.After(0, func() { m.tell(peers.Written{OK: true}) })
			return nil
		}
	}
	return action
}

// tamperWithTestimony returns what the controller is told when it judges the machine.
func (w *world) tamperWithTestimony(judged *machine) func(node string) peers.Testimony {
	if !slices.Contains([]string{marksIgnored, silenceDoubled, longestCounts, noSettling, ageIgnored}, w.Flaw()) {
		return w.testimonyOf
	}
	return func(node string) peers.Testimony {
		t := w.testimonyOf(node)
		if t.Report == nil || judged.lease.report == nil {
			return t
		}
		report := *t.Report
		t.Report, report.Peers = &report, nil
		for _, s := range w.byName[node].lease.report.Peers {
			switch w.Flaw() {
			case marksIgnored:
				s.Marks = []peers.Mark{judged.lease.report.Mark}
			case silenceDoubled:
				s.Silence.Duration *= 3
			case longestCounts:
				s.Silence.Duration = w.longestSilenceOf(judged)
			}
			report.Peers = append(report.Peers, s)
		}
		if w.Flaw() == noSettling || w.Flaw() != marksIgnored && node == judged.name {
			t.Age += time.Minute
		}
		return t
	}
}

func (w *world) longestSilenceOf(m *machine) (longest time.Duration) {
	for _, member := range m.cell.Members {
		if report := w.byName[member.Node].lease.report; report != nil {
			for _, s := range report.Peers {
				if s.Node == m.name {
					longest = max(longest, s.Silence.Duration)
				}
			}
		}
	}
	return longest
}
