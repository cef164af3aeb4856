// Package election runs work in one replica at a time, using a Kubernetes Lease.
//
// Each replica makes an [Elector] and calls [Elector.Run] with its work. The replica that wins the
// Lease runs the work for one [Term]. The others are standbys: they watch the Lease, and take it
// within milliseconds of a release, or one lease duration after its holder falls silent. After a crash, the
// restarted container or a standby on the same host can prove the holder dead, and frees the Lease at once.
//
// # Guarantees
//
// A term ends before the next can begin. The work's context is cancelled on a timer that no request
// can block, and a holder that steps down releases the Lease only after its work has returned.
// Losing a term is not fatal: Run competes again. Deleting the Lease frees nothing, and two
// processes under one identity yield one leader. Stock client-go candidates can share the Lease.
//
// # What a Lease cannot prevent
//
// A process that is paused can act once more after its last check, so storage that must never see
// two writers has to compare [Term.Token]. Tokens fall back when etcd is restored from a backup.
// A candidate that never saw a deleted Lease cannot know of its holder. Clocks need not agree, but
// may drift apart by only (LeaseDuration - RenewDeadline) / 5 in one LeaseDuration.
//
// # Rights
//
// An elector needs get, create and update on leases.coordination.k8s.io. With watch, it hands over in
// milliseconds instead of polling. With create on events, it records who became leader.
// [Config.Service] needs get on services, and get, create and update on endpointslices.discovery.k8s.io. With watch
// on those too, it puts a changed EndpointSlice right at once.
package election
