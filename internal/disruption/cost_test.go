package disruption

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/joiner-autoscaler/joiner/internal/kube/kubetest"
)

func TestCosts(t *testing.T) {
	deletionCost := func(cost string) string {
		return "metadata: {annotations: {controller.kubernetes.io/pod-deletion-cost: '" + cost + "'}}"
	}
	disruptionCost := func(cost string) string {
		return "metadata: {annotations: {controller.kubernetes.io/pod-deletion-cost: '-67108864', karpenter.sh/disruption-cost: '" + cost + "'}}"
	}
	for text, want := range map[string]float64{
		disruptionCost("134217728"):     2,
		disruptionCost("-134217728"):    0,
		disruptionCost("2147483647"):    10,
		disruptionCost("99999999999"):   1,
		disruptionCost("1.5"):           1,
		"":                              1,
		"spec: {priority: 33554432}":    2,
		"spec: {priority: -33554432}":   0,
		"spec: {priority: 2000000000}":  10,
		"spec: {priority: -2000000000}": -10,
		deletionCost("-67108864"):       0.5,
		"metadata: {annotations: {controller.kubernetes.io/pod-deletion-cost: '-1', joiner.dev/set-deletion-cost: 'true'}}": 1,
		deletionCost("-1"):  1 - 1.0/(1<<27),
		deletionCost("NaN"): 1,
	} {
		pods := []*corev1.Pod{kubetest.Parse[corev1.Pod](t, text), kubetest.Parse[corev1.Pod](t, "status: {phase: Succeeded}")}
		if got := PodCost(pods[0]); got != want {
			t.Errorf("PodCost(%s) = %v, want %v", text, got, want)
		}
		if cost, empty := NodeCost(pods), IsEmpty(pods); cost != 1+max(want, 0) || empty != (want <= 0) {
			t.Errorf("a node with %s costs %v, empty: %t", text, cost, empty)
		}
	}
}
