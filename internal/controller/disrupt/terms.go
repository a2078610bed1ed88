package disrupt

import (
	"slices"

	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/planner"
	"github.com/joiner-autoscaler/joiner/internal/policy"
	"github.com/joiner-autoscaler/joiner/internal/snapshot"
)

// offer is a snapshot whose nodes' terms are narrowed to what may be begun now.
type offer struct {
	*snapshot.Snapshot
	// machines is parallel to Nodes.
	machines []*machine
	// adopted are the nodes that would be IfCheaper, but for their adoption.
	adopted []int
}

func (m *Mover) narrow(s *scene, built *snapshot.Snapshot, current demand) *offer {
	o := &offer{Snapshot: built, machines: make([]*machine, len(built.Nodes))}
	s.Eligible = map[karpv1.DisruptionReason]int{karpv1.DisruptionEmpty: 0, karpv1.DisruptionUnderutilized: 0, karpv1.DisruptionDrifted: 0}
	spoken := m.spokenFor()
	var drifted []int
	for i := range built.Nodes {
		node, at := &built.Nodes[i], s.named[built.Machines[i].Name()]
		o.machines[i] = at
		if spoken.leaving[at.name] {
			node.Retire, node.Closed, node.Leaving = planner.Keep, true, true
		}
		if node.Unsettled = node.Unsettled || spoken.receiving[at.name]; node.Retire == planner.Keep {
			continue
		}
		reason := reasonFor(node.Retire, at)
		s.Eligible[reason]++
		// Pods put on a node that is due to be replaced would only be moved again.
		due := reason == karpv1.DisruptionDrifted && s.ledger.Limit(at.pool, reason) > 0
		node.Unsettled = node.Unsettled || due
		switch resting := m.wariness(s, at); {
		case spoken.receiving[at.name]:
			node.Retire = planner.Keep
		case s.objection(at) != "":
			node.Retire, built.Machines[i].Blocked = planner.Keep, s.objection(at)
		case s.Nominated(at.name):
			node.Retire, built.Machines[i].Blocked = planner.Keep, "pods are on their way to it"
		case policy.IsEmpty(at.pods) && s.mayConsolidate(at, karpv1.DisruptionEmpty) && !slices.ContainsFunc(at.pods, needsSeat):
			node.Retire = planner.IfEmpty
		case resting != "":
			node.Retire, built.Machines[i].Blocked = planner.Keep, resting
		case due:
			drifted, node.Retire = append(drifted, i), planner.Keep
		case !s.mayRepack(at), spoken.repacking[at.pool], at.settledFor() == current:
			node.Retire = planner.Keep
		case m.isNewlyAdopted(at.claim, s.Now):
			node.Retire, o.adopted = planner.Keep, append(o.adopted, i)
		default:
			node.Retire = planner.IfCheaper
		}
	}
	o.offerDrifted(s, drifted, spoken, m.rests.machines)
	for i := range built.Pools {
		if problem := m.rests.pools[built.Pools[i].Name].problem(s.Now); problem != "" && built.Pools[i].Closed == "" {
			built.Pools[i].Closed = "is resting: " + problem
		}
	}
	return o
}

func reasonFor(terms planner.Retirement, m *machine) karpv1.DisruptionReason {
	switch {
	case terms == planner.Replace:
		return karpv1.DisruptionDrifted
	case policy.IsEmpty(m.pods):
		return karpv1.DisruptionEmpty
	default:
		return karpv1.DisruptionUnderutilized
	}
}

// mayConsolidate reports whether the machine's pool lets it go for a reason other than drift.
func (s *scene) mayConsolidate(m *machine, reason karpv1.DisruptionReason) bool {
	at, ever := policy.ConsolidatableAt(s.pools[m.pool], m.claim)
	return ever && !at.After(s.Now) && s.ledger.Limit(m.pool, reason) > 0 &&
		// The snapshot has judged the pods of any other node, but drift may overrule them.
		(!m.is(karpv1.ConditionDrifted) || s.blocker(m, reason) == "")
}

func (s *scene) mayRepack(m *machine) bool {
	if policy.IsEmpty(m.pods) {
		return s.mayConsolidate(m, karpv1.DisruptionEmpty)
	}
	return s.pools[m.pool].Spec.Disruption.ConsolidationPolicy != karpv1.WhenEmpty && s.mayConsolidate(m, karpv1.DisruptionUnderutilized)
}
