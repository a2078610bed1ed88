package explain

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/analysis/display"
	"github.com/joiner-autoscaler/joiner/internal/analysis/savings"
	"github.com/joiner-autoscaler/joiner/internal/analysis/waiting"
	"github.com/joiner-autoscaler/joiner/internal/disruption"
	"github.com/joiner-autoscaler/joiner/internal/disruption/budget"
	"github.com/joiner-autoscaler/joiner/internal/disruption/health"
	"github.com/joiner-autoscaler/joiner/internal/disruption/payback"
	"github.com/joiner-autoscaler/joiner/internal/extension"
	"github.com/joiner-autoscaler/joiner/internal/kube"
	"github.com/joiner-autoscaler/joiner/internal/planner"
	"github.com/joiner-autoscaler/joiner/internal/snapshot"
)

// Node explains a node or a NodeClaim.
type Node struct {
	NodeName  string `json:"nodeName,omitempty"`
	NodeClaim string `json:"nodeClaim,omitempty"`
	Offering
	// Requested includes DaemonSets.
	Requested   corev1.ResourceList `json:"requested"`
	Allocatable corev1.ResourceList `json:"allocatable"`
	// Drift is why the NodeClaim no longer matches its pool, if so.
	Drift string `json:"drift,omitempty"`
	// Unhealthy says what is wrong with the node, once that has lasted long enough for a repair.
	Unhealthy string `json:"unhealthy,omitempty"`
	// TooFull says which DaemonSet's pod has no room on the node, and why no replacement would help.
	TooFull string `json:"tooFull,omitempty"`

	// Waiting is set while its NodeClaim is starting or terminating.
	Waiting *waiting.Wait `json:"waiting,omitempty"`

	// Recorded is nil without a NodeClaim.
	Recorded *Recorded `json:"recorded,omitempty"`
	Today    Today     `json:"today"`

	// Removal is set if the plan removes the node. KeptBy then says what that must wait for.
	Removal *Removal             `json:"removal,omitempty"`
	KeptBy  []disruption.Blocker `json:"keptBy"`
	// Unneeded is set if the controller has marked the node.
	Unneeded *Unneeded `json:"unneeded,omitempty"`
	// Verdict is the planner's reason to keep the node, whether or not the blockers are lifted.
	Verdict      string            `json:"verdict,omitempty"`
	VerdictCause planner.KeptCause `json:"-"`
	// BlockedSaving is what lifting this node's blockers would save.
	BlockedSaving float64 `json:"blockedSaving"`
	// SharedSaving is its part of ClusterSaving, which lifting every node's blockers would bring.
	SharedSaving  float64 `json:"sharedSaving"`
	ClusterSaving float64 `json:"clusterSaving"`
	// ForJobs says that, beside DaemonSets, it runs only Jobs.
	ForJobs bool `json:"-"`
}

// Removal is a move.
type Removal struct {
	Reason string `json:"reason"`
	// With are the other nodes that go in it.
	With   []string   `json:"with"`
	Launch []Offering `json:"launch"`
	// Receivers are running nodes that take pods.
	Receivers []string `json:"receivers"`
	Saving    float64  `json:"saving"`
	// Payback is nil for a move that costs nothing.
	Payback *Payback `json:"payback,omitempty"`
}

// causeNowhereElse is that of pods which could run on no other node.
const causeNowhereElse disruption.Cause = "NowhereElse"

