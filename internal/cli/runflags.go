package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/tenure/tenure/internal/cli/wrapper"
	"github.com/tenure/tenure/internal/process/health"
	"github.com/tenure/tenure/internal/process/probe"
)

// serverFlags are the flags of `tenure run` for servers and jobs.
type serverFlags struct {
	flags                        *pflag.FlagSet
	promote, demote, healthCheck string
	period, timeout, wait        time.Duration
	failures                     int
}

func bindServerFlags(flags *pflag.FlagSet, options *wrapper.Options) *serverFlags {
	s := &serverFlags{flags: flags, period: 2 * time.Second, timeout: 2 * time.Second}
	flags.StringVar(
		&options.Election.Service,
		"service",
		"",
		"Name of a Service without a selector, which is kept pointing at the leader",
	)
	flags.Var(
		addressFlag{&options.Election.ServiceAddress}, "service-address",
		"Address at which the Service's clients reach this replica (default the pod's)",
	)
	flags.StringVar(
		&s.promote, "on-promote", "", "Command that makes the program the leader; the program then runs all the time",
	)
	flags.StringVar(
		&s.demote,
		"on-demote",
		"",
		"Command that makes the program a standby of the holder in TENURE_HOLDER",
	)
	flags.StringVar(
		&s.healthCheck,
		"health-check",
		"",
		"Command or HTTP URL that must succeed for this replica to lead",
	)
	flags.Var(durationFlag{&s.period}, "health-check-period", "Time between health checks")
	flags.Var(durationFlag{&s.timeout}, "health-check-timeout", "How long one health check may take")
	flags.IntVar(
		&s.failures,
		"health-check-failures",
		3,
		"How many health checks in a row must fail to make a replica unhealthy",
	)
	flags.BoolVar(
		&options.ChecksLeaderOnly, "health-check-leader-only", false,
		"Run the health check only while leading, because it asks a program that does not run on a standby",
	)
	flags.Var(
		durationFlag{&options.StartTimeout},
		"start-timeout",
		"How long a new leader may take to be promoted, or to pass its first --health-check-leader-only (default 4 lease durations)",
	)
	flags.BoolVar(
		&options.Once,
		"once",
		false,
		"Run the program in one term at most, and exit with 76 if that term ends first",
	)
	flags.DurationVar(
		&s.wait,
		"wait",
		0,
		"With --once, exit with 75 if there is no term within this time, which may be 0 (default for ever)",
	)
	return s
}

// flagNeeds lists the flags that mean nothing without one of some others.
var flagNeeds = []struct {
	flag  string
	needs []string
	why   string
}{
	{"on-promote", []string{"on-demote"}, "nothing would make a promoted program a standby again"},
	{"on-demote", []string{"on-promote"}, "nothing would make the program the leader"},
	{"health-check-period", []string{"health-check"}, "there is no check to time"},
	{"health-check-timeout", []string{"health-check"}, "there is no check to time"},
	{"health-check-failures", []string{"health-check"}, "there is no check to count"},
	{"health-check-leader-only", []string{"health-check"}, "there is no check to run"},
	{"start-timeout", []string{"on-promote", "health-check-leader-only"}, "nothing shows that the program has started"},
	{"wait", []string{"once"}, "a replica competes for as long as it runs"},
}

// flagConflicts lists the flags that cannot be used together.
var flagConflicts = []struct{ flag, other, why string }{
	{"once", "on-promote", "a warm standby runs between terms, and a job runs in one term"},
	{
		"health-check-leader-only",
		"on-promote",
		"a warm standby runs all the time, and must be checked before it is promoted",
	},
}

func (s *serverFlags) isGiven(name string) bool {
	flag := s.flags.Lookup(name)
	return flag.Changed && (flag.Value.Type() != "bool" || flag.Value.String() == "true")
}

// apply checks the flags, and completes the options with them.
func (s *serverFlags) apply(options *wrapper.Options) (err error) {
	if problems := s.problems(); len(problems) > 0 {
		return usageError(errors.New(strings.Join(problems, "\nerror: ")))
	}
	options.StartTimeout = cmp.Or(options.StartTimeout, 4*options.Election.LeaseDuration)
	if s.isGiven("wait") {
		options.Wait = &s.wait
	}
	if s.isGiven("on-promote") {
		if options.Promote, err = parseCommand("on-promote", s.promote); err != nil {
			return err
		}
		if options.Demote, err = parseCommand("on-demote", s.demote); err != nil {
			return err
		}
	}
	if s.isGiven("health-check") {
		options.Probe = &probe.Probe{Config: health.Config{Period: s.period, Failures: s.failures}, Timeout: s.timeout}
		options.Probe.Check, err = parseCheck(strings.TrimSpace(s.healthCheck))
	}
	return err
}

const (
	shortestCheckPeriod = 10 * time.Millisecond
	longestCheckPeriod  = time.Hour
	mostCheckFailures   = 1000
)

func (s *serverFlags) problems() (problems []string) {
	fail := func(format string, args ...any) { problems = append(problems, fmt.Sprintf(format, args...)) }
	for _, rule := range flagNeeds {
		if s.isGiven(rule.flag) && !slices.ContainsFunc(rule.needs, s.isGiven) {
			fail("--%s needs --%s, because without that %s", rule.flag, strings.Join(rule.needs, " or --"), rule.why)
		}
	}
	for _, rule := range flagConflicts {
		if s.isGiven(rule.flag) && s.isGiven(rule.other) {
			fail("--%s cannot be used with --%s, because %s: leave one out", rule.flag, rule.other, rule.why)
		}
	}
	// An empty value usually comes from a variable that was not set, and must not turn the feature off unnoticed.
	for _, name := range []string{"service", "on-promote", "on-demote", "health-check"} {
		if s.isGiven(name) && strings.TrimSpace(s.flags.Lookup(name).Value.String()) == "" {
			fail("--%s is empty: give it a value, or leave it out", name)
		}
	}
	if s.period < shortestCheckPeriod || s.period > longestCheckPeriod {
		fail("--health-check-period is %v; it must be from %v to %v", s.period, shortestCheckPeriod, longestCheckPeriod)
	}
	if s.failures < 1 || s.failures > mostCheckFailures {
		fail("--health-check-failures is %d; it must be from 1 to %d", s.failures, mostCheckFailures)
	}
	if s.wait < 0 {
		fail("--wait is %v; it must be 0 or more", s.wait)
	}
	return problems
}
