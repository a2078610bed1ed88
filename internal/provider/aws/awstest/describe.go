package awstest

import (
	"slices"
	"strings"
	"time"
)

const accountID = "123456789012"

func (s *State) describeTypes(call *request) (object, *Fault) {
	var rows []row
	for _, t := range s.Types {
		arch := strings.Replace(t.Arch, "amd64", "x86_64", 1)
		var cards, gpus []object
		for i, interfaces := range t.Cards {
			cards = append(cards, object{"networkCardIndex": i, "maximumNetworkInterfaces": interfaces, "baselineBandwidthInGbps": t.CardGbps})
		}
		for _, gpu := range t.GPUs {
			gpus = append(gpus, object{"name": gpu.Name, "manufacturer": gpu.Manufacturer, "count": gpu.Count})
		}
		enclaves := "unsupported"
		if t.Enclaves {
			enclaves = "supported"
		}
		limitType := "shared"
		if t.DedicatedEBSLimit {
			limitType = "dedicated"
		}
		rows = append(rows, row{
			fields: map[string]string{"supported-virtualization-type": "hvm", "processor-info.supported-architecture": arch},
			body: object{
				"instanceType": t.Name, "hypervisor": t.Hypervisor, "supportedVirtualizationTypes": items("hvm"),
				"supportedUsageClasses": items(t.CapacityTypes...),
				"processorInfo":         object{"supportedArchitectures": items(arch)}, "vCpuInfo": object{"defaultVCpus": t.VCPUs},
				"memoryInfo": object{"sizeInMiB": t.MemoryMiB}, "gpuInfo": object{"gpus": items(gpus...)}, "nitroEnclavesSupport": enclaves,
				"placementGroupInfo": object{"supportedStrategies": items(t.PlacementStrategies...)},
				"ebsInfo":            object{"maximumEbsAttachments": t.EBSVolumes, "attachmentLimitType": limitType},
				"networkInfo": object{
					"networkCards": items(cards...), "ipv4AddressesPerInterface": t.AddressesPerENI, "enaSupport": "required",
					"efaInfo": object{"maximumEfaInterfaces": t.EFAs}, "networkPerformance": t.NetworkPerformance,
				},
			},
		})
	}
	return listing(call, "instanceTypeSet", rows)
}

// perOffering returns a row for each type in each zone.
func (s *State) perOffering(body func(t Type, zone string) object) []row {
	var rows []row
	for _, t := range s.Types {
		for i, subnet := range s.Subnets {
			if !slices.ContainsFunc(s.Subnets[:i], func(earlier *Subnet) bool { return earlier.Zone == subnet.Zone }) {
				rows = append(rows, row{body: body(t, subnet.Zone)})
			}
		}
	}
	return rows
}

func (s *State) describeOfferings(call *request) (object, *Fault) {
	return listing(call, "instanceTypeOfferingSet", s.perOffering(func(t Type, zone string) object {
		return object{"instanceType": t.Name, "location": zone}
	}))
}

func (s *State) describeSpotPrices(call *request) (object, *Fault) {
	return listing(call, "spotPriceHistorySet", s.perOffering(func(t Type, zone string) object {
		return object{"instanceType": t.Name, "availabilityZone": zone, "spotPrice": t.Spot, "timestamp": time.Now().UTC()}
	}))
}

func (s *State) describeSubnets(call *request) (object, *Fault) {
	var rows []row
	for _, n := range s.Subnets {
		body := object{"subnetId": n.ID, "availabilityZone": n.Zone, "availabilityZoneId": n.ZoneID, "availableIpAddressCount": n.Free}
		rows = append(rows, row{body, n.Tags, map[string]string{"subnet-id": n.ID}})
	}
	return listing(call, "subnetSet", rows)
}

func (s *State) describeGroups(call *request) (object, *Fault) {
	var rows []row
	for _, g := range s.SecurityGroups {
		rows = append(rows, row{object{"groupId": g.ID, "groupName": g.Name}, g.Tags, map[string]string{"group-id": g.ID, "group-name": g.Name}})
	}
	return listing(call, "securityGroupInfo", rows)
}

func (s *State) describeImages(call *request) (object, *Fault) {
	owners := values(call.form, "Owner")
	var rows []row
	for _, image := range s.Images {
		if len(owners) > 0 && !slices.Contains(owners, image.Owner) || image.Deprecated && call.form.Get("IncludeDeprecated") != "true" {
			continue
		}
		body := object{
			"imageId": image.ID, "name": image.Name, "architecture": image.Arch, "creationDate": image.Created.UTC().Format(time.RFC3339),
		}
		if image.Deprecated {
			body["deprecationTime"] = "2020-01-01T00:00:00.000Z"
		}
		rows = append(rows, row{body, image.Tags, map[string]string{"image-id": image.ID, "name": image.Name, "state": "available"}})
	}
	return listing(call, "imagesSet", rows)
}

func (s *State) describeReservations(call *request) (object, *Fault) {
	ids := values(call.form, "CapacityReservationId")
	var rows []row
	for _, r := range s.Reservations {
		if len(ids) > 0 && !slices.Contains(ids, r.ID) {
			continue
		}
		criteria := "targeted"
		if r.Open {
			criteria = "open"
		}
		body := object{
			"capacityReservationId": r.ID, "instanceType": r.Type, "availabilityZone": r.Zone, "ownerId": accountID,
			"instanceMatchCriteria": criteria, "availableInstanceCount": r.Available, "interruptible": r.Interruptible,
		}
		if r.Block {
			body["reservationType"] = "capacity-block"
		}
		if !r.Ends.IsZero() {
			body["endDate"] = r.Ends.UTC()
		}
		rows = append(rows, row{body, r.Tags, map[string]string{"state": "active", "owner-id": accountID, "instance-match-criteria": criteria}})
	}
	if len(rows) < len(ids) {
		return nil, refuse("InvalidCapacityReservationId.NotFound", "The capacity reservation was not found")
	}
	return listing(call, "capacityReservationSet", rows)
}

func (s *State) describePlacementGroups(call *request) (object, *Fault) {
	for _, g := range s.PlacementGroups {
		if g.ID == call.form.Get("GroupId.1") || g.Name == call.form.Get("GroupName.1") {
			return object{"placementGroupSet": items(object{"groupId": g.ID, "strategy": g.Strategy, "partitionCount": g.Partitions})}, nil
		}
	}
	return nil, refuse("InvalidPlacementGroup.Unknown", "The placement group is unknown")
}
