// These tests run real controllers against a real control plane, with simulated machines and real fence agents.
package e2e_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenure/tenure/api/v1alpha1"
	"github.com/tenure/tenure/internal/fencing/fence"
	"github.com/tenure/tenure/internal/test/expect"
	"github.com/tenure/tenure/internal/test/lab"
	"github.com/tenure/tenure/internal/test/lab/assets"
	"github.com/tenure/tenure/internal/test/lab/bmc"
	"github.com/tenure/tenure/internal/test/lab/fakenodes"
	"github.com/tenure/tenure/internal/test/lab/fleet"
	"github.com/tenure/tenure/internal/test/lab/installation"
	"github.com/tenure/tenure/internal/test/lab/labtest"
)

var full = lab.Options{ControllerManager: true, Scheduler: true}

// Every test may start at once, because labtest.AwaitRoom limits the scenes. So a test with a cluster of its own never
// leaves that cluster idling while it waits for a turn.
func TestMain(m *testing.M) {
	// This turns client-go's own health check off, so that only the controller's can replace a frozen connection.
	if err := os.Setenv("HTTP2_READ_IDLE_TIMEOUT_SECONDS", "0"); err != nil {
		panic(err)
	}
	labtest.MainWith(m, full, 1000)
}

// These are a quarter to a half of the defaults, and in the same order.
const (
	witnessSilentFor = 5 * time.Second
	silentFor        = 16 * time.Second
	// longEnough is for a test that something does not happen: it would have by then.
	longEnough = 2 * witnessSilentFor
)

func quickMachine() fakenodes.Options {
	return fakenodes.Options{LeaseDuration: 16 * time.Second, WitnessInterval: time.Second, BootTime: time.Second}
}

// realMachine has the default timings. Like quickMachine it has no peers, whose cells would mix the scenes.
func realMachine() fakenodes.Options {
	machine := installation.RealMachine()
	machine.Peers = false
	return machine
}

func duration(d time.Duration) *metav1.Duration { return &metav1.Duration{Duration: d} }

var (
	sharedOnce sync.Once
	sharedRig  *installation.Installation
	// agentDir is the shared controller's. It has the real agents, and tests add their own.
	agentDir string
	pools    atomic.Int32
)

// shared has one controller for all scenarios that leave it, and the cluster as a whole, alone.
func shared(t *testing.T) *installation.Installation {
	t.Helper()
	labtest.SkipIfShort(t)
	sharedOnce.Do(func() {
		r := expect.Must(buildPrograms(t).install(t.Context(), labtest.Shared(t)))(t)
		agentDir = r.NewFile("agents")
		expect.Check(t, os.Mkdir(agentDir, 0o700))
		for _, agent := range []string{"/fence_ipmilan", "/fence_redfish", "/fence_ifmib", "/fence_apc_snmp"} {
			expect.Check(t, os.Symlink("/usr/sbin"+agent, agentDir+agent))
		}
		expect.Check(t, os.Symlink(exampleAgent(t), agentDir+"/fence_relay"))
		flags := steadily("--max-unhealthy=100%", "--agent-dir", agentDir)
		expect.Must(r.StartController(t.Context(), nil, flags...))(t)
		sharedRig = r
	})
	if sharedRig == nil {
		t.Fatal("the shared rig did not start")
	}
	return sharedRig
}

// steadily adds timings with which no load can end a controller's term.
func steadily(flags ...string) []string { return append(fleet.Steady().Flags(), flags...) }

// startingClusters lets the private clusters start together, and holds every parallel test back until they have, because
// a control plane that starts would starve a scenario.
var startingClusters sync.WaitGroup

