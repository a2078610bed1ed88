package aws

import (
	"encoding/base64"
	"errors"
	"net/url"
	"regexp"
	"strings"

	"github.com/spf13/pflag"

	"github.com/joiner-autoscaler/joiner/internal/provider/aws/catalog"
	"github.com/joiner-autoscaler/joiner/internal/provider/aws/controlplane"
	"github.com/joiner-autoscaler/joiner/internal/provider/aws/nodeclass"
	"github.com/joiner-autoscaler/joiner/internal/provider/aws/supply"
)

// clusterName is what EKS allows, and the dots of self-managed clusters. EC2 would read * and ? in a filter as wildcards.
var clusterName = regexp.MustCompile(`^[0-9A-Za-z][0-9A-Za-z_.-]{0,99}$`)

// Settings are everything that the provider can be told.
type Settings struct {
	ClusterName, InterruptionQueue string
	ZonalShift                     bool

	ControlPlane controlplane.Settings
	Supply       supply.Settings
	Classes      nodeclass.Settings

	gates string
}

// AddFlags binds the settings to Karpenter's flags and gives them their defaults.
func (s *Settings) AddFlags(flags *pflag.FlagSet) {
	flags.StringVar(&s.ClusterName, "cluster-name", "", "aws: name of the cluster, which marks its instances (required)")
	flags.StringVar(&s.ControlPlane.Endpoint, "cluster-endpoint", "", "aws: URL of the API server that nodes join (default from EKS)")
	flags.StringVar(&s.ControlPlane.CABundle, "cluster-ca-bundle", "",
		"aws: certificates that nodes trust, as PEM in base64 (default the controller's own)")
	flags.BoolVar(&s.ControlPlane.VersionFromEKS, "eks-control-plane",
		false, "aws: ask EKS, and not the API server, for the Kubernetes version")
	flags.StringVar(&s.InterruptionQueue, "interruption-queue", "", "aws: name of the SQS queue that gets spot, state and health events")
	flags.BoolVar(&s.Supply.IsolatedVPC, "isolated-vpc", false, "aws: never call the Pricing API, nor clean up instance profiles")
	flags.Float64Var(&s.Supply.MemoryOverhead, "vm-memory-overhead-percent",
		catalog.DefaultMemoryOverhead, "aws: fraction of an instance's memory that its kubelet will not see")
	flags.Int64Var(&s.Supply.ReservedENIs, "reserved-enis", 0, "aws: network interfaces that carry no pods")
	flags.BoolVar(&s.Classes.DisableDryRun, "disable-dry-run", false, "aws: do not check an EC2NodeClass with a dry-run launch")
	flags.DurationVar(&s.Classes.AMIRefresh, "ami-refresh-interval", nodeclass.Period, "aws: how often images are looked up")
	flags.DurationVar(&s.Classes.SubnetRefresh, "subnet-refresh-interval", nodeclass.Period, "aws: how often subnets are looked up")
	flags.DurationVar(&s.Classes.SecurityGroupRefresh, "security-group-refresh-interval", nodeclass.Period,
		"aws: how often security groups are looked up")
	flags.BoolVar(&s.ZonalShift, "enable-zonal-shift", false, "aws: avoid launches in a zone that the EKS cluster is shifted away from")
	flags.StringVar(&s.gates, "aws-feature-gates", "", "aws: accepted, and named in the log as having no effect")
	flags.Lookup("aws-feature-gates").Hidden = true
}

// Warnings name each of the AWS feature gates that was given. Joiner has none of them.
func (s *Settings) Warnings() (warnings []string) {
	for entry := range strings.SplitSeq(s.gates, ",") {
		why := "Joiner does not implement it"
		switch name, _, _ := strings.Cut(entry, "="); strings.ToLower(strings.TrimSpace(name)) {
		case "":
			continue
		case "dranvidiagpu", "draefa":
			why = "Joiner plans for DRA unless --ignore-dra-requests is given"
		case "rebootforrepair":
			why = "repair replaces a node, and never reboots it"
		}
		warnings = append(warnings, "AWS feature gate "+strings.TrimSpace(entry)+" has no effect: "+why)
	}
	return warnings
}

// Validate names every setting that cannot work.
func (s *Settings) Validate() error {
	endpoint, endpointErr := url.Parse(s.ControlPlane.Endpoint)
	_, bundleErr := base64.StdEncoding.DecodeString(s.ControlPlane.CABundle)
	var err error
	for _, rule := range []struct {
		broken  bool
		problem string
	}{
		{
			!clusterName.MatchString(s.ClusterName),
			"--cluster-name must be the cluster's name: up to 100 letters, digits, dots, hyphens and underscores",
		},
		{
			s.ControlPlane.Endpoint != "" && (endpointErr != nil || !endpoint.IsAbs() || endpoint.Host == ""),
			"--cluster-endpoint must be a URL such as https://example.eks.amazonaws.com",
		},
		{bundleErr != nil, "--cluster-ca-bundle must be in base64"},
		{
			!(s.Supply.MemoryOverhead >= 0 && s.Supply.MemoryOverhead < 1),
			"--vm-memory-overhead-percent must be a fraction from 0 to below 1, as 0.075 for 7.5%",
		},
		{s.Supply.ReservedENIs < 0, "--reserved-enis must not be negative"},
		{s.Classes.AMIRefresh < nodeclass.Period, "--ami-refresh-interval must be at least 1m"},
		{s.Classes.SubnetRefresh < nodeclass.Period, "--subnet-refresh-interval must be at least 1m"},
		{s.Classes.SecurityGroupRefresh < nodeclass.Period, "--security-group-refresh-interval must be at least 1m"},
	} {
		if rule.broken {
			err = errors.Join(err, errors.New(rule.problem))
		}
	}
	return err
}
