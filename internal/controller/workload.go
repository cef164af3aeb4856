package controller

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenure/tenure/api/v1alpha1"
	"github.com/tenure/tenure/internal/clock"
	"github.com/tenure/tenure/internal/fencing/fence"
	"github.com/tenure/tenure/internal/fencing/workload"
)

// readAheadTimeout is how long a record's admission waits for a read of its workload.
const readAheadTimeout = time.Second

// rememberedWorkload spares a fence that waits from listing its pods at every step. Pods are not watched, because those
// of a whole cluster would take most of the controller's memory.
type rememberedWorkload struct {
	workload *fence.Workload
	expires  time.Time
}

// get returns the workload for a step, or nil, and the time until it expires. With fresh facts, it has just been read.
func (w rememberedWorkload) get(
	record *v1alpha1.NodeFence, facts fence.Facts, now time.Time,
) (*fence.Workload, time.Duration) {
	left := w.expires.Sub(now)
	if !fence.NeedsWorkload(record.Status.Phase, facts) || left <= 0 && !facts.Fresh {
		return nil, 0
	}
	return w.workload, max(left, 0)
}

// readWorkload leaves nothing of an earlier read behind, which a step on fresh facts would take for a new one.
func (t *term) readWorkload(
	ctx context.Context, record *v1alpha1.NodeFence, node *corev1.Node, policies []*v1alpha1.FencePolicy,
	into *rememberedWorkload,
) error {
	*into = rememberedWorkload{}
	var needed bool
	t.view.locked(func(clock.Instant) { needed = fence.NeedsWorkload(record.Status.Phase, t.facts(node.Name, nil)) })
	if !needed {
		return nil
	}
	if record.Status.Phase != "" {
		return t.readAndRemember(ctx, record, node, policies, into)
	}
	// The admission does not need the workload, and must not wait for it, because no status or metric shows a record
	// until then. The next step reads again, and reports a failure.
	ctx, cancel := context.WithTimeout(ctx, readAheadTimeout)
	defer cancel()
	_ = t.readAndRemember(ctx, record, node, policies, into)
	return nil
}

func (t *term) readAndRemember(
	ctx context.Context, record *v1alpha1.NodeFence, node *corev1.Node, policies []*v1alpha1.FencePolicy,
	into *rememberedWorkload,
) error {
	read, err := workload.Read(liveSource{ctx, t}, node, &record.Status, policies)
	if read == nil {
		return err
	}
	if err != nil {
		t.failures.log(ctx, "volumes", err)
	}
	now := t.view.wallClock()
	*into = rememberedWorkload{read, now.Add(workload.Lifetime(&record.Status, now))}
	return nil
}

// liveSource is a [workload.Source] that asks the API server.
type liveSource struct {
	ctx context.Context
	*term
}

func (s liveSource) Pods(node string) ([]corev1.Pod, error) {
	var pods corev1.PodList
	err := s.live.List(s.ctx, &pods, client.MatchingFields{"spec.nodeName": node})
	return pods.Items, err
}

func (s liveSource) Attachments() ([]storagev1.VolumeAttachment, error) {
	var attachments storagev1.VolumeAttachmentList
	err := s.live.List(s.ctx, &attachments)
	return attachments.Items, err
}

func (s liveSource) Claim(namespace, name string) (*corev1.PersistentVolumeClaim, error) {
	var claim corev1.PersistentVolumeClaim
	return &claim, s.getIfExists(s.ctx, namespace, name, &claim)
}

func (s liveSource) Volume(name string) (*corev1.PersistentVolume, error) {
	var volume corev1.PersistentVolume
	return &volume, s.getIfExists(s.ctx, "", name, &volume)
}
