package snapshot

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/disruption/move"
	readiness "github.com/joiner-autoscaler/joiner/internal/disruption/workload"
	"github.com/joiner-autoscaler/joiner/internal/hold"
	"github.com/joiner-autoscaler/joiner/internal/kube"
	"github.com/joiner-autoscaler/joiner/internal/planner"
	"github.com/joiner-autoscaler/joiner/internal/planner/billing"
)

// none is the index of a pool or node that does not exist.
const none = -1

// deadlineLead is how near a drain's deadline must be for its protected pods to be given room
// elsewhere: time enough to boot a node, but not to pay for an idle one for long.
const deadlineLead = 10 * time.Minute

// nodeState is a Node and its NodeClaim, with what Build has worked out about them.
type nodeState struct {
	NodeInfo
	// pool is its NodePool. If it is a team's, team is set, and teamPool is that one's index into the snapshot's Pools.
	pool, teamPool int
	team           *Team
	// labels are those of the Node and the NodeClaim, under their stable keys too.
	labels map[string]string
	// duplicate, if set, says which other Node has the same provider ID.
	duplicate string

	initialized, terminating, leaving bool
	// losesPodsSoon is set if the node is about to lose its pods, whatever protects them.
	losesPodsSoon bool
	// record says where a move has room for the node's pods.
	record move.Record

	reported measurement
	guess    launchGuess
	// usage is the capacity that counts against the pool's limits.
	usage planner.Resources

	// pods are bound to it and stay. incoming are the classes of other pods that it has room set aside for.
	pods                []BoundPod
	incoming, nominated []int
	// bookedFor names a ProvisioningRequest that some of the incoming are the placeholders of.
	bookedFor string
	// staticPods are the classes of its mirror pods.
	staticPods []int
}

// nodeName is the name that the planner knows the node by.
func (n *nodeState) nodeName() string {
	if n.Node != nil {
		return n.Node.Name
	}
	return n.Claim.Name
}

// gatherNodes pairs Nodes with NodeClaims by provider ID.
func (b *builder) gatherNodes() {
	pairs := kube.PairByProviderID(b.Nodes, b.NodeClaims)
	b.nodeStates = make([]nodeState, len(pairs))
	for i, pair := range pairs {
		b.nodeStates[i] = nodeState{NodeInfo: NodeInfo{Node: pair.Node, Claim: pair.Claim}, duplicate: pair.DuplicateProblem()}
	}
	if len(b.nodeStates) > len(b.Nodes) {
		slices.SortStableFunc(b.nodeStates, func(x, y nodeState) int { return strings.Compare(x.nodeName(), y.nodeName()) })
	}

	b.nodeNamed, b.claimNamed = make(map[string]int, len(b.Nodes)), make(map[string]int, len(b.NodeClaims))
	for i := range b.nodeStates {
		n := &b.nodeStates[i]
		if n.Node != nil {
			b.nodeNamed[n.Node.Name] = i
		}
		if n.Claim != nil {
			b.claimNamed[n.Claim.Name] = i
		}
		b.observe(n)
	}
}

func (b *builder) observe(n *nodeState) {
	n.initialized, n.terminating = kube.IsInitialized(n.Node, n.Claim), kube.IsTerminating(n.Node, n.Claim)
	n.record, n.leaving = move.Of(n.Claim)
	n.leaving = n.leaving || n.terminating
	n.losesPodsSoon = kube.IsShuttingDown(n.Node)
	if n.terminating && n.Claim != nil {
		deadline, err := time.Parse(time.RFC3339, n.Claim.Annotations[karpv1.AnnotationTerminationTimestamp])
		n.losesPodsSoon = n.losesPodsSoon || err == nil && deadline.Sub(b.Now) <= deadlineLead
	}

	n.labels = n.eventualLabels()
	n.pool = none
	if pool, found := b.poolNamed[n.ownLabels()[karpv1.LabelNodePool]]; found {
		n.pool = pool
	}
}

// ownLabels are those that say whose a node is. A kubelet can change its Node's, but not the NodeClaim's.
func (n *nodeState) ownLabels() map[string]string {
	if n.Claim != nil {
		return n.Claim.Labels
	}
	return n.labels
}

// eventualLabels returns the labels that a node has once it has booted. It copies a Node's only to add to them.
func (n *nodeState) eventualLabels() map[string]string {
	var labels map[string]string
	if n.Node != nil {
		labels = n.Node.Labels
	}
	shared := true
	set := func(key, value string) {
		if shared {
			own := make(map[string]string, len(labels))
			maps.Copy(own, labels)
			labels, shared = own, false
		}
		labels[key] = value
	}
	if !n.initialized {
		if n.Claim != nil {
			for key, value := range n.Claim.Labels {
				set(key, value)
			}
		}
		set(karpv1.LabelRegistered, "true")
		set(karpv1.LabelInitialized, "true")
	}
	for alias, stable := range kube.Aliases() {
		if labels[stable] == "" && labels[alias] != "" {
			set(stable, labels[alias])
		}
	}
	if labels[corev1.LabelHostname] == "" {
		set(corev1.LabelHostname, n.nodeName())
	}
	return labels
}

