package snapshot

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/offerings"
	"github.com/joiner-autoscaler/joiner/internal/planner"
)

// catalog is instance types, sorted by name.
type catalog []joinerv1.InstanceType

// catalogID is equal for catalogs that are the same slice.
type catalogID struct {
	first  *joinerv1.InstanceType
	length int
}

func catalogOf(types []joinerv1.InstanceType) catalog {
	order := func(a, b joinerv1.InstanceType) int { return strings.Compare(a.Name, b.Name) }
	if !slices.IsSortedFunc(types, order) {
		types = slices.Clone(types)
		slices.SortFunc(types, order)
	}
	return types
}

func (c catalog) id() catalogID {
	if len(c) == 0 {
		return catalogID{}
	}
	return catalogID{&c[0], len(c)}
}

func (c catalog) find(name string) (int, bool) {
	return slices.BinarySearchFunc(c, name, func(t joinerv1.InstanceType, name string) int { return strings.Compare(t.Name, name) })
}

// sets reports whether the provider gives some instance a label with this key.
func (c catalog) sets(key string) bool {
	if key == corev1.LabelTopologyZone || key == karpv1.LabelCapacityType || key == corev1.LabelInstanceTypeStable {
		return true
	}
	has := func(labels map[string]string) bool {
		_, present := labels[key]
		return present
	}
	return slices.ContainsFunc(c, func(t joinerv1.InstanceType) bool {
		return has(t.Labels) || slices.ContainsFunc(t.Offerings, func(o joinerv1.Offering) bool { return has(o.Labels) })
	})
}

// offeringOf returns the type and offering of an instance with these labels, available or not. The type is nil if there is none.
// Where its own zone is not listed it takes the lowest price elsewhere, which never overstates a saving.
func (c catalog) offeringOf(labels map[string]string) (*joinerv1.InstanceType, joinerv1.Offering) {
	at, found := c.find(labels[corev1.LabelInstanceTypeStable])
	if !found {
		return nil, joinerv1.Offering{}
	}
	capacityType := labels[karpv1.LabelCapacityType]
	if capacityType == "" {
		capacityType = CapacityType(labels)
	}
	var best *joinerv1.Offering
	mismatches := func(o *joinerv1.Offering) (count int) {
		for key, value := range o.Labels {
			if labels[key] != value {
				count++
			}
		}
		if o.Zone != labels[corev1.LabelTopologyZone] {
			count += 100
		}
		return count
	}
	for i := range c[at].Offerings {
		o := &c[at].Offerings[i]
		if o.CapacityType == capacityType && (best == nil || cmp.Or(mismatches(o)-mismatches(best), cmp.Compare(o.Price, best.Price)) < 0) {
			best = o
		}
	}
	if best == nil {
		return nil, joinerv1.Offering{}
	}
	own := *best
	own.Zone = labels[corev1.LabelTopologyZone]
	return &c[at], own
}

// convertTypes gives each pool its types, converting each distinct catalog once.
func (b *builder) convertTypes() {
	withheld, corrections := fmt.Sprint(b.reservedSlots, b.Gates.NoReservedCapacity, b.commitments.Key()), map[nodeClass]string{}
	for class, measured := range b.measured {
		corrections[class] = spellMeasurements(measured)
	}
	var shared sharedOfferings
	for i := range b.pools {
		p := &b.pools[i]
		p.types = b.derive(derivation{p.overlaid.id(), withheld}, func() []planner.InstanceType { return b.convert(p.overlaid, &shared) })
		if measured := b.measured[p.class()]; len(measured) > 0 && len(p.types) > 0 {
			p.types = b.derive(derivation{&p.types[0], corrections[p.class()]}, func() []planner.InstanceType {
				corrected := slices.Clone(p.types)
				for name, m := range measured {
					if at, found := p.overlaid.find(name); found {
						t := &corrected[at]
						t.Capacity, t.Allocatable = m.correct(t.Capacity, t.Allocatable)
					}
				}
				return corrected
			})
		}
	}
}

func (b *builder) convert(source catalog, shared *sharedOfferings) []planner.InstanceType {
	types := make([]planner.InstanceType, len(source))
	earlier := shared.next(source, types)
	inParallel(len(source), 128, func(from, to int) {
		count := 0
		for i := from; i < to; i++ {
			if earlier[i] == nil {
				count += len(source[i].Offerings)
			}
		}
		all, sizes := make([]planner.Offering, 0, count), newSizer(2*(to-from))
		for i := from; i < to; i++ {
			t := &source[i]
			types[i] = planner.InstanceType{
				Name: t.Name, Labels: t.Labels, Capacity: sizes.convert(t.Capacity), Allocatable: sizes.convert(t.Allocatable),
			}
			if same := earlier[i]; same != nil {
				types[i].Offerings, types[i].Unavailable = same.Offerings, same.Unavailable
			} else {
				start := len(all)
				all, types[i].Unavailable = b.appendOfferings(all, t)
				types[i].Offerings = slices.Clip(all[start:])
			}
			types[i].Traits = offerings.Traits(t, types[i].Capacity)
			types[i].PreviousGeneration = types[i].PreviousGeneration && !b.commitments.Names(t)
		}
	})
	return types
}

