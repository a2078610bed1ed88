package operator

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/joiner-autoscaler/joiner/internal/disruption/engine"
	"github.com/joiner-autoscaler/joiner/internal/disruption/payback"
	"github.com/joiner-autoscaler/joiner/internal/enumflag"
	"github.com/joiner-autoscaler/joiner/internal/kube"
	"github.com/joiner-autoscaler/joiner/internal/snapshot"
)

// Names of the Lease that elects a leader.
const (
	// KarpenterLease is Karpenter's own, so that the two never act together on the same nodes.
	KarpenterLease = "karpenter-leader-election"
	JoinerLease    = "joiner-leader-election"
)

// Settings are everything that the controller can be told.
type Settings struct {
	// DryRun says that nothing can be written, and that even the CRDs of NodePools and NodeClaims may be missing.
	DryRun            bool
	Gates             snapshot.Gates
	IgnorePreferences bool
	RelaxMinValues    bool
	Scheduler         kube.SchedulerConfig
	HoldNodes         bool
	EvictionCost      time.Duration
	// A batch closes after BatchIdle without a new pod, or BatchMax after its first.
	BatchIdle, BatchMax time.Duration
	// A NodeClaim is deleted if it has no instance after LaunchTimeout, or no Node after RegistrationTimeout.
	LaunchTimeout, RegistrationTimeout time.Duration

	Disruption engine.Settings
	Logging    Logging

	BindAddress                  string
	MetricsPort, HealthProbePort uint16
	EnableProfiling              bool
	DisableStateMetrics          bool

	ClientQPS, ClientBurst int
	MemoryLimit            int64
	CPURequests            int

	DisableLeaderElection     bool
	LeaseName, LeaseNamespace string
	DisableWarmup             bool
	IgnoreDRARequests         bool

	// ProviderCRDs names the CRDs that the provider cannot do without.
	ProviderCRDs    []string
	Version, Commit string
}

// AddFlags binds the settings to flags and gives them their defaults. Where Karpenter has the setting, the flag has Karpenter's name.
func (s *Settings) AddFlags(flags *pflag.FlagSet) {
	flags.BoolVar(&s.DryRun, "dry-run", false,
		"only read, and report in logs and metrics what would be done; safe beside another autoscaler")
	flags.DurationVar(&s.BatchIdle, "batch-idle-duration", time.Second, "plan once no new pod has been pending for this long")
	flags.DurationVar(&s.BatchMax, "batch-max-duration", 10*time.Second, "plan at the latest this long after a batch's first pod")
	flags.Var(enumflag.Bool(&s.IgnorePreferences, "Respect", "Ignore"), "preference-policy", "whether pods' preferences shape the plan")
	flags.Var(enumflag.Bool(&s.RelaxMinValues, "Strict", "BestEffort"), "min-values-policy",
		"whether a NodePool's minValues may be lowered to what is possible")
	flags.Var(&s.Scheduler, "scheduler-config",
		"YAML or JSON text with kube-scheduler's podTopologySpread.defaultConstraints, for pods that have no constraint of their own")
	flags.Var(&s.Gates, "feature-gates", "comma-separated Name=true|false pairs")
	flags.BoolVar(&s.Gates.LegacyRepair, "legacy-node-repair", false,
		"with the gate NodeRepair, delete unhealthy nodes at once: outside budgets, with no drain and no replacement first")
	flags.BoolVar(&s.HoldNodes, "hold-nodes", true, "keep each new node for the pods planned for it")
	flags.DurationVar(&s.LaunchTimeout, "launch-timeout", 5*time.Minute, "delete a NodeClaim whose launch still fails after this long")
	flags.DurationVar(&s.RegistrationTimeout, "registration-timeout", 15*time.Minute,
		"delete a NodeClaim that has no Node after this long, or whose Node is not initialized this long after it joined")
	flags.BoolVar(&s.IgnoreDRARequests, "ignore-dra-requests", false, "launch nothing for pods that have resourceClaims, and keep their nodes")

	flags.DurationVar(&s.EvictionCost, "eviction-cost", payback.DefaultEvictionCost,
		"price of an eviction, as a time at the pod's own price, unless its NodePoolPolicy sets one; 0s consolidates at once")

	moves := engine.DefaultSettings()
	flags.DurationVar(&s.Disruption.ConsolidationDelay, "consolidation-delay", moves.ConsolidationDelay,
		"consolidate once plans have agreed on it for this long")
	flags.BoolVar(&s.Disruption.DisableDeletionCosts, "disable-deletion-costs", false,
		"set no deletion cost on pods, and remove those that Joiner has set")
	flags.DurationVar(&s.Disruption.ReplacementTimeout, "replacement-timeout", moves.ReplacementTimeout,
		"undo a move whose replacements are not ready after this long")
	flags.DurationVar(&s.Disruption.AdoptionGrace, "adoption-grace", moves.AdoptionGrace,
		"do not consolidate underutilized nodes taken over from another autoscaler for this long")

	flags.BoolVar(&s.DisableLeaderElection, "disable-leader-election", false, "act without holding the Lease")
	flags.StringVar(&s.LeaseName, "leader-election-name", "", "name of the Lease (default "+
		KarpenterLease+" with aws, otherwise "+JoinerLease+")")
	flags.StringVar(&s.LeaseNamespace, "leader-election-namespace", "", "namespace of the Lease (default the pod's, or the kubeconfig's)")
	flags.BoolVar(&s.DisableWarmup, "disable-controller-warmup", true, "leave a standby's work queues empty until it leads")

	flags.StringVar(&s.BindAddress, "bind-address", "", "address on which metrics and probes are served (default all)")
	flags.Uint16Var(&s.MetricsPort, "metrics-port", 8080, "port of /metrics, or 0 for none")
	flags.Uint16Var(&s.HealthProbePort, "health-probe-port", 8081, "port of /healthz and /readyz, or 0 for none")
	flags.BoolVar(&s.EnableProfiling, "enable-profiling", false, "serve /debug/pprof/ on the metrics port")
	flags.BoolVar(&s.DisableStateMetrics, "disable-cluster-state-observability", false,
		"drop the metrics that have a series for each pod, node or NodePool")
	s.Logging.addFlags(flags)

	flags.IntVar(&s.ClientQPS, "kube-client-qps", 200, "requests a second to the API server, for each kind")
	flags.IntVar(&s.ClientBurst, "kube-client-burst", 300, "requests to the API server in one burst, for each kind")
	flags.Int64Var(&s.MemoryLimit, "memory-limit", -1, "the container's memory in bytes; the collector aims to stay under 90% of it")
	flags.IntVar(&s.CPURequests, "cpu-requests", 1000, "the container's CPU in millicores, which sets how many objects are handled at once")
	for _, name := range []string{"karpenter-service", "team-nodes-configmap"} {
		flags.String(name, "", "accepted and unused")
		flags.Lookup(name).Hidden = true
	}
}

