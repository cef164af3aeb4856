// Package fence decides everything about one node's fence.
//
// It is a pure state machine whose state is the NodeFence record. [Detect] says when a node needs a record. [Step]
// takes the record, the [Facts] and the time, and returns the next status and the actions. There is no I/O, clock or
// goroutine inside. The caller must store the status, by compare-and-swap, before it performs any action. That way the
// next controller finds on record whatever was done, and a step that was taken on an outdated record does nothing.
//
// Start with transitions.go, which lists every change of phase, and step.go, which names the function for each phase.
//
// # Where each rule is
//
// When is a node dead?
//
//	heartbeats.go        a kubelet has missed a renewal; a witness is overdue, or counts as absent
//	cadence.go           a kubelet's interval is the one that it was seen to keep
//	evidence.go          the kinds of evidence; an unhealthy condition; every clock restarts after blindness
//	peers.go             a node that its peers have lost is dead sooner; one that they hear may be spared
//	detect.go            a dead node gets a record; a node without a record loses its marks
//	member.go            a node is suspect, or known to be off, when suspects are counted
//
// May it be fenced?
//
//	admit.go             a record that does not match its node, or is a second one, starts nothing
//	trigger.go           what a request by hand, or a person's confirmation, changes
//	brakes.go            the list of brakes, with the triggers and stages that each applies to
//	brake_checks.go      when each brake holds; those that count nodes, such as quorum, are in tracker/census.go
//	doubt.go             one wrong outlet puts its whole device in doubt
//	dryrun.go            a dry run records what it would have done, and whether the node came back
//	protection.go        whether a node would be fenced if it died now
//
// How is it fenced?
//
//	fencing.go           pass the brakes, taint the node, and make the next move, up to a confirmed fence
//	method.go            the ways to fence, mildest first, and how to add one
//	method_person.go     a person confirms that the machine is off
//	method_kdump.go      a kdump notice stands in for the power cut
//	method_isolation.go  the storage is cut; the work moves only if all of it rests on that storage
//	method_watchdog.go   the node is marked, and has surely reset once its last permit has run out
//	method_power.go      only a status read confirms off; it must be recent when the work is released
//	attempts.go          levels are tried in turn, with a back-off and a limit
//	retry.go             a person gives the levels their attempts again; an alert lasts through the retries
//	late_commands.go     an unconfirmed command is waited out, because it may still arrive
//	trial.go             a test switches a drained node off and on again, and releases nothing
//
// What follows?
//
//	release.go           out-of-service as NoSchedule, force-delete the pods, and only then NoExecute
//	departure.go         the power stays off until the pods and attachments are gone; a third fence in an hour
//	reconnect.go         the isolation ends only after a confirmed off or a new boot
//	recover.go           power on, and remove the taint after a new boot ID and a stable Ready
//	verify.go            a power cycle verifies its outlets
//	halt.go              a node that renews after its fence halts it; a wrong machine is switched on again
//	withdraw.go          a node that returns in time, or a deleted record, has its fence undone
//
// In every phase:
//
//	marks.go             the taints and annotations on the node, and other tools' claims to it
//	refusal.go           a refused write is shown with its cause, frees the slot, and is retried with a back-off
//	joining.go           when two steps share their reads and their write
//	deadline.go          every wait asks to be woken at its end
//	status.go            the timeline, and the conditions Held and NeedsAttention; reasons.go has their reasons
//	prune.go             which closed records may be deleted
//
// The inputs are in facts.go, wiring.go, workload.go, policy.go and record.go, and the outputs in actions.go.
//
// # Names
//
// A function that reads as a question changes nothing. Three kinds of command also return a bool:
//
//   - requireX reports whether X is at hand, and otherwise asks the caller for it.
//   - ensureX reports whether X is so, and otherwise asks the caller to make it so.
//   - handleX reports whether X has happened, in which case it has taken the step.
package fence
