package device

import (
	"cmp"
	"crypto/x509"
	"errors"
	"net"
	"net/url"
	"strings"

	"github.com/tenure/tenure/internal/redfish"
)

const builtInRedfish = "redfish"

// redfishMetadata has fence_redfish's parameters. Those that tune that program are accepted, so that a
// device can change its agent and nothing else, and have no effect.
func redfishMetadata() *metadata {
	descriptions := []description{
		{Name: "ip", Obsoletes: "ipaddr", Required: "1"},
		{Name: "username", Obsoletes: "login", Required: "1"},
		{Name: "password", Obsoletes: "passwd", Required: "1"},
		{Name: "plug", Obsoletes: "port"}, {Name: "redfish_uri"}, {Name: "systems_uri"},
	}
	for kind, names := range map[string]string{
		"boolean": "ssl ssl_insecure ssl_secure quiet verbose",
		"integer": "ipport verbose_level delay login_timeout power_timeout power_wait shell_timeout stonith_status_sleep retry_on",
		"string":  "disable_timeout",
	} {
		for name := range strings.FieldsSeq(names) {
			d := description{Name: name}
			d.Content.Type = kind
			descriptions = append(descriptions, d)
		}
	}
	return newMetadata(descriptions)
}

func newRedfish(p parameters, roots *x509.CertPool) (driver, error) {
	address := p["ip"].text
	if _, _, err := net.SplitHostPort(address); err != nil {
		address = net.JoinHostPort(strings.Trim(address, "[]"), cmp.Or(p["ipport"].text, "443"))
	}
	if parsed, err := url.Parse("https://" + address); err != nil || parsed.Host != address {
		return nil, errors.New(`the parameters "ip" and "ipport" must be a host and a port, without https:// or a path`)
	}
	insecure := p["ssl_insecure"].text == "1"
	if insecure && (roots != nil || p["ssl_secure"].text == "1") {
		return nil, errors.New(`the parameter "ssl_insecure" contradicts caBundle or "ssl_secure": remove one`)
	}
	return redfish.New(redfish.Config{
		Address: address, Username: p["username"].text, Password: p["password"].text,
		Root: p["redfish_uri"].text, System: p["systems_uri"].text, Roots: roots, Insecure: insecure,
	}), nil
}
