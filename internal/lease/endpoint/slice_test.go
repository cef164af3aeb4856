package endpoint_test

import (
	"net/netip"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/tenure/tenure/internal/lease/endpoint"
	"github.com/tenure/tenure/internal/test/expect"
)

func TestAServiceThatCouldNotFollowTheLeaderIsRefused(t *testing.T) {
	config := endpoint.Config{Namespace: "db", Service: "primary", Address: netip.MustParseAddr("fd00::1")}
	check := func(change func(*corev1.ServiceSpec)) error {
		service := corev1.Service{Spec: corev1.ServiceSpec{
			IPFamilies: []corev1.IPFamily{
				corev1.IPv4Protocol,
				corev1.IPv6Protocol,
			},
			Ports: []corev1.ServicePort{{Port: 80}},
		}}
		change(&service.Spec)
		return config.Check(&service)
	}
	expect.Check(t, check(func(*corev1.ServiceSpec) {}))
	for want, change := range map[string]func(*corev1.ServiceSpec){
		"without spec.selector":  func(s *corev1.ServiceSpec) { s.Selector = map[string]string{"app": "db"} },
		"ExternalName":           func(s *corev1.ServiceSpec) { s.Type = corev1.ServiceTypeExternalName },
		`the targetPort "http"`:  func(s *corev1.ServiceSpec) { s.Ports[0].TargetPort = intstr.FromString("http") },
		"traffic policy Local":   func(s *corev1.ServiceSpec) { s.ExternalTrafficPolicy = "Local" },
		"use Cluster":            func(s *corev1.ServiceSpec) { s.InternalTrafficPolicy = new(corev1.ServiceInternalTrafficPolicyLocal) },
		"cannot point at fd00::": func(s *corev1.ServiceSpec) { s.IPFamilies = s.IPFamilies[:1] },
	} {
		if err := check(change); err == nil {
			t.Errorf("there is no error with %q", want)
		} else {
			expect.Contains(t, err.Error(), "the Service db/primary", want)
		}
	}
}
