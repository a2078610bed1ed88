package planner

import (
	"slices"
	"time"
)

const (
	// paybackHorizon is how many times its EvictionCost a move's saving is taken to last, when moves are ranked.
	paybackHorizon = 4
	// drainTime is about how long old nodes run on after their replacements are ready.
	drainTime = 30 * time.Second
	// leastWasteShare is how much of a saving counts as waste, however fast the pool grows.
	leastWasteShare = 0.1
)

// moveCost returns the dollars that a move costs once: its evictions, and the time for which old and new nodes both run.
// hourly spreads that over the time for which its saving is taken to last.
func (dp *disruptionPlanner) moveCost(sim simulation) (cost, hourly float64) {
	for _, b := range sim.nodes {
		if p := dp.poolOf[b.site]; p != nil && p.EvictionCost > 0 && dp.listDuals.values != nil {
			// Each node bears its share of the replacements.
			overlap := sim.overlap * b.node.Price / sim.price * (p.BootTime + drainTime).Hours()
			own := float64(p.EvictionCost.Hours()*dp.evictedValue(b)) + float64(overlap)
			cost, hourly = cost+own, hourly+own/(paybackHorizon*max(p.EvictionCost, time.Minute).Hours())
		}
	}
	return cost, hourly
}

// evictedValue returns the price of a node's pods, each by its weight. Without weights that is at most the node's price.
func (dp *disruptionPlanner) evictedValue(b *bin) float64 {
	value, extra := dp.valueOn(b, &dp.listDuals), 0.0
	for _, pod := range b.node.Weighted {
		extra += float64((pod.Weight - 1) * dp.listDuals.values[pod.Class])
	}
	if extra == 0 {
		return min(value, b.node.Price)
	}
	return min(value, b.node.Price) * max(1+extra/value, 0)
}

// noteSaving gives each node of a set its share of the set's saving, if that is the most that it has had.
// So the nodes of a far end state count their waste together, even if their moves are made one after another.
func (dp *disruptionPlanner) noteSaving(nodes []*bin, saving float64) {
	price := 0.0
	for _, b := range nodes {
		price += b.node.Price
	}
	for _, b := range nodes {
		dp.savings[b.site] = max(dp.savings[b.site], saving*b.node.Price/price)
	}
}

// nodeWaste returns the plan's Waste. Room that a pool's growth is about to fill is not waste.
func (dp *disruptionPlanner) nodeWaste() []float64 {
	if !slices.ContainsFunc(dp.moves, func(move Move) bool { return move.Cost > 0 }) {
		return nil
	}
	byPool, waste := make([]float64, len(dp.pools)), make([]float64, len(dp.nodes))
	for site, saving := range dp.savings {
		if p := dp.poolOf[site]; p != nil {
			byPool[p.index] += saving
		}
	}
	for site, saving := range dp.savings {
		if p := dp.poolOf[site]; p != nil && p.EvictionCost > 0 && saving > 0 {
			waste[site] = saving * max(1-p.Growth/byPool[p.index], leastWasteShare)
		}
	}
	return waste
}

// unneededNodes returns the nodes of the moves so far that must pay back, and that launch nothing.
func (dp *disruptionPlanner) unneededNodes() (unneeded []int) {
	for _, move := range dp.moves {
		if move.Cost > 0 && len(move.Launches) == 0 {
			unneeded = append(unneeded, move.Remove...)
		}
	}
	return unneeded
}
