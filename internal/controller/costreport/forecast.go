package costreport

import (
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/analysis/savings"
	"github.com/joiner-autoscaler/joiner/internal/commitment"
	"github.com/joiner-autoscaler/joiner/internal/disruption"
	"github.com/joiner-autoscaler/joiner/internal/metrics"
	"github.com/joiner-autoscaler/joiner/internal/planner"
	"github.com/joiner-autoscaler/joiner/internal/planner/billing"
	"github.com/joiner-autoscaler/joiner/internal/snapshot"
)

// build returns a snapshot in which only the nodes that nothing holds may go. That of a running cluster
// leaves budgets and hooks to the loop that moves nodes, but what they hold is blocked, and no saving.
func build(objects *snapshot.Objects, options snapshot.Options) *snapshot.Snapshot {
	options.Disrupt, options.KeepBlockedNodes = true, true
	return snapshot.Build(objects, options)
}

// basis is all that a forecast depends on. It holds no heartbeat, resource version or clock, so it stays equal
// for as long as nothing happens that a plan could notice. A pool's growth fades for a few boot times after its launches.
type basis struct {
	input    planner.Snapshot
	blockers [][]disruption.Blocker
}

func basisOf(snap *snapshot.Snapshot) basis {
	b := basis{input: snap.Snapshot, blockers: make([][]disruption.Blocker, len(snap.NodeInfos))}
	// Planning fills the cache, which changes no plan.
	b.input.Cache = nil
	for i := range snap.NodeInfos {
		b.blockers[i] = snap.NodeInfos[i].Blockers
	}
	return b
}

// forecast is the summary of a plan. Money is in dollars an hour.
type forecast struct {
	current, planned, bound, saving float64
	unschedulable, unpriced         int
	launches, removals              map[change]int
	blocked                         map[blockedKey]float64
	decisions                       []entry
	bill                            billing.Bill

	// These are not part of the basis, and are set at each look.
	checked     time.Time
	commitments []commitment.State
}

type change struct{ pool, instanceType, capacityType, reason string }

type blockedKey struct {
	pool  string
	cause disruption.Cause
}

func newForecast(snap *snapshot.Snapshot, now time.Time) forecast {
	plan := planner.Solve(&snap.Snapshot)
	held := savings.Savings(snap, &plan)
	f := forecast{
		current: plan.CurrentHourlyCost, planned: plan.HourlyCost, bound: plan.LowerBound,
		launches: map[change]int{}, removals: map[change]int{}, blocked: map[blockedKey]float64{},
		decisions: decisions(snap, &plan, held, now), bill: snap.Ledger().Bill(),
	}
	launch := func(launches []planner.Launch, reason string) {
		for _, l := range launches {
			f.launches[change{snap.NodePoolOf(l.Pool).Name, l.InstanceType, l.CapacityType, reason}]++
		}
	}
	launch(plan.Launches, "provisioned")
	for _, move := range plan.Moves {
		reason := strings.ToLower(string(snap.ReasonOf(&move)))
		launch(move.Launches, reason)
		f.saving += move.Saving
		for _, i := range move.Remove {
			node := &snap.Nodes[i]
			f.removals[change{node.Pool, node.Labels[corev1.LabelInstanceTypeStable], node.Labels[karpv1.LabelCapacityType], reason}]++
		}
	}
	for _, pods := range plan.Unschedulable {
		f.unschedulable += pods.Count
	}
	for i := range snap.Nodes {
		if snap.Nodes[i].Price == 0 {
			f.unpriced++
		}
	}
	// Zeros keep the series from coming and going.
	for _, pool := range snap.NodePools {
		for _, cause := range savings.Causes() {
			f.blocked[blockedKey{pool.Name, cause}] = 0
		}
	}
	for _, node := range held.Nodes {
		for _, blocker := range node.Blockers {
			f.blocked[blockedKey{node.Pool, blocker.Cause}] += node.Hourly / float64(len(node.Blockers))
		}
	}
	return f
}

// gap is the share of the cost, before any move, that lies above the bound.
func (f *forecast) gap() float64 {
	if cost := f.planned + f.saving; cost > f.bound {
		return 1 - f.bound/cost
	}
	return 0
}

func (f *forecast) collect(out metrics.Sink, series *metrics.Plan) {
	out.Gauge(series.CurrentCost, f.current)
	out.Gauge(series.Cost, f.planned)
	out.Gauge(series.Bound, f.bound)
	out.Gauge(series.Gap, f.gap())
	out.Gauge(series.Saving, f.saving)
	out.Gauge(series.Unschedulable, float64(f.unschedulable))
	out.Gauge(series.UnpricedNodes, float64(f.unpriced))
	out.Gauge(series.Checked, float64(f.checked.Unix()))
	for b, dollars := range f.blocked {
		out.Gauge(series.BlockedSavings, dollars, b.pool, string(b.cause))
	}
	for c, nodes := range f.launches {
		out.Gauge(series.Launches, float64(nodes), c.pool, c.instanceType, c.capacityType, c.reason)
	}
	for c, nodes := range f.removals {
		out.Gauge(series.Removals, float64(nodes), c.pool, c.instanceType, c.capacityType, c.reason)
	}
}
