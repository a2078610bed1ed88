package planner

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/joiner-autoscaler/joiner/internal/planner/internal/dense"
	"github.com/joiner-autoscaler/joiner/internal/planner/internal/siteset"
)

// ruleBuilder makes one rule of all the terms that say the same, and finds its members.
type ruleBuilder struct {
	*model
	byKey map[string]*topologyRule
	key   []byte
	// namespaceLists shortens the keys, as many selectors may share a list of thousands.
	namespaceLists listIDs
	// memberOf lists, for each class, the rules that select it.
	memberOf    [][]*topologyRule
	byLabel     map[[2]string][]int
	byNamespace map[string][]int
	byPort      map[int32][]int
	// podPrices is scratch space for overpricedDomains.
	podPrices []podPrice
}

func newRuleBuilder(m *model) *ruleBuilder {
	b := &ruleBuilder{
		model: m, byKey: map[string]*topologyRule{},
		memberOf: make([][]*topologyRule, len(m.classes)), byPort: map[int32][]int{},
	}
	for i := range m.classes {
		for _, port := range m.classes[i].HostPorts {
			b.byPort[port.Port] = append(b.byPort[port.Port], i)
		}
	}
	return b
}

// intern returns the rule filed under b.key, which is draft if there was none.
func (b *ruleBuilder) intern(draft topologyRule, members func() []int) *topologyRule {
	if known, found := b.byKey[string(b.key)]; found {
		return known
	}
	r := new(topologyRule)
	*r = draft
	r.id, b.rules = len(b.rules), append(b.rules, r)
	b.byKey[string(b.key)] = r
	if r.column == nil {
		r.slot = b.nodeRuleCount
		b.nodeRuleCount++
	}
	for _, class := range members() {
		// A terminating pod will not be there to be followed or counted, but is in the way until it goes.
		if (r.kind == antiAffinity || !b.classes[class].Terminating) && !slices.Contains(b.memberOf[class], r) {
			b.memberOf[class] = append(b.memberOf[class], r)
		}
	}
	return r
}

func (b *ruleBuilder) termRule(draft topologyRule) *topologyRule {
	b.key = dense.AppendBool(append(b.key[:0], byte(draft.kind)), draft.soft)
	pods := draft.term.Pods
	b.key = dense.AppendBool(appendText(b.key, draft.term.Key), pods.AllNamespaces)
	b.key = pods.Labels.appendKey(b.namespaceLists.appendKey(b.key, pods.Namespaces))
	b.key = dense.AppendInt(dense.AppendInt(b.key, draft.scope.ID), draft.maxSkew)
	if draft.domains != nil {
		b.key = dense.AppendInt(dense.AppendInt(b.key, draft.domains.id), draft.minDomains)
	}
	if draft.term.Key != corev1.LabelHostname {
		draft.column = b.table.column(draft.term.Key)
	}
	return b.intern(draft, func() []int { return b.selected(pods) })
}

func (b *ruleBuilder) portRule(port HostPort) *topologyRule {
	b.key = appendText(appendText(dense.AppendInt(append(b.key[:0], 'p'), int(port.Port)), port.IP), string(port.Protocol))
	return b.intern(topologyRule{kind: antiAffinity, port: &port, scope: b.table.All}, func() []int {
		return slices.DeleteFunc(slices.Clone(b.byPort[port.Port]), func(class int) bool {
			return !slices.ContainsFunc(b.classes[class].HostPorts, port.clashes)
		})
	})
}

func (p HostPort) clashes(other HostPort) bool {
	return p.Port == other.Port && p.Protocol == other.Protocol && (p.IP == other.IP || p.IP == "" || other.IP == "")
}

// addVolume makes the class a member of the volume's rule.
func (b *ruleBuilder) addVolume(class int, volume SharedVolume) {
	b.key = appendText(appendText(append(b.key[:0], 'v'), volume.Driver), volume.ID)
	dim := slices.Index(b.dimensions, VolumeResource(volume.Driver))
	r := b.intern(topologyRule{kind: sharedVolume, dim: dim, scope: b.table.All}, func() []int { return nil })
	if !slices.Contains(b.memberOf[class], r) {
		b.memberOf[class] = append(b.memberOf[class], r)
	}
}

