package trim

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/component-helpers/nodedeclaredfeatures/features"
	featuretypes "k8s.io/component-helpers/nodedeclaredfeatures/types"
	resourcehelpers "k8s.io/component-helpers/resource"

	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	"github.com/joiner-autoscaler/joiner/test/scenario"
)

func cores(amount string) corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(amount)}
}

func replica(name, cpu string) *corev1.Pod {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Name: name, OwnerReferences: []metav1.OwnerReference{{UID: "web", Controller: new(true)}},
			ManagedFields: []metav1.ManagedFieldsEntry{{Manager: "kubelet"}},
		},
		Spec: corev1.PodSpec{
			Containers:  []corev1.Container{{Name: "app", Resources: corev1.ResourceRequirements{Requests: cores(cpu)}}},
			Tolerations: []corev1.Toleration{{Key: "dedicated", TolerationSeconds: new(int64(5))}},
		},
	}
	scenario.AddDetail(&pod.ObjectMeta, &pod.Spec)
	pod.Status = scenario.RunningStatus(pod, scenario.Now())
	return pod
}

func TestAPodLosesItsBulkButNothingThatIsPatched(t *testing.T) {
	whole, pod := replica("a", "1"), replica("a", "1")
	New().Object(pod)
	if pod.Size() > whole.Size()/4 {
		t.Errorf("%d of %d bytes are left", pod.Size(), whole.Size())
	}
	whole.ManagedFields = nil
	if diff := cmp.Diff(whole.ObjectMeta, pod.ObjectMeta) + cmp.Diff(whole.Spec.Tolerations, pod.Spec.Tolerations); diff != "" {
		t.Error(diff)
	}
}

func TestAPodStillNeedsItsNodesFeatures(t *testing.T) {
	pod := replica("a", "1")
	pod.Spec.HostNetwork, pod.Spec.HostUsers = true, new(false)
	container := &pod.Spec.Containers[0]
	container.RestartPolicyRules = []corev1.ContainerRestartRule{{Action: corev1.ContainerRestartRuleActionRestartAllContainers}}
	container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{BindMountOptions: []string{"noexec"}})
	needed := func() (names []string) {
		for _, feature := range features.AllFeatures {
			if feature.InferForScheduling(&featuretypes.PodInfo{Spec: &pod.Spec}) {
				names = append(names, feature.Name())
			}
		}
		return names
	}
	before := needed()
	New().Object(pod)
	if after := needed(); len(before) != 3 || !slices.Equal(before, after) {
		t.Errorf("it needed %v, and now %v", before, after)
	}
}

func TestSiblingsShareOnlyWhatIsEqual(t *testing.T) {
	trimmer, pods := New(), []*corev1.Pod{replica("a", "1"), replica("b", "1"), replica("c", "2")}
	pods[2].Labels["canary"] = "true"
	for _, pod := range slices.Concat(pods, pods) {
		alone := pod.DeepCopy()
		New().Object(alone)
		trimmer.Object(pod)
		if diff := cmp.Diff(alone, pod); diff != "" {
			t.Errorf("pod %s (-alone +among siblings):\n%s", pod.Name, diff)
		}
	}
	if &pods[0].Spec.Containers[0] != &pods[1].Spec.Containers[0] ||
		&pods[0].Status.ContainerStatuses[0] != &pods[1].Status.ContainerStatuses[0] {
		t.Error("equal pods each have their own containers")
	}
}

func TestSiblingsHaveOneSizeKeyUnlessTheirSizesMayDiffer(t *testing.T) {
	tests := map[string]struct {
		change func(*corev1.Pod)
		equal  bool
	}{
		"another node":        {func(pod *corev1.Pod) { pod.Spec.NodeName = "other" }, true},
		"other limits":        {func(pod *corev1.Pod) { pod.Spec.Containers[0].Resources.Limits = cores("9") }, false},
		"another allocation":  {func(pod *corev1.Pod) { pod.Status.ContainerStatuses[0].AllocatedResources = cores("9") }, false},
		"an overhead":         {func(pod *corev1.Pod) { pod.Spec.Overhead = cores("1") }, false},
		"pod-level resources": {func(pod *corev1.Pod) { pod.Spec.Resources = &corev1.ResourceRequirements{Requests: cores("9")} }, false},
		"a resize that is infeasible": {func(pod *corev1.Pod) {
			pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodResizePending, Reason: corev1.PodReasonInfeasible}}
		}, false},
	}
	for name, tc := range tests {
		trimmer, a, b := New(), replica("a", "1"), replica("b", "1")
		tc.change(b)
		trimmer.Object(a)
		trimmer.Object(b)
		if equal := SizeKeyOf(a) == SizeKeyOf(b); equal != tc.equal {
			t.Errorf("with %s, the keys are equal: %t", name, equal)
		}
	}
}

