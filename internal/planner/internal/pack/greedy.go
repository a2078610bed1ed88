package pack

import (
	"cmp"
	"math"
	"slices"

	"github.com/joiner-autoscaler/joiner/internal/planner/internal/lp"
)

const (
	unlimitedBudget = math.MaxFloat64
	// nearEnough is the share of its score at which a trial ends the search for a better instance.
	nearEnough = 0.99
	// urgentShare is how many of the nodes to come a per-node rule must need for its pods to go in before all others.
	urgentShare = 0.5
	// alike is the largest difference between scores that count as equal.
	alike = 0.01
)

// packWaiting appends instances for the waiting pods to drafts. With a budget it stops as
// soon as it cannot place every pod for less, and leaves the rest waiting.
func (p *packer) packWaiting(drafts []draft, budget float64) []draft {
	spent, end := 0.0, ending{spent: unlimitedBudget}
	for p.hasWaiting() {
		if p.stale {
			p.reprice()
		}
		// Taking the best value each time can leave a remainder that costs more than it saved.
		last, found := p.singleNodeForAll(min(budget, end.spent) - spent)
		if found {
			end = ending{len(drafts), last, spent + last.candidate.cost}
		}
		if spent+p.whole.leastCost*p.remaining/p.atPricing > min(budget, end.spent) {
			spent = unlimitedBudget
			break
		}
		seed, best := p.nextTrial()
		if best.candidate == nil {
			if budget != unlimitedBudget || end.last.candidate != nil {
				spent = unlimitedBudget
				break
			}
			p.notePacked(seed, seed.left)
			seed.abandoned, seed.left = seed.abandoned+seed.left, 0
		} else if d, ok := p.applyMinValues(best, seed); ok {
			times := p.repeats(d)
			p.apply(d, times)
			if p.most < 0 {
				p.apply(d, -times)
				if budget == unlimitedBudget {
					p.most = -1
				}
				return drafts
			}
			for range times {
				drafts = append(drafts, d)
			}
			spent += float64(d.candidate.cost * float64(times))
		}
	}
	if end.last.candidate == nil || spent < end.spent &&
		!slices.ContainsFunc(end.last.picks, func(k pick) bool { return k.item.left > 0 }) {
		return drafts
	}
	for _, d := range drafts[end.at:] {
		p.apply(d, -1)
	}
	p.apply(end.last, 1)
	return append(drafts[:end.at], end.last)
}

func (p *packer) hasWaiting() bool {
	for len(p.queue) > 0 && (p.queue[0].left == 0 || len(p.queue[0].groups) == 0) {
		p.queue = p.queue[1:]
	}
	return len(p.queue) > 0
}

// nextTrial finds an instance for the pod that is hardest to place.
func (p *packer) nextTrial() (seed *item, best trial) {
	urgent := p.urgent()
	seed = p.queue[0]
	if at := slices.IndexFunc(urgent, func(it *item) bool { return it.home.nodePrice() > 0 }); at >= 0 {
		seed = urgent[at]
	}
	if p.randomStart {
		p.randomStart = false
		g := seed.groups[p.random.IntN(len(seed.groups))]
		roll := p.random.Float64()
		c := g.candidates[int(roll*roll*float64(len(g.candidates)))]
		if p.limits.Affords(c.Charges) > 0 {
			p.try(c, []pick{{seed, 1}}, urgent, &best)
			if best.candidate != nil {
				return seed, best
			}
		}
	}
	return seed, p.bestFor(seed, urgent)
}

// urgent returns the items whose per-node rules need most of the nodes to come, the neediest first.
func (p *packer) urgent() []*item {
	p.perNodeItems = slices.DeleteFunc(p.perNodeItems, func(it *item) bool { return it.left == 0 })
	p.steps += len(p.perNodeItems)
	share := urgentShare * p.remaining / p.atPricing
	urgent := p.urgentItems[:0]
	for _, it := range p.perNodeItems {
		if it.perNodeRule.nodes >= share*it.home.nodes && len(it.groups) > 0 {
			urgent = append(urgent, it)
		}
	}
	slices.SortFunc(urgent, func(a, b *item) int {
		return cmp.Or(
			cmp.Compare(b.perNodeRule.nodes, a.perNodeRule.nodes), len(a.groups)-len(b.groups), b.left-a.left, a.indexOrder-b.indexOrder,
		)
	})
	p.urgentItems = urgent
	return urgent
}

