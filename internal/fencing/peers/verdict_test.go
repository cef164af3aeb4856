package peers_test

import (
	"testing"
	"time"

	"github.com/tenure/tenure/internal/fencing/peers"
	"github.com/tenure/tenure/internal/test/expect"
)

// witnessed is what the controller knows of the cell of a, b and c. The node a has the mark 1.
type witnessed map[string]peers.Testimony

var trio = peers.Cell{Version: "1", Members: []peers.Member{{Node: "a"}, {Node: "b"}, {Node: "c"}}}

func (w witnessed) of(node string) peers.Testimony { return w[node] }

func says(state peers.State, silence time.Duration, change ...func(*peers.Testimony)) peers.Testimony {
	sighting := peers.Sighting{Node: "a", State: state, Marks: []peers.Mark{1}}
	sighting.Silence.Duration = silence
	testimony := peers.Testimony{Report: &peers.Report{Peers: []peers.Sighting{sighting}}, OnTime: true}
	for _, do := range change {
		do(&testimony)
	}
	return testimony
}

func overdue(t *peers.Testimony) { t.OnTime = false }
func stale(t *peers.Testimony)   { t.Stale = true }
func voided(t *peers.Testimony)  { t.Report.Peers[0].Marks = []peers.Mark{2} }
func blocked(t *peers.Testimony) { t.Report.Peers[0].KubeletBlocked = true }

func onA(b, c peers.Testimony) witnessed {
	return witnessed{"a": {Report: &peers.Report{Mark: 1, Cell: "1"}, Age: time.Minute, OnTime: true}, "b": b, "c": c}
}

func TestVerdicts(t *testing.T) {
	const long = 15 * time.Second
	heard := says(peers.Heard, 0)
	type summary struct {
		Lost, Suspect, Watched, Reported bool
		Unheard                          time.Duration
	}
	for name, c := range map[string]struct {
		b, c peers.Testimony
		want summary
	}{
		"both hear it":          {heard, heard, summary{Watched: true, Reported: true}},
		"its kubelet is hidden": {says(peers.Heard, 0, blocked), says(peers.Unknown, 0), summary{Reported: true}},
		"neither knows it":      {says(peers.Unknown, 0), peers.Testimony{}, summary{}},
		"both are overdue":      {says(peers.Heard, 0, overdue), says(peers.Quiet, long, overdue), summary{Reported: true}},
		"both are long overdue": {says(peers.Heard, 0, overdue, stale), says(peers.Quiet, long, overdue), summary{}},
		"one is overdue": {
			says(peers.Heard, 0, overdue), says(peers.Quiet, long), summary{Suspect: true, Reported: true, Unheard: long},
		},
		"one hears it": {heard, says(peers.KernelOnly, long), summary{Watched: true, Reported: true}},
		"both have lost it": {
			says(peers.Silent, long), says(peers.Silent, 2*long), summary{Lost: true, Suspect: true, Reported: true, Unheard: long},
		},
		"one report is stale": {
			says(peers.Silent, long), says(peers.Silent, long, stale), summary{Suspect: true, Reported: true, Unheard: long},
		},
		"it has written since a fault began": {
			heard, says(peers.Silent, long-1, voided), summary{Suspect: true, Watched: true, Reported: true},
		},
		"it writes on behind a firewall": {heard, says(peers.Silent, long, voided), summary{Watched: true, Reported: true}},
	} {
		v := peers.Judge(trio, "a", onA(c.b, c.c).of)
		expect.Equal(t, name, summary{v.Lost, v.Suspect, v.Watched, v.Reported, v.Unheard}, c.want)
	}
}

func TestObstacles(t *testing.T) {
	heard, newer := says(peers.Heard, 0), trio
	newer.Version = "2"
	for want, got := range map[peers.Obstacle]peers.Obstacle{
		"":                   peers.ObstacleTo(trio, "a", onA(heard, says(peers.Heard, 0, overdue)).of),
		peers.NoPart:         peers.ObstacleTo(trio, "a", witnessed{"b": heard, "c": heard}.of),
		peers.NoCell:         peers.ObstacleTo(peers.Cell{}, "a", onA(heard, heard).of),
		peers.NewCell:        peers.ObstacleTo(newer, "a", onA(heard, heard).of),
		peers.WitnessBlocked: peers.ObstacleTo(trio, "a", onA(heard, says(peers.Unknown, 0)).of),
		peers.KubeletBlocked: peers.ObstacleTo(trio, "a", onA(heard, says(peers.Heard, 0, blocked)).of),
	} {
		expect.Equal(t, "the obstacle", got, want)
	}
}
