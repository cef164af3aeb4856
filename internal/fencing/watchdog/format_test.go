package watchdog_test

import (
	"strings"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenure/tenure/internal/fencing/peers"
	"github.com/tenure/tenure/internal/fencing/watchdog"
	"github.com/tenure/tenure/internal/test/expect"
)

const (
	zeroKey = `"AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA="`
	// Feeders and controllers of different releases read each other's text, so these must stay readable.
	storedReport = `{"beat":3,"over":7,"boot":"b1","key":` + zeroKey + `,"armed":true,"stopsWithin":25000000000,` +
		`"grantors":["b"],"refusing":[{"node":"c","key":` + zeroKey + `,"sinceGrant":1000000000}]}`
	storedOrders = `{"arm":true,"allowSoftware":true,"refuse":[{"node":"c","key":` + zeroKey + `}]}`
	storedMark   = `{"boot":"b1","test":true}`
)

func read(report, orders, mark string) watchdog.Entry {
	return watchdog.ReadEntry(&coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{
		UID: "uid", ResourceVersion: "8", Annotations: map[string]string{
			"tenure.dev/watchdog": report, "tenure.dev/watchdog-orders": orders, "tenure.dev/watchdog-mark": mark,
		},
	}})
}

func TestTheStoredFormat(t *testing.T) {
	e := read(storedReport, storedOrders, storedMark)
	expect.Equal(t, "version", e.Version, 8)
	expect.Equal(t, "the promise", e.Report.StopsWithin, 25*time.Second)
	expect.Equal(t, "report", watchdog.Text(*e.Report), storedReport)
	expect.Equal(t, "orders", watchdog.Text(e.Orders), storedOrders)
	expect.Equal(t, "mark", watchdog.Text(e.Mark), storedMark)
}

func TestAReportThatIsOutOfBoundsCountsAsNone(t *testing.T) {
	for old, broken := range map[string]string{
		"]}": "}", "25000000000": "0", `"stopsWithin":2`: `"stopsWithin":2000`, `"b1"`: `""`, ":1000000000": ":-1",
		`["b"]`:        `[` + strings.Repeat(`"b",`, 14) + `"b"]`,
		`"armed":true`: `"problem":"` + strings.Repeat("x", 501) + `"`,
		`"beat":3`:     `"padding":"` + strings.Repeat("x", 40000) + `"`,
	} {
		expect.Equal(t, "with "+old+" changed", read(strings.Replace(storedReport, old, broken, 1), "", "").Report, nil)
	}
}

func TestAReportAtItsLimitsIsRead(t *testing.T) {
	const tenYears = 10 * 365 * 24 * time.Hour
	for _, stopsWithin := range []time.Duration{time.Second, time.Hour} {
		longest := strings.Repeat("x", 500)
		text := watchdog.Text(watchdog.Report{
			Boot:     "b1",
			Standing: watchdog.Standing{Device: longest, Problem: longest, Armed: true, StopsWithin: stopsWithin},
			Grantors: strings.Fields(strings.Repeat("b ", 14)),
			Refusing: []watchdog.Refusal{{SinceGrant: 0}, {SinceGrant: tenYears}},
		})
		report := read(text+strings.Repeat(" ", 32<<10-len(text)), "", "").Report
		if report == nil {
			t.Fatalf("a report that promises %v counts as none", stopsWithin)
		}
		expect.Equal(t, "report", watchdog.Text(*report), text)
	}
}

func TestOrdersAreReadUpToTheirLimits(t *testing.T) {
	areRead := func(members, marks int) bool {
		return read("", watchdog.Text(watchdog.Orders{
			Arm:    true,
			Cell:   peers.Cell{Members: make([]peers.Member, members)},
			Refuse: make([]watchdog.Identity, marks),
		}), "").Orders.Arm
	}
	expect.Equal(t, "read at the limits", areRead(peers.LargestCell, 64), true)
	expect.Equal(t, "read with a member too many", areRead(peers.LargestCell+1, 64), false)
	expect.Equal(t, "read with a mark too many", areRead(peers.LargestCell, 65), false)
}

func FuzzReadEntry(f *testing.F) {
	f.Add(storedReport, storedOrders, storedMark)
	f.Add("null", "[]", `{"boot":7}`)
	f.Fuzz(func(t *testing.T, report, orders, mark string) {
		e := read(report, orders, mark)
		expect.Equal(t, "the mark fences a node without a boot ID", e.Mark.Fences(""), false)
		if e.Report != nil {
			again := read(watchdog.Text(*e.Report), "", "").Report
			expect.Equal(t, "the report, read again", watchdog.Text(*again), watchdog.Text(*e.Report))
		}
	})
}

func FuzzParsePacket(f *testing.F) {
	sound := watchdog.Packet{Kind: watchdog.Refuse, From: peers.IDOf("a"), Asked: 5, Seal: peers.Seal{1}}
	if parsed, err := watchdog.ParsePacket(sound.Bytes()); err != nil || parsed != sound {
		f.Fatalf("a sound packet is read as %v, %v", parsed, err)
	}
	f.Add(sound.Bytes())
	f.Add(append(sound.Bytes(), 0))
	f.Add(peers.Packet{}.Bytes())
	f.Fuzz(func(t *testing.T, data []byte) {
		if packet, err := watchdog.ParsePacket(data); err == nil {
			expect.Equal(t, "the bytes", packet.Bytes(), data)
		}
	})
}
