package kubelet

import (
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	"github.com/joiner-autoscaler/joiner/internal/kube"
)

const kubeletVersion = "simulated"

// Reasons in a Ready condition. The last is the node controller's, for a kubelet that is silent.
const (
	reasonReady    = "KubeletReady"
	reasonNotReady = "KubeletNotReady"
	reasonUnknown  = "NodeStatusUnknown"
)

// overrideNote ends the message of a condition that the SimInstance asks for.
const overrideNote = "(set by the SimInstance)"

// isSimulated tells the Nodes of simulated instances from all others, which are never touched.
func isSimulated(node *corev1.Node) bool {
	return node.Status.NodeInfo.KubeletVersion == kubeletVersion || node.Spec.ProviderID == ProviderID(node.Name)
}

func newNode(instance *joinerv1.SimInstance, now time.Time) *corev1.Node {
	spec := instance.Spec.DeepCopy()
	labels := map[string]string{corev1.LabelHostname: instance.Name}
	maps.Copy(labels, spec.Labels)
	for alias, stable := range kube.Aliases() {
		if value, ok := labels[stable]; ok {
			labels[alias] = value
		}
	}
	for _, name := range spec.DRAOnly {
		delete(spec.Capacity, name)
		delete(spec.Allocatable, name)
	}
	conditions, _ := withConditions(nil, conditionsOf(instance, now), now)
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: instance.Name, Labels: labels},
		Spec:       corev1.NodeSpec{ProviderID: providerIDOf(instance), Taints: spec.Taints},
		Status: corev1.NodeStatus{
			Capacity:    spec.Capacity,
			Allocatable: spec.Allocatable,
			Conditions:  conditions,
			NodeInfo: corev1.NodeSystemInfo{
				KubeletVersion:  kubeletVersion,
				OSImage:         spec.Image,
				OperatingSystem: labels[corev1.LabelOSStable],
				Architecture:    labels[corev1.LabelArchStable],
			},
		},
	}
}

// conditionsOf returns what the instance's kubelet reports. Ready comes first.
func conditionsOf(instance *joinerv1.SimInstance, now time.Time) []corev1.NodeCondition {
	conditions := []corev1.NodeCondition{
		{Type: corev1.NodeReady, Status: corev1.ConditionTrue, Reason: reasonReady},
		{Type: corev1.NodeMemoryPressure, Status: corev1.ConditionFalse, Reason: "KubeletHasSufficientMemory"},
		{Type: corev1.NodeDiskPressure, Status: corev1.ConditionFalse, Reason: "KubeletHasNoDiskPressure"},
		{Type: corev1.NodePIDPressure, Status: corev1.ConditionFalse, Reason: "KubeletHasSufficientPID"},
	}
	if instance.Spec.Fault == joinerv1.NeverReady || now.Before(instance.Spec.ReadyAt.Time) {
		conditions[0] = corev1.NodeCondition{
			Type: corev1.NodeReady, Status: corev1.ConditionFalse, Reason: reasonNotReady, Message: "the network is not set up",
		}
	}
	for _, override := range instance.Spec.Conditions {
		override.Message = strings.TrimSpace(override.Message + " " + overrideNote)
		if at := indexOf(conditions, override.Type); at >= 0 {
			conditions[at] = override
		} else {
			conditions = append(conditions, override)
		}
	}
	return conditions
}

// conditionsToReport leaves Ready out while the Node has one that someone else wrote, unless the SimInstance sets its own.
// A real kubelet would replace it within seconds, but then only a real fault could keep a Node unready.
func conditionsToReport(instance *joinerv1.SimInstance, node *corev1.Node, now time.Time) []corev1.NodeCondition {
	conditions := conditionsOf(instance, now)
	at := indexOf(node.Status.Conditions, corev1.NodeReady)
	if at < 0 || isReplaceable(node.Status.Conditions[at]) || indexOf(instance.Spec.Conditions, corev1.NodeReady) >= 0 {
		return conditions
	}
	return conditions[1:]
}

// isReplaceable reports whether a Ready condition is this kubelet's or the node controller's.
func isReplaceable(ready corev1.NodeCondition) bool {
	usual := map[corev1.ConditionStatus]string{
		corev1.ConditionTrue: reasonReady, corev1.ConditionFalse: reasonNotReady, corev1.ConditionUnknown: reasonUnknown,
	}
	return ready.Reason == usual[ready.Status] || strings.HasSuffix(ready.Message, overrideNote)
}

// withConditions lays wanted over a copy of current. A wanted condition may bring its own transition time.
func withConditions(current, wanted []corev1.NodeCondition, now time.Time) (merged []corev1.NodeCondition, changed bool) {
	merged = slices.Clone(current)
	for _, condition := range wanted {
		at := indexOf(merged, condition.Type)
		if at < 0 {
			at, merged = len(merged), append(merged, corev1.NodeCondition{})
		}
		old := merged[at]
		if condition.LastTransitionTime.IsZero() {
			condition.LastTransitionTime = old.LastTransitionTime
			if old.Status != condition.Status {
				condition.LastTransitionTime = metav1.NewTime(now)
			}
		}
		if old.Status != condition.Status || old.Reason != condition.Reason || old.Message != condition.Message ||
			!old.LastTransitionTime.Equal(&condition.LastTransitionTime) {
			condition.LastHeartbeatTime = metav1.NewTime(now)
			merged[at], changed = condition, true
		}
	}
	return merged, changed
}

func indexOf(conditions []corev1.NodeCondition, conditionType corev1.NodeConditionType) int {
	return slices.IndexFunc(conditions, func(c corev1.NodeCondition) bool { return c.Type == conditionType })
}
