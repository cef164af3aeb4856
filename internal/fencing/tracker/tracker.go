// Package tracker keeps what every controller replica knows of the whole cluster: each node's heartbeats, boot and
// condition clocks, the records, and the counts that the brakes go by.
//
// A [Tracker] does no I/O and reads no clock. It is told of each change, does work only for the nodes that the change
// concerns, and collects in [News] what must be looked at again.
//
//	tracker.go     nodes, and the facts for one step
//	heartbeats.go  silence, blindness, and when a silent node next needs a look
//	boot.go        condition clocks, and the cap on silence after a new boot
//	peers.go       what the witnesses report of each other
//	cells.go       which witnesses belong in a cell, and how their peers reach them
//	census.go      how many nodes are suspect or off, by policy, failure domain and quorum
//	policies.go    which policies select a node
//	records.go     the NodeFences
//	kdump.go       whose address a kdump notice came from
package tracker

import (
	"maps"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tenure/tenure/internal/clock"
	"github.com/tenure/tenure/internal/fencing/fence"
	"github.com/tenure/tenure/internal/fencing/systemuuid"
)

// Tracker is not safe for concurrent use. It keeps the objects that it is given, so nobody may change them later.
type Tracker struct {
	observe func(node string) Observation
	sight   Sight
	// reconnected is when the monitor last gave up a stalled connection, or zero.
	reconnected clock.Instant
	nodes       map[string]*trackedNode
	deadlines   deadlines
	policies    map[string]Policy
	census      census
	records     records
	addresses   addresses
	uuids       systemuuid.Index[string]
	news        News
	// reportedOn are the nodes whose peers have said something new during the present change.
	reportedOn sets.Set[*trackedNode]
}

// trackedNode is all that is known of one Node object.
type trackedNode struct {
	fence.Member
	boot    boot
	witness witness
	// lostAt is when its witness had last been heard, at the last time that the node was lost.
	peerState PeerState
	lostAt    clock.Instant
	// cadence is carried over to the next boot, whose kubelet most likely has the same settings.
	cadence fence.Cadence
	// groups are those that the node counts in, and counted is what it adds to each of them.
	groups  []groupID
	counted tally
	// claimed are the addresses in the Node's status. owned are those that no other node claimed when it was last alive.
	claimed, owned []netip.Addr
	deadline       deadline
}

// News says what must be looked at again because of the changes since the last [Tracker.TakeNews].
type News struct {
	// Nodes need a step, and Policies a new status.
	Nodes, Policies sets.Set[string]
	// Brakes says that a brake may have come on or lifted, so every open record needs a step.
	Brakes bool
	// Records says that a NodeFence has changed.
	Records bool
	// Roster says that a Node came, went or got another provider ID or system UUID, so the devices must be resolved again.
	Roster bool
	// Doubts says that a device was put in doubt, or cleared. Verified says that a power cycle has verified an outlet.
	Doubts, Verified bool
	// Cells says that the result of [Tracker.Witnesses] may have changed.
	Cells bool
}

func noNews() News { return News{Nodes: sets.New[string](), Policies: sets.New[string]()} }

// New returns a tracker that is blind and knows no node. maxUnhealthy is the limit on suspects among all nodes, and
// observe returns what the heartbeat monitor knows of a node at this moment.
func New(maxUnhealthy intstr.IntOrString, observe func(node string) Observation) *Tracker {
	return &Tracker{
		observe: observe, nodes: map[string]*trackedNode{}, policies: map[string]Policy{}, news: noNews(),
		census: newCensus(maxUnhealthy), records: newRecords(), addresses: newAddresses(),
		reportedOn: sets.New[*trackedNode](),
	}
}

// TakeNews returns the news, and forgets it.
func (t *Tracker) TakeNews() News {
	news := t.news
	if len(news.Nodes) == 0 && len(news.Policies) == 0 {
		// Most heartbeats bring no news, and so need no new sets.
		t.news = News{Nodes: news.Nodes, Policies: news.Policies}
		news.Nodes, news.Policies = nil, nil
		return news
	}
	t.news = noNews()
	return news
}

// SetNode takes in a new version of a Node.
func (t *Tracker) SetNode(node *corev1.Node, now clock.Instant) {
	n := t.nodes[node.Name]
	if n != nil && n.Node.UID != node.UID {
		t.remove(n)
		n = nil
	}
	isNew := n == nil
	if isNew {
		n = &trackedNode{Member: fence.Member{Node: node}}
		t.nodes[node.Name] = n
	}
	before := n.Node
	n.Node, n.boot = node, n.boot.next(node, now)
	t.addresses.claim(n)
	if isNew || !maps.Equal(before.Labels, node.Labels) {
		t.regroup(n, t.Selecting(node))
	} else if fence.OffForbidden(before, "") != fence.OffForbidden(node, "") {
		t.notePolicies(n) // Another tool has claimed the node, or has let go of it.
	}
	if uuid := node.Status.NodeInfo.SystemUUID; isNew || before.Spec.ProviderID != node.Spec.ProviderID ||
		before.Status.NodeInfo.SystemUUID != uuid {
		t.uuids.Set(node.Name, uuid)
		t.news.Roster = true
	}
	t.news.Nodes.Insert(node.Name)
	t.update(n, now)
	t.settle(now)
}

