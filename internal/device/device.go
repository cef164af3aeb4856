// Package device turns a FenceDevice into outlets that can be read and switched.
//
// Parameters are checked against the agent's own metadata, and no error from here contains a secret.
package device

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/tenure/tenure/api/v1alpha1"
)

// driver talks to one outlet. The UUID is the node's, for a driver that can compare it.
type driver interface {
	Read(ctx context.Context, uuid string) (v1alpha1.Power, error)
	Switch(ctx context.Context, uuid string, power v1alpha1.Power) error
}

// Outlet is what switches one node.
type Outlet struct {
	// Address is the same for any two outlets that are one.
	Address string
	// Configuration changes with whatever could make this another outlet, and not with credentials.
	// It may come from a Secret, so it is stored only as a hash.
	Configuration string

	driver  driver
	secrets secrets
	// input is everything that the driver was made from.
	input parameters
	roots string
}

// Equal reports whether the two would send the same requests.
func (o *Outlet) Equal(other *Outlet) bool {
	return other != nil && o.Configuration == other.Configuration && o.roots == other.roots && maps.Equal(o.input, other.input)
}

// Read returns on or off, or fails.
func (o *Outlet) Read(ctx context.Context, node *corev1.Node) (v1alpha1.Power, error) {
	power, err := o.driver.Read(ctx, node.Status.NodeInfo.SystemUUID)
	return power, o.secrets.scrub(err)
}

// Switch sends the command. Only a later Read shows whether it worked.
func (o *Outlet) Switch(ctx context.Context, node *corev1.Node, power v1alpha1.Power) error {
	return o.secrets.scrub(o.driver.Switch(ctx, node.Status.NodeInfo.SystemUUID, power))
}

// Resolver is safe for concurrent use.
type Resolver struct {
	// AgentDir is the only folder that agents are run from.
	AgentDir string

	mu        sync.Mutex
	described map[string]*metadata
}

// Device is a FenceDevice whose agent is known to be usable.
type Device struct {
	spec     *v1alpha1.FenceDeviceSpec
	metadata *metadata
	drive    func(parameters) (driver, error)
}

// Open checks what all of the device's outlets have in common.
func (r *Resolver) Open(ctx context.Context, spec *v1alpha1.FenceDeviceSpec) (*Device, error) {
	if spec.Agent == builtInRedfish {
		var roots *x509.CertPool
		if spec.CABundle != "" {
			if roots = x509.NewCertPool(); !roots.AppendCertsFromPEM([]byte(spec.CABundle)) {
				return nil, errors.New("caBundle has no certificate: give it as PEM, and not as base64")
			}
		}
		return &Device{spec, redfishMetadata(), func(p parameters) (driver, error) { return newRedfish(p, roots) }}, nil
	}
	path, err := findAgent(r.AgentDir, spec.Agent)
	if err != nil {
		return nil, err
	}
	described, err := r.describe(ctx, path)
	if err != nil {
		return nil, fmt.Errorf("the agent %s cannot be used: %w", spec.Agent, err)
	}
	return &Device{spec, described, func(p parameters) (driver, error) { return agent{path, p}, nil }}, nil
}

func (r *Resolver) describe(ctx context.Context, path string) (*metadata, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.described[path] == nil {
		described, err := readMetadata(ctx, path)
		if err != nil {
			return nil, err
		}
		if r.described == nil {
			r.described = map[string]*metadata{}
		}
		r.described[path] = described
	}
	return r.described[path], nil
}

// Outlet resolves one node's, from the Secrets of the controller's namespace.
func (d *Device) Outlet(node string, available map[string]*corev1.Secret) (*Outlet, error) {
	merged := parameters{}
	var hidden secrets
	for _, settings := range []v1alpha1.Settings{d.spec.Settings, d.spec.Nodes[node]} {
		layers, err := layersOf(settings, available)
		if err != nil {
			return nil, err
		}
		for _, layer := range layers {
			if err := merged.overlay(layer, d.metadata); err != nil {
				return nil, err
			}
			hidden = append(hidden, layer.secrets()...)
		}
	}
	if err := merged.finish(d.metadata); err != nil {
		return nil, err
	}
	drives, err := d.drive(merged)
	if err != nil {
		return nil, err
	}
	return &Outlet{
		Address: merged.address(d.spec.Agent, d.metadata), Configuration: merged.configuration(d.spec.Agent),
		driver: drives, secrets: hidden, input: merged, roots: d.spec.CABundle,
	}, nil
}
