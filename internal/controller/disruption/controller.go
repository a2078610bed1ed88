// Package disruption removes nodes voluntarily: those that are empty, underutilized, drifted or unhealthy.
// The engine makes the decisions; the loop around it observes the cluster and carries them out.
package disruption

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/disruption/engine"
	"github.com/joiner-autoscaler/joiner/internal/disruption/eviction"
	"github.com/joiner-autoscaler/joiner/internal/disruption/journal"
	"github.com/joiner-autoscaler/joiner/internal/events"
	"github.com/joiner-autoscaler/joiner/internal/metrics"
	"github.com/joiner-autoscaler/joiner/internal/nodeclaim/claimclient"
	"github.com/joiner-autoscaler/joiner/internal/planner"
	"github.com/joiner-autoscaler/joiner/internal/reconciling"
	"github.com/joiner-autoscaler/joiner/internal/rollout"
	"github.com/joiner-autoscaler/joiner/internal/rollout/revisionclient"
	"github.com/joiner-autoscaler/joiner/internal/snapshot"
	"github.com/joiner-autoscaler/joiner/internal/state"
	"github.com/joiner-autoscaler/joiner/internal/state/extensions"
	"github.com/joiner-autoscaler/joiner/internal/state/observer"
)

const (
	stepPeriod = 100 * time.Millisecond
	// busyFactor is how much longer than a plan took the next one waits. Provisioning
	// shares no lock with this loop, and this way it has most of the CPU too.
	busyFactor = 4
	// idleFactor takes its place in a cluster in which there is nothing to move.
	idleFactor = 25
	// longestWait bounds every wait, since a pass may have been slow only for waiting on others.
	longestWait = 30 * time.Second
	// undoTime is how long no plan is made after the pauses change, so that steps can first reopen the nodes of moves.
	undoTime = time.Second
)

// Controller runs the engine, and writes the conditions and events that go with it.
type Controller struct {
	Client       *state.Client
	Observer     *observer.Observer
	Creator      *claimclient.Creator
	Deleter      *claimclient.Deleter
	Revisions    *revisionclient.Client
	Extensions   *extensions.Registry
	Nominations  *state.Nominations
	MoveBackoffs *state.MoveBackoffs
	Progress     *state.Progress
	Journal      *journal.Journal
	Clock        clock.Clock
	Events       *events.Recorder
	Metrics      *metrics.Metrics

	Settings engine.Settings
}

// Setup adds the loops.
func (c *Controller) Setup(mgr manager.Manager) error {
	evictor, err := eviction.NewEvictor(mgr, c.Journal, c.Events, c.Metrics)
	if err != nil {
		return err
	}
	l := &loop{Controller: c, engine: engine.New(c.Settings), evictor: evictor}
	return errors.Join(
		reconciling.Every(mgr, "disruption", stepPeriod, l.reportedPass),
		builder.ControllerManagedBy(mgr).Named("nodeclaim.consolidatable").
			For(&karpv1.NodeClaim{}).
			Watches(&karpv1.NodePool{}, state.EnqueueClaimsOfPool(c.Client),
				builder.WithPredicates(predicate.GenerationChangedPredicate{})).
			Complete(reconcile.AsReconciler(c.Client, claimReconciler{c})),
		builder.ControllerManagedBy(mgr).Named("pod.protection").
			For(&corev1.Pod{}, builder.WithPredicates(predicate.NewPredicateFuncs(hasTimedProtection))).
			Complete(reconcile.AsReconciler(c.Client, protectionReconciler{c})),
	)
}

// loop is the only writer of moves, which keeps two moves from spending the same budget.
type loop struct {
	*Controller
	engine             *engine.Engine
	evictor            *eviction.Evictor
	nextPlan, nextStep time.Time
	// restored is the last engine that was given the backoffs.
	restored *engine.Engine
	// pauses are those that were active when the pass began.
	pauses sets.Set[pauseVersion]
}

