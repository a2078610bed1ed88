package provisioning

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/kube/kubetest"
	"github.com/joiner-autoscaler/joiner/internal/planner"
	"github.com/joiner-autoscaler/joiner/internal/snapshot"
)

// refuseFor plays passes a minute apart, in which kube-scheduler binds nothing and every launch is ready at once. It lists what they did.
func refuseFor(t *testing.T, minutes int, podSpec string) (story []string) {
	const size = "{cpu: 4, memory: 8Gi, pods: 10}"
	start := time.Unix(1e9, 0)
	objects := &snapshot.Objects{
		NodePools: []*karpv1.NodePool{kubetest.Parse[karpv1.NodePool](t,
			"metadata: {name: general}, spec: {template: {spec: {nodeClassRef: {group: joiner.dev, kind: SimNodeClass, name: default}}}}")},
		Pods: []*corev1.Pod{kubetest.Parse[corev1.Pod](t, "metadata: {name: p, uid: p}, spec: {containers: [{name: app}], "+podSpec+"}, "+
			"status: {phase: Pending, conditions: [{type: PodScheduled, status: 'False', reason: Unschedulable}]}")},
	}
	addNode := func(created time.Time) {
		node := kubetest.Parse[corev1.Node](t, "status: {allocatable: "+size+"}")
		node.ObjectMeta = metav1.ObjectMeta{Name: fmt.Sprint("node-", len(objects.Nodes)), CreationTimestamp: metav1.NewTime(created)}
		objects.Nodes = append(objects.Nodes, node)
	}
	addNode(start.Add(-time.Hour))
	addNode(start.Add(-time.Minute))
	options := snapshot.Options{Nominations: map[types.UID]string{}, Offerings: map[string]snapshot.PoolOfferings{"general": {
		Types: []joinerv1.InstanceType{*kubetest.Parse[joinerv1.InstanceType](t,
			"name: small, capacity: "+size+", allocatable: "+size+", offerings: [{zone: a, capacityType: on-demand, price: 1}]")},
	}}}
	var refusals Refusals
	for minute := range minutes {
		options.Now = start.Add(time.Duration(minute) * time.Minute)
		snap := snapshot.Build(refusals.Skip(objects, options.Now), options)
		refusals.Exclude(snap)
		decision := Decide(snap, options.Nominations)
		for _, refused := range refusals.Observe(snap, decision, options.Now) {
			if final := strings.Contains(refused.Message, "no further one"); !final {
				story = append(story, fmt.Sprint(minute, " refused"))
			} else {
				story = append(story, fmt.Sprint(minute, " no further node"))
				// Its new nodes are empty, and nothing keeps them.
				objects.Nodes = objects.Nodes[:2]
			}
		}
		clear(options.Nominations)
		for _, placed := range decision.Plan.Existing {
			options.Nominations["p"] = snap.Nodes[placed.Node].Name
		}
		for range decision.Plan.Launches {
			story = append(story, fmt.Sprint(minute, " launch"))
			addNode(options.Now)
		}
	}
	return story
}

func TestARefusedPodGetsTwoNewNodesAtMost(t *testing.T) {
	for podSpec, want := range map[string][]string{
		"schedulerName: default-scheduler":     {"6 refused", "7 launch", "20 refused", "21 launch", "34 no further node", "106 no further node", "178 no further node"},
		"schedulerName: volcano":               nil,
		"schedulingGroup: {podGroupName: all}": nil,
	} {
		if diff := cmp.Diff(want, refuseFor(t, 200, podSpec)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", podSpec, diff)
		}
	}
}

func TestARefusedPodDoesNotKeepItsMovingSiblingsOffOldNodes(t *testing.T) {
	refusals := Refusals{pods: map[types.UID]refusal{"refused": {count: 1, tried: time.Unix(1e9, 0)}}}
	refused := kubetest.Parse[corev1.Pod](t, "metadata: {uid: refused}")
	moving := kubetest.Parse[corev1.Pod](t, "metadata: {uid: moving}, spec: {nodeName: leaving}")
	snap := &snapshot.Snapshot{PendingPods: [][]*corev1.Pod{{refused}, {refused, moving}}}
	snap.Classes = make([]planner.Class, 2)
	refusals.Exclude(snap)
	if alone, mixed := snap.Classes[0].Needs, snap.Classes[1].Needs; len(alone) != 1 || len(mixed) != 0 {
		t.Errorf("the refused pod needs %v alone, and %v beside a pod that moves", alone, mixed)
	}
}
