package nodeclass

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/log"

	awsv1 "github.com/joiner-autoscaler/joiner/api/aws/v1"
	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/provider/aws/account"
	"github.com/joiner-autoscaler/joiner/internal/provider/aws/launch"
	"github.com/joiner-autoscaler/joiner/internal/provider/aws/userdata"
)

// maxDryRunTypes keeps a NodeClass that is always denied from using up RunInstances's small rate limit.
const maxDryRunTypes = 3

// dryRun makes on-demand launches with DryRun set. A policy may allow only some types and subnets, so one that passes is enough.
func (r *Reconciler) dryRun(ctx context.Context, class *awsv1.EC2NodeClass, cluster userdata.Cluster) (*refusal, error) {
	claims, err := r.dryRunClaims(ctx, class)
	if err != nil {
		return nil, err
	}
	useOpen, err := r.UseOpenReservations(ctx)
	if err != nil {
		return nil, err
	}
	var refused *refusal
	tried := map[string]bool{}
	for _, claim := range claims {
		instanceTypes, err := r.Supply.Types(ctx, class, []string{launch.Tenancy(claim)})
		if err != nil {
			return nil, err
		}
		candidates, _ := launch.Choose(claim, instanceTypes, 0) // with none, there is nothing to check
		if len(candidates) == 0 || tried[candidates[0].Type.Name] {
			continue
		}
		for _, subnet := range class.Status.Subnets {
			at := slices.IndexFunc(candidates, func(c launch.Candidate) bool { return c.Zone == subnet.Zone })
			if at < 0 {
				continue
			}
			refused, err = r.dryRunLaunch(ctx, &launch.Order{
				Claim: claim, Class: class, Cluster: cluster, Region: r.Account.Region, UseOpenReservations: useOpen,
				Candidates: candidates[at : at+1], Subnets: map[string]string{subnet.Zone: subnet.ID},
			})
			if refused == nil {
				return nil, err
			}
		}
		tried[candidates[0].Type.Name] = true
		if len(tried) == maxDryRunTypes {
			break
		}
	}
	return refused, nil
}

// dryRunClaims returns a NodeClaim like that of the NodeClass's newest instance, which IAM recently allowed, and one for each NodePool.
func (r *Reconciler) dryRunClaims(ctx context.Context, class *awsv1.EC2NodeClass) ([]*karpv1.NodeClaim, error) {
	launched, err := claimsOf(ctx, r.Client, class)
	if err != nil {
		return nil, err
	}
	var pools karpv1.NodePoolList
	if err := r.Client.List(ctx, &pools); err != nil {
		return nil, fmt.Errorf("listing NodePools: %w", err)
	}
	var claims []*karpv1.NodeClaim
	launched = slices.DeleteFunc(launched, func(claim *karpv1.NodeClaim) bool { return claim.Status.ProviderID == "" })
	if len(launched) > 0 {
		newest := slices.MaxFunc(launched, func(a, b *karpv1.NodeClaim) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
		claims = append(claims, dryRunClaim(newest.Labels[karpv1.LabelNodePool], []karpv1.Requirement{
			only(corev1.LabelInstanceTypeStable, newest.Labels[corev1.LabelInstanceTypeStable]), only(awsv1.LabelTenancy, launch.Tenancy(newest)),
		}))
	}
	slices.SortFunc(pools.Items, func(a, b karpv1.NodePool) int { return strings.Compare(a.Name, b.Name) })
	for _, pool := range pools.Items {
		if spec := pool.Spec.Template.Spec; IsClass(spec.NodeClassRef) && spec.NodeClassRef.Name == class.Name {
			claims = append(claims, dryRunClaim(pool.Name, spec.Requirements))
		}
	}
	if len(claims) == 0 {
		claims = append(claims, dryRunClaim("", nil))
	}
	return claims, nil
}

func dryRunClaim(pool string, requirements []karpv1.Requirement) *karpv1.NodeClaim {
	claim := &karpv1.NodeClaim{}
	claim.Labels = map[string]string{karpv1.LabelNodePool: pool}
	claim.Spec.Requirements = []karpv1.Requirement{only(karpv1.LabelCapacityType, karpv1.CapacityTypeOnDemand)}
	for _, requirement := range requirements {
		requirement.MinValues = nil
		if requirement.Key != karpv1.LabelCapacityType {
			claim.Spec.Requirements = append(claim.Spec.Requirements, requirement)
		}
	}
	return claim
}

func only(key, value string) karpv1.Requirement {
	return karpv1.Requirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: []string{value}}
}

func (r *Reconciler) dryRunLaunch(ctx context.Context, order *launch.Order) (*refusal, error) {
	request, templates, err := order.Request()
	if err != nil {
		return userDataRefusal(err), nil
	}
	check := func(action string, err error) (*refusal, error) {
		if account.IsTemplateMissing(account.Code(err)) {
			r.Templates.Forget(request)
			return nil, err
		}
		return r.refusalFor(ctx, order.Class, action, err)
	}
	if err := r.Templates.Ensure(ctx, templates); err != nil {
		return check("CreateLaunchTemplate", err)
	}
	fleet := request.Fleet("")
	fleet.ClientToken = nil
	if refused, err := check("CreateFleet", r.Account.TryFleet(ctx, *fleet)); refused != nil || err != nil {
		return refused, err
	}
	override, data := fleet.LaunchTemplateConfigs[0].Overrides[0], templates[0].LaunchTemplateData
	return check("RunInstances", r.Account.TryRun(ctx, ec2.RunInstancesInput{
		LaunchTemplate: &types.LaunchTemplateSpecification{LaunchTemplateName: templates[0].LaunchTemplateName, Version: new("$Latest")},
		InstanceType:   override.InstanceType, MinCount: aws.Int32(1), MaxCount: aws.Int32(1),
		NetworkInterfaces: []types.InstanceNetworkInterfaceSpecification{{
			DeviceIndex: aws.Int32(0), SubnetId: override.SubnetId, Groups: data.NetworkInterfaces[0].Groups,
			AssociatePublicIpAddress: order.Class.Spec.AssociatePublicIPAddress,
		}},
		TagSpecifications: request.Tags.On(types.ResourceTypeInstance, types.ResourceTypeVolume, types.ResourceTypeNetworkInterface),
	}))
}

// refusalFor refuses a NodeClass only for a fault that every launch would share.
func (r *Reconciler) refusalFor(ctx context.Context, class *awsv1.EC2NodeClass, action string, err error) (*refusal, error) {
	switch {
	case !account.IsRefused(err):
		return nil, err
	case account.IsDenied(err):
		return &refusal{
			action + "AuthCheckFailed", fmt.Sprintf("the controller's role may not call ec2:%s for this EC2NodeClass: %v", action, err),
		}, nil
	case account.Code(err) == "InvalidBlockDeviceMapping", strings.HasPrefix(account.Code(err), "InvalidSnapshot"):
		return &refusal{"InvalidBlockDeviceMapping", "spec.blockDeviceMappings: EC2 refuses the volumes: " + account.ErrorText(err)}, nil
	case !strings.Contains(err.Error(), "Invalid IAM Instance Profile name"):
		log.FromContext(ctx).Info("EC2 refused a dry-run launch, perhaps only for its instance type", "cause", err.Error())
		return nil, nil
	case class.Spec.Role != "":
		return nil, fmt.Errorf("the new instance profile %s has not reached EC2 yet", class.Status.InstanceProfile)
	default:
		return &refusal{"InstanceProfileNotFound", "spec.instanceProfile: there is no profile named " + class.Spec.InstanceProfile}, nil
	}
}
