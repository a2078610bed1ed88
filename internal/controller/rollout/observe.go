package rollout

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/log"

	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/disruption/workload"
	"github.com/joiner-autoscaler/joiner/internal/extension"
	"github.com/joiner-autoscaler/joiner/internal/kube"
	"github.com/joiner-autoscaler/joiner/internal/nodeclaim"
	"github.com/joiner-autoscaler/joiner/internal/provider"
	"github.com/joiner-autoscaler/joiner/internal/rollout"
	"github.com/joiner-autoscaler/joiner/internal/state"
)

const (
	// comparisonTTL is long, since neither an instance nor a revision changes.
	comparisonTTL = time.Hour
	// existsTTL is how long a canary's instance is taken to exist once the cloud has shown it.
	existsTTL = 5 * time.Second
	// cloudTimeout bounds what one pass asks of the cloud. What is left is asked in the next.
	cloudTimeout = 15 * time.Second
)

// observation is the facts of a NodePool, with the objects behind them.
type observation struct {
	rollout.Input
	pool *karpv1.NodePool
	// claims is parallel to Nodes, and oldClassCanaries to OldClassCanaries.
	claims, oldClassCanaries []*karpv1.NodeClaim
	hooks                    extension.Hooks
}

// comparison is a key of the controller's cache. With no revision, it records that the NodeClaim's instance exists.
type comparison struct{ claim, revision types.UID }

func (c *Controller) observe(ctx context.Context, pool *karpv1.NodePool, object *joinerv1.NodePoolRollout) (*observation, error) {
	ref := pool.Spec.Template.Spec.NodeClassRef
	// The generation is read first, so that the revision is no older than it.
	class, classErr := c.Provider.NodeClass(ctx, ref)
	classErr = cmp.Or(classErr, c.Revisions.CreateIfChanged(ctx, ref))
	rolloutState, err := c.Revisions.State(ctx, pool.Name, ref)
	if err != nil {
		return nil, err
	}
	seen := &observation{
		pool: pool, Input: rollout.Input{
			State: *rolloutState, Now: c.Clock.Now(), Static: pool.Spec.Replicas != nil, AdoptionGrace: c.AdoptionGrace,
		},
	}
	seen.Spec, seen.Status.ObservedGeneration, seen.WatchedSince = object.Spec, object.Generation, c.firstPass()
	if classErr == nil {
		seen.Status.ObservedNodeClassGeneration = class.Generation
	} else {
		seen.ClassProblem = notReady(classErr)
	}
	if seen.hooks, err = c.Extensions.Hooks(ctx); err != nil {
		return nil, err
	}
	seen.Objection = func(from, to int64) string {
		if verdict := seen.hooks.AdmitRollout(ctx, seen.rollout(from, to)); !verdict.Passed {
			return "held by BeforeRollout: " + verdict.Message
		}
		return ""
	}
	claims, err := c.Client.ClaimsIn(ctx, pool.Name)
	if err != nil {
		return nil, err
	}
	seen.add(claims)
	if seen.WatchesWorkloads() {
		if seen.WorkloadProblem, err = c.workloadProblem(ctx, seen); err != nil {
			return nil, err
		}
	}
	cloud, cancel := context.WithTimeout(ctx, cloudTimeout)
	defer cancel()
	c.checkRevisions(cloud, seen)
	c.compare(cloud, seen)
	return seen, c.examine(ctx, cloud, seen)
}

func (c *Controller) workloadProblem(ctx context.Context, seen *observation) (string, error) {
	pods, podsErr := state.All[corev1.Pod](ctx, c.Client)
	nodes, nodesErr := state.All[corev1.Node](ctx, c.Client)
	claims, claimsErr := c.Client.Claims(ctx)
	if err := errors.Join(podsErr, nodesErr, claimsErr); err != nil {
		return "", err
	}
	return seen.FindWorkloadProblem(seen.pool.Name, kube.PairByProviderID(nodes, claims), workload.NewIndex(pods, nil, nil, seen.Now)), nil
}

