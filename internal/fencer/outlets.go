package fencer

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenure/tenure/api/v1alpha1"
	"github.com/tenure/tenure/internal/device"
	"github.com/tenure/tenure/internal/fence"
)

// agentRetry is how soon an agent that could not be used is looked for again.
const agentRetry = 30 * time.Second

// outlets is every device, resolved for each of its nodes, with what has been read from it.
type outlets struct {
	survey   *survey
	resolver *device.Resolver
	tasks    *tasks
	wake     func(node string)
	// Routine reads have their own limit, so that they never hold up the look at a silent node.
	routine, urgent chan struct{}

	mu             sync.Mutex
	secretVersions []string
	devices        map[string]*resolved
}

type resolved struct {
	uid        types.UID
	generation int64
	at         time.Time
	// problem is one that all its outlets have.
	problem error
	nodes   map[string]*entry
	// check is the last request for a check that was taken up, and checkSince when.
	check      string
	checkSince time.Time
}

// entry is one outlet. The mutex of outlets guards it.
type entry struct {
	outlet     *device.Outlet
	problem    error
	sharedWith string
	// node is the one that the fingerprint was worked out for.
	node types.UID
	// stored is what an earlier leader knew.
	stored v1alpha1.OutletStatus
	*knowledge
}

// knowledge lasts as long as the outlet's fingerprint.
type knowledge struct {
	fingerprint string
	trusted     bool
	// contradicted says that it read off while the node lived.
	contradicted bool
	last         reading
	// underway has the slots, routine or urgent, in which a read runs or waits.
	underway map[chan struct{}]bool
	failures int
}

func newOutlets(s *survey, resolver *device.Resolver, tasks *tasks, wake func(string)) *outlets {
	return &outlets{survey: s, resolver: resolver, tasks: tasks, wake: wake, routine: make(chan struct{}, 4), urgent: make(chan struct{}, 16)}
}

// resolve catches up with the cached devices and Secrets. It costs little when they are unchanged.
func (o *outlets) resolve(ctx context.Context) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	var devices v1alpha1.FenceDeviceList
	var secrets corev1.SecretList
	if err := errors.Join(o.survey.cache.List(ctx, &devices, client.UnsafeDisableDeepCopy), o.survey.cache.List(ctx, &secrets, client.UnsafeDisableDeepCopy)); err != nil {
		return err
	}
	var versions []string
	available := map[string]*corev1.Secret{}
	for i, secret := range secrets.Items {
		available[secret.Name], versions = &secrets.Items[i], append(versions, secret.ResourceVersion)
	}
	slices.Sort(versions)

	next, changed := map[string]*resolved{}, len(devices.Items) != len(o.devices)
	for i := range devices.Items {
		d, r := &devices.Items[i], o.devices[devices.Items[i].Name]
		if r == nil || r.uid != d.UID || r.generation != d.Generation || !slices.Equal(versions, o.secretVersions) || r.problem != nil && time.Since(r.at) > agentRetry {
			r, changed = o.resolveDevice(ctx, d, available), true
		}
		next[d.Name] = r
	}
	if changed {
		markShared(next)
	}
	o.devices, o.secretVersions = next, versions
	return nil
}

func (o *outlets) resolveDevice(ctx context.Context, d *v1alpha1.FenceDevice, available map[string]*corev1.Secret) *resolved {
	before := o.devices[d.Name]
	if before == nil || before.uid != d.UID {
		before = &resolved{check: d.Status.ObservedCheck}
	}
	r := &resolved{uid: d.UID, generation: d.Generation, at: time.Now(), nodes: map[string]*entry{}, check: before.check, checkSince: before.checkSince}
	var opened *device.Device
	opened, r.problem = o.resolver.Open(ctx, &d.Spec)
	for node := range d.Spec.Nodes {
		e := &entry{problem: r.problem, stored: d.Status.Nodes[node], knowledge: &knowledge{}}
		if r.problem == nil {
			e.outlet, e.problem = opened.Outlet(node, available)
		}
		if old := before.nodes[node]; old != nil && old.fingerprint != "" {
			e.knowledge, e.stored = old.knowledge, v1alpha1.OutletStatus{}
			if e.problem == nil && !e.outlet.Equal(old.outlet) {
				e.last, e.failures = reading{}, 0 // New credentials are tried at once.
			}
		}
		r.nodes[node] = e
	}
	return r
}

