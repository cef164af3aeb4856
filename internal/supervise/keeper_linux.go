package supervise

import (
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tenure/tenure/internal/clock"
	"github.com/tenure/tenure/internal/tether"
)

// Keep is the keeper's whole life. It returns when the supervisor has gone, and the program too.
func Keep() {
	// The program's parent-death signal follows the thread that started it.
	runtime.LockOSThread()
	_ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) // The supervisor has shown that it is allowed.
	syscall.CloseOnExec(ordersFD)
	syscall.CloseOnExec(reportsFD)
	// A service manager signals every process. These are caught, for the program would inherit "ignore".
	signal.Notify(make(chan os.Signal, 1), append(Forwarded(), syscall.SIGTERM, syscall.SIGINT, syscall.SIGQUIT)...)
	childExited := make(chan os.Signal, 1)
	signal.Notify(childExited, syscall.SIGCHLD)

	orders := decodeAll[order](os.NewFile(ordersFD, "orders"))
	reports := gob.NewEncoder(os.NewFile(reportsFD, "reports"))
	for o := range orders {
		if o.Start == nil {
			continue // It was meant for a program that has since ended.
		}
		p := program{killAt: o.KillAt, grace: o.Start.Grace, leftoversBy: clock.Never}
		var r report
		if err := p.run(o.Start.Env, orders, childExited); err != nil {
			r.Error = err.Error()
		}
		r.Exit = p.exit
		_ = reports.Encode(r) // If the supervisor has gone, so have its orders.
	}
}

// program is one run, from the start until the last descendant has gone.
type program struct {
	// pid is also the id of the process group.
	pid    int
	reaped bool
	// stoppedBy is the signal that told the group to stop, or zero.
	stoppedBy syscall.Signal
	exit      Exit

	killAt, leftoversBy clock.Instant
	grace               time.Duration
}

func (p *program) run(env []string, orders <-chan order, childExited <-chan os.Signal) error {
	if clock.Now() >= p.killAt {
		return errors.New("the term was over before the program could start")
	}
	if err := p.start(env); err != nil {
		return err
	}
	// This covers the supervisor and the keeper being killed together.
	fire, err := tether.Group(p.pid)
	if err != nil {
		p.kill()
		return fmt.Errorf("cannot tie the program's life to its keeper's: %w", err)
	}
	defer fire()

	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		deadline := min(p.killAt, p.leftoversBy)
		if clock.Now() >= deadline {
			p.kill()
			return nil
		}
		timer.Reset(clock.SleepFor(deadline))
		select {
		case <-timer.C:
		case <-childExited:
			if p.reap() {
				return nil
			}
		case o, supervised := <-orders:
			if !supervised {
				p.kill()
				return nil
			}
			p.obey(o)
		}
	}
}

func (p *program) start(env []string) error {
	cmd := exec.Command(os.Args[1], os.Args[2:]...) //nolint:gosec // Running the user's command is the job.
	cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = append(os.Environ(), env...), os.Stdin, os.Stdout, os.Stderr
	// With a session of its own the program can still read a terminal, which a background group cannot.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL}
	if err := cmd.Start(); err != nil {
		p.exit.Code = 126
		return fmt.Errorf("cannot start the program: %w; check that it is built for this system, and that a script's first line names an interpreter that exists", err)
	}
	p.pid = cmd.Process.Pid
	return cmd.Process.Release()
}

func (p *program) obey(o order) {
	if o.KillAt != 0 {
		p.killAt = o.KillAt
	}
	if o.Forward != 0 && !p.reaped {
		_ = syscall.Kill(p.pid, o.Forward)
	}
	if o.Stop != 0 && !p.reaped {
		p.stoppedBy = o.Stop
		_ = syscall.Kill(-p.pid, o.Stop)
		_ = syscall.Kill(-p.pid, syscall.SIGCONT) // A stopped process would hear nothing.
	}
}

// reap collects every child that has exited, and reports whether none is left.
func (p *program) reap() (allGone bool) {
	wasReaped := p.reaped
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, syscall.WNOHANG, nil)
		switch {
		case errors.Is(err, syscall.ECHILD):
			return true
		case pid == p.pid && !p.reaped:
			p.reaped, p.exit.Code = true, status.ExitStatus()
			if status.Signaled() {
				p.exit.Code = 128 + int(status.Signal())
			}
		case pid == 0:
			if p.reaped && !wasReaped && !p.exit.Killed {
				p.stopLeftovers()
			}
			return false
		}
	}
}

// stopLeftovers deals with what outlives the program. A shell dies of SIGTERM at once while its
// command drains, so after a stop they keep the program's deadline and get no second SIGTERM.
func (p *program) stopLeftovers() {
	if p.stoppedBy == 0 {
		p.leftoversBy = clock.Now().Add(p.grace)
	}
	told := map[int]bool{p.pid: p.stoppedBy == syscall.SIGTERM}
	for _, child := range children() {
		if !told[child.group] {
			told[child.group] = true
			child.signalGroup(syscall.SIGTERM)
		}
	}
}

func (p *program) kill() {
	if p.reap() {
		return
	}
	p.exit.Killed = true
	if !p.reaped {
		_ = syscall.Kill(-p.pid, syscall.SIGKILL)
	}
	for killChildren(); !p.reap(); killChildren() {
		time.Sleep(time.Millisecond)
	}
}
