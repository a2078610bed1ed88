package e2e

import (
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"

	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/nodeclaim"
	"github.com/joiner-autoscaler/joiner/internal/provider/sim/kubelet"
	"github.com/joiner-autoscaler/joiner/internal/snapshot"
	"github.com/joiner-autoscaler/joiner/internal/state/trim"
	"github.com/joiner-autoscaler/joiner/test/scenario"
)

// podsPerNode leaves out those of the DaemonSets.
const podsPerNode = 30

// fleet returns a pool of the built-in EC2 types, four DaemonSets, and Deployments with so many pods.
func (w *world) fleet(pods int) *snapshot.Objects {
	objects, err := scenario.Generate(scenario.Fleet, pods, 1)
	w.must(err)
	w.catalog = ""
	objects.NodePools[0].Spec.Template.Spec.NodeClassRef = nodePool("").Spec.Template.Spec.NodeClassRef
	w.create(simClass("default"))
	return objects
}

// inParallel does the work for each number below n, and fails the test if any of it fails.
func (w *world) inParallel(n int, work func(i int) error) {
	w.t.Helper()
	failures := make([]error, n)
	workqueue.ParallelizeUntil(w.ctx, 8, n, func(i int) { failures[i] = work(i) })
	for _, err := range failures {
		w.must(err)
	}
}

// launchNodes creates NodeClaims of one instance type across three zones, and has the controller initialize them.
// Their Nodes have no kubelet, since a thousand heartbeats would take most of the CPU.
func (w *world) launchNodes(m *meter, pool *karpv1.NodePool, count int) []string {
	w.inParallel(count, func(i int) error {
		claim := nodeclaim.New(pool, snapshot.PoolOfferings{})
		claim.Spec.Requirements = append(claim.Spec.Requirements, ofType("c5a.4xlarge"),
			in(corev1.LabelTopologyZone, "us-east-1"+string("abc"[i%3])))
		return w.Client.Create(w.ctx, claim)
	})
	m.awaitLines(`"launched NodeClaim"`, count)
	instances, names := w.instances(), make([]string, count)
	w.inParallel(count, func(i int) error {
		name, spec := instances[i].Name, instances[i].Spec
		node := &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels.Merge(spec.Labels, labels.Set{corev1.LabelHostname: name})},
			Spec:       corev1.NodeSpec{Taints: spec.Taints},
			Status: corev1.NodeStatus{
				Capacity: spec.Capacity, Allocatable: spec.Allocatable, Images: scenario.Images(),
				Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
			},
		}
		if err := w.Client.Create(w.ctx, node); err != nil {
			return err
		}
		// Admission has added the taint of a Node that is not Ready.
		before := node.DeepCopy()
		names[i], node.Spec = name,
			corev1.NodeSpec{ProviderID: kubelet.ProviderID(name), Taints: []corev1.Taint{karpv1.UnregisteredTaint()}}
		return w.Client.Patch(w.ctx, node, client.MergeFrom(before))
	})
	m.awaitLines(`"initialized NodeClaim"`, count)
	return names
}

