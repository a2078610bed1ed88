package engine

import (
	"cmp"
	"slices"

	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/disruption"
	"github.com/joiner-autoscaler/joiner/internal/disruption/health"
	"github.com/joiner-autoscaler/joiner/internal/planner"
)

// selectUnhealthy selects as many unhealthy nodes as the budget has room for. One that has been in backoff goes last.
func (o *candidates) selectUnhealthy(s *cycle, unhealthy []int, backoffs map[string]backoffEntry) replacementSlots {
	slices.SortFunc(unhealthy, func(a, b int) int {
		x, y := o.states[a], o.states[b]
		return cmp.Or(backoffs[x.name].until.Compare(backoffs[y.name].until), compareDue(x, y, karpv1.DisruptionUnhealthy))
	})
	slots := replacementSlots{}
	for _, i := range unhealthy {
		if slots.take(s, o.states[i], karpv1.DisruptionUnhealthy) {
			o.Nodes[i].Disruption = planner.Replace
		} else {
			o.states[i].unrepaired = noRepairBudget
		}
	}
	return slots
}

const noRepairBudget = "its pool's budgets for Unhealthy have no room now"

// reportUnrepaired tells each unhealthy node that is in no move why that is.
func (s *cycle) reportUnrepaired(o *candidates) {
	for i, at := range o.states {
		if !health.IsUnhealthy(at.claim) || at.node == nil || at.moving || at.isDeleted() {
			continue
		}
		why := at.unrepaired
		if first := slices.IndexFunc(o.NodeInfos[i].Blockers, func(b disruption.Blocker) bool { return b.OfRepair }); first >= 0 {
			why = o.NodeInfos[i].Blockers[first].Reason
		} else if !s.isStatic(at) {
			why = cmp.Or(why, o.blockers[i].Reason)
		}
		if why != "" {
			message := "The node is unhealthy, but stays: " + why + ". To remove it, delete NodeClaim " + at.name
			s.Events = append(s.Events, Event{at.node, true, "NodeRepairBlocked", message})
		}
	}
}

// skipsDrain reports whether a move deletes a node without evicting its pods.
func (n *nodeState) skipsDrain() bool {
	return n.record.Reason == karpv1.DisruptionUnhealthy && health.CannotDrain(n.node, n.claim)
}
