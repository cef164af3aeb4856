package election

import (
	"context"

	"github.com/tenure/tenure/internal/lease/candidate"
	"github.com/tenure/tenure/internal/lease/deathproof"
)

// provesDeath is false under MigrateFrom, where a successor has to wait for the legacy lock in any case.
func (c Config) provesDeath() bool {
	return deathproof.Supported && !c.DisableProofOfDeath && c.MigrateFrom == ""
}

func (e *Elector) proofs() deathproof.Files {
	return deathproof.For(e.resolved.Namespace, e.resolved.Name)
}

// record keeps the version in the term's file. The file is made only before the work starts, since the work must be
// able to pass its lock on.
func (r *run) record(last candidate.TermVersion) {
	var err error
	switch {
	case r.held != nil:
		err = r.held.Record(last)
	case r.config.SkipRelease && !r.options.GoroutinesOnly:
		// What the work leaves running may outlive a crash too.
	case r.config.provesDeath() && r.term.Load() == nil:
		r.held, err = r.proofs().Hold(last)
	}
	if err != nil {
		r.report.noProof(err)
	}
}

func (r *run) dropRecord() {
	if r.held != nil {
		r.held.Drop()
		r.held = nil
	}
}

func (r *run) awaitDeath(term string) {
	if r.cancelAwait(); term == "" || !r.config.provesDeath() {
		return
	}
	var ctx context.Context
	ctx, r.cancelAwait = context.WithCancel(r.requests)
	r.proofs().Await(ctx, term, func(last candidate.TermVersion) { r.deliver(candidate.Died{TermVersion: last}) })
}
