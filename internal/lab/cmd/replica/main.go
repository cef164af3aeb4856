// Command replica is one candidate of a fleet, with Tenure or client-go as its elector.
package main

import (
	"context"
	"encoding/json"
	"log"
	"os"
	"os/signal"
	"syscall"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/tenure/tenure/election"
	"github.com/tenure/tenure/internal/lab/fleet"
	"github.com/tenure/tenure/internal/lab/rival"
)

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	var spec fleet.Spec
	if err := json.Unmarshal([]byte(os.Args[len(os.Args)-1]), &spec); err != nil {
		return err
	}
	config, err := clientcmd.BuildConfigFromFlags("", spec.Kubeconfig)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()

	if spec.Kind == fleet.ClientGo {
		return rival.Run(ctx, config, spec, func(ctx context.Context) {
			if err := spec.Ledger.Work(ctx, spec.Name, 0); err != nil {
				log.Fatal(err)
			}
		})
	}
	elector, err := election.New(config, election.Config{
		Namespace: spec.Namespace, Name: fleet.Lease, Identity: spec.Name,
		Labels:        map[string]string{corev1.LabelTopologyZone: spec.Zone},
		LeaseDuration: spec.Timings.LeaseDuration, RenewDeadline: spec.Timings.RenewDeadline, RetryPeriod: spec.Timings.RetryPeriod,
	})
	if err != nil {
		return err
	}
	return elector.Run(ctx, func(ctx context.Context, term *election.Term) error {
		return spec.Ledger.Work(ctx, spec.Name, term.Token())
	})
}
