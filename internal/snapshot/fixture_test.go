package snapshot

import (
	"cmp"
	"fmt"
	"strings"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	"github.com/joiner-autoscaler/joiner/internal/planner"
)

const (
	zoneKey = corev1.LabelTopologyZone
	hostKey = corev1.LabelHostname
	typeKey = corev1.LabelInstanceTypeStable
)

func noon() time.Time { return time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC) }

// object is one manifest: a kind, a name, and YAML flow-style entries for the rest.
type object struct {
	kind, name         string
	meta, spec, status string
	// rest is for kinds whose fields are at the top level.
	rest string
}

func join(entries ...string) string {
	var kept []string
	for _, entry := range entries {
		if entry != "" {
			kept = append(kept, entry)
		}
	}
	return strings.Join(kept, ", ")
}

func (o object) withMeta(entries string) object   { o.meta = join(o.meta, entries); return o }
func (o object) withSpec(entries string) object   { o.spec = join(o.spec, entries); return o }
func (o object) withStatus(entries string) object { o.status = entries; return o }
func (o object) deleted() object                  { return o.withMeta("deletionTimestamp: '2026-01-01T12:00:00Z'") }

func (o object) ownedBy(kind, name string) object {
	return o.withMeta(fmt.Sprintf("ownerReferences: [{apiVersion: apps/v1, kind: %s, name: %s, uid: x, controller: true}]", kind, name))
}

func decode[T any](t testing.TB, o object, namespaced bool, into *[]*T) {
	t.Helper()
	meta := join("name: "+o.name, o.meta)
	if namespaced && !strings.Contains(o.meta, "namespace:") {
		meta += ", namespace: default"
	}
	text := join("metadata: {"+meta+"}", o.rest)
	if o.spec != "" {
		text += ", spec: {" + o.spec + "}"
	}
	if o.status != "" {
		text += ", status: {" + o.status + "}"
	}
	decoded := new(T)
	if err := yaml.UnmarshalStrict([]byte("{"+text+"}"), decoded); err != nil {
		t.Fatalf("%s {%s}: %v", o.kind, text, err)
	}
	*into = append(*into, decoded)
}

func objectsOf(t testing.TB, manifests ...object) *Objects {
	t.Helper()
	all := &Objects{}
	for _, o := range manifests {
		map[string]func(){
			"NodePool":       func() { decode(t, o, false, &all.NodePools) },
			"NodeClaim":      func() { decode(t, o, false, &all.NodeClaims) },
			"NodeOverlay":    func() { decode(t, o, false, &all.Overlays) },
			"NodePoolPolicy": func() { decode(t, o, false, &all.Policies) },
			"Commitment":     func() { decode(t, o, false, &all.Commitments) },
			"TeamPool":       func() { decode(t, o, true, &all.TeamPools) },
			"CapacityBuffer": func() { decode(t, o, true, &all.Buffers) },
			"Node":           func() { decode(t, o, false, &all.Nodes) },
			"Pod":            func() { decode(t, o, true, &all.Pods) },
			"Namespace":      func() { decode(t, o, false, &all.Namespaces) },
			"Service":        func() { decode(t, o, true, &all.Services) },
			"RC":             func() { decode(t, o, true, &all.ReplicationControllers) },
			"PodTemplate":    func() { decode(t, o, true, &all.PodTemplates) },
			"PDB":            func() { decode(t, o, true, &all.Budgets) },
			"DaemonSet":      func() { decode(t, o, true, &all.DaemonSets) },
			"Deployment":     func() { decode(t, o, true, &all.Deployments) },
			"ReplicaSet":     func() { decode(t, o, true, &all.ReplicaSets) },
			"StatefulSet":    func() { decode(t, o, true, &all.StatefulSets) },
			"Job":            func() { decode(t, o, true, &all.Jobs) },
			"CronJob":        func() { decode(t, o, true, &all.CronJobs) },
			"LimitRange":     func() { decode(t, o, true, &all.LimitRanges) },
			"RuntimeClass":   func() { decode(t, o, false, &all.RuntimeClasses) },
			"PriorityClass":  func() { decode(t, o, false, &all.PriorityClasses) },
			"PVC":            func() { decode(t, o, true, &all.VolumeClaims) },
			"PV":             func() { decode(t, o, false, &all.Volumes) },
			"StorageClass":   func() { decode(t, o, false, &all.StorageClasses) },
			"CSINode":        func() { decode(t, o, false, &all.CSINodes) },
			"DeviceClass":    func() { decode(t, o, false, &all.DeviceClasses) },
			"ResourceSlice":  func() { decode(t, o, false, &all.ResourceSlices) },
			"ResourceClaim":  func() { decode(t, o, true, &all.ResourceClaims) },
			"ClaimTemplate":  func() { decode(t, o, true, &all.ResourceClaimTemplates) },
		}[o.kind]()
	}
	return all
}

