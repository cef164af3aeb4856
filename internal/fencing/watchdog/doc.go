// Package watchdog is the protocol by which a node's watchdog fences it. It is pure, like package fence.
//
//	lease.go    what is on a feeder's Lease: its report, the controller's orders, and a mark
//	device.go   what a watchdog device can be trusted to do
//	packet.go   the UDP packet
//	events.go   what a feeder is told, and what it asks for
//	feeder.go   a node's side: permits, and when to open, feed and disarm the device
//	grants.go   what a feeder asks of its peers, and grants to them
//	roster.go   the controller's side: which reports it believes, and when a marked node has surely reset
//	orders.go   what the controller tells each feeder
//
// # Why no work is released while its node runs
//
// A feeder feeds its device only under a permit, which lasts [PermitLasts] from the moment that it was asked for. A
// permit is a compare-and-swap on the feeder's own unmarked Lease, or a grant from one of the report's grantors.
//
//  1. A report says Armed only while the device is open, and the feeder disarms only after a later report is stored.
//  2. A feeder takes grants only from peers that are named in every report of its own that may be the stored one.
//  3. The mark is a compare-and-swap too. So it freezes a report that is armed, and that names all who can still grant.
//  4. A peer that has acknowledged a mark never again grants to that feeder. A mark is never taken back.
//  5. So the last permit was asked for before the last write, or before the last grant that an acknowledgement tells of.
//     The node stops within the report's StopsWithin from then, and the controller waits a tenth longer, for drift.
//
// A Lease from a backup could break the first two steps. So the controller believes only a report that it has seen
// replace the version before it.
//
// # What is assumed
//
// No two clocks differ in rate by more than a tenth. The device resets the machine, and is not paused with it. No other
// program opens the device after a feeder has crashed. A machine has one feeder at a time, and no two machines that are
// running have one node name. The store is not both backed up and restored, or restored twice, within [LongestGap].
package watchdog
