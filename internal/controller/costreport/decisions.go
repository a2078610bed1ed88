package costreport

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/joiner-autoscaler/joiner/internal/analysis/display"
	"github.com/joiner-autoscaler/joiner/internal/analysis/savings"
	"github.com/joiner-autoscaler/joiner/internal/disruption"
	"github.com/joiner-autoscaler/joiner/internal/planner"
	"github.com/joiner-autoscaler/joiner/internal/planner/billing"
	"github.com/joiner-autoscaler/joiner/internal/snapshot"
)

// maxListed keeps a line short enough for log collectors.
const maxListed = 20

// entry is one line of the log.
type entry struct {
	message string
	// subject tells it from other lines with its message. It has no prices, which change by themselves.
	subject string
	fields  []any
}

// decisions describes what a plan would do, and what it cannot.
func decisions(snap *snapshot.Snapshot, plan *planner.Plan, held savings.Report, now time.Time) (entries []entry) {
	if len(plan.Launches) > 0 {
		var instances []billing.Instance
		var podCounts []planner.PodCount
		for _, launch := range plan.Launches {
			instances, podCounts = append(instances, launch.Instance()), append(podCounts, launch.Pods...)
		}
		price := snap.Ledger().Increase(instances, nil)
		nodes, pods := nameLaunches(snap, plan.Launches), nameWorkloads(snap, podCounts)
		entries = append(entries, entry{
			"would launch nodes", fmt.Sprint(nodes, pods), []any{"launch", brief(nodes), "pods", brief(pods), "hourlyCost", dollars(price)},
		})
	}
	for _, move := range plan.Moves {
		var removed []string
		for _, i := range move.Remove {
			removed = append(removed, fmt.Sprintf("%s (%s)", snap.Nodes[i].Name, snap.Nodes[i].Labels[corev1.LabelInstanceTypeStable]))
		}
		slices.Sort(removed)
		nodes := nameLaunches(snap, move.Launches)
		e := entry{
			"would remove nodes", fmt.Sprint(snap.ReasonOf(&move), removed, nodes), []any{
				"reason", string(snap.ReasonOf(&move)), "remove", brief(removed), "hourlySaving", dollars(move.Saving),
			},
		}
		if move.Cost > 0 {
			wait := snap.Due(plan, &move, now).Sub(now)
			e.fields = append(e.fields, "moveCost", dollars(move.Cost), "dueSeconds", display.Seconds(wait))
		}
		if len(nodes) > 0 {
			e.message, e.fields = "would replace nodes", append(e.fields, "launch", brief(nodes))
		}
		entries = append(entries, e)
	}
	for _, pods := range plan.Unschedulable {
		workload := snap.Classes[pods.Class].Workload.String()
		entries = append(entries, entry{
			"would leave pods pending", workload + pods.Reason, []any{"workload", workload, "count", pods.Count, "reason", pods.Reason},
		})
	}
	for _, b := range held.Blockers {
		entries = append(entries, entry{"a saving is blocked", string(b.Cause) + b.Object(), []any{
			"cause", string(b.Cause), "by", b.Object(), "reason", b.Reason, "nodes", b.Nodes, "hourlySaving", dollars(b.Hourly),
		}})
	}
	return entries
}

// notes describes what limits every plan.
func notes(snap *snapshot.Snapshot, assumed []string) (entries []entry) {
	for _, line := range assumed {
		entries = append(entries, entry{"assuming", line, []any{"assumption", line}})
	}
	for i := range snap.Pools {
		if pool := &snap.Pools[i]; pool.CannotLaunch {
			entries = append(entries, entry{
				"a pool cannot launch", pool.Name + pool.Closed, []any{"pool", pool.Name, "reason", "it " + pool.Closed},
			})
		}
	}
	paused := map[string]bool{}
	for i, info := range snap.NodeInfos {
		for _, blocker := range info.Blockers {
			if pool := snap.Nodes[i].Pool; blocker.Cause == disruption.CausePaused && !paused[pool] {
				paused[pool] = true
				entries = append(entries, entry{"a pool is paused", pool + blocker.Reason, []any{"pool", pool, "reason", blocker.Reason}})
			}
		}
	}
	for _, warning := range snap.Warnings {
		entries = append(entries, entry{"an object is ignored", warning, []any{"warning", warning}})
	}
	return entries
}

// summary is logged again when a figure has changed by a cent.
func (f *forecast) summary() entry {
	return entry{"the plan's cost", fmt.Sprintf("%.2f %.2f %.2f", f.current, f.planned, f.saving), []any{
		"currentHourlyCost", dollars(f.current), "hourlyCost", dollars(f.planned), "lowerBound", dollars(f.bound),
		"hourlySaving", dollars(f.saving), "unpricedNodes", f.unpriced,
	}}
}

func nameLaunches(snap *snapshot.Snapshot, launches []planner.Launch) []string {
	counts := map[string]int{}
	for _, l := range launches {
		counts[fmt.Sprintf("%s (%s, %s, pool %s)", l.InstanceType, l.CapacityType, l.Zone, snap.Pools[l.Pool].Name)]++
	}
	return counted(counts)
}

func nameWorkloads(snap *snapshot.Snapshot, podCounts []planner.PodCount) []string {
	counts := map[string]int{}
	for _, podCount := range podCounts {
		counts[snap.Classes[podCount.Class].Workload.String()] += podCount.Count
	}
	return counted(counts)
}

func counted(counts map[string]int) []string {
	names := slices.Sorted(maps.Keys(counts))
	for i, name := range names {
		names[i] = fmt.Sprintf("%d x %s", counts[name], name)
	}
	return names
}

func brief(items []string) []string {
	if more := len(items) - maxListed; more > 0 {
		return append(items[:maxListed:maxListed], fmt.Sprintf("and %d more", more))
	}
	return items
}

func dollars(amount float64) float64 { return math.Round(amount*1e4) / 1e4 }
