package v1

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// NodePool says which instances may be launched for pods, and when they may be removed.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=karpenter
// +kubebuilder:subresource:status
// +kubebuilder:subresource:scale:specpath=.spec.replicas,statuspath=.status.nodes
// +kubebuilder:printcolumn:name="NodeClass",type=string,JSONPath=`.spec.template.spec.nodeClassRef.name`
// +kubebuilder:printcolumn:name="Nodes",type=string,JSONPath=`.status.nodes`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Weight",type=integer,priority=1,JSONPath=`.spec.weight`
// +kubebuilder:printcolumn:name="CPU",type=string,priority=1,JSONPath=`.status.resources.cpu`
// +kubebuilder:printcolumn:name="Memory",type=string,priority=1,JSONPath=`.status.resources.memory`
type NodePool struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec NodePoolSpec `json:"spec"`
	// +optional
	Status NodePoolStatus `json:"status,omitzero"`
}

// EditConditions returns an editor for the NodePool's conditions.
func (p *NodePool) EditConditions(now time.Time) ConditionEditor {
	return p.Status.Conditions.Edit(p.Generation, now)
}

// NodePoolSpec describes a NodePool.
//
// +kubebuilder:validation:XValidation:rule="has(self.replicas) == has(oldSelf.replicas)",message="replicas cannot be added to a pool or taken from it; create a new pool"
// +kubebuilder:validation:XValidation:rule="!has(self.replicas) || !has(self.limits) || size(self.limits) == ('nodes' in self.limits ? 1 : 0)",message="a pool with replicas can limit only nodes"
// +kubebuilder:validation:XValidation:rule="!(has(self.replicas) && has(self.weight))",message="a pool with replicas cannot have a weight"
type NodePoolSpec struct {
	// Template is what each of the NodePool's NodeClaims starts from.
	Template NodeClaimTemplate `json:"template"`

	// Disruption says when nodes may be removed, and how fast.
	// +kubebuilder:default={consolidateAfter: "0s"}
	// +optional
	Disruption Disruption `json:"disruption,omitzero"`

	// Limits cap the summed capacity of the NodePool's nodes. The name "nodes" caps their number.
	Limits corev1.ResourceList `json:"limits,omitempty"`

	// Weight orders the NodePools: the one with the highest weight is tried first. Unset, it is 0.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=100
	Weight *int32 `json:"weight,omitempty"`

	// Replicas makes the NodePool static: it keeps this many nodes, however many pods there are.
	// +kubebuilder:validation:Minimum=0
	Replicas *int64 `json:"replicas,omitempty"`
}

// NodeClaimTemplate is what a NodePool's NodeClaims have in common.
type NodeClaimTemplate struct {
	// +optional
	Metadata TemplateMetadata      `json:"metadata,omitzero"`
	Spec     NodeClaimTemplateSpec `json:"spec"`
}

// TemplateMetadata goes on every NodeClaim and Node of a NodePool.
type TemplateMetadata struct {
	// Labels can be selected by pods.
	// +mapType=atomic
	// +kubebuilder:validation:MaxProperties=100
	Labels map[string]string `json:"labels,omitempty"`
	// Annotations are copied as they are.
	// +mapType=granular
	Annotations map[string]string `json:"annotations,omitempty"`
}

// ConsolidationPolicy says which nodes may be removed to save money.
type ConsolidationPolicy string

// The consolidation policies.
const (
	WhenEmpty                ConsolidationPolicy = "WhenEmpty"
	WhenEmptyOrUnderutilized ConsolidationPolicy = "WhenEmptyOrUnderutilized"
	Balanced                 ConsolidationPolicy = "Balanced"
)

