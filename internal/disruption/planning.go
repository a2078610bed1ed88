package disruption

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/disruption/budget"
	"github.com/joiner-autoscaler/joiner/internal/disruption/health"
	"github.com/joiner-autoscaler/joiner/internal/kube"
	"github.com/joiner-autoscaler/joiner/internal/planner"
)

// conditionBeforeDisruption is False on a NodeClaim while a BeforeDisruption hook keeps its node.
const conditionBeforeDisruption = "BeforeDisruptionPassed"

// ClosedBudgets returns, for each reason that no node of a NodePool may go for now, the pause and the budget that say so.
// paused is the pause that covers the NodePool, or nil.
func ClosedBudgets(pool *karpv1.NodePool, paused *joinerv1.DisruptionPause, now time.Time) map[karpv1.DisruptionReason][]Blocker {
	closed, c := map[karpv1.DisruptionReason][]Blocker{}, &Candidate{Pool: pool}
	for _, reason := range karpv1.DisruptionReasons() {
		why := ""
		if limit, err := budget.Limit(pool, reason, 1, now); err != nil {
			why = "its pool has a budget that cannot be read: " + err.Error()
		} else if limit == 0 {
			why = zeroBudget(reason)
		}
		closed[reason] = append(pauseBlocker(paused), c.poolBlocker(CauseBudget, why)...)
	}
	return closed
}

func zeroBudget(reason karpv1.DisruptionReason) string {
	return "its pool's budgets allow no " + string(reason) + " node to be disrupted now"
}

// planning plans an unhealthy node as a repair. If something blocks that, it is planned like any other node.
func (c *Candidate) planning() Result {
	ofRepair := c.repairBlockers()
	result := c.plannedAs(health.IsUnhealthy(c.Claim) && len(ofRepair) == 0)
	for _, blocker := range ofRepair {
		same := func(b Blocker) bool { return b.hasSameObject(blocker) && b.Reason == blocker.Reason }
		if at := slices.IndexFunc(result.Blockers, same); at >= 0 {
			result.Blockers[at].OfRepair = true
		} else {
			result.Blockers = append(result.Blockers, blocker)
		}
	}
	return result
}

func (c *Candidate) plannedAs(repair bool) Result {
	if blockers := c.unavailable(repair); len(blockers) > 0 {
		if c.Pool != nil {
			blockers = append(blockers, c.protections(karpv1.DisruptionUnderutilized, c.Pods)...)
		}
		if c.isDrifted() && !c.Leaving {
			blockers = append(blockers, c.Plan.ClosedBudgets[karpv1.DisruptionDrifted]...)
		}
		return Result{Mode: planner.Keep, Blockers: blockers}
	}

	reason := ReasonFor(planner.IfCheaper, IsEmpty(c.Pods))
	result := c.consolidation(reason)
	if len(c.Plan.ClosedBudgets[reason]) == 0 {
		result.Consolidation = result.Mode
	}
	unready := c.UnreadyWorkloads
	switch {
	case repair:
		// The node may be why its workloads are not Ready.
		reason, unready = karpv1.DisruptionUnhealthy, nil
		result.Mode, result.Blockers = planner.Replace, nil
	case c.isDueForReplacement():
		reason = karpv1.DisruptionDrifted
		result.Mode, result.Blockers = planner.Replace, c.protections(reason, c.Pods)
		if result.IsBlocked() {
			result.Mode = planner.Keep
		}
	}

	temporary := slices.Concat(c.Plan.ClosedBudgets[reason], c.recordedObjection(), unready)
	result.Blockers = append(result.Blockers, temporary...)
	if c.Plan.ApplyTemporaryBlockers && len(temporary) > 0 || c.Plan.KeepBlocked && result.IsBlocked() {
		result.Mode = planner.Keep
	}
	return result
}

// unavailable returns why no plan may remove the node, for any reason and whatever runs on it.
func (c *Candidate) unavailable(repair bool) []Blocker {
	var why string
	static := c.Pool != nil && c.Pool.Spec.Replicas != nil
	switch {
	case c.Leaving:
		why = alreadyLeaving
	case c.Pool == nil:
		why = "it belongs to no NodePool"
	case c.Plan.OtherProvider:
		why = "its pool belongs to another provider"
	case c.Pool.DeletionTimestamp != nil:
		why = "it will go with its pool, which is being deleted"
	case c.Duplicate != "":
		return c.duplicate()
	case c.Claim == nil && !c.Plan.ClaimOptional:
		why = "it has no NodeClaim"
	case !kube.IsInitialized(c.Node, c.Claim):
		why = notInitialized
	case c.Plan.Replacement:
		why = "it is the replacement in a move that has not finished"
	case c.Plan.Canary:
		why = "it is the canary of a new revision"
	case c.Plan.BookedFor != "":
		why = "it has room booked for ProvisioningRequest " + c.Plan.BookedFor
	case c.PodsIncoming:
		why = podsIncoming
	case static && (!c.Plan.ReplaceStatic || !repair && !c.isDueForReplacement()):
		why = "its pool is static"
	case static && c.AtNodeLimit:
		why = AtNodeLimit
	}
	return c.nodeBlocker(CauseUnavailable, why)
}

func (c *Candidate) duplicate() []Blocker {
	return withEvents(c.nodeBlocker(CauseUnavailable, c.Duplicate))
}

// isDueForReplacement reports whether the node is planned as drifted. If a pause or a budget of zero is to keep it from being
// replaced, it is planned like any other node, and may still be consolidated.
func (c *Candidate) isDueForReplacement() bool {
	return c.isDrifted() && (!c.Plan.ApplyTemporaryBlockers || len(c.Plan.ClosedBudgets[karpv1.DisruptionDrifted]) == 0)
}

// recordedObjection returns the refusal of a BeforeDisruption hook, as the NodeClaim's condition shows it.
func (c *Candidate) recordedObjection() []Blocker {
	if c.Claim == nil {
		return nil
	}
	condition := c.Claim.Status.Conditions.Get(conditionBeforeDisruption)
	if condition == nil || condition.Status != metav1.ConditionFalse {
		return nil
	}
	return hookBlocker(condition.Message)
}