// add takes in the NodePool's NodeClaims.
func (o *observation) add(claims []*karpv1.NodeClaim) {
	slices.SortFunc(claims, func(a, b *karpv1.NodeClaim) int { return cmp.Compare(a.Name, b.Name) })
	isUnproven := rollout.UnprovenTeamConfig(claims)
	for _, claim := range claims {
		n := rollout.Describe(claim)
		n.UnprovenTeamConfig = isUnproven(claim)
		switch {
		case claim.DeletionTimestamp != nil:
		case claim.Spec.NodeClassRef == o.Class:
			o.claims, o.Nodes = append(o.claims, claim), append(o.Nodes, n)
		case n.CanaryFor != "":
			o.oldClassCanaries, o.OldClassCanaries = append(o.oldClassCanaries, claim), append(o.OldClassCanaries, n)
		}
	}
}

// checkRevisions finds out which of the revisions that matter cannot launch.
func (c *Controller) checkRevisions(ctx context.Context, seen *observation) {
	seen.Unusable = map[int64]string{}
	numbers := []int64{seen.Status.CurrentRevision, seen.Target(), seen.Newest()}
	hasChoice := !seen.Equivalent(numbers[0], numbers[1]) || !seen.Equivalent(numbers[0], numbers[2])
	for _, number := range slices.Compact(numbers) {
		revision := seen.Revision(number)
		if revision == nil {
			continue
		}
		at := c.Provider.At(revision)
		class, err := at.NodeClass(ctx, seen.Class)
		if err == nil && !class.Ready {
			err = errors.New(cmp.Or(class.Message, "it is not ready"))
		}
		if err == nil && hasChoice && seen.Status.CurrentRevision != 0 {
			var types []joinerv1.InstanceType
			if types, err = at.InstanceTypes(ctx, seen.pool); err == nil {
				err = c.checkOfferings(seen, types, seen.Equivalent(number, seen.Status.CurrentRevision))
			}
		}
		if err != nil {
			seen.Unusable[number] = err.Error()
		}
	}
}

// checkOfferings says why a revision with these types cannot launch. A shortage keeps a revision from being tried, but is
// no reason to leave the current one. Neither is a reservation out of reach if one of the pool's nodes can make room in it.
func (c *Controller) checkOfferings(seen *observation, types []joinerv1.InstanceType, isCurrent bool) error {
	requirements := seen.pool.Spec.Template.Spec.Requirements
	if nodeclaim.AnyOffering(types, requirements, !isCurrent) {
		return nil
	}
	reserved := karpv1.Requirement{Key: karpv1.LabelCapacityType, Operator: corev1.NodeSelectorOpIn, Values: []string{karpv1.CapacityTypeReserved}}
	switch {
	case !nodeclaim.AnyOffering(types, append(slices.Clip(requirements), reserved), false):
		return errors.New("nothing that it has on offer meets the pool's requirements")
	case !c.Observer.Gates.TerminateFirstDrift:
		return errors.New("its capacity reservations have no room; with the feature gate TerminateFirstDrift a node would be removed first")
	default:
		return nil
	}
}

// compare asks the provider whether the instances that were not launched from the target differ from it.
// A NodeClaim that records no revision is given the target's if it does not differ.
func (c *Controller) compare(ctx context.Context, seen *observation) {
	number := seen.Target()
	target := seen.Revision(number)
	workqueue.ParallelizeUntil(context.WithoutCancel(ctx), state.MaxParallelWrites, len(seen.Nodes), func(i int) {
		n, claim := &seen.Nodes[i], seen.claims[i]
		switch {
		case seen.Equivalent(n.Revision, number):
			return
		case target == nil || n.Stage == rollout.Unlaunched:
			n.DriftUnknown = true
			return
		}
		key := comparison{claim.UID, target.UID}
		differs, known := c.comparisons.Get(key)
		if !known && seen.Unusable[number] == "" && ctx.Err() == nil {
			drift, err := c.Provider.At(target).Drift(ctx, claim)
			known = err == nil || errors.Is(err, provider.ErrNotFound)
			if known {
				differs = drift != ""
				c.comparisons.Set(key, differs, comparisonTTL)
			}
		}
		n.Outdated, n.DriftUnknown = differs == true, !known
		if known && !n.Outdated && n.Revision == 0 && c.adopt(ctx, claim, number) {
			n.Revision = number
		}
	})
}

