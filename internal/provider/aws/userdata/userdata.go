// Package userdata writes what an instance reads at boot to join the cluster,
// in the form that its image family expects, merged with the user's own text.
package userdata

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	awsv1 "github.com/joiner-autoscaler/joiner/api/aws/v1"
	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/kube"
)

// Limit is the most bytes that EC2 takes, before base64.
const Limit = 16384

// ErrTooLarge means that the merged user data is over Limit.
var ErrTooLarge = errors.New("user data is too large")

// Cluster is what a node must know to join.
type Cluster struct {
	Name, Endpoint string
	// CABundle is PEM in base64.
	CABundle string
	// ServiceCIDR is needed by AL2023 alone.
	ServiceCIDR string
	// DNS is the address of the Service kube-dns, if there is one.
	DNS netip.Addr
}

// Node is what differs between the nodes of one NodeClass.
type Node struct {
	Labels    map[string]string
	Taints    []corev1.Taint
	MaxPods   int32
	ImageName string
}

// settings are the checked inputs of every family.
type settings struct {
	Cluster
	Node
	class   *awsv1.EC2NodeClassSpec
	kubelet awsv1.Kubelet
	// own is the user's text.
	own string
}

// Render returns the user data, not yet in base64. Equal inputs give equal text.
func Render(class *awsv1.EC2NodeClassSpec, cluster Cluster, node Node) (string, error) {
	text, err := render(class, cluster, node)
	if err == nil && len(text) > Limit {
		return "", fmt.Errorf("%w: %d bytes with the cluster's settings, and EC2 takes %d; shorten spec.userData", ErrTooLarge, len(text), Limit)
	}
	return text, err
}

func render(class *awsv1.EC2NodeClassSpec, cluster Cluster, node Node) (string, error) {
	family := class.Family()
	if family == awsv1.FamilyCustom {
		return class.UserData, nil
	}
	s := &settings{Cluster: cluster, Node: node, class: class}
	s.own = strings.ReplaceAll(strings.TrimPrefix(class.UserData, "\ufeff"), "\r\n", "\n")
	if err := errors.Join(s.completeLabels(), s.completeTaints(), s.completeKubelet()); err != nil {
		return "", err
	}
	switch family {
	case awsv1.FamilyAL2023:
		return s.al2023()
	case awsv1.FamilyAL2:
		return s.al2()
	case awsv1.FamilyBottlerocket:
		return s.bottlerocket()
	default:
		return s.windows()
	}
}

// completeLabels leaves out those that a kubelet may not set on its own Node; they arrive at registration.
// The images parse kubelet flags a second time, so quoting is not enough: only valid labels pass.
func (s *settings) completeLabels() error {
	for _, key := range slices.Sorted(maps.Keys(s.Labels)) {
		if err := checkPair("label", key, s.Labels[key]); err != nil {
			return err
		}
	}
	labels := map[string]string{karpv1.LabelDoNotSyncTaints: "true"}
	maps.Copy(labels, kube.KubeletLabels(s.Labels))
	s.Labels = labels
	return nil
}

func (s *settings) completeTaints() error {
	var taints []corev1.Taint
	for _, taint := range append(slices.Clip(s.Taints), karpv1.UnregisteredTaint()) {
		if err := errors.Join(checkPair("taint", taint.Key, taint.Value), checkPair("taint", taint.Key, string(taint.Effect))); err != nil {
			return err
		}
		// The API server refuses a Node that has one key and effect twice.
		if !slices.ContainsFunc(taints, func(t corev1.Taint) bool { return t.MatchTaint(&taint) }) {
			taints = append(taints, corev1.Taint{Key: taint.Key, Value: taint.Value, Effect: taint.Effect})
		}
	}
	s.Taints = taints
	return nil
}

func checkPair(what, key, value string) error {
	if faults := append(validation.IsQualifiedName(key), validation.IsValidLabelValue(value)...); len(faults) > 0 {
		return fmt.Errorf("%s %q=%q is invalid: %s", what, key, value, faults[0])
	}
	return nil
}

func (s *settings) completeKubelet() error {
	if s.class.Kubelet != nil {
		s.kubelet = *s.class.Kubelet.DeepCopy()
	}
	s.kubelet.MaxPods = &s.MaxPods
	if len(s.kubelet.ClusterDNS) == 0 && s.DNS.IsValid() {
		s.kubelet.ClusterDNS = []string{s.DNS.String()}
	}
	for _, text := range s.kubelet.ClusterDNS {
		if address, err := netip.ParseAddr(text); err != nil || address.Zone() != "" {
			return fmt.Errorf("spec.kubelet.clusterDNS: %q is not an IP address", text)
		}
	}
	for signal, text := range s.kubelet.EvictionSoftGracePeriod {
		period, err := time.ParseDuration(text)
		if err != nil || period < 0 {
			return fmt.Errorf("spec.kubelet.evictionSoftGracePeriod.%s: %q is not a duration such as 90s", signal, text)
		}
		s.kubelet.EvictionSoftGracePeriod[signal] = period.String()
	}
	return nil
}

func (s *settings) raid0() bool { return s.class.InstanceStorePolicy == awsv1.InstanceStoreRAID0 }
