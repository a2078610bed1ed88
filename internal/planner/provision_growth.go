package planner

import (
	"cmp"
	"slices"

	"github.com/joiner-autoscaler/joiner/internal/planner/billing"
	"github.com/joiner-autoscaler/joiner/internal/planner/internal/dense"
	"github.com/joiner-autoscaler/joiner/internal/planner/internal/lp"
)

// addRoomForGrowth makes planned nodes twice as large, the smallest first, until their pools' Growth is spent.
// It adds no node, so every launch still has pods of its own, and none costs more than double.
func (s *state) addRoomForGrowth() {
	if !slices.ContainsFunc(s.pools, func(p *pool) bool { return p.Growth > 0 }) {
		return
	}
	bins, spent := s.plannedNodes(), make([]float64, len(s.pools))
	slices.SortStableFunc(bins, func(a, b *bin) int { return cmp.Compare(a.candidate.Price, b.candidate.Price) })
	for _, b := range bins {
		first, p := b.candidate, b.candidate.group.pool
		if !s.mayEnlarge(first) {
			continue
		}
		spare := make(dense.Vector, len(s.dimensions))
		for _, l := range b.loads {
			spare.Add(l.request, l.expected())
		}
		need := slices.Clone(first.room)
		need.Add(b.free, -1)
		need.Add(spare, 1)
		most := first.Price + min(first.Price, p.Growth-spent[p.index])
		sizes := first.group.candidates
		if first.countsOn != "" {
			sizes = s.paidSizes(first)
		}
		at := slices.IndexFunc(sizes, func(c *candidate) bool {
			return c.Price <= most+lp.Epsilon && need.FitsIn(c.room) && c.Reservation == "" && !c.instanceType.Accelerated &&
				keepsMinimum(first, c.poolOffering) && s.leavesLimitsSpare(c)
		})
		if at < 0 {
			continue
		}
		if larger := s.resize(b, sizes[at]); larger != nil {
			larger.spare = spare
			spent[p.index] += s.newest(larger, most).candidate.Price - first.Price
		}
	}
}

// paidSizes returns the candidates that the same commitments would pay for in place of one, at no further cost.
func (s *state) paidSizes(first *candidate) (sizes []*candidate) {
	for _, c := range first.group.covered {
		if first.keepsCoverage(c.poolOffering) && s.ledger.Increase([]billing.Instance{c.Instance()}, []billing.Instance{first.Instance()}) < noDollars {
			sizes = append(sizes, c.countingOn(first.countsOn))
		}
	}
	return sizes
}

// mayEnlarge reports whether a launch may get room for growth. Spot that cannot be replaced
// by smaller spot would keep that part of a limit from the pods that need it.
func (s *state) mayEnlarge(c *candidate) bool {
	keepsLimit := c.CapacityType == spot && !s.snapshot.SpotToSpot && len(c.charges) > 0
	return c.group.isOrdinary() && !c.group.impaired && !c.instanceType.Accelerated && c.Reservation == "" &&
		len(c.group.pool.minValues) == 0 && !keepsLimit
}

// expected returns how many more of a load's pods to keep room for: as many again, if their rules let them share the node.
func (l load) expected() int {
	switch {
	case l.demand.Placeholder:
		return 0
	case l.perNodeRule != nil:
		return max(min(l.count, l.maxPerNode-l.count), 0)
	default:
		return l.count
	}
}

// leavesLimitsSpare reports whether, after one more instance, half of the headroom is left for real pods, and room for two more.
func (s *state) leavesLimitsSpare(c *candidate) bool {
	return !slices.ContainsFunc(c.charges, func(charge dense.Charge) bool {
		return s.remaining[charge.Limit]-charge.Amount < max(s.initialLimits[charge.Limit]/2, 2*charge.Amount)
	})
}
