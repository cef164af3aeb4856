package tracker

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tenure/tenure/internal/clock"
	"github.com/tenure/tenure/internal/fencing/fence"
	"github.com/tenure/tenure/internal/kube/noderole"
)

type groupKind int

const (
	wholeCluster groupKind = iota
	policyGroup
	failureDomain
	quorumGroup
)

// groupID names a set of nodes that are counted together.
type groupID struct {
	kind groupKind
	// name is a policy's name, a domain's label as key=value, or a quorum's membership.
	name string
}

func (id groupID) String() string {
	switch id.kind {
	case policyGroup:
		return "the policy " + id.name
	case failureDomain:
		return "the failure domain " + id.name
	default:
		return "the cluster"
	}
}

// quorums has the roles of which a majority must stay up, with the words for a member.
var quorums = map[noderole.Role]string{
	noderole.ControlPlane: "is in the control plane",
	noderole.Etcd:         "is an etcd member",
}

// tally counts nodes in the states that [fence.Member] defines.
type tally struct{ suspect, undecided, unwatched, slowed, knownOff, switchedOff, live int }

func tallyOf(m fence.Member) tally {
	one := func(holds bool) int {
		if holds {
			return 1
		}
		return 0
	}
	return tally{
		one(m.Suspect()), one(m.Undecided()), one(m.Unwatched()), one(m.Witness.Slowed > 0),
		one(m.KnownOff()), one(m.SwitchedOff()), one(m.Live()),
	}
}

func (t *tally) add(other tally, sign int) {
	t.suspect += sign * other.suspect
	t.undecided += sign * other.undecided
	t.unwatched += sign * other.unwatched
	t.slowed += sign * other.slowed
	t.knownOff += sign * other.knownOff
	t.switchedOff += sign * other.switchedOff
	t.live += sign * other.live
}

type group struct {
	id      groupID
	members sets.Set[*trackedNode]
	tally
	// verdict is as of the last complete change, and calmSince is when a storm was last ruled out.
	verdict   verdict
	calmSince clock.Instant
}

// verdict is all that the brakes take from a group. While it stays the same, no record needs another step.
type verdict struct {
	size, limit int
	// storm says that too many members are suspect, and full that one more would be too many.
	storm, full bool
	// possibleStorm counts the undecided members as suspect. A storm can go on through blindness, or a restart.
	possibleStorm bool
	// unseenStorm counts the unwatched members as suspect.
	unseenStorm       bool
	someSlowed        bool
	switchedOff, live int
}

// census keeps the counts of every group up to date.
type census struct {
	groups map[groupID]*group
	// limits has maxUnhealthy for the whole cluster and for each policy.
	limits map[groupID]intstr.IntOrString
	// touched are the groups that have changed since they were last judged.
	touched sets.Set[*group]

	unproven map[string][]fence.UnprovenCommand
	// allUnproven is the same in one list, which is replaced and never changed.
	allUnproven     []fence.UnprovenCommand
	unprovenChanged bool
}

func newCensus(maxUnhealthy intstr.IntOrString) census {
	return census{
		groups: map[groupID]*group{}, limits: map[groupID]intstr.IntOrString{{}: maxUnhealthy},
		touched: sets.New[*group](), unproven: map[string][]fence.UnprovenCommand{},
	}
}

func (c *census) join(n *trackedNode, groups []groupID) {
	n.groups = groups
	for _, id := range groups {
		if c.groups[id] == nil {
			c.groups[id] = &group{id: id, members: sets.New[*trackedNode]()}
		}
		c.groups[id].members.Insert(n)
	}
	c.add(n, 1)
}

func (c *census) leave(n *trackedNode) {
	c.add(n, -1)
	for _, id := range n.groups {
		c.groups[id].members.Delete(n)
	}
	n.groups = nil
}

// count brings the node's groups up to date with its state.
func (c *census) count(n *trackedNode) {
	if counted := tallyOf(n.Member); counted != n.counted {
		c.add(n, -1)
		n.counted = counted
		c.add(n, 1)
	}
}

func (c *census) add(n *trackedNode, sign int) {
	for _, id := range n.groups {
		c.groups[id].add(n.counted, sign)
		c.touched.Insert(c.groups[id])
	}
}

func (c *census) setLimit(id groupID, limit intstr.IntOrString) {
	if c.limits[id] = limit; c.groups[id] != nil {
		c.touched.Insert(c.groups[id])
	}
}

func (c *census) setUnproven(node string, commands []fence.UnprovenCommand) {
	if slices.Equal(commands, c.unproven[node]) {
		return
	}
	if c.unproven[node], c.unprovenChanged = commands, true; commands == nil {
		delete(c.unproven, node)
	}
}

