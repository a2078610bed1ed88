package catalog

import (
	"slices"
	"testing"
)

func TestAnEstimateIsNeverBelowTheRealPrice(t *testing.T) {
	for _, region := range Regions() {
		listings, _, err := Listings(region)
		if err != nil {
			t.Fatal(err)
		}
		// Each family in turn is taken to be the new one.
		estimators := map[string]func(*Hardware) float64{}
		for _, listing := range listings {
			family, _ := splitName(listing.Name)
			if estimators[family] == nil {
				estimators[family] = estimator(slices.DeleteFunc(slices.Clone(listings), func(other Listing) bool {
					otherFamily, _ := splitName(other.Name)
					return otherFamily == family
				}))
			}
			if estimate := estimators[family](&listing.Hardware); estimate < listing.OnDemand.Hourly {
				t.Errorf("%s in %s is estimated at %v, and costs %v", listing.Name, region, estimate, listing.OnDemand.Hourly)
			}
		}
	}
}
