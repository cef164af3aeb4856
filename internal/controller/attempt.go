package controller

import (
	"cmp"
	"context"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenure/tenure/api/v1alpha1"
	"github.com/tenure/tenure/internal/clock"
	"github.com/tenure/tenure/internal/fencing/attempt"
	"github.com/tenure/tenure/internal/fencing/attempt/runner"
	"github.com/tenure/tenure/internal/fencing/device/agentjob"
	"github.com/tenure/tenure/internal/fencing/fence"
	"github.com/tenure/tenure/internal/fencing/outlet"
)

// runningAttempt is an attempt that this term has started or adopted. Its methods allow a nil receiver.
type runningAttempt struct {
	runner *runner.Runner
	latest atomic.Pointer[fence.Progress]
}

func (a *runningAttempt) progress() *fence.Progress {
	if a == nil {
		return nil
	}
	return a.latest.Load()
}

func (a *runningAttempt) abort(how fence.Abort) {
	if a != nil {
		a.runner.Abort(how.UnlessSent)
	}
}

// startAttempt runs the machine that begin makes, beside the reconciler, and wakes the node when it has ended.
func (t *term) startAttempt(
	record *v1alpha1.NodeFence, node *corev1.Node, index int, begin func(*v1alpha1.NodeFence, int) *attempt.Machine,
) *runningAttempt {
	a := &runningAttempt{runner: runner.New(begin(record, index), attemptShell{t, node, t.refTo(record, index)})}
	a.latest.Store(&fence.Progress{Attempt: index})
	t.tasks.start(func(ctx context.Context) {
		finish := a.runner.Run(ctx)
		a.latest.Store(&fence.Progress{Attempt: index, Result: finish.Result, Message: finish.Message})
		t.fences.wake(record.Spec.NodeName)
	})
	return a
}

// refTo returns how a Job finds the attempt.
func (t *term) refTo(record *v1alpha1.NodeFence, index int) agentjob.Attempt {
	return agentjob.Attempt{
		Record: record.Name, RecordUID: record.UID, Index: index, Action: record.Status.Attempts[index].Action,
		WitnessNamespace: t.view.WitnessNamespace,
	}
}

// attemptShell is the controller's [runner.Shell].
type attemptShell struct {
	*term
	node *corev1.Node
	ref  agentjob.Attempt
}

func (s attemptShell) Read(ctx context.Context, outlets []v1alpha1.Outlet) []attempt.Reading {
	return s.outlets.read(ctx, s.node, outlets)
}

func (s attemptShell) Look(ctx context.Context) (facts attempt.Facts, err error) {
	// A list needs no right that the roles of earlier releases lack.
	var records v1alpha1.NodeFenceList
	if err := s.live.List(ctx, &records, client.MatchingFields{"metadata.name": s.ref.Record}); err != nil {
		return facts, err
	}
	// The heartbeats are read last, so that a slow request for anything else cannot hide a renewal.
	read, err := s.readFresh(ctx, s.node.Name, readOptions{})
	if err != nil {
		return facts, err
	}
	if len(records.Items) == 1 {
		facts.Record = &records.Items[0]
	}
	s.view.locked(func(clock.Instant) {
		known := s.facts(s.node.Name, read)
		facts.Node, facts.Pause, facts.Heartbeats = known.Node, known.Pause, known.Heartbeats
	})
	facts.TermValid = s.valid()
	return facts, nil
}

func (s attemptShell) Send(ctx context.Context, meant v1alpha1.Outlet, power v1alpha1.Power) (attempt.Report, error) {
	return s.outlets.send(ctx, s.node, meant, power, &s.ref)
}

// Await takes no reading from the report, because its age is not known.
func (s attemptShell) Await(ctx context.Context, meant v1alpha1.Outlet) (attempt.Report, error) {
	defer s.outlets.noteSwitch(s.node, meant, outlet.Reading{})
	report, err := s.outlets.jobs.Await(ctx, s.ref.JobName(meant.Device))
	return report, cmp.Or(err, report.Err())
}

// removeEndedJobs deletes the Jobs of each attempt whose end has just been stored. That also stops any that has yet to run.
func (t *term) removeEndedJobs(before, after *v1alpha1.NodeFence) {
	for i, was := range before.Status.Attempts {
		stillRuns := after.Status.Attempts[i].Result == "" && !fence.Closed(after)
		if was.Jobs == 0 || was.Result != "" || stillRuns {
			continue
		}
		for _, switched := range was.Outlets {
			t.tasks.start(func(ctx context.Context) {
				t.outlets.jobs.Remove(ctx, t.refTo(after, i).JobName(switched.Device))
			})
		}
	}
}