// judge gives each touched group its verdict. It reports whether anything that a brake goes by has changed, and returns
// the groups whose storm has begun, ended or changed its description.
func (c *census) judge(now clock.Instant) (changed bool, storms []*group) {
	for g := range c.touched {
		before := g.verdict
		g.verdict = c.verdictOn(g)
		changed = changed || g.verdict != before
		if g.verdict != before && (before.storm || g.verdict.storm) {
			storms = append(storms, g)
		}
		if before.possibleStorm && !g.verdict.possibleStorm {
			g.calmSince = now
		}
		if len(g.members) == 0 {
			delete(c.groups, g.id)
		}
	}
	clear(c.touched)
	if c.unprovenChanged {
		changed, c.unprovenChanged, c.allUnproven = true, false, nil
		for _, node := range slices.Sorted(maps.Keys(c.unproven)) {
			c.allUnproven = append(c.allUnproven, c.unproven[node]...)
		}
	}
	return changed, storms
}

func (c *census) verdictOn(g *group) verdict {
	v, suspects := verdict{size: len(g.members), switchedOff: g.switchedOff}, g.suspect
	switch g.id.kind {
	case quorumGroup:
		return verdict{size: v.size, live: g.live}
	case failureDomain:
		// A node that is off cannot show that its domain is reachable.
		v.limit, suspects = max(1, v.size-1), suspects+g.knownOff
	default:
		limit := c.limits[g.id]
		v.limit, _ = intstr.GetScaledValueFromIntOrPercent(&limit, v.size, true) // A malformed limit allows none.
	}
	v.storm, v.full, v.possibleStorm = suspects > v.limit, suspects >= v.limit, suspects+g.undecided > v.limit
	v.someSlowed = g.slowed > 0
	// Many clusters have witnesses on a few of their nodes only, so the whole cluster is left out.
	v.unseenStorm = g.id.kind != wholeCluster && suspects+g.unwatched > v.limit
	return v
}

func (g *group) describeStorm() string {
	return fmt.Sprintf("more than %d of the %d nodes of %s are suspect, which points to the network",
		g.verdict.limit, g.verdict.size, g.id)
}

// stormGroups are the groups whose storm holds the node's fence. A node also counts in the failure domains of
// policies that do not select it, but those domains do not hold it.
func (t *Tracker) stormGroups(n *trackedNode) []*group {
	groups := []*group{t.census.groups[groupID{}]}
	for _, policy := range n.Policies {
		groups = append(groups, t.census.groups[groupID{policyGroup, policy.Name}])
		if id, labelled := domainOf(n.Node, policy.Spec.FailureDomain); labelled {
			groups = append(groups, t.census.groups[id])
		}
	}
	return groups
}

// ClusterHealth says how the rest of the cluster bears on the node's fence.
func (t *Tracker) ClusterHealth(node string, now clock.Instant) fence.ClusterHealth {
	n := t.nodes[node]
	if n == nil {
		return fence.ClusterHealth{Storm: "the node has not been counted yet"}
	}
	health := fence.ClusterHealth{
		Calm: math.MaxInt64, UnheardSinceCuts: t.unheardSinceCuts(node), Unproven: t.census.allUnproven,
	}
	if t.reconnected != 0 {
		health.SinceStall = new(now.Sub(t.reconnected))
	}
	for _, g := range t.stormGroups(n) {
		// A fence makes its node suspect, if it is not so already.
		if g.verdict.storm || g.verdict.full && n.counted.suspect == 0 {
			health.Storm = g.describeStorm()
		}
		health.StormUnseen = health.StormUnseen || g.verdict.unseenStorm
		health.SomeSlowed = health.SomeSlowed || g.verdict.someSlowed
		if g.verdict.possibleStorm {
			health.Calm = 0
		} else if g.calmSince != 0 {
			health.Calm = min(health.Calm, now.Sub(g.calmSince))
		}
	}
	for _, id := range n.groups {
		switch v := t.census.groups[id].verdict; {
		case id.kind == policyGroup && 2*(v.switchedOff-n.counted.switchedOff) >= v.size:
			health.HalfOff = fmt.Sprintf("Tenure has switched off half of the %d nodes of %s, and they are not back; "+
				"recover one, or delete its Node", v.size, id)
		case id.kind == quorumGroup && v.live-n.counted.live <= v.size/2:
			health.NoQuorum = fmt.Sprintf("the node %s, and the other live members are not a quorum of its %d",
				id.name, v.size)
		}
	}
	return health
}

// Storm says why no power is cut for some of the policy's nodes, if that is so.
func (t *Tracker) Storm(policy string) (storm string) {
	for _, n := range t.selectedBy(policy) {
		for _, g := range t.stormGroups(n) {
			if g.verdict.storm {
				storm = min(cmp.Or(storm, g.describeStorm()), g.describeStorm())
			}
		}
	}
	return storm
}

// Suspects counts the suspect nodes of the whole cluster.
func (t *Tracker) Suspects() int {
	if g := t.census.groups[groupID{}]; g != nil {
		return g.suspect
	}
	return 0
}
