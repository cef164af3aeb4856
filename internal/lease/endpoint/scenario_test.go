package endpoint_test

import (
	"fmt"
	"net/netip"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/tenure/tenure/internal/clock"
	"github.com/tenure/tenure/internal/lease/endpoint"
	"github.com/tenure/tenure/internal/test/expect"
)

const epoch = clock.Instant(time.Hour)

// TestScenarios plays the files in testdata. Each block is a list of commands, followed by each with the actions that
// it caused. After a change of behaviour, run it with -rewrite and read the diff. The term has the token 50 and the
// address 10.0.0.1. Each command takes a millisecond, routine reads come every 2 s, and emptying may take 2.5 s.
//
//	begin, serve, withdraw
//	renewed [AGE]             a renewal that was sent so long ago is acknowledged, and is good for 10 s
//	write TOKEN [ADDRESS]     someone else writes the slice; delete removes it
//	port N                    the Service's port changes; 0 removes the Service
//	notify                    the watch shows the latest change
//	answer, fail              the request that is under way gets its answer, or an error
//	wait D
func TestScenarios(t *testing.T) {
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		s := script{t: t, now: epoch}
		s.run("port 80")
		datadriven.RunTest(t, path, func(_ *testing.T, d *datadriven.TestData) string {
			s.output.Reset()
			first := d.Cmd
			for _, arg := range d.CmdArgs {
				first += " " + arg.Key
			}
			for line := range strings.Lines(first + "\n" + d.Input) {
				s.run(strings.TrimSpace(line))
			}
			return s.output.String()
		})
	})
}

type script struct {
	t       *testing.T
	state   endpoint.State
	now     clock.Instant
	request endpoint.Action

	service *corev1.Service
	slice   *discoveryv1.EndpointSlice
	version int
	output  strings.Builder
}

func (s *script) run(line string) {
	s.now = s.now.Add(time.Millisecond)
	words := append(strings.Fields(line), "0")
	duration := func() time.Duration { return expect.Must(time.ParseDuration(words[1]))(s.t) }
	switch words[0] {
	case "begin":
		s.state = endpoint.New(endpoint.Config{
			Service: "db",
			Address: netip.MustParseAddr("10.0.0.1"),
			Period:  2 * time.Second,
			Timeout: 2500 * time.Millisecond,
		}, 50)
		fallthrough
	case "renewed":
		sent := s.now.Add(-duration())
		s.step(line, endpoint.Renewed{Sent: sent, ValidUntil: sent.Add(10 * time.Second)})
	case "serve":
		s.step(line, endpoint.Serve{})
	case "withdraw":
		s.step(line, endpoint.Withdraw{})
	case "notify":
		s.step(line, endpoint.Changed{ResourceVersion: strconv.Itoa(s.version)})
	case "answer":
		s.step(line, s.answer())
	case "fail":
		s.step(line, endpoint.Failed{})
	case "wait":
		end := s.now.Add(duration())
		for s.state.Wake() <= end {
			s.now = s.state.Wake()
			s.step("time passes", endpoint.Tick{})
		}
		s.now = end
	default:
		s.meddle(words)
		fmt.Fprintf(&s.output, "%-8s %s\n", "", line)
	}
}

func (s *script) meddle(words []string) {
	switch words[0] {
	case "write":
		slice := &discoveryv1.EndpointSlice{}
		if metav1.SetMetaDataAnnotation(&slice.ObjectMeta, endpoint.TokenAnnotation, words[1]); len(words) > 3 {
			slice.Endpoints = []discoveryv1.Endpoint{{Addresses: words[2:3]}}
		}
		s.commit(slice)
	case "delete":
		s.commit(nil)
	case "port":
		port := intstr.Parse(words[1]).IntVal
		if s.service = nil; port != 0 {
			s.service = &corev1.Service{Spec: corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: port}}}}
		}
	default:
		s.t.Fatalf("there is no command %q", words[0])
	}
}

func (s *script) commit(slice *discoveryv1.EndpointSlice) {
	if s.slice, s.version = slice, s.version+1; slice != nil {
		slice.ResourceVersion = strconv.Itoa(s.version)
	}
}

func (s *script) answer() endpoint.Event {
	request := s.request
	s.request = nil
	switch request := request.(type) {
	case endpoint.Read:
		return endpoint.Found{Service: s.service, Slice: s.slice}
	case endpoint.Store:
		stored := ""
		if s.slice != nil {
			stored = s.slice.ResourceVersion
		}
		if request.Slice.ResourceVersion != stored {
			return endpoint.Failed{}
		}
		s.commit(request.Slice.DeepCopy())
		return endpoint.Stored{Slice: s.slice}
	}
	s.t.Fatalf("no request is under way:\n%s", &s.output)
	return nil
}

func (s *script) step(cause string, event endpoint.Event) {
	var actions []endpoint.Action
	s.state, actions = endpoint.Step(s.state, event, s.now)
	line := fmt.Sprintf("%-8v %-14s", s.now.Sub(epoch), cause)
	for _, action := range actions {
		switch action := action.(type) {
		case endpoint.Read:
			s.request, line = action, line+" Read"
		case endpoint.Store:
			s.request, line = action, line+" "+describe(action)
		default:
			line += " " + strings.TrimPrefix(fmt.Sprintf("%T%+v", action, action), "endpoint.")
		}
	}
	fmt.Fprintln(&s.output, strings.TrimSpace(line))
}

func describe(store endpoint.Store) string {
	slice := store.Slice
	text := fmt.Sprintf("Store over=%q token=%s", slice.ResourceVersion, slice.Annotations[endpoint.TokenAnnotation])
	for _, e := range slice.Endpoints {
		text += fmt.Sprint(" ", e.Addresses[0], ":", *slice.Ports[0].Port)
	}
	if store.Repair {
		text += " as a repair"
	}
	return text
}
