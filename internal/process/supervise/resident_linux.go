package supervise

import (
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// Resident is a program that runs between terms too, and has a deadline only while it is bound to a term.
// Call none of its methods after the News of its end has been received, except Close.
type Resident struct {
	*run
	// A program cannot inherit the lock of a term that begins after it has started. So it inherits the pouch, one end of
	// a socket pair, and the lock is sent there. A file that waits in a socket stays open for as long as any process has
	// that socket open.
	pouch, pouchOpening *os.File
}

// Start starts the program with no deadline. It uses only the Env, Leeway and Grace of the Term.
func (s *Supervisor) Start(term Term) (*Resident, error) {
	opening, pouch, err := socketPair()
	if err != nil {
		return nil, fmt.Errorf("cannot make a socket for the terms' locks: %w", err)
	}
	r := &Resident{pouch: pouch, pouchOpening: opening}
	if r.run, err = s.launch(Term{Env: term.Env, Leeway: term.Leeway, Grace: term.Grace, Lock: pouch}); err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

// News delivers the end of each hook, and last the end of the program.
func (r *Resident) News() <-chan News { return r.news }

// Bind ties the program to a term, as the fields KillAt and Lock of a Term do. Any hook that starts afterwards finds the
// keeper with that deadline. The lock may be nil.
func (r *Resident) Bind(killAt func() time.Time, lock *os.File) error {
	if lock != nil {
		if err := sendLock(r.pouchOpening, lock); err != nil {
			return fmt.Errorf("cannot pass the term's lock to the program: %w", err)
		}
	}
	r.setDeadline(killAt)
	return nil
}

// Unbind lets the program outlive the term.
func (r *Resident) Unbind() {
	r.setDeadline(nil)
	r.send(order{})
	// A message that is received with no room for its files closes them.
	_, _, _ = unix.Recvfrom(int(r.pouch.Fd()), make([]byte, 1), unix.MSG_DONTWAIT)
}

// StartHook runs a hook. The one before it must have ended.
func (r *Resident) StartHook(hook Hook) { r.send(order{Hook: &hook}) }

// KillHook kills the hook that is running, if any.
func (r *Resident) KillHook() { r.send(order{KillHook: true}) }

// Stop signals the process group of a program that is not bound, and kills it if it is still there at killAt.
func (r *Resident) Stop(signal os.Signal, killAt time.Time) {
	r.setDeadline(func() time.Time { return killAt })
	r.send(order{Stop: number(signal), KillHook: true})
}

// Kill kills the program and all that it started.
func (r *Resident) Kill() { r.send(order{Kill: true}) }

// Close frees what is left once the program has ended.
func (r *Resident) Close() { _, _ = r.pouch.Close(), r.pouchOpening.Close() }
