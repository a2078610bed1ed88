package planner

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// addImpairedZones keeps the offerings of impaired zones in groups of their own.
func (u *labelUsage) addImpairedZones(zones []string) {
	if len(zones) > 0 {
		use := u.use(corev1.LabelTopologyZone)
		use.requirements = append(use.requirements, Requirement{Key: use.key, Operator: In, Values: zones})
	}
}

func (g *offeringGroup) isImpaired() bool { return g.impaired }

// impairedLast orders the groups of impaired zones after the others.
func impairedLast(a, b *offeringGroup) int {
	switch {
	case a.impaired == b.impaired:
		return 0
	case a.impaired:
		return 1
	default:
		return -1
	}
}

// withoutImpaired returns the groups of a preference. It gets none in an impaired zone, unless the pods have no others.
func withoutImpaired(p *profile) []*offeringGroup {
	if !slices.ContainsFunc(p.groups, (*offeringGroup).isImpaired) ||
		!slices.ContainsFunc(p.class.base().groups, func(g *offeringGroup) bool { return !g.impaired }) {
		return p.groups
	}
	return passing(p.groups, func(g *offeringGroup) bool { return !g.impaired })
}

// ranksAfterImpaired reports whether a pod set has only unusual types, which are no way around an impaired zone.
func (m *model) ranksAfterImpaired(set *podSet) bool {
	return len(m.snapshot.ImpairedZones) > 0 && len(set.launchable) > 0 && !slices.ContainsFunc(set.launchable, (*offeringGroup).isOrdinary)
}

// zoneObjection keeps a consolidation from launching in an impaired zone, even for pods that can run nowhere else.
func (dp *disruptionPlanner) zoneObjection() *objection {
	if len(dp.snapshot.ImpairedZones) > 0 && slices.ContainsFunc(dp.plannedNodes(), func(b *bin) bool { return b.candidate.group.impaired }) {
		return &objection{cause: KeptForImpairedZone}
	}
	return nil
}
