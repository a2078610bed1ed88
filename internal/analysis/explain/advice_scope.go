package explain

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/joiner-autoscaler/joiner/internal/kube"
	"github.com/joiner-autoscaler/joiner/internal/planner"
)

// narrow takes out of a trial the pending pods that compete with the adviser's for no pool, directly or through other pods,
// and the pools that only they can use. It reports whether it did. That makes a trial quick in a cluster of many separate pools,
// but not exact: such pods may still share nodes or topology domains.
func (a *adviser) narrow(trial *planner.Snapshot) bool {
	classes, nodePools := make([]bool, len(trial.Classes)), make([]bool, len(trial.Pools))
	queue := slices.Clone(a.classes)
	for _, class := range queue {
		classes[class] = true
	}
	// The pools of teams go with their NodePool, whose limits they share.
	addRivals := func(nodePool int) {
		nodePools[nodePool] = true
		for pool := range trial.Pools {
			for i := 0; a.parents[pool] == nodePool && i < len(classes); i++ {
				if !classes[i] && trial.Classes[i].Pending > 0 && mayUse(&trial.Classes[i], &trial.Pools[pool]) {
					classes[i], queue = true, append(queue, i)
				}
			}
		}
	}
	for ; len(queue) > 0; queue = queue[1:] {
		class := &trial.Classes[queue[0]]
		if needsOthers(class) {
			return false
		}
		for pool := range trial.Pools {
			if !nodePools[a.parents[pool]] && mayUse(class, &trial.Pools[pool]) {
				addRivals(a.parents[pool])
			}
		}
	}
	narrowed := false
	for i := range trial.Classes {
		if !classes[i] && trial.Classes[i].Pending > 0 {
			trial.Classes[i].Pending, narrowed = 0, true
		}
	}
	if !narrowed {
		return false
	}
	for i := range trial.Pools {
		if !nodePools[a.parents[i]] {
			trial.Pools[i].Types, trial.Pools[i].Minimum = nil, nil
		}
	}
	for i := range trial.Nodes {
		if node := &trial.Nodes[i]; len(node.Nominated) > 0 {
			node.Nominated = without(node.Nominated, func(count planner.PodCount) bool { return !classes[count.Class] })
		}
	}
	return true
}

// needsOthers reports whether pods or pools elsewhere could help a class to a node.
func needsOthers(class *planner.Class) bool {
	return len(class.Topology.Affinity) > 0 ||
		slices.ContainsFunc(class.Topology.Spread, func(spread planner.Spread) bool { return spread.MinDomains > 1 })
}

// mayUse reports false only if a pool's team, taints or own labels keep a class away.
func mayUse(class *planner.Class, pool *planner.Pool) bool {
	return (pool.Team == nil || pool.Team.Namespace == class.Workload.Namespace) && untolerated(class, pool)+unselected(class, pool) == 0
}

func untolerated(class *planner.Class, pool *planner.Pool) (taints int) {
	for _, taint := range pool.Taints {
		if mustTolerate(class, taint) {
			taints++
		}
	}
	return taints
}

func mustTolerate(class *planner.Class, taint corev1.Taint) bool {
	return taint.Effect != corev1.TaintEffectPreferNoSchedule && !kube.Tolerates(class.Tolerations, taint)
}

// unselected counts the clauses of a class's selector that a pool's own labels contradict.
func unselected(class *planner.Class, pool *planner.Pool) (clauses int) {
	contradicted := func(r planner.Requirement) bool {
		value, fixed := pool.Labels[r.Key]
		return fixed && !r.Allows(value, true)
	}
	for _, clause := range class.Selector {
		if !slices.ContainsFunc(clause.AnyOf, func(term planner.Term) bool { return !slices.ContainsFunc(term, contradicted) }) {
			clauses++
		}
	}
	return clauses
}

// leastWeights estimates, for each pool, the weight of the mildest advice that could lead the pods there.
func (a *adviser) leastWeights() map[int]float64 {
	class := &a.Classes[a.classes[0]]
	launched := make([]planner.Resources, len(a.Pools))
	for _, launch := range a.plan.Launches {
		launched[launch.Pool] = launched[launch.Pool].Plus(launch.Allocatable.With(planner.ResourceNodes, 1), 1)
	}
	needed, weights := class.Requests.With(planner.ResourceNodes, 1), map[int]float64{}
	for i := range a.Pools {
		pool := &a.Pools[i]
		weight := float64(untolerated(class, pool)) + selectorWeight*float64(unselected(class, pool))
		if slices.ContainsFunc(pool.Headroom, func(left planner.Amount) bool {
			return left.Value-launched[i].Get(left.Name) < needed.Get(left.Name)
		}) {
			weight++
		}
		weights[i] = max(weight, 1)
	}
	return weights
}
