package main

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenure/tenure/internal/test/expect"
	"github.com/tenure/tenure/internal/test/lab"
	"github.com/tenure/tenure/internal/test/lab/fleet"
	"github.com/tenure/tenure/internal/test/lab/labtest"
)

// checkedBy gives a check that is frequent, and that a busy machine cannot time out.
func checkedBy(check string, flags ...string) []string {
	return append(flags, "--health-check="+check, "--health-check-period=200ms", "--health-check-timeout=1m")
}

// unlessSick fails, and says why, for a replica that makeSick has named.
const unlessSick = `sh -c '! cat "$LEDGER.$TENURE_IDENTITY" 2>/dev/null'`

func (s *stage) makeSick(identity, why string) {
	s.T.Helper()
	expect.Check(s.T, os.WriteFile(string(s.ledger)+"."+identity, []byte(why), 0o600))
}

func (s *stage) cure(identity string) {
	s.T.Helper()
	expect.Check(s.T, os.Remove(string(s.ledger)+"."+identity))
}

func (s *stage) awaitVacancy() {
	s.T.Helper()
	labtest.Eventually(
		s.T,
		"the Lease is released",
		func() bool { return *s.Lease(fleet.Lease).Spec.HolderIdentity == "" },
	)
}

func TestUnhealthyReplicasDoNotLeadAndEachSaysWhy(t *testing.T) {
	s := newStage(t)
	address := "127.0.0.1:" + expect.Must(lab.FreePort())(t)
	a := s.run(work, checkedBy(unlessSick, "--identity=a", "--http-bind-address", address)...)
	s.awaitSpell(1)
	s.makeSick("b", "the disk is full")
	b := s.run(work, checkedBy(unlessSick, "--identity=b")...)
	b.says("the disk is full")

	s.makeSick("a", "the disk is gone")
	a.says("the disk is gone")
	s.awaitVacancy()
	for path, want := range map[string]string{
		"/leader":  `"fault":"the health check fails: exit status 1: the disk is gone"`,
		"/metrics": `tenure_election_terms_ended_total{cause="unfit",name="primary"} 1`,
		"/healthz": "ok",
	} {
		labtest.Eventually(t, path+" has "+want, func() bool {
			response := expect.Must(http.Get("http://" + address + path))(t) //nolint:bodyclose // It is closed below.
			defer response.Body.Close()
			return strings.Contains(string(expect.Must(io.ReadAll(response.Body))(t)), want)
		})
	}
	labtest.Eventually(t, "an Event says why b does not compete", func() bool {
		events := expect.Must(s.Client.CoreV1().Events(s.Namespace).List(t.Context(), metav1.ListOptions{}))(t)
		return slices.ContainsFunc(events.Items, func(e corev1.Event) bool {
			return e.Type == corev1.EventTypeWarning && strings.HasPrefix(e.Message, "b does not compete") &&
				strings.HasSuffix(e.Message, "the disk is full")
		})
	})
	expect.Equal(t, "spells", len(expect.Must(s.ledger.Read())(t)), 1)

	s.cure("b")
	expect.Equal(t, "the next leader", s.awaitSpell(2).Worker, "b")
}

func TestAnUnhealthyProgramThatDoesNotStopIsKilledLongBeforeTheDrainTimeout(t *testing.T) {
	s := newExpiringStage(t)
	s.leaderAndStandby(stubborn, checkedBy(unlessSick, "--identity=a", "--drain-timeout=1h")...)
	s.makeSick("a", "it hangs")
	s.awaitSuccessor()
}

func TestAnUnhealthyReplicaLeavesTheLegacyLockToTheOthers(t *testing.T) {
	s := newStage(t)
	s.account = s.Account(
		append(lab.CandidateRules(), lab.CoreRule("configmaps", "get", "create", "update", "watch"))...)
	s.run(work, checkedBy(unlessSick, "--identity=a", "--migrate-from=configmaps")...)
	s.awaitSpell(1)
	s.standBy(work, "--identity=b", "--migrate-from=configmaps")
	s.makeSick("a", "the disk is gone")
	expect.Equal(t, "the next leader", s.awaitSpell(2).Worker, "b")
}

func TestTheServiceWaitsForTheLeadersFirstPass(t *testing.T) {
	s := newStage(t)
	s.account = s.Account(lab.ServiceRules()...)
	s.NewService("db", corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 80}}})
	var ready atomic.Bool
	var checks atomic.Int32
	program := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if checks.Add(1); !ready.Load() {
			http.Error(w, "the cache is cold", http.StatusServiceUnavailable)
		}
	}))
	defer program.Close()
	flags := func(address string) []string {
		return checkedBy(program.URL, "--health-check-leader-only", "--service=db", "--service-address="+address)
	}
	leader := s.run(work, flags("192.0.2.1")...)
	s.awaitSpell(1)
	labtest.Eventually(t, "many checks have failed", func() bool { return checks.Load() > 6 })
	expect.Equal(t, "endpoints", s.Endpoints("db"), "")
	ready.Store(true)
	s.AwaitEndpoints("db", "192.0.2.1")
	expect.Equal(t, "spells", len(expect.Must(s.ledger.Read())(t)), 1)

	// With its program gone, the replica is no longer unhealthy, and tries again.
	ready.Store(false)
	leader.says("the answer was 503: the cache is cold")
	s.AwaitEndpoints("db", "")
	s.awaitSpell(2)
	ready.Store(true)
	s.AwaitEndpoints("db", "192.0.2.1")
}
