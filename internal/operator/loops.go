package operator

import (
	"slices"
	"time"

	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	awsv1 "github.com/joiner-autoscaler/joiner/api/aws/v1"
	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	"github.com/joiner-autoscaler/joiner/internal/controller/buffer"
	"github.com/joiner-autoscaler/joiner/internal/controller/commitment"
	"github.com/joiner-autoscaler/joiner/internal/controller/costreport"
	"github.com/joiner-autoscaler/joiner/internal/controller/disruption"
	"github.com/joiner-autoscaler/joiner/internal/controller/drift"
	"github.com/joiner-autoscaler/joiner/internal/controller/expiration"
	"github.com/joiner-autoscaler/joiner/internal/controller/extension"
	"github.com/joiner-autoscaler/joiner/internal/controller/garbagecollection"
	"github.com/joiner-autoscaler/joiner/internal/controller/history"
	"github.com/joiner-autoscaler/joiner/internal/controller/hold"
	"github.com/joiner-autoscaler/joiner/internal/controller/interruption"
	"github.com/joiner-autoscaler/joiner/internal/controller/lifecycle"
	"github.com/joiner-autoscaler/joiner/internal/controller/overlay"
	"github.com/joiner-autoscaler/joiner/internal/controller/pause"
	"github.com/joiner-autoscaler/joiner/internal/controller/pool"
	"github.com/joiner-autoscaler/joiner/internal/controller/provisioning"
	"github.com/joiner-autoscaler/joiner/internal/controller/provisioningrequest"
	"github.com/joiner-autoscaler/joiner/internal/controller/repair"
	"github.com/joiner-autoscaler/joiner/internal/controller/rollout"
	"github.com/joiner-autoscaler/joiner/internal/controller/statemetrics"
	"github.com/joiner-autoscaler/joiner/internal/controller/static"
	"github.com/joiner-autoscaler/joiner/internal/controller/status"
	"github.com/joiner-autoscaler/joiner/internal/controller/team"
	"github.com/joiner-autoscaler/joiner/internal/controller/termination"
	"github.com/joiner-autoscaler/joiner/internal/disruption/journal"
	"github.com/joiner-autoscaler/joiner/internal/events"
	hooks "github.com/joiner-autoscaler/joiner/internal/extension"
	"github.com/joiner-autoscaler/joiner/internal/extension/transport"
	"github.com/joiner-autoscaler/joiner/internal/hold/holdclient"
	"github.com/joiner-autoscaler/joiner/internal/metrics"
	"github.com/joiner-autoscaler/joiner/internal/nodeclaim"
	"github.com/joiner-autoscaler/joiner/internal/nodeclaim/claimclient"
	"github.com/joiner-autoscaler/joiner/internal/nodepool/teamindex"
	"github.com/joiner-autoscaler/joiner/internal/provider"
	"github.com/joiner-autoscaler/joiner/internal/rollout/revisionclient"
	"github.com/joiner-autoscaler/joiner/internal/state"
	"github.com/joiner-autoscaler/joiner/internal/state/extensions"
	"github.com/joiner-autoscaler/joiner/internal/state/observer"
)

// shared is all that controllers have in common, besides the objects in the API. A process has one of each.
type shared struct {
	client       *state.Client
	provider     provider.Provider
	observer     *observer.Observer
	creator      *claimclient.Creator
	deleter      *claimclient.Deleter
	revisions    *revisionclient.Client
	holds        *holdclient.Client
	extensions   *extensions.Registry
	teamIndex    *teamindex.Writer
	backoff      *nodeclaim.Backoff
	moveBackoffs *state.MoveBackoffs
	progress     *state.Progress
	restored     chan struct{}
	leader       joinerv1.Leader
	launches     *nodeclaim.Launches
	journal      *journal.Journal
	nominations  *state.Nominations
	clock        clock.Clock
	events       *events.Recorder
	metrics      *metrics.Metrics
}

