package engine

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/joiner-autoscaler/joiner/internal/disruption"
	"github.com/joiner-autoscaler/joiner/internal/disruption/health"
	"github.com/joiner-autoscaler/joiner/internal/kube"
	"github.com/joiner-autoscaler/joiner/internal/planner"
)

const (
	// flightTime is how long an evicted pod holds back the evictions that could take its successor's room. A StatefulSet
	// or a Job makes the successor only once the pod has stopped, and their drains must not go one pod at a time.
	flightTime = 3 * time.Second
	// A ReplicaSet has creationTime to create a successor. Other controllers have lateCreationTime once the pod has stopped.
	creationTime, lateCreationTime = 10 * time.Second, 30 * time.Second
	// unschedulableTimeout is how long a successor may be unschedulable for no known reason before
	// its move is aborted. One that kube-scheduler has not refused may be without a node for pendingTimeout.
	unschedulableTimeout, pendingTimeout = 15 * time.Second, 2 * time.Minute
	// watchTime is how long an eviction or a refusal is remembered.
	watchTime = 5 * time.Minute
	// retryTime is how long after a refused eviction it is asked for again.
	retryTime = 2 * time.Second
)

// evictionTracker follows evicted pods until their successors have a node.
type evictionTracker struct {
	waits []*successorWait
	// evicted are pods whose eviction succeeded, whether or not the cache shows it yet; refused are those that could not be.
	evicted map[types.UID]time.Time
	refused map[types.UID]refusal
	// unanswered are the evictions that the API server has yet to answer.
	unanswered map[types.UID]Eviction
	// matched are the pods that have each ended one wait.
	matched map[types.UID]bool
	// stuck holds, by owner, a successor that stopped a move. While it has no node, other pods of that owner would find none either.
	stuck map[types.UID]types.UID
}

// refusal is the last eviction of a pod that failed.
type refusal struct {
	at  time.Time
	why string
}

// successorWait is the wait for an evicted pod's successor: a pod that its owner creates later.
type successorWait struct {
	pod, owner types.UID
	// earlier are the owner's pods at the time of the eviction. name is the successor's, if that is known.
	earlier            map[types.UID]bool
	name               string
	move, from, target string
	requests           planner.Resources
	// prompt says that the successor does not wait for the pod to stop.
	prompt bool
	// at is the time of the eviction. excused is the last time that the pod was stopping, or a node was booting for its successor.
	at, excused time.Time
	// stopping says that the pod has not stopped yet, and stranded that kube-scheduler has found no node for a successor.
	stopping, stranded bool
	// launchedFor names the NodeClaim that provisioning has launched for a stranded successor.
	launchedFor string
}

// waitFor returns the wait that begins if a pod is evicted now.
func (s *cycle) waitFor(pod *corev1.Pod, from *nodeState) successorWait {
	w := successorWait{
		pod: pod.UID, move: from.record.ID, from: from.name, target: from.record.Targets[pod.UID],
		requests: s.devices().requestsOf(pod), at: s.Now, excused: s.Now,
	}
	owner := metav1.GetControllerOfNoCopy(pod)
	// The successor of a pod that has no target may stay pending, and neither is waited for nor stops the move.
	if owner == nil || w.target == "" && !s.isLimited(from) {
		return w
	}
	if s.podUIDs[owner.UID] == nil {
		s.podUIDs[owner.UID] = map[types.UID]bool{}
		for _, sibling := range s.ownedBy()[owner.UID] {
			s.podUIDs[owner.UID][sibling.UID] = true
		}
	}
	w.owner, w.earlier, w.prompt = owner.UID, s.podUIDs[owner.UID], owner.Kind == "ReplicaSet"
	if owner.Kind == "StatefulSet" {
		w.name = pod.Name
	}
	return w
}

// maySucceed reports whether one of the owner's pods could be the successor.
func (w *successorWait) maySucceed(pod *corev1.Pod) bool {
	return !w.earlier[pod.UID] && (w.name == "" || w.name == pod.Name)
}

// resume waits again, after a restart, for the successors of the pods that are still stopping on a draining node.
func (t *evictionTracker) resume(s *cycle, at *nodeState) {
	for _, pod := range at.pods {
		if pod.DeletionTimestamp == nil || at.record.Targets[pod.UID] == "" {
			continue
		}
		if w := s.waitFor(pod, at); w.owner != "" && !w.prompt {
			t.waits = append(t.waits, &w)
		}
	}
}

func (t *evictionTracker) awaits(matches func(*successorWait) bool) bool {
	return slices.ContainsFunc(t.waits, matches)
}

// inFlight returns the waits of a move whose successors may be bound at any moment.
func (t *evictionTracker) inFlight(move string, now time.Time) []*successorWait {
	waits := slices.Clone(t.waits)
	for _, d := range t.unanswered {
		waits = append(waits, &d.wait)
	}
	return slices.DeleteFunc(waits, func(w *successorWait) bool { return w.move != move || now.Sub(w.at) >= flightTime })
}

