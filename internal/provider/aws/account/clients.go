package account

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/service/arczonalshift"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	"github.com/aws/aws-sdk-go-v2/service/pricing"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/ssm"
)

// clients has every call that the controller can make. Users' roles were written for
// Karpenter, so a test holds this list to the policy in deploy/cloudformation.
type clients struct {
	EC2 interface {
		CreateFleet(context.Context, *ec2.CreateFleetInput, ...func(*ec2.Options)) (*ec2.CreateFleetOutput, error)
		CreateLaunchTemplate(context.Context, *ec2.CreateLaunchTemplateInput, ...func(*ec2.Options)) (*ec2.CreateLaunchTemplateOutput, error)
		CreateTags(context.Context, *ec2.CreateTagsInput, ...func(*ec2.Options)) (*ec2.CreateTagsOutput, error)
		DeleteLaunchTemplate(context.Context, *ec2.DeleteLaunchTemplateInput, ...func(*ec2.Options)) (*ec2.DeleteLaunchTemplateOutput, error)
		DescribeCapacityReservations(
			context.Context, *ec2.DescribeCapacityReservationsInput, ...func(*ec2.Options),
		) (*ec2.DescribeCapacityReservationsOutput, error)
		DescribeImages(context.Context, *ec2.DescribeImagesInput, ...func(*ec2.Options)) (*ec2.DescribeImagesOutput, error)
		DescribeInstanceStatus(
			context.Context, *ec2.DescribeInstanceStatusInput, ...func(*ec2.Options),
		) (*ec2.DescribeInstanceStatusOutput, error)
		DescribeInstanceTypeOfferings(
			context.Context, *ec2.DescribeInstanceTypeOfferingsInput, ...func(*ec2.Options),
		) (*ec2.DescribeInstanceTypeOfferingsOutput, error)
		DescribeInstanceTypes(context.Context, *ec2.DescribeInstanceTypesInput, ...func(*ec2.Options)) (*ec2.DescribeInstanceTypesOutput, error)
		DescribeInstances(context.Context, *ec2.DescribeInstancesInput, ...func(*ec2.Options)) (*ec2.DescribeInstancesOutput, error)
		DescribeLaunchTemplates(
			context.Context, *ec2.DescribeLaunchTemplatesInput, ...func(*ec2.Options),
		) (*ec2.DescribeLaunchTemplatesOutput, error)
		DescribePlacementGroups(
			context.Context, *ec2.DescribePlacementGroupsInput, ...func(*ec2.Options),
		) (*ec2.DescribePlacementGroupsOutput, error)
		DescribeSecurityGroups(
			context.Context, *ec2.DescribeSecurityGroupsInput, ...func(*ec2.Options),
		) (*ec2.DescribeSecurityGroupsOutput, error)
		DescribeSpotPriceHistory(
			context.Context, *ec2.DescribeSpotPriceHistoryInput, ...func(*ec2.Options),
		) (*ec2.DescribeSpotPriceHistoryOutput, error)
		DescribeSubnets(context.Context, *ec2.DescribeSubnetsInput, ...func(*ec2.Options)) (*ec2.DescribeSubnetsOutput, error)
		RunInstances(context.Context, *ec2.RunInstancesInput, ...func(*ec2.Options)) (*ec2.RunInstancesOutput, error)
		TerminateInstances(context.Context, *ec2.TerminateInstancesInput, ...func(*ec2.Options)) (*ec2.TerminateInstancesOutput, error)
	}
	EKS interface {
		DescribeCluster(context.Context, *eks.DescribeClusterInput, ...func(*eks.Options)) (*eks.DescribeClusterOutput, error)
	}
	IAM interface {
		AddRoleToInstanceProfile(
			context.Context, *iam.AddRoleToInstanceProfileInput, ...func(*iam.Options),
		) (*iam.AddRoleToInstanceProfileOutput, error)
		CreateInstanceProfile(context.Context, *iam.CreateInstanceProfileInput, ...func(*iam.Options)) (*iam.CreateInstanceProfileOutput, error)
		DeleteInstanceProfile(context.Context, *iam.DeleteInstanceProfileInput, ...func(*iam.Options)) (*iam.DeleteInstanceProfileOutput, error)
		GetInstanceProfile(context.Context, *iam.GetInstanceProfileInput, ...func(*iam.Options)) (*iam.GetInstanceProfileOutput, error)
		ListInstanceProfiles(context.Context, *iam.ListInstanceProfilesInput, ...func(*iam.Options)) (*iam.ListInstanceProfilesOutput, error)
		RemoveRoleFromInstanceProfile(
			context.Context, *iam.RemoveRoleFromInstanceProfileInput, ...func(*iam.Options),
		) (*iam.RemoveRoleFromInstanceProfileOutput, error)
	}
	// ZonalShift is called only with --enable-zonal-shift.
	ZonalShift interface {
		GetManagedResource(
			context.Context, *arczonalshift.GetManagedResourceInput, ...func(*arczonalshift.Options),
		) (*arczonalshift.GetManagedResourceOutput, error)
	} `iam:"arc-zonal-shift"`
	Pricing interface {
		GetProducts(context.Context, *pricing.GetProductsInput, ...func(*pricing.Options)) (*pricing.GetProductsOutput, error)
	}
	SQS interface {
		DeleteMessage(context.Context, *sqs.DeleteMessageInput, ...func(*sqs.Options)) (*sqs.DeleteMessageOutput, error)
		GetQueueUrl(context.Context, *sqs.GetQueueUrlInput, ...func(*sqs.Options)) (*sqs.GetQueueUrlOutput, error)
		ReceiveMessage(context.Context, *sqs.ReceiveMessageInput, ...func(*sqs.Options)) (*sqs.ReceiveMessageOutput, error)
	}
	SSM interface {
		GetParameter(context.Context, *ssm.GetParameterInput, ...func(*ssm.Options)) (*ssm.GetParameterOutput, error)
	}
}
