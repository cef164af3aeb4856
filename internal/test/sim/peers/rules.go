package peers

import (
	"slices"
	"time"

	"github.com/tenure/tenure/internal/clock"
	"github.com/tenure/tenure/internal/fencing/peers"
)

// The rules. They are judged from the faults that were inflicted, and never from an observer's own state.
const (
	KernelIsLife   = "a machine whose kernel a peer can reach is never reported silent by it"
	WriterIsAlive  = "a node whose witness runs and can write its Lease is never held silent for lostFor"
	NoneHearsIt    = "a node is lost for no longer than each peer that reports on it had gone without its packets"
	WriteVoids     = "a node is held silent for no longer than its Lease is"
	MildIsHarmless = "packet loss and short pauses make no node silent for lostFor"
	ForgeryIgnored = "a forged or replayed ping gets no answer"
	WholeFaultSeen = "when a node is lost in a rack's failure, the rest of that rack is suspect already"
	FoundInTime    = "a single fault gets its verdict in time"
	AllWellAgain   = "once the faults have healed, no node is suspect and every peer is heard"
	FewWrites      = "in a large cluster at rest, witnesses write no more than kubelets do"
)

const (
	// lostWithin is how soon a machine without power must be lost. Reading its outlet and moving its pods have the rest of
	// two seconds.
	lostWithin = 1400 * time.Millisecond
	// speakUpTime is how long a witness that runs again may take to hear from its peers, and to write.
	speakUpTime = 500 * time.Millisecond
)

// truth is what the rules remember of a machine.
type truth struct {
	// Until mutedUntil, its witness cannot write promptly.
	mutedUntil time.Duration
	stops      int
	// newest has the newest packet that the witness was given from each machine. heard has the time at which it was given
	// the newest one that it has answered, and so has accepted.
	newest map[*machine]arrival
	heard  map[*machine]time.Duration
}

// arrival is a packet's time of sending, on its sender's clock, and when a witness was given it.
type arrival struct {
	sent clock.Instant
	at   time.Duration
}

func (m *machine) mute(until time.Duration) { m.mutedUntil = max(m.mutedUntil, until) }

// checkReport judges a report as it is made. A probe that is lost by chance is no fault of the protocol.
func (m *machine) checkReport(report peers.Report) {
	for _, s := range report.Peers {
		peer := m.byName[s.Node]
		hiddenUntil := max(
			m.downUntil,
			peer.downUntil,
			peer.deafUntil[m],
			m.deafUntil[peer],
			max(m.slowUntil, peer.slowUntil)+longestLatency,
		)
		if s.State == peers.Silent && !m.hadLoss && hiddenUntil < m.Now-s.Silence.Duration {
			m.Fail(KernelIsLife, "%s reports %s", m.name, s.Node)
		}
	}
}

func (w *world) checkVerdict(m *machine) {
	v := w.judge(m)
	silence := max(v.LostFor, v.WitnessSilence)
	if v.Lost {
		w.Note("lost", m.name, v.LostFor)
	}
	switch {
	case w.mild && silence >= lostFor:
		w.Fail(MildIsHarmless, "%s is", m.name)
	case silence >= lostFor && w.Now > m.mutedUntil+speakUpTime:
		w.Fail(WriterIsAlive, "%s is", m.name)
	case silence > w.Now-m.lease.written:
		w.Fail(WriteVoids, "%s is silent for %v, and wrote %v ago", m.name, silence, w.Now-m.lease.written)
	}
	for _, member := range m.cell.Members {
		if lease := w.byName[member.Node].lease; v.Lost && lease.reportsOn(m) && v.LostFor > w.Now-lease.heard[m] {
			w.Fail(
				NoneHearsIt,
				"%s is lost for %v, and %s heard it %v ago",
				m.name,
				v.LostFor,
				member.Node,
				w.Now-lease.heard[m],
			)
		}
	}
}

func (w *world) checkAllWell() {
	for _, m := range w.machines {
		isUnheard := func(s peers.Sighting) bool { return s.State != peers.Heard || s.KubeletBlocked }
		if v := w.judge(
			m,
		); v.Suspect || v.CutOff || m.lease.report == nil ||
			slices.ContainsFunc(m.lease.report.Peers, isUnheard) {
			w.Fail(AllWellAgain, "%s has the verdict %+v and the report %+v", m.name, v, m.lease.report)
		}
	}
}

func (w *world) checkWrites() {
	if w.writes > len(w.machines) {
		w.Fail(FewWrites, "%d witnesses wrote %d times in a kubelet's interval", len(w.machines), w.writes)
	}
}

// exam is a fault in a sound cluster, with the verdicts that must follow.
type exam struct {
	name   string
	strike func(m *machine, until time.Duration)
	wants  []want
}

type want struct {
	within time.Duration
	what   string
	is     func(peers.Verdict) bool
}

var exams = []exam{
	{"a power loss", (*machine).losePower, []want{{lostWithin, "lost", func(v peers.Verdict) bool { return v.Lost }}}},
	{
		"a frozen machine",
		(*machine).freeze,
		[]want{
			{
				lostFor + 200*time.Millisecond,
				"lost for lostFor",
				func(v peers.Verdict) bool { return v.LostFor >= lostFor },
			},
		},
	},
	{"a hang", (*machine).pause, []want{
		{witnessSilentFor + 200*time.Millisecond, "timed", func(v peers.Verdict) bool {
			return v.WitnessSilence >= witnessSilentFor && !v.Lost && !v.Suspect
		}},
	}},
	{
		"a node that is cut off",
		(*machine).cutOff,
		[]want{
			{
				2*slowInterval + 100*time.Millisecond,
				"cut off",
				func(v peers.Verdict) bool { return v.CutOff && !v.Suspect },
			},
		},
	},
	{"a rack's failure", (*machine).examineRack, nil},
}

func (w *world) examine(e exam) {
	if w.Failed() {
		return
	}
	m, struck := w.machines[w.IntN(len(w.machines))], w.Now
	w.Note("last fault: "+e.name, m.name)
	w.mild = false
	e.strike(m, w.Now+time.Hour)
	for _, want := range e.wants {
		for !w.Failed() && !want.is(w.judge(m)) {
			if w.Now > struck+want.within {
				w.Fail(
					FoundInTime,
					"%v after %s, %s is not %s: %+v",
					want.within,
					e.name,
					m.name,
					want.what,
					w.judge(m),
				)
			}
			w.runUntil(w.Now + 20*time.Millisecond)
		}
	}
}

func (m *machine) examineRack(until time.Duration) {
	rack := m.cutRack(until)
	// The peers' writes are spread out, as when the API server has many at once.
	for _, other := range m.machines {
		other.writeLag = m.Between(0, 200*time.Millisecond)
	}
	for end := m.Now + 3*time.Second; m.Now < end && !m.Failed(); m.runUntil(m.Now + 10*time.Millisecond) {
		lost := slices.IndexFunc(rack, func(member *machine) bool { return m.judge(member).Lost })
		unseen := slices.IndexFunc(rack, func(member *machine) bool { return !m.judge(member).Suspect })
		if lost >= 0 && unseen >= 0 {
			m.Fail(WholeFaultSeen, "%s is lost, and %s is no suspect", rack[lost].name, rack[unseen].name)
		}
	}
}
