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
	"github.com/tenure/tenure/internal/process/tether"
)

// keeperName, as the first word of the command line, makes this binary a keeper.
const keeperName = "tenure-keeper"

// A keeper is the running binary, started again. Taking over in init and not in main makes that work for every binary
// that links this package, tests included, and spares the keeper the start-up of the packages that come later.
func init() {
	if len(os.Args) > 1 && os.Args[0] == keeperName {
		keep()
		unix.Exit(0) // In a test binary, os.Exit would wait for the race detector and write to the program's output.
	}
}

// keep is the keeper's main function. It returns when the supervisor and the program have both gone.
func keep() {
	// The program's parent-death signal follows the thread that started it.
	runtime.LockOSThread()
	alarm, alarmErr := newAlarm()
	unfit := errors.Join(adoptOrphans(), alarmErr)
	syscall.CloseOnExec(ordersFD)
	syscall.CloseOnExec(reportsFD)
	syscall.CloseOnExec(locksFD)
	// A service manager signals every process, so the keeper must survive these signals. It catches them instead of
	// ignoring them, because the program would inherit "ignore".
	signal.Notify(make(chan os.Signal, 1), append(Forwarded(), syscall.SIGTERM, syscall.SIGINT, syscall.SIGQUIT)...)
	childExited := make(chan os.Signal, 1)
	signal.Notify(childExited, syscall.SIGCHLD)

	orders := decodeAll[order](os.NewFile(ordersFD, "orders"))
	reports := gob.NewEncoder(os.NewFile(reportsFD, "reports"))
	for o := range orders {
		if o.Start == nil {
			continue // The order was meant for a program that has since ended.
		}
		p := program{start: *o.Start, alarm: alarm, reports: reports, killAt: o.KillAt, leftoversBy: clock.Never}
		err := unfit
		if err == nil {
			err = p.run(orders, childExited)
		}
		r := report{Exit: p.exit}
		if err != nil {
			r.Error = err.Error()
		}
		_ = reports.Encode(r) // If the supervisor has gone, the orders channel closes.
	}
}

// program is one run, from the start until the last descendant has gone.
type program struct {
	start
	alarm   alarm
	reports *gob.Encoder

	// pid is also the id of the process group.
	pid    int
	reaped bool
	// stoppedBy is the signal that told the group to stop, or zero.
	stoppedBy syscall.Signal
	exit      Exit
	// hook is nil unless one is running.
	hook *runningHook

	killAt, leftoversBy clock.Instant
}

func (p *program) run(orders <-chan order, childExited <-chan os.Signal) error {
	if p.HasLock {
		lock, err := receiveLock()
		if err != nil {
			return fmt.Errorf("cannot receive the term's lock: %w", err)
		}
		defer unix.Close(lock)
	}
	if clock.Now() >= p.killAt {
		return errors.New("the term was over before the program could start")
	}
	p.alarm.set(p.killAt, p.Leeway)
	defer p.alarm.clear()
	if err := p.launch(); err != nil {
		return err
	}
	// The tether kills the group even if the supervisor and the keeper are killed together.
	fire, err := tether.Group(p.pid)
	if err != nil {
		p.kill()
		return fmt.Errorf("cannot tie the program's life to its keeper's: %w", err)
	}
	defer fire()
	if p.Announce {
		_ = p.reports.Encode(report{Started: p.pid}) // If the supervisor has gone, the orders channel closes.
	}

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
			if !supervised || o.Kill {
				p.kill()
				return nil
			}
			p.obey(o)
		}
	}
}

func (p *program) launch() error {
	cmd := exec.Command(os.Args[1], os.Args[2:]...) //nolint:gosec // Running the user's command is the job.
	cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = append(os.Environ(), p.Env...), os.Stdin, os.Stdout, os.Stderr
	// With a session of its own the program can still read a terminal, which a background group cannot.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL}
	if err := cmd.Start(); err != nil {
		p.exit.Code = 126
		return fmt.Errorf(
			"cannot start the program: %w; check that it is built for this system, and that a script's first line names an interpreter that exists",
			err,
		)
	}
	p.pid = cmd.Process.Pid
	return cmd.Process.Release()
}

func (p *program) obey(o order) {
	if o.KillAt != 0 {
		p.killAt = o.KillAt
		p.alarm.set(p.killAt, p.Leeway)
	}
	if o.Forward != 0 && !p.reaped {
		_ = syscall.Kill(p.pid, o.Forward)
	}
	if o.Stop != 0 && !p.reaped {
		p.stoppedBy = o.Stop
		_ = syscall.Kill(-p.pid, o.Stop)
		_ = syscall.Kill(-p.pid, syscall.SIGCONT) // A stopped process would hear nothing.
	}
	if o.KillHook && p.hook != nil {
		_ = syscall.Kill(-p.hook.pid, syscall.SIGKILL)
	}
	// A hook must not start once the time is up, or the program has gone. The report of the program's end answers it.
	if o.Hook != nil && !p.reaped && clock.Now() < p.killAt {
		p.startHook(*o.Hook)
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
			p.reaped, p.exit.Code = true, exitCode(status)
		case p.hook != nil && pid == p.hook.pid:
			p.endHook(status)
		case pid == 0:
			if p.reaped && !wasReaped && !p.exit.Killed {
				p.stopLeftovers()
			}
			return false
		}
	}
}

func exitCode(status syscall.WaitStatus) int {
	if status.Signaled() {
		return 128 + int(status.Signal())
	}
	return status.ExitStatus()
}

// stopLeftovers stops the descendants that outlive the program. If the program was told to stop, they keep its deadline
// and its group gets no second SIGTERM, because a shell dies of SIGTERM at once while its command is still draining.
func (p *program) stopLeftovers() {
	if p.stoppedBy == 0 {
		p.leftoversBy = clock.Now().Add(p.Grace)
		if p.Grace == 0 {
			return // They are killed at once, and get no signal that they could act on.
		}
	}
	told := map[int]bool{p.pid: p.stoppedBy == syscall.SIGTERM}
	for child := range children() {
		if group, err := syscall.Getpgid(child); err == nil && !told[group] {
			told[group] = true
			signalGroup(group, syscall.SIGTERM)
		}
	}
}

func (p *program) kill() {
	if p.reap() {
		return
	}
	p.exit.Killed, p.exit.Forced = true, !p.reaped
	if !p.reaped {
		_ = syscall.Kill(-p.pid, syscall.SIGKILL)
	}
	// The group is dead, so clear the alarm. If the kernel killed the keeper now, the descendants that left the group
	// would survive.
	p.alarm.clear()
	for killChildren(); !p.reap(); killChildren() {
		time.Sleep(time.Millisecond)
	}
}
