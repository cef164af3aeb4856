package supervise

import (
	"encoding/gob"
	"io"
	"syscall"
	"time"

	"github.com/tenure/tenure/internal/clock"
)

// The keeper's ends of the two pipes.
const (
	ordersFD  = 3
	reportsFD = 4
)

// order goes to the keeper. Any of its parts may be absent.
type order struct {
	Start *start
	// KillAt is on a clock that both processes share, so a late order gains the program no time.
	KillAt clock.Instant
	// Stop goes to the process group, and Forward to the program alone.
	Stop, Forward syscall.Signal
}

type start struct {
	Env   []string
	Grace time.Duration
}

// report answers a start, once nothing of the program is left.
type report struct {
	Exit
	Error string
}

// decodeAll closes the channel when the other process has gone.
func decodeAll[T any](pipe io.Reader) <-chan T {
	messages := make(chan T, 1)
	go func() {
		defer close(messages)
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
