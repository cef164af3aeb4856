package tracker_test

import (
	"fmt"
	"math"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tenure/tenure/api/v1alpha1"
	"github.com/tenure/tenure/internal/fencing/fence"
	"github.com/tenure/tenure/internal/test/expect"
)

func TestAStormIsOneSuspectMoreThanAPolicyAllows(t *testing.T) {
	c := newCluster("100%", "a pool=p", "b pool=p", "c pool=p", "d pool=p", "e pool=p", "other pool=q")
	c.policy("p", "30%") // It rounds up to two.
	c.policy("q", "1")
	c.kill("a")
	expect.Equal(t, "a live node, with room for it", c.health("c").Storm, "")
	c.kill("b")
	expect.Equal(
		t,
		"a suspect, at the limit",
		c.health("a"),
		fence.ClusterHealth{Calm: math.MaxInt64, StormUnseen: true},
	)
	const storm = "more than 2 of the 5 nodes of the policy p are suspect, which points to the network"
	expect.Equal(t, "a live node, whose fence would pass the limit", c.health("c").Storm, storm)
	expect.Equal(t, "the policy, at the limit", c.Storm("p"), "")

	c.TakeNews()
	c.kill("c")
	expect.Equal(t, "past the limit", c.health("a"), fence.ClusterHealth{Storm: storm, StormUnseen: true})
	expect.Equal(t, "the policies", []string{c.Storm("p"), c.Storm("q"), c.Storm("none")}, []string{storm, "", ""})
	expect.Equal(t, "another policy's node", c.health("other").Storm, "")
	expect.Equal(t, "suspects", c.Suspects(), 3)
	news := c.TakeNews()
	expect.Equal(t, "news", []any{news.Brakes, news.Policies}, []any{true, sets.New("p")})

	c.kill("d")
	news = c.TakeNews()
	expect.Equal(t, "news of one more suspect", []any{news.Brakes, len(news.Policies)}, []any{false, 0})

	c.revive("d")
	c.revive("c")
	news = c.TakeNews()
	expect.Equal(t, "news of the end", []any{news.Brakes, news.Policies}, []any{true, sets.New("p")})
	c.pass(3 * time.Second)
	expect.Equal(t, "after the storm", c.health("a"), fence.ClusterHealth{Calm: 3 * time.Second, StormUnseen: true})
}

func TestAfterBlindnessThereIsNoCalmUntilAStormIsRuledOut(t *testing.T) {
	c := newCluster("1", "a", "b", "c")
	c.dead["a"], c.dead["b"], c.seesSince = true, true, 0
	c.pass(time.Minute)
	c.seesSince = c.now
	c.pass(5 * time.Second)
	expect.Equal(t, "with two nodes unheard", []any{c.health("a").Calm, c.Suspects()}, []any{time.Duration(0), 0})
	c.TakeNews()
	c.revive("b")
	expect.Equal(t, "news of the calm", c.TakeNews().Brakes, true)
	c.pass(3 * time.Second)
	expect.Equal(t, "with one node unheard", c.health("a"), fence.ClusterHealth{Calm: 3 * time.Second})
}

func TestAStallIsTimedAndRestartsNoSilence(t *testing.T) {
	c := newCluster("1", "a", "b", "c")
	c.kill("a")
	c.TakeNews()
	c.Reconnected(c.now)
	expect.Equal(t, "the open records need a step", c.TakeNews().Brakes, true)
	c.pass(3 * time.Second)
	expect.Equal(t, "since the stall", c.health("a").SinceStall, new(3*time.Second))
	expect.Equal(t, "silence", c.facts("a").Kubelet.Silence >= overdue+3*time.Second, true)
}

func TestTheLimitOnAllNodesHoldsAcrossPolicies(t *testing.T) {
	c := newCluster("1", "a pool=p", "b pool=q", "c")
	c.policy("p", "100%")
	c.policy("q", "0")
	c.kill("a", "b")
	expect.Contains(t, c.health("a").Storm, "more than 1 of the 3 nodes of the cluster")
	expect.Contains(t, c.Storm("q"), "more than 0 of the 1 nodes of the policy q")
	c.RemoveNode("b", c.now)
	c.RemoveNode("never there", c.now)
	expect.Equal(t, "after a suspect's deletion", []any{c.health("a").Storm, c.Suspects()}, []any{"", 1})
	expect.Contains(t, c.health("b").Storm, "not been counted")
	expect.Equal(t, "suspects of no nodes", newCluster("1").Suspects(), 0)
}

func TestANewLimitOrLabelCountsAtOnce(t *testing.T) {
	c := newCluster("100%", "a pool=p", "b pool=p", "c pool=p")
	c.policy("p", "2")
	c.kill("a", "b")
	c.policy("p", "1")
	expect.Contains(t, c.health("a").Storm, "more than 1 of the 3")
	c.edit("b", func(n *corev1.Node) { n.Labels = nil })
	expect.Equal(t, "storm", c.health("a").Storm, "")
	c.pass(time.Second)
	c.policy("p", "1")
	expect.Equal(t, "calm, which an unchanged policy does not restart", c.health("a").Calm, time.Second)
	c.policy("p", "many")
	expect.Contains(t, c.health("a").Storm, "more than 0 of the 2")
	c.RemovePolicy("p", c.now)
	expect.Equal(t, "without the policy", []any{c.health("a").Storm, len(c.facts("a").Policies)}, []any{"", 0})
}

