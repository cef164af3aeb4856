package leaseclient

import (
	"context"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenure/tenure/internal/clock"
)

// Follow lists the Leases and then reports every change, in order and without a gap. It carries on when the server
// merely closes the watch, and moves to the new connection after [Client.Reconnect]. It always returns an error, which
// has been through [Explain].
func (c *Client) Follow(ctx context.Context, namespace string, options metav1.ListOptions,
	listed func([]*coordinationv1.Lease), changed func(lease *coordinationv1.Lease, deleted bool),
) error {
	list, err := c.List(ctx, namespace, options)
	if err != nil {
		return Explain(err, "list", namespace, "")
	}
	options.ResourceVersion = list.ResourceVersion
	leases := make([]*coordinationv1.Lease, len(list.Items))
	for i, lease := range list.Items {
		// Point to a copy, because a pointer into the list would keep the whole list in memory.
		leases[i] = &lease
	}
	listed(leases)

	for err == nil {
		started := time.Now()
		err = c.watchUntilReconnect(ctx, namespace, options, func(lease *coordinationv1.Lease, deleted bool) {
			options.ResourceVersion = lease.ResourceVersion
			changed(lease, deleted)
		})
		if err == nil {
			err = clock.Sleep(ctx, 250*time.Millisecond-time.Since(started))
		}
	}
	return Explain(err, "watch", namespace, "")
}

// watchUntilReconnect is like [Client.Watch], and also returns nil when its connection is replaced.
func (c *Client) watchUntilReconnect(
	ctx context.Context, namespace string, options metav1.ListOptions,
	changed func(lease *coordinationv1.Lease, deleted bool),
) error {
	conn, err := c.acquire()
	if err != nil {
		return err
	}
	defer c.release(conn)
	watching, stop := context.WithCancel(ctx)
	defer stop()
	defer context.AfterFunc(conn.inService, stop)()
	if err := conn.watch(watching, namespace, options, func() {}, changed); !conn.isRetired() {
		return err
	}
	return ctx.Err()
}
