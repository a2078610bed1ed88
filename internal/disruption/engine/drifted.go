package engine

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/disruption"
	"github.com/joiner-autoscaler/joiner/internal/disruption/health"
	"github.com/joiner-autoscaler/joiner/internal/kube"
	"github.com/joiner-autoscaler/joiner/internal/nodepool/team"
	"github.com/joiner-autoscaler/joiner/internal/planner"
	"github.com/joiner-autoscaler/joiner/internal/rollout"
)

// selectDrifted selects only as many drifted nodes as the budget can drain now. A drift is
// often a new image, and this way one that is broken is not launched across the pool.
// A node that has been in backoff goes last, so that such nodes cannot starve the others.
func (o *candidates) selectDrifted(s *cycle, drifted []int, backoffs map[string]backoffEntry) {
	idleCanaries := o.findIdleCanaries(s, drifted, backoffs)
	slices.SortFunc(drifted, func(a, b int) int {
		x, y := o.states[a], o.states[b]
		return cmp.Or(backoffs[x.name].until.Compare(backoffs[y.name].until), trueFirst(idleCanaries[a] != nil, idleCanaries[b] != nil),
			compareDue(x, y, karpv1.DisruptionDrifted))
	})
	slots := replacementSlots{}
	for _, i := range drifted {
		// Nodes that could not be replaced alone are planned together, since a limit may have room to merge them.
		at := o.states[i]
		mayMerge := backoffs[at.name].hasNoPlan && len(s.pools[at.pool].Spec.Limits) > 0 && s.hasSlot(at, karpv1.DisruptionDrifted)
		if !slots.take(s, at, karpv1.DisruptionDrifted) && !mayMerge {
			continue
		}
		o.Nodes[i].Disruption = planner.Replace
		if idleCanary := idleCanaries[i]; idleCanary != nil {
			// A plan removes empty nodes before it replaces drifted ones, and would launch this node again.
			idleCanary.Disruption, idleCanary.NoMoveTarget = planner.Keep, false
		}
	}
}

// replacementSlots counts, by pool, the nodes that one plan may replace.
type replacementSlots map[string]int

// take reports whether the budget has room for one more node, and counts it.
func (slots replacementSlots) take(s *cycle, n *nodeState, reason karpv1.DisruptionReason) bool {
	taken := slots[n.pool]
	if !s.hasSlot(n, reason) || taken > 0 && taken >= s.budgetLeft(n.pool, reason) {
		return false
	}
	slots[n.pool]++
	return true
}

// offeringKey is what two nodes must share for one to stand in for the other.
type offeringKey struct{ poolKey, instanceType, zone, capacityType string }

func offeringKeyOf(claim *karpv1.NodeClaim) offeringKey {
	labels := claim.Labels
	return offeringKey{
		team.PoolKey(claim), labels[corev1.LabelInstanceTypeStable], labels[corev1.LabelTopologyZone], labels[karpv1.LabelCapacityType],
	}
}

// findIdleCanaries pairs drifted nodes with idle ones that differ from them only in their revision, as a canary
// that has proved good does. A node that has been in backoff gets none, so none is kept for it for ever.
func (o *candidates) findIdleCanaries(s *cycle, drifted []int, backoffs map[string]backoffEntry) map[int]*planner.Node {
	if len(drifted) == 0 {
		return nil
	}
	idle := map[offeringKey][]int{}
	for i, at := range o.states {
		if !o.Nodes[i].Closed && s.isIdle(at) {
			idle[offeringKeyOf(at.claim)] = append(idle[offeringKeyOf(at.claim)], i)
		}
	}
	idleCanaries := map[int]*planner.Node{}
	// Nodes with pods choose first. One without may hold a minimum or a buffer, which the idle node can hold as well.
	hasPods := func(i int) bool { return slices.ContainsFunc(o.states[i].pods, needsTarget) }
	for _, i := range slices.SortedStableFunc(slices.Values(drifted), func(a, b int) int { return trueFirst(hasPods(a), hasPods(b)) }) {
		old := o.states[i]
		same := idle[offeringKeyOf(old.claim)]
		if len(same) == 0 || !backoffs[old.name].until.IsZero() {
			continue
		}
		if joinerv1.RevisionOf(o.states[same[0]].claim) != joinerv1.RevisionOf(old.claim) {
			idleCanaries[i], idle[offeringKeyOf(old.claim)] = &o.Nodes[same[0]], same[1:]
		}
	}
	return idleCanaries
}

// isIdle reports whether a node is sound, has no pods of its own, and is not meant for any.
func (s *cycle) isIdle(n *nodeState) bool {
	return n.claim != nil && n.isUp() && !n.is(karpv1.ConditionDrifted) && !health.IsUnhealthy(n.claim) && rollout.CanaryFor(n.claim) == "" &&
		n.replaces() == "" && len(n.incoming) == 0 && !s.Nominated(n.name) && !slices.ContainsFunc(n.pods, kube.IsMovable)
}

// compareDue puts empty nodes first, and then those that drifted, or turned unhealthy, earliest. The condition has the reason's name.
func compareDue(a, b *nodeState, reason karpv1.DisruptionReason) int {
	since := func(n *nodeState) time.Time {
		return n.claim.Status.Conditions.Get(string(reason)).LastTransitionTime.Time
	}
	return cmp.Or(trueFirst(disruption.IsEmpty(a.pods), disruption.IsEmpty(b.pods)), since(a).Compare(since(b)), cmp.Compare(a.name, b.name))
}

func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	default:
		return 1
	}
}
