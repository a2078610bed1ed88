// Package kubelet simulates the kubelets of the simulated cloud's instances: it registers their Nodes, renews
// their Leases, and starts and stops their pods. All its state is in the API, and it shares
// nothing with the controller, so it can run in that process or in another.
package kubelet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/joiner-autoscaler/joiner/api"
	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
)

// ProviderIDPrefix begins the provider ID of every simulated instance.
const ProviderIDPrefix = "sim://"

// ProviderID is that of the SimInstance with this name.
func ProviderID(instance string) string { return ProviderIDPrefix + instance }

func providerIDOf(instance *joinerv1.SimInstance) string {
	return cmp.Or(instance.Spec.ProviderID, ProviderID(instance.Name))
}

const nodeNameField = "spec.nodeName"

// Run plays the kubelet of every SimInstance until ctx ends. It logs to the logger in ctx.
func Run(ctx context.Context, config *rest.Config) error { return run(ctx, config, nil) }

func run(ctx context.Context, config *rest.Config, machines Machines) error {
	config = rest.CopyConfig(config)
	// It stands for many kubelets, so only its number of workers limits it.
	config.QPS, config.RateLimiter, config.UserAgent = -1, nil, "joiner-sim-kubelet"
	mgr, err := manager.New(config, manager.Options{
		Scheme:  api.NewScheme(),
		Logger:  log.FromContext(ctx),
		Metrics: metricsserver.Options{BindAddress: "0"},
		Cache: cache.Options{
			DefaultTransform:             cache.TransformStripManagedFields(),
			DefaultUnsafeDisableDeepCopy: new(true),
			ByObject: map[client.Object]cache.ByObject{&corev1.Pod{}: {Field: fields.OneTermNotEqualSelector(nodeNameField,
				"")}},
		},
	})
	if err == nil {
		err = addLoops(ctx, mgr, machines)
	}
	if err != nil {
		return fmt.Errorf("setting up the simulated kubelet: %w", err)
	}
	return mgr.Start(ctx)
}

func addLoops(ctx context.Context, mgr manager.Manager, machines Machines) error {
	options := func() controller.Options {
		return controller.Options{
			MaxConcurrentReconciles: 8,
			SkipNameValidation:      new(true),
			RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](50*time.Millisecond, 5*time.Second),
		}
	}
	simulated := predicate.NewPredicateFuncs(func(node client.Object) bool { return isSimulated(node.(*corev1.Node)) })
	err := builder.ControllerManagedBy(mgr).Named("sim-machine").WithOptions(options()).
		For(&joinerv1.SimInstance{}).
		Watches(&corev1.Node{}, &handler.EnqueueRequestForObject{}, builder.WithPredicates(simulated)).
		Complete(&nodeReconciler{client: mgr.GetClient(), live: mgr.GetAPIReader(), machines: machines, renewed: map[string]time.Time{}})
	if err != nil || machines != nil {
		return err
	}
	runtime := &podReconciler{client: mgr.GetClient()}
	return errors.Join(
		mgr.GetFieldIndexer().IndexField(ctx, &corev1.Pod{}, nodeNameField, func(pod client.Object) []string {
			return []string{pod.(*corev1.Pod).Spec.NodeName}
		}),
		builder.ControllerManagedBy(mgr).Named("sim-pod").WithOptions(options()).
			For(&corev1.Pod{}).
			Watches(&joinerv1.SimInstance{}, handler.EnqueueRequestsFromMapFunc(runtime.on)).
			Complete(runtime),
	)
}

// soonest returns the wait until the first of the times that lie ahead, or zero if none does.
func soonest(now time.Time, times ...time.Time) time.Duration {
	var wait time.Duration
	for _, at := range times {
		if left := at.Sub(now); left > 0 && (wait == 0 || left < wait) {
			wait = left
		}
	}
	return wait
}
