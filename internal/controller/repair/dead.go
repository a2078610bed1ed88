package repair

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/disruption/budget"
	"github.com/joiner-autoscaler/joiner/internal/disruption/health"
	"github.com/joiner-autoscaler/joiner/internal/extension"
	"github.com/joiner-autoscaler/joiner/internal/kube"
	"github.com/joiner-autoscaler/joiner/internal/state"
)

// removeDead deletes the NodeClaims of dead nodes that have no pods, and says when nodes that are not Ready use up a budget.
func (c *Controller) removeDead(ctx context.Context) error {
	nodes, err := state.All[corev1.Node](ctx, c.Client)
	if err != nil || !slices.ContainsFunc(nodes, kube.IsDown) {
		return err
	}
	claims, claimsErr := c.Client.Claims(ctx)
	pools, poolsErr := c.Client.Pools(ctx)
	pauses, pausesErr := state.All[joinerv1.DisruptionPause](ctx, c.Client)
	if err := errors.Join(claimsErr, poolsErr, pausesErr); err != nil {
		return err
	}
	now := c.Clock.Now()
	pairs := kube.PairByProviderID(nodes, claims)
	budgets := countNodes(pairs, pools, pauses, now)
	var dead []kube.Pair
	for _, pair := range pairs {
		if pair.Claim != nil && budgets.HasDead(pair.Claim) && pair.Claim.DeletionTimestamp == nil && pair.Node.DeletionTimestamp == nil {
			dead = append(dead, pair)
		}
	}
	for _, pool := range pools {
		if message := budgets.Exhausted(pool.Name); message != "" {
			c.Events.Warning(pool, "DisruptionBlocked", message)
		}
	}
	var failures []error
	for _, pair := range dead {
		if err := c.removeIfEmpty(ctx, budgets, pair); !errors.Is(err, state.ErrCRDDeleting) {
			failures = append(failures, err)
		}
	}
	return errors.Join(failures...)
}

func countNodes(pairs []kube.Pair, pools []*karpv1.NodePool, pauses []*joinerv1.DisruptionPause, now time.Time) *budget.Ledger {
	ledger := budget.NewLedger(pools, pauses, now)
	for _, pair := range pairs {
		if pair.Claim != nil {
			ledger.Count(pair.Claim, pair.Node)
		}
	}
	return ledger
}

func (c *Controller) removeIfEmpty(ctx context.Context, budgets *budget.Ledger, dead kube.Pair) error {
	pods, podsErr := c.Client.PodsOn(ctx, dead.Node.Name)
	hooks, hooksErr := c.Extensions.Hooks(ctx)
	if err := errors.Join(podsErr, hooksErr); err != nil {
		return err
	}
	candidate := extension.Candidate{Claim: dead.Claim, Node: dead.Node, Reason: karpv1.DisruptionEmpty}
	blocker := cmp.Or(dead.DuplicateProblem(), removalBlocker(dead.Node, pods, c.Clock.Now()), budgets.DeadBlocker(dead.Claim))
	if blocker == "" && !hooks.Approves(ctx, candidate) {
		objection := hooks.Objection(ctx, candidate)
		if objection == "" {
			// The handlers have yet to answer.
			return nil
		}
		blocker = "it is held by " + objection
	}
	symptom := fmt.Sprintf("has not been Ready for over %.0f minutes", budget.DeadAfter.Minutes())
	if blocker != "" && health.IsUnhealthy(dead.Claim) {
		// A move repairs it, or says why not.
		return nil
	}
	if blocker != "" {
		c.Events.Warning(dead.Node, "NodeRepairBlocked", fmt.Sprintf("The node %s, and stays because %s. To remove it, delete NodeClaim %s",
			symptom, blocker, dead.Claim.Name))
		return nil
	}
	budgets.TakeDead(dead.Claim)
	if err := c.Deleter.Delete(ctx, dead.Claim, "unhealthy"); err != nil {
		return err
	}
	c.Events.Warning(dead.Node, "NodeRepair", "Removing the node, which "+symptom+" and has no pods")
	return nil
}

// removalBlocker says what on a dead node keeps it, or returns "". A terminating pod does, since it may still run where nobody can see it.
// DaemonSet and static pods do not: every node has them, Kubernetes never evicts them, and they only serve the node.
func removalBlocker(node *corev1.Node, pods []*corev1.Pod, now time.Time) string {
	if kube.NodeDoNotDisrupt(node) {
		return "it has " + karpv1.AnnotationDoNotDisrupt
	}
	if health.DoNotRepair(node) {
		return "it has " + karpv1.AnnotationDoNotRepair
	}
	var blockers []string
	for _, pod := range pods {
		name := "pod " + pod.Namespace + "/" + pod.Name
		switch {
		case kube.DoNotDisrupt(pod, now).Active:
			blockers = append(blockers, name+" has "+karpv1.AnnotationDoNotDisrupt)
		case !kube.IsFinished(pod) && !kube.IsDaemon(pod) && !kube.IsMirror(pod):
			blockers = append(blockers, name+" may still be running on it")
		}
	}
	if len(blockers) == 0 {
		return ""
	}
	// The same pod is named each time, so that the event is not repeated.
	return slices.Min(blockers)
}
