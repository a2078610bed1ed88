package snapshot

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	"github.com/joiner-autoscaler/joiner/internal/disruption"
	"github.com/joiner-autoscaler/joiner/internal/disruption/health"
	"github.com/joiner-autoscaler/joiner/internal/hold"
	"github.com/joiner-autoscaler/joiner/internal/kube"
	"github.com/joiner-autoscaler/joiner/internal/planner"
	"github.com/joiner-autoscaler/joiner/internal/rollout"
)

// setEligibility records in which mode a node may go, and whether it may take the pods of others.
func (b *builder) setEligibility(i int, unready []disruption.Blocker) {
	n, node, out := &b.nodeStates[i], &b.out.Nodes[i], &b.out.NodeInfos[i]
	slices.SortFunc(n.pods, func(x, y BoundPod) int {
		if x.Class != y.Class {
			return x.Class - y.Class
		}
		return strings.Compare(x.Pod.Name, y.Pod.Name)
	})
	pods := make([]*corev1.Pod, len(n.pods))
	for j, bound := range n.pods {
		pods[j] = bound.Pod
	}
	out.Pods = slices.DeleteFunc(n.pods, func(bound BoundPod) bool { return b.out.Classes[bound.Class].NodeBound })
	node.DisruptionCost, node.Empty = disruption.NodeCost(pods), disruption.IsEmpty(pods)
	for _, bound := range out.Pods {
		if weight := disruption.PaybackWeight(bound.Pod); weight != 1 {
			node.Weighted = append(node.Weighted, planner.PodWeight{Class: bound.Class, Weight: weight})
		}
	}
	// A node that is marked as unneeded stays the one to go, so that its marks have time to work.
	if n.isReplacement() || n.isCanary() || len(n.incoming) > 0 || b.isWithinConsolidateAfter(n) || runsOnlyJobs(out.Pods) ||
		kube.HasTaint(n.Node, joinerv1.UnneededTaintKey) || health.IsUnhealthy(n.Claim) {
		node.NoMoveTarget = true
	}

	candidate := b.candidate(n)
	candidate.Pods, candidate.UnreadyWorkloads = pods, unready
	candidate.Plan.TooFull = out.Full.NeedsReplacement()
	candidate.WorkloadOf = func(pod *corev1.Pod) planner.Workload {
		at := slices.IndexFunc(out.Pods, func(bound BoundPod) bool { return bound.Pod == pod })
		return b.out.Classes[out.Pods[at].Class].Workload
	}
	result := disruption.Eligibility(&candidate, disruption.Planning)
	node.Disruption, out.Consolidation, out.Blockers = result.Mode, result.Consolidation, result.Blockers
	if result.Mode == planner.Keep {
		out.Blocked = result.Why()
	}
}

// candidate describes a node, without its pods.
func (b *builder) candidate(n *nodeState) disruption.Candidate {
	held := kube.HasTaint(n.Node, joinerv1.HeldTaintKey) || hold.HasOwnCordon(n.Node)
	c := disruption.Candidate{
		Now: b.Now, Node: n.Node, Claim: n.Claim, PDBs: b.pdbs,
		Leaving:      n.leaving,
		PodsIncoming: held || len(n.nominated) > 0 || len(n.incoming) > 0,
		Duplicate:    n.duplicate,
		Plan: disruption.PlanInput{
			Replacement:            n.isReplacement(),
			Canary:                 n.isCanary(),
			BookedFor:              n.bookedFor,
			SeveralBuffers:         len(b.Buffers) > 1,
			ClaimOptional:          b.PartialInput,
			ReplaceStatic:          b.PlanStaticPools,
			ApplyTemporaryBlockers: b.ApplyTemporaryBlockers,
			KeepBlocked:            b.KeepBlockedNodes,
		},
	}
	if n.pool == none {
		return c
	}
	p := &b.pools[n.pool]
	c.Pool, c.Policy = p.NodePool, p.policy
	c.Plan.OtherProvider, c.Plan.ClosedBudgets = !p.served, p.closedBudgets
	if p.policy != nil && p.policy.Spec.Surge {
		c.Surges = b.surgeWorkloads().Applies
	}
	// A plan shows the state after terminating nodes have gone, so unlike replicas.NodesLeft it does not count them.
	left, limited := b.out.Pools[n.pool].Headroom.Lookup(planner.ResourceNodes)
	c.AtNodeLimit = limited && left <= 0
	return c
}

// runsOnlyJobs reports whether a node is about to be empty. Pods that were moved there would keep it.
func runsOnlyJobs(pods []BoundPod) bool {
	return len(pods) > 0 && !slices.ContainsFunc(pods, func(bound BoundPod) bool { return disruption.WorkOf(bound.Pod) != disruption.JobWork })
}

func (n *nodeState) isReplacement() bool {
	return n.Claim != nil && n.Claim.Annotations[joinerv1.ReplacementAnnotation] != ""
}

// isCanary reports whether a node was launched only to test a revision.
func (n *nodeState) isCanary() bool { return rollout.CanaryFor(n.Claim) != "" }

func (b *builder) isWithinConsolidateAfter(n *nodeState) bool {
	if n.pool == none {
		return false
	}
	at, _ := disruption.ConsolidatableAt(b.pools[n.pool].NodePool, n.Claim)
	return b.Now.Before(at)
}
