package fencing

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/tenure/tenure/api/v1alpha1"
	"github.com/tenure/tenure/internal/fencing/attempt"
	"github.com/tenure/tenure/internal/fencing/fence"
	"github.com/tenure/tenure/internal/test/sim"
)

// flaw makes a machine act as if it had a fault, by changing what crosses its boundary. Most set one field.
type flaw struct {
	sim.Flaw
	// facts falsifies what the fence machine is told. It is given an empty record for a node that has none.
	facts func(*v1alpha1.NodeFence, *fence.Facts)
	// node, policy and outlet falsify copies of those parts of the facts, and record a copy of the record.
	node   func(*v1alpha1.NodeFence, *corev1.Node)
	policy func(*v1alpha1.NodeFence, *v1alpha1.FencePolicySpec)
	outlet func(*fence.Outlet)
	record func(*v1alpha1.NodeFence, *fence.Facts)
	// status alters the status that the machine returns, and drop picks the actions that are lost.
	status func(before *v1alpha1.NodeFence, next *v1alpha1.NodeFenceStatus)
	drop   func(fence.Action) bool
	// tracked falsifies a copy of a Node for the tracker.
	tracked func(*corev1.Node)
	// look falsifies the facts of a last look. It is given the record from when the attempt began.
	look func(facts *attempt.Facts, began *v1alpha1.NodeFence, inJob bool)
	// cachedIsFresh passes the caches off as fresh facts, and offIsForGood spares an outlet that read off any new read.
	cachedIsFresh, offIsForGood bool
	// ignoresStalls keeps the tracker from hearing that the monitor has reconnected.
	ignoresStalls bool
}

// Flaws lists every flaw that this world can inject.
func Flaws() []sim.Flaw { return describe(flaws) }

// PeerFlaws lists those that only [PlayWithPeers] can show.
func PeerFlaws() []sim.Flaw { return describe(peerFlaws) }

func describe(flaws []flaw) (all []sim.Flaw) {
	for _, f := range flaws {
		all = append(all, f.Flaw)
	}
	return all
}

// flawNamed returns one that changes nothing if there is none of the name.
func flawNamed(name string) flaw {
	for _, list := range [][]flaw{flaws, peerFlaws} {
		if i := slices.IndexFunc(list, func(f flaw) bool { return f.Name == name }); i >= 0 {
			return list[i]
		}
	}
	return flaw{}
}

func (f *flaw) falsifyFacts(record *v1alpha1.NodeFence, facts *fence.Facts) {
	if f.Name == "" || facts.Node == nil {
		return
	}
	if record == nil {
		record = &v1alpha1.NodeFence{}
	}
	if f.facts != nil {
		f.facts(record, facts)
	}
	if f.node != nil {
		facts.Node = facts.Node.DeepCopy()
		f.node(record, facts.Node)
	}
	for i := 0; f.policy != nil && i < len(facts.Policies); i++ {
		facts.Policies[i] = facts.Policies[i].DeepCopy()
		f.policy(record, &facts.Policies[i].Spec)
	}
}

func (f *flaw) falsifiedOutlet(outlet fence.Outlet) fence.Outlet {
	if f.outlet == nil {
		return outlet
	}
	falsified := outlet
	f.outlet(&falsified)
	return falsified
}

func (f *flaw) falsifiedRecord(record *v1alpha1.NodeFence, facts *fence.Facts) *v1alpha1.NodeFence {
	if f.record != nil && facts.Node != nil {
		record = record.DeepCopy()
		f.record(record, facts)
	}
	return record
}

func (f *flaw) alterStatus(before *v1alpha1.NodeFence, next *v1alpha1.NodeFenceStatus) {
	if f.status != nil {
		*next = *next.DeepCopy()
		f.status(before, next)
	}
}

func (f *flaw) alteredActions(actions []fence.Action) []fence.Action {
	if f.drop == nil {
		return actions
	}
	return slices.DeleteFunc(actions, f.drop)
}

func (f *flaw) trackedNode(node *corev1.Node) *corev1.Node {
	if f.tracked != nil {
		node = node.DeepCopy()
		f.tracked(node)
	}
	return node
}

func (f *flaw) falsifiedLook(facts attempt.Facts, began *v1alpha1.NodeFence, inJob bool) attempt.Facts {
	if f.look != nil && facts.Node != nil {
		facts.Node = facts.Node.DeepCopy()
		f.look(&facts, began, inJob)
	}
	return facts
}
