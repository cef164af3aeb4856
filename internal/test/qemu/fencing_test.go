//go:build nodes

package qemu_test

import (
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenure/tenure/api/v1alpha1"
	"github.com/tenure/tenure/internal/fencing/fence"
	"github.com/tenure/tenure/internal/test/expect"
	"github.com/tenure/tenure/internal/test/lab/bmc"
	"github.com/tenure/tenure/internal/test/qemu"
)

// bystander is the machine, of those that do not run the leading controller, that has been fenced least.
func (r *rack) bystander() *qemu.Machine {
	_, leading := r.leader(fence.ControllerNamespace, fence.ControllerLease)
	others := slices.DeleteFunc(slices.Clone(r.machines), func(m *qemu.Machine) bool { return m == leading })
	return slices.MinFunc(others, func(a, b *qemu.Machine) int { return a.PowerCuts() - b.PowerCuts() })
}

// incident strikes the machine under a store's pod, and requires that it alone is switched off, once, and comes back.
func (r *rack) incident(m *qemu.Machine, device string, strike func(*store), whileOff func()) v1alpha1.NodeFence {
	cuts, resets := r.powerCuts(), r.resets()
	cuts[slices.Index(r.machines, m)]++
	record := r.moveWork(m, strike, whileOff)
	expect.Equal(r.t, "the device", record.Status.Fence.Outlets[0].Device, device)
	expect.Equal(r.t, "power cuts, and resets", [][]int{r.powerCuts(), r.resets()}, [][]int{cuts, resets})
	return record
}

// moveWork strikes the machine under a store's pod, and returns its record once it is back in service.
func (r *rack) moveWork(m *qemu.Machine, strike func(*store), onceMoved func()) (record v1alpha1.NodeFence) {
	t, s := r.t, r.addStore(m)
	bound, began := r.watchForMove(s, m), time.Now()
	strike(s)
	r.until("the pod is bound elsewhere", func() bool {
		asked := time.Now()
		pod, err := r.Client.CoreV1().Pods(s.namespace).Get(t.Context(), "db-0", metav1.GetOptions{})
		if err == nil && pod.Spec.NodeName == m.Name && pod.DeletionTimestamp == nil {
			s.undeletedAt = asked
		}
		return err == nil && pod.Spec.NodeName != "" && pod.Spec.NodeName != m.Name
	})
	took := bound().Sub(began)
	r.moves = append(r.moves, took)
	t.Logf("from the fault to the new binding: %.2f s", took.Seconds())
	onceMoved()
	writers := r.awaitWriters(s, 2)

	r.until("the machine is back in service", func() bool {
		for _, record = range slices.Backward(r.records()) {
			if record.Spec.NodeName == m.Name && record.Status.Fence != nil {
				return record.Status.Phase == v1alpha1.PhaseRecovered && r.allTakePods()
			}
		}
		return false
	})
	history, _ := r.try("tenure fence history " + record.Name)
	t.Log(history)
	all, _ := s.seen()
	expect.Equal(t, "writers", all, []string{m.Name, writers[1]})
	r.run("kubectl delete statefulset db -n " + s.namespace)
	r.awaitRest()
	return record
}

func (r *rack) freeze(m *qemu.Machine, device string, whileOff func()) {
	r.incident(m, device, func(*store) { m.Freeze() }, whileOff)
}

// freezeThrough makes the device the first level for one fence. Only the victim has an outlet on it, because several
// programs or pods that start at once under emulation can starve the machines and time out.
func (r *rack) freezeThrough(
	victim *qemu.Machine,
	name string,
	spec v1alpha1.FenceDeviceSpec,
	outlet v1alpha1.Settings,
) {
	t := r.t
	spec.SecretName, spec.Nodes = "login", map[string]v1alpha1.Settings{victim.Name: outlet}
	device := &v1alpha1.FenceDevice{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec}
	expect.Check(t, r.tenure.Create(t.Context(), device))
	r.until("the outlet is trusted", func() bool { return r.outlet(name, victim).Trusted })
	// Under emulation, a program or a Job can take most of the default minute just to start.
	r.changePolicy(`{"power":[{"devices":["` + name + `"]},{"devices":["ipmi"]}],"attempts":{"timeout":"3m"}}`)
	r.freeze(victim, name, func() {})
	r.changePolicy(`{"power":[{"devices":["ipmi"]}],"attempts":{"timeout":null}}`)
	expect.Check(t, r.tenure.Delete(t.Context(), device))
}

