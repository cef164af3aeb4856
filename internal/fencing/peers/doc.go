// Package peers is the protocol by which witnesses watch each other, so that a death is known in about a second and the
// API server carries none of that traffic. It is pure, like package fence.
//
//	cell.go      what the controller tells a witness of its peers; package cells chooses them
//	packet.go    the UDP packet
//	observer.go  a witness's side: pings, probes of the kubelet's port, and when to write its Lease
//	path.go      what one witness knows of one peer
//	report.go    what a witness writes on its Lease
//	verdict.go   the controller's side: whether a node is suspect, lost or cut off
//
// # How a report is tied to a heartbeat
//
// A report may arrive late, when its node has long since returned. Clocks cannot settle that, because a frozen machine's
// clock may stand still. So each write of a Lease has a random secret, which the witness sends to its peers just before
// the write. The Lease carries the secret's hash, called its mark, and a report of silence repeats the marks that the
// reporter heard last. It counts only while one of those is still the mark on the silent node's Lease.
//
// So one heartbeat voids every earlier report, and a node that can reach the API server but not its peers need write
// only once; and while most peers do not answer it, it keeps its secrets to itself. Nobody can work a secret out from its mark, so a forged packet cannot make a void report count again.
//
// # What a forged packet can do
//
// Any packet in a peer's name is a sign of life, which can only delay a fence. A path is proved only by an answer that
// repeats a recent ping's random number. Whoever can read and drop a node's packets can make it look lost to its peers,
// but not if it can still write its Lease.
package peers
