// Package supervise runs a program so that it cannot outlive its term.
//
// The supervisor is the process that holds the election, and it can be killed or stopped. So the
// program's parent is a second process, the keeper, which knows only a deadline and a pipe. The keeper
// kills the program, and all that it started, when the deadline passes or the pipe closes. If the
// keeper is killed too, the kernel kills the program's process group. The kernel also keeps the deadline for a keeper
// that is stopped or frozen.
//
// A [Supervisor] runs a program once for each term, or as a [Resident] that stays between terms. A
// [Command] runs a fence agent once, under a keeper of its own.
//
// It works on Linux only.
package supervise

import (
	"io"
	"os"
	"time"
)

// Command is a program that is run once, with no arguments.
type Command struct {
	Path string
	// Env is the whole environment.
	Env []string
	// Input is written only when the program is sure to die with this process.
	Input          string
	Stdout, Stderr io.Writer
}

// Term is one run of the program.
type Term struct {
	// Env is added to the supervisor's environment.
	Env []string
	// KillAt says when the program must be killed. The supervisor calls it again and again, since renewals move that
	// time.
	KillAt func() time.Time
	// Leeway is how long after KillAt the kernel kills the program, if the keeper has not.
	Leeway time.Duration
	// StopSignal returns the signal to send to the process group. It is called once, when the context ends.
	StopSignal func() os.Signal
	// Lock, if set, is a locked file that stays open until the program's last descendant has gone. The keeper has it open,
	// and the program inherits it, in case the keeper is killed.
	Lock *os.File
	// Grace is how long the program's descendants have to stop, after the program has exited of its own accord.
	Grace time.Duration
}

// Exit is how the program ended.
type Exit struct {
	// Code is as a shell gives it: 128 plus the signal's number after death by a signal.
	Code int
	// Killed says that the program, or something that it started, did not stop in time.
	Killed bool
	// Forced says that the program itself was killed. Otherwise it exited, or died of someone else's signal.
	Forced bool
}

// Hook is a command that runs beside the program, under the same keeper. It is killed whenever the program is, and
// what it leaves in its process group is killed when it exits. Its output goes to standard error.
type Hook struct {
	Args []string
	// Env is added to the supervisor's environment.
	Env []string
}

// HookExit is how a Hook ended.
type HookExit struct {
	// Failure is empty if the hook succeeded.
	Failure string
}

// News is the end of a Hook or, if HookEnded is nil, the end of the program.
type News struct {
	HookEnded *HookExit
	Exit      Exit
	Err       error
}
