package manifest_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/joiner-autoscaler/joiner/internal/manifest"
	"github.com/joiner-autoscaler/joiner/internal/snapshot"
)

// doc writes an object, in whose spec $N stands for the template of a pod with N CPUs.
func doc(apiVersion, kind, metadata, spec string) string {
	for _, cpu := range []string{"1", "2"} {
		spec = strings.ReplaceAll(spec, "$"+cpu, "{spec: {containers: [{name: a, resources: {limits: {cpu: "+cpu+"}}}]}}")
	}
	return fmt.Sprintf("---\napiVersion: %s\nkind: %s\nmetadata: {name: %s}\nspec: {%s}\n", apiVersion, kind, metadata, spec)
}

func ownedBy(name, kind, owner string) string {
	return fmt.Sprintf("%s, ownerReferences: [{apiVersion: a/v1, kind: %s, name: %s, uid: u, controller: true}]", name, kind, owner)
}

func podDoc(metadata string, cpu int) string {
	return doc("v1", "Pod", metadata, fmt.Sprintf("containers: [{name: a, resources: {requests: {cpu: %d}}}]", cpu))
}

// demandOf counts the pending pods by the kind of their workload and their CPUs, and lists the workloads that are not planned.
func demandOf(set *manifest.Set) (pods map[string]int, unplanned []string) {
	built := snapshot.Build(&set.Objects, snapshot.Options{}.Standalone())
	pods = map[string]int{}
	for _, class := range built.Classes {
		if class.Pending > 0 {
			pods[fmt.Sprint(class.Workload.Kind, " ", class.Requests.Get("cpu")/1000)] += class.Pending
		}
	}
	for _, line := range built.Unplanned {
		name, _, _ := strings.Cut(line, " is not planned")
		unplanned = append(unplanned, name)
	}
	return pods, unplanned
}

