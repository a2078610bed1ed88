package engine

import (
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/disruption"
	"github.com/joiner-autoscaler/joiner/internal/disruption/budget"
	"github.com/joiner-autoscaler/joiner/internal/disruption/drift"
	"github.com/joiner-autoscaler/joiner/internal/disruption/health"
	"github.com/joiner-autoscaler/joiner/internal/disruption/move"
	"github.com/joiner-autoscaler/joiner/internal/nodepool/team"
)

// plannedMove is a move that has not started. It lasts for one plan.
type plannedMove struct {
	reason       karpv1.DisruptionReason
	old          []*nodeState
	replacements []*karpv1.NodeClaim
	targets      map[types.UID]string
	saving       float64
	// terminatesFirst says why the node must be gone before its replacement can be launched, if that is so.
	terminatesFirst string
}

// startMoves starts, in order, the moves that the budgets have room for and the hooks approve.
func (e *Engine) startMoves(s *cycle, planned []*plannedMove) {
	told := 0
	for _, p := range planned {
		if s.isTurnOf(p) && s.isApproved(p.old...) {
			e.start(s, p)
		}
		for _, at := range p.old {
			told++
			if !disruption.IsReplacement(p.reason) && told <= reportsPerPlan {
				s.publish(at, "ConsolidationCandidate", fmt.Sprintf("The node is to go as %s, in a move that saves $%.3f/h", p.reason, p.saving))
			}
		}
	}
}

func (s *cycle) isTurnOf(p *plannedMove) bool {
	return !slices.ContainsFunc(p.old, func(at *nodeState) bool {
		// A move that the budget would stop half way leaves old and new nodes running side by side.
		if len(p.replacements) > 0 && len(p.old) > s.budgetLeft(at.pool, p.reason) {
			if soon, _ := budget.Limit(s.pools[at.pool], p.reason, 1, s.Now.Add(stallTime)); soon == 0 {
				return true
			}
		}
		return !s.hasSlot(at, p.reason)
	})
}

func (e *Engine) start(s *cycle, p *plannedMove) {
	started := s.Now.UTC().Truncate(time.Second)
	mv := &activeMove{old: p.old, moveMemory: &moveMemory{progress: s.Now}, Move: move.Move{
		ID: fmt.Sprintf("%s-%d", p.old[0].name, started.Unix()), Reason: p.reason, Started: started,
		Phase: joinerv1.DisruptionPending, Nodes: len(p.old), Launches: len(p.replacements), Saving: p.saving,
		TerminateFirst: p.terminatesFirst != "",
	}}
	start := mv.launch(p.replacements)
	for _, at := range p.old {
		at.record, at.moving = move.Record{Move: mv.Move, Targets: map[types.UID]string{}}, true
		at.setTargets(p.targets)
		// The record is written with the start, so that a failure to write it launches nothing.
		at.save(s.Now)
		start.Old, at.edited = append(start.Old, Change[karpv1.NodeClaim]{at.claim, at.edited}), nil
		s.countWaiting(at)
		if p.reason == karpv1.DisruptionUnhealthy {
			s.Events = append(s.Events, Event{at.node, true, "NodeRepair", "Replacing the node: " + health.Describe(at.claim)})
		}
		if mv.TerminateFirst {
			s.publish(at, "TerminatingFirst", "The node is removed before its replacement is launched: "+p.terminatesFirst)
		}
		if s.pools[at.pool].Spec.Disruption.ConsolidationPolicy == karpv1.Balanced && p.reason == karpv1.DisruptionUnderutilized {
			s.publish(at, "ConsolidationApproved", fmt.Sprintf("Saving $%.3f/h is worth moving the pods", p.saving))
		}
	}
	e.active[mv.ID], s.Start = mv.moveMemory, append(s.Start, start)
}

// launch marks NodeClaims as the move's replacements, and returns the action that creates them.
func (mv *activeMove) launch(replacements []*karpv1.NodeClaim) Start {
	start := Start{Summary: mv.summary(), Replacements: replacements}
	for _, at := range mv.old {
		start.Replaces = append(start.Replaces, at.name)
	}
	tooFull := slices.ContainsFunc(mv.old, func(at *nodeState) bool { return drift.IsTooFull(at.claim) })
	for _, claim := range replacements {
		metav1.SetMetaDataAnnotation(&claim.ObjectMeta, joinerv1.ReplacementAnnotation, mv.ID)
		if tooFull {
			metav1.SetMetaDataAnnotation(&claim.ObjectMeta, joinerv1.ReplacesFullNodeAnnotation, "true")
		}
		mv.launchesIn = append(mv.launchesIn, team.PoolKey(claim))
	}
	return start
}
