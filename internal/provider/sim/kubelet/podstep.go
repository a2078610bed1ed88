package kubelet

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	resourcehelper "k8s.io/component-helpers/resource"

	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	"github.com/joiner-autoscaler/joiner/internal/kube"
)

// step is what a kubelet does about a pod now.
type step struct {
	status  *corev1.PodStatus
	remove  bool
	recheck time.Duration
}

// nextStep needs the instance's other pods only for a pod that has no start time.
func nextStep(pod *corev1.Pod, others []corev1.Pod, instance *joinerv1.SimInstance, now time.Time) step {
	switch {
	case !instance.Status.Joined, instance.Spec.Unreachable:
		return step{}
	case pod.DeletionTimestamp != nil:
		return stop(pod, now)
	case kube.IsFinished(pod):
		return step{}
	}
	if pod.Status.StartTime == nil {
		if lacking := lackingResource(pod, others, instance.Spec.Allocatable); lacking != "" {
			return step{status: rejectedStatus(pod, lacking, now)}
		}
	}
	if !canStart(pod, instance, now) {
		waiting := step{recheck: soonest(now, instance.Spec.ReadyAt.Time)}
		if pod.Status.StartTime == nil {
			waiting.status = statusOf(pod, corev1.PodPending, false, now)
		}
		return waiting
	}

	started := startOfContainers(pod, now)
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

// lackingResource returns what the pods that were admitted have left too little of, if anything.
func lackingResource(pod *corev1.Pod, others []corev1.Pod, allocatable corev1.ResourceList) corev1.ResourceName {
	requestsOf := func(pod *corev1.Pod) corev1.ResourceList {
		requests := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})
		requests[corev1.ResourcePods] = *resource.NewQuantity(1, resource.DecimalSI)
		return requests
	}
	var admitted []corev1.ResourceList
	for i := range others {
		if other := &others[i]; other.UID != pod.UID && other.Status.StartTime != nil && !kube.IsFinished(other) {
			admitted = append(admitted, requestsOf(other))
		}
	}
	wanted := requestsOf(pod)
	for _, name := range []corev1.ResourceName{corev1.ResourcePods, corev1.ResourceCPU, corev1.ResourceMemory} {
		left, limited := allocatable[name]
		left = left.DeepCopy()
		for _, requests := range admitted {
			left.Sub(requests[name])
		}
		if own := wanted[name]; limited && !own.IsZero() && own.Cmp(left) > 0 {
			return name
		}
	}
	return ""
}

// canStart lets a pod on the host network run before the Node is Ready, as the pod that sets up the network must.
func canStart(pod *corev1.Pod, instance *joinerv1.SimInstance, now time.Time) bool {
	return pod.Spec.HostNetwork || conditionsOf(instance, now)[0].Status == corev1.ConditionTrue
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
	case !kube.IsFinished(pod):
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
