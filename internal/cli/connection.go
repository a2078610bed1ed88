package cli

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

var errNoCluster = errors.New("no cluster is configured: give --kubeconfig, set KUBECONFIG, or try `joiner demo`")

// addKubectlFlags adds kubectl's connection flags, but for --namespace. They come from client-go,
// since cli-runtime's bring in the plugin package, with which the linker keeps all unused code.
func addKubectlFlags(flags *pflag.FlagSet) clientcmd.ClientConfig {
	rules, overrides := clientcmd.NewDefaultClientConfigLoadingRules(), &clientcmd.ConfigOverrides{}
	flags.StringVar(&rules.ExplicitPath, "kubeconfig", "", "path of the kubeconfig file (default kubectl's)")
	names := clientcmd.RecommendedConfigOverrideFlags("")
	names.ContextOverrideFlags.Namespace.LongName, names.ClusterOverrideFlags.APIServer.ShortName = "", "s"
	clientcmd.BindOverrideFlags(overrides, flags, names)
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, overrides)
}

// addKubeconfigFlags returns the connection that the flags, $KUBECONFIG, the home folder or the pod itself give.
func addKubeconfigFlags(flags *pflag.FlagSet) clientcmd.ClientConfig {
	rules, overrides := clientcmd.NewDefaultClientConfigLoadingRules(), &clientcmd.ConfigOverrides{}
	flags.StringVar(&rules.ExplicitPath, "kubeconfig", "", "path of the kubeconfig file (default kubectl's, or the pod's service account)")
	flags.StringVar(&overrides.CurrentContext, "context", "", "kubeconfig context to use")
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, overrides)
}

func restConfig(kubeconfig clientcmd.ClientConfig) (*rest.Config, error) {
	config, err := kubeconfig.ClientConfig()
	switch {
	case clientcmd.IsEmptyConfig(err):
		return nil, errNoCluster
	case err != nil:
		return nil, fmt.Errorf("reading the kubeconfig: %w", err)
	default:
		return config, nil
	}
}

// serialConfig is restConfig for a command that sends one request at a time, and so needs no rate limit.
func serialConfig(kubeconfig clientcmd.ClientConfig) (*rest.Config, error) {
	config, err := restConfig(kubeconfig)
	if err != nil {
		return nil, err
	}
	config.QPS, config.WarningHandler = -1, rest.NoWarnings{}
	return config, nil
}

// contextName names the context that the command reads. It is empty if there is none, or a flag points somewhere else.
func contextName(cmd *cobra.Command, kubeconfig clientcmd.ClientConfig) string {
	file, err := kubeconfig.RawConfig()
	if flags := cmd.Flags(); err != nil || flags.Changed("server") || flags.Changed("cluster") {
		return ""
	}
	return cmp.Or(cmd.Flag("context").Value.String(), file.CurrentContext)
}