func (c *Controller) adopt(ctx context.Context, claim *karpv1.NodeClaim, revision int64) bool {
	adopted := claim.DeepCopy()
	metav1.SetMetaDataAnnotation(&adopted.ObjectMeta, joinerv1.ClassRevisionAnnotation, strconv.FormatInt(revision, 10))
	err := c.Client.PatchChanges(ctx, adopted, claim)
	if err != nil {
		log.FromContext(ctx).V(1).Info("a NodeClaim's revision will be recorded later", "claim", claim.Name, "because", err.Error())
	}
	return err == nil
}

// examine adds what Nodes and their pods say, where the next step depends on it.
func (c *Controller) examine(ctx, cloud context.Context, seen *observation) error {
	daemonSets, err := state.All[appsv1.DaemonSet](ctx, c.Client)
	if err != nil {
		return err
	}
	for i, claim := range seen.oldClassCanaries {
		if seen.OldClassCanaries[i].Empty, err = c.isEmpty(ctx, claim); err != nil {
			return err
		}
	}
	underTest := 0
	for i := range seen.Nodes {
		if seen.Examines(&seen.Nodes[i]) {
			underTest++
		}
	}
	for i, claim := range seen.claims {
		n := &seen.Nodes[i]
		if !n.Initialized || seen.Examines(n) {
			if n.Empty, err = c.isEmpty(ctx, claim); err != nil {
				return err
			}
		}
		if !seen.Examines(n) && seen.Revision(seen.Status.CurrentRevision) != nil {
			continue
		}
		node, err := c.Client.NodeOf(ctx, claim)
		if err != nil && !errors.Is(err, state.ErrMultipleNodes) {
			return err
		}
		n.SeeNode(node)
		if !seen.Examines(n) {
			continue
		}
		var pods []*corev1.Pod
		if node != nil {
			if pods, err = c.Client.PodsOn(ctx, node.Name); err != nil {
				return err
			}
		}
		n.Started = extension.CountsFrom(claim, n.Started, seen.Now)
		if n.Stage == rollout.Up {
			n.Problem = rollout.DaemonProblem(node, pods, daemonSets, underTest)
		} else {
			n.Problem = rollout.BootProblem(claim)
			n.Lost = seen.IsUnderTest(claim) && (n.Unprovisioned || n.Stage != rollout.Unlaunched && c.isLost(cloud, claim))
		}
	}
	return nil
}

// isEmpty reports whether no pod would have to leave a NodeClaim's Node, if it has one.
func (c *Controller) isEmpty(ctx context.Context, claim *karpv1.NodeClaim) (bool, error) {
	node, err := c.Client.NodeOf(ctx, claim)
	if node == nil {
		if errors.Is(err, state.ErrMultipleNodes) {
			return false, nil
		}
		return err == nil, err
	}
	pods, err := c.Client.PodsOn(ctx, node.Name)
	return !slices.ContainsFunc(pods, kube.IsMovable), err
}

// isLost reports whether the cloud surely has no instance for a NodeClaim that had one, and did not take it back itself.
func (c *Controller) isLost(ctx context.Context, claim *karpv1.NodeClaim) bool {
	key := comparison{claim: claim.UID}
	if _, exists := c.comparisons.Get(key); exists {
		return false
	}
	_, err := c.Provider.Get(ctx, claim)
	if errors.Is(err, provider.ErrNotFound) && !errors.Is(err, provider.ErrReclaimed) {
		return true
	}
	c.comparisons.Set(key, nil, existsTTL)
	return false
}
