package e2e_test

import (
	"fmt"
	"slices"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenure/tenure/api/v1alpha1"
	"github.com/tenure/tenure/internal/fencing/fence"
	"github.com/tenure/tenure/internal/test/expect"
	"github.com/tenure/tenure/internal/test/lab/bmc"
	"github.com/tenure/tenure/internal/test/lab/fakenodes"
	"github.com/tenure/tenure/internal/test/lab/labtest"
)

func (s *scene) witnessPods() []corev1.Pod {
	return expect.Must(
		s.rig.Client.CoreV1().Pods(fence.WitnessNamespace).
			List(s.t.Context(), metav1.ListOptions{FieldSelector: "spec.nodeName=" + s.victim.Name}),
	)(s.t).Items
}

func (s *scene) scaleDatabase(replicas int32) {
	sets := s.rig.Client.AppsV1().StatefulSets(s.db.Namespace)
	expect.Must(
		sets.Patch(
			s.t.Context(), fakenodes.DatabaseName, types.MergePatchType,
			fmt.Appendf(nil, `{"spec":{"replicas":%d}}`, replicas), metav1.PatchOptions{},
		),
	)(s.t)
	labtest.Eventually(s.t, "the set has scaled", func() bool {
		time.Sleep(300 * time.Millisecond)
		status := expect.Must(sets.Get(s.t.Context(), fakenodes.DatabaseName, metav1.GetOptions{}))(s.t).Status
		return status.Replicas == replicas && status.ReadyReplicas == replicas
	})
}

func TestADeadNodesDatabaseMoves(t *testing.T) {
	sideBySide(t)
	for name, prepare := range map[string]func(*scene){
		"built-in Redfish": func(*scene) {},
		"fence_ipmilan": func(s *scene) {
			labtest.NeedsPrograms(s.t, bmc.IPMIPrograms()...)
			expect.Check(s.t, s.UseIPMI("fence_ipmilan"))
		},
		"fence_redfish": func(s *scene) {
			labtest.NeedsPrograms(s.t, "/usr/sbin/fence_redfish")
			s.Device.Spec.Agent, s.Device.Spec.CABundle = "fence_redfish", ""
			s.Device.Spec.Parameters = map[string]v1alpha1.Parameter{"ssl_insecure": "1"}
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, 2)
			s.Policy.Spec.Attempts.Timeout = duration(time.Minute)
			prepare(s)
			s.start()
			witnessPods := s.witnessPods()

			// Cut off, it would go on writing if its power were not really cut.
			s.victim.CutOff(true)
			s.awaitMove()
			replacement := s.db.Pod().UID
			s.victim.CutOff(false)
			record := s.awaitPhase(v1alpha1.PhaseRecovered)

			// These hold a fence for a while if a busy machine has stalled the controller's watch.
			afterAStall := func(step string) bool {
				return slices.Contains([]string{fence.BrakeBlind, fence.BrakeNoEvidence, fence.BrakeStall}, step)
			}
			expect.Equal(
				t,
				"steps",
				slices.DeleteFunc(steps(record), afterAStall),
				[]string{
					"Requested",
					"Tainted",
					"SwitchingOff",
					"Fenced",
					"Releasing",
					"PodsDeleted",
					"Released",
					"Departed",
					"SwitchingOn",
					"PoweredOn",
					"Recovered",
				},
			)
			expect.Contains(t, record.Status.Evidence, "the witness for")
			expect.Equal(t, "power cuts", []int{s.victim.PowerCuts(), s.Machines[1].PowerCuts()}, []int{1, 0})
			expect.Equal(t, "marks", fence.MarksOf(s.node(s.victim)), fence.Marks{})
			expect.Equal(t, "the DaemonSet's pod", s.witnessPods()[0].UID, witnessPods[0].UID)
			s.awaitEvent(s.victim.Name, "Fenced")
			expect.Equal(t, "the record's managedFields", record.ManagedFields, nil)

			s.scaleDatabase(2)
			s.scaleDatabase(1)
			expect.Equal(t, "the replacement", s.db.Pod().UID, replacement)
			s.tenure(0, "fence history "+s.victim.Name, "Recovered", "confirmed off by a status read of "+s.Name)
		})
	}
}

func TestAfterAWitnessHasLeftCleanlyTheKubeletGetsItsFullTime(t *testing.T) {
	r, machine := sideBySide(t), quickMachine()
	machine.WitnessInterval = 0
	s := sceneIn(t, r, 2, machine)
	s.start()
	witness := s.startRealWitness()
	witness.Signal(syscall.SIGTERM)
	expect.Equal(t, "exit code", expect.Must(witness.Wait(labtest.Context(t)))(t), 0)

	s.victim.Hang()
	leases := r.Client.CoordinationV1().Leases(corev1.NamespaceNodeLease)
	renewed := expect.Must(leases.Get(t.Context(), s.victim.Name, metav1.GetOptions{}))(t).Spec.RenewTime
	record := s.awaitStep("Released")
	expect.Equal(t, "it waited", fence.Began(record).Sub(renewed.Time) >= silentFor, true)
	s.awaitMove()
}