func TestAFailureDomainNeedsOneNodeThatIsNeitherSuspectNorOff(t *testing.T) {
	byRack := func(spec *v1alpha1.FencePolicySpec) { spec.FailureDomain = "rack" }
	c := newCluster("100%", "a pool=p rack=1", "b rack=1", "c pool=q rack=1", "alone pool=p rack=2", "bare pool=p")
	c.policy("p", "100%", byRack)
	c.policy("twin", "100%", byRack)
	c.policy("q", "100%")
	c.kill("a", "b", "alone", "bare")
	for _, node := range []string{"a", "alone", "bare"} {
		expect.Equal(t, node, c.health(node).Storm, "")
	}
	c.kill("c")
	c.record("b-1", offBy(v1alpha1.FenceFoundOff))
	expect.Contains(t, c.health("a").Storm, "more than 2 of the 3 nodes of the failure domain rack=1")
	expect.Equal(t, "a node whose policy has no domain", c.health("c").Storm, "")
	c.revive("b")
	c.RemoveRecord(c.RecordsOf("b")[0], c.now)
	expect.Equal(t, "with one node back", c.health("a").Storm, "")
}

func TestANodeThatIsOffIsNoSuspectButHalfMayNotBeSwitchedOff(t *testing.T) {
	c := newCluster("1", "a pool=p", "b pool=p", "c pool=p", "d pool=p", "e")
	c.policy("p", "1")
	c.kill("a", "b", "c")
	c.record("a-1", offBy(v1alpha1.FenceSwitched))
	c.record("b-1", offBy(v1alpha1.FenceFoundOff))
	expect.Equal(t, "one off by Tenure", []string{c.health("c").Storm, c.health("c").HalfOff}, []string{"", ""})
	c.TakeNews()
	c.record("b-1", offBy(v1alpha1.FenceSwitched))
	expect.Contains(t, c.health("c").HalfOff, "half of the 4 nodes of the policy p")
	expect.Equal(t, "news", c.TakeNews().Brakes, true)
	expect.Equal(t, "one of the two itself", c.health("b").HalfOff, "")
	c.record("c-1", offBy(v1alpha1.FenceSwitched))
	expect.Equal(t, "a node of no policy", c.health("e").HalfOff, "")
	c.RemoveRecord(c.RecordsOf("c")[0], c.now)
	c.RemoveRecord(c.RecordsOf("b")[0], c.now)
	expect.Equal(t, "with one left", c.health("c").HalfOff, "")
}

func TestTheOtherLiveMembersMustBeAQuorum(t *testing.T) {
	for role, words := range map[string]string{"etcd": "is an etcd member", "control-plane": "is in the control plane"} {
		for _, want := range []struct {
			size, othersDead int
			held             bool
		}{{1, 0, true}, {2, 0, true}, {3, 0, false}, {3, 1, true}, {4, 0, false}, {4, 1, true}, {5, 1, false}, {5, 2, true}} {
			c := newCluster("100%", "worker1", "worker2")
			for i := range want.size {
				c.add(fmt.Sprint("m", i, " node-role.kubernetes.io/", role, "="))
				c.dead[fmt.Sprint("m", i)] = i > 0 && i <= want.othersDead
			}
			for _, itself := range [][]string{nil, {"m0"}} {
				c.kill(itself...)
				if expect.Equal(
					t, fmt.Sprint(role, want, itself), c.health("m0").NoQuorum != "", want.held,
				); want.held {
					expect.Contains(t, c.health("m0").NoQuorum, words, fmt.Sprint("quorum of its ", want.size))
				}
			}
			expect.Equal(t, "a worker", c.health("worker1").NoQuorum, "")
		}
	}
}

func TestAnOffCommandIsUnprovenUntilItsNodeIsSilent(t *testing.T) {
	c := newCluster("100%", "a", "b", "c")
	sent := v1alpha1.NodeFenceStatus{Phase: v1alpha1.PhaseFencing, Attempts: []v1alpha1.Attempt{
		{Action: v1alpha1.PowerOff, Outlets: []v1alpha1.Outlet{{Device: "bmc"}}, Started: metav1.NewMicroTime(epoch)},
	}}
	c.record("a-1", sent)
	c.record("b-1", sent)
	both := []fence.UnprovenCommand{{Node: "a", Device: "bmc"}, {Node: "b", Device: "bmc"}}
	expect.Equal(t, "commands", c.health("c").Unproven, both)
	c.TakeNews()
	c.pass(time.Second)
	expect.Equal(t, "news without a change", c.TakeNews().Brakes, false)
	c.kill("a")
	expect.Equal(t, "commands", c.health("c").Unproven, both[1:])
	expect.Equal(t, "news", c.TakeNews().Brakes, true)
	c.RemoveNode("b", c.now)
	expect.Equal(t, "commands", c.health("c").Unproven, nil)
}
