// Package repair removes dead nodes that have no pods and, if its feature gate is on, marks the nodes that stay unhealthy.
package repair

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/disruption/health"
	"github.com/joiner-autoscaler/joiner/internal/disruption/pause"
	"github.com/joiner-autoscaler/joiner/internal/events"
	"github.com/joiner-autoscaler/joiner/internal/kube"
	"github.com/joiner-autoscaler/joiner/internal/nodeclaim/claimclient"
	"github.com/joiner-autoscaler/joiner/internal/provider"
	"github.com/joiner-autoscaler/joiner/internal/reconciling"
	"github.com/joiner-autoscaler/joiner/internal/snapshot"
	"github.com/joiner-autoscaler/joiner/internal/state"
	"github.com/joiner-autoscaler/joiner/internal/state/extensions"
)

const (
	period = 5 * time.Second
	// downDrainTime is for hooks, and for a kubelet that is not Ready but can still stop its pods.
	downDrainTime = time.Minute
)

// Controller removes dead nodes, and marks or removes unhealthy ones.
type Controller struct {
	Client     *state.Client
	Provider   provider.Provider
	Deleter    *claimclient.Deleter
	Extensions *extensions.Registry
	Clock      clock.Clock
	Events     *events.Recorder

	Gates snapshot.Gates

	// cleared is set once the gate is off and no NodeClaim has the condition.
	cleared bool
}

// Setup adds the loops.
func (c *Controller) Setup(mgr manager.Manager) error {
	return errors.Join(reconciling.Every(mgr, "node.dead", period, c.removeDead), reconciling.Every(mgr, "node.repair", period, c.pass))
}

// pass keeps the condition Unhealthy, which makes a move replace the node. With the gate off it only removes the condition.
func (c *Controller) pass(ctx context.Context) error {
	if c.cleared {
		return nil
	}
	claims, claimsErr := c.Client.Claims(ctx)
	if claimsErr != nil {
		return claimsErr
	}
	cases, err := c.triage(ctx, claims)
	if err != nil {
		return err
	}
	var failures []error
	marked := map[string]Case{}
	for _, unhealthy := range cases {
		// No move takes a node that has no NodePool, or is not initialized.
		hasMove := unhealthy.Claim.Labels[karpv1.LabelNodePool] != "" && unhealthy.Claim.Status.Conditions.IsTrue(karpv1.ConditionInitialized)
		if hasMove && !c.Gates.LegacyRepair {
			marked[unhealthy.Claim.Name] = unhealthy
		} else {
			failures = append(failures, c.deleteAtOnce(ctx, unhealthy))
		}
	}
	for _, claim := range claims {
		if unhealthy, found := marked[claim.Name]; found {
			failures = append(failures, c.mark(ctx, unhealthy))
		} else if health.IsUnhealthy(claim) {
			edited := claim.DeepCopy()
			edited.EditConditions(c.Clock.Now()).Remove(joinerv1.ConditionUnhealthy)
			failures = append(failures, c.Client.PatchStatus(ctx, edited, claim))
		}
	}
	c.cleared = !c.Gates.NodeRepair && len(failures) == 0
	return errors.Join(slices.DeleteFunc(failures, func(err error) bool {
		return errors.Is(err, state.ErrCRDDeleting) || apierrors.IsNotFound(err) || apierrors.IsConflict(err)
	})...)
}

func (c *Controller) triage(ctx context.Context, claims []*karpv1.NodeClaim) ([]Case, error) {
	if !c.Gates.NodeRepair {
		return nil, nil
	}
	nodes, nodesErr := state.All[corev1.Node](ctx, c.Client)
	pools, poolsErr := c.Client.Pools(ctx)
	pauses, pausesErr := state.All[joinerv1.DisruptionPause](ctx, c.Client)
	if err := errors.Join(nodesErr, poolsErr, pausesErr); err != nil {
		return nil, err
	}
	now := c.Clock.Now()
	cases := Triage(c.Provider.RepairPolicies(), nodes, claims, pauses, now)
	if len(cases) > 0 && !c.Gates.LegacyRepair {
		// Small pools each stay under the limit, even if a whole zone is cut off.
		ledger := countNodes(kube.PairByProviderID(nodes, claims), pools, pauses, now)
		for i := range cases {
			cases[i].TooMany = cmp.Or(cases[i].TooMany, ledger.Outage(cases[i].Claim))
		}
	}
	return cases, nil
}

// mark writes the condition. It also ends the termination of a node that cannot be drained, whoever deleted its NodeClaim.
func (c *Controller) mark(ctx context.Context, unhealthy Case) error {
	reason, message := joinerv1.ReasonToleranceExceeded, "it has shown "+unhealthy.Symptom+" for too long"
	if unhealthy.TooMany != "" {
		reason, message = joinerv1.ReasonTooManyUnhealthyNodes, message+", but "+unhealthy.TooMany
	}
	claim := unhealthy.Claim.DeepCopy()
	claim.EditConditions(c.Clock.Now()).Set(joinerv1.ConditionUnhealthy, metav1.ConditionTrue, reason, message)
	if err := c.Client.PatchStatus(ctx, claim, unhealthy.Claim); err != nil {
		return err
	}
	if claim.DeletionTimestamp != nil && unhealthy.Paused == nil && health.CannotDrain(unhealthy.Node, claim) {
		return c.Deleter.ForceDelete(ctx, claim, "unhealthy", downDrainTime)
	}
	return nil
}

// deleteAtOnce is forceful repair: outside budgets, with no drain and no replacement first.
func (c *Controller) deleteAtOnce(ctx context.Context, unhealthy Case) error {
	stays := func(why string) string {
		return fmt.Sprintf("The node shows %s, and stays because %s. To remove it, delete NodeClaim %s", unhealthy.Symptom, why, unhealthy.Claim.Name)
	}
	blocked := unhealthy.TooMany
	switch {
	case unhealthy.Paused != nil:
		blocked = stays("its pool is " + pause.Describe(unhealthy.Paused))
	case health.DoNotRepair(unhealthy.Node):
		blocked = stays("it has " + karpv1.AnnotationDoNotRepair)
	}
	if blocked != "" {
		c.Events.Warning(unhealthy.Node, "NodeRepairBlocked", blocked)
		return nil
	}
	c.Events.Warning(unhealthy.Node, "NodeRepair", "Replacing the node, which has shown "+unhealthy.Symptom+" for too long")
	return c.Deleter.ForceDelete(ctx, unhealthy.Claim, "unhealthy", 0)
}
