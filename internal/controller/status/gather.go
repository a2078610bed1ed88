package status

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/log"

	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/kube"
	"github.com/joiner-autoscaler/joiner/internal/nodepool/team"
	"github.com/joiner-autoscaler/joiner/internal/snapshot"
	"github.com/joiner-autoscaler/joiner/internal/state"
)

// gatherer restores the last leader's backoffs, and from then on collects the state of pools and nodes.
type gatherer struct {
	*Controller
	gathered atomic.Pointer[joinerv1.ControllerState]

	isRestored bool
	// shortages are by NodePool.
	shortages map[string]*recentShortages
}

func (g *gatherer) pass(ctx context.Context) error {
	if g.gathered.Load() == nil {
		g.gathered.Store(g.load(ctx))
	}
	pools, err := g.Client.Pools(ctx)
	if err != nil {
		return err
	}
	teams, err := state.All[joinerv1.TeamPool](ctx, g.Client)
	if err != nil {
		return err
	}
	versions := g.versions(ctx, pools, teams)
	if !g.isRestored {
		g.restore(g.gathered.Load(), versions)
		g.isRestored = true
		close(g.Restored)
	}
	states, shifted := g.observePools(ctx, pools, versions)
	poolBackoffs, nodeBackoffs := g.MoveBackoffs.Get()
	gathered := &joinerv1.ControllerState{UpdatedAt: metav1.NewTime(g.Clock.Now()), Workloads: g.Workloads.WorkloadBackoffs()}
	gathered.ShiftedZones = shifted
	for _, name := range slices.Sorted(maps.Keys(versions)) {
		pool := states[name]
		pool.Name, pool.Version, pool.Backoffs = name, versions[name], g.Backoff.Of(name)
		if backoff, found := poolBackoffs[name]; found {
			pool.Backoffs = append(pool.Backoffs, backoff)
		}
		gathered.Pools = append(gathered.Pools, pool)
	}
	for _, name := range slices.Sorted(maps.Keys(nodeBackoffs)) {
		gathered.Nodes = append(gathered.Nodes, joinerv1.NodeBackoff{NodeClaim: name, Backoff: nodeBackoffs[name]})
	}
	if ctx.Err() == nil {
		g.gathered.Store(gathered)
	}
	return nil
}

// load returns the backoffs that the last leader stored. Launches matter more than those, so it gives up soon.
func (g *gatherer) load(ctx context.Context) *joinerv1.ControllerState {
	var object *joinerv1.ControllerStatus
	var readErr error
	if wait.PollUntilContextTimeout(ctx, writePeriod, requestTimeout, true, func(ctx context.Context) (bool, error) {
		object, readErr = g.read(ctx)
		return readErr == nil || isUnavailable(readErr), nil
	}) != nil {
		log.FromContext(ctx).Error(readErr, "the ControllerStatus cannot be read, so backoffs start again")
		return &joinerv1.ControllerState{}
	}
	keepOnlyBackoffs(&object.Status)
	return &object.Status
}

// versions returns the Version of each of our NodePools and their TeamPools, by name.
func (g *gatherer) versions(ctx context.Context, pools []*karpv1.NodePool, teams []*joinerv1.TeamPool) map[string]string {
	versions := make(map[string]string, len(pools)+len(teams))
	for _, pool := range pools {
		generation := pool.Status.NodeClassObservedGeneration
		cloud, _ := g.Observer.Revisions.ProviderForPool(ctx, pool) // A provider comes with the error too.
		if class, err := cloud.NodeClass(ctx, pool.Spec.Template.Spec.NodeClassRef); err == nil {
			generation = cmp.Or(class.Generation, generation)
		}
		versions[pool.Name] = snapshot.PoolVersion(pool, strconv.FormatInt(generation, 10))
	}
	for _, pool := range teams {
		if parent, isOurs := versions[pool.Spec.ParentRef.Name]; isOurs {
			versions[team.RefOf(pool).String()] = snapshot.PoolVersion(pool, parent)
		}
	}
	return versions
}

// restore applies the stored backoffs, but not those of pools that have changed.
func (g *gatherer) restore(stored *joinerv1.ControllerState, versions map[string]string) {
	pools, nodes := map[string]joinerv1.Backoff{}, map[string]joinerv1.Backoff{}
	for _, pool := range stored.Pools {
		if version, exists := versions[pool.Name]; !exists || version != pool.Version {
			continue
		}
		g.Backoff.Restore(pool.Name, pool.Backoffs)
		for _, backoff := range pool.Backoffs {
			if backoff.Cause == joinerv1.BackoffMoveAborted {
				pools[pool.Name] = backoff
			}
		}
	}
	for _, node := range stored.Nodes {
		nodes[node.NodeClaim] = node.Backoff
	}
	g.MoveBackoffs.Set(pools, nodes)
	g.Workloads.RestoreWorkloadBackoffs(stored.Workloads)
}

// observePools returns each NodePool's problem and shortages, and the zones that are shifted away. It sets the metric.
func (g *gatherer) observePools(
	ctx context.Context, pools []*karpv1.NodePool, versions map[string]string,
) (map[string]joinerv1.PoolState, kube.ImpairedZones) {
	var shifted kube.ImpairedZones
	states, shortages := make(map[string]joinerv1.PoolState, len(pools)), make(map[string]*recentShortages, len(pools))
	for _, pool := range pools {
		supply, recent := g.Observer.Supply(ctx, pool), g.shortages[pool.Name]
		if recent == nil || recent.version != versions[pool.Name] {
			recent = newRecentShortages(versions[pool.Name])
		}
		shifted = shifted.With(supply.ImpairedZones)
		recent.update(pool, supply.Types, g.Clock.Now())
		states[pool.Name], shortages[pool.Name] = joinerv1.PoolState{Problem: supply.Problem, Shortages: recent.list()}, recent
		g.Metrics.UnavailableOfferings.WithLabelValues(pool.Name).Set(float64(len(recent.offerings)))
	}
	for name := range g.shortages {
		if shortages[name] == nil {
			g.Metrics.UnavailableOfferings.DeleteLabelValues(name)
		}
	}
	g.shortages = shortages
	return states, shifted
}
