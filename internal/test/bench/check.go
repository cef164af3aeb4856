package bench

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenure/tenure/internal/test/figure"
	"github.com/tenure/tenure/internal/test/lab/installation"
)

// check times `tenure fence check` on the same machines through IPMI and through Redfish.
func (s *session) check(ctx context.Context) error {
	const outlets, rounds = 300, 5
	r, err := s.startRig(ctx)
	if err != nil {
		return err
	}
	s.say("Booting %d machines", outlets)
	machine := installation.RealMachine()
	machine.Peers = false
	machine.WitnessInterval = 0
	pool, err := r.AddPool(ctx, "worker", outlets, machine)
	if err != nil {
		return err
	}
	if err := pool.Protect(ctx); err != nil {
		return err
	}
	measure := func() (times figure.Times, _ error) {
		for range rounds {
			output, took, err := s.asAdmin(ctx, s.programs.Tenure, "fence", "check")
			if err != nil {
				return nil, err
			}
			if verified := strings.Count(output, "by its UUID"); verified != outlets {
				return nil, fmt.Errorf("the check shows %d verified outlets", verified)
			}
			times = append(times, took)
		}
		return times, nil
	}
	redfish, err := measure()
	if err != nil {
		return err
	}
	if err := switchToIPMI(ctx, r, pool); err != nil {
		return err
	}
	// This check returns when the new outlets are trusted, which takes each node's next heartbeat.
	if _, _, err := s.asAdmin(ctx, s.programs.Tenure, "fence", "check"); err != nil {
		return err
	}
	ipmi, err := measure()
	if err != nil {
		return err
	}
	s.report(row{
		work:   fmt.Sprintf("`tenure fence check` on %d outlets, with `ipmi`", outlets),
		tenure: ipmi.String(), baseline: redfish.String() + " (Redfish)",
		ratio:  fmt.Sprintf("%.2f", ratio(ipmi.Median(), redfish.Median())),
		target: "all within 10 s", met: slices.Max(ipmi) <= 10*time.Second,
	})
	return nil
}

func switchToIPMI(ctx context.Context, r *installation.Installation, pool *installation.Pool) error {
	before := pool.Device.DeepCopy()
	if err := pool.UseIPMI("ipmi"); err != nil {
		return fmt.Errorf("%w; `make agents` installs the IPMI server", err)
	}
	return r.Tenure.Patch(ctx, pool.Device, client.MergeFrom(before))
}
