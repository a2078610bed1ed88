package planner

import (
	"reflect"
	"strings"
	"testing"
)

func TestOneModelServesSeveralStates(t *testing.T) {
	c := newCluster()
	c.general().Minimum = Resources{{Name: ResourceNodes, Value: 5}}
	c.general().Headroom = Resources{{Name: ResourceNodes, Value: 6}}
	c.pods("web", 7, 3).Topology.Spread = []Spread{{PodTerm: app("web", zoneKey), MaxSkew: 1}}
	c.pods("huge", MaxPods+1, 1)
	c.node("n1", "m", "a", Keep, "web")

	m := compile(&c.Snapshot)
	var first, second Plan
	newState(m).provision(&first)
	newState(m).provision(&second)
	if len(first.Launches) == 0 || !reflect.DeepEqual(first, second) {
		t.Errorf("one model gave two plans:\n%+v\n%+v", first, second)
	}
}

func TestEveryCauseHasAText(t *testing.T) {
	for cause := KeptNotEmpty; cause <= KeptForImpairedZone; cause++ {
		if cause.String() == "" {
			t.Errorf("kept cause %d has no text", cause)
		}
	}
	for cause := poolClosed; cause <= plannedPodsConflict; cause++ {
		r := refuse(cause)
		text := r.text("general")
		if strings.Contains(text, "%!") || strings.Contains(text, "pool general") != r.namesPool() {
			t.Errorf("refusal %d reads %q, and namesPool is %v", cause, text, r.namesPool())
		}
	}
}
