package nodeclaim

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/kube"
)

// narrow adds a requirement to a NodeClaim, if some offering of the types is still available with it.
func narrow(claim *karpv1.NodeClaim, types []joinerv1.InstanceType, requirement karpv1.Requirement) {
	narrower := append(slices.Clip(claim.Spec.Requirements), requirement)
	if len(narrower) <= maxRequirements && AnyOffering(types, narrower, true) {
		claim.Spec.Requirements = narrower
	}
}

// avoidZones keeps a NodeClaim that no plan has chosen zones for out of the impaired ones, if another will do.
func avoidZones(claim *karpv1.NodeClaim, types []joinerv1.InstanceType, impaired kube.ImpairedZones) {
	if len(impaired) > 0 {
		narrow(claim, types, karpv1.Requirement{Key: corev1.LabelTopologyZone, Operator: corev1.NodeSelectorOpNotIn, Values: impaired.Names()})
	}
}
