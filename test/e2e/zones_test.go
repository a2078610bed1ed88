package e2e

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
)

func TestAShiftedZoneGetsOnlyTheNodesThatNeedIt(t *testing.T) {
	w := newWorld(t)
	// Every price is the same, so the first zone would get every node.
	w.editCloud(func(spec *joinerv1.SimNodeClassSpec) { spec.ShiftedZones = []string{"zone-a"} })
	static, pinned := unconsolidatedPool("static", ofType("small")), barePod("pinned", "1500m", "256Mi")
	static.Spec.Replicas = new(int64(1))
	static.Spec.Template.Spec.Taints = []corev1.Taint{{Key: "static", Effect: corev1.TaintEffectNoSchedule}}
	pinned.Spec.NodeSelector = map[string]string{corev1.LabelTopologyZone: "zone-a"}
	w.create(unconsolidatedPool("general", ofType("small")), static, barePod("free", "1500m", "256Mi"))
	expectInZone := func(pods, claims, want int) {
		t.Helper()
		w.awaitPods(pods)
		got := 0
		for _, claim := range w.awaitClaims(claims) {
			if claim.Labels[corev1.LabelTopologyZone] == "zone-a" {
				got++
			}
			if claim.Status.Conditions.IsTrue(karpv1.ConditionDrifted) {
				t.Errorf("NodeClaim %s has drifted", claim.Name)
			}
		}
		if got != want {
			t.Fatalf("zone-a has %d of %d nodes, want %d", got, claims, want)
		}
	}
	w.start()
	expectInZone(1, 2, 0)
	w.create(pinned)
	expectInZone(2, 3, 1)
	w.awaitEvent("ZonalShiftActive", "zone zone-a gets new nodes only where no other zone will do: simulated zonal shift")
	w.awaitStatus(0, "Zone zone-a", "simulated zonal shift")

	w.editCloud(func(spec *joinerv1.SimNodeClassSpec) { spec.ShiftedZones = nil })
	w.awaitEvent("ZonalShiftCleared", "zone-a")
	w.create(barePod("later", "1500m", "256Mi"))
	expectInZone(3, 4, 2)
}

func TestASilentZoneIsAvoidedAndItsTimeoutsDelayNoOther(t *testing.T) {
	w := newWorld(t)
	podIn := func(name, zone string) *corev1.Pod {
		pod := barePod(name, "1500m", "256Mi")
		pod.Spec.NodeSelector = map[string]string{corev1.LabelTopologyZone: zone}
		return pod
	}
	w.create(unconsolidatedPool("general", ofType("small")), podIn("a1", "zone-a"), podIn("a2", "zone-a"), podIn("b", "zone-b"))
	c := w.start()
	w.awaitPods(3)
	w.awaitClaims(3)
	for _, node := range w.nodes(client.MatchingLabels{corev1.LabelTopologyZone: "zone-a"}) {
		w.editInstance(node.Name, func(spec *joinerv1.SimInstanceSpec) {
			spec.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionUnknown}}
		})
	}
	w.awaitEvent("ZonalShiftActive", "all its nodes have stopped answering")
	w.create(barePod("free", "1500m", "256Mi"))
	w.awaitPods(1, app("free"))
	w.awaitClaims(4)
	w.must(expect(len(w.claims(client.MatchingLabels{corev1.LabelTopologyZone: "zone-a"})) == 2, "the silent zone got a node"))

	// Elsewhere, the second timeout would start a backoff.
	w.editCloud(func(spec *joinerv1.SimNodeClassSpec) { spec.BootTime = "1h" })
	c.restart("--registration-timeout=2s")
	w.create(podIn("pinned", "zone-a"))
	w.awaitEvent("RegistrationTimeout", "zone zone-a is impaired")
	w.until("three launches have timed out", func() bool { return len(w.events("RegistrationTimeout")) >= 3 })
	w.must(expect(len(w.events("LaunchesFailing")) == 0, "the NodePool has backed off"))
}
