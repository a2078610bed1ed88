package explain

import (
	"fmt"
	"slices"
	"testing"

	"github.com/joiner-autoscaler/joiner/internal/planner"
)

func TestAdviceAmongManyFullPoolsTakesTheWorkOfAFewPlans(t *testing.T) {
	var manifests []string
	for i := range 40 {
		name := fmt.Sprint("team-", i)
		manifests = append(manifests,
			pool(name, "requirements: [], taints: [{key: "+name+", effect: NoSchedule}]", "limits: {cpu: 8}"),
			deployment(name, 5, "cpu: 2", "nodeSelector: {karpenter.sh/nodepool: "+name+"}, tolerations: [{key: "+name+", operator: Exists}]"))
	}
	in := inputOf(t, read(t, manifests...))
	var e *Explanation
	plan := testing.AllocsPerRun(1, func() { planner.Solve(&in.Snapshot.Snapshot) })
	explanation := testing.AllocsPerRun(1, func() { e = explained(t, in, "deployment/team-7") })
	if explanation > 12*plan {
		t.Errorf("the explanation takes %.0f times the allocations of a plan", explanation/plan)
	}
	const want = "NodePool team-7: raise the limit on cpu from 8 to 10"
	if first := e.Pods.Pending[0].Advice[0].Changes[0]; first.Object+": "+first.Text != want {
		t.Errorf("got %v, want %s", first, want)
	}
}

// The two workloads share no pool, so only a plan for the whole cluster shows that both need the node.
func TestAdviceLeavesOutNoPodsOfOtherPools(t *testing.T) {
	in := inputOf(t, read(t,
		pool("general", "requirements: [], taints: [{key: general, effect: NoSchedule}]", "limits: {cpu: 0}"), largeNode("n1", "", ""),
		deployment("other", 1, "cpu: 6", ""),
		deployment("web", 1, "cpu: 20", "priority: 10, tolerations: [{operator: Exists}]")))
	var got []string
	for _, advice := range explained(t, in, "deployment/web").Pods.Pending[0].Advice {
		got = append(got, advice.Changes[0].Text)
	}
	if want := "lower the pod's cpu request from 20 to 2"; !slices.Contains(got, want) {
		t.Errorf("got %q, want also %q", got, want)
	}
}
