package tracker_test

import (
	"fmt"
	"net/netip"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tenure/tenure/api/v1alpha1"
	"github.com/tenure/tenure/internal/fencing/fence"
	"github.com/tenure/tenure/internal/fencing/tracker"
	"github.com/tenure/tenure/internal/lease/silence"
	"github.com/tenure/tenure/internal/test/expect"
)

func TestEachSilentNodeIsLookedAtWhenItFallsDueAndNoOtherIs(t *testing.T) {
	c := newCluster("100%")
	for i := range 5 {
		c.add(fmt.Sprint(i))
		c.dead[fmt.Sprint(i)] = true
		c.pass(time.Second)
	}
	c.revive("1")
	c.dead["1"] = true
	c.RemoveNode("3", c.now)
	c.TakeNews()
	c.looks = 0
	c.pass(overdue - 5*time.Second - 1)
	expect.Equal(t, "just before", []any{c.looks, c.TakeNews()}, []any{0, tracker.News{}})
	c.pass(1)
	var due []string
	for range 6 {
		due = append(due, fmt.Sprint(sets.List(c.TakeNews().Nodes)))
		c.pass(time.Second)
	}
	expect.Equal(t, "nodes, second by second", due, []string{"[0]", "[]", "[2]", "[]", "[4]", "[1]"})
	expect.Equal(t, "looks", c.looks, 4)
	expect.Equal(t, "unfit for Jobs", c.UnfitForJobs(), []string{"0", "1", "2", "4"})
}

func TestAHeartbeatIsNewsOnlyOfANodeInTrouble(t *testing.T) {
	c := newCluster("100%", "well", "back", "recorded", "ailing pool=p")
	c.policy("p", "1", func(spec *v1alpha1.FencePolicySpec) {
		spec.UnhealthyConditions = []v1alpha1.UnhealthyCondition{{Type: "Deadlock", Status: metav1.ConditionTrue}}
	})
	c.edit("ailing", setCondition("Deadlock", corev1.ConditionTrue))
	c.record("recorded-1", v1alpha1.NodeFenceStatus{Phase: v1alpha1.PhasePending})
	c.kill("back")
	c.dead["back"] = false
	c.TakeNews()
	c.pass(time.Second)
	expect.Equal(t, "nodes", c.TakeNews().Nodes, sets.New("back", "recorded", "ailing"))
	expect.Equal(t, "unfit for Jobs", c.UnfitForJobs(), []string{"ailing", "recorded"})
	expect.Equal(t, "heard", c.Heard("well"), c.now)
}

func TestWhatAChangeToANodeIsNewsFor(t *testing.T) {
	c := newCluster("100%", "a pool=p")
	c.policy(
		"p", "1", func(spec *v1alpha1.FencePolicySpec) { spec.Power = []v1alpha1.Level{{Devices: []string{"bmc"}}} },
	)
	c.policy("q", "1")
	for _, step := range []struct {
		change func()
		want   string
	}{
		{func() { c.edit("a", func(n *corev1.Node) { n.Spec.Unschedulable = true }) }, "[a] [] false"},
		{func() { c.edit("a", func(n *corev1.Node) { n.Spec.ProviderID = "x" }) }, "[a] [] true"},
		{func() { c.edit("a", func(n *corev1.Node) { n.Labels["pool"] = "q" }) }, "[a] [p q] false"},
		{func() { c.edit("a", func(n *corev1.Node) { n.UID = "other" }) }, "[a] [q] true"},
		{func() { c.renewed["a"] = 0; c.advance("a", "unknown") }, "[] [q] false"},
		{func() { c.policy("p", "2") }, "[] [p] false"},
		{func() { c.policy("q", "2") }, "[a] [q] false"},
		{func() { c.RemovePolicy("p", c.now); c.RemovePolicy("never there", c.now) }, "[] [p] false"},
		{func() { c.add("b") }, "[b] [] true"},
		{func() { c.RemoveNode("a", c.now) }, "[a] [q] true"},
	} {
		c.TakeNews()
		step.change()
		news := c.TakeNews()
		expect.Equal(
			t, "nodes, policies and roster", fmt.Sprint(sets.List(news.Nodes), sets.List(news.Policies), news.Roster),
			step.want,
		)
	}
	_, known := c.Member("a")
	b, _ := c.Member("b")
	expect.Equal(t, "nodes", []any{known, c.Nodes()}, []any{false, map[string]*corev1.Node{"b": b.Node}})
}

