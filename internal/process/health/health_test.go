package health_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tenure/tenure/internal/clock"
	"github.com/tenure/tenure/internal/process/health"
	"github.com/tenure/tenure/internal/test/expect"
)

// play gives one result to each check as it falls due, + for a pass and - for a failure, and returns the news.
func play(results string) string {
	const epoch = clock.Instant(time.Hour)
	var all []string
	state := health.New(health.Config{Period: 10 * time.Second, Failures: 3, StartTime: time.Second}, epoch)
	for _, result := range results {
		var news health.News
		began := state.Next()
		if state, news = health.Step(state, result == '+', began, began.Add(time.Millisecond)); news != health.NoNews {
			all = append(
				all,
				fmt.Sprint(
					began.Sub(epoch),
					map[bool]string{true: " healthy", false: " unhealthy"}[news == health.Healthy],
				),
			)
		}
	}
	return strings.Join(all, ", ")
}

func TestVerdicts(t *testing.T) {
	for name, c := range map[string]struct{ results, want string }{
		"a program that starts is checked often, and not blamed": {"----+", "375ms healthy"},
		"one that does not start in time is unhealthy":           {"-------", "1.575s unhealthy"},
		"only failures in a row count":                           {"+--+--+", "0s healthy"},
		"one pass is a recovery":                                 {"+---+", "0s healthy, 30s unhealthy, 40s healthy"},
		"a relapse is reported at once":                          {"+---+---", "0s healthy, 30s unhealthy, 40s healthy, 1m10s unhealthy"},
		"a lasting failure is reported every minute":             {"+----------", "0s healthy, 30s unhealthy, 1m30s unhealthy"},
	} {
		expect.Equal(t, name, play(c.results), c.want)
	}
}
