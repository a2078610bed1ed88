package engine

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/disruption/move"
	"github.com/joiner-autoscaler/joiner/internal/kube"
	"github.com/joiner-autoscaler/joiner/internal/nodepool"
	"github.com/joiner-autoscaler/joiner/internal/rollout"
	"github.com/joiner-autoscaler/joiner/internal/snapshot"
)

// fixture is a cluster in which nothing happens but the Engine's actions and what the test does.
type fixture struct {
	snapshot.Objects
	t          *testing.T
	now        time.Time
	engine     *Engine
	pool       *karpv1.NodePool
	types      []joinerv1.InstanceType
	nominated  map[string]bool
	standings  map[string]*rollout.State
	rollingOut map[string]*rollout.State
	// evictionCost is the controller's default.
	evictionCost time.Duration
	// refusesMark, if set, says which pods cannot be patched.
	refusesMark  func(*corev1.Pod) bool
	gates        snapshot.Gates
	driftProblem string
	// extensions may be nil.
	extensions Extensions
	// done gathers all actions so far.
	done Actions
}

// newFixture sells small (2 cores, $0.10) and medium (4 cores, $0.15) nodes in zones a and b.
func newFixture(t *testing.T) *fixture {
	f := &fixture{t: t, now: time.Date(2026, 1, 5, 8, 0, 0, 0, time.UTC), engine: New(DefaultSettings()), nominated: map[string]bool{}}
	f.pool = &karpv1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: "p"}}
	f.pool.Spec.Template.Spec.NodeClassRef = karpv1.NodeClassReference{Group: "joiner.dev", Kind: "SimNodeClass", Name: "default"}
	f.pool.Spec.Disruption.ConsolidateAfter = "0s"
	f.pool.EditConditions(f.now).SetTrue(karpv1.ConditionReady)
	f.NodePools = []*karpv1.NodePool{f.pool}
	for i, name := range []string{"small", "medium"} {
		size := corev1.ResourceList{corev1.ResourceCPU: *resource.NewQuantity(int64(2+2*i), resource.DecimalSI), corev1.ResourcePods: resource.MustParse("110")}
		it := joinerv1.InstanceType{Name: name, Labels: map[string]string{corev1.LabelInstanceTypeStable: name}, Capacity: size, Allocatable: size}
		for _, zone := range []string{"a", "b"} {
			it.Offerings = append(it.Offerings, joinerv1.Offering{Zone: zone, CapacityType: karpv1.CapacityTypeOnDemand, Price: 0.10 + 0.05*float64(i)})
		}
		f.types = append(f.types, it)
	}
	return f
}

// run adds a node in zone a, with one pod of each size in cores.
func (f *fixture) run(name, instanceType string, cores ...string) {
	claim := &karpv1.NodeClaim{ObjectMeta: metav1.ObjectMeta{
		Name: name, Labels: nodepool.Labels(f.pool), Annotations: map[string]string{joinerv1.ClassFingerprintAnnotation: "v1"},
	}}
	f.NodeClaims = append(f.NodeClaims, claim)
	f.boot(claim, instanceType)
	for _, size := range cores {
		f.addPod(name, size)
	}
}

func (f *fixture) boot(claim *karpv1.NodeClaim, instanceType string) {
	it := f.types[slices.IndexFunc(f.types, func(it joinerv1.InstanceType) bool { return it.Name == instanceType })]
	maps.Copy(claim.Labels, map[string]string{corev1.LabelInstanceTypeStable: it.Name, corev1.LabelTopologyZone: "a", karpv1.LabelCapacityType: karpv1.CapacityTypeOnDemand})
	claim.Status = karpv1.NodeClaimStatus{ProviderID: claim.Name, NodeName: claim.Name, Capacity: it.Capacity, Allocatable: it.Allocatable}
	for _, stage := range []string{karpv1.ConditionLaunched, karpv1.ConditionRegistered, karpv1.ConditionInitialized} {
		claim.EditConditions(f.now).SetTrue(stage)
	}
	f.Nodes = append(f.Nodes, &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: claim.Name, Labels: maps.Clone(claim.Labels)},
		Spec:       corev1.NodeSpec{ProviderID: claim.Name},
		Status: corev1.NodeStatus{
			Capacity: it.Capacity, Allocatable: it.Allocatable, Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
		},
	})
}

// addPod adds a pod of the ReplicaSet of all pods of its size.
func (f *fixture) addPod(node, cores string) *corev1.Pod {
	name := fmt.Sprintf("%s-%d-%d", node, len(f.Pods), len(f.done.Evict))
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: "default", Name: name, UID: types.UID(name), CreationTimestamp: metav1.NewTime(f.now), Labels: map[string]string{"cores": cores},
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: cores, UID: types.UID(cores), Controller: new(true)}},
		},
		Spec: corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{
			Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cores)}},
		}}},
	}
	f.setReady(pod, true)
	f.Pods = append(f.Pods, pod)
	return pod
}

// setReady starts a pod now.
func (f *fixture) setReady(pod *corev1.Pod, ready bool) {
	condition := corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionFalse, LastTransitionTime: metav1.NewTime(f.now)}
	if ready {
		condition.Status = corev1.ConditionTrue
	}
	pod.Status = corev1.PodStatus{Phase: corev1.PodRunning, StartTime: &condition.LastTransitionTime, Conditions: []corev1.PodCondition{condition}}
}

func named[T metav1.Object](objects []T, name string) T {
	return objects[slices.IndexFunc(objects, func(object T) bool { return object.GetName() == name })]
}

func (f *fixture) podOn(node string) *corev1.Pod {
	return f.Pods[slices.IndexFunc(f.Pods, func(pod *corev1.Pod) bool { return pod.Spec.NodeName == node })]
}

