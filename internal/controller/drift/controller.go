// Package drift keeps the Drifted condition of NodeClaims.
package drift

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/disruption/drift"
	"github.com/joiner-autoscaler/joiner/internal/events"
	"github.com/joiner-autoscaler/joiner/internal/nodeclaim"
	"github.com/joiner-autoscaler/joiner/internal/nodeclaim/claimclient"
	"github.com/joiner-autoscaler/joiner/internal/nodepool/team"
	"github.com/joiner-autoscaler/joiner/internal/provider"
	"github.com/joiner-autoscaler/joiner/internal/reconciling"
	"github.com/joiner-autoscaler/joiner/internal/rollout/revisionclient"
	"github.com/joiner-autoscaler/joiner/internal/state"
	"github.com/joiner-autoscaler/joiner/internal/state/observer"
)

const (
	recheck   = 5 * time.Minute
	classPoll = 2 * time.Second
)

// Controller checks NodeClaims for drift.
type Controller struct {
	Client    *state.Client
	Provider  provider.Provider
	Deleter   *claimclient.Deleter
	Revisions *revisionclient.Client
	Observer  *observer.Observer
	Clock     clock.Clock
	Events    *events.Recorder

	RegistrationTimeout time.Duration

	// full is nil until the first poll.
	full atomic.Pointer[fullNodes]
}

// Setup adds the loop.
func (c *Controller) Setup(mgr manager.Manager) error {
	changed, filled := make(chan event.GenericEvent), make(chan event.GenericEvent)
	classes := classWatcher{Controller: c, changed: changed}
	return errors.Join(
		reconciling.Every(mgr, "nodeclass.changes", classPoll, classes.poll),
		reconciling.Every(mgr, "node.full", fullNodePoll, func(ctx context.Context) error { return c.pollFullNodes(ctx, filled) }),
		builder.ControllerManagedBy(mgr).Named("nodeclaim.drift").WithOptions(reconciling.Retrying(recheck)).
			For(&karpv1.NodeClaim{}, builder.WithPredicates(predicate.Funcs{UpdateFunc: mayHaveDrifted})).
			Watches(&karpv1.NodePool{}, state.EnqueueClaimsOfPool(c.Client),
				builder.WithPredicates(predicate.GenerationChangedPredicate{})).
			WatchesRawSource(c.Client.WatchOptional(&joinerv1.NodePoolPolicy{}, state.EnqueueClaimsOfPool(c.Client))).
			WatchesRawSource(c.Client.WatchOptional(&joinerv1.NodePoolRollout{}, onPhaseChange{state.EnqueueClaimsOfPool(c.Client)})).
			WatchesRawSource(c.Client.WatchOptional(&joinerv1.TeamPool{}, state.EnqueueClaimsOfTeam(c.Client))).
			Watches(&corev1.Namespace{}, state.EnqueueClaimsOfTeam(c.Client), builder.WithPredicates(predicate.LabelChangedPredicate{})).
			WatchesRawSource(source.Channel(changed, state.EnqueueClaimsOfPool(c.Client))).
			WatchesRawSource(source.Channel(filled, &handler.EnqueueRequestForObject{})).
			Complete(reconcile.AsReconciler(c.Client, c)),
	)
}

// mayHaveDrifted ignores the frequent updates that cannot matter, since a check may call the cloud.
func mayHaveDrifted(update event.UpdateEvent) bool {
	was, wasClaim := update.ObjectOld.(*karpv1.NodeClaim)
	is, isClaim := update.ObjectNew.(*karpv1.NodeClaim)
	if !wasClaim || !isClaim {
		return true
	}
	for _, condition := range []string{karpv1.ConditionLaunched, karpv1.ConditionInitialized, karpv1.ConditionDrifted} {
		if was.Status.Conditions.IsTrue(condition) != is.Status.Conditions.IsTrue(condition) {
			return true
		}
	}
	return !maps.Equal(was.Labels, is.Labels) || !maps.Equal(was.Annotations, is.Annotations)
}

// onPhaseChange ignores a rollout's reports of progress, which come with every node that is replaced.
type onPhaseChange struct{ handler.EventHandler }

func (h onPhaseChange) Update(ctx context.Context, update event.UpdateEvent, queue reconciling.Queue) {
	summary := func(object client.Object) string {
		rollout, _ := object.(*joinerv1.NodePoolRollout)
		status := &rollout.Status
		return fmt.Sprintln(rollout.Generation, status.Phase, status.CurrentRevision, status.TargetRevision, status.LaunchRevision)
	}
	if summary(update.ObjectOld) != summary(update.ObjectNew) {
		h.EventHandler.Update(ctx, update, queue)
	}
}

// classWatcher announces the NodePools whose NodeClass has changed. It asks the
// provider, because a class also changes when its selectors resolve differently.
type classWatcher struct {
	*Controller
	changed chan<- event.GenericEvent
	seen    map[string]provider.NodeClass
}

