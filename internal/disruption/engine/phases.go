package engine

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/disruption"
	"github.com/joiner-autoscaler/joiner/internal/extension"
	"github.com/joiner-autoscaler/joiner/internal/kube"
	"github.com/joiner-autoscaler/joiner/internal/nodepool/team"
)

const (
	// bindingTime lets pods that kube-scheduler was binding as a node closed show up on it.
	bindingTime = time.Second
	// handoverTime is how long a drain that has a deadline may stand still before the deadline is started.
	handoverTime = time.Minute
)

// advance runs a move's phase once, and returns why the move must be aborted, if it must.
// A move has Succeeded when it has no old node left, and is then no longer active.
func (e *Engine) advance(s *cycle, mv *activeMove) *failure {
	if left := len(mv.old) + len(mv.deleted); left < mv.Nodes && mv.Phase != joinerv1.DisruptionDraining {
		mv.Nodes, mv.outdated = left, "not all of its nodes are left in it"
		if mv.Phase == joinerv1.DisruptionPending {
			return &failure{why: mv.outdated}
		}
	}
	cause := e.releaseBlocked(s, mv)
	if cause == nil {
		cause = e.checkProgress(s, mv)
	}
	switch {
	case cause != nil:
	case mv.Phase == joinerv1.DisruptionPending:
		cause = e.pending(s, mv)
	case mv.Phase == joinerv1.DisruptionLaunching:
		cause = e.launching(s, mv)
	default:
		cause = e.draining(s, mv)
	}
	for _, at := range mv.old {
		if at.record.Move != mv.Move || !at.is(karpv1.ConditionDisruptionReason) {
			at.record.Move = mv.Move
			at.save(s.Now)
		}
	}
	return cause
}

// pending waits until the old nodes are closed. A move with no replacement also waits here for its first drain.
func (e *Engine) pending(s *cycle, mv *activeMove) *failure {
	isOpen := func(at *nodeState) bool { return !kube.HasTaint(at.node, joinerv1.ClosedTaintKey) }
	switch {
	case mv.outdated != "":
		return e.replan(s, mv, true)
	case slices.ContainsFunc(mv.old, isOpen):
	case mv.Launches > 0:
		mv.Phase = joinerv1.DisruptionLaunching
	case s.Now.Sub(mv.Started) > bindingTime:
		return e.drainIfPrepared(s, mv)
	}
	return nil
}

// launching waits for the replacements, and then for the first drain.
func (e *Engine) launching(s *cycle, mv *activeMove) *failure {
	if len(mv.replacements) < mv.Launches {
		return &failure{why: "a replacement could not be launched; see the pool's events", poolBackoff: shortBackoff}
	}
	if at := slices.IndexFunc(mv.replacements, func(at *nodeState) bool { return at.is(karpv1.ConditionDrifted) }); at >= 0 {
		return &failure{why: "replacement " + mv.replacements[at].name + " has drifted itself", poolBackoff: shortBackoff}
	}
	return e.drainIfPrepared(s, mv)
}

// draining deletes the nodes that are drained, and drains the others as fast as the budget allows.
func (e *Engine) draining(s *cycle, mv *activeMove) *failure {
	mv.old = slices.DeleteFunc(mv.old, func(at *nodeState) bool {
		if !at.isDraining() || !e.isDrained(s, mv, at) {
			return false
		}
		mv.progress = s.Now
		s.Delete = append(s.Delete, Deletion{at.claim, strings.ToLower(string(mv.Reason))})
		s.publish(at, "DisruptionTerminating", "Disrupting the node: "+string(mv.Reason))
		return true
	})
	return e.drainIfPrepared(s, mv)
}

// drainIfPrepared starts drains and evicts pods, once every pod has a target that is up and has room for it.
func (e *Engine) drainIfPrepared(s *cycle, mv *activeMove) *failure {
	booting, cause := e.awaitReplacements(s, mv)
	if cause != nil || len(mv.old) == 0 {
		return cause
	}
	if mv.outdated != "" || !booting && s.needsPlan(mv) {
		if cause := e.replan(s, mv, booting); cause != nil || !mv.planned.Equal(s.Now) {
			return cause
		}
	}
	if !booting {
		e.evict(s, mv)
		e.startDrains(s, mv)
	}
	return nil
}

