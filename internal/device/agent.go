package device

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/tenure/tenure/api/v1alpha1"
	"github.com/tenure/tenure/internal/tether"
)

const (
	longestOutput = 256 << 10
	exitOff       = 2
)

var (
	agentName = regexp.MustCompile(`^fence_[a-z0-9_-]+$`)
	saysOff   = regexp.MustCompile(`(?mi)^Status: OFF\s*$`)
	saysOn    = regexp.MustCompile(`(?mi)^Status: ON\s*$`)
)

func findAgent(dir, name string) (string, error) {
	if !agentName.MatchString(name) {
		return "", fmt.Errorf("the agent %.64q is not a plain name such as fence_ipmilan", name)
	}
	path, err := filepath.Abs(filepath.Join(dir, name))
	if err == nil {
		_, err = exec.LookPath(path)
	}
	if err != nil {
		return "", fmt.Errorf("there is no agent %s in %s: check its name, and use an image that has the fence agents", name, dir)
	}
	return path, nil
}

// agent is a ClusterLabs fence agent, with its parameters for one outlet.
type agent struct {
	path       string
	parameters parameters
}

func (a agent) Read(ctx context.Context, _ string) (v1alpha1.Power, error) {
	result, err := a.run(ctx, "status")
	switch {
	case err != nil:
		return "", err
	case result.code == 0 && !saysOff.Match(result.stdout):
		return v1alpha1.PowerOn, nil
	// An interpreter that fails exits with 2 as well, but not without complaining.
	case result.code == exitOff && !saysOn.Match(result.stdout) && (saysOff.Match(result.stdout) || len(result.stderr) == 0):
		return v1alpha1.PowerOff, nil
	}
	return "", result.failure()
}

func (a agent) Switch(ctx context.Context, _ string, power v1alpha1.Power) error {
	result, err := a.run(ctx, strings.ToLower(string(power)))
	if err == nil && result.code != 0 {
		return result.failure()
	}
	return err
}

// input starts with the action, since an agent whose input is cut short before one reboots the node.
func (a agent) input(action string) string {
	lines := "action=" + action + "\n"
	for _, name := range slices.Sorted(maps.Keys(a.parameters)) {
		text := a.parameters[name].text
		// The agent strips each line, and then one pair of quotes.
		if text != strings.TrimSpace(text) || strings.HasPrefix(text, `"`) {
			text = `"` + text + `"`
		}
		lines += name + "=" + text + "\n"
	}
	return lines
}

type result struct {
	code           int
	stdout, stderr []byte
}

// run returns when the agent and all that it started are gone.
func (a agent) run(ctx context.Context, action string) (result, error) {
	// The parent-death signal follows the thread.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	var stdout, stderr bounded
	cmd := exec.CommandContext(ctx, a.path) //nolint:gosec // findAgent admits only a plain name in the agents' folder.
	cmd.Env = environment(filepath.Base(a.path))
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &stdout, &stderr, 100*time.Millisecond
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	tether.Child(cmd.SysProcAttr)
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	stdin, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return result{}, fmt.Errorf("cannot start the agent: %w", err)
	}

	// The agent learns its outlet only once it is sure to die with this process.
	fire, tetherErr := tether.Group(cmd.Process.Pid)
	if tetherErr == nil {
		_, _ = io.WriteString(stdin, a.input(action)) // An agent that has exited explains itself by its code.
		_ = stdin.Close()
	} else {
		_ = cmd.Cancel()
	}
	_ = cmd.Wait() // The result is in ProcessState.
	_ = cmd.Cancel()
	if tetherErr != nil {
		return result{}, fmt.Errorf("cannot tie the agent's life to the controller's: %w", tetherErr)
	}
	fire()
	go reapGroup(cmd.Process.Pid)

	if ctx.Err() != nil {
		return result{}, fmt.Errorf("the agent was stopped before it finished %s: %w", action, context.Cause(ctx))
	}
	return result{cmd.ProcessState.ExitCode(), stdout.buffer.Bytes(), stderr.buffer.Bytes()}, nil
}

// reapGroup collects what an agent left behind, which falls to the controller when it is PID 1.
func reapGroup(group int) {
	for os.Getpid() == 1 {
		if _, err := syscall.Wait4(-group, nil, 0, nil); err != nil && !errors.Is(err, syscall.EINTR) {
			return
		}
	}
}

// failure has all of the output, which is cut only after the secrets have been taken out.
func (r result) failure() error {
	return fmt.Errorf("the agent exited with %d:\n%s\n%s", r.code, r.stdout, r.stderr)
}

// bounded keeps whole lines up to a limit, and drops the rest.
type bounded struct {
	buffer bytes.Buffer
	full   bool
}

func (b *bounded) Write(p []byte) (int, error) {
	if !b.full {
		b.buffer.Write(p)
	}
	if b.buffer.Len() > longestOutput {
		b.buffer.Truncate(bytes.LastIndexByte(b.buffer.Bytes()[:longestOutput], '\n') + 1)
		b.full = true
	}
	return len(p), nil
}
