package repair

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/disruption/pause"
	"github.com/joiner-autoscaler/joiner/internal/kube"
	"github.com/joiner-autoscaler/joiner/internal/provider"
)

// breakerPercent is the share of a NodePool that may be unhealthy. Beyond it the
// cause is probably not in the nodes, and new ones would fare no better.
const breakerPercent = 20

// Case is a node that has been unhealthy for longer than its provider tolerates.
type Case struct {
	Node  *corev1.Node
	Claim *karpv1.NodeClaim
	// Symptom is the condition, as in "Ready=False".
	Symptom string
	// Paused is the pause that covers the node's NodePool, or nil.
	Paused *joinerv1.DisruptionPause
	// TooMany, if set, says that so many nodes are unhealthy that this one is not repaired.
	TooMany string
}

// Triage finds the nodes to replace, in the order of their names.
func Triage(
	policies []provider.RepairPolicy, nodes []*corev1.Node, claims []*karpv1.NodeClaim, pauses []*joinerv1.DisruptionPause, now time.Time,
) []Case {
	// The empty NodePool name stands for the whole cluster.
	total, unhealthy := map[string]int{}, map[string]int{}
	count := func(tally map[string]int, node *corev1.Node) {
		tally[""]++
		if pool := node.Labels[karpv1.LabelNodePool]; pool != "" {
			tally[pool]++
		}
	}
	var cases []Case
	for _, pair := range kube.PairByProviderID(nodes, claims) {
		node, claim := pair.Node, pair.Claim
		if node == nil {
			continue
		}
		count(total, node)
		symptom, due, found := diagnose(policies, node, claim)
		if !found {
			continue
		}
		count(unhealthy, node)
		if claim != nil && !due.After(now) {
			cases = append(cases, Case{Node: node, Claim: claim, Symptom: symptom})
		}
	}
	for i := range cases {
		pool, scope := cases[i].Claim.Labels[karpv1.LabelNodePool], "the cluster"
		if pool != "" {
			scope = "pool " + pool
		}
		cases[i].Paused = pause.Covering(pauses, pool, now)
		if unhealthy[pool] > (total[pool]*breakerPercent+99)/100 {
			cases[i].TooMany = fmt.Sprintf("%d of the %d nodes in %s are unhealthy, which is more than %d%%; look for a common cause",
				unhealthy[pool], total[pool], scope, breakerPercent)
		}
	}
	return cases
}

// diagnose returns the condition whose tolerance runs out first, and when.
func diagnose(policies []provider.RepairPolicy, node *corev1.Node, claim *karpv1.NodeClaim) (symptom string, due time.Time, found bool) {
	for _, condition := range node.Status.Conditions {
		for _, policy := range policies {
			foreign := policy.Only != nil && claim != nil && !policy.Only.Serves(claim.Spec.NodeClassRef)
			if foreign || condition.Type != policy.Condition || condition.Status != policy.Status {
				continue
			}
			since := condition.LastTransitionTime.Time
			if since.IsZero() {
				since = node.CreationTimestamp.Time
			}
			if at := since.Add(policy.Tolerance); !found || at.Before(due) {
				symptom, due, found = fmt.Sprintf("%s=%s", condition.Type, condition.Status), at, true
			}
		}
	}
	return symptom, due, found
}
