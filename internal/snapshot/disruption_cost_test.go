package snapshot

import (
	"math"
	"testing"
	"time"

	"github.com/joiner-autoscaler/joiner/internal/planner"
)

// Either of two nodes could take the other's pod, and the first goes if nothing tells them apart.
func TestDisruptionCostWeighsTheChoiceOfNodesAndThePayback(t *testing.T) {
	moveFor := func(first, second string) (string, float64) {
		t.Helper()
		pod := func(name, node, cost string) object {
			return runningPod(name, node, "").ownedBy("ReplicaSet", name).withMeta("annotations: {karpenter.sh/disruption-cost: '" + cost + "'}")
		}
		snap := build(t, Options{Disrupt: true, EvictionCost: 5 * time.Minute},
			general(), node("n1"), claim("n1"), node("n2"), claim("n2"), pod("a", "n1", first), pod("b", "n2", second))
		moves := planner.Solve(&snap.Snapshot).Moves
		if len(moves) != 1 || len(moves[0].Remove) != 1 {
			t.Fatalf("the moves are %+v", moves)
		}
		return snap.Nodes[moves[0].Remove[0]].Name, moves[0].Cost
	}
	const half, fivefold = "-67108864", "536870912"
	_, usual := moveFor("0", "0")
	for _, tc := range []struct {
		first, second, node string
		weight              float64
	}{{"0", fivefold, "n1", 1}, {fivefold, "0", "n2", 1}, {"0", half, "n2", 0.5}, {fivefold, "2147483647", "n1", 5}} {
		if node, cost := moveFor(tc.first, tc.second); node != tc.node || !(math.Abs(cost/usual-tc.weight) < 1e-9) {
			t.Errorf("%+v: %s goes, at a cost of %v where the usual is %v", tc, node, cost, usual)
		}
	}
}
