package explain

import (
	"cmp"
	"io"
	"path"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/analysis/covered"
	"github.com/joiner-autoscaler/joiner/internal/analysis/display"
	"github.com/joiner-autoscaler/joiner/internal/analysis/history"
	"github.com/joiner-autoscaler/joiner/internal/kube"
	"github.com/joiner-autoscaler/joiner/internal/planner"
	"github.com/joiner-autoscaler/joiner/internal/planner/billing"
	"github.com/joiner-autoscaler/joiner/internal/snapshot"
)

// Input is a cluster, and its snapshot built with Standalone options and Disrupt.
type Input struct {
	Objects  *snapshot.Objects
	Snapshot *snapshot.Snapshot
	// Options are those that Snapshot was built with.
	Options snapshot.Options
	// Prices says where the prices come from.
	Prices string
	// Live says that the objects are those that the controller sees now, so that its events apply.
	Live    bool
	Records Records
}

// Records are what a cluster keeps of the controller's decisions. Either list may be empty.
type Records struct {
	Disruptions []*joinerv1.NodeDisruption
	// Events are those on the pods of the target's namespace.
	Events []*corev1.Event
}

// Source is what an answer was made from.
type Source string

// Only an answer from a plan has Pods or Node.
const (
	SourcePlan    Source = "Plan"
	SourceHistory Source = "History"
	SourceEvents  Source = "Events"
)

// Explanation is an answer and its details. Its JSON is a public format, in which no array is null. Money is in dollars an hour.
type Explanation struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
	// Summary is the answer in one clause, Findings are its causes, and Notes are other sentences that belong in it.
	Summary  string    `json:"summary"`
	Findings []Finding `json:"findings"`
	Notes    []string  `json:"notes"`
	Source   Source    `json:"source"`
	Pods     *Pods     `json:"pods,omitempty"`
	Node     *Node     `json:"node,omitempty"`
	// History is the removal that took the object, or an earlier pod of its name.
	History *history.Removal `json:"history,omitempty"`
	Prices  string           `json:"prices"`
}

func newExplanation(target Target, source Source) *Explanation {
	e := &Explanation{Kind: target.Kind.Name, Name: target.Name, Findings: []Finding{}, Notes: []string{}, Source: source}
	if target.Kind.Namespaced() {
		e.Namespace = target.Namespace
	}
	return e
}

func (e *Explanation) subject() string { return e.Kind + " " + path.Join(e.Namespace, e.Name) }

func (e *Explanation) has(cause string) bool {
	return slices.ContainsFunc(e.Findings, func(f Finding) bool { return f.Cause == cause })
}

// note adds a sentence, unless its end is empty.
func (e *Explanation) note(start, end string) {
	if end != "" {
		e.Notes = append(e.Notes, start+end+".")
	}
}

// Offering is one way to launch a node. Its price is the list price, or zero where that is unknown.
type Offering struct {
	NodePool string `json:"nodePool"`
	// TeamPool is NAMESPACE/NAME for a team's node.
	TeamPool     string  `json:"teamPool,omitempty"`
	InstanceType string  `json:"instanceType"`
	Zone         string  `json:"zone"`
	CapacityType string  `json:"capacityType"`
	Price        float64 `json:"price"`
	// Covered is nil unless a commitment may pay for it.
	Covered *covered.Part `json:"covered,omitempty"`
}

// explainer holds the work of one Explain.
type explainer struct {
	*snapshot.Snapshot
	objects *snapshot.Objects
	pdbs    *kube.PDBs
	now     time.Time
	plan    planner.Plan
	options snapshot.Options
	live    bool
	report  snapshot.Report
	events  podEvents
	// unhindered is the cluster without shortages and backoffs, once that has been needed.
	unhindered *explainer
	// ledger has the running nodes, once it has been needed.
	ledger *billing.Ledger
}

