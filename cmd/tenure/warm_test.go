//go:build linux

package main

import (
	"fmt"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/tenure/tenure/internal/test/expect"
	"github.com/tenure/tenure/internal/test/lab/fleet"
	"github.com/tenure/tenure/internal/test/lab/labtest"
	"github.com/tenure/tenure/internal/test/lab/relay"
)

const (
	warmWorker = `exec "$WORKER" -warm "$LEDGER"`
	// promote tries again, because the worker may not be listening yet.
	promote = `until "$WORKER" -promote "$LEDGER"; do sleep 0.1; done`
	demote  = `"$WORKER" -demote "$LEDGER"`
	hang    = `sleep 600`
)

func commands(promote, demote string) []string {
	return []string{"--on-promote=sh -c '" + promote + "'", "--on-demote=sh -c '" + demote + "'"}
}

var workerIsUp = regexp.MustCompile(`the worker is up, as process (\d+)`)

// awaitWorker returns the process id of the nth worker that the command has started.
func (c command) awaitWorker(n int) (pid int) {
	c.t.Helper()
	labtest.Eventually(c.t, fmt.Sprint("worker ", n, " is up"), func() bool { return c.workers() >= n })
	return expect.Must(strconv.Atoi(workerIsUp.FindAllStringSubmatch(c.Output(), -1)[n-1][1]))(c.t)
}

func (c command) workers() int { return len(workerIsUp.FindAllString(c.Output(), -1)) }

func TestWarmStandbysChangeRolesWithoutARestart(t *testing.T) {
	s := newStage(t)
	s.timings = fleet.Glacial()
	const echo = `; echo "$TENURE_IDENTITY token=$TENURE_TOKEN holder=$TENURE_HOLDER."`
	flags := commands(promote+echo, demote+echo)
	a := s.run(warmWorker, append(flags, "--identity=a")...)
	token := s.awaitSpell(1).Token
	a.says(fmt.Sprintf("a token=%d holder=a.", token))
	// The identity is text, and no shell reads it.
	const b = `b; $(exit 1) "`
	standby := s.run(warmWorker, append(flags, "--identity="+b)...)
	standby.says(b + " token= holder=a.")

	s.AskForHandoff(fleet.Lease)
	expect.Equal(t, "the successor", s.awaitSpell(2).Worker, b)
	a.says(fmt.Sprintf("a token=%d holder=.", token))
	a.says("a token= holder=" + b + ".")

	standby.Signal(syscall.SIGTERM)
	standby.exitsWith(0)
	standby.says("Demoted the program")
	expect.Equal(t, "the next leader", s.awaitSpell(3).Worker, "a")
	expect.Equal(t, "workers", a.workers()+standby.workers(), 2)
}

func TestTwoAreNeverPromotedAtOnce(t *testing.T) {
	t.Parallel()
	var (
		none     = func(*stage, command) {}
		handoff  = func(s *stage, _ command) { s.AskForHandoff(fleet.Lease) }
		cutOff   = func(_ *stage, c command) { c.network.Drop() }
		onlyOnce = func(then string) string {
			return `[ ! -e "$LEDGER.tried" ] || exit 1; ` + promote + `; touch "$LEDGER.tried"; ` +
				`until [ -e "$LEDGER.go" ]; do sleep 0.1; done; ` + then
		}
	)
	for name, c := range map[string]struct {
		promote, demote string
		fault           func(*stage, command)
		flag            string
		// restarts says that the old leader's program must come back as a standby.
		restarts bool
	}{
		"the demotion fails":                 {promote: promote, demote: "exit 1", fault: handoff, restarts: true},
		"the demotion hangs":                 {promote, hang, handoff, "--drain-timeout=2s", true},
		"the demotion hangs in a partition":  {promote: promote, demote: hang, fault: cutOff, restarts: true},
		"the promotion takes hold and fails": {promote: onlyOnce("exit 1"), demote: demote, fault: none, restarts: true},
		"the promotion takes hold and hangs": {onlyOnce(hang), demote, none, "--start-timeout=10s", true},
		"the promotion hangs in a partition": {promote: onlyOnce(hang), demote: demote, fault: cutOff, restarts: true},
		"the wrapper is killed":              {promote: promote, demote: demote, fault: func(_ *stage, c command) { c.Kill() }},
		"the wrapper is stopped":             {promote: promote, demote: demote, fault: func(_ *stage, c command) { c.pause() }},
		"the keeper is killed": {promote: promote, demote: demote, fault: func(_ *stage, c command) {
			expect.Check(c.t, c.keeper().Kill())
			c.exitsWith(1)
		}},
		"the keeper is frozen": {promote: promote, demote: demote, fault: func(s *stage, c command) {
			thaw := freeze(c.t, c.keeper().Pid)
			c.network.Drop()
			s.awaitSpell(2)
			thaw()
		}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newExpiringStage(t)
			leader := s.run(warmWorker, slices.Concat(commands(c.promote, c.demote), strings.Fields(c.flag))...)
			s.awaitSpell(1)
			s.standBy(warmWorker, commands(promote, demote)...)
			expect.Check(t, os.WriteFile(string(s.ledger)+".go", nil, 0o600))
			c.fault(s, leader)
			s.awaitSuccessor()
			if c.restarts {
				leader.awaitWorker(2)
			}
		})
	}
}

func TestADemotedProgramHasNoDeadline(t *testing.T) {
	s := newExpiringStage(t)
	old := s.run(warmWorker, commands(promote, demote)...)
	s.awaitSpell(1)
	// Only its open watch still works, so it cannot lead again.
	old.network.Intercept(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		relay.Refuse(w, apierrors.NewServiceUnavailable("the server is out of reach"))
	})
	s.AskForHandoff(fleet.Lease)
	old.says("Demoted the program")
	old.pause()
	time.Sleep(s.timings.LeaseDuration)
	expect.Check(t, syscall.Kill(old.awaitWorker(1), 0))
}

func TestAStandbyWhoseDemotionHangsIsStillPromoted(t *testing.T) {
	s := newStage(t)
	leader := s.run(warmWorker, commands(promote, demote)...)
	s.awaitSpell(1)
	s.run(warmWorker, commands(promote, "echo following; "+hang)...).says("following")
	leader.Signal(syscall.SIGTERM)
	s.awaitSpell(2)
}

func TestAWarmProgramThatExitsEndsItsReplica(t *testing.T) {
	s := newStage(t)
	leader := s.run(warmWorker, commands(promote, demote)...)
	s.awaitSpell(1)
	s.run("exit 7", commands(promote, demote)...).exitsWith(7)
	s.standBy(warmWorker, commands(promote, demote)...)
	expect.Check(t, syscall.Kill(leader.awaitWorker(1), syscall.SIGKILL))
	leader.exitsWith(137)
	s.awaitSpell(2)
}

// The program started before the term, and so before the term's lock existed.
func TestADeathIsProvedOnlyOnceAPromotedProgramHasGone(t *testing.T) {
	s := newStage(t)
	s.timings = fleet.Glacial()
	leader := s.run(`setsid "$WORKER" -warm "$LEDGER" & wait`, commands(promote, demote)...)
	s.awaitSpell(1)
	standby, keeper := s.standBy(work), leader.keeper()
	leader.pause()
	expect.Check(t, keeper.Kill())
	leader.Kill()
	func() {
		defer func() { expect.Check(t, syscall.Kill(leader.awaitWorker(1), syscall.SIGKILL)) }()
		standby.requireNoTakeover()
	}()
	s.awaitSpell(2)
}