const classRef = "nodeClassRef: {group: joiner.dev, kind: SimNodeClass, name: default}"

// nodePool takes entries for the template's spec.
func nodePool(name, template string) object {
	return object{kind: "NodePool", name: name, spec: "template: {spec: {" + join(classRef, template) + "}}"}
}

func general() object { return nodePool("general", "") }

// smallLabels are those of a small on-demand node of the pool general.
const smallLabels = "karpenter.sh/nodepool: general, node.kubernetes.io/instance-type: small, topology.kubernetes.io/zone: a, karpenter.sh/capacity-type: on-demand"

const smallSize = "capacity: {cpu: 2, memory: 8Gi, pods: 110}, allocatable: {cpu: 2, memory: 8Gi, pods: 110}"

// joiningNode has joined, but Joiner has not registered it.
func joiningNode(name, labels string) object {
	return object{
		kind: "Node", name: name, meta: "labels: {" + join(smallLabels, labels) + "}", spec: "providerID: sim-" + name,
		status: smallSize + ", conditions: [{type: Ready, status: 'True'}]",
	}
}

func node(name string) object {
	return joiningNode(name, "karpenter.sh/registered: 'true', karpenter.sh/initialized: 'true'")
}

// launchedClaim is named after its node, with "-NodeClaim" added.
func launchedClaim(node, status string) object {
	return object{
		kind: "NodeClaim", name: node + "-claim", meta: "labels: {" + smallLabels + "}", spec: classRef,
		status: join("providerID: sim-"+node, smallSize, status),
	}
}

const initialized = "{type: Initialized, status: 'True', lastTransitionTime: '2026-01-01T11:00:00Z'}"

func claim(node string) object { return launchedClaim(node, "conditions: ["+initialized+"]") }

func driftedClaim(node string) object {
	return launchedClaim(node, "conditions: ["+initialized+", {type: Drifted, status: 'True'}]")
}

func unlaunchedClaim(name, requirements string) object {
	return object{kind: "NodeClaim", name: name, meta: "labels: {karpenter.sh/nodepool: general}", spec: classRef + ", requirements: [" + requirements + "]"}
}

// podSpec adds one container that requests a core, unless the entries have their own.
func podSpec(entries string) string {
	if strings.Contains(entries, "containers:") {
		return entries
	}
	return join("containers: [{name: app, resources: {requests: {cpu: 1}}}]", entries)
}

const saved = "creationTimestamp: '2026-01-01T10:00:00Z'"

func pendingPod(name, spec string) object {
	return object{
		kind: "Pod", name: name, meta: saved + ", uid: " + name, spec: podSpec(spec),
		status: "phase: Pending, conditions: [{type: PodScheduled, status: 'False', reason: Unschedulable}]",
	}
}

func runningPod(name, node, spec string) object {
	return pendingPod(name, spec).withSpec("nodeName: " + node).withStatus("phase: Running")
}

func template(name, spec string) string {
	return "template: {metadata: {labels: {app: " + name + "}}, spec: {" + podSpec(spec) + "}}"
}

func workloadOf(kind, name, entries, spec string) object {
	return object{kind: kind, name: name, spec: join(entries, template(name, spec))}
}

func deployment(name string, replicas int, spec string) object {
	return workloadOf("Deployment", name, fmt.Sprint("replicas: ", replicas), spec)
}

