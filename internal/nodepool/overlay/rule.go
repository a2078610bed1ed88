package overlay

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	karpv1alpha1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1alpha1"
	"github.com/joiner-autoscaler/joiner/internal/kube"
	"github.com/joiner-autoscaler/joiner/internal/nodepool"
	"github.com/joiner-autoscaler/joiner/internal/planner"
)

var (
	priceSyntax      = regexp.MustCompile(`^(\d+\.?\d*|\.\d+)$`)
	adjustmentSyntax = regexp.MustCompile(`^[+-](\d+\.?\d*|\.\d+)%?$`)
)

// rule is a valid overlay.
type rule struct {
	name         string
	weight       int32
	requirements planner.Term
	// reprice is nil if the overlay leaves prices alone.
	reprice  func(float64) float64
	capacity corev1.ResourceList
}

func parse(overlay *karpv1alpha1.NodeOverlay) (*rule, error) {
	if err := kube.Unreadable(overlay); err != nil {
		return nil, err
	}
	spec := overlay.Spec
	parsed := &rule{name: overlay.Name, weight: ptr.Deref(spec.Weight, 0), capacity: spec.Capacity}
	var err error
	if parsed.requirements, err = nodepool.OfferingRequirements(spec.Requirements); err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(spec.Capacity)) {
		if isProvided(name) {
			return nil, fmt.Errorf("spec.capacity: %s comes from the provider and cannot be overlaid", name)
		}
		if quantity := spec.Capacity[name]; quantity.Sign() < 0 {
			return nil, fmt.Errorf("spec.capacity: %s is negative", name)
		}
	}
	parsed.reprice, err = parsePrice(spec.Price, spec.PriceAdjustment)
	return parsed, err
}

func isProvided(name corev1.ResourceName) bool {
	switch name {
	case corev1.ResourceCPU, corev1.ResourceMemory, corev1.ResourceEphemeralStorage, corev1.ResourcePods,
		"vpc.amazonaws.com/pod-eni", "vpc.amazonaws.com/efa", "aws.amazon.com/neuron", "aws.amazon.com/neuroncore", "habana.ai/gaudi":
		return true
	default:
		return false
	}
}

func parsePrice(price, adjustment string) (func(float64) float64, error) {
	number, isPercent := strings.CutSuffix(price+adjustment, "%")
	amount, err := strconv.ParseFloat(number, 64)
	switch {
	case price == "" && adjustment == "":
		return nil, nil
	case price != "" && adjustment != "":
		return nil, errors.New("spec.price and spec.priceAdjustment cannot both be set")
	case price != "" && (err != nil || !priceSyntax.MatchString(price)):
		return nil, fmt.Errorf("spec.price: %q is not an amount such as 0.25", price)
	case price != "":
		return func(float64) float64 { return amount }, nil
	case err != nil || !adjustmentSyntax.MatchString(adjustment):
		return nil, fmt.Errorf("spec.priceAdjustment: %q is not a signed amount or percentage such as +0.1 or -20%%", adjustment)
	case isPercent:
		return func(old float64) float64 { return max(old*(1+amount/100), 0) }, nil
	default:
		return func(old float64) float64 { return max(old+amount, 0) }, nil
	}
}
