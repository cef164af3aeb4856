package candidate

import (
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenure/tenure/internal/clock"
)

// Time is one moment on both clocks. Wall is only ever written into the Lease; it times nothing.
type Time struct {
	Instant clock.Instant
	Wall    time.Time
}

// TermVersion is a version of the Lease that a term wrote.
type TermVersion struct {
	Term    string
	UID     types.UID
	Version int64
}

// Event is something that happened. The machine never changes a Lease that an event hands it.
type Event interface{ event() }

type (
	// Start begins a run. What earlier runs learned about the Lease is kept.
	Start struct{}
	// Tick says only that time has passed.
	Tick struct{}
	// Stop asks the candidate to step down and finish.
	Stop struct{}
	// WorkReturned says that the work begun by Begin is over.
	WorkReturned struct{}
	// Lapsed says that the work read the clock and found its term over before the machine did.
	Lapsed struct{}
	// Permit says whether a candidate that needs one may hold the Lease.
	Permit struct{ Granted bool }
	// Fitness says whether this replica is able to do the work. Each run starts as fit.
	Fitness struct{ Fit bool }
	// RenewNow asks a holder not to wait for its next renewal.
	RenewNow struct{}
	// Died says that a term's process has ended, and all its work with it. It carries the last Record of that term.
	Died struct{ TermVersion }
	// Reply is the result of a Request, however late.
	Reply struct {
		Request Request
		Result  Result
		// Lease is set when Result is OK.
		Lease      *coordinationv1.Lease
		RetryAfter time.Duration
	}
	// WatchOpened says that the server accepted a Watch.
	WatchOpened struct{ ID uint64 }
	// Watched is one event from any watch.
	Watched struct {
		Lease   *coordinationv1.Lease
		Deleted bool
		// Follows is the resourceVersion of the previous event on the same watch. It is empty for the first event.
		Follows string
	}
	// WatchEnded says that a Watch was refused or is over.
	WatchEnded struct {
		ID         uint64
		Result     Result
		RetryAfter time.Duration
	}
)

// Result is the kind of answer that a request got.
type Result int

const (
	// OK means that the request succeeded.
	OK Result = iota
	// NotFound means that the Lease does not exist.
	NotFound
	// Conflict means that a write lost its compare-and-swap.
	Conflict
	// Refused means that the server rejected or throttled the request. Even a 403 is not final.
	Refused
	// Barred means that an evacuation refused a write that takes or renews the Lease.
	Barred
	// Unreachable means that there was no usable answer. A write may still have happened.
	Unreachable
)

// Verb is a request's RBAC verb.
type Verb string

// The verbs of a Request.
const (
	Get    Verb = "get"
	Create Verb = "create"
	Update Verb = "update"
)

// Action is something for the caller to do.
type Action interface{ action() }

type (
	// Request is to be sent without blocking, and answered with a Reply.
	Request struct {
		Verb  Verb
		Lease *coordinationv1.Lease

		id   uint64
		sent clock.Instant
		// changes is view.changes at the time of sending. If that count has not moved when the reply comes, the reply
		// is newer than anything that the candidate has seen.
		changes uint64
		// probe marks a read whose purpose is to check on a quiet watch.
		probe bool
	}
	// Watch replaces the watch on the Lease. The new one starts with the Lease's present state.
	Watch struct{ ID uint64 }
	// Reconnect ends the watch and moves later requests to a new connection.
	Reconnect struct{}
	// Begin starts the work.
	Begin struct {
		Token int64
		Deadlines
	}
	// Deadlines updates the limits of the running work.
	Deadlines struct {
		// ValidUntil is when the term ends, unless it is renewed.
		ValidUntil clock.Instant
		// StopBy is when the work must have returned.
		StopBy clock.Instant
		// Renewed is when the last acknowledged write was sent. No later term had begun by then.
		Renewed clock.Instant
	}
	// Drain cancels the work's context while the term goes on.
	Drain struct{ Cause Cause }
	// End makes the term invalid, and cancels the work's context if that is still live.
	End struct{ Cause Cause }
	// Record is to be stored where it proves this process's death, and only after that death. The first Record of a
	// term comes just before its Begin, and each replaces the one before.
	Record struct{ TermVersion }
	// DropRecord removes the term's Record, so that it can never prove anything.
	DropRecord struct{}
	// AwaitDeath asks for a Died event if the term's process is ever proved dead. It replaces the last AwaitDeath, and
	// only cancels it if Term is empty.
	AwaitDeath struct{ Term string }
	// Finish ends the run.
	Finish struct{ Cause Cause }
	// Holder announces who the Lease names. Identity is empty when it is vacant.
	Holder struct {
		Identity string
		Labels   map[string]string
	}
	// Notice is something that an operator should hear of.
	Notice int
)

// The kinds of Notice.
const (
	// Twin means that another live process uses this identity.
	Twin Notice = iota
	// Polling means that the watch was refused.
	Polling
	// Deleted means that the Lease was deleted.
	Deleted
	// NotReleased means that the release could not be written in time.
	NotReleased
	// KeptOut means that an evacuation keeps this candidate from taking the Lease.
	KeptOut
	// NoDuration means that the Lease has a holder but no duration, and so cannot be taken.
	NoDuration
	// HolderDied means that the candidate has proof of the holder's death, and releases its term.
	HolderDied
)

// Cause is why a term or a run ended.
type Cause int

const (
	noCause Cause = iota
	// Stopped means that the caller sent Stop.
	Stopped
	// Returned means that the work returned of its own accord during a valid term.
	Returned
	// Expired means that no renewal was acknowledged in time.
	Expired
	// Deposed means that someone else wrote the Lease's spec.
	Deposed
	// HandedOff means that someone asked this term to step down.
	HandedOff
	// Evacuated means that an evacuation refused a renewal.
	Evacuated
	// Overran means that the work did not return in time.
	Overran
	// Coordinated means that the Lease has spec.strategy, so the control plane picks its holder.
	Coordinated
	// Unfit means that the replica has said that it is not able to do the work.
	Unfit
)

func (Start) event()        {}
func (Tick) event()         {}
func (Stop) event()         {}
func (WorkReturned) event() {}
func (Lapsed) event()       {}
func (Permit) event()       {}
func (Fitness) event()      {}
func (RenewNow) event()     {}
func (Died) event()         {}
func (Reply) event()        {}
func (WatchOpened) event()  {}
func (Watched) event()      {}
func (WatchEnded) event()   {}

func (Request) action()    {}
func (Watch) action()      {}
func (Reconnect) action()  {}
func (Begin) action()      {}
func (Deadlines) action()  {}
func (Drain) action()      {}
func (End) action()        {}
func (Record) action()     {}
func (DropRecord) action() {}
func (AwaitDeath) action() {}
func (Finish) action()     {}
func (Holder) action()     {}
func (Notice) action()     {}
