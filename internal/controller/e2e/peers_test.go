package e2e_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/retry"

	"github.com/tenure/tenure/api/v1alpha1"
	"github.com/tenure/tenure/internal/fencing/fence"
	"github.com/tenure/tenure/internal/test/expect"
	"github.com/tenure/tenure/internal/test/lab/installation"
	"github.com/tenure/tenure/internal/test/lab/labtest"
	"github.com/tenure/tenure/internal/test/lab/lan"
)

// Cells are made of all the witnesses in a cluster, so these scenarios take turns in their own.
func TestPeers(t *testing.T) {
	r := private(t)
	expect.Must(r.StartController(t.Context(), nil, steadily("--max-unhealthy=100%")...))(t)

	t.Run("a lost node is fenced while no heartbeat is late", func(t *testing.T) {
		// No kubelet misses a renewal within the test's patience, so only the peers can show a death.
		machine := installation.RealMachine()
		machine.LeaseDuration, machine.BootTime = 2*time.Hour, time.Second
		s := sceneIn(t, r, 4, machine)
		s.Policy.Spec.WitnessSilentFor, s.Policy.Spec.SilentFor = duration(time.Hour), duration(time.Hour)
		s.startWithPeers()
		s.onlyTheControllerChoosesCells()
		s.witnessLeaseHasNoFieldManagers()
		s.powerLossIsFoundOff()
		s.freezeIsFencedAfterLostFor()
	})

	t.Run("a node that is cut off is spared until its peers cannot hear it", func(t *testing.T) {
		machine := quickMachine()
		machine.Peers, machine.WitnessInterval = true, 2*time.Second
		s := sceneIn(t, r, 3, machine)
		s.Policy.Spec.OnCutOff = v1alpha1.OnCutOffSpare
		s.startWithPeers()
		s.victim.CutOff(true)
		s.awaitBrake(s.victim, fence.BrakeCutOff)
		s.awaitOutput("status", "Cut off from the API server, but heard by their peers: "+s.victim.Name)
		s.nothingSwitched()

		for _, m := range s.Machines {
			m.Impair(func(f *lan.Faults) { f.BlocksUDP = true })
		}
		s.awaitMove()
		expect.Equal(t, "power cuts", s.powerCuts(), []int{1, 0, 0})
		s.awaitOutput("doctor", "its peers get no UDP packets from its witness", "(NoPeers)", "Allow UDP")
	})
}

func (s *scene) startWithPeers() {
	s.t.Helper()
	s.start()
	expect.Check(s.t, s.AwaitPeers(labtest.Context(s.t)))
}

// awaitOutput is for a command that reads a status, which the controller writes a moment after the fact.
func (s *scene) awaitOutput(command string, parts ...string) {
	s.t.Helper()
	var output string
	labtest.Eventually(s.t, command+" says "+parts[0], func() bool {
		time.Sleep(300 * time.Millisecond)
		output, _ = s.run(s.user, command)
		return strings.Contains(output, parts[0])
	})
	expect.Contains(s.t, output, parts...)
}

func (s *scene) onlyTheControllerChoosesCells() {
	witness := kubernetes.NewForConfigOrDie(expect.Must(s.victim.LoginAsWitness(s.t.Context()))(s.t))
	leases := witness.CoordinationV1().Leases(fence.WitnessNamespace)
	for _, cell := range []map[string]string{{"tenure.dev/cell": "{}"}, nil} {
		err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
			lease := expect.Must(leases.Get(s.t.Context(), s.victim.Name, metav1.GetOptions{}))(s.t)
			lease.Annotations = cell
			_, err := leases.Update(s.t.Context(), lease, metav1.UpdateOptions{})
			return err
		})
		expect.Contains(s.t, fmt.Sprint(err), "only the controller may choose")
	}
}

func (s *scene) witnessLeaseHasNoFieldManagers() {
	leases := s.rig.Client.CoordinationV1().Leases(fence.WitnessNamespace)
	lease := expect.Must(leases.Get(s.t.Context(), s.victim.Name, metav1.GetOptions{}))(s.t)
	expect.Equal(s.t, "the field managers of a witness's Lease", lease.ManagedFields, nil)
}

func (s *scene) powerLossIsFoundOff() {
	died := time.Now()
	s.victim.SetPower(false)
	record := s.awaitPhase(v1alpha1.PhaseOff)
	expect.Contains(s.t, record.Status.Evidence, "its peers have lost the node (last heard by "+s.Name, "reads off")
	s.awaitOutput("status", "Lost, and heard by neither their peers nor the API server: "+s.victim.Name)
	s.awaitMove()
	s.nothingSwitched()
	expect.Check(s.t, s.AwaitRecovery(labtest.Context(s.t), s.victim, died))
}

func (s *scene) freezeIsFencedAfterLostFor() {
	s.Policy.Spec.LostFor = duration(5 * time.Second)
	expect.Check(s.t, s.UpdatePolicy(s.t.Context()))
	expect.Check(s.t, s.AwaitPeers(labtest.Context(s.t)))
	s.victim = s.Machine(s.db.Pod().Spec.NodeName)
	s.victim.Freeze()
	s.awaitMove()
	expect.Contains(s.t, s.awaitStep("Released").Status.Evidence, "the policy's lostFor is 5s")
	expect.Equal(s.t, "power cuts", s.victim.PowerCuts(), 1)
}
