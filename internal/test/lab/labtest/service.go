package labtest

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenure/tenure/internal/test/expect"
)

// NewService creates a Service.
func (l *Lab) NewService(name string, spec corev1.ServiceSpec) *corev1.Service {
	l.T.Helper()
	service := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec}
	return expect.Must(
		l.Client.CoreV1().Services(l.Namespace).Create(l.T.Context(), service, metav1.CreateOptions{}),
	)(
		l.T,
	)
}

// Slices finds a Service's EndpointSlices as kube-proxy does.
func (l *Lab) Slices(service string) []discoveryv1.EndpointSlice {
	l.T.Helper()
	options := metav1.ListOptions{LabelSelector: discoveryv1.LabelServiceName + "=" + service}
	return expect.Must(l.Client.DiscoveryV1().EndpointSlices(l.Namespace).List(l.T.Context(), options))(l.T).Items
}

// Endpoints returns the addresses to which a Service sends its clients, with spaces between them.
func (l *Lab) Endpoints(service string) string {
	l.T.Helper()
	var addresses []string
	for _, slice := range l.Slices(service) {
		for _, endpoint := range slice.Endpoints {
			if ready := endpoint.Conditions.Ready; ready == nil || *ready {
				addresses = append(addresses, endpoint.Addresses...)
			}
		}
	}
	return strings.Join(addresses, " ")
}

// AwaitEndpoints waits until Endpoints returns this.
func (l *Lab) AwaitEndpoints(service, want string) {
	l.T.Helper()
	Eventually(l.T, "the Service points at ["+want+"]", func() bool { return l.Endpoints(service) == want })
}
