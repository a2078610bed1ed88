package snapshot

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestDefaultSpreadSelectsAsKubeSchedulerDoes(t *testing.T) {
	service := func(name, selector string) object {
		return object{kind: "Service", name: name, spec: "selector: {" + selector + "}"}
	}
	owner := func(kind, name, selector string) object {
		return workloadOf(kind, name, "replicas: 0, selector: {"+selector+"}", "")
	}
	const own = "topologySpreadConstraints: [{maxSkew: 1, topologyKey: rack, whenUnsatisfiable: ScheduleAnyway}]"
	pod := pendingPod("p", "").withMeta("labels: {app: web, tier: front, pod-template-hash: abc}")
	replica, web := pod.ownedBy("ReplicaSet", "web-abc"), owner("Deployment", "web", "matchLabels: {app: web}")
	foreign := pod.withMeta("ownerReferences: [{apiVersion: apps.kruise.io/v1beta1, kind: StatefulSet, name: db, uid: x, controller: true}]")
	for name, tc := range map[string]struct {
		objects []object
		want    string
	}{
		"a pod that nothing selects": {objects: []object{pod, service("other", "app: web, tier: back"), service("headless", "")}},
		"all of its Services":        {[]object{pod, service("a", "app: web"), service("b", "tier: front")}, "app=web, tier=front"},
		"none of another namespace":  {objects: []object{pod, service("a", "app: web").withMeta("namespace: other")}},
		"its ReplicaSet as well": {
			[]object{replica, service("b", "tier: front"), owner("ReplicaSet", "web-abc", "matchLabels: {pod-template-hash: abc}")},
			"pod-template-hash=abc, tier=front",
		},
		"a Deployment, if the ReplicaSet is left out": {[]object{replica, web}, "app=web, pod-template-hash=abc"},
		"a Deployment's missing pods": {
			[]object{deployment("web", 2, "").withSpec("selector: {matchLabels: {app: web}}")}, "app=web, pod-template-hash=web",
		},
		"a StatefulSet": {
			[]object{pod.ownedBy("StatefulSet", "db"), owner("StatefulSet", "db", "matchExpressions: [{key: tier, operator: Exists}]")}, "tier Exists",
		},
		"not another project's StatefulSet": {objects: []object{foreign, owner("StatefulSet", "db", "matchLabels: {app: web}")}},
		"a ReplicationController": {
			[]object{pod.ownedBy("ReplicationController", "old"), {kind: "RC", name: "old", spec: "selector: {app: web}"}}, "app=web",
		},
		"not a Job":                      {objects: []object{pod.ownedBy("Job", "once")}},
		"any constraint of its own wins": {objects: []object{replica.withSpec(own), web}},
	} {
		options := Options{ExpandWorkloads: true}
		options.Scheduler.DefaultConstraints = []corev1.TopologySpreadConstraint{
			{MaxSkew: 2, TopologyKey: zoneKey, WhenUnsatisfiable: corev1.DoNotSchedule},
		}
		class, got := onlyClass(t, options, tc.objects...), ""
		for _, spread := range class.Topology.Spread {
			got += spread.Pods.Labels.String()
			if spread.Key != zoneKey || spread.MaxSkew != 2 || !spread.Pods.Labels.Matches(class.Labels) {
				t.Errorf("%s: the spread is %+v, for pods with %v", name, spread, class.Labels)
			}
		}
		expect(t, name, got, tc.want)
		expect(t, name+", without defaults", onlyClass(t, Options{ExpandWorkloads: true}, tc.objects...).Topology.Spread, nil)
	}
}
