package controller

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenure/tenure/api/v1alpha1"
	"github.com/tenure/tenure/internal/clock"
	"github.com/tenure/tenure/internal/fencing/fence"
	"github.com/tenure/tenure/internal/fencing/outlet"
	"github.com/tenure/tenure/internal/fencing/pause"
	"github.com/tenure/tenure/internal/fencing/tracker"
	"github.com/tenure/tenure/internal/printable"
)

// mostUnprotected limits how many nodes a status gives a reason for.
const mostUnprotected = 500

// policyReconciler writes into a FencePolicy's status which of its nodes it could fence, and what holds it.
type policyReconciler struct{ *term }

// coverage is what a policy can do for its nodes at one moment.
type coverage struct {
	protected, withoutWitness, lost, cutOff []string
	// These give the reason for each such node.
	unprotected, unisolable, withoutPeers, withoutWatchdog map[string]string
	held                                                   metav1.Condition
}

func (c *coverage) addPeers(node string, state tracker.PeerState) {
	switch {
	case state.Lost:
		c.lost = append(c.lost, node)
	case state.CutOff:
		c.cutOff = append(c.cutOff, node)
	case state.Obstacle != "" && len(c.withoutPeers) < mostUnprotected:
		c.withoutPeers[node] = string(state.Obstacle)
	}
}

func (r policyReconciler) reconcile(ctx context.Context, name string) (wait time.Duration, _ error) {
	r.view.fencesFirst.yield(ctx)
	var stored *v1alpha1.FencePolicy
	var c coverage
	checks := map[string]string{}
	r.view.locked(func(clock.Instant) {
		if stored = r.view.policies[name]; stored == nil {
			r.metrics.forgetPolicy(name)
			return
		}
		// A device is nearly always resolved in a moment, and the status must not flap meanwhile.
		if wait = r.outlets.graceLeft(stored); wait > 0 {
			stored = nil
			return
		}
		c, wait = r.coverageOf(name), pause.NextEnd(r.view.pause, r.view.wallClock())
		for _, name := range fence.Devices(stored.Spec) {
			if device := r.view.devices[name]; device != nil {
				checks[name] = device.Status.ObservedCheck
			}
		}
		if r.view.term == r.term {
			r.metrics.countCoverage(stored, c)
		}
	})
	if stored == nil {
		return wait, nil
	}
	next := stored.DeepCopy()
	next.Status = v1alpha1.FencePolicyStatus{
		ObservedGeneration: stored.Generation, Conditions: next.Status.Conditions, ProtectedNodes: c.protected,
		WithoutWitness: c.withoutWitness, Unprotected: map[string]string{}, Warnings: r.warnings(stored, c),
		WithoutPeers: c.withoutPeers, Lost: c.lost, CutOff: c.cutOff, ObservedChecks: checks,
	}
	for range c.protected {
		next.Status.Selected, next.Status.Protected = next.Status.Selected+1, next.Status.Protected+1
	}
	for _, node := range slices.Sorted(maps.Keys(c.unprotected)) {
		if next.Status.Selected++; len(next.Status.Unprotected) < mostUnprotected {
			next.Status.Unprotected[node] = c.unprotected[node]
		}
	}
	setCondition(next, &next.Status.Conditions, policyReadiness(stored, c))
	setCondition(next, &next.Status.Conditions, c.held)
	if equality.Semantic.DeepEqual(next.Status, stored.Status) {
		return wait, nil
	}
	return wait, r.writeStatus(ctx, next, stored.Status.Conditions, next.Status.Conditions)
}

// coverageOf needs the view's lock.
func (r policyReconciler) coverageOf(policy string) coverage {
	v, pauses := r.view, pause.InForce(r.view.pause, r.view.wallClock())
	c := coverage{
		unprotected: map[string]string{}, unisolable: map[string]string{}, withoutPeers: map[string]string{},
		withoutWatchdog: map[string]string{},
	}
	for _, member := range v.tracker.SelectedBy(policy) {
		node := member.Node.Name
		facts := fence.Facts{
			Node: member.Node, Heartbeats: member.Heartbeats, Policies: member.Policies,
			Pause: pause.Among(pauses, node), ClusterHealth: v.tracker.ClusterHealth(node, v.now),
			Watchdog: v.judgeWatchdog(member.Node, nil),
		}
		if !member.HasWitness() {
			c.withoutWitness = append(c.withoutWitness, node)
		}
		c.addPeers(node, v.tracker.PeerState(node))
		facts.Wiring = r.outlets.wiring(member.Node, member.Policies)
		for _, level := range append(facts.Levels, facts.Storage) {
			for i, o := range level {
				if stored := v.devices[o.Device]; stored != nil {
					level[i] = outlet.AfterTakeover(o, stored.Status.Nodes[node])
				}
			}
		}
		if reason := facts.Unprotected(); reason != "" {
			c.unprotected[node] = reason
		} else {
			c.protected = append(c.protected, node)
			if problem := facts.WatchdogProblem(); problem != "" {
				c.withoutWatchdog[node] = problem
			}
		}
		if trouble := facts.Storage.Trouble(); trouble != "" && len(facts.Levels) > 0 {
			c.unisolable[node] = trouble
		}
	}
	c.held = metav1.Condition{Type: v1alpha1.ConditionHeld, Status: metav1.ConditionTrue}
	if c.held.Reason, c.held.Message = fence.BrakePaused, pause.Among(pauses, ""); c.held.Message == "" {
		c.held.Reason, c.held.Message = fence.BrakeStorm, v.tracker.Storm(policy)
	}
	if c.held.Message == "" {
		c.held.Status, c.held.Reason = metav1.ConditionFalse, fence.ReasonAsExpected
	}
	return c
}

func policyReadiness(policy *v1alpha1.FencePolicy, c coverage) metav1.Condition {
	verb := "can be fenced"
	if policy.Spec.Mode != v1alpha1.ModeEnforce {
		verb = "could be fenced, but the policy is a dry run"
	}
	ready := readiness(len(c.protected)+len(c.unprotected), c.unprotected, "node", verb)
	if _, err := metav1.LabelSelectorAsSelector(&policy.Spec.NodeSelector); err != nil {
		ready.Reason = ReasonInvalidSelector
		ready.Message = "the nodeSelector is not valid, so it selects nothing: " + err.Error()
	}
	return ready
}

func (r policyReconciler) warnings(policy *v1alpha1.FencePolicy, c coverage) (warnings []string) {
	if policy.Spec.Kdump != nil && !r.view.listensForKdump() {
		warnings = append(warnings, "the controller does not listen for kdump notices, so a crash dump would lose its "+
			"power: set --kdump-bind-address, or kdump.enabled in the chart")
	}
	if len(c.withoutWatchdog) > 0 {
		warnings = append(warnings, fmt.Sprintf("%s could be fenced only by a power level; %s",
			printable.Count(len(c.withoutWatchdog), "node"), firstProblem(c.withoutWatchdog)))
	}
	if len(c.unisolable) > 0 {
		warnings = append(warnings, fmt.Sprintf("%s could not be isolated, and would be switched off at once; %s",
			printable.Count(len(c.unisolable), "node"), firstProblem(c.unisolable)))
	}
	return warnings
}
