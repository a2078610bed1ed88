package planner

import (
	"cmp"
	"slices"

	"github.com/joiner-autoscaler/joiner/internal/planner/internal/dense"
	"github.com/joiner-autoscaler/joiner/internal/planner/internal/lp"
)

const (
	// windowNodes and windowPods bound the nodes that are weighed together, and so the size of a move.
	windowNodes = 48
	windowPods  = 3000
	// manyNodes is the number of removable nodes above which each gets less effort.
	manyNodes = 200
	// wasteful is the share of its price that a node must waste to count as likely to be removed.
	wasteful = 0.2
	// exploreShare is the share of the usual search that each set of nodes gets, before the best of them gets a thorough one.
	exploreShare = 0.02
)

// consolidator looks for sets of nodes whose pods can run for less.
type consolidator struct {
	*disruptionPlanner
	moveReason MoveReason
	// waste is, by node, the share of its price that its pods' value does not account for.
	waste []float64
	large bool
}

// consolidate goes through the nodes that pass twice, a window at a time. The first sweep keeps pods
// off wasteful nodes in other windows, which would only move them again. The second lifts that,
// and mixes the pools.
func (dp *disruptionPlanner) consolidate(reason MoveReason, passes func(*bin) bool) {
	c := consolidator{disruptionPlanner: dp, moveReason: reason, waste: make([]float64, len(dp.nodes))}
	bins := dp.removable(func(mode DisruptionMode) bool { return mode != Replace })
	bins = slices.DeleteFunc(bins, func(b *bin) bool { return !passes(b) })
	bins = slices.DeleteFunc(bins, func(b *bin) bool {
		if b.node.Price <= 0 {
			dp.kept[b.site] = &objection{cause: KeptUnknownPrice}
		}
		return b.node.Price <= 0
	})
	for _, b := range bins {
		if price := c.classDuals.multipliers.price(b.node.Instance()); price > 0 {
			c.waste[b.site] = 1 - c.valueOn(b, &c.classDuals)/price
		}
	}
	c.large = len(bins) > manyNodes

	slices.SortStableFunc(bins, func(a, b *bin) int { return cmp.Or(compareKind(a, b), c.mostWasteful(a, b)) })
	windows := c.windows(bins)
	for _, window := range windows {
		c.search(window, func(b *bin) bool {
			return len(windows) == 1 || !c.isFree(b) || c.waste[b.site] < wasteful || slices.Contains(window, b)
		})
	}
	if len(windows) > 1 {
		bins = slices.DeleteFunc(bins, func(b *bin) bool { return !c.isFree(b) })
		slices.SortStableFunc(bins, c.mostWasteful)
		for _, window := range c.windows(bins) {
			c.search(window, func(*bin) bool { return true })
		}
	}
}

// valueOn returns what the pods that must leave a node cost an hour, each at its own price.
func (dp *disruptionPlanner) valueOn(b *bin, duals *classDuals) float64 {
	value := 0.0
	for _, count := range b.node.Pods {
		value += float64(duals.values[count.Class] * float64(count.Count))
	}
	for _, l := range dp.placeholders[b.site] {
		value += float64(duals.values[l.demand.index] * float64(l.count))
	}
	return value
}

func (c *consolidator) mostWasteful(a, b *bin) int {
	return cmp.Or(cmp.Compare(c.waste[b.site], c.waste[a.site]), cmp.Compare(a.node.DisruptionCost, b.node.DisruptionCost))
}

// compareKind orders nodes by pool and capacity type, within which a move meets the fewest obstacles.
func compareKind(a, b *bin) int {
	return cmp.Or(a.node.poolID().compare(b.node.poolID()), cmp.Compare(a.node.Labels[capacityTypeKey], b.node.Labels[capacityTypeKey]))
}

func (c *consolidator) windows(bins []*bin) [][]*bin {
	var windows [][]*bin
	pods := 0
	for i, b := range bins {
		if i == 0 || len(windows[len(windows)-1]) == windowNodes || pods >= windowPods {
			windows, pods = append(windows, nil), 0
		}
		windows[len(windows)-1] = append(windows[len(windows)-1], b)
		for _, count := range b.node.Pods {
			pods += count.Count
		}
	}
	return windows
}

// search makes the best move among a window's nodes, again and again until none pays.
func (c *consolidator) search(window []*bin, mayReceive func(*bin) bool) {
	window = slices.Clone(window)
	destinations := c.destinations(mayReceive)
	for first := true; ; first = false {
		window = slices.DeleteFunc(window, func(b *bin) bool { return !c.isFree(b) })
		var best simulation
		var bestEffort effort
		consider := func(nodes []*bin, e effort) simulation {
			defer c.checkpoint()()
			sim := c.simulateConsolidation(nodes, destinations, e)
			if sim.beats(best) {
				best, bestEffort = sim, e
			}
			return sim
		}
		// A node whose pods have nowhere to go would spoil every set that it is in.
		var together, promising []*bin
		for _, b := range window {
			c.spreadRefused = false
			sim := consider([]*bin{b}, c.effort(1))
			c.kept[b.site], c.crowds[b.site] = c.blameSpread(sim.objection), c.spreadRefused
			if !sim.unschedulable {
				together = append(together, b)
			}
			if sim.objection == nil {
				promising = append(promising, b)
			}
		}
		mostGain := c.gainBound(mayReceive)
		for _, nodes := range c.sets(together, promising) {
			gain, saves := mostGain(nodes)
			if !saves {
				c.noteUntried(nodes)
			}
			if !saves || best.nodes != nil && gain < best.gain {
				continue
			}
			// A node that would be replaced by its like stays, and may take the pods of the others.
			for len(nodes) > 0 {
				sim := consider(nodes, c.effort(len(nodes)))
				if len(sim.alike) == 0 {
					c.noteRefusal(sim)
					break
				}
				nodes = slices.DeleteFunc(slices.Clone(nodes), func(b *bin) bool { return slices.Contains(sim.alike, b) })
			}
		}
		if best.nodes == nil {
			return
		}
		if c.cannotAffordSpread(best, together, destinations) {
			return
		}
		c.noteSaving(best.nodes, best.saving)
		c.moveInParts(best, splitLoss*best.price, bestEffort, destinations)
		c.journal = nil
		if c.large && !first {
			c.moveSingly(promising, destinations)
			return
		}
	}
}

