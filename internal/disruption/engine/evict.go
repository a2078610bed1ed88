package engine

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/joiner-autoscaler/joiner/internal/disruption/surge"
	"github.com/joiner-autoscaler/joiner/internal/disruption/workload"
	"github.com/joiner-autoscaler/joiner/internal/kube"
	"github.com/joiner-autoscaler/joiner/internal/planner"
)

// evictablePod is a pod that can be evicted now.
type evictablePod struct {
	pod  *corev1.Pod
	from *nodeState
}

// to returns where the pod is due, or nothing if it may go anywhere.
func (t evictablePod) to() string {
	return t.from.record.Targets[t.pod.UID]
}

// toEvict returns the pods that a move itself takes off a node. DaemonSet pods are left to its termination.
func (e *Engine) toEvict(s *cycle, at *nodeState) []*corev1.Pod {
	return slices.DeleteFunc(slices.Clone(at.pods), func(pod *corev1.Pod) bool {
		return !e.tracker.evicted[pod.UID].IsZero() || pod.DeletionTimestamp != nil || !kube.IsMovable(pod) || !kube.IsDrainable(pod, s.Now)
	})
}

// evict evicts a move's next pods, the largest first. kube-scheduler places their successors as
// it likes, so only as many go at once as could all land on each one's target.
func (e *Engine) evict(s *cycle, mv *activeMove) {
	if e.tracker.awaits(func(w *successorWait) bool { return w.move == mv.ID && w.stranded && !w.stopping }) {
		return
	}
	var ready []evictablePod
	for _, at := range mv.old {
		if at.isDraining() && !at.skipsDrain() && !s.awaitsBeforeDrain(mv, at) {
			ready = append(ready, e.evictablePods(s, mv, at)...)
		}
	}
	ready = e.evictGangs(s, mv, ready)
	sizes := map[*corev1.Pod]float64{}
	for _, p := range ready {
		sizes[p.pod] = s.shareOf(p.from, p.pod)
	}
	slices.SortStableFunc(ready, func(a, b evictablePod) int { return cmp.Compare(sizes[b.pod], sizes[a.pod]) })

	flying, spread := e.tracker.inFlight(mv.ID, s.Now), newSpreadTally(s, &e.tracker)
	// If the spreads allow no pod its target, any step is as good as another.
	anyOrder := len(flying) == 0 && !slices.ContainsFunc(ready, spread.allows)
	for _, p := range ready {
		if !spread.allows(p) && (!anyOrder || len(flying) > 0) {
			continue
		}
		d := e.evictionOf(s, mv, p)
		if len(flying) > 0 && s.opens(mv, &d.wait) != s.opens(mv, flying[0]) {
			continue
		}
		if len(flying) > 0 && !s.canLandTogether(append(flying, &d.wait)) {
			return
		}
		if e.takeBudgets(s, p, d) {
			spread.move(p)
			flying, s.Evict = append(flying, &d.wait), append(s.Evict, d)
		}
	}
}

// shareOf returns the largest part of any of the node's resources that a pod requests.
func (s *cycle) shareOf(n *nodeState, pod *corev1.Pod) (share float64) {
	allocatable := s.devices().allocatableOf(n.node)
	for _, request := range s.devices().requestsOf(pod) {
		share = max(share, float64(request.Value)/float64(max(allocatable.Get(request.Name), 1)))
	}
	return share
}

// canLandTogether reports whether each successor's target has room for it even if all the others land there first.
// A sibling that takes its place leaves it another, so those with other targets do not count.
func (s *cycle) canLandTogether(waits []*successorWait) bool {
	type group struct {
		owner  types.UID
		target string
	}
	var all planner.Resources
	byOwner, byGroup := map[types.UID]planner.Resources{}, map[group]planner.Resources{}
	for _, w := range waits {
		g := group{w.owner, w.target}
		all, byOwner[w.owner], byGroup[g] = all.Plus(w.requests, 1), byOwner[w.owner].Plus(w.requests, 1), byGroup[g].Plus(w.requests, 1)
	}
	for g, own := range byGroup {
		if to := s.named[g.target]; to.isUp() && !s.fits(to, all.Plus(byOwner[g.owner], -1).Plus(own, 1)) {
			return false
		}
	}
	return true
}

