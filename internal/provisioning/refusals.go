package provisioning

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/joiner-autoscaler/joiner/internal/kube"
	"github.com/joiner-autoscaler/joiner/internal/planner"
	"github.com/joiner-autoscaler/joiner/internal/snapshot"
)

const (
	// refusalWait is longer than the five minutes after which kube-scheduler tries every pod again. It doubles after a first refusal.
	refusalWait = 6 * time.Minute
	// maxRefusals is how often one pod gets a new node because it was refused.
	maxRefusals = 2
	// skipTime is how long a pod is then left out of plans, so that it keeps no node from being removed.
	skipTime = time.Hour
)

// Refusals follows the pods that kube-scheduler does not bind although plans put them on a node that is ready.
// It then has a rule that plans lack, and a new node may meet it. The zero value knows of no pod.
type Refusals struct {
	pods map[types.UID]refusal
}

type refusal struct {
	// node is where the pod has been waiting, or empty.
	node  string
	since time.Time
	count int
	// tried is the latest creation time of the nodes that kube-scheduler is known to refuse.
	tried time.Time
	// skipUntil is when plans have the pod again.
	skipUntil time.Time
}

// Refused is a pod that kube-scheduler keeps refusing, and what is done about it.
type Refused struct {
	Pod     *corev1.Pod
	Message string
}

// Skip returns the objects without the pending pods that new nodes have not helped.
func (r *Refusals) Skip(objects *snapshot.Objects, now time.Time) *snapshot.Objects {
	isSkipped := func(pod *corev1.Pod) bool { return pod.Spec.NodeName == "" && now.Before(r.pods[pod.UID].skipUntil) }
	if len(r.pods) == 0 || !slices.ContainsFunc(objects.Pods, isSkipped) {
		return objects
	}
	rest := *objects
	rest.Pods = slices.DeleteFunc(slices.Clone(objects.Pods), isSkipped)
	return &rest
}

// Exclude keeps the classes of refused pods off the nodes that kube-scheduler has had time to try.
// It spares a class that also has pods of a node that is leaving, as those have not been refused.
func (r *Refusals) Exclude(snap *snapshot.Snapshot) {
	if len(r.pods) == 0 {
		return
	}
	selectors := map[time.Time]planner.Selector{}
	for class, pods := range snap.PendingPods {
		var tried time.Time
		for _, pod := range pods {
			tried = later(tried, r.pods[pod.UID].tried)
		}
		if tried.IsZero() || slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return pod.Spec.NodeName != "" }) {
			continue
		}
		if selectors[tried] == nil {
			selectors[tried] = newerThan(tried, snap)
		}
		snap.Classes[class].Needs = slices.Concat(snap.Classes[class].Needs, selectors[tried])
	}
}

func newerThan(created time.Time, snap *snapshot.Snapshot) planner.Selector {
	older := planner.Requirement{Key: planner.NodeNameKey, Operator: planner.NotIn}
	for i, info := range snap.NodeInfos {
		if kube.IsInitialized(info.Node, info.Claim) && !info.Node.CreationTimestamp.After(created) {
			older.Values = append(older.Values, snap.Nodes[i].Name)
		}
	}
	return planner.Selector{{Source: "the pod", Text: "a node that kube-scheduler has not refused", AnyOf: []planner.Term{{older}}}}
}

// Observe follows a decision, and returns the pods that have now waited too long on their planned nodes.
func (r *Refusals) Observe(snap *snapshot.Snapshot, d *Decision, now time.Time) (refused []Refused) {
	planned := map[types.UID]*corev1.Node{}
	nodesAreComing := len(d.Plan.Launches) > 0
	for i, placed := range d.Plan.Existing {
		info := snap.NodeInfos[placed.Node]
		if !kube.IsInitialized(info.Node, info.Claim) {
			nodesAreComing = true
			continue
		}
		for _, pod := range d.Pods.Existing[i] {
			planned[pod.UID] = info.Node
		}
	}
	known := r.pods
	r.pods = map[types.UID]refusal{}
	for uid, state := range known {
		if now.Before(state.skipUntil) {
			r.pods[uid] = state
		}
	}
	for class, pods := range snap.PendingPods {
		rules := &snap.Classes[class].Topology
		awaitsOthers := nodesAreComing && len(rules.Affinity)+len(rules.Spread) > 0
		for _, pod := range pods {
			state, node := known[pod.UID], planned[pod.UID]
			switch {
			case node == nil || awaitsOthers || !isRefusedAlone(pod):
				state.node = ""
			case state.node != node.Name:
				state.node, state.since = node.Name, now
			case now.Sub(state.since) >= refusalWait<<min(state.count, 1):
				refused = append(refused, Refused{pod, state.giveUpOn(node, now)})
			}
			if state.node != "" || state.count > 0 {
				r.pods[pod.UID] = state
			}
		}
	}
	return refused
}

// isRefusedAlone reports whether kube-scheduler has refused a pod for its own sake. Other schedulers and gangs also wait for quota and for peers.
func isRefusedAlone(pod *corev1.Pod) bool {
	return kube.IsPending(pod) && (pod.Spec.SchedulerName == "" || pod.Spec.SchedulerName == corev1.DefaultSchedulerName) && kube.GangOf(pod) == ""
}

// giveUpOn counts a refusal unless the pod has had all its new nodes, and describes it.
func (s *refusal) giveUpOn(node *corev1.Node, now time.Time) string {
	const advice = "The pod's PodScheduled condition gives kube-scheduler's reason"
	if s.count == maxRefusals {
		s.node, s.tried, s.skipUntil = "", time.Time{}, now.Add(skipTime)
		return fmt.Sprintf("kube-scheduler does not bind the pod to node %s, where it seems to fit. It was planned on a new node %d times, "+
			"and gets no further one. Plans leave it out for an hour. %s", node.Name, maxRefusals, advice)
	}
	s.node, s.count, s.tried = "", s.count+1, later(s.since, node.CreationTimestamp.Time)
	return fmt.Sprintf("kube-scheduler does not bind the pod to node %s, where it seems to fit, so it is planned on a new node. %s", node.Name, advice)
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
