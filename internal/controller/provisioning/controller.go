// Package provisioning launches the nodes that pending pods, minimums and buffers need.
package provisioning

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/events/eventkeys"
	"github.com/joiner-autoscaler/joiner/internal/nodeclaim"
	"github.com/joiner-autoscaler/joiner/internal/nodeclaim/claimclient"
	"github.com/joiner-autoscaler/joiner/internal/planner"
	"github.com/joiner-autoscaler/joiner/internal/planner/billing"
	"github.com/joiner-autoscaler/joiner/internal/provisioning"
	"github.com/joiner-autoscaler/joiner/internal/reconciling"
	"github.com/joiner-autoscaler/joiner/internal/snapshot"
	"github.com/joiner-autoscaler/joiner/internal/state"
	"github.com/joiner-autoscaler/joiner/internal/state/observer"
)

// Reconcile makes one pass, once the batch is complete.
func (c *Controller) Reconcile(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
	if left := c.window.TryClose(c.Clock.Now()); left > 0 {
		return reconcile.Result{RequeueAfter: left}, nil
	}
	c.Progress.Begin(state.ProvisioningLoop, c.Clock.Now())
	return reconciling.Outcome(provisioning.Period, c.Progress.End(state.ProvisioningLoop, c.pass(ctx)))
}

func (c *Controller) pass(ctx context.Context) error {
	closed := c.Clock.Now()
	objects, err := c.Client.ListObjects(ctx)
	if err != nil {
		return fmt.Errorf("listing the cluster's objects: %w", err)
	}
	c.misses.follow(objects.NodeClaims, closed)
	nominated := c.Nominations.All()
	if len(nominated) == 0 && !provisioning.MayNeedNodes(objects) {
		c.Metrics.UnschedulablePods.Set(0)
		return nil
	}
	started := c.Clock.Now()
	view := c.Observer.Build(ctx, c.refusals.Skip(objects, started), false)
	if !slices.Equal(view.Warnings, c.warnings) && len(view.Warnings) > 0 {
		log.FromContext(ctx).Info("some objects are ignored", "warnings", view.Warnings)
	}
	c.warnings = view.Warnings
	provisioning.CloseStalled(view.Snapshot, c.RegistrationTimeout, started)
	c.refusals.Exclude(view.Snapshot)
	decision := provisioning.Decide(view.Snapshot, nominated)
	plan, pods := &decision.Plan, decision.Pods
	c.Metrics.SchedulingDuration.WithLabelValues("provisioner").Observe(c.Clock.Since(started).Seconds())

	for _, refused := range c.refusals.Observe(view.Snapshot, decision, started) {
		c.Events.Warning(refused.Pod, "RefusedByScheduler", refused.Message)
	}
	c.forgetAllBut(nominated, pods)
	c.reportUnplaced(plan, pods)
	for i, placed := range plan.Existing {
		info := view.NodeInfos[placed.Node]
		c.nominate(pods.Existing[i], info.Name())
		c.announce(pods.Existing[i], info)
	}
	return c.launch(ctx, view, decision, closed)
}

