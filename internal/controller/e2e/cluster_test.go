package e2e_test

import (
	"fmt"
	"slices"
	"syscall"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenure/tenure/api/v1alpha1"
	"github.com/tenure/tenure/internal/fencing/fence"
	"github.com/tenure/tenure/internal/test/expect"
	"github.com/tenure/tenure/internal/test/lab/bmc"
	"github.com/tenure/tenure/internal/test/lab/fakenodes"
	"github.com/tenure/tenure/internal/test/lab/fleet"
	"github.com/tenure/tenure/internal/test/lab/installation"
	"github.com/tenure/tenure/internal/test/lab/labtest"
)

// These scenarios disturb the controllers or the whole cluster, so each group has its own.

func TestWholeClusterFaults(t *testing.T) {
	r := private(t)
	t.Run("nothing is in force yet", func(t *testing.T) {
		s := sceneIn(t, r, 1, quickMachine())
		expect.Check(
			t,
			r.Client.AdmissionregistrationV1().ValidatingAdmissionPolicyBindings().Delete(
				t.Context(), "tenure-evacuation", metav1.DeleteOptions{},
			),
		)
		s.tenure(4, "doctor", "none is leading", "an Evacuation moves nothing", "no policy protects "+s.victim.Name)
		s.tenure(1, "fence node --yes "+s.victim.Name, "found no controller")
	})
	flags := append(fleet.Expiring().Flags(), "--keep-records=1")
	for range 2 {
		expect.Must(r.StartController(t.Context(), nil, flags...))(t)
	}

	t.Run("the API freezes for a minute", func(t *testing.T) {
		s := sceneIn(t, r, 3, realMachine())
		s.Policy.Spec.SilentFor, s.Policy.Spec.WitnessSilentFor = nil, nil
		s.Policy.Spec.UnhealthyConditions = []v1alpha1.UnhealthyCondition{
			{Type: fakenodes.Deadlock, Status: metav1.ConditionTrue, For: *duration(time.Minute)},
		}
		s.giveEachAPod()
		expect.Check(t, s.Protect(labtest.Context(t)))
		// The condition outlasts its time during the freeze, where nobody can see that.
		s.victim.ReportDeadlock(true)
		labtest.Eventually(
			t, "the condition is reported", func() bool { return len(s.node(s.victim).Status.Conditions) > 1 },
		)
		time.Sleep(2 * time.Second)
		r.APIServer().Signal(syscall.SIGSTOP)
		time.Sleep(time.Minute)
		r.APIServer().Signal(syscall.SIGCONT)
		time.Sleep(20 * time.Second)
		expect.Equal(t, "records", expect.Must(s.Records(t.Context()))(t), nil)
		// The kubelet clears the condition only with its next report. Until then its node is suspect, and holds the others.
		s.victim.ReportDeadlock(false)
		expect.Check(t, s.AwaitProtection(labtest.Context(t)))

		// Both processes are still there, and one of them works again.
		expect.Equal(
			t, "a controller exited", slices.ContainsFunc(r.Controllers(), (*installation.Controller).Exited), false,
		)
		s.tenure(0, "fence check", "3 of 3")
	})

	t.Run("the controllers' open connections freeze", func(t *testing.T) {
		s := sceneIn(t, r, 2, quickMachine())
		s.Policy.Spec.AfterRelease = v1alpha1.AfterReleaseStayOff
		s.start()
		s.patchNode(s.victim, `{"metadata":{"labels":{"tenure.dev/fence":"false"}}}`)
		s.awaitUnprotected(s.victim, "tenure.dev/fence")
		for _, c := range r.Controllers() {
			c.Network.FreezeOpen()
		}
		// This makes the fence depend on a watch, as well as on requests.
		s.patchNode(s.victim, `{"metadata":{"labels":{"tenure.dev/fence":null}}}`)
		s.victim.Hang()
		s.awaitMove()
	})

	t.Run("every node has its own policy and half go silent", func(t *testing.T) {
		s := sceneIn(t, r, 6, quickMachine())
		s.giveEachAPod()
		expect.Check(t, s.Protect(labtest.Context(t)))
		expect.Check(t, r.Tenure.Delete(t.Context(), s.Policy))
		for _, m := range s.Machines {
			own := &v1alpha1.FencePolicy{ObjectMeta: metav1.ObjectMeta{Name: m.Name}, Spec: s.Policy.Spec}
			own.Spec.NodeSelector = metav1.LabelSelector{
				MatchLabels: map[string]string{"kubernetes.io/hostname": m.Name},
			}
			expect.Check(t, r.Tenure.Create(t.Context(), own))
		}
		for _, m := range s.Machines[:3] {
			m.CutOff(true)
		}
		for _, m := range s.Machines[:3] {
			expect.Contains(t, s.awaitBrake(m, fence.BrakeStorm).Status.Message, "nodes of the cluster")
		}
		s.tenure(0, "fence pause", "paused for all nodes")
		s.awaitBrake(s.victim, fence.BrakePaused)
		s.tenure(
			4, "doctor", "(OpenFence)", "an uninstall would strand", "(UnsafeTiming)",
			"fencing is paused for all nodes",
		)
		s.tenure(0, "status", "Paused: fencing is paused for all nodes")
		for _, m := range s.Machines[:3] {
			m.CutOff(false)
		}
		labtest.Eventually(t, "the closed records are pruned", func() bool {
			time.Sleep(300 * time.Millisecond)
			records := expect.Must(s.Records(t.Context()))(t)
			return len(records) == 1 && fence.Closed(records[0])
		})
		s.tenure(0, "fence pause --end", "not paused")
		s.nothingSwitched()
	})
}

