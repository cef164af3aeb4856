// Command oldclient is a candidate on a client-go that still has the Endpoints and ConfigMap locks.
// Its arguments are the lab's worker, which it runs while it leads, and a fleet's Spec.
package main

import (
	"context"
	"encoding/json"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"syscall"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

func main() {
	var spec struct {
		Kubeconfig, Namespace, Lease, Lock, Name, Ledger string
		Timings                                          struct{ LeaseDuration, RenewDeadline, RetryPeriod time.Duration }
	}
	check(json.Unmarshal([]byte(os.Args[2]), &spec))
	config, err := clientcmd.BuildConfigFromFlags("", spec.Kubeconfig)
	check(err)
	config.QPS, config.Burst = 50, 50 // The dual lock needs five requests for each renewal.
	lock, err := resourcelock.NewFromKubeconfig(spec.Lock, spec.Namespace, spec.Lease, resourcelock.ResourceLockConfig{Identity: spec.Name}, config, spec.Timings.RenewDeadline)
	check(err)

	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	leaderelection.RunOrDie(ctx, leaderelection.LeaderElectionConfig{
		Lock: lock, ReleaseOnCancel: true,
		LeaseDuration: spec.Timings.LeaseDuration, RenewDeadline: spec.Timings.RenewDeadline, RetryPeriod: spec.Timings.RetryPeriod,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStoppedLeading: func() {},
			OnStartedLeading: func(ctx context.Context) {
				runtime.LockOSThread() // The parent-death signal follows the thread.
				worker := exec.CommandContext(ctx, os.Args[1], spec.Ledger)
				worker.Env = []string{"TENURE_TOKEN=0", "TENURE_IDENTITY=" + spec.Name}
				worker.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
				log.Print(worker.Run())
			},
		},
	})
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
