package preview

import (
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/joiner-autoscaler/joiner/internal/analysis/display"
	"github.com/joiner-autoscaler/joiner/internal/kube"
	"github.com/joiner-autoscaler/joiner/internal/manifest"
)

// selectedPods returns the live pods under each of the edits' PodDisruptionBudgets.
func selectedPods(pods []*corev1.Pod, edits []manifest.Edit) map[*policyv1.PodDisruptionBudget][]*corev1.Pod {
	var budgets []*policyv1.PodDisruptionBudget
	for _, edit := range edits {
		if budget, ok := edit.New.(*policyv1.PodDisruptionBudget); ok {
			budgets = append(budgets, budget)
		}
	}
	index, selected := kube.NewPDBs(budgets), map[*policyv1.PodDisruptionBudget][]*corev1.Pod{}
	for _, pod := range pods {
		if isLive(pod) {
			for _, budget := range index.Covering(pod) {
				selected[budget] = append(selected[budget], pod)
			}
		}
	}
	return selected
}

// recount gives a PodDisruptionBudget the status that it would get from the pods that there are now.
func (c cluster) recount(budget *policyv1.PodDisruptionBudget) []string {
	if _, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector); err != nil {
		return nil
	}
	selected, healthy := c.selected[budget], 0
	for _, pod := range selected {
		if isReady(pod) {
			healthy++
		}
	}
	// Validation has refused a value that cannot be scaled.
	expected, desired, allowed := expectedPods(budget.Spec, selected), 0, 0
	if expected > 0 {
		if budget.Spec.MaxUnavailable != nil {
			spare, _ := intstr.GetScaledValueFromIntOrPercent(budget.Spec.MaxUnavailable, expected, true)
			desired = max(expected-spare, 0)
		} else {
			desired, _ = intstr.GetScaledValueFromIntOrPercent(budget.Spec.MinAvailable, expected, true)
		}
		allowed = max(healthy-desired, 0)
	}
	budget.Status = policyv1.PodDisruptionBudgetStatus{
		ExpectedPods: int32(expected), CurrentHealthy: int32(healthy), DesiredHealthy: int32(desired), DisruptionsAllowed: int32(allowed),
	}
	return []string{"allows " + display.Count(allowed, "eviction") + " among " + display.Count(len(selected), "pod")}
}

// expectedPods is how many pods Kubernetes expects under a budget. Where that is none, it allows no eviction.
// All but a plain minimum go by the controllers' replicas, which a DaemonSet or a Job does not have.
func expectedPods(spec policyv1.PodDisruptionBudgetSpec, selected []*corev1.Pod) (expected int) {
	switch {
	case spec.MinAvailable == nil && spec.MaxUnavailable == nil:
		return 0
	case spec.MaxUnavailable == nil && spec.MinAvailable.Type == intstr.Int:
		return len(selected)
	}
	for _, pod := range selected {
		owner := metav1.GetControllerOfNoCopy(pod)
		switch {
		case owner == nil:
		case owner.Kind == "DaemonSet", owner.Kind == "Job":
			return 0
		default:
			expected++
		}
	}
	return expected
}

func isLive(pod *corev1.Pod) bool { return pod.DeletionTimestamp == nil && !kube.IsFinished(pod) }

// isReady takes a bound pod without conditions, as written by hand, for ready.
func isReady(pod *corev1.Pod) bool {
	return kube.IsPodReady(pod) || pod.Spec.NodeName != "" && len(pod.Status.Conditions) == 0
}
