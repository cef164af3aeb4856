// Package leaseclient talks to the Lease API over a connection of its own.
//
// Only electors share that connection, there is no rate limiter, and nothing is retried behind the caller's
// back. The caller can move to a new connection at any time, instead of waiting the 45 seconds that HTTP/2
// takes to notice a dead connection.
package leaseclient

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"sync"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/rest"
)

// scheme knows only the types that this package sends. client-go's scheme would link every API group into the user's
// program.
var scheme = sync.OnceValue(func() *runtime.Scheme {
	s := runtime.NewScheme()
	utilruntime.Must(coordinationv1.AddToScheme(s))
	s.AddKnownTypes(corev1.SchemeGroupVersion, &corev1.Event{}, &corev1.Node{}, &corev1.Service{})
	utilruntime.Must(discoveryv1.AddToScheme(s))
	metav1.AddToGroupVersion(s, corev1.SchemeGroupVersion)
	return s
})

// Client makes requests on Leases. It is safe for concurrent use.
type Client struct {
	*link
	// These are the connection and the shared watch that this Client used last. The link's mutex guards them.
	lastConnection *connection
	lastWatch      *sharedWatch
}

// New checks the configuration, and sends nothing.
func New(restConfig *rest.Config) (*Client, error) {
	config, err := adapt(restConfig)
	if err != nil {
		return nil, err
	}
	l, err := newLink(config)
	if err != nil {
		return nil, err
	}
	return &Client{link: l}, nil
}

// adapt returns a copy of the config, for the Lease API.
func adapt(restConfig *rest.Config) (*rest.Config, error) {
	if restConfig == nil {
		return nil, errors.New("the rest.Config is nil: pass one from rest.InClusterConfig or clientcmd")
	}
	config := rest.CopyConfig(restConfig)
	config.APIPath, config.GroupVersion = "/apis", &coordinationv1.SchemeGroupVersion
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme()).WithoutConversion()
	config.ContentType = runtime.ContentTypeProtobuf
	config.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	config.RateLimiter, config.QPS, config.Timeout = nil, -1, 0
	if config.UserAgent == "" {
		config.UserAgent = rest.DefaultKubernetesUserAgent()
	}
	return config, nil
}

// Get reads a Lease from the store, never from a cache.
func (c *Client) Get(ctx context.Context, namespace, name string) (*coordinationv1.Lease, error) {
	return c.lease(ctx, func(r *rest.RESTClient) *rest.Request { return leases(r.Get(), namespace).Name(name) })
}

// Create makes a Lease that does not exist.
func (c *Client) Create(ctx context.Context, lease *coordinationv1.Lease) (*coordinationv1.Lease, error) {
	return c.lease(ctx, func(r *rest.RESTClient) *rest.Request {
		return leases(r.Post(), lease.Namespace).Body(lease.DeepCopy())
	})
}

// Update replaces a Lease, provided that its UID and version still hold.
func (c *Client) Update(ctx context.Context, lease *coordinationv1.Lease) (*coordinationv1.Lease, error) {
	return c.lease(ctx, func(r *rest.RESTClient) *rest.Request {
		return leases(r.Put(), lease.Namespace).Name(lease.Name).Body(lease.DeepCopy())
	})
}

// Patch applies a JSON merge patch, whatever the Lease's version.
func (c *Client) Patch(ctx context.Context, namespace, name string, patch []byte) (*coordinationv1.Lease, error) {
	return c.lease(ctx, func(r *rest.RESTClient) *rest.Request {
		return leases(r.Patch(types.MergePatchType), namespace).Name(name).Body(patch)
	})
}

// Delete removes a Lease, provided that its UID and version still hold.
func (c *Client) Delete(ctx context.Context, lease *coordinationv1.Lease) error {
	options := &metav1.DeleteOptions{
		Preconditions: &metav1.Preconditions{UID: &lease.UID, ResourceVersion: &lease.ResourceVersion},
	}
	return c.do(ctx, nil, func(r *rest.RESTClient) *rest.Request {
		return leases(r.Delete(), lease.Namespace).Name(lease.Name).Body(options)
	})
}

// List reads the Leases of a namespace, or of all namespaces if namespace is empty.
func (c *Client) List(
	ctx context.Context, namespace string, options metav1.ListOptions,
) (*coordinationv1.LeaseList, error) {
	list := &coordinationv1.LeaseList{}
	err := c.do(ctx, list, func(r *rest.RESTClient) *rest.Request {
		return leases(r.Get(), namespace).VersionedParams(&options, runtime.NewParameterCodec(scheme()))
	})
	for i := 0; err == nil && i < len(list.Items); i++ {
		err = checkAndTrim(&list.Items[i])
	}
	return list, err
}

// NodeLabels reads the labels of a Node.
func (c *Client) NodeLabels(ctx context.Context, name string) (map[string]string, error) {
	var node corev1.Node
	err := c.do(
		ctx, &node,
		func(r *rest.RESTClient) *rest.Request { return r.Get().AbsPath("/api/v1").Resource("nodes").Name(name) },
	)
	return node.Labels, err
}

// CreateEvent records an Event.
func (c *Client) CreateEvent(ctx context.Context, event *corev1.Event) error {
	return c.do(ctx, &corev1.Event{}, func(r *rest.RESTClient) *rest.Request {
		event.APIVersion, event.Kind = "v1", "Event"
		body, _ := json.Marshal(event) // An API type always encodes.
		return r.Post().AbsPath("/api/v1").Namespace(event.Namespace).Resource("events").
			SetHeader("Content-Type", runtime.ContentTypeJSON).Body(body)
	})
}

func leases(r *rest.Request, namespace string) *rest.Request {
	return r.NamespaceIfScoped(namespace, namespace != "").Resource("leases")
}

func (c *Client) lease(ctx context.Context, build func(*rest.RESTClient) *rest.Request) (*coordinationv1.Lease, error) {
	lease := &coordinationv1.Lease{}
	if err := c.do(ctx, lease, build); err != nil {
		return nil, err
	}
	if err := checkAndTrim(lease); err != nil {
		return nil, err
	}
	return lease, nil
}

func (c *Client) do(ctx context.Context, into runtime.Object, build func(*rest.RESTClient) *rest.Request) error {
	conn, err := c.acquire()
	if err != nil {
		return err
	}
	defer c.release(conn)
	result := build(conn.rest).MaxRetries(0).Do(ctx)
	if into == nil {
		return result.Error()
	}
	return result.Into(into)
}

// checkAndTrim checks a Lease from the server, and drops its managedFields, which make up half its size. An update
// without managedFields leaves the stored managedFields as they are.
func checkAndTrim(lease *coordinationv1.Lease) error {
	if version, err := strconv.ParseInt(lease.ResourceVersion, 10, 64); err != nil || version <= 0 {
		return fmt.Errorf(
			"the resourceVersion %q is not a positive number, so changes cannot be ordered: use an API server backed by etcd or a compatible store",
			lease.ResourceVersion,
		)
	}
	lease.ManagedFields = nil
	return nil
}
