// Package fencing is a world for the code that decides fencing: the packages fence, attempt, tracker, outlet, workload
// and silence. Machines hang, crash and are cut off; devices fail, lag, lie and are miswired; controllers die, freeze
// and overlap; and an operator acts only on what a record says.
//
// It has three parts, which know different things:
//
//	the truth    machine.go, peers.go, pods.go, sockets.go and api.go, changed by faults.go and operator.go
//	the shells   replica.go, term.go, facts.go, actions.go, outlets.go, attempts.go and jobs.go, which know only what
//	             the API server and the devices tell them, and step a node only on an event or a deadline
//	the oracles  rules.go and the files judge_*.go, which go by the truth and call no code that ships
//
// flaws.go breaks the machines at their boundaries, to show that each rule can fail.
package fencing
