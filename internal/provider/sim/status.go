package sim

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
)

// Setup adds a controller that keeps the status of each SimNodeClass current.
func (c *Cloud) Setup(mgr manager.Manager) error {
	return builder.ControllerManagedBy(mgr).Named("simnodeclass.status").For(&joinerv1.SimNodeClass{}).
		Complete(reconcile.AsReconciler(mgr.GetClient(), reporter{c}))
}

type reporter struct{ *Cloud }

func (r reporter) Reconcile(ctx context.Context, stored *joinerv1.SimNodeClass) (reconcile.Result, error) {
	object := stored.DeepCopy()
	status, reason, message := metav1.ConditionTrue, karpv1.ConditionReady, ""
	if state := r.parse(object).state; !state.Ready {
		status, reason, message = metav1.ConditionFalse, state.Reason, state.Message
	}
	if !object.Status.Conditions.Edit(object.Generation, time.Now()).Set(karpv1.ConditionReady, status, reason, message) {
		return reconcile.Result{}, nil
	}
	return reconcile.Result{}, client.IgnoreNotFound(r.live.Status().Patch(ctx, object, client.MergeFrom(stored)))
}
