package planner

import (
	"cmp"
	"math"
	"slices"

	"github.com/joiner-autoscaler/joiner/internal/planner/internal/dense"
	"github.com/joiner-autoscaler/joiner/internal/planner/internal/siteset"
)

const (
	// A domain is overpriced to a pod if a node there costs over overpricedFactor times, and over
	// overpricedMargin dollars an hour more than, one that is as much preferred elsewhere.
	overpricedFactor = 10
	overpricedMargin = 1.0
	// spotDiscount is the most times cheaper that an instance is as spot.
	spotDiscount = 10
)

// podPrice is the price of the instance that one pod would get in a group or a domain. Its price is infinite if none holds the pod.
type podPrice struct {
	group *offeringGroup
	price float64
}

func podPriceIn(g *offeringGroup, request dense.Vector) podPrice {
	if cand := g.cheapest(request, nil); cand != nil && g.pool.Closed == "" {
		return podPrice{g, cand.Price}
	}
	return podPrice{price: math.Inf(1)}
}

func (q podPrice) beats(other podPrice) bool {
	if q.group == nil || other.group == nil {
		return q.group != nil
	}
	return cmp.Or(q.group.tier-other.group.tier, cmp.Compare(q.price, other.price)) < 0
}

// farExceeds reports whether the price is far above another. Reservations are paid for already, and set no standard.
func (q podPrice) farExceeds(other podPrice) bool {
	if other.group == nil || other.group.capacityType() == reserved && q.group != nil {
		return false
	}
	if q.group == nil {
		return true
	}
	usual := other.price
	if other.group.capacityType() != q.group.capacityType() {
		usual *= spotDiscount
	}
	return other.group.tier <= q.group.tier && q.price > max(overpricedFactor*usual, usual+overpricedMargin)
}

// overpricedDomains returns the domains where the sites have no instance for a pod, or only an overpriced or impaired one,
// the most expensive first. It depends on neither the number of pods nor what is left of a limit, so that one plan after another agrees.
func (b *ruleBuilder) overpricedDomains(column *column, sites *siteset.Set, request dense.Vector) []int {
	b.podPrices = slices.Grow(b.podPrices[:0], len(column.values))[:len(column.values)]
	best := b.podPrices
	for domain := range best {
		best[domain] = podPrice{price: math.Inf(1)}
	}
	for g := range b.groupsIn(sites) {
		if domain := column.of[g.site]; domain != absent && !g.impaired {
			if q := podPriceIn(g, request); q.beats(best[domain]) {
				best[domain] = q
			}
		}
	}
	var overpriced []int
	for domain, q := range best {
		if q.price <= overpricedMargin {
			continue
		}
		for g := range b.groupsIn(sites) {
			if column.of[g.site] != absent && !g.impaired && q.farExceeds(podPriceIn(g, request)) {
				overpriced = append(overpriced, domain)
				break
			}
		}
	}
	slices.SortStableFunc(overpriced, func(x, y int) int { return cmp.Compare(best[y].price, best[x].price) })
	return overpriced
}

// affordableDomains returns a spread's domains without the overpriced ones that neither a node
// nor minDomains forces on it. kube-scheduler does not count those until a node is there.
func (b *ruleBuilder) affordableDomains(key domainSetKey, request dense.Vector, minDomains int) *domainSet {
	whole := b.domainSet(key)
	vacant := func(domain int) bool { return !whole.occupied[domain] }
	if !slices.ContainsFunc(whole.known, vacant) {
		return whole
	}
	excluded := slices.DeleteFunc(b.overpricedDomains(key.column, b.table.Both(key.scope, key.tolerated), request), func(domain int) bool {
		return !vacant(domain) || !slices.Contains(whole.known, domain)
	})
	excluded = excluded[:min(len(excluded), max(len(whole.known)-max(minDomains, 1), 0))]
	if len(excluded) == 0 {
		return whole
	}
	slices.Sort(excluded)
	name := dense.AppendInt(nil, whole.id)
	for _, domain := range excluded {
		name = dense.AppendInt(name, domain)
	}
	narrowed := domainSetKey{excluded: string(name)}
	if b.domainSets[narrowed] == nil {
		b.domainSets[narrowed] = b.exclude(whole, excluded, key.scope)
	}
	return b.domainSets[narrowed]
}

// exclude returns a set in which some of the known domains are potential.
func (m *model) exclude(whole *domainSet, excluded []int, scope *siteset.Set) *domainSet {
	set := &domainSet{id: len(m.domainSets), column: whole.column, potential: slices.Clone(whole.potential), excluded: excluded}
	set.known = slices.DeleteFunc(slices.Clone(whole.known), func(domain int) bool { return slices.Contains(excluded, domain) })
	for g := range m.groupsIn(scope) {
		if slices.Contains(excluded, set.column.of[g.site]) {
			set.potential, g.excludedFrom = append(set.potential, g), append(g.excludedFrom, set)
		}
	}
	return set
}

// withoutOverpriced returns a profile's groups but for those in overpriced domains, which no preference is worth.
func (b *ruleBuilder) withoutOverpriced(p *profile) []*offeringGroup {
	groups := p.groups
	for _, ref := range p.domainRules {
		column := ref.rule.column
		if overpriced := b.overpricedDomains(column, p.sites, p.request); len(overpriced) > 0 {
			groups = slices.DeleteFunc(slices.Clone(groups), func(g *offeringGroup) bool {
				return slices.Contains(overpriced, column.of[g.site])
			})
		}
	}
	return groups
}
