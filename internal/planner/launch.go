package planner

import (
	"maps"
	"math"
	"slices"

	"github.com/joiner-autoscaler/joiner/internal/planner/internal/dense"
	"github.com/joiner-autoscaler/joiner/internal/planner/internal/lp"
)

// noCeiling lets fallbacks cost anything.
const noCeiling = math.MaxFloat64

// placement describes the active bins. However their launches fall back, together they
// keep within the limits, and cost less than ceiling.
func (s *state) placement(ceiling float64) Placement {
	var placement Placement
	for _, b := range s.active {
		if b.node != nil && len(b.loads) > 0 {
			placement.Existing = append(placement.Existing, Assignment{Node: b.site, Pods: podCountsOf(b.loads)})
		}
	}
	slices.SortFunc(placement.Existing, func(a, b Assignment) int { return a.Node - b.Node })

	bins := s.plannedNodes()
	slices.SortStableFunc(bins, func(a, b *bin) int {
		if a.candidate.group.pool != b.candidate.group.pool {
			return a.candidate.group.pool.index - b.candidate.group.pool.index
		}
		return b.candidate.position - a.candidate.position
	})
	sharers := make([]int64, len(s.remaining))
	for _, b := range bins {
		for _, c := range b.candidate.instanceType.charges {
			sharers[c.Limit]++
		}
	}
	markup := math.Inf(1)
	if launchCost := s.launchCost(); ceiling != noCeiling {
		markup = ceiling / max(launchCost, lp.Epsilon) * (1 - 1e-9)
	}
	pinned := s.zonePinned(bins)
	placement.Launches = slices.Grow(placement.Launches, len(bins))
	for i, b := range bins {
		if i > 0 && b.candidate.poolOffering == bins[i-1].candidate.poolOffering && b.site == bins[i-1].site &&
			slices.Equal(b.loads, bins[i-1].loads) && slices.Equal(b.charges, bins[i-1].charges) && pinned[b] == pinned[bins[i-1]] {
			placement.Launches = append(placement.Launches, placement.Launches[i-1])
		} else {
			placement.Launches = append(placement.Launches, s.launch(b, s.needsOf(b), sharers, markup, pinned[b]))
		}
	}
	return placement
}

// launch describes one instance. Its fallbacks may use an even share of what each of its limits
// has left. The sharers are, by limit, how many launches draw on it.
func (s *state) launch(b *bin, needs []dense.Vector, sharers []int64, markup float64, oneZone bool) Launch {
	first, g := b.candidate, b.candidate.group
	accept := func(o *poolOffering) bool {
		for i, charged := range o.instanceType.charges {
			if charged.Amount > b.charges[i].Amount+s.remaining[charged.Limit]/sharers[charged.Limit] {
				return false
			}
		}
		price := o.Price
		if !first.keepsCoverage(o) {
			// The commitment that it leaves is owed all the same.
			price += first.Price
		}
		return (math.IsInf(markup, 1) || price <= markup*first.Price) && keepsMinimum(first, o)
	}
	rules := fallbackRules{
		first: first, needs: needs, length: maxLaunchTypes, oneZone: oneZone,
		accept: func(o *poolOffering) bool { return accept(o) && s.keepsDiversity(first, o) },
	}
	options := rules.build()
	if !options.meets(g.pool.wantedValues()) {
		// minValues comes before spreading.
		rules.accept, rules.oneZone = accept, false
		options = rules.build()
	}
	if o := options.forcedChoice(first); o != nil {
		changed := *b
		changed.candidate = candidateFor(b, o)
		changed.site = changed.candidate.group.site
		return s.launch(&changed, needs, sharers, markup*first.Price/max(o.Price, lp.Epsilon), oneZone)
	}
	requirements, relaxed := options.requirements(g)

	s.scratch.load(b)
	requests := slices.Clone(first.instanceType.allocatable)
	requests.Add(s.scratch.free, -1)
	return Launch{
		Pool: g.pool.index, InstanceType: first.instanceType.Name, Zone: first.Zone, CapacityType: first.CapacityType, Price: first.Price,
		Coverage: first.Coverage, MeanPrice: options.meanPrice(first), Premium: b.premium,
		Pods: podCountsOf(b.loads), Requests: s.dimensions.resources(requests), Allocatable: first.instanceType.Allocatable,
		Labels: maps.Clone(g.custom), Requirements: requirements, MinValuesRelaxed: relaxed, ForGrowth: b.spare != nil,
	}
}

// podCountsOf sums loads by class, in the order of the classes.
func podCountsOf(loads []load) []PodCount {
	podCounts := make([]PodCount, len(loads))
	for i, l := range loads {
		podCounts[i] = PodCount{Class: l.demand.index, Count: l.count}
	}
	slices.SortFunc(podCounts, func(a, b PodCount) int { return a.Class - b.Class })
	merged := podCounts[:0]
	for _, count := range podCounts {
		last := len(merged) - 1
		if last >= 0 && merged[last].Class == count.Class {
			merged[last].Count += count.Count
		} else {
			merged = append(merged, count)
		}
	}
	return merged
}
