package fencectl

import (
	"context"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenure/tenure/api/v1alpha1"
	"github.com/tenure/tenure/internal/fencing/fence"
	"github.com/tenure/tenure/internal/fencing/tracker"
	"github.com/tenure/tenure/internal/kube"
	"github.com/tenure/tenure/internal/printable"
)

// Preview says, line by line, what a request would act on.
func (t *Target) Preview(ctx context.Context, deletesPods bool) (lines []string, _ error) {
	say := func(format string, args ...any) { lines = append(lines, fmt.Sprintf(format, args...)) }
	policies, err := t.policies(ctx)
	if err != nil {
		return nil, err
	}
	for _, policy := range policies {
		spec := policy.Spec
		say("Policy:  %s (%s), %s; afterwards %s", policy.Name, spec.Mode, means(spec), spec.AfterRelease)
		if spec.Kdump != nil {
			say("Kdump:   a silent node first has %v to send a notice", spec.Kdump.Wait.Duration)
		}
		if why := policy.Status.Unprotected[t.Node.Name]; why != "" {
			say("Warning: %s", why)
		}
	}
	if len(policies) == 0 {
		say("Policy:  none selects this node")
	}
	if t.Record != nil {
		say("Record:  %s is open (%s): %s", t.Record.Name, t.Record.Status.Phase, t.Record.Status.Message)
	}
	lease, err := t.clients.Leases.Get(ctx, corev1.NamespaceNodeLease, t.Node.Name)
	if err == nil && lease.Spec.RenewTime != nil {
		say("Kubelet: last renewed %v ago", max(0, t.clients.Now().Sub(lease.Spec.RenewTime.Time)).Round(time.Second))
	}
	if !deletesPods {
		return lines, nil
	}
	if pods, err := t.movablePods(ctx); err != nil {
		say("Pods:    unknown: %v", err)
	} else {
		say("Deletes: %s", strings.TrimSpace(printable.Count(len(pods), "pod")+" "+fence.Some(fence.PodNames(pods))))
	}
	return lines, nil
}

// policies returns those that select the node, with their defaults filled in.
func (t *Target) policies(ctx context.Context) (selecting []*v1alpha1.FencePolicy, _ error) {
	stored, err := readPolicies(ctx, t.clients, nil)
	for _, policy := range stored {
		if parsed := tracker.ParsePolicy(&policy); parsed.Selects(t.Node) {
			policy.Spec = parsed.Spec
			selecting = append(selecting, &policy)
		}
	}
	return selecting, err
}

// movablePods leaves out DaemonSet and static pods.
func (t *Target) movablePods(ctx context.Context) (movable []*corev1.Pod, _ error) {
	pods, err := t.clients.Core.CoreV1().Pods("").
		List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=" + t.Node.Name})
	if err != nil {
		return nil, kube.Explain(err, "list", "pods")
	}
	for _, pod := range pods.Items {
		if !fence.BelongsToNode(&pod) {
			movable = append(movable, &pod)
		}
	}
	return movable, nil
}

func means(policy v1alpha1.FencePolicySpec) string {
	var levels []string
	for _, level := range policy.Power {
		levels = append(levels, strings.Join(level.Devices, " and "))
	}
	if policy.Watchdog != nil {
		levels = append(levels, "the node's watchdog")
	}
	power := "with " + strings.Join(levels, ", or else ")
	if policy.Isolate == nil {
		return power
	}
	storage := "cuts the storage with " + strings.Join(policy.Isolate.Devices, " and ")
	if len(levels) == 0 {
		return storage + ", and never the power"
	}
	return fmt.Sprintf("%s, and after %v the power %s", storage, policy.Isolate.PowerAfter.Duration, power)
}
