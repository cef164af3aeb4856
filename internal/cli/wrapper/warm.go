package wrapper

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/tenure/tenure/election"
	"github.com/tenure/tenure/internal/clock"
	"github.com/tenure/tenure/internal/lease/candidate"
	"github.com/tenure/tenure/internal/lease/deathproof"
	"github.com/tenure/tenure/internal/lease/runopts"
	"github.com/tenure/tenure/internal/process/supervise"
	"github.com/tenure/tenure/internal/process/warm"
)

var errProgramExited = errors.New("the program has exited")

// openTerm is a term whose work waits until done is closed.
type openTerm struct {
	*election.Term
	ctx  context.Context
	done chan struct{}
}

// warmShell performs what the machine in package warm decides. Its loop waits for nothing but the next event.
type warmShell struct {
	*Wrapper
	ctx   context.Context
	stop  context.CancelCauseFunc
	state warm.State
	// answers are the results of actions that failed at once.
	answers []warm.Event

	// program is nil while none runs. news and verdicts are then nil too.
	program    *supervise.Resident
	news       <-chan supervise.News
	verdicts   chan string
	stopChecks func()
	// result is how the last program ended.
	result error

	term      openTerm
	cancelled <-chan struct{}
	leading   atomic.Pointer[election.Term]
}

// runWarm keeps the program running between terms.
func (w *Wrapper) runWarm(ctx context.Context, stop context.CancelCauseFunc) error {
	timings := candidate.Config{RetryPeriod: w.Election.RetryPeriod}
	s := &warmShell{Wrapper: w, ctx: ctx, stop: stop, state: warm.New(warm.Config{
		ChecksHealth: w.Probe != nil, PromoteTimeout: w.StartTimeout, FollowTimeout: w.drainTimeout(),
		StandBack: timings.StandBack(),
	})}
	w.setFitness(false, "")
	terms, elected := make(chan openTerm), make(chan error, 1)
	go func() {
		elected <- w.compete(ctx, func(ctx context.Context, term *election.Term) error {
			done := make(chan struct{})
			terms <- openTerm{term, ctx, done}
			<-done
			return nil
		})
	}()

	s.step(warm.Tick{})
	for stopping := ctx.Done(); ; {
		select {
		case <-time.After(clock.SleepFor(s.state.Wake())):
			s.step(warm.Tick{})
		case <-stopping:
			stopping = nil
			s.step(warm.Stop{})
		case s.term = <-terms:
			s.cancelled = s.term.ctx.Done()
			s.step(warm.Won{})
		case <-s.cancelled:
			s.cancelled = nil
			s.step(warm.StepDown{})
		case holder := <-w.holders:
			s.step(warm.HolderChanged{Identity: holder})
		case fault := <-s.verdicts:
			s.step(warm.Health{Failure: fault})
		case news := <-s.news:
			s.step(s.eventFor(news))
		case err := <-elected:
			return s.shutDown(err)
		}
	}
}

func (s *warmShell) step(event warm.Event) {
	for s.answers = append(s.answers, event); len(s.answers) > 0; s.answers = s.answers[1:] {
		var actions []warm.Action
		s.state, actions = warm.Step(s.state, s.answers[0], clock.Now())
		for _, action := range actions {
			s.perform(action)
		}
	}
}

func (s *warmShell) perform(action warm.Action) {
	switch action := action.(type) {
	case warm.StartProgram:
		s.startProgram()
	case warm.KillProgram:
		s.program.Kill()
		s.log("Killing the program, because it may be promoted", "reason", action.Reason)
	case warm.Promote:
		s.promote()
	case warm.Serve:
		runopts.Serve(s.term.ctx)
		s.leading.Store(s.term.Term)
		s.log("Promoted the program")
	case warm.Demote:
		s.leading.Store(nil)
		s.program.StartHook(supervise.Hook{Args: s.Demote, Env: s.commandEnv(s.term.Term, action.Holder)})
	case warm.Unbind:
		s.program.Unbind()
		s.log("Demoted the program")
	case warm.EndWork:
		close(s.term.done)
	case warm.Follow:
		s.program.StartHook(supervise.Hook{Args: s.Demote, Env: s.commandEnv(nil, action.Holder)})
	case warm.FollowFailed:
		s.log(
			"--on-demote could not make this standby follow the holder, and will be run again",
			"error",
			action.Failure,
		)
	case warm.KillCommand:
		s.program.KillHook()
	case warm.Fitness:
		s.setFitness(action.Fit, action.Fault)
	case warm.Exit:
		s.stop(errProgramExited)
	}
}

func (s *warmShell) startProgram() {
	program, err := s.supervisor.Start(supervise.Term{Env: s.programEnv(nil), Leeway: s.killLead(), Grace: s.grace()})
	if s.result = err; err != nil {
		s.answers = append(s.answers, warm.ProgramEnded{})
		return
	}
	s.program, s.news, s.stopChecks = program, program.News(), func() {}
	if s.Probe == nil {
		return
	}
	// Each program has a channel of its own, so that a verdict on the last one cannot reach the next.
	ctx, cancel := context.WithCancel(s.ctx)
	verdicts := make(chan string)
	stop := s.watchHealth(ctx, &s.leading, func(fault string) {
		select {
		case verdicts <- fault:
		case <-ctx.Done():
		}
	})
	s.verdicts, s.stopChecks = verdicts, func() {
		cancel()
		go stop()
	}
}

func (s *warmShell) promote() {
	if err := s.program.Bind(s.killAt(s.term.Term), deathproof.LockFrom(s.term.ctx)); err != nil {
		s.answers = append(s.answers, warm.CommandEnded{Failure: err.Error()})
		return
	}
	s.program.StartHook(supervise.Hook{Args: s.Promote, Env: s.commandEnv(s.term.Term, s.Elector.Identity())})
}

func (s *warmShell) eventFor(news supervise.News) warm.Event {
	if news.HookEnded != nil {
		return warm.CommandEnded{Failure: news.HookEnded.Failure}
	}
	s.stopChecks()
	s.program.Close()
	s.leading.Store(nil)
	s.program, s.news, s.verdicts, s.result = nil, nil, nil, exitResult(news.Exit, news.Err)
	forced := news.Exit.Forced && news.Err == nil
	if forced {
		s.log("Killed the program, because it was not demoted, or did not stop, in time")
	}
	return warm.ProgramEnded{Forced: forced}
}

// shutDown stops the program, which the end of the election has left a standby. After an overrun it may still be
// promoted, and the supervisor kills it on the way out.
func (s *warmShell) shutDown(electionErr error) error {
	if s.program != nil && !errors.Is(electionErr, election.ErrOverrun) {
		s.program.Stop(stopSignal(s.ctx), time.Now().Add(s.drainTimeout()))
		for s.program != nil {
			s.eventFor(<-s.news)
		}
	}
	return cmp.Or(electionErr, s.result)
}