// RecordEviction records the result of an eviction.
func (e *Engine) RecordEviction(d Eviction, err error) {
	t, memory := &e.tracker, cmp.Or(e.active[d.Move], &moveMemory{})
	delete(t.unanswered, d.Pod.UID)
	switch {
	case errors.Is(err, disruption.ErrEvictionPending):
		t.unanswered[d.Pod.UID] = d
	case err != nil && d.Detached != nil:
		why := fmt.Sprintf("pod %s/%s could not be given a successor, for which surge needs permission to patch pods: %v", d.Pod.Namespace,
			d.Pod.Name, err)
		e.fail(d.Move, &failure{why: why, nodeBackoff: stallTime})
	case err != nil:
		t.refused[d.Pod.UID] = refusal{d.wait.at, err.Error()}
		memory.refused = d.wait.at
	default:
		delete(t.refused, d.Pod.UID)
		if d.Detached == nil {
			t.evicted[d.Pod.UID] = d.wait.at
		}
		if d.wait.owner != "" {
			t.waits = append(t.waits, &d.wait)
		}
		memory.progress, memory.evicted = d.wait.at, d.wait.at
	}
}

// isEvicted reports whether a pod has been evicted, or may be at any moment, whether or not the cache shows it.
func (t *evictionTracker) isEvicted(pod *corev1.Pod) bool {
	return !t.evicted[pod.UID].IsZero() || t.unanswered[pod.UID].Pod != nil
}

// isPlaced reports whether a pod has a node and is staying on it.
func (t *evictionTracker) isPlaced(pod *corev1.Pod) bool {
	return pod.Spec.NodeName != "" && pod.DeletionTimestamp == nil && t.evicted[pod.UID].IsZero() && !isDetached(pod)
}

// problem says why pods should not be evicted from a node, in the light of earlier evictions, or is empty.
func (t *evictionTracker) problem(n *nodeState) string {
	if len(t.stuck) == 0 || health.CannotDrain(n.node, n.claim) {
		return ""
	}
	for _, pod := range n.pods {
		if t.stuck[ownerOf(pod)] != "" {
			return fmt.Sprintf("a sibling of pod %s/%s was evicted, and its successor has found no node", pod.Namespace, pod.Name)
		}
	}
	return ""
}

// refusalOn says why one of a node's pods could not be evicted, or is empty.
func (t *evictionTracker) refusalOn(n *nodeState) string {
	for _, pod := range n.pods {
		if why := t.refused[pod.UID].why; why != "" {
			return why
		}
	}
	return ""
}

// trackSuccessors forgets the pods that are bound, and stops the moves whose pods cannot.
func (e *Engine) trackSuccessors(s *cycle) {
	t := &e.tracker
	maps.DeleteFunc(t.evicted, func(_ types.UID, at time.Time) bool { return s.Now.Sub(at) > watchTime })
	maps.DeleteFunc(t.refused, func(_ types.UID, r refusal) bool { return s.Now.Sub(r.at) > watchTime })
	maps.DeleteFunc(t.stuck, func(owner, uid types.UID) bool {
		return !slices.ContainsFunc(s.ownedBy()[owner], func(pod *corev1.Pod) bool { return pod.UID == uid && kube.WantsNode(pod) })
	})
	t.waits = slices.DeleteFunc(t.waits, func(w *successorWait) bool { return !e.follow(s, w) })
	if len(t.waits)+len(t.unanswered) == 0 {
		clear(t.matched)
	}
}

// follow updates a wait, and reports whether it goes on.
func (e *Engine) follow(s *cycle, w *successorWait) bool {
	siblings, memory := s.ownedBy()[w.owner], e.active[w.move]
	w.stranded, w.stopping = false, slices.ContainsFunc(siblings, func(pod *corev1.Pod) bool {
		// The deletion timestamp is the end of the grace period.
		return pod.UID == w.pod && s.Now.Sub(ptr.Deref(pod.DeletionTimestamp, metav1.NewTime(w.at)).Time) < time.Minute
	})
	if w.stopping {
		w.excused = s.Now
	}
	if memory == nil {
		return false
	}
	for _, pod := range siblings {
		if (w.prompt || !w.stopping) && pod.Spec.NodeName != "" && w.maySucceed(pod) && !e.tracker.matched[pod.UID] {
			e.tracker.matched[pod.UID] = true
			return false
		}
	}
	memory.starting = s.Now
	expected := w.prompt && s.Now.Sub(w.at) < creationTime || !w.prompt && s.Now.Sub(w.excused) < lateCreationTime
	for _, pod := range siblings {
		if kube.WantsNode(pod) && w.maySucceed(pod) {
			expected = true
			e.followSuccessor(s, w, pod)
		}
	}
	return expected
}

// followSuccessor aborts a move if a successor has waited too long for a node.
func (e *Engine) followSuccessor(s *cycle, w *successorWait, pod *corev1.Pod) {
	timeout := pendingTimeout
	if kube.IsPending(pod) {
		w.stranded, timeout = true, unschedulableTimeout
		to := s.named[s.Options().Nominations[pod.UID]]
		if to != nil && !to.isUp() && s.Now.Sub(pod.CreationTimestamp.Time) < e.settings.ReplacementTimeout {
			if w.launchedFor == "" && to.replaces() == "" {
				e.active[w.move].outdated = "an evicted pod has found no room"
			}
			w.excused, w.launchedFor = s.Now, to.name
		}
	}
	if s.Now.Sub(pod.CreationTimestamp.Time) > timeout && s.Now.Sub(w.excused) > timeout {
		e.tracker.stuck[w.owner] = pod.UID
		why := fmt.Sprintf("pod %s/%s, which succeeds an evicted one, has found no node", pod.Namespace, pod.Name)
		e.fail(w.move, &failure{why: why, nodeBackoff: stallTime})
	}
}
