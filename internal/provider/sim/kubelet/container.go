package kubelet

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// sleepCommand finds sleep and its argument among the words of a command or a script.
var sleepCommand = regexp.MustCompile(`(?:^|[\s;&|(/])sleep\s+(\d+(?:\.\d+)?)([smh]?)\b`)

func isSidecar(container *corev1.Container) bool {
	return container.RestartPolicy != nil && *container.RestartPolicy == corev1.ContainerRestartPolicyAlways
}

// runningContainers returns those that run for as long as the pod does.
func runningContainers(pod *corev1.Pod) (running []*corev1.Container) {
	for i := range pod.Spec.InitContainers {
		if container := &pod.Spec.InitContainers[i]; isSidecar(container) {
			running = append(running, container)
		}
	}
	for i := range pod.Spec.Containers {
		running = append(running, &pod.Spec.Containers[i])
	}
	return running
}

// probeTime returns how long after the pod's start its startup and readiness probes have passed, if they ever do.
// They fail only if the pod runs nothing but Kubernetes' pause program, which answers no probe.
func probeTime(pod *corev1.Pod) (wait time.Duration, passes bool) {
	containers, probed := runningContainers(pod), false
	for _, container := range containers {
		for _, probe := range []*corev1.Probe{container.StartupProbe, container.ReadinessProbe} {
			if probe != nil {
				seconds := int64(probe.InitialDelaySeconds) + int64(max(0, probe.SuccessThreshold-1))*int64(probe.PeriodSeconds)
				wait, probed = max(wait, time.Duration(seconds)*time.Second), true
			}
		}
	}
	return wait, !probed || slices.ContainsFunc(containers, func(c *corev1.Container) bool { return !isPause(c.Image) })
}

func isPause(image string) bool {
	name, _, _ := strings.Cut(path.Base(image), "@")
	name, _, _ = strings.Cut(name, ":")
	return name == "pause"
}

// preStopTime returns how long the pod's preStop hooks sleep. They run side by side.
func preStopTime(pod *corev1.Pod) (longest time.Duration) {
	for _, container := range runningContainers(pod) {
		if container.Lifecycle != nil && container.Lifecycle.PreStop != nil {
			longest = max(longest, sleepTime(container.Lifecycle.PreStop))
		}
	}
	return longest
}

// sleepTime adds up a hook's sleeps. All else that it does takes no time.
func sleepTime(hook *corev1.LifecycleHandler) (total time.Duration) {
	if hook.Sleep != nil {
		return time.Duration(hook.Sleep.Seconds) * time.Second
	}
	if hook.Exec != nil {
		for _, match := range sleepCommand.FindAllStringSubmatch(strings.Join(hook.Exec.Command, " "), -1) {
			slept, _ := time.ParseDuration(match[1] + cmp.Or(match[2], "s"))
			total += slept
		}
	}
	return total
}