// write puts a move on a NodeClaim, with these targets for its pods in order.
func (f *fixture) write(name string, record move.Record, targets ...string) {
	record.ID, record.Reason, record.Started, record.Targets = cmp.Or(record.ID, "m"), karpv1.DisruptionUnderutilized, f.now, map[types.UID]string{}
	for _, pod := range f.Pods {
		if pod.Spec.NodeName == name {
			record.Targets[pod.UID], targets = targets[0], targets[1:]
		}
	}
	named(f.NodeClaims, name).Annotations[joinerv1.MoveAnnotation] = record.String()
}

func (f *fixture) state() ClusterState {
	return ClusterState{
		Now: f.now, Objects: &f.Objects, Rollouts: f.standings, Extensions: f.extensions, Nominated: func(claim string) bool { return f.nominated[claim] },
		RollingOut: f.rollingOut, DriftProblem: func(string) string { return f.driftProblem },
		Options: func() snapshot.Options {
			offerings := map[string]snapshot.PoolOfferings{"p": {Types: f.types, ClassFingerprint: "v1"}}
			return snapshot.Options{Now: f.now, Offerings: offerings, EvictionCost: f.evictionCost, Gates: f.gates}
		},
	}
}

// pass runs the loop, a second at a time. Deleted NodeClaims stay until finishTerminations, and evicted pods get no successor.
func (f *fixture) pass(length time.Duration) {
	for end := f.now.Add(length); f.now.Before(end); f.now = f.now.Add(time.Second) {
		if f.now.Unix()%5 == 0 {
			f.apply(f.engine.Plan(f.state()))
		}
		f.apply(f.engine.Step(f.state()))
	}
}

func (f *fixture) until(what string, fits func() bool) {
	f.t.Helper()
	for range 7200 {
		if fits() {
			return
		}
		f.pass(time.Second)
	}
	f.t.Fatalf("it never came about that %s", what)
}

func (f *fixture) apply(o Actions) {
	for _, c := range o.Claims {
		*c.Before = *c.After
	}
	for _, d := range o.Delete {
		d.Claim.DeletionTimestamp = new(metav1.NewTime(f.now))
	}
	for _, b := range o.Start {
		for _, c := range b.Old {
			*c.Before = *c.After
		}
		f.NodeClaims = append(f.NodeClaims, b.Replacements...)
	}
	for _, c := range o.Nodes {
		*c.Before = *c.After
	}
	for _, c := range o.Pods {
		*c.Before = *c.After
	}
	for _, c := range o.Marks {
		if f.refusesMark != nil && f.refusesMark(c.Before) {
			f.engine.RecordRefusedMark(c.Before, f.now)
		} else {
			*c.Before = *c.After
		}
	}
	f.done.Claims, f.done.Nodes = append(f.done.Claims, o.Claims...), append(f.done.Nodes, o.Nodes...)
	f.done.Marks = append(f.done.Marks, o.Marks...)
	for _, d := range o.Evict {
		if d.Detached != nil {
			*d.Pod = *d.Detached
		} else {
			f.Pods = slices.DeleteFunc(f.Pods, func(pod *corev1.Pod) bool { return pod == d.Pod })
		}
		f.engine.RecordEviction(d, nil)
	}
	f.done.Start, f.done.Evict = append(f.done.Start, o.Start...), append(f.done.Evict, o.Evict...)
	f.done.Aborted, f.done.Events = append(f.done.Aborted, o.Aborted...), append(f.done.Events, o.Events...)
}

func (f *fixture) finishTerminations() {
	gone := strings.Fields(f.deleted())
	f.NodeClaims = slices.DeleteFunc(f.NodeClaims, func(claim *karpv1.NodeClaim) bool { return slices.Contains(gone, claim.Name) })
	f.Nodes = slices.DeleteFunc(f.Nodes, func(node *corev1.Node) bool { return slices.Contains(gone, node.Name) })
}

func (f *fixture) deleted() string {
	var names []string
	for _, claim := range f.NodeClaims {
		if claim.DeletionTimestamp != nil {
			names = append(names, claim.Name)
		}
	}
	return strings.Join(names, " ")
}

func (f *fixture) tainted(key string) string {
	var names []string
	for _, node := range f.Nodes {
		if kube.HasTaint(node, key) {
			names = append(names, node.Name)
		}
	}
	return strings.Join(names, " ")
}

func (f *fixture) expect(what, got, want string) {
	f.t.Helper()
	if got != want {
		f.t.Errorf("%s: %q, want %q", what, got, want)
	}
}

func (f *fixture) expectGivenUp(why string) {
	f.t.Helper()
	if len(f.done.Aborted) != 1 || !strings.Contains(f.done.Aborted[0].Why, why) {
		f.t.Errorf("aborted: %+v, want one move because %q", f.done.Aborted, why)
	}
}

// refuse marks a pod as one for which kube-scheduler has found no node.
func refuse(pod *corev1.Pod) {
	pod.Status = corev1.PodStatus{Phase: corev1.PodPending, Conditions: []corev1.PodCondition{
		{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable},
	}}
}

// evictedFrom lists the node of each pod that has been evicted, in order.
func (f *fixture) evictedFrom() string {
	var nodes []string
	for _, d := range f.done.Evict {
		nodes = append(nodes, d.Pod.Spec.NodeName)
	}
	return strings.Join(nodes, " ")
}

func (f *fixture) draining() string {
	var names []string
	for _, claim := range f.NodeClaims {
		if move.IsDraining(claim) {
			names = append(names, claim.Name)
		}
	}
	return strings.Join(names, " ")
}