func TestPoliciesComeInOrderWithTheirDefaults(t *testing.T) {
	c := newCluster("100%", "b pool=p", "a pool=p", "c")
	c.policy(
		"p", "1", func(spec *v1alpha1.FencePolicySpec) { spec.Power = []v1alpha1.Level{{Devices: []string{"bmc"}}} },
	)
	c.policy("all", "1", func(spec *v1alpha1.FencePolicySpec) { spec.NodeSelector.MatchLabels = nil })
	c.policy(
		"invalid", "1",
		func(spec *v1alpha1.FencePolicySpec) { spec.NodeSelector.MatchLabels = map[string]string{"!": ""} },
	)
	policies := c.facts("a").Policies
	expect.Equal(
		t, "policies", []any{len(policies), policies[0].Name, policies[1].Spec.Mode},
		[]any{2, "all", v1alpha1.ModeDryRun},
	)
	selected := c.SelectedBy("p")
	expect.Equal(t, "nodes", []any{len(selected), selected[0].Node.Name}, []any{2, "a"})
	expect.Equal(t, "users of the device", c.PoliciesUsing("bmc"), []string{"p"})
}

func setCondition(kind corev1.NodeConditionType, status corev1.ConditionStatus) func(*corev1.Node) {
	return func(n *corev1.Node) { n.Status.Conditions = []corev1.NodeCondition{{Type: kind, Status: status}} }
}

func TestAConditionsClockRestartsWithItsStatusItsBootAndItsNode(t *testing.T) {
	for name, change := range map[string]func(*corev1.Node){
		"status": setCondition(corev1.NodeReady, corev1.ConditionFalse),
		"boot":   func(n *corev1.Node) { n.Status.NodeInfo.BootID = "second" },
		"Node":   func(n *corev1.Node) { n.UID = "other" },
	} {
		c := newCluster("100%", "a")
		c.edit("a", setCondition(corev1.NodeReady, corev1.ConditionTrue))
		c.pass(time.Minute)
		c.edit("a", func(n *corev1.Node) { n.Spec.Unschedulable = true })
		expect.Equal(t, "before", c.facts("a").Conditions[corev1.NodeReady], time.Minute)
		newer := c.nodes["a"].DeepCopy()
		change(newer)
		expect.Equal(t, name+", read ahead of the watch", c.Facts(newer, nil, c.now).Conditions[corev1.NodeReady], 0)
		c.edit("a", change)
		c.pass(time.Second)
		expect.Equal(t, name, c.facts("a").Conditions[corev1.NodeReady], time.Second)
	}
}

func TestTheSilenceOfAnOldBootIsNotHeldAgainstANewOne(t *testing.T) {
	c := newCluster("100%", "a")
	c.kill("a")
	c.edit("a", func(n *corev1.Node) { n.Status.NodeInfo.BootID = "second" })
	c.pass(overdue - time.Second)
	expect.Equal(
		t, "silence and suspects", []any{c.facts("a").Kubelet.Silence, c.Suspects()}, []any{overdue - time.Second, 0},
	)
	c.pass(time.Second)
	expect.Equal(t, "suspects", c.Suspects(), 1)
}

func TestTheReportOfANewBootDoesNotMakeANodeCountTowardsAQuorum(t *testing.T) {
	const role = " node-role.kubernetes.io/etcd=true"
	c := newCluster("100%", "a"+role, "b"+role, "c"+role)
	c.kill("a")
	c.edit("a", func(n *corev1.Node) { n.Status.NodeInfo.BootID = "second" })
	expect.Contains(t, c.facts("b").NoQuorum, "not a quorum")
	c.revive("a")
	expect.Equal(t, "after a renewal", c.health("b").NoQuorum, "")
}

func TestANodeThatIsOffStaysSoWhenItsBootIDIsBlanked(t *testing.T) {
	c := newCluster("100%", "a")
	c.kill("a")
	c.record("a-1", offBy(v1alpha1.FenceSwitched))
	c.edit("a", func(n *corev1.Node) { n.Status.NodeInfo.BootID = "" })
	member, _ := c.Member("a")
	expect.Equal(t, "known off", member.KnownOff(), true)
}

func TestBlindnessAccusesNobodyAndRestartsTheClocks(t *testing.T) {
	c := newCluster("100%", "a")
	c.kill("a")
	expect.Equal(t, "seeing", c.facts("a").Seeing, overdue)
	c.seesSince = 0
	c.pass(time.Minute)
	expect.Equal(
		t, "blind", []any{c.Blind(), c.facts("a").Blind, c.facts("a").Seeing, c.Suspects()},
		[]any{true, true, time.Duration(0), 0},
	)
	c.seesSince = c.now
	c.advance()
	c.pass(overdue)
	expect.Equal(t, "seeing again", []any{c.facts("a").Seeing, c.Suspects()}, []any{overdue, 1})
}

