package workload

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/disruption/health"
	"github.com/joiner-autoscaler/joiner/internal/kube"
)

// schedulingTime is how long a pod without a node counts as a successor. After that it is demand that the cluster does not meet.
const schedulingTime = 2 * time.Minute

// NodeState says how far a node can be the cause that a pod on it is not Ready.
type NodeState int

// The states. A faulty node is down, in need of repair, or of a revision that was rolled back.
const (
	NodeHealthy NodeState = iota
	NodeDrifted
	NodeFaulty
)

// StateOf returns the state of a Node and its NodeClaim. Either may be nil.
func StateOf(node *corev1.Node, claim *karpv1.NodeClaim) NodeState {
	switch {
	case kube.IsDown(node), health.NeedsRepair(node, claim):
		return NodeFaulty
	case claim == nil || !claim.Status.Conditions.IsTrue(karpv1.ConditionDrifted):
		return NodeHealthy
	case IsRolledBack(claim):
		return NodeFaulty
	default:
		return NodeDrifted
	}
}

// IsRolledBack reports whether a NodeClaim, which may be nil, has drifted because its revision failed.
func IsRolledBack(claim *karpv1.NodeClaim) bool {
	return claim != nil && claim.Status.Conditions.IsTrue(karpv1.ConditionDrifted) &&
		claim.Status.Conditions.Get(karpv1.ConditionDrifted).Reason == joinerv1.ReasonRevisionRolledBack
}

// BreaksPods reports whether the node of a NodeClaim, which may be nil, is closed because new pods may not work on it.
func BreaksPods(claim *karpv1.NodeClaim) bool {
	drifted := claim != nil && claim.Status.Conditions.IsTrue(karpv1.ConditionDrifted)
	return IsRolledBack(claim) || drifted && claim.Annotations[joinerv1.BrokenPodsAnnotation] != ""
}

// IsBrokenByNode reports whether a replica has never worked on a node that is drifted or being deleted, and the node is the likely
// cause: its revision was rolled back, or the pod is past its deadline while others of the workload are available, or while the node
// is being deleted. Such a pod is deleted if its PodDisruptionBudget refuses the eviction. It serves nothing, and would keep that
// budget used up for ever. On a node that needs repair, that holds for any replica that is not Ready.
func (x *Index) IsBrokenByNode(pod *corev1.Pod, node *corev1.Node, claim *karpv1.NodeClaim) bool {
	stays := StateOf(node, claim) == NodeHealthy && !kube.IsTerminating(node, claim)
	if stays || !IsReplica(pod) || kube.IsPodReady(pod) || !kube.IsReady(node) {
		return false
	}
	if health.NeedsRepair(node, claim) {
		return true
	}
	siblings := x.Pods[Owner(pod)]
	usual := UsualStart(siblings)
	if !x.FailedAtStart(pod, usual) {
		return false
	}
	// The node terminates in any case, so it is no use to wait for a slow start or for proof that the workload can run.
	if kube.IsTerminating(node, claim) && x.IsOverdue(pod, DefaultGrace(), 0) {
		return true
	}
	return IsRolledBack(claim) || x.IsOverdue(pod, DefaultGrace(), usual) && slices.ContainsFunc(siblings, x.IsAvailable)
}

// Cause is why a replica may not be evicted now. A later one is less likely to pass by itself.
type Cause int

// The causes.
const (
	// None lets the pod go.
	None Cause = iota
	// Starting means that a third of the replicas are out of service, and that some of those are on their way back.
	Starting
	// Missing means that a third are out of service, and none is on its way back.
	Missing
	// Failing means that new pods of the workload do not turn Ready, or cannot be created.
	Failing
)

// Wait is a Cause, and a clause that explains it.
type Wait struct {
	Cause   Cause
	Message string
	// Pod is the one that does not turn Ready, if that is the cause.
	Pod *corev1.Pod
}

// Limiter says which pods a voluntary move may evict at one moment, whatever their PodDisruptionBudgets allow.
// It is not safe for concurrent use.
type Limiter struct {
	*Index
	stateOf func(node string) NodeState
	evicted func(*corev1.Pod) bool
	tallies map[tallyKey]*tally
	taken   map[types.UID]int
}

// NewLimiter takes a test for the pods whose eviction has been asked for, though the objects may not show it yet.
func NewLimiter(x *Index, stateOf func(node string) NodeState, evicted func(*corev1.Pod) bool) *Limiter {
	return &Limiter{Index: x, stateOf: stateOf, evicted: evicted, tallies: map[tallyKey]*tally{}, taken: map[types.UID]int{}}
}

type tallyKey struct {
	owner types.UID
	// exceptDrifted leaves out the pods that are not Ready on drifted nodes.
	exceptDrifted bool
}

// tally counts the replicas of one workload.
type tally struct {
	// ignored are neither available nor counted as unavailable.
	replicas, available, unavailable, ignored int
	// returning says that a pod is stopping, waiting for a node or starting, and has time left for that.
	returning bool
	// stuck is past its deadline, and no pod that was created since then has turned Ready.
	stuck *corev1.Pod
	usual time.Duration
}

