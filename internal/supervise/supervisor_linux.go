package supervise

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tenure/tenure/internal/clock"
)

// refreshPeriod is how often the keeper hears of a new deadline.
const refreshPeriod = 50 * time.Millisecond

// Forwarded lists the signals that mean something to a program and nothing to its supervisor.
func Forwarded() []os.Signal {
	return []os.Signal{syscall.SIGHUP, syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGWINCH, syscall.SIGALRM}
}

// Supervisor runs one program, any number of times. It makes this process adopt and reap orphans,
// as PID 1 must.
type Supervisor struct {
	keeper  *exec.Cmd
	reports <-chan report
	lost    chan struct{}
	running atomic.Bool

	mu         sync.Mutex
	ordersPipe *os.File
	orders     *gob.Encoder
	stopReaper func()
}

// New starts the keeper, so that no handover has to wait for it.
func New(command []string) (*Supervisor, error) {
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return nil, fmt.Errorf("cannot adopt the program's orphans, which this sandbox forbids: %w", err)
	}
	if self, err := os.Readlink("/proc/self"); err != nil || self != fmt.Sprint(os.Getpid()) {
		return nil, errors.New("cannot find this process in /proc, and so could not follow the program's: mount /proc")
	}
	keeperOrders, orders, ordersErr := os.Pipe()
	reports, keeperReports, reportsErr := os.Pipe()
	if err := errors.Join(ordersErr, reportsErr); err != nil {
		return nil, err
	}
	defer keeperOrders.Close()
	defer keeperReports.Close()

	keeper := &exec.Cmd{
		// This path is right even after the binary has been replaced or removed.
		Path: "/proc/self/exe", Args: append([]string{keeperName}, command...),
		Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr, ExtraFiles: []*os.File{keeperOrders, keeperReports},
		// Whatever stops or kills the supervisor's process group must miss the keeper.
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	if err := keeper.Start(); err != nil {
		return nil, fmt.Errorf("cannot start the keeper process: %w", err)
	}
	s := &Supervisor{
		keeper: keeper, reports: decodeAll[report](reports), lost: make(chan struct{}),
		ordersPipe: orders, orders: gob.NewEncoder(orders), stopReaper: reapOrphans(),
	}
	go func() {
		defer close(s.lost)
		_ = keeper.Wait() // However it ended, it is gone.
	}()
	return s, nil
}

// Lost is closed when the keeper is gone, after which nothing can be run.
func (s *Supervisor) Lost() <-chan struct{} { return s.lost }

// Run starts the program, and returns when it and all that it started are gone.
func (s *Supervisor) Run(ctx context.Context, term Term) (Exit, error) {
	killAt := func() clock.Instant {
		// In this order, a pause between the two readings makes the deadline early and not late.
		now := clock.Now()
		return now.Add(time.Until(term.KillAt()))
	}
	s.send(order{Start: &start{Env: term.Env, Grace: term.Grace}, KillAt: killAt()})
	s.running.Store(true)
	defer s.running.Store(false)

	refresh := time.NewTicker(refreshPeriod)
	defer refresh.Stop()
	for stop := ctx.Done(); ; {
		select {
		case <-stop:
			stop = nil
			s.send(order{Stop: number(term.StopSignal()), KillAt: killAt()})
		case <-refresh.C:
			s.send(order{KillAt: killAt()})
		case r, alive := <-s.reports:
			if !alive {
				<-s.lost // Only now have its children passed to this process.
				killDescendants()
				return Exit{}, errors.New("the keeper process was killed, and the program with it")
			}
			if r.Error != "" {
				return r.Exit, errors.New(r.Error)
			}
			return r.Exit, nil
		}
	}
}

// Signal passes a signal to the program, and reports whether there was one running.
func (s *Supervisor) Signal(signal os.Signal) bool {
	running := s.running.Load()
	if running {
		s.send(order{Forward: number(signal)})
	}
	return running
}

// Close ends the keeper, which kills whatever still runs.
func (s *Supervisor) Close() {
	s.stopReaper()
	_ = s.ordersPipe.Close()
	select {
	case <-s.lost:
	case <-time.After(time.Second):
		_ = s.keeper.Process.Kill() // It is stopped, or waits for a process that cannot die.
	}
}

func (s *Supervisor) send(o order) {
	s.mu.Lock()
	defer s.mu.Unlock()
	// A keeper that someone has stopped would miss its deadline.
	_ = s.keeper.Process.Signal(syscall.SIGCONT)
	_ = s.orders.Encode(o) // Only a dead keeper fails this, and its reports end too.
}

func number(signal os.Signal) syscall.Signal {
	n, _ := signal.(syscall.Signal)
	return n
}
