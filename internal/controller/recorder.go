package controller

import (
	"context"

	eventsv1 "k8s.io/api/events/v1"
	typedeventsv1 "k8s.io/client-go/kubernetes/typed/events/v1"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/manager"
)

// startRecorder returns a recorder that sends Events until ctx ends. The manager of the oldest supported
// controller-runtime has none for this API.
func startRecorder(ctx context.Context, mgr manager.Manager, fencesFirst *precedence) (events.EventRecorder, error) {
	client, err := typedeventsv1.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return nil, err
	}
	broadcaster := events.NewBroadcaster(yieldingSink{&events.EventSinkImpl{Interface: client}, fencesFirst})
	context.AfterFunc(ctx, broadcaster.Shutdown)
	recorder := broadcaster.NewRecorder(mgr.GetScheme(), "tenure-controller")
	return recorder, broadcaster.StartRecordingToSinkWithContext(ctx)
}

// yieldingSink sends a new Event once the fences have taken their steps. The Event keeps the time at which it was recorded.
type yieldingSink struct {
	events.EventSink
	fencesFirst *precedence
}

func (s yieldingSink) Create(ctx context.Context, event *eventsv1.Event) (*eventsv1.Event, error) {
	s.fencesFirst.yield(ctx)
	return s.EventSink.Create(ctx, event)
}
