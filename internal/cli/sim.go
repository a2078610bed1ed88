package cli

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/joiner-autoscaler/joiner/internal/manifest"
	"github.com/joiner-autoscaler/joiner/internal/operator"
	"github.com/joiner-autoscaler/joiner/internal/provider"
	"github.com/joiner-autoscaler/joiner/internal/provider/aws/catalog"
	"github.com/joiner-autoscaler/joiner/internal/provider/sim"
	"github.com/joiner-autoscaler/joiner/internal/provider/sim/kubelet"
)

type simSettings struct {
	sim.Options
	catalogFile, region string
	kubelet             bool
}

func simChoice() providerChoice {
	settings := &simSettings{Options: sim.Options{
		BootTime:  sim.Delay{Min: 2 * time.Second, Max: 5 * time.Second},
		ReadyTime: sim.Delay{Min: time.Second, Max: time.Second},
	}}
	return providerChoice{
		name:     sim.Name,
		lease:    operator.JoinerLease,
		crds:     []string{"simnodeclasses.joiner.dev", "siminstances.joiner.dev"},
		addFlags: settings.addFlags,
		build:    settings.build,
	}
}

func (s *simSettings) addFlags(flags *pflag.FlagSet) {
	flags.StringVar(&s.catalogFile, "catalog", "", "sim: InstanceCatalog file to use instead of the built-in EC2 data")
	flags.StringVar(&s.region, "sim-region", catalog.DefaultRegion, "sim: AWS region of the built-in EC2 data")
	flags.Var(&s.BootTime, "sim-boot-time", "sim: how long an instance takes to join as a Node")
	flags.Var(&s.ReadyTime, "sim-ready-time", "sim: how long a Node then takes to turn Ready")
	flags.DurationVar(&s.RepairTolerance, "sim-repair-tolerance", 30*time.Minute,
		"sim: how long a Node may be unhealthy before it is repaired")
	flags.BoolVar(&s.kubelet, "sim-kubelet", true, "sim: simulate the kubelets; false leaves that to another process")
}

func (s *simSettings) build(ctx context.Context, host operator.Host) (provider.Provider, error) {
	if s.RepairTolerance <= 0 {
		return nil, errors.New("--sim-repair-tolerance must be positive")
	}
	var err error
	if s.Catalog, err = s.loadCatalog(host.GetCache()); err != nil {
		return nil, err
	}
	s.ClassOptional = s.catalogFile != ""
	if host.DryRun {
		return sim.NewDryRun(host.GetClient(), s.Options), nil
	}
	// These requests stand for calls to a cloud, so the limit on the controller's own does not apply.
	config := rest.CopyConfig(host.GetConfig())
	config.QPS = -1
	live, err := client.New(config, client.Options{
		Scheme: host.GetScheme(), Mapper: host.GetRESTMapper(), HTTPClient: host.GetHTTPClient(),
	})
	if err != nil {
		return nil, err
	}
	cloud, err := sim.New(ctx, live, host.GetCache(), s.Options)
	if err != nil {
		return nil, err
	}
	if s.kubelet {
		err = host.Add(manager.RunnableFunc(func(ctx context.Context) error {
			// Its loops' starts and stops are of interest only when debugging.
			return kubelet.Run(log.IntoContext(ctx, host.GetLogger().WithName("kubelet").V(1)), config)
		}))
	}
	return cloud, errors.Join(err, cloud.Setup(host))
}

func (s *simSettings) loadCatalog(cache client.Reader) (sim.Catalog, error) {
	if s.catalogFile == "" {
		return sim.NewEC2Catalog(cache, s.region)
	}
	file, err := manifest.ReadCatalog(s.catalogFile)
	if err != nil {
		return nil, err
	}
	return sim.FixedCatalog(file.InstanceTypes), nil
}
