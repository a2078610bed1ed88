package report

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"

	"github.com/joiner-autoscaler/joiner/internal/device"
	"github.com/joiner-autoscaler/joiner/internal/offerings"
	"github.com/joiner-autoscaler/joiner/internal/planner"
)

// A node has one price, which these weights divide among its resources.
const (
	gibPerCore       = 9
	acceleratorsPart = 0.75
)

// rate is the share of a node's price that one unit of a resource costs.
type rate struct {
	name  corev1.ResourceName
	share float64
}

type rates []rate

// ratesOf prices a node's resources. One that is overbooked is shared out among what is requested.
func ratesOf(allocatable, requests planner.Resources) rates {
	cpu, memory := gibPerCore*float64(allocatable.Get(corev1.ResourceCPU))/1000, float64(allocatable.Get(corev1.ResourceMemory))/(1<<30)
	whole := cmp.Or(cpu+memory, 1)
	parts := rates{{corev1.ResourceCPU, cpu / whole}, {corev1.ResourceMemory, memory / whole}}
	if accelerator := acceleratorOf(allocatable, requests); accelerator != "" {
		parts[0].share *= 1 - acceleratorsPart
		parts[1].share *= 1 - acceleratorsPart
		parts = append(parts, rate{accelerator, acceleratorsPart})
	}
	for i, part := range parts {
		parts[i].share /= float64(max(allocatable.Get(part.name), requests.Get(part.name), 1))
	}
	return parts
}

// acceleratorOf returns the resource that stands for a node's accelerators, or is empty. Of several, it is the one that is most used.
func acceleratorOf(allocatable, requests planner.Resources) (name corev1.ResourceName) {
	most := -1.0
	for _, amount := range allocatable {
		if used := float64(requests.Get(amount.Name)) / float64(amount.Value); isAccelerator(amount) && used > most {
			name, most = amount.Name, used
		}
	}
	return name
}

func isAccelerator(amount planner.Amount) bool {
	if driver, isDevice := planner.DriverOf(amount.Name); isDevice {
		return amount.Value > 0 && device.IsGPUDriver(driver)
	}
	return amount.Value > 0 && offerings.IsAccelerator(amount.Name)
}

func (r rates) of(requests planner.Resources) (share float64) {
	for _, rate := range r {
		share += rate.share * float64(requests.Get(rate.name))
	}
	return share
}
