package fence_test

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/tenure/tenure/api/v1alpha1"
	"github.com/tenure/tenure/internal/fencing/fence"
	"github.com/tenure/tenure/internal/fencing/watchdog"
	"github.com/tenure/tenure/internal/test/expect"
)

// event is one line of a command's input. In a phrase, NODE and OUTLET give the subject, and each * is an argument.
type event struct {
	*world
	n    *node
	o    *outlet
	args []string
}

var phrases = map[string]func(e event){
	// The configuration.
	"policy *":                     func(e event) { e.amendPolicy(e.args[0]) },
	"NODE leaves the cluster":      func(e event) { e.deleteNode(e.n) },
	"NODE has no policy":           func(e event) { delete(e.n.Labels, "workers") },
	"NODE has two policies":        event.addOwnPolicy,
	"NODE has a policy of its own": func(e event) { e.addOwnPolicy(); delete(e.n.Labels, "workers") },
	"NODE shares its outlets":      func(e event) { e.n.sharesOutlets = true },

	// The machines.
	"NODE dies":                            func(e event) { e.n.running = false },
	"NODE is cut off":                      func(e event) { e.n.cutOff = true },
	"NODE returns":                         func(e event) { e.n.running, e.n.cutOff, e.n.unreachable = true, false, false; e.renew(e.n) },
	"NODE renews once":                     func(e event) { e.renew(e.n) },
	"NODE reboots":                         func(e event) { e.boot(e.n) },
	"NODE boots in *":                      func(e event) { e.n.bootTime = e.duration() },
	"NODE never boots":                     func(e event) { e.n.neverBoots = true },
	"NODE sends a kdump notice":            event.sendKdumpNotice,
	"NODE has no witness":                  func(e event) { e.n.witness = heart{stopped: true} },
	"NODE has no kubelet Lease":            func(e event) { e.n.kubelet = heart{stopped: true} },
	"NODE's kubelet stops":                 func(e event) { e.n.kubelet.stopped = true },
	"NODE's kubelet starts":                func(e event) { e.n.kubelet.stopped = false },
	"NODE's kubelet renews every *":        func(e event) { e.n.kubelet.every = e.duration() },
	"NODE's kubelet reports the boot ID *": event.reportBootID,
	"NODE's witness stops":                 func(e event) { e.n.witness.stopped = true },

	// The peers.
	"the witnesses have peers":                    func(e event) { e.startPeers(0) },
	"the witnesses have peers in a large cluster": event.startLargeCluster,
	"NODE freezes":                                func(e event) { e.n.running, e.n.unreachable = false, true },
	"NODE is unplugged":                           func(e event) { e.n.cutOff, e.n.unreachable = true, true },
	"NODE's peers cannot reach it":                func(e event) { e.n.unreachable = true },
	"NODE's peers can reach it":                   func(e event) { e.n.unreachable = false },
	"ask what NODE's peers show":                  event.sayPeers,

	// The watchdogs.
	"NODE's watchdog is missing":            func(e event) { e.n.feeder.problem = "the node has no watchdog device" },
	"NODE's watchdog is not armed":          func(e event) { e.n.feeder.disarmed = true },
	"NODE's watchdog resets nothing":        func(e event) { e.n.feeder.dud = true },
	"NODE's feeder is deaf to tests":        func(e event) { e.n.feeder.ignoresTests = true },
	"NODE's feeder is not believed":         func(e event) { e.n.feeder.problem = "its report could be from a backup" },
	"NODE's mark is not acknowledged by *":  func(e event) { e.n.feeder.awaited = e.args },
	"NODE's mark is acknowledged":           func(e event) { e.n.feeder.awaited, e.n.feeder.markedAt = nil, e.now },
	"NODE's mark is refused":                func(e event) { e.n.feeder.refusesMark = true },
	"NODE's mark is deleted":                func(e event) { e.n.feeder.mark = watchdog.Mark{} },
	"the watch of NODE's feeder lags":       func(e event) { e.n.feeder.outdated = true },
	"the watch of NODE's feeder catches up": func(e event) { e.n.feeder.outdated = false },
	"ask what NODE's feeder is told":        event.sayWish,
	"ask whether NODE's boot has ended":     event.sayBootEnded,

	// The Node objects.
	"NODE is cordoned":              func(e event) { e.n.Spec.Unschedulable = true },
	"NODE gets the label *=*":       event.setLabel,
	"NODE loses the label *":        func(e event) { delete(e.n.Labels, e.args[0]) },
	"NODE gets the annotation *":    event.setAnnotation,
	"NODE gets the taint *:*":       event.addTaint,
	"NODE gets the address of *":    func(e event) { e.n.Status.Addresses = e.node(e.args[0]).Status.Addresses },
	"NODE gets the condition *=*":   event.setCondition,
	"NODE's Node gets a finalizer":  func(e event) { e.n.Finalizers = []string{"example.com/node"} },
	"NODE's Node is deleted":        func(e event) { e.deleteNode(e.n) },
	"NODE's Node is replaced":       event.replaceNode,
	"NODE's marks are refused":      func(e event) { e.n.refusesMarks = true },
	"NODE's pods cannot be deleted": func(e event) { e.n.refusesPods = true },
	"NODE's Node cannot be deleted": func(e event) { e.n.refusesDeletion = true },
	"NODE's writes are accepted":    event.acceptWrites,

	// The workload.
	"NODE runs nothing":               func(e event) { e.n.pods, e.n.volumes = nil, nil },
	"NODE gets the pod * (*)":         event.givePod,
	"NODE gets * more pods":           event.giveManyPods,
	"NODE loses the pod *":            func(e event) { e.n.removePod(e.args[0]) },
	"NODE's volumes never detach":     func(e event) { e.n.neverDetaches = true },
	"NODE's volumes cannot be listed": func(e event) { e.n.volumesUnknown = true },
	"NODE's volumes can be listed":    func(e event) { e.n.volumesUnknown = false },

	// The outlets.
	"OUTLET is unreachable":      func(e event) { e.o.unreachable = true },
	"OUTLET hangs":               func(e event) { e.o.hangs = true },
	"OUTLET ignores commands":    func(e event) { e.o.ignoresCommands = true },
	"OUTLET acts * late":         func(e event) { e.o.lag = e.duration() },
	"OUTLET works":               event.mendOutlet,
	"OUTLET runs in a Job":       func(e event) { e.o.inJob = true },
	"OUTLET is verified":         func(e event) { e.o.verified = true },
	"OUTLET is untrusted":        func(e event) { e.o.untrusted = true },
	"OUTLET feeds nothing":       func(e event) { e.o.feeds = nil },
	"OUTLET feeds the machine *": func(e event) { e.o.feeds = e.node(e.args[0]) },
	"OUTLET gets a new address":  func(e event) { e.o.Fingerprint += "'" },
	"OUTLET goes off":            func(e event) { e.switchOutlet(e.o, v1alpha1.PowerOff) },
	"OUTLET goes on":             func(e event) { e.switchOutlet(e.o, v1alpha1.PowerOn) },
	"OUTLET is read":             func(e event) { e.read(e.o) },

	// People.
	"someone fences NODE":                     func(e event) { e.request().Trigger = v1alpha1.TriggerManual },
	"someone forces a fence of NODE":          func(e event) { spec := e.request(); spec.Trigger, spec.Force = v1alpha1.TriggerManual, true },
	"someone tests NODE":                      func(e event) { e.newRecord(v1alpha1.TriggerTest) },
	"someone tests level * of NODE":           event.testLevel,
	"someone retries NODE":                    func(e event) { e.request().Retry++ },
	"someone confirms NODE off":               func(e event) { e.request().ConfirmedOffBy = "admin" },
	"someone recovers NODE":                   func(e event) { e.request().Recover++ },
	"someone pauses fencing":                  func(e event) { e.pause = "fencing is paused" },
	"someone resumes fencing":                 func(e event) { e.pause = "" },
	"someone creates a * record for NODE":     func(e event) { e.newRecord(v1alpha1.Trigger(e.args[0])) },
	"NODE's record is deleted":                event.deleteRecord,
	"NODE's record is removed by force":       func(e event) { e.removeRecord(e.latestRecord(e.n)) },
	"NODE's record becomes unreadable":        event.spoilRecord,
	"NODE's record is restored from a backup": event.restoreRecord,
	"NODE's record was stored in the phase *": event.storePhase,

	// The controller.
	"a standby takes over":                 func(e event) { e.changeLeader() },
	"the controller restarts":              event.restartController,
	"the controller's clock jumps *":       func(e event) { e.skew += e.duration() },
	"the controller goes blind":            func(e event) { e.blind = true },
	"the controller's watch stalls":        func(e event) { e.tracker.Reconnected(instant(e.now)) },
	"the controller sees again":            func(e event) { e.blind, e.sees = false, e.now },
	"the controller has no kdump listener": func(e event) { e.deaf = true; e.startTracker() },
	"fresh reads fail":                     func(e event) { e.freshReadsFail = true },
	"fresh reads work":                     func(e event) { e.freshReadsFail = false },

	// Questions, which are answered in the output or fail the test.
	"check that NODE's message names *":        event.checkMessage,
	"check that NODE's evidence names *":       event.checkEvidence,
	"check that NODE's message ends with *":    event.checkMessageEnd,
	"check that NODE's timeline begins with *": event.checkFirstStep,
	"count the reads of OUTLET":                event.sayReads,
	"count the refused marks of NODE":          event.sayRefusedMarks,
	"ask what NODE's record remembers":         event.sayRemembered,
	"ask whether NODE is protected":            event.sayProtected,
}

