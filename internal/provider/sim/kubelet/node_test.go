package kubelet

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
)

func TestWhichReadyConditionsAreReplaced(t *testing.T) {
	now := time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	ready := func(status corev1.ConditionStatus, reason string) []corev1.NodeCondition {
		return []corev1.NodeCondition{{Type: corev1.NodeReady, Status: status, Reason: reason}}
	}
	reported := func(spec joinerv1.SimInstanceSpec) []corev1.NodeCondition {
		return conditionsOf(&joinerv1.SimInstance{Spec: spec}, now)
	}
	const yes, no, unknown = corev1.ConditionTrue, corev1.ConditionFalse, corev1.ConditionUnknown
	tests := map[string]struct {
		onNode, onInstance []corev1.NodeCondition
		want               corev1.ConditionStatus
	}{
		"none":                          {want: yes},
		"its own":                       {onNode: reported(joinerv1.SimInstanceSpec{Fault: joinerv1.NeverReady}), want: yes},
		"one that the instance had set": {onNode: reported(joinerv1.SimInstanceSpec{Conditions: ready(no, "Broken")}), want: yes},
		"the node controller's":         {onNode: ready(unknown, "NodeStatusUnknown"), want: yes},
		"not someone else's":            {onNode: ready(unknown, ""), want: unknown},
		"nor its own, once edited":      {onNode: ready(no, "KubeletReady"), want: no},
		"unless the instance sets one":  {onNode: ready(unknown, ""), onInstance: ready(no, "Broken"), want: no},
	}
	for name, tc := range tests {
		t.Run(name, func(t *testing.T) {
			instance := &joinerv1.SimInstance{Spec: joinerv1.SimInstanceSpec{Conditions: tc.onInstance}}
			node := &corev1.Node{Status: corev1.NodeStatus{Conditions: tc.onNode}}
			got, _ := withConditions(tc.onNode, conditionsToReport(instance, node, now), now)
			if len(got) != 4 || got[0].Status != tc.want {
				t.Errorf("got %+v, want Ready=%s and the three other conditions", got, tc.want)
			}
		})
	}
}
