package silence_test

import (
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"github.com/tenure/tenure/internal/clock"
	"github.com/tenure/tenure/internal/lease/silence"
)

const (
	limit      = 5 * time.Second
	blindAfter = 2 * time.Second
	tick       = 100 * time.Millisecond
)

// The sender renews every second whenever the server takes writes, until it dies. Whatever happens to the
// server, the stream or the judge's own process, the sender is not accused while it lives. Once it is dead, it is.
func TestOnlyTheDeadAreAccused(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		now, renewed, dead, accused := clock.Instant(time.Hour), clock.Instant(0), false, false
		judge := silence.New(limit, blindAfter, func(v silence.Verdict) {
			accused = v.State == silence.Silent
			if accused && (!dead || now.Sub(renewed) < limit) {
				t.Fatalf("accused %v after its last renewal; dead: %v", now.Sub(renewed), dead)
			}
		})
		var stream []func()
		run := func(d time.Duration, fault string) {
			for end := now.Add(d); now < end; now = now.Add(tick) {
				if !dead && fault != "outage" && now.Sub(renewed) >= time.Second {
					renewed = now
					renewTime := &metav1.MicroTime{Time: time.Unix(0, int64(now))}
					lease := &coordinationv1.Lease{Spec: coordinationv1.LeaseSpec{RenewTime: renewTime}}
					stream = append(stream, func() { judge.Observe(lease, now) })
				}
				if fault == "pause" {
					continue
				}
				if probe, _ := judge.Plan(now); probe != 0 && fault != "outage" {
					stream = append(stream, func() { judge.Probed(probe, now) })
				}
				for len(stream) > 0 && fault != "freeze" && (fault != "lag" || len(stream) > 8) {
					stream[0]()
					stream = stream[1:]
				}
			}
		}

		run(time.Second, "none")
		for range rapid.IntRange(1, 20).Draw(t, "faults") {
			fault := rapid.SampledFrom([]string{"none", "outage", "freeze", "lag", "pause"}).Draw(t, "fault")
			run(time.Duration(rapid.IntRange(1, 100).Draw(t, "ticks"))*tick, fault)
		}
		dead = true
		run(limit+2*blindAfter, "none")
		if !accused {
			t.Fatal("the dead sender was never accused")
		}
	})
}

func TestAProbeIsSentOnceForATimeThatIsWanted(t *testing.T) {
	start := clock.Instant(time.Hour)
	judge := silence.New(limit, blindAfter, func(silence.Verdict) {})
	probe, _ := judge.Plan(start)
	judge.Probed(probe, start)
	judge.WantProof(start.Add(tick))
	if probe, wake := judge.Plan(start); probe != 0 || wake != start.Add(tick) {
		t.Fatalf("before the time, the judge has the probe %d and wakes after %v", probe, wake.Sub(start))
	}
	if probe, wake := judge.Plan(start.Add(tick)); probe == 0 || wake != start.Add(tick+blindAfter/4) {
		t.Fatalf("at the time, the judge has the probe %d and wakes after %v", probe, wake.Sub(start))
	}
}
