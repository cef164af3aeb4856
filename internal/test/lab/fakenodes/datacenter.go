// Package fakenodes simulates machines for the lab's real control plane: their power, their kubelets and
// witnesses, and shared disks that show whether two of them ever wrote at once.
package fakenodes

import (
	"context"
	"errors"
	"sync"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	listers "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/tenure/tenure/internal/test/lab"
	"github.com/tenure/tenure/internal/test/lab/lan"
	"github.com/tenure/tenure/internal/test/lab/ledger"
)

const byNode = "node"

// Datacenter holds the simulated machines and their disks. It is safe for concurrent use. It needs a cluster with the
// controller manager and the scheduler, and stops with that cluster.
type Datacenter struct {
	cluster *lab.Cluster
	ctx     context.Context
	// One watch serves all kubelets. Each kubelet looks at it only while that kubelet can reach the API server.
	pods  cache.Indexer
	nodes listers.NodeLister

	machines, images sync.Map
	disks            string

	lan func() (lan.LAN, error)
}

// Start makes an empty datacenter.
func Start(ctx context.Context, cluster *lab.Cluster) (*Datacenter, error) {
	life, stop := context.WithCancel(logr.NewContext(context.WithoutCancel(ctx), logr.Discard()))
	factory := informers.NewSharedInformerFactory(cluster.Client, 0)
	pods, nodes := factory.Core().V1().Pods().Informer(), factory.Core().V1().Nodes()
	dc := &Datacenter{
		cluster: cluster,
		ctx:     life,
		pods:    pods.GetIndexer(),
		nodes:   nodes.Lister(),
		disks:   cluster.NewFile("disk"),
	}
	dc.lan = sync.OnceValues(dc.defaultLAN)
	cluster.OnStop(func() {
		stop()
		factory.Shutdown()
	})

	err := pods.AddIndexers(
		cache.Indexers{
			byNode: func(pod any) ([]string, error) { return []string{pod.(*corev1.Pod).Spec.NodeName}, nil },
		},
	)
	for _, informer := range []cache.SharedIndexInformer{pods, nodes.Informer(), factory.Storage().V1().VolumeAttachments().Informer()} {
		_, handlerErr := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
			AddFunc: dc.changed, DeleteFunc: dc.changed, UpdateFunc: func(_, object any) { dc.changed(object) },
		})
		err = errors.Join(err, handlerErr)
	}
	factory.Start(life.Done())
	factory.WaitForCacheSync(ctx.Done())
	return dc, err
}

func (dc *Datacenter) changed(object any) {
	var node string
	switch object := object.(type) {
	case *corev1.Pod:
		node = object.Spec.NodeName
	case *corev1.Node:
		node = object.Name
	case *storagev1.VolumeAttachment:
		// This is all that a CSI driver's attacher has to do. It lets a disk be attached twice, as a SAN does.
		if !object.Status.Attached {
			_, _ = dc.cluster.Client.StorageV1().VolumeAttachments().Patch(dc.ctx, object.Name, types.MergePatchType,
				[]byte(`{"status":{"attached":true}}`), metav1.PatchOptions{}, "status") // It may be gone.
		}
	}
	if m, known := dc.machines.Load(node); known {
		select {
		case m.(*Machine).news <- struct{}{}:
		default:
		}
	}
}

// Disk is the ledger of a volume. Each machine writes to it, under its own name, while it runs a pod that mounts it.
func (dc *Datacenter) Disk(volume string) ledger.Ledger {
	return ledger.Ledger(dc.disks + "-" + volume)
}
