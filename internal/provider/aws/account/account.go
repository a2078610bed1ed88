// Package account makes Joiner's calls to AWS. Every listing is read to its
// last page or fails, so a caller never takes a part for the whole.
package account

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/arczonalshift"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	"github.com/aws/aws-sdk-go-v2/service/pricing"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/ssm"
	"golang.org/x/time/rate"
)

// requestTimeout outlasts the slowest CreateFleet and the queue's long poll.
const requestTimeout = 2 * time.Minute

// Account is one cluster's view of one region. It is safe for concurrent use.
type Account struct {
	Region, Cluster string

	api          clients
	descriptions *batcher[Instance]
	terminations *batcher[error]
	// These mirror EC2's own token buckets, so that a burst of launches queues here and is not refused there.
	fleetRate, templateRate *rate.Limiter
}

// LoadConfig finds the region and the credentials as the AWS CLI does, and then asks the instance.
func LoadConfig(ctx context.Context, region string) (aws.Config, error) {
	const advice = "set AWS_REGION to the cluster's region"
	cfg, err := config.LoadDefaultConfig(ctx, config.WithRegion(region), config.WithEC2IMDSRegion(), config.WithAppID("joiner"),
		config.WithHTTPClient(awshttp.NewBuildableClient().WithTimeout(requestTimeout)))
	if err != nil {
		return cfg, fmt.Errorf("loading AWS settings (if the region is missing, %s): %w", advice, err)
	}
	if cfg.Region == "" {
		return cfg, errors.New(advice)
	}
	return cfg, nil
}

// CheckCredentials returns an error that says what to do if the configuration yields no credentials.
func CheckCredentials(ctx context.Context, cfg aws.Config) error {
	if _, err := cfg.Credentials.Retrieve(ctx); err != nil {
		return fmt.Errorf("found no AWS credentials (set AWS_PROFILE, or sign in with the AWS CLI): %w", err)
	}
	return nil
}

// New returns an Account. observe, if not nil, is told of each merged call.
func New(cfg aws.Config, cluster string, observe BatchObserver) *Account {
	a := &Account{
		Region: cfg.Region, Cluster: cluster,
		api: clients{
			EC2: ec2.NewFromConfig(cfg), EKS: eks.NewFromConfig(cfg), IAM: iam.NewFromConfig(cfg),
			SQS: sqs.NewFromConfig(cfg), SSM: ssm.NewFromConfig(cfg), ZonalShift: arczonalshift.NewFromConfig(cfg),
			Pricing: pricing.NewFromConfig(cfg, func(o *pricing.Options) { o.Region = pricingRegion(cfg.Region) }),
		},
		fleetRate: rate.NewLimiter(5, 50), templateRate: rate.NewLimiter(5, 50),
	}
	a.descriptions = newBatcher("describe_instances", a.describe, observe)
	a.terminations = newBatcher("terminate_instances", a.terminate, observe)
	return a
}

// ControlPlane is what EKS says of the cluster.
type ControlPlane struct{ ARN, Endpoint, Version, ServiceCIDR string }

// ControlPlane describes the cluster.
func (a *Account) ControlPlane(ctx context.Context) (ControlPlane, error) {
	out, err := a.api.EKS.DescribeCluster(ctx, &eks.DescribeClusterInput{Name: &a.Cluster})
	if err != nil {
		return ControlPlane{}, err
	}
	if out.Cluster == nil {
		return ControlPlane{}, fmt.Errorf("EKS has no description of the cluster %s", a.Cluster)
	}
	plane := ControlPlane{
		ARN: aws.ToString(out.Cluster.Arn), Endpoint: aws.ToString(out.Cluster.Endpoint), Version: aws.ToString(out.Cluster.Version),
	}
	if network := out.Cluster.KubernetesNetworkConfig; network != nil {
		plane.ServiceCIDR = aws.ToString(network.ServiceIpv4Cidr)
		if plane.ServiceCIDR == "" {
			plane.ServiceCIDR = aws.ToString(network.ServiceIpv6Cidr)
		}
	}
	return plane, nil
}

// Isolated reports whether the region is in one of the air-gapped partitions.
func Isolated(region string) bool { return strings.HasPrefix(region, "us-iso") }

type paginator[Page, Options any] interface {
	HasMorePages() bool
	NextPage(context.Context, ...func(*Options)) (Page, error)
}

// all returns the items of every page, or none and an error.
func all[Page, Options, Item any](ctx context.Context, pages paginator[Page, Options], itemsOf func(Page) []Item) ([]Item, error) {
	var items []Item
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, err
		}
		items = append(items, itemsOf(page)...)
	}
	return items, nil
}
