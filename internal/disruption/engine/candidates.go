package engine

import (
	"slices"

	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/disruption"
	"github.com/joiner-autoscaler/joiner/internal/disruption/workload"
	"github.com/joiner-autoscaler/joiner/internal/planner"
	"github.com/joiner-autoscaler/joiner/internal/snapshot"
)

// candidates is a snapshot in which each node's mode is narrowed to what may start now.
type candidates struct {
	*snapshot.Snapshot
	// states is parallel to Nodes.
	states []*nodeState
	// blockers is parallel to Nodes. It holds the first blocker of each node that stays, and is zero for the others.
	blockers []disruption.Blocker
	// adopted are the nodes that would be IfCheaper, but for their adoption.
	adopted []int
	// launches are those that the plan has for pending pods.
	launches []planner.Launch
}

func (e *Engine) selectCandidates(s *cycle, built *snapshot.Snapshot) *candidates {
	o := &candidates{Snapshot: built, states: make([]*nodeState, len(built.Nodes)), blockers: make([]disruption.Blocker, len(built.Nodes))}
	s.Eligible = map[karpv1.DisruptionReason]int{}
	for _, reason := range karpv1.DisruptionReasons() {
		s.Eligible[reason] = 0
	}
	due := map[karpv1.DisruptionReason][]int{}
	for i := range built.Nodes {
		node, at := &built.Nodes[i], s.named[built.NodeInfos[i].Name()]
		info := &built.NodeInfos[i]
		o.states[i] = at
		if node.Disruption == planner.Keep {
			o.blockers[i] = info.Blockers[0]
			continue
		}
		reason := built.ReasonFor(i)
		s.Eligible[reason]++
		// Pods put on a node that is due to be replaced would only be moved again.
		if reason == karpv1.DisruptionDrifted && s.ledger.Limit(at.pool, reason) > 0 {
			node.NoMoveTarget = true
		}

		c := e.candidate(s, at, reason, workload.Missing)
		c.PodsIncoming = s.Nominated(at.name)
		c.Engine.Planned = disruption.Result{Mode: node.Disruption, Consolidation: info.Consolidation}
		c.Engine.HasPodsToMove = slices.ContainsFunc(at.pods, needsTarget)
		c.Engine.InAdoptionGrace = e.isNewlyAdopted(at.claim, s.Now)
		result := disruption.Eligibility(c, disruption.Starting)
		node.Disruption = result.Consolidation
		switch {
		case result.Mode == planner.Replace:
			due[reason] = append(due[reason], i)
		case !result.IsBlocked():
		case result.Blockers[0].Cause == disruption.CauseAdoptionGrace:
			o.adopted = append(o.adopted, i)
		default:
			o.blockers[i] = result.Blockers[0]
		}
	}
	repairs := o.selectUnhealthy(s, due[karpv1.DisruptionUnhealthy], e.backoffs.nodes)
	// A pool's drifted nodes wait for the next plan, so that the repairs get the budget and no move has both reasons.
	drifted := slices.DeleteFunc(due[karpv1.DisruptionDrifted], func(i int) bool { return repairs[o.states[i].pool] > 0 })
	o.selectDrifted(s, drifted, e.backoffs.nodes)
	e.backoffs.closePools(built, s.Now)
	return o
}
