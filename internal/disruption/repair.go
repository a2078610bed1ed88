package disruption

import (
	"slices"

	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/disruption/health"
)

// IsReplacement reports whether nodes go for a reason at any price.
func IsReplacement(reason karpv1.DisruptionReason) bool {
	return reason == karpv1.DisruptionDrifted || reason == karpv1.DisruptionUnhealthy
}

// ReplacementReason returns why a node would be replaced, given the blockers that Planning found. Repair comes before drift.
func ReplacementReason(claim *karpv1.NodeClaim, blockers []Blocker) karpv1.DisruptionReason {
	if health.IsUnhealthy(claim) && !slices.ContainsFunc(blockers, func(b Blocker) bool { return b.OfRepair }) {
		return karpv1.DisruptionUnhealthy
	}
	return karpv1.DisruptionDrifted
}

// repairBlockers lists what keeps a plan from repairing an unhealthy node. It is empty for any other node.
func (c *Candidate) repairBlockers() []Blocker {
	if !health.IsUnhealthy(c.Claim) || c.Leaving {
		return nil
	}
	blockers := slices.Concat(c.healthBlockers(), c.Plan.ClosedBudgets[karpv1.DisruptionUnhealthy],
		c.protections(karpv1.DisruptionUnhealthy, c.Pods))
	for i := range blockers {
		blockers[i].OfRepair = true
	}
	return blockers
}

// healthBlockers says why the node does not need repair, if it does not.
func (c *Candidate) healthBlockers() []Blocker {
	switch {
	case !health.IsUnhealthy(c.Claim):
		return c.nodeBlocker(CausePlanOutdated, "it is no longer unhealthy")
	case health.DoNotRepair(c.Node):
		return c.nodeBlocker(CauseDoNotDisrupt, "the node has "+karpv1.AnnotationDoNotRepair)
	case health.IsOneOfMany(c.Claim):
		return c.nodeBlocker(CauseUnavailable, health.Describe(c.Claim))
	default:
		return nil
	}
}