func markShared(devices map[string]*resolved) {
	users := map[string][]string{}
	each := func(visit func(node string, e *entry)) {
		for _, name := range slices.Sorted(maps.Keys(devices)) {
			for node, e := range devices[name].nodes {
				if e.problem == nil {
					visit(node, e)
				}
			}
		}
	}
	each(func(node string, e *entry) { users[e.outlet.Address] = append(users[e.outlet.Address], node) })
	for _, nodes := range users {
		slices.Sort(nodes)
	}
	each(func(node string, e *entry) {
		e.sharedWith = ""
		if i := slices.IndexFunc(users[e.outlet.Address], func(other string) bool { return other != node }); i >= 0 {
			e.sharedWith = users[e.outlet.Address][i]
		}
	})
}

// current returns the node's entry, brought up to date with its heartbeats, or says why there is none.
// The mutex must be held.
func (o *outlets) current(name string, node *corev1.Node) (*entry, error) {
	d := o.devices[name]
	if d == nil {
		return nil, errors.New("there is no such FenceDevice")
	}
	e := d.nodes[node.Name]
	if e == nil {
		return nil, errors.New("the node is not among the device's nodes")
	}
	if e.problem != nil {
		return nil, e.problem
	}
	if e.node != node.UID {
		e.node = node.UID
		if fingerprint := fmt.Sprintf("%.8x", sha256.Sum256([]byte(e.outlet.Configuration+"\n"+string(node.UID)))); fingerprint != e.fingerprint {
			e.knowledge = &knowledge{underway: map[chan struct{}]bool{}, fingerprint: fingerprint, trusted: e.stored.Trusted && e.stored.Fingerprint == fingerprint}
		}
	}
	switch heard := o.survey.heard(node.Name); {
	case e.last.power == v1alpha1.PowerOn && heard.After(e.last.finished):
		e.trusted, e.contradicted = true, false
	case e.last.power == v1alpha1.PowerOff && heard.After(e.last.finished.Add(longestLag)):
		if e.trusted {
			e.last = reading{} // The node may just have been started, so it is read again at once.
		} else {
			e.contradicted = true
		}
		e.trusted = false
	}
	return e, nil
}

// describe is an outlet as the state machine sees it. The mutex must be held.
func (o *outlets) describe(name string, node *corev1.Node, refuted map[v1alpha1.Outlet]string) fence.Outlet {
	outlet := fence.Outlet{Outlet: v1alpha1.Outlet{Device: name}}
	e, err := o.current(name, node)
	if err != nil {
		outlet.Problem = err.Error()
		return outlet
	}
	outlet.Fingerprint, outlet.SharedWith = e.fingerprint, e.sharedWith
	if e.last.err != nil {
		outlet.Unreadable = e.last.err.Error()
	}
	if e.last.started.After(o.survey.heard(node.Name)) {
		outlet.Power, outlet.Age = e.last.power, time.Since(e.last.finished)
	}
	switch record := refuted[outlet.Outlet]; {
	case record != "":
		outlet.Problem = "it is another machine's outlet, as the NodeFence " + record + " shows: correct it, or delete that record once the wiring is mended"
	case e.sharedWith != "":
		outlet.Problem = "it is the same outlet as " + e.sharedWith + "'s: give each node its own"
	case e.contradicted:
		outlet.Problem = "it reads off while the node is alive: check that it is this node's outlet"
	case !e.trusted:
		outlet.Problem = cmp.Or(outlet.Unreadable, fence.NotYetRead)
	}
	return outlet
}

func (o *outlets) refuted() map[v1alpha1.Outlet]string {
	refuted := map[v1alpha1.Outlet]string{}
	for _, record := range o.survey.records.all() {
		if f := record.Status.Fence; f != nil && f.Refuted {
			for _, outlet := range f.Outlets {
				refuted[outlet] = max(refuted[outlet], record.Name)
			}
		}
	}
	return refuted
}

// of returns the node's outlets, and the levels of its policy if it has exactly one.
func (o *outlets) of(node *corev1.Node, policies []*v1alpha1.FencePolicy) (map[string]fence.Outlet, []fence.Level) {
	refuted := o.refuted()
	o.mu.Lock()
	defer o.mu.Unlock()
	all := map[string]fence.Outlet{}
	for name, d := range o.devices {
		if d.nodes[node.Name] != nil {
			all[name] = o.describe(name, node, refuted)
		}
	}
	if len(policies) != 1 {
		return all, nil
	}
	levels := make([]fence.Level, len(policies[0].Spec.Power))
	for i, level := range policies[0].Spec.Power {
		for _, name := range level.Devices {
			outlet, known := all[name]
			if !known {
				outlet = o.describe(name, node, refuted)
			}
			levels[i] = append(levels[i], outlet)
		}
	}
	return all, levels
}
