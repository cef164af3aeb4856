// Package playground keeps a lab cluster with simulated machines running, so that a person can follow the tutorials
// without any hardware.
package playground

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenure/tenure/internal/fencing/fence"
	"github.com/tenure/tenure/internal/test/lab"
	"github.com/tenure/tenure/internal/test/lab/assets"
	"github.com/tenure/tenure/internal/test/lab/bmc"
	"github.com/tenure/tenure/internal/test/lab/fakenodes"
	"github.com/tenure/tenure/internal/test/lab/installation"
	"github.com/tenure/tenure/internal/test/lab/lan"
)

// Lifetime is how long a playground runs if nobody stops it.
const Lifetime = 8 * time.Hour

const machineCount = 6

// playground is the simulated hardware.
type playground struct {
	machines []*fakenodes.Machine
	db       *fakenodes.Database
	// bmcPort is the port of every machine's BMC.
	bmcPort string
}

// bmcAddress returns the loopback address of the BMC of the machine with this index.
func bmcAddress(index int) string { return fmt.Sprintf("127.0.0.%d", 11+index) }

// Run starts a playground, writes the files that lead to it into dir, and returns when ctx ends.
func Run(ctx context.Context, dir string, out, progress io.Writer) error {
	files, err := claim(dir)
	if err != nil {
		return err
	}
	defer files.remove()
	cluster, err := lab.Start(ctx, lab.Options{ControllerManager: true, Scheduler: true, Progress: progress})
	if err != nil {
		return err
	}
	defer cluster.Stop()
	tenure, err := cluster.Assets.Build(ctx, "cmd/tenure", assets.Static)
	if err != nil {
		return err
	}
	fmt.Fprintln(progress, "Installing Tenure, and booting the machines")
	in, err := install(ctx, cluster, tenure)
	if err != nil {
		return err
	}
	p := &playground{}
	if err := p.boot(ctx, in); err != nil {
		return err
	}

	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	server := &http.Server{Handler: p.handler(), ReadHeaderTimeout: time.Minute}
	go func() { _ = server.Serve(listener) }() // It returns when the server is closed.
	defer server.Close()
	if err := files.write(ctx, cluster, tenure, p.bmcPort, "http://"+listener.Addr().String()); err != nil {
		return err
	}

	fmt.Fprintf(out, `
The playground is ready. Its kubeconfig is %s.
To use it, open a second terminal in this folder and run:

  source %s

Press Ctrl-C here to stop the playground. It stops by itself after %.0f hours.
`, filepath.Join(dir, kubeconfigFile), filepath.Join(dir, envFile), Lifetime.Hours())
	<-ctx.Done()
	return nil
}

// install leaves the cluster as a new installation would be: with a controller, and no Secret, device or policy.
func install(ctx context.Context, cluster *lab.Cluster, tenure string) (*installation.Installation, error) {
	in, err := installation.Start(ctx, cluster, tenure)
	if err != nil {
		return nil, err
	}
	in.Datacenter.UseLAN(lan.Loopback())
	const namespace = fence.ControllerNamespace
	if err := errors.Join(
		in.Client.CoreV1().Secrets(namespace).DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{}),
		// The controller runs as a process here. Its pods would do nothing but show up among the fenced node's work.
		in.Client.AppsV1().Deployments(namespace).Delete(ctx, "tenure-controller", metav1.DeleteOptions{}),
	); err != nil {
		return nil, err
	}
	_, err = in.StartController(ctx, nil)
	return in, err
}

// boot starts the machines, each with a BMC, and a database on the first.
func (p *playground) boot(ctx context.Context, in *installation.Installation) (err error) {
	if p.bmcPort, err = lab.FreePort(); err != nil {
		return err
	}
	for i := range machineCount {
		options := installation.RealMachine()
		options.Name = fmt.Sprint("worker-", i+1)
		options.Labels = map[string]string{corev1.LabelTopologyZone: string(rune('a' + i%3))}
		m, err := in.Datacenter.Add(ctx, options)
		if err != nil {
			return err
		}
		service, err := bmc.StartRedfishAt(net.JoinHostPort(bmcAddress(i), p.bmcPort), m, m.UUID)
		if err != nil {
			return err
		}
		in.OnStop(service.Close)
		p.machines = append(p.machines, m)
	}
	p.db, err = in.Datacenter.AddDatabaseIn(ctx, metav1.NamespaceDefault, p.machines[0], nil)
	return err
}
