package planner

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/joiner-autoscaler/joiner/internal/planner/internal/dense"
)

const (
	// maxLaunchTypes is the most instance types that go into one launch request.
	maxLaunchTypes = 60
	// minSpotTypes is how many types a spot launch needs to be likely to get lasting capacity.
	minSpotTypes = 15
	// maxMarkup bounds a fallback's price, as a multiple of the first choice's. For
	// on-demand, where the cloud takes the cheapest, it does so once there are minSpotTypes types.
	maxMarkup = 2
)

// launchOptions is what a launch may fall back to. A NodeClaim can only say "any of these types, in any of
// these zones, as any of these capacity types", so every such combination must be acceptable.
type launchOptions struct {
	instanceTypes []*poolType
	zones         []string
	capacityTypes []string
	// alike counts the instance types that are offered as the first capacity type.
	alike int
	// pinned are labels of the first offering that the launch must have.
	pinned map[string]string
	// seenValues holds the values seen for each of the pool's minValues requirements.
	seenValues []map[string]bool
	// charges cover every listed instance type.
	charges []dense.Charge
}

// fallbackRules say what a fallback must satisfy.
type fallbackRules struct {
	first *candidate
	// needs is, by bucket, the allocatable that holds the pods, or nil where they cannot go.
	needs  []dense.Vector
	accept func(*poolOffering) bool
	// length is how many types to list. Those that minValues needs come on top.
	length int
	// oneZone keeps the launch in the first choice's zone.
	oneZone bool
}

// needs returns, for each peer of a group, what an instance there must have to hold the loads in its place.
func (m *model) needs(home *offeringGroup, loads []load, scratch *nodeFit) []dense.Vector {
	defer scratch.gather()()
	needs := make([]dense.Vector, len(home.peers))
	unlimited := make(dense.Vector, len(m.dimensions))
	for dim := range unlimited {
		unlimited[dim] = maxAmount
	}
	for bucket, peer := range home.peers {
		if interchangeable(home, peer, loads) && holdsLoads(scratch, peer, unlimited, loads) {
			needs[bucket] = slices.Clone(unlimited)
			needs[bucket].Add(scratch.free, -1)
			needs[bucket].Add(peer.overhead, 1)
		}
	}
	return needs
}

// offeringsFor returns the offerings from the cheapest that meets its bucket's need. That one is never dominated.
func (p *pool) offeringsFor(needs []dense.Vector) []*poolOffering {
	from := len(p.offerings)
	for bucket, need := range needs {
		if need == nil {
			continue
		}
		if at := slices.IndexFunc(p.buckets[bucket], func(o *poolOffering) bool { return need.FitsIn(o.instanceType.allocatable) }); at >= 0 {
			from = min(from, p.buckets[bucket][at].position)
		}
	}
	return p.offerings[from:]
}

// interchangeable reports whether the loads may go to the peer, and all rules would count the same.
func interchangeable(home, peer *offeringGroup, loads []load) bool {
	if home == peer {
		return true
	}
	if peer.impaired && !home.impaired {
		return false
	}
	// A node at home opens the same domain only if it is in the spread's scope too.
	opensAnother := func(set *domainSet) bool {
		return set.column.of[home.site] != set.column.of[peer.site] || !slices.Contains(home.excludedFrom, set)
	}
	if slices.ContainsFunc(peer.excludedFrom, opensAnother) {
		return false
	}
	moves := func(ref ruleRef) bool { return ref.rule.domain(home.site) != ref.rule.domain(peer.site) }
	// A preference that the pods have given up narrows no fallbacks.
	binds := func(ref ruleRef) bool { return (!ref.rule.soft || ref.owns || ref.yields) && moves(ref) }
	for _, l := range loads {
		if !l.within.Has(peer.site) || slices.ContainsFunc(l.domainRules, binds) {
			return false
		}
	}
	return slices.Equal(home.daemonDomainCounts, peer.daemonDomainCounts) &&
		!slices.ContainsFunc(home.daemonDomainCounts, func(count ruleCount) bool { return moves(count.ruleRef) })
}

func (f fallbackRules) acceptable(o *poolOffering) bool {
	if o == f.first.poolOffering {
		return true
	}
	need := f.needs[o.bucket]
	return need != nil && need.FitsIn(o.instanceType.allocatable) && o.Reservation == "" &&
		(!f.oneZone || o.Zone == f.first.Zone) && f.first.mayFallBackTo(o) && f.accept(o)
}

