package cli

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	awsv1 "github.com/joiner-autoscaler/joiner/api/aws/v1"
	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/analysis/display"
	"github.com/joiner-autoscaler/joiner/internal/analysis/inferpools"
	"github.com/joiner-autoscaler/joiner/internal/analysis/preview"
	"github.com/joiner-autoscaler/joiner/internal/enumflag"
	"github.com/joiner-autoscaler/joiner/internal/manifest"
	"github.com/joiner-autoscaler/joiner/internal/manifest/document"
	"github.com/joiner-autoscaler/joiner/internal/operator"
	"github.com/joiner-autoscaler/joiner/internal/planner"
	"github.com/joiner-autoscaler/joiner/internal/provider/aws/nodeclass"
	"github.com/joiner-autoscaler/joiner/internal/snapshot"
)

// source is where a command that plans gets its objects and prices: files, or the current cluster.
type source struct {
	files []string
	// changes are files to apply on top of the rest. Those of their objects that name no namespace are in namespace.
	changes    []string
	namespace  string
	offers     offeringSource
	controller operator.Settings
	connection clientcmd.ClientConfig
	// defaultPools, if there are any, are used if the files have no NodePool, and the cluster is then not read.
	defaultPools []*karpv1.NodePool
}

// planInput is what a source held at one moment.
type planInput struct {
	set     *manifest.Set
	offers  poolOfferings
	options snapshot.Options
	// assumed is set if set has NodePools that were inferred, because it had none.
	assumed *inferpools.Cluster
	// missingTypes says which types the built-in data lacks for a workload. The snapshot method sets it.
	missingTypes map[planner.Workload]string
	// before is the input without the changes that were applied to it, if any, edits are their objects, and changed says what they do.
	before  *planInput
	edits   []manifest.Edit
	changed []string
}

func (s *source) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	addFilesFlag(cmd, &s.files)
	flags.StringArrayVar(&s.changes, "with", nil, "file, folder or - to treat as if it had been applied to the cluster; may be repeated")
	s.addPriceFlags(cmd)

	var controllerFlags pflag.FlagSet
	s.controller.AddFlags(&controllerFlags)
	for _, name := range []string{
		"preference-policy", "min-values-policy", "eviction-cost", "feature-gates", "legacy-node-repair", "ignore-dra-requests", "scheduler-config",
	} {
		flags.AddFlag(controllerFlags.Lookup(name))
	}
	s.connection = addKubectlFlags(flags)
}

func (s *source) addPriceFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&s.offers.catalogFile, "catalog", "", "InstanceCatalog file to use instead of the built-in EC2 data")
	flags.StringVar(&s.offers.region, "region", "", "AWS region of the built-in data (default the one that the input names, or us-east-1)")
	cmd.MarkFlagsMutuallyExclusive("catalog", "region")
}

func (s *source) load(cmd *cobra.Command) (*planInput, error) {
	files, changes := slices.Contains(s.files, document.Stdin), slices.Contains(s.changes, document.Stdin)
	catalog := s.offers.catalogFile == document.Stdin
	if files && changes || (files || changes) && catalog {
		return nil, errors.New("standard input can go to only one of -f, --with and --catalog")
	}
	if s.controller.EvictionCost < 0 {
		return nil, errors.New("--eviction-cost must not be negative")
	}
	set, err := s.read(cmd)
	if err != nil {
		return nil, err
	}
	if len(set.NodePools) == 0 {
		set.NodePools = s.defaultPools
	}
	preview.Apply(&set.Objects, set.Uncounted, hashClass)
	now, poolless := time.Now(), inferpools.Needed(&set.Objects)
	in, err := s.prepare(*set, poolless, now)
	if err != nil || len(s.changes) == 0 {
		return in, err
	}

	namespace := s.namespace
	if namespace == "" && len(s.files) == 0 {
		if namespace, _, err = s.connection.Namespace(); err != nil {
			return nil, err
		}
	}
	overlaid, edits, err := set.Overlay(s.changes, cmd.InOrStdin(), cmp.Or(namespace, metav1.NamespaceDefault))
	if err != nil {
		return nil, err
	}
	changed := preview.Apply(&overlaid.Objects, edits, hashClass)
	after, err := s.prepare(*overlaid, poolless, now)
	if err != nil {
		return nil, err
	}
	after.before, after.edits, after.changed = in, edits, changed
	return after, nil
}

func hashClass(class *awsv1.EC2NodeClass) string { return nodeclass.Hash(class, "") }

