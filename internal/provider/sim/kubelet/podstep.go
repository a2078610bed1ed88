package kubelet

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	"github.com/joiner-autoscaler/joiner/internal/kube"
)

// step is what a kubelet does about a pod now.
type step struct {
	status  *corev1.PodStatus
	remove  bool
	recheck time.Duration
}

func nextStep(pod *corev1.Pod, instance *joinerv1.SimInstance, now time.Time) step {
	switch {
	case !instance.Status.Joined, instance.Spec.Unreachable:
		return step{}
	case pod.DeletionTimestamp != nil:
		return stop(pod, now)
	case kube.IsFinished(pod):
		return step{}
	case conditionsOf(instance, now)[0].Status != corev1.ConditionTrue:
		return step{recheck: soonest(now, instance.Spec.ReadyAt.Time)}
	}

	started := now
	if pod.Status.StartTime != nil {
		started = pod.Status.StartTime.Time
	}
	startTime, _ := duration(pod, joinerv1.SimStartTimeAnnotation)
	probing, probesPass := probeTime(pod)
	readyAt := started.Add(max(startTime, probing))
	var endsAt time.Time
	if runTime, ends := duration(pod, joinerv1.SimRunTimeAnnotation); ends && pod.Spec.RestartPolicy != corev1.RestartPolicyAlways {
		endsAt = started.Add(runTime)
		if !now.Before(endsAt) {
			return step{status: statusOf(pod, corev1.PodSucceeded, false, now)}
		}
	}
	next := step{recheck: soonest(now, readyAt, endsAt)}
	ready := !now.Before(readyAt) && probesPass && canTurnReady(pod, instance)
	if pod.Status.Phase != corev1.PodRunning || isTrue(pod, corev1.ContainersReady) != ready ||
		isTrue(pod, corev1.PodReady) != (ready && gatesOpen(pod)) {
		next.status = statusOf(pod, corev1.PodRunning, ready, now)
	}
	return next
}

func canTurnReady(pod *corev1.Pod, instance *joinerv1.SimInstance) bool {
	if pod.Annotations[joinerv1.SimStartTimeAnnotation] == joinerv1.SimNever {
		return false
	}
	return instance.Spec.Fault != joinerv1.PodsNeverReady || kube.IsDaemon(pod) || kube.IsMirror(pod)
}

func stop(pod *corev1.Pod, now time.Time) step {
	var grace time.Duration
	if seconds := pod.DeletionGracePeriodSeconds; seconds != nil {
		grace = time.Duration(*seconds) * time.Second
	}
	stopTime, _ := duration(pod, joinerv1.SimStopTimeAnnotation)
	wait := soonest(now, pod.DeletionTimestamp.Add(min(max(stopTime, preStopTime(pod)), grace)-grace))
	switch {
	case wait > 0 && pod.Status.Phase == corev1.PodRunning:
		return step{recheck: wait}
	case len(pod.Finalizers) > 0 && !kube.IsFinished(pod):
		// A Job keeps its pod until it has seen it end. For other pods nobody looks, and the write is saved.
		return step{status: statusOf(pod, corev1.PodFailed, false, now)}
	default:
		return step{remove: grace > 0}
	}
}

func duration(pod *corev1.Pod, annotation string) (time.Duration, bool) {
	value, err := time.ParseDuration(pod.Annotations[annotation])
	return value, err == nil
}

func isTrue(pod *corev1.Pod, conditionType corev1.PodConditionType) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == conditionType && c.Status == corev1.ConditionTrue
	})
}

func gatesOpen(pod *corev1.Pod) bool {
	return !slices.ContainsFunc(pod.Spec.ReadinessGates, func(gate corev1.PodReadinessGate) bool { return !isTrue(pod, gate.ConditionType) })
}

func statusOf(pod *corev1.Pod, phase corev1.PodPhase, ready bool, now time.Time) *corev1.PodStatus {
	status := pod.Status.DeepCopy()
	status.Phase = phase
	if status.StartTime == nil {
		status.StartTime = new(metav1.NewTime(now))
	}
	setCondition(status, corev1.PodInitialized, true, now)
	setCondition(status, corev1.ContainersReady, ready, now)
	setCondition(status, corev1.PodReady, ready && gatesOpen(pod), now)

	ended := func(code int32, reason string) corev1.ContainerState {
		return corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{
			ExitCode: code, Reason: reason, StartedAt: *status.StartTime, FinishedAt: metav1.NewTime(now),
		}}
	}
	state := corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: *status.StartTime}}
	switch phase {
	case corev1.PodSucceeded:
		state = ended(0, "Completed")
	case corev1.PodFailed:
		state = ended(143, "Error")
	}
	containerStatus := func(container *corev1.Container, state corev1.ContainerState) corev1.ContainerStatus {
		return corev1.ContainerStatus{
			Name: container.Name, Image: container.Image, State: state, Ready: ready, Started: new(state.Running != nil),
		}
	}
	status.InitContainerStatuses, status.ContainerStatuses = nil, nil
	for i := range pod.Spec.InitContainers {
		container, initState := &pod.Spec.InitContainers[i], state
		if !isSidecar(container) {
			initState = ended(0, "Completed")
		}
		status.InitContainerStatuses = append(status.InitContainerStatuses, containerStatus(container, initState))
	}
	for i := range pod.Spec.Containers {
		status.ContainerStatuses = append(status.ContainerStatuses, containerStatus(&pod.Spec.Containers[i], state))
	}
	return status
}

func setCondition(status *corev1.PodStatus, conditionType corev1.PodConditionType, holds bool, now time.Time) {
	condition := corev1.PodCondition{Type: conditionType, Status: corev1.ConditionFalse, LastTransitionTime: metav1.NewTime(now)}
	if holds {
		condition.Status = corev1.ConditionTrue
	}
	at := slices.IndexFunc(status.Conditions, func(c corev1.PodCondition) bool { return c.Type == conditionType })
	switch {
	case at < 0:
		status.Conditions = append(status.Conditions, condition)
	case status.Conditions[at].Status != condition.Status:
		status.Conditions[at] = condition
	}
}
