package snapshot

import (
	"strings"
	"testing"

	"github.com/joiner-autoscaler/joiner/internal/planner"
)

func TestPodsNeedTheFeaturesThatTheirNodesDeclare(t *testing.T) {
	const (
		restartsAll = "containers: [{name: app, restartPolicy: Never, restartPolicyRules: [{action: RestartAllContainers}]}]"
		ready       = smallSize + ", conditions: [{type: Ready, status: 'True'}]"
	)
	pod, old := pendingPod("p", restartsAll), node("old").withMeta(saved)
	recent := node("recent").withMeta("creationTimestamp: '2026-01-01T11:50:00Z'")
	declaring := func(o object) object {
		return o.withStatus(ready + ", declaredFeatures: [RestartAllContainersOnContainerExits]")
	}
	for name, tc := range map[string]struct {
		objects []object
		want    string
	}{
		"an old node lacks it":               {[]object{pod, old}, "launch"},
		"or lacks user namespaces":           {[]object{pendingPod("p", "hostNetwork: true, hostUsers: false"), old}, "launch"},
		"other pods do not care":             {[]object{pendingPod("p", "hostNetwork: true"), old}, "old"},
		"a node declares it":                 {[]object{pod, declaring(old), recent}, "old"},
		"a booting node may":                 {[]object{pod, old, launchedClaim("new", "")}, "new-claim"},
		"kube-scheduler does not ask for it": {[]object{pod, old, runningPod("q", "old", restartsAll)}, "old"},
		"a recent node has drifted":          {[]object{pod, recent, driftedClaim("recent")}, "launch"},
		"the next node will lack it too": {
			[]object{pod, recent}, "the pod needs a node that declares the feature RestartAllContainersOnContainerExits",
		},
	} {
		snap := build(t, Options{}, append(tc.objects, general())...)
		got := "launch"
		if plan := planner.Provision(&snap.Snapshot); len(plan.Existing) > 0 {
			got = snap.Nodes[plan.Existing[0].Node].Name
		} else if len(plan.Launches) == 0 {
			got = plan.Unschedulable[0].Reason
		}
		if !strings.Contains(got, tc.want) {
			t.Errorf("%s: the pod gets %q, want %q", name, got, tc.want)
		}
	}
}