// prepare adds what the NodePools can launch and, if the nodes came without any, the pools themselves.
func (s *source) prepare(set manifest.Set, poolless bool, now time.Time) (*planInput, error) {
	offers, err := s.offers.load(&set, now)
	if err != nil {
		return nil, err
	}
	in := &planInput{set: &set, offers: offers, options: snapshot.Options{
		Now: now, Offerings: offers.offerings, Disrupt: true, EvictionCost: s.controller.EvictionCost,
		IgnorePreferences: s.controller.IgnorePreferences, RelaxMinValues: s.controller.RelaxMinValues, Gates: s.controller.Gates,
		IgnoreDRA: s.controller.IgnoreDRARequests, Scheduler: s.controller.Scheduler, FromCluster: s.isCluster(),
	}.Standalone()}
	if poolless {
		types, err := offers.plain()
		if err != nil {
			return nil, err
		}
		in.assumed = new(inferpools.Pools(&set.Objects, types))
		set.Objects = in.assumed.Objects
		maps.Copy(offers.offerings, in.assumed.Supplies)
	}
	in.offers.estimatePrices(&set)
	return in, nil
}

// snapshot returns the planner's input, or an error if it asks for more than a plan can hold.
func (in *planInput) snapshot() (*snapshot.Snapshot, error) {
	state := snapshot.Build(&in.set.Objects, in.options)
	in.missingTypes = in.offers.checkSnapshot(state)
	return state, manifest.CheckDemand(&state.Snapshot)
}

// warn prints what was ignored or assumed on the way to the snapshot.
func (in *planInput) warn(cmd *cobra.Command, state *snapshot.Snapshot) {
	if in.assumed != nil {
		for _, line := range in.assumed.Lines() {
			fmt.Fprintln(cmd.ErrOrStderr(), "assumed:", display.Printable(line))
		}
	}
	in.printWarnings(cmd, state)
}

// printWarnings is warn for a command whose result states the assumptions.
func (in *planInput) printWarnings(cmd *cobra.Command, state *snapshot.Snapshot) {
	printWarnings(cmd, in.options.Gates.Warnings(), in.set.Warnings, in.offers.warnings, in.offers.notes, state.Warnings)
	switch {
	case len(in.set.NodePools) > 0:
	case in.assumed != nil:
		printWarnings(cmd, []string{
			"there is no NodePool, and no node to assume one from; if the nodes are not EC2's, give their types with --catalog",
		})
	default:
		printWarnings(cmd, []string{"there is no NodePool, so no node can be launched"})
	}
}

func addFilesFlag(cmd *cobra.Command, files *[]string) {
	cmd.Flags().StringArrayVarP(files, "filename", "f", nil, "YAML or JSON file, folder of them, or - for standard input; may be repeated")
}

// addOutputFlag adds --output. The first format is the default.
func addOutputFlag(flags *pflag.FlagSet, output *string, formats ...string) {
	flags.VarP(enumflag.String(output, formats[0], formats...), "output", "o", "output format")
}

func filesOnlyByFlag(_ *cobra.Command, args []string) error {
	if len(args) > 0 {
		return fmt.Errorf("unexpected argument %q: each file or folder needs a -f before it", args[0])
	}
	return nil
}

func (s *source) isCluster() bool { return len(s.files) == 0 && len(s.defaultPools) == 0 }

func (s *source) read(cmd *cobra.Command) (*manifest.Set, error) {
	if len(s.files) > 0 {
		return manifest.Read(s.files, cmd.InOrStdin())
	}
	if len(s.defaultPools) > 0 {
		return &manifest.Set{}, nil
	}
	config, err := s.config()
	if err != nil {
		return nil, err
	}
	progress := startProgress(cmd.ErrOrStderr())
	defer progress.stop()
	return manifest.ReadCluster(cmd.Context(), config, s.controller.Scheduler.HasDefaults(), func(resource string, read int) {
		progress.say(fmt.Sprintf("Reading %s: %d", resource, read))
	})
}

func (s *source) config() (*rest.Config, error) {
	config, err := serialConfig(s.connection)
	if errors.Is(err, errNoCluster) {
		return nil, errors.New("there is no cluster to read: give files with -f, or a kubeconfig")
	}
	return config, err
}

// title names the files, or the cluster by its context.
func (s *source) title(cmd *cobra.Command) string {
	var names []string
	for _, file := range s.files {
		names = append(names, fileTitle(file))
	}
	if len(names) > 0 {
		return strings.Join(names, ", ")
	}
	return cmp.Or(contextName(cmd, s.connection), "the cluster")
}

func fileTitle(path string) string {
	if path == document.Stdin {
		return "standard input"
	}
	return filepath.Base(path)
}

func printWarnings(cmd *cobra.Command, lists ...[]string) {
	for _, warnings := range lists {
		for _, warning := range warnings {
			fmt.Fprintln(cmd.ErrOrStderr(), "warning:", display.Printable(warning))
		}
	}
}