func TestPowerReturnsOnlyWhenThePodsAndAttachmentsAreGone(t *testing.T) {
	s := newScene(t, 2)
	s.Policy.Spec.ReleaseTimeout = duration(2 * time.Second)
	s.start()
	// A slow driver keeps the attachment.
	attachments := s.rig.Client.StorageV1().VolumeAttachments()
	setFinalizers := func(finalizers string) {
		for _, a := range expect.Must(attachments.List(t.Context(), metav1.ListOptions{}))(t).Items {
			if a.Spec.NodeName == s.victim.Name {
				expect.Must(
					attachments.Patch(
						t.Context(), a.Name, types.MergePatchType, []byte(`{"metadata":{"finalizers":`+finalizers+`}}`),
						metav1.PatchOptions{},
					),
				)(t)
			}
		}
	}
	setFinalizers(`["example.com/slow"]`)

	s.victim.Hang()
	expect.Contains(t, s.awaitStep("VolumesAttached").Status.Message, s.db.Namespace+"-data-db-0")
	expect.Equal(t, "power", s.victim.Power(), false)
	setFinalizers("null")
	s.awaitPhase(v1alpha1.PhaseRecovered)
	s.awaitMove()
}

func TestAFinalizerIsNamedAndNeverStripped(t *testing.T) {
	s := newScene(t, 2)
	s.Policy.Spec.ReleaseTimeout = duration(3 * time.Second)
	s.start()
	pods := s.rig.Client.CoreV1().Pods(s.db.Namespace)
	expect.Must(pods.Create(t.Context(), &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "guarded", Finalizers: []string{"example.com/keep"}},
		Spec:       corev1.PodSpec{NodeName: s.victim.Name, Containers: []corev1.Container{{Name: "a", Image: "a"}}},
	}, metav1.CreateOptions{}))(t)
	s.patchNode(
		s.victim,
		`{"metadata":{"annotations":{"karpenter.sh/do-not-disrupt":"true"}},"spec":{"taints":[{"key":"theirs","effect":"PreferNoSchedule"}]}}`,
	)

	s.victim.Hang()
	s.awaitStep("PodsStuck")
	expect.Equal(
		t, "the guard", s.node(s.victim).Annotations["cluster-autoscaler.kubernetes.io/scale-down-disabled"], "true",
	)
	s.tenure(
		0, "fence history "+s.awaitPhase(v1alpha1.PhaseRecovered).Name,
		s.db.Namespace+"/guarded (finalizer example.com/keep)",
	)
	expect.Equal(
		t, "finalizers", expect.Must(pods.Get(t.Context(), "guarded", metav1.GetOptions{}))(t).Finalizers,
		[]string{"example.com/keep"},
	)
	node := s.node(s.victim)
	expect.Equal(
		t, "taints", node.Spec.Taints, []corev1.Taint{{Key: "theirs", Effect: corev1.TaintEffectPreferNoSchedule}},
	)
	expect.Equal(
		t,
		"annotations",
		[]string{
			node.Annotations["karpenter.sh/do-not-disrupt"],
			node.Annotations["cluster-autoscaler.kubernetes.io/scale-down-disabled"],
		},
		[]string{"true", ""},
	)
}

func TestANodeThatLostPowerIsReleasedAndStaysOffUntilAskedFor(t *testing.T) {
	s := newScene(t, 2)
	s.Policy.Spec.WitnessSilentFor, s.Policy.Spec.SilentFor = duration(time.Hour), duration(time.Hour)
	s.start()
	s.victim.SetPower(false)
	record := s.awaitPhase(v1alpha1.PhaseOff)
	expect.Equal(t, "method", record.Status.Fence.Method, v1alpha1.FenceFoundOff)
	s.awaitMove()
	s.nothingSwitched()
	s.tenure(0, "status", "Fences", record.Name, "Tenure did not switch it off")
	s.tenure(1, "fence node --yes "+s.victim.Name, "has gone past this step")

	s.tenure(0, "fence recover --yes "+s.victim.Name, "is restored")
	s.awaitPhase(v1alpha1.PhaseRecovered)
	s.tenure(1, "fence recover --yes "+s.victim.Name, "no open record")
}

func TestAFenceByHandOfALiveNode(t *testing.T) {
	s := newScene(t, 2)
	s.Policy.Spec.AfterRelease = v1alpha1.AfterReleaseStayOff
	s.start()
	s.tenure(0, "fence check "+s.Name, "2 of 2", "On")
	s.tenure(1, "fence node "+s.victim.Name, "Deletes: 1 pod "+s.db.Namespace+"/db-0", "give --yes")
	s.tenure(1, "fence node --yes nowhere", `there is no node "nowhere"`)
	s.nothingSwitched()

	s.tenure(
		0, "fence node --yes --reason drill "+s.victim.Name, "requested by admin: drill",
		"is fenced, and its work is released",
	)
	s.awaitMove()
	s.awaitPhase(v1alpha1.PhaseOff)
	s.victim.SetPower(true)
	s.awaitPhase(v1alpha1.PhaseRecovered)
	expect.Equal(t, "commands", s.BMCs[0].Commands(), []string{"ForceOff"})
}
