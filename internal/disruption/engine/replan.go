package engine

import (
	"cmp"
	"maps"
	"slices"
	"time"

	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/disruption"
	"github.com/joiner-autoscaler/joiner/internal/disruption/health"
	"github.com/joiner-autoscaler/joiner/internal/kube"
	"github.com/joiner-autoscaler/joiner/internal/nodeclaim"
	"github.com/joiner-autoscaler/joiner/internal/planner"
	"github.com/joiner-autoscaler/joiner/internal/rollout"
	"github.com/joiner-autoscaler/joiner/internal/snapshot"
)

const (
	// planTrust is how long the planner's choice of targets is trusted, if no pod is evicted, before a sum of requests may question it.
	planTrust = 5 * time.Second
	// maxReplans bounds the moves that one step plans again, so that a step stays short.
	maxReplans = 4
	// maxRelaunches is how often a move may ask for more replacements.
	maxRelaunches = 2
)

// needsPlan reports whether a move's targets are in doubt: before its first eviction, and whenever one has lost its room.
func (s *cycle) needsPlan(mv *activeMove) bool {
	mayQuestion := s.Now.Sub(mv.planned) > planTrust || mv.evicted.After(mv.planned)
	return slices.ContainsFunc(mv.old, s.needsTargets) && (mv.planned.IsZero() || mayQuestion && !s.targetsHaveRoom(mv))
}

// replan plans a move again from where it stands, with the replacements that it has. It may
// give the pods other targets, launch more, or keep some nodes. It fails if nothing can be saved.
func (e *Engine) replan(s *cycle, mv *activeMove, booting bool) *failure {
	// A successor that is on its way to a node would be planned a second time.
	if s.replans >= maxReplans && mv.outdated == "" || len(e.tracker.inFlight(mv.ID, s.Now)) > 0 {
		return nil
	}
	change := cmp.Or(mv.outdated, "its pods no longer fit as planned")
	mv.outdated, s.replans = "", s.replans+1
	view, nodes := e.snapshotFor(s, mv)
	if cause := e.checkStranded(s, mv, view.Snapshot); cause != nil || len(nodes) == 0 {
		return cause
	}
	reason := planner.MoveReason(mv.Reason)
	if disruption.IsReplacement(mv.Reason) {
		reason = planner.Drifted
	}
	proposed, why := planner.Revise(&view.Snapshot.Snapshot, nodes, s.targetsOf(view.Snapshot, nodes), reason)
	if why == "" && reason != planner.Drifted && proposed.Saving <= view.SavingWithout(s.unusedReplacements(mv, view.Snapshot, proposed)...) {
		why = change + ", and what is left of it saves nothing"
	}
	if why != "" {
		return &failure{why: why, nodeBackoff: shortBackoff}
	}

	revised := s.describe(view, proposed)
	mv.Saving -= view.SavingWithout(nodes...) - proposed.Saving
	s.shrink(mv, func(at *nodeState) string {
		if s.needsTargets(at) && !slices.Contains(revised.old, at) {
			return "its pods no longer fit on the other nodes"
		}
		return ""
	})
	for _, at := range revised.old {
		at.setTargets(revised.targets)
		at.save(s.Now)
	}
	mv.planned = s.Now
	if booting || len(revised.replacements) > 0 {
		mv.planned = time.Time{}
	}
	s.reviseLaunches(mv, revised)
	return nil
}

// reviseLaunches counts the replacements that a move still needs, and launches those that it lacks.
func (s *cycle) reviseLaunches(mv *activeMove, revised *plannedMove) {
	targets := slices.Collect(maps.Values(revised.targets))
	mv.Launches = len(revised.replacements)
	for _, at := range mv.replacements {
		if !at.mayBeSpare || slices.Contains(targets, at.name) {
			mv.Launches++
		}
	}
	if len(revised.replacements) > 0 {
		mv.Relaunches, mv.progress = mv.Relaunches+1, s.Now
		s.Start = append(s.Start, mv.launch(revised.replacements))
	}
}

