package e2e_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenure/tenure/api/v1alpha1"
	"github.com/tenure/tenure/internal/fencing/fence"
	"github.com/tenure/tenure/internal/kube"
	"github.com/tenure/tenure/internal/test/expect"
	"github.com/tenure/tenure/internal/test/lab/bmc"
	"github.com/tenure/tenure/internal/test/lab/fakenodes"
	"github.com/tenure/tenure/internal/test/lab/labtest"
)

// goOnCall makes the scene's commands run as someone who has only the chart's role tenure-oncall.
func (s *scene) goOnCall() *rest.Config {
	s.t.Helper()
	ctx := s.t.Context()
	namespace := expect.Must(s.rig.NewNamespace(ctx))(s.t)
	account := expect.Must(s.rig.NewAccount(ctx, namespace))(s.t)
	expect.Must(s.rig.Client.RbacV1().ClusterRoleBindings().Create(ctx, &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: namespace},
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: "tenure-oncall"},
		Subjects:   []rbacv1.Subject{{Kind: "ServiceAccount", Namespace: namespace, Name: account.Name}},
	}, metav1.CreateOptions{}))(s.t)
	s.user = account.Config
	labtest.Eventually(s.t, "the role is in force", func() bool {
		_, code := s.run(s.user, "fence history")
		return code == 0 || code == 3
	})
	return s.user
}

func (s *scene) awaitMetric(series string) {
	s.t.Helper()
	labtest.Eventually(s.t, series+" is served", func() bool {
		time.Sleep(500 * time.Millisecond)
		return expect.Must(s.rig.Controllers()[0].Metric(s.t.Context(), series))(s.t) > 0
	})
}

func TestWhoeverIsOnCallRetriesAfterTheBMCHasComeBack(t *testing.T) {
	s := newScene(t, 2)
	s.Policy.Spec.Attempts.Limit = 1
	s.start()
	onCall := expect.Must(kube.NewTenureClient(s.goOnCall()))(t)
	s.tenure(0, "fence check "+s.Name, "2 of 2")
	var checked v1alpha1.FencePolicy
	expect.Check(t, onCall.Get(t.Context(), client.ObjectKeyFromObject(s.Policy), &checked))
	expect.Equal(t, "the policy names the check", checked.Status.ObservedChecks[s.Device.Name] != "", true)
	redirect := client.RawPatch(types.MergePatchType, []byte(`{"spec":{"parameters":{"ip":"127.0.0.2"}}}`))
	expect.Contains(t, fmt.Sprint(onCall.Patch(t.Context(), s.Device.DeepCopy(), redirect)), "may check a device")
	s.tenure(1, "fence retry --yes "+s.victim.Name, "nothing to retry")

	s.tenure(0, "fence pause --reason cabling "+s.victim.Name)
	s.awaitUnprotected(s.victim, "cabling")
	s.tenure(1, "fence check "+s.Name, "1 of 2", "its fence would be held", "cabling")
	s.tenure(0, "fence pause --end "+s.victim.Name)

	s.BMCs[0].Misbehave(func(q *bmc.Quirks) { q.Unreachable = true })
	s.victim.Hang()
	s.awaitBrake(s.victim, fence.BrakeNeedsAPerson)
	s.awaitMetric(`tenure_fence_node_needs_attention{node="` + s.victim.Name + `",reason="NotFenced"}`)
	s.awaitMetric(`tenure_fence_node_held{brake="AwaitingConfirmation",node="` + s.victim.Name +
		`",trigger="Silence",work="Stateful"}`)
	s.tenure(1, "fence retry --yes "+s.victim.Name, "tenure fence retry "+s.victim.Name)

	s.BMCs[0].Misbehave(func(q *bmc.Quirks) { q.Unreachable = false })
	s.patch(s.Policy, `{"spec":{"attempts":{"timeout":"1m"}}}`)
	s.tenure(0, "fence retry --yes "+s.victim.Name, "its work is released")
	s.tenure(0, "fence history "+s.victim.Name, "RetryRequested",
		"Released pods: "+s.db.Namespace+"/"+fakenodes.DatabasePod, "Released volume claims: "+s.db.Namespace+"/")
	s.awaitMove()
}

func TestWhoeverIsOnCallFreesTheWorkOfManyDeadNodes(t *testing.T) {
	s := newScene(t, 4)
	s.Policy.Spec.Attempts.Timeout = duration(time.Minute)
	s.giveEachAPod()
	s.start()
	s.goOnCall()
	s.patch(s.Policy, `{"spec":{"maxUnhealthy":0}}`)
	for _, m := range s.Machines[:3] {
		m.Hang()
	}
	for _, m := range s.Machines[:3] {
		s.awaitBrake(m, fence.BrakeStorm)
	}
	s.tenure(0, "fence node --force --yes "+s.victim.Name, "Force:", "its work is released")
	expect.Equal(t, "power cuts", s.powerCuts(), []int{1, 0, 0, 0})

	second, third := s.Machines[1].Name, s.Machines[2].Name
	s.tenure(1, "fence confirm --yes "+second+" "+third+"-misspelt", "there is no node")
	expect.Equal(t, "confirmed by", s.awaitBrake(s.Machines[1], fence.BrakeStorm).Spec.ConfirmedOffBy, "")
	s.tenure(0, "fence confirm --yes "+second+" "+third, second+" counts as off", third+" counts as off")
}

func TestADeadNodeThatNoPolicyCoversIsNamed(t *testing.T) {
	s := newScene(t, 1)
	s.goOnCall()
	s.victim.Hang()
	s.awaitMetric(`tenure_fence_node_dead_and_uncovered{node="` + s.victim.Name + `"}`)
	// Other scenes add findings of their own, so only the output is judged.
	for command, want := range map[string]string{
		"doctor -A": "Node " + s.victim.Name + ": it seems dead", "status -A": "Dead, and in no policy",
	} {
		labtest.Eventually(t, command+" names the node", func() bool {
			output, _ := s.run(s.user, command)
			return strings.Contains(output, want)
		})
	}
}

func TestAnEvacuationLeavesEventsWithItsReason(t *testing.T) {
	s := newScene(t, 2)
	s.goOnCall()
	s.tenure(0, "evacuate --yes --reason flooding --node "+s.victim.Name)
	var list v1alpha1.EvacuationList
	expect.Check(t, s.rig.Tenure.List(t.Context(), &list))
	own := list.Items[slices.IndexFunc(list.Items, func(e v1alpha1.Evacuation) bool { return e.Spec.Reason == "flooding" })]
	expect.Contains(t, own.Spec.RequestedBy, "system:serviceaccount:")
	s.tenure(0, "evacuate --end --node "+s.victim.Name)
	expect.Equal(t, "events", s.eventReasons(own.Name), []string{"Evacuating", "EvacuationEnded"})
}
