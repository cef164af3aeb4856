package redisfleet

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gomodule/redigo/redis"

	"github.com/tenure/tenure/internal/clock"
	"github.com/tenure/tenure/internal/test/lab"
)

// Finder calls found with the primary, or with the zero Server if there is none, until ctx ends.
type Finder func(ctx context.Context, found func(Server))

// Write is one increment of a counter that a server has acknowledged.
type Write struct {
	Server             Server
	Sent, Acknowledged clock.Instant
	Counter            int64
	// Promotion is the server's replication ID, which changes whenever it is promoted.
	Promotion string
}

// Client writes to the server that its Finder names, again and again.
type Client struct {
	stop func()

	mu     sync.Mutex
	writes []Write
}

// StartClient increments the key, with a pause after each try.
func StartClient(ctx context.Context, find Finder, key string, pause time.Duration) *Client {
	ctx, cancel := context.WithCancel(ctx)
	var (
		running sync.WaitGroup
		primary atomic.Pointer[Server]
	)
	c := &Client{stop: func() {
		cancel()
		running.Wait()
	}}
	running.Go(func() { find(ctx, func(s Server) { primary.Store(&s) }) })
	running.Go(func() {
		for clock.Sleep(ctx, pause) == nil {
			if server := primary.Load(); server != nil && server.IsValid() {
				c.writeWhile(
					*server,
					key,
					func() bool { return clock.Sleep(ctx, pause) == nil && *primary.Load() == *server },
				)
			}
		}
	})
	return c
}

// writeWhile uses one connection, until that fails or goOn says no.
func (c *Client) writeWhile(server Server, key string, goOn func() bool) {
	conn, err := server.dial()
	if err != nil {
		return
	}
	defer conn.Close()
	for more := true; more && conn.Err() == nil; more = goOn() {
		write := Write{Server: server, Sent: clock.Now()}
		// A failure to send shows in the reply.
		_, _, _ = conn.Send("MULTI"), conn.Send("INCR", key), conn.Send("INFO", "replication")
		replies, err := redis.Values(conn.Do("EXEC"))
		var info string
		if _, scanErr := redis.Scan(replies, &write.Counter, &info); err == nil && scanErr == nil {
			write.Acknowledged, write.Promotion = clock.Now(), fieldOf(info, "master_replid")
			c.mu.Lock()
			c.writes = append(c.writes, write)
			c.mu.Unlock()
		}
	}
}

// Stop returns when the client has stopped.
func (c *Client) Stop() { c.stop() }

// Writes returns the acknowledged writes so far, in order.
func (c *Client) Writes() []Write {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.writes)
}

// AwaitWrite returns the first write that the condition accepts.
func (c *Client) AwaitWrite(ctx context.Context, what string, accept func(Write) bool) (Write, error) {
	var found Write
	err := lab.Until(ctx, what, func(context.Context) (bool, error) {
		writes := c.Writes()
		i := slices.IndexFunc(writes, accept)
		if i >= 0 {
			found = writes[i]
		}
		return i >= 0, nil
	})
	return found, err
}
