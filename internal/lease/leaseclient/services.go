package leaseclient

import (
	"context"
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
)

// Service reads a Service.
func (c *Client) Service(ctx context.Context, namespace, name string) (*corev1.Service, error) {
	service := &corev1.Service{}
	return service, c.do(ctx, service, func(r *rest.RESTClient) *rest.Request {
		return r.Get().AbsPath("/api/v1").Namespace(namespace).Resource("services").Name(name)
	})
}

// Slice reads an EndpointSlice. It returns nil if there is none.
func (c *Client) Slice(ctx context.Context, namespace, name string) (*discoveryv1.EndpointSlice, error) {
	slice := &discoveryv1.EndpointSlice{}
	err := c.do(
		ctx,
		slice,
		func(r *rest.RESTClient) *rest.Request { return endpointSlices(r.Get(), namespace).Name(name) },
	)
	if apierrors.IsNotFound(err) && !apierrors.IsUnexpectedServerError(err) {
		return nil, nil
	}
	return slice, err
}

// StoreSlice creates an EndpointSlice that has no resourceVersion, and updates any other by compare-and-swap.
func (c *Client) StoreSlice(
	ctx context.Context, slice *discoveryv1.EndpointSlice, dryRun bool,
) (*discoveryv1.EndpointSlice, error) {
	sent, stored := *slice, &discoveryv1.EndpointSlice{}
	sent.APIVersion, sent.Kind, sent.ManagedFields = discoveryv1.SchemeGroupVersion.String(), "EndpointSlice", nil
	body, _ := json.Marshal(sent) // An API type always encodes.
	return stored, c.do(ctx, stored, func(r *rest.RESTClient) *rest.Request {
		request := endpointSlices(r.Post(), slice.Namespace)
		if slice.ResourceVersion != "" {
			request = endpointSlices(r.Put(), slice.Namespace).Name(slice.Name)
		}
		if dryRun {
			request.Param("dryRun", metav1.DryRunAll)
		}
		return request.SetHeader("Content-Type", runtime.ContentTypeJSON).Body(body)
	})
}

// WatchSlice calls changed with the resourceVersion of each change or deletion, until the watch or ctx ends.
func (c *Client) WatchSlice(ctx context.Context, namespace, name string, changed func(resourceVersion string)) error {
	conn, err := c.acquire()
	if err != nil {
		return err
	}
	defer c.release(conn)
	stream, err := endpointSlices(conn.rest.Get(), namespace).MaxRetries(0).Param("watch", "true").
		Param("fieldSelector", fields.OneTermEqualSelector("metadata.name", name).String()).Watch(ctx)
	if err != nil {
		return err
	}
	defer stream.Stop()
	for event := range stream.ResultChan() {
		slice, is := event.Object.(*discoveryv1.EndpointSlice)
		if !is {
			return apierrors.FromObject(event.Object)
		}
		changed(slice.ResourceVersion)
	}
	return nil
}

func endpointSlices(r *rest.Request, namespace string) *rest.Request {
	return r.AbsPath("/apis/discovery.k8s.io/v1").Namespace(namespace).Resource("endpointslices")
}