// Validate names every setting that cannot work.
func (s *Settings) Validate() error {
	var problems []error
	require := func(holds bool, problem string) {
		if !holds {
			problems = append(problems, errors.New(problem))
		}
	}
	require(s.BatchIdle >= 0, "--batch-idle-duration must not be negative")
	require(s.BatchMax >= 0, "--batch-max-duration must not be negative")
	require(s.LaunchTimeout > 0, "--launch-timeout must be positive")
	require(s.RegistrationTimeout > 0, "--registration-timeout must be positive")
	require(s.EvictionCost >= 0, "--eviction-cost must not be negative")
	require(s.Disruption.ConsolidationDelay >= 0, "--consolidation-delay must not be negative")
	require(s.Disruption.ReplacementTimeout > 0, "--replacement-timeout must be positive")
	require(s.Disruption.AdoptionGrace >= 0, "--adoption-grace must not be negative")
	require(s.ClientQPS > 0, "--kube-client-qps must be positive")
	require(s.ClientBurst > 0, "--kube-client-burst must be positive")
	require(s.MetricsPort == 0 || s.MetricsPort != s.HealthProbePort, "--metrics-port and --health-probe-port must differ")
	return errors.Join(problems...)
}

// workers is how many objects one loop handles at once. Most of them wait on the network.
func (s *Settings) workers() int {
	return min(max(s.CPURequests/10, 20), 1000)
}

// ApplyEnvironment sets each flag that was not given from the variable of the same
// name, in upper case with underscores. An empty variable counts as unset.
func ApplyEnvironment(flags *pflag.FlagSet, getenv func(string) string, except ...string) error {
	var problems []error
	flags.VisitAll(func(flag *pflag.Flag) {
		name := strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
		value := strings.TrimSpace(getenv(name))
		if flag.Changed || value == "" || slices.Contains(except, flag.Name) {
			return
		}
		if err := flags.Set(flag.Name, value); err != nil {
			problems = append(problems, fmt.Errorf("environment variable %s: %w", name, err))
		}
	})
	return errors.Join(problems...)
}
