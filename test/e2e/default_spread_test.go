package e2e

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestDefaultSpreadFollowsServices(t *testing.T) {
	const config = "--scheduler-config=podTopologySpread: {defaultConstraints: " +
		"[{maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: DoNotSchedule}]}"
	w := newWorld(t)
	w.create(unconsolidatedPool("general", ofType("small")), &corev1.Service{
		ObjectMeta: workloadMeta("cache"), Spec: corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone, Selector: app("cache")},
	})
	for _, name := range []string{"a", "b", "c"} {
		pod := barePod(name, "100m", "64Mi")
		pod.Labels = app("cache")
		w.create(pod)
	}
	w.awaitPending(3)
	if plan := w.output("", "plan", "-o", "json", "--catalog="+w.catalog, config); strings.Count(plan, `"instanceType"`) != 3 {
		t.Errorf("the plan does not have a node in each zone:\n%s", plan)
	}
	w.start(config)
	zones := map[string]bool{}
	for _, claim := range w.awaitClaims(3) {
		zones[claim.Labels[corev1.LabelTopologyZone]] = true
	}
	if len(zones) != 3 {
		t.Errorf("the nodes are in %v", zones)
	}
}