func TestObjectsShareOnlyEqualResources(t *testing.T) {
	trimmer, lists := New(), []corev1.ResourceList{
		cores("1"), cores("1"), cores("1001m"), {corev1.ResourceMemory: resource.MustParse("1")},
		{corev1.ResourceCPU: resource.MustParse("1"), corev1.ResourceMemory: resource.MustParse("1")}, {}, nil,
	}
	var addresses []uintptr
	for _, list := range lists {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"a": "b", "b": ""}}}
		node.Status.Capacity = list
		whole := node.DeepCopy()
		trimmer.Object(node)
		if diff := cmp.Diff(whole, node); diff != "" {
			t.Error(diff)
		}
		addresses = append(addresses, reflect.ValueOf(node.Status.Capacity).Pointer())
	}
	if addresses[0] != addresses[1] {
		t.Error("equal Nodes each have their own capacity")
	}
}

func TestAResizeStillShows(t *testing.T) {
	tests := map[string]struct {
		asked, reason string
		want          int64
	}{
		"a pod that has yet to shrink": {"1", corev1.PodReasonDeferred, 2010},
		"a pod that waits to grow":     {"4", corev1.PodReasonDeferred, 4010},
		"a pod that can never grow":    {"4", corev1.PodReasonInfeasible, 2010},
	}
	for name, tc := range tests {
		t.Run(name, func(t *testing.T) {
			pod := replica("a", "2")
			pod.Spec.Containers[0].Resources.Requests = cores(tc.asked)
			pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{
				Type: corev1.PodResizePending, Status: corev1.ConditionTrue, Reason: tc.reason,
			})
			New().Object(pod)
			size := resourcehelpers.PodRequests(pod, resourcehelpers.PodResourcesOptions{UseStatusResources: true})
			if got := size.Cpu().MilliValue(); got != tc.want {
				t.Errorf("it takes %dm, want %dm", got, tc.want)
			}
		})
	}
}

func TestOnlyANodeUnderOurCordonKeepsItsWriters(t *testing.T) {
	for _, ours := range []bool{true, false} {
		node := &corev1.Node{Spec: corev1.NodeSpec{Unschedulable: true}, Status: corev1.NodeStatus{Images: scenario.Images()}}
		node.ManagedFields = []metav1.ManagedFieldsEntry{{Manager: "joiner"}}
		if ours {
			node.Annotations = map[string]string{joinerv1.CordonAnnotation: "true"}
		}
		New().Object(node)
		if kept := node.ManagedFields != nil; kept != ours || node.Status.Images != nil {
			t.Errorf("with ours=%t, it has writers %v and %d images", ours, node.ManagedFields, len(node.Status.Images))
		}
	}
}

// unstreamed is an API server that cannot stream a listing, and that honours a limit only for its latest state.
type unstreamed struct{ *toolscache.ListWatch }

func (unstreamed) IsWatchListSemanticsUnSupported() bool { return true }

func TestAListingIsTrimmedPageByPage(t *testing.T) {
	const total = 1200
	var last *corev1.PodList
	source := &toolscache.ListWatch{
		WatchFuncWithContext: func(context.Context, metav1.ListOptions) (watch.Interface, error) { return watch.NewFake(), nil },
		ListWithContextFunc: func(_ context.Context, options metav1.ListOptions) (runtime.Object, error) {
			if options.ResourceVersion != "" || options.Limit == 0 || last != nil && last.Items[0].ManagedFields != nil {
				t.Errorf("more than a page of whole pods is held, with %+v", options)
			}
			from, _ := strconv.Atoi(options.Continue)
			to := min(from+int(options.Limit), total)
			last = &corev1.PodList{ListMeta: metav1.ListMeta{ResourceVersion: "7"}}
			for i := from; i < to; i++ {
				last.Items = append(last.Items, *replica(fmt.Sprint(i), "1"))
			}
			if to < total {
				last.Continue = strconv.Itoa(to)
			}
			return last, nil
		},
	}
	informer := toolscache.NewSharedInformer(unstreamed{New().inPages(source)}, &corev1.Pod{}, 0)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	go informer.RunWithContext(ctx)
	toolscache.WaitForCacheSync(ctx.Done(), informer.HasSynced)
	if got, version := len(informer.GetStore().List()), informer.LastSyncResourceVersion(); got != total || version != "7" {
		t.Errorf("it has %d pods at version %q, want %d at 7", got, version, total)
	}
}
