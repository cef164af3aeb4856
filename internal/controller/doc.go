// Package controller is the shell around the fencing machines. It reads from the API server and the devices, asks a
// machine what to do, does that, and reports the result back. Whether to cut power or release work is never decided here.
//
// Every replica keeps a view of the cluster up to date from watches (view.go), so a takeover restarts no clock. During
// a term (term.go), each change in that view wakes the reconciler that it concerns:
//
//	node.go         opens a record for a dead node
//	nodefence.go    takes a node's records one step further, and performs the actions
//	history.go      deletes old records, and counts the open ones
//	fencedevice.go  resolves a device's outlets, and writes its status
//	fencepolicy.go  writes a policy's status
//	evacuation.go   adds late nodes to an Evacuation, and deletes it when it has expired
//
// Nothing in memory is needed to finish a fence. No lock is held during a request or a call to a device, so one slow
// node or device delays no other. Only Events and the reports on policies wait for fences, and briefly (precedence.go).
package controller
