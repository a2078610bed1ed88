package catalog

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	awsv1 "github.com/joiner-autoscaler/joiner/api/aws/v1"
	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	"github.com/joiner-autoscaler/joiner/internal/offerings"
)

// Builder turns listings into the instance types of NodeClasses. Its results share whatever is equal
// between them, so callers change none but the offerings of reservations. It is not safe for concurrent use.
type Builder struct {
	listings []Listing
	podENIs  map[string]int64

	// unsized holds a type with no resources for each listing, and lists holds the results of Build.
	unsized, lists map[string][]joinerv1.InstanceType
	resources      map[shape][]corev1.ResourceList
}

// shape is enough of a ResourceList to tell it from nearly all others.
type shape struct{ milliCPU, memory, disk, pods int64 }

// NewBuilder returns a Builder. podENIs holds each type's limit of branch interfaces.
func NewBuilder(listings []Listing, podENIs map[string]int64) *Builder {
	return &Builder{
		listings: listings, podENIs: podENIs,
		unsized: map[string][]joinerv1.InstanceType{}, lists: map[string][]joinerv1.InstanceType{},
		resources: map[shape][]corev1.ResourceList{},
	}
}

// Build returns the types that a NodeClass can launch, in the order of the listings.
func (b *Builder) Build(class *awsv1.EC2NodeClass, options Options) ([]joinerv1.InstanceType, error) {
	sizer, err := newSizer(&class.Spec, &options)
	if err != nil {
		return nil, fmt.Errorf("EC2NodeClass %s: %w", class.Name, err)
	}
	sizer.podENIs = b.podENIs
	sites, reservations := options.sites(class), class.Status.CapacityReservations
	placeKey := keyOf(sizer.family, options.Region, options.commonLabels(), fmt.Sprint(sites))
	key := placeKey + typesKey(class, options)
	if types, built := b.lists[key]; built && len(reservations) == 0 {
		return types, nil
	}
	if b.unsized[placeKey] == nil {
		b.unsized[placeKey] = b.unsizedTypes(sizer.family, sites, &options)
	}
	types := make([]joinerv1.InstanceType, 0, len(b.listings))
	for i, it := range b.unsized[placeKey] {
		listing := &b.listings[i]
		if _, ok := ImageFor(class.Status.AMIs, it.Labels); !ok && len(class.Status.AMIs) > 0 || !listing.suits(&class.Spec, options.Placement) {
			continue
		}
		if slices.ContainsFunc(reservations, func(r awsv1.CapacityReservation) bool { return r.InstanceType == it.Name }) {
			it.Offerings = listing.offerings(sites, listing.licence(sizer.family, options.Region), reservations, options.Room)
		}
		if len(it.Offerings) > 0 {
			it.Capacity = b.share(sizer.capacity(&listing.Hardware))
			it.Allocatable = b.share(sizer.allocatable(&listing.Hardware, it.Capacity))
			types = append(types, it)
		}
	}
	types = slices.Clip(types)
	if len(reservations) == 0 {
		b.lists[key] = types
	}
	return types, nil
}

func (b *Builder) unsizedTypes(family awsv1.AMIFamily, sites []site, options *Options) []joinerv1.InstanceType {
	types := make([]joinerv1.InstanceType, len(b.listings))
	for i := range b.listings {
		listing := &b.listings[i]
		types[i] = joinerv1.InstanceType{
			Name: listing.Name, Labels: listing.Labels(options.Region, family), Devices: listing.devices(family),
			Offerings:   slices.Clip(listing.offerings(sites, listing.licence(family, options.Region), nil, nil)),
			Metal:       listing.Hypervisor == "",
			Accelerated: len(listing.GPUs)+len(listing.Accelerators) > 0 || offerings.EC2Traits(splitName(listing.Name)).Accelerated,
		}
		maps.Copy(types[i].Labels, options.commonLabels())
	}
	return types
}

// share returns an earlier list that equals this one, if there is one.
func (b *Builder) share(list corev1.ResourceList) corev1.ResourceList {
	key := shape{list.Cpu().MilliValue(), list.Memory().Value(), list.StorageEphemeral().Value(), list.Pods().Value()}
	for _, earlier := range b.resources[key] {
		if maps.Equal(earlier, list) {
			return earlier
		}
	}
	b.resources[key] = append(b.resources[key], list)
	return list
}

// typesKey leaves out only the fields that are known not to shape instance types, so a new field counts by default.
func typesKey(class *awsv1.EC2NodeClass, options Options) string {
	spec := class.Spec
	spec.AMIFamily, spec.AMISelectorTerms = spec.Family(), nil
	spec.SubnetSelectorTerms, spec.SecurityGroupSelectorTerms, spec.CapacityReservationSelectorTerms = nil, nil, nil
	spec.Role, spec.InstanceProfile, spec.UserData, spec.Tags, spec.MetadataOptions = "", "", "", nil, nil
	var served [][]corev1.NodeSelectorRequirement
	for _, image := range class.Status.AMIs {
		served = append(served, image.Requirements)
	}
	options.Room = nil
	return keyOf(spec, served, options)
}

func keyOf(parts ...any) string {
	text, _ := json.Marshal(parts) // plain data cannot fail to encode
	return string(text)
}
