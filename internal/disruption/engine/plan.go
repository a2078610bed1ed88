package engine

import (
	"reflect"
	"slices"
	"time"

	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/nodeclaim"
	"github.com/joiner-autoscaler/joiner/internal/planner"
	"github.com/joiner-autoscaler/joiner/internal/snapshot"
)

const (
	// PlanPeriod is how often Plan should be called.
	PlanPeriod = 5 * time.Second
	// replanPeriod is how long a cluster that has not changed is left without a plan.
	replanPeriod = time.Minute
)

// Plan finds moves, and starts those that are due.
func (e *Engine) Plan(state ClusterState) Actions {
	s := newCycle(state)
	options := s.snapshotOptions()
	built := snapshot.Build(state.Objects, options)
	e.backoffs.forget(s, options.Offerings)

	s.reportBudgets(built)
	o := e.selectCandidates(s, built)
	e.reportAdopted(s, o)
	plan, solved := e.solve(s, o)
	if !solved {
		return Actions{}
	}
	markable := s.markable(o, options)
	unneeded := slices.Concat(plan.Unneeded, s.jobNodes(o, markable))

	view := &nodeclaim.Builder{Snapshot: built, Offerings: options.Offerings}
	var planned []*plannedMove
	for _, proposed := range e.proposals.confirm(built, &plan, unneeded, s.Now, e.settings.ConsolidationDelay) {
		planned = append(planned, s.describe(view, proposed))
	}
	var stuck []planner.Kept
	for _, kept := range plan.Kept {
		if o.Nodes[kept.Node].Disruption != planner.Replace {
			continue
		}
		if forced := o.forceRemove(kept.Node); forced != nil {
			planned = append(planned, forced)
		} else {
			stuck = append(stuck, kept)
		}
	}
	o.launches = plan.Launches
	e.startMoves(s, planned)
	e.handleStuck(s, o, stuck)
	e.replaceStatic(s, o, options)
	e.makeRoomForCanaries(s, o)
	s.reportUnrepaired(o)
	s.recordWaste(built, plan.Waste)
	e.chooseUnneeded(s, o, unneeded, markable)
	e.reportKept(s, o, plan)
	s.reportPayback(o, &plan)
	return s.finish()
}

// handleStuck deals with the nodes that are due for replacement, and for whose pods the plan has found no place.
func (e *Engine) handleStuck(s *cycle, o *candidates, stuck []planner.Kept) {
	for _, kept := range stuck {
		if s.trials >= maxTrials && o.HoldsLastCapacity(kept.Node) {
			continue
		}
		at, reason := o.states[kept.Node], o.ReasonFor(kept.Node)
		stays, applies := e.terminateFirst(s, o, kept.Node, reason)
		if !applies {
			stays = kept.Reason
		}
		switch {
		case stays == "":
		case reason == karpv1.DisruptionUnhealthy:
			at.unrepaired = stays
			e.deferNode(s, at, stays)
		default:
			e.deferNode(s, at, "it has drifted, but "+stays)
		}
	}
}

// snapshotOptions returns those for planning moves. An evicted pod's successor needs its room at once.
func (s *cycle) snapshotOptions() snapshot.Options {
	options := s.Options()
	options.Disrupt, options.OnlyPresentRoom = true, true
	return options
}

// lastPlan is kept while the cluster stays the same, as it may for hours while a move waits to pay for itself.
type lastPlan struct {
	plan   planner.Plan
	at     time.Time
	digest uint64
	input  planner.Snapshot
}

func (e *Engine) solve(s *cycle, o *candidates) (_ planner.Plan, solved bool) {
	if !slices.ContainsFunc(o.Nodes, func(node planner.Node) bool { return node.Disruption != planner.Keep }) {
		return planner.Plan{}, true
	}
	digest := o.digest(s)
	// A move starts only from a new plan.
	isDue := func(m planner.Move) bool { return !o.Due(&e.lastPlan.plan, &m, s.Now).After(s.Now) }
	if last := e.lastPlan; last.digest == digest && s.Now.Sub(last.at) < replanPeriod && !slices.ContainsFunc(last.plan.Moves, isDue) {
		return last.plan, true
	}
	// The same input would give the same plan. The cache is no part of it, and others may be using that.
	plan, input := e.lastPlan.plan, o.Snapshot.Snapshot
	input.Cache = nil
	if e.lastPlan.digest != digest || !reflect.DeepEqual(&e.lastPlan.input, &input) {
		if plan, solved = s.Solve(&o.Snapshot.Snapshot); !solved {
			return plan, false
		}
	}
	e.lastPlan = lastPlan{plan, s.Now, digest, input}
	return plan, true
}
