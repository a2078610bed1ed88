package snapshot

import (
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourcev1 "k8s.io/api/resource/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/types"

	requestv1 "github.com/joiner-autoscaler/joiner/api/autoscaling/v1"
	bufferv1 "github.com/joiner-autoscaler/joiner/api/autoscaling/v1beta1"
	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	karpv1alpha1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1alpha1"
	"github.com/joiner-autoscaler/joiner/internal/commitment"
	"github.com/joiner-autoscaler/joiner/internal/disruption"
	"github.com/joiner-autoscaler/joiner/internal/disruption/payback"
	"github.com/joiner-autoscaler/joiner/internal/kube"
	"github.com/joiner-autoscaler/joiner/internal/nodepool/overlay"
	"github.com/joiner-autoscaler/joiner/internal/planner"
)

// Objects is a cluster as files or watches show it, in any order. It is only
// ever read, so it may point into a cache.
type Objects struct {
	NodePools   []*karpv1.NodePool
	NodeClaims  []*karpv1.NodeClaim
	Overlays    []*karpv1alpha1.NodeOverlay
	Policies    []*joinerv1.NodePoolPolicy
	TeamPools   []*joinerv1.TeamPool
	Buffers     []*bufferv1.CapacityBuffer
	Pauses      []*joinerv1.DisruptionPause
	Commitments []*joinerv1.Commitment
	// ProvisioningRequests include those that have ended, and those of other controllers.
	ProvisioningRequests []*requestv1.ProvisioningRequest
	// ControllerStatuses tell a command what the running controller knows. The controller itself leaves them out.
	ControllerStatuses []*joinerv1.ControllerStatus

	Nodes        []*corev1.Node
	Pods         []*corev1.Pod
	Namespaces   []*corev1.Namespace
	PodTemplates []*corev1.PodTemplate
	Budgets      []*policyv1.PodDisruptionBudget

	DaemonSets   []*appsv1.DaemonSet
	Deployments  []*appsv1.Deployment
	ReplicaSets  []*appsv1.ReplicaSet
	StatefulSets []*appsv1.StatefulSet
	Jobs         []*batchv1.Job
	CronJobs     []*batchv1.CronJob

	// These three count only with Options.ExpandWorkloads. Scaled has the replicas of the workloads that an autoscaler or a
	// Rollout will scale. Unplanned has a line for each workload whose pods are not known.
	PodGroups []PodGroup
	Scaled    map[planner.Workload]int32 `json:"-"`
	Unplanned []string

	// Services and ReplicationControllers count only for their selectors, and only with default topology spread constraints.
	Services               []*corev1.Service
	ReplicationControllers []*corev1.ReplicationController

	LimitRanges     []*corev1.LimitRange
	RuntimeClasses  []*nodev1.RuntimeClass
	PriorityClasses []*schedulingv1.PriorityClass

	VolumeClaims   []*corev1.PersistentVolumeClaim
	Volumes        []*corev1.PersistentVolume
	StorageClasses []*storagev1.StorageClass
	CSINodes       []*storagev1.CSINode

	DeviceClasses          []*resourcev1.DeviceClass
	ResourceClaims         []*resourcev1.ResourceClaim
	ResourceClaimTemplates []*resourcev1.ResourceClaimTemplate
	ResourceSlices         []*resourcev1.ResourceSlice
}

// PoolOfferings is what a provider has for one pool.
type PoolOfferings struct {
	// Types are shared between pools where they are the same slice.
	Types []joinerv1.InstanceType
	// ClassFingerprint changes when the pool's NodeClass does. It is empty where that is unknown.
	ClassFingerprint string
	// Problem, if set, is why the pool cannot launch now.
	Problem string
	// ImpairedZones hold for every pool. Build adds those whose nodes have stopped answering.
	ImpairedZones kube.ImpairedZones
}

// Options say how to read the objects. The zero value has the default policies.
type Options struct {
	Now time.Time
	// Offerings are by pool name. A pool with none launches nothing.
	Offerings map[string]PoolOfferings
	// TeamProblems say, by NAMESPACE/NAME, why a TeamPool cannot launch now although its parent can.
	TeamProblems map[string]string

	// Disrupt marks the nodes that a plan may remove.
	Disrupt bool
	// KeepBlockedNodes lets a plan remove only the nodes that have no blocker at all.
	KeepBlockedNodes bool

	// ExpandWorkloads plans for the pods that workloads ask for, not only for those that the scheduler could not place.
	// Missing replicas are added, every pod without a node is pending, and objects that the API server has not stored
	// get the defaults that it would give them.
	ExpandWorkloads bool
	// PartialInput says that NodeClaims and Namespaces may be left out. A node without a NodeClaim may then go.
	PartialInput bool
	// FromCluster says that the objects were listed from a cluster. A pod whose Node or DaemonSet is missing then only shows
	// that this has just come or gone, and causes no warning.
	FromCluster bool
	// PlanStaticPools makes the plan scale static NodePools and replace their drifted nodes.
	PlanStaticPools bool
	// RemoveWithdrawnNodes counts the nodes of a TeamPool that is gone, or has lost its parent's consent, as terminating.
	RemoveWithdrawnNodes bool
	// ApplyTemporaryBlockers keeps a node for a budget of zero, a hook or an unready workload, instead of only listing these.
	ApplyTemporaryBlockers bool
	// FindFullNodes sets NodeInfo.Full, and makes the plan replace such a node without waiting for its Drifted condition.
	FindFullNodes bool
	// OnlyPresentRoom counts the room of every terminating pod as taken. Otherwise it is free if the pod will be gone before a node could boot.
	OnlyPresentRoom bool
	// KeepExcessiveMinimums leaves a minimum that needs too many nodes as it is, so that the caller can refuse it.
	KeepExcessiveMinimums bool

	// Nominations name the NodeClaim, or else the Node, that an earlier plan gave each pending pod.
	// A hold's toleration on the pod says the same, and outlives the process.
	Nominations map[types.UID]string
	// Measured is what an earlier Snapshot learned from nodes, which may have gone since. It may be nil.
	// It also saves converting catalogs again, so their Types must not be changed in place.
	Measured *Measurements

	// EvictionCost is that of the pools whose NodePoolPolicy sets none.
	EvictionCost      time.Duration
	IgnorePreferences bool
	RelaxMinValues    bool
	// IgnoreDRA gives no node to a pod that has resource claims.
	IgnoreDRA bool
	Scheduler kube.SchedulerConfig
	Gates     Gates
}

