package nodeclaim

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/kube"
	"github.com/joiner-autoscaler/joiner/internal/snapshot"
)

func TestReplicasAndCanariesAvoidImpairedZones(t *testing.T) {
	old := &karpv1.NodeClaim{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{corev1.LabelTopologyZone: "a"}}}
	for name, tc := range map[string]struct {
		allowed []string
		short   bool
		usesA   bool
	}{
		"another zone will do":         {allowed: []string{"a", "b"}},
		"the pool allows no other":     {allowed: []string{"a"}, usesA: true},
		"the other is out of capacity": {allowed: []string{"a", "b"}, short: true, usesA: true},
	} {
		pool := newPool("general", requirement(corev1.LabelTopologyZone, "In", tc.allowed...))
		offered := snapshot.PoolOfferings{ImpairedZones: kube.ImpairedZones{"a": "shifted"}, Types: []joinerv1.InstanceType{{
			Name:      "small",
			Offerings: []joinerv1.Offering{{Zone: "a", CapacityType: "on-demand"}, {Zone: "b", CapacityType: "on-demand", Unavailable: tc.short}},
		}}}
		for kind, claim := range map[string]*karpv1.NodeClaim{"replica": New(pool, offered), "canary": NewCanary(pool, nil, offered, old)} {
			inA := append(slices.Clip(claim.Spec.Requirements), requirement(corev1.LabelTopologyZone, "In", "a"))
			if !AnyOffering(offered.Types, claim.Spec.Requirements, true) || AnyOffering(offered.Types, inA, true) != tc.usesA {
				t.Errorf("%s: the %s has the requirements %v", name, kind, claim.Spec.Requirements)
			}
		}
	}
}