var patterns = func() map[*regexp.Regexp]func(event) {
	placeholders := strings.NewReplacer(
		"NODE", `(?P<nodes>[a-f](?:,[a-f])*)`, "OUTLET", `(?P<nodes>[a-f](?:,[a-f])*)'s (?P<device>\S+)`, `\*`, `(.*)`)
	compiled := map[*regexp.Regexp]func(event){}
	for phrase, do := range phrases {
		compiled[regexp.MustCompile("^"+placeholders.Replace(regexp.QuoteMeta(phrase))+"$")] = do
	}
	return compiled
}()

// happen carries out a line, for each of the nodes that it names.
func (w *world) happen(line string) {
	for pattern, do := range patterns {
		match := pattern.FindStringSubmatch(line)
		if match == nil {
			continue
		}
		e, named := event{world: w}, map[string]string{}
		for i, name := range pattern.SubexpNames()[1:] {
			if named[name] = match[i+1]; name == "" {
				e.args = append(e.args, match[i+1])
			}
		}
		for name := range strings.SplitSeq(named["nodes"], ",") {
			if name != "" {
				e.n = w.node(name)
			}
			if named["device"] != "" {
				e.o = e.n.outlet(named["device"])
			}
			do(e)
		}
		return
	}
	w.t.Fatalf("no phrase matches %q", line)
}

