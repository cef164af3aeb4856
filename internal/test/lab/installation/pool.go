package installation

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenure/tenure/api/v1alpha1"
	"github.com/tenure/tenure/internal/clock"
	"github.com/tenure/tenure/internal/fencing/fence"
	"github.com/tenure/tenure/internal/test/lab"
	"github.com/tenure/tenure/internal/test/lab/bmc"
	"github.com/tenure/tenure/internal/test/lab/fakenodes"
)

// RealMachine has a kubelet's and a witness's default timings.
func RealMachine() fakenodes.Options {
	return fakenodes.Options{
		LeaseDuration:   40 * time.Second,
		WitnessInterval: 2 * time.Second,
		Peers:           true,
		BootTime:        2 * time.Second,
	}
}

// Pool is a group of machines under one label, each with a Redfish BMC. The pool's device and policy are named after
// it.
type Pool struct {
	Name     string
	Labels   map[string]string
	Machines []*fakenodes.Machine
	BMCs     []*bmc.Redfish
	// Device and Policy can be changed until Apply.
	Device *v1alpha1.FenceDevice
	Policy *v1alpha1.FencePolicy

	installation *Installation
}

// AddPool boots a pool of machines, which are named after the pool and numbered from 1.
func (in *Installation) AddPool(ctx context.Context, name string, size int, options fakenodes.Options) (*Pool, error) {
	p := &Pool{
		Name:         name,
		Labels:       map[string]string{"pool": name},
		Machines:     make([]*fakenodes.Machine, size),
		installation: in,
	}
	// A large pool boots at an even pace. If it booted in bursts, its kubelets would renew in bursts for ever.
	const atOnce, pace = 20, 200 * time.Millisecond
	booting, ctx := errgroup.WithContext(ctx)
	for i := range size {
		if i >= atOnce {
			_ = clock.Sleep(ctx, pace) // If ctx has ended, the machine fails to boot.
		}
		options := options
		options.Name, options.Labels = fmt.Sprintf("%s-%d", name, i+1), p.Labels
		booting.Go(func() (err error) {
			p.Machines[i], err = in.Datacenter.Add(ctx, options)
			return err
		})
	}
	if err := booting.Wait(); err != nil {
		return nil, err
	}
	p.Device, p.BMCs = p.NewDevice(name, func(m *fakenodes.Machine) (bmc.Switch, string) { return m, m.UUID })
	p.Policy = &v1alpha1.FencePolicy{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1alpha1.FencePolicySpec{
		NodeSelector: metav1.LabelSelector{
			MatchLabels: p.Labels,
		},
		Mode:  v1alpha1.ModeEnforce,
		Power: []v1alpha1.Level{{Devices: []string{name}}},
	}}
	return p, nil
}

// NewDevice puts a Redfish service in front of a switch of each machine.
func (p *Pool) NewDevice(
	name string, switchOf func(*fakenodes.Machine) (power bmc.Switch, uuid string),
) (*v1alpha1.FenceDevice, []*bmc.Redfish) {
	device := &v1alpha1.FenceDevice{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1alpha1.FenceDeviceSpec{
		Agent: "redfish", Settings: v1alpha1.Settings{SecretName: loginSecret}, Nodes: map[string]v1alpha1.Settings{},
	}}
	var services []*bmc.Redfish
	for _, m := range p.Machines {
		service := bmc.StartRedfish(switchOf(m))
		p.installation.OnStop(service.Close)
		services, device.Spec.CABundle = append(services, service), service.CABundle()
		device.Spec.Nodes[m.Name] = v1alpha1.Settings{Parameters: service.Parameters()}
	}
	return device, services
}

// UseIPMI gives the device this agent, ipmi or fence_ipmilan, and a real IPMI server for each machine.
func (p *Pool) UseIPMI(agent string) error {
	p.Device.Spec.Agent, p.Device.Spec.CABundle = agent, ""
	for _, m := range p.Machines {
		parameters, err := bmc.StartIPMI(p.installation.Cluster, m, m.UUID)
		if err != nil {
			return err
		}
		if agent == "ipmi" {
			delete(parameters, "cipher")
			delete(parameters, "lanplus")
		}
		p.Device.Spec.Nodes[m.Name] = v1alpha1.Settings{Parameters: parameters}
	}
	return nil
}

// AddSNMPDevice creates a device, with a real SNMP server that has a plug for each machine.
func (p *Pool) AddSNMPDevice(
	ctx context.Context, suffix string, kind bmc.SNMPKind, switchOf func(*fakenodes.Machine) bmc.Switch,
) (*v1alpha1.FenceDevice, error) {
	device := &v1alpha1.FenceDevice{
		ObjectMeta: metav1.ObjectMeta{Name: p.Name + "-" + suffix},
		Spec: v1alpha1.FenceDeviceSpec{
			Agent:    kind.Agent,
			Settings: v1alpha1.Settings{SecretName: communitySecret},
			Nodes:    map[string]v1alpha1.Settings{},
		},
	}
	var plugs []bmc.Switch
	for _, m := range p.Machines {
		plugs = append(plugs, switchOf(m))
		device.Spec.Nodes[m.Name] = v1alpha1.Settings{
			Parameters: map[string]v1alpha1.Parameter{"plug": v1alpha1.Parameter(fmt.Sprint(len(plugs)))},
		}
	}
	var err error
	if device.Spec.Parameters, err = bmc.StartSNMP(p.installation.Cluster, kind, plugs); err != nil {
		return nil, err
	}
	return device, p.installation.Tenure.Create(ctx, device)
}

