package disruption

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/disruption"
	"github.com/joiner-autoscaler/joiner/internal/disruption/engine"
	"github.com/joiner-autoscaler/joiner/internal/disruption/eviction"
	"github.com/joiner-autoscaler/joiner/internal/disruption/journal"
	"github.com/joiner-autoscaler/joiner/internal/nodeclaim/claimclient"
	"github.com/joiner-autoscaler/joiner/internal/state"
)

// apply performs as many of the actions as it can. The next step repeats those that fail, if they are still needed.
// A pause that begins meanwhile stops deletions, new moves, marks and evictions.
func (l *loop) apply(ctx context.Context, actions engine.Actions) error {
	if len(actions.Start)+len(actions.Evict) > 0 {
		if err := l.Client.CheckCRDsPresent(ctx); err != nil {
			return err
		}
	}
	l.report(ctx, actions)
	failures := slices.Concat(
		each(ctx, actions.Delete, unlessPaused(ctx, l, func(d engine.Deletion) error { return l.Deleter.Delete(ctx, d.Claim, d.Reason) })),
		each(ctx, actions.Claims, func(c engine.Change[karpv1.NodeClaim]) error { return l.changeClaim(ctx, c) }),
	)
	for _, start := range actions.Start {
		// A move that is under way has already counted its further replacements, and would fail without them.
		if len(start.Old) > 0 && l.hasNewPause(ctx) {
			continue
		}
		if err := l.startMove(ctx, start); err != nil {
			// A move whose record reached no NodeClaim is never seen again, so nothing else would report it.
			log.FromContext(ctx).Info("could not begin move", "move", start.ID, "nodes", start.Nodes, "cause", err.Error())
			l.engine.Failed(start.ID, err)
		}
	}
	unmarked := each(ctx, actions.Nodes, func(c engine.Change[corev1.Node]) error { return l.Client.PatchChanges(ctx, c.After, c.Before) })
	failures = slices.Concat(failures, unmarked,
		each(ctx, actions.Pods, func(c engine.Change[corev1.Pod]) error { return l.Client.PatchChanges(ctx, c.After, c.Before) }))
	l.markPods(ctx, actions.Marks)
	// A node that cannot be patched at all only misses its taint: it must not block every move.
	if !slices.ContainsFunc(unmarked, apierrors.IsConflict) {
		l.evict(ctx, actions.Evict)
	}
	return errors.Join(slices.DeleteFunc(failures, isStale)...)
}

// markPods sets and removes deletion costs. Without them nodes empty more slowly, and nothing else changes.
func (l *loop) markPods(ctx context.Context, marks []engine.Change[corev1.Pod]) {
	var refusal error
	mark := func(c engine.Change[corev1.Pod]) error { return l.Client.PatchChanges(ctx, c.After, c.Before) }
	for i, err := range each(ctx, marks, unlessPaused(ctx, l, mark)) {
		if err != nil && !isStale(err) {
			refusal = err
			l.engine.RecordRefusedMark(marks[i].Before, l.Clock.Now())
		}
	}
	if refusal != nil {
		log.FromContext(ctx).Info("cannot set the deletion cost of pods, so scale-downs will not empty nodes", "cause", refusal.Error())
	}
}

// isStale reports whether an action failed because the cluster has changed since it was decided.
func isStale(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsNotFound(err) || errors.Is(err, errNewPause)
}

// each does the work for all items, several at once, and returns what came of each.
func each[T any](ctx context.Context, items []T, work func(T) error) []error {
	outcomes := make([]error, len(items))
	workqueue.ParallelizeUntil(context.WithoutCancel(ctx), state.MaxParallelWrites, len(items), func(i int) {
		outcomes[i] = work(items[i])
	})
	return outcomes
}

// changeClaim adds the condition after the record and removes it before, since the condition alone means that a node is draining.
// The annotations are this loop's alone and need no lock.
func (l *loop) changeClaim(ctx context.Context, c engine.Change[karpv1.NodeClaim]) error {
	current := c.Before.DeepCopy()
	writeAnnotations := func() error {
		if equality.Semantic.DeepEqual(c.Before.Annotations, c.After.Annotations) {
			return nil
		}
		before := current.DeepCopy()
		before.Annotations, current.Annotations = c.Before.Annotations, maps.Clone(c.After.Annotations)
		if err := l.Client.Patch(ctx, current, client.MergeFrom(before)); err != nil {
			return fmt.Errorf("patching %s: %w", current.Name, err)
		}
		return nil
	}
	wanted := c.After.Status.Conditions.Get(karpv1.ConditionDisruptionReason)
	if wanted == nil {
		before := current.DeepCopy()
		current.EditConditions(l.Clock.Now()).Remove(karpv1.ConditionDisruptionReason)
		if err := l.Client.PatchStatus(ctx, current, before); err != nil {
			return err
		}
		return writeAnnotations()
	}
	if err := writeAnnotations(); err != nil {
		return err
	}
	before := current.DeepCopy()
	current.EditConditions(l.Clock.Now()).Set(wanted.Type, wanted.Status, wanted.Reason, wanted.Message)
	// The next step adds the condition, if another writer was first.
	if err := l.Client.PatchStatus(ctx, current, before); !apierrors.IsConflict(err) {
		return err
	}
	return nil
}

