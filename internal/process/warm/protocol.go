// Package warm decides the role of a program that runs all the time: when it is promoted, demoted or killed, when its
// replica may compete, and when its term may be released.
//
// It is a pure state machine, like package candidate. It rests on one rule: from the start of a promotion until a
// demotion has succeeded or the program is gone, the program is bound to the term, so that its keeper kills it before
// the Lease can pass. The term's work returns, and so the Lease is released, only after that.
package warm

import "time"

// Config has the timings.
type Config struct {
	// ChecksHealth says that a program is unfit from its start until a Health event says otherwise.
	ChecksHealth bool
	// PromoteTimeout bounds a promotion, and FollowTimeout a command that tells a standby of a new holder.
	PromoteTimeout, FollowTimeout time.Duration
	// StandBack is how long the replica does not compete after a failed promotion. It doubles while promotions fail.
	StandBack time.Duration
}

// Event is something that happened.
type Event interface{ event() }

type (
	// Tick says only that time has passed. The first event of all starts the program.
	Tick struct{}
	// Won says that a term has begun. The next Won comes only after EndWork.
	Won struct{}
	// StepDown says that the term's work has been cancelled. It comes once for each term.
	StepDown struct{}
	// HolderChanged says who the Lease names now. Identity is empty for nobody, and for this replica.
	HolderChanged struct{ Identity string }
	// Health is a verdict on the program that runs now. Failure is empty if it is healthy.
	Health struct{ Failure string }
	// CommandEnded answers a Promote, Demote or Follow, unless ProgramEnded does. Failure is empty after a success.
	CommandEnded struct{ Failure string }
	// ProgramEnded says that the program, its commands and all that they started are gone.
	ProgramEnded struct {
		// Forced says that Tenure killed the program.
		Forced bool
	}
	// Stop says that the replica is shutting down. The election ends its term, if it has one.
	Stop struct{}
)

// Action is something for the caller to do.
type Action interface{ action() }

type (
	// StartProgram starts the program, which must come up as a standby.
	StartProgram struct{}
	// KillProgram kills the program, its commands and all that they started.
	KillProgram struct{ Reason string }
	// Promote binds the program to the term, and then runs the command that promotes it.
	Promote struct{}
	// Serve sends clients to this replica.
	Serve struct{}
	// Demote runs the command that makes the leader a standby. Holder is empty unless a successor is known.
	Demote struct{ Holder string }
	// Unbind lets the program outlive the term.
	Unbind struct{}
	// EndWork makes the term's work return, after which the Lease may be released.
	EndWork struct{}
	// Follow runs the command that tells a standby of the holder.
	Follow struct{ Holder string }
	// FollowFailed is for the log. The command will be run again.
	FollowFailed struct{ Failure string }
	// KillCommand kills the command that is running.
	KillCommand struct{}
	// Fitness tells the election whether this replica may lead. Fault is empty if it is fit, or is only starting.
	Fitness struct {
		Fit   bool
		Fault string
	}
	// Exit asks for a shutdown, because the program has exited by itself.
	Exit struct{}
)

func (Tick) event()          {}
func (Won) event()           {}
func (StepDown) event()      {}
func (HolderChanged) event() {}
func (Health) event()        {}
func (CommandEnded) event()  {}
func (ProgramEnded) event()  {}
func (Stop) event()          {}

func (StartProgram) action() {}
func (KillProgram) action()  {}
func (Promote) action()      {}
func (Serve) action()        {}
func (Demote) action()       {}
func (Unbind) action()       {}
func (EndWork) action()      {}
func (Follow) action()       {}
func (FollowFailed) action() {}
func (KillCommand) action()  {}
func (Fitness) action()      {}
func (Exit) action()         {}