func newShared(
	cluster *state.Client, cloud provider.Provider, recorder *events.Recorder, series *metrics.Metrics, settings *Settings,
	leader joinerv1.Leader,
) *shared {
	s := &shared{client: cluster, provider: cloud, clock: clock.RealClock{}, events: recorder, metrics: series, leader: leader}
	s.backoff = nodeclaim.NewBackoff(s.clock)
	s.moveBackoffs, s.progress = &state.MoveBackoffs{}, state.NewProgress()
	if !settings.DryRun {
		s.restored = make(chan struct{})
	}
	s.journal = journal.New(s.clock)
	s.launches = &nodeclaim.Launches{}
	s.nominations = state.NewNominations(s.clock, max(2*settings.BatchMax, 10*time.Second))
	s.extensions = &extensions.Registry{
		Client: s.client, Caller: hooks.NewCaller(transport.New(s.client.Live, s.metrics), s.clock, s.events),
	}
	s.revisions = &revisionclient.Client{Cluster: s.client, Provider: s.provider, RegistrationTimeout: settings.RegistrationTimeout}
	s.holds = &holdclient.Client{Cluster: s.client, Clock: s.clock, Events: s.events, Metrics: s.metrics, HoldNodes: settings.HoldNodes}
	s.teamIndex = &teamindex.Writer{Client: s.client, Clock: s.clock, Events: s.events}
	s.observer = &observer.Observer{
		Client: s.client, Revisions: s.revisions, Extensions: s.extensions, Backoff: s.backoff, Nominations: s.nominations, Clock: s.clock,
		Gates: settings.Gates, IgnorePreferences: settings.IgnorePreferences, RelaxMinValues: settings.RelaxMinValues,
		IgnoreDRA: settings.IgnoreDRARequests, Scheduler: settings.Scheduler, EvictionCost: settings.EvictionCost, Restored: s.restored,
	}
	s.creator = &claimclient.Creator{
		Client: s.client, Observer: s.observer, Revisions: s.revisions, Extensions: s.extensions, Backoff: s.backoff,
		Clock: s.clock, Metrics: s.metrics,
	}
	s.deleter = &claimclient.Deleter{
		Client: s.client, Revisions: s.revisions, Backoff: s.backoff, Journal: s.journal, Clock: s.clock, Metrics: s.metrics,
	}
	return s
}

// controller adds its loops to a manager. They run only on the leader.
type controller interface {
	Setup(manager.Manager) error
}

// controllers returns those that the settings call for. A dry run has only the cost report.
// Otherwise the report only feeds metrics, and is left out if none are served.
func (s *shared) controllers(settings *Settings, catalog costreport.Catalog) []controller {
	switch {
	case settings.DryRun:
		return []controller{s.costReport(settings, catalog)}
	case settings.MetricsPort == 0:
		return s.activeControllers(settings)
	default:
		return append(s.activeControllers(settings), s.costReport(settings, nil))
	}
}

func (s *shared) costReport(settings *Settings, catalog costreport.Catalog) controller {
	return &costreport.Controller{
		Client: s.client, Provider: s.provider, Observer: s.observer, Clock: s.clock, Metrics: s.metrics,
		DryRun: settings.DryRun, Catalog: catalog,
	}
}

