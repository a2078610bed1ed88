package cli

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/joiner-autoscaler/joiner/internal/provider/aws/catalog"
)

// completionTimeout is how long a press of the tab key may wait for a cluster.
const completionTimeout = 5 * time.Second

// addCompletions completes the values of every flag that has no completion of its own.
// A flag means the same in each command, so its name decides.
func addCompletions(root *cobra.Command) {
	root.CompletionOptions.SetDefaultShellCompDirective(cobra.ShellCompDirectiveNoFileComp)
	for cmd := range Walk(root) {
		cmd.Flags().VisitAll(func(flag *pflag.Flag) { complete(cmd, flag) })
		cmd.PersistentFlags().VisitAll(func(flag *pflag.Flag) { complete(cmd, flag) })
	}
}

func complete(cmd *cobra.Command, flag *pflag.Flag) {
	if completion := completionOf(flag); completion != nil {
		_ = cmd.RegisterFlagCompletionFunc(flag.Name, completion) // It fails if the flag has one, which stays.
	}
}

func completionOf(flag *pflag.Flag) cobra.CompletionFunc {
	switch name := flag.Name; {
	case name == "filename", name == "catalog":
		return cobra.FixedCompletions([]string{"yaml", "yml", "json"}, cobra.ShellCompDirectiveFilterFileExt)
	case name == "context":
		return fromKubeconfig(func(file *clientcmdapi.Config) []string { return slices.Sorted(maps.Keys(file.Contexts)) })
	case name == "cluster":
		return fromKubeconfig(func(file *clientcmdapi.Config) []string { return slices.Sorted(maps.Keys(file.Clusters)) })
	case name == "user":
		return fromKubeconfig(func(file *clientcmdapi.Config) []string { return slices.Sorted(maps.Keys(file.AuthInfos)) })
	case name == "region", name == "sim-region":
		return oneOf(catalog.Regions())
	case name == "output", name == "sort", name == "provider", name == "log-level":
		return oneOf(listedIn(flag.Usage))
	case strings.Contains(flag.Value.Type(), "|"):
		return oneOf(strings.Split(flag.Value.Type(), "|"))
	case flag.NoOptDefVal == "" && namesFile.MatchString(flag.Usage):
		return cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault)
	default:
		return nil
	}
}

func oneOf(values []string) cobra.CompletionFunc {
	return func(_ *cobra.Command, _ []string, begun string) ([]string, cobra.ShellCompDirective) {
		return slices.DeleteFunc(slices.Clone(values), func(value string) bool { return !strings.HasPrefix(value, begun) }), cobra.ShellCompDirectiveNoFileComp
	}
}

var (
	namesFile    = regexp.MustCompile(`\bfiles?\b`)
	alternatives = regexp.MustCompile(`[\w-]+(, [\w-]+)* or [\w-]+`)
)

// listedIn returns the values in a usage text such as "table, json or html", so that the two cannot differ.
func listedIn(usage string) []string {
	return strings.Fields(strings.NewReplacer(",", "", " or ", " ").Replace(alternatives.FindString(usage)))
}

// fromKubeconfig completes names from the file that the command would use. It asks no cluster.
func fromKubeconfig(names func(*clientcmdapi.Config) []string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, begun string) ([]string, cobra.ShellCompDirective) {
		rules := clientcmd.NewDefaultClientConfigLoadingRules()
		if flag := cmd.Flag("kubeconfig"); flag != nil {
			rules.ExplicitPath = flag.Value.String()
		}
		file, err := rules.Load()
		if err != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return oneOf(names(file))(cmd, args, begun)
	}
}