// noteRefusal gives a policy's refusal of a move that saves as the reason for those of its nodes that save nothing alone.
func (c *consolidator) noteRefusal(sim simulation) {
	policies := []KeptCause{KeptSmallSaving, KeptSpotToSpotDisabled, KeptTooFewSpotTypes, KeptForMinValues, KeptForSpread, KeptForImpairedZone}
	refusal := sim.objection
	if refusal == nil || !slices.Contains(policies, refusal.cause) {
		return
	}
	c.replaceNoSaving(sim.nodes, &objection{refusal.cause, func() string { return "in a move with other nodes, " + refusal.text() }})
}

// noteUntried qualifies the reason for nodes that may save together, but are not simulated since they cannot reach minSavings.
func (c *consolidator) noteUntried(nodes []*bin) {
	c.replaceNoSaving(nodes, &objection{KeptNoSaving, func() string {
		return "on their own " + KeptNoSaving.String() + ", and no move with other nodes saves what minSavings asks for"
	}})
}

func (c *consolidator) replaceNoSaving(nodes []*bin, why *objection) {
	for _, b := range nodes {
		if kept := c.kept[b.site]; kept != nil && kept.cause == KeptNoSaving {
			c.kept[b.site] = why
		}
	}
}

func (c *consolidator) effort(nodes int) effort {
	if c.large || nodes == 1 {
		return lowEffort()
	}
	return mediumEffort().scaled(exploreShare)
}

// move commits a simulation, on the plan that a more thorough search finds if that is no worse but for its premium.
func (c *consolidator) move(sim simulation, e effort, destinations *capacityIndex) {
	thorough := highEffort()
	if c.large {
		thorough = e
	}
	improved := c.commit(c.moveReason, sim.nodes, func() simulation {
		better := c.simulateResilientConsolidation(sim.nodes, destinations, thorough)
		premium := 0.0
		for _, b := range c.plannedNodes() {
			premium += b.premium
		}
		if better.objection == nil && better.saving+premium < sim.saving-lp.Epsilon {
			better.objection = &objection{cause: KeptSmallSaving}
		}
		return better
	})
	if !improved && !c.commit(c.moveReason, sim.nodes, func() simulation { return c.simulateConsolidation(sim.nodes, destinations, e) }) {
		// The repeated simulation gave another result. Keep the nodes, or the search would never end.
		for _, b := range sim.nodes {
			c.relyOn(b.site, KeptNoSaving)
		}
	}
}

func (c *consolidator) moveSingly(bins []*bin, destinations *capacityIndex) {
	for _, b := range bins {
		if c.isFree(b) &&
			c.commit(c.moveReason, []*bin{b}, func() simulation { return c.simulateConsolidation([]*bin{b}, destinations, lowEffort()) }) {
			c.noteSaving([]*bin{b}, c.moves[len(c.moves)-1].Saving)
		}
	}
}

// sets returns the sets of several nodes that are worth simulating: growing numbers of
// the most wasteful, and of the cheapest to disrupt, overall and of each kind.
func (c *consolidator) sets(bins, promising []*bin) [][]*bin {
	var sets [][]*bin
	seen := map[string]bool{}
	add := func(nodes []*bin) {
		nodes = slices.SortedFunc(slices.Values(nodes), func(a, b *bin) int { return a.site - b.site })
		var key []byte
		for _, b := range nodes {
			key = dense.AppendInt(key, b.site)
		}
		if len(nodes) > 1 && !seen[string(key)] {
			seen[string(key)], sets = true, append(sets, nodes)
		}
	}
	add(promising)
	orders := []func(a, b *bin) int{c.mostWasteful}
	if !c.large {
		orders = append(orders, func(a, b *bin) int {
			return cmp.Compare(a.node.DisruptionCost/a.node.Price, b.node.DisruptionCost/b.node.Price)
		})
	}
	for _, group := range append(byKind(bins), bins) {
		for _, order := range orders {
			sorted := slices.SortedStableFunc(slices.Values(group), order)
			for size := len(sorted); size > 1; size = c.nextSize(size) {
				add(sorted[:size])
			}
		}
	}
	// The small sets are quick to simulate, and their gains rule out many of the large ones.
	slices.SortStableFunc(sets, func(a, b []*bin) int { return len(a) - len(b) })
	return sets
}

func (c *consolidator) nextSize(size int) int {
	if c.large {
		return size / 3
	}
	return min(size-1, size*2/3)
}

func byKind(bins []*bin) [][]*bin {
	var groups [][]*bin
	sorted := slices.SortedStableFunc(slices.Values(bins), compareKind)
	for i, b := range sorted {
		if i == 0 || compareKind(sorted[i-1], b) != 0 {
			groups = append(groups, nil)
		}
		groups[len(groups)-1] = append(groups[len(groups)-1], b)
	}
	return groups
}
