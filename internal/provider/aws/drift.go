package aws

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	awsv1 "github.com/joiner-autoscaler/joiner/api/aws/v1"
	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/provider/aws/account"
	"github.com/joiner-autoscaler/joiner/internal/provider/aws/catalog"
	"github.com/joiner-autoscaler/joiner/internal/provider/aws/nodeclass"
)

// Drift names the first way in which an instance differs from its NodeClass. A selector
// that matches nothing, or has not been looked up since it was edited, is no evidence.
func (p *Provider) Drift(ctx context.Context, claim *karpv1.NodeClaim) (string, error) {
	id, launched := account.InstanceID(claim.Status.ProviderID)
	class, err := p.class(ctx, claim.Spec.NodeClassRef)
	if class == nil || !launched {
		return "", err
	}
	hash := claim.Annotations[awsv1.AnnotationHash]
	sameVersion := claim.Annotations[awsv1.AnnotationHashVersion] == nodeclass.HashVersion
	if sameVersion && hash != "" && hash != nodeclass.Hash(class, p.controlPlane.CABundle()) {
		return awsv1.ReasonNodeClassDrift, nil
	}
	if p.imageDrifted(claim, class) {
		return awsv1.ReasonAMIDrift, nil
	}
	// A cached instance is enough to rule drift out, but drift is reported only after a fresh read.
	if instance, seen := p.seen.Get(id); !seen || p.instanceDrift(instance, class) != "" {
		instance, _, err := p.instance(ctx, claim.Status.ProviderID)
		if reason := p.instanceDrift(instance, class); reason != "" || err != nil {
			return reason, typed(err)
		}
	}
	if !nodeclass.Holds(class, awsv1.ConditionPlacementGroup) {
		return "", nil
	}
	group, err := p.supply.KnownPlacementGroup(ctx, class)
	has := claim.Labels[awsv1.LabelPlacementGroupID]
	if err == nil && (group == nil && has != "" || group != nil && has != group.ID) {
		return awsv1.ReasonPlacementGroupDrift, nil
	}
	return "", typed(err)
}

func (p *Provider) imageDrifted(claim *karpv1.NodeClaim, class *awsv1.EC2NodeClass) bool {
	hardware := p.supply.Hardware(claim.Labels[corev1.LabelInstanceTypeStable])
	if hardware == nil || claim.Status.ImageID == "" || !nodeclass.Holds(class, awsv1.ConditionAMIs) {
		return false
	}
	image, found := catalog.ImageFor(class.Status.AMIs, hardware.Labels(p.account.Region, class.Spec.Family()))
	// If EC2 hides the type's variant of the latest release, there is nothing to compare with.
	return image.ID != claim.Status.ImageID && (found || !nodeclass.FollowsLatest(class))
}

// instanceDrift compares only what EC2 has shown: a starting or terminating instance may lack its network.
func (p *Provider) instanceDrift(instance account.Instance, class *awsv1.EC2NodeClass) string {
	status := &class.Status
	groups := sets.New[string]()
	for _, group := range status.SecurityGroups {
		groups.Insert(group.ID)
	}
	switch {
	case len(instance.SecurityGroups) > 0 && nodeclass.Holds(class, awsv1.ConditionSecurityGroups) &&
		!groups.Equal(sets.New(instance.SecurityGroups...)):
		return awsv1.ReasonSecurityGroupDrift
	case instance.Subnet != "" && nodeclass.Holds(class, awsv1.ConditionSubnets) &&
		!slices.ContainsFunc(status.Subnets, func(s awsv1.Subnet) bool { return s.ID == instance.Subnet }):
		return awsv1.ReasonSubnetDrift
	case instance.Reservation != "" && !p.supply.NoReservations && nodeclass.Holds(class, awsv1.ConditionReservations) &&
		!slices.ContainsFunc(status.CapacityReservations, func(r awsv1.CapacityReservation) bool { return r.ID == instance.Reservation }):
		return awsv1.ReasonCapacityReservationDrift
	default:
		return ""
	}
}
