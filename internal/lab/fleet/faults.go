package fleet

import "syscall"

// Fault is something that happens to a leader.
type Fault struct {
	Name    string
	Inflict func(leader *Replica)
}

// Faults are the three ways to lose a leader: a clean exit, a crash and a partition.
func Faults() []Fault { return []Fault{Stop(), Kill(), CutOff()} }

// Stop sends SIGTERM.
func Stop() Fault { return Fault{"stopped", func(r *Replica) { r.Signal(syscall.SIGTERM) }} }

// Kill sends SIGKILL.
func Kill() Fault { return Fault{"killed", (*Replica).Kill} }

// CutOff silently drops the leader's traffic.
func CutOff() Fault { return Fault{"cut off", func(r *Replica) { r.Network.Drop() }} }
