package state

import (
	"context"
	"errors"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	policyv1 "k8s.io/api/policy/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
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
func (c *Client) watch(ctx context.Context) error {
	optional, err := c.draKinds()
	if err != nil {
		return err
	}
	if c.options.Selectors {
		optional = append(optional, &corev1.Service{}, &corev1.ReplicationController{})
	}
	for _, kind := range append(optional,
		crdMetadata(), &corev1.Namespace{}, &corev1.PodTemplate{}, &corev1.LimitRange{},
		&corev1.PersistentVolume{}, &corev1.PersistentVolumeClaim{}, &storagev1.StorageClass{}, &storagev1.CSINode{},
		&appsv1.DaemonSet{}, &appsv1.Deployment{}, &appsv1.ReplicaSet{}, &appsv1.StatefulSet{},
		&policyv1.PodDisruptionBudget{}, &nodev1.RuntimeClass{}, &schedulingv1.PriorityClass{},
	) {
		if _, err := c.cache.GetInformer(ctx, kind); err != nil {
			return fmt.Errorf("watching %T: %w", kind, err)
		}
	}
	poolOf := func(claim *karpv1.NodeClaim) string { return claim.Labels[karpv1.LabelNodePool] }
	if c.options.DryRun {
		// It watches NodePools and NodeClaims once it finds their CRDs.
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
func index[T any, P objectPointer[T]](ctx context.Context, c *Client, name string, key func(P) string) error {
	return c.cache.IndexField(ctx, P(new(T)), name, func(object client.Object) []string {
		if typed, ok := object.(P); ok && key(typed) != "" {
			return []string{key(typed)}
		}
		return nil
	})
}

// WatchOptional is a source of events for a kind whose CRD may be installed later, or never.
func (c *Client) WatchOptional(kind client.Object, events handler.EventHandler) source.Source {
	return source.Func(func(ctx context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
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
