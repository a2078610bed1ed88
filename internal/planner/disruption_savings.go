package planner

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/joiner-autoscaler/joiner/internal/planner/internal/lp"
)

// simulateConsolidation is simulateRemoval for a move that must pay for its disruption. It keeps the planner's level of spread.
func (dp *disruptionPlanner) simulateConsolidation(nodes []*bin, destinations *capacityIndex, e effort) simulation {
	return dp.judge(dp.simulateRemoval(nodes, func(displaced []*demand) {
		dp.tryTactics(displaced, destinations, e)
		dp.chooseOfferings(e)
	}))
}

// simulateResilientConsolidation is simulateConsolidation with as much spread as the premium pays for.
func (dp *disruptionPlanner) simulateResilientConsolidation(nodes []*bin, destinations *capacityIndex, e effort) simulation {
	return dp.judge(dp.simulateRemoval(nodes, func(displaced []*demand) {
		dp.placeResiliently(displaced, destinations, e, func() { dp.tryTactics(displaced, destinations, e) })
	}))
}

// judge adds a simulation's gain, and the objection if it does not pay.
func (dp *disruptionPlanner) judge(sim simulation) simulation {
	if sim.objection != nil {
		return sim
	}
	var required float64
	sim.gain, required = dp.gainOf(sim)
	sim.alike = dp.replacedByTheirLike(sim.nodes)
	switch {
	case sim.saving <= noDollars, len(sim.alike) > 0:
		sim.objection = &objection{cause: KeptNoSaving}
	case sim.saving < required-noDollars:
		sim.objection = &objection{KeptSmallSaving, func() string {
			percent := 100 * required / sim.price
			return fmt.Sprintf("moving its pods would save $%.4f/h, less than the %.3g%% that minSavings asks for", sim.saving, percent)
		}}
	case sim.assured < max(required-noDollars, noDollars):
		sim.objection = &objection{KeptBehindOtherMove, func() string {
			return "what it saves under the commitments depends on another move, which goes first"
		}}
	default:
		sim.objection = cmp.Or(dp.zoneObjection(), dp.unbalanced(sim), dp.spotObjection(sim), dp.diversityObjection(sim),
			dp.minValuesObjection(sim))
	}
	return sim
}

// gainOf returns what ranks a move, and the saving that minSavings asks of it.
func (dp *disruptionPlanner) gainOf(sim simulation) (gain, required float64) {
	// The penalty asks minSavings again of the pods moved, each at its pool's average price, so that
	// cheap nodes full of pods are not added to a move for free. It ranks moves and forbids none.
	penalty := 0.0
	for _, b := range sim.nodes {
		if p := dp.poolOf[b.site]; p != nil {
			required += float64(p.MinSavings * b.node.Price)
			if whole := dp.poolTotals[p.index]; whole.disruption > 0 {
				penalty += p.MinSavings * whole.price * b.node.DisruptionCost / whole.disruption
			}
		}
	}
	_, hourlyCost := dp.moveCost(sim)
	return sim.saving - required - penalty - hourlyCost, required
}

// balancedScore is the least share of a pool's cost that a move must save, for each share of its pods that it moves.
const balancedScore = 0.5

func (dp *disruptionPlanner) unbalanced(sim simulation) *objection {
	for _, p := range dp.pools {
		if !p.Balanced {
			continue
		}
		var removed nodeTotals
		for _, b := range sim.nodes {
			if dp.poolOf[b.site] == p {
				removed.add(b.node)
			}
		}
		whole := dp.poolTotals[p.index]
		saved := sim.saving * removed.price / sim.price
		if removed.disruption > 0 && saved*whole.disruption < balancedScore*removed.disruption*whole.price {
			return &objection{KeptSmallSaving, func() string {
				return fmt.Sprintf("saving $%.4f/h is too little for the disruption under the Balanced policy", sim.saving)
			}}
		}
	}
	return nil
}

// nodeTotals is what some nodes cost, in money and to disrupt.
type nodeTotals struct {
	price, disruption float64
}

func (s *nodeTotals) add(node *Node) {
	s.price, s.disruption = s.price+node.Price, s.disruption+node.DisruptionCost
}

// spotObjection stops repeated moves to cheaper spot capacity, which is also more likely to be interrupted.
func (dp *disruptionPlanner) spotObjection(sim simulation) *objection {
	planned, spotNodes := dp.plannedNodes(), 0
	for _, b := range sim.nodes {
		if b.node.Labels[capacityTypeKey] == spot {
			spotNodes++
		}
	}
	if spotNodes == 0 || sim.fillsCommitment() ||
		!slices.ContainsFunc(planned, func(b *bin) bool { return b.candidate.CapacityType == spot }) {
		return nil
	}
	if !dp.snapshot.SpotToSpot {
		if spotNodes < len(sim.nodes) && len(planned) == 1 {
			return nil
		}
		return &objection{cause: KeptSpotToSpotDisabled}
	}
	if len(sim.nodes) > len(planned) || dp.shrinksAccelerated(sim.nodes, planned) {
		return nil
	}
	for _, launch := range dp.placement(sim.ceiling).Launches {
		if types := len(launch.InstanceTypes()); launch.CapacityType == spot && types < minSpotTypes {
			return &objection{KeptTooFewSpotTypes, func() string {
				return fmt.Sprintf("replacing spot with spot needs %d cheaper instance types, and there are %d", minSpotTypes, types)
			}}
		}
	}
	return nil
}