// awaitReplacements reports whether a replacement has yet to initialize, and fails the move if that takes too long.
func (e *Engine) awaitReplacements(s *cycle, mv *activeMove) (booting bool, cause *failure) {
	for _, at := range mv.replacements {
		// Once pods have left, one that was up and fails is planned around.
		if at.is(karpv1.ConditionInitialized) && (at.isUp() || mv.Phase == joinerv1.DisruptionDraining) {
			continue
		}
		timeout, since := e.settings.ReplacementTimeout+kube.ExtraBootTime(at.claim), mv.Started
		if created := at.claim.CreationTimestamp.Time; created.After(since) {
			since = created
		}
		if s.Now.Sub(extension.CountsFrom(at.claim, since, s.Now)) > timeout {
			why := fmt.Sprintf("replacement %s is not ready after %s%s", at.name, timeout, bootProblem(at.claim))
			return true, &failure{why: why, poolBackoff: longBackoff}
		}
		booting, mv.progress = true, s.Now
		s.Events = append(s.Events, Event{
			Object: at.claim, Reason: "DisruptionWaitingReadiness", Message: "The move waits for this replacement to initialize",
		})
	}
	return booting, nil
}

func bootProblem(claim *karpv1.NodeClaim) string {
	for _, stage := range []string{karpv1.ConditionLaunched, karpv1.ConditionRegistered, karpv1.ConditionInitialized} {
		if condition := claim.Status.Conditions.Get(stage); condition != nil && condition.Status != metav1.ConditionTrue {
			return fmt.Sprintf(" (%s: %s)", condition.Reason, condition.Message)
		}
	}
	return ""
}

// startDrains gives the budget to as many of a move's nodes as it has room for.
func (e *Engine) startDrains(s *cycle, mv *activeMove) {
	isBlocked := func(at *nodeState) bool {
		return s.checkDraining(at, mv.Reason).IsBlocked() || e.tracker.problem(at) != "" || !s.isApproved(at)
	}
	for _, nodes := range groupByGang(slices.DeleteFunc(slices.Clone(mv.old), (*nodeState).isDraining)) {
		// Nodes that share a gang wait until the budget has room for them all, or for as many as it ever allows.
		pool := nodes[0].pool
		if len(nodes) > 1 && s.ledger.Left(pool, mv.Reason) < min(len(nodes), s.ledger.Limit(pool, mv.Reason)) ||
			slices.ContainsFunc(nodes, isBlocked) {
			continue
		}
		for _, at := range nodes {
			if s.ledger.Take(at.claim, mv.Reason) {
				e.startDrain(s, mv, at)
			}
		}
	}
}

func (e *Engine) startDrain(s *cycle, mv *activeMove, at *nodeState) {
	if s.isLimited(at) && s.changesNodes(mv, at) {
		at.record.Serving = s.replicas().Serving(at.pods)
	}
	mv.Phase, mv.progress = joinerv1.DisruptionDraining, s.Now
	at.record.Move, at.record.Draining = mv.Move, true
	at.save(s.Now)
	for _, replacement := range mv.replacements {
		delete(e.backoffs.pools, team.PoolKey(replacement.claim))
	}
}

// isDrained reports whether all that is left on a node is for its termination to deal with.
// Until its last pods are bound the node is kept, so that they have somewhere to go back to.
func (e *Engine) isDrained(s *cycle, mv *activeMove, at *nodeState) bool {
	if at.skipsDrain() {
		return !s.awaitsBeforeDrain(mv, at)
	}
	left := e.toEvict(s, at)
	_, hasDeadline := at.claim.Spec.TerminationGracePeriod.Value()
	hasDeadline = hasDeadline && disruption.IsReplacement(mv.Reason)
	overdue := hasDeadline && s.Now.Sub(mv.progress) > handoverTime
	if len(left) == 0 {
		awaited := e.tracker.awaits(func(w *successorWait) bool { return w.from == at.name && (!w.stopping || !overdue) })
		return !awaited && !s.awaitsSuccessors(mv, at)
	}
	if !hasDeadline || slices.ContainsFunc(left, isDetached) {
		return false
	}
	// The termination evicts whatever is left at once.
	if e.awaitsReplicas(s, at, left) {
		mv.starting = s.Now
		return false
	}
	return overdue || !slices.ContainsFunc(left, func(pod *corev1.Pod) bool { return !s.isPinned(pod) })
}
