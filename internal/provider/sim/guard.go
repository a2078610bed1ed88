package sim

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/provider/sim/kubelet"
)

// refuseRealCluster fails if real pods could be scheduled to fake nodes, or if that cannot be checked.
func refuseRealCluster(ctx context.Context, reader client.Reader) error {
	nodes, nodesErr := listInPages[corev1.Node](ctx, reader, &corev1.NodeList{})
	claims, claimsErr := listInPages[karpv1.NodeClaim](ctx, reader, &karpv1.NodeClaimList{})
	if err := cmp.Or(nodesErr, claimsErr); err != nil {
		return fmt.Errorf("checking that this is not a real cluster: %w", err)
	}
	if sign := signOfRealCluster(nodes, claims); sign != "" {
		return fmt.Errorf("the sim provider will not run here, as its fake nodes would take real pods: %s; use `joiner demo`, kind or k3d", sign)
	}
	return nil
}

func signOfRealCluster(nodes []corev1.Node, claims []karpv1.NodeClaim) string {
	for i := range nodes {
		if sign := signOfRealCloud(&nodes[i]); sign != "" {
			return fmt.Sprintf("Node %s belongs to a real cloud (%s)", nodes[i].Name, sign)
		}
	}
	for i := range claims {
		if !owns(&claims[i]) {
			return fmt.Sprintf("NodeClaim %s belongs to another provider", claims[i].Name)
		}
	}
	return ""
}

func signOfRealCloud(node *corev1.Node) string {
	local := []string{kubelet.ProviderIDPrefix, "kind://", "k3s://", "kwok://"}
	id := node.Spec.ProviderID
	if strings.HasPrefix(id, kubelet.ProviderIDPrefix) {
		return "" // It may carry a real cloud's labels, from manifests written for one.
	}
	if id != "" && !slices.ContainsFunc(local, func(prefix string) bool { return strings.HasPrefix(id, prefix) }) {
		return id
	}
	// A cloud's Node has no provider ID until that cloud's controller gives it one.
	for _, taint := range node.Spec.Taints {
		if id == "" && taint.Key == "node.cloudprovider.kubernetes.io/uninitialized" {
			return "it has the taint " + taint.Key
		}
	}
	managed := []string{"eks.amazonaws.com", "cloud.google.com", "kubernetes.azure.com"}
	for _, key := range slices.Sorted(maps.Keys(node.Labels)) {
		if domain, _, _ := strings.Cut(key, "/"); slices.Contains(managed, domain) {
			return "it has the label " + key
		}
	}
	return ""
}

// owns reports whether a NodeClaim has a simulated instance, or was made to get one.
func owns(claim *karpv1.NodeClaim) bool {
	if id := claim.Status.ProviderID; id != "" {
		return strings.HasPrefix(id, kubelet.ProviderIDPrefix)
	}
	return isSimClass(claim.Spec.NodeClassRef) || strings.HasPrefix(claim.Annotations[joinerv1.ClassFingerprintAnnotation], fingerprintPrefix)
}
