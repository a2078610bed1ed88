package report

import (
	"slices"

	"github.com/joiner-autoscaler/joiner/internal/analysis/display"
	"github.com/joiner-autoscaler/joiner/internal/planner"
	"github.com/joiner-autoscaler/joiner/internal/planner/billing"
	"github.com/joiner-autoscaler/joiner/internal/snapshot"
)

// jobNodes returns the list price of the nodes that hold only Jobs, and of those that hold other pods too.
func (f *fleet) jobNodes() (only, shared float64) {
	for _, node := range f.nodes {
		switch node.jobPods {
		case 0:
		case node.pods:
			only += node.instance.Price
		default:
			shared += node.instance.Price
		}
	}
	return only, shared
}

func (n *packedNode) holdsOnlyJobs() bool { return n.jobPods > 0 && n.jobPods == n.pods }

// lastingLedger returns a new ledger without the nodes that hold only Jobs.
func (f *fleet) lastingLedger() *billing.Ledger {
	ledger := f.ledger.Clone()
	for i := range f.nodes {
		if f.nodes[i].holdsOnlyJobs() {
			ledger.Add(f.nodes[i].instance, -1)
		}
	}
	return ledger
}

// withoutJobs returns the fleet at the prices that last for a month. Nodes that hold only Jobs cost nothing. If the Jobs
// cost more than those, the rest is taken from the nodes that they share. Under commitments, jobsHourly must be zero.
func (f *fleet) withoutJobs(jobsHourly float64) *fleet {
	only, shared := f.jobNodes()
	if only+shared == 0 {
		return f
	}
	ledger := f.lastingLedger()
	lasting := &fleet{namespaces: map[string]float64{}, ledger: ledger, bill: ledger.Bill()}
	for _, node := range f.nodes {
		pods := node.content.pods
		if !node.holdsOnlyJobs() {
			node.price = lasting.bill.Amortized(node.instance)
		}
		if part := display.Rounded(jobsHourly - only); node.holdsOnlyJobs() || node.jobPods > 0 && part > 0 {
			node.jobsPrice = node.price
			if node.jobPods < node.pods {
				node.jobsPrice *= min(part/shared, 1)
			}
			node.price -= node.jobsPrice
			pods = slices.DeleteFunc(slices.Clone(pods), func(share planner.PodCount) bool {
				return snapshot.IsJob(node.content.classes[share.Class].Workload.Kind)
			})
		}
		lasting.add(node, node.content.allocatable, node.content.daemons, pods, node.content.classes)
		added := &lasting.nodes[len(lasting.nodes)-1]
		added.pods, added.jobPods, added.cpu, added.memory = node.pods, node.jobPods, node.cpu, node.memory
	}
	return lasting
}
