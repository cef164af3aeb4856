// Package kube bundles the clients that the commands use.
package kube

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"github.com/tenure/tenure/internal/leaseclient"
)

// Clients talk to one cluster, without a rate limit.
type Clients struct {
	Core     kubernetes.Interface
	Metadata metadata.Interface
	Leases   *leaseclient.Client

	skew atomic.Int64
}

// New sends no request.
func New(restConfig *rest.Config) (c *Clients, err error) {
	c = &Clients{}
	config := rest.CopyConfig(restConfig)
	config.QPS = -1
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return dateReader{next, c} })
	if c.Leases, err = leaseclient.New(config); err != nil {
		return nil, err
	}
	if c.Metadata, err = metadata.NewForConfig(config); err != nil {
		return nil, err
	}
	config.ContentType = runtime.ContentTypeProtobuf
	c.Core, err = kubernetes.NewForConfig(config)
	return c, err
}

// Now is the time in the cluster, as far as its answers have shown that this machine's clock is wrong.
func (c *Clients) Now() time.Time { return time.Now().Add(time.Duration(c.skew.Load())) }

type dateReader struct {
	next    http.RoundTripper
	clients *Clients
}

func (d dateReader) WrappedRoundTripper() http.RoundTripper { return d.next }

func (d dateReader) RoundTrip(request *http.Request) (*http.Response, error) {
	sent := time.Now()
	response, err := d.next.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	// The header is cut to seconds, and was written at some time during the request.
	if date, err := http.ParseTime(response.Header.Get("Date")); err == nil {
		d.clients.skew.Store(int64(max(0, time.Until(date)) + min(0, date.Add(time.Second).Sub(sent))))
	}
	return response, nil
}

// Explain adds to a failed request's error what was tried, and what to do about it.
func Explain(err error, verb, resource string) error {
	switch {
	case err == nil:
		return nil
	case apierrors.IsForbidden(err):
		return fmt.Errorf("cannot %s %s: %w; ask for the verb %q on %s", verb, resource, err, verb, resource)
	case leaseclient.IsRefusal(err):
		return fmt.Errorf("cannot %s %s: %w", verb, resource, err)
	default:
		return fmt.Errorf("cannot %s %s: %w; check that the API server is up and can be reached from here", verb, resource, err)
	}
}
