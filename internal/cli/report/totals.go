package report

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/joiner-autoscaler/joiner/internal/analysis/display"
	"github.com/joiner-autoscaler/joiner/internal/planner"
	"github.com/joiner-autoscaler/joiner/internal/snapshot"
)

// Totals says what the costs of a Report cover.
type Totals struct {
	// Partial says that the costs leave out the pods of some workloads or nodes of unknown price, which the Report's notes name.
	Partial bool `json:"partial"`
	// JobsHourlyCost is the part of the hourly cost that ends with the Jobs. No monthly figure includes it.
	JobsHourlyCost float64 `json:"jobsHourlyCost"`

	// Unpriced counts those nodes.
	Unpriced int `json:"-"`
	// Unplanned are the notes on those workloads.
	Unplanned []string `json:"-"`
	// LastingBound is the lower bound without the Jobs.
	LastingBound float64 `json:"-"`
}

// addTotals notes the workloads that were not planned, and what the Jobs cost. It plans again if any Job's pods are pending.
func (b *builder) addTotals(plan *planner.Plan) {
	b.Partial, b.Unplanned, b.LastingBound = len(b.from.Unplanned)+b.Unpriced > 0, b.from.Unplanned, b.LowerBound
	b.Notes = append(b.Notes, b.Unplanned...)

	names := map[string]bool{}
	for i := range b.from.Classes {
		if workload := b.from.Classes[i].Workload; snapshot.IsJob(workload.Kind) {
			names[workload.String()] = true
		}
	}
	if len(names) == 0 {
		return
	}
	with := fleetOf(plannedNodes(b.from, plan, b.Nodes), b.from, nil)
	lasting, bound := planWithoutPendingJobs(b.from)
	if lasting == nil {
		lasting, bound = with, plan.LowerBound
	}
	// Nodes that hold only Jobs end with them. Of the others, a Job costs what the plan would save without it.
	b.JobsHourlyCost = display.Rounded(max(plan.HourlyCost-lasting.lastingLedger().Total(), with.bill.Total-with.lastingLedger().Total()))
	running, _ := lasting.jobNodes()
	b.LastingBound = min(max(bound-running, with.bill.Spend), b.lastingHourlyCost())
	if b.JobsHourlyCost > 0 {
		b.Notes = append(b.Notes, fmt.Sprintf("the monthly cost leaves out Jobs, which cost $%s an hour while they run: %s",
			display.Price(b.JobsHourlyCost), someOf(slices.Sorted(maps.Keys(names)))))
	}
}

// planWithoutPendingJobs returns that plan's nodes and its lower bound. The fleet is nil if no Job's pods are pending.
func planWithoutPendingJobs(from *snapshot.Snapshot) (*fleet, float64) {
	without, pending := *from, false
	without.Classes = slices.Clone(without.Classes)
	for i := range without.Classes {
		if class := &without.Classes[i]; snapshot.IsJob(class.Workload.Kind) {
			pending, class.Pending = pending || class.Pending > 0, 0
		}
	}
	if !pending {
		return nil, 0
	}
	plan := planner.Solve(&without.Snapshot)
	named := builder{from: &without, launched: map[string]int{}, gains: map[int][]planner.PodCount{}}
	named.addPlacement(plan.Placement, 0)
	for i := range plan.Moves {
		named.addPlacement(plan.Moves[i].Placement, i+1)
	}
	return fleetOf(plannedNodes(&without, &plan, named.Nodes), &without, nil), plan.LowerBound
}

func (r *Report) lastingHourlyCost() float64 {
	return max(display.Rounded(r.HourlyCost-r.JobsHourlyCost), 0)
}

// plannedCost gives the cost after the plan, by the hour and by the month.
func (r *Report) plannedCost() string {
	text := perHour(r.HourlyCost)
	switch lasting := r.lastingHourlyCost(); {
	case r.JobsHourlyCost == 0:
		return text + " ($" + display.Monthly(lasting) + " a month)"
	case lasting == 0:
		return text + " while Jobs run"
	default:
		return text + " while Jobs run ($" + display.Monthly(lasting) + " a month without them)"
	}
}

// missing counts what a partial total leaves out.
func (t *Totals) missing() string {
	var parts []string
	if len(t.Unplanned) > 0 {
		parts = append(parts, display.Count(len(t.Unplanned), "workload"))
	}
	if t.Unpriced > 0 {
		parts = append(parts, display.Count(t.Unpriced, "node")+" of unknown price")
	}
	return strings.Join(parts, " and ")
}

// partialSuffix follows a partial total.
func (r *Report) partialSuffix() string {
	if !r.Partial {
		return ""
	}
	return "; partial: it leaves out " + r.missing() + ", named in the notes"
}

// lastingBlockedSaving is the blocked saving without the part that Jobs block until they end.
func (r *Report) lastingBlockedSaving() float64 {
	saving := r.BlockedSaving
	for _, blocked := range r.Blocked {
		if snapshot.IsJob(blocked.Kind) {
			saving -= blocked.Saving
		}
	}
	return max(display.Rounded(saving), 0)
}

// leftOut is the sentences that qualify the page's headline.
func (c comparison) leftOut() (sentences string) {
	if c.JobsHourlyCost > 0 {
		sentences += " Jobs cost " + perHour(c.JobsHourlyCost) + " while they run, and are in no monthly figure."
	}
	if c.Partial {
		sentences += " The total is partial: it leaves out " + c.missing() + "."
	}
	return sentences
}

func (c comparison) unplannedWorkloads() element {
	if len(c.Unplanned) == 0 {
		return nil
	}
	return section("card.alert", "The total is partial", "These workloads make pods that the costs leave out.", list(c.Unplanned))
}
