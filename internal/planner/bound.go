package planner

import (
	"math"
	"slices"
)

// closeEnough is the share of a plan's cost at which a bound is not worth refining.
const closeEnough = 0.975

// lowerBound returns a cost that no cluster can beat that runs the given pods of each class
// beside those that cannot move. It tries harder if its first answer is far below known,
// the cost of some such cluster. It also returns the duals at list prices, and those of the bound.
func (s *state) lowerBound(placed []int, known float64) (bound float64, listDuals, duals classDuals) {
	nodes, pods := s.snapshot.Nodes, slices.Clone(placed)
	for i := range nodes {
		for _, count := range nodes[i].Pods {
			if s.displaces(i, count) {
				pods[count.Class] += count.Count
			}
		}
	}
	listDuals = s.dualsFor(pods, false)
	refine := func() classDuals { return s.dualsFor(pods, true) }
	if len(s.covered) == 0 {
		bound, duals = s.boundBy(listDuals, pods), listDuals
	} else {
		bound, duals = s.bestMultipliers(pods, closeEnough*known)
		refine = func() classDuals { return s.solveDuals(pods, duals.multipliers, true) }
	}
	if bound < closeEnough*known {
		refined := refine()
		if higher := s.boundBy(refined, pods); higher > bound {
			bound, duals = higher, refined
		}
	}
	if len(s.covered) == 0 {
		listDuals = duals
	}
	return bound, listDuals, duals
}

func (s *state) boundBy(duals classDuals, pods []int) float64 {
	nodes := s.snapshot.Nodes
	// existingCost is the least that it adds to put a pod on a node that is there.
	fixed, needed, existingCost := duals.multipliers.fixedCost(s.snapshot.Commitments), 0.0, math.Inf(1)
	for class, count := range pods {
		needed += float64(duals.values[class] * float64(count))
	}
	for site := range nodes {
		node := &nodes[site]
		if node.Leaving {
			continue
		}
		value, occupied := s.maxValueOn(site, duals)
		price := duals.multipliers.price(node.Instance())
		if node.Disruption == Keep || occupied {
			fixed, needed, existingCost = fixed+price, needed-value, 0
		} else {
			needed, existingCost = needed-max(value-price, 0), min(existingCost, price)
		}
	}
	for _, g := range s.groups {
		for _, cand := range g.candidates {
			if cand.Reservation != "" {
				needed -= float64(float64(cand.Available) * max(duals.maxValue(g.site, cand.room)-cand.Price, 0))
			}
		}
	}
	if existingCost > max(needed, 0) && !s.hasMinimums() {
		needed = s.costliestClass(pods, max(needed, 0), existingCost, duals.multipliers)
	}
	return fixed + max(needed, 0)
}

// maxValueOn returns the most that the pods which can move may be worth on a node, and whether it has others.
func (s *state) maxValueOn(site int, duals classDuals) (value float64, occupied bool) {
	node := &s.snapshot.Nodes[site]
	room := s.dimensions.supply(node.Allocatable)
	// Pods may stay where they would no longer be let in, and so be worth more than any that could come.
	misplaced, nodesNeeded := 0.0, 0.0
	for _, count := range node.Pods {
		d := &s.demands[count.Class]
		p := d.base()
		switch {
		case !s.displaces(site, count):
			room.Add(d.request, -count.Count)
			occupied = occupied || !d.NodeBound
		case !p.sites.Has(site):
			misplaced += float64(duals.values[count.Class] * float64(count.Count))
		default:
			value += float64(duals.values[count.Class] * float64(count.Count))
			if duals.perNodeRules[p.perNodeRule] {
				nodesNeeded += float64(count.Count) / float64(p.maxPerNode)
			}
		}
	}
	misplaced += float64(duals.nodeValue * max(nodesNeeded-1, 0))
	return max(value, duals.maxValue(site, room)) + misplaced, occupied
}

// displaces reports whether a plan may remove the node and move these pods of it.
func (s *state) displaces(site int, count PodCount) bool {
	node, d := &s.snapshot.Nodes[site], &s.demands[count.Class]
	if !node.mayMovePods() || node.Leaving || d.NodeBound || d.refused != "" {
		return false
	}
	for other := range d.base().sites.From(0) {
		if other != site {
			return true
		}
	}
	return false
}

// costliestClass returns the most that the instances for any one class must cost, or known if that is more.
// It is the better bound for a few pods.
func (s *state) costliestClass(pods []int, known, existingCost float64, m multipliers) float64 {
	highest, shared := known, s.sharedGroups(pods)
	for class, count := range pods {
		p := s.demands[class].base()
		if count == 0 || p.follows || len(p.groups) == 0 {
			continue
		}
		cheapest, instances := existingCost, 1.0
		// Running pods may be closer together than their rules allow.
		if p.perNodeRule != nil && len(s.snapshot.Nodes) == 0 {
			instances = float64((count + p.maxPerNode - 1) / p.maxPerNode)
		}
		for _, groups := range [...][]*offeringGroup{p.groups, shared} {
			for i := 0; i < len(groups) && cheapest*instances > highest; i++ {
				cheapest = min(cheapest, m.leastPrice(groups[i], p, highest/instances))
			}
		}
		highest = max(highest, cheapest*instances)
	}
	return highest
}

// leastPrice returns the least price of an instance of a group for one pod, or any price that is below enough.
func (m multipliers) leastPrice(g *offeringGroup, p *profile, enough float64) float64 {
	least := math.Inf(1)
	if !p.sites.Has(g.site) {
		return least
	}
	if c := g.cheapest(p.request, nil); c != nil {
		least = c.Price
		for i := 0; i < len(g.covered) && least >= enough; i++ {
			if p.request.FitsIn(g.covered[i].room) {
				least = min(least, m.price(g.covered[i].Instance()))
			}
		}
	}
	return least
}
