package examples_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gomodule/redigo/redis"

	"github.com/tenure/tenure/internal/clock"
	"github.com/tenure/tenure/internal/test/expect"
	"github.com/tenure/tenure/internal/test/lab/assets"
	"github.com/tenure/tenure/internal/test/lab/fakenodes"
	"github.com/tenure/tenure/internal/test/lab/fleet"
	"github.com/tenure/tenure/internal/test/lab/labtest"
	"github.com/tenure/tenure/internal/test/lab/redisfleet"
)

// patientChecks keep a busy machine from failing a health check.
var patientChecks = []string{"--health-check-period=500ms", "--health-check-timeout=1m"}

// redisSet is the Redis example with a client that follows the EndpointSlice, and an audit that writes to every server.
type redisSet struct {
	*labtest.Lab
	*redisfleet.Example
	client *redisfleet.Client
	audit  *redisfleet.Audit
}

// startRedis returns once the client has written and two healthy replicas follow the primary.
func startRedis(t *testing.T, tenure string, flags ...string) (s *redisSet, primary int) {
	t.Helper()
	t.Parallel()
	cluster := labtest.Shared(t)
	example := expect.Must(redisfleet.StartExample(t.Context(), cluster, tenure, flags...))(t)
	s = &redisSet{
		Lab: &labtest.Lab{
			Cluster: cluster,
			T:       t,
			Leases:  cluster.Client.CoordinationV1().Leases(example.Namespace),
		},
		Example: example,
		client:  redisfleet.StartClient(t.Context(), example.FindPrimary, "counter", 20*time.Millisecond),
		audit:   redisfleet.StartAudit(t.Context(), example.Servers, 10*time.Millisecond),
	}
	t.Cleanup(func() {
		s.client.Stop()
		s.audit.Stop()
		example.Stop()
		for i, pod := range example.Pods {
			if output := pod.Output(); t.Failed() || strings.Contains(output, "forbidden") {
				t.Errorf("the output of pod %d:\n%s", i, output)
			}
		}
	})
	s.awaitWrite("the client writes", func(redisfleet.Write) bool { return true })
	expect.Check(t, example.AwaitHealth(labtest.Context(t)))
	return s, s.awaitReplication()
}

func (s *redisSet) awaitWrite(what string, accept func(redisfleet.Write) bool) redisfleet.Write {
	s.T.Helper()
	return expect.Must(s.client.AwaitWrite(labtest.Context(s.T), what, accept))(s.T)
}

func (s *redisSet) awaitReplication() (primary int) {
	s.T.Helper()
	return expect.Must(redisfleet.AwaitReplication(labtest.Context(s.T), s.Servers))(s.T)
}

func buildForRedis(t *testing.T) (tenure string) {
	t.Helper()
	labtest.NeedsPrograms(t, redisfleet.Program, "redis-cli", fakenodes.Sandbox)
	return labtest.Program(t, "cmd/tenure", assets.Static)
}

