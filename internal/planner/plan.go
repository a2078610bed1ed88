package planner

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/joiner-autoscaler/joiner/internal/planner/billing"
)

// Plan is what to launch and remove. Pools, nodes and classes are indexes into the Snapshot.
type Plan struct {
	// Placement says where the pending pods go.
	Placement
	Unschedulable []Unschedulable
	// Excess, if set, says what the plan left out to keep within MaxLaunches.
	Excess string
	// Moves are best first. None takes a node that another one, or a pending pod, relies on.
	Moves []Move
	// Kept says why each other node that could have been removed stays.
	Kept []Kept
	// Unneeded are the nodes of moves that have a Cost, and whose pods fit on the other nodes with their spread kept. The best come first.
	Unneeded []int
	// Waste is, by node, the dollars an hour that count toward the Cost of a move that removes it. It is nil if no move has a Cost.
	Waste []float64

	// CurrentHourlyCost and HourlyCost are what is paid before and after the plan, commitments included.
	CurrentHourlyCost, HourlyCost float64
	// LowerBound is an hourly cost that no plan can beat that places the same pods.
	LowerBound float64
}

// Placement gives pods their nodes.
type Placement struct {
	Launches []Launch
	Existing []Assignment
}

// Assignment is the pods that a running or booting node gains, nominated ones included.
type Assignment struct {
	Node int
	Pods []PodCount
}

// Launch is an instance to launch.
type Launch struct {
	Pool int
	// InstanceType, Zone and CapacityType are the first choice, whose list price is Price.
	InstanceType, Zone, CapacityType string
	Price                            float64
	// Coverage is the commitments that may pay its Price.
	Coverage billing.Coverage
	// MeanPrice is the mean price of the five cheapest offerings that a spot launch may get, since the cloud
	// picks by capacity first. For other launches it is Price.
	MeanPrice float64
	// Premium is the part of Price that is paid to spread replicas.
	Premium float64
	Pods    []PodCount
	// Requests are those of the pods and the DaemonSets together; Allocatable is the first choice's.
	Requests, Allocatable Resources

	// Labels are the values picked for the pool's custom keys.
	Labels map[string]string
	// Requirements are the pool's, narrowed so that every offering that passes them holds the pods
	// and keeps within the limits. They include the instance types, cheapest first, and the capacity
	// types. In a consolidation, every such offering also keeps the move a saving.
	Requirements Term
	// MinValuesRelaxed says that Requirements ask for fewer values than the pool does.
	MinValuesRelaxed bool
	// ForGrowth says that it has room for pods that the pool's Growth expects.
	ForGrowth bool
}

// InstanceTypes returns the first choice and its fallbacks, cheapest first.
func (l *Launch) InstanceTypes() []string {
	for _, r := range slices.Backward(l.Requirements) {
		if r.Key == corev1.LabelInstanceTypeStable && r.Operator == In {
			return r.Values
		}
	}
	return nil
}

// Label returns a label of the first choice, if the pool, the planner or the provider gives it one.
func (l *Launch) Label(p *Pool, key string) (string, bool) {
	for _, labels := range []map[string]string{l.Labels, p.Labels} {
		if value, present := labels[key]; present {
			return value, true
		}
	}
	t := l.typeIn(p)
	at := slices.IndexFunc(t.Offerings, func(o Offering) bool {
		return o.Zone == l.Zone && o.CapacityType == l.CapacityType && o.Price == l.Price
	})
	return (&poolOffering{Offering: &t.Offerings[at], instanceType: &poolType{InstanceType: t}}).label(key)
}

func (l *Launch) typeIn(p *Pool) *InstanceType {
	return &p.Types[slices.IndexFunc(p.Types, func(t InstanceType) bool { return t.Name == l.InstanceType })]
}

// Unschedulable is pods that got no node.
type Unschedulable struct {
	PodCount
	// Reason says what to change.
	Reason string
}

// MoveReason is why nodes go, in the words of a disruption budget.
type MoveReason string

// The reasons for a move.
const (
	Empty         MoveReason = "Empty"
	Underutilized MoveReason = "Underutilized"
	Drifted       MoveReason = "Drifted"
)

// Move removes nodes together and gives their pods other nodes.
type Move struct {
	Reason MoveReason
	Remove []int
	Placement
	// Saving is how much the move lowers the bill, in dollars an hour. It can be negative only for drift.
	Saving float64
	// Cost is what an Underutilized move costs once, in dollars: its evictions, and the overlap of old and new nodes.
	Cost float64
}

// Kept is a node that stays.
type Kept struct {
	Node  int
	Cause KeptCause
	// Reason is for people to read. Code decides by Cause.
	Reason string
}

// KeptCause is why a node stays that the plan was allowed to remove.
type KeptCause int

// The causes for keeping a node. String says what each means.
const (
	KeptNotEmpty KeptCause = iota + 1
	KeptUnknownPrice
	KeptForPendingPods
	KeptForMovedPods
	KeptForMinimum
	KeptPodsDoNotFit
	KeptBehindOtherMove
	KeptNoSaving
	KeptSmallSaving
	KeptSpotToSpotDisabled
	KeptTooFewSpotTypes
	KeptForMinValues
	KeptForSpread
	KeptForImpairedZone
)

// String returns the cause as a sentence about the node. A Kept's Reason may be more exact.
func (c KeptCause) String() string {
	return [...]string{
		KeptNotEmpty:           "it is not empty",
		KeptUnknownPrice:       "its price is unknown",
		KeptForPendingPods:     "pending pods are planned onto it",
		KeptForMovedPods:       "it takes pods from nodes that go",
		KeptForMinimum:         "its pool's minimum needs it",
		KeptPodsDoNotFit:       "a pod has nowhere else to run",
		KeptBehindOtherMove:    "its pods' topology rules tie it to another move, which goes first",
		KeptNoSaving:           "its pods can run nowhere for less",
		KeptSmallSaving:        "moving its pods would save too little",
		KeptSpotToSpotDisabled: "replacing spot with spot needs the SpotToSpotConsolidation feature gate",
		KeptTooFewSpotTypes:    "replacing spot with spot needs more cheaper instance types",
		KeptForMinValues:       "too few cheaper instance types are left to meet minValues",
		KeptForSpread:          "its pods would put too many replicas of a workload on one node or in one zone",
		KeptForImpairedZone:    "its pods would need a new node in an impaired zone",
	}[c]
}
