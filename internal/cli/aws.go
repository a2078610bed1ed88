package cli

import (
	"context"

	"k8s.io/utils/clock"

	awsv1 "github.com/joiner-autoscaler/joiner/api/aws/v1"
	"github.com/joiner-autoscaler/joiner/internal/operator"
	"github.com/joiner-autoscaler/joiner/internal/provider"
	"github.com/joiner-autoscaler/joiner/internal/provider/aws"
	"github.com/joiner-autoscaler/joiner/internal/provider/aws/account"
)

func awsChoice() providerChoice {
	settings := &aws.Settings{}
	return providerChoice{
		name:     aws.Name,
		lease:    operator.KarpenterLease,
		crds:     []string{"ec2nodeclasses." + awsv1.Group},
		addFlags: settings.AddFlags,
		build: func(ctx context.Context, host operator.Host) (provider.Provider, error) {
			return buildAWS(ctx, host, *settings)
		},
	}
}

func buildAWS(ctx context.Context, host operator.Host, settings aws.Settings) (provider.Provider, error) {
	if err := settings.Validate(); err != nil {
		return nil, err
	}
	for _, warning := range settings.Warnings() {
		host.GetLogger().Info(warning)
	}
	settings.Supply.NoReservations = host.Gates.NoReservedCapacity
	config, err := account.LoadConfig(ctx, "")
	if err != nil {
		return nil, err
	}
	config = account.Measured(config, &host.Metrics.AWS)
	if host.DryRun {
		config = account.ReadOnly(config)
	}
	cloud, err := aws.New(ctx, aws.Host{
		Config: host.GetConfig(), Client: host.GetClient(), Live: host.GetAPIReader(),
		Clock: clock.RealClock{}, Events: host.Events, Metrics: host.Metrics,
	}, config, settings)
	if err != nil {
		return nil, err
	}
	if host.DryRun {
		return cloud, cloud.SetupDryRun(host)
	}
	return cloud, cloud.Setup(host)
}
