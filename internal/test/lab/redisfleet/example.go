package redisfleet

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/tools/cache"

	"github.com/tenure/tenure/internal/test/lab"
	"github.com/tenure/tenure/internal/test/lab/fakenodes"
	"github.com/tenure/tenure/internal/test/lab/proc"
	"github.com/tenure/tenure/internal/test/lab/relay"
)

// Name is that of the example's Lease, Service, ConfigMap and StatefulSet.
const Name = "redis"

// Example is examples/redis, in a namespace of its own. Each pod runs in a sandbox, with the command, files and account
// that the manifest gives it. No kubelet restarts it.
type Example struct {
	Namespace string
	Servers   []Server
	Pods      []*Pod

	cluster *lab.Cluster
}

// Pod is one replica.
type Pod struct {
	// Killing the process kills `tenure run`.
	*proc.Process
	// Network is between the pod and the API server.
	Network *relay.Relay
	// Volumes has a folder for each volume.
	Volumes string

	cluster      *lab.Cluster
	command, env []string
}

// StartExample starts the pods. flags are added to those of `tenure run`.
func StartExample(ctx context.Context, cluster *lab.Cluster, tenure string, flags ...string) (*Example, error) {
	e := &Example{Namespace: "redis-" + rand.String(6), Servers: newServers(), cluster: cluster}
	var renameErr error
	err := cluster.Install(ctx, "examples/redis/deploy.yaml", func(object *unstructured.Unstructured) {
		text, _ := object.MarshalJSON() // It has just been decoded.
		renamed := strings.ReplaceAll(string(text), "example-redis", e.Namespace)
		renameErr = errors.Join(renameErr, object.UnmarshalJSON([]byte(renamed)))
	})
	if err := errors.Join(err, renameErr); err != nil {
		return nil, err
	}
	set, err := cluster.Client.AppsV1().StatefulSets(e.Namespace).Get(ctx, Name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	for i := range int(*set.Spec.Replicas) {
		pod, err := e.preparePod(ctx, set.Spec.Template.Spec, i, tenure, flags)
		if err == nil {
			err = pod.Start()
		}
		if err != nil {
			e.Stop()
			return nil, err
		}
		e.Pods = append(e.Pods, pod)
	}
	return e, nil
}

// Start starts the pod's container, with its volumes as they were left.
func (p *Pod) Start() (err error) {
	cmd := exec.Command(fakenodes.Sandbox, p.command...)
	cmd.Env = p.env
	p.Process, err = p.cluster.Run(cmd)
	return err
}

// AwaitHealth returns when every replica has passed its health check, and so could take over.
func (e *Example) AwaitHealth(ctx context.Context) error {
	return lab.Until(ctx, "every replica is healthy", func(context.Context) (bool, error) {
		unchecked := func(pod *Pod) bool { return !strings.Contains(pod.Output(), "The health check passes") }
		return !slices.ContainsFunc(e.Pods, unchecked), nil
	})
}

// Stop kills every pod.
func (e *Example) Stop() {
	for _, pod := range e.Pods {
		pod.Kill()
		pod.Network.Close()
	}
}

func podName(i int) string { return fmt.Sprint(Name, "-", i) }

func (e *Example) preparePod(
	ctx context.Context,
	spec corev1.PodSpec,
	i int,
	tenure string,
	flags []string,
) (*Pod, error) {
	pod := &Pod{cluster: e.cluster, Volumes: e.cluster.NewFile("volumes")}
	account, err := e.cluster.Login(ctx, e.Namespace, spec.ServiceAccountName, nil)
	if err != nil {
		return nil, err
	}
	if pod.Network, account, err = e.cluster.NewRelay(account); err != nil {
		return nil, err
	}
	kubeconfig, configErr := e.cluster.Kubeconfig(account, e.Namespace)
	server, serverErr := exec.LookPath(Program)
	container := spec.Containers[0]
	if err := errors.Join(configErr, serverErr, e.fillVolumes(ctx, pod.Volumes, container)); err != nil {
		return nil, err
	}

	sandbox := strings.Fields("--die-with-parent --unshare-user --bind /proc /proc --dev /dev")
	for _, path := range []string{"/usr", "/bin", "/lib", "/lib64"} {
		sandbox = append(sandbox, "--ro-bind-try", path, path)
	}
	for _, mount := range container.VolumeMounts {
		sandbox = append(sandbox, "--bind", filepath.Join(pod.Volumes, mount.Name), mount.MountPath)
	}
	sandbox = append(sandbox,
		"--ro-bind", tenure, container.Command[0], "--ro-bind", server, "/opt/redis-server",
		"--ro-bind", kubeconfig, "/kubeconfig", "--ro-bind", filepath.Join(pod.Volumes, "hosts"), "/etc/hosts", "--",
	)
	variables := strings.NewReplacer("$(POD_NAME)", podName(i), "$(POD_IP)", e.Servers[i].Addr().String())
	var command []string
	for _, word := range container.Command {
		command = append(command, variables.Replace(word))
	}
	flags = append([]string{"--service-address=" + published(e.Servers[i].Addr()).String()}, flags...)
	pod.command = slices.Concat(sandbox, slices.Insert(command, slices.Index(command, "--"), flags...))
	pod.env = []string{"PATH=/opt:/usr/bin:/bin", "KUBECONFIG=/kubeconfig"}
	return pod, nil
}

// fillVolumes also writes a hosts file, which stands in for the cluster's DNS.
func (e *Example) fillVolumes(ctx context.Context, dir string, container corev1.Container) error {
	config, err := e.cluster.Client.CoreV1().ConfigMaps(e.Namespace).Get(ctx, Name, metav1.GetOptions{})
	for _, mount := range container.VolumeMounts {
		err = errors.Join(err, os.MkdirAll(filepath.Join(dir, mount.Name), 0o700))
	}
	for name, text := range config.Data {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, "config", name), []byte(text), 0o600))
	}
	var hosts []byte
	for i, server := range e.Servers {
		hosts = fmt.Appendf(hosts, "%s %s.redis-pods\n", server.Addr(), podName(i))
	}
	return errors.Join(err, os.WriteFile(filepath.Join(dir, "hosts"), hosts, 0o600))
}