// appendOfferings adds the type's available offerings to all, and returns those that are short apart. Both are sorted.
func (b *builder) appendOfferings(all []planner.Offering, t *joinerv1.InstanceType) (_, short []planner.Offering) {
	start := len(all)
	for i := range t.Offerings {
		if offering, ok := b.convertOffering(t, &t.Offerings[i]); ok {
			all = append(all, offering)
		} else if offering.Shortage != "" {
			short = append(short, offering)
		}
	}
	slices.SortFunc(all[start:], compareOfferings)
	slices.SortFunc(short, compareOfferings)
	return all, short
}

// withAttachLimits gives a node those of its type that it lacks, which stand until its CSINode reports its own.
func (b *builder) withAttachLimits(pool int, node *planner.Node) planner.Resources {
	allocatable := node.Allocatable
	if pool == none {
		return allocatable
	}
	if at, found := b.pools[pool].overlaid.find(node.Labels[corev1.LabelInstanceTypeStable]); found {
		for _, limit := range b.pools[pool].types[at].Allocatable {
			if _, listed := allocatable.Lookup(limit.Name); !listed && offerings.IsAttachLimit(limit.Name) {
				allocatable = allocatable.With(limit.Name, limit.Value)
			}
		}
	}
	return allocatable
}

const reservationsUsedUp = "the reservations are used up"

// convertOffering converts an offering, and reports whether another instance can be launched that way.
// If not, the result has a Shortage where more supply is all that it lacks.
func (b *builder) convertOffering(t *joinerv1.InstanceType, o *joinerv1.Offering) (planner.Offering, bool) {
	offering := planner.Offering{
		Zone: o.Zone, CapacityType: o.CapacityType, Price: o.Price, Coverage: b.commitments.Coverage(t, o), Labels: o.Labels,
	}
	if o.Reservation != nil {
		offering.Reservation, offering.Available = o.Reservation.ID, o.Reservation.Available-b.reservedSlots[o.Reservation.ID]
	}
	usedUp := o.Reservation != nil && offering.Available <= 0
	gatedOff := b.Gates.NoReservedCapacity && o.CapacityType == karpv1.CapacityTypeReserved
	switch {
	case gatedOff:
	case o.Shortage != "":
		offering.Shortage = o.Shortage
	case usedUp && o.CapacityType == karpv1.CapacityTypeReserved:
		offering.Shortage = reservationsUsedUp
	case usedUp:
		offering.Shortage = joinerv1.OutOfCapacity
	}
	return offering, !o.Unavailable && !usedUp && !gatedOff
}

func compareOfferings(a, b planner.Offering) int {
	if order := strings.Compare(a.Zone, b.Zone); order != 0 {
		return order
	}
	return cmp.Or(strings.Compare(a.CapacityType, b.CapacityType), cmp.Compare(a.Price, b.Price),
		strings.Compare(a.Reservation, b.Reservation))
}

// hugeAmount is where a quantity could overflow, and is left to planner.ResourcesOf to cap.
const hugeAmount = 1 << 42

// sizer converts many resource lists that mostly have the same names, as those of a catalog do.
// Looking up the names of the last list is much quicker than ranging over a map and sorting.
type sizer struct {
	last, spare planner.Resources
}

func newSizer(lists int) *sizer {
	const usualLength = 4
	return &sizer{spare: make(planner.Resources, lists*usualLength)}
}

func (s *sizer) convert(list corev1.ResourceList) planner.Resources {
	if len(list) != len(s.last) {
		s.last = planner.ResourcesOf(list)
		return s.last
	}
	if len(s.spare) < len(list) {
		s.spare = make(planner.Resources, 64*len(list))
	}
	converted := s.spare[:len(list):len(list)]
	for i, amount := range s.last {
		quantity, listed := list[amount.Name]
		if !listed || quantity.AsApproximateFloat64() > hugeAmount {
			s.last = planner.ResourcesOf(list)
			return s.last
		}
		scale := resource.Scale(0)
		if amount.Name == corev1.ResourceCPU {
			scale = resource.Milli
		}
		converted[i] = planner.Amount{Name: amount.Name, Value: quantity.ScaledValue(scale)}
	}
	s.spare = s.spare[len(list):]
	return converted
}
