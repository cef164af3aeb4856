//go:build nodes

package qemu_test

import (
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenure/tenure/api/v1alpha1"
	"github.com/tenure/tenure/internal/fencing/fence"
	"github.com/tenure/tenure/internal/fencing/watchdog"
	"github.com/tenure/tenure/internal/test/expect"
	"github.com/tenure/tenure/internal/test/lab/bmc"
	"github.com/tenure/tenure/internal/test/qemu"
)

const outage = 2 * time.Minute

func (r *rack) resets() (counts []int) {
	for _, m := range r.machines {
		times, _ := m.Resets()
		counts = append(counts, len(times))
	}
	return counts
}

// awaitArmed waits until every feeder is armed and takes grants from both of the others.
func (r *rack) awaitArmed() {
	r.t.Helper()
	r.until("every watchdog is armed", func() bool {
		leases, armed := r.Client.CoordinationV1().Leases(watchdog.Namespace), 0
		for _, lease := range expect.Must(leases.List(r.t.Context(), metav1.ListOptions{}))(r.t).Items {
			e := watchdog.ReadEntry(&lease)
			if e.Report != nil && e.Report.Armed && len(e.Report.Grantors) == 2 && e.Mark == (watchdog.Mark{}) {
				armed++
			}
		}
		return armed == len(r.machines)
	})
	r.awaitProtection()
}

func (r *rack) armWatchdogs() {
	r.run(`kubectl patch fencepolicy db --type merge -p {"spec":{"power":null,"watchdog":{}}}`)
	r.until("only the hardware watchdog protects its node", func() bool {
		status := r.policy().Status
		return slices.Equal(status.ProtectedNodes, []string{"node-1"}) &&
			strings.Contains(status.Unprotected["node-2"], "allowSoftware")
	})
	output, _ := r.try("tenure fence check")
	expect.Contains(r.t, output, "1 of 3", "softdog", "allowSoftware")
	r.changePolicy(`{"watchdog":{"allowSoftware":true}}`)
	r.awaitArmed()
	r.run("tenure fence check", "3 of 3")
}

func (r *rack) disturbWatchdogs() {
	t, records := r.t, len(r.records())
	r.APIServer().Kill()
	expect.Check(t, r.machines[1].Type("kill -9 $(grep -l 'tenure.witness.--node' /proc/[0-9]*/cmdline | cut -d/ -f3)"))
	time.Sleep(outage)
	expect.Check(t, r.APIServer().Restart(t.Context()))
	r.until("the killed witness has been started again", func() bool {
		restarts, _ := r.try("kubectl get pods -n tenure-witness --field-selector spec.nodeName=" + r.machines[1].Name +
			" -o jsonpath={.items[0].status.containerStatuses[0].lastState.terminated.exitCode}")
		return restarts == "137"
	})
	r.leader(fence.ControllerNamespace, fence.ControllerLease)
	// The annotation replaces the pods of the witnesses and of the feeders.
	r.run("helm upgrade " + release + " --reuse-values --set witness.podAnnotations.upgraded=yes")
	r.run("kubectl rollout status -n tenure-watchdog daemonset/tenure-watchdog")
	r.awaitRest()
	r.awaitArmed()
	expect.Equal(t, "resets", r.resets(), []int{0, 0, 0})
	expect.Equal(t, "records", len(r.records()), records)
}

// leadElsewhere leaves the leading controller on another machine than m. It hands off even if the leader is elsewhere
// already, so that every run takes the same path, wherever the scheduler has put the controllers.
func (r *rack) leadElsewhere(m *qemu.Machine) {
	r.until("another machine has the leading controller", func() bool {
		r.run("tenure handoff --yes " + fence.ControllerNamespace + "/" + fence.ControllerLease)
		_, leading := r.leader(fence.ControllerNamespace, fence.ControllerLease)
		return leading != m
	})
}

// fenceByWatchdog requires that the machine alone resets, once, and before its pod is deleted. The machine is off the
// network from the strike until its work has moved, so that it cannot come back first.
func (r *rack) fenceByWatchdog(m *qemu.Machine, strike func()) v1alpha1.NodeFence {
	t, cuts, resets := r.t, r.powerCuts(), r.resets()
	resets[slices.Index(r.machines, m)]++
	r.awaitArmed()
	var struck time.Time
	var work *store
	record := r.moveWork(m, func(s *store) {
		work, struck = s, time.Now()
		strike()
		expect.Check(t, m.Unplug(t.Context(), true))
	}, func() { expect.Check(t, m.Unplug(t.Context(), false)) })

	expect.Equal(t, "power cuts, and resets", [][]int{r.powerCuts(), r.resets()}, [][]int{cuts, resets})
	expect.Equal(t, "the method", record.Status.Fence.Method, v1alpha1.FenceWatchdog)
	times, _ := m.Resets()
	reset := times[len(times)-1]
	t.Logf("from the fault to the reset by %s: %.1f s", m.Watchdog, reset.Sub(struck).Seconds())
	expect.Equal(t, "it had reset when its pod was deleted", work.undeletedAt.After(reset), true)
	return record
}

func (r *rack) cutOffWithoutBMC() {
	m := r.machines[2]
	r.leadElsewhere(m)
	r.fenceByWatchdog(m, func() {})
	_, lastWords := m.Resets()
	expect.Contains(r.t, lastWords, "softdog: Initiating system reboot")
}

func (r *rack) panicWithDeadBMC() {
	t, m := r.t, r.machines[0]
	r.leadElsewhere(m)
	redfish := &v1alpha1.FenceDevice{ObjectMeta: metav1.ObjectMeta{Name: "dying"}, Spec: v1alpha1.FenceDeviceSpec{
		Agent: "redfish", CABundle: string(r.Admin.CAData), Settings: v1alpha1.Settings{SecretName: "login"},
	}}
	service := expect.Must(bmc.StartRedfishFor(r.Cluster, m, m.UUID))(t)
	redfish.Spec.Nodes = map[string]v1alpha1.Settings{m.Name: {Parameters: service.Parameters()}}
	expect.Check(t, r.tenure.Create(t.Context(), redfish))
	r.changePolicy(`{"power":[{"devices":["dying"]}],"attempts":{"timeout":"10s"}}`)
	r.run("kubectl wait fencedevice/dying --for condition=Ready --timeout 5m")
	record := r.fenceByWatchdog(m, func() {
		service.Misbehave(func(q *bmc.Quirks) { q.Unreachable = true })
		// The kubelet has told the kernel to reboot after a panic, which would do the watchdog's work for it.
		expect.Check(t, m.Type("echo 0 >/proc/sys/kernel/panic; echo c >/proc/sysrq-trigger"))
	})
	expect.Equal(t, "the attempts at the BMC", len(record.Status.Attempts), 1)
	expect.Equal(t, "the result", record.Status.Attempts[0].Result, v1alpha1.AttemptUnreachable)
	r.awaitArmed()
}
