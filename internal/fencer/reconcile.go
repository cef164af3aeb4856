package fencer

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/tenure/tenure/api/v1alpha1"
	"github.com/tenure/tenure/internal/fence"
)

const (
	// mostSteps keeps one node from starving the others.
	mostSteps       = 16
	parallelDeletes = 16
	longestNote     = 1000
)

func unfinished(record *v1alpha1.NodeFence) bool {
	return !fence.Closed(record) || controllerutil.ContainsFinalizer(record, fence.Finalizer)
}

// Reconcile takes one node as far as it can go now. It never fails, since the tick retries sooner than a back-off would.
func (l *leader) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	select {
	case <-l.begun:
	case <-ctx.Done():
		return reconcile.Result{}, nil
	}
	pass, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	var err error
	for steps, again := 0, true; again && err == nil && steps < mostSteps; steps++ {
		// After any write, the cache is behind.
		again, err = l.advance(pass, request.Name, steps > 0)
	}
	if err != nil && !apierrors.IsConflict(err) && ctx.Err() == nil {
		l.failures.Log(ctrllog.FromContext(ctx), "fence", err)
	}
	return reconcile.Result{}, nil
}

// advance steps each of the node's records once, and reports whether to go on.
func (l *leader) advance(ctx context.Context, node string, fresh bool) (again bool, err error) {
	own := slices.DeleteFunc(l.records.all(), func(r *v1alpha1.NodeFence) bool { return r.Spec.NodeName != node || !unfinished(r) })
	if len(own) == 0 {
		return l.detect(ctx, node, fresh)
	}
	slices.SortFunc(own, fence.ByAge)
	for _, record := range own {
		more, err := l.step(ctx, record, fresh)
		if err != nil {
			return false, err
		}
		again = again || more
	}
	return again, nil
}

func (l *leader) detect(ctx context.Context, node string, fresh bool) (again bool, err error) {
	facts, err := l.gather(ctx, node, nil, fresh)
	if err != nil {
		return false, err
	}
	if facts.Node == nil {
		return false, l.forgetWitness(ctx, node)
	}
	spec, actions := fence.Detect(facts)
	if spec == nil {
		return l.perform(ctx, nil, facts, actions)
	}
	record := fence.NewRecord(*spec)
	return true, l.stored(record, l.writer.Create(ctx, record))
}

// stored takes note of a write's result.
func (l *leader) stored(record *v1alpha1.NodeFence, err error) error {
	if err == nil {
		l.records.put(record)
	} else if apierrors.IsNotFound(err) {
		l.records.drop(record.UID)
	}
	return err
}

func (l *leader) step(ctx context.Context, record *v1alpha1.NodeFence, fresh bool) (again bool, err error) {
	if changed, err := l.keepFinalizer(ctx, record); changed {
		return true, err
	}
	facts, err := l.gather(ctx, record.Spec.NodeName, record, fresh)
	if err != nil {
		return false, err
	}
	now := time.Now().Truncate(time.Microsecond)
	status, actions := fence.Step(record, facts, now)
	changed := !equality.Semantic.DeepEqual(status, record.Status)
	if changed {
		before := record
		record = record.DeepCopy()
		record.Status = status
		if err := l.stored(record, l.writer.Status().Update(ctx, record)); err != nil {
			return false, err
		}
		l.announce(ctx, before, record, facts.Node, now)
	}
	again, err = l.perform(ctx, record, facts, actions)
	return again || changed, err
}

// keepFinalizer guards an open record and marks it as an original, and lets go of a closed one.
func (l *leader) keepFinalizer(ctx context.Context, record *v1alpha1.NodeFence) (changed bool, err error) {
	next := record.DeepCopy()
	if fence.Closed(record) {
		l.forget(record)
		changed = controllerutil.RemoveFinalizer(next, fence.Finalizer)
	} else if record.DeletionTimestamp == nil {
		changed = controllerutil.AddFinalizer(next, fence.Finalizer)
		if next.Annotations[fence.AdoptedAnnotation] == "" {
			metav1.SetMetaDataAnnotation(&next.ObjectMeta, fence.AdoptedAnnotation, string(record.UID))
			changed = true
		}
	}
	if !changed {
		return false, nil
	}
	err = l.stored(next, l.writer.Patch(ctx, next, client.MergeFromWithOptions(record, client.MergeFromWithOptimisticLock{})))
	if err == nil && next.DeletionTimestamp != nil && len(next.Finalizers) == 0 {
		l.records.drop(next.UID)
	}
	return true, err
}

func (l *leader) forget(record *v1alpha1.NodeFence) {
	if job := l.jobs[record.UID]; job != nil {
		job.abort()
	}
	delete(l.jobs, record.UID)
	delete(l.workloads, record.UID)
}

func (l *leader) perform(ctx context.Context, record *v1alpha1.NodeFence, facts fence.Facts, actions []fence.Action) (again bool, err error) {
	for _, action := range actions {
		switch action := action.(type) {
		case fence.Refresh:
			again = true
		case fence.Read:
			l.outlets.readSoon(facts.Node, action)
		case fence.Switch:
			l.startJob(record, facts, action.Attempt)
		case fence.Abort:
			if job := l.jobs[record.UID]; job != nil {
				job.abort()
			}
		case fence.Mark:
			marked := facts.Node.DeepCopy()
			action.Apply(marked, metav1.Now())
			// The version makes sure that this is the node that was judged, with the taints that were seen.
			again, err = true, l.writer.Patch(ctx, marked, client.MergeFromWithOptions(facts.Node, client.MergeFromWithOptimisticLock{}))
		case fence.DeletePods:
			again, err = true, l.deletePods(ctx, record, action.Pods)
		}
		if err != nil {
			return false, err
		}
	}
	return again, nil
}

func (l *leader) deletePods(ctx context.Context, record *v1alpha1.NodeFence, pods []*corev1.Pod) error {
	var deleting errgroup.Group
	deleting.SetLimit(parallelDeletes)
	for _, pod := range pods {
		deleting.Go(func() error {
			err := l.writer.Delete(ctx, pod, client.GracePeriodSeconds(0), client.Preconditions{UID: &pod.UID})
			if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
				return nil
			}
			return err
		})
	}
	err := deleting.Wait()
	if err != nil && !errors.Is(err, context.Canceled) {
		l.events.Eventf(record, nil, corev1.EventTypeWarning, "PodNotDeleted", "Release", "%.*s", longestNote, err.Error())
	}
	return err
}

// announce turns the new steps into log lines, events and metrics.
func (l *leader) announce(ctx context.Context, before, record *v1alpha1.NodeFence, node *corev1.Node, now time.Time) {
	l.metrics.stepped(&before.Status, &record.Status)
	for _, step := range record.Status.Timeline {
		if !step.Time.Time.Equal(now) {
			continue
		}
		ctrllog.FromContext(ctx).Info(step.Message, "record", record.Name, "step", step.Reason)
		kind, note := corev1.EventTypeNormal, strings.ToValidUTF8(step.Message[:min(len(step.Message), longestNote)], "")
		if step.Warning {
			kind = corev1.EventTypeWarning
		}
		l.events.Eventf(record, nil, kind, step.Reason, "Fence", "%s", note)
		if node != nil && node.UID == record.Spec.NodeUID {
			l.events.Eventf(node, record, kind, step.Reason, "Fence", "%s", note)
		}
	}
}
