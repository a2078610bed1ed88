package rollout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/disruption"
	"github.com/joiner-autoscaler/joiner/internal/disruption/budget"
	"github.com/joiner-autoscaler/joiner/internal/disruption/move"
	"github.com/joiner-autoscaler/joiner/internal/disruption/pause"
	"github.com/joiner-autoscaler/joiner/internal/disruption/surge"
	"github.com/joiner-autoscaler/joiner/internal/kube"
	"github.com/joiner-autoscaler/joiner/internal/nodeclaim"
	"github.com/joiner-autoscaler/joiner/internal/nodeclaim/claimclient"
	"github.com/joiner-autoscaler/joiner/internal/nodepool/replicas"
	"github.com/joiner-autoscaler/joiner/internal/nodepool/team"
	"github.com/joiner-autoscaler/joiner/internal/rollout"
	"github.com/joiner-autoscaler/joiner/internal/rollout/revisionclient"
	"github.com/joiner-autoscaler/joiner/internal/snapshot"
	"github.com/joiner-autoscaler/joiner/internal/state"
)

// poolsPerPass bounds the pools that one pass tries to launch a canary in, since each try reads the limits anew.
const poolsPerPass = 3

// claimsToReplace returns outdated NodeClaims whose replacement could start now, up to so many for each of a few pools.
// If there is none, the status is told why.
func (c *Controller) claimsToReplace(
	ctx context.Context, seen *observation, wanted int, status *joinerv1.NodePoolRolloutStatus,
) (old [][]*karpv1.NodeClaim, err error) {
	if wanted == 0 || status.OutdatedNodes == 0 {
		return nil, nil
	}
	paused, err := c.Client.PauseOf(ctx, seen.pool.Name)
	if err != nil {
		return nil, err
	}
	why := seen.poolBlocker(paused)
	if why == "" {
		old, why, err = c.replaceable(ctx, seen, wanted)
	}
	if len(old) == 0 && why != "" {
		status.Message += ", as no replacement can start: " + why
	}
	return old, err
}

// poolBlocker says why none of a pool's nodes could be replaced now, or is empty.
func (o *observation) poolBlocker(paused *joinerv1.DisruptionPause) string {
	if paused != nil {
		return "the NodePool is " + pause.Describe(paused)
	}
	if limit, _ := budget.Limit(o.pool, karpv1.DisruptionDrifted, len(o.Nodes), o.Now); limit == 0 { // one that cannot be read allows none
		return "spec.disruption.budgets allows no node to go as Drifted now"
	}
	// A replica that is missing needs its room too.
	if o.Static && replicas.NodesLeft(o.pool, max(len(o.Nodes), int(*o.pool.Spec.Replicas))) <= 0 {
		return "spec.limits.nodes leaves no room for one"
	}
	return ""
}

// replaceable groups the NodeClaims by NodePool or TeamPool, and leaves out the teams that are backing off.
func (c *Controller) replaceable(ctx context.Context, seen *observation, wanted int) (old [][]*karpv1.NodeClaim, why string, err error) {
	budgets, err := state.All[policyv1.PodDisruptionBudget](ctx, c.Client)
	if err != nil {
		return nil, "", err
	}
	surging, err := c.surgingWorkloads(ctx, seen.pool.Name)
	if err != nil {
		return nil, "", err
	}
	pdbs := kube.NewPDBs(budgets)
	blockers := map[string]string{}
	for _, candidates := range seen.candidates() {
		var free []*karpv1.NodeClaim
		for _, claim := range candidates {
			node, err := c.Client.NodeOf(ctx, claim)
			if node == nil || err != nil {
				continue
			}
			pods, err := c.Client.PodsOn(ctx, node.Name)
			if err != nil {
				return nil, "", err
			}
			candidate := &disruption.Candidate{
				Now: seen.Now, Node: node, Claim: claim, Pods: pods, PDBs: pdbs, Surges: surging.Applies, Reason: karpv1.DisruptionDrifted,
			}
			if result := disruption.Eligibility(candidate, disruption.Draining); result.IsBlocked() {
				blockers[node.Name] = result.Why()
				continue
			}
			free = append(free, claim)
			if len(free) == wanted {
				break
			}
		}
		if len(free) > 0 && (free[0].Labels[joinerv1.LabelTeam] == "" || c.Backoff.Problem(team.PoolKey(free[0])) == "") {
			old = append(old, free)
		}
		if len(old) == poolsPerPass {
			break
		}
	}
	if len(blockers) > 0 {
		first := slices.Min(slices.Collect(maps.Keys(blockers)))
		why = fmt.Sprintf("on %s, %s", first, blockers[first])
	}
	return old, why, nil
}

