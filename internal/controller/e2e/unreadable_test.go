package e2e_test

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/yaml"

	"github.com/tenure/tenure/api/v1alpha1"
	"github.com/tenure/tenure/internal/fencing/fence"
	"github.com/tenure/tenure/internal/kube"
	"github.com/tenure/tenure/internal/lease/leaseclient"
	"github.com/tenure/tenure/internal/test/expect"
	"github.com/tenure/tenure/internal/test/lab/fleet"
	"github.com/tenure/tenure/internal/test/lab/labtest"
)

// store reaches the resources without their Go types.
type store struct {
	t      *testing.T
	client dynamic.Interface
}

func (s store) of(plural string) dynamic.ResourceInterface {
	return s.client.Resource(v1alpha1.GroupVersion.WithResource(plural))
}

// create and patch try until they succeed, since a changed schema takes a moment to come into force.
func (s store) create(plural, text string) {
	s.t.Helper()
	object := &unstructured.Unstructured{}
	expect.Check(s.t, yaml.Unmarshal([]byte("apiVersion: tenure.dev/v1alpha1\n"+text), object))
	labtest.Eventually(s.t, "this is stored: "+text, func() bool {
		_, err := s.of(plural).Create(s.t.Context(), object, metav1.CreateOptions{})
		return err == nil
	})
}

func (s store) patch(plural, name, patch string, subresource ...string) {
	s.t.Helper()
	labtest.Eventually(s.t, "this is stored: "+patch, func() bool {
		_, err := s.of(plural).
			Patch(
				s.t.Context(),
				name,
				types.MergePatchType,
				[]byte(patch),
				metav1.PatchOptions{},
				subresource...)
		return err == nil
	})
}

// loosen takes the checks of values out of the schemas, and so stands in for an older release's.
func (s store) loosen() (restore func()) {
	crds := s.client.Resource(
		schema.GroupVersionResource{
			Group:    "apiextensions.k8s.io",
			Version:  "v1",
			Resource: "customresourcedefinitions",
		},
	)
	var strip func(any)
	strip = func(node any) {
		switch node := node.(type) {
		case []any:
			for _, item := range node {
				strip(item)
			}
		case map[string]any:
			for key, value := range node {
				if _, isText := value.(string); key == "pattern" && isText || key == "x-kubernetes-validations" {
					delete(node, key)
				}
				strip(value)
			}
		}
	}
	strict := expect.Must(crds.List(s.t.Context(), metav1.ListOptions{}))(s.t)
	apply := func(change func(any)) {
		for _, crd := range strict.DeepCopy().Items {
			change(crd.Object["spec"])
			patch := expect.Must(
				(&unstructured.Unstructured{Object: map[string]any{"spec": crd.Object["spec"]}}).MarshalJSON(),
			)(s.t)
			expect.Must(
				crds.Patch(s.t.Context(), crd.GetName(), types.MergePatchType, patch, metav1.PatchOptions{}),
			)(s.t)
		}
	}
	apply(strip)
	return func() { apply(func(any) {}) }
}

