package scenario

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/planner"
	"github.com/joiner-autoscaler/joiner/internal/snapshot"
)

// Cluster describes a running cluster of the Fleet kind.
type Cluster struct {
	// Pods run on the Nodes, beside those of the DaemonSets.
	Nodes, Pods int
	// Pending pods belong to new Deployments.
	Pending int
	// Slack is the most by which a node is larger than its pods need: with 1, up to twice as large.
	// Each node is the cheapest of its size, so slack is all that there is to save, beside packing.
	Slack float64
	Seed  uint64
}

// Now is when a running cluster is looked at. Its nodes and pods are a day old by then.
func Now() time.Time {
	return time.Date(2026, time.January, 2, 0, 0, 0, 0, time.UTC)
}

// Generate returns the cluster's objects, with a NodeClaim for each Node. No running pod breaks a rule.
func (c Cluster) Generate(catalog []joinerv1.InstanceType) (*snapshot.Objects, error) {
	profile, _ := Fleet.profile()
	pool := profile.pools[0]
	zones := offersByZone(pool, catalog)
	if len(zones) == 0 {
		return nil, errors.New("the catalog has no on-demand amd64 type of the c, m or r category")
	}
	if least := mostApart + len(zones); c.Nodes < least || c.Pods < 1 {
		return nil, fmt.Errorf("a running cluster needs a pod and at least %d nodes", least)
	}

	random := rand.New(rand.NewPCG(c.Seed, 0))
	running := profile.deployments(random, "svc", c.Pods)
	objects := WithPods(&snapshot.Objects{NodePools: profile.pools, DaemonSets: daemonSets(), Deployments: running})
	for index, pods := range distribute(objects.Pods, c.Nodes, len(zones)) {
		for _, set := range objects.DaemonSets {
			pod := newPod("DaemonSet", set, set.Spec.Template, index)
			pods, objects.Pods = append(pods, pod), append(objects.Pods, pod)
		}
		offers := zones[index%len(zones)]
		chosen, ok := cheapestHolding(offers, pods, 1+c.Slack*random.Float64())
		if !ok {
			// Some zones have only small types.
			chosen, ok = cheapestHolding(offers, pods, 1)
		}
		if !ok {
			return nil, fmt.Errorf("no type in the catalog holds the %d pods of node %d", len(pods), index)
		}
		node, claim := chosen.nodeAndClaim(pool, fmt.Sprintf("%s-%05d", pool.Name, index))
		objects.Nodes, objects.NodeClaims = append(objects.Nodes, node), append(objects.NodeClaims, claim)
		for _, pod := range pods {
			pod.Spec.NodeName = node.Name
			pod.Status = corev1.PodStatus{Phase: corev1.PodRunning, StartTime: &node.CreationTimestamp, Conditions: []corev1.PodCondition{
				{Type: corev1.PodScheduled, Status: corev1.ConditionTrue}, {Type: corev1.PodReady, Status: corev1.ConditionTrue},
			}}
		}
	}

	var arriving []*appsv1.Deployment
	if c.Pending > 0 {
		objects.Deployments = profile.deployments(random, "new", c.Pending)
		arriving = objects.Deployments
		objects = WithPods(objects)
	}
	objects.Deployments = slices.Concat(running, arriving)
	return objects, nil
}

// distribute assigns pods to the zones in turn, and within a zone to the nodes in turn.
// Replicas are listed together, so that spreads them over both zones and hosts.
func distribute(pods []*corev1.Pod, nodes, zones int) [][]*corev1.Pod {
	byNode := make([][]*corev1.Pod, nodes)
	for i, pod := range pods {
		zone, turn := i%zones, i/zones
		nodesInZone := (nodes - zone + zones - 1) / zones
		node := zone + turn%nodesInZone*zones
		byNode[node] = append(byNode[node], pod)
	}
	return byNode
}

type offer struct {
	*joinerv1.InstanceType
	labels map[string]string
	price  float64
}

// offersByZone lists what the NodePool may launch in each zone, cheapest first.
func offersByZone(pool *karpv1.NodePool, catalog []joinerv1.InstanceType) [][]offer {
	spec := pool.Spec.Template.Spec
	var allowed planner.Term
	for _, r := range spec.Requirements {
		allowed = append(allowed, planner.Requirement{Key: r.Key, Operator: planner.Operator(r.Operator), Values: r.Values})
	}
	byZone := map[string][]offer{}
	for i := range catalog {
		for _, offering := range catalog[i].Offerings {
			labels := map[string]string{
				corev1.LabelTopologyZone: offering.Zone, karpv1.LabelCapacityType: offering.CapacityType,
				karpv1.LabelNodePool: pool.Name, spec.NodeClassRef.LabelKey(): spec.NodeClassRef.Name,
			}
			maps.Copy(labels, catalog[i].Labels)
			if allowed.Matches(labels) {
				byZone[offering.Zone] = append(byZone[offering.Zone], offer{&catalog[i], labels, offering.Price})
			}
		}
	}
	var zones [][]offer
	for _, zone := range slices.Sorted(maps.Keys(byZone)) {
		slices.SortStableFunc(byZone[zone], func(a, b offer) int { return cmp.Compare(a.price, b.price) })
		zones = append(zones, byZone[zone])
	}
	return zones
}

func cheapestHolding(offers []offer, pods []*corev1.Pod, factor float64) (offer, bool) {
	var cpu, memory float64
	for _, pod := range pods {
		requests := pod.Spec.Containers[0].Resources.Requests
		cpu += float64(requests.Cpu().MilliValue()) * factor
		memory += float64(requests.Memory().Value()) * factor
	}
	for _, candidate := range offers {
		room := candidate.Allocatable
		if float64(room.Cpu().MilliValue()) >= cpu && float64(room.Memory().Value()) >= memory && room.Pods().Value() >= int64(len(pods)) {
			return candidate, true
		}
	}
	return offer{}, false
}

func (o offer) nodeAndClaim(pool *karpv1.NodePool, name string) (*corev1.Node, *karpv1.NodeClaim) {
	created, providerID := Now().Add(-24*time.Hour), "sim://"+name
	meta := func(kind string) metav1.ObjectMeta {
		return metav1.ObjectMeta{
			Name: name, UID: types.UID(kind + "-" + name), Labels: maps.Clone(o.labels), CreationTimestamp: metav1.NewTime(created),
		}
	}
	node := &corev1.Node{
		ObjectMeta: meta("Node"),
		Spec:       corev1.NodeSpec{ProviderID: providerID},
		Status: corev1.NodeStatus{
			Capacity: o.Capacity.DeepCopy(), Allocatable: o.Allocatable.DeepCopy(),
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
		},
	}
	maps.Copy(node.Labels, map[string]string{corev1.LabelHostname: name, karpv1.LabelRegistered: "true", karpv1.LabelInitialized: "true"})

	claim := &karpv1.NodeClaim{
		ObjectMeta: meta("NodeClaim"),
		Spec:       karpv1.NodeClaimSpec{NodeClaimTemplateSpec: pool.Spec.Template.Spec},
		Status:     karpv1.NodeClaimStatus{ProviderID: providerID, NodeName: name, Capacity: o.Capacity, Allocatable: o.Allocatable},
	}
	for _, stage := range []string{
		karpv1.ConditionLaunched, karpv1.ConditionRegistered, karpv1.ConditionInitialized, karpv1.ConditionReady,
	} {
		claim.EditConditions(created).SetTrue(stage)
	}
	return node, claim
}
