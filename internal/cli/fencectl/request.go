package fencectl

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenure/tenure/api/v1alpha1"
	"github.com/tenure/tenure/internal/clock"
	"github.com/tenure/tenure/internal/fencing/fence"
	"github.com/tenure/tenure/internal/kube"
)

const pollPeriod = 250 * time.Millisecond

// Records returns every NodeFence, oldest first.
func Records(ctx context.Context, clients *kube.Clients) ([]*v1alpha1.NodeFence, error) {
	var list v1alpha1.NodeFenceList
	if err := clients.Tenure.List(ctx, &list); err != nil {
		return nil, explain(err, "list", "nodefences")
	}
	records := make([]*v1alpha1.NodeFence, len(list.Items))
	for i := range list.Items {
		records[i] = &list.Items[i]
	}
	slices.SortFunc(records, fence.ByAge)
	return records, nil
}

func explain(err error, verb, resource string) error {
	if verb == "list" && apierrors.IsNotFound(err) {
		return ErrNotInstalled
	}
	return kube.Explain(err, verb, resource+".tenure.dev")
}

// Target is a node as the administrator saw it in the preview. A request applies to that boot of that machine, and not
// to a later boot.
type Target struct {
	clients *kube.Clients
	Node    *corev1.Node
	// Record is the node's open record, or nil.
	Record *v1alpha1.NodeFence
	// found is the record as it was before Amend changed it, or nil.
	found *v1alpha1.NodeFence
}

// FindTarget reads the node and its open record. It changes nothing.
func FindTarget(ctx context.Context, clients *kube.Clients, name string) (*Target, error) {
	records, err := Records(ctx, clients)
	if err != nil {
		return nil, err
	}
	node, err := clients.Core.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("there is no node %q; `kubectl get nodes` lists them", name)
	}
	return &Target{clients: clients, Node: node, Record: fence.Open(records, name)}, kube.Explain(err, "get", "nodes")
}

// AdoptNewRecord takes in a record that has been opened for the same boot since FindTarget found none. The controller
// often opens one while a person is reading the preview, and a second record would be closed as a duplicate.
func (t *Target) AdoptNewRecord(ctx context.Context) error {
	if t.Record != nil {
		return nil
	}
	records, err := Records(ctx, t.clients)
	open := fence.Open(records, t.Node.Name)
	if open != nil && open.Spec.NodeUID == t.Node.UID && !fence.Rebooted(open, t.Node) {
		t.Record = open
	}
	return err
}

// selfLiftingBrakes lists the brakes that lift without anyone's help.
var selfLiftingBrakes = []string{
	fence.BrakeConcurrency, fence.BrakeBlind, fence.BrakeListening, fence.BrakePowerAfter, fence.BrakeUnheard,
	fence.BrakeStall,
}

// Amend changes the node's open record, or creates a record if there is none.
func (t *Target) Amend(ctx context.Context, change func(*v1alpha1.NodeFenceSpec)) error {
	if t.Record != nil {
		t.found = t.Record.DeepCopy()
		change(&t.Record.Spec)
		return explain(t.clients.Tenure.Patch(ctx, t.Record, client.MergeFrom(t.found)), "patch", "nodefences")
	}
	if t.Node.Status.NodeInfo.BootID == "" {
		return errors.New(
			"the node has never reported a boot ID, so a fence could not tell when it is back: delete the Node instead",
		)
	}
	t.Record = fence.NewRecord(v1alpha1.NodeFenceSpec{
		NodeName:    t.Node.Name,
		NodeUID:     t.Node.UID,
		BootID:      t.Node.Status.NodeInfo.BootID,
		Trigger:     v1alpha1.TriggerManual,
		RequestedBy: t.clients.User(ctx),
	})
	change(&t.Record.Spec)
	return explain(t.clients.Tenure.Create(ctx, t.Record), "create", "nodefences")
}

// stuck says that the fence will not go on by itself.
func stuck(status *v1alpha1.NodeFenceStatus) bool {
	brake := fence.Brake(status)
	if brake != nil && brake.Reason == fence.BrakeNotTestable {
		return false // The test is about to call itself off.
	}
	return fence.Alert(status) != nil && !fence.Retrying(status) ||
		brake != nil && !slices.Contains(selfLiftingBrakes, brake.Reason)
}

