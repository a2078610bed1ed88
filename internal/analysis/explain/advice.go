package explain

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/joiner-autoscaler/joiner/internal/analysis/display"
	"github.com/joiner-autoscaler/joiner/internal/planner"
)

const (
	// maxAdvice is how many alternatives are given, and maxFromPool how many that lead to one pool.
	maxAdvice, maxFromPool = 4, 3
	// maxPlans is how many plans are made before no further pool is tried, and maxPools how many pools may give advice.
	maxPlans, maxPools = 300, 4
	// anywhere stands in for a pool's index where the pods need no new node of some one pool.
	anywhere = -1
)

// Advice is changes that were tried together. With them a plan gave every one of the pods a node, and left no more others out.
type Advice struct {
	Changes []Change `json:"changes"`
	// Planned is where the pods went in that plan.
	Planned []Placement `json:"planned"`
	// AddedCost is what that plan's new nodes add to the bill beyond the present plan's, other pods' included.
	AddedCost float64 `json:"addedCost"`

	// Architecture is set if the new nodes are not amd64, and the pods do not say which they run on.
	Architecture string `json:"architecture,omitempty"`

	weight float64
}

// adviser looks for edits by trying them on the planner.
type adviser struct {
	*explainer
	// classes are those of the pods to place, in order.
	classes []int
	pods    int
	// parents has the result of parentOf for each pool.
	parents []int
	// tried holds the plan for each set of edits, or nil where that was no good. confirmed is the same for the whole cluster.
	tried, confirmed map[string]*planner.Plan
	// wholeCluster is set once a narrowed trial has proved wrong.
	wholeCluster bool
}

func (q *explainer) advise(classes, pools []int) []Advice {
	a := &adviser{explainer: q, classes: classes, tried: map[string]*planner.Plan{}, confirmed: map[string]*planner.Plan{}}
	for _, class := range classes {
		a.pods += q.Classes[class].Pending
	}
	for pool := range q.Pools {
		a.parents = append(a.parents, q.parentOf(pool))
	}
	advice, leastWeights, helpful := []Advice{}, a.leastWeights(), 0
	for _, pool := range a.candidatePools(pools, leastWeights) {
		if len(a.tried) > maxPlans {
			break
		}
		// A further pool is worth its plans only if it could change the answer.
		best := ranked(advice)
		if pool != anywhere && (helpful == maxPools || len(best) >= adviceInAnswer && best[adviceInAnswer-1].weight < leastWeights[pool]) {
			continue
		}
		found := a.adviceFrom(pool)
		helpful += min(len(found), 1)
		for _, next := range found {
			if !slices.ContainsFunc(advice, func(known Advice) bool { return known.outline() == next.outline() && known.weight <= next.weight }) {
				advice = append(without(advice, func(known Advice) bool { return known.outline() == next.outline() }), next)
			}
		}
	}
	return ranked(advice)
}

// adviceFrom returns advice that leads the pods to a pool.
func (a *adviser) adviceFrom(pool int) (advice []Advice) {
	all, works := a.editsFor(pool), func(edits []edit) bool { return a.try(pool, edits) != nil }
	// The smallest change may remove something that the pods need, so also look for one that removes nothing.
	harmless := without(all, func(e edit) bool { return e.class != nil && e.Action != Tolerate })
	narrowed := !a.wholeCluster
	for _, edits := range slices.Concat(smallest(harmless, works), smallest(all, works)) {
		next, confirmed := a.mildest(pool, edits)
		if !confirmed && !a.wholeCluster {
			a.wholeCluster = true
			clear(a.tried)
			next, confirmed = a.mildest(pool, edits)
		}
		if confirmed {
			advice = append(advice, next)
		}
	}
	if len(advice) == 0 && narrowed && a.wholeCluster {
		return a.adviceFrom(pool)
	}
	return advice
}

