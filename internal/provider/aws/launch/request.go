package launch

import (
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	k8stypes "k8s.io/apimachinery/pkg/types"

	awsv1 "github.com/joiner-autoscaler/joiner/api/aws/v1"
	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/provider/aws/account"
	"github.com/joiner-autoscaler/joiner/internal/provider/aws/catalog"
	"github.com/joiner-autoscaler/joiner/internal/provider/aws/userdata"
)

// maxTemplates is the most that EC2 takes in one request.
const maxTemplates = 50

// Request is one CreateFleet call, in a form that is small enough to keep on
// the NodeClaim, and from which the same call can be made again.
type Request struct {
	CapacityType string                          `json:"capacityType"`
	Target       types.DefaultTargetCapacityType `json:"target"`
	Prioritized  bool                            `json:"prioritized,omitempty"`
	Context      string                          `json:"context,omitempty"`
	Tags         account.Tags                    `json:"tags"`
	// Subnets has one for each zone.
	Subnets   map[string]string `json:"subnets"`
	Templates []Template        `json:"templates"`
	Group     string            `json:"group,omitempty"`
	Partition string            `json:"partition,omitempty"`
	// Class is the UID of the NodeClass, or of its revision.
	Class k8stypes.UID `json:"class,omitempty"`
}

// Template is a launch template and the types that it serves.
type Template struct {
	Name        string   `json:"name"`
	Image       string   `json:"image"`
	Reservation string   `json:"reservation,omitempty"`
	Choices     []Choice `json:"choices"`
}

// Choice offers a type in some zones. The lower rank is the better.
type Choice struct {
	Type  string   `json:"type"`
	Rank  int      `json:"rank"`
	Zones []string `json:"zones"`
}

// Order is everything that a request is made from.
type Order struct {
	Claim   *karpv1.NodeClaim
	Class   *awsv1.EC2NodeClass
	Cluster userdata.Cluster
	Region  string
	// UseOpenReservations lets an instance that targets no reservation fall into an open one, as is EC2's default.
	UseOpenReservations bool
	// Candidates come from Choose, and Subnets has one for each of their zones.
	Candidates []Candidate
	Subnets    map[string]string
}

// Request returns the order's request and the launch templates that it names.
func (o *Order) Request() (*Request, []*ec2.CreateLaunchTemplateInput, error) {
	first := o.Candidates[0]
	request := &Request{
		CapacityType: first.CapacityType, Target: target(first), Prioritized: Prioritized(o.Claim),
		Tags: o.tags().With(account.TagClaimUID, string(o.Claim.UID)), Subnets: o.Subnets, Class: o.Class.UID,
		Group: first.Type.Labels[awsv1.LabelPlacementGroupID], Partition: first.Labels[awsv1.LabelPlacementGroupPartition],
	}
	if o.Claim.Annotations[karpv1.AnnotationMinValuesRelaxed] != "true" {
		request.Context = o.Class.Spec.Context
	}
	var variants []variant
	var inputs []*ec2.CreateLaunchTemplateInput
	for rank, c := range o.Candidates {
		image, _ := catalog.ImageFor(o.Class.Status.AMIs, c.Type.Labels)
		v := o.variantOf(c, image)
		at := slices.Index(variants, v)
		if at < 0 && len(variants) == maxTemplates {
			continue
		}
		if at < 0 {
			input, err := o.template(v, request)
			if err != nil {
				return nil, nil, err
			}
			at, variants, inputs = len(variants), append(variants, v), append(inputs, input)
			request.Templates = append(request.Templates, Template{Name: *input.LaunchTemplateName, Image: image.ID, Reservation: v.reservation})
		}
		request.Templates[at].add(c, rank)
	}
	return request, inputs, nil
}

func (o *Order) tags() account.Tags {
	return account.ClassTags(o.Cluster.Name, o.Class).With(account.TagNodePool, o.Claim.Labels[karpv1.LabelNodePool])
}

func (t *Template) add(c Candidate, rank int) {
	at := slices.IndexFunc(t.Choices, func(choice Choice) bool { return choice.Type == c.Type.Name })
	if at < 0 {
		at, t.Choices = len(t.Choices), append(t.Choices, Choice{Type: c.Type.Name, Rank: rank})
	}
	t.Choices[at].Zones = append(t.Choices[at].Zones, c.Zone)
}

func target(c Candidate) types.DefaultTargetCapacityType {
	switch {
	case c.CapacityType == karpv1.CapacityTypeSpot:
		return types.DefaultTargetCapacityTypeSpot
	case c.reservationKind() == capacityBlock:
		return types.DefaultTargetCapacityTypeCapacityBlock
	case c.reservationKind() == interruptibleReservation:
		return types.DefaultTargetCapacityTypeReservedCapacity
	default:
		return types.DefaultTargetCapacityTypeOnDemand
	}
}

// Fleet returns the call, which asks for one instance now.
func (r *Request) Fleet(token string) *ec2.CreateFleetInput {
	input := &ec2.CreateFleetInput{
		ClientToken: &token, Type: types.FleetTypeInstant, Context: optional(r.Context),
		TargetCapacitySpecification: &types.TargetCapacitySpecificationRequest{
			TotalTargetCapacity: aws.Int32(1), DefaultTargetCapacityType: r.Target,
		},
		TagSpecifications: r.Tags.On(types.ResourceTypeInstance, types.ResourceTypeVolume, types.ResourceTypeFleet),
	}
	spot, onDemand := types.SpotAllocationStrategyPriceCapacityOptimized, types.FleetOnDemandAllocationStrategyLowestPrice
	if r.Prioritized {
		spot, onDemand = types.SpotAllocationStrategyCapacityOptimizedPrioritized, types.FleetOnDemandAllocationStrategyPrioritized
	}
	switch r.Target {
	case types.DefaultTargetCapacityTypeSpot:
		input.SpotOptions = &types.SpotOptionsRequest{AllocationStrategy: spot}
	case types.DefaultTargetCapacityTypeOnDemand:
		input.OnDemandOptions = &types.OnDemandOptionsRequest{AllocationStrategy: onDemand}
	case types.DefaultTargetCapacityTypeReservedCapacity:
		input.ReservedCapacityOptions = &types.ReservedCapacityOptionsRequest{
			ReservationTypes: []types.FleetReservationType{types.FleetReservationTypeInterruptibleCapacityReservation},
		}
	}
	for _, template := range r.Templates {
		config := types.FleetLaunchTemplateConfigRequest{
			LaunchTemplateSpecification: &types.FleetLaunchTemplateSpecificationRequest{LaunchTemplateName: &template.Name, Version: new("$Latest")},
		}
		for _, choice := range template.Choices {
			for _, zone := range choice.Zones {
				config.Overrides = append(config.Overrides, types.FleetLaunchTemplateOverridesRequest{
					InstanceType: types.InstanceType(choice.Type), AvailabilityZone: &zone, SubnetId: new(r.Subnets[zone]),
					ImageId: &template.Image, Priority: new(float64(choice.Rank)),
				})
			}
		}
		input.LaunchTemplateConfigs = append(input.LaunchTemplateConfigs, config)
	}
	return input
}

// optional leaves a zero value out of a request.
func optional[T comparable](value T) *T {
	var zero T
	if value == zero {
		return nil
	}
	return &value
}

// ClaimUID returns that of the NodeClaim for which the request was made.
func (r *Request) ClaimUID() k8stypes.UID { return k8stypes.UID(r.Tags[account.TagClaimUID]) }
