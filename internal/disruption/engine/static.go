package engine

import (
	"cmp"
	"slices"

	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/disruption"
	"github.com/joiner-autoscaler/joiner/internal/disruption/workload"
	"github.com/joiner-autoscaler/joiner/internal/nodeclaim"
	"github.com/joiner-autoscaler/joiner/internal/nodepool/replicas"
	"github.com/joiner-autoscaler/joiner/internal/rollout"
	"github.com/joiner-autoscaler/joiner/internal/snapshot"
)

// replaceStatic starts the replacement of static pools' unhealthy and drifted nodes, one for one.
func (e *Engine) replaceStatic(s *cycle, o *candidates, options snapshot.Options) {
	var replaceable []int
	existing, staying := map[string]int{}, map[string]int64{}
	for i, at := range o.states {
		if !s.isStatic(at) || options.Gates.NoStaticPools {
			continue
		}
		existing[at.pool]++
		if !at.isDeleted() && !at.moving && !rollout.IsExtra(at.claim, s.canaries()) {
			staying[at.pool]++
			if at.is(karpv1.ConditionInitialized) && at.replaces() == "" {
				replaceable = append(replaceable, i)
			}
		}
	}
	e.startMoves(s, e.removeSpareCanaries(s))
	for _, reason := range []karpv1.DisruptionReason{karpv1.DisruptionUnhealthy, karpv1.DisruptionDrifted} {
		due := slices.DeleteFunc(slices.Clone(replaceable), func(i int) bool { return !o.states[i].is(string(reason)) || o.states[i].moving })
		slices.SortFunc(due, func(a, b int) int { return compareDue(o.states[a], o.states[b], reason) })
		// Only these use up a slot, since a move that starts counts as waiting.
		awaitingHooks := replacementSlots{}
		for _, i := range due {
			at, pool := o.states[i], s.pools[o.states[i].pool]
			if staying[at.pool] > *pool.Spec.Replicas || !pool.Status.Conditions.IsTrue(karpv1.ConditionReady) {
				continue
			}
			s.Eligible[reason]++
			p, stays := e.planStatic(s, o, i, reason, existing[at.pool])
			switch {
			case stays != "" && reason == karpv1.DisruptionUnhealthy:
				at.unrepaired = stays
			case stays != "":
				s.publish(at, disruptionBlocked, "The node has drifted, but stays: "+stays)
			case p == nil:
			case !awaitingHooks.take(s, at, reason):
				at.unrepaired = cmp.Or(at.unrepaired, noRepairBudget)
			default:
				if e.startMoves(s, []*plannedMove{p}); at.moving {
					awaitingHooks[at.pool]--
					existing[at.pool] += len(p.replacements)
				}
			}
		}
	}
}

// planStatic returns the move that replaces a node of a static pool with so many NodeClaims, or else why the node stays.
// It returns neither if the node terminates first, or waits for its canary.
func (e *Engine) planStatic(s *cycle, o *candidates, node int, reason karpv1.DisruptionReason, existing int) (_ *plannedMove, stays string) {
	at := o.states[node]
	pool, offerings := s.pools[at.pool], s.Options().Offerings[at.pool]
	canary, replaced := s.canaries()[at.name], s.isReplacedByCanary(at)
	c := e.candidate(s, at, reason, workload.Missing)
	c.Engine.LaunchProblem, c.Engine.PoolBackoff = offerings.Problem, e.backoffs.pools[at.pool].problem(s.Now)
	if canary != nil && !s.isProved(canary) {
		c.Engine.UnprovenCanary = canary.Name
	}
	if result := disruption.Eligibility(c, disruption.StartingStatic); result.IsBlocked() {
		return nil, result.Why()
	}
	if replaced {
		return unplannedMove(reason, at), ""
	}
	if canary == nil {
		if stays, applies := e.terminateFirst(s, o, node, reason); applies {
			return nil, stays
		}
	}
	switch {
	case replicas.NodesLeft(pool, existing) <= 0:
		return nil, disruption.AtNodeLimit
	case canary != nil:
		return nil, ""
	case int64(existing) < *pool.Spec.Replicas:
		// A replacement could take the room of the node that is missing.
		return nil, "its pool has fewer nodes than spec.replicas"
	default:
		return unplannedMove(reason, at, nodeclaim.New(pool, offerings)), ""
	}
}

// removeSpareCanaries plans a move, with no launch, for each spare canary.
func (e *Engine) removeSpareCanaries(s *cycle) (planned []*plannedMove) {
	slots := replacementSlots{}
	for _, old := range sortedKeys(s.canaries()) {
		at := s.named[s.canaries()[old].Name]
		if at.moving || !s.isSpareCanary(at) {
			continue
		}
		result := disruption.Eligibility(e.candidate(s, at, karpv1.DisruptionDrifted, workload.Missing), disruption.StartingStatic)
		if result.IsBlocked() {
			s.publish(at, disruptionBlocked, "The canary is of no more use, but stays: "+result.Why())
		} else if slots.take(s, at, karpv1.DisruptionDrifted) {
			planned = append(planned, unplannedMove(karpv1.DisruptionDrifted, at))
		}
	}
	return planned
}

// isSpareCanary reports whether a node is a static pool's canary that will replace nothing, while the node that it stands in for is up.
func (s *cycle) isSpareCanary(n *nodeState) bool {
	rolloutState := s.Rollouts[n.name]
	if rolloutState == nil || !s.isStatic(n) || !n.is(karpv1.ConditionInitialized) || !s.named[rollout.CanaryFor(n.claim)].isUp() {
		return false
	}
	return rolloutState.HasGivenUp(joinerv1.RevisionOf(n.claim)) || s.isProved(n.claim) && n.is(karpv1.ConditionDrifted)
}

// isReplacedByCanary reports whether a canary that was launched for the node has proved its revision, and is up.
func (s *cycle) isReplacedByCanary(n *nodeState) bool {
	canary := s.canaries()[n.name]
	return canary != nil && s.isProved(canary) && s.named[canary.Name].isUp() && !canary.Status.Conditions.IsTrue(karpv1.ConditionDrifted)
}

// isProved reports whether a canary's revision has become its pool's current one. The old node's
// drift does not show that, since an edit of the pool's template drifts it during a trial too.
func (s *cycle) isProved(canary *karpv1.NodeClaim) bool {
	rolloutState := s.Rollouts[canary.Name]
	return rolloutState != nil && rolloutState.Equivalent(joinerv1.RevisionOf(canary), rolloutState.Status.CurrentRevision)
}

// leavesPoolShort reports whether a move with so many launches would take a node from a static pool that has none in its place.
func (s *cycle) leavesPoolShort(n *nodeState, launches int) bool {
	return launches == 0 && s.isStatic(n) && !n.terminatesFirst() && !s.isReplacedByCanary(n) && !s.isSpareCanary(n)
}

// unplannedMove returns a move that replaces a node with no plan for its pods.
func unplannedMove(reason karpv1.DisruptionReason, at *nodeState, replacements ...*karpv1.NodeClaim) *plannedMove {
	return &plannedMove{reason: reason, old: []*nodeState{at}, replacements: replacements}
}
