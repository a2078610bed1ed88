package repair

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/provider"
)

func TestTriage(t *testing.T) {
	now := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	policies := []provider.RepairPolicy{{Condition: corev1.NodeReady, Status: corev1.ConditionFalse, Tolerance: 30 * time.Minute}}
	pauses := []*joinerv1.DisruptionPause{{Spec: joinerv1.DisruptionPauseSpec{NodePools: []string{"paused"}}}}
	// Each letter is a node: healthy, newly unhealthy, or overdue.
	tests := map[string]struct {
		pools             map[string]string
		repaired, blocked int
	}{
		"within its tolerance":           {pools: map[string]string{"a": "hhs"}},
		"one of three":                   {pools: map[string]string{"a": "hho"}, repaired: 1},
		"a pool of one":                  {pools: map[string]string{"a": "o"}, repaired: 1},
		"newly unhealthy nodes count":    {pools: map[string]string{"a": "hso"}, blocked: 1},
		"a paused pool waits":            {pools: map[string]string{"a": "hho", "paused": "hho"}, repaired: 1, blocked: 1},
		"two of six":                     {pools: map[string]string{"a": "hhhhoo"}, repaired: 2},
		"pools stand alone":              {pools: map[string]string{"a": "hoo", "b": "hho"}, repaired: 1, blocked: 2},
		"with no pool, all nodes count":  {pools: map[string]string{"a": "hss", "": "o"}, blocked: 1},
		"with no pool, in a sound whole": {pools: map[string]string{"a": "hhhh", "": "oo"}, repaired: 2},
	}
	for name, tc := range tests {
		var nodes []*corev1.Node
		var claims []*karpv1.NodeClaim
		for pool, states := range tc.pools {
			for _, state := range states {
				meta, id := metav1.ObjectMeta{Labels: map[string]string{karpv1.LabelNodePool: pool}}, fmt.Sprint(len(nodes))
				node := &corev1.Node{ObjectMeta: meta, Spec: corev1.NodeSpec{ProviderID: id}}
				if age, sick := map[rune]time.Duration{'s': 29 * time.Minute, 'o': 30 * time.Minute}[state]; sick {
					node.Status.Conditions = []corev1.NodeCondition{
						{Type: corev1.NodeReady, Status: corev1.ConditionFalse, LastTransitionTime: metav1.NewTime(now.Add(-age))},
					}
				}
				nodes, claims = append(nodes, node), append(claims, &karpv1.NodeClaim{
					ObjectMeta: meta, Status: karpv1.NodeClaimStatus{ProviderID: id},
				})
			}
		}
		repaired, blocked := 0, 0
		for _, sick := range Triage(policies, nodes, claims, pauses, now) {
			if sick.Paused == nil && sick.TooMany == "" {
				repaired++
			} else {
				blocked++
			}
		}
		if repaired != tc.repaired || blocked != tc.blocked {
			t.Errorf("%s: %d repaired and %d blocked, want %d and %d", name, repaired, blocked, tc.repaired, tc.blocked)
		}
	}
}

// kindOnly is a fleet that serves one kind of NodeClass.
type kindOnly struct {
	provider.Fleet
	kind string
}

func (k kindOnly) Serves(class karpv1.NodeClassReference) bool { return class.Kind == k.kind }

func TestAPolicyRepairsOnlyItsOwnProvidersNodes(t *testing.T) {
	policies := []provider.RepairPolicy{
		{Condition: "KernelReady", Status: corev1.ConditionFalse, Tolerance: time.Minute, Only: kindOnly{kind: "Ours"}},
	}
	node := &corev1.Node{Spec: corev1.NodeSpec{ProviderID: "1"}}
	node.Status.Conditions = []corev1.NodeCondition{{Type: "KernelReady", Status: corev1.ConditionFalse}}
	for kind, want := range map[string]int{"Ours": 1, "Theirs": 0} {
		claim := &karpv1.NodeClaim{Status: karpv1.NodeClaimStatus{ProviderID: "1"}}
		claim.Spec.NodeClassRef.Kind = kind
		if got := Triage(policies, []*corev1.Node{node}, []*karpv1.NodeClaim{claim}, nil, time.Now()); len(got) != want {
			t.Errorf("a NodeClaim of the kind %s gave %d cases, want %d", kind, len(got), want)
		}
	}
}
