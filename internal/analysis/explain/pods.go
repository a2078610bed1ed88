package explain

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"github.com/joiner-autoscaler/joiner/internal/analysis/display"
	"github.com/joiner-autoscaler/joiner/internal/disruption"
	"github.com/joiner-autoscaler/joiner/internal/disruption/payback"
	"github.com/joiner-autoscaler/joiner/internal/kube"
	"github.com/joiner-autoscaler/joiner/internal/planner"
	"github.com/joiner-autoscaler/joiner/internal/snapshot"
)

// groupsInDepth is how many groups of a workload's pods get a diagnosis and advice, each of which takes many plans.
const groupsInDepth = 3

// Some of a Placement's notes.
const (
	noteStarting = "the node is still starting"
	noteBlocked  = "the node is blocked"
	noteKeeps    = "keeps the node: "
)

// Pods explains a pod or a workload. A pending pod is explained together with the other pods of its class.
type Pods struct {
	// Running is where pods are, and Planned where pending ones go.
	Running []Placement `json:"running"`
	Planned []Placement `json:"planned"`
	Pending []Group     `json:"pending"`
}

// Placement is some pods on one node.
type Placement struct {
	// Node is empty for a node that the plan launches.
	Node string `json:"node,omitempty"`
	Offering
	Pods int `json:"pods"`
	// Cost is the pods' part of the node's amortized price, by their part of what is requested there, DaemonSets aside.
	Cost float64 `json:"cost"`
	// Note says what is special: the node goes, these pods keep it, they must wait for it, or it is larger than they need.
	Note string `json:"note,omitempty"`
}

// Group is pending pods with the same requests and the same result.
type Group struct {
	Pods          int                 `json:"pods"`
	Requests      corev1.ResourceList `json:"requests"`
	Unschedulable int                 `json:"unschedulable"`
	Reason        string              `json:"reason,omitempty"`
	Pools         []Diagnosis         `json:"pools"`
	// Advice is alternatives, the smallest first.
	Advice []Advice `json:"advice"`

	classes []int
	// obstacle is nil unless something that the controller has met keeps the pods from a node.
	obstacle *obstacle
}

// Diagnosis is how many of a pool's offerings each rule removes. See planner.Diagnosis.
type Diagnosis struct {
	// Pool is "NodePool general" or "TeamPool shop/gpu".
	Pool      string         `json:"pool"`
	Offerings int            `json:"offerings"`
	Steps     []planner.Step `json:"steps"`
	Left      int            `json:"left"`
	Refusal   string         `json:"refusal,omitempty"`

	reach int
}

func noPods() *Pods { return &Pods{Running: []Placement{}, Planned: []Placement{}, Pending: []Group{}} }

func (q *explainer) explainPod(pod *corev1.Pod) (*Pods, string) {
	if class := slices.IndexFunc(q.PendingPods, func(waiting []*corev1.Pod) bool { return slices.Contains(waiting, pod) }); class >= 0 {
		pods := q.pending([]int{class})
		g := &pods.Pending[0]
		summary := "gets a node"
		switch {
		case g.Unschedulable == g.Pods:
			summary = "gets no node"
		case g.Unschedulable > 0:
			summary = fmt.Sprintf("is one of %d similar pods, of which %d would get no node", g.Pods, g.Unschedulable)
		case g.Pods > 1:
			summary = fmt.Sprintf("is one of %d similar pods, which all get a node", g.Pods)
		}
		if pod.Spec.NodeName != "" {
			summary = "must leave " + pod.Spec.NodeName + ", and " + summary
		}
		return pods, summary
	}

	pods := noPods()
	node := slices.IndexFunc(q.NodeInfos, func(m snapshot.NodeInfo) bool { return m.Node != nil && m.Node.Name == pod.Spec.NodeName })
	switch {
	case needsNoNode(pod) != "":
		return pods, needsNoNode(pod)
	case node >= 0:
		pods.Running = []Placement{q.runningOn(node, []*corev1.Pod{pod})}
		return pods, "runs on " + pod.Spec.NodeName
	case pod.Spec.NodeName != "":
		return pods, "is bound to " + pod.Spec.NodeName + ", which is not among the nodes"
	case !kube.IsMovable(pod):
		return pods, q.explainDaemonPod(pod)
	default:
		return pods, "waits for room that kube-scheduler is clearing on " + pod.Status.NominatedNodeName
	}
}

