package plancheck

import (
	"slices"
	"testing"

	"github.com/joiner-autoscaler/joiner/internal/planner"
)

const (
	impairedZone = "a"

	impairedFallback Rule = "no launch falls back to an impaired zone"
	impairedMove     Rule = "no consolidation launches in an impaired zone"
	impairedLast     Rule = "an impaired zone is used only if no other will do"
)

func TestImpairedZonesComeLast(t *testing.T) {
	t.Parallel()
	launches := map[bool]int{}
	// A limit may be spent so that the last pods fit only on what the impaired zone offers.
	unlimited := scope{workloads: 6, replicas: 6, nodes: 6, without: []feature{withLimits, withReservations}}
	for _, within := range []scope{unlimited, unlimited.withCommitments(), ordinary().retrying(195, 310, 1111, 2175)} {
		forAll(t, 200, within, func(problem *Problem) *Fault {
			problem.ImpairedZone = impairedZone
			plan, fault := solve(problem)
			if fault != nil {
				return fault
			}
			for _, launch := range plan.Launches {
				launches[launch.Zone == impairedZone]++
			}
			return impairedZoneFault(problem, plan, len(within.without) > 0)
		})
	}
	if launches[true] == 0 || launches[false] == 0 {
		t.Errorf("%d launches were in the impaired zone and %d elsewhere, so a rule went unchecked", launches[true], launches[false])
	}
}

func impairedZoneFault(problem *Problem, plan *Plan, unlimited bool) *Fault {
	// These rules take every zone to be as good as another.
	outranked := []Rule{SpreadIntent, Weights, CapacityType, Preference, ZoneShare}
	if fault := Check(problem, plan); fault != nil && !slices.Contains(outranked, fault.Rule) {
		return fault
	}
	c := parse(problem)
	for _, move := range append(slices.Clip(plan.Moves), Move{Placement: plan.Placement, Reason: planner.Drifted}) {
		for _, launch := range move.Launches {
			first, all, _ := c.choices(launch, "launch")
			switch isThere := launch.Zone == impairedZone; {
			case !isThere && !hasMinValues(first) && slices.ContainsFunc(all, func(n *node) bool { return n.zone() == impairedZone }):
				return faultf(impairedFallback, "%v has the requirements %v", first, launch.Requirements)
			case isThere && move.Reason != planner.Drifted:
				return faultf(impairedMove, "%v replaces %v", first, move.Remove)
			case isThere && unlimited && len(launch.Pods) > 0 && !slices.ContainsFunc(c.parsed(launch.Pods), c.mayNeedImpairedZone):
				return faultf(impairedLast, "every pod of %v could run in another zone", first)
			}
		}
	}
	return nil
}

// hasMinValues says that a node's pool may need the types of every zone.
func hasMinValues(n *node) bool {
	return slices.ContainsFunc(poolRequirements(n.pool), func(r planner.Requirement) bool { return r.MinValues > 0 })
}

// mayNeedImpairedZone is false only for a pod that plainly fits an ordinary type elsewhere.
func (c *cluster) mayNeedImpairedZone(p *pod) bool {
	return !c.free(p) || !slices.ContainsFunc(c.templates, func(n *node) bool {
		return n.zone() != impairedZone && n.traits == traits{generation: n.generation} && !hasMinValues(n) && c.misfit(n.hosting(p)) == nil
	})
}
