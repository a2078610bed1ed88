package planner

import (
	"iter"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/joiner-autoscaler/joiner/internal/planner/internal/dense"
	"github.com/joiner-autoscaler/joiner/internal/planner/internal/siteset"
)

// model is a snapshot in the form that planning needs: numbers and sets in place of labels.
// The search changes only its caches, and the count of replicas once it knows which pending pods get a node.
type model struct {
	snapshot   *Snapshot
	dimensions dimensions
	// weights weigh each dimension so that a typical instance has one of each.
	weights []float64

	pools  []*pool
	groups []*offeringGroup
	tiers  int
	// covered is parallel to the snapshot's commitments.
	covered [][]coveredGroup
	// initialLimits are what is left of the limits before any launch.
	initialLimits dense.Limits
	limitIndexes  map[limitID]int
	reservations  map[string]int

	// table holds the nodes, in the snapshot's order, and then the groups.
	table *siteTable
	// staying is every site but the nodes that are leaving.
	staying *siteset.Set
	tenancy tenancy

	// classes are parallel to the snapshot's.
	classes []podClass
	// workloads are those whose replicas are spread. zones is nil unless some are spread by zone.
	workloads []*replicated
	zones     *column
	// rules are by id.
	rules         []*topologyRule
	nodeRuleCount int
	domainSets    map[domainSetKey]*domainSet
	regionCache   map[string][]*region

	// suppliedModel is the model without shortages, or nil if there is none. Few plans ask for it, or for shortSizes.
	suppliedModel func() *model
	shortSizes    func() []dense.Vector
}

func compile(snapshot *Snapshot) *model {
	m := &model{
		snapshot: snapshot, dimensions: dimensionsOf(snapshot), limitIndexes: map[limitID]int{},
		reservations: map[string]int{}, domainSets: map[domainSetKey]*domainSet{}, regionCache: map[string][]*region{},
	}
	m.shortSizes = sync.OnceValue(m.findShortSizes)
	m.suppliedModel = sync.OnceValue(func() *model {
		if supplied := snapshot.WithoutShortages(); supplied != nil {
			return compile(supplied)
		}
		return nil
	})
	m.addClasses()
	m.addWorkloads()
	m.findTeams()
	m.addSites()
	m.addCandidates()
	m.addCoveredGroups()
	builder := newRuleBuilder(m)
	for i := range m.classes {
		builder.addProfiles(&m.classes[i])
	}
	for i := range m.classes {
		builder.addRuleRefs(&m.classes[i])
	}
	m.countDaemons()
	m.weighDimensions()
	scratch := m.newNodeFit(make([]int, m.nodeRuleCount))
	for i := range m.classes {
		if d := &m.classes[i]; d.movable {
			d.size = d.request.Value(m.weights)
			base := d.base()
			base.groups = m.groupsFor(base, scratch)
			base.groups = withoutNeedless(base)
			overpriced := m.overpricedByShortage(base)
			base.groups = withoutGroups(base.groups, overpriced)
			if len(base.groups) == 0 && !base.follows {
				d.countPending(0)
			}
			for _, p := range d.profiles[:len(d.profiles)-1] {
				p.groups = withoutGroups(m.groupsFor(p, scratch), overpriced)
				p.groups = withoutImpaired(p)
				p.groups = groupsForPreference(p)
				p.groups = builder.withoutOverpriced(p)
			}
		}
	}
	return m
}

func withoutGroups(groups, unwanted []*offeringGroup) []*offeringGroup {
	if len(unwanted) == 0 {
		return groups
	}
	return passing(groups, func(g *offeringGroup) bool { return !slices.Contains(unwanted, g) })
}

func (m *model) addClasses() {
	m.classes = make([]podClass, len(m.snapshot.Classes))
	for i := range m.classes {
		class := &m.snapshot.Classes[i]
		m.classes[i] = podClass{Class: class, index: i, request: m.dimensions.request(class.Requests), movable: class.Pending > 0}
	}
	for i := range m.snapshot.Nodes {
		if node := &m.snapshot.Nodes[i]; node.mayMovePods() {
			for _, count := range node.Pods {
				d := &m.classes[count.Class]
				d.movable = d.movable || !d.NodeBound
			}
		}
	}
}

