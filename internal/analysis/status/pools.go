package status

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/analysis/display"
	"github.com/joiner-autoscaler/joiner/internal/disruption/pause"
	"github.com/joiner-autoscaler/joiner/internal/kube"
	"github.com/joiner-autoscaler/joiner/internal/snapshot"
)

// forgottenPause is how long a pause with no end may last. The alert JoinerPauseForgotten allows the same.
const forgottenPause = 12 * time.Hour

func (in Input) pauses() []Item {
	var items []Item
	for _, p := range pause.Active(in.Objects.Pauses, in.Now) {
		items = append(items, Item{
			Section: Pauses, Object: pause.Kind + " " + p.Name, Message: pause.Sentence(p), Since: p.CreationTimestamp.Time,
			NeedsAttention: p.Spec.Until == nil && in.Now.Sub(p.CreationTimestamp.Time) > forgottenPause,
			Command:        strings.Join(append([]string{"joiner resume"}, p.Spec.NodePools...), " "),
		})
	}
	return items
}

// pools lists what keeps pools from launching. A shortage needs attention only through the pods that it leaves waiting.
func (in Input) pools() []Item {
	var items []Item
	add := func(pool, message string, since time.Time, needsAttention bool) {
		kind := "NodePool "
		if strings.Contains(pool, "/") {
			kind = "TeamPool "
		}
		if message != "" {
			items = append(items, Item{Section: Pools, Object: kind + pool, Message: message, Since: since, NeedsAttention: needsAttention})
		}
	}
	reported := snapshot.Reported(in.Objects, in.Now).Pools
	for _, pool := range in.Objects.NodePools {
		ready := pool.Status.Conditions.Get(karpv1.ConditionReady)
		if ready != nil && ready.Status != metav1.ConditionTrue && reported[pool.Name].Problem == "" {
			add(pool.Name, "not Ready: "+cmp.Or(ready.Message, ready.Reason), ready.LastTransitionTime.Time, true)
		}
	}
	for name, state := range reported {
		add(name, state.Problem, time.Time{}, true)
		for _, backoff := range state.Backoffs {
			alone := []joinerv1.Backoff{backoff}
			add(name, snapshot.LaunchProblem(alone, in.Now), backoff.Since.Time, true)
			add(name, snapshot.DriftProblem(alone, in.Now), backoff.Since.Time, true)
			if why := snapshot.MoveProblem(backoff, in.Now); why != "" && backoff.Cause == joinerv1.BackoffMoveAborted {
				add(name, "it launches no replacements: "+why, backoff.Since.Time, false)
			}
		}
		add(name, describeShortages(state.Shortages), time.Time{}, false)
	}
	return items
}

// zones lists the impaired zones. Someone has chosen a shift, or knows of it, so only nodes that do not answer need attention.
func (in Input) zones() []Item {
	var items []Item
	impaired, unreachable := in.Snapshot.Impaired, kube.UnreachableZones(in.Objects.Nodes)
	for _, zone := range impaired.Names() {
		items = append(items, Item{Section: Pools, Object: "Zone " + zone, Message: impaired.Describe(zone), NeedsAttention: unreachable[zone] != ""})
	}
	return items
}

func describeShortages(shortages []joinerv1.Shortage) string {
	type short struct{ types, zones sets.Set[string] }
	byCause := map[string]short{}
	for _, shortage := range shortages {
		cause := cmp.Or(shortage.Message, joinerv1.OutOfCapacity) + " for " + shortage.CapacityType
		if byCause[cause].types == nil {
			byCause[cause] = short{sets.New[string](), sets.New[string]()}
		}
		byCause[cause].types.Insert(shortage.InstanceTypes...)
		byCause[cause].zones.Insert(cmp.Or(shortage.Zone, "any zone"))
	}
	var clauses []string
	for _, cause := range slices.Sorted(maps.Keys(byCause)) {
		s := byCause[cause]
		clauses = append(clauses, fmt.Sprintf("%s %s in %s", cause, display.SomeOf(sets.List(s.types), 4), display.SomeOf(sets.List(s.zones), 4)))
	}
	return strings.Join(clauses, "; ")
}

func (in Input) rollouts() []Item {
	var items []Item
	for i := range in.Rollouts {
		name, status := in.Rollouts[i].Name, &in.Rollouts[i].Status
		if status.Phase == "" || status.Phase == joinerv1.RolloutComplete {
			continue
		}
		items = append(items, Item{
			Section: Rollouts, Object: "NodePool " + name, Message: fmt.Sprintf("%s: %s", status.Phase, status.Message),
			Since: ptr.Deref(status.StartedAt, metav1.Time{}).Time, NeedsAttention: status.Phase == joinerv1.RolloutFailed,
			Command: "joiner rollout history " + name,
		})
	}
	return items
}
