package snapshot

import (
	"reflect"

	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	"github.com/joiner-autoscaler/joiner/internal/planner"
)

// sharedOfferings finds the types whose offerings another catalog of the same Build has had converted,
// as when NodeClasses differ only in the size of their nodes.
type sharedOfferings struct {
	converted map[offeringsID]*planner.InstanceType
	// The last catalog is indexed only when another follows it.
	lastSource catalog
	lastTypes  []planner.InstanceType
}

// offeringsID is equal for types that have the same name, the same map of labels and the same slice of offerings.
type offeringsID struct {
	name   string
	labels uintptr
	first  *joinerv1.Offering
	length int
}

func offeringsIDOf(t *joinerv1.InstanceType) offeringsID {
	if len(t.Offerings) == 0 {
		return offeringsID{}
	}
	return offeringsID{t.Name, reflect.ValueOf(t.Labels).Pointer(), &t.Offerings[0], len(t.Offerings)}
}

// next returns, for each type of a catalog, an earlier one with its offerings, or nil. The caller fills types before it calls again.
func (s *sharedOfferings) next(source catalog, types []planner.InstanceType) []*planner.InstanceType {
	earlier := make([]*planner.InstanceType, len(source))
	if s.lastSource != nil {
		if s.converted == nil {
			s.converted = map[offeringsID]*planner.InstanceType{}
		}
		for i := range s.lastSource {
			s.converted[offeringsIDOf(&s.lastSource[i])] = &s.lastTypes[i]
		}
		for i := range source {
			earlier[i] = s.converted[offeringsIDOf(&source[i])]
		}
	}
	s.lastSource, s.lastTypes = source, types
	return earlier
}
