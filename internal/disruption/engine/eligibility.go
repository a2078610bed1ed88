package engine

import (
	corev1 "k8s.io/api/core/v1"

	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/disruption"
	"github.com/joiner-autoscaler/joiner/internal/disruption/surge"
	"github.com/joiner-autoscaler/joiner/internal/disruption/workload"
	"github.com/joiner-autoscaler/joiner/internal/kube"
	"github.com/joiner-autoscaler/joiner/internal/nodepool/team"
)

// drainCandidate describes a node as far as the Draining stage needs. It leaves out the budget, which startDrains takes.
func (s *cycle) drainCandidate(at *nodeState, reason karpv1.DisruptionReason) *disruption.Candidate {
	return &disruption.Candidate{
		Now: s.Now, Node: at.node, Claim: at.claim, Pool: s.pools[at.pool], Policy: s.policies[at.pool],
		Pods: at.pods, PDBs: s.pdbs(), Reason: reason,
		Surges: func(pod *corev1.Pod) bool { return s.surges(at, pod) },
	}
}

// candidate describes a node for the other stages. A workload blocks it if its problem is at least as bad as unready.
func (e *Engine) candidate(s *cycle, at *nodeState, reason karpv1.DisruptionReason, unready workload.Cause) *disruption.Candidate {
	c := s.drainCandidate(at, reason)
	if reason == karpv1.DisruptionUnhealthy {
		// Replicas may be missing because of the node. Its drain still waits for them.
		unready = workload.Failing
	}
	c.Budget, c.Duplicate = s.ledger, at.duplicate
	c.Engine = disruption.EngineInput{
		HookObjection:   func() string { return s.objection(at) },
		Backoff:         e.backoffs.nodes[at.name].problem(s.Now),
		StuckWorkload:   e.tracker.problem(at),
		NeededForCanary: at.makesRoomForCanary,
		SpareCanary:     s.isSpareCanary(at),
	}
	if wait := e.workloadWait(s, at, unready); wait.Cause != workload.None {
		c.UnreadyWorkloads = []disruption.Blocker{
			{Cause: disruption.CauseWorkloadNotReady, Kind: "Node", Name: at.nodeName(), Reason: wait.Message},
		}
	}
	return c
}

// checkMoving says whether a move that has started may keep one of its nodes.
func (e *Engine) checkMoving(s *cycle, mv *activeMove, at *nodeState) disruption.Result {
	c := e.candidate(s, at, mv.Reason, workload.Failing)
	c.Engine.LacksReplacement = mv.Phase != joinerv1.DisruptionDraining && s.leavesPoolShort(at, mv.Launches)
	if at.isDraining() && len(e.toEvict(s, at)) == 0 && !s.isPaused(at) {
		// A budget that closes now has no eviction left to stop. A pause keeps the node too, as its pods may have to return.
		c.Budget = nil
	}
	return disruption.Eligibility(c, disruption.Moving)
}

// checkDraining says whether a node's annotations and pods let its drain start at this moment.
func (s *cycle) checkDraining(at *nodeState, reason karpv1.DisruptionReason) disruption.Result {
	return disruption.Eligibility(s.drainCandidate(at, reason), disruption.Draining)
}

func (s *cycle) isPinned(pod *corev1.Pod) bool { return disruption.IsPinned(pod, s.pdbs(), s.Now) }

// surges reports whether a pod is to get a successor before it is evicted.
func (s *cycle) surges(at *nodeState, pod *corev1.Pod) bool {
	settings, forced := s.policies[at.pool], team.IsWithdrawn(at.claim) && at.record.Targets[pod.UID] == ""
	forced = forced || at.terminatesFirst()
	return settings != nil && settings.Spec.Surge && !forced && !isDetached(pod) && s.workloads().Applies(pod)
}

func isDetached(pod *corev1.Pod) bool {
	_, detached := surge.Of(pod)
	return detached
}

// needsTarget reports whether a pod's successor is yet to be made, and will want room.
func needsTarget(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && kube.IsMovable(pod) && !isDetached(pod)
}

// requiresTargets reports whether each of the node's pods must have a target before it goes. A static pool's need
// none, as its replacement is whatever the template gives. Nor do those of a team that has lost the node,
// or those of a node that terminates first.
func (s *cycle) requiresTargets(n *nodeState) bool {
	return !s.isStatic(n) && !team.IsWithdrawn(n.claim) && !n.terminatesFirst()
}

func (s *cycle) isStatic(n *nodeState) bool {
	return s.pools[n.pool] != nil && s.pools[n.pool].Spec.Replicas != nil
}
