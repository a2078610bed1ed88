// Package static keeps each NodePool that has spec.replicas at that many NodeClaims.
package static

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/disruption/move"
	"github.com/joiner-autoscaler/joiner/internal/events"
	"github.com/joiner-autoscaler/joiner/internal/nodeclaim"
	"github.com/joiner-autoscaler/joiner/internal/nodeclaim/claimclient"
	"github.com/joiner-autoscaler/joiner/internal/nodepool/replicas"
	"github.com/joiner-autoscaler/joiner/internal/provider"
	"github.com/joiner-autoscaler/joiner/internal/reconciling"
	"github.com/joiner-autoscaler/joiner/internal/snapshot"
	"github.com/joiner-autoscaler/joiner/internal/state"
	"github.com/joiner-autoscaler/joiner/internal/state/observer"
)

const (
	// maxPerPass bounds the NodeClaims of one pass, so that a mistyped count can be corrected while it is acted on.
	maxPerPass = 100
	retry      = 2 * time.Second
	// A pass reads all of a NodePool's NodeClaims, so their changes within batchDelay share one.
	batchDelay = 500 * time.Millisecond
)

// Controller scales static NodePools.
type Controller struct {
	Client   *state.Client
	Provider provider.Provider
	Observer *observer.Observer
	Creator  *claimclient.Creator
	Deleter  *claimclient.Deleter
	Clock    clock.Clock
	Events   *events.Recorder

	Gates snapshot.Gates
}

// Setup adds the loop, unless its feature gate is off.
func (c *Controller) Setup(mgr manager.Manager) error {
	if c.Gates.NoStaticPools {
		return nil
	}
	poolOfClaim := reconciling.OnChange(func(queue reconciling.Queue, before, after *karpv1.NodeClaim) {
		if name := cmp.Or(after, before).Labels[karpv1.LabelNodePool]; name != "" {
			queue.AddAfter(reconcile.Request{NamespacedName: client.ObjectKey{Name: name}}, batchDelay)
		}
	})
	return builder.ControllerManagedBy(mgr).Named("nodepool.static").WithOptions(reconciling.Retrying(time.Minute)).
		For(&karpv1.NodePool{}).
		Watches(&karpv1.NodeClaim{}, poolOfClaim, builder.WithPredicates(reconciling.NotForPodEvents())).
		Complete(reconcile.AsReconciler(c.Client, c))
}

func (c *Controller) Reconcile(ctx context.Context, pool *karpv1.NodePool) (reconcile.Result, error) {
	if pool.Spec.Replicas == nil || pool.DeletionTimestamp != nil || !c.Provider.Serves(pool.Spec.Template.Spec.NodeClassRef) {
		return reconcile.Result{}, nil
	}
	claims, err := c.Client.ClaimsIn(ctx, pool.Name)
	if err != nil {
		return reconcile.Result{}, err
	}
	lacking, counted := replicas.Shortfall(pool, claims)
	for _, claim := range claims {
		// The place of a node that terminates first is free only when its NodeClaim is gone.
		if record, _ := move.Of(claim); record.TerminateFirst && claim.DeletionTimestamp != nil && lacking > 0 {
			lacking--
		}
	}
	switch {
	case lacking > 0:
		err = c.grow(ctx, pool, lacking, len(claims))
	case lacking < 0:
		err = c.shrink(ctx, counted, int(-lacking))
	default:
		return reconcile.Result{}, nil
	}
	if err != nil && !errors.Is(err, state.ErrCRDDeleting) && !errors.Is(err, claimclient.ErrOverLimit) {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: retry}, nil
}

func (c *Controller) grow(ctx context.Context, pool *karpv1.NodePool, lacking int64, existing int) error {
	offered := c.Observer.PoolOfferings(ctx, pool)
	lacking = min(lacking, replicas.NodesLeft(pool, existing))
	if lacking <= 0 {
		offered.Problem = fmt.Sprintf("its %d nodes, those being deleted included, are all that spec.limits.nodes allows", existing)
	}
	if offered.Problem != "" {
		c.Events.Warning(pool, "ScaleUpBlocked", "The pool has fewer nodes than spec.replicas: "+offered.Problem)
		return nil
	}
	if !pool.Status.Conditions.IsTrue(karpv1.ConditionReady) {
		return nil
	}
	// NodeClaims deleted along with their CRD still have their instances.
	if err := c.Client.CheckCRDsPresent(ctx); err != nil {
		return err
	}
	request := claimclient.Request{Reason: "provisioned"}
	for range min(lacking, maxPerPass) {
		request.Claims = append(request.Claims, nodeclaim.New(pool, offered))
	}
	_, err := c.Creator.Create(ctx, request)
	return err
}

func (c *Controller) shrink(ctx context.Context, claims []*karpv1.NodeClaim, surplus int) error {
	members := make([]replicas.Member, len(claims))
	for i, claim := range claims {
		members[i].Claim = claim
		nodes, err := c.Client.NodesByProviderID(ctx, claim.Status.ProviderID)
		if len(nodes) > 0 {
			members[i].Node = nodes[0]
			members[i].Pods, err = c.Client.PodsOn(ctx, nodes[0].Name)
		}
		if err != nil {
			return err
		}
	}
	replicas.SortForRemoval(members, c.Clock.Now())
	for _, member := range members[:min(surplus, len(members))] {
		if err := c.Deleter.Delete(ctx, member.Claim, "scaled_down"); err != nil {
			return err
		}
	}
	return nil
}
