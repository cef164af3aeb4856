package cli

import (
	"github.com/spf13/pflag"

	"github.com/tenure/tenure/election"
	"github.com/tenure/tenure/internal/lease/candidate"
)

var electionFlagFor = map[string]string{
	"Namespace": "namespace", "Name": "lease", "Identity": "identity", "Labels": "label",
	"LeaseDuration": "leader-elect-lease-duration", "RenewDeadline": "leader-elect-renew-deadline",
	"RetryPeriod": "leader-elect-retry-period", "DrainTimeout": "drain-timeout", "MigrateFrom": "migrate-from",
	"ForeignSilenceWait": "foreign-silence-wait", "ForeignReleaseWait": "foreign-release-wait",
	"Service": "service", "ServiceAddress": "service-address",
}

func bindElectionFlags(flags *pflag.FlagSet, config *election.Config) {
	config.LeaseDuration, config.RenewDeadline, config.RetryPeriod = candidate.DefaultLeaseDuration, candidate.DefaultRenewDeadline, candidate.DefaultRetryPeriod
	flags.Var(
		durationFlag{&config.LeaseDuration}, electionFlagFor["LeaseDuration"],
		"How long standbys wait for a silent holder, in whole seconds",
	)
	flags.Var(
		durationFlag{&config.RenewDeadline}, electionFlagFor["RenewDeadline"],
		"How long a term lasts without a renewal",
	)
	flags.Var(durationFlag{&config.RetryPeriod}, electionFlagFor["RetryPeriod"], "Time between renewals")
	flags.BoolVar(
		&config.DisableProofOfDeath, "disable-proof-of-death", false,
		"After a crash, wait for the Lease to expire even where the holder's death could be proved",
	)
}