// needsNoNode returns the summary for a pod that has finished, or is unbound and asks for no node. Otherwise it is empty.
func needsNoNode(pod *corev1.Pod) string {
	switch {
	case kube.IsFinished(pod):
		return "has finished, and needs no node"
	case pod.Spec.NodeName != "":
		return ""
	case pod.DeletionTimestamp != nil:
		return "is being deleted, and needs no node"
	case len(pod.Spec.SchedulingGates) > 0:
		return "gets no node until its scheduling gate " + pod.Spec.SchedulingGates[0].Name + " is removed"
	default:
		return ""
	}
}

func (q *explainer) explainWorkload(workload planner.Workload) (*Pods, string) {
	if workload.Kind == kindDaemonSet {
		return noPods(), "gets no node of its own: every node that it selects and tolerates is sized to hold its pod"
	}
	var classes []int
	for i := range q.Classes {
		if q.Classes[i].Workload == workload && q.Classes[i].Pending > 0 {
			classes = append(classes, i)
		}
	}
	pods := q.pending(classes)
	running, pending, unschedulable := 0, 0, 0
	for i, info := range q.NodeInfos {
		var own []*corev1.Pod
		for _, bound := range info.Pods {
			if q.Classes[bound.Class].Workload == workload {
				own = append(own, bound.Pod)
			}
		}
		if len(own) > 0 {
			running, pods.Running = running+len(own), append(pods.Running, q.runningOn(i, own))
		}
	}
	for _, g := range pods.Pending {
		pending, unschedulable = pending+g.Pods, unschedulable+g.Unschedulable
	}
	var parts []string
	for i, count := range []int{running, pending - unschedulable, unschedulable} {
		if count > 0 {
			parts = append(parts, display.Count(count, "pod")+" "+[]string{"running", "that the plan gives a node", "left without a node"}[i])
		}
	}
	return pods, "has " + cmp.Or(strings.Join(parts, ", "), "no pod that runs or asks for a node")
}

func (q *explainer) runningOn(node int, pods []*corev1.Pod) Placement {
	var own []planner.PodCount
	for _, bound := range q.NodeInfos[node].Pods {
		if slices.Contains(pods, bound.Pod) {
			own = append(own, planner.PodCount{Class: bound.Class, Count: 1})
		}
	}
	placement := Placement{Node: q.Nodes[node].Name, Offering: q.offeringOf(node), Pods: len(pods)}
	placement.Cost = q.costOf(own, q.Nodes[node].Pods, placement.amortized())
	if move := moveOf(&q.plan, node); move != nil {
		placement.Note = "the plan removes the node as " + string(q.ReasonOf(move))
		if wait := q.waitOf(move); wait > 0 {
			placement.Note = "the node goes " + payback.When(wait)
		}
	}
	for _, blocker := range q.NodeInfos[node].Blockers {
		if slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return q.concerns(blocker, pod) }) {
			placement.Note = noteKeeps + blocker.Reason
			break
		}
	}
	return placement
}

func (q *explainer) concerns(blocker disruption.Blocker, pod *corev1.Pod) bool {
	if blocker.Namespace != pod.Namespace {
		return false
	}
	return blocker.Kind == kindPod && blocker.Name == pod.Name || blocker.Cause == disruption.CausePodDisruptionBudget &&
		slices.ContainsFunc(q.pdbs.Covering(pod), func(pdb *policyv1.PodDisruptionBudget) bool { return pdb.Name == blocker.Name })
}

// costOf returns some pods' part of a node's price: the mean of their parts of each resource that is requested there.
func (q *explainer) costOf(own, all []planner.PodCount, price float64) float64 {
	mine, total := q.requested(own), q.requested(all)
	part, resources := 0.0, 0.0
	for name, quantity := range total.List() {
		if name != corev1.ResourcePods && !quantity.IsZero() {
			part, resources = part+float64(mine.Get(name))/float64(total.Get(name)), resources+1
		}
	}
	if resources == 0 {
		part, resources = float64(mine.Get(corev1.ResourcePods)), float64(max(total.Get(corev1.ResourcePods), 1))
	}
	return display.Rounded(price * part / resources)
}

// requested adds up the requests of pods that are not tied to their node.
func (q *explainer) requested(counts []planner.PodCount) planner.Resources {
	var total planner.Resources
	for _, count := range counts {
		if class := &q.Classes[count.Class]; !class.NodeBound {
			total = total.Plus(class.Requests, count.Count)
		}
	}
	return total
}

