package snapshot

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/disruption"
	"github.com/joiner-autoscaler/joiner/internal/disruption/health"
	"github.com/joiner-autoscaler/joiner/internal/kube"
	"github.com/joiner-autoscaler/joiner/internal/nodepool/replicas"
	"github.com/joiner-autoscaler/joiner/internal/offerings"
	"github.com/joiner-autoscaler/joiner/internal/planner"
)

// ReplacementReason returns why the node would be replaced: Unhealthy or Drifted.
func (n NodeInfo) ReplacementReason() karpv1.DisruptionReason {
	return disruption.ReplacementReason(n.Claim, n.Blockers)
}

// ReasonFor returns why a node would go, given that its mode is not Keep.
func (s *Snapshot) ReasonFor(node int) karpv1.DisruptionReason {
	if s.Nodes[node].Disruption == planner.Replace {
		return s.NodeInfos[node].ReplacementReason()
	}
	return disruption.ReasonFor(s.Nodes[node].Disruption, s.Nodes[node].Empty)
}

// ReasonOf returns the reason of a plan's move. The planner does not tell a repair from the replacement of a drifted node.
func (s *Snapshot) ReasonOf(move *planner.Move) karpv1.DisruptionReason {
	if move.Reason == planner.Drifted {
		return s.NodeInfos[move.Remove[0]].ReplacementReason()
	}
	return karpv1.DisruptionReason(move.Reason)
}

// TerminatesFirst returns the name of the gate that lets a node go for a reason before its replacement is launched, and its value.
func (g *Gates) TerminatesFirst(reason karpv1.DisruptionReason) (gate string, on bool) {
	if reason == karpv1.DisruptionUnhealthy {
		return "TerminateFirstRepair", g.TerminateFirstRepair
	}
	return "TerminateFirstDrift", g.TerminateFirstDrift
}

// HoldsLastCapacity is a cheap test that is true whenever MustTerminateFirst has a reason.
func (s *Snapshot) HoldsLastCapacity(node int) bool {
	return s.isAtFinalLimit(node) || s.usedUpReservation(node) != ""
}

// MustTerminateFirst says why a replacement can be launched once the node is gone, and no sooner. It returns "" if the node
// can be replaced as usual, or if its removal would not help. needsLaunch says that it is not enough for its pods to fit elsewhere.
func (s *Snapshot) MustTerminateFirst(node int, needsLaunch bool) string {
	pool, found := s.poolOfNode(node)
	if !found || s.Pools[pool].CannotLaunch {
		return ""
	}
	owner, reservation := s.NodePoolOf(pool), s.usedUpReservation(node)
	usedUp := "capacity reservation " + reservation + " has no room for a replacement"
	switch static := owner.Spec.Replicas != nil; {
	case static && replicas.NodesLeft(owner, s.countClaims(owner)) < 0:
		return ""
	case static && s.canLaunch(pool) && s.isAtFinalLimit(node):
		return disruption.AtNodeLimit
	case reservation == "", static && s.canLaunch(pool):
		return ""
	case static:
		return usedUp
	}
	needsLaunch = needsLaunch || len(s.Pools[pool].Minimum) > 0
	isStuck := needsLaunch && !s.canLaunch(pool) || len(planner.Reschedule(&s.Snapshot, node, true).Unschedulable) > 0
	if isStuck && len(planner.Reschedule(s.withRoomIn(reservation), node, true).Unschedulable) == 0 {
		return usedUp
	}
	return ""
}

// DrainNeedsReplacement says which PodDisruptionBudget would keep a node's drain from ending until its replacement is up, or
// returns "". Such a drain would leave the evicted pods without a node, and the node in place.
func (s *Snapshot) DrainNeedsReplacement(node int, pdbs *kube.PDBs) string {
	info := s.NodeInfos[node]
	isCovered := func(bound BoundPod) bool { return kube.IsPodReady(bound.Pod) && len(pdbs.Covering(bound.Pod)) > 0 }
	if info.Claim.Spec.TerminationGracePeriod != "" || health.CannotDrain(info.Node, info.Claim) || !slices.ContainsFunc(info.Pods, isCovered) {
		return ""
	}
	stranded := map[int]int{}
	for _, left := range planner.Reschedule(&s.Snapshot, node, true).Unschedulable {
		stranded[left.Class] += left.Count
	}
	needed := map[*policyv1.PodDisruptionBudget]int32{}
	for _, bound := range info.Pods {
		if stranded[bound.Class] == 0 || !isCovered(bound) {
			continue
		}
		stranded[bound.Class]--
		for _, pdb := range pdbs.Covering(bound.Pod) {
			if needed[pdb]++; needed[pdb] > pdb.Status.DisruptionsAllowed {
				return fmt.Sprintf("more of its pods would have no node until it is replaced than PodDisruptionBudget %s/%s allows",
					pdb.Namespace, pdb.Name)
			}
		}
	}
	return ""
}

