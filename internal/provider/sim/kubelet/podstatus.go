package kubelet

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// startOfContainers is now for a pod whose containers have yet to start.
func startOfContainers(pod *corev1.Pod, now time.Time) time.Time {
	switch statuses := pod.Status.ContainerStatuses; {
	case len(statuses) > 0 && statuses[0].State.Running != nil:
		return statuses[0].State.Running.StartedAt.Time
	case pod.Status.Phase == corev1.PodRunning && pod.Status.StartTime != nil:
		return pod.Status.StartTime.Time
	}
	return now
}

func rejectedStatus(pod *corev1.Pod, lacking corev1.ResourceName, now time.Time) *corev1.PodStatus {
	return &corev1.PodStatus{
		Phase: corev1.PodFailed, Reason: "OutOf" + string(lacking), Message: "Pod was rejected: the node has too little " + string(lacking),
		StartTime: new(metav1.NewTime(now)), QOSClass: pod.Status.QOSClass,
	}
}

// statusOf returns what a kubelet reports of a pod that it has admitted.
func statusOf(pod *corev1.Pod, phase corev1.PodPhase, ready bool, now time.Time) *corev1.PodStatus {
	status, started := pod.Status.DeepCopy(), metav1.NewTime(startOfContainers(pod, now))
	status.Phase = phase
	if status.StartTime == nil {
		status.StartTime = new(metav1.NewTime(now))
	}
	ended := func(code int32, reason string) corev1.ContainerState {
		return corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{
			ExitCode: code, Reason: reason, StartedAt: started, FinishedAt: metav1.NewTime(now),
		}}
	}
	state, whyNot := corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: started}}, "ContainersNotReady"
	switch phase {
	case corev1.PodPending:
		state = corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ContainerCreating"}}
	case corev1.PodSucceeded:
		state, whyNot = ended(0, "Completed"), "PodCompleted"
	case corev1.PodFailed:
		state, whyNot = ended(143, "Error"), "PodFailed"
	}
	setCondition(status, corev1.PodInitialized, phase != corev1.PodPending || len(pod.Spec.InitContainers) == 0, "ContainersNotInitialized", now)
	setCondition(status, corev1.ContainersReady, ready, whyNot, now)
	if ready {
		whyNot = "ReadinessGatesNotReady"
	}
	setCondition(status, corev1.PodReady, ready && gatesOpen(pod), whyNot, now)

	containerStatus := func(container *corev1.Container, state corev1.ContainerState, ready bool) corev1.ContainerStatus {
		return corev1.ContainerStatus{
			Name: container.Name, Image: container.Image, State: state, Ready: ready, Started: new(state.Running != nil),
		}
	}
	status.InitContainerStatuses, status.ContainerStatuses = nil, nil
	for i := range pod.Spec.InitContainers {
		container := &pod.Spec.InitContainers[i]
		report := containerStatus(container, state, ready)
		if !isSidecar(container) && phase != corev1.PodPending {
			report = containerStatus(container, ended(0, "Completed"), true)
		}
		status.InitContainerStatuses = append(status.InitContainerStatuses, report)
	}
	for i := range pod.Spec.Containers {
		status.ContainerStatuses = append(status.ContainerStatuses, containerStatus(&pod.Spec.Containers[i], state, ready))
	}
	return status
}

func setCondition(status *corev1.PodStatus, conditionType corev1.PodConditionType, holds bool, whyNot string, now time.Time) {
	condition := corev1.PodCondition{Type: conditionType, Status: corev1.ConditionFalse, Reason: whyNot, LastTransitionTime: metav1.NewTime(now)}
	if holds {
		condition.Status, condition.Reason = corev1.ConditionTrue, ""
	}
	at := slices.IndexFunc(status.Conditions, func(c corev1.PodCondition) bool { return c.Type == conditionType })
	if at < 0 {
		status.Conditions = append(status.Conditions, condition)
		return
	}
	if old := status.Conditions[at]; old.Status == condition.Status {
		condition.LastTransitionTime = old.LastTransitionTime
	}
	status.Conditions[at] = condition
}
