package peers

import (
	"math"
	"slices"
	"time"
)

// settleTime is how long after a report the reports of the same fault may still be on their way: peers ping at different
// moments, and their writes take time. No node is lost before then, so that the brakes have seen the whole fault.
const settleTime = PingPeriod + 300*time.Millisecond

// longestSuspicion is how long a report of silence makes a node suspect although the node has written since. The path is
// then taken to be blocked, and must not hold the fences of other nodes for good.
const longestSuspicion = 15 * time.Second

// Testimony is what the controller knows of one member's witness.
type Testimony struct {
	// Report is nil if the witness has no Lease, or is of a release without peers.
	Report *Report
	// Age is how long the Lease is proven to have gone unwritten since, and OnTime says that it is not overdue.
	Age    time.Duration
	OnTime bool
	// Stale says that the report was made before the controller last began to see, or that its Lease has expired. Such a
	// report accuses nobody.
	Stale bool
}

// Verdict is what a node's peers show.
type Verdict struct {
	// Suspect says that some peer reports the node Silent or Quiet. Watched says that some peer would report it Silent
	// if it died now.
	Suspect, Watched bool
	// Lost says that most of its peers report it Silent, that none hears it, that no other member is in that state, and
	// that its witness has written nothing since. LostFor is the shortest silence that any peer has reported, and LostBy
	// has their reports.
	Lost    bool
	LostFor time.Duration
	LostBy  []Accuser
	// Vouched is LostFor before it was limited to the silence of the node's Lease.
	Vouched time.Duration
	// Settling, if it is not zero, is how soon the node will be Lost if nothing changes.
	Settling time.Duration
	// WitnessSilence is the same for its witness alone, once most peers have reported that. The machine may be alive.
	// WitnessVouched and WitnessLostBy go with it.
	WitnessSilence, WitnessVouched time.Duration
	WitnessLostBy                  []Accuser
	// CutOff says that a peer hears its witness, and the API server does not.
	CutOff bool
	// Unheard is the shortest silence that the peers which are on time report, whatever the node has written. It counts
	// only if Reported is set. It is zero if none is on time, and the node is heard in a report that is not yet stale.
	Reported bool
	Unheard  time.Duration
}

// Accuser is a peer that has lost a node.
type Accuser struct {
	Node string
	// Silence is as of the report, which is Age old.
	Silence, Age time.Duration
}

// Judge returns the verdict on one member of the cell. No silence in it is longer than that of the node's own Lease, so it
// can grow with that. The caller must also limit LostFor to the kubelet's silence.
func Judge(cell Cell, node string, testimonyOf func(node string) Testimony) Verdict {
	t := count(cell, node, testimonyOf)
	mostlySilent := cell.isMost(len(t.accusers))
	own := testimonyOf(node)
	v := Verdict{Suspect: t.suspect, Watched: t.watched, CutOff: t.heardLately && !own.OnTime && !mostlySilent}
	silentLately := t.recentSilence != math.MaxInt64
	if v.Reported = t.heardLately || t.heardNotLongAgo || silentLately; silentLately && !t.heardLately {
		v.Unheard = t.recentSilence
	}
	if !t.heardLately && cell.isMost(len(t.witnessAccusers)) {
		v.WitnessVouched, v.WitnessLostBy = t.recentSilence, t.witnessAccusers
		v.WitnessSilence = min(v.WitnessVouched, own.Age)
	}
	anotherIsSilent := func(other Member) bool {
		return other.Node != node && cell.isMost(count(cell, other.Node, testimonyOf).silentReports)
	}
	switch {
	case t.witnessHeard || t.machineHeard || !mostlySilent || slices.ContainsFunc(cell.Members, anotherIsSilent):
	case t.sinceReportable < settleTime:
		v.Settling = settleTime - t.sinceReportable
	default:
		v.Lost, v.LostFor, v.LostBy, v.Vouched = true, min(t.silence, own.Age), t.accusers, t.silence
	}
	return v
}

// tally is what the peers say of one node.
type tally struct {
	// A peer that heard the node when it last wrote may still hear it, however long ago that was.
	witnessHeard, machineHeard bool
	// heardLately is by a peer that is on time, and heardNotLongAgo by one whose report is not stale.
	heardLately, heardNotLongAgo bool
	suspect, watched             bool
	// silentReports counts all reports of Silent. witnessAccusers has those of a silent witness that the node has
	// not voided, and accusers has those of them that say Silent.
	silentReports             int
	witnessAccusers, accusers []Accuser
	// These are the shortest of any peer, since the node was alive when that peer last heard it.
	// recentSilence leaves out the peers that are overdue themselves.
	silence, recentSilence, sinceReportable time.Duration
}

func count(cell Cell, node string, testimonyOf func(node string) Testimony) tally {
	t := tally{silence: math.MaxInt64, recentSilence: math.MaxInt64, sinceReportable: math.MaxInt64}
	// A witness that has not heard of this cell may not know that most of it has lost touch, and so would not speak up.
	own := testimonyOf(node).Report
	canBeAccused := own != nil && own.Mark != 0 && own.Cell == cell.Version
	for _, peer := range cell.Members {
		testimony := testimonyOf(peer.Node)
		if peer.Node == node || testimony.Report == nil {
			continue
		}
		s := testimony.Report.on(node)
		switch s.State {
		case Unknown:
			continue
		case KernelOnly, Quiet, Silent:
			t.machineHeard = t.machineHeard || s.State == KernelOnly
			t.silence = min(t.silence, s.Silence.Duration)
			t.sinceReportable = min(t.sinceReportable, s.Silence.Duration-silentAfter+testimony.Age)
		default: // A state that a later release has added counts as Heard.
			t.witnessHeard, t.heardLately = true, t.heardLately || testimony.OnTime
			t.heardNotLongAgo = t.heardNotLongAgo || !testimony.Stale
			t.watched = t.watched || testimony.OnTime && !s.KubeletBlocked
			continue
		}
		if !testimony.OnTime {
			continue
		}
		standing := own != nil && slices.Contains(s.Marks, own.Mark)
		if t.recentSilence = min(t.recentSilence, s.Silence.Duration); s.State == Silent {
			t.silentReports++
		}
		t.suspect = t.suspect || standing && s.State != KernelOnly ||
			s.State == Silent && s.Silence.Duration < longestSuspicion
		if canBeAccused && standing && !testimony.Stale {
			accuser := Accuser{peer.Node, s.Silence.Duration, testimony.Age}
			if t.witnessAccusers = append(t.witnessAccusers, accuser); s.State == Silent {
				t.accusers = append(t.accusers, accuser)
			}
		}
	}
	return t
}
