package wrapper

import (
	"context"
	"errors"
	"os"
	"syscall"

	"github.com/tenure/tenure/internal/process/supervise"
)

var errKeeperLost = errors.New("the keeper process was killed, so no program can be run safely: start tenure again")

// signalled is the cause of a stop that a signal asked for.
type signalled struct{ signal syscall.Signal }

func (s signalled) Error() string { return "received the signal: " + s.signal.String() }

// stopSignal is the signal that ended the context, or else SIGTERM.
func stopSignal(ctx context.Context) os.Signal {
	received := signalled{syscall.SIGTERM}
	errors.As(context.Cause(ctx), &received)
	return received.signal
}

// relaySignals turns the first SIGTERM or SIGINT into a step-down, and passes on all the rest.
func relaySignals(
	signals <-chan os.Signal, supervisor *supervise.Supervisor, stop context.CancelCauseFunc, finished <-chan struct{},
) {
	for stopping := false; ; {
		select {
		case <-finished:
			return
		case <-supervisor.Lost():
			stop(errKeeperLost)
			return
		case received := <-signals:
			number, _ := received.(syscall.Signal)
			if !stopping && (number == syscall.SIGTERM || number == syscall.SIGINT) {
				stopping = true
				stop(signalled{number})
				continue
			}
			// SIGQUIT stops nginx but only makes a JVM print its threads, so the program decides.
			if !supervisor.Signal(received) && number == syscall.SIGQUIT {
				stop(signalled{number})
			}
		}
	}
}
