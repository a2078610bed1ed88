// Package pool keeps each NodePool's status and hash.
package pool

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/disruption/drift"
	"github.com/joiner-autoscaler/joiner/internal/events"
	"github.com/joiner-autoscaler/joiner/internal/kube"
	"github.com/joiner-autoscaler/joiner/internal/nodeclaim"
	"github.com/joiner-autoscaler/joiner/internal/planner"
	"github.com/joiner-autoscaler/joiner/internal/provider"
	"github.com/joiner-autoscaler/joiner/internal/reconciling"
	"github.com/joiner-autoscaler/joiner/internal/rollout/revisionclient"
	"github.com/joiner-autoscaler/joiner/internal/state"
	"github.com/joiner-autoscaler/joiner/internal/state/observer"
)

// period bounds how stale a status gets, since only the provider knows when a NodeClass changes.
const period = 5 * time.Second

// Controller writes the status and hash of NodePools.
type Controller struct {
	Client    *state.Client
	Observer  *observer.Observer
	Revisions *revisionclient.Client
	Backoff   *nodeclaim.Backoff
	Clock     clock.Clock
	Events    *events.Recorder

	// versions are those of the NodePools at the last pass, by name.
	versions map[string]version
	// impaired are the zones that each NodePool was last told of, by its name.
	impaired map[string][]string
}

// Setup adds the loop to the manager.
func (c *Controller) Setup(mgr manager.Manager) error {
	c.versions, c.impaired = map[string]version{}, map[string][]string{}
	return builder.ControllerManagedBy(mgr).Named("nodepool.status").WithOptions(reconciling.Retrying(period)).
		Watches(&karpv1.NodePool{}, reconciling.WakeAfter(0), builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		Watches(&karpv1.NodeClaim{}, reconciling.WakeAfter(time.Second), builder.WithPredicates(reconciling.NotForPodEvents())).
		Complete(c)
}

// version changes when a NodePool or its NodeClass does, after which its past failures say nothing.
type version struct {
	pool                            types.UID
	poolGeneration, classGeneration int64
}

// Reconcile makes one pass over all NodePools. One that fails blocks no other.
func (c *Controller) Reconcile(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
	usage, err := c.Observer.Usage(ctx)
	if err != nil {
		return reconcile.Result{}, err
	}
	capacities := capacityByPool(usage)
	var failures []error
	for i, cached := range usage.NodePools {
		c.reportZones(cached, &usage.Pools[i], usage.Impaired)
		if err := client.IgnoreNotFound(c.update(ctx, cached.DeepCopy(), &usage.Pools[i], capacities[cached.Name])); err != nil {
			failures = append(failures, fmt.Errorf("pool %s: %w", cached.Name, err))
		}
	}
	for name := range c.versions {
		if !slices.ContainsFunc(usage.NodePools, func(pool *karpv1.NodePool) bool { return pool.Name == name }) {
			delete(c.versions, name)
			delete(c.impaired, name)
			c.Backoff.Reset(name)
		}
	}
	return reconciling.Outcome(period, errors.Join(failures...))
}

func (c *Controller) update(ctx context.Context, pool *karpv1.NodePool, planned *planner.Pool, capacity planner.Resources) error {
	if err := c.stampHash(ctx, pool); err != nil {
		return err
	}
	cloud, err := c.Revisions.ProviderForPool(ctx, pool)
	if err != nil {
		return err
	}
	class, err := cloud.NodeClass(ctx, pool.Spec.Template.Spec.NodeClassRef)
	if err != nil {
		class = provider.NodeClass{
			Reason: karpv1.ReasonNodeClassReadinessUnknown, Message: err.Error(), Generation: pool.Status.NodeClassObservedGeneration,
		}
	}
	current := version{pool.UID, pool.Generation, class.Generation}
	if old, known := c.versions[pool.Name]; known && old != current {
		c.Backoff.Reset(pool.Name)
	}
	c.versions[pool.Name] = current

	seen := observation{class: class, capacity: capacity}
	seen.registering, seen.failure = c.Backoff.Health(pool.Name)
	before := pool.DeepCopy()
	setStatus(pool, seen, c.Clock.Now())
	if err := c.Client.PatchStatus(ctx, pool, before); err != nil {
		return err
	}
	if problem := c.Backoff.Problem(pool.Name); problem != "" {
		c.Events.Warning(pool, "LaunchesFailing", problem)
	}
	if pool.Status.Conditions.IsTrue(karpv1.ConditionReady) && !planned.HasOffering() {
		c.Events.Warning(pool, "NoCompatibleInstanceTypes", "no instance type on offer meets the requirements "+
			planned.Requirements.String())
	}
	return nil
}

// reportZones tells a NodePool of the impaired zones that it could launch in, and of those that it can use again.
func (c *Controller) reportZones(pool *karpv1.NodePool, planned *planner.Pool, impaired kube.ImpairedZones) {
	for _, zone := range c.impaired[pool.Name] {
		if _, still := impaired[zone]; !still {
			c.Events.Normal(pool, "ZonalShiftCleared", "zone "+zone+" gets new nodes again")
		}
	}
	c.impaired[pool.Name] = nil
	for _, zone := range impaired.Names() {
		there := *planned
		there.Requirements = append(slices.Clip(there.Requirements),
			planner.Requirement{Key: corev1.LabelTopologyZone, Operator: planner.In, Values: []string{zone}})
		if there.HasOffering() {
			c.Events.Warning(pool, "ZonalShiftActive", impaired.Describe(zone))
			c.impaired[pool.Name] = append(c.impaired[pool.Name], zone)
		}
	}
}

// stampHash keeps the NodePool's hash current. NodeClaims of another hash version are brought over
// first, so that a crash in between leaves versions that differ, which never counts as drift.
func (c *Controller) stampHash(ctx context.Context, pool *karpv1.NodePool) error {
	if pool.Annotations[karpv1.AnnotationNodePoolHashVersion] != drift.HashVersion {
		claims, err := c.Client.ClaimsIn(ctx, pool.Name)
		if err != nil {
			return err
		}
		for _, claim := range claims {
			if claim.Annotations[karpv1.AnnotationNodePoolHashVersion] == drift.HashVersion {
				continue
			}
			if err := c.stamp(ctx, claim.DeepCopy(), claim, drift.Restamp(pool, claim)); client.IgnoreNotFound(err) != nil {
				return err
			}
		}
	}
	return c.stamp(ctx, pool, pool.DeepCopy(), drift.Hash(pool))
}

func (c *Controller) stamp(ctx context.Context, object, before client.Object, hash string) error {
	object.SetAnnotations(labels.Merge(object.GetAnnotations(), map[string]string{
		karpv1.AnnotationNodePoolHash: hash, karpv1.AnnotationNodePoolHashVersion: drift.HashVersion,
	}))
	return c.Client.PatchChanges(ctx, object, before)
}