// createWorkloads stores the workloads, with a ReplicaSet and a PodDisruptionBudget for each Deployment. It returns
// a pod of each, as the API server stores it with this status: the Deployments' first, and then the DaemonSets'.
func (w *world) createWorkloads(objects *snapshot.Objects, status func(*corev1.Pod) corev1.PodStatus) []*corev1.Pod {
	for _, template := range objects.Templates() {
		scenario.AddDetail(&template.ObjectMeta, &template.Spec)
	}
	samples := make([]*corev1.Pod, len(objects.Deployments)+len(objects.DaemonSets))
	w.inParallel(len(samples), func(i int) (err error) {
		var owned []client.Object
		if i < len(objects.Deployments) {
			d := objects.Deployments[i]
			set := &appsv1.ReplicaSet{
				ObjectMeta: workloadMeta(d.Name + "-1"),
				Spec:       appsv1.ReplicaSetSpec{Replicas: d.Spec.Replicas, Selector: d.Spec.Selector, Template: d.Spec.Template},
			}
			samples[i], owned = podOf(set, d.Spec.Template), []client.Object{d, set}
			budget := disruptionBudget(d.Name, 1)
			if err := w.Client.Create(w.ctx, budget); err != nil {
				return err
			}
			budget.Status.DisruptionsAllowed, budget.Status.ObservedGeneration = 1, 1
			if err := w.Client.Status().Update(w.ctx, budget); err != nil {
				return err
			}
		} else {
			set := objects.DaemonSets[i-len(objects.Deployments)]
			samples[i], owned = podOf(set, set.Spec.Template), []client.Object{set}
		}
		if err := w.createChain(append(owned, samples[i])); err != nil {
			return err
		}
		samples[i].Status = status(samples[i])
		if err := w.Client.Status().Update(w.ctx, samples[i], client.FieldOwner("kubelet")); err != nil {
			return err
		}
		return w.Client.Delete(w.ctx, samples[i].DeepCopy())
	})
	return samples
}

func podOf(owner metav1.Object, template corev1.PodTemplateSpec) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: *template.ObjectMeta.DeepCopy(), Spec: *template.Spec.DeepCopy()}
	pod.Namespace, pod.GenerateName = owner.GetNamespace(), owner.GetName()+"-"
	return pod
}

// createChain creates objects of the apps group, and lastly a pod, each controlled by the one before it.
func (w *world) createChain(objects []client.Object) error {
	var owners []metav1.OwnerReference
	for _, object := range objects {
		kind, err := w.Client.GroupVersionKindFor(object)
		if err != nil {
			return err
		}
		object.SetOwnerReferences(owners)
		if err := w.Client.Create(w.ctx, object); err != nil {
			return err
		}
		owners = []metav1.OwnerReference{*metav1.NewControllerRef(object, kind)}
	}
	return nil
}

// replicate returns a sibling of a pod. It shares its parts with the sample.
func replicate(sample *corev1.Pod, node string) *corev1.Pod {
	pod := *sample
	pod.Name, pod.UID, pod.ResourceVersion, pod.Spec.NodeName = pod.GenerateName+rand.String(8), uuid.NewUUID(), "", node
	return &pod
}

// mostNodesWithWholePods keeps the memory of etcd and the API server under 10 GB.
const mostNodesWithWholePods = 1000

// lighten drops the parts of a pod that the controller's cache would drop, which makes its start cheaper and changes nothing after that.
func lighten(pod *corev1.Pod) {
	trim.New().Object(pod)
	for _, containers := range [][]corev1.Container{pod.Spec.Containers, pod.Spec.InitContainers} {
		for i := range containers {
			containers[i].Image = "example.invalid/required"
		}
	}
}

// fillNodes runs the workloads and their copies on the nodes, which have no room for another pod then.
// It returns the Deployments' pods.
func (w *world) fillNodes(objects *snapshot.Objects, nodes []string, copies int) []*corev1.Pod {
	for i, d := range objects.Deployments {
		d.Spec.Template.Spec.Containers[0].Resources.Requests = requests("500m", fmt.Sprint(512+i%5*64, "Mi"))
	}
	samples := w.createWorkloads(objects, func(pod *corev1.Pod) corev1.PodStatus { return scenario.RunningStatus(pod, time.Now()) })
	if len(nodes) > mostNodesWithWholePods {
		for _, sample := range samples {
			lighten(sample)
		}
	}
	var pods, daemons []*corev1.Pod
	for i, sample := range w.copyWorkloads(samples[:len(objects.Deployments)], copies) {
		for range *objects.Deployments[i%len(objects.Deployments)].Spec.Replicas {
			pods = append(pods, replicate(sample, nodes[len(pods)%len(nodes)]))
		}
	}
	for _, sample := range samples[len(objects.Deployments):] {
		for _, node := range nodes {
			daemons = append(daemons, replicate(sample, node))
		}
	}
	w.storePods(slices.Concat(pods, daemons), 100)
	return pods
}