// mildest tightens and prunes edits. It reports false unless a plan for the whole cluster confirms the result.
func (a *adviser) mildest(pool int, edits []edit) (Advice, bool) {
	if a.try(pool, edits) == nil {
		return Advice{}, false
	}
	edits = a.pruned(a.tightened(pool, slices.Clone(edits)))
	plan := a.planFor(edits, true)
	if plan == nil {
		return Advice{}, false
	}
	return a.adviceFor(edits, plan), true
}

// ranked returns the mildest advice, in order.
func ranked(advice []Advice) []Advice {
	advice = slices.Clone(advice)
	slices.SortStableFunc(advice, func(x, y Advice) int {
		return cmp.Or(cmp.Compare(x.weight, y.weight), cmp.Compare(x.AddedCost, y.AddedCost))
	})
	// Drop advice that contains smaller advice.
	advice = without(advice, func(larger Advice) bool {
		return slices.ContainsFunc(advice, func(smaller Advice) bool { return smaller.isWithin(larger) })
	})
	return advice[:min(len(advice), maxAdvice)]
}

// outline is equal for advice that differs only in its amounts and values.
func (a Advice) outline() string {
	parts := make([]string, len(a.Changes))
	for i, c := range a.Changes {
		parts[i] = string(c.Action) + " " + c.Object + " " + c.Key
	}
	return strings.Join(parts, "\n")
}

func (a Advice) isWithin(other Advice) bool {
	return len(a.Changes) < len(other.Changes) && a.weight < other.weight && !slices.ContainsFunc(a.Changes, func(c Change) bool {
		return !slices.ContainsFunc(other.Changes, func(o Change) bool { return o.Object == c.Object && o.Text == c.Text })
	})
}

// candidatePools lists where the pods might go, first the pools with the least in the way.
func (a *adviser) candidatePools(pools []int, leastWeights map[int]float64) []int {
	pools = without(pools, func(pool int) bool { return !a.Permits(pool) || a.NodePoolOf(pool).DeletionTimestamp != nil })
	slices.SortStableFunc(pools, func(x, y int) int { return cmp.Compare(leastWeights[x], leastWeights[y]) })
	if len(a.Nodes) > 0 {
		pools = append(pools, anywhere)
	}
	return pools
}

func (a *adviser) editsFor(pool int) []edit {
	class := &a.Classes[a.classes[0]]
	if pool != anywhere {
		return append(podEdits(class, a.Pools[pool].Taints), poolEditor{a, pool}.edits()...)
	}
	const maxTaints = 8
	var taints []corev1.Taint
	for i := range a.Nodes {
		for _, taint := range a.Nodes[i].Taints {
			// Kubernetes' own taints mean a fault or a cordon, which pods should not tolerate.
			builtIn := strings.HasPrefix(taint.Key, "node.kubernetes.io/")
			taint.TimeAdded = nil
			if a.Nodes[i].TeamPool == "" && len(taints) < maxTaints && !builtIn && !slices.Contains(taints, taint) {
				taints = append(taints, taint)
			}
		}
	}
	return podEdits(class, taints)
}

// smallest returns a few of the smallest subsets that work, given that adding an edit does no harm.
// Past two edits beside those that no subset can do without, it settles for one from which none can be taken.
func smallest(all []edit, works func([]edit) bool) [][]edit {
	pick := func(chosen func(int) bool) []edit {
		var edits []edit
		for i := range all {
			if chosen(i) {
				edits = append(edits, all[i])
			}
		}
		return edits
	}
	var found [][]edit
	consider := func(chosen func(int) bool) {
		if edits := pick(chosen); len(found) < maxFromPool && len(edits) > 0 && works(edits) {
			found = append(found, edits)
		}
	}
	byWeight := make([]int, len(all))
	for i := range all {
		byWeight[i] = i
	}
	slices.SortStableFunc(byWeight, func(x, y int) int { return cmp.Compare(all[x].weight, all[y].weight) })

	for _, one := range byWeight {
		consider(func(i int) bool { return i == one })
	}
	if len(found) > 0 || len(all) == 0 || !works(all) {
		return found
	}
	needed := make([]bool, len(all))
	for left := range all {
		needed[left] = !works(pick(func(i int) bool { return i != left }))
	}
	optional := without(byWeight, func(i int) bool { return needed[i] })
	consider(func(i int) bool { return needed[i] })
	if len(found) > 0 {
		return found
	}
	for _, one := range optional {
		consider(func(i int) bool { return needed[i] || i == one })
	}
	if len(found) > 0 {
		return found
	}
	for at, one := range optional {
		for _, other := range optional[:at] {
			consider(func(i int) bool { return needed[i] || i == one || i == other })
		}
	}
	if len(found) > 0 {
		return found
	}
	dropped := make([]bool, len(all))
	for _, one := range slices.Backward(optional) {
		dropped[one] = works(pick(func(i int) bool { return !dropped[i] && i != one }))
	}
	return [][]edit{pick(func(i int) bool { return !dropped[i] })}
}

