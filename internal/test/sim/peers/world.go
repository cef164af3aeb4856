// Package peers is a world for the protocol of package peers: witnesses on machines in racks, a network that loses,
// repeats and forges packets, and a controller that regroups the cells and judges every node.
//
// A history has faults first, then a calm, and last one more fault, for which the right verdict must come in time.
// rules.go has what must hold, faults.go what goes wrong, and flaws.go the broken protocols that the rules must catch.
package peers

import (
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/tenure/tenure/internal/fencing/peers"
	"github.com/tenure/tenure/internal/fencing/peers/cells"
	"github.com/tenure/tenure/internal/test/sim"
)

const (
	interval, slowInterval = 2 * time.Second, 10 * time.Second
	lostFor                = 2 * time.Second
	witnessSilentFor       = 10 * time.Second

	faultsBegin  = 2 * time.Second
	faultsEnd    = faultsBegin + 15*time.Second
	longestFault = 6 * time.Second
	// calm is how long the network is sound before the last fault. It outlasts a write that is slow, and the pauses between
	// the probes of a port that was blocked.
	calm = 20 * time.Second
)

type world struct {
	*sim.History
	machines  []*machine
	byName    map[string]*machine
	byAddress map[netip.Addr]*machine
	byID      map[peers.NodeID]*machine
	groups    [][]string
	versions  int
	// slow says that the cluster counts as large.
	slow bool
	// loss is the share of packets, in hundredths, that the network loses everywhere.
	loss    int
	hadLoss bool
	// mild says that the only faults are that loss, and pauses of up to a second.
	mild   bool
	writes int
}

func newWorld(h *sim.History, nodes, racks int, slow bool) *world {
	w := &world{History: h, slow: slow, byName: map[string]*machine{}, byAddress: map[netip.Addr]*machine{}}
	w.byID = map[peers.NodeID]*machine{}
	for i := range nodes {
		m := &machine{
			world:     w,
			name:      fmt.Sprint("node", i),
			rack:      fmt.Sprint("rack", i%racks),
			deafUntil: map[*machine]time.Duration{},
			address:   netip.AddrFrom4([4]byte{10, 0, byte(i >> 8), byte(i)}),
		}
		w.byID[peers.IDOf(m.name)] = m
		m.newest, m.heard = map[*machine]arrival{}, map[*machine]time.Duration{}
		w.machines, w.byName[m.name], w.byAddress[m.address] = append(w.machines, m), m, m
		h.After(h.Between(0, peers.PingPeriod), m.startWitness)
	}
	w.regroup(nil)
	return w
}

// Play is a [sim.World].
func Play(h *sim.History) {
	w := newWorld(h, 2+h.IntN(11), 3+h.IntN(3), h.Chance(2))
	if w.mild = h.Chance(4); w.mild {
		h.Note("only loss and pauses")
	}
	h.After(faultsBegin, func() {
		w.loss = []int{0, 5, 30}[h.IntN(3)]
		if w.mild {
			w.loss = 5
		}
		w.hadLoss = w.loss > 0
		w.inflict()
	})
	w.keepJudging()
	w.runUntil(faultsEnd + longestFault)
	w.loss = 0
	w.regroup(nil)
	w.runUntil(h.Now + calm)
	w.checkAllWell()
	w.examine(exams[h.IntN(len(exams))])
}

// PlayLarge returns a world with so many nodes, in racks of ten. They rest for a while, and then one loses power.
func PlayLarge(nodes int) sim.World {
	return func(h *sim.History) {
		w := newWorld(h, nodes, nodes/10, true)
		w.runUntil(faultsBegin)
		w.writes = 0
		w.runUntil(h.Now + slowInterval)
		w.checkWrites()
		w.examine(exams[0])
	}
}

func (w *world) runUntil(end time.Duration) {
	reached := false
	w.After(end-w.Now, func() { reached = true })
	for !reached && !w.Failed() && w.Advance() {
		continue
	}
}

// regroup has the controller make cells of all but these machines. Each witness hears of that in its own time.
func (w *world) regroup(without []*machine) {
	domains := map[string]string{}
	for _, m := range w.machines {
		if !slices.Contains(without, m) {
			domains[m.name] = m.rack
		}
	}
	w.groups = cells.Regroup(w.groups, domains)
	for _, m := range w.machines {
		if len(w.groups) == 0 || slices.Contains(without, m) {
			m.assign(peers.Cell{})
		}
	}
	for _, group := range w.groups {
		known := w.byName[group[0]].cell.Members
		if slices.EqualFunc(known, group, func(member peers.Member, name string) bool { return member.Node == name }) {
			continue
		}
		var members []peers.Member
		for _, name := range group {
			members = append(members, peers.Member{Node: name})
		}
		w.publish(members)
	}
}

// publish makes a new version of the cell that has these nodes.
func (w *world) publish(members []peers.Member) {
	w.versions++
	cell := peers.Cell{Version: fmt.Sprint(w.versions)}
	if w.slow {
		cell.SlowInterval = slowInterval
	}
	for _, member := range members {
		m := w.byName[member.Node]
		cell.Members = append(cell.Members, peers.Member{
			Node: m.name, Witness: m.witnessAddress(), Kubelet: netip.AddrPortFrom(m.address, 10250), Key: m.key,
			Milestones: []time.Duration{lostFor, witnessSilentFor},
		})
	}
	for _, member := range members {
		w.byName[member.Node].assign(cell)
	}
}

func (w *world) testimonyOf(node string) peers.Testimony {
	lease := w.byName[node].lease
	age := w.Now - lease.written
	return peers.Testimony{Report: lease.report, Age: age, OnTime: age < 2*lease.interval}
}

func (w *world) judge(m *machine) peers.Verdict {
	return peers.Judge(m.cell, m.name, w.tamperWithTestimony(m))
}

// keepJudging stands in for the controller's timers. It also judges a cell whenever one of its Leases is written.
func (w *world) keepJudging() {
	for _, m := range w.machines {
		w.checkVerdict(m)
	}
	w.After(100*time.Millisecond, w.keepJudging)
}
