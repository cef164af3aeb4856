// Package redfish reads and switches one system's power through a BMC.
//
// It believes only PowerState, follows no link or redirect that leaves the BMC, and bounds every reply.
package redfish

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/tenure/tenure/api/v1alpha1"
	"github.com/tenure/tenure/internal/clock"
)

const (
	largestReply   = 1 << 20
	connectTimeout = 5 * time.Second
	pollPeriod     = 250 * time.Millisecond
	// refusalGrace is how long the power is still watched after the BMC has refused a command.
	refusalGrace = 2 * time.Second
)

// Config says how to reach the system.
type Config struct {
	// Address is a host and a port.
	Address            string
	Username, Password string
	// Root defaults to /redfish/v1. System is needed only where the service has several.
	Root, System string
	// Roots, if set, replace the machine's.
	Roots    *x509.CertPool
	Insecure bool
}

// System is safe for concurrent use. It holds no connection or session between calls.
type System struct{ config Config }

// New sends no request.
func New(config Config) *System { return &System{config} }

type link struct {
	Path string `json:"@odata.id"`
}

type system struct {
	UUID, PowerState string
	Actions          struct {
		Reset struct {
			Target string `json:"target"`
		} `json:"#ComputerSystem.Reset"`
	}
}

// session is one call's connection.
type session struct {
	Config
	client *http.Client
	// uuid is the one that the system must not contradict.
	uuid string
}

func (s *System) open(uuid string) *session {
	return &session{Config: s.config, uuid: uuid, client: &http.Client{
		Transport: &http.Transport{
			DialContext: (&net.Dialer{Timeout: connectTimeout}).DialContext, TLSHandshakeTimeout: 2 * connectTimeout,
			//nolint:gosec // The administrator may ask for it, as many BMCs have no certificate that could be checked.
			TLSClientConfig:        &tls.Config{RootCAs: s.config.Roots, InsecureSkipVerify: s.config.Insecure, MinVersion: tls.VersionTLS12},
			MaxResponseHeaderBytes: 64 << 10,
		},
		CheckRedirect: func(request *http.Request, earlier []*http.Request) error {
			if first := earlier[0]; len(earlier) > 3 || request.Method != first.Method || request.URL.Scheme != "https" || !sameHost(request.URL, first.URL) {
				return errors.New("the BMC redirects elsewhere, which is not followed")
			}
			return nil
		},
	}}
}

func sameHost(a, b *url.URL) bool {
	return a.Hostname() == b.Hostname() && cmp.Or(a.Port(), "443") == cmp.Or(b.Port(), "443")
}

// Read fails for any state but on and off, and for a system whose UUID contradicts the given one.
func (s *System) Read(ctx context.Context, uuid string) (v1alpha1.Power, error) {
	c := s.open(uuid)
	defer c.client.CloseIdleConnections()
	return c.read(ctx)
}

func (c *session) read(ctx context.Context) (v1alpha1.Power, error) {
	found, err := c.system(ctx)
	if err != nil {
		return "", err
	}
	switch found.PowerState {
	case "Off":
		return v1alpha1.PowerOff, nil
	// A machine on its way may be running, and can be told to stop.
	case "On", "PoweringOn", "PoweringOff", "Paused":
		return v1alpha1.PowerOn, nil
	}
	return "", fmt.Errorf("the system's PowerState is %.40q, which is neither On nor Off", found.PowerState)
}

// Switch sends one command, and waits for the state. Success in the reply proves nothing, and some BMCs
// refuse a command that is not needed.
func (s *System) Switch(ctx context.Context, uuid string, power v1alpha1.Power) error {
	c := s.open(uuid)
	defer c.client.CloseIdleConnections()
	found, err := c.system(ctx)
	if err != nil || found.PowerState == string(power) {
		return err
	}
	reset := map[v1alpha1.Power]string{v1alpha1.PowerOff: "ForceOff", v1alpha1.PowerOn: "On"}[power]
	refusal := c.request(ctx, http.MethodPost, found.Actions.Reset.Target, []byte(`{"ResetType":"`+reset+`"}`), nil)
	if refusal != nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, refusalGrace)
		defer cancel()
	}
	for state := found.PowerState; ; {
		if found, err = c.system(ctx); err == nil {
			state = found.PowerState
		}
		if state == string(power) {
			return nil
		}
		if clock.Sleep(ctx, pollPeriod) != nil {
			return cmp.Or(refusal, fmt.Errorf("the BMC took the command, but its PowerState stayed %.40q", state))
		}
	}
}

func (c *session) system(ctx context.Context) (found system, err error) {
	if c.System == "" {
		if c.System, err = c.onlySystem(ctx); err != nil {
			return found, err
		}
	}
	if err := c.request(ctx, http.MethodGet, c.System, nil, &found); err != nil {
		return found, err
	}
	if contradicts(found.UUID, c.uuid) {
		return found, fmt.Errorf("the system's UUID is %s and the node's is %s, so this is another machine's BMC: correct the address", found.UUID, c.uuid)
	}
	return found, nil
}

func (c *session) onlySystem(ctx context.Context) (string, error) {
	var root struct{ Systems link }
	if err := c.request(ctx, http.MethodGet, cmp.Or(c.Root, "/redfish/v1"), nil, &root); err != nil {
		return "", err
	}
	var systems struct {
		Members []link
		Next    string `json:"Members@odata.nextLink"`
	}
	if err := c.request(ctx, http.MethodGet, root.Systems.Path, nil, &systems); err != nil {
		return "", err
	}
	if len(systems.Members) != 1 || systems.Next != "" {
		return "", fmt.Errorf("the service lists %d Systems, so it is not clear which to switch: name one in the parameter systems_uri", len(systems.Members))
	}
	return systems.Members[0].Path, nil
}

func (c *session) request(ctx context.Context, method, path string, body []byte, reply any) error {
	if !strings.HasPrefix(path, "/") {
		return fmt.Errorf("the link %.80q is not a path on the BMC: check that this is a Redfish service", path)
	}
	request, err := http.NewRequestWithContext(ctx, method, "https://"+c.Address+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.SetBasicAuth(c.Username, c.Password)
	request.Header.Set("Accept", "application/json")
	request.Header.Set("OData-Version", "4.0")
	if body != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	response, err := c.client.Do(request)
	if untrusted := new(tls.CertificateVerificationError); errors.As(err, &untrusted) {
		return fmt.Errorf("%w; put the BMC's CA in caBundle, or set ssl_insecure to 1", untrusted)
	}
	if err != nil {
		return err
	}
	defer response.Body.Close()

	text, err := io.ReadAll(io.LimitReader(response.Body, largestReply+1))
	switch {
	case response.StatusCode == http.StatusUnauthorized || response.StatusCode == http.StatusForbidden:
		return fmt.Errorf("the BMC answered %d: check the username and password, and the account's role", response.StatusCode)
	case response.StatusCode/100 != 2:
		return fmt.Errorf("the BMC answered %d to %s %.80s", response.StatusCode, method, path)
	case len(text) > largestReply:
		return fmt.Errorf("the reply for %.80s is longer than the limit of 1 MiB", path)
	case err == nil && reply != nil && json.Unmarshal(text, reply) != nil:
		return fmt.Errorf("the reply for %.80s is not Redfish JSON: check the address", path)
	}
	return err
}
