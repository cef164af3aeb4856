package leaseclient

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/connrotation"
)

// link is the way to one server as one user. It has one connection at a time for new requests.
type link struct {
	config *rest.Config

	mu      sync.Mutex
	current *connection
	// attached counts the shared Clients that are in use.
	attached int
}

func newLink(config *rest.Config) (*link, error) {
	first, err := newConnection(config)
	if err != nil {
		return nil, fmt.Errorf("the rest.Config is not usable: %w", err)
	}
	return &link{config: config, current: first}, nil
}

// connection is a transport with its own sockets, which it closes once it is retired and unused.
type connection struct {
	rest    *rest.RESTClient
	sockets *connrotation.Dialer
	// hangUp also stops a dial that outlived its request.
	hangUp context.CancelFunc
	// inService ends, by a call of retire, when new requests go to another connection.
	inService context.Context
	retire    context.CancelFunc

	// The link's mutex guards these.
	users   int
	watches map[types.NamespacedName]*sharedWatch
}

func newConnection(base *rest.Config) (*connection, error) {
	config := rest.CopyConfig(base)
	dial := config.Dial
	custom, isStandard := config.Transport.(*http.Transport)
	if isStandard {
		dial = custom.DialContext
	}
	if dial == nil {
		dial = (&net.Dialer{Timeout: 30 * time.Second, KeepAlive: 30 * time.Second}).DialContext
	}

	life, hangUp := context.WithCancel(context.Background())
	conn := &connection{hangUp: hangUp, watches: map[types.NamespacedName]*sharedWatch{}}
	conn.inService, conn.retire = context.WithCancel(life)
	conn.sockets = connrotation.NewDialer(func(ctx context.Context, network, address string) (net.Conn, error) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(life, cancel)()
		return dial(ctx, network, address)
	})
	// client-go shares a transport between equal configurations, unless they have their own Dial function.
	config.Dial = conn.sockets.DialContext
	if isStandard {
		custom = custom.Clone()
		// Clear TLSNextProto, or the inherited HTTP/2 handler would put the sockets in the original transport's pool.
		custom.DialContext, custom.TLSNextProto, custom.ForceAttemptHTTP2 = config.Dial, nil, true
		config.Transport = custom
	}
	if config.Proxy == nil {
		// This is the default, but naming it keeps the transport out of client-go's cache, which older versions never
		// empty.
		config.Proxy = utilnet.NewProxierWithNoProxyCIDR(http.ProxyFromEnvironment)
	}

	var err error
	if conn.rest, err = rest.RESTClientFor(config); err != nil {
		hangUp()
		return nil, err
	}
	return conn, nil
}

// Reconnect sends later requests over a new connection. Requests under way may still finish on the old connection,
// but [Client.Follow] moves its watch. Reconnect never blocks. A Client that gets no more requests afterwards holds
// no socket.
//
// When a shared connection fails, only the first of its Clients to call Reconnect replaces it.
func (c *Client) Reconnect() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.lastConnection == c.current {
		c.retire()
	}
}

func (l *link) retire() {
	if conn := l.current; conn != nil {
		l.current = nil
		conn.retire()
		conn.closeIfUnused()
	}
}

func (c *Client) acquire() (*connection, error) {
	if conn := c.use(nil); conn != nil {
		return conn, nil
	}
	// This reads certificate files, so it must not hold the mutex that Reconnect needs.
	fresh, err := newConnection(c.config)
	if err != nil {
		return nil, err
	}
	return c.use(fresh), nil
}

// use returns the current connection, and counts the caller as a user. If there is no current connection, fresh takes
// that place.
func (c *Client) use(fresh *connection) *connection {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.current == nil {
		c.current = fresh
	}
	if c.current != nil {
		c.current.users++
		c.lastConnection = c.current
	}
	return c.current
}

func (l *link) release(conn *connection) {
	l.mu.Lock()
	defer l.mu.Unlock()
	conn.users--
	conn.closeIfUnused()
}

func (conn *connection) isRetired() bool { return conn.inService.Err() != nil }

func (conn *connection) closeIfUnused() {
	if conn.isRetired() && conn.users == 0 {
		conn.hangUp()
		conn.sockets.CloseAll()
	}
}