func TestControllerFaults(t *testing.T) {
	r := private(t)

	t.Run("the leader is killed at each step", func(t *testing.T) {
		s, killer := sceneIn(t, r, 2, quickMachine()), newAssassin(t, r)
		s.start()
		s.BMCs[0].Misbehave(
			func(q *bmc.Quirks) { q.OnCommand = func(on bool) { killer.strikeLeader(fmt.Sprint("command ", on)) } },
		)
		deaths := killer.hunt(s, s.cutOffTheVictim, "step Recovered", nil)
		expect.Contains(
			t, deaths, "create", "step SwitchingOff", "command false", "step Fenced", "delete", "step Released",
			"command true",
		)
		s.awaitPhase(v1alpha1.PhaseRecovered)
		s.awaitMove()
		expect.Equal(t, "commands", s.BMCs[0].Commands(), []string{"ForceOff", "On"})
		expect.Equal(t, "records", len(expect.Must(s.Records(t.Context()))(t)), 1)
	})

	t.Run("the leader's own node dies, one of three in the control plane", func(t *testing.T) {
		s := sceneIn(t, r, 3, quickMachine())
		for _, m := range s.Machines {
			s.patchNode(m, `{"metadata":{"labels":{"node-role.kubernetes.io/control-plane":""}}}`)
		}
		s.Policy.Spec.AfterRelease = v1alpha1.AfterReleaseStayOff
		s.giveEachAPod()
		expect.Must(r.StartController(t.Context(), nil, mortalFlags...))(t)
		s.start()
		expect.Must(r.Leader(t.Context()))(t).Kill()
		s.victim.Hang()
		s.awaitMove()
		expect.Equal(
			t, "power cuts", []int{s.victim.PowerCuts(), s.Machines[1].PowerCuts(), s.Machines[2].PowerCuts()},
			[]int{1, 0, 0},
		)
	})
}

func TestTheLeaderIsKilledWhileAJobRuns(t *testing.T) {
	r := private(t)
	killer := newAssassin(t, r)

	t.Run("the next leader picks up a Job's result", func(t *testing.T) {
		s := sceneIn(t, r, 2, quickMachine())
		s.useJobs(nil)
		s.Policy.Spec.AfterRelease = v1alpha1.AfterReleaseStayOff
		s.start()
		killer.hunt(s, s.cutOffTheVictim, "create a Job", []string{})
		attempts := s.awaitPhase(v1alpha1.PhaseOff).Status.Attempts
		expect.Equal(t, "attempts", []any{len(attempts), attempts[0].Result}, []any{1, v1alpha1.AttemptConfirmed})
		expect.Equal(t, "commands", s.BMCs[0].Commands(), []string{"ForceOff"})
	})

	t.Run("a Job starts late, with no controller left to end its attempt", func(t *testing.T) {
		s := sceneIn(t, r, 2, quickMachine())
		j := s.useJobs(nil)
		s.Policy.Spec.Attempts.Timeout = duration(15 * time.Second)
		s.start()
		release := j.hold(t)
		s.tenure(0, "fence node --yes --wait=false "+s.victim.Name)
		labtest.Receive(t, "the Job", j.held)
		s.Machines[1].CutOffKubelet(true)
		for _, c := range r.Controllers() {
			c.Kill()
		}
		time.Sleep(17 * time.Second)
		release()
		expect.Contains(t, j.lastWords(t), "its attempt had timed out")
		s.nothingSwitched()
	})
}
