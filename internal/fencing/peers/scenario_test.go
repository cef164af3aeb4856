package peers_test

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"

	"github.com/tenure/tenure/internal/clock"
	"github.com/tenure/tenure/internal/fencing/peers"
	"github.com/tenure/tenure/internal/test/expect"
)

const (
	epoch = clock.Instant(time.Hour)
	// step is the resolution of time, and how long a packet or a write takes.
	step = 10 * time.Millisecond
)

// TestScenarios plays the files in testdata. Each block is a list of commands, followed by the verdicts that changed.
// After a change of behaviour, run it with -rewrite and read the diff. Nodes are single letters. Witnesses heartbeat
// every 2 s, and report again after 2 s and 10 s of silence.
//
//	cell NODES [slow]      makes this the one cell, and starts any witness that is new; slow ones heartbeat every 10 s
//	wait D
//	off N, hang N          the machine stops, or only its witness
//	cut N                  it loses the API server
//	lag N D                its writes take so long
//	block FROM TO          packets from each of these nodes to each of those are lost
//	block-kubelet N
//	heal N                 ends all of those for the node
//	delay N D              the packets that it is sent take so long
//	stop-clock N D         its clock has missed so much time
//	forge FROM TO          FROM's last packet reaches each of TO again, as it was and with a higher number
//	trace NODES            prints their writes
//	traffic                prints and resets the counts of packets, probes and writes
func TestScenarios(t *testing.T) {
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		c := &cluster{t: t, now: epoch, nodes: map[string]*node{}, due: map[clock.Instant][]func(){}}
		datadriven.RunTest(t, path, func(_ *testing.T, d *datadriven.TestData) string {
			c.output.Reset()
			words := []string{d.Cmd}
			for _, arg := range d.CmdArgs {
				words = append(words, arg.Key)
			}
			for c.run(words); d.Input != ""; c.run(words) {
				var line string
				line, d.Input, _ = strings.Cut(d.Input, "\n")
				words = strings.Fields(line)
			}
			return c.output.String()
		})
	})
}

type cluster struct {
	t     *testing.T
	now   clock.Instant
	due   map[clock.Instant][]func()
	cell  peers.Cell
	nodes map[string]*node

	traced                  string
	packets, probes, writes int
	output                  strings.Builder
}

type node struct {
	*cluster
	name     string
	observer *peers.Observer
	faults
	// inbox has what has arrived while the witness was not running.
	inbox []peers.Event

	lost time.Duration
	key  peers.Key
	// delivered has the last of its packets that has reached each node.
	delivered map[string]peers.Packet

	lease   peers.Write
	written clock.Instant
	verdict string
}

type faults struct {
	off, hung, cut, kubeletBlocked bool
	lag, delay                     time.Duration
	// blockedTo has the nodes that this one's packets do not reach.
	blockedTo string
}

func addressOf(name string, port uint16) netip.AddrPort {
	return netip.AddrPortFrom(netip.AddrFrom4([4]byte{10, 0, 0, name[0]}), port)
}

func (c *cluster) nodeAt(address netip.AddrPort) *node {
	return c.nodes[string(rune(address.Addr().As4()[3]))]
}

func (c *cluster) printf(format string, args ...any) {
	fmt.Fprintf(&c.output, "%-8v %s\n", c.now.Sub(epoch), fmt.Sprintf(format, args...))
}

func (c *cluster) after(d time.Duration, do func()) {
	c.due[c.now.Add(d)] = append(c.due[c.now.Add(d)], do)
}

func (c *cluster) run(words []string) {
	words = append(words, "", "")
	duration := func(text string) time.Duration { return expect.Must(time.ParseDuration(text))(c.t) }
	switch n := c.nodes[words[1]]; words[0] {
	case "cell":
		c.assign(strings.Split(words[1], ""), words[2] == "slow")
	case "wait":
		for end := c.now.Add(duration(words[1])); c.now < end; {
			c.advance()
		}
	case "off":
		n.off = true
	case "hang":
		n.hung = true
	case "cut":
		n.cut = true
	case "lag":
		n.lag = duration(words[2])
	case "block":
		for _, from := range strings.Split(words[1], "") {
			c.nodes[from].blockedTo += words[2]
		}
	case "block-kubelet":
		n.kubeletBlocked = true
	case "heal":
		n.faults = faults{}
	case "delay":
		n.delay = duration(words[2])
	case "stop-clock":
		n.lost += duration(words[2])
	case "forge":
		for _, to := range strings.Split(words[2], "") {
			packet := n.delivered[to]
			c.nodes[to].tell(peers.Received{Packet: packet})
			packet.Sequence += 1000
			c.nodes[to].tell(peers.Received{Packet: packet})
		}
	case "trace":
		c.traced = words[1]
	case "traffic":
		c.printf("%d packets, %d probes, %d writes", c.packets, c.probes, c.writes)
		c.packets, c.probes, c.writes = 0, 0, 0
	default:
		c.t.Fatalf("there is no command %q", words[0])
	}
}

