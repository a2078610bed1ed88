// Package report formats a plan for people and for programs.
package report

import (
	"cmp"
	"io"
	"maps"
	"math"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"

	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/analysis/covered"
	"github.com/joiner-autoscaler/joiner/internal/analysis/display"
	"github.com/joiner-autoscaler/joiner/internal/analysis/inferpools"
	"github.com/joiner-autoscaler/joiner/internal/analysis/risk"
	"github.com/joiner-autoscaler/joiner/internal/planner"
	"github.com/joiner-autoscaler/joiner/internal/planner/billing"
	"github.com/joiner-autoscaler/joiner/internal/snapshot"
)

// Report is a plan with names instead of indexes. Its JSON is a public format, in which no array is null.
// Prices are in dollars an hour. A node's price is its list price, while costs and savings are of the bill, commitments included.
type Report struct {
	// Nodes are the launches: first those for pending pods, then the replacements.
	Nodes []Launch `json:"nodes"`
	// Existing are the running nodes that gain pods.
	Existing      []Gain     `json:"existing"`
	Remove        []Removal  `json:"remove"`
	Kept          []Kept     `json:"kept"`
	Unschedulable []Unplaced `json:"unschedulable"`
	// Blocked divides BlockedSaving among what blocks it, largest first. AddBlocked sets both.
	Blocked       []Blocked `json:"blocked"`
	BlockedSaving float64   `json:"blockedSaving"`
	// Risks are the workloads that depend on one node or zone after the plan. Page.AddRisk sets them, and Resilience.
	Risks      []risk.Workload `json:"risks"`
	Resilience *Resilience     `json:"resilience,omitempty"`
	// MeanHourlyCost is HourlyCost with each spot launch at its MeanPrice.
	MeanHourlyCost float64 `json:"meanHourlyCost"`

	HourlyCost        float64 `json:"hourlyCost"`
	CurrentHourlyCost float64 `json:"currentHourlyCost"`
	LowerBound        float64 `json:"lowerBound"`
	SolveSeconds      float64 `json:"solveSeconds"`
	Totals
	// Bill is nil unless a commitment is owed.
	Bill *Bills `json:"bill,omitempty"`
	// Prices says where the prices come from.
	Prices string `json:"prices"`
	// AssumedPools stand in for NodePools that the input lacks.
	AssumedPools []inferpools.Pool `json:"assumedPools"`
	// Notes say what else the figures are based on, or leave out.
	Notes  []string `json:"notes"`
	Change *Change  `json:"change,omitempty"`
}

// Launch is a new node.
type Launch struct {
	// Name is only for use within the report.
	Name     string `json:"name"`
	NodePool string `json:"nodePool"`
	// TeamPool is NAMESPACE/NAME on a team's node, whose NodePool is then that pool's parent.
	TeamPool     string  `json:"teamPool,omitempty"`
	InstanceType string  `json:"instanceType"`
	Zone         string  `json:"zone"`
	CapacityType string  `json:"capacityType"`
	Price        float64 `json:"price"`
	// MeanPrice is set for spot: the mean of the five cheapest offerings that the launch may get.
	MeanPrice float64 `json:"meanPrice,omitempty"`
	// Covered is nil unless a commitment may pay for it.
	Covered *covered.Part `json:"covered,omitempty"`
	// Labels are the values picked for the pool's custom keys.
	Labels map[string]string `json:"labels,omitempty"`
	// Move numbers, from 1, the move that the node is a replacement in.
	Move int    `json:"move,omitempty"`
	Pods []Pods `json:"pods"`
	// ForGrowth says that it is larger than its pods need, since its pool is growing.
	ForGrowth bool `json:"forGrowth,omitempty"`
	// CPUShare and MemoryShare are how much of its allocatable is requested, DaemonSets included.
	CPUShare    float64 `json:"cpuShare"`
	MemoryShare float64 `json:"memoryShare"`
}

// Pods is a number of pods of one workload.
type Pods struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Count     int    `json:"count"`
}

func (p Pods) workload() string {
	return planner.Workload{Kind: p.Kind, Namespace: p.Namespace, Name: p.Name}.String()
}

// Gain is what a running node takes on.
type Gain struct {
	Name string `json:"name"`
	Pods []Pods `json:"pods"`
}

// Removal is a node that goes.
type Removal struct {
	Name         string  `json:"name"`
	Reason       string  `json:"reason"`
	NodePool     string  `json:"nodePool"`
	InstanceType string  `json:"instanceType"`
	Price        float64 `json:"price"`
	// Move numbers, from 1, the nodes that go together.
	Move int `json:"move"`
	// Saving is this node's part, by price, of what its move saves.
	Saving float64 `json:"saving"`
	// MoveCost is what its whole move costs once, in dollars.
	MoveCost float64 `json:"moveCost"`
	// DueSeconds is the time from now until its move has paid for itself. AddDue sets it.
	DueSeconds int `json:"dueSeconds"`
}

