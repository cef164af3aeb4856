package supervise

import (
	"fmt"
	"os"
	"os/exec"
	"syscall"

	"github.com/tenure/tenure/internal/process/tether"
)

// runningHook is the keeper's side of a Hook.
type runningHook struct {
	// pid is also the id of the process group.
	pid       int
	killGroup func()
}

func (p *program) startHook(hook Hook) {
	cmd := exec.Command(hook.Args[0], hook.Args[1:]...) //nolint:gosec // Running the user's command is the job.
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), hook.Env...), os.Stderr, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL}
	if err := cmd.Start(); err != nil {
		p.reportHook(fmt.Sprint("it could not start: ", err))
		return
	}
	p.hook = &runningHook{pid: cmd.Process.Pid, killGroup: func() {}}
	_ = cmd.Process.Release()
	if fire, err := tether.Group(p.hook.pid); err == nil {
		p.hook.killGroup = fire
	} else {
		_ = syscall.Kill(-p.hook.pid, syscall.SIGKILL) // It could outlive the keeper.
	}
}

func (p *program) endHook(status syscall.WaitStatus) {
	p.hook.killGroup()
	switch p.hook = nil; {
	case p.exit.Killed || p.reaped:
		// The report of the program's end answers for the hook.
	case status.Signaled():
		p.reportHook(fmt.Sprint("it died of the signal: ", status.Signal()))
	case status.ExitStatus() != 0:
		p.reportHook(fmt.Sprint("it exited with ", status.ExitStatus()))
	default:
		p.reportHook("")
	}
}

func (p *program) reportHook(failure string) {
	// If the supervisor has gone, the orders channel closes.
	_ = p.reports.Encode(report{HookEnded: &HookExit{Failure: failure}})
}
