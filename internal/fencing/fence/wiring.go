package fence

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/tenure/tenure/api/v1alpha1"
)

const (
	// NotYetRead is the problem of an outlet that is merely new.
	NotYetRead = "the outlet has not yet read on while the node was alive"
	// readingLifetime is how old a reading may be when work is released on it.
	readingLifetime = 5 * time.Second
)

// Wiring is what can be switched for a node.
type Wiring struct {
	// Outlets has the node's outlets, by the name of their device.
	Outlets map[string]Outlet
	// Levels cut the node's power, and Storage isolates it. Both are empty unless exactly one policy selects the node.
	Levels  []Level
	Storage Level
}

// Outlet is the switch that one device has for the node, and what the controller knows of it.
type Outlet struct {
	v1alpha1.Outlet
	// Storage says that the outlet cuts off storage, and InJob that its agent runs in a Job.
	Storage, InJob bool
	// Problem says why the outlet can be neither switched off nor believed. It is empty for a trusted outlet.
	Problem string
	// Unreadable says why the last read failed. The next read may work, so this stops no attempt.
	Unreadable string
	// SharedWith names another node that resolves to the same outlet.
	SharedWith string
	// Power is the last reading. It is empty if that read failed. For a power outlet, it is also empty if the read
	// began before the node's last heartbeat.
	Power v1alpha1.Power
	// Age is the time since the last read ended.
	Age time.Duration
	// LastRead is the last reading since the last command, even if the node has been heard since.
	LastRead v1alpha1.Power
	// Contradicted says that the outlet reads off while the node is alive.
	Contradicted bool
	// Doubted says that the outlet is out of use because another outlet of its device proved wrong.
	// OnlyDoubted adds that nothing else is wrong with it, so that a test may switch it.
	Doubted, OnlyDoubted bool
	// Verified says that the outlet is known to be the node's own.
	Verified bool
	// Binding is what a record stores to say that it has verified the outlet.
	Binding string
	// Assignments has, for each of the device's outlets, a hash of its node and its address. The slice is shared.
	Assignments []string
}

func (o Outlet) isOn() bool        { return o.Power == v1alpha1.PowerOn }
func (o Outlet) isOff() bool       { return o.Power == v1alpha1.PowerOff }
func (o Outlet) lastReadOn() bool  { return o.LastRead == v1alpha1.PowerOn }
func (o Outlet) lastReadOff() bool { return o.LastRead == v1alpha1.PowerOff }

// Level is a set of outlets that must all be off for the node to be fenced.
type Level []Outlet

// Problem says why the level cannot be used. It is empty if the level can.
func (l Level) Problem() string {
	for _, outlet := range l {
		if outlet.Problem != "" {
			return outlet.Device + ": " + outlet.Problem
		}
	}
	return ""
}

// Trouble is like Problem, and also counts a read that failed.
func (l Level) Trouble() string {
	for _, outlet := range l {
		if trouble := cmp.Or(outlet.Problem, outlet.Unreadable); trouble != "" {
			return outlet.Device + ": " + trouble
		}
	}
	return ""
}

// trustedOff reports whether every outlet is trusted and has a reading of off, however old.
func (l Level) trustedOff() bool { return l.Problem() == "" && l.all(Outlet.isOff) }

func (l Level) verified() bool { return l.all(func(o Outlet) bool { return o.Verified }) }

// recentlyRead reports whether every outlet's reading is young enough to release work on.
func (v *view) recentlyRead(level Level) bool {
	return level.all(func(o Outlet) bool { return v.within(o.Age, readingLifetime) })
}

// readsOff reports whether every outlet is trusted, and was read as off a moment ago.
func (v *view) readsOff(level Level) bool { return level.trustedOff() && v.recentlyRead(level) }

// all reports whether the level has outlets, and every one passes the test.
func (l Level) all(test func(Outlet) bool) bool {
	return len(l) > 0 && !l.some(func(o Outlet) bool { return !test(o) })
}

func (l Level) some(test func(Outlet) bool) bool { return slices.ContainsFunc(l, test) }

// jobs counts the outlets whose agent runs in a Job.
func (l Level) jobs() (count int32) {
	for _, outlet := range l {
		if outlet.InJob {
			count++
		}
	}
	return count
}

// outlets returns the outlets in the form that a record stores.
func (l Level) outlets() []v1alpha1.Outlet {
	outlets := make([]v1alpha1.Outlet, len(l))
	for i, outlet := range l {
		outlets[i] = outlet.Outlet
	}
	return outlets
}

// lookUp returns what is known now of outlets that are on record. If one of them has been reconfigured since, it
// returns no level, and says which.
func (w Wiring) lookUp(recorded []v1alpha1.Outlet) (level Level, changed string) {
	for _, outlet := range recorded {
		if w.Outlets[outlet.Device].Outlet != outlet {
			return nil, "the device " + outlet.Device + " no longer has the outlet that is on record"
		}
		level = append(level, w.Outlets[outlet.Device])
	}
	return level, ""
}

// whyNoLevel lists the problems of the levels. It is empty if any level has none.
func whyNoLevel(levels []Level, problemOf func(Level) string) string {
	var problems []string
	for _, level := range levels {
		if problemOf(level) == "" {
			return ""
		}
		problems = append(problems, problemOf(level))
	}
	return "no level can be used: " + strings.Join(problems, "; ")
}

func deviceNames(outlets []v1alpha1.Outlet) string {
	devices := make([]string, len(outlets))
	for i, outlet := range outlets {
		devices[i] = outlet.Device
	}
	return strings.Join(devices, " and ")
}

func hasDevice(outlets []v1alpha1.Outlet, device string) bool {
	return slices.ContainsFunc(outlets, func(o v1alpha1.Outlet) bool { return o.Device == device })
}