func TestAGapBetweenRenewalsIsAnIntervalUnlessSightWasLostInIt(t *testing.T) {
	for interrupted, want := range map[bool]time.Duration{false: 30 * time.Second, true: 0} {
		c := newCluster("100%", "a")
		c.dead["a"] = true
		if c.pass(30 * time.Second); interrupted {
			c.seesSince = c.now
			c.advance()
		}
		c.revive("a")
		expect.Equal(t, "interval", c.facts("a").Kubelet.Interval, want)
	}
}

func lease(renewed time.Time) coordinationv1.Lease {
	return coordinationv1.Lease{Spec: coordinationv1.LeaseSpec{
		RenewTime: &metav1.MicroTime{Time: renewed}, LeaseDurationSeconds: new(int32(40)),
	}}
}

func TestAFreshReadKeepsTheProofOfSilenceOnlyForAnUnchangedLease(t *testing.T) {
	c := newCluster("100%", "a")
	c.kill("a")
	seen := c.facts("a").Kubelet
	same := c.Facts(c.nodes["a"], &tracker.Leases{Kubelet: lease(seen.Renewed)}, c.now)
	expect.Equal(t, "unchanged", same.Heartbeats, fence.Heartbeats{Kubelet: seen})
	later := seen.Renewed.Add(time.Second)
	renewed := c.Facts(c.nodes["a"], &tracker.Leases{Kubelet: lease(later), Witness: lease(later)}, c.now)
	beat := fence.Beat{Renewed: later, Duration: 40 * time.Second, Heard: true}
	expect.Equal(t, "renewed", renewed.Heartbeats, fence.Heartbeats{Kubelet: beat, Witness: beat})
}

func TestTheMonitorsVerdictsBecomeBeats(t *testing.T) {
	listed := silence.Verdict{Lease: new(lease(epoch)), State: silence.Unknown, Silence: time.Second}
	alive := silence.Verdict{Lease: new(lease(epoch)), State: silence.Alive, Heard: 7}
	expect.Equal(t, "both", tracker.Observe(listed, alive), tracker.Observation{
		Kubelet: fence.Beat{Renewed: epoch, Duration: 40 * time.Second, Silence: time.Second, NeverHeard: true},
		Witness: fence.Beat{Renewed: epoch, Duration: 40 * time.Second, Heard: true}, WitnessHeard: 7,
		WitnessLease: alive.Lease,
	})
	expect.Equal(t, "none", tracker.Observe(silence.Verdict{}, silence.Verdict{}), tracker.Observation{})
}

func TestAKdumpNoticeCountsFromAnAddressThatTheNodeAloneHasAfterItsLastHeartbeat(t *testing.T) {
	c := newCluster("100%", "a", "b")
	claim := func(node string, addresses ...string) {
		c.edit(node, func(n *corev1.Node) {
			n.Status.Addresses = nil
			for _, address := range addresses {
				n.Status.Addresses = append(n.Status.Addresses, corev1.NodeAddress{Address: address})
			}
		})
	}
	notify := func(senders ...string) {
		for _, sender := range senders {
			c.KdumpNotice(netip.MustParseAddr(sender), c.now)
		}
	}
	claim("b", "192.0.2.9")
	claim("a", "a.example", "192.0.2.1", "::ffff:192.0.2.1", "192.0.2.9")
	expect.Equal(t, "without a listener", c.facts("a").Kdump, fence.Kdump{})
	c.ListenForKdump(c.now)
	notify("192.0.2.1")
	c.kill("a")
	own := []string{"192.0.2.1"}
	expect.Equal(t, "as old as the heartbeat", c.facts("a").Kdump, fence.Kdump{Listening: overdue, Addresses: own})

	c.TakeNews()
	notify("192.0.2.1", "192.0.2.2")
	expect.Equal(t, "news", c.TakeNews().Nodes, sets.New("a"))
	notify("192.0.2.9")
	claim("a", "192.0.2.1", "192.0.2.2", "192.0.2.9")
	expect.Equal(t, "later", c.facts("a").Kdump, fence.Kdump{Listening: overdue, Addresses: own, Senders: own})

	c.RemoveNode("b", c.now)
	expect.Equal(t, "no longer shared", c.facts("a").Kdump.Senders, []string{"192.0.2.1", "192.0.2.9"})
	claim("a")
	claim("a", "192.0.2.1")
	expect.Equal(t, "given up and claimed again", c.facts("a").Kdump.Senders, nil)

	var many []string
	for i := range 40 {
		many = append(many, fmt.Sprint("192.0.2.", i))
	}
	c.revive("a")
	claim("a", many...)
	expect.Equal(t, "addresses", c.facts("a").Kdump.Addresses, many[:32])
}
