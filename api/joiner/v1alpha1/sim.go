package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
)

// SimFault is a way in which simulated instances fail.
//
// +kubebuilder:validation:Enum=NeverJoins;NeverReady;PodsNeverReady;DiesAtBoot
type SimFault string

// The faults.
const (
	NeverJoins SimFault = "NeverJoins"
	NeverReady SimFault = "NeverReady"
	// PodsNeverReady leaves the Node and its DaemonSet and static pods healthy. Other pods run and are not Ready.
	PodsNeverReady SimFault = "PodsNeverReady"
	// DiesAtBoot terminates the instance when its Node would have joined, with a Terminating notice.
	DiesAtBoot SimFault = "DiesAtBoot"
)

// Annotations that say how a pod behaves on a simulated instance. Each holds a duration, such as 30s.
const (
	// SimStartTimeAnnotation is how long the pod takes from starting to Ready, if that is more than its probes take, or SimNever.
	SimStartTimeAnnotation = Group + "/sim-start-time"
	// SimRunTimeAnnotation is how long after starting the pod succeeds. Unset, never.
	SimRunTimeAnnotation = Group + "/sim-run-time"
	// SimStopTimeAnnotation is how much of its grace period the pod uses, if that is more than its preStop hooks sleep.
	SimStopTimeAnnotation = Group + "/sim-stop-time"
)

// SimNever is the start time of a pod that runs and never turns Ready.
const SimNever = "Never"

// SimDelay is a duration such as 5s, or a range such as 2s-20s from which each instance draws one.
//
// +kubebuilder:validation:Pattern=`^([0-9]+(ms|s|m|h))+(-([0-9]+(ms|s|m|h))+)?$`
type SimDelay string

// SimNodeClass configures instances of the simulated cloud. It also
// applies to NodePools whose NodeClass is of another kind but has its name.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:scope=Cluster,categories=joiner
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Image",type=string,JSONPath=`.spec.image`
// +kubebuilder:printcolumn:name="Fault",type=string,JSONPath=`.spec.fault`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type SimNodeClass struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +optional
	Spec SimNodeClassSpec `json:"spec,omitzero"`
	// +optional
	Status SimNodeClassStatus `json:"status,omitzero"`
}

// SimNodeClassStatus says whether the NodeClass can launch instances.
type SimNodeClassStatus struct {
	// Conditions has Ready.
	Conditions karpv1.Conditions `json:"conditions,omitempty"`
}

// SimNodeClassSpec says how instances boot, and how the cloud answers for them.
type SimNodeClassSpec struct {
	// Image is any name. Machines that booted from another image have drifted.
	Image string `json:"image,omitempty"`
	// Fault makes new instances fail.
	Fault SimFault `json:"fault,omitempty"`
	// BootTime is how long an instance takes to join as a Node. It overrides --sim-boot-time.
	BootTime SimDelay `json:"bootTime,omitempty"`
	// ReadyTime is how long its Node then takes to turn Ready. It overrides --sim-ready-time.
	ReadyTime SimDelay `json:"readyTime,omitempty"`
	// Overhead is how much less a Node has allocatable than the catalog says.
	Overhead corev1.ResourceList `json:"overhead,omitempty"`
	// LateLabels are added to each new Node after it turns Ready. No catalog or NodeClaim shows them.
	LateLabels map[string]string `json:"lateLabels,omitempty"`
	// LabelTime is how long after turning Ready a Node gets its late labels. Unset, no time.
	LabelTime SimDelay `json:"labelTime,omitempty"`
	// SliceTime is how long after turning Ready a Node gets its ResourceSlices. Unset, no time.
	SliceTime SimDelay `json:"sliceTime,omitempty"`
	// DRAOnly names resources, such as nvidia.com/gpu, that new Nodes do not report, as if they ran a DRA driver and no device plugin.
	// +listType=set
	DRAOnly []corev1.ResourceName `json:"draOnly,omitempty"`

	// Shortages are offerings that are out of capacity. Only a launch finds that out.
	// +listType=atomic
	Shortages []SimShortage `json:"shortages,omitempty"`
	// ShiftedZones are zones that the cloud reports as shifted away. Launches there still work.
	// +listType=set
	ShiftedZones []string `json:"shiftedZones,omitempty"`
	// SpotSeed, unless zero, makes a spot launch get one of its second to fifth cheapest types, as EC2 often does. The seed decides which.
	SpotSeed int64 `json:"spotSeed,omitempty"`
	// Throttled makes the cloud refuse to launch, list or terminate instances, as if it were rate limiting.
	Throttled bool `json:"throttled,omitempty"`
	// LosesReplies makes each call that launches or terminates an instance report a failure.
	LosesReplies bool `json:"losesReplies,omitempty"`
	// ListsLate leaves instances out of listings, and fails their look-ups, until they are a minute old.
	ListsLate bool `json:"listsLate,omitempty"`
	// NotReady, if set, is the reason why this NodeClass cannot launch instances.
	NotReady string `json:"notReady,omitempty"`
}

// SimShortage selects offerings. A field left out matches all.
type SimShortage struct {
	// InstanceType is the type that has run out.
	InstanceType string `json:"instanceType,omitempty"`
	// Zone is the zone in which it has run out.
	Zone string `json:"zone,omitempty"`
	// CapacityType is on-demand, spot or reserved.
	CapacityType string `json:"capacityType,omitempty"`
}

