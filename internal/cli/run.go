package cli

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/joiner-autoscaler/joiner/internal/operator"
)

// providerChoice is one value of --provider.
type providerChoice struct {
	name string
	// lease is the default name of the leader's Lease.
	lease string
	// crds names the CRDs that the provider cannot do without.
	crds     []string
	addFlags func(*pflag.FlagSet)
	build    operator.NewProvider
}

func providers() []providerChoice {
	return []providerChoice{awsChoice(), clusterAPIChoice(), remoteChoice(), simChoice()}
}

func newRunCommand() *cobra.Command {
	var (
		settings = operator.Settings{Version: version(), Commit: commit()}
		choices  = providers()
		chosen   string
	)
	cmd := &cobra.Command{
		Use:   "run --provider NAME",
		Short: "Run the controller",
		Long: `Run the controller: launch nodes for pending pods, and replace or remove those that are not needed.

With --dry-run it runs beside another autoscaler: it takes no Lease, writes nothing to the cluster or
the cloud, and reports in its log and metrics what it would do and what that would save.

Each flag but --kubeconfig and --context can also be set by an environment variable: its name in
upper case with underscores, as BATCH_MAX_DURATION for --batch-max-duration. The flag wins.`,
		Example: `  joiner run --provider aws --cluster-name prod --interruption-queue prod
  joiner run --provider aws --cluster-name prod --dry-run
  joiner run --provider sim --context kind-kind`,
		Args: cobra.NoArgs,
	}
	flags := cmd.Flags()
	for _, choice := range choices {
		choice.addFlags(flags)
	}
	flags.StringVar(&chosen, "provider", "", "where instances come from: "+nameProviders(choices))
	settings.AddFlags(flags)
	kubeconfig := addKubeconfigFlags(flags)

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		withoutVariable := []string{"kubeconfig", "context", "help"}
		if err := operator.ApplyEnvironment(flags, os.Getenv, withoutVariable...); err != nil {
			return err
		}
		if err := checkEnvironment(flags, os.Environ(), withoutVariable...); err != nil {
			return err
		}
		selected, err := chooseProviders(choices, chosen)
		if err != nil {
			return err
		}
		return runController(cmd, kubeconfig, &settings, selected)
	}
	return cmd
}

func runController(
	cmd *cobra.Command, kubeconfig clientcmd.ClientConfig, settings *operator.Settings, chosen []providerChoice,
) (err error) {
	if err := settings.Validate(); err != nil {
		return err
	}
	logger, closeLogs, err := settings.Logging.Open(cmd.OutOrStdout(), cmd.ErrOrStderr())
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, closeLogs()) }()
	log.SetLogger(logger)
	klog.SetLogger(logger)
	for _, warning := range settings.Gates.Warnings() {
		logger.Info(warning)
	}

	config, err := restConfig(kubeconfig)
	if err != nil {
		return err
	}
	if settings.LeaseNamespace == "" {
		if settings.LeaseNamespace, _, err = kubeconfig.Namespace(); err != nil {
			return fmt.Errorf("finding the namespace for the Lease: %w", err)
		}
	}
	builders := prepareProviders(settings, chosen)
	return operator.Run(log.IntoContext(cmd.Context(), logger), config, settings, builders...)
}