// tightened makes each edit in turn as mild as the others allow.
func (a *adviser) tightened(pool int, edits []edit) []edit {
	for i, e := range edits {
		if e.tighten == nil {
			continue
		}
		works := func(milder edit) bool { return a.try(pool, slices.Replace(slices.Clone(edits), i, i+1, milder)) != nil }
		if milder, found := e.tighten(a.try(pool, edits), works); found && works(milder) {
			edits[i] = milder
		}
	}
	return edits
}

// pruned drops the edits that were needed for one pool, but that the pods can do without elsewhere.
func (a *adviser) pruned(edits []edit) []edit {
	for i := range slices.Backward(edits) {
		if fewer := slices.Delete(slices.Clone(edits), i, i+1); a.try(anywhere, fewer) != nil {
			return a.pruned(fewer)
		}
	}
	return edits
}

func (a *adviser) adviceFor(edits []edit, plan *planner.Plan) Advice {
	advice := Advice{Planned: a.placements(plan, a.classes), AddedCost: display.Rounded(a.billWith(plan) - a.billWith(&a.plan))}
	for _, e := range edits {
		advice.Changes, advice.weight = append(advice.Changes, e.Change), advice.weight+e.weight
	}
	advice.Architecture = a.unaskedArchitecture(plan)
	return advice
}

// unaskedArchitecture returns one that the pods' images may not be built for, or is empty.
func (a *adviser) unaskedArchitecture(plan *planner.Plan) string {
	if a.askedFor(corev1.LabelArchStable) != nil {
		return ""
	}
	for i := range plan.Launches {
		launch := &plan.Launches[i]
		arch, _ := launch.Label(&a.Pools[launch.Pool], corev1.LabelArchStable)
		if arch != "" && arch != "amd64" && a.isForThePods(launch) {
			return arch
		}
	}
	return ""
}

func (a *adviser) isForThePods(launch *planner.Launch) bool {
	return slices.ContainsFunc(launch.Pods, func(s planner.PodCount) bool { return slices.Contains(a.classes, s.Class) })
}

// try returns the plan that edits lead to, if that is good and the pool could serve the pods, or else nil.
func (a *adviser) try(pool int, edits []edit) *planner.Plan {
	if len(edits) == 0 || pool != anywhere && a.launchAlone(pool, edits) == nil {
		return nil
	}
	return a.planFor(edits, a.wholeCluster)
}

// planFor returns the plan that edits lead to, or nil if that is no good. Unless wholeCluster, it may be for a narrowed trial.
func (a *adviser) planFor(edits []edit, wholeCluster bool) *planner.Plan {
	var spelled strings.Builder
	for _, e := range edits {
		spelled.WriteString(e.Object + e.Text + "\n")
	}
	key := spelled.String()
	if plan, known := a.confirmed[key]; known && wholeCluster {
		return plan
	}
	if plan, known := a.tried[key]; known && !wholeCluster {
		return plan
	}
	trial := a.trialWith(edits)
	narrowed := !wholeCluster && a.narrow(trial)
	plan := a.goodPlan(trial)
	if !narrowed {
		a.confirmed[key] = plan
	}
	if wholeCluster == a.wholeCluster {
		a.tried[key] = plan
	}
	return plan
}