// Check says why a pod may not be evicted now. Take must follow if it is.
func (l *Limiter) Check(pod *corev1.Pod) Wait {
	if !IsReplica(pod) || pod.DeletionTimestamp != nil {
		return Wait{}
	}
	owner, available, state := Owner(pod), l.IsAvailable(pod), l.stateOf(pod.Spec.NodeName)
	// A pod that is not Ready on a drifted node may be so because of that node. It must not wait for others like it.
	suspectsNode := !IsServing(pod) && state != NodeHealthy
	t := l.tally(tallyKey{owner, suspectsNode})
	others := t.unavailable + l.taken[owner]
	if !available && !suspectsNode {
		others--
	}
	switch {
	case !available && state == NodeFaulty:
		return Wait{}
	case state == NodeHealthy && t.available == 0 && l.isOverdue(pod, t):
		// Nothing of the workload runs, so there is nothing to protect.
		return Wait{}
	case t.stuck != nil:
		return Wait{Failing, fmt.Sprintf("pod %s/%s does not turn Ready, so no more pods of %s are evicted; fix or delete that pod",
			t.stuck.Namespace, t.stuck.Name, Name(pod)), t.stuck}
	case l.refused[owner]:
		return Wait{Cause: Failing, Message: Name(pod) + " cannot create pods, so no more of them are evicted; its events say why"}
	case available && t.available-l.taken[owner] == 1 && t.ignored > 0:
		return Wait{Cause: Missing, Message: "only one replica of " + Name(pod) + " is Ready, and others have no node"}
	case others < mostUnavailable(t.replicas):
		return Wait{}
	case t.returning || l.taken[owner] > 0:
		return Wait{Cause: Starting, Message: "a third of the replicas of " + Name(pod) + " are not Ready yet"}
	default:
		return Wait{Cause: Missing, Message: "a third of the replicas of " + Name(pod) + " are missing or not Ready"}
	}
}

// Take counts a pod as evicted, if Check allows that.
func (l *Limiter) Take(pod *corev1.Pod) bool {
	if l.Check(pod).Cause != None {
		return false
	}
	l.taken[Owner(pod)]++
	return true
}

// IsReturning reports whether a replica of a pod's workload is on its way back into service.
func (l *Limiter) IsReturning(pod *corev1.Pod) bool {
	return IsReplica(pod) && l.tally(tallyKey{owner: Owner(pod)}).returning
}

// mostUnavailable is a third, to the nearest whole number, and at least one.
func mostUnavailable(replicas int) int { return max((replicas+1)/3, 1) }

func (l *Limiter) isOverdue(pod *corev1.Pod, t *tally) bool {
	return l.IsOverdue(pod, moveGrace(), t.usual)
}

func (l *Limiter) tally(key tallyKey) *tally {
	if t := l.tallies[key]; t != nil {
		return t
	}
	pods := l.Pods[key.owner]
	t := &tally{usual: UsualStart(pods)}
	l.tallies[key] = t
	var newestAvailable time.Time
	for _, pod := range pods {
		if l.IsAvailable(pod) {
			newestAvailable = latest(newestAvailable, pod.CreationTimestamp.Time)
		}
	}

	var stopping, unready int
	for _, pod := range pods {
		switch {
		case pod.DeletionTimestamp != nil && l.Now.Sub(pod.DeletionTimestamp.Time) > time.Minute:
			// It is stuck terminating, and has a successor if it will ever get one.
		case pod.DeletionTimestamp != nil, l.evicted(pod):
			stopping++
			t.returning = true
		case l.IsAvailable(pod):
			t.available++
		case pod.Spec.NodeName == "" && l.Now.Sub(pod.CreationTimestamp.Time) > schedulingTime:
			t.ignored++
		case key.exceptDrifted && pod.Spec.NodeName != "" && l.stateOf(pod.Spec.NodeName) != NodeHealthy:
			t.ignored++
		case pod.Spec.NodeName == "" || !l.isOverdue(pod, t):
			unready++
			t.returning = true
		default:
			unready++
			explained := l.stateOf(pod.Spec.NodeName) == NodeFaulty || newestAvailable.After(l.deadline(pod, moveGrace(), t.usual))
			if !explained && (t.stuck == nil || pod.Name < t.stuck.Name) {
				t.stuck = pod
			}
		}
	}
	// A pod that is stopping and one that is starting may be the same replica.
	t.unavailable = max(stopping, unready)
	t.replicas = t.available + t.ignored + t.unavailable
	if desired, known := l.desired[key.owner]; known {
		t.replicas = desired
		// A StatefulSet may lack pods only because it waits for one on a drifted node to turn Ready.
		if !key.exceptDrifted {
			t.unavailable = max(desired-t.available-t.ignored, 0)
		}
	}
	return t
}
