package fence

// The reasons of the timeline's steps and their events. Those that end or undo a fence are also the reasons of the
// conditions Fenced, Released and Recovered. Reasons are stored, so their values never change. The reasons of the
// condition Held are in brakes.go.
const (
	ReasonRequested          = "Requested"
	ReasonTainted            = "Tainted"
	ReasonIsolating          = "Isolating"
	ReasonIsolated           = "Isolated"
	ReasonIsolationBroken    = "IsolationBroken"
	ReasonLastResort         = "LastResort"
	ReasonSwitchingOff       = "SwitchingOff"
	ReasonMarking            = "Marking"
	ReasonMarked             = "Marked"
	ReasonUnacknowledged     = "Unacknowledged"
	ReasonFenced             = "Fenced"
	ReasonReleasing          = "Releasing"
	ReasonReleaseInterrupted = "ReleaseInterrupted"
	ReasonPodsDeleted        = "PodsDeleted"
	ReasonReleased           = "Released"
	ReasonRebound            = "Rebound"
	ReasonDumping            = "Dumping"
	ReasonStaysIsolated      = "StaysIsolated"
	ReasonReconnecting       = "Reconnecting"
	ReasonConnectingStorage  = "ConnectingStorage"
	ReasonReconnected        = "Reconnected"
	ReasonStayingOff         = "StayingOff"
	ReasonFencedTooOften     = "FencedTooOften"
	ReasonDeletingNode       = "DeletingNode"
	ReasonNodeDeleted        = "NodeDeleted"
	ReasonDeparted           = "Departed"
	ReasonRecoveryRequested  = "RecoveryRequested"
	ReasonSwitchingOn        = "SwitchingOn"
	ReasonPoweredOn          = "PoweredOn"
	ReasonRebooted           = "Rebooted"
	ReasonStartedByAnother   = "StartedByAnother"
	ReasonRecovered          = "Recovered"
	ReasonHalted             = "Halted"
	ReasonCommandPending     = "CommandPending"
	ReasonDeletionDeferred   = "DeletionDeferred"
	ReasonResumed            = "Resumed"
	ReasonRetryRequested     = "RetryRequested"
	ReasonFellSilent         = "FellSilent"
	ReasonVerified           = "Verified"

	// ReasonAttempt is a prefix. The result of an attempt that did not succeed follows it, as in AttemptFailed.
	ReasonAttempt = "Attempt"
)

// The reasons for which a record is cancelled. A dry run of a request by hand ends with [BrakeDryRun].
const (
	ReasonRestored  = "Restored"
	ReasonMismatch  = "Mismatch"
	ReasonDuplicate = "Duplicate"
	ReasonReturned  = "Returned"
	ReasonExpired   = "Expired"
	ReasonWithdrawn = "Withdrawn"
	ReasonDeleted   = "Deleted"
	ReasonDiedAgain = "DiedAgain"
	// ReasonTestFailed ends a test that a brake held, or whose one attempt did not succeed.
	ReasonTestFailed = "TestFailed"
	// NodeGone is the reason of a record whose Node was deleted or replaced.
	NodeGone = "NodeGone"
)

// The reasons of the condition NeedsAttention. [BrakePodsNotDeleted] and [BrakeTaintRefused] are among them too.
const (
	ReasonNotFenced        = "NotFenced"
	ReasonNotReleased      = "NotReleased"
	ReasonPodsStuck        = "PodsStuck"
	ReasonVolumesAttached  = "VolumesAttached"
	ReasonStillIsolated    = "StillIsolated"
	ReasonNotSafeToRecover = "NotSafeToRecover"
	ReasonNotReconnected   = "NotReconnected"
	ReasonNotPoweredOn     = "NotPoweredOn"
	ReasonRecoveryOverdue  = "RecoveryOverdue"
	ReasonRepeatedFailure  = "RepeatedFailure"
	ReasonNodeStuck        = "NodeStuck"
	ReasonWrongMachine     = "WrongMachine"
	ReasonOutletInDoubt    = "OutletInDoubt"
	// ReasonIllegalTransition says that a step was refused, because it is not among the [Transitions].
	// It always shows a fault in Tenure, or a status that someone has edited.
	ReasonIllegalTransition = "IllegalTransition"
)

// The other reasons of conditions that are false.
const (
	// ReasonAsExpected is the reason of Held and NeedsAttention while they are false.
	ReasonAsExpected = "AsExpected"
	// ReasonNotYet is the reason of Fenced, Released and Recovered until the fence gets that far.
	ReasonNotYet = "NotYet"
	// ReasonSignOfLife is the reason of Fenced once the fence has halted.
	ReasonSignOfLife = "SignOfLife"
)
