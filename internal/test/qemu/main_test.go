//go:build nodes

package qemu_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenure/tenure/api/v1alpha1"
	"github.com/tenure/tenure/internal/fencing/fence"
	"github.com/tenure/tenure/internal/kube"
	"github.com/tenure/tenure/internal/lease/leasekind"
	"github.com/tenure/tenure/internal/test/expect"
	"github.com/tenure/tenure/internal/test/figure"
	"github.com/tenure/tenure/internal/test/lab"
	"github.com/tenure/tenure/internal/test/lab/assets"
	"github.com/tenure/tenure/internal/test/lab/labtest"
	"github.com/tenure/tenure/internal/test/qemu"
)

const (
	inside = "TENURE_IN_OWN_NETWORK"
	// patience bounds a failure. Emulated machines are slow.
	patience = 6 * time.Minute
)

// TestMain runs itself again in a network namespace of its own. `make node-images` has fetched and built what it needs.
func TestMain(m *testing.M) {
	if os.Getenv(inside) != "" {
		os.Exit(m.Run())
	}
	runtime.LockOSThread()
	cmd := exec.Command("/proc/self/exe", os.Args[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), inside+"=1"), os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Unshareflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWNS,
		Pdeathsig:    syscall.SIGKILL,
	}
	if err := cmd.Run(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// rack is the cluster and its machines, as the running step sees them.
type rack struct {
	*lab.Cluster
	t                      *testing.T
	tenure                 client.Client
	machines               []*qemu.Machine
	repository, kubeconfig string
	// moves has the time from each fault to the binding of its pod elsewhere.
	moves figure.Times
}

func newRack(t *testing.T) *rack {
	ctx, names := t.Context(), []string{"node-1", "node-2", "node-3"}
	expect.Check(t, qemu.Wire(ctx))
	r := &rack{t: t, repository: expect.Must(assets.ModuleRoot(ctx))(t)}
	r.Cluster = labtest.Private(
		t, lab.Options{ControllerManager: true, Scheduler: true, Kubelets: names, Progress: os.Stderr},
	).Cluster
	r.tenure, r.kubeconfig = expect.Must(kube.NewTenureClient(r.Admin))(t), expect.Must(r.Kubeconfig(r.Admin, ""))(t)
	r.machines = expect.Must(qemu.Boot(ctx, r.Cluster, names))(t)
	return r
}

// step ends the whole test if it fails, since each builds on the last.
func (r *rack) step(name string, do func()) {
	parent := r.t
	passed := parent.Run(name, func(t *testing.T) {
		r.t = t
		defer r.explainFailure()
		do()
	})
	if r.t = parent; !passed {
		parent.FailNow()
	}
}

// explainFailure prints a summary and leaves the rest in a file, so that the end of the output still shows the cause.
func (r *rack) explainFailure() {
	if !r.t.Failed() {
		return
	}
	summary, _ := r.try("tenure fence history")
	var details strings.Builder
	for _, command := range []string{
		"kubectl get nodes,pods,jobs -A -o wide", "kubectl get fencedevices,fencepolicies", "tenure fence history -o wide", "kubectl events -A --types=Warning",
		"kubectl logs -n tenure-system -l app.kubernetes.io/name=tenure --prefix --tail=30",
		"kubectl logs -n tenure-watchdog -l app.kubernetes.io/name=tenure --prefix --tail=30",
		"kubectl get fencepolicies -o yaml", "kubectl get leases -n tenure-watchdog -o yaml",
	} {
		output, _ := r.try(command)
		fmt.Fprintf(&details, "$ %s\n%s\n", command, output)
	}
	for _, m := range r.machines {
		_, lastWords := m.Resets()
		fmt.Fprintf(&details, "The console of %s:\n%s\nBefore its last reset:\n%s\n", m.Name, m.Console(), lastWords)
	}
	file := filepath.Join(r.repository, "bin", "test-nodes.log")
	expect.Check(r.t, os.WriteFile(file, []byte(details.String()), 0o600))
	r.t.Logf("The pods, events, logs and consoles are in %s. The fences were:\n%s", file, summary)
}

// try runs kubectl, helm, or the tenure that is in the images, from the repository's root.
func (r *rack) try(command string) (string, error) {
	ctx, cancel := context.WithTimeout(r.t.Context(), patience)
	defer cancel()
	words := strings.Fields(command)
	cmd := exec.CommandContext(ctx, map[string]string{
		"kubectl": expect.Must(r.Assets.Kubernetes(ctx, "kubectl"))(r.t),
		"helm":    filepath.Join(r.repository, "bin/helm"), "tenure": filepath.Join(r.repository, "bin/images/context/tenure"),
	}[words[0]], words[1:]...)
	cmd.Dir, cmd.Env = r.repository, []string{"KUBECONFIG=" + r.kubeconfig, "HOME=" + filepath.Dir(r.kubeconfig)}
	output, err := cmd.CombinedOutput()
	return string(output), err
}

// run requires success, and these parts of the output.
func (r *rack) run(command string, parts ...string) {
	r.t.Helper()
	output, err := r.try(command)
	if err != nil {
		r.t.Fatalf("%s: %v\n%s", command, err, output)
	}
	expect.Contains(r.t, output, parts...)
}

func (r *rack) until(what string, happened func() bool) {
	r.t.Helper()
	for deadline := time.Now().Add(patience); !happened(); time.Sleep(200 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func (r *rack) nodes() []corev1.Node {
	return expect.Must(r.Client.CoreV1().Nodes().List(r.t.Context(), metav1.ListOptions{}))(r.t).Items
}

func (r *rack) allTakePods() bool {
	nodes := r.nodes()
	return len(nodes) == len(r.machines) &&
		!slices.ContainsFunc(
			nodes, func(n corev1.Node) bool { return len(n.Spec.Taints) > 0 || fence.MarksOf(&n) != fence.Marks{} },
		)
}

func (r *rack) records() []v1alpha1.NodeFence {
	var list v1alpha1.NodeFenceList
	expect.Check(r.t, r.tenure.List(r.t.Context(), &list))
	slices.SortFunc(list.Items, func(a, b v1alpha1.NodeFence) int { return fence.ByAge(&a, &b) })
	return list.Items
}

func (r *rack) powerCuts() (cuts []int) {
	for _, m := range r.machines {
		cuts = append(cuts, m.PowerCuts())
	}
	return cuts
}

// leader waits for the Lease to be held by a pod that is there to stay.
func (r *rack) leader(namespace, lease string) (pod *corev1.Pod, on *qemu.Machine) {
	r.t.Helper()
	r.until("a pod holds "+lease, func() bool {
		held, err := r.Client.CoordinationV1().Leases(namespace).Get(r.t.Context(), lease, metav1.GetOptions{})
		if err != nil {
			return false
		}
		name, _, _ := strings.Cut(leasekind.Holder(held), "_")
		pod, err = r.Client.CoreV1().Pods(namespace).Get(r.t.Context(), name, metav1.GetOptions{})
		return err == nil && pod.DeletionTimestamp == nil
	})
	return pod, r.machines[slices.IndexFunc(r.machines, func(m *qemu.Machine) bool { return m.Name == pod.Spec.NodeName })]
}

// awaitRest waits until Tenure's own pods are all up, and every node has its witness.
func (r *rack) awaitRest() {
	r.t.Helper()
	r.run("kubectl rollout status -n tenure-system deployment/tenure-controller")
	r.run("kubectl rollout status -n tenure-witness daemonset/tenure-witness")
	r.until("every witness heartbeats", func() bool {
		leases := expect.Must(
			r.Client.CoordinationV1().Leases(fence.WitnessNamespace).List(r.t.Context(), metav1.ListOptions{}),
		)(r.t).Items
		fresh := 0
		for _, lease := range leases {
			// An emulated machine's clock starts up to a few seconds off.
			if time.Since(lease.Spec.RenewTime.Time) < 10*time.Second {
				fresh++
			}
		}
		return fresh == len(r.machines)
	})
}
