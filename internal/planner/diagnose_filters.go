package planner

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/joiner-autoscaler/joiner/internal/planner/internal/dense"
)

// filterFunc is one test of a pool's groups. It returns those that pass, and what to say if none does.
type filterFunc func(p *pool, groups []*offeringGroup) (passing []*offeringGroup, explain func() refusal)

// filter is a test and the rule that it stands for.
type filter struct {
	apply filterFunc
	rule  func() string
	// admits is set where the rule also tells apart the offerings in a group.
	admits func(*offeringGroup, *poolOffering) bool
}

func named(rule string) func() string { return func() string { return rule } }

func passing(groups []*offeringGroup, passes func(*offeringGroup) bool) []*offeringGroup {
	return slices.DeleteFunc(slices.Clone(groups), func(g *offeringGroup) bool { return !passes(g) })
}

func (s *state) filters(profile *profile) []filter {
	d := s.demandOf(profile)
	filters := []filter{{apply: filterOpen, rule: named("pool is closed")}, {apply: filterTaints(d), rule: named("pool's taints")}}
	for _, clause := range slices.Concat(d.Selector, d.Volumes, d.Needs) {
		filters = append(filters, s.filterClause(clause)...)
	}
	for _, ref := range profile.domainRules {
		if ref.owns && ref.rule.kind != antiAffinity {
			filters = append(filters, filter{apply: filterTopologyKey(ref.rule), rule: func() string {
				return ref.rule.name() + " needs the label " + ref.rule.term.Key
			}})
		}
	}
	hasRoom := func(g *offeringGroup, o *poolOffering) bool {
		need := slices.Clone(d.request)
		need.Add(g.overhead, 1)
		return need.FitsIn(o.instanceType.allocatable)
	}
	filters = append(filters, filter{s.filterRoom(d), named("room for its requests beside DaemonSets"), hasRoom})
	for _, ref := range profile.nodeRules {
		filters = append(filters, filter{apply: s.filterNodeRule(ref), rule: ref.describe})
	}
	limits := filter{s.filterLimits(d), named("pool's limits and reservations"), func(_ *offeringGroup, o *poolOffering) bool {
		return s.remaining.Affords(o.charges) > 0
	}}
	filters = append(filters, limits)
	for i, ref := range profile.domainRules {
		filters = append(filters, filter{apply: s.filterDomainRule(profile, i), rule: ref.describe})
	}
	return append(filters, limits, filter{apply: s.filterMinValues(profile), rule: named("pool's minValues")})
}

func (ref ruleRef) describe() string {
	r := ref.rule
	if r.port != nil {
		return fmt.Sprintf("host port %d/%s", r.port.Port, r.port.Protocol)
	}
	text := fmt.Sprintf("%s by %s, on %s", r.name(), r.term.Key, r.term.Pods)
	if !ref.owns {
		return "other pods' " + text
	}
	return text
}

func filterOpen(p *pool, groups []*offeringGroup) ([]*offeringGroup, func() refusal) {
	if p.Closed != "" {
		return nil, func() refusal { return refuse(poolClosed, p.Closed) }
	}
	return groups, func() refusal {
		requirements := p.providerRequirements()
		for count := 1; count <= len(requirements) && len(p.Types) > 0; count++ {
			if !p.allowsAny(requirements[:count]) {
				return refuse(requirementLeavesNothing, requirements[count-1])
			}
		}
		return refuse(noOffering)
	}
}

func (p *pool) allowsAny(requirements []Requirement) bool { return p.allowed(requirements, 1) > 0 }

// allowed counts the offerings that pass some of the pool's requirements. It may stop once it has enough.
func (p *pool) allowed(requirements []Requirement, enough int) int {
	count := 0
	for i := 0; i < len(p.Types) && count < enough; i++ {
		undecided, allowed := allowsType(requirements, &p.Types[i], nil)
		for j := 0; allowed && j < len(p.Types[i].Offerings); j++ {
			if p.allowsOffering(undecided, &p.Types[i].Offerings[j]) {
				count++
			}
		}
	}
	return count
}

func filterTaints(d *demand) filterFunc {
	return func(p *pool, groups []*offeringGroup) ([]*offeringGroup, func() refusal) {
		for i := range p.Taints {
			if taint := &p.Taints[i]; isHard(taint) && !tolerates(d.Tolerations, taint) {
				return nil, func() refusal {
					return refuse(taintNotTolerated, taint.ToString())
				}
			}
		}
		return groups, nil
	}
}

// filterClause tests a clause with one term a requirement at a time, so that the refusal names the one at fault.
func (s *state) filterClause(clause Clause) []filter {
	parts := []Clause{clause}
	if len(clause.AnyOf) == 1 && clause.Text == "" {
		parts = nil
		for _, r := range clause.AnyOf[0] {
			parts = append(parts, Clause{AnyOf: []Term{{r}}})
		}
	}
	filters := make([]filter, len(parts))
	for i, part := range parts {
		filters[i].rule = func() string {
			if part.Text != "" {
				return clause.Source + " needs " + part.Text
			}
			return clause.Source + " " + part.String()
		}
		filters[i].apply = func(p *pool, groups []*offeringGroup) ([]*offeringGroup, func() refusal) {
			sites := s.table.satisfying(part)
			return passing(groups, func(g *offeringGroup) bool { return sites.Has(g.site) }), func() refusal {
				if len(part.AnyOf) == 0 && part.Text == "" {
					return refuse(emptySelector, clause.Source)
				}
				return refuse(selectorNotOffered, clause.Source, part)
			}
		}
	}
	return filters
}