func (l *loop) pass(ctx context.Context) error {
	pauses, err := l.activePauses(ctx)
	if err != nil {
		return err
	}
	if !pauses.Equal(l.pauses) {
		l.pauses, l.nextStep, l.nextPlan = pauses, time.Time{}, l.Clock.Now().Add(undoTime)
	}
	if !l.Clock.Now().Before(l.nextPlan) {
		if err := l.plan(ctx); err != nil {
			return err
		}
	}
	if l.Clock.Now().Before(l.nextStep) {
		return nil
	}
	for uid, unanswered := range l.engine.Unanswered() {
		l.engine.RecordEviction(unanswered, l.evictor.Answer(uid))
	}
	// A failure waits as long as an idle loop does.
	l.nextStep = l.Clock.Now().Add(time.Second)
	cluster, err := l.observe(ctx)
	if err != nil {
		return err
	}
	actions := l.engine.Step(cluster)
	took := l.Clock.Since(cluster.Now)
	err = l.apply(ctx, actions)
	switch {
	case errors.Is(err, state.ErrCRDDeleting):
		l.engine, l.nextPlan = engine.New(l.Settings), l.Clock.Now().Add(time.Minute)
		l.nextStep = l.nextPlan
	case err != nil:
		return err
	case l.engine.Busy():
		l.nextStep = l.Clock.Now().Add(min(took, longestWait))
	default:
		l.nextStep = l.nextPlan
	}
	return nil
}

func (l *loop) plan(ctx context.Context) error {
	l.nextPlan, l.nextStep = l.Clock.Now().Add(engine.PlanPeriod), time.Time{}
	cluster, err := l.observe(ctx)
	if err != nil {
		return err
	}
	actions := l.engine.Plan(cluster)
	took := l.Clock.Since(cluster.Now)
	l.nextPlan = l.Clock.Now().Add(waitAfterPlan(took, l.engine.IsIdle(cluster.Now), l.Settings.ConsolidationDelay))
	l.Metrics.SchedulingDuration.WithLabelValues("disruption").Observe(took.Seconds())
	for reason, count := range actions.Eligible {
		label := strings.ToLower(string(reason))
		l.Metrics.EligibleNodes.WithLabelValues(label).Set(float64(count))
		if count > 0 {
			l.Metrics.DecisionDuration.WithLabelValues(label, consolidationType(reason, count)).Observe(took.Seconds())
		}
	}
	return l.apply(ctx, actions)
}

// waitAfterPlan returns how long to wait after a plan that took so long.
func waitAfterPlan(took time.Duration, idle bool, consolidationDelay time.Duration) time.Duration {
	wait := idleFactor * took
	if !idle {
		wait = busyFactor * took
	}
	shortest := min(engine.PlanPeriod, max(consolidationDelay, time.Second))
	return min(max(wait, shortest), longestWait)
}

func (l *loop) observe(ctx context.Context) (engine.ClusterState, error) {
	hooks, err := l.Extensions.Hooks(ctx)
	if err != nil {
		return engine.ClusterState{}, err
	}
	// The first read waits out an outage of the API server, which is no part of this pass.
	now := l.Clock.Now()
	objects, err := l.Client.ListDisruptionObjects(ctx)
	if err != nil {
		return engine.ClusterState{}, err
	}
	rollouts := map[string]*rollout.State{}
	for _, canary := range rollout.Extras(objects.NodeClaims) {
		if rollouts[canary.Name], err = l.Revisions.State(ctx, canary.Labels[karpv1.LabelNodePool], canary.Spec.NodeClassRef); err != nil {
			return engine.ClusterState{}, err
		}
	}
	rollingOut := map[string]*rollout.State{}
	for _, pool := range objects.NodePools {
		rolloutState, err := l.Revisions.State(ctx, pool.Name, pool.Spec.Template.Spec.NodeClassRef)
		if err != nil {
			return engine.ClusterState{}, err
		}
		if rolloutState.WatchesWorkloads() {
			rollingOut[pool.Name] = rolloutState
		}
	}
	return engine.ClusterState{
		Now:        now,
		Objects:    objects,
		Options:    sync.OnceValue(func() snapshot.Options { return l.Observer.Options(ctx, objects) }),
		Nominated:  l.Nominations.Protects,
		Rollouts:   rollouts,
		RollingOut: rollingOut,

		DriftProblem: l.Creator.Backoff.DriftProblem,
		Extensions:   boundHooks{hooks, ctx},
		Solve: func(input *planner.Snapshot) (planner.Plan, bool) {
			return l.solveUnlessPaused(ctx, func() planner.Plan { return planner.Solve(input) })
		},
	}, nil
}
