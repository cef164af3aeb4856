//go:build !linux

package supervise

import (
	"context"
	"errors"
	"os"
	"time"
)

var errUnsupported = errors.New(
	"only Linux can guarantee that a program dies with its supervisor: use `tenure run` in a Linux container",
)

// Supervisor cannot be made on this system.
type Supervisor struct{}

// New always fails.
func New([]string) (*Supervisor, error) { return nil, errUnsupported }

// Run always fails.
func (*Supervisor) Run(context.Context, Term) (Exit, error) { return Exit{}, errUnsupported }

// Resident cannot be made on this system.
type Resident struct{}

// Start always fails.
func (*Supervisor) Start(Term) (*Resident, error) { return nil, errUnsupported }

// News never delivers.
func (*Resident) News() <-chan News { return nil }

// Bind always fails.
func (*Resident) Bind(func() time.Time, *os.File) error { return errUnsupported }

// Unbind does nothing.
func (*Resident) Unbind() {}

// StartHook does nothing.
func (*Resident) StartHook(Hook) {}

// KillHook does nothing.
func (*Resident) KillHook() {}

// Stop does nothing.
func (*Resident) Stop(os.Signal, time.Time) {}

// Close does nothing.
func (*Resident) Close() {}

// Kill does nothing.
func (*Resident) Kill() {}

// Signal does nothing.
func (*Supervisor) Signal(os.Signal) bool { return false }

// Lost never delivers.
func (*Supervisor) Lost() <-chan struct{} { return nil }

// Close does nothing.
func (*Supervisor) Close() {}

// Run always fails.
func (Command) Run(context.Context) (int, error) {
	return 0, errors.New("only Linux can guarantee that a program dies with its parent")
}

// Forwarded is empty.
func Forwarded() []os.Signal { return nil }
