package watchdog

import (
	"maps"
	"slices"
	"time"

	"github.com/tenure/tenure/internal/clock"
	"github.com/tenure/tenure/internal/fencing/peers"
	"github.com/tenure/tenure/internal/fencing/peers/cells"
)

// A feeder that has not written for listeningFor joins no cell. After keptInCell, it loses its place.
const listeningFor, keptInCell = 2*RestInterval + WriteTimeout, time.Minute

// Wish is what the controller wants of one node's feeder. The zero value leaves the device disarmed.
type Wish struct {
	Arm, AllowSoftware bool
	// Domain is the node's failure domain, or empty.
	Domain string
}

// Assignment is orders to put on a feeder's Lease.
type Assignment struct {
	Node   string
	Orders Orders
}

// Plan returns the orders that are not yet on the Leases, those with marks first. The planner lasts for one term.
func (r *Roster) Plan(planner *cells.Planner, wishFor func(node string) Wish, now clock.Instant) (due []Assignment) {
	nodes := slices.Sorted(maps.Keys(r.feeders))
	wanted := make(map[string]*Orders, len(nodes))
	var members []cells.Witness
	for _, node := range nodes {
		t, wish := r.feeders[node], wishFor(node)
		wanted[node] = &Orders{Arm: wish.Arm, AllowSoftware: wish.AllowSoftware, Cell: t.Orders.Cell}
		silence := now.Sub(max(t.writtenAt, r.listedAt))
		if t.Report != nil && peers.IsReachable(t.Report.Address) && silence < keptInCell {
			members = append(members, cells.Witness{
				Member: peers.Member{Node: node, Witness: t.Report.Address, Key: t.Report.Key},
				Domain: wish.Domain, Assigned: t.Orders.Cell, Listening: silence < listeningFor,
			})
		}
	}
	planner.KeepFast = true // Feeders have no interval to slow.
	for _, assignment := range planner.Plan(members) {
		wanted[assignment.Node].Cell = assignment.Cell
	}
	for _, node := range nodes {
		if t := r.feeders[node]; t.Report != nil && t.Mark.Fences(t.Report.Boot) {
			for _, grantor := range t.Report.Grantors {
				if orders := wanted[grantor]; orders != nil && len(orders.Refuse) < mostRefusals {
					orders.Refuse = append(orders.Refuse, Identity{node, t.Report.Key})
				}
			}
		}
	}
	for _, node := range nodes {
		if !wanted[node].equal(r.feeders[node].Orders) {
			due = append(due, Assignment{node, *wanted[node]})
		}
	}
	slices.SortStableFunc(due, func(a, b Assignment) int { return len(b.Orders.Refuse) - len(a.Orders.Refuse) })
	return due
}