// Kept is a pool's node that stays.
type Kept struct {
	Name   string `json:"name"`
	Reason string `json:"reason"`
}

// Unplaced is pods that get no node.
type Unplaced struct {
	Pods
	Reason string `json:"reason"`
}

// New reports a plan that was made from the snapshot in the given time.
func New(from *snapshot.Snapshot, plan *planner.Plan, solveTime time.Duration, prices string) *Report {
	b := builder{from: from, launched: map[string]int{}, gains: map[int][]planner.PodCount{}, Report: Report{
		Nodes: []Launch{}, Existing: []Gain{}, Remove: []Removal{}, Kept: []Kept{}, Unschedulable: []Unplaced{}, Blocked: []Blocked{},
		HourlyCost: display.Rounded(plan.HourlyCost), CurrentHourlyCost: display.Rounded(plan.CurrentHourlyCost),
		LowerBound: display.Rounded(plan.LowerBound), MeanHourlyCost: display.Rounded(plan.HourlyCost), Risks: []risk.Workload{},
		SolveSeconds: solveTime.Seconds(), Prices: prices, AssumedPools: []inferpools.Pool{}, Notes: []string{},
	}}
	b.current, b.covered = from.Ledger(), covered.Launches(&from.Snapshot, plan)
	b.addPlacement(plan.Placement, 0)
	for i, move := range plan.Moves {
		b.addPlacement(move.Placement, i+1)
		b.addRemovals(move, i+1)
	}
	b.addSurplus(len(plan.Moves) + 1)
	for _, node := range slices.Sorted(maps.Keys(b.gains)) {
		b.Existing = append(b.Existing, Gain{Name: from.Nodes[node].Name, Pods: b.byWorkload(b.gains[node])})
	}
	b.addKept(plan.Kept)
	b.addUnplaced(plan.Unschedulable)
	b.noteUncounted()
	b.noteGrowth()
	for _, zone := range from.ImpairedZones {
		b.Notes = append(b.Notes, from.Impaired.Describe(zone))
	}
	b.addBill(plan)
	b.addTotals(plan)
	return &b.Report
}

// WriteJSON writes the report as one JSON value.
func (r *Report) WriteJSON(out io.Writer) error { return display.WriteJSON(out, r) }

type builder struct {
	Report
	from *snapshot.Snapshot
	// launched counts the launches of each pool, and gains holds the new pods of each node.
	launched map[string]int
	gains    map[int][]planner.PodCount
	// current has the nodes that count toward CurrentHourlyCost.
	current *billing.Ledger
	covered map[*planner.Launch]*covered.Part
}

func (b *builder) addPlacement(placement planner.Placement, move int) {
	for i, launch := range placement.Launches {
		pool, teamPool := b.from.NodePoolOf(launch.Pool).Name, ""
		if b.from.TeamOf(launch.Pool) != nil {
			teamPool = b.from.Pools[launch.Pool].Name
		}
		b.launched[pool]++
		share := func(name corev1.ResourceName) float64 {
			return math.Round(1000*shareOf(launch.Requests, launch.Allocatable, name)) / 1000
		}
		b.Nodes = append(b.Nodes, Launch{
			Name: pool + "-new-" + strconv.Itoa(b.launched[pool]), NodePool: pool, TeamPool: teamPool,
			InstanceType: launch.InstanceType, Zone: launch.Zone, CapacityType: launch.CapacityType, Price: display.Rounded(launch.Price),
			Labels: launch.Labels, Move: move, Pods: b.byWorkload(launch.Pods), ForGrowth: launch.ForGrowth,
			CPUShare: share(corev1.ResourceCPU), MemoryShare: share(corev1.ResourceMemory), Covered: b.covered[&placement.Launches[i]],
		})
		if launch.CapacityType == karpv1.CapacityTypeSpot && launch.MeanPrice > 0 {
			b.Nodes[len(b.Nodes)-1].MeanPrice = display.Rounded(launch.MeanPrice)
			b.MeanHourlyCost = display.Rounded(b.MeanHourlyCost + launch.MeanPrice - launch.Price)
		}
	}
	for _, assignment := range placement.Existing {
		b.gains[assignment.Node] = append(b.gains[assignment.Node], assignment.Pods...)
	}
}

