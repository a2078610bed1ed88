package status

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/analysis/display"
	"github.com/joiner-autoscaler/joiner/internal/analysis/waiting"
	"github.com/joiner-autoscaler/joiner/internal/disruption"
	"github.com/joiner-autoscaler/joiner/internal/disruption/health"
	"github.com/joiner-autoscaler/joiner/internal/disruption/move"
	"github.com/joiner-autoscaler/joiner/internal/kube"
	"github.com/joiner-autoscaler/joiner/internal/snapshot"
)

const (
	// longBlock is how long a hook or a PodDisruptionBudget may hold a node up. Short waits are what they are for.
	longBlock = 5 * time.Minute
	// longRemoval is how long a move or a termination may take.
	longRemoval = time.Hour
)

// waits returns, by NodeClaim, what those that are starting or terminating wait for.
func (in Input) waits() map[string]*waiting.Wait {
	onNode := map[string][]*corev1.Pod{}
	for _, pod := range in.Objects.Pods {
		if pod.Spec.NodeName != "" {
			onNode[pod.Spec.NodeName] = append(onNode[pod.Spec.NodeName], pod)
		}
	}
	waits, pdbs := map[string]*waiting.Wait{}, kube.NewPDBs(in.Objects.Budgets)
	for _, claim := range in.Objects.NodeClaims {
		if wait := waiting.For(waiting.Input{Claim: claim, Pods: onNode[claim.Status.NodeName], PDBs: pdbs, Now: in.Now}); wait != nil {
			waits[claim.Name] = wait
		}
	}
	return waits
}

// nodes lists the NodeClaims that are starting or terminating, and Joiner's nodes that are unhealthy or not Ready.
func (in Input) nodes() []Item {
	waits := in.waits()
	var items []Item
	for _, info := range in.Snapshot.NodeInfos {
		if info.Claim == nil {
			continue
		}
		item := Item{Section: Nodes, Object: "NodeClaim " + info.Claim.Name, Command: "joiner explain nodeclaim/" + info.Claim.Name}
		switch wait := waits[info.Claim.Name]; {
		case wait != nil:
			limit, state := longStart, "starting"
			if wait.Terminating {
				limit, state = longRemoval, "terminating"
			}
			if wait.Blocked {
				limit = longBlock
			}
			item.Message, item.Since = state+": "+wait.Message, wait.Since
			// The controller reports a failing termination only once it has lasted.
			item.NeedsAttention = wait.Cause == waiting.CauseTerminationFailing || in.Now.Sub(wait.Since) > limit
		case health.IsUnhealthy(info.Claim):
			item.Since = info.Claim.Status.Conditions.Get(joinerv1.ConditionUnhealthy).LastTransitionTime.Time
			item.Message = "its Node " + info.Claim.Status.NodeName + " is unhealthy: " + health.Describe(info.Claim)
			item.NeedsAttention = !move.IsLeaving(info.Node, info.Claim) && in.Now.Sub(item.Since) > longBlock
		case info.Node != nil && !kube.IsReady(info.Node):
			for _, condition := range info.Node.Status.Conditions {
				if condition.Type == corev1.NodeReady {
					item.Since = condition.LastTransitionTime.Time
				}
			}
			item.Message, item.NeedsAttention = "its Node "+info.Node.Name+" is not Ready", in.Now.Sub(item.Since) > longBlock
		default:
			continue
		}
		items = append(items, item)
	}
	return items
}

// blockedDrift has an item for each object that keeps drifted nodes from being replaced. Budgets and pauses are meant to.
func (in Input) blockedDrift() []Item {
	causes := []disruption.Cause{
		disruption.CauseDoNotDisrupt, disruption.CausePodDisruptionBudget, disruption.CauseWorkloadNotReady, disruption.CauseHook,
	}
	type group struct {
		Item
		nodes  []string
		reason string
	}
	groups, pdbs := map[string]*group{}, kube.NewPDBs(in.Objects.Budgets)
	for _, info := range in.Snapshot.NodeInfos {
		if info.Claim == nil || info.Node == nil || move.IsLeaving(info.Node, info.Claim) ||
			!info.Claim.Status.Conditions.IsTrue(karpv1.ConditionDrifted) {
			continue
		}
		at := slices.IndexFunc(info.Blockers, func(b disruption.Blocker) bool { return slices.Contains(causes, b.Cause) })
		if at < 0 {
			continue
		}
		blocker, since := info.Blockers[at], info.Claim.Status.Conditions.Get(karpv1.ConditionDrifted).LastTransitionTime.Time
		g := groups[blocker.Object()]
		if g == nil {
			g = &group{reason: blocker.Reason}
			g.Item = Item{Section: Nodes, Object: blocker.Object(), Since: since, Command: "joiner explain node/" + info.Node.Name}
			groups[g.Object] = g
		}
		if g.nodes = append(g.nodes, info.Node.Name); since.Before(g.Since) {
			g.Since = since
		}
		g.NeedsAttention = g.NeedsAttention || blocker.Cause == disruption.CausePodDisruptionBudget &&
			slices.ContainsFunc(info.Pods, func(bound snapshot.BoundPod) bool { return neverOpens(pdbs, bound.Pod) })
	}
	var items []Item
	for _, g := range groups {
		g.Message = fmt.Sprintf("keeps %s (%s): %s", display.Count(len(g.nodes), "drifted node"), display.SomeOf(g.nodes, 2), g.reason)
		items = append(items, g.Item)
	}
	return items
}

// neverOpens tells a pod whose budgets allow no eviction even with every replica healthy from one whose budget is exhausted for now.
func neverOpens(pdbs *kube.PDBs, pod *corev1.Pod) bool {
	return pdbs.NeverAllows(pod) || slices.ContainsFunc(pdbs.Covering(pod), func(budget *policyv1.PodDisruptionBudget) bool {
		return budget.Status.DesiredHealthy >= budget.Status.ExpectedPods
	})
}

// moves lists the moves that still have a node to drain.
func (in Input) moves() []Item {
	nodes, records := map[string][]string{}, map[string]move.Move{}
	for _, claim := range in.Objects.NodeClaims {
		if record, moving := move.Of(claim); moving && claim.DeletionTimestamp == nil {
			nodes[record.ID] = append(nodes[record.ID], claim.Status.NodeName)
			if records[record.ID].Phase != joinerv1.DisruptionDraining {
				records[record.ID] = record.Move
			}
		}
	}
	var items []Item
	for id, m := range records {
		slices.Sort(nodes[id])
		message := fmt.Sprintf("%s: removes %s as %s", m.Phase, display.SomeOf(nodes[id], 3), m.Reason)
		if m.Launches > 0 {
			message += ", with " + display.Count(m.Launches, "replacement")
		}
		if m.TerminateFirst {
			message += ", before its replacement is launched"
		}
		if m.Saving > 0 {
			message += ", to save $" + display.Price(m.Saving) + "/h"
		}
		items = append(items, Item{
			Section: Moves, Object: "NodeDisruption " + id, Message: message, Since: m.Started,
			NeedsAttention: in.Now.Sub(m.Started) > longRemoval, Command: "joiner explain node/" + nodes[id][0],
		})
	}
	return items
}
