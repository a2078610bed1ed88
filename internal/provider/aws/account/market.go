package account

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/pricing"
	pricingtypes "github.com/aws/aws-sdk-go-v2/service/pricing/types"

	"github.com/joiner-autoscaler/joiner/internal/provider/aws/catalog"
	"github.com/joiner-autoscaler/joiner/internal/provider/aws/catalog/described"
)

// InstanceTypes returns the region's types, by name, and the zones that offer each.
func (a *Account) InstanceTypes(ctx context.Context) ([]catalog.Hardware, map[string][]string, error) {
	infos, err := all(ctx, ec2.NewDescribeInstanceTypesPaginator(a.api.EC2, &ec2.DescribeInstanceTypesInput{
		MaxResults: aws.Int32(100),
		Filters: []types.Filter{
			filter("supported-virtualization-type", "hvm"), filter("processor-info.supported-architecture", "x86_64", "arm64"),
		},
	}), func(page *ec2.DescribeInstanceTypesOutput) []types.InstanceTypeInfo { return page.InstanceTypes })
	if err != nil {
		return nil, nil, err
	}
	offerings, err := all(ctx, ec2.NewDescribeInstanceTypeOfferingsPaginator(a.api.EC2, &ec2.DescribeInstanceTypeOfferingsInput{
		MaxResults: aws.Int32(1000), LocationType: types.LocationTypeAvailabilityZone,
	}), func(page *ec2.DescribeInstanceTypeOfferingsOutput) []types.InstanceTypeOffering {
		return page.InstanceTypeOfferings
	})
	if err != nil {
		return nil, nil, err
	}
	var usable []catalog.Hardware
	for i := range infos {
		if hardware, ok := described.Hardware(&infos[i]); ok {
			usable = append(usable, hardware)
		}
	}
	if len(usable) == 0 || len(offerings) == 0 {
		return nil, nil, errors.New("EC2 lists no instance types in " + a.Region)
	}
	slices.SortFunc(usable, func(a, b catalog.Hardware) int { return strings.Compare(a.Name, b.Name) })
	zones := map[string][]string{}
	for _, offering := range offerings {
		name := string(offering.InstanceType)
		zones[name] = append(zones[name], aws.ToString(offering.Location))
	}
	return usable, zones, nil
}

// SpotPrices returns the current Linux price of each type in each zone.
func (a *Account) SpotPrices(ctx context.Context, now time.Time) (map[string]map[string]float64, error) {
	history, err := all(ctx, ec2.NewDescribeSpotPriceHistoryPaginator(a.api.EC2, &ec2.DescribeSpotPriceHistoryInput{
		MaxResults: aws.Int32(1000), StartTime: &now, ProductDescriptions: []string{"Linux/UNIX", "Linux/UNIX (Amazon VPC)"},
	}), func(page *ec2.DescribeSpotPriceHistoryOutput) []types.SpotPrice { return page.SpotPriceHistory })
	slices.SortStableFunc(history, func(a, b types.SpotPrice) int { return aws.ToTime(a.Timestamp).Compare(aws.ToTime(b.Timestamp)) })
	prices := map[string]map[string]float64{}
	for _, entry := range history {
		if price, err := strconv.ParseFloat(aws.ToString(entry.SpotPrice), 64); err == nil && price > 0 {
			name := string(entry.InstanceType)
			if prices[name] == nil {
				prices[name] = map[string]float64{}
			}
			prices[name][aws.ToString(entry.AvailabilityZone)] = price
		}
	}
	return prices, err
}

// HasPriceList reports whether the region's partition has the Pricing API.
func (a *Account) HasPriceList() bool {
	return !strings.HasPrefix(a.Region, "us-gov-") && !Isolated(a.Region)
}

// pricingRegion returns the nearest of the few regions that serve the Pricing API.
func pricingRegion(region string) string {
	area, _, _ := strings.Cut(region, "-")
	switch area {
	case "ap":
		return "ap-south-1"
	case "eu":
		return "eu-central-1"
	case "cn":
		return "cn-northwest-1"
	default:
		return "us-east-1"
	}
}

// OnDemandPrices returns the Linux list price of each type.
func (a *Account) OnDemandPrices(ctx context.Context) (map[string]float64, error) {
	prices := map[string]float64{}
	// Bare metal is listed under dedicated tenancy. Shared comes last, to win where a type has both.
	for _, kind := range [][2]string{{"Dedicated", "Compute Instance (bare metal)"}, {"Shared", "Compute Instance"}} {
		var filters []pricingtypes.Filter
		for _, term := range [][2]string{
			{"regionCode", a.Region}, {"serviceCode", "AmazonEC2"}, {"operatingSystem", "Linux"}, {"preInstalledSw", "NA"},
			{"capacitystatus", "Used"}, {"marketoption", "OnDemand"}, {"tenancy", kind[0]}, {"productFamily", kind[1]},
		} {
			filters = append(filters, pricingtypes.Filter{Type: pricingtypes.FilterTypeTermMatch, Field: &term[0], Value: &term[1]})
		}
		products, err := all(ctx, pricing.NewGetProductsPaginator(a.api.Pricing, &pricing.GetProductsInput{
			ServiceCode: new("AmazonEC2"), Filters: filters, MaxResults: aws.Int32(100),
		}), func(page *pricing.GetProductsOutput) []string { return page.PriceList })
		if err != nil {
			return nil, err
		}
		for _, product := range products {
			if err := a.readPrice(product, prices); err != nil {
				return nil, fmt.Errorf("reading the price list: %w", err)
			}
		}
	}
	return prices, nil
}

func (a *Account) readPrice(text string, prices map[string]float64) error {
	var item struct {
		Product struct{ Attributes struct{ InstanceType string } }
		Terms   struct {
			OnDemand map[string]struct {
				PriceDimensions map[string]struct{ PricePerUnit map[string]string }
			}
		}
	}
	if err := json.Unmarshal([]byte(text), &item); err != nil {
		return err
	}
	for _, term := range item.Terms.OnDemand {
		for _, dimension := range term.PriceDimensions {
			if price, err := strconv.ParseFloat(dimension.PricePerUnit[catalog.Currency(a.Region)], 64); err == nil && price > 0 {
				prices[item.Product.Attributes.InstanceType] = price
			}
		}
	}
	return nil
}