func (s *Snapshot) poolOfNode(node int) (int, bool) {
	if s.NodeInfos[node].Claim == nil {
		return none, false
	}
	return s.PoolOf(s.NodeInfos[node].Claim.Labels)
}

// isAtFinalLimit reports whether the node's pool is static, and its spec.limits.nodes will never have room for one more.
func (s *Snapshot) isAtFinalLimit(node int) bool {
	pool, found := s.poolOfNode(node)
	if !found {
		return false
	}
	owner := s.NodePoolOf(pool)
	return owner.Spec.Replicas != nil && replicas.NodesLeft(owner, int(*owner.Spec.Replicas)) <= 0 &&
		replicas.NodesLeft(owner, s.countClaims(owner)) <= 0
}

func (s *Snapshot) countClaims(pool *karpv1.NodePool) (count int) {
	for i := range s.NodeInfos {
		if claim := s.NodeInfos[i].Claim; claim != nil && claim.Labels[karpv1.LabelNodePool] == pool.Name {
			count++
		}
	}
	return count
}

// canLaunch reports whether a pool allows any offering that is available.
func (s *Snapshot) canLaunch(pool int) bool {
	return slices.ContainsFunc(s.Pools[pool].Types, func(t planner.InstanceType) bool {
		return slices.ContainsFunc(t.Offerings, func(o planner.Offering) bool { return s.allows(pool, &t, &o) })
	})
}

func (s *Snapshot) allows(pool int, t *planner.InstanceType, o *planner.Offering) bool {
	return offerings.MayMatch(&joinerv1.InstanceType{Name: t.Name, Labels: t.Labels},
		&joinerv1.Offering{Zone: o.Zone, CapacityType: o.CapacityType, Labels: o.Labels}, s.Pools[pool].Requirements)
}

// usedUpReservation names the capacity reservation that a node runs in, if that has no room left and the node's pool may still use it.
func (s *Snapshot) usedUpReservation(node int) string {
	labels := s.Nodes[node].Labels
	pool, found := s.poolOfNode(node)
	if !found || labels[karpv1.LabelCapacityType] != karpv1.CapacityTypeReserved {
		return ""
	}
	types := s.Pools[pool].Types
	at := slices.IndexFunc(types, func(t planner.InstanceType) bool { return t.Name == labels[corev1.LabelInstanceTypeStable] })
	if at < 0 {
		return ""
	}
	own := slices.DeleteFunc(slices.Concat(types[at].Offerings, types[at].Unavailable), func(o planner.Offering) bool {
		for key, value := range o.Labels {
			if labels[key] != value {
				return true
			}
		}
		return o.Reservation == "" || o.Zone != labels[corev1.LabelTopologyZone]
	})
	// If its labels fit several, its removal may free any of them.
	if len(own) != 1 || own[0].Shortage != reservationsUsedUp || own[0].Available < 0 || !s.allows(pool, &types[at], &own[0]) {
		return ""
	}
	return own[0].Reservation
}

// withRoomIn returns the planner's input as if a reservation that is used up had room for one instance.
func (s *Snapshot) withRoomIn(reservation string) *planner.Snapshot {
	freed := s.Snapshot
	freed.Pools, freed.Cache = slices.Clone(freed.Pools), nil
	for i := range freed.Pools {
		types := slices.Clone(freed.Pools[i].Types)
		freed.Pools[i].Types = types
		for j := range types {
			t := &types[j]
			if at := slices.IndexFunc(t.Unavailable, func(o planner.Offering) bool { return o.Reservation == reservation }); at >= 0 {
				offering := t.Unavailable[at]
				offering.Available, offering.Shortage = 1, ""
				t.Offerings = append(slices.Clone(t.Offerings), offering)
				t.Unavailable = slices.Delete(slices.Clone(t.Unavailable), at, at+1)
				slices.SortFunc(t.Offerings, compareOfferings)
			}
		}
	}
	return &freed
}