// Standalone returns the options for a plan that shows everything by itself, such as one made from files or in a dry
// run. In a running cluster, other controllers do the work that these options add.
func (o Options) Standalone() Options {
	o.ExpandWorkloads, o.PartialInput, o.KeepExcessiveMinimums = true, true, true
	o.PlanStaticPools, o.RemoveWithdrawnNodes, o.ApplyTemporaryBlockers, o.FindFullNodes = true, true, true, true
	return o
}

// Snapshot is the planner's input, with the way back to the objects.
type Snapshot struct {
	planner.Snapshot

	// NodePools and then Teams are parallel to Pools; see NodePoolOf and TeamOf. NodeInfos is parallel to Nodes.
	NodePools []*karpv1.NodePool
	Teams     []Team
	NodeInfos []NodeInfo
	// Usage is parallel to Pools: the capacity that counts against each one's limits. A NodePool's includes its teams'.
	Usage []planner.Resources
	// PendingPods is parallel to Classes, each sorted by name. Pods that do not exist yet are
	// not listed; those still bound to a node that is terminating are.
	PendingPods [][]*corev1.Pod
	// Requests are the ProvisioningRequests that have not ended, oldest first.
	Requests []Request
	// CommitmentStates are those of all the Commitments, by name. Commitments has the ones that are owed now.
	CommitmentStates []commitment.State
	// Impaired has the causes of the ImpairedZones.
	Impaired kube.ImpairedZones
	// Measured is for the Options of the next Build.
	Measured *Measurements
	// Warnings name the objects that were ignored because of a fault, and the fault.
	Warnings []string
	// Unplanned are those of the Warnings that name a workload whose pods are left out.
	Unplanned []string

	overlays *overlay.Set
	// devices is nil if no pod needs any.
	devices *launchDevices
	// exclusive is parallel to NodePools.
	exclusive []bool
}

// Overlaid reports whether an overlay set the price, and the capacity, of a pool's instance type.
func (s *Snapshot) Overlaid(pool int, instanceType string) (price, capacity bool) {
	applied := s.overlays.Applied(s.root(pool))
	return applied.Repriced[instanceType], applied.Resized[instanceType]
}

// NodeInfo is a Node and its NodeClaim. Either may be nil.
type NodeInfo struct {
	Node  *corev1.Node
	Claim *karpv1.NodeClaim
	// Blocked, if set, is what keeps a plan from removing it.
	Blocked string
	// Blockers are all that stand in the way of its going, Blocked first. Only Options.Disrupt lists them.
	Blockers []disruption.Blocker
	// Consolidation is the mode in which it may be consolidated now, whether or not it has drifted. Unlike its
	// node's Disruption, it always respects a budget of zero. Only Options.Disrupt sets it.
	Consolidation planner.DisruptionMode
	// Surplus says that it counts as leaving, because its static pool is about to scale it away or it is Withdrawn.
	// Only Options.PlanStaticPools and Options.RemoveWithdrawnNodes set it.
	Surplus bool
	// Withdrawn says that it is a team's, and that its TeamPool is gone or has lost its parent's consent.
	Withdrawn bool
	// Full is set if it has no room for a DaemonSet's pod. Only Options.FindFullNodes sets it.
	Full *FullNode
	// Pods are those bound to it that would need another node, by class and then name. Only Options.Disrupt lists them.
	Pods []BoundPod
	// Stopping are the terminating pods whose room counts as free.
	Stopping []BoundPod
}

// SurplusReason returns the reason why a Surplus node goes.
func (n NodeInfo) SurplusReason() string {
	if n.Withdrawn {
		return joinerv1.ReasonTeamPoolWithdrawn
	}
	return "ScaledDown"
}

// Name returns the name by which nominations know the node: its NodeClaim's, or else its node's.
func (n NodeInfo) Name() string {
	if n.Claim != nil {
		return n.Claim.Name
	}
	return n.Node.Name
}

// BoundPod is a running pod and the index of its class.
type BoundPod struct {
	Pod   *corev1.Pod
	Class int
}

// Due returns when one of a plan's moves will have paid for itself.
func (s *Snapshot) Due(plan *planner.Plan, move *planner.Move, now time.Time) time.Time {
	return payback.Due(plan, move, func(node int) *karpv1.NodeClaim { return s.NodeInfos[node].Claim }, now)
}
