package fence

import (
	"cmp"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/tenure/tenure/api/v1alpha1"
)

const defaultDumpTimeout = 30 * time.Minute

// WithDefaults fills in what the API server would. The result shares its maps and slices with the argument.
func WithDefaults(spec v1alpha1.FencePolicySpec) v1alpha1.FencePolicySpec {
	fill := func(field **metav1.Duration, value time.Duration) {
		*field = cmp.Or(*field, &metav1.Duration{Duration: value})
	}
	fill(&spec.SilentFor, 65*time.Second)
	fill(&spec.WitnessSilentFor, 10*time.Second)
	fill(&spec.Attempts.Timeout, time.Minute)
	fill(&spec.Attempts.Backoff, 10*time.Second)
	fill(&spec.RebootGrace, 15*time.Minute)
	fill(&spec.ReleaseTimeout, 2*time.Minute)
	fill(&spec.StableFor, 30*time.Second)
	fill(&spec.RecoveryTimeout, 15*time.Minute)
	if spec.Isolate = spec.Isolate.DeepCopy(); spec.Isolate != nil {
		fill(&spec.Isolate.PowerAfter, 5*time.Minute)
	}
	if spec.Kdump = spec.Kdump.DeepCopy(); spec.Kdump != nil {
		fill(&spec.Kdump.Wait, time.Minute)
		fill(&spec.Kdump.Timeout, defaultDumpTimeout)
	}
	spec.Mode = cmp.Or(spec.Mode, v1alpha1.ModeDryRun)
	spec.OnCutOff = cmp.Or(spec.OnCutOff, v1alpha1.OnCutOffFence)
	spec.AfterRelease = cmp.Or(spec.AfterRelease, v1alpha1.AfterReleasePowerOn)
	spec.MaxUnhealthy = cmp.Or(spec.MaxUnhealthy, new(intstr.FromString("20%")))
	spec.MaxConcurrent = cmp.Or(spec.MaxConcurrent, 1)
	spec.Attempts.Limit = cmp.Or(spec.Attempts.Limit, 5)
	return spec
}

// Devices names every device that the policy uses.
func Devices(policy v1alpha1.FencePolicySpec) (names []string) {
	if policy.Isolate != nil {
		names = slices.Clone(policy.Isolate.Devices)
	}
	for _, level := range policy.Power {
		names = append(names, level.Devices...)
	}
	return names
}

// policy returns the node's first policy. A node can have a record and no policy, and then the defaults time its waits.
func (f *Facts) policy() v1alpha1.FencePolicySpec {
	if len(f.Policies) == 0 {
		return WithDefaults(v1alpha1.FencePolicySpec{})
	}
	return f.Policies[0].Spec
}

// dryRun reports whether any of the node's policies is not enforced.
func (f *Facts) dryRun() bool {
	return slices.ContainsFunc(f.Policies, func(p *v1alpha1.FencePolicy) bool {
		return p.Spec.Mode != v1alpha1.ModeEnforce
	})
}
