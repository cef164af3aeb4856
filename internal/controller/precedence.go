package controller

import (
	"context"
	"sync"
	"time"
)

// longestYield keeps a long run of fences, or one whose request hangs, from holding up the reports on it.
const longestYield = 2 * time.Second

// precedence lets fences take their steps before the controller reports on them in Events and in the statuses of
// policies. Those reports would otherwise take turns with the requests that release a dead node's work.
// It is safe for concurrent use, and its zero value is ready.
type precedence struct {
	mu     sync.Mutex
	claims int
	// unclaimed is closed when the last claim is released. It is nil while there is no claim.
	unclaimed chan struct{}
}

// claim holds the reports back until release is called.
func (p *precedence) claim() (release func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.claims++; p.claims == 1 {
		p.unclaimed = make(chan struct{})
	}
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.claims--; p.claims == 0 {
			close(p.unclaimed)
			p.unclaimed = nil
		}
	}
}

// yield returns once there is no claim, after longestYield, or when ctx ends.
func (p *precedence) yield(ctx context.Context) {
	p.mu.Lock()
	unclaimed := p.unclaimed
	p.mu.Unlock()
	if unclaimed == nil {
		return
	}
	select {
	case <-unclaimed:
	case <-time.After(longestYield):
	case <-ctx.Done():
	}
}