func (mv *activeMove) eviction(p evictablePod, wait successorWait) Eviction {
	return Eviction{Pod: p.pod, Reason: mv.Reason, Move: mv.ID, Saving: mv.Saving, NodePool: p.from.pool, wait: wait}
}

func (e *Engine) evictionOf(s *cycle, mv *activeMove, p evictablePod) Eviction {
	d := mv.eviction(p, s.waitFor(p.pod, p.from))
	if s.surges(p.from, p.pod) {
		d.Detached = s.workloads().Detach(p.pod, s.Now)
	} else if s.isBrokenByNode(p.pod) {
		d.Force = s.pdbs().Except(nil).Blocks(p.pod, s.Now) != ""
	}
	return d
}

// takeBudgets counts an eviction against the pod's PodDisruptionBudget and its workload's limit, if both allow it.
func (e *Engine) takeBudgets(s *cycle, p evictablePod, d Eviction) bool {
	covering := s.pdbs().Covering(p.pod)
	counts := len(covering) == 1 && d.Detached == nil && !s.isBrokenByNode(p.pod)
	if counts && s.pdbsSpent[covering[0]] >= max(covering[0].Status.DisruptionsAllowed, 1) ||
		s.isLimited(p.from) && !e.limiter(s).Take(p.pod) {
		return false
	}
	if counts {
		s.pdbsSpent[covering[0]]++
	}
	return true
}

// evictablePods returns the pods of a draining node that nothing holds back. It evicts those
// whose successor is already running, since they need no room.
func (e *Engine) evictablePods(s *cycle, mv *activeMove, at *nodeState) []evictablePod {
	left := e.toEvict(s, at)
	ordinaryLeft := slices.ContainsFunc(left, func(pod *corev1.Pod) bool { return !kube.IsCritical(pod) })
	s.reportWait(mv, at, cmp.Or(e.tracker.refusalOn(at), e.tracker.problem(at)))
	candidate := s.drainCandidate(at, mv.Reason)
	var ready []evictablePod
	for _, pod := range left {
		justAsked := e.tracker.isEvicted(pod) || s.Now.Sub(e.tracker.refused[pod.UID].at) < retryTime
		if justAsked || !kube.IsEvictable(pod, s.Now) || ordinaryLeft && kube.IsCritical(pod) {
			continue
		}
		blocked := candidate.PDBProblem(pod)
		var wait workload.Wait
		if s.isLimited(at) {
			wait = e.limiter(s).Check(pod)
		}
		switch detachment, detached := surge.Of(pod); {
		case detached && !s.hasSuccessor(detachment):
			if s.Now.Sub(detachment.Since) > e.settings.ReplacementTimeout {
				why := fmt.Sprintf("the successor of pod %s/%s is not Ready after %s", pod.Namespace, pod.Name, e.settings.ReplacementTimeout)
				e.fail(mv.ID, &failure{why: why, nodeBackoff: stallTime})
			}
		case wait.Cause != workload.None:
			if e.tracker.refusalOn(at) == "" {
				mv.starting = s.Now
			}
			s.reportWait(mv, at, wait.Message)
		case blocked != "":
			s.reportWait(mv, at, blocked)
		case detached:
			s.Evict = append(s.Evict, mv.eviction(evictablePod{pod, at}, successorWait{at: s.Now}))
		case e.tracker.stuck[ownerOf(pod)] != "":
			// It waits until the successor that stopped another move has a node.
		case at.record.Targets[pod.UID] != "" || !s.requiresTargets(at):
			ready = append(ready, evictablePod{pod, at})
		}
	}
	return ready
}

// reportWait says what holds up a drain, if anything does, once that is more than a passing wait.
func (s *cycle) reportWait(mv *activeMove, at *nodeState, why string) {
	if why != "" && s.Now.Sub(mv.progress) > handoverTime {
		s.Events = append(s.Events, Event{at.node, true, "FailedDraining", "The drain is waiting: " + why})
	}
}

func (s *cycle) hasSuccessor(detachment surge.Detachment) bool {
	return slices.ContainsFunc(s.workloads().SetsOf(detachment.Deployment), func(set types.UID) bool {
		return slices.ContainsFunc(s.ownedBy()[set], func(pod *corev1.Pod) bool { return s.workloads().HasTakenOver(pod, detachment, s.Now) })
	})
}
