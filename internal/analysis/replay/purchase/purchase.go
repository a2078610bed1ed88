// Package purchase finds the hourly commitment that would have made some past usage cheapest.
package purchase

import (
	"cmp"
	"slices"
)

// Period is a time over which commitments are settled together.
type Period struct {
	Hours float64
	// Usage is what a new commitment could have paid for.
	Usage []Usage
}

// Usage is some instances, in mean dollars an hour.
type Usage struct {
	// OnDemand is their on-demand list price, and Paid what they cost. For spot, that is less.
	OnDemand, Paid float64
}

// Advice is a commitment to add. Its HourlySpend is zero if none would have saved anything.
type Advice struct {
	Discount, HourlySpend float64
	// Saving is in dollars over all the periods.
	Saving float64
	// Utilization is the share of the commitment that would have been used.
	Utilization float64
	// SpotReplaced is the dollars of cheaper usage that would have had to move to it.
	SpotReplaced float64
}

// Best returns the smallest of the commitments that save most at a discount, which is from 0 to below 1.
// In each period a commitment replaces the usage that cost most for its on-demand price, so spot comes last.
func Best(periods []Period, discount float64) Advice {
	// The saving is concave in the capacity. Each further dollar of capacity replaces gain dollars, which falls at each drop.
	type drop struct{ capacity, gain float64 }
	var (
		drops       []drop
		hours, gain float64
	)
	for _, p := range periods {
		hours += p.Hours
		capacity, usage := 0.0, highestRateFirst(p.Usage)
		for i, u := range usage {
			if i == 0 {
				gain += u.rate() * p.Hours
			}
			next := 0.0
			if i+1 < len(usage) {
				next = usage[i+1].rate()
			}
			capacity += u.OnDemand
			drops = append(drops, drop{capacity, (u.rate() - next) * p.Hours})
		}
	}
	slices.SortStableFunc(drops, func(a, b drop) int { return cmp.Compare(a.capacity, b.capacity) })

	const roundingError = 1e-9
	advice, capacity, cost := Advice{Discount: discount}, 0.0, (1-discount)*hours
	for _, d := range drops {
		if gain-cost <= roundingError*hours {
			break
		}
		advice.Saving += (gain - cost) * (d.capacity - capacity)
		capacity, gain = d.capacity, gain-d.gain
	}
	if capacity > 0 {
		used, spot := fill(periods, capacity)
		advice.HourlySpend, advice.Utilization, advice.SpotReplaced = capacity*(1-discount), used/(capacity*hours), spot
	}
	return advice
}

// rate returns what a dollar of capacity replaces. Spot that costs more than on-demand needs no commitment to be replaced.
func (u Usage) rate() float64 { return min(u.Paid/u.OnDemand, 1) }

func highestRateFirst(usage []Usage) []Usage {
	usage = slices.DeleteFunc(slices.Clone(usage), func(u Usage) bool { return u.OnDemand <= 0 })
	slices.SortStableFunc(usage, func(a, b Usage) int { return cmp.Compare(b.rate(), a.rate()) })
	return usage
}

// fill returns the on-demand price of all that a capacity pays for, and what was paid for the spot in that.
func fill(periods []Period, capacity float64) (used, spot float64) {
	for _, p := range periods {
		left := capacity
		for _, u := range highestRateFirst(p.Usage) {
			taken := min(left, u.OnDemand)
			left, used = left-taken, used+taken*p.Hours
			if u.rate() < 1 {
				spot += taken * u.rate() * p.Hours
			}
		}
	}
	return used, spot
}
