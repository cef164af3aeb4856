package placement

import (
	"context"
	"sync"

	"golang.org/x/sync/errgroup"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/pager"
)

// mostSingleReads is how many pods are read one by one before a list of all is cheaper.
const mostSingleReads = 100

// ReadNodes adds every node.
func (m *Map) ReadNodes(ctx context.Context, client metadata.Interface) error {
	nodes, err := client.Resource(corev1.SchemeGroupVersion.WithResource("nodes")).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for _, node := range nodes.Items {
		m.addNode(node.Name, node.Labels)
	}
	return nil
}

// ReadHolders adds the pods that hold these Leases, which are all in the namespace unless that is empty.
// After an error, it has still added those that it could read.
func (m *Map) ReadHolders(ctx context.Context, client kubernetes.Interface, namespace string, leases []*coordinationv1.Lease) error {
	wanted := map[types.NamespacedName]bool{}
	for _, lease := range leases {
		if host := hostOf(lease); len(validation.IsDNS1123Subdomain(host)) == 0 {
			wanted[types.NamespacedName{Namespace: lease.Namespace, Name: host}] = true
		}
	}
	if len(wanted) <= mostSingleReads {
		// A role may grant list and not get.
		err := m.getPods(ctx, client, wanted)
		if !apierrors.IsForbidden(err) || m.ReadPods(ctx, client, namespace, wanted) != nil {
			return err
		}
		return nil
	}
	return m.ReadPods(ctx, client, namespace, wanted)
}

func (m *Map) getPods(ctx context.Context, client kubernetes.Interface, wanted map[types.NamespacedName]bool) error {
	var mu sync.Mutex
	var reads errgroup.Group
	reads.SetLimit(16)
	for key := range wanted {
		reads.Go(func() error {
			pod, err := client.CoreV1().Pods(key.Namespace).Get(ctx, key.Name, metav1.GetOptions{})
			if apierrors.IsNotFound(err) {
				return nil
			}
			if err == nil {
				mu.Lock()
				defer mu.Unlock()
				m.addPod(pod)
			}
			return err
		})
	}
	return reads.Wait()
}

// ReadPods adds the wanted pods of the namespace, or all if wanted is nil.
func (m *Map) ReadPods(ctx context.Context, client kubernetes.Interface, namespace string, wanted map[types.NamespacedName]bool) error {
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return client.CoreV1().Pods(namespace).List(ctx, options)
	})
	return pages.EachListItem(ctx, metav1.ListOptions{}, func(item runtime.Object) error {
		if pod, ok := item.(*corev1.Pod); ok && (wanted == nil || wanted[types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}]) {
			m.addPod(pod)
		}
		return nil
	})
}

// addPod keeps only what places a pod, and tells its siblings.
func (m *Map) addPod(pod *corev1.Pod) {
	if m.Pods == nil {
		m.Pods = map[types.NamespacedName]*corev1.Pod{}
	}
	m.Pods[types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}] = &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: pod.Namespace, Name: pod.Name, Labels: pod.Labels,
			OwnerReferences: pod.OwnerReferences, DeletionTimestamp: pod.DeletionTimestamp,
		},
		Spec:   corev1.PodSpec{NodeName: pod.Spec.NodeName, ServiceAccountName: pod.Spec.ServiceAccountName},
		Status: corev1.PodStatus{Phase: pod.Status.Phase},
	}
}
