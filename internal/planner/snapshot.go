package planner

import (
	"cmp"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/joiner-autoscaler/joiner/internal/planner/billing"
)

// Snapshot is everything that a plan depends on. The planner changes only its Cache.
// Ties are broken by position, so equal clusters must be listed in equal order.
// Label keys are the stable ones: aliases are already resolved.
type Snapshot struct {
	Pools   []Pool
	Nodes   []Node
	Classes []Class
	// Daemons are the indexes of the classes that run once on every new node that they select and tolerate.
	Daemons []int
	// Commitments are owed whether they are used or not, and apply in this order.
	Commitments []billing.Commitment
	// ImpairedZones get a launch only where no other zone will do, and none for a consolidation.
	ImpairedZones []string

	// RelaxMinValues lowers a pool's minValues to what is possible, instead of passing over the pool.
	RelaxMinValues bool
	// SpotToSpot lets consolidation replace spot nodes with cheaper spot nodes.
	SpotToSpot bool
	// IgnoreRisk makes no attempt to spread replicas or to diversify spot. The difference in cost is what those cost.
	IgnoreRisk bool
	// Cache, if set, makes later plans for the same Types quicker.
	Cache *Cache
}

// Pool is a NodePool, or a TeamPool with all that it inherits.
type Pool struct {
	// Name is NAMESPACE/NAME for a TeamPool.
	Name   string
	Weight int
	// Team is set for a TeamPool.
	Team *Team
	// Closed, if set, is why the pool launches nothing for pods, as a predicate: "is not Ready: ...".
	Closed string
	// CannotLaunch says that a closed pool cannot launch for its minimum either.
	CannotLaunch bool
	// Labels are on every node, the pool's name and its NodeClass included. They win over a type's.
	Labels map[string]string
	// Requirements bound what may launch.
	Requirements Term
	// CustomKeys are the keys in Requirements that no provider sets, so that the planner picks their values.
	CustomKeys []string
	Taints     []corev1.Taint
	// Headroom is what is left of each limit, and may be negative. Resources not listed are unlimited.
	Headroom Resources
	// Minimum is the least capacity that the pool keeps, whatever the demand; ResourceNodes counts nodes.
	// The planner launches up to it, unless the pool has CannotLaunch, and never consolidates below it.
	Minimum Resources
	// Types are all that the provider offers this pool; the planner applies Requirements.
	// Pools that see the same types should share one slice, which is then indexed once.
	Types []InstanceType

	// MaxPremium is the share of the pool's cost that spreading replicas may add, and
	// MaxSpotPremium the share of its spot cost that diversifying may add.
	MaxPremium, MaxSpotPremium float64
	// MinSavings is the share of the removed nodes' price that a consolidation must save.
	MinSavings float64
	// Balanced also weighs the saving against the disruption, each as a share of the pool's whole.
	Balanced bool
	// EvictionCost prices an eviction, as a time at the pod's own price. At zero, a move costs nothing.
	EvictionCost time.Duration
	// BootTime is how long a new node takes. Growth is the price of the capacity that further pods are expected to need soon.
	BootTime time.Duration
	Growth   float64
}

// InstanceType is one size and kind of instance.
type InstanceType struct {
	Name                  string
	Labels                map[string]string
	Capacity, Allocatable Resources
	// Offerings are those that can be launched now.
	Offerings []Offering
	// Unavailable are those that only a shortage rules out. Nothing is launched on them, but reasons name them.
	Unavailable []Offering
	Traits
}

// Traits are what makes an instance type a worse choice than its size and price suggest.
type Traits struct {
	// Metal, Accelerated and PreviousGeneration types are launched only if they are asked for, or no other can run a pod.
	Metal, Accelerated, PreviousGeneration bool
	// BaselineCPU is the millicores that a burstable type can sustain. It is zero for other types.
	BaselineCPU int64
	// Generation is higher for newer types, and zero if it is unknown.
	Generation int
}

// Offering is one way to launch an instance type.
type Offering struct {
	Zone, CapacityType string
	// Price is the list price, which the commitments in Coverage may pay.
	Price    float64
	Coverage billing.Coverage
	// Labels are those beside the zone, the capacity type and the type's own.
	Labels map[string]string
	// Reservation, if set, names a capacity reservation of which Available instances are left, for all pools together.
	Reservation string
	Available   int
	// Shortage says why an Unavailable offering is so, as a clause: "the cloud is out of capacity".
	Shortage string
}

// Node is a node that runs or boots, whoever manages it.
type Node struct {
	Name string
	// Pool is the name of its NodePool, and TeamPool that of its team's Pool. Either may be empty.
	Pool, TeamPool string
	Labels         map[string]string
	// Taints are those that will stay: not the startup and transient ones of a booting node, nor a hold.
	Taints                []corev1.Taint
	Capacity, Allocatable Resources
	// Price is zero where it is unknown. Premium is the part of it that was paid to spread replicas.
	Price, Premium float64
	// Coverage is the commitments that may pay its Price.
	Coverage billing.Coverage

	// Pods are those that run here and stay, and DaemonSet pods that have yet to arrive.
	Pods []PodCount
	// Nominated are pending pods that an earlier plan gave this node. They keep their place if it still suits them.
	Nominated []PodCount

	// Closed nodes take no more pods.
	Closed bool
	// Leaving nodes are on their way out. They are closed, and count toward no cost, minimum or spread.
	Leaving bool
	// NoMoveTarget nodes take pending pods, but none that a move displaces.
	NoMoveTarget bool
	// Empty says that it costs nothing to move the node's pods, if it has any.
	Empty bool
	// Disruption says whether a plan may remove the node.
	Disruption DisruptionMode
	// DisruptionCost weighs moving the node's pods: more, and more important, pods weigh more.
	DisruptionCost float64
	// Weighted has an entry for each of its Pods whose eviction costs more or less than the pool's EvictionCost.
	Weighted []PodWeight
}

