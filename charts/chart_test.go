package charts_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenure/tenure/internal/fencing/fence"
	"github.com/tenure/tenure/internal/test/expect"
	"github.com/tenure/tenure/internal/test/lab"
	"github.com/tenure/tenure/internal/test/lab/labtest"
)

func TestMain(m *testing.M) { labtest.Main(m) }

const helm = "../bin/helm"

func read(t *testing.T, path string) string {
	t.Helper()
	return string(expect.Must(os.ReadFile(path))(t))
}

const pinnedImage = "tenure:0.1.0@sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

func TestEveryOptionRendersIntoWhatTheServerAccepts(t *testing.T) {
	labtest.NeedsPrograms(t, helm)
	cluster, ctx, rendered := labtest.Shared(t), t.Context(), filepath.Join(t.TempDir(), "all.yaml")
	agent, fromWindows := read(t, "../examples/agent/fence_relay"), filepath.Join(t.TempDir(), "agent")
	expect.Check(t, os.WriteFile(fromWindows, []byte("\ufeff"+strings.ReplaceAll(agent, "\n", "\r\n")), 0o600))
	manifest := expect.Must(
		exec.CommandContext(
			ctx, helm, "template", "tenure", "tenure", "-n", fence.ControllerNamespace, "-f",
			"testdata/everything.yaml", "--set-file", "controller.agents.fence_relay="+fromWindows,
		).Output(),
	)(t)
	expect.Check(t, os.WriteFile(rendered, manifest, 0o600))
	c := expect.Must(client.New(cluster.Admin, client.Options{}))(t)
	operators := map[string]*unstructured.Unstructured{}
	for _, object := range expect.Must(lab.ReadManifest(rendered))(t) {
		expect.Equal(t, "the team of "+object.GetKind()+" "+object.GetName(), object.GetLabels()["team"], "platform")
		if object.GroupVersionKind().Group == "monitoring.coreos.com" {
			operators[object.GetKind()] = object
		} else {
			expect.Check(t, c.Create(ctx, object, client.FieldValidation(metav1.FieldValidationStrict)))
		}
	}
	get := func(name string, into client.Object) {
		expect.Check(t, c.Get(ctx, client.ObjectKey{Namespace: fence.ControllerNamespace, Name: name}, into))
	}

	var controller appsv1.Deployment
	get("tenure-controller", &controller)
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: fence.ControllerNamespace, Name: "trial"},
		Spec:       controller.Spec.Template.Spec,
	}
	expect.Check(t, c.Create(ctx, pod, client.DryRunAll))
	container := pod.Spec.Containers[0]
	expect.Contains(
		t, strings.Join(container.Args, " "), "--kdump-bind-address=:7410", "--image="+pinnedImage,
		"--job-priority-class=system-cluster-critical", "--job-any-user",
	)
	expect.Equal(
		t, "the kdump port", container.Ports[2],
		corev1.ContainerPort{Name: "kdump", Protocol: corev1.ProtocolUDP, ContainerPort: 7410, HostPort: 7410},
	)
	expect.Equal(t, "the identity's label", controller.Spec.Template.Labels["azure.workload.identity/use"], "true")

	expect.Equal(t, "the replicas still keep apart", pod.Spec.Affinity.PodAntiAffinity != nil, true)

	var witness appsv1.DaemonSet
	expect.Check(t, c.Get(ctx, client.ObjectKey{Namespace: fence.WitnessNamespace, Name: "tenure-witness"}, &witness))
	expectPodOptions(t, controller.Spec.Template, "true", "bmc-network")
	expectPodOptions(t, witness.Spec.Template, "false", "virtual")
	expect.Equal(
		t, "the DNS policies, without and with the host's network",
		[]corev1.DNSPolicy{pod.Spec.DNSPolicy, witness.Spec.Template.Spec.DNSPolicy},
		[]corev1.DNSPolicy{corev1.DNSClusterFirst, corev1.DNSClusterFirstWithHostNet},
	)

	expect.Contains(
		t,
		strings.Join(witness.Spec.Template.Spec.Containers[0].Args, " "),
		"--peer-bind-address=[$(POD_IP)]:7500",
	)
	var network networkingv1.NetworkPolicy
	expect.Check(t, c.Get(ctx, client.ObjectKeyFromObject(&witness), &network))
	ingress := network.Spec.Ingress[0]
	expect.Equal(t, "who may reach a witness, and where",
		[]any{ingress.From[0].PodSelector, *ingress.Ports[0].Protocol, ingress.Ports[0].Port.IntValue()},
		[]any{witness.Spec.Selector, corev1.ProtocolUDP, 7500})

	expect.Contains(t, strings.Join(container.Args, " "), "--watchdog-namespace=dogs")
	expectOnlyTheFeederIsPrivileged(t, c, witness.Spec.Template.Spec)

	var agents, dashboard corev1.ConfigMap
	get("tenure-agents", &agents)
	expect.Equal(t, "the agent", agents.Data["fence_relay"], agent)
	get("tenure-dashboard", &dashboard)
	expect.Equal(
		t, "the dashboard", []string{dashboard.Data["tenure.json"], dashboard.Labels["grafana_dashboard"]},
		[]string{read(t, "tenure/monitoring/dashboard.json"), "1"},
	)

	var service corev1.Service
	get("tenure-controller", &service)
	selected, _, _ := unstructured.NestedStringMap(
		operators["ServiceMonitor"].Object, "spec", "selector", "matchLabels",
	)
	delete(service.Labels, "team") // A selector has no common labels.
	expect.Equal(t, "what the monitor selects", selected, service.Labels)
	expect.Equal(
		t, "the rules",
		operators["PrometheusRule"].Object["spec"].(map[string]any)["groups"].([]any)[0].(map[string]any)["name"],
		"tenure",
	)
	expect.Equal(t, "their label", operators["PrometheusRule"].GetLabels()["release"], "prometheus")
}

