package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
)

func TestRealNodesRunATightBatchAsPlanned(t *testing.T) {
	b := &tightBatch{world: newRealWorld(t), narrow: webServer("narrow", 3, "1200m", ""), wide: webServer("wide", 3, "2500m", "")}
	logs := daemonSet("logs", "100m", "128Mi")
	runScript(&logs.Spec.Template.Spec, "echo running on $(uname -s)\nsleep 1d &")
	b.create(unconsolidatedPool("general", ofType("medium")), logs, b.narrow)
	b.awaitPending(3)
	b.create(b.wide)
	b.awaitPending(6)
	b.start()
	b.expectAsPlanned()

	for _, claim := range b.awaitClaims(3) {
		node := b.awaitNode(claim.Status.NodeName, "open", isOpen)
		for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory, corev1.ResourcePods} {
			if got, want := node.Status.Allocatable[name], claim.Status.Allocatable[name]; !got.Equal(want) {
				t.Errorf("node %s has %s of %s, and its instance type has %s", node.Name, &got, name, &want)
			}
		}
	}
	for _, pod := range b.pods(app("logs")) {
		b.eventually("the container has written its line", func() error {
			text := b.logs(&pod)
			return expect(text == "running on Linux\n", "its log is %q", text)
		})
	}
}

// serving follows which of a workload's pods would get traffic.
type serving struct {
	ready sets.Set[string]
	// fewest is the least that were Ready at once, after all had been.
	fewest int
	// stopped holds how each pod's container ended.
	stopped map[string]*corev1.ContainerStateTerminated
}

func (w *world) watchServing(name string, replicas int) *serving {
	s := &serving{ready: sets.New[string](), fewest: -1, stopped: map[string]*corev1.ContainerStateTerminated{}}
	observe(w.history, func(pod *corev1.Pod, gone bool) {
		if pod.Labels["app"] != name {
			return
		}
		s.ready.Delete(pod.Name)
		if !gone && isPodReady(*pod) {
			s.ready.Insert(pod.Name)
		}
		if s.fewest >= 0 {
			s.fewest = min(s.fewest, s.ready.Len())
		} else if s.ready.Len() == replicas {
			s.fewest = replicas
		}
		if statuses := pod.Status.ContainerStatuses; len(statuses) > 0 && statuses[0].State.Terminated != nil {
			s.stopped[pod.Name] = statuses[0].State.Terminated
		}
	})
	return s
}

// slowWebServer takes some seconds to pass its probe, and to run its preStop hook, which leaves a termination message.
func slowWebServer(name string, replicas int32, cpu string) *appsv1.Deployment {
	web := webServer(name, replicas, cpu, "sleep 3")
	web.Spec.Template.Spec.Containers[0].Lifecycle = &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{
		Exec: &corev1.ExecAction{Command: []string{"sh", "-c", "sleep 3; printf drained >/dev/termination-log"}},
	}}
	return web
}

// expectGracefulStops checks that so many pods of a slowWebServer ran their hook to its end, while one at most was missing.
func (w *world) expectGracefulStops(s *serving, replicas, stops int) {
	w.t.Helper()
	w.eventually("the evicted pods stopped gracefully", func() error {
		w.history.mu.Lock()
		defer w.history.mu.Unlock()
		for name, end := range s.stopped {
			if end.ExitCode != 0 || end.Message != "drained" {
				return fmt.Errorf("pod %s ended with %d and the message %q", name, end.ExitCode, end.Message)
			}
		}
		return expect(len(s.stopped) == stops && s.fewest == replicas-1, "%d stopped, and at one time only %d were Ready", len(s.stopped), s.fewest)
	})
}

func TestRealNodesDrainThroughProbesAndPreStopUnderABudget(t *testing.T) {
	w := newRealWorld(t)
	web := w.watchServing("web", 3)
	w.create(unconsolidatedPool("general", ofType("medium")), slowWebServer("web", 3, "500m"), disruptionBudget("web", 1))
	w.awaitPending(3)
	w.start()
	w.awaitPods(3)
	old := w.awaitClaims(1)[0]

	w.delete(&old)
	w.awaitGone(&old)
	w.awaitPods(3)
	w.expectGracefulStops(web, 3, 3)
	w.expectHistory(2, 3)
}

