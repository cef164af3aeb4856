package supervise

import (
	"fmt"
	"sync"
	"syscall"
	"time"

	"github.com/tenure/tenure/internal/clock"
)

// refreshPeriod is how often the keeper hears of a new deadline.
const refreshPeriod = 50 * time.Millisecond

// run is the supervisor's side of one run of the program.
type run struct {
	keeper *handle
	leeway time.Duration
	// news has room for the end of a hook and of the program, so that a reader who has given up blocks nothing.
	news    chan News
	refresh *time.Ticker

	mu sync.Mutex
	// deadline is nil while the program may run for ever.
	deadline func() time.Time
	killAt   clock.Instant
	// overdue says that some deadline was missed by more than the leeway, so the kernel may have killed the keeper.
	overdue bool
}

func (s *Supervisor) launch(term Term) (*run, error) {
	s.turn.Lock()
	r := &run{keeper: s.keeper.Load(), leeway: term.Leeway, news: make(chan News, 2), killAt: clock.Never}
	if term.Lock != nil {
		if err := sendLock(r.keeper.locks, term.Lock); err != nil {
			s.turn.Unlock()
			return nil, fmt.Errorf("cannot pass the term's lock to the keeper process: %w", err)
		}
	}
	r.refresh = time.NewTicker(refreshPeriod)
	r.setDeadline(term.KillAt)
	s.starting.Lock()
	r.send(order{Start: &start{Env: term.Env, Grace: term.Grace, Leeway: term.Leeway, HasLock: term.Lock != nil}})
	s.running.Store(true)
	s.starting.Unlock()

	go func() {
		end := r.follow(s)
		r.refresh.Stop()
		s.running.Store(false)
		s.turn.Unlock()
		r.news <- end
	}()
	return r, nil
}

// follow returns when the program and all that it started are gone.
func (r *run) follow(s *Supervisor) News {
	for {
		select {
		case <-r.refresh.C:
			r.send(order{})
		case report, alive := <-r.keeper.reports:
			switch {
			case !alive:
				return r.outliveKeeper(s)
			case report.HookEnded == nil:
				return News{Exit: report.Exit, Err: report.err()}
			}
			r.news <- News{HookEnded: report.HookEnded}
		}
	}
}

func (r *run) outliveKeeper(s *Supervisor) News {
	<-r.keeper.exited // Only now have its children passed to this process.
	killDescendants()
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.noteOverdue(); !r.overdue {
		return News{Err: errKeeperKilled}
	}
	// The keeper was frozen, or the machine suspended. That costs a term, and must not end the candidate.
	return News{Exit: Exit{Code: 128 + int(syscall.SIGKILL), Killed: true, Forced: true}, Err: s.startNewKeeper()}
}

// setDeadline takes effect with the next order.
func (r *run) setDeadline(deadline func() time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.deadline = deadline; deadline == nil {
		r.refresh.Stop()
	} else {
		r.refresh.Reset(refreshPeriod)
	}
}

func (r *run) noteOverdue() { r.overdue = r.overdue || clock.Now().Add(-r.leeway) >= r.killAt }

// send adds the present deadline to the order.
func (r *run) send(o order) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.noteOverdue()
	if r.killAt = clock.Never; r.deadline != nil {
		// The clocks are read in this order so that a pause between the readings makes the deadline early, not late.
		now := clock.Now()
		r.killAt = now.Add(time.Until(r.deadline()))
	}
	o.KillAt = r.killAt
	r.keeper.send(o)
}
