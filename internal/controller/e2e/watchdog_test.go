package e2e_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/retry"

	"github.com/tenure/tenure/api/v1alpha1"
	"github.com/tenure/tenure/internal/fencing/fence"
	"github.com/tenure/tenure/internal/fencing/watchdog"
	"github.com/tenure/tenure/internal/test/expect"
	"github.com/tenure/tenure/internal/test/lab/fakenodes"
	"github.com/tenure/tenure/internal/test/lab/installation"
	"github.com/tenure/tenure/internal/test/lab/labtest"
)

const root, helm = "../../..", "../../../bin/helm"

// Cells are made of all the feeders in a cluster, so this scenario has its own. `make test-nodes` has real devices.
func TestWatchdog(t *testing.T) {
	labtest.NeedsPrograms(t, helm)
	r := private(t)
	installFeeders(t, r)
	expect.Must(r.StartController(t.Context(), nil, steadily("--max-unhealthy=100%")...))(t)
	machine := quickMachine()
	machine.HasWatchdog = true
	s := sceneIn(t, r, 3, machine)
	s.Policy.Spec.Power, s.Policy.Spec.Watchdog = nil, &v1alpha1.Watchdog{}
	s.start()

	s.aFeederWritesOnlyItsOwnReport()
	s.aNodeThatIsCutOffHearsOfItsMarkAndIsReleased()
	s.theWatchdogIsDisarmedWhereNoFenceCouldUseIt()
	s.aTestLetsTheDeviceExpire()
	expect.Equal(t, "resets", s.powerCuts(), []int{2, 0, 0})
}

func installFeeders(t *testing.T, r *installation.Installation) {
	t.Helper()
	render := exec.CommandContext(t.Context(), helm, "template", "tenure", root+"/charts/tenure", "-n",
		fence.ControllerNamespace, "--set", "witness.watchdog.enabled=true", "--show-only", "templates/watchdog.yaml")
	file := r.NewFile("watchdog")
	expect.Check(t, os.WriteFile(file, expect.Must(render.Output())(t), 0o600))
	expect.Check(t, r.Install(t.Context(), expect.Must(filepath.Rel(expect.Must(filepath.Abs(root))(t), file))(t)))
}

func (s *scene) feederEntry(m *fakenodes.Machine) watchdog.Entry {
	leases := s.rig.Client.CoordinationV1().Leases(watchdog.Namespace)
	lease, err := leases.Get(s.t.Context(), m.Name, metav1.GetOptions{})
	if err != nil {
		return watchdog.Entry{}
	}
	return watchdog.ReadEntry(lease)
}

func (s *scene) awaitArmed(m *fakenodes.Machine, want bool) {
	s.t.Helper()
	labtest.Eventually(s.t, fmt.Sprintf("the watchdog of %s has armed=%v", m.Name, want), func() bool {
		armed, _ := m.Watchdog.Armed()
		return armed == want
	})
}

func (s *scene) aFeederWritesOnlyItsOwnReport() {
	leases := kubernetes.NewForConfigOrDie(s.victim.Watchdog.Login).CoordinationV1().Leases(watchdog.Namespace)
	for node, refusal := range map[string]string{
		s.victim.Name: "only the controller may choose a feeder's orders", s.Machines[1].Name: "a feeder may write only",
	} {
		err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
			lease := expect.Must(leases.Get(s.t.Context(), node, metav1.GetOptions{}))(s.t)
			lease.Annotations[watchdog.OrdersAnnotation] = "{}"
			_, err := leases.Update(s.t.Context(), lease, metav1.UpdateOptions{})
			return err
		})
		expect.Contains(s.t, fmt.Sprint(err), refusal)
	}
}

func (s *scene) aNodeThatIsCutOffHearsOfItsMarkAndIsReleased() {
	before := s.feederEntry(s.victim).Report.Key
	s.victim.Watchdog.RestartFeeder()
	labtest.Eventually(s.t, "a new feeder has armed the device", func() bool {
		time.Sleep(300 * time.Millisecond)
		report := s.feederEntry(s.victim).Report
		return report != nil && report.Key != before && report.Armed && len(report.Grantors) == 2
	})

	s.victim.CutOff(true)
	s.awaitMove()
	expect.Equal(s.t, "it has reset", s.victim.Power(), false)
	s.awaitPhase(v1alpha1.PhaseRecovering)
	s.victim.CutOff(false)
	s.victim.SetPower(true)
	record := s.awaitPhase(v1alpha1.PhaseRecovered)
	s.inOrder(record, "Tainted", "Marking", "Marked", "Fenced", "PodsDeleted", "Departed", "Recovered")
	expect.Equal(s.t, "the method", record.Status.Fence.Method, v1alpha1.FenceWatchdog)
	s.awaitArmed(s.victim, true)
	s.nothingSwitched()
}

func (s *scene) theWatchdogIsDisarmedWhereNoFenceCouldUseIt() {
	other := s.Machines[1]
	other.Watchdog.SetProblem("the node has no watchdog device; load its driver")
	s.patchNode(other, `{"metadata":{"labels":{"tenure.dev/fence":"false"}}}`)
	s.awaitArmed(other, false)
	s.patchNode(other, `{"metadata":{"labels":{"tenure.dev/fence":null}}}`)
	s.patch(s.Policy, `{"spec":{"mode":"DryRun"}}`)
	for _, m := range s.Machines {
		s.awaitArmed(m, false)
	}
	s.awaitUnprotected(other, "load its driver")
	s.tenure(1, "fence check", other.Name, "the node has no watchdog device; load its driver")
}

func (s *scene) aTestLetsTheDeviceExpire() {
	finished := make(chan string, 1)
	go func() {
		output, _ := s.run(s.user, "fence test --yes "+s.victim.Name)
		finished <- output
	}()
	labtest.Eventually(s.t, "the device expires", func() bool {
		_, expired := s.victim.Watchdog.Armed()
		return expired
	})
	s.awaitStep("Marked")
	s.victim.SetPower(false)
	s.victim.SetPower(true)
	expect.Contains(s.t, <-finished, "the node's watchdog", "the watchdog of "+s.victim.Name+" is verified")
}
