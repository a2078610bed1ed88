package report

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/joiner-autoscaler/joiner/internal/planner"
	"github.com/joiner-autoscaler/joiner/internal/planner/billing"
	"github.com/joiner-autoscaler/joiner/internal/snapshot"
)

// nodeAction is what a plan does with a node.
type nodeAction string

const (
	stays    nodeAction = "stays"
	goes     nodeAction = "goes"
	launched nodeAction = "new"
)

// fleet is the nodes of a cluster at one time, and who their price is for. The
// bill's total is all in namespaces, daemons, idle and its own Unused.
type fleet struct {
	nodes         []packedNode
	namespaces    map[string]float64
	daemons, idle float64
	ledger        *billing.Ledger
	bill          billing.Bill
}

type packedNode struct {
	name, pool, instanceType, zone, capacityType string
	action                                       nodeAction
	// instance has the list price. price is amortized, and is set once the node is in a fleet.
	instance         billing.Instance
	price, meanPrice float64
	coveredBy        string
	pods             int
	// cpu and memory are the requested shares of its allocatable, and used is that of its price.
	cpu, memory, used float64

	// jobPods are among pods. jobsPrice is what withoutJobs has taken from price.
	jobPods   int
	jobsPrice float64
	content   nodeContent
}

// nodeContent is what a node was charged for.
type nodeContent struct {
	allocatable, daemons planner.Resources
	pods                 []planner.PodCount
	classes              []planner.Class
}

// placedNode is a running or planned node with its pods.
type placedNode struct {
	packedNode
	// milliCPU is its capacity.
	milliCPU    int64
	allocatable planner.Resources
	shares      []planner.PodCount
	// requests are set for a launch, and include those of its DaemonSets.
	requests planner.Resources
}

// runningNodes returns the nodes before any plan.
func runningNodes(from *snapshot.Snapshot) (nodes []placedNode) {
	for i := range from.Nodes {
		if node := &from.Nodes[i]; !node.Leaving || from.NodeInfos[i].Surplus {
			nodes = append(nodes, describe(node, node.Pods))
		}
	}
	return nodes
}

// plannedNodes returns the nodes after the plan. The launches are the report's, which names them.
func plannedNodes(from *snapshot.Snapshot, plan *planner.Plan, launches []Launch) (nodes []placedNode) {
	placements, gone, gains := []planner.Placement{plan.Placement}, map[int]bool{}, map[int][]planner.PodCount{}
	for _, move := range plan.Moves {
		placements = append(placements, move.Placement)
		for _, node := range move.Remove {
			gone[node] = true
		}
	}
	for _, placement := range placements {
		for _, assignment := range placement.Existing {
			gains[assignment.Node] = append(gains[assignment.Node], assignment.Pods...)
		}
		for _, launch := range placement.Launches {
			named := launches[len(nodes)]
			nodes = append(nodes, placedNode{
				packedNode: packedNode{
					name: named.Name, pool: cmp.Or(named.TeamPool, named.NodePool), instanceType: named.InstanceType, zone: named.Zone,
					capacityType: named.CapacityType, action: launched, instance: launch.Instance(), meanPrice: named.MeanPrice,
					coveredBy: named.coveredBy(),
				},
				milliCPU:    milliCPUOf(from.Pools[launch.Pool].Types, launch.InstanceType),
				allocatable: launch.Allocatable, shares: launch.Pods, requests: launch.Requests,
			})
		}
	}
	for i := range from.Nodes {
		if node := &from.Nodes[i]; !node.Leaving && !gone[i] {
			nodes = append(nodes, describe(node, slices.Concat(node.Pods, gains[i])))
		}
	}
	return nodes
}

// milliCPUOf returns the capacity of one of a snapshot's types, which are sorted by name.
func milliCPUOf(types []planner.InstanceType, name string) int64 {
	at, found := slices.BinarySearchFunc(types, name, func(t planner.InstanceType, name string) int { return cmp.Compare(t.Name, name) })
	if !found {
		return 0
	}
	return types[at].Capacity.Get(corev1.ResourceCPU)
}

func describe(node *planner.Node, pods []planner.PodCount) placedNode {
	return placedNode{
		packedNode: packedNode{
			name: node.Name, pool: cmp.Or(node.TeamPool, node.Pool), instanceType: node.Labels[corev1.LabelInstanceTypeStable],
			zone: node.Labels[corev1.LabelTopologyZone], capacityType: snapshot.CapacityType(node.Labels), action: stays, instance: node.Instance(),
		},
		milliCPU: node.Capacity.Get(corev1.ResourceCPU), allocatable: node.Allocatable, shares: pods,
	}
}

// fleetOf bills the nodes under the snapshot's commitments, and charges them to their pods. The nodes with the given names are to go.
func fleetOf(nodes []placedNode, from *snapshot.Snapshot, going map[string]bool) *fleet {
	ledger, classes := billing.NewLedger(from.Commitments), from.Classes
	for i := range nodes {
		ledger.Add(nodes[i].instance, 1)
	}
	f := &fleet{namespaces: map[string]float64{}, bill: ledger.Bill(), ledger: ledger}
	for _, node := range nodes {
		node.price = f.bill.Amortized(node.instance)
		daemons := node.requests
		if node.action == launched {
			for _, share := range node.shares {
				daemons = daemons.Plus(classes[share.Class].Requests, -share.Count)
			}
		}
		if going[node.name] {
			node.action = goes
		}
		f.add(node.packedNode, node.allocatable, daemons, node.shares, classes)
	}
	return f
}

// add charges a node to its pods. daemons are requests beside theirs.
func (f *fleet) add(node packedNode, allocatable, daemons planner.Resources, pods []planner.PodCount, classes []planner.Class) {
	node.content = nodeContent{allocatable, daemons, pods, classes}
	requests := daemons
	for _, share := range pods {
		requests = requests.Plus(classes[share.Class].Requests, share.Count)
	}
	rates := ratesOf(allocatable, requests)
	for _, share := range pods {
		if class := &classes[share.Class]; class.NodeBound {
			daemons = daemons.Plus(class.Requests, share.Count)
		} else {
			f.namespaces[class.Workload.Namespace] += node.price * rates.of(class.Requests) * float64(share.Count)
			node.pods += share.Count
			if snapshot.IsJob(class.Workload.Kind) {
				node.jobPods += share.Count
			}
		}
	}
	node.cpu, node.memory = shareOf(requests, allocatable, corev1.ResourceCPU), shareOf(requests, allocatable, corev1.ResourceMemory)
	node.used = min(rates.of(requests), 1)
	f.daemons += node.price * rates.of(daemons)
	f.idle += node.price * (1 - node.used)
	f.nodes = append(f.nodes, node)
}

func shareOf(requests, allocatable planner.Resources, name corev1.ResourceName) float64 {
	return float64(requests.Get(name)) / float64(max(allocatable.Get(name), 1))
}

// cost is an hourly price, of which a part is idle.
type cost struct {
	total, idle float64
	nodes       int
}

func (c cost) plus(node packedNode) cost {
	return cost{c.total + node.price, c.idle + node.price*(1-node.used), c.nodes + 1}
}

// cost returns what is paid. Unused commitments are in its total, but are not idle capacity.
func (f *fleet) cost() (all cost) {
	for _, node := range f.nodes {
		all = all.plus(node)
	}
	all.total += f.bill.Unused
	return all
}

func (f *fleet) byPool() map[string]cost {
	pools := map[string]cost{}
	for _, node := range f.nodes {
		pools[node.pool] = pools[node.pool].plus(node)
	}
	return pools
}
