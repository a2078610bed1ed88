// Package lifecycle takes a NodeClaim from its creation to a working node: launch, registration, initialization.
// A NodeClaim that someone else began is picked up at whatever stage it is.
package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/events"
	"github.com/joiner-autoscaler/joiner/internal/extension"
	"github.com/joiner-autoscaler/joiner/internal/hold/holdclient"
	"github.com/joiner-autoscaler/joiner/internal/kube"
	"github.com/joiner-autoscaler/joiner/internal/metrics"
	"github.com/joiner-autoscaler/joiner/internal/nodeclaim"
	"github.com/joiner-autoscaler/joiner/internal/nodeclaim/claimclient"
	"github.com/joiner-autoscaler/joiner/internal/nodepool/team"
	"github.com/joiner-autoscaler/joiner/internal/nodepool/teamindex"
	"github.com/joiner-autoscaler/joiner/internal/reconciling"
	"github.com/joiner-autoscaler/joiner/internal/rollout/revisionclient"
	"github.com/joiner-autoscaler/joiner/internal/state"
	"github.com/joiner-autoscaler/joiner/internal/state/extensions"
	"github.com/joiner-autoscaler/joiner/internal/state/observer"
)

// overduePoll is how often a NodeClaim is looked at that has run out of time, but cannot be deleted yet.
const overduePoll = 10 * time.Second

// Controller launches, registers and initializes NodeClaims.
type Controller struct {
	Client     *state.Client
	Deleter    *claimclient.Deleter
	Revisions  *revisionclient.Client
	Holds      *holdclient.Client
	Extensions *extensions.Registry
	TeamIndex  *teamindex.Writer
	Observer   *observer.Observer
	Backoff    *nodeclaim.Backoff
	Launches   *nodeclaim.Launches
	Clock      clock.Clock
	Events     *events.Recorder
	Metrics    *metrics.Metrics

	LaunchTimeout       time.Duration
	RegistrationTimeout time.Duration
}

// Setup adds the loops to the manager. Launches have their own workers, so that
// those that wait for the cloud do not delay the nodes that are ready to register.
func (c *Controller) Setup(mgr manager.Manager) error {
	deletions := reconciling.OnChange(func(_ reconciling.Queue, before, after *karpv1.NodeClaim) {
		if deletedWhileLeading(mgr.Elected(), before, after) && c.Client.Serves(before) {
			// This counts only if no loop of ours has given a reason.
			c.Backoff.RecordDeletion(before, "nodeclaim_deleted")
		}
	})
	return errors.Join(
		builder.ControllerManagedBy(mgr).Named("nodeclaim.launch").WithOptions(reconciling.Retrying(time.Minute)).
			Watches(&karpv1.NodeClaim{}, enqueueClaims(isUnlaunched)).
			WatchesRawSource(c.Extensions.Answers(string(extension.BeforeLaunch))).
			Complete(c.reconciler(isUnlaunched, c.start)),
		builder.ControllerManagedBy(mgr).Named("nodeclaim.lifecycle").WithOptions(reconciling.Retrying(time.Minute)).
			Watches(&karpv1.NodeClaim{}, deletions).
			Watches(&karpv1.NodeClaim{}, enqueueClaims(isLaunched)).
			Watches(&corev1.Node{}, state.EnqueueClaimOfNode(c.Client)).
			WatchesRawSource(c.Client.WatchOptional(&resourcev1.ResourceSlice{}, state.EnqueueClaimOfSlice(c.Client))).
			WatchesRawSource(c.Extensions.Answers(string(extension.BeforeNodeReady))).
			Complete(c.reconciler(isLaunched, c.join)),
		c.setupPodEvents(mgr),
	)
}

func isLaunched(claim *karpv1.NodeClaim) bool { return claim.Status.ProviderID != "" }

func isUnlaunched(claim *karpv1.NodeClaim) bool { return !isLaunched(claim) }