// Explain plans the cluster and answers for one object. It fails only if there is no such object, and no record of one.
func Explain(in Input, target Target) (*Explanation, error) {
	now := in.Options.Now
	object, err := target.find(in.Objects)
	if err != nil {
		return in.Records.explainGone(target, err, now)
	}
	q := &explainer{
		Snapshot: in.Snapshot, objects: in.Objects, pdbs: kube.NewPDBs(in.Objects.Budgets), now: now,
		plan: planner.Solve(&in.Snapshot.Snapshot), options: in.Options, live: in.Live, report: snapshot.Reported(in.Objects, now),
	}
	if in.Live {
		q.events = byPod(in.Records.Events, target.Namespace)
	}
	e := newExplanation(target, SourcePlan)
	e.Prices = in.Prices
	switch object := object.(type) {
	case *corev1.Node, *karpv1.NodeClaim:
		node := slices.IndexFunc(q.NodeInfos, func(m snapshot.NodeInfo) bool { return m.Node == object || m.Claim == object })
		e.Node, e.Summary = q.explainNode(node)
		q.answerForNode(e, node)
	case *corev1.Pod:
		e.Pods, e.Summary = q.explainPod(object)
		q.answerForPods(e, without(q.pendingPods(e.Pods), func(pod *corev1.Pod) bool { return pod != object }))
		in.Records.addEviction(e, target, object, now)
	default:
		workload := workloadNamed(in.Objects, e)
		e.Kind, e.Name = workload.Kind, workload.Name
		e.Pods, e.Summary = q.explainWorkload(workload)
		q.answerForPods(e, q.pendingPods(e.Pods))
		in.Records.addEvictionCount(e, now)
	}
	for _, zone := range q.ImpairedZones {
		e.note("For now, ", q.Impaired.Describe(zone))
	}
	return e, nil
}

// workloadNamed returns the top owner of what is explained, such as a ReplicaSet's Deployment, by which the planner knows its pods.
func workloadNamed(objects *snapshot.Objects, e *Explanation) planner.Workload {
	return objects.WorkloadOf()(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{
		Namespace: e.Namespace, OwnerReferences: []metav1.OwnerReference{{Kind: e.Kind, Name: e.Name}},
	}})
}

func (q *explainer) pendingPods(pods *Pods) (pending []*corev1.Pod) {
	for _, g := range pods.Pending {
		for _, class := range g.classes {
			pending = append(pending, q.PendingPods[class]...)
		}
	}
	return pending
}

// LeavesPodsOut reports whether some of the pods explained get no node.
func (e *Explanation) LeavesPodsOut() bool {
	return e.has(CauseRefused) || e.Pods != nil && slices.ContainsFunc(e.Pods.Pending, func(g Group) bool { return g.Unschedulable > 0 })
}

// WriteJSON writes the explanation as one JSON value.
func (e *Explanation) WriteJSON(out io.Writer) error { return display.WriteJSON(out, e) }

func (q *explainer) offeringOf(node int) Offering {
	n := &q.Nodes[node]
	return Offering{
		n.Pool, n.TeamPool, n.Labels[corev1.LabelInstanceTypeStable], n.Labels[corev1.LabelTopologyZone], n.Labels[karpv1.LabelCapacityType],
		display.Rounded(n.Price), q.coveredPart(n),
	}
}

func (q *explainer) offeringFor(l *planner.Launch, part *covered.Part) Offering {
	return Offering{
		q.NodePoolOf(l.Pool).Name, q.teamPoolName(l.Pool), l.InstanceType, l.Zone, l.CapacityType, display.Rounded(l.Price), part,
	}
}

// offeringsFor describes some of a plan's launches.
func (q *explainer) offeringsFor(plan *planner.Plan, launches []planner.Launch) []Offering {
	offerings, parts := make([]Offering, len(launches)), covered.Launches(&q.Snapshot.Snapshot, plan)
	for i := range launches {
		offerings[i] = q.offeringFor(&launches[i], parts[&launches[i]])
	}
	return offerings
}

func (o Offering) pool() string { return cmp.Or(o.TeamPool, o.NodePool) }

func (q *explainer) teamPoolName(pool int) string {
	if q.TeamOf(pool) == nil {
		return ""
	}
	return q.Pools[pool].Name
}

// poolObject names the object that a pool's own settings are in.
func (q *explainer) poolObject(pool int) string {
	if q.TeamOf(pool) != nil {
		return "TeamPool " + q.Pools[pool].Name
	}
	return "NodePool " + q.Pools[pool].Name
}

// moveOf returns the move in which a plan removes a node, or nil.
func moveOf(plan *planner.Plan, node int) *planner.Move {
	if at := slices.IndexFunc(plan.Moves, func(move planner.Move) bool { return slices.Contains(move.Remove, node) }); at >= 0 {
		return &plan.Moves[at]
	}
	return nil
}
