package lab

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os/exec"
	"path/filepath"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func (c *Cluster) startEtcd(ctx context.Context) error {
	program, err := c.Assets.Etcd(ctx)
	if err != nil {
		return err
	}
	port, portErr := FreePort()
	peerPort, peerErr := FreePort()
	if err := errors.Join(portErr, peerErr); err != nil {
		return err
	}
	c.etcdURL = "http://127.0.0.1:" + port
	peerURL := "http://127.0.0.1:" + peerPort

	fmt.Fprintln(c.Assets.Progress, "Starting etcd")
	etcd, err := c.runControlPlane(exec.Command(
		program, "--data-dir", filepath.Join(c.dir, "etcd"), "--log-level", "warn", "--listen-client-urls", c.etcdURL,
		"--advertise-client-urls", c.etcdURL, "--listen-peer-urls", peerURL, "--initial-advertise-peer-urls", peerURL,
		"--initial-cluster", "default="+peerURL, "--unsafe-no-fsync="+strconv.FormatBool(!c.options.Durable),
	))
	if err != nil {
		return err
	}
	return await(ctx, "etcd", etcd, func(ctx context.Context) error {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", "127.0.0.1:"+port)
		if err != nil {
			return err
		}
		return conn.Close()
	})
}

// startComponent counts a component as started when it has taken its own Lease.
func (c *Cluster) startComponent(ctx context.Context, name string, args ...string) error {
	program, err := c.Assets.Kubernetes(ctx, name)
	if err != nil {
		return err
	}
	kubeconfig, err := c.Kubeconfig(c.Admin, "")
	if err != nil {
		return err
	}
	fmt.Fprintln(c.Assets.Progress, "Starting "+name)
	if !c.options.StockRates {
		args = append(args, "--kube-api-qps", "200", "--kube-api-burst", "400")
	}
	// A stalled API server must not end a component that nothing restarts.
	args = append(args, "--leader-elect-lease-duration", "10m", "--leader-elect-renew-deadline", "9m")
	component, err := c.runControlPlane(
		exec.Command(program, append(args, "--kubeconfig", kubeconfig, "--secure-port", "0")...),
	)
	if err != nil {
		return err
	}
	return await(ctx, name, component, func(ctx context.Context) error {
		_, err := c.Client.CoordinationV1().Leases(metav1.NamespaceSystem).Get(ctx, name, metav1.GetOptions{})
		return err
	})
}
