package election_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/tenure/tenure/election"
	"github.com/tenure/tenure/internal/test/expect"
	"github.com/tenure/tenure/internal/test/lab"
	"github.com/tenure/tenure/internal/test/lab/labtest"
	"github.com/tenure/tenure/internal/test/lab/relay"
)

// Nothing connects to these addresses.
const addressA, addressB, serviceName, sliceName = "192.0.2.1", "192.0.2.2", "db", "db-tenure"

func newServiceArena(t *testing.T) *arena {
	t.Helper()
	a := newArena(t)
	a.account = a.Account(lab.ServiceRules()...)
	a.NewService(serviceName, corev1.ServiceSpec{Ports: []corev1.ServicePort{
		{Name: "sql", Port: 5432, AppProtocol: new("postgresql")},
		{Name: "log", Port: 514, TargetPort: intstr.FromInt32(5140), Protocol: corev1.ProtocolUDP},
	}})
	return a
}

func servingAt(address string) option {
	return func(r *replica) {
		r.config.Service, r.config.ServiceAddress = serviceName, netip.MustParseAddr(address)
	}
}

func (a *arena) patchSlice(patch string) {
	a.T.Helper()
	expect.Must(a.Client.DiscoveryV1().EndpointSlices(a.Namespace).
		Patch(a.T.Context(), sliceName, types.MergePatchType, []byte(patch), metav1.PatchOptions{}))(a.T)
}

func (a *arena) deleteSlice() {
	a.T.Helper()
	expect.Check(
		a.T,
		a.Client.DiscoveryV1().EndpointSlices(a.Namespace).Delete(a.T.Context(), sliceName, metav1.DeleteOptions{}),
	)
}

func (a *arena) ports() (ports string) {
	for _, port := range a.Slices(serviceName)[0].Ports {
		ports += fmt.Sprintf("%s=%d/%s ", *port.Name, *port.Port, *port.Protocol)
	}
	return ports
}

func isSliceWrite(r *http.Request) bool {
	return strings.Contains(r.URL.Path, "/endpointslices") && r.Method != http.MethodGet && !r.URL.Query().Has("dryRun")
}

func TestTheServiceFollowsTheLeader(t *testing.T) {
	a := newServiceArena(t)
	first, term := a.leader("a", glacial, servingAt(addressA))
	a.AwaitEndpoints(serviceName, addressA)
	slice := a.Slices(serviceName)[0]
	expect.Equal(t, "ports", a.ports(), "sql=5432/TCP log=5140/UDP ")
	expect.Equal(t, "appProtocol", *slice.Ports[0].AppProtocol, "postgresql")
	expect.Equal(t, "token", slice.Annotations["tenure.dev/token"], strconv.FormatInt(term.Token(), 10))
	expect.Equal(t, "owner", slice.OwnerReferences[0].Kind+"/"+slice.OwnerReferences[0].Name, "Service/db")

	second := a.standby("b", glacial, servingAt(addressB))
	expect.Equal(t, "endpoints beside a standby", a.Endpoints(serviceName), addressA)
	atRelease := make(chan string, 10)
	first.network.Intercept(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if relay.LeaseVerb(r) == "update" {
			atRelease <- a.Endpoints(serviceName)
		}
		server.ServeHTTP(w, r)
	})
	first.shutDown()
	expect.Equal(t, "endpoints at the release", labtest.Receive(t, "the release", atRelease), "")
	a.AwaitEndpoints(serviceName, addressB)

	second.shutDown()
	expect.Equal(t, "endpoints with no leader", a.Endpoints(serviceName), "")
	expect.Equal(t, "the slice", a.Slices(serviceName)[0].UID, slice.UID)
}

// No renewal or routine read comes at these timings, so the watch and a renewal on request do it all.
func TestASliceThatIsDeletedOrEditedIsPutRightAtOnce(t *testing.T) {
	a := newServiceArena(t)
	r, _ := a.leader("a", glacial, servingAt(addressA))
	a.AwaitEndpoints(serviceName, addressA)
	for _, patch := range []string{
		`{"endpoints": [{"addresses": ["192.0.2.9"]}], "metadata": {"labels": {"team": "data"}}}`,
		`{"endpoints": [], "metadata": {"annotations": {"tenure.dev/token": "999999999999"}}}`,
		`{"metadata": {"annotations": null, "labels": {"` + discoveryv1.LabelServiceName + `": "other"}}}`,
	} {
		a.patchSlice(patch)
		a.AwaitEndpoints(serviceName, addressA)
	}
	expect.Equal(t, "someone else's label", a.Slices(serviceName)[0].Labels["team"], "data")
	a.deleteSlice()
	a.AwaitEndpoints(serviceName, addressA)
	r.log.Await(t, "Put the EndpointSlice right")
}

