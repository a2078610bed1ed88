package catalog_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/joiner-autoscaler/joiner/internal/provider/aws/catalog"
)

func TestMarketPrices(t *testing.T) {
	hardware, err := catalog.BuiltInHardware()
	if err != nil {
		t.Fatal(err)
	}
	newer := hardware["m7g.large"]
	newer.Name = "m99g.large"
	const estimate = 0.3254
	open := func(hourly float64) catalog.Price { return catalog.Price{Hourly: hourly} }
	withdrawn := func(hourly float64) catalog.Price { return catalog.Price{Hourly: hourly, Withdrawn: true} }
	tests := map[string]struct {
		market catalog.Market
		// want holds on-demand and spot for m5.large, then for the newer type.
		want []catalog.Price
	}{
		"before any live price": {
			catalog.Market{Region: "us-east-1"},
			[]catalog.Price{open(0.096), open(0.03168), open(estimate), open(estimate)},
		},
		"a region with no built-in prices borrows some": {
			catalog.Market{Region: "xx-new-1"},
			[]catalog.Price{open(0.096), open(0.03168), open(estimate), open(estimate)},
		},
		"in China, borrowed prices are in yuan like the live ones": {
			catalog.Market{Region: "cn-north-1", Spot: map[string]map[string]float64{"m5.large": {"z": 0.2}}},
			[]catalog.Price{open(0.96), open(0.2), open(10 * estimate), withdrawn(10 * estimate)},
		},
		"live prices win, and a type without one is not launched": {
			catalog.Market{
				Region: "us-east-1", OnDemand: map[string]float64{"m5.large": 0.1}, Spot: map[string]map[string]float64{"m5.large": {"z": 0.05}},
			},
			[]catalog.Price{open(0.1), open(0.05), withdrawn(estimate), withdrawn(estimate)},
		},
	}
	for name, tc := range tests {
		t.Run(name, func(t *testing.T) {
			tc.market.Types = []catalog.Hardware{hardware["m5.large"], newer}
			tc.market.Zones = map[string][]string{"m5.large": {"z"}, newer.Name: {"z"}}
			listings, err := tc.market.Listings()
			if err != nil {
				t.Fatal(err)
			}
			got := []catalog.Price{listings[0].OnDemand, listings[0].Spot["z"], listings[1].OnDemand, listings[1].Spot["z"]}
			if diff := cmp.Diff(tc.want, got, cmpopts.EquateApprox(1e-9, 0)); diff != "" {
				t.Error(diff)
			}
		})
	}
}