// private marks the test as parallel, and gives it a cluster of its own, with no controller yet.
func private(t *testing.T) (r *installation.Installation) {
	t.Helper()
	built := buildPrograms(t)
	var err error
	startingClusters.Go(func() {
		var cluster *lab.Cluster
		if cluster, err = lab.Start(t.Context(), full); err == nil {
			t.Cleanup(cluster.Stop)
			r, err = built.install(t.Context(), cluster)
		}
	})
	t.Parallel()
	startingClusters.Wait()
	expect.Check(t, err)
	return r
}

// programs holds the controller's binary, and the binary that Jobs find in the image.
type programs struct{ controller, inImage string }

func buildPrograms(t *testing.T) programs {
	t.Helper()
	return programs{
		controller: labtest.Program(t, "cmd/tenure", assets.Race),
		inImage:    labtest.Program(t, "cmd/tenure", assets.Static),
	}
}

func (p programs) install(ctx context.Context, cluster *lab.Cluster) (*installation.Installation, error) {
	r, err := installation.Start(ctx, cluster, p.controller)
	if err != nil {
		return nil, err
	}
	r.Datacenter.AddImage(installation.Image, fakenodes.Image{Files: map[string]string{"/tenure": p.inImage}})
	return r, nil
}

func exampleAgent(t *testing.T) string {
	t.Helper()
	return expect.Must(filepath.Abs("../../../examples/agent/fence_relay"))(t)
}

// scene is one pool, with a database on its first machine, the victim. Whatever else a test checks, it fails if
// the disk ever had two writers, or a controller let a password slip.
type scene struct {
	*installation.Pool
	t      *testing.T
	rig    *installation.Installation
	victim *fakenodes.Machine
	db     *fakenodes.Database
	// user runs the commands, and is the administrator at first.
	user *rest.Config
}

// sideBySide starts the shared rig before anything runs in parallel.
func sideBySide(t *testing.T) *installation.Installation {
	t.Helper()
	r := shared(t)
	t.Parallel()
	startingClusters.Wait()
	return r
}

func newScene(t *testing.T, size int) *scene {
	t.Helper()
	r := sideBySide(t)
	return sceneIn(t, r, size, quickMachine())
}

func sceneIn(t *testing.T, r *installation.Installation, size int, machine fakenodes.Options) *scene {
	t.Helper()
	if r == sharedRig {
		labtest.AwaitRoom(t)
	}
	s := &scene{
		t:    t,
		rig:  r,
		user: r.Admin,
		Pool: expect.Must(r.AddPool(t.Context(), fmt.Sprint("pool", pools.Add(1)), size, machine))(t),
	}
	s.victim = s.Machines[0]
	spec := &s.Policy.Spec
	spec.WitnessSilentFor = duration(witnessSilentFor)
	spec.SilentFor = duration(silentFor)
	spec.StableFor = duration(time.Second)
	spec.Attempts = v1alpha1.Attempts{Timeout: duration(8 * time.Second), Backoff: duration(time.Second), Limit: 2}
	// A busy machine can make a bystander look overdue for a moment.
	spec.MaxUnhealthy = ptr.To(intstr.FromString("100%"))
	t.Cleanup(s.tearDown)
	return s
}

func (s *scene) tearDown() {
	ctx := context.Background()
	if s.db != nil {
		expect.Equal(s.t, "two writers", expect.Must(s.db.Disk.Read())(s.t).Overlaps(), nil)
	}
	for _, c := range s.rig.Controllers() {
		if output := c.Output(); strings.Contains(output, bmc.Password) || strings.Contains(output, "DATA RACE") ||
			strings.Contains(output, "is forbidden") {
			s.t.Errorf("the log of %s has a password, a race or a missing right:\n%s", c.Identity, c.Tail())
		}
	}
	if records, _ := s.Records(ctx); s.t.Failed() {
		for _, record := range records {
			s.t.Logf("%s: %s: %s", record.Name, record.Status.Phase, record.Status.Message)
			for _, step := range record.Status.Timeline {
				s.t.Logf("  %s %s: %s", step.Time.Format("04:05.000"), step.Reason, step.Message)
			}
		}
	}
	_ = s.rig.Tenure.Delete(ctx, s.Policy)
	_ = s.rig.Tenure.Delete(ctx, s.Device)
	for _, m := range s.Machines {
		m.Hang()
		_ = s.rig.Client.CoreV1().Nodes().Delete(ctx, m.Name, metav1.DeleteOptions{})
	}
}

