package probe

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"time"

	"github.com/tenure/tenure/internal/process/tether"
)

// outputDelay bounds the wait for a process that the command has left behind with its output open.
const outputDelay = 100 * time.Millisecond

// Command returns a check that passes if the command exits with 0. Its process group is killed when it ends.
func Command(args []string) Check {
	return func(ctx context.Context, env []string) error {
		// The parent-death signal follows the thread that starts the command.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		var output lastBytes
		cmd := exec.CommandContext(ctx, args[0], args[1:]...) //nolint:gosec // Running the user's command is the job.
		cmd.Env, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = append(os.Environ(), env...), &output, &output, outputDelay
		cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
		tether.Child(cmd.SysProcAttr)
		if err := cmd.Start(); err != nil {
			return err
		}
		if killGroup, err := tether.Group(cmd.Process.Pid); err == nil {
			defer killGroup()
		}
		if err := cmd.Wait(); err != nil && !errors.Is(err, exec.ErrWaitDelay) {
			return withDetail(err, output)
		}
		return nil
	}
}

// lastBytes keeps the end of what is written to it, where a command says why it failed.
type lastBytes []byte

func (b *lastBytes) Write(p []byte) (int, error) {
	*b = append(*b, p...)
	*b = (*b)[max(0, len(*b)-longestDetail):]
	return len(p), nil
}
