// Package probe runs a health check again and again. Package health judges the results.
package probe

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/tenure/tenure/internal/clock"
	"github.com/tenure/tenure/internal/printable"
	"github.com/tenure/tenure/internal/process/health"
)

// longestDetail is how many bytes of a check's output go into its error.
const longestDetail = 300

// Check returns nil if the program is healthy. It should return when ctx ends. env is added to a command's environment.
type Check func(ctx context.Context, env []string) error

// Probe is a check with its timings.
type Probe struct {
	Check Check
	health.Config
	Timeout time.Duration
}

// Watch checks until ctx ends. It calls verdict with nil when the program becomes healthy, and otherwise with the last
// failure. No call is made after stop has returned.
func (p Probe) Watch(ctx context.Context, env func() []string, verdict func(failure error)) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	done, running := make(chan struct{}), make(chan struct{}, 1)
	go func() {
		defer close(done)
		for state := health.New(p.Config, clock.Now()); clock.Sleep(ctx, state.Next().Sub(clock.Now())) == nil; {
			began := clock.Now()
			err := p.once(ctx, env(), running)
			var news health.News
			if state, news = health.Step(
				state,
				err == nil,
				began,
				clock.Now(),
			); news != health.NoNews &&
				ctx.Err() == nil {
				verdict(err)
			}
		}
	}()
	return func() {
		cancel()
		<-done
	}
}

// once fails at the timeout even if the check cannot be ended, as when it is stuck on a hung disk. running holds a value
// until the check has ended, so that such checks do not pile up.
func (p Probe) once(ctx context.Context, env []string, running chan struct{}) error {
	ctx, cancel := context.WithTimeout(ctx, p.Timeout)
	defer cancel()
	result := make(chan error, 1)
	select {
	case running <- struct{}{}:
		go func() {
			result <- p.Check(ctx, env)
			<-running
		}()
	case <-ctx.Done():
	}
	select {
	case err := <-result:
		if ctx.Err() == nil || err == nil {
			return err
		}
	case <-ctx.Done():
	}
	return fmt.Errorf("it did not finish within %v", p.Timeout)
}

// URL returns a check that passes if a GET is answered with a status from 200 to 399, as a kubelet's probe does.
func URL(address string) Check {
	// Each check has a new connection and no proxy, so that it shows whether the program still accepts clients.
	client := &http.Client{
		Transport:     &http.Transport{DisableKeepAlives: true},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return func(ctx context.Context, _ []string) error {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
		if err != nil {
			return err
		}
		response, err := client.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if response.StatusCode < http.StatusBadRequest {
			return nil
		}
		body, _ := io.ReadAll(io.LimitReader(response.Body, longestDetail)) // The status is the result.
		return withDetail(fmt.Errorf("the answer was %d", response.StatusCode), body)
	}
}

func withDetail(err error, output []byte) error {
	if detail := strings.Join(strings.Fields(string(output)), " "); detail != "" {
		return fmt.Errorf("%w: %s", err, printable.Text(detail))
	}
	return err
}