// enqueueClaims queues a NodeClaim that enters a stage, or loses a finalizer in it.
// A loop that reacted to its own record of a failure would bypass the backoff.
func enqueueClaims(inStage func(*karpv1.NodeClaim) bool) handler.EventHandler {
	return reconciling.OnChange(func(queue reconciling.Queue, before, after *karpv1.NodeClaim) {
		if after != nil && inStage(after) &&
			(before == nil || before.Status.ProviderID != after.Status.ProviderID || len(after.Finalizers) < len(before.Finalizers)) {
			queue.Add(reconcile.Request{NamespacedName: client.ObjectKeyFromObject(after)})
		}
	})
}

// deletedWhileLeading reports whether a change is a NodeClaim's deletion, and this replica leads.
// A standby gets the same events, but does not know why the leader deleted a NodeClaim.
func deletedWhileLeading(elected <-chan struct{}, before, after *karpv1.NodeClaim) bool {
	select {
	case <-elected:
		return before != nil && before.DeletionTimestamp == nil && (after == nil || after.DeletionTimestamp != nil)
	default:
		return false
	}
}

// reconciler takes a NodeClaim that is in a stage as far through it as it can go now.
func (c *Controller) reconciler(
	inStage func(*karpv1.NodeClaim) bool, advance func(context.Context, *karpv1.NodeClaim) (recheck time.Duration, err error),
) reconcile.Func {
	return func(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
		claim := &karpv1.NodeClaim{}
		if err := c.Client.Get(ctx, request.NamespacedName, claim); err != nil ||
			!c.Client.Serves(claim) || claim.DeletionTimestamp != nil || !inStage(claim) {
			return reconcile.Result{}, client.IgnoreNotFound(err)
		}
		if err := c.adopt(ctx, claim); err != nil {
			return reconciling.Outcome(0, err)
		}
		return reconciling.Outcome(advance(ctx, claim))
	}
}

// adopt gives a NodeClaim that was written by hand, or restored from a backup, what a planned one is created with.
func (c *Controller) adopt(ctx context.Context, claim *karpv1.NodeClaim) error {
	before := claim.DeepCopy()
	controllerutil.AddFinalizer(claim, karpv1.FinalizerTermination)
	if class := claim.Spec.NodeClassRef; !metav1.HasLabel(claim.ObjectMeta, class.LabelKey()) {
		metav1.SetMetaDataLabel(&claim.ObjectMeta, class.LabelKey(), class.Name)
	}
	name := claim.Labels[karpv1.LabelNodePool]
	if name != "" && len(claim.OwnerReferences) == 0 && metav1.HasAnnotation(claim.ObjectMeta, karpv1.AnnotationNodePoolHash) {
		var pool karpv1.NodePool
		if err := c.Client.Get(ctx, client.ObjectKey{Name: name}, &pool); client.IgnoreNotFound(err) != nil {
			return err
		}
		// `kubectl delete --cascade=orphan` frees NodeClaims from a NodePool that is being deleted, on purpose.
		if pool.UID != "" && pool.DeletionTimestamp == nil {
			claim.OwnerReferences = []metav1.OwnerReference{nodeclaim.OwnedBy(&pool, "NodePool")}
		}
	}
	return c.Client.PatchChanges(ctx, claim, before)
}

// join registers and initializes the NodeClaim's Node, and writes the NodeClaim's status once, whatever happened.
func (c *Controller) join(ctx context.Context, claim *karpv1.NodeClaim) (recheck time.Duration, err error) {
	before := claim.DeepCopy()
	conditions := claim.EditConditions(c.Clock.Now())
	conditions.SetTrue(karpv1.ConditionLaunched)
	err = c.followNode(ctx, claim)
	conditions.Summarize(karpv1.ConditionLaunched, karpv1.ConditionRegistered, karpv1.ConditionInitialized)
	if statusErr := c.Client.PatchStatus(ctx, claim, before); statusErr != nil {
		return 0, errors.Join(err, client.IgnoreNotFound(statusErr))
	}
	c.reportProgress(ctx, before, claim)
	// A Node that has come, and that we failed to read or patch, is not late.
	if err != nil || claim.Status.Conditions.IsTrue(karpv1.ConditionInitialized) {
		return 0, err
	}
	if err := c.deleteIfOverdue(ctx, claim); err != nil {
		return 0, err
	}
	timeout := c.RegistrationTimeout
	left := nodeclaim.BootTimeLeft(claim, timeout, c.Clock.Now())
	switch {
	case left > 0:
		return left, nil
	case c.Revisions.IsUnderTest(ctx, claim):
		return overduePoll, nil
	case claim.Status.Conditions.IsTrue(karpv1.ConditionRegistered):
		return overduePoll, c.deleteIfUnused(ctx, claim)
	}
	timeout += kube.ExtraBootTime(claim)
	message := fmt.Sprintf("an instance did not join within %s; check its image, user data, network and permissions", timeout)
	failure := nodeclaim.Failure{Reason: karpv1.ReasonRegistrationFailed, Message: message}
	return 0, c.deleteTimedOut(ctx, claim, "registration_timeout", "RegistrationTimeout", failure)
}