// build returns the widest options, unless only keeping to the first zone and capacity type gives enough instance types.
func (f fallbackRules) build() launchOptions {
	if f.first.Reservation != "" {
		// A reserved launch has no fallback. It names the types that minValues asks for, but cannot get them.
		f.accept = func(*poolOffering) bool { return true }
		named := f.list(f.withoutTypes(false))
		named.charges = f.first.charges
		return named
	}
	wide := f.list(f.withoutTypes(true))
	wanted := f.first.group.pool.wantedValues()
	if !wide.meets(wanted) {
		wider, found := f.inOtherZones(f.withoutTypes(true))
		if found && wider.meets(wanted) {
			return wider
		}
	}
	short := f.first.CapacityType == spot && wide.alike < min(minSpotTypes, f.length)
	if len(wide.zones)+len(wide.capacityTypes) == 2 || !short && wide.meets(wanted) {
		return wide
	}
	narrow := f.list(f.withoutTypes(false))
	if narrow.meets(wanted) && (!wide.meets(wanted) || narrow.alike > wide.alike) {
		return narrow
	}
	return wide
}

// inOtherZones lists types after adding the zones that only other types are offered in, if there are any.
func (f fallbackRules) inOtherZones(opts launchOptions) (launchOptions, bool) {
	first, zones := f.first.poolOffering, len(opts.zones)
	for _, o := range f.first.group.pool.offerings {
		if o.CapacityType == first.CapacityType && !slices.Contains(opts.zones, o.Zone) && f.acceptable(o) {
			opts.zones = append(opts.zones, o.Zone)
			if !f.allAcceptable(&opts, first.instanceType) {
				opts.zones = opts.zones[:len(opts.zones)-1]
			}
		}
	}
	if len(opts.zones) == zones {
		return opts, false
	}
	slices.Sort(opts.zones)
	return f.list(opts), true
}

// withoutTypes returns options with no types yet. If wide, they have every zone and capacity type that suits the first type.
func (f fallbackRules) withoutTypes(wide bool) launchOptions {
	first := f.first.poolOffering
	opts := launchOptions{zones: []string{first.Zone}, capacityTypes: []string{first.CapacityType}}
	if first.Reservation != "" || !f.allAcceptable(&opts, first.instanceType) {
		opts.pinned = first.Labels
		return opts
	}
	for i := range first.instanceType.offerings {
		if o := &first.instanceType.offerings[i]; wide && o.CapacityType == first.CapacityType && !slices.Contains(opts.zones, o.Zone) {
			opts.zones = append(opts.zones, o.Zone)
			if !f.allAcceptable(&opts, first.instanceType) || f.isOverpricedSpot(o) {
				opts.zones = opts.zones[:len(opts.zones)-1]
			}
		}
	}
	if wide && first.CapacityType == spot &&
		slices.ContainsFunc(first.instanceType.offerings, func(o poolOffering) bool { return o.CapacityType == onDemand }) {
		opts.capacityTypes = append(opts.capacityTypes, onDemand)
		if !f.allAcceptable(&opts, first.instanceType) {
			opts.capacityTypes = opts.capacityTypes[:1]
		}
	}
	slices.Sort(opts.zones)
	return opts
}

func (opts *launchOptions) admits(o *poolOffering) bool {
	if !slices.Contains(opts.capacityTypes, o.CapacityType) || !slices.Contains(opts.zones, o.Zone) {
		return false
	}
	return len(opts.pinned) == 0 || opts.hasPinned(o)
}

func (opts *launchOptions) hasPinned(o *poolOffering) bool {
	for key, value := range opts.pinned {
		if o.Labels[key] != value {
			return false
		}
	}
	return true
}

// allAcceptable reports whether every offering of the type that the options admit is acceptable.
func (f fallbackRules) allAcceptable(opts *launchOptions, other *poolType) bool {
	for i := range other.offerings {
		if o := &other.offerings[i]; opts.admits(o) && !f.acceptable(o) {
			return false
		}
	}
	return true
}