func (c *cluster) assign(names []string, slow bool) {
	if c.cell = (peers.Cell{Version: fmt.Sprint(names, slow)}); slow {
		c.cell.SlowInterval = 10 * time.Second
	}
	for _, name := range names {
		if c.nodes[name] == nil {
			c.start(name)
		}
		c.cell.Members = append(c.cell.Members, peers.Member{
			Key: c.nodes[name].key, Node: name, Witness: addressOf(name, 1), Kubelet: addressOf(name, 2),
			Milestones: []time.Duration{2 * time.Second, 10 * time.Second},
		})
	}
	for _, name := range names {
		if n := c.nodes[name]; !n.cut {
			n.inbox = append(n.inbox, peers.Assigned{Cell: c.cell})
		}
	}
}

// start lets a new witness make its first write, from which the controller has its key.
func (c *cluster) start(name string) {
	n := &node{cluster: c, name: name, delivered: map[string]peers.Packet{}}
	n.observer = peers.NewObserver(name, 2*time.Second, [32]byte{name[0]})
	n.key = n.observer.Step(peers.Tick{}, c.now)[0].(peers.Write).Report.Key
	n.observer.Step(peers.Written{OK: true}, c.now)
	c.nodes[name] = n
}

func (c *cluster) advance() {
	c.now = c.now.Add(step)
	for _, do := range c.due[c.now] {
		do()
	}
	delete(c.due, c.now)
	for _, member := range c.cell.Members {
		if n := c.nodes[member.Node]; len(n.inbox) > 0 || n.observer.Wake() <= c.now.Add(-n.lost) {
			n.tell(peers.Tick{})
		}
	}
	for _, member := range c.cell.Members {
		n := c.nodes[member.Node]
		if verdict := c.describe(peers.Judge(c.cell, n.name, c.testimonyOf)); verdict != n.verdict {
			n.verdict = verdict
			c.printf("%s is%s", n.name, map[bool]string{true: " well", false: verdict}[verdict == ""])
		}
	}
}

func (c *cluster) testimonyOf(name string) peers.Testimony {
	n := c.nodes[name]
	if n.written == 0 {
		return peers.Testimony{OnTime: true}
	}
	age := c.now.Sub(n.written)
	return peers.Testimony{Report: &n.lease.Report, Age: age, OnTime: age < 2*n.lease.Interval}
}

func (c *cluster) describe(v peers.Verdict) (text string) {
	if v.Suspect {
		text += " suspect"
	}
	if v.Settling > 0 {
		text += fmt.Sprint(" settling-until=", c.now.Add(v.Settling).Sub(epoch))
	}
	if v.Lost {
		var by []string
		for _, accuser := range v.LostBy {
			by = append(by, accuser.Node)
		}
		text += fmt.Sprintf(" lost=%v by=%s", v.LostFor, strings.Join(by, ""))
	} else if v.WitnessSilence > 0 {
		text += fmt.Sprint(" witness-silent=", v.WitnessSilence)
	}
	if v.CutOff {
		text += " cut-off"
	}
	return text
}

func (n *node) tell(event peers.Event) {
	if n.off || n.hung {
		if _, tick := event.(peers.Tick); !tick {
			n.inbox = append(n.inbox, event)
		}
		return
	}
	events := append(n.inbox, event) //nolint:gocritic // The inbox is emptied.
	n.inbox = nil
	for _, event := range events {
		for _, action := range n.observer.Step(event, n.now.Add(-n.lost)) {
			n.perform(action)
		}
		if n.observer.Wake() <= n.now.Add(-n.lost) {
			n.t.Fatalf("%s would be woken again at once, for ever", n.name)
		}
	}
}

func (n *node) carry(to *node, deliver func()) {
	if !strings.Contains(n.blockedTo, to.name) {
		n.after(step+to.delay, func() {
			if !to.off {
				deliver()
			}
		})
	}
}

func (n *node) perform(action peers.Action) {
	switch action := action.(type) {
	case peers.Send:
		n.packets++
		to := n.nodeAt(action.To)
		n.carry(to, func() {
			n.delivered[to.name] = action.Packet
			to.tell(peers.Received{Packet: action.Packet})
		})
	case peers.Probe:
		n.probes++
		to := n.nodeAt(action.Address)
		n.carry(to, func() {
			if !to.kubeletBlocked {
				to.carry(n, func() { n.tell(peers.KubeletAnswered(action)) })
			}
		})
	case peers.Write:
		n.write(action)
	}
}

func (n *node) write(w peers.Write) {
	cut := n.cut
	n.after(step+n.lag, func() {
		n.writes++
		if n.tell(peers.Written{OK: !cut}); cut {
			return
		}
		if n.lease, n.written = w, n.now; !strings.Contains(n.traced, n.name) {
			return
		}
		var states []string
		for _, s := range w.Report.Peers {
			states = append(states, s.Node+"="+string(s.State)+map[bool]string{true: "(no kubelet)"}[s.KubeletBlocked])
		}
		slices.Sort(states)
		n.printf("%s writes %s, for %v", n.name, strings.Join(states, " "), w.Interval)
	})
}
