package demo_test

import (
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenure/tenure/internal/test/demo"
	"github.com/tenure/tenure/internal/test/expect"
	"github.com/tenure/tenure/internal/test/lab"
	"github.com/tenure/tenure/internal/test/lab/assets"
	"github.com/tenure/tenure/internal/test/lab/fleet"
	"github.com/tenure/tenure/internal/test/lab/labtest"
)

type screen struct {
	mu   sync.Mutex
	text strings.Builder
}

func (s *screen) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.Write(p)
}

// The scenes share a cluster, so they run here as `make demo` runs them: what one leaves behind can break the next.
func TestTheDemo(t *testing.T) {
	l := labtest.Private(t, lab.Options{ControllerManager: true, Scheduler: true})
	programs := expect.Must(fleet.Build(t.Context(), l.Assets, assets.Static))(t)
	// The scenes wait for terms to run out, but no term may run out merely because the machine is busy.
	timings := fleet.Timings{
		LeaseDuration: 10 * time.Second,
		RenewDeadline: 8 * time.Second,
		RetryPeriod:   500 * time.Millisecond,
	}

	var out screen
	if err := demo.Run(t.Context(), l.Cluster, programs, timings, &out); err != nil {
		t.Fatalf("%v, after:\n%s", err, &out.text)
	}
	text := out.text.String()
	for _, fault := range fleet.Faults() {
		if !regexp.MustCompile(`(?m)^` + fault.Name + ` +Tenure +[\d.]+ m?s +[\d.]+ m?s +none$`).MatchString(text) {
			t.Errorf("no clean failover for a leader that is %s:\n%s", fault.Name, text)
		}
	}
	expect.Contains(t, text, "Leaders: 2 will move, 0 will be left alone", "is in force until", "2/2", "has ended")
	expect.Equal(t, "clean moves", strings.Count(text, "two worked for: none"), 2)
	expect.Contains(
		t,
		text,
		"loses power",
		"found off",
		"confirmed off",
		"THE DATABASE RUNS ON",
		"points to the network",
		"Power cuts behind the switch: 0. Time with two writers on the disk: none.",
	)

	// Whether a Lease that is left behind is in zone a, where it would hold up the evacuation, is a matter of chance.
	left := expect.Must(
		l.Client.CoordinationV1().Leases("").
			List(t.Context(), metav1.ListOptions{FieldSelector: "metadata.name=" + fleet.Lease}),
	)(t)
	expect.Equal(t, "Leases left behind", len(left.Items), 0)
}