func (b *builder) addRemovals(move planner.Move, number int) {
	var price float64
	for _, index := range move.Remove {
		price += b.from.Nodes[index].Price
	}
	for _, index := range move.Remove {
		node := &b.from.Nodes[index]
		part := 1 / float64(len(move.Remove))
		if price > 0 {
			part = node.Price / price
		}
		reason := string(b.from.ReasonOf(&move))
		if info := b.from.NodeInfos[index]; info.Surplus {
			reason = info.SurplusReason()
		}
		b.Remove = append(b.Remove, Removal{
			Name: node.Name, Reason: reason, NodePool: node.Pool, InstanceType: node.Labels[corev1.LabelInstanceTypeStable],
			Price: display.Rounded(node.Price), Move: number, Saving: display.Rounded(move.Saving * part), MoveCost: display.Rounded(move.Cost),
		})
	}
}

// addSurplus lists the nodes that static pools scale away or that have lost their TeamPool, which the plan treats as already removed.
func (b *builder) addSurplus(number int) {
	var move planner.Move
	without := b.current.Total()
	for i, info := range b.from.NodeInfos {
		if info.Surplus {
			move.Remove = append(move.Remove, i)
			b.current.Add(b.from.Nodes[i].Instance(), 1)
		}
	}
	move.Saving = b.current.Total() - without
	b.addRemovals(move, number)
	b.CurrentHourlyCost = display.Rounded(b.CurrentHourlyCost + move.Saving)
}

func (b *builder) addKept(kept []planner.Kept) {
	reasons := make(map[int]string, len(kept))
	for _, k := range kept {
		reasons[k.Node] = k.Reason
	}
	for i, info := range b.from.NodeInfos {
		if reason := cmp.Or(info.Blocked, reasons[i]); reason != "" && b.from.Nodes[i].Pool != "" && !info.Surplus {
			b.Kept = append(b.Kept, Kept{Name: b.from.Nodes[i].Name, Reason: reason})
		}
	}
}

func (b *builder) addUnplaced(unschedulable []planner.Unschedulable) {
	byReason := map[string][]planner.PodCount{}
	for _, pods := range unschedulable {
		byReason[pods.Reason] = append(byReason[pods.Reason], pods.PodCount)
	}
	for reason, shares := range byReason {
		for _, pods := range b.byWorkload(shares) {
			b.Unschedulable = append(b.Unschedulable, Unplaced{Pods: pods, Reason: reason})
		}
	}
	slices.SortFunc(b.Unschedulable, func(x, y Unplaced) int {
		return cmp.Or(compareWorkloads(x.Pods, y.Pods), cmp.Compare(x.Reason, y.Reason))
	})
}

// noteUncounted names the nodes that are paid for, but are in neither cost.
func (b *builder) noteUncounted() {
	var unpriced, leaving []string
	var instances []billing.Instance
	for i := range b.from.Nodes {
		node := &b.from.Nodes[i]
		switch {
		case b.from.NodeInfos[i].Surplus:
		case node.Leaving:
			leaving, instances = append(leaving, node.Name), append(instances, node.Instance())
		case node.Price == 0:
			unpriced = append(unpriced, node.Name)
		}
	}
	b.Unpriced = len(unpriced)
	if len(unpriced) > 0 {
		b.Notes = append(b.Notes, "the costs leave out "+display.Count(len(unpriced), "node")+" of unknown price: "+someOf(unpriced))
	}
	if len(leaving) > 0 {
		b.Notes = append(b.Notes, "the costs leave out $"+display.Price(display.Rounded(b.current.Increase(instances, nil)))+" an hour for "+
			display.Count(len(leaving), "node")+" already leaving: "+someOf(leaving))
	}
}

// noteGrowth names the launches whose price is partly for pods that do not exist yet.
func (b *builder) noteGrowth() {
	var larger []string
	for _, node := range b.Nodes {
		if node.ForGrowth {
			larger = append(larger, node.Name)
		}
	}
	if len(larger) > 0 {
		b.Notes = append(b.Notes, "the cost includes room for more pods on "+display.Count(len(larger), "new node")+
			", since recent launches show that demand is growing: "+someOf(larger))
	}
}

// byWorkload adds up the classes of each workload, in order of name.
func (b *builder) byWorkload(shares []planner.PodCount) []Pods {
	all := make([]Pods, len(shares))
	for i, share := range shares {
		workload := b.from.Classes[share.Class].Workload
		all[i] = Pods{Kind: workload.Kind, Namespace: workload.Namespace, Name: workload.Name, Count: share.Count}
	}
	slices.SortFunc(all, compareWorkloads)
	summed := all[:0]
	for _, pods := range all {
		if last := len(summed) - 1; last >= 0 && compareWorkloads(summed[last], pods) == 0 {
			summed[last].Count += pods.Count
		} else {
			summed = append(summed, pods)
		}
	}
	return summed
}

func compareWorkloads(x, y Pods) int {
	return cmp.Or(cmp.Compare(x.Namespace, y.Namespace), cmp.Compare(x.Name, y.Name), cmp.Compare(x.Kind, y.Kind))
}