// bestFor tries the best-scored offerings that can take one of the seed's pods.
func (p *packer) bestFor(seed *item, urgent []*item) trial {
	if !slices.ContainsFunc(seed.groups, p.mayAfford) {
		return trial{}
	}
	p.ordered = p.ordered[:0]
	for _, g := range seed.groups {
		if seed.availableAt(g) > 0 {
			p.ordered = append(p.ordered, g)
		}
	}
	slices.SortStableFunc(p.ordered, func(a, b *packGroup) int {
		// Among groups that are alike, taking turns leaves every zone room for the last replicas.
		return cmp.Or(p.compareGroups(seed, a, b), cmp.Compare(a.spent, b.spent))
	})
	var best trial
	first := []pick{{seed, 1}}
	for i, g := range p.ordered {
		if i >= p.Groups && best.candidate != nil {
			break
		}
		if !p.mayAfford(g) || best.candidate != nil && p.areAlike(seed, p.ordered[i-1], g) {
			continue
		}
		// Pods that are confined to an expensive group are valued so that its best instance breaks even.
		premium, tried := 1/g.candidates[0].score, 0
		for _, c := range g.candidates {
			if best.candidate != nil && (tried >= p.Trials || best.ratio >= nearEnough*premium*c.score*seedPremium(seed, g)) {
				break
			}
			if seed.request.FitsIn(c.Room) && p.limits.Affords(c.Charges) > 0 {
				p.try(c, first, urgent, &best)
				tried++
			}
		}
	}
	return best
}

// areAlike reports whether trying one of two groups for the seed is enough. Their best offerings may be too small for it.
func (p *packer) areAlike(seed *item, a, b *packGroup) bool {
	return p.compareGroups(seed, a, b) == 0 && math.Abs(seedPremium(seed, a)-seedPremium(seed, b)) <= alike
}

// compareGroups puts first the group that looks better for the seed, and returns zero if neither does.
func (p *packer) compareGroups(seed *item, a, b *packGroup) int {
	if (a.pricingGroup == seed.home) != (b.pricingGroup == seed.home) {
		if a.pricingGroup == seed.home {
			return -1
		}
		return 1
	}
	if math.Abs(a.candidates[0].score-b.candidates[0].score) > alike {
		return cmp.Compare(b.candidates[0].score, a.candidates[0].score)
	}
	if math.Abs(a.demandValue-b.demandValue) > lp.Epsilon*p.remaining {
		return cmp.Compare(b.demandValue, a.demandValue)
	}
	return a.pricingGroup.id - b.pricingGroup.id
}

// seedPremium is how much better than the group's best the seed's own best instance looks.
func seedPremium(seed *item, g *packGroup) float64 {
	for _, c := range g.candidates {
		if seed.request.FitsIn(c.Room) {
			return g.candidates[0].score / c.score
		}
	}
	return 1
}

// repeats returns how often to launch the same instance with the same pods before looking again.
func (p *packer) repeats(d draft) int {
	times := p.limits.Affords(d.charges)
	g := d.candidate.packGroup
	withReplicas(d.picks, func() {
		for _, picked := range d.picks {
			it := picked.item
			times = min(times, it.availableAt(g)/picked.count)
			if it.isLimitedIn(g) {
				times = min(times, it.workload.zoneRoom[g.Zone]/it.workload.taken)
			}
		}
	})
	return max(times/2, 1)
}

// applyMinValues makes a draft of a trial, with fewer pods if the pool's minValues asks for that.
// It reports false if it has instead learned something that calls for choosing again.
func (p *packer) applyMinValues(t trial, seed *item) (draft, bool) {
	g := t.candidate.packGroup
	if !g.HasMinValues {
		return draft{candidate: t.candidate, charges: t.candidate.Charges, picks: t.picks}, true
	}
	p.steps += g.PoolOfferings
	loads := loadsOf(t.picks)
	kept, charges := p.keepMinValues(t.candidate, loads)
	if len(kept) == 0 {
		seed.groups = slices.DeleteFunc(slices.Clone(seed.groups), func(other *packGroup) bool { return other == g })
		return draft{}, false
	}
	d := draft{candidate: t.candidate, charges: charges, picks: slices.Clone(t.picks[:len(kept)])}
	d.picks[len(kept)-1].count = kept[len(kept)-1].Count
	if !slices.Equal(kept, loads) && t.candidate.discount == 0 {
		// A smaller instance that is full will beat this one half empty.
		t.candidate.discount, p.stale = max(valueOf(d.picks)/valueOf(t.picks), lp.Epsilon), true
		return draft{}, false
	}
	return d, true
}

func valueOf(picks []pick) float64 {
	value := lp.Epsilon
	for _, picked := range picks {
		value += float64(picked.item.value * float64(picked.count))
	}
	return value
}

// growAll fills each start, on a larger instance if that gives more for the money.
func (p *packer) growAll(starts []draft) []draft {
	for i, start := range starts {
		if p.stale {
			p.reprice()
		}
		g := start.candidate.packGroup
		p.apply(start, -1)
		best := trial{}
		for _, c := range g.candidates {
			if (!p.FixedStarts || c == start.candidate) && p.limits.Affords(c.Charges) > 0 &&
				p.checker.Holds(g.index, c.Room, loadsOf(start.picks)) {
				p.checker.Start(g.index, c.Room)
				for _, picked := range start.picks {
					p.put(picked.item, picked.count)
				}
				p.fill(g)
				p.evaluate(c, nil, &best)
				p.clearTrial()
			}
		}
		if best.candidate != nil {
			loads := loadsOf(best.picks)
			kept, charges := p.keepMinValues(best.candidate, loads)
			if slices.Equal(kept, loads) {
				starts[i] = draft{candidate: best.candidate, charges: charges, picks: best.picks}
			}
		}
		p.apply(starts[i], 1)
	}
	return starts
}
