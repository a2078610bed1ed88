package snapshot

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/nodedeclaredfeatures/features"

	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/planner"
)

// recentNode is the age up to which a node shows what features its pool's next one will declare. An image may
// change without drift, so an older one does not.
const recentNode = time.Hour

// featuresOf returns the features that a pod's node must declare, by kube-scheduler's own library.
func (g *grouper) featuresOf(pod *corev1.Pod) (needed []string) {
	g.inferFrom.Spec = &pod.Spec
	for _, feature := range features.AllFeatures {
		if feature.InferForScheduling(&g.inferFrom) {
			needed = append(needed, feature.Name())
		}
	}
	return needed
}

// lacksFeature needs an initialized node.
func (n *nodeState) lacksFeature(name string) bool {
	return !slices.Contains(n.Node.Status.DeclaredFeatures, name)
}

// requireFeatures keeps classes off the nodes that do not declare the features that they need.
func (b *builder) requireFeatures(pools []poolNodes) {
	clauses := map[string]planner.Selector{}
	for class, needed := range b.featureNeeds {
		for _, name := range needed {
			if _, known := clauses[name]; !known {
				clauses[name] = b.featureSelector(name, pools)
			}
			b.out.Classes[class].Needs = slices.Concat(b.out.Classes[class].Needs, clauses[name])
		}
	}
}

// featureSelector selects the nodes that declare a feature, and those yet to boot whose pool may give it to them.
// It is empty if a pod runs without the feature that it needs, since kube-scheduler then does not ask for it.
func (b *builder) featureSelector(name string, pools []poolNodes) planner.Selector {
	var having, lacking, poolsWithout []string
	for i := range b.nodeStates {
		switch n := &b.nodeStates[i]; {
		case !n.initialized:
		case !n.lacksFeature(name):
			having = append(having, n.nodeName())
		case slices.ContainsFunc(n.pods, func(p BoundPod) bool { return slices.Contains(b.featureNeeds[p.Class], name) }):
			return nil
		default:
			lacking = append(lacking, n.nodeName())
		}
	}
	for _, p := range pools[:len(b.pools)] {
		if p.lacksFeature(name, b.Now) {
			poolsWithout = append(poolsWithout, b.pools[p.pool].Name)
		}
	}
	return planner.Selector{{Source: "the pod", Text: "a node that declares the feature " + name, AnyOf: []planner.Term{
		{is(planner.NodeNameKey, having...)},
		{
			{Key: planner.NodeNameKey, Operator: planner.NotIn, Values: lacking},
			{Key: karpv1.LabelNodePool, Operator: planner.NotIn, Values: poolsWithout},
		},
	}}}
}

// lacksFeature reports whether a pool has recent nodes that are up to date, and none of them declares a feature.
func (p poolNodes) lacksFeature(name string, now time.Time) (lacks bool) {
	for _, n := range p.nodes {
		drifted := n.Claim != nil && n.Claim.Status.Conditions.IsTrue(karpv1.ConditionDrifted)
		if n.initialized && !drifted && now.Sub(n.Node.CreationTimestamp.Time) < recentNode {
			if lacks = n.lacksFeature(name); !lacks {
				break
			}
		}
	}
	return lacks
}