func (s *scene) addDatabase() {
	s.t.Helper()
	s.db = expect.Must(s.rig.Datacenter.AddDatabase(s.t.Context(), s.victim, s.Labels))(s.t)
}

// start puts the database on the victim, and waits until the pool is protected.
func (s *scene) start() {
	s.t.Helper()
	s.addDatabase()
	expect.Check(s.t, s.Protect(labtest.Context(s.t)))
}

// giveEachAPod keeps the brake for idle nodes from hiding a wrong fence.
func (s *scene) giveEachAPod() {
	namespace := expect.Must(s.rig.Datacenter.NewNamespace(s.t.Context()))(s.t)
	for _, m := range s.Machines {
		expect.Check(s.t, s.rig.Datacenter.AddPods(s.t.Context(), namespace, m, 1))
	}
}

// await returns the machine's newest record once it satisfies the condition.
func (s *scene) await(
	m *fakenodes.Machine, what string, condition func(*v1alpha1.NodeFence) bool,
) (found *v1alpha1.NodeFence) {
	s.t.Helper()
	labtest.Eventually(s.t, "the record of "+m.Name+" "+what, func() bool {
		time.Sleep(300 * time.Millisecond)
		found = nil
		for _, record := range expect.Must(s.Records(s.t.Context()))(s.t) {
			if record.Spec.NodeName == m.Name {
				found = record
			}
		}
		return found != nil && condition(found)
	})
	return found
}

func (s *scene) awaitPhase(phase v1alpha1.Phase) *v1alpha1.NodeFence {
	s.t.Helper()
	return s.await(s.victim, "is "+string(phase), func(r *v1alpha1.NodeFence) bool { return r.Status.Phase == phase })
}

// awaitStep is for a step, a brake or an alert.
func (s *scene) awaitStep(reason string) *v1alpha1.NodeFence {
	s.t.Helper()
	return s.await(
		s.victim, "has the step "+reason, func(r *v1alpha1.NodeFence) bool { return slices.Contains(steps(r), reason) },
	)
}

func (s *scene) awaitBrake(m *fakenodes.Machine, brake string) *v1alpha1.NodeFence {
	s.t.Helper()
	return s.await(m, "is held by "+brake, func(r *v1alpha1.NodeFence) bool {
		held := fence.Brake(&r.Status)
		return held != nil && held.Reason == brake
	})
}

func steps(record *v1alpha1.NodeFence) (reasons []string) {
	for _, step := range record.Status.Timeline {
		reasons = append(reasons, step.Reason)
	}
	return reasons
}

// inOrder requires that the record has these steps, whatever is between them.
func (s *scene) inOrder(record *v1alpha1.NodeFence, wanted ...string) {
	s.t.Helper()
	rest := steps(record)
	for _, step := range wanted {
		i := slices.Index(rest, step)
		if i < 0 {
			s.t.Fatalf("%s is missing or out of order in %v", step, steps(record))
		}
		rest = rest[i+1:]
	}
}

func (s *scene) node(m *fakenodes.Machine) *corev1.Node {
	s.t.Helper()
	return expect.Must(s.rig.Client.CoreV1().Nodes().Get(s.t.Context(), m.Name, metav1.GetOptions{}))(s.t)
}

func (s *scene) patchNode(m *fakenodes.Machine, patch string) {
	s.t.Helper()
	expect.Must(
		s.rig.Client.CoreV1().Nodes().Patch(
			s.t.Context(), m.Name, types.MergePatchType, []byte(patch), metav1.PatchOptions{},
		),
	)(s.t)
}