// expectPodOptions checks what testdata/everything.yaml asks of every pod.
func expectPodOptions(t *testing.T, pod corev1.PodTemplateSpec, scrape, nodeLabel string) {
	t.Helper()
	terms := pod.Spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms
	expect.Equal(t, "the affinity", terms[0].MatchExpressions[0].Key, nodeLabel)
	expect.Equal(t, "the annotation", pod.Annotations["example.com/scrape"], scrape)
	expect.Equal(t, "the common label", pod.Labels["team"], "platform")
	expect.Equal(t, "the priority class", pod.Spec.PriorityClassName, "system-cluster-critical")
	expect.Equal(t, "the image", pod.Spec.Containers[0].Image, pinnedImage)
	expect.Equal(t, "the user", pod.Spec.SecurityContext.RunAsUser, nil)
	expect.Equal(t, "root is refused", *pod.Spec.SecurityContext.RunAsNonRoot, true)
}

func expectOnlyTheFeederIsPrivileged(t *testing.T, c client.Client, witness corev1.PodSpec) {
	t.Helper()
	var feeders appsv1.DaemonSet
	expect.Check(t, c.Get(t.Context(), client.ObjectKey{Namespace: "dogs", Name: "tenure-watchdog"}, &feeders))
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "dogs", Name: "trial"},
		Spec:       feeders.Spec.Template.Spec,
	}
	expect.Check(t, c.Create(t.Context(), pod, client.DryRunAll))
	feeder := pod.Spec.Containers[0]
	expect.Contains(
		t,
		strings.Join(feeder.Args, " "),
		"--peer-bind-address=[$(HOST_IP)]:7501",
		"--device=/dev/watchdog1",
	)
	expect.Equal(t, "the feeder is privileged", *feeder.SecurityContext.Privileged, true)
	expect.Equal(t, "the witness is privileged", witness.Containers[0].SecurityContext.Privileged, nil)
}

func TestEveryAlertHasItsRunbookEntry(t *testing.T) {
	rules := read(t, "tenure/monitoring/alerts.yaml")
	alerts := regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(rules, -1)
	expect.Equal(t, "there are alerts", len(alerts) > 0, true)
	for _, alert := range alerts {
		expect.Contains(t, read(t, "../docs/metrics.md"), "\n### "+alert[1]+"\n")
		expect.Contains(t, rules, "docs/metrics.md#"+strings.ToLower(alert[1])+"\n")
	}
}
