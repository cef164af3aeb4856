package tracker_test

import (
	"maps"
	"net/netip"
	"slices"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/tenure/tenure/api/v1alpha1"
	"github.com/tenure/tenure/internal/clock"
	"github.com/tenure/tenure/internal/fencing/peers"
	"github.com/tenure/tenure/internal/fencing/peers/cells"
	"github.com/tenure/tenure/internal/fencing/tracker"
	"github.com/tenure/tenure/internal/test/expect"
	"github.com/tenure/tenure/internal/test/sim/mesh"
)

// peered is a cluster whose witnesses run the real protocol.
type peered struct {
	*cluster
	mesh    mesh.Mesh
	planner cells.Planner
}

// newPeered returns once the nodes a to d are in one cell. They have the addresses from 192.0.2.1 on.
func newPeered() *peered {
	p := &peered{cluster: newCluster("100%")}
	for i, name := range []string{"a", "b", "c", "d"} {
		address := netip.AddrFrom4([4]byte{192, 0, 2, byte(i + 1)})
		p.add(name + " pool=db rack=r topology.kubernetes.io/zone=z")
		p.edit(name, func(n *corev1.Node) { n.Status.Addresses = []corev1.NodeAddress{{Address: address.String()}} })
		p.mesh.Witnesses = append(
			p.mesh.Witnesses,
			&mesh.Witness{
				Node:      name,
				Address:   address,
				Interval:  2 * time.Second,
				Runs:      true,
				Reachable: true,
				Online:    true,
			},
		)
	}
	p.run(6 * time.Second)
	p.TakeNews()
	return p
}

func (p *peered) run(d time.Duration) {
	for ; d > 0; d -= mesh.LongestStep {
		p.pass(mesh.LongestStep)
		for _, w := range p.mesh.Witnesses {
			w.Clock = epoch.Add(time.Duration(p.now))
		}
		p.mesh.Step(p.now)
		for _, assignment := range p.planner.Plan(p.Witnesses(p.now)) {
			p.mesh.Assign(assignment)
		}
		for _, w := range p.mesh.Witnesses {
			p.witnessLeases[w.Node] = w.Lease
		}
		p.advance(slices.Sorted(maps.Keys(p.nodes))...)
	}
}

func (p *peered) losePower() {
	p.dead["a"], p.mesh.Witnesses[0].Runs, p.mesh.Witnesses[0].Reachable = true, false, false
}

func (p *peered) witness(node string) (found cells.Witness) {
	for _, w := range p.Witnesses(p.now) {
		if w.Node == node {
			found = w
		}
	}
	return found
}

func TestALostNodeIsNewsAndAnySignOfLifeEndsThat(t *testing.T) {
	p := newPeered()
	p.policy("db", "100%")
	p.TakeNews()
	p.run(4 * time.Second)
	expect.Equal(t, "the news at rest", p.TakeNews(), tracker.News{})
	expect.Equal(t, "the state at rest", p.PeerState("a"), tracker.PeerState{})
	p.losePower()
	p.run(time.Second)
	expect.Equal(t, "the suspects", p.Suspects(), 1)
	expect.Equal(t, "the wait for proof", p.ProofWanted().Sub(p.now), 300*time.Millisecond)
	p.TakeNews()
	p.run(500 * time.Millisecond)
	news, facts := p.TakeNews(), p.facts("a")
	expect.Equal(t, "the news", []bool{news.Nodes.Has("a"), news.Policies.Has("db")}, []bool{true, true})
	expect.Equal(t, "the peers that have lost it", len(facts.Peers.Loss.By), 3)

	unchanged := tracker.Leases{Kubelet: lease(facts.Kubelet.Renewed), Witness: lease(facts.Witness.Renewed)}
	for what, c := range map[string]struct {
		kubelet, witness coordinationv1.Lease
		lost             bool
	}{
		"nothing new":       {unchanged.Kubelet, unchanged.Witness, true},
		"a kubelet's write": {lease(epoch), unchanged.Witness, false},
		"a witness's write": {unchanged.Kubelet, lease(epoch), false},
	} {
		fresh := p.Facts(p.nodes["a"], &tracker.Leases{Kubelet: c.kubelet, Witness: c.witness}, p.now)
		expect.Equal(t, "lost after "+what, fresh.Peers.Loss != nil, c.lost)
	}
	p.edit("a", func(n *corev1.Node) { n.Status.NodeInfo.BootID = "second" })
	expect.Equal(t, "the loss after a new boot", p.facts("a").Peers.Loss, nil)
}

func TestAWitnessKeepsItsPlaceInACellForAWhile(t *testing.T) {
	for name, c := range map[string]struct {
		happen func(*peered)
		kept   time.Duration
	}{
		"it has left": {func(p *peered) { p.mesh.Witnesses[0].Runs, p.mesh.Witnesses[0].Lease = false, nil }, time.Minute},
		"it is dead":  {(*peered).losePower, 70 * time.Second},
		"it is off": {func(p *peered) {
			p.losePower()
			p.record("a-1", offBy(v1alpha1.FenceFoundOff))
		}, overdue},
	} {
		p := newPeered()
		c.happen(p)
		p.run(c.kept - 3*time.Second)
		expect.Equal(t, name+", and is kept", []any{p.witness("a").Node, p.witness("a").Listening}, []any{"a", false})
		p.run(4 * time.Second)
		expect.Equal(t, name+", and its cell", len(p.witness("b").Assigned.Members), 3)
		expect.Equal(t, name+", and is shown as lost", p.PeerState("a").Lost, name != "it has left")
	}
}

func TestAMembersAddressesAndDomainComeFromItsNode(t *testing.T) {
	p := newPeered()
	expect.Equal(t, "the zone", p.witness("a").Domain, "z")
	p.policy("db", "100%", func(spec *v1alpha1.FencePolicySpec) { spec.FailureDomain = "rack" })
	expect.Equal(t, "the policy's domain", p.witness("a").Domain, "rack=r")

	internal := func(ip string) corev1.NodeAddress {
		return corev1.NodeAddress{Type: corev1.NodeInternalIP, Address: ip}
	}
	external := corev1.NodeAddress{Type: corev1.NodeExternalIP, Address: "198.51.100.1"}
	for want, addresses := range map[string][]corev1.NodeAddress{
		"192.0.2.9:250":     {external, internal("2001:db8::1"), internal("192.0.2.9"), internal("192.0.2.10")},
		"198.51.100.1:250":  {internal("2001:db8::1"), external},
		"[2001:db8::1]:250": {internal("2001:db8::1")},
		"invalid AddrPort":  {internal("a.example.com"), internal("224.0.0.1"), internal("169.254.0.1")},
	} {
		p.TakeNews()
		p.edit("a", func(n *corev1.Node) {
			n.Status.Addresses, n.Status.DaemonEndpoints.KubeletEndpoint.Port = addresses, 250
		})
		expect.Equal(t, "the kubelet's address", p.witness("a").Kubelet.String(), want)
	}
}

func TestAWitnessThatItsPeersCannotReachIsNamed(t *testing.T) {
	p := newPeered()
	p.mesh.Witnesses[0].Reachable = false
	p.run(20 * time.Second)
	expect.Equal(t, "the state", p.PeerState("a"), tracker.PeerState{Obstacle: peers.WitnessBlocked})
	expect.Equal(t, "the suspects", p.Suspects(), 0)
	expect.Equal(t, "the proof that an empty cluster wants", newCluster("1").ProofWanted(), clock.Never)
}
