// Package move defines how a move is written on the objects
// that it concerns, so that every loop sees it and a restart loses nothing.
package move

import (
	"encoding/json"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
)

// ClosedTaint returns the taint of a node that a move removes.
func ClosedTaint() corev1.Taint {
	return corev1.Taint{Key: joinerv1.ClosedTaintKey, Effect: corev1.TaintEffectNoSchedule}
}

// IsOwnTaint reports whether a taint is one that moves put on for a while, and that plans ignore.
func IsOwnTaint(taint corev1.Taint) bool {
	return taint.Key == joinerv1.ClosedTaintKey || taint.Key == joinerv1.UnneededTaintKey || taint.Key == joinerv1.SteerTaintKey
}

// Reopen edits the marks of a move out of a Node that is to stay. The marks of
// a drain come off only with a move's own taint, since other controllers drain too.
func Reopen(node *corev1.Node) {
	has := func(key string) bool {
		return slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == key })
	}
	if has(joinerv1.ClosedTaintKey) && has(karpv1.TaintKeyDisrupted) && node.DeletionTimestamp == nil {
		node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == karpv1.TaintKeyDisrupted })
		if node.Labels[corev1.LabelNodeExcludeBalancers] == karpv1.ExcludeFromLoadBalancersValue {
			delete(node.Labels, corev1.LabelNodeExcludeBalancers)
		}
	}
	node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, IsOwnTaint)
}

// Record is one NodeClaim's part in a move.
type Record struct {
	Move
	// Draining is set once this node uses the budget, and its pods may be evicted.
	Draining bool `json:"draining,omitempty"`
	// Targets name the NodeClaim, or else the Node, that has room for each of this node's pods.
	Targets map[types.UID]string `json:"seats,omitempty"`
	// Serving lists the workloads that had a Ready pod on this node when its drain began, if they go to another image or template.
	Serving []Workload `json:"serving,omitempty"`
}

// Move is what every record of one move has in common.
type Move struct {
	// ID is also the name of the move's NodeDisruption.
	ID      string                   `json:"id"`
	Reason  karpv1.DisruptionReason  `json:"reason"`
	Started time.Time                `json:"started"`
	Phase   joinerv1.DisruptionPhase `json:"phase"`
	// Nodes is how many NodeClaims the move began with. While it is Pending and fewer bear its ID, it is only half written.
	Nodes int `json:"nodes"`
	// Launches is how many replacements the move needs. Relaunches counts the times that it has asked for more.
	Launches   int `json:"launches,omitempty"`
	Relaunches int `json:"relaunches,omitempty"`
	// TerminateFirst says that the node's replacement can be launched only once the node is gone, and is no part of the move.
	TerminateFirst bool `json:"terminateFirst,omitempty"`
	// Saving is in dollars an hour.
	Saving float64 `json:"saving,omitempty"`
}

// Workload is the pods of one controller and one template.
type Workload struct {
	Owner   types.UID `json:"owner"`
	Version string    `json:"version,omitempty"`
	// StartSeconds is how long they took to turn Ready.
	StartSeconds int `json:"startSeconds,omitempty"`
}

// UsualStart returns StartSeconds as a duration.
func (w Workload) UsualStart() time.Duration { return time.Duration(w.StartSeconds) * time.Second }

// Of returns the record on a NodeClaim that a move removes. The NodeClaim may be nil.
func Of(claim *karpv1.NodeClaim) (Record, bool) {
	if claim == nil {
		return Record{}, false
	}
	text, found := claim.Annotations[joinerv1.MoveAnnotation]
	if !found {
		return Record{}, false
	}
	var stored struct {
		Record
		Committed bool `json:"committed"`
	}
	if err := json.Unmarshal([]byte(text), &stored); err != nil || stored.ID == "" {
		return Record{}, false
	}
	if stored.Phase == "" {
		// A record from before there were phases. The condition then came with the node's own drain.
		stored.Phase, stored.Draining = joinerv1.DisruptionPending, claim.Status.Conditions.IsTrue(karpv1.ConditionDisruptionReason)
		if stored.Committed || stored.Draining {
			stored.Phase = joinerv1.DisruptionDraining
		}
	}
	return stored.Record, true
}

// IsDraining reports whether a voluntary drain of the NodeClaim's node has begun. With no
// record, the condition is that of another autoscaler, which sets it when it starts to use the budget.
func IsDraining(claim *karpv1.NodeClaim) bool {
	if record, moving := Of(claim); moving {
		return record.Draining
	}
	return claim.Status.Conditions.IsTrue(karpv1.ConditionDisruptionReason)
}

// Target returns where a pod's successor is due. A pod that is detached for a surge has its successor already.
func (r Record) Target(pod *corev1.Pod) (string, bool) {
	destination, found := r.Targets[pod.UID]
	return destination, found && pod.Annotations[joinerv1.SurgeAnnotation] == ""
}

// String returns the record as the annotation holds it.
func (r Record) String() string {
	text, _ := json.Marshal(r) //nolint:errchkjson // Only a year past 9999, or a saving that is not a number, can fail.
	return string(text)
}
