package planner

import (
	"cmp"
	"math"
	"slices"

	"github.com/joiner-autoscaler/joiner/internal/planner/internal/dense"
)

// sequentialPinner pins a class's pods one after another, as kube-scheduler would place them.
// It serves the rules for which there is no formula.
type sequentialPinner struct {
	*pinner
	unpinned int
	// byProfile has the options of each profile, best first.
	byProfile [][]*regionOption
}

// regionOption is one region that a profile's pods might take.
type regionOption struct {
	region    *region
	podSet    *podSet
	bestFit   bestFit
	canLaunch bool
	// lastResort says that a spread has left the region out for its price.
	lastResort bool
	// tier and price are the best that a new node offers a pod here.
	tier  int
	price float64
	// pin indexes the pinner's pins, once there is one.
	pin int
}

func (p *pinner) newSequentialPinner(profiles []*profile, pods int) *sequentialPinner {
	sp := &sequentialPinner{pinner: p, unpinned: pods}
	for _, profile := range profiles {
		var options []*regionOption
		for _, r := range p.regionsOf(profile) {
			set := p.newPodSet(profile, r.sites)
			tier, price := bestTierAndPrice(set, pods)
			if p.ranksAfterImpaired(set) {
				tier += p.tiers
			}
			options = append(options, &regionOption{
				region: r, podSet: set, bestFit: p.newBestFit(set, p.indexes), canLaunch: p.canLaunch(set),
				tier: tier, price: price, pin: -1, lastResort: p.isExcluded(r, profile),
			})
		}
		slices.SortStableFunc(options, func(a, b *regionOption) int { return cmp.Or(a.tier-b.tier, cmp.Compare(a.price, b.price)) })
		sp.byProfile = append(sp.byProfile, options)
	}
	return sp
}

// bestTierAndPrice returns the pod set's best tier, and the least that a pod would cost there.
func bestTierAndPrice(set *podSet, pods int) (tier int, price float64) {
	tier, price = dense.Unbounded, math.Inf(1)
	for _, g := range set.launchable {
		if g.tier < tier {
			tier, price = g.tier, math.Inf(1)
		}
		for _, cand := range g.candidates {
			held := min(pods, set.request.TimesIn(cand.room))
			if held > 0 && g.tier == tier {
				price = min(price, cand.Price/float64(held))
			}
		}
	}
	return tier, price
}

// advance pins pods until the rules allow no more, and reports whether it pinned any.
func (sp *sequentialPinner) advance() bool {
	before := sp.unpinned
	for sp.unpinned > 0 {
		if !slices.ContainsFunc(sp.byProfile, sp.step) {
			break
		}
	}
	return sp.unpinned < before
}

// step pins at least one pod on one of a profile's options, or reports that none is open.
func (sp *sequentialPinner) step(options []*regionOption) bool {
	var open, awaited []*regionOption
	for _, o := range options {
		if sp.roomIn(o.region, o.podSet.profile) > 0 {
			open = append(open, o)
			if sp.awaited(o) {
				awaited = append(awaited, o)
			}
		}
	}
	if len(open) == 0 {
		return false
	}
	// Under a spread, each pod changes where the next may go.
	most, refs := sp.unpinned, open[0].podSet.domainRules
	if slices.ContainsFunc(refs, func(ref ruleRef) bool { return ref.rule.kind == spread }) {
		most = 1
	}
	// The first of pods that must be together decides the domain for all, so that domain should be able to grow.
	if slices.ContainsFunc(refs, sp.isFirstMember) {
		open = preferring(open, func(o *regionOption) bool { return o.canLaunch })
		open, awaited = preferring(open, sp.addsNoDomain), preferring(awaited, sp.addsNoDomain)
	}
	return sp.take(awaited, 1) || sp.take(open, most)
}

// preferring drops the options that are not good, unless none is.
func preferring(options []*regionOption, acceptable func(*regionOption) bool) []*regionOption {
	if !slices.ContainsFunc(options, acceptable) {
		return options
	}
	return slices.DeleteFunc(options, func(o *regionOption) bool { return !acceptable(o) })
}

// addsNoDomain reports whether the pods' spreads count the region already. In a further
// domain, pods that must be together could never get more than a skew ahead.
func (sp *sequentialPinner) addsNoDomain(o *regionOption) bool {
	for i, ref := range o.podSet.domainRules {
		if ref.owns && ref.rule.kind == spread && !slices.Contains(sp.currentDomains(ref.rule.domains), o.region.domains[i]) {
			return false
		}
	}
	return true
}

// take prefers room that exists, and then the option where the spreads have the fewest pods.
func (sp *sequentialPinner) take(options []*regionOption, most int) bool {
	var best *regionOption
	for _, o := range options {
		pods := min(most, sp.roomIn(o.region, o.podSet.profile))
		o.podSet.left += pods
		assigned := o.bestFit.assign(pods)
		o.podSet.left -= pods - assigned
		if assigned > 0 {
			sp.unpinned -= assigned
			return true
		}
		if o.canLaunch && (best == nil || sp.beats(o, best)) {
			best = o
		}
	}
	if best == nil {
		return false
	}
	pinned := pin{best.podSet.profile, best.region, min(most, sp.roomIn(best.region, best.podSet.profile))}
	sp.countPin(pinned, 1)
	if best.pin < 0 {
		best.pin, sp.pins = len(sp.pins), append(sp.pins, pin{pinned.profile, pinned.region, 0})
	}
	sp.pins[best.pin].pods += pinned.pods
	best.podSet.left += pinned.pods
	sp.unpinned -= pinned.pods
	return true
}

// beats reports whether the option is better for the next pod than one that comes before it.
func (sp *sequentialPinner) beats(o, earlier *regionOption) bool {
	if o.lastResort != earlier.lastResort {
		return earlier.lastResort
	}
	return o.tier == earlier.tier && sp.skew(o) < sp.skew(earlier)
}

// skew is how near the region is to the skew of the spreads that count these pods.
func (sp *sequentialPinner) skew(o *regionOption) int {
	total := 0
	for i, ref := range o.podSet.domainRules {
		if ref.rule.kind == spread && ref.member {
			total += (sp.tally(ref.rule, o.region.domains[i]).members - sp.least(ref.rule)) / max(ref.rule.maxSkew, 1)
		}
	}
	return total
}

// awaited reports whether waiting pods of another class could follow these into the region, and need to.
func (sp *sequentialPinner) awaited(o *regionOption) bool {
	for i, ref := range o.podSet.domainRules {
		domain := o.region.domains[i]
		if ref.rule.kind != affinity || !ref.member || domain == absent || sp.counts[ref.rule.id].tallies[domain].members > 0 {
			continue
		}
		for _, follower := range sp.counts[ref.rule.id].followers {
			if follower.class != o.podSet.class && sp.awaits(follower, ref.rule, domain) {
				return true
			}
		}
	}
	return false
}

// awaits reports whether a follower can reach the domain, and has nowhere else to go or must scatter.
func (sp *sequentialPinner) awaits(follower *profile, r *topologyRule, domain int) bool {
	at := slices.IndexFunc(follower.domainRules, func(ref ruleRef) bool { return ref.rule == r })
	reaches, served := false, false
	for _, region := range sp.regionsOf(follower) {
		reaches = reaches || region.domains[at] == domain
		served = served || sp.tally(r, region.domains[at]).members > 0
	}
	scatters := slices.ContainsFunc(follower.domainRules, func(ref ruleRef) bool {
		return ref.owns && ref.member && ref.rule.kind != affinity && ref.rule.column == r.column
	})
	return reaches && (scatters || !served)
}
