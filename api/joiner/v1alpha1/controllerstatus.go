package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// ControllerStatus holds what only the running controller knows, so that commands give the same reasons as its events, and
// the next leader keeps its backoffs. The leader writes it when something changes. It is named after the leader's Lease.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=joiner,path=controllerstatuses
// +kubebuilder:printcolumn:name="Leader",type=string,JSONPath=`.status.leader.identity`
// +kubebuilder:printcolumn:name="Version",type=string,JSONPath=`.status.leader.version`
// +kubebuilder:printcolumn:name="Elected",type=date,JSONPath=`.status.leader.electedAt`
// +kubebuilder:printcolumn:name="Updated",type=date,JSONPath=`.status.updatedAt`
type ControllerStatus struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Status is not a subresource, so that one write stores the whole object.
	Status ControllerState `json:"status,omitempty"`
}

// ControllerState is what the leader knew when it last wrote.
type ControllerState struct {
	// Leader is the process that wrote it.
	Leader Leader `json:"leader,omitempty"`
	// UpdatedAt is when it was written. A leader writes it once a minute if it holds no Lease, or has a problem, shortage or zone to report.
	UpdatedAt metav1.Time `json:"updatedAt,omitempty"`
	// StalledLoops lists the loops that have stopped making decisions.
	// +listType=atomic
	StalledLoops []StalledLoop `json:"stalledLoops,omitempty"`
	// Pools lists the NodePools and TeamPools that have a problem, a backoff or a shortage.
	// +listType=atomic
	Pools []PoolState `json:"pools,omitempty"`
	// ShiftedZones says, by zone, why the cloud is moving traffic away from it.
	ShiftedZones map[string]string `json:"shiftedZones,omitempty"`
	// Nodes lists the first 500 NodeClaims that are kept out of moves for a while.
	// +listType=atomic
	Nodes []NodeBackoff `json:"nodes,omitempty"`
	// Workloads lists the first 500 workloads, buffers and minimums whose new nodes were of no use to them.
	// +listType=atomic
	Workloads []WorkloadBackoff `json:"workloads,omitempty"`
}

// Leader identifies the process that acts.
type Leader struct {
	// Identity is the Lease's holderIdentity, or else the host's name.
	Identity string `json:"identity,omitempty"`
	// Version is Joiner's.
	Version string `json:"version,omitempty"`
	// LeaseNamespace is the namespace of the Lease. It is empty with --disable-leader-election.
	LeaseNamespace string `json:"leaseNamespace,omitempty"`
	// ElectedAt is when it began to act.
	ElectedAt metav1.Time `json:"electedAt,omitempty"`
}

// StalledLoop is a loop whose passes fail or do not end.
type StalledLoop struct {
	// Name is the loop's, such as provisioning or disruption.
	Name string `json:"name"`
	// Since is when it last finished a pass.
	Since metav1.Time `json:"since"`
	// Message gives the last error, if there was one.
	Message string `json:"message,omitempty"`
}

// PoolState is what keeps a pool from launching.
type PoolState struct {
	// Name is a NodePool's name, or NAMESPACE/NAME for a TeamPool.
	Name string `json:"name"`
	// Version changes with the pool and its NodeClass. Backoffs of another version no longer apply.
	Version string `json:"version,omitempty"`
	// Problem says why the pool cannot launch at all, other than for a backoff.
	Problem string `json:"problem,omitempty"`
	// Backoffs include those that have ended but would lengthen the next.
	// +listType=atomic
	Backoffs []Backoff `json:"backoffs,omitempty"`
	// Shortages lists the offerings that the cloud has no capacity for.
	// +listType=atomic
	Shortages []Shortage `json:"shortages,omitempty"`
}

// BackoffCause is what kept failing.
type BackoffCause string

// The first three causes stop all of a pool's launches, and the others only those for moves.
const (
	BackoffLaunchRefused     BackoffCause = "LaunchRefused"
	BackoffNodeNeverJoined   BackoffCause = "NodeNeverJoined"
	BackoffNodesEndedEarly   BackoffCause = "NodesEndedEarly"
	BackoffNodesDriftedEarly BackoffCause = "NodesDriftedEarly"
	BackoffMoveAborted       BackoffCause = "MoveAborted"
)

// Backoff is a wait after failures, which grows with each round of them.
type Backoff struct {
	// Cause is LaunchRefused, NodeNeverJoined, NodesEndedEarly, NodesDriftedEarly or MoveAborted.
	Cause BackoffCause `json:"cause"`
	// Rounds counts the failures in a row.
	Rounds int32 `json:"rounds,omitempty"`
	// Since is when the wait began.
	Since metav1.Time `json:"since"`
	// Until is when it ends.
	Until metav1.Time `json:"until"`
	// Message describes the last failure.
	Message string `json:"message,omitempty"`
}

// Shortage is the instance types that are out of capacity in one zone.
type Shortage struct {
	// Zone is empty for offerings that have none.
	Zone string `json:"zone,omitempty"`
	// CapacityType is spot, on-demand or reserved.
	CapacityType string `json:"capacityType"`
	// InstanceTypes are sorted.
	// +listType=atomic
	InstanceTypes []string `json:"instanceTypes"`
	// Message gives the cause, such as a lack of capacity or a quota.
	Message string `json:"message,omitempty"`
}

// NodeBackoff is why a node is in no move now.
type NodeBackoff struct {
	// NodeClaim is the name of the node's NodeClaim.
	NodeClaim string `json:"nodeClaim"`
	Backoff   `json:",inline"`
}

// WorkloadBackoff is a wait before the next launch for a workload, a buffer or a minimum.
type WorkloadBackoff struct {
	// Kind is that of the pods' controller.
	Kind string `json:"kind"`
	// Namespace is empty for a minimum.
	Namespace string `json:"namespace,omitempty"`
	// Name is that of the pods' controller.
	Name string `json:"name"`
	// PodHash stands for the pods' requests and node selector.
	PodHash string `json:"podHash,omitempty"`
	// NodePool is that of the last launch.
	NodePool string `json:"nodePool"`
	// Version changes with that NodePool and its NodeClass, which ends the wait.
	Version string `json:"version"`
	// Rounds counts the generations of nodes that were of no use.
	Rounds int32 `json:"rounds"`
	// Nodes counts those nodes.
	Nodes int32 `json:"nodes"`
	// LastNode names the latest of them.
	LastNode string `json:"lastNode,omitempty"`
	// Until is when the wait ends.
	Until metav1.Time `json:"until"`
}

// ControllerStatusList is a list of ControllerStatuses.
//
// +kubebuilder:object:root=true
type ControllerStatusList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []ControllerStatus `json:"items"`
}