// Disruption governs the voluntary removal of a NodePool's nodes.
type Disruption struct {
	// ConsolidationPolicy says which nodes may be removed to save money: empty ones, any whose pods
	// can run for less, or (Balanced) those where the saving outweighs the disruption to pods.
	// +kubebuilder:default=WhenEmptyOrUnderutilized
	// +kubebuilder:validation:Enum=WhenEmpty;WhenEmptyOrUnderutilized;Balanced
	ConsolidationPolicy ConsolidationPolicy `json:"consolidationPolicy,omitempty"`

	// ConsolidateAfter is how long no pod must have come or gone before a node may be
	// consolidated. Never turns consolidation off, for empty nodes too.
	// +kubebuilder:validation:Pattern=`^(([0-9]+(s|m|h))+|Never)$`
	// +kubebuilder:default="0s"
	// +optional
	ConsolidateAfter Duration `json:"consolidateAfter,omitempty"`

	// Budgets cap how many nodes are disrupted at once. The strictest active one applies.
	// +listType=atomic
	// +kubebuilder:default={{nodes: "10%"}}
	// +kubebuilder:validation:MaxItems=50
	// +kubebuilder:validation:XValidation:rule="self.all(b, has(b.schedule) == has(b.duration))",message="a budget needs both schedule and duration, or neither"
	// +optional
	Budgets []Budget `json:"budgets,omitzero"`
}

// DisruptionReason is why a node is removed voluntarily.
//
// +kubebuilder:validation:Enum=Underutilized;Empty;Drifted;Unhealthy
type DisruptionReason string

// The reasons that a budget can name.
const (
	DisruptionUnderutilized DisruptionReason = "Underutilized"
	DisruptionEmpty         DisruptionReason = "Empty"
	DisruptionDrifted       DisruptionReason = "Drifted"
	DisruptionUnhealthy     DisruptionReason = "Unhealthy"
)

// DisruptionReasons lists them all.
func DisruptionReasons() []DisruptionReason {
	return []DisruptionReason{DisruptionEmpty, DisruptionUnderutilized, DisruptionDrifted, DisruptionUnhealthy}
}

// Budget caps how many of a NodePool's nodes are disrupted at once.
type Budget struct {
	// Nodes is a number, or a percentage of the NodePool's nodes, which is rounded up.
	// +kubebuilder:default="10%"
	// +kubebuilder:validation:Pattern=`^((100|[0-9]{1,2})%|[0-9]+)$`
	// +required
	Nodes string `json:"nodes,omitempty"`

	// Reasons are the kinds of disruption that the budget covers. Unset, it covers all but Unhealthy.
	// +kubebuilder:default={Underutilized,Empty,Drifted}
	// +listType=set
	// +kubebuilder:validation:MaxItems=50
	// +optional
	Reasons []DisruptionReason `json:"reasons,omitzero"`

	// Schedule is when the budget becomes active, as a cron expression in UTC. Unset, it always is.
	// +kubebuilder:validation:Pattern=`^(@(annually|yearly|monthly|weekly|daily|midnight|hourly))|((.+)\s(.+)\s(.+)\s(.+)\s(.+))$`
	Schedule string `json:"schedule,omitempty"`

	// Duration is how long it then stays active, in hours and minutes.
	// +kubebuilder:validation:Pattern=`^((([0-9]+(h|m))|([0-9]+h[0-9]+m))(0s)?)$`
	Duration Duration `json:"duration,omitempty"`
}

// NodePoolStatus is what a NodePool has now.
type NodePoolStatus struct {
	// Resources is the total capacity of its launched nodes. Those that are being removed count until they are gone.
	Resources corev1.ResourceList `json:"resources,omitempty"`
	// Nodes is how many those are.
	// +kubebuilder:default=0
	// +optional
	Nodes int64 `json:"nodes"`
	// NodeClassObservedGeneration is the generation of the NodeClass that the conditions describe.
	NodeClassObservedGeneration int64 `json:"nodeClassObservedGeneration,omitempty"`
	// Conditions say whether the NodePool can launch nodes.
	Conditions Conditions `json:"conditions,omitempty"`
}

// NodePoolList is a list of NodePool objects.
//
// +kubebuilder:object:root=true
type NodePoolList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []NodePool `json:"items"`
}
