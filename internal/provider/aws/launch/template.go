package launch

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"slices"
	"strconv"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	awsv1 "github.com/joiner-autoscaler/joiner/api/aws/v1"
	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/provider/aws/account"
	"github.com/joiner-autoscaler/joiner/internal/provider/aws/catalog"
	"github.com/joiner-autoscaler/joiner/internal/provider/aws/userdata"
)

// variant is what differs between the templates of one request.
type variant struct {
	image, imageName, reservation string
	maxPods, efas                 int32
}

// WantsEFA reports whether the NodeClaim's pods ask for EFA interfaces.
func WantsEFA(claim *karpv1.NodeClaim) bool {
	return !new(claim.Spec.Resources.Requests[awsv1.ResourceEFA]).IsZero()
}

func (o *Order) variantOf(c Candidate, image awsv1.AMI) variant {
	count := func(name corev1.ResourceName) int32 { return int32(new(c.Type.Capacity[name]).Value()) }
	v := variant{image: image.ID, imageName: image.Name, reservation: c.Labels[awsv1.LabelReservationID]}
	// The Custom family's user data does not carry it, so there it would only make duplicate templates.
	if o.Class.Spec.Family() != awsv1.FamilyCustom {
		v.maxPods = count(corev1.ResourcePods)
	}
	if WantsEFA(o.Claim) {
		v.efas = count(awsv1.ResourceEFA)
	}
	return v
}

// template returns a launch template named after its content, so that equal launches share one and none is ever edited.
func (o *Order) template(v variant, request *Request) (*ec2.CreateLaunchTemplateInput, error) {
	spec := &o.Class.Spec
	text, err := userdata.Render(spec, o.Cluster, userdata.Node{
		Labels: labels.Merge(o.Claim.Labels, labels.Set{karpv1.LabelCapacityType: request.CapacityType}),
		Taints: slices.Concat(o.Claim.Spec.Taints, o.Claim.Spec.StartupTaints), MaxPods: v.maxPods, ImageName: v.imageName,
	})
	if err != nil {
		return nil, err
	}
	partition, _ := strconv.ParseInt(request.Partition, 10, 32) // none gives zero
	data := &types.RequestLaunchTemplateData{
		ImageId:            &v.image,
		UserData:           optional(base64.StdEncoding.EncodeToString([]byte(text))),
		IamInstanceProfile: &types.LaunchTemplateIamInstanceProfileSpecificationRequest{Name: &o.Class.Status.InstanceProfile},
		Monitoring:         &types.LaunchTemplatesMonitoringRequest{Enabled: new(aws.ToBool(spec.DetailedMonitoring))},
		MetadataOptions:    o.metadataOptions(),
		NetworkInterfaces:  o.interfaces(v.efas),
		Placement: &types.LaunchTemplatePlacementRequest{
			Tenancy: types.Tenancy(Tenancy(o.Claim)), GroupId: optional(request.Group), PartitionNumber: optional(int32(partition)),
		},
		CapacityReservationSpecification: o.reservation(v.reservation),
		InstanceMarketOptions:            market(request.Target),
	}
	if data.BlockDeviceMappings, err = disks(spec); err != nil {
		return nil, err
	}
	if spec.CPUOptions != nil && spec.CPUOptions.NestedVirtualization != "" {
		data.CpuOptions = &types.LaunchTemplateCpuOptionsRequest{
			NestedVirtualization: types.NestedVirtualizationSpecification(spec.CPUOptions.NestedVirtualization),
		}
	}
	if spec.WantsEnclaves() {
		data.EnclaveOptions = &types.LaunchTemplateEnclaveOptionsRequest{Enabled: new(true)}
	}
	// Naming a kind of resource that the launch does not create would fail it.
	tags, tagged := o.tags(), []types.ResourceType{types.ResourceTypeNetworkInterface}
	if request.CapacityType == karpv1.CapacityTypeSpot {
		tagged = append(tagged, types.ResourceTypeSpotInstancesRequest)
	}
	for _, kind := range tagged {
		data.TagSpecifications = append(data.TagSpecifications,
			types.LaunchTemplateTagSpecificationRequest{ResourceType: kind, Tags: tags.List()})
	}
	content, err := json.Marshal(data)
	digest := sha256.Sum256(content)
	name := account.TemplatePrefix + strconv.FormatUint(binary.BigEndian.Uint64(digest[:]), 10)
	return &ec2.CreateLaunchTemplateInput{
		LaunchTemplateName: &name, LaunchTemplateData: data, TagSpecifications: tags.On(types.ResourceTypeLaunchTemplate),
	}, err
}

func (o *Order) metadataOptions() *types.LaunchTemplateInstanceMetadataOptionsRequest {
	given := cmp.Or(o.Class.Spec.MetadataOptions, &awsv1.MetadataOptions{})
	options := &types.LaunchTemplateInstanceMetadataOptionsRequest{
		HttpEndpoint:            types.LaunchTemplateInstanceMetadataEndpointState(cmp.Or(given.HTTPEndpoint, "enabled")),
		HttpPutResponseHopLimit: new(int32(cmp.Or(given.HTTPPutResponseHopLimit, 1))),
		HttpTokens:              types.LaunchTemplateHttpTokensState(cmp.Or(given.HTTPTokens, "required")),
		// An account may turn this on by default, and then refuses tag keys with a slash, as ours have.
		InstanceMetadataTags: types.LaunchTemplateInstanceMetadataTagsStateDisabled,
	}
	if !account.Isolated(o.Region) {
		options.HttpProtocolIpv6 = types.LaunchTemplateInstanceMetadataProtocolIpv6(cmp.Or(given.HTTPProtocolIPv6, "disabled"))
	}
	return options
}