func (l *loop) startMove(ctx context.Context, b engine.Start) error {
	if err := errors.Join(each(ctx, b.Old, func(c engine.Change[karpv1.NodeClaim]) error { return l.changeClaim(ctx, c) })...); err != nil {
		return err
	}
	created, err := l.Creator.Create(ctx, claimclient.Request{
		Claims: b.Replacements, Reason: strings.ToLower(string(b.Reason)), Replaces: b.Replaces, Together: true,
	})
	if err != nil {
		return err
	}
	names := make([]string, len(created))
	for i, claim := range created {
		names[i] = claim.Name
		l.Events.Normal(claim, "DisruptionLaunching", "Launching a replacement: "+string(b.Reason))
	}
	if len(b.Old) == 0 {
		log.FromContext(ctx).Info("added replacements to move", "move", b.ID, "replacements", names)
		return nil
	}
	l.Metrics.Decisions.WithLabelValues(metricLabels(b.Summary)...).Inc()
	log.FromContext(ctx).Info("began move", "move", b.ID, "reason", b.Reason, "nodes", b.Nodes,
		"replacements", names, "hourlySaving", b.Saving)
	return nil
}

func (l *loop) evict(ctx context.Context, evictions []engine.Eviction) {
	outcomes := each(ctx, evictions, unlessPaused(ctx, l, func(d engine.Eviction) error {
		request := eviction.Request{
			Removal: journal.Removal{Name: d.Move, Reason: string(d.Reason), NodePool: d.NodePool, Saving: d.Saving}, Cause: string(d.Reason),
		}
		if d.Force {
			return l.evictor.DeleteUnready(ctx, d.Pod, request)
		}
		if d.Detached == nil {
			return l.evictor.Evict(ctx, []*corev1.Pod{d.Pod}, request)[0]
		}
		err := l.Client.PatchChanges(ctx, d.Detached, d.Pod)
		if err == nil {
			l.Events.Normal(d.Pod, "Surging", "Starting a successor, and evicting this pod once that is Ready")
		}
		return err
	}))
	for i, d := range evictions {
		if errors.Is(outcomes[i], errNewPause) {
			continue
		}
		if err := outcomes[i]; err != nil {
			log.FromContext(ctx).V(1).Info("pod stays for now", "cause", err.Error())
		}
		if d.Detached == nil || !isStale(outcomes[i]) {
			l.engine.RecordEviction(d, outcomes[i])
		}
	}
}

func (l *loop) report(ctx context.Context, actions engine.Actions) {
	for _, event := range actions.Events {
		if event.Warning {
			l.Events.Warning(event.Object, event.Reason, event.Message)
		} else {
			l.Events.Normal(event.Object, event.Reason, event.Message)
		}
	}
	if actions.WaitingForWorkloads != nil {
		l.Metrics.WaitingForWorkloads.Reset()
		for pool, count := range actions.WaitingForWorkloads {
			l.Metrics.WaitingForWorkloads.WithLabelValues(pool).Set(float64(count))
		}
	}
	for _, note := range actions.Notes {
		log.FromContext(ctx).Info(note)
	}
	for _, aborted := range actions.Aborted {
		l.Journal.RecordAbort(aborted.ID, aborted.Why)
		if !aborted.Paused {
			l.Metrics.QueueFailures.WithLabelValues(metricLabels(aborted)...).Inc()
		}
		log.FromContext(ctx).Info("gave up move", "move", aborted.ID, "reason", aborted.Reason,
			"nodes", aborted.Nodes, "cause", aborted.Why)
	}
}

// metricLabels returns a move's decision, reason and consolidation type.
func metricLabels(s engine.Summary) []string {
	decision := "delete"
	if s.Launches > 0 {
		decision = "replace"
	}
	return []string{decision, strings.ToLower(string(s.Reason)), consolidationType(s.Reason, len(s.Nodes))}
}

func consolidationType(reason karpv1.DisruptionReason, nodes int) string {
	switch {
	case disruption.IsReplacement(reason):
		return ""
	case reason == karpv1.DisruptionEmpty:
		return "empty"
	case nodes > 1:
		return "multi"
	default:
		return "single"
	}
}
