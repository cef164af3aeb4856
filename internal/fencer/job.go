package fencer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/tenure/tenure/api/v1alpha1"
	"github.com/tenure/tenure/internal/fence"
)

var (
	errTimedOut = errors.New("its time was up")
	errAborted  = errors.New("it was called off")
)

// job runs one recorded attempt.
type job struct {
	progress atomic.Pointer[fence.Job]
	cancel   context.CancelCauseFunc
	// committed is set by whichever comes first: the command, or a request not to send it.
	committed atomic.Bool

	outlets *outlets
	node    *corev1.Node
	attempt v1alpha1.Attempt
	// mayProceed is asked last thing before a command is sent.
	mayProceed func(context.Context) error
}

func (j *job) state() *fence.Job {
	if j == nil {
		return nil
	}
	return j.progress.Load()
}

func (j *job) abort(how fence.Abort) {
	if j != nil && (!j.committed.Swap(true) || !how.UnlessSent) {
		j.cancel(errAborted)
	}
}

func (l *leader) startJob(record *v1alpha1.NodeFence, facts fence.Facts, index int) {
	j := &job{outlets: l.outlets, node: facts.Node, attempt: record.Status.Attempts[index]}
	j.mayProceed = func(ctx context.Context) error {
		if j.attempt.Action == v1alpha1.PowerOff && record.Spec.Trigger == v1alpha1.TriggerSilence {
			// Reading the device took time, in which the node may have come back.
			pulse, err := l.freshPulse(ctx, j.node.Name)
			if err != nil {
				return err
			}
			if pulse.Blind || !pulse.Kubelet.Renewed.Equal(facts.Kubelet.Renewed) || !pulse.Witness.Renewed.Equal(facts.Witness.Renewed) {
				return errors.New("the evidence no longer holds")
			}
		}
		if !l.term.Valid() {
			return errors.New("the controller's term is over")
		}
		return context.Cause(ctx)
	}
	j.progress.Store(&fence.Job{Attempt: index})
	var ctx context.Context
	ctx, j.cancel = context.WithCancelCause(l.tasks.ctx)
	l.memoOf(record).job = j

	l.tasks.start(func(context.Context) {
		defer j.cancel(nil)
		// The time runs from the record, which is what the next controller will wait out.
		ctx, cancel := context.WithDeadlineCause(ctx, j.attempt.Started.Add(j.attempt.Timeout.Duration), errTimedOut)
		defer cancel()
		run := j.switchOn
		if j.attempt.Action == v1alpha1.PowerOff {
			run = j.switchOff
		}
		result, err := run(ctx)
		outcome := fence.Job{Attempt: index, Result: result}
		if err != nil {
			outcome.Message = strings.ReplaceAll(err.Error(), "\n", "; ")
		}
		if result == v1alpha1.AttemptFailed && errors.Is(context.Cause(ctx), errAborted) {
			outcome.Result = v1alpha1.AttemptLost
		}
		j.progress.Store(&outcome)
		l.wake(j.node.Name)
	})
}

// commandContext leaves a quarter of the time for the read that confirms.
func (j *job) commandContext(ctx context.Context) (context.Context, context.CancelFunc) {
	deadline, _ := ctx.Deadline()
	return context.WithTimeoutCause(ctx, time.Until(deadline)*3/4, errTimedOut)
}

// switchOff sends nothing unless every outlet can be read, for half a level fences nobody.
func (j *job) switchOff(ctx context.Context) (v1alpha1.AttemptResult, error) {
	powers, err := j.outlets.read(ctx, j.node, j.attempt.Outlets)
	if err == nil && !slices.Contains(powers, v1alpha1.PowerOn) {
		return v1alpha1.AttemptAlreadyOff, nil
	}
	if err != nil && !errors.Is(ctx.Err(), context.Canceled) {
		return v1alpha1.AttemptUnreachable, err
	}
	if err := j.mayProceed(ctx); err != nil {
		return v1alpha1.AttemptNotSent, err
	}
	if j.committed.Swap(true) {
		return v1alpha1.AttemptNotSent, errAborted
	}

	command, cancel := j.commandContext(ctx)
	defer cancel()
	refusals := make([]error, len(j.attempt.Outlets))
	var switching sync.WaitGroup
	for i, outlet := range j.attempt.Outlets {
		switching.Go(func() { refusals[i] = j.outlets.switchTo(command, j.node, outlet, v1alpha1.PowerOff) })
	}
	switching.Wait()
	return j.confirm(ctx, errors.Join(refusals...))
}

// switchOn goes in order, since a later outlet's device may get its own power from an earlier one.
func (j *job) switchOn(ctx context.Context) (v1alpha1.AttemptResult, error) {
	command, cancel := j.commandContext(ctx)
	defer cancel()
	var refusals error
	for _, outlet := range j.attempt.Outlets {
		if err := j.mayProceed(ctx); err != nil {
			return v1alpha1.AttemptFailed, err
		}
		refusals = errors.Join(refusals, j.outlets.switchTo(command, j.node, outlet, v1alpha1.PowerOn))
	}
	return j.confirm(ctx, refusals)
}

// confirm goes by a separate read alone, whatever the commands reported.
func (j *job) confirm(ctx context.Context, refusals error) (v1alpha1.AttemptResult, error) {
	powers, err := j.outlets.read(ctx, j.node, j.attempt.Outlets)
	if i := slices.IndexFunc(powers, func(power v1alpha1.Power) bool { return power != j.attempt.Action }); err == nil && i >= 0 {
		err = fmt.Errorf("%s still reads %s", j.attempt.Outlets[i].Device, strings.ToLower(string(powers[i])))
	}
	if err != nil {
		return v1alpha1.AttemptFailed, errors.Join(err, refusals)
	}
	return v1alpha1.AttemptConfirmed, nil
}
