package engine

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/disruption"
	"github.com/joiner-autoscaler/joiner/internal/disruption/workload"
	"github.com/joiner-autoscaler/joiner/internal/nodepool/team"
	"github.com/joiner-autoscaler/joiner/internal/planner"
)

// maxTrials bounds the nodes for which one plan works out whether they can terminate first, since each takes plans of its own.
const maxTrials = 4

// terminateFirst starts a move that launches nothing, if a node can be replaced only once it is gone. Provisioning, or the
// loop of static pools, then launches what is missing. applies is false if the order is not the problem.
// Otherwise stays says why no move starts, unless only hooks have yet to answer.
func (e *Engine) terminateFirst(s *cycle, o *candidates, node int, reason karpv1.DisruptionReason) (stays string, applies bool) {
	at := o.states[node]
	if !o.HoldsLastCapacity(node) {
		return "", false
	}
	if !s.isStatic(at) {
		s.trials++
	}
	cause := o.MustTerminateFirst(node, at.makesRoomForCanary)
	if cause == "" {
		return "", false
	}
	gates := s.Options().Gates
	if gate, on := gates.TerminatesFirst(reason); !on {
		return cause + "; with the feature gate " + gate + " it would be removed first", true
	}
	if wait := e.terminationWait(s, o, node, reason); wait != "" {
		return cause + ", and it cannot be removed first yet: " + wait, true
	}
	e.startMoves(s, []*plannedMove{{reason: reason, old: []*nodeState{at}, terminatesFirst: cause}})
	return "", true
}

// terminationWait says why the pool or the node's workloads cannot do without the node now, or is empty.
func (e *Engine) terminationWait(s *cycle, o *candidates, node int, reason karpv1.DisruptionReason) string {
	at := o.states[node]
	if s.budgetLeft(at.pool, reason) <= o.countMissing(s, at.pool) {
		return "its pool's budget is used up, counting the nodes that have yet to be replaced"
	}
	if problem := e.backoffs.pools[team.PoolKey(at.claim)].problem(s.Now); problem != "" {
		return "its pool is backing off: " + problem
	}
	if reason == karpv1.DisruptionDrifted {
		if problem := s.DriftProblem(team.PoolKey(at.claim)); problem != "" {
			return problem
		}
		// Its pods are evicted together, so the successors of earlier ones must be Ready.
		if wait := e.workloadWait(s, at, workload.Starting); wait.Cause != workload.None {
			return wait.Message
		}
	}
	if other := s.sharingPDB(at); other != nil {
		return "its pods share a PodDisruptionBudget with those of " + other.nodeName() + ", which is being removed"
	}
	if s.trials > maxTrials {
		return "other nodes come before it"
	}
	problem := o.DrainNeedsReplacement(node, s.pdbs())
	if problem != "" {
		s.trials++
		e.deferNode(s, at, problem)
	}
	return problem
}

// countMissing returns how many nodes a pool lacks that the budget's ledger does not count: those whose instance is
// terminating, those that are to be launched, and those that are booting.
func (o *candidates) countMissing(s *cycle, pool string) (missing int) {
	claims := 0
	for _, at := range s.nodes {
		if at.pool != pool {
			continue
		}
		claims++
		if at.node == nil || !at.is(karpv1.ConditionInitialized) || at.is(karpv1.ConditionInstanceTerminating) {
			missing++
		}
	}
	if wanted := s.pools[pool].Spec.Replicas; wanted != nil {
		return missing + max(int(*wanted)-claims, 0)
	}
	for _, launch := range o.launches {
		if o.NodePoolOf(launch.Pool).Name == pool {
			missing++
		}
	}
	return missing
}

// sharingPDB returns a node that is terminating first, and has pods under one of the same PodDisruptionBudgets. Two such
// drains could each take a part of the budget, and neither end.
func (s *cycle) sharingPDB(at *nodeState) *nodeState {
	own := map[*policyv1.PodDisruptionBudget]bool{}
	for _, pod := range at.pods {
		for _, pdb := range s.pdbs().Covering(pod) {
			own[pdb] = needsTarget(pod) || own[pdb]
		}
	}
	isCovered := func(pod *corev1.Pod) bool {
		return slices.ContainsFunc(s.pdbs().Covering(pod), func(pdb *policyv1.PodDisruptionBudget) bool { return own[pdb] })
	}
	for _, other := range s.nodes {
		if other.terminatesFirst() && slices.ContainsFunc(other.pods, isCovered) {
			return other
		}
	}
	return nil
}

func (n *nodeState) terminatesFirst() bool { return n.moving && n.record.TerminateFirst }

// isNeededForCanary reports whether a node's rollout waits for a canary, which the launch that follows the node's removal would be.
func (s *cycle) isNeededForCanary(at *nodeState) bool {
	state := s.RollingOut[at.pool]
	if state == nil || !state.WantsCanaries() || state.Status.OutdatedNodes == 0 ||
		state.Equivalent(joinerv1.RevisionOf(at.claim), state.Status.TargetRevision) {
		return false
	}
	var claims []*karpv1.NodeClaim
	for _, other := range s.nodes {
		if other.pool == at.pool {
			claims = append(claims, other.claim)
		}
	}
	return state.CanarySlots(claims) > 0
}

// makeRoomForCanaries removes one node of each pool that cannot launch the canary of its rollout. No node drifts before that is tested.
func (e *Engine) makeRoomForCanaries(s *cycle, o *candidates) {
	maps.DeleteFunc(e.nextCanaryTrial, func(_ string, at time.Time) bool { return !s.Now.Before(at) })
	for _, pool := range sortedKeys(s.RollingOut) {
		isLeaving := func(at *nodeState) bool { return at.pool == pool && (at.moving || at.isDeleted()) }
		if !s.RollingOut[pool].WantsCanaries() || !e.nextCanaryTrial[pool].IsZero() ||
			o.countMissing(s, pool) > 0 || slices.ContainsFunc(s.nodes, isLeaving) {
			continue
		}
		for i, at := range o.states {
			if at.pool != pool || !at.isUp() || !o.HoldsLastCapacity(i) || !s.isNeededForCanary(at) {
				continue
			}
			at.makesRoomForCanary = true
			c := e.candidate(s, at, karpv1.DisruptionDrifted, workload.Missing)
			if disruption.Eligibility(c, disruption.StartingStatic).IsBlocked() || !s.isStatic(at) && o.isUnavailable(i) {
				continue
			}
			stays, applies := e.terminateFirst(s, o, i, karpv1.DisruptionDrifted)
			if stays != "" {
				s.Events = append(s.Events, Event{s.pools[pool], true, "CanaryBlocked", "No node makes room for a canary: " + stays})
			}
			// If this node's drain could not end, it is now in backoff, and the next plan tries another.
			if (!applies || stays != "") && !s.Now.Before(e.backoffs.nodes[at.name].until) {
				e.nextCanaryTrial[pool] = s.Now.Add(replanPeriod)
			}
			break
		}
	}
}

// isUnavailable reports whether no plan may remove a node, whatever runs on it.
func (o *candidates) isUnavailable(node int) bool {
	return o.Nodes[node].Disruption == planner.Keep && o.blockers[node].Cause == disruption.CauseUnavailable
}