// surgingWorkloads returns those that a move in the pool would start a successor for. Without surge there are none.
func (c *Controller) surgingWorkloads(ctx context.Context, pool string) (*surge.Workloads, error) {
	settings, err := c.Client.PolicyOf(ctx, pool)
	if settings == nil || !settings.Spec.Surge {
		return surge.NewWorkloads(nil, nil, nil), err
	}
	deployments, deploymentsErr := state.All[appsv1.Deployment](ctx, c.Client)
	sets, setsErr := state.All[appsv1.ReplicaSet](ctx, c.Client)
	volumes, volumesErr := state.All[corev1.PersistentVolumeClaim](ctx, c.Client)
	return surge.NewWorkloads(deployments, sets, volumes), errors.Join(deploymentsErr, setsErr, volumesErr)
}

// candidates returns the outdated NodeClaims that have no canary, by NodePool or TeamPool. The NodePool's own come first. Its teams'
// follow in a new order each time, so that one whose limits or consent refuse a canary blocks no other.
func (o *observation) candidates() [][]*karpv1.NodeClaim {
	byPool, replaced := map[string][]*karpv1.NodeClaim{}, o.replaced()
	for i, n := range o.Nodes {
		claim := o.claims[i]
		if n.Outdated && n.Initialized && !o.IsAbandonedCanary(&n) && !move.IsLeaving(nil, claim) && !slices.Contains(replaced, n.Name) {
			byPool[team.PoolKey(claim)] = append(byPool[team.PoolKey(claim)], claim)
		}
	}
	groups := [][]*karpv1.NodeClaim{byPool[o.pool.Name]}
	delete(byPool, o.pool.Name)
	teams := slices.Collect(maps.Values(byPool))
	for _, i := range rand.Perm(len(teams)) {
		groups = append(groups, teams[i])
	}
	return groups
}

// replaced names the NodeClaims that canaries are to replace.
func (o *observation) replaced() (names []string) {
	for _, n := range o.Nodes {
		if n.CanaryFor != "" {
			names = append(names, n.CanaryFor)
		}
	}
	return names
}

// launch creates so many canaries, from one pool after another. Each is an extra node until the revision is good: no pod is moved for it.
func (c *Controller) launch(ctx context.Context, seen *observation, old [][]*karpv1.NodeClaim, wanted int) error {
	if len(old) == 0 {
		return nil
	}
	offered := c.Observer.PoolOfferings(ctx, seen.pool)
	if offered.Problem != "" {
		c.Events.Warning(seen.pool, "CanaryBlocked", "No canary can be launched: "+offered.Problem)
		return nil
	}
	replaced := seen.replaced()
	var refusal error
	for _, group := range old {
		request := claimclient.Request{Reason: "canary", Replaces: slices.Clip(replaced)}
		for _, claim := range group {
			canary, err := c.newCanary(ctx, seen.pool, offered, claim)
			if err != nil {
				return err
			}
			if canary != nil && len(request.Claims) < wanted {
				request.Claims, request.Replaces = append(request.Claims, canary), append(request.Replaces, claim.Name)
			}
		}
		created, err := c.Creator.Create(ctx, request)
		for _, canary := range created {
			replaced = append(replaced, rollout.CanaryFor(canary))
			c.Events.Normal(seen.pool, "CanaryLaunched", fmt.Sprintf("%s tries revision %d, and will replace %s if that is good",
				canary.Name, joinerv1.RevisionOf(canary), rollout.CanaryFor(canary)))
		}
		wanted -= len(created)
		if wanted == 0 || errors.Is(err, revisionclient.ErrEnoughCanaries) {
			return nil
		}
		refusal = cmp.Or(refusal, err)
	}
	if refusal != nil {
		c.Events.Warning(seen.pool, "CanaryBlocked", "No canary can be launched: "+refusal.Error())
	}
	return nil
}

// newCanary returns the canary for an old NodeClaim, or nil if none can be built or its TeamPool is gone.
func (c *Controller) newCanary(
	ctx context.Context, pool *karpv1.NodePool, offered snapshot.PoolOfferings, old *karpv1.NodeClaim,
) (*karpv1.NodeClaim, error) {
	var owner *joinerv1.TeamPool
	if ref, isTeams := team.Of(old.Labels); isTeams {
		owner = &joinerv1.TeamPool{}
		if err := c.Client.Get(ctx, client.ObjectKey{Namespace: ref.Namespace, Name: ref.Name}, owner); err != nil {
			return nil, client.IgnoreNotFound(err)
		}
	}
	return nodeclaim.NewCanary(pool, owner, offered, old), nil
}
