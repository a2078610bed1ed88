package planner

import "testing"

func TestImpairedZonesComeLast(t *testing.T) {
	// Zone a is impaired, and would otherwise be chosen for its price.
	impaired := func(given func(c *cluster)) func(c *cluster) {
		return func(c *cluster) {
			c.ImpairedZones = []string{"a"}
			for _, t := range c.general().Types {
				t.Offerings[0].Price /= 2
			}
			given(c)
		}
	}
	runProvisionCases(t, map[string]provisionCase{
		"not even as a fallback": {given: impaired(func(c *cluster) { c.pods("web", 1, 1) }), want: []string{"s@b: 1 web"}},
		"a pod that can run only there gets its node": {
			given: impaired(func(c *cluster) { c.pods("db", 1, 2).Volumes = needing(in(zoneKey, "a")); c.pods("web", 1, 2) }),
			want:  []string{"s@a: 1 db", "s@b: 1 web"},
		},
		"a pool of lower weight comes first": {
			given: impaired(func(c *cluster) {
				c.general().Weight, c.general().Requirements = 10, Term{in(zoneKey, "a")}
				c.addPool("other")
				c.pods("web", 1, 1)
			}),
			want: []string{"other/s@b: 1 web"},
		},
		"and so does on-demand": {
			given: impaired(func(c *cluster) {
				small := &c.general().Types[0]
				small.Offerings = append(small.Offerings, Offering{Zone: "a", CapacityType: spot, Price: 0.01})
				c.pods("web", 1, 1)
			}),
			want: []string{"s@b: 1 web"},
		},
		"a preference buys nothing there": {
			given: impaired(func(c *cluster) {
				c.pods("web", 1, 1).Preferences = []Preference{{Selector: needing(in(zoneKey, "a"))}}
			}),
			want: []string{"s@b: 1 web"},
		},
		"nor does the spread of replicas": {
			given: impaired(func(c *cluster) { c.general().MaxPremium = 1; c.pods("web", 2, 2).Replica = true }),
			want:  []string{"s@b: 1 web", "s@b: 1 web"},
		},
		"nor a minimum": {given: impaired(func(c *cluster) { c.general().Minimum = Resources{{ResourceNodes, 1}} }), want: []string{"s@b: "}},
		"nor pods that must share a node": {
			given: impaired(func(c *cluster) { c.pods("web", 2, 1).Topology.Affinity = []PodTerm{app("web", hostKey)} }),
			want:  []string{"s@b: 2 web"},
		},
		"a required spread leaves it out while it has no node": {
			given: impaired(func(c *cluster) { c.pods("web", 2, 1).Topology.Spread = overZones() }),
			want:  []string{"s@b: 2 web"},
		},
		"and needs it once kube-scheduler counts it": {
			given: impaired(func(c *cluster) {
				c.pods("web", 3, 1).Topology.Spread = overZones()
				c.node("n1", "s", "a", Keep).Closed = true
			}),
			want: []string{"s@a: 1 web", "s@b: 2 web"},
		},
	})
}

func TestOnlyDriftReplacesANodeInAnImpairedZone(t *testing.T) {
	for mode, moves := range map[DisruptionMode]int{IfCheaper: 0, Replace: 1} {
		c := newCluster()
		c.ImpairedZones = []string{"a"}
		c.pods("db", 0, 1).Volumes = needing(in(zoneKey, "a"))
		c.node("n1", "l", "a", mode, "db")
		plan := Solve(&c.Snapshot)
		if len(plan.Moves) != moves || moves == 0 && plan.Kept[0].Cause != KeptForImpairedZone {
			t.Errorf("mode %v: the moves are %+v, and the kept nodes %+v", mode, plan.Moves, plan.Kept)
		}
	}
}