// Kubernetes refuses a loopback address in an EndpointSlice. So the pod at 127.a.b.c publishes 10.a.b.c, and the client
// translates that back, as the cluster's network would route it.
func published(address netip.Addr) netip.Addr { return withFirstByte(address, 10) }

func withFirstByte(address netip.Addr, first byte) netip.Addr {
	bytes := address.As4()
	bytes[0] = first
	return netip.AddrFrom4(bytes)
}

// FindPrimary is a Finder that watches the Service's EndpointSlices, as kube-proxy does.
func (e *Example) FindPrimary(ctx context.Context, found func(Server)) {
	slices := cache.NewFilteredListWatchFromClient(
		e.cluster.Client.DiscoveryV1().RESTClient(), "endpointslices", e.Namespace,
		func(options *metav1.ListOptions) { options.LabelSelector = discoveryv1.LabelServiceName + "=" + Name },
	)
	see := func(object any) {
		var server Server
		if slice := object.(*discoveryv1.EndpointSlice); len(slice.Endpoints) > 0 {
			address := withFirstByte(netip.MustParseAddr(slice.Endpoints[0].Addresses[0]), 127)
			server.AddrPort = netip.AddrPortFrom(address, uint16(*slice.Ports[0].Port)) //nolint:gosec // It is a port.
		}
		found(server)
	}
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: slices, ObjectType: &discoveryv1.EndpointSlice{},
		Handler: cache.ResourceEventHandlerFuncs{AddFunc: see, UpdateFunc: func(_, object any) { see(object) }},
	})
	informer.RunWithContext(ctx)
}
