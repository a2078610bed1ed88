// Package observer builds snapshots of the live cluster, from cached objects and from what the provider offers now.
package observer

import (
	"cmp"
	"context"
	"fmt"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/clock"

	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/kube"
	"github.com/joiner-autoscaler/joiner/internal/nodeclaim"
	"github.com/joiner-autoscaler/joiner/internal/nodepool/team"
	"github.com/joiner-autoscaler/joiner/internal/rollout/revisionclient"
	"github.com/joiner-autoscaler/joiner/internal/snapshot"
	"github.com/joiner-autoscaler/joiner/internal/state"
	"github.com/joiner-autoscaler/joiner/internal/state/extensions"
)

// Observer is safe for concurrent use.
type Observer struct {
	Client      *state.Client
	Revisions   *revisionclient.Client
	Extensions  *extensions.Registry
	Backoff     *nodeclaim.Backoff
	Nominations *state.Nominations
	Clock       clock.Clock
	// Restored is closed once the last leader's backoffs apply. Nil means that there are none to wait for.
	Restored <-chan struct{}

	Gates             snapshot.Gates
	IgnorePreferences bool
	RelaxMinValues    bool
	IgnoreDRA         bool
	Scheduler         kube.SchedulerConfig
	EvictionCost      time.Duration

	measured atomic.Pointer[snapshot.Measurements]
}

// View is the cluster at one moment, ready for the planner.
type View struct {
	*snapshot.Snapshot
	Objects *snapshot.Objects
	// Offerings are by pool name.
	Offerings map[string]snapshot.PoolOfferings
}

// Observe lists the cluster's objects and builds its snapshot. With disrupt, nodes are marked that a plan may remove.
func (o *Observer) Observe(ctx context.Context, disrupt bool) (*View, error) {
	objects, err := o.Client.ListObjects(ctx)
	if err != nil {
		return nil, err
	}
	return o.Build(ctx, objects, disrupt), nil
}

// Build makes the snapshot of listed objects, with what the provider offers now.
func (o *Observer) Build(ctx context.Context, objects *snapshot.Objects, disrupt bool) *View {
	options := o.options(ctx, objects)
	options.Disrupt, options.Nominations = disrupt, o.Nominations.All()
	built := snapshot.Build(objects, options)
	o.measured.Store(built.Measured)
	return &View{Snapshot: built, Objects: objects, Offerings: options.Offerings}
}

// Usage returns a snapshot of pools and nodes without pods, which is enough to tell what each pool has used.
func (o *Observer) Usage(ctx context.Context) (*snapshot.Snapshot, error) {
	objects, err := o.Client.ListUsageObjects(ctx)
	if err != nil {
		return nil, err
	}
	return o.UsageOf(ctx, objects), nil
}

// UsageOf is Usage for objects that the caller has listed.
func (o *Observer) UsageOf(ctx context.Context, objects *snapshot.Objects) *snapshot.Snapshot {
	return snapshot.Build(objects, o.options(ctx, objects))
}

// Options returns what a snapshot of listed objects is built with, for callers that build their own.
func (o *Observer) Options(ctx context.Context, objects *snapshot.Objects) snapshot.Options {
	options := o.options(ctx, objects)
	options.Nominations = o.Nominations.All()
	return options
}

func (o *Observer) options(ctx context.Context, objects *snapshot.Objects) snapshot.Options {
	byPool := make(map[string]snapshot.PoolOfferings, len(objects.NodePools))
	unreachable := kube.UnreachableZones(objects.Nodes)
	for _, pool := range objects.NodePools {
		byPool[pool.Name] = o.poolOfferings(ctx, pool, unreachable)
	}
	teamProblems := make(map[string]string, len(objects.TeamPools))
	for _, pool := range objects.TeamPools {
		name := team.RefOf(pool).String()
		teamProblems[name] = o.Backoff.Problem(name)
	}
	return snapshot.Options{
		Now:               o.Clock.Now(),
		Offerings:         byPool,
		TeamProblems:      teamProblems,
		Measured:          o.measured.Load(),
		IgnorePreferences: o.IgnorePreferences,
		RelaxMinValues:    o.RelaxMinValues,
		IgnoreDRA:         o.IgnoreDRA,
		Scheduler:         o.Scheduler,
		EvictionCost:      o.EvictionCost,
		Gates:             o.Gates,
	}
}

// AwaitBackoffs returns once the last leader's backoffs apply, or the context has ended.
func (o *Observer) AwaitBackoffs(ctx context.Context) {
	if o.Restored != nil {
		select {
		case <-o.Restored:
		case <-ctx.Done():
		}
	}
}

// PoolOfferings is the pool's Supply, with its backoff as a problem too, and with the zones whose nodes have stopped answering.
func (o *Observer) PoolOfferings(ctx context.Context, pool *karpv1.NodePool) snapshot.PoolOfferings {
	nodes, _ := state.All[corev1.Node](ctx, o.Client) // Nodes that cannot be listed are no evidence.
	return o.poolOfferings(ctx, pool, kube.UnreachableZones(nodes))
}

func (o *Observer) poolOfferings(ctx context.Context, pool *karpv1.NodePool, unreachable kube.ImpairedZones) snapshot.PoolOfferings {
	o.AwaitBackoffs(ctx)
	offered := o.Supply(ctx, pool)
	offered.Problem = cmp.Or(offered.Problem, o.Backoff.Problem(pool.Name))
	offered.ImpairedZones = offered.ImpairedZones.With(unreachable)
	return offered
}

// Supply asks the provider what it has for a pool. A failure is that pool's problem and no other's.
// Types are listed even for a pool that cannot launch, since they price its running nodes.
func (o *Observer) Supply(ctx context.Context, pool *karpv1.NodePool) snapshot.PoolOfferings {
	ref := pool.Spec.Template.Spec.NodeClassRef
	cloud, revisionErr := o.Revisions.ProviderForPool(ctx, pool)
	class, classErr := cloud.NodeClass(ctx, ref)
	types, typesErr := cloud.InstanceTypes(ctx, pool)
	offers := o.Extensions.Offers(ctx, pool, types)
	offered := snapshot.PoolOfferings{Types: offers.Types, ClassFingerprint: class.Fingerprint, ImpairedZones: class.ShiftedZones}
	switch {
	case revisionErr != nil:
		offered.Problem = fmt.Sprintf("its revision cannot be read: %v", revisionErr)
	case classErr != nil:
		offered.Problem = fmt.Sprintf("%s %s cannot be read: %v", ref.Kind, ref.Name, classErr)
	case !class.Ready:
		offered.Problem = fmt.Sprintf("%s %s is not ready: %s", ref.Kind, ref.Name, class.Message)
	case typesErr != nil:
		offered.Problem = fmt.Sprintf("its instance types cannot be listed: %v", typesErr)
	default:
		offered.Problem = offers.Problem
	}
	return offered
}
