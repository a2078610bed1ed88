package engine

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/disruption/budget"
	"github.com/joiner-autoscaler/joiner/internal/disruption/move"
	"github.com/joiner-autoscaler/joiner/internal/disruption/surge"
	"github.com/joiner-autoscaler/joiner/internal/disruption/workload"
	"github.com/joiner-autoscaler/joiner/internal/kube"
	"github.com/joiner-autoscaler/joiner/internal/nodepool/team"
	"github.com/joiner-autoscaler/joiner/internal/planner"
	"github.com/joiner-autoscaler/joiner/internal/rollout"
)

// cycle is one call of Plan or Step: the indexed ClusterState, and the Actions decided so far.
type cycle struct {
	ClusterState
	Actions

	// nodes are sorted by name.
	nodes         []*nodeState
	named, onNode map[string]*nodeState
	pools         map[string]*karpv1.NodePool
	// teams are by NAMESPACE/NAME.
	teams    map[string]*joinerv1.TeamPool
	policies map[string]*joinerv1.NodePoolPolicy
	ledger   *budget.Ledger
	// waiting counts, by pool, the nodes of moves that have yet to use the budget, and waitingAs splits them by reason.
	waiting   map[string]int
	waitingAs map[poolReason]int
	// trials counts the nodes for which this plan has worked out whether they can terminate first.
	trials int
	// replans counts the moves that have been planned again, and pdbsSpent the evictions under each PodDisruptionBudget.
	replans   int
	pdbsSpent map[*policyv1.PodDisruptionBudget]int32
	// podUIDs holds the pods of some owners, for waitFor.
	podUIDs map[types.UID]map[types.UID]bool

	pdbs      func() *kube.PDBs
	workloads func() *surge.Workloads
	// canaries are by the name of the NodeClaim that each stands in for.
	canaries func() map[string]*karpv1.NodeClaim
	replicas func() *workload.Index
	devices  func() *deviceCounts
	// limiter is made by Engine.limiter.
	limiter *workload.Limiter
}

type poolReason struct {
	pool   string
	reason karpv1.DisruptionReason
}

// nodeState is a Node and its NodeClaim. Either may be nil.
type nodeState struct {
	name, pool string
	claim      *karpv1.NodeClaim
	node       *corev1.Node
	// duplicate says why it stays, if another Node has its provider ID.
	duplicate string
	// pods are the unfinished ones bound to it. incoming are those that have a target on it.
	pods, incoming []*corev1.Pod
	// record is its part in a move, if moving.
	record move.Record
	moving bool
	// mayBeSpare marks a replacement whose move has been cut short.
	mayBeSpare bool
	// makesRoomForCanary marks a node that is to terminate first, so that its pool can launch a canary.
	makesRoomForCanary bool
	// unrepaired says why this plan starts no move for it, if it is unhealthy and has no blocker that says so.
	unrepaired string

	edited *karpv1.NodeClaim
	// free and fitsIncoming are worked out when first needed.
	free         planner.Resources
	fitsIncoming *bool
}

func newCycle(state ClusterState) *cycle {
	o := state.Objects
	s := &cycle{
		ClusterState: state,
		named:        make(map[string]*nodeState, len(o.Nodes)),
		onNode:       make(map[string]*nodeState, len(o.Nodes)),
		pools:        map[string]*karpv1.NodePool{},
		teams:        map[string]*joinerv1.TeamPool{},
		policies:     map[string]*joinerv1.NodePoolPolicy{},
		ledger:       budget.NewLedger(o.NodePools, o.Pauses, state.Now),
		waiting:      map[string]int{},
		waitingAs:    map[poolReason]int{},
		pdbsSpent:    map[*policyv1.PodDisruptionBudget]int32{},
		podUIDs:      map[types.UID]map[types.UID]bool{},
		workloads:    sync.OnceValue(func() *surge.Workloads { return surge.NewWorkloads(o.Deployments, o.ReplicaSets, o.VolumeClaims) }),
		canaries:     sync.OnceValue(func() map[string]*karpv1.NodeClaim { return rollout.Extras(o.NodeClaims) }),
	}
	if s.Solve == nil {
		s.Solve = func(input *planner.Snapshot) (planner.Plan, bool) { return planner.Solve(input), true }
	}
	if s.DriftProblem == nil {
		s.DriftProblem = func(string) string { return "" }
	}
	s.pdbs = sync.OnceValue(func() *kube.PDBs { return kube.NewPDBs(o.Budgets).Except(s.isBrokenByNode) })
	s.devices = sync.OnceValue(func() *deviceCounts { return countDevices(o) })
	s.replicas = sync.OnceValue(s.indexReplicas)
	for _, pool := range o.NodePools {
		s.pools[pool.Name] = pool
	}
	for _, pool := range o.TeamPools {
		s.teams[team.RefOf(pool).String()] = pool
	}
	for _, settings := range o.Policies {
		s.policies[settings.Name] = settings
	}
	s.pairNodes()
	for _, pod := range o.Pods {
		if n := s.onNode[pod.Spec.NodeName]; n != nil && !kube.IsFinished(pod) {
			n.pods = append(n.pods, pod)
		}
	}
	for _, n := range s.nodes {
		if n.claim != nil {
			s.ledger.Count(n.claim, n.node)
		}
		if !n.moving {
			continue
		}
		slices.SortFunc(n.pods, byName)
		s.reserve(n, n.record)
		if !n.isDeleted() && !n.isDraining() {
			s.countWaiting(n)
		}
	}
	return s
}

func (s *cycle) countWaiting(n *nodeState) {
	s.waiting[n.pool]++
	s.waitingAs[poolReason{n.pool, n.record.Reason}]++
}

