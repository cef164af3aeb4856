//go:build nodes

package qemu_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenure/tenure/api/v1alpha1"
	"github.com/tenure/tenure/internal/fencing/fence"
	"github.com/tenure/tenure/internal/fencing/watchdog"
	"github.com/tenure/tenure/internal/test/expect"
	"github.com/tenure/tenure/internal/test/lab/bmc"
	"github.com/tenure/tenure/internal/test/qemu"
)

const release = "tenure charts/tenure -n tenure-system"

// An emulated machine can stall for longer than the default renew deadline, and the steps rely on knowing who leads.
const patientElection = "controller.extraArgs={--leader-elect-lease-duration=30s,--leader-elect-renew-deadline=25s}"

// A witness needs many times as much of an emulated processor as of a real one. With the default request, a machine that
// is starting a pod has starved its witness for eleven seconds.
const witnessShare = "witness.resources.requests.cpu=400m"

// Tenure is installed as a user would, and fencing has its default timings unless a step says otherwise.
func TestWhatShipsOnRealNodes(t *testing.T) {
	r := newRack(t)
	r.step("the machines join", func() { r.until("they take pods", r.allTakePods) })
	r.step("a crashed leader's restarted container frees its Lease", r.crashLeaders)
	r.step("the chart installs, and protects them", r.install)
	r.step("a kubelet that restarts is not fenced", r.restartKubelet)
	r.step("the examples hand over", r.runExamples)
	r.step("a frozen machine is switched off by fence_ipmilan", r.freezeWithAProgram)
	r.step("a frozen machine is switched off over Redfish, through a Job", r.freezeWithAJob)
	r.step("a machine that is cut off never shares its store", r.cutOff)
	r.step("a machine loses power, and its peers report that", r.losePower)
	r.step("the leading controller's machine freezes, and an uninstall is refused meanwhile", r.freezeTheLeader)
	r.step("an upgrade adds an agent and the feeders, and fences nothing", r.upgrade)
	r.step("the watchdogs are armed", r.armWatchdogs)
	r.step("an outage of the API server, a killed witness and an upgrade reset nobody", r.disturbWatchdogs)
	r.step("a machine with no BMC is cut off, and softdog resets it", r.cutOffWithoutBMC)
	r.step("a kernel panics while its BMC does not answer, and i6300esb resets it", r.panicWithDeadBMC)
	r.step("an uninstall resets nobody, and leaves no pod or mark behind", r.uninstall)
}

func (r *rack) install() {
	t := r.t
	r.run("tenure version", "tenure v0.1.0 ")
	r.run(
		"helm install "+release+" --create-namespace --set controller.image=tenure-agents:0.1.0 --set "+patientElection+
			" --set "+witnessShare,
		"tenure fence check",
	)
	r.run("kubectl label namespace tenure-system pod-security.kubernetes.io/enforce=restricted")
	r.run(
		fmt.Sprintf(
			"kubectl create secret generic login -n tenure-system --from-literal=username=%s --from-literal=password=%s",
			bmc.Username,
			bmc.Password,
		),
	)
	r.run("kubectl label nodes --all node-restriction.kubernetes.io/pool=db")
	ipmi := v1alpha1.FenceDeviceSpec{
		Agent:    "ipmi",
		Settings: v1alpha1.Settings{SecretName: "login"},
		Nodes:    map[string]v1alpha1.Settings{},
	}
	for _, m := range r.machines {
		// So that replicas spread.
		r.run("kubectl label node " + m.Name + " topology.kubernetes.io/zone=zone-of-" + m.Name)
		ipmi.Nodes[m.Name] = v1alpha1.Settings{Parameters: expect.Must(bmc.StartIPMI(r.Cluster, m, m.UUID))(t)}
	}
	r.awaitRest()
	expect.Check(
		t, r.tenure.Create(t.Context(), &v1alpha1.FenceDevice{ObjectMeta: metav1.ObjectMeta{Name: "ipmi"}, Spec: ipmi}),
	)
	expect.Check(
		t,
		r.tenure.Create(
			t.Context(),
			&v1alpha1.FencePolicy{ObjectMeta: metav1.ObjectMeta{Name: "db"}, Spec: v1alpha1.FencePolicySpec{
				NodeSelector: metav1.LabelSelector{
					MatchLabels: map[string]string{"node-restriction.kubernetes.io/pool": "db"},
				},
				Mode:  v1alpha1.ModeEnforce,
				Power: []v1alpha1.Level{{Devices: []string{"ipmi"}}},
			}},
		),
	)
	r.awaitProtection()
	r.run("tenure fence check", "3 of 3")
	r.run("tenure doctor -A")
}

func (r *rack) policy() (policy v1alpha1.FencePolicy) {
	r.t.Helper()
	expect.Check(r.t, r.tenure.Get(r.t.Context(), client.ObjectKey{Name: "db"}, &policy))
	return policy
}

func (r *rack) awaitProtection() {
	r.t.Helper()
	r.until("every node is protected", func() bool {
		policy := r.policy()
		return policy.Status.ObservedGeneration == policy.Generation && int(policy.Status.Protected) == len(r.machines)
	})
}

