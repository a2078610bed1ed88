package planner

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/joiner-autoscaler/joiner/internal/planner/internal/dense"
	"github.com/joiner-autoscaler/joiner/internal/planner/internal/siteset"
)

// podClass is a Class in compiled form.
type podClass struct {
	*Class
	index   int
	request dense.Vector
	// size is the request as a share of a typical instance.
	size float64
	// movable says that a plan may have to place such pods.
	movable bool
	// workload is set if the pods are replicas to be spread, and counted is how many of the pending ones it counts.
	workload *replicated
	counted  int
	// profiles are tried in order. The last has no preferences.
	profiles []*profile
}

func (d *podClass) base() *profile { return d.profiles[len(d.profiles)-1] }

// profile is a class's rules with one set of its preferences.
type profile struct {
	class   *podClass
	request dense.Vector
	// sites are those that labels and taints allow.
	sites *siteset.Set
	// owned are the rules that the pods state.
	owned                  []*topologyRule
	nodeRules, domainRules []ruleRef
	// perNodeRule, if set, is a rule by which a node holds at most maxPerNode of these pods and their like.
	perNodeRule *topologyRule
	maxPerNode  int
	// follows says that the pods need another pod on their node.
	follows bool
	// namesTypes says that its preferences ask for instance types by name.
	namesTypes bool

	// groups are where a pod fits on a new node of its own, limits aside.
	groups []*offeringGroup
	// regions and relaxedRegions remember what regionsOf found.
	regions, relaxedRegions []*region
}

// addProfiles gives the class its profiles, with their sites and the rules that they own.
func (b *ruleBuilder) addProfiles(d *podClass) {
	for _, volume := range d.SharedVolumes {
		b.addVolume(d.index, volume)
	}
	base := &profile{class: d, request: d.request, owned: b.antiAffinityRules(d)}
	if d.movable {
		selected, tolerated := b.table.selecting(d.Selector), b.table.tolerating(d.Tolerations, false)
		rules, labelled := b.affinityAndSpreadRules(d, d.Topology, false, selected, tolerated)
		base.owned = append(base.owned, rules...)
		base.sites = b.table.Both(b.table.Both(selected, tolerated), b.table.Both(labelled, b.table.selecting(d.Volumes)))
		base.sites = b.table.Both(b.table.Both(base.sites, b.table.selecting(d.Needs)), b.openTo(d.Workload.Namespace))
		for _, preference := range d.Preferences {
			d.profiles = append(d.profiles, b.preferenceProfile(base, preference, selected, tolerated))
		}
	}
	d.profiles = append(d.profiles, base)
}

func (b *ruleBuilder) preferenceProfile(base *profile, preference Preference, selected, tolerated *siteset.Set) *profile {
	preferred := b.table.selecting(preference.Selector)
	if preference.AvoidSoftTaints {
		preferred = b.table.Both(preferred, b.table.tolerating(base.class.Tolerations, true))
	}
	rules, labelled := b.affinityAndSpreadRules(base.class, preference.Topology, true, b.table.Both(selected, preferred), tolerated)
	for _, term := range preference.Topology.AntiAffinity {
		draft := topologyRule{kind: antiAffinity, soft: true, term: term, scope: b.table.All}
		if term.Key == corev1.LabelHostname && term.Pods.selects(base.class.Class) {
			// As a spread it can be kept in part.
			draft.kind, draft.maxSkew, draft.scope = spread, 1, b.staying
		}
		rules = append(rules, b.termRule(draft))
	}
	return &profile{
		class: base.class, request: base.request, owned: slices.Concat(base.owned, rules), namesTypes: preference.Selector.namesTypes(),
		sites: b.table.Both(base.sites, b.table.Both(preferred, labelled)),
	}
}

// addRuleRefs binds the class's profiles to the rules that they own and that select them.
// Pods make way for other classes' preferences too, except in their last profile.
func (b *ruleBuilder) addRuleRefs(d *podClass) {
	memberOf := b.memberOf[d.index]
	othersPreference := func(r *topologyRule) bool {
		return r.soft && !slices.ContainsFunc(d.profiles, func(p *profile) bool { return slices.Contains(p.owned, r) })
	}
	if d.movable && len(d.profiles) == 1 && slices.ContainsFunc(memberOf, othersPreference) {
		yielding := *d.base()
		d.profiles = []*profile{&yielding, d.base()}
	}
	for _, p := range d.profiles {
		for i, r := range p.owned {
			if !slices.Contains(p.owned[:i], r) {
				member := slices.Contains(memberOf, r)
				p.addRuleRef(ruleRef{rule: r, owns: true, member: member, yields: member})
			}
		}
		for _, r := range memberOf {
			if !slices.Contains(p.owned, r) {
				p.addRuleRef(ruleRef{rule: r, member: true, yields: !r.soft || p != d.base() && othersPreference(r)})
			}
		}
	}
}

func (p *profile) addRuleRef(ref ruleRef) {
	if ref.rule.column != nil {
		p.domainRules = append(p.domainRules, ref)
		return
	}
	p.nodeRules = append(p.nodeRules, ref)
	if ref.owns && ref.rule.kind == affinity {
		p.follows = true
		return
	}
	most := ref.allowance(tally{}, 0)
	if most > 0 && most < dense.Unbounded && (p.perNodeRule == nil || most < p.maxPerNode) {
		p.perNodeRule, p.maxPerNode = ref.rule, most
	}
}
