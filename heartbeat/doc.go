// Package heartbeat lets components show that they are alive, using Kubernetes Leases.
//
// A [Sender] keeps one Lease renewed. A [Monitor] follows any number of them, whoever sends them, and
// says which have fallen silent. A [Collector] removes those that were abandoned.
//
// # Guarantees
//
// A Monitor judges silence on its own clock, never by the times in a Lease. It calls a heartbeat silent
// only after a write of its own, sent after the deadline, has come back through the watch that would
// have brought the renewal. Without such proof it is blind, says so, and accuses nobody.
//
// A Sender that has been replaced neither renews nor deletes, even if its replacement has the same
// identity. Every deletion names the exact version that was judged.
//
// # What silence does not prove
//
// A silent sender may be alive and cut off. Before its work is given to another, it must be stopped.
package heartbeat
