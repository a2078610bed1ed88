package report

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/joiner-autoscaler/joiner/internal/planner"
)

func TestANodesPriceIsDivided(t *testing.T) {
	size := func(cores, gib, gpus int64) planner.Resources {
		return planner.Resources{
			{Name: "cpu", Value: 1000 * cores}, {Name: "memory", Value: gib << 30}, {Name: "nvidia.com/gpu", Value: gpus},
		}
	}
	sliced := func(r planner.Resources, slices int64) planner.Resources {
		return r.With("nvidia.com/mig-1g.5gb", slices)
	}
	neuron := func(r planner.Resources, chips, cores int64) planner.Resources {
		return r.With("aws.amazon.com/neuron", chips).With("aws.amazon.com/neuroncore", cores)
	}
	type parts struct{ Shop, Daemons, Idle float64 }
	tests := map[string]struct {
		node, pod, daemon planner.Resources
		want              parts
	}{
		"an empty node is idle":           {node: size(4, 36, 0), want: parts{Idle: 100}},
		"a core costs as much as 9 GiB":   {node: size(4, 36, 0), pod: size(2, 0, 0), daemon: size(0, 9, 0), want: parts{25, 12.5, 62.5}},
		"an idle GPU is most of the bill": {node: size(4, 36, 2), pod: size(4, 36, 1), want: parts{Shop: 62.5, Idle: 37.5}},
		"overbooking costs no extra": {
			node: size(4, 36, 0), pod: size(6, 54, 0), daemon: size(2, 18, 0), want: parts{Shop: 75, Daemons: 25},
		},
		"a node of no size is idle": {pod: size(1, 1, 0), want: parts{Idle: 100}},
		"slices of a GPU are accelerators": {
			node: sliced(size(4, 36, 0), 4), pod: sliced(nil, 2), want: parts{Shop: 37.5, Idle: 62.5},
		},
		"a pod that takes every core of a chip pays for the chip": {
			node: neuron(size(4, 36, 0), 1, 2), pod: neuron(nil, 0, 2), want: parts{Shop: 75, Idle: 25},
		},
	}
	for name, tc := range tests {
		t.Run(name, func(t *testing.T) {
			f := fleet{namespaces: map[string]float64{}}
			f.add(packedNode{price: 100}, tc.node, nil, []planner.PodCount{{Class: 0, Count: 1}, {Class: 1, Count: 1}},
				[]planner.Class{{Workload: planner.Workload{Namespace: "shop"}, Requests: tc.pod}, {NodeBound: true, Requests: tc.daemon}})
			if diff := cmp.Diff(tc.want, parts{f.namespaces["shop"], f.daemons, f.idle}, cmpopts.EquateApprox(0, 1e-9)); diff != "" {
				t.Error(diff)
			}
		})
	}
}