// launchAlone returns what a pool would launch for one pod if there were no other, or nil.
// That is much less work than a plan for the cluster.
func (a *adviser) launchAlone(pool int, edits []edit) *planner.Launch {
	class := edited(a.Classes[a.classes[0]], edits)
	alone := planner.Snapshot{RelaxMinValues: a.RelaxMinValues, Commitments: a.Commitments, Cache: a.Cache}
	class.Pending, class.Topology, class.Preferences = 1, planner.Topology{}, nil
	alone.Pools, alone.Classes = []planner.Pool{editedPool(a.Pools[pool], edits)}, []planner.Class{class}
	if p := &alone.Pools[0]; !p.CannotLaunch {
		p.Closed, p.Minimum = "", nil
	}
	if parent := a.parentOf(pool); parent != pool {
		limits := editedPool(a.Pools[parent], edits)
		alone.Pools = append(alone.Pools, planner.Pool{Name: limits.Name, Headroom: limits.Headroom})
	}
	for _, daemon := range a.Daemons {
		alone.Daemons, alone.Classes = append(alone.Daemons, len(alone.Classes)), append(alone.Classes, a.Classes[daemon])
	}
	if plan := planner.Provision(&alone); len(plan.Launches) > 0 {
		return &plan.Launches[0]
	}
	return nil
}

func (a *adviser) trialWith(edits []edit) *planner.Snapshot {
	trial := a.Snapshot.Snapshot
	trial.Pools, trial.Classes, trial.Nodes = slices.Clone(trial.Pools), slices.Clone(trial.Classes), slices.Clone(trial.Nodes)
	for i := range trial.Pools {
		trial.Pools[i] = editedPool(trial.Pools[i], edits)
	}
	workload, lasting := a.Classes[a.classes[0]].Workload, without(edits, func(e edit) bool { return !e.bindsRunning })
	for i := range trial.Classes {
		if trial.Classes[i].Workload == workload {
			trial.Classes[i] = edited(trial.Classes[i], lasting)
		}
	}
	// Running pods stay as they are, so they get a class of their own.
	running := map[int]int{}
	for _, class := range a.classes {
		running[class], trial.Classes = len(trial.Classes), append(trial.Classes, trial.Classes[class])
		trial.Classes[running[class]].Pending, trial.Classes[class] = 0, edited(trial.Classes[class], edits)
	}
	for i := range trial.Nodes {
		node := &trial.Nodes[i]
		node.Disruption, node.Pods = planner.Keep, slices.Clone(node.Pods)
		for j, count := range node.Pods {
			if class, split := running[count.Class]; split {
				node.Pods[j].Class = class
			}
		}
	}
	return &trial
}

// goodPlan returns nil unless a trial's plan places all the pods, and leaves out no more of its others than the present plan.
func (a *adviser) goodPlan(trial *planner.Snapshot) *planner.Plan {
	plan, othersLeft := planner.Provision(trial), 0
	for _, u := range plan.Unschedulable {
		if slices.Contains(a.classes, u.Class) {
			return nil
		}
		othersLeft += u.Count
	}
	for _, u := range a.plan.Unschedulable {
		if trial.Classes[u.Class].Pending > 0 && !slices.Contains(a.classes, u.Class) {
			othersLeft -= u.Count
		}
	}
	if othersLeft > 0 {
		return nil
	}
	return &plan
}

func edited(class planner.Class, edits []edit) planner.Class {
	for _, e := range edits {
		if e.class != nil {
			e.class(&class)
		}
	}
	return class
}

func editedPool(pool planner.Pool, edits []edit) planner.Pool {
	for _, e := range edits {
		if e.pool != nil && e.reaches(&pool) {
			e.pool(&pool)
		}
	}
	return pool
}
