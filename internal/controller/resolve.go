package controller

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenure/tenure/api/v1alpha1"
	"github.com/tenure/tenure/internal/clock"
	"github.com/tenure/tenure/internal/fencing/device"
	"github.com/tenure/tenure/internal/fencing/outlet"
)

// resolvedDevice is one version of a FenceDevice, with an entry for each of its nodes.
type resolvedDevice struct {
	name       string
	uid        types.UID
	generation int64
	spec       *v1alpha1.FenceDeviceSpec
	// at is when it was resolved, and roster is the count of changes to the Nodes at that time.
	at     clock.Instant
	roster int
	// problem is one that all its outlets have.
	problem error
	entries map[string]*entry
	// assignments has the first of each entry's.
	assignments []string
	*deviceMemory
}

// deviceMemory passes from one version of a device to the next.
type deviceMemory struct {
	// check is the last request for a check that was taken up, and checkAsked is when that was.
	check      string
	checkAsked clock.Instant
	// checking says that the status does not yet answer that request.
	checking bool
	// restsUntil is when the status may be written again. Only the device's reconciler uses it, so it needs no lock.
	restsUntil time.Time
	// slots limits how many of this device's reads run at once, and pace how fast its silent nodes are read.
	slots readLimits
	pace  *rate.Limiter
}

func (d *resolvedDevice) inJob() bool { return d.spec.Job != nil }

// resolve may wait for the agent, so it must be called without the view's lock.
func (o *outlets) resolve(
	ctx context.Context, stored *v1alpha1.FenceDevice, secrets map[string]*corev1.Secret, nodes map[string]*corev1.Node,
) *resolvedDevice {
	d := &resolvedDevice{
		name:       stored.Name,
		uid:        stored.UID,
		generation: stored.Generation,
		spec:       &stored.Spec,
		entries:    map[string]*entry{},
	}
	var opened *device.Device
	opened, d.problem = o.resolver.Open(ctx, d.spec)
	if d.problem == nil && d.inJob() && o.jobs.Image == "" {
		d.problem = errors.New(
			"the device's Jobs need an image that has the tenure binary: give the controller --image, as the chart does",
		)
	}
	for name, node := range nodesOf(d.spec, nodes) {
		e := &entry{device: d, node: name, problem: d.problem, stored: stored.Status.Nodes[name]}
		if d.spec.PlugFrom != nil {
			e.derivedFor = node.UID
		}
		if d.problem == nil {
			e.driver, e.problem = opened.Outlet(node, secrets)
		}
		if e.assignments = outlet.Assignments(d.name, name, ""); e.problem == nil {
			e.assignments = outlet.Assignments(d.name, name, e.driver.Address)
		}
		d.entries[name], d.assignments = e, append(d.assignments, e.assignments[0])
	}
	return d
}

// nodesOf returns the nodes that the device lists, and all that match its pattern. Their policy does not matter, so that
// a node which claims another's plug is found out. A node that is listed and does not exist has only its name.
func nodesOf(spec *v1alpha1.FenceDeviceSpec, existing map[string]*corev1.Node) map[string]*corev1.Node {
	nodes := map[string]*corev1.Node{}
	for name := range spec.Nodes {
		nodes[name] = cmp.Or(existing[name], &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}})
	}
	if deriver, _ := device.NewDeriver(spec.PlugFrom); deriver != nil { // Open reports a bad pattern.
		for name, node := range existing {
			if deriver.Covers(node) {
				nodes[name] = node
			}
		}
	}
	return nodes
}

// install puts a new version of a device in the place of the last, which passes on what it knew. A nil version removes
// the device. The view's lock must be held.
func (o *outlets) install(name string, next *resolvedDevice) {
	if before := o.devices[name]; before != nil {
		delete(o.devices, name)
		if next != nil && next.uid == before.uid {
			next.deviceMemory = before.deviceMemory
		}
		for node, old := range before.entries {
			o.unindex(old)
			if next != nil && next.uid == before.uid && next.entries[node] != nil {
				next.entries[node].inherit(old)
			}
		}
	}
	if next == nil {
		return
	}
	o.devices[name] = next
	for _, e := range next.entries {
		o.index(e)
	}
}

func (e *entry) inherit(old *entry) {
	if old.knowledge == nil {
		return
	}
	e.knowledge, e.verification, e.stored = old.knowledge, old.verification, v1alpha1.OutletStatus{}
	if e.problem == nil && !e.driver.Equal(old.driver) {
		e.state.CredentialsChanged()
	}
}

func (o *outlets) index(e *entry) {
	if o.byNode[e.node] == nil {
		o.byNode[e.node] = map[string]*entry{}
	}
	if o.byNode[e.node][e.device.name] = e; e.problem == nil {
		o.wakeSharers(e)
		o.byAddress[e.driver.Address] = append(o.byAddress[e.driver.Address], e)
		// Looking the entry up indexes it by its BMC's UUID, which the verification of other outlets depends on.
		if member, exists := o.view.tracker.Member(e.node); exists {
			_, _ = o.entryOf(e.device.name, member.Node)
		}
	}
	o.wakeIfInTrouble(e.node)
}

func (o *outlets) unindex(e *entry) {
	e.stopTimer()
	o.byUUID.Set(e, "")
	if delete(o.byNode[e.node], e.device.name); len(o.byNode[e.node]) == 0 {
		delete(o.byNode, e.node)
	}
	if e.problem == nil {
		address := e.driver.Address
		o.byAddress[address] = slices.DeleteFunc(o.byAddress[address], func(other *entry) bool { return other == e })
		if o.wakeSharers(e); len(o.byAddress[address]) == 0 {
			delete(o.byAddress, address)
		}
	}
	o.wakeIfInTrouble(e.node)
}

// wakeSharers is for an entry that comes or goes. That changes whether another device's outlet is shared.
func (o *outlets) wakeSharers(e *entry) {
	if others := o.byAddress[e.driver.Address]; len(others) == 1 && others[0].device.name != e.device.name {
		o.term.devices.wakeSoon(others[0].device.name)
		o.wakeIfInTrouble(others[0].node)
	}
}

func (o *outlets) wakeIfInTrouble(node string) {
	if member, _ := o.view.tracker.Member(node); member.Record != nil || member.Troubled() {
		o.term.wakeNode(node)
	}
}