func (q *explainer) explainNode(i int) (*Node, string) {
	info, node := q.NodeInfos[i], &q.Nodes[i]
	var requested planner.Resources
	var jobs, others bool
	for _, count := range node.Pods {
		if class := &q.Classes[count.Class]; !class.NodeBound {
			isJob := snapshot.IsJob(class.Workload.Kind)
			jobs, others = jobs || isJob, others || !isJob
		}
		requested = requested.Plus(q.Classes[count.Class].Requests, count.Count)
	}
	n := &Node{
		Offering: q.offeringOf(i), Requested: requested.List(), Allocatable: node.Allocatable.List(), Today: q.today(i),
		KeptBy: []disruption.Blocker{}, ForJobs: jobs && !others, Unneeded: q.unneeded(i), Waiting: q.waitOn(i),
	}
	if info.Node != nil {
		n.NodeName = info.Node.Name
	}
	if claim := info.Claim; claim != nil {
		n.NodeClaim, n.Recorded, n.Unhealthy = claim.Name, recorded(claim), health.Describe(claim)
		if claim.Status.Conditions.IsTrue(karpv1.ConditionDrifted) {
			drifted := claim.Status.Conditions.Get(karpv1.ConditionDrifted)
			n.Drift = cmp.Or(drifted.Message, drifted.Reason, "no reason is recorded")
		}
	}
	if info.Full.NeedsReplacement() {
		n.Drift = cmp.Or(n.Drift, info.Full.String())
	} else if info.Full != nil {
		n.TooFull = info.Full.String() + ", but " + info.Full.Obstacle
	}

	if info.Surplus {
		n.Removal = &Removal{Reason: info.SurplusReason(), With: []string{}, Launch: []Offering{}, Receivers: []string{}, Saving: n.added()}
		if info.Withdrawn {
			return n, "goes, since its TeamPool is gone or no longer has its parent's consent"
		}
		return n, "goes, since its static pool has more nodes than spec.replicas"
	}
	if move := moveOf(&q.plan, i); move != nil {
		n.Removal = q.removal(move, i)
		n.addBlockers(q.budgetBlockers(i, q.ReasonOf(move)), q.backoffBlockers(i, move))
		if wait := q.waitOf(move); wait > 0 {
			return n, "goes " + payback.When(wait)
		}
		if len(n.KeptBy) > 0 {
			return n, "can go as " + n.Removal.Reason + ", but must wait"
		}
		return n, "can go as " + n.Removal.Reason
	}

	all := savings.Blockers(q.Snapshot, &q.plan)
	n.addBlockers(all[i], waitingHooks(info.Claim))
	if node.Leaving {
		// Its first blocker says just that.
		n.KeptBy = n.KeptBy[1:]
		return n, "is leaving"
	}
	reason := info.ReplacementReason()
	isDue := n.Drift != "" || reason == karpv1.DisruptionUnhealthy
	if isDue {
		n.addBlockers(q.budgetBlockers(i, reason))
	}
	n.addBlockers(q.backoffBlockers(i, nil))
	q.addSavings(n, i, all)
	if isDue && q.addTerminateFirst(n, i, reason) {
		if len(n.KeptBy) > 0 {
			return n, "can go as " + string(reason) + " before its replacement is launched, but must wait"
		}
		return n, "can go as " + string(reason) + " before its replacement is launched"
	}
	if n.BlockedSaving > 0 {
		return n, "stays, which costs " + costText(n.BlockedSaving, n.ForJobs) + " more than if it could go"
	}
	return n, "stays"
}

// addTerminateFirst reports whether a node that cannot be replaced as usual is removed first. If only the gate prevents that, it says so.
func (q *explainer) addTerminateFirst(n *Node, i int, reason karpv1.DisruptionReason) bool {
	cause := q.MustTerminateFirst(i, false)
	if cause == "" {
		return false
	}
	gate, on := q.options.Gates.TerminatesFirst(reason)
	if !on {
		n.Verdict = ""
		n.addBlockers([]disruption.Blocker{{
			Cause: disruption.CauseFeatureGate, Kind: "FeatureGate", Name: gate,
			Reason: "it can be replaced only once it is gone, which the feature gate " + gate + " would allow",
		}})
		return false
	}
	n.Verdict = ""
	n.KeptBy = slices.DeleteFunc(n.KeptBy, func(b disruption.Blocker) bool { return b.Cause == causeNowhereElse || b.Reason == cause })
	if problem := q.DrainNeedsReplacement(i, kube.NewPDBs(q.objects.Budgets)); problem != "" {
		n.addBlockers([]disruption.Blocker{{Cause: disruption.CausePodDisruptionBudget, Kind: kindNode, Name: q.Nodes[i].Name, Reason: problem}})
	}
	return true
}

// addBlockers skips those that it has. A plan and the budget's ledger both see a pause, for example.
func (n *Node) addBlockers(lists ...[]disruption.Blocker) {
	for _, b := range slices.Concat(lists...) {
		if !slices.ContainsFunc(n.KeptBy, func(known disruption.Blocker) bool { return known.Reason == b.Reason && known.Object() == b.Object() }) {
			n.KeptBy = append(n.KeptBy, b)
		}
	}
}

