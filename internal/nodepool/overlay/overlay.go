// Package overlay applies NodeOverlays to instance types.
package overlay

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	karpv1alpha1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1alpha1"
)

// Target is a NodePool as overlays see it.
type Target struct {
	// Labels are those of nodepool.Labels.
	Labels map[string]string
	Types  []joinerv1.InstanceType
}

// Applied is a target's types under the overlays.
type Applied struct {
	// Types is the target's own slice if nothing changed. Targets that shared a slice, and
	// that no overlay can tell apart, share this one too.
	Types []joinerv1.InstanceType
	// Repriced and Resized hold the names of the types whose price or capacity an overlay set.
	Repriced, Resized map[string]bool
}

// Set is the outcome of a cluster's overlays.
type Set struct {
	applied  []Applied
	rejected map[string]rejection
}

type rejection struct{ reason, message string }

// Resolve validates the overlays, rejects those that conflict and applies the rest.
// The order of the overlays does not matter.
func Resolve(overlays []*karpv1alpha1.NodeOverlay, targets []Target) *Set {
	set := &Set{applied: make([]Applied, len(targets)), rejected: map[string]rejection{}}
	var rules []*rule
	for _, overlay := range overlays {
		if parsed, err := parse(overlay); err != nil {
			set.rejected[overlay.Name] = rejection{karpv1alpha1.ReasonRuntimeValidation, err.Error()}
		} else {
			rules = append(rules, parsed)
		}
	}
	slices.SortFunc(rules, func(a, b *rule) int { return cmp.Or(cmp.Compare(b.weight, a.weight), cmp.Compare(b.name, a.name)) })

	distinct, groupOf := groupTargets(targets, rules)
	var slots []slot
	for _, r := range rules {
		slots = slots[:0]
		for _, g := range distinct {
			slots = r.appendSlots(slots, g)
		}
		if other := firstConflict(r, slots); other != nil {
			set.rejected[r.name] = rejection{karpv1alpha1.ReasonConflict, fmt.Sprintf(
				"overlay %s has the same weight and sets the same price or resource; change a weight or the requirements", other.name)}
			continue
		}
		// Only the rule with the highest weight sets a slot. Two rules of equal weight conflict even if a third overrides both.
		for _, s := range slots {
			if *s.latest == nil {
				s.applied.set(s, r)
			}
			*s.latest = r
		}
	}
	for i, g := range groupOf {
		set.applied[i] = g.applied
	}
	return set
}

// Rejected returns the reason and message of an overlay that is ignored, and empty strings for any other.
func (s *Set) Rejected(name string) (reason, message string) {
	return s.rejected[name].reason, s.rejected[name].message
}

// Applied returns the outcome for the target at an index.
func (s *Set) Applied(target int) Applied {
	return s.applied[target]
}

// firstConflict returns the overlay, first by name, that has r's weight and one of its slots.
func firstConflict(r *rule, slots []slot) *rule {
	var first *rule
	for _, s := range slots {
		if other := *s.latest; other != nil && other.weight == r.weight && (first == nil || other.name < first.name) {
			first = other
		}
	}
	return first
}

// set changes one slot, first copying whatever still belongs to the provider.
func (a *Applied) set(s slot, r *rule) {
	if a.Repriced == nil {
		a.Types, a.Repriced, a.Resized = slices.Clone(a.Types), map[string]bool{}, map[string]bool{}
	}
	instanceType := &a.Types[s.instanceType]
	if s.resource == "" {
		if !a.Repriced[instanceType.Name] {
			instanceType.Offerings, a.Repriced[instanceType.Name] = slices.Clone(instanceType.Offerings), true
		}
		offering := &instanceType.Offerings[s.offering]
		offering.Price = r.reprice(offering.Price)
		return
	}
	with := func(list corev1.ResourceList) corev1.ResourceList {
		copied := make(corev1.ResourceList, len(list)+1)
		maps.Copy(copied, list)
		copied[s.resource] = r.capacity[s.resource]
		return copied
	}
	before := instanceType.Capacity[s.resource]
	instanceType.Capacity, instanceType.Allocatable = with(instanceType.Capacity), with(instanceType.Allocatable)
	a.Resized[instanceType.Name] = true
	if strings.HasPrefix(string(s.resource), corev1.ResourceHugePagesPrefix) {
		// The kubelet takes huge pages out of allocatable memory.
		memory := instanceType.Allocatable.Memory().DeepCopy()
		memory.Add(before)
		memory.Sub(r.capacity[s.resource])
		if memory.Sign() < 0 {
			memory.Set(0)
		}
		instanceType.Allocatable[corev1.ResourceMemory] = memory
	}
}
