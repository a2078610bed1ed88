package disruption

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/disruption/budget"
	"github.com/joiner-autoscaler/joiner/internal/kube"
	"github.com/joiner-autoscaler/joiner/internal/planner"
)

// Stage is how far the removal of a node has come. A rule that only needs a short wait applies at fewer stages: an
// exhausted PodDisruptionBudget stops a move from being planned, but does not abort one that has started.
type Stage int

const (
	// Planning asks in which mode a plan may remove the node.
	Planning Stage = iota
	// Starting narrows the result of Planning to what the controller may start now.
	Starting
	// StartingStatic asks whether the controller may start a replacement that has no plan, such as that of a static NodePool's node.
	StartingStatic
	// Moving asks whether a move that has started may keep the node.
	Moving
	// Draining asks whether the node's drain could start at this moment.
	Draining
)

// Candidate is a node, and what is known about it. A field that is left zero blocks nothing, except Pool and Claim.
type Candidate struct {
	Now time.Time
	// Node, Claim, Pool and Policy are nil if they do not exist.
	Node   *corev1.Node
	Claim  *karpv1.NodeClaim
	Pool   *karpv1.NodePool
	Policy *joinerv1.NodePoolPolicy
	// Pods are the unfinished pods on the node. PDBs must be set if there are any.
	Pods []*corev1.Pod
	PDBs *kube.PDBs
	// Surges reports whether a pod gets a successor before it is evicted.
	Surges func(*corev1.Pod) bool
	// WorkloadOf names the workload of a pod. Without it, blockers name the pod.
	WorkloadOf func(*corev1.Pod) planner.Workload

	// Reason is why the node would go. Planning chooses it itself, and so does Starting unless it is Unhealthy.
	Reason karpv1.DisruptionReason
	// Budget is needed for Starting. Moving and Draining check it if it is set.
	Budget *budget.Ledger

	// Leaving is set if the node is terminating, or is in a move.
	Leaving bool
	// PodsIncoming is set if pods are nominated to the node, or a move has reserved room on it.
	PodsIncoming bool
	// AtNodeLimit is set if the node needs a replacement, and spec.limits.nodes of its static NodePool has no room for one.
	// Only Planning reads it.
	AtNodeLimit bool
	// Duplicate says which other Node has the same provider ID.
	Duplicate string
	// UnreadyWorkloads are the workloads that have too many pods out of service to lose another.
	UnreadyWorkloads []Blocker

	Plan   PlanInput
	Engine EngineInput
}

// PlanInput is what only Planning reads.
type PlanInput struct {
	// ClosedBudgets is the result of the function of that name for the NodePool.
	ClosedBudgets map[karpv1.DisruptionReason][]Blocker
	// OtherProvider is set if the provider does not serve the NodePool.
	OtherProvider bool
	// Replacement is set if a move that has not finished launched the node, and Canary if a rollout did.
	Replacement, Canary bool
	// TooFull counts the node as drifted, because it has no room for a DaemonSet's pod that a replacement would hold.
	TooFull bool
	// BookedFor names a ProvisioningRequest that has room booked on the node.
	BookedFor string
	// SeveralBuffers is set if the cluster has more than one CapacityBuffer.
	SeveralBuffers bool

	// ClaimOptional lets a node without a NodeClaim go.
	ClaimOptional bool
	// ReplaceStatic lets the plan replace the drifted nodes of static NodePools.
	ReplaceStatic bool
	// ApplyTemporaryBlockers keeps a node for a pause, a budget of zero, a hook or an unready workload. Without it these are
	// only listed, and the later stages apply them.
	ApplyTemporaryBlockers bool
	// KeepBlocked keeps a node that has any blocker at all.
	KeepBlocked bool
}

