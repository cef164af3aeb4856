package main

import (
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenure/tenure/internal/test/expect"
	"github.com/tenure/tenure/internal/test/lab"
	"github.com/tenure/tenure/internal/test/lab/fleet"
)

func TestAJobThatIsStoppedBeforeItStartedDoesNotCountAsDone(t *testing.T) {
	s := newStage(t)
	s.run(work)
	s.awaitSpell(1)
	for signal, code := range map[syscall.Signal]int{syscall.SIGTERM: 143, syscall.SIGINT: 130} {
		job := s.standBy(work, "--once")
		job.Signal(signal)
		job.exitsWith(code)
		job.says("the program was not started")
	}
}

func TestAJobThatGetsNoTermInTimeExitsWith75(t *testing.T) {
	s := newStage(t)
	s.run(work, "--identity=busy")
	s.awaitSpell(1)
	for _, wait := range []string{"0", "1s"} {
		job := s.run(work, "--once", "--wait", wait)
		job.exitsWith(75)
		job.says("the Lease is held by busy")
	}
	expect.Equal(t, "spells", len(expect.Must(s.ledger.Read())(t)), 1)
}

func TestAJobWaitsForItsTurnAndGivesItsProgramsCode(t *testing.T) {
	s := newStage(t)
	first := s.run(work, "--once")
	s.awaitSpell(1)
	second := s.standBy("exit 5", "--once", "--wait=1h")
	first.Signal(syscall.SIGTERM)
	first.exitsWith(0)
	second.exitsWith(5)
	s.awaitVacancy()
}

// The worker exits with 0 at SIGTERM, as many programs do.
func TestAJobWhoseTermEndsFirstExitsWith76AndDoesNotRunAgain(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*stage, command){
		"a handoff": func(s *stage, _ command) { s.AskForHandoff(fleet.Lease) },
		"an overwritten Lease": func(s *stage, _ command) {
			s.Edit(fleet.Lease, func(lease *coordinationv1.Lease) { lease.Spec.HolderIdentity = new("other") })
		},
		"a failed health check": func(s *stage, _ command) { s.makeSick("job", "the disk is gone") },
	} {
		t.Run(name, func(t *testing.T) {
			s := newStage(t)
			job := s.run(work, checkedBy(unlessSick, "--once", "--identity=job")...)
			s.awaitSpell(1)
			end(s, job)
			job.exitsWith(76)
			job.says("the term ended before the program did")
			expect.Equal(t, "spells", len(expect.Must(s.ledger.Read())(t)), 1)
		})
	}
}

func TestAJobThatLosesItsTermWhileItStopsDoesNotCountAsDone(t *testing.T) {
	s := newStage(t)
	job := s.run(`trap 'echo stopping' TERM; trap 'exit 0' USR1; echo ready; while :; do sleep 0.1; done`, "--once")
	job.says("ready")
	job.Signal(syscall.SIGTERM)
	job.says("stopping")
	s.Edit(fleet.Lease, func(lease *coordinationv1.Lease) { lease.Spec.HolderIdentity = new("other") })
	job.says("Stopped leading")
	job.Signal(syscall.SIGUSR1)
	job.exitsWith(76)
}

// Otherwise one crash would make every later run of a CronJob give up.
func TestAJobThatWillNotWaitStillTakesAFreeOrAbandonedLease(t *testing.T) {
	s := newStage(t)
	long := metav1.NewMicroTime(time.Now().Add(-time.Hour))
	expect.Must(s.Leases.Create(t.Context(), &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Name: fleet.Lease},
		Spec: coordinationv1.LeaseSpec{
			HolderIdentity: new("crashed"), LeaseDurationSeconds: new(int32(2)), AcquireTime: &long, RenewTime: &long,
		},
	}, metav1.CreateOptions{}))(t)
	s.timings = fleet.Timings{
		LeaseDuration: 125 * time.Second,
		RenewDeadline: 2 * time.Minute,
		RetryPeriod:   time.Minute,
	}
	for _, abandoned := range []bool{true, false} {
		job := s.run("echo the job ran", "--once", "--wait=0", "--foreign-silence-wait=15s")
		job.exitsWith(0)
		job.says("the job ran")
		expect.Equal(t, "it says that it waits on", strings.Contains(job.Output(), "looks abandoned"), abandoned)
	}
}

func TestAJobThatWillNotWaitStillTakesALeaseWhoseDeadHolderWasBlanked(t *testing.T) {
	s := newExpiringStage(t)
	crashed := s.run(work, "--disable-proof-of-death")
	s.awaitSpell(1)
	crashed.Kill()
	s.Edit(fleet.Lease, func(lease *coordinationv1.Lease) { lease.Spec.HolderIdentity = nil })
	s.timings = fleet.Timings{
		LeaseDuration: 50 * time.Second,
		RenewDeadline: 12 * time.Second,
		RetryPeriod:   time.Second,
	}
	s.run("exit 5", "--once", "--wait=0").exitsWith(5)
}

func TestAJobKeepsItsProgramsCodeThoughItsTermEndsJustAfterwards(t *testing.T) {
	s := newStage(t)
	s.account = s.Account(lab.ServiceRules()...)
	s.NewService("db", corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 80}}})
	job := s.run(
		`trap 'exit 5' USR1; echo ready; while :; do sleep 0.1; done`,
		"--once",
		"--service=db",
		"--service-address=192.0.2.1",
	)
	job.says("ready")
	s.AwaitEndpoints("db", "192.0.2.1")
	job.network.Intercept(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if r.Method == http.MethodPut && strings.Contains(r.URL.Path, "endpointslices") {
			s.Edit(fleet.Lease, func(lease *coordinationv1.Lease) { lease.Spec.HolderIdentity = new("other") })
			<-r.Context().Done()
			return
		}
		server.ServeHTTP(w, r)
	})
	job.Signal(syscall.SIGUSR1)
	job.exitsWith(5)
}
