package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	policyv1 "k8s.io/api/policy/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
)

// Names of the cache's indexes.
const (
	byNodeName   = "nodeName"
	byProviderID = "providerID"
	byPool       = "pool"
	byTeam       = "team"
	byUnboundUID = "unboundUID"
)

// watch asks for every kind that a plan needs, so that a standby is as ready as the leader.
func (c *Cluster) watch(ctx context.Context) error {
	for _, kind := range []client.Object{
		crdMetadata(), &corev1.Namespace{}, &corev1.PodTemplate{}, &corev1.LimitRange{},
		&corev1.PersistentVolume{}, &corev1.PersistentVolumeClaim{}, &storagev1.StorageClass{}, &storagev1.CSINode{},
		&appsv1.DaemonSet{}, &appsv1.Deployment{}, &appsv1.ReplicaSet{}, &appsv1.StatefulSet{},
		&policyv1.PodDisruptionBudget{}, &nodev1.RuntimeClass{}, &schedulingv1.PriorityClass{},
	} {
		if _, err := c.cache.GetInformer(ctx, kind); err != nil {
			return fmt.Errorf("watching %T: %w", kind, err)
		}
	}
	poolOf := func(claim *karpv1.NodeClaim) string { return claim.Labels[karpv1.LabelNodePool] }
	if c.Settings.DryRun {
		// It watches pools and claims once it finds their CRDs.
		if err := index(ctx, c, byPool, poolOf); !meta.IsNoMatchError(err) {
			return err
		}
		return nil
	}
	_, poolsErr := c.cache.GetInformer(ctx, &karpv1.NodePool{})
	return errors.Join(poolsErr,
		index(ctx, c, byNodeName, func(pod *corev1.Pod) string { return pod.Spec.NodeName }),
		index(ctx, c, byUnboundUID, func(pod *corev1.Pod) string {
			if pod.Spec.NodeName != "" {
				return ""
			}
			return string(pod.UID)
		}),
		index(ctx, c, byNodeName, func(attachment *storagev1.VolumeAttachment) string { return attachment.Spec.NodeName }),
		index(ctx, c, byProviderID, func(node *corev1.Node) string { return node.Spec.ProviderID }),
		index(ctx, c, byProviderID, func(claim *karpv1.NodeClaim) string { return claim.Status.ProviderID }),
		index(ctx, c, byPool, poolOf),
		index(ctx, c, byTeam, func(claim *karpv1.NodeClaim) string { return claim.Labels[joinerv1.LabelTeam] }),
	)
}

// index leaves out the objects whose key is empty.
func index[T any, P objectPointer[T]](ctx context.Context, c *Cluster, name string, key func(P) string) error {
	return c.cache.IndexField(ctx, P(new(T)), name, func(object client.Object) []string {
		if typed, ok := object.(P); ok && key(typed) != "" {
			return []string{key(typed)}
		}
		return nil
	})
}

// WatchOptional is a source of events for a kind whose CRD may be installed later, or never.
func (c *Cluster) WatchOptional(kind client.Object, events handler.EventHandler) source.Source {
	return source.Func(func(ctx context.Context, queue Queue) error {
		go func() {
			err := wait.PollUntilContextCancel(ctx, 5*time.Second, true, func(ctx context.Context) (bool, error) {
				installed, err := c.Installed(ctx, kind)
				return installed && err == nil, nil
			})
			if err == nil {
				err = source.Kind(c.cache, kind, events).Start(ctx, queue)
			}
			if err != nil && ctx.Err() == nil {
				log.FromContext(ctx).Error(err, "cannot watch", "kind", fmt.Sprintf("%T", kind))
			}
		}()
		return nil
	})
}

// NotForPodEvents passes over the updates of a claim that only follow its pods' coming and going.
func NotForPodEvents() predicate.Predicate {
	rest := func(object client.Object) (claim karpv1.NodeClaim) {
		if whole, ok := object.(*karpv1.NodeClaim); ok {
			claim = *whole
		}
		claim.ResourceVersion, claim.Status.LastPodEventTime = "", metav1.Time{}
		claim.Status.Conditions = slices.DeleteFunc(slices.Clone(claim.Status.Conditions), func(c metav1.Condition) bool {
			return c.Type == karpv1.ConditionConsolidatable
		})
		return claim
	}
	return predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
		return !equality.Semantic.DeepEqual(rest(e.ObjectOld), rest(e.ObjectNew))
	}}
}

// ClaimOfNode turns a Node's events into requests for its claim.
func (c *Cluster) ClaimOfNode() handler.EventHandler {
	return handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, object client.Object) []reconcile.Request {
		if node, ok := object.(*corev1.Node); ok {
			return c.requestsBy(ctx, byProviderID, node.Spec.ProviderID)
		}
		return nil
	})
}

// ClaimOfPod turns a pod's events into requests for the claim of its node.
func (c *Cluster) ClaimOfPod() handler.EventHandler {
	return handler.EnqueueRequestsFromMapFunc(c.RequestsForPod)
}

// RequestsForPod names the claim of a pod's node, if there is one.
func (c *Cluster) RequestsForPod(ctx context.Context, object client.Object) []reconcile.Request {
	var node corev1.Node
	pod, ok := object.(*corev1.Pod)
	if !ok || c.cache.Get(ctx, client.ObjectKey{Name: pod.Spec.NodeName}, &node, client.UnsafeDisableDeepCopy) != nil {
		return nil
	}
	return c.requestsBy(ctx, byProviderID, node.Spec.ProviderID)
}

// ClaimsOfPool turns the events of a pool, or of anything named after one, into requests for its claims.
func (c *Cluster) ClaimsOfPool() handler.EventHandler {
	return handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, pool client.Object) []reconcile.Request {
		return c.requestsBy(ctx, byPool, pool.GetName())
	})
}

// requestsBy does not wait for our writes: an event handler must not block, and each write brings an event of its own.
func (c *Cluster) requestsBy(ctx context.Context, index, value string) []reconcile.Request {
	claims, err := c.claimsBy(ctx, index, value, client.DisableReadYourWritesConsistency)
	if err != nil && ctx.Err() == nil {
		log.FromContext(ctx).Error(err, "cannot find the claims that an event concerns")
	}
	requests := make([]reconcile.Request, len(claims))
	for i, claim := range claims {
		requests[i].Name = claim.Name
	}
	return requests
}
