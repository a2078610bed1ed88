package snapshot

import (
	"encoding/binary"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	featuretypes "k8s.io/component-helpers/nodedeclaredfeatures/types"
	"k8s.io/utils/ptr"

	"github.com/joiner-autoscaler/joiner/internal/kube"
	"github.com/joiner-autoscaler/joiner/internal/planner"
)

// role is how a pod comes by its node.
type role uint8

const (
	// movable pods are placed by the scheduler, and placed again if their node goes.
	movable role = iota
	// fixed pods end with their node, so the rules that brought them there no longer matter.
	fixed
	// everyNode is the pod that a DaemonSet will put on a new node.
	everyNode
)

// traits are all that a class is made from.
type traits struct {
	workload planner.Workload
	role     role
	// pod is any one of the pods, as admitted.
	pod     *corev1.Pod
	volumes volumeNeeds
	// claims is nil for a pod with no resource claims, and for a fixed one.
	claims *claimNeeds
	// features are those that a movable pod's node must declare.
	features []string
	// replica says that kube-scheduler spreads the pods by default, and hasBudget that a PodDisruptionBudget selects them.
	replica, hasBudget bool
	// defaulted says that the pod's topology spread constraints are kube-scheduler's.
	defaulted bool
}

// group is pods with one fingerprint, on their way to being a class.
type group struct {
	traits
	fingerprint string
	// merged is the group that stands for this one, once the cores' results are put together.
	merged *group

	members []*corev1.Pod
	// waiting are the members that need a node, and missing counts more that do not exist yet.
	waiting []*corev1.Pod
	missing int
	// planned groups become a class, and then have its index.
	planned bool
	class   int
}

// grouper sorts pods into groups. It is for one goroutine.
type grouper struct {
	*podReader
	groups   map[string]*group
	print    fingerprint
	siblings siblings
	// inferFrom is reused, as one for each pod would be allocated.
	inferFrom featuretypes.PodInfo
}

func (r *podReader) newGrouper() *grouper {
	return &grouper{podReader: r, groups: map[string]*group{}, siblings: siblings{}}
}

func (g *grouper) addPod(pod *corev1.Pod) *group {
	if found := g.siblings.groupOf(pod); found != nil {
		return found
	}
	t := traits{workload: g.owners.workloadOf(pod), pod: pod}
	if !kube.IsMovable(pod) {
		t.role = fixed
		if kube.IsMirror(pod) {
			t.workload = staticWorkload(pod)
		}
	}
	if g.expandWorkloads && isUnsaved(pod) {
		t.pod = g.admission.admit(pod)
	}
	t.volumes = g.storage.needsOf(pod, t.workload)
	if t.role == movable {
		t.claims = g.claims.needsOf(pod)
	}
	found := g.add(t)
	g.siblings.add(pod, found)
	return found
}

// addFuture adds pods that do not exist yet, and returns the group of the first.
func (g *grouper) addFuture(workload planner.Workload, role role, pod *corev1.Pod, count int) *group {
	t := traits{workload: workload, role: role, pod: g.admission.admit(pod), volumes: g.storage.needsOf(pod, workload)}
	if t.claims = g.claims.needsOfFuture(pod); t.claims != nil && len(t.claims.leads) > 0 && count > 1 {
		g.addFuture(workload, role, pod, count-1)
		count = 1
	}
	if t.volumes.exclusive != "" && t.volumes.refused == "" && count > 1 {
		rest := t
		rest.volumes.refused = takenReason(t.volumes.exclusive)
		g.add(rest).addMissing(count - 1)
		count = 1
	}
	first := g.add(t)
	first.addMissing(count)
	return first
}

func (g *group) addMissing(count int) {
	g.planned, g.missing = true, g.missing+count
}

func (g *grouper) add(t traits) *group {
	if t.role == movable {
		own := t.pod
		t.pod, t.features = g.defaultSpread.apply(own, t.workload), g.featuresOf(own)
		t.defaulted = t.pod != own
	}
	t.replica = t.role == movable && t.pod.DeletionTimestamp == nil && isReplicated(t.workload, t.pod)
	t.hasBudget = t.replica && len(g.pdbs.Covering(t.pod)) > 0
	g.print.take(t, g.podReader)
	found := g.groups[string(g.print.bytes)]
	if found == nil {
		found = &group{traits: t, fingerprint: string(g.print.bytes)}
		g.groups[found.fingerprint] = found
	}
	return found
}

// absorb takes over the groups of another grouper, which has yet to count anything in them.
func (g *grouper) absorb(other *grouper) {
	for fingerprint, theirs := range other.groups {
		theirs.merged = g.groups[fingerprint]
		if theirs.merged == nil {
			theirs.merged, g.groups[fingerprint] = theirs, theirs
		}
	}
}

// fingerprint spells out everything that podReader.class reads, so that any pod of a group gives
// the same class. It starts with the workload, which makes its order the order of the classes.
// Whatever it reads, siblings.groupOf must compare.
type fingerprint struct {
	bytes []byte
	names []string
}

