// Package nodeclass keeps EC2NodeClasses resolved, validated and hashed, and cleans up after them.
package nodeclass

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	awsv1 "github.com/joiner-autoscaler/joiner/api/aws/v1"
	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/events"
	"github.com/joiner-autoscaler/joiner/internal/provider/aws/account"
	"github.com/joiner-autoscaler/joiner/internal/provider/aws/controlplane"
	"github.com/joiner-autoscaler/joiner/internal/provider/aws/launch"
	"github.com/joiner-autoscaler/joiner/internal/provider/aws/supply"
	"github.com/joiner-autoscaler/joiner/internal/provider/expiring"
)

// Period is how often a NodeClass is reconciled.
const Period = time.Minute

// Settings say how much is asked of AWS.
type Settings struct {
	AMIRefresh, SubnetRefresh, SecurityGroupRefresh time.Duration
	DisableDryRun                                   bool
}

// Dependencies are what the loop shares with the provider.
type Dependencies struct {
	Client       client.Client
	Live         client.Reader
	Events       *events.Recorder
	Clock        clock.Clock
	Account      *account.Account
	Supply       *supply.Supply
	Templates    *launch.Templates
	ControlPlane *controlplane.ControlPlane
}

// Reconciler is the loop.
type Reconciler struct {
	Dependencies
	settings   Settings
	parameters *expiring.Map[string, parameter]
	// fresh holds the checks that passed recently, and need not be made again yet.
	fresh *expiring.Map[check, struct{}]
	// reconciled holds the UIDs of the NodeClasses that have been stamped and resolved in full.
	reconciled sync.Map
	// unusedSince belongs to SweepProfiles.
	unusedSince map[string]time.Time
}

type check struct {
	class      types.UID
	generation int64
	condition  string
	// inputs holds whatever else the result depends on.
	inputs string
}

// New returns the loop.
func New(deps Dependencies, settings Settings) *Reconciler {
	return &Reconciler{
		Dependencies: deps, settings: settings,
		parameters: expiring.New[string, parameter](deps.Clock), fresh: expiring.New[check, struct{}](deps.Clock),
	}
}

// Setup adds the loop to a manager.
func (r *Reconciler) Setup(mgr manager.Manager) error {
	changed := predicate.Or[client.Object](predicate.GenerationChangedPredicate{}, predicate.AnnotationChangedPredicate{})
	return builder.ControllerManagedBy(mgr).Named("ec2nodeclass").
		For(&awsv1.EC2NodeClass{}, builder.WithPredicates(changed)).
		WithOptions(controller.Options{
			MaxConcurrentReconciles: 10, ReconciliationTimeout: 5 * time.Minute,
			RateLimiter: workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](time.Second, Period),
		}).
		Complete(r)
}

// Reconcile brings one NodeClass up to date.
func (r *Reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	class := &awsv1.EC2NodeClass{}
	if err := r.Client.Get(ctx, request.NamespacedName, class); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	if class.DeletionTimestamp != nil {
		return r.finalize(ctx, class)
	}
	if before := class.DeepCopy(); controllerutil.AddFinalizer(class, awsv1.Finalizer) {
		if err := r.Client.Patch(ctx, class, lockedPatch(before)); err != nil {
			return reconcile.Result{}, fmt.Errorf("adding the finalizer: %w", err)
		}
	}
	stampErr := r.stamp(ctx, class)
	before := class.DeepCopy()
	passed, resolveErr := r.resolve(ctx, class)
	statusErr := r.writeStatus(ctx, class, before)
	if statusErr == nil {
		for check, life := range passed {
			r.fresh.Set(check, struct{}{}, life)
		}
	}
	if err := errors.Join(stampErr, resolveErr, statusErr); err != nil {
		return reconcile.Result{}, err
	}
	r.reconciled.Store(class.UID, struct{}{})
	return reconcile.Result{RequeueAfter: Period}, nil
}

func lockedPatch(before client.Object) client.Patch {
	return client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})
}

func (r *Reconciler) writeStatus(ctx context.Context, class, before *awsv1.EC2NodeClass) error {
	if equality.Semantic.DeepEqual(class.Status, before.Status) {
		return nil
	}
	if err := r.Client.Status().Patch(ctx, class, lockedPatch(before)); err != nil {
		return fmt.Errorf("writing the status: %w", err)
	}
	for _, now := range class.Status.Conditions {
		old := conditions(before).Get(now.Type)
		if old != nil && old.Status != now.Status || old == nil && now.Status != metav1.ConditionUnknown {
			r.Events.Transition(class, now.Type, strings.TrimSuffix(fmt.Sprintf("%s is now %s: %s", now.Type, now.Status, now.Message), ": "))
		}
	}
	return nil
}

func conditions(class *awsv1.EC2NodeClass) *karpv1.Conditions {
	return (*karpv1.Conditions)(&class.Status.Conditions)
}

// Holds reports whether a condition is True of the NodeClass's present spec.
func Holds(class *awsv1.EC2NodeClass, conditionType string) bool {
	condition := conditions(class).Get(conditionType)
	return condition != nil && condition.Status == metav1.ConditionTrue && condition.ObservedGeneration == class.Generation
}

// Readiness says whether nodes can be launched from a NodeClass, and if not, why.
func Readiness(class *awsv1.EC2NodeClass) (status metav1.ConditionStatus, reason, message string) {
	if class.DeletionTimestamp != nil {
		return metav1.ConditionFalse, karpv1.ReasonNodeClassTerminating, "EC2NodeClass " + class.Name + " is being deleted"
	}
	if Holds(class, awsv1.ConditionReady) {
		return metav1.ConditionTrue, "", ""
	}
	status, reason, message = metav1.ConditionUnknown, karpv1.ReasonNodeClassReadinessUnknown, "it has not been checked yet"
	for _, name := range conditionTypes() {
		condition := conditions(class).Get(name)
		switch {
		case condition == nil || condition.ObservedGeneration != class.Generation:
		case condition.Status == metav1.ConditionFalse:
			return metav1.ConditionFalse, condition.Reason, "EC2NodeClass " + class.Name + ": " + condition.Message
		case condition.Reason == reasonLookupFailed:
			message = condition.Message
		}
	}
	return status, reason, "EC2NodeClass " + class.Name + ": " + message
}
