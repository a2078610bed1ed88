package v1

import corev1 "k8s.io/api/core/v1"

// Labels on NodeClaims and Nodes.
const (
	LabelNodePool     = Group + "/nodepool"
	LabelCapacityType = Group + "/capacity-type"
	// LabelRegistered and LabelInitialized are "true" on a Node that has reached that stage.
	LabelRegistered  = Group + "/registered"
	LabelInitialized = Group + "/initialized"
	// LabelDoNotSyncTaints, if "true" on a joining Node, keeps its NodeClaim's taints off it.
	LabelDoNotSyncTaints = Group + "/do-not-sync-taints"
)

// The values of LabelCapacityType, in order of preference.
const (
	CapacityTypeReserved = "reserved"
	CapacityTypeSpot     = "spot"
	CapacityTypeOnDemand = "on-demand"
)

// ExcludeFromLoadBalancersValue is the value of corev1.LabelNodeExcludeBalancers on a draining Node.
const ExcludeFromLoadBalancersValue = "karpenter"

// Annotations.
const (
	// AnnotationDoNotDisrupt is set by users, on a Pod or a Node.
	AnnotationDoNotDisrupt = Group + "/do-not-disrupt"
	// AnnotationDoNotRepair is set by users, on a Node.
	AnnotationDoNotRepair = Group + "/do-not-repair"
	// AnnotationDisruptionCost is set by users on a Pod, to weigh its eviction in consolidation.
	AnnotationDisruptionCost = Group + "/disruption-cost"
	// AnnotationNodePoolHash is a digest of a NodePool's template, on the NodePool and on each NodeClaim made from it.
	AnnotationNodePoolHash        = Group + "/nodepool-hash"
	AnnotationNodePoolHashVersion = Group + "/nodepool-hash-version"
	// AnnotationTerminationTimestamp is when a NodeClaim's drain must end, in RFC 3339.
	AnnotationTerminationTimestamp   = Group + "/nodeclaim-termination-timestamp"
	AnnotationMinValuesRelaxed       = Group + "/nodeclaim-min-values-relaxed"
	AnnotationPriceOverlayApplied    = Group + "/price-overlay-applied"
	AnnotationCapacityOverlayApplied = Group + "/capacity-overlay-applied"
	// AnnotationRequestedDRADrivers lists, with commas, the drivers that a NodeClaim's initialization waits for.
	AnnotationRequestedDRADrivers = Group + "/requested-dra-drivers"
)

// NodePoolHashVersion is the value of AnnotationNodePoolHashVersion. Hashes of different versions cannot be compared.
const NodePoolHashVersion = "v3"

// FinalizerTermination keeps a NodeClaim and its Node until the instance is terminated.
const FinalizerTermination = Group + "/termination"

// ResourceNodes counts nodes in a NodePool's limits and status.
const ResourceNodes corev1.ResourceName = "nodes"

// Taint keys.
const (
	TaintKeyUnregistered = Group + "/unregistered"
	TaintKeyDisrupted    = Group + "/disrupted"
)

// UnregisteredTaint keeps pods off a joining Node until it has its NodeClaim's labels and taints.
func UnregisteredTaint() corev1.Taint {
	return corev1.Taint{Key: TaintKeyUnregistered, Effect: corev1.TaintEffectNoExecute}
}

// DisruptedTaint keeps new pods off a Node that is about to be removed.
func DisruptedTaint() corev1.Taint {
	return corev1.Taint{Key: TaintKeyDisrupted, Effect: corev1.TaintEffectNoSchedule}
}
