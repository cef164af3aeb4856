// Package peers is the protocol by which witnesses watch each other, so that a death is known in about a second and the
// API server carries none of that traffic. It is pure, like package fence.
//
//	cell.go      what the controller tells a witness of its peers; package cells chooses them
//	packet.go    the UDP packet
//	seal.go      the keys that packets are sealed with
//	observer.go  a witness's side: pings, probes of the kubelet's port, and when to write its Lease
//	path.go      what one witness knows of one peer
//	report.go    what a witness writes on its Lease
//	verdict.go   the controller's side: whether a node is suspect, lost or cut off
//	obstacle.go  why a node's peers could not show that
//
// # How a report is tied to a heartbeat
//
// A report may arrive late, when its node has long since returned. Clocks cannot settle that, because a frozen machine's
// clock may stand still. So each write of a Lease has a random mark, which the witness sends to its peers just before
// the write. A report of silence repeats the marks that the reporter heard last, and counts only while one of those is
// still the mark on the silent node's Lease.
//
// One heartbeat therefore voids every earlier report. A witness writes at once when it may have been reported: when most
// of its peers stop answering, and when a peer says that it had found the witness silent. While most do not answer, it
// keeps its marks to itself, so that no report on it counts. A node that can write its Lease is thus not lost for long.
//
// # Forged packets
//
// A witness publishes a key on its own Lease, which only it may write, and the controller passes that on to its cell.
// Each pair of witnesses seals its packets with the key that follows from their two. A packet that is forged or
// replayed is ignored. Whoever can hold packets back or drop them is no different from a bad network.
//
// # Limits
//
// A firewall that begins to drop probes of a kubelet's port is noticed only within about five minutes. If that node's
// witness stops meanwhile, the node is lost although its kernel runs.
package peers
