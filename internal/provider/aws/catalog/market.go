package catalog

import (
	"cmp"
	"math"
	"slices"
	"strings"
)

// yuanPerDollar is the median ratio of Beijing's list prices to DefaultRegion's, which is more than the exchange rate.
const yuanPerDollar = 10

// Currency returns that of a region's prices.
func Currency(region string) string {
	if strings.HasPrefix(region, "cn-") {
		return "CNY"
	}
	return "USD"
}

// localPrice turns a built-in price into one that can be compared with a region's live ones.
func localPrice(region string, dollars float64) float64 {
	if Currency(region) == "CNY" {
		return dollars * yuanPerDollar
	}
	return dollars
}

// Market is what an account has said of its region so far.
type Market struct {
	Region string
	Types  []Hardware
	// Zones lists the zones that offer each type.
	Zones map[string][]string
	// OnDemand holds prices by type, and Spot by type and zone. Each is empty until it has been fetched.
	OnDemand map[string]float64
	Spot     map[string]map[string]float64
}

// Listings prices the market's types. Built-in prices are used until live ones
// arrive, and estimates for the types that are newer than the built-in data.
func (m *Market) Listings() ([]Listing, error) {
	regional := slices.Contains(Regions(), m.Region)
	source := DefaultRegion
	if regional {
		source = m.Region
	}
	builtIn, _, err := Listings(source)
	if err != nil {
		return nil, err
	}
	known := make(map[string]*Listing, len(builtIn))
	for i := range builtIn {
		known[builtIn[i].Name] = &builtIn[i]
	}
	estimate := estimator(builtIn)
	listings := make([]Listing, len(m.Types))
	for i, hardware := range m.Types {
		var oldOnDemand, oldSpot float64
		if old := known[hardware.Name]; old != nil {
			oldOnDemand, oldSpot = old.OnDemand.Hourly, old.regionalSpot().Hourly
		} else {
			oldOnDemand = estimate(&hardware)
		}
		oldOnDemand, oldSpot = localPrice(m.Region, oldOnDemand), localPrice(m.Region, oldSpot)
		live := m.OnDemand[hardware.Name]
		onDemand := Price{
			Hourly:    cmp.Or(live, oldOnDemand),
			Withdrawn: live == 0 && len(m.OnDemand) > 0 && (!regional || known[hardware.Name] == nil),
		}
		spot := map[string]Price{}
		for _, zone := range m.Zones[hardware.Name] {
			live := m.Spot[hardware.Name][zone]
			spot[zone] = Price{Hourly: cmp.Or(live, oldSpot, onDemand.Hourly), Withdrawn: live == 0 && len(m.Spot) > 0}
		}
		listings[i] = Listing{Hardware: hardware, OnDemand: onDemand, Spot: spot}
	}
	return listings, nil
}

// regionalSpot returns the one spot price that a built-in listing has in all its zones.
func (l *Listing) regionalSpot() Price {
	for _, price := range l.Spot {
		return price
	}
	return l.OnDemand
}

// estimator prices unknown types high on purpose, so that one is chosen only when no other fits: at the
// highest rate that any priced type charges for its size, with a margin, since new families often cost more.
func estimator(priced []Listing) func(*Hardware) float64 {
	const perVCPU, perGiB, perLocalGB, perDevice, margin = 0.04, 0.005, 0.0003, 15, 1.5
	size := func(h *Hardware) float64 {
		return perVCPU*float64(h.VCPUs) + perGiB*float64(h.MemoryMiB)/1024 + perLocalGB*float64(h.LocalDiskGB)
	}
	var rate float64
	for i := range priced {
		if other := &priced[i]; len(other.GPUs)+len(other.Accelerators) == 0 {
			rate = max(rate, other.OnDemand.Hourly/size(&other.Hardware))
		}
	}
	return func(h *Hardware) float64 {
		var devices int64
		for _, device := range slices.Concat(h.GPUs, h.Accelerators) {
			devices += max(1, device.Count)
		}
		return math.Round((margin*rate*size(h)+perDevice*float64(devices))*1e4) / 1e4
	}
}