// RemoveNode takes in the deletion of a Node.
func (t *Tracker) RemoveNode(name string, now clock.Instant) {
	if n := t.nodes[name]; n != nil {
		t.remove(n)
		t.settle(now)
	}
}

func (t *Tracker) remove(n *trackedNode) {
	name := n.Node.Name
	t.notePolicies(n)
	t.census.leave(n)
	t.census.setUnproven(name, nil)
	t.addresses.release(n)
	t.uuids.Set(name, "")
	t.deadlines.set(n, clock.Never)
	delete(t.nodes, name)
	t.reportedOn.Delete(n)
	t.noteReportsOf(n.witness)
	t.news.Nodes.Insert(name)
	t.news.Roster, t.news.Cells = true, true
}

// update looks at the node's heartbeats and record again, and counts it anew.
func (t *Tracker) update(n *trackedNode, now clock.Instant) {
	name, before, witnessBefore := n.Node.Name, n.Member, n.witness
	seen := t.observe(name)
	if n.witness = n.witness.next(seen, now); !n.witness.saysTheSameAs(witnessBefore) {
		t.noteReportsOf(witnessBefore)
		t.noteReportsOf(n.witness)
	}
	t.news.Cells = t.news.Cells || !n.witness.sameMember(witnessBefore)
	observed := t.heartbeats(n, seen, n.boot, now)
	n.cadence = n.cadence.Next(observed)
	n.Heartbeats, n.Record = n.boot.adjust(observed, n.cadence, now), t.records.open(name)
	if n.Alive() {
		n.owned = t.addresses.ownedBy(n)
	}
	t.census.count(n)
	t.census.setUnproven(name, n.UnprovenCommands())
	t.scheduleLook(n)

	if n.Record != nil || n.Troubled() || before.Troubled() || n.Unhealthy() {
		t.news.Nodes.Insert(name)
	}
	// A node whose kubelet has no Lease is not protected, and a policy names its nodes that have no witness.
	if n.Kubelet.Renewed.IsZero() != before.Kubelet.Renewed.IsZero() || n.HasWitness() != before.HasWitness() {
		t.notePolicies(n)
	}
	if state := t.peerStateOf(n); state != n.peerState {
		n.peerState = state
		t.notePolicies(n)
	}
}

func (t *Tracker) notePolicies(n *trackedNode) {
	for _, policy := range n.Policies {
		t.news.Policies.Insert(policy.Name)
	}
}

// settle ends a change. Only now are the groups judged, so that a half-made change is never taken for a storm.
func (t *Tracker) settle(now clock.Instant) {
	for len(t.reportedOn) > 0 {
		n, _ := t.reportedOn.PopAny()
		t.update(n, now)
	}
	brakes, storms := t.census.judge(now)
	t.news.Brakes = t.news.Brakes || brakes
	for _, group := range storms {
		for n := range group.members {
			t.notePolicies(n)
		}
	}
}

// Facts returns all that the tracker knows for one node's step. The Node may be newer than the tracker's own.
// The leases are nil unless they have just been read from the API server.
func (t *Tracker) Facts(node *corev1.Node, leases *Leases, now clock.Instant) fence.Facts {
	n := t.nodes[node.Name]
	if n == nil || n.Node.UID != node.UID {
		n = &trackedNode{}
	}
	seen, boot := t.observe(node.Name), n.boot.next(node, now)
	heartbeats := t.heartbeats(n, seen, boot, now)
	if leases != nil {
		heartbeats = leases.correct(heartbeats)
	}
	facts := fence.Facts{
		Node: node, Policies: t.Selecting(node), Heartbeats: boot.adjust(heartbeats, n.cadence, now),
		Conditions: boot.conditionTimes(now), Kdump: t.addresses.kdump(n, seen.heard(), now),
		ClusterHealth: t.ClusterHealth(node.Name, now),
	}
	if !facts.Blind {
		facts.Seeing = now.Sub(t.sight.Since)
	}
	return facts
}

// Member returns a node as it was last counted.
func (t *Tracker) Member(name string) (member fence.Member, known bool) {
	if n := t.nodes[name]; n != nil {
		return n.Member, true
	}
	return member, false
}

// Nodes returns every Node, by name.
func (t *Tracker) Nodes() map[string]*corev1.Node {
	nodes := make(map[string]*corev1.Node, len(t.nodes))
	for name, n := range t.nodes {
		nodes[name] = n.Node
	}
	return nodes
}

// NodesWithUUID names the Nodes whose system UUID is the one that a BMC has reported, in no order.
func (t *Tracker) NodesWithUUID(reported string) []string { return t.uuids.Find(reported) }

// Uncovered names the nodes that seem dead and that no policy selects, in no order.
func (t *Tracker) Uncovered() (names []string) {
	for name, n := range t.nodes {
		if n.Uncovered() {
			names = append(names, name)
		}
	}
	return names
}

// UnfitForJobs names the nodes that may be dead or may soon be fenced, in order. No fence agent should run there.
func (t *Tracker) UnfitForJobs() (names []string) {
	for name, n := range t.nodes {
		if n.Suspect() || n.Troubled() || n.Record != nil {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}
