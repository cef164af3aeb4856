package fencing

import (
	"slices"

	"github.com/tenure/tenure/api/v1alpha1"
	"github.com/tenure/tenure/internal/fencing/fence"
	"github.com/tenure/tenure/internal/fencing/tracker"
	"github.com/tenure/tenure/internal/fencing/workload"
)

// gather reads from the API server if the facts are to be fresh, and otherwise from the caches.
func (t *term) gather(node int, record *v1alpha1.NodeFence, fresh bool) fence.Facts {
	fromServer := fresh && !t.flaw.cachedIsFresh
	from := &t.cache
	if fromServer {
		from = &t.api.objects
	}
	facts := t.nodeFacts(node, from, fromServer)
	memory, now := t.refusalsOf(node, record), t.now()
	facts.Fresh, facts.Pause, facts.Leading = fresh, from.pause(), now.Sub(t.since)
	facts.Refused = fence.Refusals{
		Mark: memory.mark.fact(now), DeletePods: memory.deletePods.fact(now), DeleteNode: memory.deleteNode.fact(now),
	}
	if facts.Node != nil {
		facts.Wiring = t.wiring(node, &facts)
	}
	if record != nil {
		t.addRecordFacts(node, record, &facts)
	}
	t.flaw.falsifyFacts(record, &facts)
	return facts
}

// nodeFacts returns what the tracker has to say.
func (t *term) nodeFacts(node int, from *objects, fromServer bool) fence.Facts {
	object := from.nodes[node]
	if object == nil {
		return fence.Facts{}
	}
	if !fromServer {
		return t.tracker.Facts(object, nil, t.now())
	}
	facts := t.tracker.Facts(object, t.api.readLeases(node), t.now())
	// The policies that the cache has for the node are read again. A new one counts once its watch has brought it.
	known := facts.Policies
	facts.Policies = nil
	for _, stored := range from.policies {
		if slices.ContainsFunc(known, func(p *v1alpha1.FencePolicy) bool { return p.Name == stored.Name }) {
			facts.Policies = append(facts.Policies, tracker.ParsePolicy(stored).FencePolicy)
		}
	}
	return facts
}

func (a *api) readLeases(node int) *tracker.Leases {
	var read tracker.Leases
	if lease := a.leases[node].kubelet; lease != nil {
		read.Kubelet = *lease
	}
	if lease := a.leases[node].witness; lease != nil {
		read.Witness = *lease
	}
	return &read
}

func (t *term) addRecordFacts(node int, record *v1alpha1.NodeFence, facts *fence.Facts) {
	memory, status, now := t.memoryOf(record), &record.Status, t.now()
	if count := fence.CountDoubtful(status); count != memory.doubtful {
		memory.doubtful, memory.settledAt = count, now
	}
	facts.Others, facts.Settled = t.tracker.Others(record), now.Sub(memory.settledAt)
	if memory.attempt != nil {
		facts.Progress = new(memory.attempt.progress)
	}
	if facts.Node == nil || !fence.NeedsWorkload(status.Phase, *facts) {
		return
	}
	if facts.Fresh {
		memory.workload, _ = workload.Read(podSource{t.world}, facts.Node, status, facts.Policies) // It cannot fail.
		facts.Workload, memory.expires = memory.workload, now.Add(workload.Lifetime(status, t.wall()))
	}
	// Pods and attachments are not watched, so the end of a workload's lifetime is a deadline.
	if memory.expires > now {
		facts.Workload = memory.workload
		t.wakeAt(node, memory.expires)
	}
}
