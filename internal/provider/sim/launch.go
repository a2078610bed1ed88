package sim

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/kube"
	"github.com/joiner-autoscaler/joiner/internal/offerings"
	"github.com/joiner-autoscaler/joiner/internal/provider"
	"github.com/joiner-autoscaler/joiner/internal/provider/offer"
)

// Create implements provider.Provider.
func (c *Cloud) Create(ctx context.Context, claim *karpv1.NodeClaim) (provider.Instance, error) {
	if !owns(claim) {
		return provider.Instance{}, fmt.Errorf("NodeClaim %s was not made for the simulated cloud: give it a SimNodeClass", claim.Name)
	}
	resolved, err := c.resolve(ctx, c.live, claim.Spec.NodeClassRef)
	if err != nil {
		return provider.Instance{}, err
	}
	if resolved.Throttled {
		return provider.Instance{}, throttled(claim.Spec.NodeClassRef.Name)
	}
	catalog, err := c.options.Catalog.Types(ctx, &claim.Spec.NodeClaimTemplateSpec)
	if err != nil {
		return provider.Instance{}, err
	}
	options := offer.Candidates(claim, catalog)
	if resolved.SpotSeed != 0 {
		offer.OrderByCapacity(resolved.SpotSeed, spotAmong(options), func(o offer.Candidate) offer.Key { return keyOf(o.Type, o.Offering) })
	}
	if slices.ContainsFunc(options, func(o offer.Candidate) bool { return o.Offering.Reservation != nil }) {
		c.reserving.Lock()
		defer c.reserving.Unlock()
	}
	// The errors below promise that nothing was launched, so an earlier launch is looked for first.
	if earlier, err := c.find(ctx, claim); !errors.Is(err, provider.ErrNotFound) || claim.Status.ProviderID != "" {
		return earlier, err
	}
	if !resolved.state.Ready {
		return provider.Instance{}, fmt.Errorf("%w: %s", provider.ErrNodeClassNotReady, resolved.state.Message)
	}
	used, err := c.reservationsUsed(ctx, catalog)
	if err != nil {
		return provider.Instance{}, err
	}
	now := time.Now()
	for _, option := range options {
		if key := keyOf(option.Type, option.Offering); resolved.isShortOf(key) {
			c.shortages.Learn(key, now)
		} else if reservation := option.Offering.Reservation; reservation == nil || used[reservation.ID] < reservation.Available {
			return c.launch(ctx, claim, newInstance(claim, &resolved, option, now), resolved.LosesReplies)
		}
	}
	return provider.Instance{}, fmt.Errorf("%w: none of the %d offerings that suit the NodeClaim is available",
		provider.ErrNoCapacity, len(options))
}

// spotAmong returns the part of the options that is spot. They are sorted by capacity type.
func spotAmong(options []offer.Candidate) []offer.Candidate {
	start := func(capacityType string) int {
		at, _ := slices.BinarySearchFunc(options, capacityType, func(o offer.Candidate, wanted string) int {
			return offerings.CompareCapacityTypes(o.Offering.CapacityType, wanted)
		})
		return at
	}
	return options[start(karpv1.CapacityTypeSpot):start(karpv1.CapacityTypeOnDemand)]
}

func (c *Cloud) launch(
	ctx context.Context, claim *karpv1.NodeClaim, instance *joinerv1.SimInstance, loseReply bool,
) (provider.Instance, error) {
	err := c.live.Create(ctx, instance)
	switch {
	case apierrors.IsAlreadyExists(err):
		return c.find(ctx, claim)
	case err != nil:
		return provider.Instance{}, fmt.Errorf("creating SimInstance %s: %w", instance.Name, err)
	case loseReply:
		return provider.Instance{}, lostReply(instance.Spec.NodeClass)
	}
	return describe(instance), nil
}

func newInstance(claim *karpv1.NodeClaim, class *class, option offer.Candidate, now time.Time) *joinerv1.SimInstance {
	joinAt := now.Add(class.bootTime.draw())
	readyAt := joinAt.Add(class.readyTime.draw())
	spec := joinerv1.SimInstanceSpec{
		ClaimUID:     claim.UID,
		NodeClass:    claim.Spec.NodeClassRef.Name,
		InstanceType: option.Type.Name,
		Zone:         option.Offering.Zone,
		CapacityType: option.Offering.CapacityType,
		Price:        option.Offering.Price,
		Image:        class.Image,
		JoinAt:       metav1.NewMicroTime(joinAt),
		ReadyAt:      metav1.NewMicroTime(readyAt),
		Fault:        class.Fault,
		Labels:       labels.Merge(kube.KubeletLabels(claim.Labels), option.Labels()),
		Taints:       []corev1.Taint{karpv1.UnregisteredTaint()},
		Capacity:     option.Type.Capacity.DeepCopy(),
		Allocatable:  offerings.NodeAllocatable(option.Type),
		DRAOnly:      class.DRAOnly,
	}
	if len(class.LateLabels) > 0 {
		spec.LateLabels, spec.LabelAt = class.LateLabels, metav1.NewMicroTime(readyAt.Add(class.labelTime.draw()))
	}
	if len(option.Type.Devices) > 0 {
		spec.Devices, spec.SlicesAt = option.Type.DeepCopy().Devices, metav1.NewMicroTime(readyAt.Add(class.sliceTime.draw()))
	}
	if reservation := option.Offering.Reservation; reservation != nil {
		spec.Reservation = reservation.ID
	}
	// It has what an overlay promised. Anything else that it lacks comes from its DRA devices.
	for name, wanted := range claim.Spec.Resources.Requests {
		if have := spec.Allocatable[name]; have.Cmp(wanted) < 0 && offer.AddedByOverlay(claim, name) {
			spec.Capacity[name], spec.Allocatable[name] = wanted, wanted
		}
	}
	for name, overhead := range class.Overhead {
		if left, has := spec.Allocatable[name]; has {
			left.Sub(overhead)
			if left.Sign() < 0 {
				left = resource.Quantity{}
			}
			spec.Allocatable[name] = left
		}
	}
	return &joinerv1.SimInstance{
		ObjectMeta: metav1.ObjectMeta{Name: instanceName(claim.UID), Labels: map[string]string{karpv1.LabelCapacityType: spec.CapacityType}},
		Spec:       spec,
	}
}
