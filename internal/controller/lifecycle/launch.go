package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/nodeclaim"
	"github.com/joiner-autoscaler/joiner/internal/nodepool/team"
	"github.com/joiner-autoscaler/joiner/internal/provider"
)

// callTimeout frees a worker from a provider that never answers. The outcome is then unknown, and the call is repeated.
const callTimeout = 2 * time.Minute

// launchPoll is how often a launch in progress is checked.
const launchPoll = 2 * time.Second

// start launches a NodeClaim once its hooks allow that.
func (c *Controller) start(ctx context.Context, claim *karpv1.NodeClaim) (recheck time.Duration, err error) {
	if passed, err := c.mayLaunch(ctx, claim); err != nil || !passed {
		return 0, client.IgnoreNotFound(err)
	}
	if err := c.launch(ctx, claim); !errors.Is(err, provider.ErrLaunching) {
		return 0, err
	}
	return launchPoll, nil
}

// launch asks for the NodeClaim's instance. Repeating it is safe, since the provider keys the instance by the NodeClaim's UID.
func (c *Controller) launch(ctx context.Context, claim *karpv1.NodeClaim) error {
	uid := claim.UID
	defer c.Launches.Begin(uid)()
	if err := c.Client.Get(ctx, client.ObjectKeyFromObject(claim), claim); err != nil || claim.UID != uid ||
		claim.DeletionTimestamp != nil {
		return client.IgnoreNotFound(err)
	}
	call, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	instance, err := c.create(call, claim)
	last := claim.Status.Conditions.Get(karpv1.ConditionLaunched)
	switch {
	case err == nil:
		c.Backoff.Launched(team.PoolKey(claim))
		return client.IgnoreNotFound(c.recordInstance(ctx, claim, instance))
	case errors.Is(err, provider.ErrProvisioningFailed) && c.Revisions.IsUnderTest(ctx, claim):
		return c.reportLaunchError(ctx, claim, joinerv1.ReasonProvisioningFailed, err)
	case errors.Is(err, provider.ErrProvisioningFailed):
		failure := nodeclaim.Failure{Reason: karpv1.ReasonLaunchFailed, Message: err.Error()}
		return c.deleteFailed(ctx, claim, "insufficient_capacity", "InsufficientCapacityError", failure)
	case errors.Is(err, provider.ErrNoCapacity):
		failure := nodeclaim.Failure{Refused: true, Message: err.Error()}
		return c.deleteFailed(ctx, claim, "insufficient_capacity", "InsufficientCapacityError", failure)
	case c.failsCanary(ctx, claim, err):
		return c.reportLaunchError(ctx, claim, joinerv1.ReasonCanaryLaunchFailed, err)
	case errors.Is(err, provider.ErrNodeClassNotReady):
		failure := nodeclaim.Failure{Refused: true, Message: err.Error()}
		return c.deleteFailed(ctx, claim, "nodeclass_not_ready", "NodeClassNotReady", failure)
	case errors.Is(err, provider.ErrLaunching):
		return c.awaitInstance(ctx, claim, err)
	case c.bootTime(claim) >= c.LaunchTimeout && last != nil && last.Reason != joinerv1.ReasonLaunching:
		message := fmt.Sprintf("a launch still failed after %s: %v", c.LaunchTimeout, err)
		failure := nodeclaim.Failure{Reason: karpv1.ReasonLaunchFailed, Message: message}
		return c.deleteTimedOut(ctx, claim, "launch_timeout", "LaunchTimeout", failure)
	default:
		return c.reportLaunchError(ctx, claim, karpv1.ReasonLaunchFailed, err)
	}
}

// reportLaunchError writes an error on the NodeClaim's Launched condition, and returns it so that the launch is retried.
func (c *Controller) reportLaunchError(ctx context.Context, claim *karpv1.NodeClaim, reason string, err error) error {
	statusErr := c.editStatus(ctx, claim, func(conditions karpv1.ConditionEditor) {
		conditions.SetUnknown(karpv1.ConditionLaunched, reason, err.Error())
	})
	return errors.Join(fmt.Errorf("launching: %w", err), client.IgnoreNotFound(statusErr))
}

