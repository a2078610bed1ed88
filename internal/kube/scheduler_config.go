package kube

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/yaml"
)

// SchedulerConfig is the part of kube-scheduler's configuration that plans follow. It is the value of --scheduler-config.
type SchedulerConfig struct {
	// DefaultConstraints apply to the pods that have no topology spread constraint. They have no selector.
	DefaultConstraints []corev1.TopologySpreadConstraint

	text string
}

// HasDefaults reports whether plans depend on the selectors of Services and ReplicationControllers.
func (c *SchedulerConfig) HasDefaults() bool { return len(c.DefaultConstraints) > 0 }

func (c *SchedulerConfig) String() string { return c.text }

// Type implements pflag.Value.
func (*SchedulerConfig) Type() string { return "yaml" }

// Set reads YAML or JSON in Karpenter's form.
func (c *SchedulerConfig) Set(text string) error {
	var constraints []corev1.TopologySpreadConstraint
	for documents := utilyaml.NewYAMLReader(bufio.NewReader(strings.NewReader(text))); ; {
		var document struct {
			PodTopologySpread struct {
				DefaultConstraints []corev1.TopologySpreadConstraint `json:"defaultConstraints"`
			} `json:"podTopologySpread"`
		}
		part, err := documents.Read()
		if errors.Is(err, io.EOF) {
			break
		}
		if err := cmp.Or(err, yaml.UnmarshalStrict(part, &document)); err != nil {
			return fmt.Errorf("needs YAML or JSON with only podTopologySpread.defaultConstraints, as text and not as the name of a file: %w", err)
		}
		constraints = append(constraints, document.PodTopologySpread.DefaultConstraints...)
	}
	for i := range constraints {
		if err := checkDefaultConstraint(&constraints[i], constraints[:i]); err != nil {
			return fmt.Errorf("podTopologySpread.defaultConstraints[%d]: %w", i, err)
		}
	}
	*c = SchedulerConfig{DefaultConstraints: constraints, text: text}
	return nil
}

func checkDefaultConstraint(c *corev1.TopologySpreadConstraint, earlier []corev1.TopologySpreadConstraint) error {
	isPolicy := func(policy *corev1.NodeInclusionPolicy) bool {
		return ptr.Deref(policy, corev1.NodeInclusionPolicyHonor) == corev1.NodeInclusionPolicyHonor || *policy == corev1.NodeInclusionPolicyIgnore
	}
	switch keyFaults := content.IsLabelKey(c.TopologyKey); {
	case c.MaxSkew < 1:
		return errors.New("maxSkew must be at least 1")
	case c.TopologyKey == "":
		return errors.New("topologyKey is needed")
	case len(keyFaults) > 0:
		return fmt.Errorf("topologyKey %q is not a label key: %s", c.TopologyKey, strings.Join(keyFaults, "; "))
	case c.WhenUnsatisfiable != corev1.DoNotSchedule && c.WhenUnsatisfiable != corev1.ScheduleAnyway:
		return fmt.Errorf("whenUnsatisfiable is %q, and must be DoNotSchedule or ScheduleAnyway", c.WhenUnsatisfiable)
	case !isPolicy(c.NodeAffinityPolicy) || !isPolicy(c.NodeTaintsPolicy):
		return errors.New("nodeAffinityPolicy and nodeTaintsPolicy must be Honor or Ignore")
	case c.LabelSelector != nil || len(c.MatchLabelKeys) > 0:
		return errors.New("remove labelSelector and matchLabelKeys, as each pod's selector comes from its Services and its controller")
	case slices.ContainsFunc(earlier, func(other corev1.TopologySpreadConstraint) bool {
		return other.TopologyKey == c.TopologyKey && other.WhenUnsatisfiable == c.WhenUnsatisfiable
	}):
		return errors.New("an earlier constraint has the same topologyKey and whenUnsatisfiable")
	}
	return nil
}