func TestRealNodesAreConsolidated(t *testing.T) {
	w := newRealWorld(t)
	web := w.watchServing("web", 3)
	pool := unconsolidatedPool("general", ofType("small"))
	w.create(pool)
	// Each replica has its own Deployment, so that one move may gather them.
	for i := range 3 {
		part := slowWebServer("web", 1, "1300m")
		part.Name = fmt.Sprint("web", i)
		part.Spec.Selector.MatchLabels["part"], part.Spec.Template.Labels["part"] = part.Name, part.Name
		w.create(part)
	}
	w.awaitPending(3)
	w.startEager()
	w.awaitPods(3)
	w.awaitClaims(3)

	w.letConsolidate(pool, "small", "medium")
	w.awaitCost(0.19)
	w.awaitPods(3)
	w.awaitNoMarks()
	w.expectHistory(4, 3)
	w.history.mu.Lock()
	defer w.history.mu.Unlock()
	for name, end := range web.stopped {
		w.must(expect(end.Message == "drained", "pod %s was killed before its hook ended", name))
	}
	w.must(expect(len(web.stopped) == 3, "%d pods stopped", len(web.stopped)))
}

func TestRealNodesOfAnImageOnWhichTheApplicationCrashesAreRolledBack(t *testing.T) {
	w := newRealWorld(t)
	web := webServer("web", 3, "1300m", "if grep broken /node/os-release; then exit 1; fi")
	spec := &web.Spec.Template.Spec
	spec.Volumes = []corev1.Volume{{Name: "node", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/etc"}}}}
	spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "node", MountPath: "/node", ReadOnly: true}}
	traffic := w.watchServing("web", 3)
	w.create(unconsolidatedPool("general", ofType("small")), web)
	w.awaitPending(3)
	w.setRollout("general", joinerv1.RolloutPolicy{BakeTime: "0s", JoinTimeout: "45s"})
	w.startEager()
	w.awaitPods(3)
	w.awaitRollout("general", joinerv1.RolloutComplete, 1, 1)

	w.editCloud(func(spec *joinerv1.SimNodeClassSpec) { spec.Image = "broken" })
	w.until("a pod has crashed and restarted", func() bool {
		return slices.ContainsFunc(w.pods(), func(pod corev1.Pod) bool {
			return len(pod.Status.ContainerStatuses) > 0 && pod.Status.ContainerStatuses[0].RestartCount > 0
		})
	})
	state := w.awaitRollout("general", joinerv1.RolloutFailed, 1, 2)
	w.must(expect(strings.Contains(state.Status.Message, "web"), "the rollout says %q", state.Status.Message))
	w.awaitImage("general", 3, "v1", 1)
	w.awaitPods(3)
	w.history.mu.Lock()
	defer w.history.mu.Unlock()
	w.must(expect(traffic.fewest == 2, "at one time %d of the 3 pods were Ready", traffic.fewest))
}

func TestRealNodesThatDieAreReplaced(t *testing.T) {
	w := newRealWorld(t)
	web := webServer("web", 2, "1300m", "")
	web.Spec.Template.Spec.Tolerations = []corev1.Toleration{{
		Key: corev1.TaintNodeUnreachable, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute, TolerationSeconds: new(int64(1)),
	}}
	w.create(unconsolidatedPool("general", ofType("small")), web)
	w.awaitPending(2)
	w.startEager("--feature-gates=NodeRepair=true", "--sim-repair-tolerance=5s")
	w.awaitPods(2)
	claims := w.awaitClaims(2)
	lost, silent := claims[0], claims[1]

	// The cloud knows that the first is gone.
	w.delete(&joinerv1.SimInstance{ObjectMeta: metav1.ObjectMeta{Name: lost.Status.NodeName}})
	w.awaitGone(&lost)
	w.awaitPods(2)

	// Of the second, only its missing heartbeats tell. Its pod is never reported as stopped.
	w.editInstance(silent.Status.NodeName, func(spec *joinerv1.SimInstanceSpec) { spec.Unreachable = true })
	w.awaitGone(&silent)
	for _, pod := range w.awaitPods(2) {
		w.must(expect(pod.Spec.NodeName != silent.Status.NodeName, "pod %s is still on the dead node", pod.Name))
	}
	w.awaitClaims(2)
	w.consistently("no more is launched", time.Second, func() error {
		return expect(len(w.history.launches()) == 4, "there were %d launches", len(w.history.launches()))
	})
}