// snapshotFor returns the cluster as if the move's nodes that still have pods were in no move, and their indexes.
func (e *Engine) snapshotFor(s *cycle, mv *activeMove) (*nodeclaim.Builder, []int) {
	isOwn := func(at *nodeState) bool { return slices.Contains(mv.old, at) && s.needsTargets(at) }
	objects, options := *s.Objects, s.snapshotOptions()
	objects.NodeClaims = slices.Clone(objects.NodeClaims)
	for i, claim := range objects.NodeClaims {
		switch at := s.named[claim.Name]; {
		case isOwn(at):
			objects.NodeClaims[i] = claim.DeepCopy()
			delete(objects.NodeClaims[i].Annotations, joinerv1.MoveAnnotation)
		case at.edited != nil:
			// Another move may have been planned again in this step.
			objects.NodeClaims[i] = at.edited
		}
	}
	built := snapshot.Build(&objects, options)
	var nodes []int
	for i := range built.Nodes {
		node, at := &built.Nodes[i], s.named[built.NodeInfos[i].Name()]
		node.NoMoveTarget = !s.mayReceive(mv, at)
		if isOwn(at) {
			node.Closed, nodes = true, append(nodes, i)
		}
	}
	e.backoffs.closePools(built, s.Now)
	for i := 0; mv.Relaunches >= maxRelaunches && i < len(built.Pools); i++ {
		built.Pools[i].Closed, built.Pools[i].Minimum = "launches nothing more for this move", nil
	}
	return &nodeclaim.Builder{Snapshot: built, Offerings: options.Offerings}, nodes
}

// targetsOf counts the pods of some nodes by their targets, as far as those may still take pods.
func (s *cycle) targetsOf(built *snapshot.Snapshot, nodes []int) map[int][]planner.PodCount {
	byName, targets := map[string][]planner.PodCount{}, map[int][]planner.PodCount{}
	for _, i := range nodes {
		for _, bound := range built.NodeInfos[i].Pods {
			if name, found := s.named[built.NodeInfos[i].Name()].record.Target(bound.Pod); found {
				byName[name] = append(byName[name], planner.PodCount{Class: bound.Class, Count: 1})
			}
		}
	}
	for i := range built.Nodes {
		if pods := byName[built.NodeInfos[i].Name()]; pods != nil && !built.Nodes[i].NoMoveTarget {
			targets[i] = pods
		}
	}
	return targets
}

// mayReceive reports whether a move that has started may count on a node's room.
func (s *cycle) mayReceive(mv *activeMove, at *nodeState) bool {
	if id := at.replaces(); id != "" {
		// Another move's replacement may be closed.
		return id == mv.ID && (at.isUp() || !at.is(karpv1.ConditionInitialized))
	}
	isDue := at.is(karpv1.ConditionDrifted) && s.ledger.Limit(at.pool, karpv1.DisruptionDrifted) > 0 || health.IsUnhealthy(at.claim)
	// Pods would only be moved again from a drifted or unhealthy node, but a move that has counted on one goes on.
	return at.isUp() && (len(at.incoming) > 0 || !isDue && rollout.CanaryFor(at.claim) == "")
}

// unusedReplacements returns the replacements that a revised move needs, and that aborting it would give back.
func (s *cycle) unusedReplacements(mv *activeMove, built *snapshot.Snapshot, proposed planner.Move) (unused []int) {
	for _, assignment := range proposed.Existing {
		at := s.named[built.NodeInfos[assignment.Node].Name()]
		if at.replaces() == mv.ID && !slices.ContainsFunc(at.pods, kube.IsMovable) && !s.Nominated(at.name) {
			unused = append(unused, assignment.Node)
		}
	}
	return unused
}

// checkStranded fails a consolidation if the nodes that provisioning has launched for its successors cost more than it saves.
func (e *Engine) checkStranded(s *cycle, mv *activeMove, built *snapshot.Snapshot) *failure {
	var launched []int
	for i := range built.Nodes {
		name := built.NodeInfos[i].Name()
		if e.tracker.awaits(func(w *successorWait) bool { return w.move == mv.ID && w.launchedFor == name }) {
			launched = append(launched, i)
		}
	}
	if cost := built.SavingWithout(launched...); disruption.IsReplacement(mv.Reason) || cost == 0 || cost < mv.Saving {
		return nil
	}
	return &failure{why: "evicted pods found no room, and new nodes for them would cost more than it saves", nodeBackoff: longBackoff}
}
