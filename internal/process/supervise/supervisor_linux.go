package supervise

import (
	"context"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// Forwarded lists the signals that mean something to a program and nothing to its supervisor.
func Forwarded() []os.Signal {
	return []os.Signal{syscall.SIGHUP, syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGWINCH, syscall.SIGALRM}
}

// Supervisor runs one program, any number of times. It makes this process adopt and reap orphans,
// as PID 1 must.
type Supervisor struct {
	command    []string
	keeper     atomic.Pointer[handle]
	stopReaper func()

	// starting is held from before the order to start until running is set. Otherwise the program could be up and be
	// sent a signal, which would be dropped because it did not yet count as running.
	starting sync.Mutex
	running  atomic.Bool

	// turn is held throughout a run, because only the run can tell why its keeper died.
	turn sync.Mutex
	lost chan struct{}
}

// New returns a Supervisor whose keeper is already running, so that no handover has to wait for the keeper to start.
func New(command []string) (*Supervisor, error) {
	if err := adoptOrphans(); err != nil {
		return nil, err
	}
	s := &Supervisor{command: command, lost: make(chan struct{})}
	if err := s.startNewKeeper(); err != nil {
		return nil, err
	}
	s.stopReaper = reapOrphans()
	return s, nil
}

func (s *Supervisor) startNewKeeper() error {
	keeper, err := startKeeper(&exec.Cmd{Args: s.command, Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr})
	if err != nil {
		return err
	}
	s.keeper.Store(keeper)
	go func() {
		<-keeper.exited
		s.turn.Lock()
		defer s.turn.Unlock()
		if s.keeper.Load() == keeper {
			close(s.lost)
		}
	}()
	return nil
}

// Lost is closed when the keeper is gone for good, after which nothing can be run.
func (s *Supervisor) Lost() <-chan struct{} { return s.lost }

// Run starts the program, and returns when it and all that it started are gone.
func (s *Supervisor) Run(ctx context.Context, term Term) (Exit, error) {
	r, err := s.launch(term)
	if err != nil {
		return Exit{}, err
	}
	for stop := ctx.Done(); ; {
		select {
		case <-stop:
			stop = nil
			r.send(order{Stop: number(term.StopSignal())})
		case news := <-r.news:
			return news.Exit, news.Err
		}
	}
}

// Signal passes a signal to the program, and reports whether the program was running.
func (s *Supervisor) Signal(signal os.Signal) bool {
	s.starting.Lock()
	running := s.running.Load()
	s.starting.Unlock()
	if running {
		s.keeper.Load().send(order{Forward: number(signal)})
	}
	return running
}

// Close ends the keeper, which kills whatever still runs.
func (s *Supervisor) Close() {
	s.stopReaper()
	keeper := s.keeper.Load()
	keeper.dismiss()
	select {
	case <-keeper.exited:
	case <-time.After(time.Second):
		_ = keeper.process.Kill() // It is frozen, or waits for a process that cannot die.
	}
}

func number(signal os.Signal) syscall.Signal {
	n, _ := signal.(syscall.Signal)
	return n
}
