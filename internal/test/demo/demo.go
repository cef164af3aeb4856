// Package demo shows Tenure at work on the lab's control plane. It prints only what it measures.
package demo

import (
	"context"
	"io"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenure/tenure/internal/test/lab"
	"github.com/tenure/tenure/internal/test/lab/fleet"
	"github.com/tenure/tenure/internal/test/lab/installation"
	"github.com/tenure/tenure/internal/test/lab/lan"
)

// Run installs Tenure and plays every scene. The cluster needs the controller manager and the scheduler.
func Run(
	ctx context.Context, cluster *lab.Cluster, programs fleet.Programs, timings fleet.Timings, out io.Writer,
) error {
	in, err := installation.Start(ctx, cluster, programs.Tenure)
	if err != nil {
		return err
	}
	in.Datacenter.UseLAN(lan.Loopback()) // The demo is the same for root as for anyone else.
	if err := election(ctx, cluster, programs, timings, out); err != nil {
		return err
	}
	if err := evacuation(ctx, cluster, programs, timings, out); err != nil {
		return err
	}
	return fencing(ctx, in, out)
}

// dismiss stops a fleet and deletes its Lease, which a later scene would otherwise find abandoned.
func dismiss(ctx context.Context, cluster *lab.Cluster, f *fleet.Fleet) {
	f.Stop()
	// If this fails, the evacuation lists one more Lease, and still succeeds.
	_ = cluster.Client.CoordinationV1().Leases(f.Namespace).Delete(ctx, fleet.Lease, metav1.DeleteOptions{})
}