func TestDemand(t *testing.T) {
	const (
		argo    = "argoproj.io/v1alpha1"
		cluster = "headGroupSpec: {template: $1}, workerGroupSpecs: [{replicas: 3, maxReplicas: 2147483647, template: $2}]"
	)
	var (
		web     = doc("apps/v1", "Deployment", "w", "template: $1")
		stopped = doc("apps/v1", "Deployment", "w", "replicas: 0, template: $1")
		rollout = doc(argo, "Rollout", "w", "replicas: 3, template: $1")
		ray     = doc("ray.io/v1", "RayCluster", "r", cluster)
		lws     = doc("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", "l",
			"replicas: 2, leaderWorkerTemplate: {size: 3, leaderTemplate: $1, workerTemplate: $2}")
		torch = doc("kubeflow.org/v1", "PyTorchJob", "t",
			"pytorchReplicaSpecs: {Master: {template: $1}, Worker: {replicas: 4, template: $2}}")
		prom = doc("monitoring.coreos.com/v1", "Prometheus", "p", "")
	)
	hpa := func(kind string, least int) string {
		return doc("autoscaling/v2", "HorizontalPodAutoscaler", "h",
			fmt.Sprintf("scaleTargetRef: {kind: %s, name: w}, minReplicas: %d", kind, least))
	}
	keda := func(metadata, more string) string {
		return doc("keda.sh/v1alpha1", "ScaledObject", metadata, "scaleTargetRef: {name: w}, minReplicaCount: 4"+more)
	}
	type pods = map[string]int
	tests := map[string]struct {
		text      string
		pods      pods
		unplanned []string
	}{
		"a Rollout":        {text: rollout, pods: pods{"Rollout 1": 3}},
		"the later of two": {text: doc(argo, "Rollout", "w", "replicas: 9, template: $2") + rollout, pods: pods{"Rollout 1": 3}},
		"a workloadRef": {
			text: stopped + doc(argo, "Rollout", "w", "replicas: 2, workloadRef: {name: w}"), pods: pods{"Rollout 1": 2},
		},
		"one that scales down": {
			text: web + doc(argo, "Rollout", "w", "workloadRef: {name: w, scaleDown: onsuccess}"), pods: pods{"Rollout 1": 1},
		},
		"one that is missing": {text: doc(argo, "Rollout", "w", "workloadRef: {name: w}"), unplanned: []string{"Rollout default/w"}},
		"a RayCluster":        {text: ray, pods: pods{"RayCluster 1": 1, "RayCluster 2": 3}},
		"Ray's minimum and hosts": {
			text: doc("ray.io/v1", "RayService", "r",
				"rayClusterConfig: {workerGroupSpecs: [{minReplicas: 2, numOfHosts: 4, template: $2}]}"),
			pods: pods{"RayService 2": 8},
		},
		"a RayJob on a running cluster": {text: doc("ray.io/v1", "RayJob", "j", "clusterSelector: {a: b}")},
		"a LeaderWorkerSet":             {text: lws, pods: pods{"LeaderWorkerSet 1": 2, "LeaderWorkerSet 2": 4}},
		"a JobSet": {
			text: doc("jobset.x-k8s.io/v1alpha2", "JobSet", "j",
				"replicatedJobs: [{replicas: 2, template: {spec: {parallelism: 5, completions: 3, template: $1}}}]"),
			pods: pods{"JobSet 1": 6},
		},
		"a PyTorchJob":    {text: torch, pods: pods{"PyTorchJob 1": 1, "PyTorchJob 2": 4}},
		"a finished one":  {text: torch + "status: {conditions: [{type: Succeeded, status: 'True'}]}"},
		"a suspended one": {text: doc("ray.io/v1", "RayCluster", "r", "suspend: true, "+cluster)},

		"a Rollout whose update is complete": {
			text: rollout + "status: {phase: Healthy, conditions: [{type: Completed, status: 'True'}]}", pods: pods{"Rollout 1": 3},
		},
		"a JobSet that is complete": {
			text: doc("jobset.x-k8s.io/v1alpha2", "JobSet", "j", "replicatedJobs: [{template: {spec: {template: $1}}}]") +
				"status: {conditions: [{type: Completed, status: 'True'}]}",
		},
		"a Rollout and its ReplicaSet": {
			text: rollout + doc("apps/v1", "ReplicaSet", ownedBy("w-1", "Rollout", "w"), "replicas: 3, template: $1") +
				podDoc(ownedBy("a", "ReplicaSet", "w-1"), 1),
			pods: pods{"Rollout 1": 3},
		},
		"a Rollout and only a pod": {
			text: rollout + podDoc(ownedBy("a", "ReplicaSet", "w-1"), 1), pods: pods{"Rollout 1": 2, "ReplicaSet 1": 1},
		},
		"a RayCluster and a worker": {
			text: ray + podDoc(ownedBy("a", "RayCluster", "r"), 2), pods: pods{"RayCluster 1": 1, "RayCluster 2": 3},
		},
		"a RayJob and its cluster": {
			text: doc("ray.io/v1", "RayJob", "j", "rayClusterSpec: {"+cluster+"}") +
				doc("ray.io/v1", "RayCluster", ownedBy("r", "RayJob", "j"), cluster),
			pods: pods{"RayCluster 1": 1, "RayCluster 2": 3},
		},
		"a LeaderWorkerSet and a leader with its workers": {
			text: lws + doc("apps/v1", "StatefulSet", ownedBy("l", "LeaderWorkerSet", "l"), "replicas: 2, template: $1") +
				podDoc(ownedBy("l-0", "StatefulSet", "l"), 1) +
				doc("apps/v1", "StatefulSet", ownedBy("l-0", "Pod", "l-0"), "replicas: 2, template: $2"),
			pods: pods{"StatefulSet 1": 2, "StatefulSet 2": 2, "LeaderWorkerSet 2": 2},
		},
		"a pod that only its label ties to it": {
			text: lws + podDoc("a, labels: {leaderworkerset.sigs.k8s.io/name: l}", 2),
			pods: pods{"Pod 2": 1, "LeaderWorkerSet 1": 2, "LeaderWorkerSet 2": 3},
		},
		"owners of each other": {
			text: doc("a.io/v1", "Cache", ownedBy("a", "Cache", "b"), "replicas: 1") +
				doc("a.io/v1", "Cache", ownedBy("b", "Cache", "a"), "replicas: 1"),
			unplanned: []string{"Cache default/a", "Cache default/b"},
		},

		"a known kind": {text: prom, unplanned: []string{"Prometheus default/p"}},
		"a known kind and its StatefulSet": {
			text: prom + doc("apps/v1", "StatefulSet", ownedBy("s", "Prometheus", "p"), "template: $1"), pods: pods{"StatefulSet 1": 1},
		},
		"a known kind and a pod with its label": {
			text: prom + podDoc("a, labels: {operator.prometheus.io/name: p}", 1), pods: pods{"Pod 1": 1},
		},
		"containers at any depth": {text: doc("a.io/v1", "Cache", "c", "tiers: [{pod: $1}]"), unplanned: []string{"Cache default/c"}},
		"kinds that make no pods": {
			text: doc("kafka.strimzi.io/v1beta2", "KafkaTopic", "a", "replicas: 3") + doc("v1", "Service", "a", "ports: [{port: 80}]") +
				doc("cluster.x-k8s.io/v1beta1", "MachineDeployment", "a", "replicas: 3") + doc(argo, "WorkflowTemplate", "a", "pod: $1") +
				doc("v1", "ResourceQuota", "a", "hard: {requests.cpu: 1}") + doc("a.io/v1", "Cache", "c", "replicas: 0, template: $1"),
		},

		"an HPA's minimum":      {text: web + hpa("Deployment", 5), pods: pods{"Deployment 1": 5}},
		"the later HPA":         {text: web + hpa("Deployment", 5) + hpa("Deployment", 2), pods: pods{"Deployment 1": 2}},
		"more than the minimum": {text: rollout + hpa("Rollout", 2), pods: pods{"Rollout 1": 3}},
		"an HPA of a Rollout":   {text: rollout + web + hpa("Rollout", 5), pods: pods{"Rollout 1": 5, "Deployment 1": 1}},
		"an HPA of a StatefulSet": {
			text: doc("apps/v1", "StatefulSet", "w", "template: $1") + hpa("StatefulSet", 3), pods: pods{"StatefulSet 1": 3},
		},
		"an HPA leaves zero alone":  {text: stopped + hpa("Deployment", 5)},
		"KEDA scales from zero":     {text: stopped + keda("k", ""), pods: pods{"Deployment 1": 4}},
		"unless it is idle":         {text: stopped + keda("k", ", idleReplicaCount: 0")},
		"or paused":                 {text: stopped + keda("k, annotations: {autoscaling.keda.sh/paused-replicas: '0'}", "")},
		"KEDA in another namespace": {text: web + keda("k, namespace: other", ""), pods: pods{"Deployment 1": 1}},
	}
	for name, tc := range tests {
		t.Run(name, func(t *testing.T) {
			got, unplanned := demandOf(mustRead(t, tc.text))
			if diff := cmp.Diff(tc.pods, got, cmpopts.EquateEmpty()) + cmp.Diff(tc.unplanned, unplanned); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestDemandOfAnOverlay(t *testing.T) {
	base := mustRead(t, doc("argoproj.io/v1alpha1", "Rollout", "r", "replicas: 2, template: $2")+
		doc("apps/v1", "ReplicaSet", ownedBy("r-1", "Rollout", "r"), "replicas: 2, template: $2")+
		doc("apps/v1", "Deployment", "w", "template: $1"))
	change := doc("argoproj.io/v1alpha1", "Rollout", "r", "replicas: 5, template: $2") +
		doc("autoscaling/v1", "HorizontalPodAutoscaler", "h", "scaleTargetRef: {kind: Deployment, name: w}, minReplicas: 3")
	overlaid, _, err := base.Overlay([]string{"-"}, strings.NewReader(change), "default")
	if err != nil {
		t.Fatal(err)
	}
	got, unplanned := demandOf(overlaid)
	want := map[string]int{"Rollout 2": 5, "Deployment 1": 3}
	if diff := cmp.Diff(want, got) + cmp.Diff([]string{"Rollout default/r"}, unplanned); diff != "" {
		t.Error(diff)
	}
}

func TestBadDemand(t *testing.T) {
	for want, text := range map[string]string{
		"RayCluster r: spec.workerGroupSpecs[0].replicas: must be a whole number": doc("ray.io/v1", "RayCluster", "r",
			"workerGroupSpecs: [{replicas: -1, template: $1}]"),
		"spec.template.spec.container: unknown": doc("argoproj.io/v1alpha1", "Rollout", "r", "template: {spec: {container: []}}"),
		"HorizontalPodAutoscaler h: spec.minReplicas: must be a whole number": doc("autoscaling/v2", "HorizontalPodAutoscaler", "h",
			"minReplicas: many"),
		"passes the limit": doc("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", "l",
			"replicas: 2000000, leaderWorkerTemplate: {size: 2000000, workerTemplate: $1}"),
	} {
		if _, err := read(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
