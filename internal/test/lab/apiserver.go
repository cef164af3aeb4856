package lab

import (
	"context"
	"fmt"
	"net"
	"os/exec"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/tenure/tenure/internal/test/lab/assets"
	"github.com/tenure/tenure/internal/test/lab/proc"
)

// APIServer is one kube-apiserver process, which a test can pause or restart.
type APIServer struct {
	*proc.Process
	cluster *Cluster
	port    string
	client  kubernetes.Interface
}

func (c *Cluster) startAPIServers(ctx context.Context, port string) error {
	if !c.options.TwoAPIServers {
		return c.addAPIServer(ctx, port)
	}
	for range 2 {
		own, err := FreePort()
		if err == nil {
			err = c.addAPIServer(ctx, own)
		}
		if err != nil {
			return err
		}
	}
	return c.balance(port)
}

func (c *Cluster) addAPIServer(ctx context.Context, port string) (err error) {
	s, config := &APIServer{cluster: c, port: port}, rest.CopyConfig(c.Admin)
	config.Host = "https://" + s.address()
	if s.client, err = kubernetes.NewForConfig(config); err != nil {
		return err
	}
	c.apiServers = append(c.apiServers, s)
	return s.start(ctx)
}

func (s *APIServer) address() string { return net.JoinHostPort(s.cluster.Address, s.port) }

func (s *APIServer) ready(ctx context.Context) error {
	return s.client.Discovery().RESTClient().Get().AbsPath("/readyz").Do(ctx).Error()
}

// Restart kills the API server, and returns when a new process serves at the same address.
func (s *APIServer) Restart(ctx context.Context) error {
	s.Kill()
	return s.start(ctx)
}

func (s *APIServer) start(ctx context.Context) error {
	c := s.cluster
	program, err := c.Assets.Kubernetes(ctx, "kube-apiserver")
	if err != nil {
		return err
	}
	fmt.Fprintln(c.Assets.Progress, "Starting kube-apiserver")
	flags := []string{
		"--etcd-servers",
		c.etcdURL,
		"--bind-address",
		c.Address,
		"--secure-port",
		s.port,
		"--advertise-address",
		c.Address,
		"--endpoint-reconciler-type",
		"none",
		"--service-cluster-ip-range",
		"10.0.0.0/24",
		"--tls-cert-file",
		c.credentials.certificateFile,
		"--tls-private-key-file",
		c.credentials.keyFile,
		"--authorization-mode",
		"Node,RBAC",
		"--enable-admission-plugins",
		"NodeRestriction",
		"--kubelet-preferred-address-types",
		"InternalIP",
		"--allow-privileged",
		"--token-auth-file",
		c.credentials.tokenFile,
		"--service-account-issuer",
		"https://kubernetes.default.svc",
		"--service-account-key-file",
		c.credentials.signingKeyFile,
		"--service-account-signing-key-file",
		c.credentials.signingKeyFile,
	}
	if assets.AskedForOlderThan("1.31") {
		// A simulated witness has no pod, so its token is bound to the Node itself. A real witness needs no such gate.
		flags = append(flags, "--feature-gates=ServiceAccountTokenNodeBinding=true")
	}
	flags = append(flags, c.options.APIServerFlags...)
	if s.Process, err = c.runControlPlane(exec.Command(program, flags...)); err != nil {
		return err
	}
	return await(ctx, "kube-apiserver", s.Process, func(ctx context.Context) error {
		if err := s.ready(ctx); err != nil {
			return err
		}
		_, err := s.client.CoreV1().Namespaces().Get(ctx, metav1.NamespaceDefault, metav1.GetOptions{})
		return err
	})
}