func quantities(pairs ...string) corev1.ResourceList {
	list := corev1.ResourceList{}
	for _, pair := range pairs {
		name, value, _ := strings.Cut(pair, "=")
		list[corev1.ResourceName(name)] = resource.MustParse(value)
	}
	return list
}

func amounts(pairs ...string) planner.Resources { return planner.ResourcesOf(quantities(pairs...)) }

func testTypes() []joinerv1.InstanceType {
	sized := func(name string, price float64, size ...string) joinerv1.InstanceType {
		return joinerv1.InstanceType{
			Name: name, Labels: map[string]string{typeKey: name, corev1.LabelArchStable: "amd64", "example.com/rack": "1"},
			Capacity: quantities(size...), Allocatable: quantities(size...),
			Offerings: []joinerv1.Offering{
				{Zone: "b", CapacityType: "on-demand", Price: 2 * price},
				{Zone: "a", CapacityType: "on-demand", Price: price},
				{Zone: "a", CapacityType: "spot", Price: price / 2, Unavailable: true},
			},
		}
	}
	return []joinerv1.InstanceType{
		sized("small", 1, "cpu=2", "memory=8Gi", "pods=110"),
		sized("large", 4, "cpu=8", "memory=16Gi", "pods=110"),
		sized("gpu", 8, "cpu=4", "memory=64Gi", "pods=110", "nvidia.com/gpu=2"),
	}
}

// withOfferings gives every pool the test types, unless the options have offerings.
func withOfferings(objects *Objects, options Options) Options {
	options.Now = cmp.Or(options.Now, noon())
	if options.Offerings == nil {
		options.Offerings = map[string]PoolOfferings{}
		types := testTypes()
		for _, pool := range objects.NodePools {
			options.Offerings[pool.Name] = PoolOfferings{Types: types, ClassFingerprint: "v1"}
		}
	}
	return options
}

func build(t testing.TB, options Options, manifests ...object) *Snapshot {
	t.Helper()
	objects := objectsOf(t, manifests...)
	return Build(objects, withOfferings(objects, options))
}

// onlyClass returns the class of the one workload among the manifests.
func onlyClass(t *testing.T, options Options, manifests ...object) planner.Class {
	t.Helper()
	classes := build(t, options, manifests...).Classes
	if len(classes) != 1 {
		t.Fatalf("got %d classes, want 1: %+v", len(classes), classes)
	}
	return classes[0]
}

func (s *Snapshot) nodeNamed(t *testing.T, name string) (planner.Node, NodeInfo) {
	t.Helper()
	for i, node := range s.Nodes {
		if node.Name == name {
			return node, s.NodeInfos[i]
		}
	}
	t.Fatalf("no node %s", name)
	return planner.Node{}, NodeInfo{}
}

// tally counts pods by the name of their workload.
func (s *Snapshot) tally(countByClass []planner.PodCount) map[string]int {
	counts := map[string]int{}
	for _, share := range countByClass {
		counts[s.Classes[share.Class].Workload.Name] += share.Count
	}
	return counts
}

// pending counts pending pods by "Kind/name".
func (s *Snapshot) pending() map[string]int {
	counts := map[string]int{}
	for _, class := range s.Classes {
		if class.Pending > 0 {
			counts[class.Workload.Kind+"/"+class.Workload.Name] += class.Pending
		}
	}
	return counts
}

// spell writes a selector as "source: a or b; source: c".
func spell(selector planner.Selector) string {
	var clauses []string
	for _, clause := range selector {
		var terms []string
		for _, term := range clause.AnyOf {
			terms = append(terms, term.String())
		}
		clauses = append(clauses, clause.Source+": "+strings.Join(terms, " or "))
	}
	return strings.NewReplacer(zoneKey, "zone", hostKey, "host").Replace(strings.Join(clauses, "; "))
}

func expect[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	sameTime := gocmp.Comparer(func(a, b metav1.Time) bool { return a.Equal(&b) })
	if diff := gocmp.Diff(want, got, cmpopts.EquateEmpty(), sameTime); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// expectReason wants a reason that holds the text, or none if the text is empty.
func expectReason(t *testing.T, got, want string) {
	t.Helper()
	if !strings.Contains(got, want) || want == "" && got != "" {
		t.Errorf("the reason is %q, want %q", got, want)
	}
}
