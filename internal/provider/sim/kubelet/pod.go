package kubelet

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
)

// podReconciler runs the pods that are bound to simulated instances, and touches no other.
type podReconciler struct {
	client client.Client
}

// on lists the pods of an instance.
func (p *podReconciler) on(ctx context.Context, instance client.Object) []reconcile.Request {
	var list corev1.PodList
	if err := p.client.List(ctx, &list, client.MatchingFields{nodeNameField: instance.GetName()}); err != nil {
		log.FromContext(ctx).Error(err, "listing an instance's pods")
	}
	requests := make([]reconcile.Request, len(list.Items))
	for i := range list.Items {
		requests[i].NamespacedName = client.ObjectKeyFromObject(&list.Items[i])
	}
	return requests
}

func (p *podReconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	var pod corev1.Pod
	var instance joinerv1.SimInstance
	err := p.client.Get(ctx, request.NamespacedName, &pod)
	if err == nil {
		err = p.client.Get(ctx, client.ObjectKey{Name: pod.Spec.NodeName}, &instance)
	}
	var others corev1.PodList
	if err == nil && pod.Status.StartTime == nil {
		err = p.client.List(ctx, &others, client.MatchingFields{nodeNameField: instance.Name})
	}
	if err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	step := nextStep(&pod, others.Items, &instance, time.Now())
	switch {
	case step.status != nil:
		updated := pod.DeepCopy()
		updated.Status = *step.status
		err = p.client.Status().Update(ctx, updated)
	case step.remove:
		err = p.client.Delete(ctx, pod.DeepCopy(), client.GracePeriodSeconds(0), client.Preconditions{UID: &pod.UID})
	}
	// A conflict means that a newer pod is on its way to the cache.
	if client.IgnoreNotFound(err) != nil && !apierrors.IsConflict(err) {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: step.recheck}, nil
}
