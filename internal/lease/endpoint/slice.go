package endpoint

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// These annotations on the EndpointSlice name the term that wrote it last.
const (
	TokenAnnotation = "tenure.dev/token" //nolint:gosec // It is no credential.
	LeaseAnnotation = "tenure.dev/lease"
)

// Config says which Service is to point at which address.
type Config struct {
	Namespace, Service, Lease string
	Address                   netip.Addr
	// Period is the time between routine reads. Timeout bounds each request, and the emptying of the slice.
	Period, Timeout time.Duration
}

// SliceName is the name of the one EndpointSlice that the leaders of a Service keep.
func (c Config) SliceName() string { return c.Service + "-tenure" }

func (c Config) family() corev1.IPFamily {
	if c.Address.Is4() {
		return corev1.IPv4Protocol
	}
	return corev1.IPv6Protocol
}

// Check returns an error if the EndpointSlice would not bring the Service's clients to the leader alone. An Address
// that is not set yet is not checked.
func (c Config) Check(service *corev1.Service) error {
	spec, subject := &service.Spec, "the Service "+c.Namespace+"/"+c.Service
	named := slices.IndexFunc(spec.Ports, func(p corev1.ServicePort) bool { return p.TargetPort.Type == intstr.String })
	switch {
	case len(spec.Selector) > 0:
		return fmt.Errorf(
			"%s has a selector, so Kubernetes sends its clients to standbys too: create a new Service without spec.selector, "+
				"since removing the selector would leave the present endpoints in place",
			subject,
		)
	case spec.Type == corev1.ServiceTypeExternalName:
		return fmt.Errorf(
			"%s is of the type ExternalName, which has no endpoints: create one of the type ClusterIP",
			subject,
		)
	case named >= 0:
		return fmt.Errorf(
			"%s has the targetPort %q, but only a selector can look a name up: give the port's number",
			subject, spec.Ports[named].TargetPort.StrVal,
		)
	case spec.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal ||
		spec.InternalTrafficPolicy != nil && *spec.InternalTrafficPolicy == corev1.ServiceInternalTrafficPolicyLocal:
		return fmt.Errorf(
			"%s has the traffic policy Local, under which no client would reach the leader: use Cluster",
			subject,
		)
	case c.Address.IsValid() && !slices.Contains(spec.IPFamilies, c.family()):
		return fmt.Errorf(
			"%s has the IP families %v, and so cannot point at %s: give an address of such a family", subject,
			spec.IPFamilies, c.Address,
		)
	}
	return nil
}

// Pointing returns the slice as it must be while the term serves. stored may be nil. Other people's labels and
// annotations stay.
func (c Config) Pointing(
	stored *discoveryv1.EndpointSlice,
	service *corev1.Service,
	token int64,
) *discoveryv1.EndpointSlice {
	slice := c.emptied(cmp.Or(stored, &discoveryv1.EndpointSlice{}), token)
	slice.Namespace, slice.Name, slice.AddressType = c.Namespace, c.SliceName(), discoveryv1.AddressType(c.family())
	metav1.SetMetaDataLabel(&slice.ObjectMeta, discoveryv1.LabelServiceName, c.Service)
	metav1.SetMetaDataLabel(&slice.ObjectMeta, discoveryv1.LabelManagedBy, "tenure.dev")
	// Kubernetes then deletes the slice together with the Service.
	slice.OwnerReferences = []metav1.OwnerReference{
		{APIVersion: "v1", Kind: "Service", Name: c.Service, UID: service.UID},
	}
	slice.Endpoints = []discoveryv1.Endpoint{{
		Addresses:  []string{c.Address.String()},
		Conditions: discoveryv1.EndpointConditions{Ready: new(true), Serving: new(true), Terminating: new(false)},
	}}
	slice.Ports = nil
	for _, port := range service.Spec.Ports {
		slice.Ports = append(slice.Ports, discoveryv1.EndpointPort{
			Name: &port.Name, Protocol: &port.Protocol, AppProtocol: port.AppProtocol,
			Port: new(cmp.Or(port.TargetPort.IntVal, port.Port)),
		})
	}
	return slice
}

func (c Config) emptied(stored *discoveryv1.EndpointSlice, token int64) *discoveryv1.EndpointSlice {
	slice := stored.DeepCopy()
	slice.Endpoints = nil
	metav1.SetMetaDataAnnotation(&slice.ObjectMeta, TokenAnnotation, strconv.FormatInt(token, 10))
	metav1.SetMetaDataAnnotation(&slice.ObjectMeta, LeaseAnnotation, c.Lease)
	return slice
}

// mayBeSuccessors reports whether a later term than the token's may have written the slice, which is nil if it is
// missing.
func mayBeSuccessors(slice *discoveryv1.EndpointSlice, token int64) bool {
	if slice == nil {
		return true
	}
	written, err := strconv.ParseInt(slice.Annotations[TokenAnnotation], 10, 64)
	return err != nil || written > token
}
