package controller

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tenure/tenure/internal/test/expect"
)

func TestAReportWaitsForEveryFenceButNotForLong(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var p precedence
		waited := func(ctx context.Context) time.Duration {
			began := time.Now()
			p.yield(ctx)
			return time.Since(began)
		}
		expect.Equal(t, "the wait with no fence", waited(t.Context()), 0)

		time.AfterFunc(100*time.Millisecond, p.claim())
		time.AfterFunc(300*time.Millisecond, p.claim())
		expect.Equal(t, "the wait for two fences", waited(t.Context()), 300*time.Millisecond)
		expect.Equal(t, "the wait after them", waited(t.Context()), 0)

		defer p.claim()()
		expect.Equal(t, "the wait for a fence that hangs", waited(t.Context()), 2*time.Second)
		term, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		expect.Equal(t, "the wait in a term that ends", waited(term), time.Second)
	})
}