func TestStoredObjectsThatCannotBeReadAreNamedAndSkipped(t *testing.T) {
	r := private(t)
	r.Seen = expect.Must(kube.New(r.Admin))(t).Tenure // The rig's own cache would fail on these objects.
	stored := store{t, dynamic.NewForConfigOrDie(r.Admin)}
	restoreSchemas := stored.loosen()
	flags := append(fleet.Steady().Flags(), "--max-unhealthy=100%")
	first := expect.Must(r.StartController(t.Context(), nil, flags...))(t)
	s := sceneIn(t, r, 3, quickMachine())
	s.start()

	// A second policy over the same nodes protects none of them, for as long as it is in force.
	rival := &v1alpha1.FencePolicy{ObjectMeta: metav1.ObjectMeta{Name: "rival"}, Spec: s.Policy.Spec}
	expect.Check(t, r.Tenure.Create(t.Context(), rival))
	s.awaitUnprotected(s.victim, "rival")
	stored.patch("fencepolicies", "rival", `{"spec":{"maxUnhealthy":9999999999}}`)
	expect.Check(t, s.AwaitProtection(labtest.Context(t)))

	bystander := s.Machines[2]
	evacuation := "node-" + bystander.Name
	stored.create(
		"evacuations",
		fmt.Sprintf(
			"kind: Evacuation\nmetadata: {name: %s}\nspec: {nodes: [%s], until: 2030-01-01t12:00:00z}", evacuation,
			bystander.Name,
		),
	)
	stored.create("fencedevices", "kind: FenceDevice\nmetadata: {name: old-bmc}\nspec: {agent: redfish}")
	badCondition := `{"status":{"conditions":[{"type":"Old","status":"True","reason":"Old","message":"","lastTransitionTime":"2030-01-01t12:00:00z"}]}}`
	stored.patch("fencedevices", "old-bmc", badCondition, "status")
	stored.create(
		"nodefences",
		fmt.Sprintf(
			"kind: NodeFence\nmetadata: {name: old-fence}\nspec: {nodeName: %s, nodeUID: gone, bootID: gone}",
			bystander.Name,
		),
	)
	labtest.Eventually(t, "the record is closed", func() bool {
		records := expect.Must(s.Records(t.Context()))(t)
		return slices.ContainsFunc(
			records, func(r *v1alpha1.NodeFence) bool { return r.Name == "old-fence" && fence.Closed(r) },
		)
	})
	stored.patch("nodefences", "old-fence", badCondition, "status")
	restoreSchemas()
	names := []string{"rival", evacuation, "old-bmc", "old-fence"}
	for _, name := range names {
		s.awaitEvent(name, "Unreadable")
	}
	// These are the marks of the fence that the unreadable record may be about.
	s.patchNode(bystander, `{"spec":{"taints":[{"key":"tenure.dev/fencing","effect":"NoSchedule"}]}}`)

	first.Signal(syscall.SIGTERM)
	expect.Must(first.Wait(labtest.Context(t)))(t)
	second := expect.Must(r.StartController(t.Context(), nil, flags...))(t)
	s.victim.Hang()
	s.awaitMove()
	for _, name := range names {
		expect.Equal(t, "mentions of "+name+" in the log", strings.Count(second.Output(), "name="+name+" cause="), 1)
	}
	expect.Equal(t, "the taint of the unreadable record's node is kept", fence.MarksOf(s.node(bystander)).Tainted, true)

	s.tenure(
		3, "status", "Could not see the Evacuation "+evacuation, "the FencePolicy rival", "the NodeFence old-fence",
		"Fencing: ",
	)
	s.tenure(
		4, "doctor", "error: Evacuation "+evacuation, "error: FenceDevice old-bmc", "error: FencePolicy rival",
		"error: NodeFence old-fence", "2030-01-01t12:00:00z", "9999999999", "(UnreadableObject)",
		"kubectl edit fencepolicy rival",
	)
	s.tenure(1, "fence check", "warning: the FencePolicy rival", "warning: the FenceDevice old-bmc", s.Policy.Name)
	s.tenure(3, "fence history", "warning: the NodeFence old-fence", s.victim.Name)
	s.tenure(1, "before-uninstall", "old-fence cannot be read")

	// The unreadable Evacuation keeps neither the command nor the API server from evacuating the same node.
	s.tenure(0, "evacuate --yes --node "+bystander.Name, "warning: the Evacuation "+evacuation, "is in force until")
	now := metav1.NewMicroTime(time.Now())
	_, err := r.Client.CoordinationV1().Leases(metav1.NamespaceDefault).Create(t.Context(), &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Name: "primary"},
		Spec: coordinationv1.LeaseSpec{
			HolderIdentity: ptr.To(bystander.Name + "_1"),
			AcquireTime:    &now,
			RenewTime:      &now,
		},
	}, metav1.CreateOptions{})
	expect.Equal(t, "a leader inside is refused", leaseclient.IsEvacuated(err), true)
	s.tenure(0, "evacuate --end --node "+bystander.Name, "has ended")
	expect.Equal(
		t, "evacuations left",
		len(expect.Must(stored.of("evacuations").List(t.Context(), metav1.ListOptions{}))(t).Items), 0,
	)

	// Under today's schemas, each can still be corrected or deleted, and the controller takes it up again.
	expect.Check(t, stored.of("fencedevices").Delete(t.Context(), "old-bmc", metav1.DeleteOptions{}))
	stored.patch("nodefences", "old-fence", `{"status":{"conditions":null}}`, "status")
	labtest.Eventually(
		t, "the stray taint is removed", func() bool { return !fence.MarksOf(s.node(bystander)).Tainted },
	)
	stored.patch("fencepolicies", "rival", `{"spec":{"maxUnhealthy":1}}`)
	s.awaitUnprotected(s.Machines[1], "rival")
	s.tenure(0, "status")
}