// addSavings adds what the planner makes of a node that stays once its blockers are lifted.
func (q *explainer) addSavings(n *Node, i int, all [][]disruption.Blocker) {
	own := make([][]disruption.Blocker, len(all))
	own[i] = all[i]
	alone := savings.SavingsOf(q.Snapshot, &q.plan, own)
	n.BlockedSaving = display.Rounded(alone.Hourly)
	if alone.Unblocked != nil {
		together := savings.SavingsOf(q.Snapshot, &q.plan, all)
		n.ClusterSaving = display.Rounded(together.Hourly)
		for _, part := range together.Nodes {
			if part.Node == i {
				n.SharedSaving = display.Rounded(part.Hourly)
			}
		}
	}
	for _, kept := range cmp.Or(alone.Unblocked, &q.plan).Kept {
		if kept.Node == i {
			n.Verdict, n.VerdictCause = kept.Reason, kept.Cause
		}
	}
	if n.Verdict == "" {
		return
	}
	if (n.Drift != "" || n.Unhealthy != "") && len(n.KeptBy) > 0 {
		// The verdict is on price, which would not keep a drifted or unhealthy node.
		n.Verdict = ""
	}
	// The verdict names only the first pod that has nowhere else to run.
	for _, u := range planner.Reschedule(&q.Snapshot.Snapshot, i, true).Unschedulable {
		w := q.Classes[u.Class].Workload
		blocker := disruption.Blocker{
			Cause: causeNowhereElse, Kind: w.Kind, Namespace: w.Namespace, Name: w.Name, Reason: "has nowhere else to run: " + u.Reason,
		}
		n.Verdict = ""
		n.addBlockers([]disruption.Blocker{blocker})
	}
}

func (q *explainer) removal(move *planner.Move, node int) *Removal {
	r := &Removal{
		Reason: string(q.ReasonOf(move)), With: []string{}, Launch: q.offeringsFor(&q.plan, move.Launches), Receivers: []string{},
		Saving: display.Rounded(move.Saving), Payback: q.paybackOf(move),
	}
	for _, other := range move.Remove {
		if other != node {
			r.With = append(r.With, q.Nodes[other].Name)
		}
	}
	for _, assignment := range move.Existing {
		r.Receivers = append(r.Receivers, q.Nodes[assignment.Node].Name)
	}
	return r
}

// budgetBlockers says whether the pool's budget has room for the node's drain now. A plan checks only for a budget of zero.
func (q *explainer) budgetBlockers(node int, reason karpv1.DisruptionReason) []disruption.Blocker {
	claim, name := q.NodeInfos[node].Claim, q.Nodes[node].Pool
	if claim == nil || name == "" || !claim.Status.Conditions.IsTrue(karpv1.ConditionInitialized) {
		return nil
	}
	ledger := budget.NewLedger(q.NodePools, q.objects.Pauses, q.now)
	for _, m := range q.NodeInfos {
		if m.Claim != nil {
			ledger.Count(m.Claim, m.Node)
		}
	}
	pool := slices.IndexFunc(q.NodePools, func(p *karpv1.NodePool) bool { return p.Name == name })
	// The plan has checked the node's annotations and pods already.
	candidate := &disruption.Candidate{Now: q.now, Claim: claim, Pool: q.NodePools[pool], Reason: reason, Budget: ledger}
	return disruption.Eligibility(candidate, disruption.Draining).Blockers
}

// waitingHooks lists the gates at which a NodeClaim, which may be nil, is held up.
func waitingHooks(claim *karpv1.NodeClaim) []disruption.Blocker {
	if claim == nil {
		return nil
	}
	var hooks []disruption.Blocker
	for _, gate := range []extension.Gate{
		extension.BeforeLaunch, extension.BeforeNodeReady, extension.BeforeDrain, extension.BeforeTerminate,
	} {
		if c := claim.Status.Conditions.Get(gate.Condition()); c != nil && c.Status == metav1.ConditionFalse {
			hooks = append(hooks, disruption.Blocker{
				Cause: disruption.CauseHook, Kind: "Hook", Name: string(gate), Reason: "it waits for " + cmp.Or(c.Message, c.Reason),
			})
		}
	}
	return hooks
}
