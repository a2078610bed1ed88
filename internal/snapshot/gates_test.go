package snapshot

import "testing"

func TestGates(t *testing.T) {
	var gates Gates
	expect(t, "defaults", gates.String(),
		"CapacityBuffer=true,NodeOverlay=true,NodeRepair=false,ReservedCapacity=true,SpotToSpotConsolidation=false,StaticCapacity=true,"+
			"TerminateFirstDrift=false,TerminateFirstRepair=false")
	if err := gates.Set(" NodeRepair=true, NodeOverlay = false,FromTheFuture=true,StaticCapacity=true,"); err != nil {
		t.Fatal(err)
	}
	for _, bad := range []string{"SpotToSpotConsolidation=true,NodeRepair", "NodeRepair=maybe"} {
		if err := gates.Set(bad); err == nil {
			t.Errorf("Set(%q) succeeded", bad)
		}
	}
	if want := (Gates{NodeRepair: true, NoOverlays: true, unimplemented: ",FromTheFuture=true"}); gates != want {
		t.Errorf("got %+v, want %+v", gates, want)
	}
}

func TestAGateWithNoEffectIsNamed(t *testing.T) {
	tests := map[string]struct {
		legacy bool
		want   []string
	}{
		"NodeRepair=true,TerminateFirstRepair=true,TerminateFirstDrift=true": {},
		"inPlaceDrift=true, NodeRepiar = 1,NodePoolDriftBackoff=false": {want: []string{
			"feature gate inPlaceDrift=true has no effect: Joiner does not implement it",
			"feature gate NodeRepiar=true has no effect: Joiner knows no gate of that name",
			"feature gate NodePoolDriftBackoff=false has no effect: a NodePool whose replacements fail always backs off",
		}},
		"NodeRepair=true,TerminateFirstRepair=true": {legacy: true, want: []string{
			"feature gate TerminateFirstRepair=true has no effect: it needs NodeRepair=true, without --legacy-node-repair",
		}},
		"NodeRepair=false": {legacy: true, want: []string{"--legacy-node-repair has no effect: it needs the feature gate NodeRepair=true"}},
	}
	for list, tc := range tests {
		gates := Gates{LegacyRepair: tc.legacy}
		if err := gates.Set(list); err != nil {
			t.Fatal(err)
		}
		expect(t, list, gates.Warnings(), tc.want)
	}
}
