package peers_test

import (
	"bytes"
	"encoding/hex"
	"math"
	"net/netip"
	"strings"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenure/tenure/internal/fencing/peers"
	"github.com/tenure/tenure/internal/test/expect"
)

var ping = peers.Packet{
	Urgent: true, From: peers.IDOf("a"), Sequence: 7, Sent: 8, Echo: 6, Stored: 1, Latest: 2, Lapses: 3,
	Seal: [16]byte{9},
}

// Witnesses of different releases talk to each other during an upgrade.
func TestThePacketFormatStaysAsItIs(t *testing.T) {
	expect.Equal(t, "the packet", hex.EncodeToString(ping.Bytes()), "544e5032"+"01"+"ca978112ca1bbdca"+
		"0000000000000007"+"0000000000000008"+"0000000000000006"+"00000001"+"00000002"+"00000003"+
		"09"+strings.Repeat("00", 15))
	expect.Equal(t, "the parsed packet", expect.Must(peers.ParsePacket(ping.Bytes()))(t), ping)
}

func FuzzParsePacket(f *testing.F) {
	valid := ping.Bytes()
	for _, seed := range [][]byte{
		nil, valid, valid[:len(valid)-1], append(ping.Bytes(), 0), peers.Packet{}.Bytes(),
		append([]byte("TNP1"), valid[4:]...), append([]byte("TNP2\x02"), valid[5:]...),
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if packet, err := peers.ParsePacket(data); err != nil {
			expect.ErrorIs(t, err, peers.ErrNoPacket)
		} else if !bytes.Equal(packet.Bytes(), data) {
			t.Fatalf("%x was accepted, and is not what a witness would send", data)
		}
	})
}

func leaseWith(report peers.Report) *coordinationv1.Lease {
	lease := &coordinationv1.Lease{}
	lease.Spec.RenewTime = &metav1.MicroTime{Time: time.Unix(1e9, 123456789)}
	report.Write(lease)
	return lease
}

const zeroKey = "AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA="

func TestACellIsReadAsItWasWritten(t *testing.T) {
	member := peers.Member{
		Node:       "a",
		Witness:    netip.MustParseAddrPort("[2001:db8::1]:7411"),
		Kubelet:    netip.MustParseAddrPort("192.0.2.1:10250"),
		Milestones: []time.Duration{time.Second},
	}
	cell := peers.Cell{Version: "7", Members: []peers.Member{member}, SlowInterval: 11 * time.Second}
	const stored = `{"version":"7","members":[{"node":"a","witness":"[2001:db8::1]:7411","kubelet":"192.0.2.1:10250",` +
		`"key":"` + zeroKey + `","milestones":[1000000000]}],"slowInterval":11000000000}`
	read := func(text string) string {
		lease := &coordinationv1.Lease{}
		lease.Annotations = map[string]string{"tenure.dev/cell": text}
		return peers.ReadCell(lease).Text()
	}
	expect.Equal(t, "the text", []string{cell.Text(), read(stored)}, []string{stored, stored})
	for what, text := range map[string]string{
		"no text":       "",
		"a short key":   strings.Replace(stored, zeroKey, "AA==", 1),
		"eight members": peers.Cell{Members: make([]peers.Member, 8)}.Text(),
		"a long wait":   peers.Cell{SlowInterval: time.Hour}.Text(),
		"a long text":   peers.Cell{Version: strings.Repeat("7", 9000)}.Text(),
	} {
		expect.Equal(t, "the cell with "+what, read(text), peers.Cell{}.Text())
	}
}

var silentPeer = peers.Sighting{
	Node: "b", State: peers.Silent, Silence: metav1.Duration{Duration: time.Second}, Marks: []peers.Mark{2},
}

func TestAReportCountsOnlyWithItsOwnRenewal(t *testing.T) {
	lease := leaseWith(
		peers.Report{
			Mark:    1,
			Address: netip.MustParseAddrPort("192.0.2.1:7411"),
			Slowed:  metav1.Duration{Duration: 9 * time.Second},
			Cell:    "7",
			Peers:   []peers.Sighting{silentPeer, {Node: "c", State: peers.Heard}},
		},
	)
	expect.Equal(t, "the annotation", lease.Annotations["tenure.dev/peers"],
		`{"renewTime":"2001-09-09T01:46:40.123456Z","mark":1,"key":"`+zeroKey+`","address":"192.0.2.1:7411",`+
			`"slowed":"9s","cell":"7","peers":[`+
			`{"node":"b","state":"Silent","silence":"1s","marks":[2]},{"node":"c","state":"Heard"}]}`)
	expect.Equal(t, "the sighting", peers.ReadReport(lease).Peers[0], silentPeer)

	lease.Spec.RenewTime.Time = lease.Spec.RenewTime.Add(time.Microsecond)
	expect.Equal(t, "the report after a renewal by an earlier release", peers.ReadReport(lease), nil)
	lease.Spec.RenewTime = nil
	expect.Equal(t, "the report with no renewal", peers.ReadReport(lease), nil)
	expect.Equal(
		t,
		"a report that is too long",
		peers.ReadReport(leaseWith(peers.Report{Cell: strings.Repeat("7", 9000)})),
		nil,
	)
}

func TestAReportOfAnImpossibleSilenceIsNotRead(t *testing.T) {
	for _, silence := range []time.Duration{-time.Millisecond, math.MinInt64 + time.Hour, math.MaxInt64} {
		sighting := silentPeer
		sighting.Silence.Duration = silence
		expect.Equal(
			t,
			silence.String(),
			peers.ReadReport(leaseWith(peers.Report{Peers: []peers.Sighting{sighting}})),
			nil,
		)
	}
}

// A node chooses the text of its own report. Whatever it writes, one peer in a cell of three can make no node lost.
func FuzzReadReport(f *testing.F) {
	f.Add(leaseWith(peers.Report{Peers: []peers.Sighting{silentPeer, silentPeer}}).Annotations[peers.Annotation])
	f.Add(`{"renewTime": null, "peers": [null, {"silence": "-1h"}]}`)
	f.Fuzz(func(t *testing.T, text string) {
		lease := leaseWith(peers.Report{})
		lease.Annotations[peers.Annotation] = text
		reports := map[string]*peers.Report{"a": peers.ReadReport(lease), "b": {Mark: 2}, "c": {}}
		cell := peers.Cell{Members: []peers.Member{{Node: "a"}, {Node: "b"}, {Node: "c"}}}
		verdict := peers.Judge(cell, "b", func(node string) peers.Testimony {
			return peers.Testimony{Report: reports[node], Age: time.Hour, OnTime: true}
		})
		expect.Equal(t, "b is lost", verdict.Lost || verdict.WitnessSilence != 0, false)
	})
}

func TestANodeInNoCellHasNoVerdict(t *testing.T) {
	verdict := peers.Judge(peers.Cell{}, "a", func(string) peers.Testimony { return peers.Testimony{Age: time.Hour} })
	expect.Equal(t, "the verdict", verdict, peers.Verdict{})
}
