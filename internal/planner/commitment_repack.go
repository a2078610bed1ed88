package planner

import (
	"cmp"
	"math"
	"slices"

	"github.com/joiner-autoscaler/joiner/internal/planner/internal/dense"
)

// maxReopened is how many of a commitment's own nodes are packed again to make room for more pods.
const maxReopened = 2

// repackBest packs the pods that save most by a commitment into what it has left, and reports whether that lowered the cost.
// If they do not fit, it tries again together with the pods of the commitment's smallest nodes, and then with a larger budget.
func (f *filler) repackBest(commitment int) bool {
	ranked := f.rankFor(commitment)
	if len(ranked) == 0 {
		return false
	}
	own := slices.DeleteFunc(f.plannedNodes(), func(b *bin) bool { return !b.candidate.Coverage.Has(commitment) || !f.mayRepack(b) })
	slices.SortStableFunc(own, func(a, b *bin) int { return cmp.Compare(a.candidate.Price, b.candidate.Price) })
	own = own[:min(len(own), maxReopened)]
	try := func(reopened []*bin, overflow float64) bool {
		cost, rollback := f.cost(), f.checkpoint()
		sets := f.take(ranked, f.ledger.Room(commitment))
		for _, b := range reopened {
			if !b.removed && f.canSpare(b) {
				sets = f.release(b, sets)
			}
		}
		if f.repack(commitment, f.ledger.Room(commitment)+overflow, sets) && f.cost() < cost-noDollars {
			return true
		}
		rollback()
		return false
	}
	return try(nil, 0) || len(own) > 0 && try(own, 0) || try(own, ranked[0].price)
}

// take cancels ranked nodes until their pods would use up a budget, and returns their pod sets.
func (f *filler) take(ranked []rankedNode, budget float64) (sets []*podSet) {
	for _, n := range ranked {
		if budget <= 0 {
			break
		}
		// Of the nodes that another commitment does not quite cover, only the first few cost anything.
		if f.costOf(n.bin) > noDollars && f.canSpare(n.bin) {
			budget, sets = budget-n.price, f.release(n.bin, sets)
		}
	}
	return sets
}

// release cancels a planned node, and adds its pod sets to those that wait.
func (s *state) release(b *bin, waiting []*podSet) []*podSet {
	for _, l := range b.loads {
		if l.left == 0 {
			waiting = append(waiting, l.podSet)
		}
	}
	s.cancel(b)
	return waiting
}

// repack launches nodes under a commitment up to a budget, and others for the pods that are left. It reports whether all got a place.
func (f *filler) repack(commitment int, budget float64, sets []*podSet) bool {
	f.launchCovered(commitment, budget, sets)
	if podsIn(sets) > 0 {
		f.assignAll(sets, []*capacityIndex{f.newCapacityIndex(nil), f.newCapacityIndex(f.plannedNodes())})
		f.launchNodes(slices.Clone(sets), tactic{effort: f.effort})
	}
	return podsIn(sets) == 0 && !f.oversized && !f.removeViolations()
}

// launchCovered packs as many of the pods as a budget pays for on a commitment's candidates, whatever their tiers.
func (f *filler) launchCovered(commitment int, budget float64, sets []*podSet) {
	sub := subproblem{budget: &budgetLimit{dollars: budget, index: len(f.remaining)}}
	for _, g := range f.covered[commitment] {
		wants := func(set *podSet) bool { return set.left > 0 && slices.Contains(set.launchable, g.offeringGroup) }
		if !g.impaired && slices.ContainsFunc(sets, wants) {
			sub.groups, sub.budget.candidates = append(sub.groups, g.offeringGroup), append(sub.budget.candidates, g.candidates)
		}
	}
	for _, set := range sets {
		if set.left > 0 && slices.ContainsFunc(set.launchable, func(g *offeringGroup) bool { return slices.Contains(sub.groups, g) }) {
			sub.sets = append(sub.sets, set)
		}
	}
	if len(sub.sets) > 0 {
		f.solveSubproblem(sub, tactic{effort: f.effort}, 1)
	}
}

// budgetLimit confines a subproblem to some candidates, and to a total list price. To the packer it is one more limit.
type budgetLimit struct {
	// candidates are parallel to the subproblem's groups.
	candidates [][]*candidate
	dollars    float64
	// index is the first that no other limit has.
	index int
}

// budgetUnits is how many of the limit's units make a dollar.
const budgetUnits = 1e7

// addTo returns the limits with this one. Like the other methods, it changes nothing if the budget is nil.
func (l *budgetLimit) addTo(limits dense.Limits) dense.Limits {
	if l == nil {
		return limits
	}
	return append(slices.Clip(limits), int64(math.Round(l.dollars*budgetUnits)))
}

// charge adds a candidate's price to its other charges.
func (l *budgetLimit) charge(c *candidate, charges []dense.Charge) []dense.Charge {
	if l == nil {
		return charges
	}
	return append(slices.Clip(charges), dense.Charge{Limit: l.index, Amount: int64(math.Round(c.Price * budgetUnits))})
}

// withoutCharge undoes charge.
func (l *budgetLimit) withoutCharge(charges []dense.Charge) []dense.Charge {
	if l == nil {
		return charges
	}
	return slices.Clip(charges[:len(charges)-1])
}

// holdsOne reports whether any of the candidates has room for a request.
func (g coveredGroup) holdsOne(request dense.Vector) bool {
	return slices.ContainsFunc(g.candidates, func(c *candidate) bool { return request.FitsIn(c.room) })
}

// fractionalPrice returns the least that some amounts cost on one kind of candidate, if fractions of it could be launched.
func (g coveredGroup) fractionalPrice(amounts []float64) float64 {
	least := math.Inf(1)
	for _, c := range g.candidates {
		instances := 0.0
		for dim, amount := range amounts {
			if amount > 0 {
				instances = max(instances, amount/float64(c.room[dim]))
			}
		}
		if price := instances * c.Price; price < least {
			least = price
		}
	}
	return max(least, noDollars)
}
