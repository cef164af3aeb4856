package fakenodes

import (
	"context"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/ptr"
)

// kubelet is the kubelet of one boot. It reports enough that Kubernetes will not detach a volume from under a pod.
// Whatever fails is tried again at the next sync.
type kubelet struct {
	*Machine
	client kubernetes.Interface
	bootID string
	// running has the function that stops each pod, by the pod's UID.
	running map[string]func()
}

func (k *kubelet) run(ctx context.Context) {
	defer func() {
		for _, stop := range k.running {
			stop()
		}
	}()
	for ctx.Err() == nil {
		if node, err := k.datacenter.nodes.Get(k.Name); err == nil && k.reachesAPI() && !k.kubeletCutOff.Load() {
			k.sync(ctx, node)
		}
		select {
		case <-ctx.Done():
		case <-k.news:
		case <-time.After(time.Second):
		}
	}
}

func (k *kubelet) sync(ctx context.Context, node *corev1.Node) {
	bound, _ := k.datacenter.pods.ByIndex(byNode, k.Name) // The index exists.
	wanted := map[string]*corev1.Pod{}
	var inUse []corev1.UniqueVolumeName
	for _, object := range bound {
		if pod := object.(*corev1.Pod); pod.DeletionTimestamp == nil && pod.Status.Phase != corev1.PodSucceeded &&
			pod.Status.Phase != corev1.PodFailed {
			wanted[string(pod.UID)] = pod
			for _, volume := range volumesOf(pod) {
				inUse = append(inUse, uniqueName(volume))
			}
		}
	}
	for uid, stop := range k.running {
		if wanted[uid] == nil {
			stop()
			delete(k.running, uid)
		}
	}
	for _, object := range bound {
		if pod := object.(*corev1.Pod); ptr.Deref(pod.DeletionGracePeriodSeconds, 0) > 0 {
			_ = k.client.CoreV1().Pods(pod.Namespace).Delete(
				ctx,
				pod.Name,
				metav1.DeleteOptions{
					GracePeriodSeconds: ptr.To[int64](0),
					Preconditions:      metav1.NewUIDPreconditions(string(pod.UID)),
				},
			)
		}
	}

	slices.Sort(inUse)
	if node.Status.NodeInfo.BootID != k.bootID || !slices.Equal(node.Status.VolumesInUse, inUse) ||
		!slices.EqualFunc(
			node.Status.Conditions, k.conditions(),
			func(a, b corev1.NodeCondition) bool { return a.Type == b.Type && a.Status == b.Status },
		) {
		k.report(ctx, node.DeepCopy(), inUse)
		return
	}
	for _, pod := range wanted {
		if !slices.ContainsFunc(volumesOf(pod), func(volume string) bool {
			return !slices.ContainsFunc(
				node.Status.VolumesAttached,
				func(attached corev1.AttachedVolume) bool { return attached.Name == uniqueName(volume) },
			)
		}) {
			k.start(ctx, pod)
		}
	}
}

func (k *kubelet) conditions() []corev1.NodeCondition {
	now := metav1.Now()
	conditions := []corev1.NodeCondition{
		{Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastHeartbeatTime: now, LastTransitionTime: now},
	}
	if k.deadlocked.Load() {
		conditions = append(conditions, corev1.NodeCondition{Type: Deadlock, Status: corev1.ConditionTrue})
	}
	return conditions
}

func (k *kubelet) report(ctx context.Context, node *corev1.Node, inUse []corev1.UniqueVolumeName) {
	node.Status.NodeInfo.BootID, node.Status.NodeInfo.SystemUUID, node.Status.VolumesInUse = k.bootID, k.UUID, inUse
	node.Status.Conditions = k.conditions()
	if k.Host != nil {
		node.Status.Addresses = []corev1.NodeAddress{
			{Type: corev1.NodeInternalIP, Address: k.Host.Kubelet.Addr().String()},
		}
		node.Status.DaemonEndpoints.KubeletEndpoint.Port = int32(k.Host.Kubelet.Port())
	}
	node.Status.Capacity = corev1.ResourceList{
		corev1.ResourceCPU: resource.MustParse(
			"16",
		),
		corev1.ResourceMemory: resource.MustParse("64Gi"),
		corev1.ResourcePods:   resource.MustParse("250"),
	}
	node.Status.Allocatable = node.Status.Capacity
	_, _ = k.client.CoreV1().Nodes().UpdateStatus(ctx, node, metav1.UpdateOptions{})
}

// launch runs the task until stop is called, which waits for it.
func launch(ctx context.Context, task func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() { task(ctx) })
	return func() {
		cancel()
		running.Wait()
	}
}

// write stands in for a pod's work on its disks.
func (k *kubelet) write(ctx context.Context, pod *corev1.Pod) (stop func()) {
	return k.Port.carry(func() func() {
		return launch(ctx, func(ctx context.Context) {
			var writers sync.WaitGroup
			for _, volume := range volumesOf(pod) {
				// If this fails, the test finds the disk empty.
				writers.Go(func() { _ = k.datacenter.Disk(volume).Work(ctx, k.Name, 0) })
			}
			writers.Wait()
		})
	})
}

func (k *kubelet) start(ctx context.Context, pod *corev1.Pod) {
	uid := string(pod.UID)
	if _, runs := k.datacenter.image(pod.Spec.Containers[0].Image); runs {
		if k.running[uid] == nil {
			k.running[uid] = launch(ctx, func(ctx context.Context) { k.runToCompletion(ctx, pod) })
		}
		return
	}
	if k.running[uid] == nil {
		k.running[uid] = k.write(ctx, pod)
	}
	if slices.ContainsFunc(
		pod.Status.Conditions,
		func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue },
	) {
		return
	}
	pod, now := pod.DeepCopy(), metav1.Now()
	pod.Status.Phase, pod.Status.StartTime, pod.Status.ContainerStatuses = corev1.PodRunning, &now, nil
	pod.Status.Conditions = []corev1.PodCondition{
		{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: now},
	}
	for _, container := range pod.Spec.Containers {
		pod.Status.ContainerStatuses = append(pod.Status.ContainerStatuses, corev1.ContainerStatus{
			Name:  container.Name,
			Image: container.Image,
			Ready: true,
			State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: now}},
		})
	}
	_, _ = k.client.CoreV1().Pods(pod.Namespace).UpdateStatus(ctx, pod, metav1.UpdateOptions{})
}

func volumesOf(pod *corev1.Pod) (volumes []string) {
	for _, volume := range pod.Spec.Volumes {
		if claim := volume.PersistentVolumeClaim; claim != nil {
			volumes = append(volumes, volumeFor(pod.Namespace, claim.ClaimName))
		}
	}
	return volumes
}
