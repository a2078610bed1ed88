package disruption

import (
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/disruption/payback"
	"github.com/joiner-autoscaler/joiner/internal/kube"
)

// Karpenter's scale: so much of an annotation's value, or of a priority, weighs as much as one pod.
const (
	costPerPod     = 1 << 27
	priorityPerPod = 1 << 25
	maxPodCost     = 10
)

// PodCost weighs evicting a pod: 1 for an ordinary one, and between -10 and 10
// by its priority and its disruption cost, or else its deletion cost.
func PodCost(pod *corev1.Pod) float64 {
	cost, annotated := annotatedCost(pod)
	if !annotated && !payback.IsMarked(pod) {
		cost += float64(kube.DeletionCost(pod)) / costPerPod
	}
	if pod.Spec.Priority != nil {
		cost += float64(*pod.Spec.Priority) / priorityPerPod
	}
	return min(max(cost, -maxPodCost), maxPodCost)
}

// PaybackWeight is how many times the usual evictionCost a move must pay back for a pod. Only its disruption cost changes that.
func PaybackWeight(pod *corev1.Pod) float64 {
	cost, _ := annotatedCost(pod)
	return min(max(cost, 0), maxPodCost)
}

// annotatedCost is 1 for a pod with no disruption cost, and as in Karpenter for one whose value is not a 32-bit integer.
func annotatedCost(pod *corev1.Pod) (cost float64, annotated bool) {
	text, annotated := pod.Annotations[karpv1.AnnotationDisruptionCost]
	if !annotated {
		return 1, false
	}
	value, err := strconv.ParseInt(text, 10, 32)
	if err != nil {
		return 1, true
	}
	return 1 + float64(value)/costPerPod, true
}

// NodeCost weighs draining a node that runs these pods. It is 1 for an empty node.
func NodeCost(pods []*corev1.Pod) float64 {
	cost := 1.0
	for _, pod := range pods {
		if kube.IsMovable(pod) {
			cost += max(PodCost(pod), 0)
		}
	}
	return cost
}

// IsEmpty reports whether a node that runs these pods has none that it costs anything to move. As in Karpenter,
// this decides whether WhenEmpty lets the node go, and whether the budgets for Empty apply to it.
func IsEmpty(pods []*corev1.Pod) bool {
	return !slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return kube.IsMovable(pod) && PodCost(pod) > 0 })
}
