package planner

import (
	"cmp"
	"iter"
	"maps"
	"slices"

	"github.com/joiner-autoscaler/joiner/internal/planner/billing"
	"github.com/joiner-autoscaler/joiner/internal/planner/internal/dense"
	"github.com/joiner-autoscaler/joiner/internal/planner/internal/pack"
)

// offeringGroup is a set of a pool's offerings that no pod's rules can tell apart.
type offeringGroup struct {
	index, site int
	pool        *pool
	// custom are the values of the pool's custom keys.
	custom map[string]string
	bucket int
	kind   typeKind
	// impaired says that its offerings are in impaired zones.
	impaired bool
	// peers are the groups with the same pool and custom labels, by bucket.
	peers []*offeringGroup
	// tier orders groups by pool weight and then by capacity type, with the impaired ones last: the lowest is preferred at any price.
	tier int

	// overhead is what the DaemonSets request, and the counts are the rules that they count toward.
	overhead                             dense.Vector
	daemonNodeCounts, daemonDomainCounts []ruleCount
	// candidates are cheapest first. So are covered, which are those of the pool's list of that name.
	candidates, covered []*candidate
	// least are the least charges of the candidates.
	least dense.Least
	// forPacker is the group in the packer's terms.
	forPacker *pack.Group
	// excludedFrom are the domains of the spreads that count on this group's domain having no node.
	excludedFrom []*domainSet
}

// candidate is an offering that no cheaper one in its group dominates.
type candidate struct {
	*poolOffering
	group *offeringGroup
	// room is what the DaemonSets leave.
	room dense.Vector
	// countsOn are the commitments for whose sake it is chosen.
	countsOn billing.Coverage
}

// addGroups appends the pool's groups to the model, and returns the sites with theirs added.
func (m *model) addGroups(p *pool, u *labelUsage, uses []*labelUse, sites []site) []site {
	for _, custom := range p.variants(u, m.snapshot.Nodes) {
		peers := make([]*offeringGroup, len(p.buckets))
		for bucket, offerings := range p.buckets {
			labels := map[string]string{}
			for _, use := range uses {
				if value, present := p.label(offerings[0], use.key); present {
					labels[use.key] = value
				}
			}
			maps.Copy(labels, custom)
			peers[bucket] = &offeringGroup{
				index: len(m.groups), site: len(sites), pool: p, custom: custom, bucket: bucket, kind: offerings[0].kind(), peers: peers,
				impaired: slices.Contains(m.snapshot.ImpairedZones, offerings[0].Zone),
			}
			m.groups, p.groups = append(m.groups, peers[bucket]), append(p.groups, peers[bucket])
			sites = append(sites, site{name: unnamed, labels: labels, taints: p.Taints})
		}
	}
	return sites
}

func (g *offeringGroup) capacityType() string { return g.pool.buckets[g.bucket][0].CapacityType }

// rankGroups gives each group its tier. Spot comes before on-demand, unless some on-demand of that weight is cheaper: then the price decides.
func (m *model) rankGroups() {
	byPrice := map[int]bool{}
	for _, p := range m.pools {
		byPrice[p.Weight] = byPrice[p.Weight] || p.undercutsSpot
	}
	rank := func(g *offeringGroup) int {
		if byPrice[g.pool.Weight] {
			return min(capacityRank(g.capacityType()), capacityRank(spot))
		}
		return capacityRank(g.capacityType())
	}
	order := func(a, b *offeringGroup) int {
		return cmp.Or(impairedLast(a, b), b.pool.Weight-a.pool.Weight, rank(a)-rank(b))
	}
	sorted := slices.SortedFunc(slices.Values(m.groups), order)
	for i, g := range sorted {
		if i == 0 || order(sorted[i-1], g) != 0 {
			m.tiers++
		}
		g.tier = m.tiers - 1
	}
}

func (m *model) groupsOfDaemon(daemon *podClass) iter.Seq[*offeringGroup] {
	return m.groupsIn(m.table.Both(m.table.selecting(daemon.Selector), m.table.tolerating(daemon.Tolerations, false)))
}

// countDaemons notes in each group the rules that its DaemonSets count toward.
func (m *model) countDaemons() {
	for _, index := range m.snapshot.Daemons {
		daemon := &m.classes[index]
		for g := range m.groupsOfDaemon(daemon) {
			g.daemonNodeCounts = appendRuleCounts(g.daemonNodeCounts, daemon.base().nodeRules, 1)
			g.daemonDomainCounts = appendRuleCounts(g.daemonDomainCounts, daemon.base().domainRules, 1)
		}
		for _, ref := range daemon.base().domainRules {
			ref.rule.countsDaemons = true
		}
	}
}

// addCandidates works out the room that the DaemonSets leave in each group.
func (m *model) addCandidates() {
	for _, g := range m.groups {
		g.overhead = make(dense.Vector, len(m.dimensions))
	}
	for _, index := range m.snapshot.Daemons {
		daemon := &m.classes[index]
		for g := range m.groupsOfDaemon(daemon) {
			g.overhead.Add(daemon.request, 1)
		}
	}
	for _, g := range m.groups {
		g.candidates = g.candidatesOf(g.pool.buckets[g.bucket])
		for _, cand := range g.candidates {
			g.least.Include(cand.charges)
		}
		g.forPacker = g.packGroup(m.zoneOf(g.site), g.candidates)
	}
}

// candidatesOf returns the offerings that have room for the group's DaemonSets.
func (g *offeringGroup) candidatesOf(offerings []*poolOffering) []*candidate {
	width := len(g.overhead)
	store, rooms := make([]candidate, len(offerings)), make(dense.Vector, len(offerings)*width)
	candidates := make([]*candidate, 0, len(offerings))
	for i, o := range offerings {
		if g.overhead.FitsIn(o.instanceType.allocatable) {
			room := rooms[i*width:][:width:width]
			copy(room, o.instanceType.allocatable)
			room.Add(g.overhead, -1)
			store[i] = candidate{poolOffering: o, group: g, room: room}
			candidates = append(candidates, &store[i])
		}
	}
	return candidates
}

// daemonTally is what a new node of this group adds to a rule by its DaemonSets alone.
func (g *offeringGroup) daemonTally(r *topologyRule) tally {
	var total tally
	if r.countsDaemons {
		for _, count := range g.daemonDomainCounts {
			if count.rule == r {
				total.add(count.ruleRef, count.count)
			}
		}
	}
	return total
}

// cheapest returns the cheapest candidate that has room for the request and that the remaining limits affords, or nil.
func (g *offeringGroup) cheapest(request dense.Vector, remaining dense.Limits) *candidate {
	if remaining.Affords(g.least.Charges) == 0 {
		return nil
	}
	for _, cand := range g.candidates {
		if request.FitsIn(cand.room) && remaining.Affords(cand.charges) > 0 {
			return cand
		}
	}
	return nil
}
