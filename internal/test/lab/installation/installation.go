// Package installation is a cluster with Tenure installed, real controllers under the chart's account, and pools of
// simulated machines for them to fence.
package installation

import (
	"context"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"sync"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenure/tenure/internal/fencing/fence"
	"github.com/tenure/tenure/internal/kube"
	"github.com/tenure/tenure/internal/lease/leasekind"
	"github.com/tenure/tenure/internal/test/lab"
	"github.com/tenure/tenure/internal/test/lab/bmc"
	"github.com/tenure/tenure/internal/test/lab/fakenodes"
	"github.com/tenure/tenure/internal/test/lab/footprint"
	"github.com/tenure/tenure/internal/test/lab/proc"
	"github.com/tenure/tenure/internal/test/lab/relay"
)

// These Secrets have the credentials that every device of a kind starts with.
const (
	loginSecret     = "bmc-login"
	communitySecret = "snmp-community"
	// TokenSecret is for a relay board.
	TokenSecret = "relay-token"
)

// Image is the image that controllers are told to take their binary from. A test that runs Jobs adds it to the
// datacenter.
const Image = "lab/tenure"

// Installation is Tenure, installed in a lab cluster. It is safe for concurrent use.
type Installation struct {
	*lab.Cluster
	Datacenter *fakenodes.Datacenter
	// Tenure acts as the administrator.
	Tenure client.Client
	// Seen reads from a cache, so a test can poll it without loading the API server.
	Seen    client.Reader
	Program string
	// Direct has later controllers reach the API server without a relay, so their Network is nil. A relay runs in this
	// process, where it would wait behind a large number of simulated machines.
	Direct bool

	mu          sync.Mutex
	controllers []*Controller
}

// Start installs Tenure. The cluster needs the controller manager and the scheduler, and the Installation stops with
// it.
func Start(ctx context.Context, cluster *lab.Cluster, program string) (in *Installation, err error) {
	in = &Installation{Cluster: cluster, Program: program}
	if err := cluster.Install(ctx, "deploy/install.yaml"); err != nil {
		return nil, err
	}
	if in.Tenure, err = kube.NewTenureClient(cluster.Admin); err != nil {
		return nil, err
	}
	seen, err := cache.New(
		cluster.Admin,
		cache.Options{
			Scheme:                       in.Tenure.Scheme(),
			Mapper:                       in.Tenure.RESTMapper(),
			DefaultUnsafeDisableDeepCopy: ptr.To(true),
		},
	)
	if err != nil {
		return nil, err
	}
	life, stop := context.WithCancel(logr.NewContext(context.WithoutCancel(ctx), logr.Discard()))
	cluster.OnStop(stop)
	go func() { _ = seen.Start(life) }() // It fails only if it is started twice.
	in.Seen = seen
	seen.WaitForCacheSync(ctx)
	if in.Datacenter, err = fakenodes.Start(ctx, cluster); err != nil {
		return nil, err
	}
	for name, data := range map[string]map[string]string{
		loginSecret: {"username": bmc.Username, "password": bmc.Password + "\n"}, communitySecret: {"community": bmc.Password}, TokenSecret: {"token": bmc.Password},
	} {
		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}, StringData: data}
		if _, err := cluster.Client.CoreV1().Secrets(fence.ControllerNamespace).
			Create(ctx, secret, metav1.CreateOptions{}); err != nil {
			return nil, err
		}
	}
	return in, nil
}

// Controller is one replica's process.
type Controller struct {
	*proc.Process
	Identity string
	Network  *relay.Relay
	// Port, on loopback, serves the controller's metrics over TCP and takes kdump notices over UDP.
	Port string
}

// StartController returns once the replica is competing. The interceptor may be nil.
func (in *Installation) StartController(
	ctx context.Context, intercept func(*Controller) relay.Interceptor, flags ...string,
) (*Controller, error) {
	config, err := in.Login(ctx, fence.ControllerNamespace, "tenure", nil)
	if err != nil {
		return nil, err
	}
	c := &Controller{}
	if !in.Direct {
		if c.Network, config, err = in.NewRelay(config); err != nil {
			return nil, err
		}
	}
	kubeconfig, err := in.Kubeconfig(config, fence.ControllerNamespace)
	if err != nil {
		return nil, err
	}
	port, err := lab.FreePort()
	if err != nil {
		return nil, err
	}
	c.Identity, c.Port = "controller-"+port, port
	if c.Process, err = in.Run(exec.Command(in.Program, append([]string{
		"controller",
		"--kubeconfig",
		kubeconfig,
		"--identity",
		c.Identity,
		"--metrics-bind-address",
		"127.0.0.1:" + port,
		"--health-probe-bind-address",
		"0",
		"--kdump-bind-address",
		"127.0.0.1:" + port,
		"--image",
		Image,
	}, flags...)...)); err != nil {
		return nil, err
	}
	if intercept != nil {
		c.Network.Intercept(intercept(c))
	}
	in.mu.Lock()
	in.controllers = append(in.controllers, c)
	in.mu.Unlock()
	return c, lab.Until(ctx, "the controller competes", func(context.Context) (bool, error) {
		competing := strings.Contains(c.Output(), "Competing")
		if !competing && c.Exited() {
			return false, fmt.Errorf("it exited:\n%s", c.Tail())
		}
		return competing, nil
	})
}

// StartWitness runs the real program for a machine that has no simulated witness.
func (in *Installation) StartWitness(
	ctx context.Context,
	m *fakenodes.Machine,
	flags ...string,
) (*proc.Process, error) {
	config, err := m.LoginAsWitness(ctx)
	if err != nil {
		return nil, err
	}
	kubeconfig, err := in.Kubeconfig(config, fence.WitnessNamespace)
	if err != nil {
		return nil, err
	}
	return in.Run(
		exec.Command(
			in.Program,
			append([]string{"witness", "--kubeconfig", kubeconfig, "--node", m.Name}, flags...)...),
	)
}

// Controllers returns every controller that was ever started.
func (in *Installation) Controllers() []*Controller {
	in.mu.Lock()
	defer in.mu.Unlock()
	return slices.Clone(in.controllers)
}

// Leader waits for a live controller to hold the Lease.
func (in *Installation) Leader(ctx context.Context) (leader *Controller, err error) {
	err = lab.Until(ctx, "a controller leads", func(ctx context.Context) (bool, error) {
		lease, err := in.Client.CoordinationV1().Leases(fence.ControllerNamespace).
			Get(ctx, fence.ControllerLease, metav1.GetOptions{})
		for _, leader = range in.Controllers() {
			if err == nil && leader.Identity == leasekind.Holder(lease) && !leader.Exited() {
				return true, nil
			}
		}
		return false, nil
	})
	return leader, err
}

// Metric returns the value of the series with exactly this name and these labels, or zero if there is none.
func (c *Controller) Metric(ctx context.Context, series string) (float64, error) {
	page, err := footprint.Scrape(ctx, c.Port)
	return page.Value(series), err
}