// destination returns the node that a NodeClaim's name, or else a node's, stands for, unless it is leaving.
func (b *builder) destination(name string) int {
	i, found := b.claimNamed[name]
	if !found {
		i, found = b.nodeNamed[name]
	}
	if !found || b.nodeStates[i].leaving {
		return none
	}
	return i
}

func (b *builder) describeNodes() {
	b.out.Nodes, b.out.NodeInfos = make([]planner.Node, len(b.nodeStates)), make([]NodeInfo, len(b.nodeStates))
	for i := range b.nodeStates {
		n := &b.nodeStates[i]
		node := planner.Node{
			Name:         n.nodeName(),
			Labels:       n.guess.over(n.labels),
			Taints:       n.lastingTaints(),
			Leaving:      n.leaving,
			Closed:       n.leaving || n.Withdrawn || n.isLost() || n.isCanary() && !n.initialized || readiness.BreaksPods(n.Claim),
			NoMoveTarget: !n.initialized || slices.Contains(b.out.ImpairedZones, n.labels[corev1.LabelTopologyZone]),
		}
		if n.pool != none {
			node.Pool = b.pools[n.pool].Name
		}
		if n.team != nil {
			node.TeamPool = n.team.String()
		}
		node.Capacity, node.Allocatable = n.reported.capacity, n.reported.allocatable
		if !n.initialized && n.Claim != nil {
			node.Capacity, node.Allocatable = b.estimate(n, node.Labels[corev1.LabelInstanceTypeStable])
		}
		node.Allocatable = b.withAttachLimits(n.pool, &node)
		for _, limit := range n.reported.attachments {
			node.Allocatable = node.Allocatable.With(limit.Name, limit.Value)
		}
		node.Price, node.Coverage = b.priceOf(n.pool, node.Labels)
		if node.Price == 0 && n.Claim != nil {
			// A cloud's controller may label the Node with another name for its type than the provider's.
			node.Price, node.Coverage = b.priceOf(n.pool, n.Claim.Labels)
		}
		node.Premium = premiumOf(n.Claim, node.Price)
		// A node does not report the GPUs that it has only through DRA.
		n.usage = withDefaults(node.Capacity, b.acceleratorsOf(n))
		if len(n.guess.candidates) > 0 {
			n.usage = b.largest(n)
		}
		b.out.Nodes[i], b.out.NodeInfos[i] = node, n.NodeInfo
	}
}

// isLost reports whether a node had a Node that has since gone, or stopped being Ready.
func (n *nodeState) isLost() bool {
	if n.Node == nil {
		return n.Claim.Status.Conditions.IsTrue(karpv1.ConditionRegistered)
	}
	return n.initialized && kube.IsDown(n.Node)
}

// lastingTaints returns the taints that a node has once it has booted and Joiner has lifted its own.
func (n *nodeState) lastingTaints() []corev1.Taint {
	var taints []corev1.Taint
	add := func(taint corev1.Taint) {
		if !slices.ContainsFunc(taints, func(t corev1.Taint) bool { return t.MatchTaint(&taint) }) {
			taints = append(taints, taint)
		}
	}
	var spec corev1.NodeSpec
	var labels map[string]string
	if n.Node != nil {
		spec, labels = n.Node.Spec, n.Node.Labels
	}
	booting := n.Claim != nil && !n.initialized
	if booting && labels[karpv1.LabelRegistered] != "true" && labels[karpv1.LabelDoNotSyncTaints] != "true" {
		for _, taint := range n.Claim.Spec.Taints {
			add(taint)
		}
	}
	for _, taint := range spec.Taints {
		ours := taint.Key == joinerv1.HeldTaintKey || taint.Key == karpv1.TaintKeyDisrupted && n.Claim != nil || move.IsOwnTaint(taint)
		passing := booting && (kube.IsTransientTaint(taint) || kube.IsStartupTaint(n.Claim, taint))
		// The cordon's taint lags the field, so only the field is read.
		if !ours && !passing && taint.Key != corev1.TaintNodeUnschedulable {
			add(taint)
		}
	}
	if spec.Unschedulable && !hold.HasOwnCordon(n.Node) {
		add(corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule})
	}
	slices.SortFunc(taints, func(a, b corev1.Taint) int { return cmp.Or(cmp.Compare(a.Key, b.Key), cmp.Compare(a.Effect, b.Effect)) })
	return taints
}

// priceOf prices a node by its pool's catalog, or else by any other. It returns zero if none lists it.
func (b *builder) priceOf(poolIndex int, labels map[string]string) (float64, billing.Coverage) {
	if poolIndex != none {
		if t, offering := b.pools[poolIndex].overlaid.offeringOf(labels); t != nil {
			return offering.Price, b.commitments.Coverage(t, &offering)
		}
	}
	for i := range b.pools {
		if t, offering := b.pools[i].listed.offeringOf(labels); t != nil {
			return offering.Price, b.commitments.Coverage(t, &offering)
		}
	}
	return 0, ""
}

// premiumOf returns the part of a node's price that was paid to spread replicas.
func premiumOf(claim *karpv1.NodeClaim, price float64) float64 {
	if claim == nil {
		return 0
	}
	premium, err := strconv.ParseFloat(claim.Annotations[joinerv1.PremiumAnnotation], 64)
	if err == nil && premium > 0 {
		return min(premium, price)
	}
	return 0
}