func filterTopologyKey(r *topologyRule) filterFunc {
	return func(p *pool, groups []*offeringGroup) ([]*offeringGroup, func() refusal) {
		return passing(groups, func(g *offeringGroup) bool { return r.column.present.Has(g.site) }), func() refusal {
			return refuse(topologyKeyMissing, r.name(), r.term.Key)
		}
	}
}

func (s *state) filterRoom(d *demand) filterFunc {
	return func(p *pool, groups []*offeringGroup) ([]*offeringGroup, func() refusal) {
		return passing(groups, func(g *offeringGroup) bool { return g.cheapest(d.request, nil) != nil }), func() refusal {
			return s.roomRefusal(d, groups)
		}
	}
}

func (s *state) roomRefusal(d *demand, groups []*offeringGroup) refusal {
	most, candidates := make(dense.Vector, len(s.dimensions)), 0
	for _, g := range groups {
		for _, cand := range g.candidates {
			candidates++
			for dim, amount := range cand.room {
				most[dim] = max(most[dim], amount)
			}
		}
	}
	if candidates == 0 {
		return refuse(daemonSetsTooLarge)
	}
	var needs []string
	for dim, amount := range d.request {
		need := Amount{s.dimensions[dim], amount}
		switch {
		case amount > 0 && most[dim] == 0:
			return refuse(resourceMissing, need)
		case amount > most[dim]:
			return refuse(resourceTooSmall, need, Amount{need.Name, most[dim]})
		case amount > 0 && need.Name != corev1.ResourcePods:
			needs = append(needs, need.String())
		}
	}
	return refuse(resourcesTooSmall, strings.Join(slices.Compact(needs), " and "))
}

func (s *state) filterNodeRule(ref ruleRef) filterFunc {
	return func(p *pool, groups []*offeringGroup) ([]*offeringGroup, func() refusal) {
		return passing(groups, func(g *offeringGroup) bool {
				s.scratch.start(g.overhead, g.daemonNodeCounts)
				return s.isFirstMember(ref) || ref.allowance(s.scratch.tallies[ref.rule.slot], 0) > 0
			}), func() refusal {
				r := ref.rule
				switch {
				case r.port != nil:
					return refuse(hostPortTaken, r.port.Port, r.port.Protocol)
				case r.kind == affinity && s.counts[r.id].members == 0:
					return refuse(affinityPodMissing, r.term.Pods)
				case r.kind == affinity:
					return refuse(affinityNodesFull, r.term.Pods)
				default:
					return refuse(daemonSetConflict, r.name(), r.term.Pods)
				}
			}
	}
}

func (s *state) filterLimits(d *demand) filterFunc {
	return func(p *pool, groups []*offeringGroup) ([]*offeringGroup, func() refusal) {
		return passing(groups, func(g *offeringGroup) bool { return g.cheapest(d.request, s.remaining) != nil }), func() refusal {
			return s.limitRefusal(p, groups[0].cheapest(d.request, nil))
		}
	}
}

// limitRefusal names the limit or reservation that has too little left for a candidate.
func (s *state) limitRefusal(p *pool, cand *candidate) refusal {
	for i, c := range cand.instanceType.charges {
		if left := s.remaining[c.Limit]; left < c.Amount {
			name := p.limits[i].Name
			remaining, needed := Amount{name, max(left, 0)}, Amount{name, c.Amount}
			if i < len(p.Headroom) {
				return refuse(ownLimitReached, name, remaining, needed)
			}
			return refuse(sharedLimitReached, p.limits[i].Holder, name, remaining, needed)
		}
	}
	return refuse(reservationUsedUp, cand.Reservation)
}

func (s *state) filterDomainRule(profile *profile, i int) filterFunc {
	return func(p *pool, groups []*offeringGroup) ([]*offeringGroup, func() refusal) {
		return passing(groups, func(g *offeringGroup) bool {
				return slices.ContainsFunc(s.regionsOf(profile), func(r *region) bool {
					return r.sites.Has(g.site) && s.allowanceIn(r, profile, i) > 0
				})
			}), func() refusal {
				return s.domainRefusal(profile.domainRules[i])
			}
	}
}

func (s *state) domainRefusal(ref ruleRef) refusal {
	r := ref.rule
	switch {
	case r.kind == affinity:
		return refuse(affinityDomainMissing, r.term.Pods, r.term.Key)
	case r.kind == antiAffinity && ref.owns:
		return refuse(ownAntiAffinity, r.term.Pods, r.term.Key)
	case r.kind == antiAffinity:
		return refuse(otherAntiAffinity, r.term.Pods, r.term.Key)
	}
	domains := s.currentDomains(r.domains)
	if len(domains) < r.minDomains {
		return refuse(tooFewDomains, r.minDomains, r.term.Key, len(domains))
	}
	emptiest := slices.MinFunc(domains, func(a, b int) int { return s.counts[r.id].tallies[a].members - s.counts[r.id].tallies[b].members })
	return refuse(skewTooLarge, r.maxSkew, r.term.Key, r.column.values[emptiest])
}

func (s *state) filterMinValues(profile *profile) filterFunc {
	return func(p *pool, groups []*offeringGroup) ([]*offeringGroup, func() refusal) {
		if len(p.minValues) == 0 || s.snapshot.RelaxMinValues {
			return groups, nil
		}
		var explain refusal
		loads := []load{{&podSet{profile: profile, within: profile.sites}, 1}}
		return passing(groups, func(g *offeringGroup) bool {
			options := s.minimalOptions(g.cheapest(profile.request, s.remaining), loads, s.remaining, s.scratch)
			for i, r := range p.minValues {
				if found := len(options.seenValues[i]); found < r.MinValues {
					explain = refuse(tooFewValues, r.MinValues, r.Key, found)
					return false
				}
			}
			return true
		}), func() refusal { return explain }
	}
}
