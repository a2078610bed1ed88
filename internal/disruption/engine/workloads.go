package engine

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/disruption/health"
	"github.com/joiner-autoscaler/joiner/internal/disruption/workload"
	"github.com/joiner-autoscaler/joiner/internal/nodepool/team"
)

// workloadReportPeriod is how often drifted nodes that wait for a workload are counted.
const workloadReportPeriod = 4 * time.Second

// indexReplicas distrusts the first moments of a pod on a node whose revision is being rolled out.
// A pod with no readiness probe is Ready as soon as it runs, even if it then crashes.
func (s *cycle) indexReplicas() *workload.Index {
	index := workload.NewIndex(s.Objects.Pods, s.Objects.ReplicaSets, s.Objects.StatefulSets, s.Now)
	index.MinReadyOn = func(node string) time.Duration {
		at := s.onNode[node]
		if at == nil || s.RollingOut[at.pool] == nil {
			return 0
		}
		state := s.RollingOut[at.pool]
		if !state.Equivalent(joinerv1.RevisionOf(at.claim), state.Status.TargetRevision) {
			return 0
		}
		return min(state.Settings.BakeTime, workload.StableTime)
	}
	return index
}

func (s *cycle) isBrokenByNode(pod *corev1.Pod) bool {
	at := s.onNode[pod.Spec.NodeName]
	return at != nil && s.replicas().IsBrokenByNode(pod, at.node, at.claim)
}

// limiter returns the cycle's limit on evictions from each workload.
func (e *Engine) limiter(s *cycle) *workload.Limiter {
	if s.limiter == nil {
		stateOf := func(node string) workload.NodeState {
			if at := s.onNode[node]; at != nil {
				return workload.StateOf(at.node, at.claim)
			}
			return workload.NodeFaulty
		}
		s.limiter = workload.NewLimiter(s.replicas(), stateOf, e.tracker.isEvicted)
	}
	return s.limiter
}

// isLimited reports whether a node's pods leave only as fast as their successors turn Ready.
// Those of a team that has lost the node, or of a static pool's spare canary, may never get room. Those
// of a node that terminates first get room only once it is gone, and those of one that cannot be drained are out of service already.
func (s *cycle) isLimited(at *nodeState) bool {
	return at.claim != nil && !team.IsWithdrawn(at.claim) && !s.isSpareCanary(at) && !at.terminatesFirst() &&
		!health.CannotDrain(at.node, at.claim)
}

// workloadWait returns why one of a node's pods may not be evicted, if its cause is at least as lasting as the one given.
func (e *Engine) workloadWait(s *cycle, at *nodeState, least workload.Cause) workload.Wait {
	var worst workload.Wait
	if !s.isLimited(at) {
		return worst
	}
	for _, pod := range at.pods {
		wait := e.limiter(s).Check(pod)
		if wait.Cause >= least && !e.tracker.isEvicted(pod) &&
			cmp.Or(cmp.Compare(wait.Cause, worst.Cause), cmp.Compare(worst.Message, wait.Message)) > 0 {
			worst = wait
		}
	}
	return worst
}

// backOffFailing gives up on a node for a while if one of its workloads is failing.
// A pod that is Ready now and then would otherwise have a replacement launched each time.
func (e *Engine) backOffFailing(s *cycle, at *nodeState) {
	if wait := e.workloadWait(s, at, workload.Failing); wait.Cause != workload.None {
		e.backOffNode(s, at, longBackoff, wait.Message)
	}
}

// awaitsReplicas reports whether some of a node's pods that could be evicted wait for others of their workload to turn Ready.
func (e *Engine) awaitsReplicas(s *cycle, at *nodeState, pods []*corev1.Pod) bool {
	return s.isLimited(at) && slices.ContainsFunc(pods, func(pod *corev1.Pod) bool {
		return e.limiter(s).Check(pod).Cause != workload.None || !s.isPinned(pod) && e.limiter(s).IsReturning(pod)
	})
}

// changesNodes reports whether a node's pods go to nodes of another image or template, on which they may not work.
func (s *cycle) changesNodes(mv *activeMove, at *nodeState) bool {
	for _, name := range at.record.Targets {
		if to := s.named[name]; to != nil && to.claim != nil && joinerv1.RevisionOf(to.claim) != joinerv1.RevisionOf(at.claim) {
			return true
		}
	}
	return mv.Reason == karpv1.DisruptionDrifted
}

// awaitsSuccessors reports whether a drained node is kept until each workload that served from it has a new Ready pod.
// Meanwhile it keeps its place in the budget, so that an image on which pods do not work reaches no more nodes than that.
func (s *cycle) awaitsSuccessors(mv *activeMove, at *nodeState) bool {
	awaited := false
	for _, moved := range at.record.Serving {
		switch s.replicas().OutcomeOf(moved, mv.Started) {
		case workload.Returning:
			mv.starting, awaited = s.Now, true
		case workload.Absent:
			awaited = awaited || s.Now.Sub(mv.starting) < creationTime || s.Now.Sub(mv.progress) < creationTime
		case workload.Settled:
		}
	}
	return awaited
}

// reportWorkloads counts the drifted nodes that wait for a workload, and tells the owners of the pods that are the cause.
func (e *Engine) reportWorkloads(s *cycle) {
	if s.Now.Sub(e.workloadsReported) < workloadReportPeriod {
		return
	}
	e.workloadsReported, s.WaitingForWorkloads = s.Now, map[string]int{}
	for name := range s.pools {
		s.WaitingForWorkloads[name] = 0
	}
	told := map[*corev1.Pod]bool{}
	for _, at := range s.nodes {
		if !at.is(karpv1.ConditionDrifted) || at.isDeleted() {
			continue
		}
		wait := e.workloadWait(s, at, workload.Missing)
		if wait.Cause == workload.None {
			continue
		}
		s.WaitingForWorkloads[at.pool]++
		if wait.Pod != nil && !told[wait.Pod] && len(told) < reportsPerPlan {
			told[wait.Pod] = true
			s.Events = append(s.Events, Event{wait.Pod, true, "WorkloadNotReady", "Drifted nodes are not replaced: " + wait.Message})
		}
	}
}
