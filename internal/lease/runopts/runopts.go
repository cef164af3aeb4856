// Package runopts has the options that Tenure's own adapters and commands give to one run of an election. They travel
// in the run's context, so that they need not be part of the library's public surface.
package runopts

import "context"

// Options apply to one call of Run. The zero value is what users of the library get.
type Options struct {
	// GoroutinesOnly says that the work leaves only goroutines running, which die with the process. The election then
	// keeps its proof of death although it skips the release.
	GoroutinesOnly bool
	// Fitness, if set, says when this replica may lead.
	Fitness *Fitness
	// ServesLater keeps the Service from pointing at a new leader until its work calls [Serve].
	ServesLater bool
}

type (
	optionsKey struct{}
	serveKey   struct{}
)

// With returns a context to give to Run.
func With(ctx context.Context, options Options) context.Context {
	return context.WithValue(ctx, optionsKey{}, options)
}

// Take returns the context's options, and a context without them. An election that is nested in the work of another
// must not inherit them.
func Take(ctx context.Context) (context.Context, Options) {
	options, found := ctx.Value(optionsKey{}).(Options)
	if found {
		ctx = context.WithValue(ctx, optionsKey{}, nil)
	}
	return ctx, options
}

// WithServe puts the function that [Serve] calls in the context of a term's work.
func WithServe(ctx context.Context, serve func()) context.Context {
	return context.WithValue(ctx, serveKey{}, serve)
}

// Serve points the Service at this leader. It does not block, and does nothing in an election without a Service.
func Serve(ctx context.Context) {
	if serve, found := ctx.Value(serveKey{}).(func()); found {
		serve()
	}
}