func (s *cycle) pairNodes() {
	for _, pair := range kube.PairByProviderID(s.Objects.Nodes, s.Objects.NodeClaims) {
		n := &nodeState{node: pair.Node, claim: pair.Claim, duplicate: pair.DuplicateProblem()}
		s.nodes = append(s.nodes, n)
		if n.node != nil {
			n.name, s.onNode[n.node.Name] = n.node.Name, n
		}
		if n.claim != nil {
			n.name, n.pool = n.claim.Name, n.claim.Labels[karpv1.LabelNodePool]
			n.record, n.moving = move.Of(n.claim)
			n.makesRoomForCanary = n.terminatesFirst() && s.RollingOut[n.pool] != nil && s.RollingOut[n.pool].WantsCanaries()
		}
	}
	slices.SortFunc(s.nodes, func(a, b *nodeState) int { return cmp.Compare(a.name, b.name) })
	for _, n := range s.nodes {
		if n.claim != nil || s.named[n.name] == nil {
			s.named[n.name] = n
		}
	}
}

// reserve counts a node's pods as incoming where their targets are.
func (s *cycle) reserve(from *nodeState, record move.Record) {
	for _, pod := range from.pods {
		if target, found := record.Target(pod); found && s.named[target] != nil && kube.IsMovable(pod) {
			to := s.named[target]
			to.incoming, to.fitsIncoming = append(to.incoming, pod), nil
		}
	}
}

// ownedBy finds the unfinished pods of a controller.
func (s *cycle) ownedBy() map[types.UID][]*corev1.Pod { return s.replicas().Pods }

func ownerOf(pod *corev1.Pod) types.UID { return workload.Owner(pod) }

func byName(a, b *corev1.Pod) int {
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}

func sortedKeys[K cmp.Ordered, V any](entries map[K]V) []K {
	return slices.Sorted(maps.Keys(entries))
}

// budgetLeft returns how many more nodes of a pool could start to drain, once those that already wait have.
func (s *cycle) budgetLeft(pool string, reason karpv1.DisruptionReason) int {
	return s.ledger.Left(pool, reason) - s.waiting[pool]
}

func (s *cycle) isPaused(n *nodeState) bool { return s.ledger.Pause(n.pool) != nil }

// hasSlot reports whether a move of the node could be begun without waiting for the budget.
func (s *cycle) hasSlot(n *nodeState, reason karpv1.DisruptionReason) bool {
	ahead := s.waiting[n.pool]
	if reason == karpv1.DisruptionEmpty || reason == karpv1.DisruptionUnhealthy {
		// Empty nodes need no replacement, so they go while others wait for theirs. Repairs are more urgent than those others.
		ahead = s.waitingAs[poolReason{n.pool, reason}]
	}
	return s.ledger.Allows(n.claim, reason) && (ahead == 0 || ahead < s.ledger.Left(n.pool, reason))
}

// publish publishes an event on a node's Node and NodeClaim.
func (s *cycle) publish(n *nodeState, reason, message string) {
	if n.node != nil {
		s.Events = append(s.Events, Event{Object: n.node, Reason: reason, Message: message})
	}
	if n.claim != nil {
		s.Events = append(s.Events, Event{Object: n.claim, Reason: reason, Message: message})
	}
}

// finish returns the actions, with every NodeClaim that was edited.
func (s *cycle) finish() Actions {
	for _, n := range s.nodes {
		if n.edited != nil && !equality.Semantic.DeepEqual(n.claim, n.edited) {
			s.Claims = append(s.Claims, Change[karpv1.NodeClaim]{n.claim, n.edited})
		}
	}
	return s.Actions
}

// edit returns the NodeClaim as it is to be written.
func (n *nodeState) edit() *karpv1.NodeClaim {
	if n.edited == nil {
		n.edited = n.claim.DeepCopy()
	}
	return n.edited
}

// save writes the node's record, and the condition that users' tools watch.
func (n *nodeState) save(now time.Time) {
	metav1.SetMetaDataAnnotation(&n.edit().ObjectMeta, joinerv1.MoveAnnotation, n.record.String())
	reason := string(n.record.Reason)
	n.edited.EditConditions(now).Set(karpv1.ConditionDisruptionReason, metav1.ConditionTrue, reason, reason)
}

// clearRecord undoes save.
func (n *nodeState) clearRecord(now time.Time) {
	delete(n.edit().Annotations, joinerv1.MoveAnnotation)
	n.edited.EditConditions(now).Remove(karpv1.ConditionDisruptionReason)
	n.moving = false
}

func (n *nodeState) is(condition string) bool {
	return n.claim != nil && n.claim.Status.Conditions.IsTrue(condition)
}

func (n *nodeState) isDeleted() bool {
	return n.claim != nil && n.claim.DeletionTimestamp != nil || n.node != nil && n.node.DeletionTimestamp != nil
}

func (n *nodeState) isDraining() bool {
	return n.moving && n.record.Draining
}

// isUp reports whether kube-scheduler would put pods on the node, and they could stay there.
func (n *nodeState) isUp() bool {
	return n != nil && kube.IsInitialized(n.node, n.claim) && kube.IsReady(n.node) && !n.node.Spec.Unschedulable &&
		!move.IsLeaving(n.node, n.claim)
}

// replaces returns the ID of the move that launched the node, until that is over.
func (n *nodeState) replaces() string {
	if n.claim == nil {
		return ""
	}
	return n.claim.Annotations[joinerv1.ReplacementAnnotation]
}

// nodeName is how people know the node.
func (n *nodeState) nodeName() string {
	if n.node != nil {
		return n.node.Name
	}
	return n.name
}