func (e event) duration() time.Duration { return expect.Must(time.ParseDuration(e.args[0]))(e.t) }

// amendPolicy sets the fields that the YAML has, and leaves the others.
func (e event) amendPolicy(fields string) {
	spec := e.policy.DeepCopy()
	decoder := json.NewDecoder(strings.NewReader(string(expect.Must(yaml.YAMLToJSON([]byte(fields)))(e.t))))
	decoder.DisallowUnknownFields()
	expect.Check(e.t, decoder.Decode(spec))
	e.policy = *spec
}

func (e event) replaceNode() {
	e.n.UID, e.n.Spec, e.n.Annotations = "new", corev1.NodeSpec{}, nil
	e.boot(e.n)
}

func (e event) acceptWrites() {
	e.n.refusesMarks, e.n.refusesPods, e.n.refusesDeletion, e.n.feeder.refusesMark = false, false, false, false
}

func (e event) mendOutlet() {
	e.o.unreachable, e.o.hangs, e.o.ignoresCommands, e.o.lag = false, false, false, 0
}

func (e event) restartController() {
	e.started, e.sees = e.now, e.now
	e.changeLeader()
	e.startTracker()
}

func (e event) sayReads() {
	e.say(e.n, "%d reads of %s", e.o.reads, e.o.Device)
	e.o.reads = 0
}

func (e event) checkMessage() {
	expect.Contains(e.t, e.latestRecord(e.n).Status.Message, e.args[0])
}

func (e event) checkMessageEnd() {
	expect.Contains(e.t, e.latestRecord(e.n).Status.Message+"\n", e.args[0]+"\n")
}

func (e event) checkFirstStep() {
	expect.Contains(e.t, e.latestRecord(e.n).Status.Timeline[0].Message, e.args[0])
}

func (e event) checkEvidence() {
	expect.Contains(e.t, e.latestRecord(e.n).Status.Evidence, e.args[0])
}

func (e event) spoilRecord() {
	e.removeRecord(e.latestRecord(e.n))
	e.n.unreadableRecord = true
}

func (e event) storePhase() {
	e.latestRecord(e.n).Status.Phase = v1alpha1.Phase(e.args[0])
}

func (e event) sayRefusedMarks() {
	e.say(e.n, "%d refused", e.memory[e.n].marks.count)
}

func (e event) reportBootID() {
	e.n.Status.NodeInfo.BootID = strings.Trim(e.args[0], `"`)
}

func (e event) setLabel() {
	metav1.SetMetaDataLabel(&e.n.ObjectMeta, e.args[0], e.args[1])
}

func (e event) setAnnotation() {
	metav1.SetMetaDataAnnotation(&e.n.ObjectMeta, e.args[0], "true")
}

func (e event) givePod() {
	e.addPod(e.n, e.args[0], strings.Fields(e.args[1]), e.now)
}

func (e event) addOwnPolicy() {
	name := "only-" + e.n.Name
	e.policyNames, e.n.Labels[name] = append(e.policyNames, name), ""
}

func (e event) sendKdumpNotice() {
	e.tracker.KdumpNotice(netip.MustParseAddr(e.n.Status.Addresses[0].Address), instant(e.now))
}