// SimInstance is one instance of the simulated cloud. Deleting it terminates the instance without notice.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=joiner
// +kubebuilder:printcolumn:name="Type",type=string,JSONPath=`.spec.instanceType`
// +kubebuilder:printcolumn:name="Capacity",type=string,JSONPath=`.spec.capacityType`
// +kubebuilder:printcolumn:name="Zone",type=string,JSONPath=`.spec.zone`
// +kubebuilder:printcolumn:name="Price",type=number,JSONPath=`.spec.price`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type SimInstance struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec SimInstanceSpec `json:"spec"`
	// +optional
	Status SimInstanceStatus `json:"status,omitzero"`
}

// SimInstanceSpec is the instance, whose Node has the same name. Edit it to make things go wrong.
type SimInstanceSpec struct {
	// ClaimUID is the UID of the NodeClaim that it was launched for.
	ClaimUID types.UID `json:"claimUID,omitempty"`

	// ProviderID, if set, replaces its Node's own. That gives Nodes to the instances of another fake cloud.
	ProviderID string `json:"providerID,omitempty"`
	// NodeClass names the SimNodeClass that applies to it.
	NodeClass string `json:"nodeClass,omitempty"`

	// InstanceType is the type that it was launched as.
	InstanceType string `json:"instanceType"`
	// Zone is where it runs.
	Zone string `json:"zone"`
	// CapacityType is on-demand, spot or reserved.
	CapacityType string `json:"capacityType"`
	// Price is in dollars an hour.
	Price float64 `json:"price,omitempty"`
	// Reservation is the ID of the reservation that it uses.
	Reservation string `json:"reservation,omitempty"`
	// Image is what it booted from.
	Image string `json:"image,omitempty"`

	// JoinAt is when its Node appears. Unset, at once.
	// +optional
	JoinAt metav1.MicroTime `json:"joinAt,omitzero"`
	// ReadyAt is when its Node turns Ready. Unset, at once.
	// +optional
	ReadyAt metav1.MicroTime `json:"readyAt,omitzero"`
	// LabelAt is when its Node gets its late labels. Unset, at once.
	// +optional
	LabelAt metav1.MicroTime `json:"labelAt,omitzero"`
	// SlicesAt is when its Node gets its ResourceSlices. Unset, at once.
	// +optional
	SlicesAt metav1.MicroTime `json:"slicesAt,omitzero"`
	// Fault keeps it from joining, or its Node or pods from being Ready.
	Fault SimFault `json:"fault,omitempty"`
	// Unreachable stops its kubelet: no heartbeat is sent, and no pod starts or stops.
	Unreachable bool `json:"unreachable,omitempty"`
	// Conditions are reported on its Node, in place of the healthy ones of the same types.
	// +listType=map
	// +listMapKey=type
	Conditions []corev1.NodeCondition `json:"conditions,omitempty"`
	// Notice is an interruption that the cloud announces.
	Notice *SimNotice `json:"notice,omitempty"`

	// Labels are those that its Node joins with.
	Labels map[string]string `json:"labels,omitempty"`
	// LateLabels are added to its Node at labelAt.
	LateLabels map[string]string `json:"lateLabels,omitempty"`
	// Taints are those that its Node joins with.
	Taints []corev1.Taint `json:"taints,omitempty"`
	// Capacity is its size, as its Node reports it.
	Capacity corev1.ResourceList `json:"capacity,omitempty"`
	// Allocatable is the part of that which pods can use.
	Allocatable corev1.ResourceList `json:"allocatable,omitempty"`
	// DRAOnly names those of its resources that its Node does not report.
	// +listType=set
	DRAOnly []corev1.ResourceName `json:"draOnly,omitempty"`
	// Devices are published in ResourceSlices at slicesAt.
	// +listType=atomic
	Devices []DeviceGroup `json:"devices,omitempty"`
}

// SimNoticeKind is a kind of interruption that the simulated cloud can announce.
//
// +kubebuilder:validation:Enum=SpotInterruption;Maintenance;Rebalance;Terminating
type SimNoticeKind string

// The kinds of notice. Rebalance is only advice. Terminating says that the instance is already terminating.
const (
	SpotInterruption SimNoticeKind = "SpotInterruption"
	Maintenance      SimNoticeKind = "Maintenance"
	Rebalance        SimNoticeKind = "Rebalance"
	Terminating      SimNoticeKind = "Terminating"
)

// SimNotice is the cloud's warning about an instance.
type SimNotice struct {
	Kind SimNoticeKind `json:"kind"`
	// Deadline is when the cloud terminates the instance. Unset, it never does.
	// +optional
	Deadline metav1.Time `json:"deadline,omitzero"`
}

// SimInstanceStatus is what has happened to the instance.
type SimInstanceStatus struct {
	// Joined is set once its Node was created. A Node that is deleted does not come back.
	Joined bool `json:"joined,omitempty"`
	// Published is set once its ResourceSlices were created. Those that are deleted do not come back.
	Published bool `json:"published,omitempty"`
	// Delivered is the kind of the last notice that the controller took.
	Delivered SimNoticeKind `json:"delivered,omitempty"`
}

// SimNodeClassList is a list of SimNodeClass objects.
//
// +kubebuilder:object:root=true
type SimNodeClassList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []SimNodeClass `json:"items"`
}

// SimInstanceList is a list of SimInstance objects.
//
// +kubebuilder:object:root=true
type SimInstanceList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []SimInstance `json:"items"`
}
