package disruption

import (
	"path"

	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	"github.com/joiner-autoscaler/joiner/internal/disruption/pause"
)

// Cause is the kind of thing that keeps a node.
type Cause string

// These causes appear in plans and metrics. A setting or a pod is behind each of them, except CauseUnavailable, which
// is a state of the node or its NodePool.
const (
	CauseUnavailable         Cause = "Unavailable"
	CauseDoNotDisrupt        Cause = "DoNotDisrupt"
	CausePodDisruptionBudget Cause = "PodDisruptionBudget"
	CauseJobPod              Cause = "JobPod"
	CauseNoController        Cause = "NoController"
	CauseWorkloadNotReady    Cause = "WorkloadNotReady"
	CauseBudget              Cause = "Budget"
	CausePaused              Cause = "Paused"
	CauseHook                Cause = "Hook"
	CauseConsolidateAfter    Cause = "ConsolidateAfter"
	CauseConsolidationPolicy Cause = "ConsolidationPolicy"
	CauseMinimum             Cause = "Minimum"
	CauseFeatureGate         Cause = "FeatureGate"
)

// Only the stages after Planning have these causes.
const (
	CauseBackoff       Cause = "Backoff"
	CauseAdoptionGrace Cause = "AdoptionGrace"
	// CausePlanOutdated means that the cluster has changed since the move was planned.
	CausePlanOutdated Cause = "PlanOutdated"
)

// Blocker is one thing that keeps a node.
type Blocker struct {
	Cause Cause `json:"cause"`
	// Kind, Namespace and Name say what to look at.
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
	// Reason is for people, and no decision depends on it. It is a clause in which "it" is the node.
	Reason string `json:"reason"`
	// NeedsEvent is set if the controller reports this blocker in an event, even when no pod would block a drain.
	NeedsEvent bool `json:"-"`
	// OfRepair is set if Planning found that it keeps an unhealthy node from being repaired. The node may go for another reason.
	OfRepair bool `json:"-"`
}

// Object names what to look at: "PodDisruptionBudget shop/web".
func (b Blocker) Object() string { return b.Kind + " " + path.Join(b.Namespace, b.Name) }

// nodeBlocker returns a list of one blocker that points at the node, or nil if the reason is empty.
func (c *Candidate) nodeBlocker(cause Cause, reason string) []Blocker {
	if reason == "" {
		return nil
	}
	name := ""
	switch {
	case c.Node != nil:
		name = c.Node.Name
	case c.Claim != nil:
		name = c.Claim.Name
	}
	return []Blocker{{Cause: cause, Kind: "Node", Name: name, Reason: reason}}
}

// poolBlocker is like nodeBlocker, but points at the NodePool.
func (c *Candidate) poolBlocker(cause Cause, reason string) []Blocker {
	if reason == "" {
		return nil
	}
	return []Blocker{{Cause: cause, Kind: "NodePool", Name: c.Pool.Name, Reason: reason}}
}

// pauseBlocker returns a list of one blocker, or nil if there is no pause.
func pauseBlocker(p *joinerv1.DisruptionPause) []Blocker {
	if p == nil {
		return nil
	}
	return []Blocker{{Cause: CausePaused, Kind: pause.Kind, Name: p.Name, Reason: "its pool is " + pause.Describe(p)}}
}

func hookBlocker(objection string) []Blocker {
	return []Blocker{{Cause: CauseHook, Kind: "Hook", Name: "BeforeDisruption", Reason: "it is held by " + objection}}
}

func withEvents(blockers []Blocker) []Blocker {
	for i := range blockers {
		blockers[i].NeedsEvent = true
	}
	return blockers
}

func (b Blocker) hasSameObject(other Blocker) bool {
	return b.Kind == other.Kind && b.Namespace == other.Namespace && b.Name == other.Name
}
