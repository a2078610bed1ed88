package budget

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/disruption/pause"
	"github.com/joiner-autoscaler/joiner/internal/kube"
)

// DeadAfter is how long a node is not Ready before it counts as dead. It outlasts a reboot, and the five
// minutes after which Kubernetes evicts the node's pods.
const DeadAfter = 15 * time.Minute

// isDead reports whether a node has not been Ready for DeadAfter.
func isDead(node *corev1.Node, now time.Time) bool {
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady {
			since := condition.LastTransitionTime
			return kube.IsDown(node) && !since.IsZero() && now.Sub(since.Time) >= DeadAfter
		}
	}
	return false
}

// deadNode is what the ledger knows of one.
type deadNode struct {
	zone string
}

// health counts the nodes of a pool, a zone or all pools.
type health struct {
	nodes, notReady int
}

func (h *health) count(ready bool) {
	h.nodes++
	if !ready {
		h.notReady++
	}
}

// isOutage reports whether so many are not Ready that the nodes themselves are probably not at fault.
// Kubernetes' node controller also needs three to call a zone unhealthy.
func (h health) isOutage() bool {
	return h.notReady >= 3 && 3*h.notReady > h.nodes
}

// outage names the nodes whose failure may have the same cause as that of a dead node, such as a partition, or returns nil.
func (l *Ledger) outage(account *account, node *deadNode) (scope string, found *health) {
	switch zone := l.zones[node.zone]; {
	case account.isOutage():
		return "its pool", &account.health
	case zone != nil && zone.isOutage():
		return "its zone", zone
	case l.all.notReady > 1 && l.all.notReady == l.all.nodes:
		return "all pools", &l.all
	default:
		return "", nil
	}
}

// countedDead returns how many of a pool's dead nodes use its budget, for being part of an outage.
func (l *Ledger) countedDead(account *account) (count int) {
	for _, node := range account.dead {
		if _, found := l.outage(account, node); found != nil {
			count++
		}
	}
	return count
}

// Exhausted says why, if nodes that are not Ready use up a pool's budget by themselves, or returns "".
func (l *Ledger) Exhausted(pool string) string {
	account := l.accounts[pool]
	if account == nil {
		return ""
	}
	dead := l.countedDead(account)
	used, limit := account.notReady-len(account.dead)+dead, Unlimited
	for _, reason := range []karpv1.DisruptionReason{karpv1.DisruptionEmpty, karpv1.DisruptionUnderutilized, karpv1.DisruptionDrifted} {
		if allowed := l.Limit(pool, reason); allowed > 0 {
			limit = min(limit, allowed)
		}
	}
	if used < limit {
		return ""
	}
	message := fmt.Sprintf("The disruption budget of %d is used up by %d nodes that are not Ready", limit, used)
	if used == 1 {
		message = "The disruption budget of 1 is used up by a node that is not Ready"
	}
	if dead > 0 {
		return message + ". So many nodes are down that it may be a network partition; fix the cause, or delete their NodeClaims"
	}
	return message + fmt.Sprintf(". A node stops counting after %.0f minutes, or when it is gone", DeadAfter.Minutes())
}

// HasDead reports whether the NodeClaim's node was counted as dead.
func (l *Ledger) HasDead(claim *karpv1.NodeClaim) bool {
	account := l.accounts[claim.Labels[karpv1.LabelNodePool]]
	return account != nil && account.dead[claim.Name] != nil
}

// Outage says how many nodes are down, if the NodeClaim's node is dead and part of an outage. Otherwise it returns "".
func (l *Ledger) Outage(claim *karpv1.NodeClaim) string {
	if !l.HasDead(claim) {
		return ""
	}
	account := l.accounts[claim.Labels[karpv1.LabelNodePool]]
	scope, found := l.outage(account, account.dead[claim.Name])
	if found == nil {
		return ""
	}
	return fmt.Sprintf("%d of the %d nodes in %s are not Ready, which may be a network partition", found.notReady, found.nodes, scope)
}

// DeadBlocker says why a dead node with no pods may not go now, or returns "". HasDead must be true of the NodeClaim.
// Dead nodes go at the pace of the budget for Empty nodes, beside the healthy ones that use it.
func (l *Ledger) DeadBlocker(claim *karpv1.NodeClaim) string {
	pool := claim.Labels[karpv1.LabelNodePool]
	account := l.accounts[pool]
	if outage := l.Outage(claim); outage != "" {
		return outage
	}
	leaving := 0
	for name := range account.dead {
		if account.leaving[name] && name != claim.Name {
			leaving++
		}
	}
	switch limit := l.Limit(pool, karpv1.DisruptionEmpty); {
	case account.pause != nil:
		return "its pool is " + pause.Describe(account.pause)
	case limit == 0:
		return "spec.disruption.budgets of its pool allows no node to go as Empty now"
	case leaving >= limit:
		return "its pool's budget is used up by other dead nodes that are being removed"
	default:
		return ""
	}
}

// TakeDead counts a dead node as being removed. HasDead must be true of the NodeClaim.
func (l *Ledger) TakeDead(claim *karpv1.NodeClaim) {
	l.accounts[claim.Labels[karpv1.LabelNodePool]].leaving[claim.Name] = true
}
