package metrics

import "github.com/prometheus/client_golang/prometheus"

// Plan is the series that describe a plan for the whole cluster. Each comment lists the labels in order.
type Plan struct {
	CurrentCost, Cost, Bound, Gap, Saving Sampled
	BlockedSavings                        Sampled // nodepool, cause
	Launches                              Sampled // nodepool, instance_type, capacity_type, reason
	Removals                              Sampled // nodepool, instance_type, capacity_type, reason
	Unschedulable, UnpricedNodes          Sampled
	Checked                               Sampled
	Made                                  prometheus.Counter
}

func definePlan(b *builder) (p Plan) {
	const plan = joiner + "plan_"
	b.section("Cost and savings",
		"These come from a plan for the whole cluster, which is made again only when the cluster has changed. Dollars are per hour.")
	p.CurrentCost = b.sampled(joiner+"cluster_hourly_cost_dollars",
		"What is paid for commitments and for all nodes, managed or not, except those that are being removed.")
	p.UnpricedNodes = b.sampled(joiner+"cluster_unpriced_nodes", "Nodes that have no known price, and so count as free.")
	p.Cost = b.sampled(plan+"hourly_cost_dollars", "What the cluster would cost after the plan.")
	p.Bound = b.sampled(plan+"lower_bound_dollars",
		"A cost that no plan for the same pods can beat. It is tight for hundreds of pods, and loose for a few.")
	p.Gap = b.sampled(plan+"gap_ratio", "The share of the cost that lies above the bound, with pending pods placed and no node removed.")
	p.Saving = b.sampled(plan+"saving_dollars", "What the plan's moves would save. Replacing drifted nodes can make it negative.")
	p.BlockedSavings = b.sampled(plan+"blocked_savings_dollars", "What could be saved if nothing blocked consolidation.", "nodepool", "cause")
	p.Launches = b.sampled(plan+"launches", "Nodes that the plan launches. The reason is provisioned, underutilized, drifted or unhealthy.",
		"nodepool", "instance_type", "capacity_type", "reason")
	p.Removals = b.sampled(plan+"removals", "Nodes that the plan removes. The reason is empty, underutilized, drifted or unhealthy.",
		"nodepool", "instance_type", "capacity_type", "reason")
	p.Unschedulable = b.sampled(plan+"unschedulable_pods", "Pods that the plan leaves without a node.")
	p.Checked = b.sampled(plan+"checked_timestamp_seconds", "When the plan was last made, or found to be still valid.")
	p.Made = b.counter(joiner+"plans_total", "Plans made for these series.").WithLabelValues()
	return p
}