// pending explains the pending pods of some classes, which are in order.
func (q *explainer) pending(classes []int) *Pods {
	pods := noPods()
	pods.Planned = q.placements(&q.plan, classes)
	left := map[int]planner.Unschedulable{}
	for _, u := range q.plan.Unschedulable {
		left[u.Class] = u
	}
	groups := map[string]int{}
	for _, i := range classes {
		class := &q.Classes[i]
		key := fmt.Sprint(class.Requests, left[i].Reason)
		if _, known := groups[key]; !known {
			requests := class.Requests.List()
			delete(requests, corev1.ResourcePods)
			groups[key] = len(pods.Pending)
			pods.Pending = append(pods.Pending, Group{Requests: requests, Reason: left[i].Reason, Pools: []Diagnosis{}, Advice: []Advice{}})
		}
		g := &pods.Pending[groups[key]]
		g.Pods, g.Unschedulable, g.classes = g.Pods+class.Pending, g.Unschedulable+left[i].Count, append(g.classes, i)
	}
	slices.SortStableFunc(pods.Pending, func(a, b Group) int { return b.Unschedulable - a.Unschedulable })
	for i := range min(len(pods.Pending), groupsInDepth) {
		g := &pods.Pending[i]
		if q.Classes[g.classes[0]].Refused != "" || i > 0 && g.Unschedulable == 0 {
			continue
		}
		var pools []int
		for _, f := range planner.Diagnose(&q.Snapshot.Snapshot, g.classes[0]) {
			pools = append(pools, f.Pool)
			g.Pools = append(g.Pools, Diagnosis{q.poolObject(f.Pool), f.Offerings, append([]planner.Step{}, f.Steps...), f.Left, f.Refusal, f.Reach})
		}
		if g.Unschedulable > 0 {
			g.Advice, g.obstacle = q.advise(g.classes, pools), q.obstacleFor(g)
		}
		if g.obstacle != nil {
			g.Advice = without(g.Advice, func(advice Advice) bool { return !g.obstacle.isWorthTaking(advice) })
		}
	}
	return pods
}

// placements returns where a plan puts the pending pods of some classes, which are in order.
func (q *explainer) placements(plan *planner.Plan, classes []int) []Placement {
	placements := []Placement{}
	add := func(placement Placement, gained, present []planner.PodCount) {
		own := slices.DeleteFunc(slices.Clone(gained), func(count planner.PodCount) bool {
			_, found := slices.BinarySearch(classes, count.Class)
			return !found
		})
		for _, count := range own {
			placement.Pods += count.Count
		}
		if placement.Pods > 0 {
			placement.Cost = q.costOf(own, slices.Concat(gained, present), placement.amortized())
			placements = append(placements, placement)
		}
	}
	for _, assignment := range plan.Existing {
		placement := Placement{Node: q.Nodes[assignment.Node].Name, Offering: q.offeringOf(assignment.Node)}
		if m := q.NodeInfos[assignment.Node]; !kube.IsInitialized(m.Node, m.Claim) {
			placement.Note = noteStarting
			if w := q.waitOn(assignment.Node); w != nil && w.Blocked {
				placement.Note = noteBlocked
			}
		} else if awaited := q.awaitedPods(assignment); len(awaited) > 0 {
			placement.Note = "waits for the room of " + display.Count(len(awaited), "stopping pod") + ": " + someOf(awaited)
		}
		add(placement, assignment.Pods, q.Nodes[assignment.Node].Pods)
	}
	for i, offering := range q.offeringsFor(plan, plan.Launches) {
		placement := Placement{Offering: offering}
		if plan.Launches[i].ForGrowth {
			placement.Note = "larger than its pods need, since the pool is growing"
		}
		add(placement, plan.Launches[i].Pods, nil)
	}
	return placements
}

// awaitedPods names a node's stopping pods, if its new pods do not all fit beside them.
func (q *explainer) awaitedPods(assignment planner.Assignment) (names []string) {
	node := &q.Nodes[assignment.Node]
	var requested planner.Resources
	for _, count := range slices.Concat(node.Pods, assignment.Pods) {
		requested = requested.Plus(q.Classes[count.Class].Requests, count.Count)
	}
	for _, bound := range q.NodeInfos[assignment.Node].Stopping {
		requested, names = requested.Plus(q.Classes[bound.Class].Requests, 1), append(names, path.Join(bound.Pod.Namespace, bound.Pod.Name))
	}
	for _, amount := range requested {
		if amount.Value > node.Allocatable.Get(amount.Name) {
			slices.Sort(names)
			return names
		}
	}
	return nil
}
