package explain

import (
	"fmt"
	"slices"
	"strings"

	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/analysis/display"
	"github.com/joiner-autoscaler/joiner/internal/disruption"
	"github.com/joiner-autoscaler/joiner/internal/disruption/move"
	"github.com/joiner-autoscaler/joiner/internal/planner"
)

// answerForNode adds the findings and notes for e.Node.
func (q *explainer) answerForNode(e *Explanation, node int) {
	n, claim := e.Node, q.NodeInfos[node].Claim
	record, moving := move.Of(claim)
	switch w := n.Waiting; {
	case w != nil:
		// What keeps a node out of moves does not hold up its start or its termination.
		e.Summary = map[bool]string{false: "is starting", true: "is terminating"}[w.Terminating]
		if w.Blocked {
			e.Summary += ", and is blocked"
		}
		e.addWait(claim, w, q.now)
	case moving:
		e.Findings = append(e.Findings, findingsOf(n, claim)...)
		for i, other := range q.NodeInfos {
			if other.Claim != nil && other.Claim.Annotations[joinerv1.ReplacementAnnotation] == record.ID && q.waitOn(i) != nil {
				e.addWait(other.Claim, q.waitOn(i), q.now)
			}
		}
	default:
		e.Findings = append(e.Findings, findingsOf(n, claim)...)
		e.addVerdict()
		e.addRemoval()
	}
	if moving {
		e.Notes = append(e.Notes, fmt.Sprintf("It is in the %s move %s, which began %s ago.", record.Reason, record.ID,
			elapsed(record.Started, q.now)))
	}
	q.addCoverOfNode(e, node)
	e.note("It is unhealthy: ", n.Unhealthy)
	e.note("It has drifted in NodePool "+n.NodePool+": ", n.Drift)
	e.note("It is too full: ", n.TooFull)
	if n.Unneeded != nil {
		e.Notes = append(e.Notes, "It is marked as unneeded, so that it can empty without evictions.")
	}
	if n.Recorded != nil && n.Recorded.LaunchedFor != nil {
		e.note("It was launched for ", n.Recorded.LaunchedFor.String())
	}
}

// findingsOf puts a pause first, and then one blocker of each cause before the others. The NodeClaim may be nil.
func findingsOf(n *Node, claim *karpv1.NodeClaim) []Finding {
	var paused, first, repeated []Finding
	seen := map[disruption.Cause]bool{}
	for _, b := range n.KeptBy {
		f := Finding{Cause: string(b.Cause), Message: b.Reason, Object: b.Object()}
		if advice := blockerAdvice(b.Cause, n.NodePool); advice != "" {
			f.ToDo = []string{advice}
		}
		switch {
		case b.Cause == causeNowhereElse:
			f.Message = b.Object() + " " + b.Reason
		case b.Cause == disruption.CauseHook && claim != nil:
			f.Object = hookObject(claim, b.Name)
		}
		switch {
		case b.Cause == disruption.CausePaused:
			paused = append(paused, f)
		case seen[b.Cause]:
			repeated = append(repeated, f)
		default:
			first = append(first, f)
		}
		seen[b.Cause] = true
	}
	return slices.Concat(paused, first, repeated)
}

// blockerAdvice is empty for the causes whose reasons say what to do.
func blockerAdvice(cause disruption.Cause, pool string) string {
	return map[disruption.Cause]string{
		disruption.CausePaused:              "Run `joiner resume " + pool + "` once the reason for the pause is over.",
		disruption.CauseDoNotDisrupt:        "Remove the annotation.",
		disruption.CausePodDisruptionBudget: budgetAdvice,
		disruption.CauseWorkloadNotReady:    "Fix or delete the pods that do not become Ready.",
		disruption.CauseBudget:              "Check spec.disruption.budgets and their schedules, and look for nodes that are not Ready.",
		disruption.CauseHook:                hookAdvice,
		disruption.CauseConsolidateAfter:    "Wait, or lower spec.disruption.consolidateAfter.",
		disruption.CauseConsolidationPolicy: "Set spec.disruption.consolidationPolicy to WhenEmptyOrUnderutilized.",
		disruption.CauseMinimum:             "Lower spec.minimum.",
		disruption.CauseFeatureGate:         "Turn it on in the controller's --feature-gates. If it is on, give this command that flag too.",
		disruption.CauseBackoff:             "Fix what made the move fail. Joiner tries again by itself.",
		causeNowhereElse:                    "Loosen the workload's rules, or let a NodePool launch a node that meets them.",
	}[cause]
}

func (e *Explanation) addVerdict() {
	n := e.Node
	if len(n.KeptBy) > 0 || n.Verdict == "" {
		e.note("It would stay anyway: ", n.Verdict)
		return
	}
	f := Finding{Cause: CauseNoMove, Message: "nothing blocks it, but " + n.Verdict}
	if advice := map[planner.KeptCause]string{
		planner.KeptSmallSaving:     "Lower minSavings in the NodePoolPolicy or, if the cause is Balanced, change consolidationPolicy.",
		planner.KeptTooFewSpotTypes: "Allow more instance types.",
		planner.KeptForMinValues:    "Allow more instance types, or lower minValues.",
		planner.KeptForSpread:       "To pay less for spread, lower spec.resilience.maxPremium or maxSpotPremium in the NodePoolPolicy.",
		planner.KeptUnknownPrice:    "Give its price with --catalog or a NodeOverlay.",
	}[n.VerdictCause]; advice != "" {
		f.Object, f.ToDo = "NodePool "+n.NodePool, []string{advice}
	}
	e.Findings = append(e.Findings, f)
}

func (e *Explanation) addRemoval() {
	r := e.Node.Removal
	if r == nil {
		return
	}
	if b := r.Payback; b != nil && b.DueSeconds > 0 {
		f := Finding{
			Cause:   CausePayback,
			Message: fmt.Sprintf("the move costs $%s once, and waiting has wasted $%s so far", display.Price(b.Cost), display.Price(b.Wasted)),
		}
		if b.NodePool != "" {
			f.Object = "NodePoolPolicy " + b.NodePool
			f.ToDo = []string{"Wait, or lower spec.consolidation.evictionCost (now " + b.EvictionCost + ")."}
		}
		e.Findings = append(e.Findings, f)
	}
	e.Notes = append(e.Notes, strings.Join(r.sentences(e.Node.ForJobs), " "))
}

// sentences say what the move does, and what it saves.
func (r *Removal) sentences(forJobs bool) (lines []string) {
	if len(r.With) > 0 {
		lines = append(lines, "It goes together with "+someOf(r.With)+".")
	}
	if to := destinations(r.Launch, r.Receivers); to != "" {
		lines = append(lines, "The pods get "+to+".")
	}
	if r.Saving < 0 {
		return append(lines, "That costs "+costText(-r.Saving, forJobs)+" more.")
	}
	return append(lines, "That saves "+costText(r.Saving, forJobs)+".")
}