func (w *classWatcher) poll(ctx context.Context) error {
	pools, err := w.Client.Pools(ctx)
	if err != nil {
		return err
	}
	classes := make(map[string]provider.NodeClass, len(pools))
	for _, pool := range pools {
		at, revisionErr := w.Revisions.ProviderForPool(ctx, pool)
		class, err := at.NodeClass(ctx, pool.Spec.Template.Spec.NodeClassRef)
		if revisionErr != nil || err != nil {
			// The NodePool's own conditions report this.
			class = w.seen[pool.Name]
		}
		classes[pool.Name] = class
		if reflect.DeepEqual(class, w.seen[pool.Name]) {
			continue
		}
		select {
		case w.changed <- event.GenericEvent{Object: pool}:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	w.seen = classes
	return nil
}

func (c *Controller) Reconcile(ctx context.Context, claim *karpv1.NodeClaim) (reconcile.Result, error) {
	name := claim.Labels[karpv1.LabelNodePool]
	if name == "" || claim.DeletionTimestamp != nil || !c.Client.Serves(claim) ||
		!claim.Status.Conditions.IsTrue(karpv1.ConditionLaunched) {
		return reconcile.Result{}, nil
	}
	var pool karpv1.NodePool
	if err := c.Client.Get(ctx, client.ObjectKey{Name: name}, &pool); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	now, before := c.Clock.Now(), claim.DeepCopy()
	// A failed look-up is no evidence either way, so it leaves the condition as it is.
	reason, err := c.reason(ctx, &pool, claim, now)
	if err != nil {
		return reconcile.Result{}, fmt.Errorf("checking NodeClaim %s for drift: %w", claim.Name, err)
	}
	message := reason
	if full := c.fullMessage(claim); reason == "" && full != "" {
		reason, message = drift.ReasonDaemonSetDoesNotFit, full
	}
	if reason == "" {
		claim.EditConditions(now).Remove(karpv1.ConditionDrifted)
	} else {
		claim.EditConditions(now).Set(karpv1.ConditionDrifted, metav1.ConditionTrue, reason, message)
	}
	next := wait.Jitter(recheck*9/10, 0.1)
	if team.IsStranded(claim, reason) {
		left := claim.CreationTimestamp.Add(c.RegistrationTimeout).Sub(now)
		if left <= 0 {
			return reconciling.Outcome(0, c.Deleter.Delete(ctx, claim, nodeclaim.ReasonDrifted))
		}
		next = min(next, left)
	}
	if at, expires := drift.ExpiresAt(claim); expires && at.After(now) {
		next = min(next, at.Sub(now))
	}
	return reconciling.Outcome(next, client.IgnoreNotFound(c.Client.PatchStatus(ctx, claim, before)))
}

func (c *Controller) reason(ctx context.Context, pool *karpv1.NodePool, claim *karpv1.NodeClaim, now time.Time) (string, error) {
	if reason, err := c.teamDrift(ctx, pool, claim); reason != "" || err != nil {
		return reason, err
	}
	if reason := drift.FromPool(pool, claim); reason != "" {
		return reason, nil
	}
	if at, expires := drift.ExpiresAt(claim); expires && !at.After(now) {
		if policy, err := c.Client.PolicyOf(ctx, pool.Name); err != nil || drift.ExpiresWithinBudgets(policy, claim) {
			return drift.ReasonExpired, err
		}
	}
	revised, err := c.Revisions.Installed(ctx)
	if err != nil {
		return "", err
	}
	rolloutState, err := c.Revisions.State(ctx, pool.Name, claim.Spec.NodeClassRef)
	if err != nil {
		return "", err
	}
	current := rolloutState.Revision(rolloutState.Status.CurrentRevision)
	switch {
	case !revised:
		return fromProvider(ctx, c.Provider, pool, claim, now)
	case rolloutState.LaunchesFailed():
		return "", nil
	case current == nil:
		return lastProviderDrift(claim), nil
	case rolloutState.IsRolledBack(claim):
		return joinerv1.ReasonRevisionRolledBack, nil
	case rolloutState.IsDeferred(claim):
		return "", nil
	default:
		return fromProvider(ctx, c.Provider.At(current), pool, claim, now)
	}
}

func fromProvider(
	ctx context.Context, cloud provider.Provider, pool *karpv1.NodePool, claim *karpv1.NodeClaim, now time.Time,
) (string, error) {
	// The types of a class that is not ready may be incomplete.
	class, err := cloud.NodeClass(ctx, pool.Spec.Template.Spec.NodeClassRef)
	if err != nil || !class.Ready {
		return lastProviderDrift(claim), err
	}
	types, err := cloud.InstanceTypes(ctx, pool)
	if err != nil {
		return "", err
	}
	if reason := drift.FromCatalog(types, claim, now); reason != "" && !class.Incomplete {
		return reason, nil
	}
	reason, err := cloud.Drift(ctx, claim)
	if errors.Is(err, provider.ErrNotFound) {
		return lastProviderDrift(claim), nil
	}
	return reason, err
}

// lastProviderDrift returns the NodeClaim's drift, unless it is of a kind that can be found without the provider.
func lastProviderDrift(claim *karpv1.NodeClaim) string {
	drifted := claim.Status.Conditions.Get(karpv1.ConditionDrifted)
	if drifted == nil {
		return ""
	}
	switch drifted.Reason {
	case karpv1.ReasonNodePoolDrifted, karpv1.ReasonRequirementsDrifted, drift.ReasonExpired, joinerv1.ReasonRevisionRolledBack,
		joinerv1.ReasonTeamPoolDrifted, joinerv1.ReasonTeamPoolWithdrawn, drift.ReasonDaemonSetDoesNotFit:
		return ""
	default:
		return drifted.Reason
	}
}