// launch creates the plan's NodeClaims. Pods are nominated first, so that a hold never sees its node without them.
func (c *Controller) launch(ctx context.Context, view *observer.View, decision *provisioning.Decision, closed time.Time) error {
	plan, pods := &decision.Plan, decision.Pods
	if len(plan.Launches) == 0 {
		return nil
	}
	batch := ""
	if decision.Hold && c.Holds.CheckEnabled(ctx) {
		batch = rand.String(8)
	}
	versions := versionsOf(view)
	c.misses.forgetChanged(versions)
	uses := sync.OnceValue(func() map[string]*nodeUse { return usesOf(view, plan, pods) })
	// A demand is reviewed once, however many launches it has.
	problems := map[demand]string{}
	builder := nodeclaim.Builder{Snapshot: view.Snapshot, Offerings: view.Offerings}
	var claims []*karpv1.NodeClaim
	var instances []billing.Instance
	launchOf, demands := map[*karpv1.NodeClaim]int{}, make([][]demand, len(plan.Launches))
	for i, launch := range plan.Launches {
		demands[i] = demandsOfLaunch(view.Snapshot, &launch, pods.Launches[i])
		for _, d := range demands[i] {
			if _, reviewed := problems[d]; !reviewed {
				problems[d] = c.misses.review(d, uses, closed)
			}
		}
		if c.skipsLaunch(view.NodePoolOf(launch.Pool), demands[i], pods.Launches[i], problems) {
			continue
		}
		claim := builder.Claim(launch)
		if batch != "" {
			claim.Annotations[joinerv1.BatchAnnotation] = batch
		}
		claims, launchOf[claim], instances = append(claims, claim), i, append(instances, launch.Instance())
		c.nominate(pods.Launches[i], claim.Name)
	}
	if len(claims) > 0 {
		log.FromContext(ctx).Info("planned nodes", "launches", len(claims), "held", batch != "", "hourlyCost", view.Ledger().Increase(instances, nil))
	}

	created, err := c.Creator.Create(ctx, claimclient.Request{Claims: claims, Reason: "provisioned"})
	if len(created) > 0 {
		log.FromContext(ctx).Info("finished batch", "claims", len(created), "seconds", c.Clock.Since(closed).Seconds())
	}
	for _, claim := range created {
		i := launchOf[claim]
		c.announce(pods.Launches[i], snapshot.NodeInfo{Claim: claim})
		c.misses.launched(demands[i], claim, versions[claim.Labels[karpv1.LabelNodePool]],
			plannedFor(view.Snapshot, &plan.Launches[i]), closed)
		delete(launchOf, claim)
	}
	for claim, i := range launchOf {
		c.reject(pods.Launches[i], fmt.Sprintf("a node was planned for it, but not created: %v", claimclient.FailureOf(claim, err)))
	}
	if errors.Is(err, claimclient.ErrOverLimit) && len(created) > 0 {
		// Another loop spent some of the headroom. The next plan knows that.
		return nil
	}
	return err
}

// versionsOf returns, by pool name, a text that changes with the pool or its NodeClass.
func versionsOf(view *observer.View) map[string]string {
	versions := make(map[string]string, len(view.NodePools))
	for _, pool := range view.NodePools {
		versions[pool.Name] = snapshot.PoolVersion(pool, view.Offerings[pool.Name].ClassFingerprint)
	}
	return versions
}

// skipsLaunch reports whether a launch is only for demands that are backing off, and tells its pods, or else its pool.
func (c *Controller) skipsLaunch(pool *karpv1.NodePool, demands []demand, pods []*corev1.Pod, problems map[demand]string) bool {
	if len(demands) == 0 || slices.ContainsFunc(demands, func(d demand) bool { return problems[d] == "" }) {
		return false
	}
	for i, pod := range pods {
		c.reject(pods[i:i+1], problems[demandOf(pod)])
	}
	for _, d := range demands {
		if !d.hasPods() {
			c.Events.Warning(pool, "ScaleUpBlocked", "Spare capacity is missing: "+problems[d])
		}
	}
	return true
}

func (c *Controller) nominate(pods []*corev1.Pod, nodeName string) {
	for _, pod := range pods {
		c.Nominations.Set(pod.UID, nodeName)
	}
}

func (c *Controller) announce(pods []*corev1.Pod, info snapshot.NodeInfo) {
	var places []string
	if info.Claim != nil {
		places = append(places, "nodeclaim/"+info.Claim.Name)
	}
	if info.Node != nil {
		places = append(places, "node/"+info.Node.Name)
	}
	message := eventkeys.NominatedPrefix + strings.Join(places, ", ")
	for _, pod := range pods {
		if pod.Spec.NodeName == "" {
			c.Events.Normal(pod, eventkeys.Nominated, message)
		}
	}
}

func (c *Controller) reject(pods []*corev1.Pod, reason string) {
	for _, pod := range pods {
		c.Nominations.Forget(pod.UID)
		c.Events.Warning(pod, eventkeys.FailedScheduling, eventkeys.NoNodePrefix+reason)
	}
}

func (c *Controller) reportUnplaced(plan *planner.Plan, pods provisioning.Assignment) {
	count := 0
	for i, unplaced := range plan.Unschedulable {
		c.reject(pods.Unplaced[i], unplaced.Reason)
		count += len(pods.Unplaced[i])
	}
	c.Metrics.UnschedulablePods.Set(float64(count))
}

// forgetAllBut drops the nominations of the pods that no longer need a node.
func (c *Controller) forgetAllBut(nominated map[types.UID]string, pods provisioning.Assignment) {
	pending := sets.New[types.UID]()
	for _, group := range slices.Concat(pods.Existing, pods.Launches, pods.Unplaced) {
		for _, pod := range group {
			pending.Insert(pod.UID)
		}
	}
	for uid := range nominated {
		if !pending.Has(uid) {
			c.Nominations.Forget(uid)
		}
	}
}
