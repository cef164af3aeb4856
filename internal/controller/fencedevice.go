package controller

import (
	"context"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenure/tenure/api/v1alpha1"
	"github.com/tenure/tenure/internal/clock"
	"github.com/tenure/tenure/internal/fencing/device"
	"github.com/tenure/tenure/internal/fencing/fence"
	"github.com/tenure/tenure/internal/fencing/outlet"
)

const (
	// agentRetry is how soon an agent that could not be used is looked for again.
	agentRetry = 30 * time.Second
	// checkRecheck is the time between looks at a check that waits for a heartbeat, whose node may fall silent instead.
	checkRecheck = time.Second
)

// deviceReconciler resolves a FenceDevice into outlets, has them read, and writes what is known into its status.
type deviceReconciler struct{ *term }

func (r deviceReconciler) reconcile(ctx context.Context, name string) (wait time.Duration, _ error) {
	r.resolveIfNeeded(ctx, name)

	var stored *v1alpha1.FenceDevice
	var status v1alpha1.FenceDeviceStatus
	var memory *deviceMemory
	var problem error
	r.view.locked(func(now clock.Instant) {
		for _, policy := range r.view.tracker.PoliciesUsing(name) {
			r.policies.wakeSoon(policy)
		}
		d := r.outlets.devices[name]
		if r.view.devices[name] == nil {
			r.metrics.forgetDevice(name)
		}
		if d == nil || r.outlets.outdated[name] != nil {
			return
		}
		stored, memory, problem = r.view.devices[name], d.deviceMemory, d.problem
		if status = r.inspect(stored, d); d.checking {
			wait = checkRecheck
		}
		if problem != nil {
			wait = soonest(wait, max(d.at.Add(agentRetry).Sub(now), shortestWait))
		}
		if r.view.term == r.term {
			r.metrics.countOutlets(name, status)
		}
	})
	if stored == nil {
		return 0, nil
	}

	ready := readiness(len(status.Nodes), problemsIn(status), "outlet", "can be switched")
	if problem != nil {
		ready.Status, ready.Reason, ready.Message = metav1.ConditionFalse, ReasonAgentUnusable, problem.Error()
	}
	next := &v1alpha1.FenceDevice{ObjectMeta: *stored.ObjectMeta.DeepCopy(), Status: status}
	setCondition(next, &next.Status.Conditions, ready)
	if equality.Semantic.DeepEqual(next.Status, stored.Status) {
		return wait, nil
	}
	stored.Spec.DeepCopyInto(&next.Spec)
	rest, err := r.writeUnlessResting(ctx, memory, stored, next)
	return soonest(wait, rest), err
}

func problemsIn(status v1alpha1.FenceDeviceStatus) map[string]string {
	problems := map[string]string{}
	for node, shown := range status.Nodes {
		if shown.Problem != "" {
			problems[node] = shown.Problem
		}
	}
	return problems
}

// resolveIfNeeded catches up with the device's spec and Secrets, with the Nodes that it derives plugs from, and with an
// agent that could not be used.
func (r deviceReconciler) resolveIfNeeded(ctx context.Context, name string) {
	var (
		o       = r.outlets
		needed  bool
		stored  *v1alpha1.FenceDevice
		secrets map[string]*corev1.Secret
		nodes   map[string]*corev1.Node
		cause   *change
		roster  int
	)
	r.view.locked(func(now clock.Instant) {
		stored, cause, roster = r.view.devices[name], o.outdated[name], o.roster
		d := o.devices[name]
		needed = cause != nil ||
			d != nil &&
				(d.spec.PlugFrom != nil && d.roster != roster || d.problem != nil && now.Sub(d.at) >= agentRetry)
		if needed {
			secrets, nodes = maps.Clone(r.view.secrets), r.view.tracker.Nodes()
		}
	})
	if !needed {
		return
	}
	var next *resolvedDevice
	if stored != nil {
		next = o.resolve(ctx, stored, secrets, nodes)
		next.deviceMemory = &deviceMemory{check: stored.Status.ObservedCheck, slots: newReadLimits(), pace: newPace()}
	}
	r.view.locked(func(now clock.Instant) {
		if next != nil {
			next.at, next.roster = now, roster
		}
		// If the device has changed again meanwhile, it stays outdated, and its reconciler has been woken for that.
		if o.install(name, next); cause != nil && o.outdated[name] == cause {
			delete(o.outdated, name)
			for node := range cause.waiting {
				r.wakeNode(node)
			}
		}
	})
}

// inspect plans the routine reads, and returns the device's status with its conditions as they were. The view's lock
// must be held.
func (r deviceReconciler) inspect(stored *v1alpha1.FenceDevice, d *resolvedDevice) v1alpha1.FenceDeviceStatus {
	if check := stored.Annotations[fence.CheckAnnotation]; check != d.check {
		d.check, d.checkAsked = check, r.view.now
	}
	status := v1alpha1.FenceDeviceStatus{
		ObservedGeneration: d.generation, ObservedCheck: d.check, Warning: device.Warning(d.spec.Agent),
		Conditions: slices.Clone(stored.Status.Conditions), Nodes: map[string]v1alpha1.OutletStatus{},
	}
	for name := range d.entries {
		member, exists := r.view.tracker.Member(name)
		if !exists {
			status.Nodes[name] = v1alpha1.OutletStatus{
				Problem: "there is no such Node: correct the name, or remove the entry",
			}
			continue
		}
		e, err := r.outlets.entryOf(d.name, member.Node)
		if err != nil {
			status.Nodes[name] = outlet.UnresolvedStatus(err.Error(), stored.Status.Nodes[name])
			continue
		}
		r.outlets.planRoutineRead(e)
		e.shown = r.outlets.statusOf(e)
		status.Nodes[name] = e.shown
		if alive := !member.Troubled() && !member.Kubelet.Renewed.IsZero(); !e.state.AnswersCheck(d.checkAsked, alive) {
			status.ObservedCheck = stored.Status.ObservedCheck
		}
	}
	d.checking = status.ObservedCheck != d.check
	return status
}
