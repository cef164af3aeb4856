package device_test

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/tenure/tenure/api/v1alpha1"
	"github.com/tenure/tenure/internal/test/expect"
	"github.com/tenure/tenure/internal/test/lab/labtest"
	"github.com/tenure/tenure/internal/test/lab/proc"
)

func TestOutputThatWasCutShortIsNoAnswer(t *testing.T) {
	const longLine, manyLines = `head -c 300000 /dev/zero | tr '\0' x`, `yes noise | head -n 50000`
	for name, c := range map[string]struct {
		body string
		want v1alpha1.Power
	}{
		"one long complaint":            {longLine + ` >&2; exit 2`, ""},
		"one long line of output":       {longLine + `; exit 2`, ""},
		"on is lost behind the limit":   {manyLines + `; echo 'Status: ON'; exit 2`, ""},
		"off is lost behind the limit":  {manyLines + `; echo 'Status: OFF'`, ""},
		"off is withdrawn behind it":    {`echo 'Status: OFF'; ` + manyLines + `; echo 'Status: ON'; exit 2`, ""},
		"a clear off beside a long log": {longLine + ` >&2; echo 'Status: OFF'; exit 2`, v1alpha1.PowerOff},
		"a clear on beside a long log":  {longLine + ` >&2; echo 'Status: ON'`, v1alpha1.PowerOn},
		"a child keeps the output open": {`setsid sleep 5 & echo 'Status: OFF'; exit 2`, v1alpha1.PowerOff},
	} {
		t.Run(name, func(t *testing.T) {
			power, err := expect.Must(homeMadeOutlet(homeMade(t, c.body), "x"))(t).Read(t.Context(), node)
			expect.Equal(
				t, "the power, and whether the read failed", []any{power, err != nil}, []any{c.want, c.want == ""},
			)
		})
	}
}

// escaping leaves a child in a session of its own, which would switch 45 s later. The child holds a lock while it
// lives.
const escaping = `(setsid flock "$0.lock" sh -c 'touch "$0.escaped"; sleep 45; touch "$0.switched"' "$0" &)
until [ -e "$0.escaped" ]; do sleep 0.01; done
`

func awaitEscape(t *testing.T, dir string) {
	t.Helper()
	labtest.Eventually(t, "the agent's child has left its session", func() bool {
		_, err := os.Stat(dir + "/fence_test.escaped")
		return err == nil
	})
}

func childLives(t *testing.T, dir string) bool {
	t.Helper()
	lock := expect.Must(os.Open(dir + "/fence_test.lock"))(t)
	defer lock.Close()
	// The lock is shared, since a process that is being forked can keep the last call's lock for a moment.
	return syscall.Flock(int(lock.Fd()), syscall.LOCK_SH|syscall.LOCK_NB) != nil
}

func requireChildDiesBeforeItSwitches(t *testing.T, dir string) {
	t.Helper()
	labtest.Eventually(t, "the child is gone", func() bool { return !childLives(t, dir) })
	_, err := os.Stat(dir + "/fence_test.switched")
	expect.Equal(t, "the child switched", !errors.Is(err, os.ErrNotExist), false)
}

func TestAChildInASessionOfItsOwnDies(t *testing.T) {
	t.Run("when the agent exits", func(t *testing.T) {
		dir := homeMade(t, escaping)
		expect.Check(t, expect.Must(homeMadeOutlet(dir, "x"))(t).Switch(t.Context(), node, v1alpha1.PowerOff))
		expect.Equal(t, "the child lives", childLives(t, dir), false)
	})
	t.Run("when the attempt is called off", func(t *testing.T) {
		dir := homeMade(t, escaping+"sleep 600")
		outlet, result := expect.Must(homeMadeOutlet(dir, "x"))(t), make(chan error, 1)
		ctx, cancel := context.WithCancel(t.Context())
		go func() { result <- outlet.Switch(ctx, node, v1alpha1.PowerOff) }()
		awaitEscape(t, dir)
		cancel()
		expect.Contains(t, labtest.Receive(t, "the attempt to end", result).Error(), "stopped before it finished off")
		expect.Equal(t, "the child lives", childLives(t, dir), false)
	})
	t.Run("when the attempt times out", func(t *testing.T) {
		dir := homeMade(t, escaping+"sleep 600")
		outlet := expect.Must(homeMadeOutlet(dir, "x"))(t)
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
		defer cancel()
		expect.Contains(t, outlet.Switch(ctx, node, v1alpha1.PowerOff).Error(), "stopped before it finished off")
		expect.Equal(t, "the child lives", childLives(t, dir), false)
	})
	t.Run("when the controller is killed", func(t *testing.T) {
		dir := homeMade(t, escaping+"sleep 600")
		cmd := exec.Command(expect.Must(os.Executable())(t))
		cmd.Env = append(os.Environ(), controllers+"="+dir)
		controller := expect.Must(proc.Start(cmd, dir+"/log"))(t)
		awaitEscape(t, dir)
		controller.Kill()
		requireChildDiesBeforeItSwitches(t, dir)
	})
}

// The sandbox is a container as the chart and a Job make it. It outlives the attempt, so its end does not kill the
// child.
func TestAChildDiesWithItsAttemptInAnUnprivilegedReadOnlyContainer(t *testing.T) {
	labtest.NeedsPrograms(t, "bwrap")
	dir := homeMade(t, escaping)
	const script = `"$0" && if flock -n "$` + controllers + `/fence_test.lock" true; then echo gone; else echo alive; fi`
	cmd := exec.CommandContext(
		labtest.Context(t), "bwrap", "--die-with-parent", "--unshare-user", "--unshare-pid", "--uid", "65532",
		"--cap-drop", "ALL", "--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev", "--bind", dir, dir, "--", "sh",
		"-c", script, expect.Must(os.Executable())(t),
	)
	cmd.Env = append(os.Environ(), controllers+"="+dir)
	expect.Equal(t, "the child", string(expect.Must(cmd.CombinedOutput())(t)), "gone\n")
	awaitEscape(t, dir)
}