// shrinksAccelerated reports whether accelerated types, of which there are few, replace nodes that have at least twice as much of something.
// That cannot go on for long, unlike a move to whichever spot pool is cheapest at the moment.
func (dp *disruptionPlanner) shrinksAccelerated(old, planned []*bin) bool {
	if slices.ContainsFunc(planned, func(b *bin) bool { return !b.candidate.instanceType.Accelerated }) {
		return false
	}
	var before, after Resources
	for _, b := range old {
		before = before.add(b.node.Allocatable, 1)
	}
	for _, b := range planned {
		after = after.add(b.candidate.instanceType.Allocatable, 1)
	}
	return slices.ContainsFunc(dp.dimensions, func(name corev1.ResourceName) bool {
		return name != corev1.ResourcePods && !isVolumeResource(name) && before.Get(name) >= 2*max(after.Get(name), 1)
	})
}

// diversityObjection refuses a launch into a spot pool that is too large, unless the saving is more than diversifying may cost.
// A move that leaves too few nodes for the rule is refused too, if it makes the largest spot pool's share larger.
func (dp *disruptionPlanner) diversityObjection(sim simulation) *objection {
	for _, b := range dp.plannedNodes() {
		p, pool := b.candidate.group.pool, b.candidate.spotPool()
		after := &dp.spot[p.index]
		if dp.snapshot.IgnoreRisk || b.candidate.CapacityType != spot || !after.isTooLarge(pool) || sim.saving > p.MaxSpotPremium*after.price {
			continue
		}
		before := dp.spotBefore(sim, p)
		if dp.diversifies(p) || before.nodes >= minDiverseNodes && after.share(pool) > before.largestShare() {
			return &objection{KeptForSpread, func() string {
				return "its replacement would put over a third of its pool's spot CPUs in one instance type and zone"
			}}
		}
	}
	return nil
}

// spotBefore returns a pool's spot usage without the simulated move.
func (dp *disruptionPlanner) spotBefore(sim simulation, p *pool) spotUsage {
	before := dp.spot[p.index]
	before.cpu = maps.Clone(before.cpu)
	for _, b := range dp.plannedNodes() {
		if c := b.candidate; c.group.pool == p && c.CapacityType == spot {
			before.add(c.spotPool(), c.cpu(), c.Price, -1)
		}
	}
	for _, b := range sim.nodes {
		if dp.poolOf[b.site] == p {
			before.addNode(b.node, 1)
		}
	}
	return before
}

func (dp *disruptionPlanner) minValuesObjection(sim simulation) *objection {
	if !slices.ContainsFunc(dp.plannedNodes(), func(b *bin) bool { return len(b.candidate.group.pool.minValues) > 0 }) {
		return nil
	}
	if slices.ContainsFunc(dp.placement(sim.ceiling).Launches, func(l Launch) bool { return l.MinValuesRelaxed }) {
		return &objection{cause: KeptForMinValues}
	}
	return nil
}

// gainBound returns a function that bounds what removing some nodes can gain, and says whether it can save minSavings.
// New nodes cost at least the value of their pods, and the free room on the others holds at most its own value.
func (c *consolidator) gainBound(mayReceive func(*bin) bool) func(nodes []*bin) (gain float64, saves bool) {
	if slices.ContainsFunc(c.groups, func(g *offeringGroup) bool {
		return slices.ContainsFunc(g.candidates, func(c *candidate) bool { return c.Reservation != "" })
	}) {
		// The duals leave reservations out.
		return func([]*bin) (float64, bool) { return math.Inf(1), true }
	}
	room, allRoom := make([]float64, len(c.nodes)), 0.0
	for _, b := range c.nodes {
		if c.isDestination(b) && mayReceive(b) {
			room[b.site] = c.classDuals.maxValue(b.site, b.free)
			allRoom += room[b.site]
		}
	}
	gap := c.classDuals.multipliers.gap(c.ledger, c.snapshot.Commitments)
	return func(nodes []*bin) (float64, bool) {
		sim, homeless := simulation{nodes: nodes}, -allRoom
		for _, b := range nodes {
			sim.price, homeless = sim.price+b.node.Price, homeless+c.valueOn(b, &c.classDuals)+room[b.site]
			sim.saving += c.classDuals.multipliers.price(b.node.Instance())
		}
		sim.saving += gap - max(homeless, 0)
		if len(c.covered) == 0 {
			sim.overlap = sim.price - sim.saving
		}
		gain, required := c.gainOf(sim)
		return gain + lp.Epsilon, sim.saving+lp.Epsilon >= required
	}
}