// deleteIfUnused deletes a NodeClaim whose Node is overdue to initialize, unless that would stop a workload.
func (c *Controller) deleteIfUnused(ctx context.Context, claim *karpv1.NodeClaim) error {
	problem := fmt.Sprintf("a node was not initialized %s after it joined: %s",
		c.RegistrationTimeout, claim.Status.Conditions.Get(karpv1.ConditionInitialized).Message)
	nodes, err := c.Client.NodesByProviderID(ctx, claim.Status.ProviderID)
	if err != nil {
		return err
	}
	for _, node := range nodes {
		pods, err := c.Client.PodsOn(ctx, node.Name)
		if err != nil {
			return err
		}
		if kube.NodeDoNotDisrupt(node) || slices.ContainsFunc(pods, kube.IsMovable) {
			c.Events.Warning(claim, "InitializationStalled", problem+"; it stays while it has a workload or "+karpv1.AnnotationDoNotDisrupt)
			return nil
		}
	}
	failure := nodeclaim.Failure{Reason: "InitializationFailed", Message: problem + "; fix that, or raise --registration-timeout"}
	return c.deleteTimedOut(ctx, claim, "initialization_timeout", "InitializationTimeout", failure)
}

func (c *Controller) reportProgress(ctx context.Context, before, claim *karpv1.NodeClaim) {
	became := func(condition string) bool {
		return claim.Status.Conditions.IsTrue(condition) && !before.Status.Conditions.IsTrue(condition)
	}
	pool := claim.Labels[karpv1.LabelNodePool]
	if became(karpv1.ConditionRegistered) {
		c.Metrics.NodesCreated.WithLabelValues(pool, claim.Labels[corev1.LabelTopologyZone]).Inc()
		log.FromContext(ctx).Info("registered NodeClaim", "node", claim.Status.NodeName)
	}
	if became(karpv1.ConditionInitialized) {
		for _, key := range slices.Compact([]string{pool, team.PoolKey(claim)}) {
			c.Backoff.Initialized(key, claim.CreationTimestamp.Time)
		}
		log.FromContext(ctx).Info("initialized NodeClaim", "node", claim.Status.NodeName)
	}
}

// deleteTimedOut is deleteFailed for a NodeClaim that has used up a timeout.
func (c *Controller) deleteTimedOut(
	ctx context.Context, claim *karpv1.NodeClaim, metricReason, eventReason string, failure nodeclaim.Failure,
) error {
	var pool karpv1.NodePool
	if c.Client.Get(ctx, client.ObjectKey{Name: claim.Labels[karpv1.LabelNodePool]}, &pool) == nil {
		zone := claim.Labels[corev1.LabelTopologyZone]
		if cause := c.Observer.PoolOfferings(ctx, &pool).ImpairedZones[zone]; cause != "" {
			failure.InImpairedZone, failure.Message = true, fmt.Sprintf("zone %s is impaired (%s), and %s", zone, cause, failure.Message)
		}
	}
	return c.deleteFailed(ctx, claim, metricReason, eventReason, failure)
}

// deleteFailed deletes a NodeClaim that will not become a node, so that its pods are planned again.
func (c *Controller) deleteFailed(
	ctx context.Context, claim *karpv1.NodeClaim, metricReason, eventReason string, failure nodeclaim.Failure,
) error {
	c.Events.Warning(claim, eventReason, failure.Message)
	return c.Deleter.DeleteFailed(ctx, claim, metricReason, failure)
}
