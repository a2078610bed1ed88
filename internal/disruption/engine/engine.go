package engine

import (
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/planner"
	"github.com/joiner-autoscaler/joiner/internal/rollout"
	"github.com/joiner-autoscaler/joiner/internal/snapshot"
)

// Settings tune voluntary disruption.
type Settings struct {
	// ConsolidationDelay is how long plans must agree on removing a node before that is begun.
	ConsolidationDelay time.Duration
	// AdoptionGrace is how long a node that another autoscaler launched is not consolidated.
	AdoptionGrace time.Duration
	// ReplacementTimeout is how long a move waits for its replacements to initialize.
	ReplacementTimeout time.Duration
	// DisableDeletionCosts keeps the marks off pods. Nodes still get theirs.
	DisableDeletionCosts bool
}

// DefaultSettings returns the settings that apply when no flag is given.
func DefaultSettings() Settings {
	return Settings{ConsolidationDelay: 15 * time.Second, AdoptionGrace: time.Hour, ReplacementTimeout: 10 * time.Minute}
}

// ClusterState is the cluster at one moment.
type ClusterState struct {
	Now     time.Time
	Objects *snapshot.Objects
	// Options is called only when a plan is needed.
	Options func() snapshot.Options
	// Nominated reports whether provisioning has lately given a pod to a NodeClaim.
	Nominated func(claim string) bool
	// Rollouts holds, by the name of a canary, the state of its pool's rollout.
	Rollouts map[string]*rollout.State
	// RollingOut holds, by name, the pools whose target revision can still fail.
	RollingOut map[string]*rollout.State
	// DriftProblem says why a pool may not replace drifted nodes now. It may be nil.
	DriftProblem func(pool string) string
	// Extensions may be nil.
	Extensions Extensions
	// Solve, if set, is called in place of planner.Solve. If it gives up, so does Plan, with no action.
	Solve func(*planner.Snapshot) (plan planner.Plan, solved bool)
}

// Engine makes every decision about voluntary disruption, without a client or a clock. Plan plans
// moves and starts them; Step takes each move one step further. Both return what is to be done.
//
// What it remembers only sets the pace. A move that has begun is written on its NodeClaims, and a new
// Engine finishes or undoes it. It is not safe for concurrent use.
type Engine struct {
	settings Settings

	proposals proposals
	// unneeded names the nodes to mark. It is nil until the first plan.
	unneeded sets.Set[string]
	active   map[string]*moveMemory
	tracker  evictionTracker
	backoffs backoffs
	// refusedMarks says when a mark was last refused, by markGroup.
	refusedMarks map[types.UID]time.Time
	// nextCanaryTrial says, by pool, when to look again for a node that can make room for a canary.
	nextCanaryTrial map[string]time.Time

	lastPlan           lastPlan
	nextAdoptionReport time.Time
	workloadsReported  time.Time
	reportCursor       int
}

// New returns an Engine that remembers nothing.
func New(settings Settings) *Engine {
	return &Engine{
		settings:        settings,
		active:          map[string]*moveMemory{},
		refusedMarks:    map[types.UID]time.Time{},
		nextCanaryTrial: map[string]time.Time{},
		tracker: evictionTracker{
			evicted: map[types.UID]time.Time{}, refused: map[types.UID]refusal{}, stuck: map[types.UID]types.UID{},
			unanswered: map[types.UID]Eviction{}, matched: map[types.UID]bool{},
		},
		backoffs: backoffs{nodes: map[string]backoffEntry{}, pools: map[string]backoffEntry{}, versions: map[string]string{}},
	}
}

// Busy reports whether a move is under way, so that Step should be called often.
func (e *Engine) Busy() bool {
	return len(e.active)+len(e.tracker.unanswered) > 0
}

// IsIdle reports whether no move is under way or about to start.
func (e *Engine) IsIdle(now time.Time) bool {
	due := e.NextDue()
	return !e.Busy() && (due.IsZero() || due.Sub(now) > replanPeriod)
}

// Unanswered returns the evictions that the API server has yet to answer, by the pod's UID.
func (e *Engine) Unanswered() map[types.UID]Eviction { return maps.Clone(e.tracker.unanswered) }

// Actions are what to do, in the order of the fields.
type Actions struct {
	// Delete comes first, so that a crash cannot leave an undone move's replacements without its record.
	Delete []Deletion
	Claims []Change[karpv1.NodeClaim]
	Start  []Start
	Nodes  []Change[corev1.Node]
	// Pods are detached pods to hand back to their ReplicaSets.
	Pods []Change[corev1.Pod]
	// Marks set or remove deletion costs. They are an aid, and may fail: see Engine.RecordRefusedMark.
	Marks []Change[corev1.Pod]
	// Evict is carried out only if every change to a Node was. Each outcome is reported to Engine.RecordEviction.
	Evict []Eviction

	Aborted []Summary
	Events  []Event
	// Notes are for the log.
	Notes []string
	// Eligible counts the nodes that may go for each reason. Only Plan sets it.
	Eligible map[karpv1.DisruptionReason]int
	// WaitingForWorkloads counts by pool the drifted nodes that a workload keeps. It is nil unless they have just been counted.
	WaitingForWorkloads map[string]int
}

// Change is an object as it is and as it should be.
type Change[T any] struct {
	Before, After *T
}

// Deletion deletes a NodeClaim. The reason labels the metric.
type Deletion struct {
	Claim  *karpv1.NodeClaim
	Reason string
}

// Start starts a move: the record is written on the old NodeClaims, and then the replacements are created. If Old
// is empty, it adds replacements to a move that is under way. A failure is reported to Engine.Failed.
type Start struct {
	Summary
	Old []Change[karpv1.NodeClaim]
	// Replaces names the NodeClaims that the replacements are for.
	Replaces     []string
	Replacements []*karpv1.NodeClaim
}

// Summary describes a move for logs and metrics.
type Summary struct {
	ID       string
	Reason   karpv1.DisruptionReason
	Nodes    []string
	Launches int
	// Saving is in dollars an hour, for a move that begins. Why is set for one that is aborted.
	Saving float64
	Why    string
	// Paused says that it was aborted under a pause, which is no failure.
	Paused bool
}

// Eviction takes a pod off its node.
type Eviction struct {
	Pod *corev1.Pod
	// Detached, if set, is what to change the pod to instead of evicting it.
	Detached *corev1.Pod
	// Force deletes the pod, which is not Ready, because its PodDisruptionBudget would refuse the eviction.
	Force  bool
	Reason karpv1.DisruptionReason
	// Move is the ID of the move that the eviction is part of, if any, and Saving what that saves in dollars an hour.
	Move   string
	Saving float64
	// NodePool is that of the pod's node.
	NodePool string

	wait successorWait
}

// Event is a Kubernetes event.
type Event struct {
	Object          client.Object
	Warning         bool
	Reason, Message string
}