func (f *fingerprint) take(t traits, r *podReader) {
	pod, spec := t.pod, &t.pod.Spec
	f.bytes = f.bytes[:0]
	f.text(t.workload.Namespace, t.workload.Name, t.workload.Kind)
	f.number(int64(t.role))
	f.text(strconv.FormatBool(pod.DeletionTimestamp != nil), strconv.FormatBool(t.replica), strconv.FormatBool(t.hasBudget),
		strconv.FormatBool(t.defaulted))
	f.number(int64(r.admission.priority(spec)))
	if len(r.selectedKeys) > 0 {
		f.labels(pod.Labels, r.selectedKeys)
	}
	f.requests(pod)
	for port := range hostPorts(spec) {
		f.text(port.IP, string(port.Protocol))
		f.number(int64(port.Port))
	}
	f.text("volumes")
	f.text(t.volumes.own...)
	for _, volume := range t.volumes.shared {
		f.text("shared", volume.Driver, volume.ID)
	}
	if t.role == fixed {
		for i := range requiredAntiAffinity(spec) {
			f.message(&requiredAntiAffinity(spec)[i])
		}
		return
	}

	f.text("rules", t.volumes.refused)
	f.number(int64(len(t.features)))
	f.text(t.features...)
	if t.claims != nil {
		f.claims(t.claims)
	}
	f.selector(t.volumes.where)
	f.labels(spec.NodeSelector, nil)
	if spec.Affinity != nil {
		f.message(spec.Affinity)
	}
	f.text("spread")
	for i := range spec.TopologySpreadConstraints {
		f.message(&spec.TopologySpreadConstraints[i])
	}
	for _, toleration := range spec.Tolerations {
		if isDistinctive(toleration) {
			f.text(toleration.Key, string(operatorOf(toleration)), toleration.Value, string(toleration.Effect))
		}
	}
}

func (f *fingerprint) text(texts ...string) {
	for _, text := range texts {
		f.bytes = append(append(f.bytes, text...), 0)
	}
}

func (f *fingerprint) number(n int64) {
	f.bytes = binary.AppendVarint(f.bytes, n)
}

// labels writes those with the given keys, or all if that is nil.
func (f *fingerprint) labels(labels map[string]string, only map[string]bool) {
	f.names = f.names[:0]
	for key := range labels {
		if only == nil || only[key] {
			f.names = append(f.names, key)
		}
	}
	slices.Sort(f.names)
	f.number(int64(len(f.names)))
	for _, key := range f.names {
		f.text(key, labels[key])
	}
}

// requests writes what a pod's size is computed from, which is far quicker than computing it.
func (f *fingerprint) requests(pod *corev1.Pod) {
	if isResizing(pod) {
		f.text("resizing")
		f.resources(RequestsOf(pod).List())
		return
	}
	for i := range pod.Spec.InitContainers {
		container := &pod.Spec.InitContainers[i]
		f.text("init", string(ptr.Deref(container.RestartPolicy, "")))
		f.resources(container.Resources.Requests)
	}
	for i := range pod.Spec.Containers {
		f.resources(pod.Spec.Containers[i].Resources.Requests)
	}
	f.text("pod")
	f.resources(pod.Spec.Overhead)
	if pod.Spec.Resources != nil {
		f.resources(pod.Spec.Resources.Requests)
	}
}

func (f *fingerprint) resources(list corev1.ResourceList) {
	f.number(int64(len(list)))
	if len(list) == 0 {
		return
	}
	// The usual list needs neither ranging over nor sorting.
	cpu, hasCPU := list[corev1.ResourceCPU]
	if memory, hasMemory := list[corev1.ResourceMemory]; len(list) == 2 && hasCPU && hasMemory {
		f.quantity(string(corev1.ResourceCPU), &cpu)
		f.quantity(string(corev1.ResourceMemory), &memory)
		return
	}
	f.names = f.names[:0]
	for name := range list {
		f.names = append(f.names, string(name))
	}
	slices.Sort(f.names)
	for _, name := range f.names {
		quantity := list[corev1.ResourceName(name)]
		f.quantity(name, &quantity)
	}
}

func (f *fingerprint) quantity(name string, quantity *resource.Quantity) {
	f.text(name)
	f.number(quantity.Value())
	f.number(quantity.MilliValue())
}

func (f *fingerprint) selector(selector planner.Selector) {
	for _, clause := range selector {
		f.text(clause.Source)
		for _, term := range clause.AnyOf {
			f.number(int64(len(term)))
			for _, r := range term {
				f.text(r.Key, string(r.Operator))
				f.number(int64(len(r.Values)))
				f.text(r.Values...)
			}
		}
	}
}

// protobuf is an API type. Its encoding sorts maps, so equal values give equal bytes.
type protobuf interface {
	Size() int
	MarshalToSizedBuffer([]byte) (int, error)
}

func (f *fingerprint) message(message protobuf) {
	size := message.Size()
	f.number(int64(size))
	start := len(f.bytes)
	f.bytes = slices.Grow(f.bytes, size)[:start+size]
	_, _ = message.MarshalToSizedBuffer(f.bytes[start:]) // Only types that hold times or raw data can fail.
}
