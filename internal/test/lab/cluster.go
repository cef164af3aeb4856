// Package lab runs a real Kubernetes control plane on loopback, for the tests, the demo and the
// benchmarks. It never reads the user's kubeconfig.
package lab

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/tenure/tenure/internal/test/lab/assets"
	"github.com/tenure/tenure/internal/test/lab/proc"
)

const startTimeout = 3 * time.Minute

// ServiceAddress is the cluster IP of the Service "kubernetes".
const ServiceAddress = "10.0.0.1"

// Options says what to run beside etcd and kube-apiserver.
type Options struct {
	ControllerManager, Scheduler bool
	// StockRates leaves those two their default limits on requests. The lab's own are higher, so that its
	// tests start quickly.
	StockRates bool
	// APIServerFlags come after the lab's own.
	APIServerFlags []string
	// Kubelets names the nodes with real kubelets, which get tokens under the Node authorizer and NodeRestriction. The
	// API server then listens at ServiceAddress, which the caller must own, so that pods need no proxy.
	Kubelets []string
	// TwoAPIServers runs two API servers behind a load balancer, at the address that all clients use.
	TwoAPIServers bool
	// Durable makes etcd wait for the disk, as it does in a real cluster.
	Durable bool
	// RareCollections has the control plane spend memory to collect its garbage less often. A real one has processors
	// to spare for that, and the lab has not when it also simulates many machines.
	RareCollections bool
	// Progress, if set, hears of each step.
	Progress io.Writer
}

// Cluster is a running control plane, with RBAC and service account tokens.
type Cluster struct {
	// Admin may do anything, and Client uses it without a rate limit.
	Admin  *rest.Config
	Client kubernetes.Interface
	// Assets builds programs to run against the cluster.
	Assets assets.Finder
	// Address is where the cluster's nodes reach this host.
	Address string

	options     Options
	dir         string
	credentials credentials
	etcdURL     string
	apiServers  []*APIServer

	mu       sync.Mutex
	cleanups []func()
}

// Start returns once the cluster serves requests. The caller must Stop it.
func Start(ctx context.Context, options Options) (*Cluster, error) {
	if options.Progress == nil {
		options.Progress = io.Discard
	}
	finder, err := assets.NewFinder(options.Progress)
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "tenure-lab-")
	if err != nil {
		return nil, err
	}
	c := &Cluster{Assets: finder, Address: "127.0.0.1", options: options, dir: dir}
	c.OnStop(func() { _ = os.RemoveAll(dir) })
	if err := c.start(ctx); err != nil {
		c.Stop()
		return nil, err
	}
	return c, nil
}

func (c *Cluster) start(ctx context.Context) (err error) {
	port, err := FreePort()
	if err != nil {
		return err
	}
	if len(c.options.Kubelets) > 0 {
		c.Address, port = ServiceAddress, "443"
	}
	if c.credentials, err = newCredentials(c.dir, c.Address, c.options.Kubelets); err != nil {
		return err
	}
	if err := c.startEtcd(ctx); err != nil {
		return err
	}
	c.Admin = &rest.Config{
		Host: "https://" + net.JoinHostPort(c.Address, port), BearerToken: c.credentials.adminToken, QPS: -1,
		TLSClientConfig: rest.TLSClientConfig{CAData: c.credentials.certificate},
	}
	if c.Client, err = kubernetes.NewForConfig(c.Admin); err != nil {
		return err
	}
	if err := c.startAPIServers(ctx, port); err != nil {
		return err
	}
	if c.options.ControllerManager {
		err = c.startComponent(
			ctx, "kube-controller-manager", "--service-account-private-key-file", c.credentials.signingKeyFile,
			"--root-ca-file", c.credentials.certificateFile,
		)
	}
	if c.options.Scheduler && err == nil {
		err = c.startComponent(ctx, "kube-scheduler")
	}
	return err
}

// Stop ends every process that was started through the cluster, and removes its files.
func (c *Cluster) Stop() {
	c.mu.Lock()
	cleanups := c.cleanups
	c.cleanups = nil
	c.mu.Unlock()
	for _, cleanup := range slices.Backward(cleanups) {
		cleanup()
	}
}

// OnStop adds a cleanup for Stop to run. The last cleanup added runs first.
func (c *Cluster) OnStop(cleanup func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.cleanups = append(c.cleanups, cleanup)
}

// NewFile returns an unused path that lasts as long as the cluster.
func (c *Cluster) NewFile(kind string) string {
	return filepath.Join(c.dir, fmt.Sprintf("%s-%x", kind, rand.Uint64()))
}

// Run starts a program that lasts at most as long as the cluster.
func (c *Cluster) Run(cmd *exec.Cmd) (*proc.Process, error) {
	p, err := proc.Start(cmd, c.NewFile("log"))
	if err == nil {
		c.OnStop(p.Kill)
	}
	return p, err
}

func (c *Cluster) runControlPlane(cmd *exec.Cmd) (*proc.Process, error) {
	if c.options.RareCollections {
		cmd.Env = append(os.Environ(), "GOGC=400")
	}
	return c.Run(cmd)
}

// APIServer returns the first API server.
func (c *Cluster) APIServer() *APIServer { return c.apiServers[0] }

// APIServers returns every API server.
func (c *Cluster) APIServers() []*APIServer { return c.apiServers }

// await polls until the process is ready. If the process exits first, the error has its last output.
func await(ctx context.Context, name string, p *proc.Process, ready func(context.Context) error) error {
	var last error
	err := wait.PollUntilContextTimeout(
		ctx,
		100*time.Millisecond,
		startTimeout,
		true,
		func(ctx context.Context) (bool, error) {
			if p.Exited() {
				return false, errors.New("it exited")
			}
			last = ready(ctx)
			return last == nil, nil
		},
	)
	if err != nil {
		return fmt.Errorf("%s did not start: %w; its last output was:\n%s", name, errors.Join(err, last), p.Tail())
	}
	return nil
}
