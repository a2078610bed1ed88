package provisioning

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	bufferv1 "github.com/joiner-autoscaler/joiner/api/autoscaling/v1beta1"
	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	karpv1alpha1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1alpha1"
	"github.com/joiner-autoscaler/joiner/internal/events"
	"github.com/joiner-autoscaler/joiner/internal/hold/holdclient"
	"github.com/joiner-autoscaler/joiner/internal/kube"
	"github.com/joiner-autoscaler/joiner/internal/metrics"
	"github.com/joiner-autoscaler/joiner/internal/nodeclaim/claimclient"
	"github.com/joiner-autoscaler/joiner/internal/provisioning"
	"github.com/joiner-autoscaler/joiner/internal/reconciling"
	"github.com/joiner-autoscaler/joiner/internal/state"
	"github.com/joiner-autoscaler/joiner/internal/state/observer"
)

// Controller creates the NodeClaims that each plan calls for.
type Controller struct {
	Client      *state.Client
	Observer    *observer.Observer
	Creator     *claimclient.Creator
	Holds       *holdclient.Client
	Nominations *state.Nominations
	Progress    *state.Progress
	Clock       clock.Clock
	Events      *events.Recorder
	Metrics     *metrics.Metrics

	// A batch closes after BatchIdle without a new pod, or BatchMax after its first.
	BatchIdle           time.Duration
	BatchMax            time.Duration
	RegistrationTimeout time.Duration

	window   provisioning.Window
	misses   misses
	refusals provisioning.Refusals
	// warnings are those of the last snapshot, which have been logged.
	warnings []string
}

// Setup adds the loop to the manager. Changes that no watch reports wait for the next periodic pass.
func (c *Controller) Setup(mgr manager.Manager) error {
	c.window = provisioning.Window{Idle: c.BatchIdle, Longest: c.BatchMax}
	return builder.ControllerManagedBy(mgr).Named("provisioner").WithOptions(reconciling.Retrying(provisioning.Period)).
		Watches(&corev1.Pod{}, batchWhen(c, func(before, after *corev1.Pod) bool {
			c.misses.notePod(cmp.Or(after, before), c.Clock.Now())
			return after != nil && kube.IsPending(after) && (before == nil || !kube.IsPending(before))
		})).
		Watches(&corev1.Node{}, batchWhen(c, func(before, after *corev1.Node) bool {
			return after != nil && kube.IsTerminating(after, nil) && !kube.IsTerminating(before, nil)
		})).
		Watches(&karpv1.NodeClaim{}, batchWhen(c, func(before, after *karpv1.NodeClaim) bool {
			return after == nil || kube.IsTerminating(nil, after) && !kube.IsTerminating(nil, before)
		})).
		Watches(&karpv1.NodePool{}, batchWhen(c, func(before, after *karpv1.NodePool) bool {
			isReady := func(pool *karpv1.NodePool) bool { return pool.Status.Conditions.IsTrue(karpv1.ConditionReady) }
			return specChanged(before, after) || isReady(after) && !isReady(before)
		})).
		WatchesRawSource(c.Client.WatchOptional(&joinerv1.NodePoolPolicy{}, batchWhen(c, specChanged[joinerv1.NodePoolPolicy]))).
		WatchesRawSource(c.Client.WatchOptional(&joinerv1.TeamPool{}, batchWhen(c, specChanged[joinerv1.TeamPool]))).
		WatchesRawSource(c.Client.WatchOptional(&karpv1alpha1.NodeOverlay{}, batchWhen(c, specChanged[karpv1alpha1.NodeOverlay]))).
		WatchesRawSource(c.Client.WatchOptional(&bufferv1.CapacityBuffer{}, batchWhen(c, specChanged[bufferv1.CapacityBuffer]))).
		WatchesRawSource(c.Client.WatchOptional(&joinerv1.Commitment{}, batchWhen(c, func(before, after *joinerv1.Commitment) bool {
			isReady := func(c *joinerv1.Commitment) bool { return c.Status.Conditions.IsTrue(karpv1.ConditionReady) }
			return specChanged(before, after) || isReady(after) != isReady(before)
		}))).
		WatchesRawSource(c.Client.WatchOptional(&resourcev1.DeviceClass{}, batchWhen(c, specChanged[resourcev1.DeviceClass]))).
		WatchesRawSource(c.Client.WatchOptional(&resourcev1.ResourceClaim{}, batchWhen(c, sharedClaimFreed))).
		WatchesRawSource(c.Client.WatchOptional(&resourcev1.ResourceSlice{}, batchWhen(c, func(before, after *resourcev1.ResourceSlice) bool {
			// A new slice only adds room, and those of many booting nodes would keep a batch open.
			return before != nil && specChanged(before, after)
		}))).
		WatchesRawSource(reconciling.AtStart()).
		Complete(c)
}

// batchWhen returns a handler that adds the changes that matter to the current batch.
func batchWhen[T any](c *Controller, matters func(before, after *T) bool) handler.EventHandler {
	return reconciling.OnChange(func(queue reconciling.Queue, before, after *T) {
		if matters(before, after) {
			c.window.Extend(c.Clock.Now())
			queue.Add(reconciling.Whole())
		}
	})
}

func specChanged[T any, P interface {
	*T
	client.Object
}](before, after *T) bool {
	return before == nil || after == nil || P(before).GetGeneration() != P(after).GetGeneration()
}

// sharedClaimFreed reports whether a claim has just become free to be allocated on a new node. A pod's own claim comes and goes with it.
func sharedClaimFreed(before, after *resourcev1.ResourceClaim) bool {
	return after != nil && after.Status.Allocation == nil && (before == nil || before.Status.Allocation != nil) &&
		!slices.ContainsFunc(after.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.Kind == "Pod" })
}
