// Package device turns a FenceDevice into outlets that can be read and switched.
//
// Parameters are checked against the agent's own metadata, and no error from here contains a secret.
package device

import (
	"context"
	"crypto/sha256"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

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
	// Storage says that it cuts off storage. Of an outlet that is read in a Job, only the Job's report tells.
	Storage bool
	// Plug is the derived one, if any.
	Plug string

	driver  driver
	secrets secrets
	// input is everything that the driver was made from.
	input parameters
	roots string
}

// Fingerprint stands for this outlet as that of one Node object.
func (o *Outlet) Fingerprint(node types.UID) string {
	return fmt.Sprintf("%.8x", sha256.Sum256([]byte(o.Configuration+"\n"+string(node))))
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
	deriver  *Deriver
	drive    func(parameters) (driver, error)
}

// Open checks what all of the device's outlets have in common. With a Job in the spec it does not look for the agent,
// and the outlets serve only to be told apart.
func (r *Resolver) Open(ctx context.Context, spec *v1alpha1.FenceDeviceSpec) (*Device, error) {
	deriver, err := NewDeriver(spec.PlugFrom)
	if err != nil {
		return nil, err
	}
	if spec.Agent == builtInRedfish {
		var roots *x509.CertPool
		if spec.CABundle != "" {
			if roots = x509.NewCertPool(); !roots.AppendCertsFromPEM([]byte(spec.CABundle)) {
				return nil, errors.New("caBundle has no certificate: give it as PEM, and not as base64")
			}
		}
		return &Device{spec, redfishMetadata(), deriver, func(p parameters) (driver, error) { return newRedfish(p, roots) }}, nil
	}
	if spec.Job != nil {
		return &Device{spec, unseenMetadata(), deriver, func(parameters) (driver, error) { return nil, nil }}, nil
	}
	path, err := findAgent(r.AgentDir, spec.Agent)
	if err != nil {
		return nil, err
	}
	described, err := r.describe(ctx, path)
	if err != nil {
		return nil, fmt.Errorf("the agent %s cannot be used: %w", spec.Agent, err)
	}
	if _, hasPlugs := described.parameters["plug"]; deriver != nil && !hasPlugs {
		return nil, fmt.Errorf("the agent %s has no parameter plug for plugFrom to set: list the nodes under nodes", spec.Agent)
	}
	return &Device{spec, described, deriver, func(p parameters) (driver, error) { return agent{path, p}, nil }}, nil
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
func (d *Device) Outlet(node *corev1.Node, available map[string]*corev1.Secret) (*Outlet, error) {
	merged := parameters{}
	var hidden secrets
	for i, settings := range []v1alpha1.Settings{d.spec.Settings, d.spec.Nodes[node.Name]} {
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
		if i == 0 && d.deriver != nil && merged.hasPlug() {
			return nil, errors.New("the shared Secret names a plug, which would be every node's: remove it, or plugFrom")
		}
	}
	var plug string
	if d.deriver != nil && !merged.hasPlug() {
		var err error
		if plug, err = d.deriver.plug(node); err != nil {
			return nil, err
		}
		merged["plug"] = value{text: plug}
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
		Storage: d.metadata.storage, Plug: plug, driver: drives, secrets: hidden, input: merged, roots: d.spec.CABundle,
	}, nil
}
