package device

import (
	"maps"
	"slices"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/utils/ptr"

	"github.com/joiner-autoscaler/joiner/internal/planner"
)

// choice is how many of a driver's free devices a pod takes, and among how many its requests choose.
type choice struct {
	takes int
	// fewest and most are those of its narrowest and widest requests.
	fewest, most int
}

// choicesOf counts the free devices that each request, or each alternative, would accept.
func (a *Allocator) choicesOf(claims []*resourcev1.ResourceClaim, inv *Inventory, takes map[string]int) map[string]choice {
	choices := map[string]choice{}
	for _, request := range singleRequests(claims) {
		probe := &resourcev1.ResourceClaim{}
		probe.Spec.Devices.Requests = []resourcev1.DeviceRequest{{Name: "probe", Exactly: &request}}
		accepted, state := map[string]int{}, inv.state()
		for range maxPods {
			results, _ := a.allocate([]*resourcev1.ResourceClaim{probe}, inv.Slices, state)
			if len(results) == 0 {
				break
			}
			result := &results[0].Devices.Results[0]
			record(&state, result)
			accepted[result.Driver]++
		}
		for driver, count := range accepted {
			known, seen := choices[driver]
			if !seen {
				known = choice{takes[driver], count, count}
			}
			choices[driver] = choice{known.takes, min(known.fewest, count), max(known.most, count)}
		}
	}
	maps.DeleteFunc(choices, func(_ string, c choice) bool { return c.takes == 0 })
	return choices
}

// singleRequests returns a request for one device like each that the claims may take.
func singleRequests(claims []*resourcev1.ResourceClaim) (singles []resourcev1.ExactDeviceRequest) {
	for _, claim := range claims {
		for _, request := range alternativesOf(claim) {
			if !ptr.Deref(request.AdminAccess, false) {
				request.AllocationMode, request.Count = resourcev1.DeviceAllocationModeExactCount, 1
				singles = append(singles, request)
			}
		}
	}
	return singles
}

// allowingForOrder raises the shares of the pods that might take the few devices which suit others. Pods are scheduled in no
// known order, so each device that such a pod takes counts as one of those few.
func (k Kind) allowingForOrder() Kind {
	// narrowest has, by driver, each distinct count of devices that some pod must choose among.
	narrowest := map[string][]int{}
	for _, fit := range k.Fits {
		for driver, c := range fit.choices {
			if !slices.Contains(narrowest[driver], c.fewest) {
				narrowest[driver] = append(narrowest[driver], c.fewest)
			}
		}
	}
	fits := slices.Clone(k.Fits)
	for i, fit := range k.Fits {
		fits[i].Shares = maps.Clone(fit.Shares)
		for driver, own := range fit.choices {
			all := int64(k.Free[driver]) * planner.DeviceUnit
			fewest := own.fewest
			for _, other := range narrowest[driver] {
				// Sets that are together larger than the whole must overlap.
				if own.most+other > k.Free[driver] {
					fewest = min(fewest, other)
				}
			}
			fits[i].Shares[driver] = max(fits[i].Shares[driver], min(all, int64(own.takes)*all/int64(fewest)))
		}
	}
	k.Fits = fits
	return k
}