// Apply creates the device and the policy.
func (p *Pool) Apply(ctx context.Context) error {
	if err := p.installation.Tenure.Create(ctx, p.Device); err != nil {
		return err
	}
	return p.installation.Tenure.Create(ctx, p.Policy)
}

// UpdatePolicy stores the policy's spec as it is now.
func (p *Pool) UpdatePolicy(ctx context.Context) error {
	patch, _ := json.Marshal(map[string]v1alpha1.FencePolicySpec{"spec": p.Policy.Spec}) // It is an API type.
	return p.installation.Tenure.Patch(ctx, p.Policy, client.RawPatch(types.MergePatchType, patch))
}

// Protect applies the device and the policy, and waits until every machine is protected.
func (p *Pool) Protect(ctx context.Context) error {
	if err := p.Apply(ctx); err != nil {
		return err
	}
	return p.AwaitProtection(ctx)
}

// AwaitProtection waits until every machine is protected, with every step that the policy has.
func (p *Pool) AwaitProtection(ctx context.Context) error {
	var policy v1alpha1.FencePolicy
	err := lab.Until(ctx, "the pool is protected", func(ctx context.Context) (bool, error) {
		policy = v1alpha1.FencePolicy{}
		err := p.installation.Seen.Get(ctx, client.ObjectKey{Name: p.Name}, &policy)
		protected := int(policy.Status.Protected) == len(p.Machines) && len(policy.Status.Warnings) == 0
		return protected, client.IgnoreNotFound(err)
	})
	if err != nil {
		return fmt.Errorf("%w: %v %v", err, policy.Status.Conditions, policy.Status.Warnings)
	}
	return nil
}

// AwaitPeers waits until the peers of every machine would report its death.
func (p *Pool) AwaitPeers(ctx context.Context) error {
	var policy v1alpha1.FencePolicy
	// A status may be from before a change of the cells, so it has to stay as it is for a while.
	const steady = 1500 * time.Millisecond
	unready := time.Now()
	err := lab.Until(ctx, "the machines have peers", func(ctx context.Context) (bool, error) {
		policy = v1alpha1.FencePolicy{}
		err := p.installation.Seen.Get(ctx, client.ObjectKey{Name: p.Name}, &policy)
		if s := policy.Status; len(s.WithoutPeers)+len(s.WithoutWitness)+len(s.Lost)+len(s.CutOff) > 0 ||
			s.ObservedGeneration != policy.Generation {
			unready = time.Now()
		}
		return time.Since(unready) > steady, err
	})
	if err != nil {
		return fmt.Errorf("%w: %v", err, policy.Status.WithoutPeers)
	}
	return nil
}

// Records returns the NodeFences of the pool's machines, oldest first.
func (p *Pool) Records(ctx context.Context) ([]*v1alpha1.NodeFence, error) {
	var list v1alpha1.NodeFenceList
	err := p.installation.Seen.List(ctx, &list)
	var records []*v1alpha1.NodeFence
	for _, record := range list.Items {
		if slices.ContainsFunc(p.Machines, func(m *fakenodes.Machine) bool { return m.Name == record.Spec.NodeName }) {
			records = append(records, &record)
		}
	}
	slices.SortFunc(records, fence.ByAge)
	return records, err
}

// RecordsOf returns the NodeFences of one machine, oldest first.
func (p *Pool) RecordsOf(ctx context.Context, m *fakenodes.Machine) ([]*v1alpha1.NodeFence, error) {
	records, err := p.Records(ctx)
	return slices.DeleteFunc(records, func(r *v1alpha1.NodeFence) bool { return r.Spec.NodeName != m.Name }), err
}

// Machine returns the machine of this name, which the pool must have.
func (p *Pool) Machine(name string) *fakenodes.Machine {
	return p.Machines[slices.IndexFunc(p.Machines, func(m *fakenodes.Machine) bool { return m.Name == name })]
}

// AwaitRecovery waits for a record of the machine to end after the time: as Recovered, or because another fault has silenced
// the new boot. It presses the button of a machine that Tenure leaves off.
func (p *Pool) AwaitRecovery(ctx context.Context, m *fakenodes.Machine, since time.Time) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Minute)
	defer cancel()
	for clock.Sleep(ctx, 250*time.Millisecond) == nil {
		records, _ := p.RecordsOf(ctx, m) // It reads a cache.
		for _, record := range records {
			recovered := meta.FindStatusCondition(record.Status.Conditions, v1alpha1.ConditionRecovered)
			booted := record.Status.Phase == v1alpha1.PhaseRecovered ||
				recovered != nil && recovered.Reason == fence.ReasonDiedAgain
			if record.Status.Phase == v1alpha1.PhaseOff {
				m.SetPower(true)
			} else if booted && record.Status.PhaseSince.After(since) {
				return nil
			}
		}
	}
	return fmt.Errorf("waiting for %s to recover: %w", m.Name, ctx.Err())
}

// AwaitMove returns when the database's pod was seen bound to another node.
func AwaitMove(
	ctx context.Context, db *fakenodes.Database, from *fakenodes.Machine,
) (bound time.Time, node string, err error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Minute)
	defer cancel()
	for clock.Sleep(ctx, 5*time.Millisecond) == nil {
		if pod := db.Pod(); pod != nil && pod.Spec.NodeName != "" && pod.Spec.NodeName != from.Name {
			return time.Now(), pod.Spec.NodeName, nil
		}
	}
	return bound, "", fmt.Errorf("waiting for the database to leave %s: %w", from.Name, ctx.Err())
}
