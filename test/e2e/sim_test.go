package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/joiner-autoscaler/joiner/api/crds"
	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/sandbox"
)

// TestSimKubelet runs instances with no controller.
func TestSimKubelet(t *testing.T) {
	w := newWorld(t)
	instance := func(name string) *joinerv1.SimInstance {
		size := smallCatalog()[0]
		return &joinerv1.SimInstance{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: joinerv1.SimInstanceSpec{
			InstanceType: size.Name, Labels: size.Labels, Capacity: size.Capacity, Allocatable: size.Allocatable,
		}}
	}
	node := func(name string) *corev1.Node { return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}} }
	awaitCondition := func(name string, kind corev1.NodeConditionType, status corev1.ConditionStatus) (found corev1.NodeCondition) {
		t.Helper()
		w.until(fmt.Sprintf("%s has %s=%s", name, kind, status), func() bool {
			current := node(name)
			return w.refresh(current) && slices.ContainsFunc(current.Status.Conditions, func(c corev1.NodeCondition) bool {
				found = c
				return c.Type == kind && c.Status == status
			})
		})
		return found
	}

	absent, slow, spot := instance("absent"), instance("slow"), instance("spot")
	absent.Spec.Fault, slow.Spec.ReadyAt = joinerv1.NeverJoins, metav1.NewMicroTime(time.Now().Add(time.Hour))
	web := deployment("web", 2, "500m", "1Gi")
	w.create(absent, slow, web)
	awaitCondition("slow", corev1.NodeReady, corev1.ConditionFalse)
	w.editInstance("slow", func(spec *joinerv1.SimInstanceSpec) { spec.ReadyAt = metav1.NewMicroTime(time.Now().Add(time.Second)) })
	w.awaitPods(2)
	w.delete(web)
	w.awaitPods(0)

	w.apply(`
apiVersion: batch/v1
kind: Job
metadata: {name: report}
spec:
  template:
    metadata: {annotations: {joiner.dev/sim-run-time: 1s}}
    spec: {restartPolicy: Never, initContainers: [{name: fetch, image: fetch}], containers: [{name: main, image: report}]}
`)
	job := &batchv1.Job{ObjectMeta: workloadMeta("report")}
	w.until("the Job is complete", func() bool { return w.refresh(job) && job.Status.Succeeded == 1 })

	since := metav1.NewTime(time.Now().Add(-time.Hour).Truncate(time.Second))
	w.editInstance("slow", func(spec *joinerv1.SimInstanceSpec) {
		spec.Conditions = []corev1.NodeCondition{{Type: "KernelReady", Status: corev1.ConditionFalse, LastTransitionTime: since}}
	})
	if got := awaitCondition("slow", "KernelReady", corev1.ConditionFalse).LastTransitionTime; !got.Equal(&since) {
		t.Errorf("the condition dates from %v, want %v", got, since)
	}

	dying := instance("dying")
	dying.Spec.Fault, spot.Spec.LateLabels = joinerv1.DiesAtBoot, map[string]string{"example.com/dataplane": "ebpf"}
	w.create(dying, spot)
	w.until("the instance that dies at boot has a notice", func() bool {
		return w.refresh(dying) && dying.Spec.Notice != nil && dying.Spec.Notice.Kind == joinerv1.Terminating
	})
	labelled := node("spot")
	w.until("the Node has its late label", func() bool { return w.refresh(labelled) && labelled.Labels["example.com/dataplane"] == "ebpf" })
	w.editInstance("spot", func(spec *joinerv1.SimInstanceSpec) {
		spec.Notice = &joinerv1.SimNotice{Kind: joinerv1.SpotInterruption, Deadline: metav1.NewTime(time.Now().Add(time.Second))}
	})
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: corev1.NamespaceNodeLease, Name: "slow"}}
	w.until("the Lease is renewed", func() bool {
		return w.refresh(lease) && lease.Spec.RenewTime.Sub(lease.CreationTimestamp.Time) > 5*time.Second
	})
	w.delete(node("slow"))
	w.awaitGone(spot, node("spot"))
	w.consistently("a deleted Node stays away, as does one that never joins", time.Second, func() error {
		return expect(len(w.nodes()) == 0, "there are %d Nodes", len(w.nodes()))
	})
}

func TestSimRunsManifestsForAWSUnchanged(t *testing.T) {
	w := newEmptyWorld(t, sandbox.Options{CRDs: crds.All()})
	w.startProvider(nil, "--provider=sim", "--sim-boot-time=0s", "--sim-ready-time=0s")
	w.apply(`
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata: {name: default}
spec:
  role: nodes
  amiSelectorTerms: [{alias: al2023@latest}]
  subnetSelectorTerms: [{tags: {team: shop}}]
  securityGroupSelectorTerms: [{tags: {team: shop}}]
  kubelet: {maxPods: 17}
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: general}
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements: [{key: karpenter.k8s.aws/instance-family, operator: In, values: [m6i]}]
`)
	web := deployment("web", 2, "500m", "1Gi")
	w.create(web)
	w.awaitPods(2)
	node := w.nodes()[0]
	if got := node.Labels[corev1.LabelInstanceTypeStable]; got != "m6i.large" || node.Status.Capacity.Pods().Value() != 17 {
		t.Errorf("got a %s for %v pods, want an m6i.large for 17", got, node.Status.Capacity.Pods())
	}
	w.delete(web)
	w.awaitNoInstances()
}

func TestASimNodeClassSaysWhetherItIsReady(t *testing.T) {
	w := newWorld(t)
	class := &joinerv1.SimNodeClass{ObjectMeta: metav1.ObjectMeta{Name: "broken"}, Spec: joinerv1.SimNodeClassSpec{NotReady: "no subnet"}}
	w.create(class)
	w.start()
	w.until("it says why it is not ready", func() bool {
		conditions := &class.Status.Conditions
		return w.refresh(class) && conditions.IsFalse(karpv1.ConditionReady) && conditions.Get(karpv1.ConditionReady).Message == "no subnet"
	})
	w.update(class, func() { class.Spec.NotReady = "" })
	w.until("it is ready", func() bool { return w.refresh(class) && class.Status.Conditions.IsTrue(karpv1.ConditionReady) })
}

func TestSimRefusesARealCluster(t *testing.T) {
	w := newEmptyWorld(t, sandbox.Options{CRDs: crds.All(), Without: []sandbox.Component{sandbox.Scheduler, sandbox.ControllerManager}})
	w.create(&corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: "ip-10-0-0-1"}, Spec: corev1.NodeSpec{ProviderID: "aws:///us-east-1a/i-0123456789abcdef0"},
	})
	c := w.start()
	if err := c.exit(); err == nil || !strings.Contains(c.Log(), "Node ip-10-0-0-1 belongs to a real cloud") {
		t.Errorf("the controller ended with %v", err)
	}
}