func TestRedisNeverHasTwoPrimariesAndWritesResume(t *testing.T) {
	tenure := buildForRedis(t)
	t.Parallel()
	steady, expiring := append(
		fleet.Steady().Flags(),
		patientChecks...), append(
		fleet.Expiring().Flags(),
		patientChecks...)
	signal := func(signal syscall.Signal) func(*redisSet, int) {
		return func(s *redisSet, primary int) { expect.Check(s.T, s.Servers[primary].Signal(s.T.Context(), signal)) }
	}
	restart := func(s *redisSet, primary int) {
		expect.Must(s.Pods[primary].Wait(labtest.Context(s.T)))(s.T)
		expect.Check(s.T, s.Pods[primary].Start())
	}
	nothing := func(*redisSet, int) {}

	for name, c := range map[string]struct {
		flags        []string
		fault, after func(s *redisSet, primary int)
	}{
		"a handoff":       {steady, func(s *redisSet, _ int) { s.AskForHandoff(redisfleet.Name) }, nothing},
		"a killed server": {steady, signal(syscall.SIGKILL), restart},
		"a frozen server": {
			append(fleet.Expiring().Flags(), "--health-check-period=500ms", "--health-check-timeout=4s", "--health-check-failures=2"),
			signal(syscall.SIGSTOP), nothing,
		},
		"a killed wrapper": {expiring, func(s *redisSet, primary int) { s.Pods[primary].Kill() }, restart},
		"a partition": {
			expiring,
			func(s *redisSet, primary int) { s.Pods[primary].Network.Drop() },
			func(s *redisSet, primary int) { s.Pods[primary].Network.Heal() },
		},
	} {
		t.Run(name, func(t *testing.T) {
			s, old := startRedis(t, tenure, c.flags...)
			struck := clock.Now()
			c.fault(s, old)
			resumed := s.awaitWrite("another server accepts the client's writes", func(w redisfleet.Write) bool {
				return w.Sent > struck && w.Server != s.Servers[old]
			})
			expect.Equal(t, "the new primary has the earlier data", resumed.Counter > 1, true)

			c.after(s, old)
			expect.Equal(
				t,
				"the primary once the old one has rejoined",
				s.Servers[s.awaitReplication()],
				resumed.Server,
			)
			rejoined := clock.Now()
			s.awaitWrite("the client still writes", func(w redisfleet.Write) bool { return w.Sent > rejoined })

			spells, audited := s.audit.Stop(), map[redisfleet.Server]bool{}
			for _, spell := range spells {
				audited[spell.Server] = true
			}
			expect.Equal(
				t,
				"the audit wrote to both primaries",
				audited[s.Servers[old]] && audited[resumed.Server],
				true,
			)
			if overlap, servers := redisfleet.Overlap(spells); overlap > 0 {
				t.Errorf("%s both accepted writes for %v", servers, overlap)
			}
		})
	}
}

func TestTheAuditSeesTwoPrimaries(t *testing.T) {
	s, primary := startRedis(t, buildForRedis(t), append(fleet.Steady().Flags(), patientChecks...)...)
	rogue := s.Servers[(primary+1)%len(s.Servers)]
	expect.Must(rogue.Do("REPLICAOF", "NO", "ONE"))(t)
	for _, server := range []redisfleet.Server{rogue, s.Servers[primary]} {
		count := func() int64 { n, _ := redis.Int64(server.Do("INCRBY", "audit", 0)); return n }
		before := count()
		labtest.Eventually(t, "the audit writes to "+server.String(), func() bool { return count() > before+5 })
	}
	overlap, _ := redisfleet.Overlap(s.audit.Stop())
	expect.Equal(t, "there is an overlap", overlap > 0, true)
}

func TestARedisReplicaWithoutTheDataDoesNotLead(t *testing.T) {
	s, primary := startRedis(t, buildForRedis(t), append(fleet.Steady().Flags(), patientChecks...)...)
	empty := s.Pods[(primary+1)%len(s.Pods)]
	empty.Kill()
	s.Pods[(primary+2)%len(s.Pods)].Kill()
	expect.Check(t, s.Servers[primary].Signal(t.Context(), syscall.SIGKILL))
	expect.Must(s.Pods[primary].Wait(labtest.Context(t)))(t)

	labtest.Eventually(t, "every server has gone", func() bool {
		return !slices.ContainsFunc(s.Servers, func(server redisfleet.Server) bool { return server.Info("role") != "" })
	})

	// The Lease is free, and the only replica that runs has a new volume.
	data := filepath.Join(empty.Volumes, "data")
	expect.Check(t, os.RemoveAll(data))
	expect.Check(t, os.Mkdir(data, 0o700))
	expect.Check(t, empty.Start())
	labtest.Eventually(t, "it says why it does not lead", func() bool {
		return strings.Contains(empty.Output(), "has not copied the data yet")
	})
	expect.Equal(t, "holder", *s.Lease(redisfleet.Name).Spec.HolderIdentity, "")

	restarted := clock.Now()
	expect.Check(t, s.Pods[primary].Start())
	resumed := s.awaitWrite("the client writes again", func(w redisfleet.Write) bool { return w.Sent > restarted })
	expect.Equal(t, "the primary", resumed.Server, s.Servers[primary])
	expect.Equal(t, "it has the earlier data", resumed.Counter > 1, true)
}