func (s *scene) patch(object client.Object, patch string) {
	s.t.Helper()
	expect.Check(s.t, s.rig.Tenure.Patch(s.t.Context(), object, client.RawPatch(types.MergePatchType, []byte(patch))))
}

// awaitUnprotected waits until the policy gives this reason for the machine.
func (s *scene) awaitUnprotected(m *fakenodes.Machine, reason string) {
	s.t.Helper()
	labtest.Eventually(s.t, "the policy says "+reason, func() bool {
		time.Sleep(300 * time.Millisecond)
		var policy v1alpha1.FencePolicy
		expect.Check(
			s.t, client.IgnoreNotFound(s.rig.Seen.Get(s.t.Context(), client.ObjectKeyFromObject(s.Policy), &policy)),
		)
		return strings.Contains(policy.Status.Unprotected[m.Name], reason)
	})
}

func (s *scene) awaitMove() {
	s.t.Helper()
	labtest.Eventually(s.t, "the database writes elsewhere", func() bool {
		time.Sleep(300 * time.Millisecond)
		return expect.Must(s.db.Disk.Read())(s.t).Last().Worker != s.victim.Name
	})
}

// nothingReleased requires the database's first pod, and no out-of-service taint of ours.
func (s *scene) nothingReleased() {
	s.t.Helper()
	pod := expect.Must(
		s.rig.Client.CoreV1().Pods(s.db.Namespace).Get(s.t.Context(), fakenodes.DatabasePod, metav1.GetOptions{}),
	)(s.t)
	if pod.Spec.NodeName != s.victim.Name || pod.DeletionTimestamp != nil || pod.Status.StartTime == nil {
		s.t.Fatalf("the database's pod was deleted: %+v", pod.ObjectMeta)
	}
	expect.Equal(s.t, "out of service", fence.MarksOf(s.node(s.victim)).OutOfService, "")
}

func (s *scene) nothingSwitched() {
	s.t.Helper()
	for i, m := range s.Machines {
		expect.Equal(s.t, "commands for "+m.Name, s.BMCs[i].Commands(), nil)
	}
}

// run returns the output and the exit code of a command line.
func (s *scene) run(user *rest.Config, args string) (output string, code int) {
	s.t.Helper()
	kubeconfig := expect.Must(s.rig.Kubeconfig(user, ""))(s.t)
	// With the race detector, each start of the command would take a second of processor time from the other scenes.
	cmd := exec.CommandContext(
		labtest.Context(s.t),
		labtest.Program(s.t, "cmd/tenure", assets.Static),
		append(strings.Fields(args), "--kubeconfig", kubeconfig)...)
	printed, _ := cmd.CombinedOutput()
	return string(printed), cmd.ProcessState.ExitCode()
}

// tenure runs the command line as the scene's user, and requires its exit code and these parts of its output.
func (s *scene) tenure(code int, args string, parts ...string) (output string) {
	s.t.Helper()
	output, got := s.run(s.user, args)
	if got != code {
		s.t.Fatalf("tenure %s: exit code %d, want %d:\n%s", args, got, code, output)
	}
	expect.Contains(s.t, output, parts...)
	return output
}

func (s *scene) awaitEvent(about, reason string) {
	s.t.Helper()
	labtest.Eventually(s.t, about+" has the event "+reason, func() bool {
		return slices.Contains(s.eventReasons(about), reason)
	})
}

func (s *scene) eventReasons(about string) (reasons []string) {
	events := expect.Must(
		s.rig.Client.CoreV1().Events(metav1.NamespaceDefault).
			List(s.t.Context(), metav1.ListOptions{FieldSelector: "involvedObject.name=" + about}),
	)(s.t)
	for _, event := range events.Items {
		if strings.Contains(event.Message, bmc.Password) {
			s.t.Fatalf("an event has the password: %s", event.Message)
		}
		reasons = append(reasons, event.Reason)
	}
	return reasons
}
