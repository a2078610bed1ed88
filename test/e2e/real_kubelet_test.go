package e2e

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	"github.com/joiner-autoscaler/joiner/internal/sandbox/machine"
)

// kubeletPods each show one thing that a kubelet does. They are bound already, to a node that is Ready or to one without a pod network.
const kubeletPods = `
{apiVersion: v1, kind: Pod, metadata: {name: initialized}, spec: {nodeName: ready, containers: [SERVER],
  initContainers: [{name: init, image: IMAGE, command: ["true"]}, {name: sidecar, image: IMAGE, restartPolicy: Always}]}}
---
{apiVersion: v1, kind: Pod, metadata: {name: finished, annotations: {joiner.dev/sim-run-time: 1s}},
  spec: {nodeName: ready, restartPolicy: Never, containers: [{name: main, image: IMAGE, command: [sleep, "1"]}]}}
---
{apiVersion: v1, kind: Pod, metadata: {name: unready, annotations: {joiner.dev/sim-start-time: Never}},
  spec: {nodeName: ready, containers: [{name: main, image: IMAGE, readinessProbe: {exec: {command: ["false"]}}}]}}
---
{apiVersion: v1, kind: Pod, metadata: {name: gated},
  spec: {nodeName: ready, containers: [SERVER], readinessGates: [{conditionType: example.com/registered}]}}
---
{apiVersion: v1, kind: Pod, metadata: {name: deleted}, spec: {nodeName: ready, containers: [SERVER]}}
---
{apiVersion: v1, kind: Pod, metadata: {name: too-large},
  spec: {nodeName: ready, containers: [{name: main, image: IMAGE, resources: {requests: {cpu: "2"}}}]}}
---
{apiVersion: v1, kind: Pod, metadata: {name: pod-network}, spec: {nodeName: no-network, containers: [SERVER]}}
---
{apiVersion: v1, kind: Pod, metadata: {name: host-network}, spec: {nodeName: no-network, hostNetwork: true, containers: [SERVER]}}
`

// summarize gives the phase, the conditions that do not hold, and the state of each container.
func summarize(pod *corev1.Pod) string {
	parts := []string{strings.TrimSpace(fmt.Sprint(pod.Status.Phase, " ", pod.Status.Reason))}
	for _, c := range pod.Status.Conditions {
		if c.Status != corev1.ConditionTrue && c.Type != corev1.PodReadyToStartContainers {
			parts = append(parts, fmt.Sprintf("not %s (%s)", c.Type, c.Reason))
		}
	}
	slices.Sort(parts[1:])
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		state := "runs"
		if c.State.Waiting != nil {
			state = "waits"
		} else if c.State.Terminated != nil {
			state = fmt.Sprint("exited ", c.State.Terminated.ExitCode)
		}
		parts = append(parts, fmt.Sprintf("%s %s, ready=%t", c.Name, state, c.Ready))
	}
	return strings.Join(parts, "; ")
}

func TestTheSimulatedKubeletReportsWhatRealNodesDo(t *testing.T) {
	t.Parallel()
	const running = "Running; main runs, ready=true"
	want := map[string]string{
		"initialized":  "Running; init exited 0, ready=true; sidecar runs, ready=true; main runs, ready=true",
		"finished":     "Succeeded; not ContainersReady (PodCompleted); not Ready (PodCompleted); main exited 0, ready=false",
		"unready":      "Running; not ContainersReady (ContainersNotReady); not Ready (ContainersNotReady); main runs, ready=false",
		"gated":        "Running; not Ready (ReadinessGatesNotReady); main runs, ready=true",
		"deleted":      running,
		"too-large":    "Failed OutOfcpu",
		"pod-network":  "Pending; not ContainersReady (ContainersNotReady); not Ready (ContainersNotReady); main waits, ready=false",
		"host-network": running,

		"node ready":      "Ready=True (KubeletReady), 1900m of CPU, 3584Mi",
		"node no-network": "Ready=False (KubeletNotReady), 1900m of CPU, 3584Mi",
	}
	for name, newWorld := range map[string]func(*testing.T) *world{"simulated": newWorld, "real": newRealWorld} {
		t.Run(name, func(t *testing.T) {
			w, want := newWorld(t), maps.Clone(want)
			got := map[string]string{}
			observe(w.history, func(pod *corev1.Pod, _ bool) { got[pod.Name] = summarize(pod) })
			observe(w.history, func(node *corev1.Node, _ bool) {
				for _, c := range node.Status.Conditions {
					if c.Type == corev1.NodeReady {
						left := node.Status.Allocatable
						got["node "+node.Name] = fmt.Sprintf("Ready=%s (%s), %s of CPU, %s", c.Status, c.Reason, left.Cpu(), left.Memory())
					}
				}
			})
			awaitReports := func() {
				w.eventually("the kubelet has reported", func() error {
					w.history.mu.Lock()
					defer w.history.mu.Unlock()
					return expect(maps.Equal(want, got), "%s", cmp.Diff(want, got))
				})
			}
			size := instanceType("small", 2, 4, 0)
			for node, fault := range map[string]joinerv1.SimFault{"ready": "", "no-network": joinerv1.NeverReady} {
				w.create(&joinerv1.SimInstance{
					ObjectMeta: metav1.ObjectMeta{Name: node},
					Spec:       joinerv1.SimInstanceSpec{Fault: fault, Capacity: size.Capacity, Allocatable: size.Allocatable},
				})
			}
			w.until("the nodes have joined", func() bool { return len(w.nodes()) == 2 })
			const server = `{name: main, image: IMAGE, command: [sh, -c, "trap 'exit 143' TERM; sleep 1d & wait"]}`
			w.apply(strings.ReplaceAll(strings.ReplaceAll(kubeletPods, "SERVER", server), "IMAGE", `"`+machine.BusyboxImage+`"`))
			awaitReports()

			deleted := &corev1.Pod{ObjectMeta: workloadMeta("deleted")}
			w.delete(deleted)
			want["deleted"] = "Failed; not ContainersReady (PodFailed); not Ready (PodFailed); main exited 143, ready=false"
			w.awaitGone(deleted)
			awaitReports()
		})
	}
}
