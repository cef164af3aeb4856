package cli

import (
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/spf13/pflag"

	"github.com/tenure/tenure/election"
	"github.com/tenure/tenure/internal/test/expect"
)

func TestABindAddressIsAnAddressAPortOrNone(t *testing.T) {
	var address netip.AddrPort
	flag := bindAddressFlag{&address}
	for typed, read := range map[string]string{
		"0": "0", ":7411": ":7411", "[10.1.2.3]:7411": "10.1.2.3:7411", "[fd00::1]:7411": "[fd00::1]:7411",
	} {
		expect.Check(t, flag.Set(typed))
		expect.Equal(t, "the address "+typed, flag.String(), read)
	}
	for _, typed := range []string{"", "7411", "10.1.2.3", "worker-1:7411", ":0", ":65536", "fd00::1:7411"} {
		if err := flag.Set(typed); err == nil || !strings.Contains(err.Error(), "give an IP address and a port") {
			t.Errorf("the address %q gives %v", typed, err)
		}
	}
}

func TestTheControllersElectionIsShortUnlessATimingIsGiven(t *testing.T) {
	parse := func(args ...string) (config election.Config) {
		flags := pflag.NewFlagSet("controller", pflag.ContinueOnError)
		bindElectionFlags(flags, &config)
		expect.Check(t, flags.Parse(args))
		shortenElection(flags, &config)
		return config
	}
	expect.Equal(t, "the lease duration", parse().LeaseDuration, 6*time.Second)
	// The short lease duration would make this renew deadline invalid, and it has always been accepted.
	given := parse("--leader-elect-renew-deadline=8s")
	expect.Equal(t, "the timings", []time.Duration{given.LeaseDuration, given.RenewDeadline},
		[]time.Duration{15 * time.Second, 8 * time.Second})
}