// activeControllers returns all that a dry run leaves out.
func (s *shared) activeControllers(settings *Settings) []controller {
	provisioner := &provisioning.Controller{
		Client: s.client, Observer: s.observer, Creator: s.creator, Holds: s.holds, Nominations: s.nominations,
		Progress: s.progress, Clock: s.clock, Events: s.events, Metrics: s.metrics,
		BatchIdle: settings.BatchIdle, BatchMax: settings.BatchMax, RegistrationTimeout: settings.RegistrationTimeout,
	}
	return []controller{
		provisioner,
		&lifecycle.Controller{
			Client: s.client, Deleter: s.deleter, Revisions: s.revisions, Holds: s.holds, Extensions: s.extensions,
			TeamIndex: s.teamIndex, Observer: s.observer, Backoff: s.backoff, Launches: s.launches,
			Clock: s.clock, Events: s.events, Metrics: s.metrics,
			LaunchTimeout: settings.LaunchTimeout, RegistrationTimeout: settings.RegistrationTimeout,
		},
		&hold.Controller{
			Client: s.client, Holds: s.holds, Nominations: s.nominations, Clock: s.clock, Events: s.events, Metrics: s.metrics,
		},
		&pool.Controller{
			Client: s.client, Observer: s.observer, Revisions: s.revisions, Backoff: s.backoff, Clock: s.clock, Events: s.events,
		},
		&team.Controller{
			Client: s.client, Observer: s.observer, TeamIndex: s.teamIndex, Backoff: s.backoff, Clock: s.clock,
		},
		&overlay.Controller{
			Client: s.client, Observer: s.observer, Clock: s.clock,
			Gates: settings.Gates,
		},
		&commitment.Controller{
			Client: s.client, Observer: s.observer, Clock: s.clock, Events: s.events,
		},
		&garbagecollection.Controller{
			Client: s.client, Provider: s.provider, Deleter: s.deleter, Clock: s.clock, Events: s.events,
			RegistrationTimeout: settings.RegistrationTimeout,
		},
		&termination.Controller{
			Client: s.client, Provider: s.provider, Deleter: s.deleter, Extensions: s.extensions, Launches: s.launches,
			Journal: s.journal, Clock: s.clock, Events: s.events, Metrics: s.metrics,
		},
		&disruption.Controller{
			Client: s.client, Observer: s.observer, Creator: s.creator, Deleter: s.deleter, Revisions: s.revisions,
			Extensions: s.extensions, Nominations: s.nominations, Journal: s.journal, Clock: s.clock, Events: s.events, Metrics: s.metrics,
			MoveBackoffs: s.moveBackoffs, Progress: s.progress, Settings: settings.Disruption,
		},
		&history.Controller{
			Client: s.client, Journal: s.journal, Clock: s.clock,
		},
		&drift.Controller{
			Client: s.client, Provider: s.provider, Deleter: s.deleter, Revisions: s.revisions, Clock: s.clock,
			Observer: s.observer, Events: s.events, RegistrationTimeout: settings.RegistrationTimeout,
		},
		&rollout.Controller{
			Client: s.client, Provider: s.provider, Observer: s.observer, Creator: s.creator, Deleter: s.deleter,
			Revisions: s.revisions, Extensions: s.extensions, Backoff: s.backoff, Clock: s.clock, Events: s.events, Metrics: s.metrics,
			AdoptionGrace: settings.Disruption.AdoptionGrace,
		},
		&pause.Controller{
			Client: s.client, Clock: s.clock, Events: s.events,
		},
		&expiration.Controller{
			Client: s.client, Deleter: s.deleter, Clock: s.clock, Events: s.events,
		},
		&repair.Controller{
			Client: s.client, Provider: s.provider, Deleter: s.deleter, Extensions: s.extensions, Clock: s.clock, Events: s.events,
			Gates: settings.Gates,
		},
		&interruption.Controller{
			Client: s.client, Provider: s.provider, Deleter: s.deleter, Extensions: s.extensions, Events: s.events, Metrics: s.metrics,
		},
		&static.Controller{
			Client: s.client, Provider: s.provider, Observer: s.observer, Creator: s.creator, Deleter: s.deleter,
			Clock: s.clock, Events: s.events,
			Gates: settings.Gates,
		},
		&buffer.Controller{
			Client: s.client, Observer: s.observer, Clock: s.clock,
			Gates: settings.Gates,
		},
		&provisioningrequest.Controller{
			Client: s.client, Observer: s.observer, Creator: s.creator, Deleter: s.deleter, Holds: s.holds, Nominations: s.nominations,
			Clock: s.clock, Events: s.events, RegistrationTimeout: settings.RegistrationTimeout,
		},
		&extension.Controller{
			Client: s.client, Extensions: s.extensions, Clock: s.clock, Events: s.events,
		},
		&status.Controller{
			Client: s.client, Observer: s.observer, Backoff: s.backoff, MoveBackoffs: s.moveBackoffs, Progress: s.progress,
			Clock: s.clock, Metrics: s.metrics, Workloads: provisioner, Restored: s.restored,
			Name: settings.LeaseName, Leader: s.leader,
		},
		&statemetrics.Controller{
			Client: s.client, Observer: s.observer, Clock: s.clock, Events: s.events, Metrics: s.metrics,
			PerObject:      !settings.DisableStateMetrics,
			EC2NodeClasses: slices.Contains(settings.ProviderCRDs, "ec2nodeclasses."+awsv1.Group),
		},
	}
}
