package redisfleet

import (
	"context"
	"fmt"
	"time"

	"github.com/tenure/tenure/internal/clock"
)

// Audit tries to write to every server directly, whoever leads, as a client with an old connection would.
type Audit struct{ clients []*Client }

// StartAudit pauses for this long after each try on each server.
func StartAudit(ctx context.Context, servers []Server, pause time.Duration) *Audit {
	a := &Audit{}
	for _, server := range servers {
		only := func(_ context.Context, found func(Server)) { found(server) }
		a.clients = append(a.clients, StartClient(ctx, only, "audit", pause))
	}
	return a
}

// Spell is a time throughout which one server accepted writes. It may have begun earlier and ended later.
type Spell struct {
	Server      Server
	From, Until clock.Instant
}

// Stop ends the audit, and returns each server's spells.
func (a *Audit) Stop() (spells []Spell) {
	for _, client := range a.clients {
		client.Stop()
		promotion := ""
		for _, write := range client.Writes() {
			if write.Promotion != promotion {
				promotion, spells = write.Promotion, append(
					spells,
					Spell{Server: write.Server, From: write.Acknowledged},
				)
			}
			spells[len(spells)-1].Until = write.Sent
		}
	}
	return spells
}

// Overlap returns the longest time for which two servers accepted writes at once, and which they were.
func Overlap(spells []Spell) (longest time.Duration, servers string) {
	for i, a := range spells {
		for _, b := range spells[:i] {
			if overlap := min(a.Until, b.Until).Sub(max(a.From, b.From)); a.Server != b.Server && overlap > longest {
				longest, servers = overlap, fmt.Sprint(a.Server, " and ", b.Server)
			}
		}
	}
	return longest, servers
}
