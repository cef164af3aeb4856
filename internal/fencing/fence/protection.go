package fence

import (
	"cmp"
	"maps"
	"slices"
)

// WouldBeHeld begins the reason of a node that has a usable outlet, and that a brake leaves unprotected.
const WouldBeHeld = "its fence would be held: "

// Unprotected says why the node would not be fenced under an enforced policy, if it died now. It is empty if it would be.
func (f *Facts) Unprotected() string {
	if why := cmp.Or(f.optedOut(), f.noPolicy(), f.twoPolicies(), f.sharedOutlet()); why != "" {
		return why
	}
	if !f.Kubelet.exists() {
		return "its kubelet has no Lease, so its death would not be noticed"
	}
	if why := f.whyNoMeans(); why != "" {
		return why
	}
	if why := cmp.Or(f.paused(), f.claimed(), f.noQuorum(), f.tooManyOff(), f.tooManySuspects()); why != "" {
		return WouldBeHeld + why
	}
	return ""
}

// whyNoMeans says why nothing could stop the node or, under a policy that only isolates it, cut its storage.
func (f *Facts) whyNoMeans() string {
	switch {
	case f.policy().Watchdog == nil && len(f.Levels) == 0:
		return whyNoLevel([]Level{f.Storage}, Level.Trouble)
	case f.policy().Watchdog == nil:
		return whyNoLevel(f.Levels, Level.Trouble)
	case len(f.Levels) == 0 || f.WatchdogProblem() == "":
		return f.WatchdogProblem()
	}
	if why := whyNoLevel(f.Levels, Level.Trouble); why != "" {
		return why + "; and " + f.WatchdogProblem()
	}
	return ""
}

// Uncovered reports whether the node seems dead, and no policy selects it. Nothing will move its work.
func (m Member) Uncovered() bool {
	return len(m.Policies) == 0 && m.Record == nil && m.quiet() && m.Kubelet.Silence >= m.kubeletDuration()
}

// Group is the nodes of which one thing is said.
type Group struct {
	Reason string
	Nodes  []string
}

// ByReason groups nodes, which are given with their reasons. The groups are in the order of their first nodes.
func ByReason(reasons map[string]string) (groups []Group) {
	index := map[string]int{}
	for _, node := range slices.Sorted(maps.Keys(reasons)) {
		i, known := index[reasons[node]]
		if !known {
			i, groups = len(groups), append(groups, Group{Reason: reasons[node]})
			index[reasons[node]] = i
		}
		groups[i].Nodes = append(groups[i].Nodes, node)
	}
	return groups
}