func (r *rack) changePolicy(spec string) {
	r.t.Helper()
	expect.Check(
		r.t,
		r.tenure.Patch(
			r.t.Context(), &v1alpha1.FencePolicy{ObjectMeta: metav1.ObjectMeta{Name: "db"}},
			client.RawPatch(types.MergePatchType, []byte(`{"spec":`+spec+`}`)),
		),
	)
	r.awaitProtection()
}

func (r *rack) restartKubelet() {
	t := r.t
	// With a controller's pod on it, a node is worth fencing.
	_, m := r.leader(fence.ControllerNamespace, fence.ControllerLease)
	renewed := func() time.Time {
		return expect.Must(
			r.Client.CoordinationV1().Leases("kube-node-lease").Get(t.Context(), m.Name, metav1.GetOptions{}),
		)(t).Spec.RenewTime.Time
	}
	expect.Check(t, m.Type("killall kubelet"))
	time.Sleep(5 * time.Second)
	last := renewed()
	time.Sleep(15 * time.Second)
	expect.Equal(t, "the stopped kubelet's last renewal", renewed(), last)
	expect.Check(t, m.Type("start_kubelet"))
	r.until("the kubelet renews", func() bool { return !renewed().Equal(last) })
	expect.Equal(t, "records", len(r.records()), 0)
	expect.Equal(t, "power cuts", r.powerCuts(), []int{0, 0, 0})
}

// upgrade replaces the controllers. The witnesses are upgraded in a later step, when the watchdogs are armed.
func (r *rack) upgrade() {
	t, records, cuts := r.t, len(r.records()), r.powerCuts()
	before, _ := r.leader(fence.ControllerNamespace, fence.ControllerLease)
	r.run("helm upgrade " + release + " --reuse-values" +
		" --set-file controller.agents.fence_relay=examples/agent/fence_relay" +
		" --set witness.watchdog.enabled=true --set witness.watchdog.resources.requests.cpu=200m")
	r.awaitRest()
	after, _ := r.leader(fence.ControllerNamespace, fence.ControllerLease)
	expect.Equal(t, "the upgrade replaced the leader", after.UID != before.UID, true)
	r.run(
		"kubectl exec -n tenure-system "+after.Name+" -- sh -c echo${IFS}action=metadata|/usr/sbin/fence_relay",
		`<resource-agent name="fence_relay">`,
	)
	r.awaitProtection()
	expect.Equal(t, "records", len(r.records()), records)
	expect.Equal(t, "power cuts", r.powerCuts(), cuts)
}

func (r *rack) runExamples() {
	// One at a time, or the emulated machines have no processor left for their heartbeats.
	for _, name := range []string{"shell", "operator", "library"} {
		namespace := "example-" + name
		awaitWork := func() (pod string, on *qemu.Machine) {
			r.run("kubectl rollout status -n " + namespace + " deployment/" + name)
			r.until(name+" works", func() bool {
				leader, m := r.leader(namespace, name)
				log, _ := r.try("kubectl logs -n " + namespace + " " + leader.Name)
				pod, on = leader.Name, m
				return strings.Contains(log, "working with the token")
			})
			return pod, on
		}
		r.run("kubectl apply -f examples/" + name + "/deploy.yaml")
		r.run("kubectl create configmap work -n " + namespace)
		first, on := awaitWork()
		if name == "library" {
			r.run("kubectl rollout restart -n " + namespace + " deployment/" + name)
			second, _ := awaitWork()
			expect.Equal(r.t, "the update handed over", second != first, true)
		}
		if name == "shell" {
			// The example sets no label, and its identity names no node, so only its token can place it.
			r.run("tenure evacuate --node "+on.Name+" -n "+namespace+" --yes --wait", namespace+"/shell")
			_, next := awaitWork()
			expect.Equal(r.t, "the leader left the node", next != on, true)
			r.run("tenure evacuate --node " + on.Name + " --end --yes")
		}
		r.run("kubectl delete deployment -n " + namespace + " " + name)
	}
	expect.Equal(r.t, "power cuts", r.powerCuts(), []int{0, 0, 0})
}

func (r *rack) uninstall() {
	resets := r.resets()
	r.run("helm uninstall tenure -n tenure-system", "were kept", "nodefences.tenure.dev", "[Namespace] tenure-watchdog")
	r.until("Tenure's pods are gone", func() bool {
		return len(
			expect.Must(
				r.Client.CoreV1().Pods("").
					List(
						r.t.Context(),
						metav1.ListOptions{
							LabelSelector: "app.kubernetes.io/component in (controller,witness,watchdog)",
						},
					),
			)(r.t).Items,
		) == 0
	})
	time.Sleep(2 * watchdog.Timeout) // A device that was left armed has expired by then.
	expect.Equal(r.t, "resets", r.resets(), resets)
	expect.Equal(r.t, "the nodes have no marks", r.allTakePods(), true)
	for _, record := range r.records() {
		expect.Equal(r.t, "finalizers of "+record.Name, record.Finalizers, nil)
	}
}
