package supervise

import (
	"encoding/gob"
	"errors"
	"io"
	"syscall"
	"time"

	"github.com/tenure/tenure/internal/clock"
)

// These are the file descriptors of the keeper's ends of the two pipes, and of the socket that brings it locks.
const (
	ordersFD  = 3
	reportsFD = 4
	locksFD   = 5
)

// order is a message to the keeper. Any of its fields may be absent.
type order struct {
	Start *start
	// KillAt is on a clock that both processes share, so a late order gains the program no time.
	KillAt clock.Instant
	// Stop goes to the process group, and Forward to the program alone.
	Stop, Forward syscall.Signal
	// Kill kills the program and all that it started, now.
	Kill bool
	// Hook is to be run beside the program, and KillHook kills the one that runs.
	Hook     *Hook
	KillHook bool
}

type start struct {
	Env   []string
	Grace time.Duration
	// Leeway is how long after KillAt the kernel kills a keeper that has not acted.
	Leeway time.Duration
	// HasLock says that a locked file has been sent ahead of this order.
	HasLock bool
	// Announce asks for a report as soon as the program runs.
	Announce bool
}

// report is the keeper's answer to a start. It is sent once nothing of the program is left.
type report struct {
	Exit
	Error string
	// Started is the program's process group. It is set only in the early report that Announce asks for, which has no
	// other field.
	Started int
	// HookEnded is set only in the report of a hook's end, which has no other field.
	HookEnded *HookExit
}

var errKeeperKilled = errors.New("the keeper process was killed, and the program with it")

func (r report) err() error {
	if r.Error == "" {
		return nil
	}
	return errors.New(r.Error)
}

// decodeAll delivers the messages from a pipe, and closes the channel when the other process has gone.
func decodeAll[T any](pipe io.ReadCloser) <-chan T {
	// There is room for both reports of a run, so that a reader who has given up leaves no goroutine behind.
	messages := make(chan T, 2)
	go func() {
		defer close(messages)
		defer pipe.Close()
		for decoder := gob.NewDecoder(pipe); ; {
			var message T
			if decoder.Decode(&message) != nil {
				return
			}
			messages <- message
		}
	}()
	return messages
}
