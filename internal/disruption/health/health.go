// Package health defines how a node that is due for repair is marked on its NodeClaim, so that every loop and command sees it.
package health

import (
	corev1 "k8s.io/api/core/v1"

	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/kube"
)

// IsUnhealthy reports whether the node of a NodeClaim, which may be nil, has been unhealthy for longer than its provider tolerates.
func IsUnhealthy(claim *karpv1.NodeClaim) bool {
	return claim != nil && claim.Status.Conditions.IsTrue(joinerv1.ConditionUnhealthy)
}

// Describe says what is wrong with an unhealthy node, as a clause. It returns "" for any other.
func Describe(claim *karpv1.NodeClaim) string {
	if !IsUnhealthy(claim) {
		return ""
	}
	return claim.Status.Conditions.Get(joinerv1.ConditionUnhealthy).Message
}

// IsOneOfMany reports whether so many nodes are unhealthy along with this one that none of them is repaired.
func IsOneOfMany(claim *karpv1.NodeClaim) bool {
	return IsUnhealthy(claim) && claim.Status.Conditions.Get(joinerv1.ConditionUnhealthy).Reason == joinerv1.ReasonTooManyUnhealthyNodes
}

// DoNotRepair reports whether a user keeps a Node, which may be nil, from being repaired.
func DoNotRepair(node *corev1.Node) bool {
	return node != nil && node.Annotations[karpv1.AnnotationDoNotRepair] == "true"
}

// NeedsRepair reports whether a node is unhealthy, and neither IsOneOfMany nor DoNotRepair keeps it. Either object may be nil.
func NeedsRepair(node *corev1.Node, claim *karpv1.NodeClaim) bool {
	return IsUnhealthy(claim) && !IsOneOfMany(claim) && !DoNotRepair(node)
}

// CannotDrain reports whether a node needs repair and is not Ready. Its pods are then out of service, and its kubelet may
// never confirm that they have stopped. So nothing is gained by protecting them, and only the end of its instance frees them.
func CannotDrain(node *corev1.Node, claim *karpv1.NodeClaim) bool {
	return NeedsRepair(node, claim) && kube.IsDown(node)
}
