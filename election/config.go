package election

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/netip"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/tenure/tenure/internal/lease/candidate"
	"github.com/tenure/tenure/internal/lease/leaseconfig"
	"github.com/tenure/tenure/internal/lease/legacylock"
)

// Config describes one candidate. Only Namespace and Name are required.
type Config struct {
	// Namespace and Name identify the Lease, which is created if it does not exist.
	Namespace, Name string
	// Identity is written as the holder, exactly as given, in at most 512 bytes. The default is
	// <hostname>_<uuid>.
	Identity string
	// Labels, at most 64, are on the Lease while this candidate holds it.
	Labels map[string]string

	// LeaseDuration is how long standbys wait for a silent holder: whole seconds, from 2 s to a day.
	// The default is 15 s.
	LeaseDuration time.Duration
	// RenewDeadline is how long a term lasts after its last acknowledged renewal was sent. It must be
	// below LeaseDuration; the difference is the work's time to stop. The default is 10 s.
	RenewDeadline time.Duration
	// RetryPeriod is the time between renewals: at least 10 ms, and below RenewDeadline / 1.2.
	// The default is 2 s.
	RetryPeriod time.Duration
	// DrainTimeout is how long a holder that steps down goes on renewing for work that has not yet
	// returned. The default is four times LeaseDuration.
	DrainTimeout time.Duration

	// ForeignSilenceWait is how long to wait for a silent holder that is not Tenure, though never less than the
	// duration that this holder wrote. client-go can go on working for RetryPeriod + 2 RenewDeadline past its last
	// renewal, so the default is a little over that or LeaseDuration, whichever is longer. Set it if the other
	// program's timings are longer than these.
	ForeignSilenceWait time.Duration
	// ForeignReleaseWait is how long to wait after a release by a holder that is not Tenure, since
	// client-go releases without waiting for its work. The default is RetryPeriod.
	ForeignReleaseWait time.Duration

	// MigrateFrom is "endpoints" or "configmaps", for the one release that moves a program off that lock. The candidate
	// takes the object of the Lease's name first, and leads only while it holds both. The candidate needs the same
	// rights on that object as on the Lease.
	MigrateFrom string
	// SkipRelease leaves the Lease to expire, for work that may leave something running when it returns. The Lease is
	// left to expire after a crash too.
	SkipRelease bool
	// SingleTerm makes Run return when its first term is lost, handed off or evacuated, instead of competing again. The
	// error wraps the cause, such as [ErrDeposed]. Set it if the program cannot start its work a second time.
	SingleTerm bool
	// DisableProofOfDeath makes standbys wait for the Lease to expire after this process has crashed, and makes this
	// candidate wait for others. Otherwise a restarted container, or a standby on the same host, takes over at once.
	// Set it if the work starts something that outlives this process.
	DisableProofOfDeath bool

	// Service names a Service in Namespace that has no selector. The leader keeps an EndpointSlice of that Service
	// pointing at itself, from the start of its work until it begins to step down. The ports come from the Service.
	Service string
	// ServiceAddress is the address at which clients reach this replica. The default is the pod's address.
	ServiceAddress netip.Addr

	// Logger defaults to the one in the context given to Run, or else klog's.
	Logger logr.Logger
	// OnHolder is called whenever the Lease is seen to pass to a new term or to nobody. Calls to OnHolder and to
	// Metrics come one at a time, in order, and delay neither renewals nor cancellation.
	OnHolder func(Holder)
	// Metrics has the hooks that count terms and requests.
	Metrics Metrics
}

// Holder is the candidate that the Lease names. A Lease can name a holder that is no longer alive.
type Holder struct {
	// Identity is empty when the Lease is vacant or has not been seen.
	Identity string
	// Labels are the labels that the holder put on the Lease. They are known only if the holder runs Tenure.
	Labels map[string]string
}

// Metrics connects an elector to any metrics library. Any of the functions may be nil.
type Metrics struct {
	// TermStarted is called when the work starts.
	TermStarted func(token int64)
	// TermEnded is called when the term is no longer valid, with the reason.
	TermEnded func(cause error)
	// Request is called after each get, create or update of the Lease. Finding no Lease, losing a race
	// for it, or being evacuated is no error.
	Request func(verb string, took time.Duration, err error)
}

const shortestRetryPeriod = 10 * time.Millisecond

// Validate reports every field that is wrong, as New does.
func (c Config) Validate() error {
	_, err := c.resolve()
	return err
}

// resolve fills in the defaults, and reports every field that is wrong.
func (c Config) resolve() (candidate.Config, error) {
	r := candidate.Config{
		Namespace: c.Namespace, Name: c.Name, Identity: c.Identity, Labels: maps.Clone(c.Labels),
		SkipRelease: c.SkipRelease, NeedsPermit: c.MigrateFrom != "",
		Process:       string(uuid.NewUUID()),
		Seed:          rand.Uint64(), //nolint:gosec // The seed only spreads retries.
		LeaseDuration: cmp.Or(c.LeaseDuration, candidate.DefaultLeaseDuration),
		RenewDeadline: cmp.Or(c.RenewDeadline, candidate.DefaultRenewDeadline),
		RetryPeriod:   cmp.Or(c.RetryPeriod, candidate.DefaultRetryPeriod),
	}
	r.DrainTimeout = cmp.Or(c.DrainTimeout, candidate.DefaultDrainTimeout(r.LeaseDuration))
	r.ForeignReleaseWait = cmp.Or(c.ForeignReleaseWait, r.RetryPeriod)
	r.ForeignSilenceWait = cmp.Or(c.ForeignSilenceWait,
		max(r.LeaseDuration, r.RetryPeriod+2*r.RenewDeadline)+candidate.Margin(r.LeaseDuration, r.RenewDeadline))

	var check leaseconfig.Check
	check.Lease(c.Namespace, c.Name)
	r.Identity = check.Identity(c.Identity)
	check.Labels(c.Labels)
	// A Lease of one second cannot be held safely, because client-go notices at most one renewal a second.
	check.WholeSeconds("LeaseDuration", r.LeaseDuration, 2*time.Second)
	if r.RenewDeadline <= 0 || r.RenewDeadline >= r.LeaseDuration {
		check.Fail(
			"RenewDeadline",
			"is %v; it must be above zero and below the lease duration (%v), so that a term ends before the next can begin",
			r.RenewDeadline,
			r.LeaseDuration,
		)
	}
	if r.RetryPeriod < shortestRetryPeriod || r.RetryPeriod.Seconds()*1.2 >= r.RenewDeadline.Seconds() {
		check.Fail(
			"RetryPeriod",
			"is %v; it must be at least %v, and below the renew deadline (%v) divided by 1.2, so that a renewal has time to land",
			r.RetryPeriod,
			shortestRetryPeriod,
			r.RenewDeadline,
		)
	}
	if c.MigrateFrom != "" && legacylock.Kinds[c.MigrateFrom] == "" {
		check.Fail(
			"MigrateFrom", "is %.40q; name the kind of object that the old lock is on: endpoints or configmaps",
			c.MigrateFrom,
		)
	}
	check.Service(c.Service, c.ServiceAddress)
	check.Wait("DrainTimeout", c.DrainTimeout)
	check.Wait("ForeignSilenceWait", c.ForeignSilenceWait)
	check.Wait("ForeignReleaseWait", c.ForeignReleaseWait)
	if err := check.Err(); err != nil {
		return r, fmt.Errorf("invalid election config: %w", err)
	}
	return r, nil
}
