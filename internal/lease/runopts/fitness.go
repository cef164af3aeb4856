package runopts

import (
	"cmp"
	"errors"
	"sync"
)

// ErrUnfit matches the cause of a term that ended because its replica was unfit.
var ErrUnfit = errors.New("the program is not ready")

// Unfit is why a replica may not lead.
type Unfit struct {
	// Fault says what has gone wrong. It is empty if the program is only starting.
	Fault string
}

func (u *Unfit) Error() string { return cmp.Or(u.Fault, ErrUnfit.Error()) }

// Is makes every Unfit match [ErrUnfit].
func (*Unfit) Is(target error) bool { return target == ErrUnfit }

// Fitness says whether a replica may lead. An unfit replica does not compete, and an unfit leader steps down.
// The zero value is fit. It is safe for concurrent use.
type Fitness struct {
	mu      sync.Mutex
	unfit   *Unfit
	changed chan struct{}
}

// Set makes the replica unfit, or fit if unfit is nil.
func (f *Fitness) Set(unfit *Unfit) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.unfit = unfit; f.changed != nil {
		close(f.changed)
		f.changed = nil
	}
}

// Load returns why the replica is unfit, or nil, and a channel that the next Set closes. A nil Fitness is always fit.
func (f *Fitness) Load() (unfit *Unfit, changed <-chan struct{}) {
	if f == nil {
		return nil, nil
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.changed == nil {
		f.changed = make(chan struct{})
	}
	return f.unfit, f.changed
}
