package leaseclient

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/tenure/tenure/internal/lease/legacylock"
)

// IsLeaseMissing tells a missing Lease from the other things that answer 404: a missing namespace,
// or a server that is not the API server.
func IsLeaseMissing(err error) bool {
	kind := missingKind(err)
	return (kind == "leases" || legacylock.Kinds[kind] != "") && !apierrors.IsUnexpectedServerError(err)
}

func missingKind(err error) string {
	var status *apierrors.StatusError
	if errors.As(err, &status) && apierrors.IsNotFound(err) && status.ErrStatus.Details != nil {
		return status.ErrStatus.Details.Kind
	}
	return ""
}

// IsRefusal reports whether the server answered that it did not do what was asked. After any other
// error, a write may have happened.
func IsRefusal(err error) bool {
	var status *apierrors.StatusError
	return errors.As(err, &status) && status.ErrStatus.Code >= http.StatusBadRequest &&
		status.ErrStatus.Code < http.StatusInternalServerError && status.ErrStatus.Code != http.StatusRequestTimeout
}

// EvacuationPolicy is the name of the admission policy that enforces evacuations, and of its binding.
const EvacuationPolicy = "tenure-evacuation"

// IsEvacuated reports whether the evacuation policy refused the write. The status code is not enough, since other
// things answer 403 too, such as an API server that has just started.
func IsEvacuated(err error) bool {
	return IsRefusal(err) && strings.Contains(err.Error(), "ValidatingAdmissionPolicy '"+EvacuationPolicy+"'")
}

// RetryAfter is how long the server asked the client to wait, or zero.
func RetryAfter(err error) time.Duration {
	seconds, _ := apierrors.SuggestsClientDelay(err)
	return time.Duration(seconds) * time.Second
}

// Explain adds to a failed request's error what was tried, and what to do about it. The name is empty for a request on
// many Leases, and the namespace is empty for a request on all namespaces.
func Explain(err error, verb, namespace, name string) error {
	return explain(err, verb, "Lease", "leases.coordination.k8s.io", namespace, name)
}

// Explain calls the function [Explain]. It is a method so that Client and Legacy satisfy one interface.
func (*Client) Explain(err error, verb, namespace, name string) error {
	return Explain(err, verb, namespace, name)
}

// Explain is like the function [Explain], but names the legacy object.
func (l *Legacy) Explain(err error, verb, namespace, name string) error {
	return explain(err, verb, legacylock.Kinds[l.Resource], l.Resource, namespace, name)
}

func explain(err error, verb, kind, resource, namespace, name string) error {
	scope := fmt.Sprintf("in the namespace %q", namespace)
	if namespace == "" {
		scope = "in all namespaces"
	}
	object := "the " + kind + " " + namespace + "/" + name
	if name == "" {
		object = "the Leases " + scope
	}

	var remedy string
	switch {
	case errors.Is(err, ErrDamaged):
		return fmt.Errorf("cannot %s %s: %w", verb, object, err)
	case missingKind(err) == "namespaces":
		remedy = fmt.Sprintf("create the namespace %q, or name one that exists", namespace)
	case apierrors.IsForbidden(err) && strings.Contains(err.Error(), "cannot "+verb+" resource"):
		remedy = fmt.Sprintf("grant the verb %q on %s %s", verb, resource, scope)
	case apierrors.IsUnauthorized(err):
		remedy = "check the credentials in the kubeconfig, or the pod's service account token"
	case apierrors.IsTooManyRequests(err):
		remedy = "if this lasts, give these requests a FlowSchema of their own"
	case IsRefusal(err):
		remedy = "check the server's address, and the cluster's admission rules for Leases"
	default:
		remedy = "check that the API server is up and can be reached from here"
	}
	return fmt.Errorf("cannot %s %s: %w; %s", verb, object, err, remedy)
}

// LostRace reports whether a write failed only because someone else changed, made or deleted the Lease first.
func LostRace(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || IsLeaseMissing(err)
}
