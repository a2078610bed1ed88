// Package plancheck judges plans by the rules of kube-scheduler and of
// NodePools. It is plain and slow on purpose: it works pod by pod from the
// Kubernetes objects, and shares no logic with the snapshot or the planner.
package plancheck

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	"github.com/joiner-autoscaler/joiner/internal/planner"
	"github.com/joiner-autoscaler/joiner/internal/snapshot"
)

// Problem is a cluster to plan for. Its pods exist, with the API server's defaults applied.
type Problem struct {
	snapshot.Objects
	// Types are offered to every pool.
	Types []joinerv1.InstanceType
	// Options needs no Supplies.
	Options snapshot.Options
	// IgnoreRisk asks for a plan that neither spreads replicas nor diversifies spot.
	IgnoreRisk bool
	// ImpairedZone, if set, is shifted away.
	ImpairedZone string
}

// Plan is a planner.Plan that names objects instead of the snapshot's indexes.
type Plan struct {
	Placement
	// Unplaced has the reason for each pod that got no node.
	Unplaced map[*corev1.Pod]string
	Moves    []Move

	CurrentHourlyCost, HourlyCost, LowerBound float64
}

// Placement gives pods their nodes.
type Placement struct {
	Launches []Launch
	// Existing is keyed by the name of the Node, or of the NodeClaim that has none yet.
	Existing map[string][]*corev1.Pod
}

// Launch is an instance to launch.
type Launch struct {
	Pool, InstanceType, Zone, CapacityType string
	Price                                  float64
	Labels                                 map[string]string
	Requirements                           planner.Term
	MinValuesRelaxed                       bool
	Pods                                   []*corev1.Pod
}

// Move removes nodes and re-homes their pods.
type Move struct {
	Placement
	Reason planner.MoveReason
	Remove []string
	Saving float64
}

// Solve runs the snapshot and the planner, and resolves their answer to objects.
// It fails if the answer refers to pods that are not there.
func Solve(problem *Problem) (*Plan, error) {
	options := problem.Options
	options.Offerings = map[string]snapshot.PoolOfferings{}
	offered := snapshot.PoolOfferings{Types: problem.Types}
	if problem.ImpairedZone != "" {
		offered.ImpairedZones = map[string]string{problem.ImpairedZone: "zonal shift"}
	}
	for _, pool := range problem.NodePools {
		options.Offerings[pool.Name] = offered
	}
	input := snapshot.Build(&problem.Objects, options)
	input.IgnoreRisk = problem.IgnoreRisk
	answer := planner.Solve(&input.Snapshot)

	pending := &supply{input: input, pods: slices.Clone(input.PendingPods)}
	plan := &Plan{
		Placement:         pending.resolve(answer.Placement),
		Unplaced:          map[*corev1.Pod]string{},
		CurrentHourlyCost: answer.CurrentHourlyCost, HourlyCost: answer.HourlyCost, LowerBound: answer.LowerBound,
	}
	for _, entry := range answer.Unschedulable {
		for _, pod := range pending.take(entry.PodCount) {
			plan.Unplaced[pod] = entry.Reason
		}
	}
	if pending.err != nil {
		return nil, pending.err
	}
	for _, move := range answer.Moves {
		resolved, err := resolveMove(problem, input, move)
		if err != nil {
			return nil, err
		}
		plan.Moves = append(plan.Moves, resolved)
	}
	return plan, nil
}

// resolveMove finds a class's pods by their owner, so the running pods of one owner must be alike.
func resolveMove(problem *Problem, input *snapshot.Snapshot, move planner.Move) (Move, error) {
	result := Move{Reason: move.Reason, Saving: move.Saving}
	displaced := &supply{input: input, pods: make([][]*corev1.Pod, len(input.Classes))}
	for _, index := range move.Remove {
		name := nameOf(input.NodeInfos[index])
		result.Remove = append(result.Remove, name)
		unclaimed := slices.SortedFunc(slices.Values(problem.Pods), func(a, b *corev1.Pod) int { return strings.Compare(a.Name, b.Name) })
		for _, share := range input.Nodes[index].Pods {
			class := input.Classes[share.Class]
			for range share.Count {
				at := slices.IndexFunc(unclaimed, func(pod *corev1.Pod) bool {
					return pod.Spec.NodeName == name && belongsTo(pod, class.Workload) &&
						!finished(pod) && class.Terminating == (pod.DeletionTimestamp != nil)
				})
				if at >= 0 {
					displaced.pods[share.Class] = append(displaced.pods[share.Class], unclaimed[at])
					unclaimed = slices.Delete(unclaimed, at, at+1)
				}
			}
		}
	}
	result.Placement = displaced.resolve(move.Placement)
	return result, displaced.err
}

func belongsTo(pod *corev1.Pod, workload planner.Workload) bool {
	name := pod.Name
	if owner := metav1.GetControllerOf(pod); owner != nil {
		name = owner.Name
	}
	hash := pod.Labels["pod-template-hash"]
	return pod.Namespace == workload.Namespace && (name == workload.Name || name == workload.Name+"-"+hash)
}

func nameOf(info snapshot.NodeInfo) string {
	if info.Node != nil {
		return info.Node.Name
	}
	return info.Claim.Name
}

// supply hands out the pods of each class, each at most once.
type supply struct {
	input *snapshot.Snapshot
	pods  [][]*corev1.Pod
	err   error
}

func (s *supply) take(shares ...planner.PodCount) []*corev1.Pod {
	var taken []*corev1.Pod
	for _, share := range shares {
		left := s.pods[share.Class]
		if share.Count < 1 || share.Count > len(left) {
			s.err = fmt.Errorf("the plan takes %d pods of %v, which has %d left", share.Count, s.input.Classes[share.Class].Workload, len(left))
			continue
		}
		taken, s.pods[share.Class] = append(taken, left[:share.Count]...), left[share.Count:]
	}
	return taken
}

func (s *supply) resolve(placement planner.Placement) Placement {
	result := Placement{Existing: map[string][]*corev1.Pod{}}
	for _, launch := range placement.Launches {
		result.Launches = append(result.Launches, Launch{
			Pool: s.input.Pools[launch.Pool].Name, InstanceType: launch.InstanceType, Zone: launch.Zone, CapacityType: launch.CapacityType,
			Price: launch.Price, Labels: launch.Labels, Requirements: launch.Requirements, MinValuesRelaxed: launch.MinValuesRelaxed,
			Pods: s.take(launch.Pods...),
		})
	}
	for _, assignment := range placement.Existing {
		name := nameOf(s.input.NodeInfos[assignment.Node])
		result.Existing[name] = append(result.Existing[name], s.take(assignment.Pods...)...)
	}
	return result
}
