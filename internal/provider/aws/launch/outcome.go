package launch

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/smithy-go"

	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/provider/aws/account"
	"github.com/joiner-autoscaler/joiner/internal/provider/aws/supply"
)

// NoSpotRole is the code that EC2 gives an account that has never set spot up.
const NoSpotRole = "AuthFailure.ServiceLinkedRoleCreationNotPermitted"

// unknownProfile is in EC2's message until a new instance profile has reached it.
const unknownProfile = "iamInstanceProfile.name is invalid"

// fullGroup is in EC2's message for a zone in which a placement group takes no more instances.
const fullGroup = "limit of instances in this spread placement group"

// Outcome is EC2's answer to a request. It can hold both an instance and faults.
type Outcome struct {
	Instance *account.Instance
	Faults   []Fault
}

// Fault is why one type could not be launched in one zone.
type Fault struct {
	Code, Message string
	Pick
	// PickSpecific says that another pick of the request did not have this fault, as when a policy denies only some types.
	PickSpecific bool
}

// isTransient reports whether the fault is temporary, and not caused by its pick.
func (f Fault) isTransient() bool {
	return strings.Contains(f.Message, unknownProfile) || account.IsTemplateMissing(f.Code) || account.IsThrottleCode(f.Code) ||
		slices.Contains([]string{"InternalError", "InternalFailure", "ServerInternal", "ServiceUnavailable", "Unavailable"}, f.Code)
}

// Pick is one of a request's types in one of its zones.
type Pick struct {
	Type, Zone string
	Template   *Template
}

// picks returns those that match a type and a zone, either of which may be empty to match all.
func (r *Request) picks(instanceType, zone string) []Pick {
	var picks []Pick
	for i := range r.Templates {
		for _, choice := range r.Templates[i].Choices {
			for _, z := range choice.Zones {
				if cmp.Or(instanceType, choice.Type) == choice.Type && cmp.Or(zone, z) == z {
					picks = append(picks, Pick{choice.Type, z, &r.Templates[i]})
				}
			}
		}
	}
	return picks
}

func (r *Request) picksOf(echo *types.LaunchTemplateAndOverridesResponse) []Pick {
	if echo == nil || echo.Overrides == nil {
		return r.picks("", "")
	}
	zone := aws.ToString(echo.Overrides.AvailabilityZone)
	for name, subnet := range r.Subnets {
		if subnet == aws.ToString(echo.Overrides.SubnetId) {
			zone = name
		}
	}
	return r.picks(string(echo.Overrides.InstanceType), zone)
}

// Read interprets a reply, which has status 200 even when nothing was launched.
func (r *Request) Read(reply *ec2.CreateFleetOutput) (Outcome, error) {
	var outcome Outcome
	for _, fault := range reply.Errors {
		picks := r.picksOf(fault.LaunchTemplateAndOverrides)
		if len(picks) == 0 && len(reply.Instances) == 0 {
			picks = r.picks("", "")
		}
		for _, pick := range picks {
			outcome.Faults = append(outcome.Faults,
				Fault{Code: aws.ToString(fault.ErrorCode), Message: aws.ToString(fault.ErrorMessage), Pick: pick})
		}
	}
	// valid holds the picks that EC2 launched, or would have launched if it had the capacity.
	var valid []Pick
	for _, fault := range outcome.Faults {
		if fault.Code == "InsufficientInstanceCapacity" {
			valid = append(valid, fault.Pick)
		}
	}
	for _, launched := range reply.Instances {
		if len(launched.InstanceIds) == 0 {
			continue
		}
		picks := r.picksOf(launched.LaunchTemplateAndOverrides)
		if len(picks) != 1 {
			return outcome, fmt.Errorf("EC2 launched %s without saying of which type and where", launched.InstanceIds[0])
		}
		pick := picks[0]
		valid = append(valid, pick)
		outcome.Instance = &account.Instance{
			ID: launched.InstanceIds[0], Type: pick.Type, Zone: pick.Zone, Subnet: r.Subnets[pick.Zone], Image: pick.Template.Image,
			State: types.InstanceStateNamePending, Spot: r.CapacityType == karpv1.CapacityTypeSpot,
			Reservation: pick.Template.Reservation, Tags: r.Tags,
		}
	}
	markPickSpecific(outcome.Faults, valid)
	return outcome, nil
}

func markPickSpecific(faults []Fault, valid []Pick) {
	type occurrence struct {
		code string
		pick Pick
	}
	occurred := map[occurrence]bool{}
	for _, fault := range faults {
		occurred[occurrence{fault.Code, fault.Pick}] = true
	}
	for i, fault := range faults {
		faults[i].PickSpecific = slices.ContainsFunc(valid, func(pick Pick) bool { return !occurred[occurrence{fault.Code, pick}] })
	}
}

// Refused interprets EC2's rejection of the whole call.
func (r *Request) Refused(err error) Outcome {
	var outcome Outcome
	if fault, ok := errors.AsType[smithy.APIError](err); ok {
		for _, pick := range r.picks("", "") {
			outcome.Faults = append(outcome.Faults, Fault{Code: fault.ErrorCode(), Message: fault.ErrorMessage(), Pick: pick})
		}
	}
	return outcome
}