func (o *Order) interfaces(efas int32) []types.LaunchTemplateInstanceNetworkInterfaceSpecificationRequest {
	layout := o.Class.Spec.NetworkInterfaces
	if len(layout) == 0 {
		for card := range efas {
			layout = append(layout, awsv1.NetworkInterface{NetworkCardIndex: card, DeviceIndex: min(card, 1), InterfaceType: "efa"})
		}
	}
	if len(layout) == 0 {
		layout = []awsv1.NetworkInterface{{}}
	}
	var groups []string
	for _, group := range o.Class.Status.SecurityGroups {
		groups = append(groups, group.ID)
	}
	interfaces := make([]types.LaunchTemplateInstanceNetworkInterfaceSpecificationRequest, len(layout))
	for i, place := range layout {
		nic := &interfaces[i]
		nic.DeviceIndex, nic.InterfaceType, nic.Groups = &place.DeviceIndex, optional(place.InterfaceType), groups
		if place.InterfaceType != "" {
			nic.NetworkCardIndex = &place.NetworkCardIndex
		}
		if place.InterfaceType != awsv1.InterfaceEFAOnly {
			o.address(nic, place.NetworkCardIndex == 0 && place.DeviceIndex == 0)
		}
	}
	return interfaces
}

func (o *Order) address(nic *types.LaunchTemplateInstanceNetworkInterfaceSpecificationRequest, primary bool) {
	spec := &o.Class.Spec
	if primary {
		nic.AssociatePublicIpAddress = spec.AssociatePublicIPAddress
	}
	if o.Cluster.DNS.Is6() {
		nic.Ipv6PrefixCount, nic.Ipv6AddressCount, nic.PrimaryIpv6 = spec.IPPrefixCount, aws.Int32(1), optional(primary)
	} else {
		nic.Ipv4PrefixCount = spec.IPPrefixCount
	}
	if t := spec.ConnectionTracking; t != nil {
		nic.ConnectionTrackingSpecification = &types.ConnectionTrackingSpecificationRequest{
			TcpEstablishedTimeout: t.TCPEstablishedTimeout, UdpStreamTimeout: t.UDPStreamTimeout, UdpTimeout: t.UDPTimeout,
		}
	}
}

func (o *Order) reservation(id string) *types.LaunchTemplateCapacityReservationSpecificationRequest {
	switch {
	case id == "" && o.UseOpenReservations:
		return nil
	case id == "":
		return &types.LaunchTemplateCapacityReservationSpecificationRequest{
			CapacityReservationPreference: types.CapacityReservationPreferenceNone,
		}
	default:
		return &types.LaunchTemplateCapacityReservationSpecificationRequest{
			CapacityReservationPreference: types.CapacityReservationPreferenceCapacityReservationsOnly,
			CapacityReservationTarget:     &types.CapacityReservationTarget{CapacityReservationId: &id},
		}
	}
}

func market(target types.DefaultTargetCapacityType) *types.LaunchTemplateInstanceMarketOptionsRequest {
	switch target {
	case types.DefaultTargetCapacityTypeCapacityBlock:
		return &types.LaunchTemplateInstanceMarketOptionsRequest{MarketType: types.MarketTypeCapacityBlock}
	case types.DefaultTargetCapacityTypeReservedCapacity:
		return &types.LaunchTemplateInstanceMarketOptionsRequest{MarketType: types.MarketTypeInterruptibleCapacityReservation}
	default:
		return nil
	}
}

func disks(class *awsv1.EC2NodeClassSpec) ([]types.LaunchTemplateBlockDeviceMappingRequest, error) {
	const gib = 1 << 30
	var mappings []types.LaunchTemplateBlockDeviceMappingRequest
	for _, disk := range class.Disks() {
		bytes, err := catalog.VolumeBytes(disk)
		if err != nil {
			return nil, err
		}
		mapping := types.LaunchTemplateBlockDeviceMappingRequest{DeviceName: optional(disk.DeviceName)}
		if ebs := disk.EBS; ebs != nil {
			mapping.Ebs = &types.LaunchTemplateEbsBlockDeviceRequest{
				VolumeSize: optional(int32((bytes + gib - 1) / gib)), VolumeType: types.VolumeType(ebs.VolumeType),
				Iops: optional(int32(ebs.IOPS)), Throughput: optional(int32(ebs.Throughput)),
				Encrypted: ebs.Encrypted, KmsKeyId: optional(ebs.KMSKeyID), DeleteOnTermination: ebs.DeleteOnTermination,
				SnapshotId: optional(ebs.SnapshotID), VolumeInitializationRate: ebs.VolumeInitializationRate,
			}
		}
		mappings = append(mappings, mapping)
	}
	return mappings, nil
}
