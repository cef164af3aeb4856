// Package leaseconfig checks the settings that electors and heartbeats have in common.
package leaseconfig

import (
	"fmt"
	"maps"
	"net/netip"
	"os"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/util/validation"
)

const (
	maxIdentityBytes = 512
	maxLabels        = 64
	maxDuration      = 24 * time.Hour
)

// Problem is one wrong field.
type Problem struct{ Field, Text string }

// Problems is the error for a wrong configuration. The command line uses it to name the flag instead of the field.
type Problems []Problem

func (p Problems) Error() string {
	parts := make([]string, len(p))
	for i, problem := range p {
		parts[i] = problem.Field + " " + problem.Text
	}
	return strings.Join(parts, ". ")
}

// Check collects problems, so that the user hears of them all at once.
type Check struct{ problems Problems }

// Err returns the Problems found, or nil.
func (c *Check) Err() error {
	if len(c.problems) == 0 {
		return nil
	}
	return c.problems
}

// Fail records a problem. The text continues a sentence that starts with the field.
func (c *Check) Fail(field, format string, args ...any) {
	c.problems = append(c.problems, Problem{field, fmt.Sprintf(format, args...)})
}

// Namespace checks a field that must name a namespace.
func (c *Check) Namespace(field, namespace string) {
	c.name(field, namespace, validation.IsDNS1123Label, "at most 63 lower-case letters, digits and '-'")
}

// Lease checks the fields Namespace and Name.
func (c *Check) Lease(namespace, name string) {
	c.Namespace("Namespace", namespace)
	c.Name("Name", name)
}

// Name checks a field that must name a Lease or a Node.
func (c *Check) Name(field, name string) {
	c.name(field, name, validation.IsDNS1123Subdomain, "at most 253 lower-case letters, digits, '-' and '.'")
}

func (c *Check) name(field, value string, validate func(string) []string, rule string) {
	if value == "" {
		c.Fail(field, "is required")
	} else if len(validate(value)) > 0 {
		c.Fail(field, "is %.80q; use %s, with a letter or digit at each end", value, rule)
	}
}

// Identity checks the field Identity, and returns it or the default.
func (c *Check) Identity(identity string) string {
	switch {
	case identity == "":
		host, err := os.Hostname()
		if err != nil {
			c.Fail("Identity", "must be set, because the host name cannot be read: %v", err)
		}
		return host + "_" + string(uuid.NewUUID())
	case len(identity) > maxIdentityBytes:
		c.Fail("Identity", "is %d bytes long; the limit is %d", len(identity), maxIdentityBytes)
	case !utf8.ValidString(identity):
		c.Fail("Identity", "is %q; it must be valid UTF-8", identity)
	}
	return identity
}

// Labels checks the field Labels.
func (c *Check) Labels(labels map[string]string) {
	if len(labels) > maxLabels {
		c.Fail("Labels", "has %d entries; the limit is %d", len(labels), maxLabels)
		return
	}
	const rule = "at most 63 letters, digits, '-', '_' and '.', with a letter or digit at each end"
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		if len(validation.IsQualifiedName(key)) > 0 {
			c.Fail("Labels", "has the key %.80q; after an optional prefix such as example.com/, use %s", key, rule)
		} else if len(validation.IsValidLabelValue(labels[key])) > 0 {
			c.Fail("Labels", "has the value %.80q for %q; use %s", labels[key], key, rule)
		}
	}
}

// Service checks the optional fields Service and ServiceAddress.
func (c *Check) Service(name string, address netip.Addr) {
	if name != "" {
		c.Namespace("Service", name) // The two kinds of name follow the same rule.
	}
	switch {
	case !address.IsValid():
	case name == "":
		c.Fail("ServiceAddress", "is set, but no Service is named; name the Service that is to point at the leader")
	case !address.IsGlobalUnicast() || address.Zone() != "":
		c.Fail(
			"ServiceAddress",
			"is %s; Kubernetes refuses loopback, link-local and other special addresses, so give one that other pods can reach",
			address,
		)
	}
}

// WholeSeconds checks a duration that goes into a Lease, which has no room for a fraction.
func (c *Check) WholeSeconds(field string, d, shortest time.Duration) {
	if d%time.Second != 0 || d < shortest || d > maxDuration {
		c.Fail(field, "is %v; it must be a whole number of seconds from %v to %v", d, shortest, maxDuration)
	}
}

// Wait checks an optional duration.
func (c *Check) Wait(field string, d time.Duration) {
	if d < 0 || d > maxDuration {
		c.Fail(field, "is %v; it must be from 0, for the default, to %v", d, maxDuration)
	}
}
