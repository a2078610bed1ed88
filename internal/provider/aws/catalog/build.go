package catalog

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	awsv1 "github.com/joiner-autoscaler/joiner/api/aws/v1"
	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/offerings"
	"github.com/joiner-autoscaler/joiner/internal/planner"
)

// reservedDiscount makes a reservation, which is paid for already, nearly free, and still ranks small ones first.
const reservedDiscount = 1e7

// windowsPerVCPU is what AWS charges for Windows Server, in dollars an hour, on demand and on spot.
const windowsPerVCPU = 0.046

// Listing is an instance type as one region offers it. Prices are in dollars an hour.
type Listing struct {
	Hardware
	OnDemand Price
	// Spot has an entry for every zone that offers the type.
	Spot map[string]Price
}

// Price is what an offering costs.
type Price struct {
	Hourly float64
	// Withdrawn says that AWS quotes no price now, so nothing is launched at this one.
	Withdrawn bool
}

// Zone is an availability zone.
type Zone struct{ Name, ID string }

// PlacementGroup is the group that a NodeClass's nodes join.
type PlacementGroup struct {
	ID, Strategy string
	Partitions   int
}

// Options are the facts, beside the NodeClass, that shape its instance types.
type Options struct {
	Region string
	// Zones are used in place of those of the NodeClass's subnets until its status lists any.
	Zones          []Zone
	MemoryOverhead float64
	ReservedENIs   int64
	// Tenancies defaults to shared hardware alone.
	Tenancies []string
	Placement *PlacementGroup
	// Room holds the unused instances of each reservation in the NodeClass's status.
	Room map[string]int
}

// Tenancies returns those to offer a pool with these requirements. Dedicated
// hardware costs extra, so only a pool that names the label gets it.
func Tenancies(pool planner.Term) []string {
	onTenancy := slices.DeleteFunc(slices.Clone(pool), func(r planner.Requirement) bool { return r.Key != awsv1.LabelTenancy })
	if len(onTenancy) == 0 {
		return nil
	}
	return slices.DeleteFunc([]string{awsv1.TenancyDefault, awsv1.TenancyDedicated}, func(tenancy string) bool {
		return !onTenancy.Matches(map[string]string{awsv1.LabelTenancy: tenancy})
	})
}

// ImageFor returns the first of the images that a type with these labels can run.
func ImageFor(images []awsv1.AMI, labels map[string]string) (awsv1.AMI, bool) {
	unmet := func(r corev1.NodeSelectorRequirement) bool {
		value, present := labels[r.Key]
		return !planner.Requirement{Operator: planner.Operator(r.Operator), Values: r.Values}.Allows(value, present)
	}
	for _, image := range images {
		if !slices.ContainsFunc(image.Requirements, unmet) {
			return image, true
		}
	}
	return awsv1.AMI{}, false
}

func (o *Options) commonLabels() map[string]string {
	labels := map[string]string{}
	switch len(o.Tenancies) {
	case 0:
		labels[awsv1.LabelTenancy] = awsv1.TenancyDefault
	case 1:
		labels[awsv1.LabelTenancy] = o.Tenancies[0]
	}
	if o.Placement != nil {
		labels[awsv1.LabelPlacementGroupID] = o.Placement.ID
	}
	return labels
}

// site is a place for an instance: a zone, and a partition and a tenancy where there is a choice.
type site struct {
	zone   string
	labels map[string]string
}

func (o *Options) sites(class *awsv1.EC2NodeClass) []site {
	zones := o.Zones
	if len(class.Status.Subnets) > 0 {
		zones = nil
		for _, subnet := range class.Status.Subnets {
			zones = append(zones, Zone{subnet.Zone, subnet.ZoneID})
		}
	}
	ids := map[string]string{}
	for _, zone := range zones {
		ids[zone.Name] = zone.ID
	}
	var sites []site
	for _, zone := range slices.Sorted(maps.Keys(ids)) {
		labels := map[string]string{}
		if ids[zone] != "" {
			labels[awsv1.LabelZoneID] = ids[zone]
		}
		sites = append(sites, site{zone, labels})
	}
	if len(o.Tenancies) > 1 {
		sites = multiply(sites, awsv1.LabelTenancy, o.Tenancies)
	}
	if o.Placement != nil && o.Placement.Partitions > 0 {
		var partitions []string
		for i := range o.Placement.Partitions {
			partitions = append(partitions, strconv.Itoa(i+1))
		}
		sites = multiply(sites, awsv1.LabelPlacementGroupPartition, partitions)
	}
	return sites
}

func multiply(sites []site, key string, values []string) []site {
	var product []site
	for _, value := range values {
		for _, s := range sites {
			labels := maps.Clone(s.labels)
			labels[key] = value
			product = append(product, site{s.zone, labels})
		}
	}
	return product
}

// licence returns what the operating system adds to the Linux price. A burstable type pays for Windows only on its baseline.
func (h *Hardware) licence(os awsv1.AMIFamily, region string) float64 {
	if !os.IsWindows() {
		return 0
	}
	milliCPU := cmp.Or(offerings.EC2Traits(splitName(h.Name)).BaselineCPU, 1000*h.VCPUs)
	return localPrice(region, windowsPerVCPU*float64(milliCPU)/1000)
}

func (l *Listing) offerings(
	sites []site, licence float64, reservations []awsv1.CapacityReservation, room map[string]int,
) []joinerv1.Offering {
	var offered []joinerv1.Offering
	for _, site := range sites {
		if spot, inZone := l.Spot[site.zone]; inZone {
			for _, capacityType := range l.CapacityTypes {
				price := l.OnDemand
				if capacityType == karpv1.CapacityTypeSpot {
					price = spot
				}
				if licence > 0 {
					price.Hourly = math.Round((price.Hourly+licence)*1e6) / 1e6
				}
				offered = append(offered, joinerv1.Offering{
					Zone: site.zone, CapacityType: capacityType, Price: price.Hourly, Unavailable: price.Withdrawn, Labels: site.labels,
				})
			}
		}
		for _, reservation := range reservations {
			if reservation.InstanceType != l.Name || reservation.AvailabilityZone != site.zone {
				continue
			}
			labels := ReservationLabels(reservation)
			maps.Copy(labels, site.labels)
			offered = append(offered, joinerv1.Offering{
				Zone: site.zone, CapacityType: karpv1.CapacityTypeReserved, Price: l.OnDemand.Hourly / reservedDiscount, Labels: labels,
				Unavailable: room[reservation.ID] <= 0 || reservation.State == awsv1.ReservationExpiring,
				Reservation: &joinerv1.Reservation{ID: reservation.ID, Available: max(0, room[reservation.ID])},
			})
		}
	}
	return offered
}

// ReservationLabels returns the labels of a node that runs in the reservation.
func ReservationLabels(reservation awsv1.CapacityReservation) map[string]string {
	return map[string]string{
		awsv1.LabelReservationID:            reservation.ID,
		awsv1.LabelReservationType:          reservation.ReservationType,
		awsv1.LabelReservationInterruptible: strconv.FormatBool(reservation.Interruptible),
	}
}