func (r *rack) outlet(device string, of *qemu.Machine) v1alpha1.OutletStatus {
	var stored v1alpha1.FenceDevice
	expect.Check(r.t, r.tenure.Get(r.t.Context(), client.ObjectKey{Name: device}, &stored))
	return stored.Status.Nodes[of.Name]
}

func (r *rack) freezeWithAProgram() {
	m := r.bystander()
	outlet := v1alpha1.Settings{Parameters: expect.Must(bmc.StartIPMI(r.Cluster, m, ""))(r.t)}
	r.freezeThrough(m, "ipmilan", v1alpha1.FenceDeviceSpec{Agent: "fence_ipmilan"}, outlet)
	r.changePolicy(`{"stableFor":"1s"}`) // The default has been tried now, and would add half a minute to every step.
}

func (r *rack) freezeWithAJob() {
	m := r.bystander()
	outlet := v1alpha1.Settings{Parameters: expect.Must(bmc.StartRedfishFor(r.Cluster, m, m.UUID))(r.t).Parameters()}
	r.freezeThrough(m, "redfish", v1alpha1.FenceDeviceSpec{
		Agent: "redfish", Job: &v1alpha1.AgentJob{Image: "tenure:0.1.0"}, CABundle: string(r.Admin.CAData),
	}, outlet)
}

func (r *rack) cutOff() {
	m := r.bystander()
	var heal func() error
	r.incident(m, "ipmi", func(s *store) {
		heal = expect.Must(m.CutOff(r.t.Context()))(r.t)
		cut := time.Now()
		r.until("the pod writes on, though it is cut off", func() bool {
			writers, last := s.seen()
			return len(writers) == 1 && last.Sub(cut) > 3*time.Second
		})
	}, func() { expect.Check(r.t, heal()) })
}

// letMachinesIdle gives the machines a minute to finish starting and stopping the pods of the last step. Under emulation
// that takes all of a machine's processor, and the controller would be timed on what is left.
func (r *rack) letMachinesIdle() {
	const idle = 0.5
	for deadline := time.Now().Add(time.Minute); ; {
		loads := make([]float64, len(r.machines))
		var measuring errgroup.Group
		for i, m := range r.machines {
			measuring.Go(func() (err error) {
				loads[i], err = m.Load(r.t.Context(), 3*time.Second)
				return err
			})
		}
		if expect.Check(r.t, measuring.Wait()); slices.Max(loads) < idle || time.Now().After(deadline) {
			r.t.Logf("the machines take %.2f of a core", loads)
			return
		}
	}
}

func (r *rack) losePower() {
	t, m := r.t, r.bystander()
	r.until("the outlet is verified", func() bool { return r.outlet("ipmi", m).Verified != "" })
	r.until("every node has peers", func() bool {
		status := r.policy().Status
		return len(status.WithoutPeers)+len(status.WithoutWitness) == 0
	})
	r.letMachinesIdle()
	record := r.incident(m, "ipmi", func(*store) { m.SetPower(false) }, func() {
		r.until("the machine is left off", func() bool {
			return slices.ContainsFunc(
				r.records(),
				func(r v1alpha1.NodeFence) bool { return r.Status.Phase == v1alpha1.PhaseOff },
			)
		})
		m.SetPower(true)
	})
	expect.Contains(t, record.Status.Evidence, "its peers have lost the node")
}

func (r *rack) freezeTheLeader() {
	r.changePolicy(`{"afterRelease":"StayOff"}`)
	_, m := r.leader(fence.ControllerNamespace, fence.ControllerLease)
	r.freeze(m, "ipmi", func() {
		output, err := r.try("helm uninstall tenure -n tenure-system")
		expect.Equal(r.t, "the uninstall failed", err != nil, true)
		const keep = "helm rollback tenure 1 -n tenure-system"
		expect.Contains(r.t, output, "an uninstall would strand", "of the node "+m.Name, "`"+keep+"`")
		before := r.controllerGeneration()
		r.run(keep)
		expect.Equal(r.t, "the Deployment's generation", r.controllerGeneration(), before)
		r.run("tenure fence recover --yes "+m.Name, "is restored")
	})
}

func (r *rack) controllerGeneration() int64 {
	deployments := r.Client.AppsV1().Deployments(fence.ControllerNamespace)
	return expect.Must(deployments.Get(r.t.Context(), "tenure-controller", metav1.GetOptions{}))(r.t).Generation
}