// EngineInput is what only a running controller knows. The stages after Planning read it.
type EngineInput struct {
	// Planned is the result of Planning. Only Starting reads it.
	Planned Result
	// HookObjection says which hook refuses the node's removal, if one does. It may ask the hook again, so it is
	// called only when the answer matters.
	HookObjection func() string
	// Backoff says why the node is in backoff after a failed move. PoolBackoff says the same of its NodePool's launches.
	Backoff, PoolBackoff string
	// StuckWorkload says which workload on the node has had a pod evicted whose successor found no node.
	StuckWorkload string
	// LaunchProblem says why the node's static NodePool cannot launch a replacement.
	LaunchProblem string
	// UnprovenCanary names the canary that is to replace the node, while its revision is still being tested.
	UnprovenCanary string

	// HasPodsToMove is set if a pod on the node would need room elsewhere.
	HasPodsToMove bool
	// InAdoptionGrace is set if another autoscaler launched the node, and Joiner has only just taken it over.
	InAdoptionGrace bool
	// SpareCanary is set for a canary that will replace no node. It goes as Drifted, although it may not have drifted.
	SpareCanary bool
	// NeededForCanary is set if the node's removal would make room for a canary. It goes as Drifted, although it has not drifted yet.
	NeededForCanary bool
	// LacksReplacement is set if the move would leave the node's static NodePool with too few nodes.
	LacksReplacement bool
}

// Result says whether a node may go.
type Result struct {
	// Mode is how it may go. Blockers can be listed although Mode is not Keep: see PlanInput.
	Mode planner.DisruptionMode
	// Consolidation is how it may go if it is not replaced for drift. It always respects a budget of zero.
	// Only Planning and Starting set it.
	Consolidation planner.DisruptionMode
	// Blockers are sorted with the one to tell a person first.
	Blockers []Blocker
}

// IsBlocked reports whether the node has any blocker.
func (r Result) IsBlocked() bool { return len(r.Blockers) > 0 }

// Why returns the reason of the first blocker, or "" if there is none.
func (r Result) Why() string {
	if !r.IsBlocked() {
		return ""
	}
	return r.Blockers[0].Reason
}

// Eligibility says whether a node may go, at one stage of its removal. It changes nothing in the candidate.
func Eligibility(c *Candidate, stage Stage) Result {
	var blockers []Blocker
	switch stage {
	case Planning:
		return c.planning()
	case Starting:
		return c.starting()
	case StartingStatic:
		blockers = slices.Concat(c.lastingBlockers(), c.protections(c.Reason, c.Pods), c.staticBlockers())
	case Moving:
		blockers = c.moveBlockers()
	case Draining:
		blockers = append(c.protections(c.Reason, c.Pods), c.exhaustedBudget()...)
	}
	if len(blockers) > 0 {
		return Result{Mode: planner.Keep, Blockers: blockers}
	}
	return Result{Mode: modeFor(c.Reason)}
}

func modeFor(reason karpv1.DisruptionReason) planner.DisruptionMode {
	switch reason {
	case karpv1.DisruptionDrifted, karpv1.DisruptionUnhealthy:
		return planner.Replace
	case karpv1.DisruptionEmpty:
		return planner.IfEmpty
	default:
		return planner.IfCheaper
	}
}

// ReasonFor returns the reason for which a node would go, given a mode other than Keep. For Replace, see also ReplacementReason.
func ReasonFor(mode planner.DisruptionMode, empty bool) karpv1.DisruptionReason {
	switch {
	case mode == planner.Replace:
		return karpv1.DisruptionDrifted
	case empty:
		return karpv1.DisruptionEmpty
	default:
		return karpv1.DisruptionUnderutilized
	}
}

func (c *Candidate) isDrifted() bool {
	return c.Plan.TooFull || c.Claim != nil && c.Claim.Status.Conditions.IsTrue(karpv1.ConditionDrifted)
}

// AtNodeLimit is the reason of the blocker for Candidate.AtNodeLimit.
const AtNodeLimit = "spec.limits.nodes of its pool leaves no room for a replacement"

// These reasons are given at more than one stage.
const (
	alreadyLeaving   = "it is already leaving"
	notInitialized   = "it is not initialized yet"
	podsIncoming     = "pods are on their way to it"
	neverConsolidate = "its pool has consolidateAfter: Never"
)
