package disruption

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/planner"
)

// starting narrows the result of Planning, whose Mode must not be Keep. If it returns Replace, the caller still has
// to find room in the budget, and uses Consolidation until it does.
func (c *Candidate) starting() Result {
	engine, empty := &c.Engine, IsEmpty(c.Pods)
	reason := ReasonFor(engine.Planned.Mode, empty)
	if c.Reason == karpv1.DisruptionUnhealthy {
		reason = c.Reason
	}
	if blockers := c.startBlockers(reason); len(blockers) > 0 {
		return Result{Mode: planner.Keep, Blockers: blockers}
	}

	asEmpty := planner.Keep
	if empty {
		asEmpty = min(engine.Planned.Consolidation, planner.IfEmpty)
	}
	// A node that has no pod to move can go as Empty while it waits for anything else.
	whileWaiting := asEmpty
	if engine.HasPodsToMove {
		whileWaiting = planner.Keep
	}
	mode, blockers := planner.IfCheaper, c.failures()
	switch {
	case len(blockers) > 0:
		mode = whileWaiting
	case IsReplacement(reason) && c.Budget.Limit(c.Pool.Name, reason) > 0:
		return Result{Mode: planner.Replace, Consolidation: whileWaiting}
	case engine.Planned.Consolidation != planner.IfCheaper:
		mode = asEmpty
	case engine.InAdoptionGrace:
		mode, blockers = asEmpty, c.nodeBlocker(CauseAdoptionGrace, "it was adopted within --adoption-grace")
	}
	return Result{Mode: mode, Consolidation: mode, Blockers: blockers}
}

// startBlockers returns what keeps even an empty node out of a move.
func (c *Candidate) startBlockers(reason karpv1.DisruptionReason) []Blocker {
	if blockers := c.paused(); len(blockers) > 0 {
		return blockers
	}
	if reason != karpv1.DisruptionUnhealthy && c.Budget.HasDead(c.Claim) && !c.Budget.Allows(c.Claim, reason) {
		// A move that included it could never finish, and would hold up healthy nodes.
		return c.poolBlocker(CauseBudget, "it is not Ready, and its pool has too many nodes out of service")
	}
	if blockers := c.hookObjection(); len(blockers) > 0 {
		return blockers
	}
	if c.PodsIncoming {
		return c.nodeBlocker(CauseUnavailable, podsIncoming)
	}
	return nil
}

// paused names the pause for which the ledger allows nothing, if there is one.
func (c *Candidate) paused() []Blocker {
	if c.Pool == nil || c.Budget == nil {
		return nil
	}
	return pauseBlocker(c.Budget.Pause(c.Pool.Name))
}

func (c *Candidate) hookObjection() []Blocker {
	if c.Engine.HookObjection == nil {
		return nil
	}
	objection := c.Engine.HookObjection()
	if objection == "" {
		return nil
	}
	return hookBlocker(objection)
}

// failures lists what has gone wrong with the node's earlier moves, the node or its workloads.
func (c *Candidate) failures() []Blocker {
	return withEvents(slices.Concat(
		c.nodeBlocker(CauseBackoff, c.Engine.Backoff),
		c.nodeBlocker(CauseBackoff, c.Engine.StuckWorkload),
		c.duplicate(),
		c.UnreadyWorkloads,
	))
}

// staticBlockers lists the failures, and what keeps a static NodePool from replacing the node.
func (c *Candidate) staticBlockers() []Blocker {
	blockers := slices.Concat(
		c.paused(),
		c.poolBlocker(CauseUnavailable, c.Engine.LaunchProblem),
		c.failures(),
		c.poolBlocker(CauseBackoff, c.Engine.PoolBackoff),
	)
	if canary := c.Engine.UnprovenCanary; canary != "" {
		why := fmt.Sprintf("its replacement, the canary %s, has yet to prove its revision; see `joiner rollout status %s`", canary, c.Pool.Name)
		blockers = append(blockers, c.nodeBlocker(CauseUnavailable, why)...)
	}
	return blockers
}

// moveBlockers lists what takes the node out of its move.
func (c *Candidate) moveBlockers() []Blocker {
	if blockers := c.paused(); len(blockers) > 0 {
		return blockers
	}
	blockers := slices.Concat(c.lastingBlockers(), c.duplicate(), c.UnreadyWorkloads)
	switch {
	case c.Pool != nil && c.Budget != nil && c.Budget.Limit(c.Pool.Name, c.Reason) == 0:
		return append(blockers, c.poolBlocker(CauseBudget, "its pool's budget allows no disruption now")...)
	case c.Engine.LacksReplacement:
		return append(blockers, c.nodeBlocker(CausePlanOutdated, "the node that was to take its place no longer can")...)
	default:
		return blockers
	}
}

// lastingBlockers returns why the node should no longer go for its Reason. It leaves out PodDisruptionBudgets that are
// only exhausted for now.
func (c *Candidate) lastingBlockers() []Blocker {
	switch {
	case c.Pool == nil:
		return c.nodeBlocker(CauseUnavailable, "its pool is gone")
	case c.Node == nil:
		return c.nodeBlocker(CauseUnavailable, "its Node is gone")
	}
	if blockers := c.hookObjection(); len(blockers) > 0 {
		return blockers
	}
	if blockers := c.reasonBlockers(); len(blockers) > 0 {
		return blockers
	}
	var pinned []*corev1.Pod
	for _, pod := range c.Pods {
		if IsPinned(pod, c.PDBs, c.Now) {
			pinned = append(pinned, pod)
		}
	}
	return c.protections(c.Reason, pinned)
}

// reasonBlockers returns why the Reason no longer applies to the node.
func (c *Candidate) reasonBlockers() []Blocker {
	settings := &c.Pool.Spec.Disruption
	switch {
	case c.Reason == karpv1.DisruptionUnhealthy:
		return c.healthBlockers()
	case c.Reason == karpv1.DisruptionDrifted && !c.isDrifted() && !c.Engine.SpareCanary && !c.Engine.NeededForCanary:
		return c.nodeBlocker(CausePlanOutdated, "it is no longer drifted")
	case c.Reason == karpv1.DisruptionDrifted:
		return nil
	case settings.ConsolidateAfter == karpv1.Never:
		return c.poolBlocker(CauseConsolidateAfter, neverConsolidate)
	case (c.Reason == karpv1.DisruptionEmpty || settings.ConsolidationPolicy == karpv1.WhenEmpty) && !IsEmpty(c.Pods):
		return c.nodeBlocker(CausePlanOutdated, "it is not empty")
	default:
		return c.workBlockers()
	}
}

// exhaustedBudget returns a blocker if the NodePool's budgets have no room for the node's drain now.
func (c *Candidate) exhaustedBudget() []Blocker {
	if c.Budget == nil || c.Budget.Allows(c.Claim, c.Reason) {
		return nil
	}
	if blockers := c.paused(); len(blockers) > 0 {
		return blockers
	}
	limit := c.Budget.Limit(c.Pool.Name, c.Reason)
	if limit == 0 {
		return c.poolBlocker(CauseBudget, zeroBudget(c.Reason))
	}
	return c.poolBlocker(CauseBudget, fmt.Sprintf("its pool's disruption budget of %d is used up", limit))
}
