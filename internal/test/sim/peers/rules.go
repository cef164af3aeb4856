package peers

import (
	"slices"
	"time"

	"github.com/tenure/tenure/internal/fencing/peers"
)

// The rules. They are judged from the faults that were inflicted, and never from an observer's own state.
const (
	KernelIsLife   = "a machine that its peers can reach is never lost"
	WriterIsAlive  = "a node whose witness runs and can write its Lease is never lost for lostFor"
	NoneHearsIt    = "a node is lost for no longer than each peer that reports on it had gone without its packets"
	WriteVoids     = "a node is not lost on reports from before its last write"
	MildIsHarmless = "packet loss and short pauses make no node lost for lostFor"
	WholeFaultSeen = "when a node is lost in a rack's failure, the rest of that rack is suspect already"
	FoundInTime    = "a single fault gets its verdict in time"
	AllWellAgain   = "once the faults have healed, no node is suspect and every peer is heard"
	FewWrites      = "in a large cluster at rest, witnesses write no more than kubelets do"
)

const (
	// lostWithin is how soon a machine without power must be lost. Reading its outlet and moving its pods have the rest of
	// two seconds.
	lostWithin = 1400 * time.Millisecond
	// speakUpTime is how long a witness may take to notice that its peers do not answer, and to say so.
	speakUpTime = 1500 * time.Millisecond
)

// truth is what the rules remember of a machine.
type truth struct {
	// wasHidden says that some peer has at some time been unable to reach its kernel.
	wasHidden bool
	// Until mutedUntil, its witness cannot write promptly.
	mutedUntil    time.Duration
	lastWriteSent time.Duration
	stops         int
	// heard has the time at which the witness last took a packet in each machine's name.
	heard map[*machine]time.Duration
}

func (m *machine) mute(until time.Duration) { m.mutedUntil = max(m.mutedUntil, until) }

func (w *world) checkVerdict(m *machine) {
	v := w.judge(m)
	if !v.Lost {
		return
	}
	w.Note("lost", m.name, v.LostFor)
	switch {
	case !m.wasHidden && !w.hadHeavyLoss:
		w.Fail(KernelIsLife, "%s is", m.name)
	case w.mild && v.LostFor >= lostFor:
		w.Fail(MildIsHarmless, "%s is", m.name)
	case v.LostFor >= lostFor && w.Now > m.mutedUntil+speakUpTime:
		w.Fail(WriterIsAlive, "%s is", m.name)
	case v.LostFor > w.Now-m.lastWriteSent:
		w.Fail(WriteVoids, "%s is lost for %v, and began a write %v ago", m.name, v.LostFor, w.Now-m.lastWriteSent)
	}
	for _, member := range m.cell.Members {
		if lease := w.byName[member.Node].lease; lease.reportsOn(m) && v.LostFor > w.Now-lease.heard[m] {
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
