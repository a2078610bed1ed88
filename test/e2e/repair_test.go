package e2e

import (
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/disruption/health"
)

func TestRepairWaitsForItsBudgetAndItsReplacement(t *testing.T) {
	w, c, pool := threeSmallNodes(t)
	w.create(disruptionBudget("web", 0))
	w.update(pool, func() {
		pool.Spec.Disruption.Budgets = []karpv1.Budget{{Nodes: "0", Reasons: []karpv1.DisruptionReason{karpv1.DisruptionUnhealthy}}}
	})
	w.editCloud(func(spec *joinerv1.SimNodeClassSpec) { spec.BootTime = "3s" })
	nodes := w.nodes()
	down := &nodes[0]
	w.setNotReady(time.Hour, down)
	c.restart("--feature-gates=NodeRepair=true")
	w.awaitEvent("NodeRepairBlocked", "allow no Unhealthy node")

	w.update(pool, func() { pool.Spec.Disruption.Budgets[0].Nodes = "1" })
	var old karpv1.NodeClaim
	w.until("the NodeClaim is deleted, and its drain has a deadline", func() bool {
		claims := w.claims()
		at := slices.IndexFunc(claims, func(claim karpv1.NodeClaim) bool {
			return claim.Annotations[karpv1.AnnotationTerminationTimestamp] != ""
		})
		if at >= 0 {
			old = claims[at]
		}
		return at >= 0
	})
	if old.Status.NodeName != down.Name || health.Describe(&old) != "it has shown Ready=False for too long" {
		t.Errorf("the NodeClaim of %s is deleted, with the conditions %v", old.Status.NodeName, old.Status.Conditions)
	}
	for _, claim := range w.claims() {
		if up := claim.Status.Conditions.Get(karpv1.ConditionInitialized); up.Status != "True" || up.LastTransitionTime.After(old.DeletionTimestamp.Time) {
			t.Errorf("the node is deleted before %s is initialized", claim.Name)
		}
	}
	w.until("the history has the repair", func() bool {
		var records joinerv1.NodeDisruptionList
		w.must(w.Client.List(w.ctx, &records))
		return len(records.Items) == 1 && records.Items[0].Spec.Reason == "Unhealthy" && len(records.Items[0].Status.Replacements) == 1
	})
	w.awaitGone(down)
	w.awaitPods(3)
}

func TestRepairDrainsAReadyNodeWithinItsDisruptionBudget(t *testing.T) {
	w, _, _ := threeSmallNodes(t, "--feature-gates=NodeRepair=true", "--sim-repair-tolerance=1s")
	budget := disruptionBudget("web", 0)
	w.create(budget)
	sick := &w.nodes()[0]
	w.editInstance(sick.Name, func(spec *joinerv1.SimInstanceSpec) {
		spec.Conditions = []corev1.NodeCondition{{Type: "KernelReady", Status: corev1.ConditionFalse}}
	})
	w.awaitEvent("NodeRepairBlocked", "PodDisruptionBudget")
	w.expectHistory(3, 0)

	w.update(budget, func() { budget.Spec.MaxUnavailable.IntVal = 1 })
	w.awaitGone(sick)
	w.awaitPods(3)
	w.expectHistory(4, 1)
}

func TestAPoolThatCannotGrowTerminatesFirst(t *testing.T) {
	for name, constrain := range map[string]func(*world, *karpv1.NodePool){
		"a static pool at its limit": func(_ *world, pool *karpv1.NodePool) {
			pool.Spec.Replicas, pool.Spec.Limits = new(int64(2)), corev1.ResourceList{karpv1.ResourceNodes: resource.MustParse("2")}
		},
		"a full reservation": func(w *world, _ *karpv1.NodePool) {
			small := smallCatalog()[0]
			small.Offerings = []joinerv1.Offering{{
				Zone: small.Offerings[0].Zone, CapacityType: karpv1.CapacityTypeReserved, Price: 0.001,
				Reservation: &joinerv1.Reservation{ID: "r", Available: 2},
			}}
			w.useCatalog([]joinerv1.InstanceType{small})
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			pool := unconsolidatedPool("general")
			pool.Spec.Template.Spec.Requirements = []karpv1.Requirement{ofType("small")}
			constrain(w, pool)
			w.create(pool, deployment("web", 2, "1300m", "256Mi"))
			w.bakeBriefly(pool.Name)
			w.startEager("--feature-gates=TerminateFirstDrift=true")
			w.awaitPods(2)
			w.awaitClaims(2)

			// The first node makes room for the canary, and the second drifts once that has passed.
			w.editCloud(func(spec *joinerv1.SimNodeClassSpec) { spec.Image = "v2" })
			for updated := 1; updated <= 2; updated++ {
				w.until("one more instance has the new image", func() bool {
					instances := w.instances()
					if len(instances) > 2 || !slices.ContainsFunc(instances, func(i joinerv1.SimInstance) bool { return i.Status.Joined }) {
						t.Fatalf("there are %d instances, and at most 2 are allowed, of which one must be up", len(instances))
					}
					return len(slices.DeleteFunc(instances, func(i joinerv1.SimInstance) bool { return i.Spec.Image != "v2" })) >= updated
				})
			}
			w.awaitEvent("TerminatingFirst", "room for a replacement")
			w.awaitPods(2)
			w.expectHistory(4, 2)
		})
	}
}
