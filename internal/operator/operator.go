// Package operator assembles the controller process: settings, leader election, probes and the loops.
package operator

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"runtime/debug"

	corev1 "k8s.io/api/core/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/record"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/joiner-autoscaler/joiner/api"
	"github.com/joiner-autoscaler/joiner/internal/controller/costreport"
	"github.com/joiner-autoscaler/joiner/internal/events"
	"github.com/joiner-autoscaler/joiner/internal/events/eventkeys"
	"github.com/joiner-autoscaler/joiner/internal/manifest/sanitize"
	"github.com/joiner-autoscaler/joiner/internal/metrics"
	"github.com/joiner-autoscaler/joiner/internal/provider"
	"github.com/joiner-autoscaler/joiner/internal/snapshot"
	"github.com/joiner-autoscaler/joiner/internal/state"
)

// Host is what the process gives a provider. The manager has not started, so only its API reader can read yet.
type Host struct {
	manager.Manager
	Events  *events.Recorder
	Metrics *metrics.Metrics
	Gates   snapshot.Gates
	// DryRun says that the manager cannot write. The provider must start no loop that would, and guard its own clients likewise.
	DryRun bool
}

// NewProvider builds a provider, and adds its own loops to the host.
type NewProvider func(context.Context, Host) (provider.Provider, error)

// Run runs the controller until ctx ends or the Lease is lost. The settings must be valid. It logs to the logger in ctx.
func Run(ctx context.Context, restConfig *rest.Config, settings *Settings, newProviders ...NewProvider) error {
	if os.Getenv("GOGC") == "" {
		// Most of the heap is the cache, which Go's default would let the process hold twice over.
		debug.SetGCPercent(50)
	}
	if settings.MemoryLimit > 0 {
		debug.SetMemoryLimit(settings.MemoryLimit / 10 * 9)
	}
	series := metrics.New()
	series.SetBuild(settings.Version, settings.Commit, settings.DryRun)
	leader, err := identify(settings)
	if err != nil {
		return err
	}
	mgr, err := newManager(ctx, restConfig, settings, leader.Identity, series)
	if err != nil {
		return fmt.Errorf("setting up: %w", err)
	}
	if err := checkCRDs(ctx, mgr.GetAPIReader(), settings); err != nil {
		return err
	}
	recorder, err := newRecorder(ctx, mgr, settings.DryRun)
	if err != nil {
		return fmt.Errorf("setting up events: %w", err)
	}
	host := Host{Manager: mgr, Events: recorder, Metrics: series, Gates: settings.Gates, DryRun: settings.DryRun}
	var providers []provider.Provider
	var catalog costreport.Catalog
	for _, newProvider := range newProviders {
		built, err := newProvider(ctx, host)
		if err != nil {
			return err
		}
		if offered, ok := built.(costreport.Catalog); ok {
			catalog = offered
		}
		providers = append(providers, series.Measure(built))
	}
	cloud := provider.Combine(mgr.GetCache(), providers...)
	cluster, err := state.New(ctx, mgr, state.Options{
		Provider: cloud, Clock: clock.RealClock{}, Events: recorder, DryRun: settings.DryRun, Selectors: settings.Scheduler.HasDefaults(),
	})
	if err != nil {
		return err
	}
	err = errors.Join(serveProbes(mgr, cluster), serveMetrics(mgr, settings, series))
	for _, c := range newShared(cluster, cloud, recorder, series, settings, leader).controllers(settings, catalog) {
		err = errors.Join(err, c.Setup(mgr))
	}
	if err != nil {
		return fmt.Errorf("setting up the loops: %w", err)
	}
	log.FromContext(ctx).Info("starting", "version", settings.Version, "provider", cloud.Name(), "dryRun", settings.DryRun)
	return mgr.Start(ctx)
}

func newManager(
	ctx context.Context, restConfig *rest.Config, settings *Settings, identity string, series *metrics.Metrics,
) (manager.Manager, error) {
	restConfig = rest.CopyConfig(restConfig)
	restConfig.QPS, restConfig.Burst = float32(settings.ClientQPS), settings.ClientBurst
	restConfig.UserAgent, restConfig.Dial = "joiner/"+settings.Version, dial
	restConfig.Wrap(series.MeasureRequests)
	restConfig.Wrap(sanitize.New().Transport)
	if settings.DryRun {
		restConfig.Wrap(ReadOnly)
	}

	options := state.ManagerOptions(api.NewScheme())
	options.Logger = log.FromContext(ctx)
	options.Metrics.BindAddress = "0"
	options.HealthProbeBindAddress = settings.address(settings.HealthProbePort)
	options.Controller = config.Controller{
		MaxConcurrentReconciles: settings.workers(),
		EnableWarmup:            new(!settings.DisableWarmup),
		// A loop that watches a broken kind waits for it. By default it would end the process, and the other loops with it.
		CacheSyncTimeout: math.MaxInt64,
		// The check is for the whole process, which may run the controller more than once.
		SkipNameValidation: new(true),
	}
	if settings.DisableLeaderElection || settings.DryRun {
		return manager.New(restConfig, options)
	}
	lock, err := newLock(restConfig, settings.LeaseNamespace, settings.LeaseName, identity)
	if err != nil {
		return nil, err
	}
	options.LeaderElection, options.LeaderElectionReleaseOnCancel = true, true
	options.LeaderElectionID, options.LeaderElectionResourceLockInterface = settings.LeaseName, lock
	mgr, err := manager.New(restConfig, options)
	if err != nil {
		return nil, err
	}
	return watchedManager{mgr, &lock.leaseWatchdog}, nil
}

func newRecorder(ctx context.Context, mgr manager.Manager, discard bool) (*events.Recorder, error) {
	core, err := coreclient.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return nil, err
	}
	broadcaster := record.NewBroadcaster(record.WithContext(ctx))
	if !discard {
		broadcaster.StartRecordingToSink(&coreclient.EventSinkImpl{Interface: core.Events("")})
	}
	return events.NewRecorder(broadcaster.NewRecorder(mgr.GetScheme(), corev1.EventSource{Component: eventkeys.Component}), clock.RealClock{}),
		nil
}
