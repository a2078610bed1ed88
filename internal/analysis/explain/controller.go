package explain

import (
	"slices"
	"strings"
	"time"

	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/disruption"
	"github.com/joiner-autoscaler/joiner/internal/planner"
	"github.com/joiner-autoscaler/joiner/internal/snapshot"
)

// obstacle is a shortage, backoff or fault that the controller has met, and without which some pods would get a node.
type obstacle struct {
	Finding
	// wanted is what they would get.
	wanted []Placement
}

// obstacleFor plans again without what the controller knows. It returns nil unless more of the group's pods then get a node.
func (q *explainer) obstacleFor(g *Group) *obstacle {
	if len(q.report.Pools) == 0 {
		return nil
	}
	if q.unhindered == nil {
		objects := *q.objects
		objects.ControllerStatuses = nil
		q.unhindered = &explainer{Snapshot: snapshot.Build(&objects, q.options), objects: &objects, pdbs: q.pdbs, now: q.now}
		q.unhindered.plan = planner.Provision(&q.unhindered.Snapshot.Snapshot)
	}
	left := 0
	for _, u := range q.unhindered.plan.Unschedulable {
		if slices.Contains(g.classes, u.Class) {
			left += u.Count
		}
	}
	if left >= g.Unschedulable {
		return nil
	}
	wanted := without(q.unhindered.placements(&q.unhindered.plan, g.classes), func(p Placement) bool { return p.Node != "" })
	for _, placement := range wanted {
		for _, pool := range []string{placement.TeamPool, placement.NodePool} {
			if f := findingFor(q.report.Pools[pool], q.now); f.Cause != "" {
				return &obstacle{f, wanted}
			}
		}
	}
	return nil
}

// findingFor has no cause if nothing in a pool's state stops a launch for pending pods. The planner supplies its message.
func findingFor(state joinerv1.PoolState, now time.Time) Finding {
	f := Finding{Object: poolKind(state.Name) + " " + state.Name}
	switch {
	case state.Problem != "":
		f.Cause, f.ToDo = CausePoolNotReady, []string{"Read the conditions of the pool and its NodeClass, and fix what they report."}
	case snapshot.LaunchProblem(state.Backoffs, now) != "":
		f.Cause, f.ToDo = CausePoolBackoff, []string{"Fix what made its launches fail. Editing the pool or its NodeClass ends the wait."}
	case len(state.Shortages) > 0:
		f.Cause, f.ToDo = CauseShortage, []string{
			"Allow other zones, capacity types or instance types of the same size, or wait: Joiner tries again by itself.",
		}
	}
	return f
}

func poolKind(name string) string {
	if strings.Contains(name, "/") {
		return "TeamPool"
	}
	return "NodePool"
}

// isWorthTaking reports whether advice gets around a passing obstacle without a lasting cost: it only
// widens a pool, and launches the type that was wanted or one that adds no more to the bill.
func (o *obstacle) isWorthTaking(advice Advice) bool {
	return !slices.ContainsFunc(advice.Changes, func(c Change) bool { return c.Action != AllowValues && c.Action != DropRequirement }) &&
		!slices.ContainsFunc(advice.Planned, func(p Placement) bool {
			return p.Node == "" && !slices.ContainsFunc(o.wanted, func(w Placement) bool {
				return w.InstanceType == p.InstanceType || p.added() <= w.added()
			})
		})
}

// backoffBlockers returns the backoffs of a node, and of the pools in which its move, which may be nil, launches.
func (q *explainer) backoffBlockers(node int, move *planner.Move) (blockers []disruption.Blocker) {
	add := func(kind, name, lead, problem string) {
		b := disruption.Blocker{Cause: disruption.CauseBackoff, Kind: kind, Name: name, Reason: lead + problem}
		if problem != "" && !slices.Contains(blockers, b) {
			blockers = append(blockers, b)
		}
	}
	if claim := q.NodeInfos[node].Claim; claim != nil {
		add(kindNodeClaim, claim.Name, "", snapshot.MoveProblem(q.report.Nodes[claim.Name], q.now))
	}
	if move == nil {
		return blockers
	}
	for _, launch := range move.Launches {
		pool := q.Pools[launch.Pool].Name
		backoffs, lead := q.report.Pools[pool].Backoffs, "pool "+pool+" launches no replacement: "
		if q.ReasonOf(move) == karpv1.DisruptionDrifted {
			add(poolKind(pool), pool, lead, snapshot.DriftProblem(backoffs, q.now))
		}
		for _, b := range backoffs {
			if b.Cause == joinerv1.BackoffMoveAborted {
				add(poolKind(pool), pool, lead, snapshot.MoveProblem(b, q.now))
			}
		}
	}
	return blockers
}