// create launches from the NodeClaim's own revision.
func (c *Controller) create(ctx context.Context, claim *karpv1.NodeClaim) (provider.Instance, error) {
	cloud, err := c.Revisions.ProviderForClaim(ctx, claim)
	if err != nil {
		return provider.Instance{}, err
	}
	return cloud.Create(ctx, claim.DeepCopy())
}

// failsCanary reports whether a launch's failure is left to the NodePool's rollout, which then deletes the NodeClaim.
func (c *Controller) failsCanary(ctx context.Context, claim *karpv1.NodeClaim, err error) bool {
	lasting := c.bootTime(claim) >= c.LaunchTimeout && !errors.Is(err, provider.ErrThrottled) && !errors.Is(err, provider.ErrLaunching)
	return (lasting || errors.Is(err, provider.ErrNodeClassNotReady)) && c.Revisions.IsUnderTest(ctx, claim)
}

// awaitInstance shows what a launch waits for, and returns that. It is bounded by the registration timeout.
func (c *Controller) awaitInstance(ctx context.Context, claim *karpv1.NodeClaim, progress error) error {
	if timeout := c.RegistrationTimeout; c.bootTime(claim) >= timeout && !c.Revisions.IsUnderTest(ctx, claim) {
		message := fmt.Sprintf("a launch was not over after %s: %v", timeout, progress)
		failure := nodeclaim.Failure{Reason: karpv1.ReasonLaunchFailed, Message: message}
		return c.deleteTimedOut(ctx, claim, "launch_timeout", "LaunchTimeout", failure)
	}
	err := c.editStatus(ctx, claim, func(conditions karpv1.ConditionEditor) {
		conditions.SetUnknown(karpv1.ConditionLaunched, joinerv1.ReasonLaunching, progress.Error())
	})
	if err != nil {
		return client.IgnoreNotFound(err)
	}
	return progress
}

// recordInstance writes the labels before the provider ID, which ends the launch for good.
func (c *Controller) recordInstance(ctx context.Context, claim *karpv1.NodeClaim, instance provider.Instance) error {
	before := claim.DeepCopy()
	claim.Labels, claim.Annotations = labels.Merge(instance.Labels, claim.Labels), labels.Merge(claim.Annotations, instance.Annotations)
	// The patch has no lock, because the provider may have written to the NodeClaim.
	if err := c.Client.Patch(ctx, claim, client.MergeFrom(before)); err != nil {
		return fmt.Errorf("labelling the NodeClaim: %w", err)
	}
	err := c.editStatus(ctx, claim, func(conditions karpv1.ConditionEditor) {
		claim.Status.ProviderID, claim.Status.ImageID = instance.ProviderID, instance.ImageID
		claim.Status.Capacity, claim.Status.Allocatable = instance.Capacity, instance.Allocatable
		conditions.SetTrue(karpv1.ConditionLaunched)
		conditions.SetUnknown(karpv1.ConditionRegistered, karpv1.ReasonNodeNotFound, noNodeYet)
		conditions.SetUnknown(karpv1.ConditionInitialized, karpv1.ReasonNodeNotFound, noNodeYet)
	})
	if err == nil {
		log.FromContext(ctx).Info("launched NodeClaim", "providerID", instance.ProviderID,
			"instanceType", claim.Labels[corev1.LabelInstanceTypeStable],
			"zone", claim.Labels[corev1.LabelTopologyZone], "capacityType", claim.Labels[karpv1.LabelCapacityType])
	}
	return err
}

// editStatus applies an edit to the latest NodeClaim. It retries conflicts itself, rather than have the provider asked again.
func (c *Controller) editStatus(ctx context.Context, claim *karpv1.NodeClaim, edit func(karpv1.ConditionEditor)) error {
	var reader client.Reader = c.Client
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		latest := &karpv1.NodeClaim{}
		if err := reader.Get(ctx, client.ObjectKeyFromObject(claim), latest); err != nil || latest.UID != claim.UID {
			return err
		}
		reader = c.Client.Live
		latest.DeepCopyInto(claim)
		conditions := claim.EditConditions(c.Clock.Now())
		edit(conditions)
		conditions.Summarize(karpv1.ConditionLaunched, karpv1.ConditionRegistered, karpv1.ConditionInitialized)
		return c.Client.PatchStatus(ctx, claim, latest)
	})
}