// UnavailableAfter says what a fault makes unavailable for a while: a block, or a
// reservation that counts as full. It returns false for a fault that other offerings may have too.
func (r *Request) UnavailableAfter(fault Fault) (block supply.Block, reservation string, ok bool) {
	offering := supply.Block{Type: fault.Type, Zone: fault.Zone, CapacityType: r.CapacityType}
	// The reservation is unavailable, has ended or is no longer shared.
	if strings.HasPrefix(fault.Code, "InvalidCapacityReservation") && fault.Template.Reservation != "" {
		return offering, fault.Template.Reservation, true
	}
	switch fault.Code {
	case NoSpotRole:
		return supply.Block{CapacityType: karpv1.CapacityTypeSpot}, "", true
	case "InsufficientFreeAddressesInSubnet":
		return supply.Block{Subnet: r.Subnets[fault.Zone]}, "", true
	case "InsufficientInstanceCapacity", "UnfulfillableCapacity", "Unsupported", "ReservationCapacityExceeded":
		if strings.Contains(fault.Message, fullGroup) {
			return supply.Block{Zone: fault.Zone, Group: r.Group}, "", true
		}
		offering.Group, offering.Partition = r.Group, r.Partition
		return offering, fault.Template.Reservation, true
	case "VcpuLimitExceeded", "MaxSpotInstanceCountExceeded", "MaxFleetCountExceeded", "SpotMaxPriceTooLow":
		return offering, fault.Template.Reservation, true
	case "InvalidFleetConfiguration":
		// EC2 says this of a type that a zone lists, but does not sell as spot.
		if strings.Contains(fault.Message, "not supported in your requested Availability Zone") {
			return offering, fault.Template.Reservation, true
		}
	}
	// An image or a security group that is gone counts against the whole NodeClass.
	if fault.PickSpecific && !fault.isTransient() && !account.IsGone(fault.Code) {
		offering.Class = r.Class
		return offering, "", true
	}
	return supply.Block{}, "", false
}

// Shortage says why the fault has made offerings unavailable, since waiting helps with only some causes.
func (f Fault) Shortage() string {
	if strings.Contains(f.Message, fullGroup) {
		return "the placement group is full"
	}
	switch f.Code {
	case "InsufficientInstanceCapacity", "UnfulfillableCapacity", "ReservationCapacityExceeded":
		return joinerv1.OutOfCapacity
	case "InsufficientFreeAddressesInSubnet":
		return supply.NoAddresses
	case "VcpuLimitExceeded", "MaxSpotInstanceCountExceeded", "MaxFleetCountExceeded":
		return "the account is at its quota (" + f.Code + ")"
	default:
		return "EC2 refuses launches (" + f.Code + ")"
	}
}

// Explain returns a short name for a fault, as metrics use, and what to do about it, if that is known.
func (f Fault) Explain() (reason, advice string) {
	for _, known := range []struct{ code, text, reason, advice string }{
		{NoSpotRole, "", "SpotSLRCreationFailed", "run: aws iam create-service-linked-role --aws-service-name spot.amazonaws.com"},
		{"", "Not authorized for images", "AMIAuthorizationFailure", "share the AMI with this account"},
		{"UnauthorizedOperation", "", "Unauthorized", "check the controller's IAM policy"},
		{"AccessDenied", "", "Unauthorized", "check the controller's IAM policy"},
		{"AuthFailure", "", "Unauthorized", "check the controller's credentials"},
		{"VcpuLimitExceeded", "", "VCPULimitExceeded", "ask AWS to raise the vCPU quota"},
		{"MaxSpotInstanceCountExceeded", "", "SpotQuotaExceeded", "ask AWS to raise the spot quota"},
		{"MaxFleetCountExceeded", "", "FleetQuotaExceeded", "ask AWS to raise the fleet quota"},
		{"PendingVerification", "", "AccountPendingVerification", "wait until AWS has verified the account"},
		{"", "not eligible for Free Tier", "FreeTierIneligible", "upgrade the account's plan"},
		{"InvalidAMIID.NotFound", "", "AMINotFound", "check spec.amiSelectorTerms"},
		{"InvalidAMIID.Malformed", "", "InvalidAMIID", "check spec.amiSelectorTerms"},
		{"", unknownProfile, "InstanceProfileNameInvalid", "a new instance profile takes a few seconds to reach EC2"},
		{"", "belong to different networks", "SecurityGroupSubnetVPCMismatch", "select subnets and security groups of one VPC"},
		{"", "User data is limited to", "UserDataSizeLimitExceeded", "shorten spec.userData"},
	} {
		if cmp.Or(known.code, f.Code) == f.Code && strings.Contains(f.Message, known.text) {
			return known.reason, known.advice
		}
	}
	return f.Code, ""
}

// Summary describes the faults, each code once.
func (o Outcome) Summary() string {
	var codes, lines []string
	for _, fault := range o.Faults {
		if slices.Contains(codes, fault.Code) {
			continue
		}
		line := fault.Code + ": " + fault.Message
		if _, advice := fault.Explain(); advice != "" {
			line += " (" + advice + ")"
		}
		codes, lines = append(codes, fault.Code), append(lines, line)
	}
	return cmp.Or(strings.Join(lines, "; "), "EC2 launched nothing and gave no reason")
}