// PodWeight is what evicting one pod of a class costs, as a multiple of the usual.
type PodWeight struct {
	Class  int
	Weight float64
}

// mayMovePods reports whether a plan may give the node's pods another node.
func (n *Node) mayMovePods() bool {
	return n.Disruption >= IfCheaper || n.Disruption == IfEmpty && n.Empty
}

// DisruptionMode says when a node may go.
type DisruptionMode int

const (
	// Keep leaves the node alone.
	Keep DisruptionMode = iota
	// IfEmpty removes the node only if it is Empty and holds no placeholder. Any pods on it must be able to
	// run elsewhere for less, or they would get a new node that is Empty in its turn.
	IfEmpty
	// IfCheaper also removes it as Underutilized, if its pods can run elsewhere for less.
	IfCheaper
	// Replace removes it, at any price, if its pods can run elsewhere.
	Replace
)

// PodCount is a number of pods of one class.
type PodCount struct {
	// Class is an index into Snapshot.Classes.
	Class int
	Count int
}

// Workload names the object that a class's pods belong to.
type Workload struct {
	Kind, Namespace, Name string
}

// String returns the name as every message gives it: "Deployment shop/web".
func (w Workload) String() string { return w.Kind + " " + w.Namespace + "/" + w.Name }

// Class is a set of pods that the scheduler cannot tell apart.
type Class struct {
	Workload Workload
	// Pending is how many pods need a node, nominated ones included.
	Pending int
	// Refused, if set, is why these pods can be given no other node, whatever there is.
	Refused string
	// NodeBound pods go away with their node and need no other: DaemonSet and mirror pods, for example.
	NodeBound bool
	// Placeholder pods only keep room free. A move may displace them even while they are pending.
	Placeholder bool
	// Terminating pods still hold resources and count for anti-affinity, but count toward no spread.
	Terminating bool
	// Replica pods are spread over nodes and zones, together with the other replicas of their workload.
	Replica bool
	// HasBudget says that a PodDisruptionBudget selects the pods.
	HasBudget bool

	Labels   map[string]string
	Priority int32
	// Requests include one pod slot, and a VolumeResource for the volumes that are each pod's own.
	Requests Resources
	// SharedVolumes take one attachment slot on a node, however many pods use them.
	SharedVolumes []SharedVolume
	HostPorts     []HostPort
	Tolerations   []corev1.Toleration
	// Selector is the node selector and the required node affinity. It also bounds spread domains.
	Selector Selector
	// Volumes is where the pods' volumes can be had. It does not bound spread domains.
	Volumes Selector
	// Needs is the same for what else their node must have, such as the devices that they claim.
	Needs Selector
	// Topology holds the required rules among pods.
	Topology Topology
	// Preferences are tried in order, each on top of the required rules. Pods that none suits get just those rules.
	Preferences []Preference
}

// Preference is a set of preferences that are all treated as rules.
type Preference struct {
	Selector Selector
	Topology Topology
	// AvoidSoftTaints keeps off nodes with a PreferNoSchedule taint that is not tolerated.
	AvoidSoftTaints bool
}

// SharedVolume is a volume that several pods may use.
type SharedVolume struct {
	Driver, ID string
}

// HostPort is a port held on the node.
type HostPort struct {
	// IP is empty for every address.
	IP       string
	Protocol corev1.Protocol
	Port     int32
}

// Topology is the rules that place pods relative to other pods.
type Topology struct {
	// Affinity: each term's domain must hold a selected pod. For required terms kube-scheduler counts
	// only pods that all of them select, so there each term carries the selector that they have together.
	Affinity     []PodTerm
	AntiAffinity []PodTerm
	Spread       []Spread
}

// PodTerm is a set of pods, counted by the value that their nodes have for a label.
type PodTerm struct {
	Key  string
	Pods PodSelector
}

// PodSelector selects pods. With no namespaces and without AllNamespaces, it selects none.
type PodSelector struct {
	// Namespaces is sorted.
	Namespaces    []string
	AllNamespaces bool
	// Labels already has what matchLabelKeys and mismatchLabelKeys add.
	Labels Term
	// Text, if set, stands for labels that no user wrote.
	Text string
}

// String returns the selector as a phrase: "a pod with app=web in namespace shop".
func (s PodSelector) String() string {
	if s.Text != "" {
		return s.Text
	}
	text := "a pod"
	if len(s.Labels) > 0 {
		text += " with " + s.Labels.String()
	}
	if s.AllNamespaces {
		return text
	}
	return text + " in namespace " + cmp.Or(strings.Join(s.Namespaces, " or "), "(none)")
}

// Spread is a topology spread constraint.
type Spread struct {
	PodTerm
	MaxSkew, MinDomains int
	// IgnoreSelector counts nodes that the class does not select (nodeAffinityPolicy: Ignore).
	IgnoreSelector bool
	// HonorTaints leaves out nodes that the class does not tolerate (nodeTaintsPolicy: Honor).
	HonorTaints bool
	// IsDefault says that it is kube-scheduler's, and not in the pod. Plans do not depend on it.
	IsDefault bool
}
