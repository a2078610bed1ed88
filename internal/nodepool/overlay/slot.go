package overlay

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	"github.com/joiner-autoscaler/joiner/internal/offerings"
	"github.com/joiner-autoscaler/joiner/internal/planner"
)

// targetGroup is the targets to which the rules must give the same outcome.
type targetGroup struct {
	Target
	applied Applied
	// provided are the keys of the rules' requirements for which some offering has a label of its own.
	provided map[string]bool
	// latestPrice is by type and offering, and latestResource by resource and type. They hold the last rule accepted for each slot.
	latestPrice    [][]*rule
	latestResource map[corev1.ResourceName][]*rule
}

// groupTargets returns the distinct groups, and that of each target.
func groupTargets(targets []Target, rules []*rule) (distinct, groupOf []*targetGroup) {
	selected := map[string]bool{}
	for _, r := range rules {
		for _, requirement := range r.requirements {
			selected[requirement.Key] = true
		}
	}
	type catalog struct {
		first  *joinerv1.InstanceType
		length int
	}
	type identity struct {
		catalog
		labels string
	}
	groups, provided := map[identity]*targetGroup{}, map[catalog]map[string]bool{}
	for _, target := range targets {
		labels := maps.Clone(target.Labels)
		maps.DeleteFunc(labels, func(key, _ string) bool { return !selected[key] })
		id := identity{labels: fmt.Sprintf("%q", labels)}
		if len(target.Types) > 0 {
			id.catalog = catalog{&target.Types[0], len(target.Types)}
		}
		if provided[id.catalog] == nil {
			provided[id.catalog] = providedKeys(target.Types, selected)
		}
		if groups[id] == nil {
			groups[id] = &targetGroup{Target: target, applied: Applied{Types: target.Types}, provided: provided[id.catalog]}
			distinct = append(distinct, groups[id])
		}
		groupOf = append(groupOf, groups[id])
	}
	return distinct, groupOf
}

func providedKeys(types []joinerv1.InstanceType, keys map[string]bool) map[string]bool {
	provided := map[string]bool{}
	for key := range keys {
		for t := 0; t < len(types) && !provided[key]; t++ {
			for o := 0; o < len(types[t].Offerings) && !provided[key]; o++ {
				_, provided[key] = types[t].Label(&types[t].Offerings[o], key)
			}
		}
	}
	return provided
}

// slot is one thing that an overlay can set: an offering's price, or a resource of a type.
type slot struct {
	applied                *Applied
	instanceType, offering int
	// resource is empty for a price.
	resource corev1.ResourceName
	latest   **rule
}

func (g *targetGroup) priceSlot(instanceType, offering int) slot {
	if g.latestPrice == nil {
		g.latestPrice = make([][]*rule, len(g.Types))
	}
	if g.latestPrice[instanceType] == nil {
		g.latestPrice[instanceType] = make([]*rule, len(g.Types[instanceType].Offerings))
	}
	return slot{applied: &g.applied, instanceType: instanceType, offering: offering, latest: &g.latestPrice[instanceType][offering]}
}

func (g *targetGroup) resourceSlot(instanceType int, name corev1.ResourceName) slot {
	if g.latestResource == nil {
		g.latestResource = map[corev1.ResourceName][]*rule{}
	}
	if g.latestResource[name] == nil {
		g.latestResource[name] = make([]*rule, len(g.Types))
	}
	return slot{applied: &g.applied, instanceType: instanceType, resource: name, latest: &g.latestResource[name][instanceType]}
}

// appendSlots appends what the rule sets in a group.
func (r *rule) appendSlots(slots []slot, g *targetGroup) []slot {
	// The pool's labels alone decide most requirements that are meant for one pool.
	var undecided planner.Term
	for _, requirement := range r.requirements {
		if value, present := g.Labels[requirement.Key]; g.provided[requirement.Key] {
			undecided = append(undecided, requirement)
		} else if !requirement.Allows(value, present) {
			return slots
		}
	}
	resources := slices.Sorted(maps.Keys(r.capacity))
	for t := range g.Types {
		instanceType, matched := &g.Types[t], false
		if !offerings.TypeMayMatch(instanceType.Name, instanceType.Labels, undecided) {
			continue
		}
		for o := range instanceType.Offerings {
			if !offerings.Matches(instanceType, &instanceType.Offerings[o], undecided, g.Labels) {
				continue
			}
			matched = true
			if r.reprice != nil {
				slots = append(slots, g.priceSlot(t, o))
			}
		}
		if matched {
			for _, name := range resources {
				slots = append(slots, g.resourceSlot(t, name))
			}
		}
	}
	return slots
}
