package fence

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tenure/tenure/api/v1alpha1"
)

const (
	// OverdueToPeers is the silence, as its peers report it, after which a witness that has slowed down is overdue.
	OverdueToPeers = 4 * time.Second
	// slowedSuspicion is how much later than usual a node becomes suspect, if its witness has slowed down and it has lost
	// only the API server.
	slowedSuspicion = 9 * time.Second
)

// Peers is what a node's peers show, as package peers has judged it. The zero value is for a node without any.
type Peers struct {
	// Suspect says that some peer reports the node silent, and Watched that some peer would if the node died now.
	Suspect, Watched bool
	// Loss is nil unless the node is lost.
	Loss *Loss
	// Settling, if it is not zero, is how much more silence will make the node lost.
	Settling time.Duration
	// WitnessSilence is the silence of its witness that most peers have reported. Its kernel may still answer.
	// WitnessOutlived says that its kubelet has renewed well into that silence.
	WitnessSilence  time.Duration
	WitnessOutlived bool
	// CutOff says that a peer hears its witness, and the API server does not.
	CutOff bool
	// Unheard is the shortest silence that its peers report. It counts only if Reported is set.
	Reported bool
	Unheard  time.Duration
}

// Loss says that most of a node's peers get no answer from its witness or its kernel, that none hears it, and that it
// has written no heartbeat since.
type Loss struct {
	// Reported is the silence that every peer has vouched for. It grows only with their reports.
	Reported time.Duration
	By       []LostBy
}

// LostBy is a peer that has lost the node, and how long ago it last heard it.
type LostBy struct {
	Peer string
	Ago  time.Duration
}

// age is the time since any of these peers heard the node.
func (l *Loss) age() time.Duration {
	age := l.By[0].Ago
	for _, by := range l.By {
		age = min(age, by.Ago)
	}
	return age
}

func (l *Loss) String() string {
	const longestName = 63 // Six of these leave room in a record's reason for the rest of the evidence.
	var peers []string
	for _, by := range l.By {
		peers = append(peers, fmt.Sprintf("%.*s %v ago", longestName, by.Peer, by.Ago.Round(precision)))
	}
	return "its peers have lost the node (last heard by " + strings.Join(peers, ", by ") + ")"
}

func (h Heartbeats) lost() bool { return h.Peers.Loss != nil && !h.Blind }

// Milestones returns the lengths of silence that a node's peers must report, because a decision goes by them.
func Milestones(policies []*v1alpha1.FencePolicy) []time.Duration {
	policy := (&Facts{Policies: policies}).policy()
	milestones := []time.Duration{OverdueToPeers, policy.WitnessSilentFor.Duration}
	if policy.LostFor != nil {
		milestones = append(milestones, policy.LostFor.Duration)
	}
	slices.Sort(milestones)
	return slices.Compact(milestones)
}

// witnessSilenceNeeded is how long the witness's own Lease must be silent. Its own slowing is added, since it may have been
// alive for that long. Where witnesses have slowed down, the other nodes of the same fault need time to become suspect.
func (f *Facts) witnessSilenceNeeded() time.Duration {
	needed := f.policy().WitnessSilentFor.Duration + f.Witness.Slowed
	if f.SomeSlowed {
		needed += slowedSuspicion
	}
	return needed
}

// evidenceOfLoss returns what shows a lost node to be dead before its kubelet has missed a renewal, or nil.
func (v *view) evidenceOfLoss() *evidence {
	if !v.lost() || !v.Kubelet.exists() {
		return nil
	}
	loss := v.Peers.Loss
	// Only a verified outlet will do, since a node that has merely stalled has had no time to contradict a wrong one.
	isProof := func(level Level) bool {
		return v.readsOff(level) && level.all(func(o Outlet) bool { return o.Verified && o.Age < loss.age() })
	}
	if i := slices.IndexFunc(v.Levels, isProof); i >= 0 {
		text := fmt.Sprintf("%v, and the power reads off on %s", loss, deviceNames(v.Levels[i].outlets()))
		return &evidence{text: text, offLevel: v.Levels[i], byPeers: true}
	}
	if lostFor := v.policy().LostFor; lostFor != nil && !v.StormUnseen && loss.Reported >= lostFor.Duration &&
		v.reached(min(v.Kubelet.Silence, v.Witness.Silence), lostFor.Duration) {
		text := fmt.Sprintf("%v, and the policy's lostFor is %v", loss, lostFor.Duration)
		return &evidence{text: text, took: lostFor.Duration, byPeers: true}
	}
	return nil
}

// peersView adds to other evidence what the peers say of the node.
func (h Heartbeats) peersView() string {
	switch {
	case h.lost():
		return "; " + h.Peers.Loss.String()
	case h.Peers.CutOff:
		return "; its peers still hear it, so it is cut off from the API server"
	}
	return ""
}

// readsEarly reports whether a level is read although the kubelet has not yet missed a renewal. The read begins while
// the peers' reports settle, so that its answer is there when they have. A Job costs too much for that.
func (h Heartbeats) readsEarly(level Level) bool {
	return level.verified() &&
		(h.lost() || h.Peers.Settling > 0 && level.jobs() == 0)
}

// sparedAsCutOff is the check of [BrakeCutOff]. The heartbeats of such a node are long overdue, so it is given the whole
// of its silence again once its peers stop hearing it.
func (c *checkpoint) sparedAsCutOff() string {
	switch provedDead := c.evidence != nil && (c.evidence.byPeers || c.evidence.offLevel != nil); {
	case c.policy().OnCutOff != v1alpha1.OnCutOffSpare || c.witnessOnTime():
	case c.Peers.CutOff:
		return "the node's peers hear it, so it is only cut off from the API server, and the policy has onCutOff: Spare; " +
			"repair its connection, or run " + c.command(
			"node",
		)
	case c.Peers.Reported && c.Peers.Unheard < c.policy().WitnessSilentFor.Duration && !provedDead:
		return "the policy has onCutOff: Spare, and the node's peers have heard it within witnessSilentFor"
	}
	return ""
}

// cutOffAgain is the check of [BrakeCutOff] during an attempt, when the evidence is not at hand.
func (c *checkpoint) cutOffAgain() string {
	if !c.Peers.CutOff {
		return ""
	}
	return c.sparedAsCutOff()
}
