package engine

import (
	"fmt"
	"slices"
	"strings"
	"time"

	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/disruption/budget"
	"github.com/joiner-autoscaler/joiner/internal/disruption/pause"
	"github.com/joiner-autoscaler/joiner/internal/disruption/payback"
	"github.com/joiner-autoscaler/joiner/internal/nodepool/team"
	"github.com/joiner-autoscaler/joiner/internal/planner"
	"github.com/joiner-autoscaler/joiner/internal/snapshot"
)

const (
	disruptionBlocked = "DisruptionBlocked"
	// reportsPerPlan bounds the nodes that one plan publishes an event of some kind for, so that other events are not crowded out.
	reportsPerPlan = 100
)

// reportKept publishes why nodes stay: for some of them now, and for the others in later plans.
func (e *Engine) reportKept(s *cycle, o *candidates, plan planner.Plan) {
	kept := make(map[int]string, len(plan.Kept))
	for _, k := range plan.Kept {
		kept[k.Node] = k.Reason
	}
	for range min(reportsPerPlan, len(o.Nodes)) {
		e.reportCursor = (e.reportCursor + 1) % len(o.Nodes)
		i := e.reportCursor
		at, blocker := o.states[i], o.blockers[i]
		if at.claim == nil || !at.isUp() || s.isStatic(at) {
			continue
		}
		switch {
		case kept[i] != "" && !team.IsWithdrawn(at.claim):
			s.publish(at, "Unconsolidatable", "The node stays: "+kept[i])
		case blocker.NeedsEvent, blocker.Cause != "" && s.checkDraining(at, karpv1.DisruptionUnderutilized).IsBlocked():
			s.publish(at, disruptionBlocked, "The node stays: "+blocker.Reason)
		}
	}
}

// reportAdopted logs now and then what would be done with the nodes that stay because they are newly adopted.
func (e *Engine) reportAdopted(s *cycle, o *candidates) {
	const every = 10 * time.Minute
	if len(o.adopted) == 0 || s.Now.Before(e.nextAdoptionReport) {
		return
	}
	e.nextAdoptionReport = s.Now.Add(replanPeriod)
	trial := o.Snapshot.Snapshot
	trial.Nodes = slices.Clone(trial.Nodes)
	for _, i := range o.adopted {
		trial.Nodes[i].Disruption = planner.IfCheaper
	}
	isAdopted := func(i int) bool { return slices.Contains(o.adopted, i) }
	plan, _ := s.Solve(&trial)
	for _, proposed := range plan.Moves {
		if proposed.Reason != planner.Underutilized || !slices.ContainsFunc(proposed.Remove, isAdopted) {
			continue
		}
		e.nextAdoptionReport = s.Now.Add(every)
		var removed, launched []string
		for _, i := range proposed.Remove {
			removed = append(removed, o.Nodes[i].Name)
		}
		for _, launch := range proposed.Launches {
			launched = append(launched, launch.InstanceType)
		}
		const note = "would remove [%s] and launch [%s] to save $%.3f/h, but adopted nodes are not consolidated for %s (--adoption-grace)"
		s.Notes = append(s.Notes, fmt.Sprintf(note,
			strings.Join(removed, " "), strings.Join(launched, " "), proposed.Saving, e.settings.AdoptionGrace))
	}
}

// reportBudgets says which pools are paused, or have nodes that could go and a budget that allows none to.
func (s *cycle) reportBudgets(built *snapshot.Snapshot) {
	wanted := map[string]map[karpv1.DisruptionReason]bool{}
	for i := range built.Nodes {
		if node := &built.Nodes[i]; node.Disruption != planner.Keep {
			if wanted[node.Pool] == nil {
				wanted[node.Pool] = map[karpv1.DisruptionReason]bool{}
			}
			wanted[node.Pool][built.ReasonFor(i)] = true
		}
	}
	for _, name := range sortedKeys(s.pools) {
		pool := s.pools[name]
		if p := s.ledger.Pause(name); p != nil {
			s.Events = append(s.Events, Event{pool, false, disruptionBlocked, "No node may be disrupted, as the NodePool is " + pause.Describe(p)})
			continue
		}
		if _, err := budget.Limit(pool, karpv1.DisruptionEmpty, 1, s.Now); err != nil {
			s.Events = append(s.Events, Event{pool, true, disruptionBlocked, "No node may be disrupted until this is fixed: " + err.Error()})
			continue
		}
		for _, reason := range sortedKeys(wanted[name]) {
			if s.ledger.Limit(name, reason) == 0 {
				s.Events = append(s.Events, Event{
					pool, false, disruptionBlocked, fmt.Sprintf("spec.disruption.budgets allows no node to go as %s now", reason),
				})
			}
		}
	}
}

// reportPayback tells the nodes of moves that have yet to pay for themselves when they will go.
func (s *cycle) reportPayback(o *candidates, plan *planner.Plan) {
	told := 0
	for _, m := range plan.Moves {
		due := o.Due(plan, &m, s.Now)
		for _, i := range m.Remove {
			if told++; due.After(s.Now) && told <= reportsPerPlan {
				s.publish(o.states[i], "ConsolidationCandidate", "The node goes "+payback.When(due.Sub(s.Now)))
			}
		}
	}
}