// list adds types to the options, cheapest first.
func (f fallbackRules) list(opts launchOptions) launchOptions {
	first, p := f.first.poolOffering, f.first.group.pool
	wanted := p.wantedValues()
	opts.charges, opts.instanceTypes = first.charges, make([]*poolType, 0, f.length)
	for range wanted {
		opts.seenValues = append(opts.seenValues, map[string]bool{})
	}
	opts.add(first.instanceType, p)
	seen := make([]bool, len(p.instanceTypes))
	seen[first.instanceType.index] = true
	isReserved := first.Reservation != ""
	for _, o := range p.offeringsFor(f.needs) {
		if seen[o.instanceType.index] {
			continue
		}
		full := isReserved || len(opts.instanceTypes) >= f.length ||
			(opts.alike >= minSpotTypes || first.CapacityType == spot) && o.Price > maxMarkup*first.Price
		if full && opts.meets(wanted) {
			break
		}
		if !f.acceptable(o) || !o.mayReplace(first) || !isReserved && !opts.admits(o) {
			continue
		}
		seen[o.instanceType.index] = true
		if f.allAcceptable(&opts, o.instanceType) && !f.isWorse(&opts, o) && (!full || opts.gains(o.instanceType, p)) {
			opts.add(o.instanceType, p)
		}
	}
	// What minValues still lacks comes from the types passed over. The cloud would take a cheaper one, so those come last.
	for _, cheaper := range []bool{false, true} {
		for _, o := range p.offerings {
			if opts.meets(wanted) {
				return opts
			}
			listed := slices.ContainsFunc(opts.instanceTypes, func(t *poolType) bool { return t.index == o.instanceType.index })
			if !listed && f.acceptable(o) && (isReserved || opts.admits(o)) &&
				(cheaper || opts.undercutting(first, o.instanceType) == nil) &&
				f.allAcceptable(&opts, o.instanceType) && opts.gains(o.instanceType, p) {
				opts.add(o.instanceType, p)
			}
		}
	}
	return opts
}

// undercutting returns an offering of the type that the cloud would launch in place of the first choice, or nil.
func (opts *launchOptions) undercutting(first *poolOffering, other *poolType) *poolOffering {
	for i := range other.offerings {
		if o := &other.offerings[i]; o.CapacityType == first.CapacityType && o.Price < first.Price && opts.admits(o) {
			return o
		}
	}
	return nil
}

// isWorse reports whether the cloud could take the offering's type and make the launch worse: as
// spot at too high a price, or in place of a newer generation that was chosen at a like price.
func (f fallbackRules) isWorse(opts *launchOptions, o *poolOffering) bool {
	if f.first.CapacityType != spot {
		return o.Price <= f.first.Price && o.instanceType.Generation < f.first.instanceType.Generation
	}
	for i := range o.instanceType.offerings {
		if other := &o.instanceType.offerings[i]; f.isOverpricedSpot(other) && opts.admits(other) {
			return true
		}
	}
	return false
}

func (f fallbackRules) isOverpricedSpot(o *poolOffering) bool {
	return o.CapacityType == spot && o.Price > maxMarkup*f.first.Price
}

func (opts *launchOptions) add(added *poolType, p *pool) {
	opts.instanceTypes = append(opts.instanceTypes, added)
	for i := range added.offerings {
		if o := &added.offerings[i]; o.CapacityType == opts.capacityTypes[0] && opts.admits(o) {
			opts.alike++
			break
		}
	}
	opts.charges = maxCharges(opts.charges, added.charges)
	for i, r := range p.minValues {
		for j := range added.offerings {
			if value, present := added.offerings[j].label(r.Key); present {
				opts.seenValues[i][value] = true
			}
		}
	}
}

// requirements returns the pool's requirements narrowed to the launch options, and whether it lowered a minValues.
func (opts *launchOptions) requirements(g *offeringGroup) (term Term, relaxed bool) {
	term = slices.Clone(g.pool.Requirements)
	for i, r := range term {
		at := slices.IndexFunc(g.pool.minValues, func(v Requirement) bool { return v.Key == r.Key })
		if at >= 0 && len(opts.seenValues[at]) < r.MinValues {
			term[i].MinValues, relaxed = len(opts.seenValues[at]), true
		}
	}
	names := make([]string, len(opts.instanceTypes))
	for i, listed := range opts.instanceTypes {
		names[i] = listed.Name
	}
	term = append(term,
		Requirement{Key: corev1.LabelInstanceTypeStable, Operator: In, Values: names},
		Requirement{Key: capacityTypeKey, Operator: In, Values: opts.capacityTypes})
	if !slices.Contains(opts.zones, "") {
		term = append(term, Requirement{Key: corev1.LabelTopologyZone, Operator: In, Values: opts.zones})
	}
	for _, labels := range []map[string]string{opts.pinned, g.custom} {
		for _, key := range slices.Sorted(maps.Keys(labels)) {
			term = append(term, Requirement{Key: key, Operator: In, Values: []string{labels[key]}})
		}
	}
	return term, relaxed
}