func (m *model) addSites() {
	u := m.labelUsage()
	uses := u.sorted()
	nodes := m.snapshot.Nodes
	sites := make([]site, len(nodes))
	for i := range nodes {
		sites[i] = site{name: nodes[i].Name, labels: nodes[i].Labels, taints: nodes[i].Taints}
	}
	for i := range m.snapshot.Pools {
		sites = m.addGroups(m.addPool(i, uses), u, uses, sites)
	}
	m.rankGroups()
	m.table = newSiteTable(sites)
	if m.spreadsByZone() {
		m.zones = m.table.column(corev1.LabelTopologyZone)
	}
	m.staying = m.table.Where(func(site int) bool { return site >= len(nodes) || !nodes[site].Leaving })
}

func (m *model) labelUsage() *labelUsage {
	u := newLabelUsage()
	u.addImpairedZones(m.snapshot.ImpairedZones)
	if m.spreadsByZone() {
		u.addTopologyKey(corev1.LabelTopologyZone)
	}
	for _, daemon := range m.snapshot.Daemons {
		u.addSelector(m.classes[daemon].Selector)
	}
	for i := range m.classes {
		d := &m.classes[i]
		if !d.movable {
			u.addTerms(d.Topology.AntiAffinity)
			continue
		}
		u.addSelector(d.Selector)
		u.addSelector(d.Volumes)
		u.addSelector(d.Needs)
		u.addTopology(d.Topology)
		for _, preference := range d.Preferences {
			u.addSelector(slices.Concat(d.Selector, preference.Selector))
			u.addTopology(preference.Topology)
		}
	}
	return u
}

func (m *model) weighDimensions() {
	totals, instances := make([]float64, len(m.dimensions)), 0.0
	include := func(allocatable Resources) {
		instances++
		for dim, name := range m.dimensions {
			totals[dim] += float64(allocatable.Get(name))
		}
	}
	for i := range m.snapshot.Nodes {
		include(m.snapshot.Nodes[i].Allocatable)
	}
	for _, p := range m.pools {
		for _, offerings := range p.buckets {
			for _, o := range offerings {
				include(o.instanceType.Allocatable)
			}
		}
	}
	m.weights = make([]float64, len(m.dimensions))
	for dim, total := range totals {
		if total > 0 && !isVolumeResource(m.dimensions[dim]) {
			m.weights[dim] = instances / total
		}
	}
}

func (m *model) groupsIn(sites *siteset.Set) iter.Seq[*offeringGroup] {
	return func(yield func(*offeringGroup) bool) {
		first := len(m.snapshot.Nodes)
		for site := range sites.From(first) {
			if !yield(m.groups[site-first]) {
				return
			}
		}
	}
}

// groupsFor returns the groups where one of the profile's pods fits on a new node.
func (m *model) groupsFor(p *profile, scratch *nodeFit) []*offeringGroup {
	var groups []*offeringGroup
	for g := range m.groupsIn(p.sites) {
		if g.pool.Closed == "" && slices.ContainsFunc(g.candidates, func(cand *candidate) bool { return m.serves(cand, p, scratch) }) {
			groups = append(groups, g)
		}
	}
	// Most pods fit everywhere, and then need no list of their own.
	if len(groups) == len(m.groups) {
		return m.groups
	}
	return groups
}

func (m *model) serves(c *candidate, p *profile, scratch *nodeFit) bool {
	if !p.request.FitsIn(c.room) {
		return false
	}
	scratch.start(c.room, c.group.daemonNodeCounts)
	if scratch.fit(p) == 0 {
		return false
	}
	if len(c.group.pool.minValues) == 0 || m.snapshot.RelaxMinValues {
		return true
	}
	options := m.minimalOptions(c, []load{{&podSet{profile: p, within: p.sites}, 1}}, nil, scratch)
	return options.meets(c.group.pool.wantedValues())
}