func (e event) sayProtected() {
	e.trackObjects()
	e.say(e.n, "protected=%v", new(e.facts(e.n, nil, false)).Unprotected() == "")
}

// sayRemembered shows what the record keeps for whoever reads it afterwards.
func (e event) sayRemembered() {
	status := e.latestRecord(e.n).Status
	e.say(e.n, "work=%s", status.Work)
	if release := status.Release; release != nil {
		e.say(e.n, "released %d pods and %d claims, from %v, truncated=%v", len(release.Pods), len(release.Volumes),
			slices.Concat(release.Pods[:min(len(release.Pods), 2)], release.Volumes[:min(len(release.Volumes), 1)]),
			release.Truncated)
	}
	if dryRun := status.DryRun; dryRun != nil {
		e.say(e.n, "would %s at %v, returned=%v, rebooted=%v",
			dryRun.Action, dryRun.Time.Sub(epoch), dryRun.Returned != nil, dryRun.Rebooted)
	}
	if status.Fence != nil {
		e.say(e.n, "verified %v", status.Fence.Verified)
	}
}

func (e event) testLevel() {
	_, err := fmt.Sscan(e.args[0], &e.newRecord(v1alpha1.TriggerTest).Spec.Level)
	expect.Check(e.t, err)
}

func (e event) giveManyPods() {
	for i := range expect.Must(strconv.Atoi(e.args[0]))(e.t) {
		e.addPod(e.n, fmt.Sprint("p", i), []string{"stateless"}, e.now)
	}
}

func (e event) addTaint() {
	e.n.Spec.Taints = append(e.n.Spec.Taints, corev1.Taint{Key: e.args[0], Effect: corev1.TaintEffect(e.args[1])})
}

func (e event) setCondition() {
	e.n.setCondition(corev1.NodeConditionType(e.args[0]), corev1.ConditionStatus(e.args[1]))
}

// addPod replaces any pod of that name, and its volume.
func (w *world) addPod(n *node, name string, traits []string, created time.Time) {
	n.removePod(name)
	n.volumes = slices.DeleteFunc(n.volumes, func(v fence.Volume) bool { return v.Name == name })
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: "shop", Name: name, UID: types.UID(name), CreationTimestamp: metav1.NewTime(created),
		},
		Status: corev1.PodStatus{Phase: corev1.PodRunning, StartTime: new(metav1.NewTime(created))},
	}
	for _, trait := range traits {
		switch trait, class, _ := strings.Cut(trait, "="); trait {
		case "stateless":
			pod.OwnerReferences = []metav1.OwnerReference{{Kind: "ReplicaSet", Controller: new(true)}}
		case "stateful":
			pod.OwnerReferences = []metav1.OwnerReference{{Kind: "StatefulSet", Controller: new(true)}}
		case "on":
			n.volumes = append(n.volumes, fence.Volume{Name: name, Class: class, Pod: pod.UID})
			pod.Spec.Volumes = []corev1.Volume{{VolumeSource: corev1.VolumeSource{
				PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data-" + name},
			}}}
		case "finalizer":
			pod.Finalizers = []string{"example.com/pod"}
		case "succeeded":
			pod.Status.Phase = corev1.PodSucceeded
		case "failed":
			pod.Status.Phase = corev1.PodFailed
		case "unstarted":
			pod.Status = corev1.PodStatus{Phase: corev1.PodPending}
		case "starting":
			pod.Status.Phase = corev1.PodPending
		case "terminating":
			pod.DeletionTimestamp, pod.DeletionGracePeriodSeconds = new(metav1.NewTime(created)), new(int64(30))
		default:
			w.t.Fatalf("a pod cannot be %s", trait)
		}
	}
	n.pods = append(n.pods, pod)
}

func (e event) newRecord(trigger v1alpha1.Trigger) *v1alpha1.NodeFence {
	return e.createRecord(v1alpha1.NodeFenceSpec{
		NodeName: e.n.Name, NodeUID: e.n.UID, BootID: e.n.Status.NodeInfo.BootID, Trigger: trigger,
	})
}

// request returns the spec to amend: that of the node's open record, or of a new one, as the commands do.
func (e event) request() *v1alpha1.NodeFenceSpec {
	record := e.openRecord(e.n)
	if record == nil {
		return &e.newRecord(v1alpha1.TriggerManual).Spec
	}
	record.Generation++
	return &record.Spec
}

func (e event) deleteRecord() {
	record := e.latestRecord(e.n)
	if record.DeletionTimestamp = new(metav1.NewTime(e.now)); fence.Closed(record) {
		e.removeRecord(record)
	}
}

// restoreRecord replaces the record by a copy with another UID and no status.
func (e event) restoreRecord() {
	original := e.latestRecord(e.n)
	e.removeRecord(original)
	e.createRecord(original.Spec).Annotations = original.Annotations
}