// requestRefused reports whether the request turned an open record into a manual fence, and nothing came of it.
func (t *Target) requestRefused() bool {
	if t.found == nil {
		return false
	}
	was, is := t.found, t.Record
	requested := was.Spec.Trigger != is.Spec.Trigger || was.Spec.RequestedBy != is.Spec.RequestedBy ||
		was.Spec.Reason != is.Spec.Reason || was.Spec.Force != is.Spec.Force
	commands := func(record *v1alpha1.NodeFence) int {
		return len(slices.DeleteFunc(slices.Clone(record.Status.Attempts), fence.SentNothing))
	}
	acted := commands(was) != commands(is) || !equality.Semantic.DeepEqual(was.Status.Fence, is.Status.Fence)
	return requested && !acted && (stuck(&is.Status) || fence.Closed(is))
}

// takeRequestBack restores the record's spec to what it was before the request. If the record stayed a manual fence, it
// would lose who opened it and why, and would cut the power once the brake lifts, even if the node had returned. The
// write fails with a conflict if the fence has moved on meanwhile.
func (t *Target) takeRequestBack(ctx context.Context) error {
	amended, spec, name := t.Record.DeepCopy(), &t.Record.Spec, t.Record.Name
	spec.Trigger, spec.RequestedBy, spec.Reason = t.found.Spec.Trigger, t.found.Spec.RequestedBy, t.found.Spec.Reason
	spec.Force = t.found.Spec.Force
	patch := client.MergeFromWithOptions(amended, client.MergeFromWithOptimisticLock{})
	if err := t.clients.Tenure.Patch(ctx, t.Record, patch); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("%s\nThe request stays in the record, and `kubectl delete nodefence %s` calls it off: %w",
			amended.Status.Message, name, explain(err, "patch", "nodefences"))
	}
	return fmt.Errorf(
		"%s\nThe request was refused, and the record %s keeps its own trigger and requester; ask again when the cause is gone",
		amended.Status.Message,
		name,
	)
}

// Follow reports each new step until the record is done. It fails as soon as the fence is stuck or over.
func (t *Target) Follow(
	ctx context.Context, report func(v1alpha1.Step), done func(*v1alpha1.NodeFenceStatus) bool,
) error {
	var reported time.Time
	if steps := t.Record.Status.Timeline; len(steps) > 0 {
		reported = steps[len(steps)-1].Time.Time
	}
	name, asked, trouble := t.Record.Name, t.Record.Generation, "the controller has not taken it up"
	for clock.Sleep(ctx, pollPeriod) == nil {
		var record v1alpha1.NodeFence
		if err := t.clients.Tenure.Get(ctx, client.ObjectKey{Name: name}, &record); apierrors.IsNotFound(err) {
			return fmt.Errorf("the record %s was deleted", name)
		} else if err != nil || record.Status.ObservedGeneration < asked {
			continue
		}
		status, before := &record.Status, reported
		for _, step := range status.Timeline {
			if step.Time.After(before) {
				report(step)
				reported = step.Time.Time
			}
		}
		t.Record, trouble = &record, status.Message
		switch {
		case done(status):
			return nil
		case t.requestRefused():
			if err := t.takeRequestBack(ctx); !apierrors.IsConflict(err) {
				return err
			}
		case fence.Closed(&record):
			return fmt.Errorf("the record %s is closed: %s", name, status.Message)
		case fence.Settling(status):
		case status.Phase == v1alpha1.PhaseHalted:
			return fmt.Errorf("%s\nThe record %s stays open", status.Message, name)
		case status.Phase == v1alpha1.PhaseOff && status.ObservedRecover >= record.Spec.Recover:
			return errors.New(status.Message)
		case stuck(status) && fence.Alert(status) != nil && (status.Release != nil || len(status.Attempts) > 0):
			return fmt.Errorf("%s\nThe record %s stays open, and goes on when it can", status.Message, name)
		case stuck(status):
			return fmt.Errorf(
				"%s\nThe record stays open, and goes on when it can (a request that has not begun lapses after an hour); `kubectl delete nodefence %s` calls it off",
				status.Message,
				name,
			)
		}
	}
	return fmt.Errorf(
		"stopped waiting: %s; the record %s stays open: follow it with `tenure fence history %s`", trouble, name,
		t.Node.Name,
	)
}