func TestWithoutAWatchTheSliceStillFollowsItsServiceAndIsOtherwiseLeftAlone(t *testing.T) {
	a := newServiceArena(t)
	a.account = a.Account(
		append(lab.CandidateRules(), lab.CoreRule("services", "get"), lab.SliceRule("get", "create", "update"))...)
	r, _ := a.leader("a", servingAt(addressA))
	a.AwaitEndpoints(serviceName, addressA)
	a.deleteSlice()
	a.AwaitEndpoints(serviceName, addressA)
	expect.Must(a.Client.CoreV1().Services(a.Namespace).Patch(
		t.Context(),
		serviceName,
		types.MergePatchType,
		[]byte(`{"spec": {"ports": [{"port": 80}]}}`),
		metav1.PatchOptions{},
	))(t)
	labtest.Eventually(t, "the slice has the new port", func() bool { return a.ports() == "=80/TCP " })

	var reads, writes atomic.Int32
	r.network.Intercept(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if isSliceWrite(r) {
			writes.Add(1)
		} else if strings.HasSuffix(r.URL.Path, sliceName) {
			reads.Add(1)
		}
		server.ServeHTTP(w, r)
	})
	labtest.Eventually(t, "the slice has been read three times", func() bool { return reads.Load() >= 3 })
	expect.Equal(t, "writes of a slice that is right", writes.Load(), 0)
}

// The old leader hears nothing of the Lease, and its clock says that its term is valid for minutes yet.
func TestAnOldLeaderCannotTakeTheServiceBack(t *testing.T) {
	a := newServiceArena(t)
	var deaf, edited atomic.Bool
	var renewals, writes atomic.Int32
	old, term := a.leader("old", servingAt(addressA), func(r *replica) {
		r.network.Intercept(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
			switch verb := relay.LeaseVerb(r); {
			case verb == "watch", verb != "" && deaf.Load():
				if verb == "update" && edited.Load() {
					renewals.Add(1)
				}
				relay.Refuse(w, apierrors.NewServiceUnavailable("the Lease is out of reach"))
				return
			case isSliceWrite(r) && deaf.Load():
				writes.Add(1)
			}
			server.ServeHTTP(w, r)
		})
	})
	a.AwaitEndpoints(serviceName, addressA)
	deaf.Store(true)
	a.patchSlice(fmt.Sprintf(
		`{"endpoints": [{"addresses": [%q]}], "metadata": {"annotations": {"tenure.dev/token": "%d"}}}`,
		addressB,
		term.Token()+1,
	))
	edited.Store(true)
	labtest.Eventually(t, "the old leader has tried to renew several times", func() bool { return renewals.Load() > 4 })
	expect.Equal(t, "the old term seems valid", term.Valid(), true)
	a.Edit(leaseName, func(lease *coordinationv1.Lease) { lease.Spec.HolderIdentity = new("successor") })
	old.network.Intercept(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if isSliceWrite(r) {
			writes.Add(1)
		}
		server.ServeHTTP(w, r)
	})
	expect.ErrorIs(t, old.awaitCause(), election.ErrDeposed)
	old.shutDown()
	expect.Equal(t, "the old leader's writes", writes.Load(), 0)
	expect.Equal(t, "endpoints", a.Endpoints(serviceName), addressB)
}

func TestAServiceThatCannotBeKeptIsAnErrorBeforeTheElection(t *testing.T) {
	t.Parallel()
	const grant = "create a Role in the namespace"
	get, all := lab.CoreRule("services", "get"), lab.SliceRule("get", "create", "update")
	for name, c := range map[string]struct {
		service string
		rules   []rbacv1.PolicyRule
		want    []string
	}{
		"missing":    {"absent", []rbacv1.PolicyRule{get, all}, []string{"/absent does not exist", "without a selector"}},
		"selector":   {"selecting", []rbacv1.PolicyRule{get, all}, []string{"has a selector", "create a new Service"}},
		"no Service": {serviceName, []rbacv1.PolicyRule{all}, []string{"cannot get the Service", grant}},
		"no get":     {serviceName, []rbacv1.PolicyRule{get, lab.SliceRule("create", "update")}, []string{"cannot get the EndpointSlice", grant}},
		"no create":  {serviceName, []rbacv1.PolicyRule{get, lab.SliceRule("get", "update")}, []string{"cannot create the EndpointSlice", grant}},
		"no update":  {serviceName, []rbacv1.PolicyRule{get, lab.SliceRule("get", "create")}, []string{"cannot update the EndpointSlice", grant}},
	} {
		t.Run(name, func(t *testing.T) {
			a := newServiceArena(t)
			a.NewService("selecting", corev1.ServiceSpec{Selector: map[string]string{"app": "db"}, ClusterIP: "None"})
			account := a.Account(append(lab.CandidateRules(), c.rules...)...)
			r := a.start("a", as(account), servingAt(addressA), func(r *replica) { r.config.Service = c.service })
			expect.Contains(t, fmt.Sprint(r.awaitResult()), c.want...)
			expect.Equal(t, "requests for the Lease", r.network.LeaseRequests(), 0)
			expect.Equal(t, "slices", len(a.Slices(c.service)), 0)
		})
	}
}

func TestTheCheckOfTheServiceOutlastsAnOutage(t *testing.T) {
	a := newServiceArena(t)
	r := a.start("a", servingAt(addressA), func(r *replica) {
		r.network.Intercept(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
			relay.Refuse(w, apierrors.NewServiceUnavailable("the server is starting"))
		})
	})
	r.log.Await(t, "the server is starting")
	r.network.Intercept(nil)
	a.AwaitEndpoints(serviceName, addressA)

	stuck := a.prepare("b", servingAt(addressB))
	stuck.network.Drop()
	ctx, cancel := context.WithCancel(t.Context())
	go cancel()
	expect.Check(t, stuck.Run(ctx, func(context.Context, *election.Term) error { return errors.New("it led") }))
}
