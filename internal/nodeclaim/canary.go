package nodeclaim

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/kube"
	"github.com/joiner-autoscaler/joiner/internal/nodepool/team"
	"github.com/joiner-autoscaler/joiner/internal/offerings"
	"github.com/joiner-autoscaler/joiner/internal/snapshot"
)

// NewCanary returns a NodeClaim that is as similar to an old one as the NodePool and its offerings allow, so that it can take the
// old one's pods. The owner is the old one's TeamPool, or nil. It returns nil if no offering fits, or if the TeamPool has changed.
func NewCanary(pool *karpv1.NodePool, owner *joinerv1.TeamPool, offered snapshot.PoolOfferings, old *karpv1.NodeClaim) *karpv1.NodeClaim {
	claim := newWithLabels(pool, offered, old.Labels)
	claim.Annotations[joinerv1.CanaryAnnotation] = old.Name
	Purpose{Cause: ForCanary}.writeTo(claim)
	if owner != nil {
		if team.Drift(old, owner, team.Acceptance{}) != "" {
			return nil
		}
		AssignToTeam(claim, owner)
		claim.Spec.Requirements = append(claim.Spec.Requirements, owner.Spec.Requirements...)
	}
	if !AnyOffering(offered.Types, claim.Spec.Requirements, true) {
		return nil
	}
	// A choice of types would be settled by price, and the cheapest may not even hold the DaemonSets.
	for i := range claim.Spec.Requirements {
		if r := &claim.Spec.Requirements[i]; r.MinValues != nil {
			r.MinValues, claim.Annotations[karpv1.AnnotationMinValuesRelaxed] = nil, "true"
		}
	}
	// A node is not initialized until it offers all that was requested, so an image that lacks a device's driver fails.
	types := offered.Types
	if largeEnough := typesThatFit(types, old.Spec.Resources.Requests); AnyOffering(largeEnough, claim.Spec.Requirements, true) {
		types, claim.Spec.Resources.Requests = largeEnough, old.Spec.Resources.Requests.DeepCopy()
	}
	avoidZones(claim, types, offered.ImpairedZones)
	for _, key := range []string{corev1.LabelInstanceTypeStable, karpv1.LabelCapacityType, corev1.LabelTopologyZone} {
		narrow(claim, types, karpv1.Requirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: []string{old.Labels[key]}})
	}
	// Only the same type is sure to have the devices of the old one's DRA drivers.
	drivers := old.Annotations[karpv1.AnnotationRequestedDRADrivers]
	if drivers != "" && slices.Equal(offerings.PlannedTypes(claim), []string{old.Labels[corev1.LabelInstanceTypeStable]}) {
		claim.Annotations[karpv1.AnnotationRequestedDRADrivers] = drivers
	}
	return claim
}

// typesThatFit returns the types that have room for the requests.
func typesThatFit(types []joinerv1.InstanceType, requests corev1.ResourceList) []joinerv1.InstanceType {
	return slices.DeleteFunc(slices.Clone(types), func(t joinerv1.InstanceType) bool {
		for name, wanted := range requests {
			if wanted.Cmp(t.Allocatable[name]) > 0 {
				return true
			}
		}
		return false
	})
}

// AnyOffering reports whether the requirements allow some offering, going by the labels that the provider sets.
func AnyOffering(types []joinerv1.InstanceType, requirements []karpv1.Requirement, inStock bool) bool {
	term := kube.Requirements(requirements)
	for i := range types {
		for j := range types[i].Offerings {
			offering := &types[i].Offerings[j]
			if (!inStock || !offering.Unavailable) && offerings.MayMatch(&types[i], offering, term) {
				return true
			}
		}
	}
	return false
}