// antiAffinityRules returns the rules that keep pods apart from the class's, which bind even once those run.
func (b *ruleBuilder) antiAffinityRules(d *podClass) []*topologyRule {
	var rules []*topologyRule
	for _, port := range d.HostPorts {
		rules = append(rules, b.portRule(port))
	}
	for _, term := range d.Topology.AntiAffinity {
		rules = append(rules, b.termRule(topologyRule{kind: antiAffinity, term: term, scope: b.table.All}))
	}
	return rules
}

// affinityAndSpreadRules returns the affinity and spread rules of a topology, and the sites that have the labels they need.
func (b *ruleBuilder) affinityAndSpreadRules(
	owner *podClass, topology Topology, soft bool, selected, tolerated *siteset.Set,
) ([]*topologyRule, *siteset.Set) {
	var rules []*topologyRule
	labelled := b.table.All
	for _, s := range topology.Spread {
		labelled = b.withLabel(labelled, s.Key)
	}
	for _, s := range topology.Spread {
		draft := topologyRule{kind: spread, soft: soft, term: s.PodTerm, maxSkew: s.MaxSkew, minDomains: s.MinDomains, scope: b.staying}
		if s.Key != corev1.LabelHostname {
			draft.scope = b.table.Both(draft.scope, labelled)
			if !s.IgnoreSelector {
				draft.scope = b.table.Both(draft.scope, selected)
			}
			if s.HonorTaints {
				draft.scope = b.table.Both(draft.scope, tolerated)
			}
			key := domainSetKey{
				column: b.table.column(s.Key), scope: draft.scope,
				tolerated: b.table.Both(tolerated, b.openTo(owner.Workload.Namespace)),
			}
			draft.domains = b.affordableDomains(key, owner.request, s.MinDomains)
		}
		rules = append(rules, b.termRule(draft))
	}
	for _, term := range topology.Affinity {
		labelled = b.withLabel(labelled, term.Key)
		rules = append(rules, b.termRule(topologyRule{kind: affinity, soft: soft, term: term, scope: b.staying}))
	}
	return rules, labelled
}

func (b *ruleBuilder) withLabel(sites *siteset.Set, key string) *siteset.Set {
	if key == corev1.LabelHostname {
		return sites
	}
	return b.table.Both(sites, b.table.column(key).present)
}

// selected returns the classes that a selector selects.
func (b *ruleBuilder) selected(selector PodSelector) []int {
	return slices.DeleteFunc(b.shortlist(selector), func(class int) bool { return !selector.selects(b.classes[class].Class) })
}

func (s PodSelector) selects(class *Class) bool {
	_, inNamespace := slices.BinarySearch(s.Namespaces, class.Workload.Namespace)
	return (inNamespace || s.AllNamespaces) && s.Labels.Matches(class.Labels)
}

// shortlist returns a short list of classes that holds all those selected.
func (b *ruleBuilder) shortlist(selector PodSelector) []int {
	if b.byLabel == nil {
		b.indexClasses()
	}
	var shortest [][]int
	fewest := len(b.classes) + 1
	consider := func(values []string, classesWith func(string) []int) {
		lists, total := make([][]int, len(values)), 0
		for i, value := range values {
			lists[i] = classesWith(value)
			total += len(lists[i])
		}
		if total < fewest {
			shortest, fewest = lists, total
		}
	}
	for _, r := range selector.Labels {
		if r.Operator == In {
			consider(r.Values, func(value string) []int { return b.byLabel[[2]string{r.Key, value}] })
		}
	}
	if !selector.AllNamespaces && len(selector.Namespaces) < fewest {
		consider(selector.Namespaces, func(namespace string) []int { return b.byNamespace[namespace] })
	}
	if fewest <= len(b.classes) {
		return slices.Concat(shortest...)
	}
	all := make([]int, len(b.classes))
	for i := range all {
		all[i] = i
	}
	return all
}

func (b *ruleBuilder) indexClasses() {
	b.byLabel, b.byNamespace = map[[2]string][]int{}, map[string][]int{}
	for i := range b.classes {
		d := &b.classes[i]
		b.byNamespace[d.Workload.Namespace] = append(b.byNamespace[d.Workload.Namespace], i)
		for key, value := range d.Labels {
			b.byLabel[[2]string{key, value}] = append(b.byLabel[[2]string{key, value}], i)
		}
	}
}
