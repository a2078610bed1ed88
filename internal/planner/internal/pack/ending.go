package pack

import "slices"

// ending is a way to finish: the drafts before some point, and one instance for all that was then left.
type ending struct {
	at    int
	last  draft
	spent float64
}

// singleNodeForAll returns the cheapest instance that holds all waiting pods, if there is one for less than most.
func (p *packer) singleNodeForAll(most float64) (best draft, found bool) {
	for _, g := range p.queue[0].groups {
		if !p.mayAfford(g) {
			continue
		}
		var picks []pick
		for _, c := range g.candidates {
			if c.cost >= most || !p.outstanding.FitsIn(c.Room) || p.limits.Affords(c.Charges) == 0 {
				continue
			}
			picks = p.pickAll(g, picks)
			if picks == nil {
				break
			}
			loads := loadsOf(picks)
			if !p.checker.Holds(g.index, c.Room, loads) {
				continue
			}
			kept, charges := p.keepMinValues(c, loads)
			if slices.Equal(kept, loads) {
				best, found, most = draft{candidate: c, charges: charges, picks: picks}, true, c.cost
			}
		}
	}
	return best, found
}

// pickAll returns picks for all waiting pods, or nil if some of them may not go to the group or share a node.
func (p *packer) pickAll(g *packGroup, known []pick) []pick {
	if known != nil {
		return known
	}
	p.steps += len(p.waiting)
	if slices.ContainsFunc(p.waiting, func(it *item) bool {
		return it.left > 0 && (!it.Within.Has(g.Site) || min(it.availableAt(g), it.replicaRoom(g)) < it.left ||
			it.perNodeRule != nil && it.left > it.MaxPerNode)
	}) {
		return nil
	}
	picks := make([]pick, 0, len(p.waiting))
	for _, it := range p.waiting {
		if it.left > 0 {
			picks = append(picks, pick{it, it.left})
		}
	}
	spread := true
	withReplicas(picks, func() {
		spread = !slices.ContainsFunc(picks, func(picked pick) bool { return picked.item.replicaRoom(g) < 0 })
	})
	if !spread {
		return nil
	}
	return picks
}
