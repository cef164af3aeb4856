package controller

import (
	"context"
	"errors"
	"fmt"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/events"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/tenure/tenure/api/v1alpha1"
	"github.com/tenure/tenure/election"
	"github.com/tenure/tenure/election/ctrlruntime"
	"github.com/tenure/tenure/internal/fencing/device"
	"github.com/tenure/tenure/internal/fencing/pause"
	"github.com/tenure/tenure/internal/kube"
)

// Options are the controller's flags.
type Options struct {
	// Election also names the controller's namespace.
	Election                                      election.Config
	WitnessNamespace, WatchdogNamespace, AgentDir string
	MaxUnhealthy                                  intstr.IntOrString
	DeviceCheckInterval                           time.Duration
	KeepRecords                                   int
	MetricsAddress, ProbeAddress, KdumpAddress    string
	// Image has the tenure binary, for devices whose agent runs in a Job.
	Image string
	// JobPriorityClass and JobAnyUser are for the pods of those Jobs.
	JobPriorityClass string
	JobAnyUser       bool
}

// Run returns when ctx ends.
func Run(ctx context.Context, restConfig *rest.Config, options Options) error {
	ctrllog.SetLogger(klog.FromContext(ctx))
	ctx, stop := context.WithCancel(ctx)
	defer stop()

	v := newView(options, &kube.Skipper{})
	// The monitor's probes must pass on a standby too, so it gets the configuration without the write gate.
	if err := v.connectMonitor(restConfig); err != nil {
		return err
	}
	if err := v.listenForKdump(ctx); err != nil {
		return err
	}
	managerOptions, err := managerOptionsFor(options)
	if err != nil {
		return err
	}
	managerConfig := withHealthChecks(restConfig)
	managerConfig.QPS = -1 // The server's own priorities apply, and a release has many pods to delete.
	managerConfig.Wrap(v.unreadable.Wrap)
	managerOptions.LeaderElectionConfig = rest.CopyConfig(restConfig)

	resolver := &device.Resolver{AgentDir: options.AgentDir, Owners: v.nodesWithUUID}
	metrics := newMetrics(ctrlmetrics.Registry, v)
	// Events are sent for as long as a term drains.
	recording, stopRecording := context.WithCancel(context.WithoutCancel(ctx))
	defer stopRecording()
	var recorder events.EventRecorder
	err = ctrlruntime.Run(ctx, managerConfig, managerOptions, options.Election, func(mgr manager.Manager) (err error) {
		// This function is called again for each term, while the view lasts as long as the process.
		if recorder == nil {
			if recorder, err = startRecorder(recording, mgr, &v.fencesFirst); err != nil {
				return err
			}
			v.unreadable.Notify = announceUnreadable(mgr.GetLogger(), recorder) // The caches have not started yet.
			checks := errors.Join(mgr.AddReadyzCheck("survey", v.checkReady), mgr.AddHealthzCheck("ping", healthz.Ping))
			if err := errors.Join(checks, v.watch(ctx, mgr)); err != nil {
				return err
			}
		}
		return errors.Join(addTerm(mgr, v, recorder, resolver, metrics), addEvacuationReconciler(mgr))
	})
	if meta.IsNoMatchError(err) {
		return fmt.Errorf("%w; install the resources first, with the chart or deploy/install.yaml", err)
	}
	return err
}

func newScheme() (*runtime.Scheme, error) {
	scheme := runtime.NewScheme()
	return scheme, errors.Join(
		corev1.AddToScheme(scheme), batchv1.AddToScheme(scheme), coordinationv1.AddToScheme(scheme),
		storagev1.AddToScheme(scheme), v1alpha1.AddToScheme(scheme),
	)
}

func managerOptionsFor(options Options) (manager.Options, error) {
	scheme, err := newScheme()
	own := map[string]cache.Config{options.Election.Namespace: {}}
	byObject := map[client.Object]cache.ByObject{
		&corev1.Node{}:      {Transform: slimNode},
		&corev1.Secret{}:    {Namespaces: own, Field: fields.OneTermNotEqualSelector("type", "helm.sh/release.v1")},
		&corev1.ConfigMap{}: {Namespaces: own, Field: fields.OneTermEqualSelector("metadata.name", pause.ConfigMap)},
	}
	return manager.Options{
		Scheme: scheme,
		Cache:  cache.Options{DefaultTransform: cache.TransformStripManagedFields(), ByObject: byObject},
		Metrics: metricsserver.Options{
			BindAddress: options.MetricsAddress,
		},
		HealthProbeBindAddress: options.ProbeAddress,
	}, err
}

// slimNode drops the lists that make up most of a Node and that nothing here reads.
func slimNode(object any) (any, error) {
	if node, ok := object.(*corev1.Node); ok {
		node.ManagedFields, node.Status.Images, node.Status.Capacity, node.Status.Allocatable = nil, nil, nil, nil
	}
	return object, nil
}
