package snapshot

import (
	"reflect"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/joiner-autoscaler/joiner/internal/kube"
)

// siblings finds a pod's group without taking its fingerprint. In the controller's cache, the pods of one controller share the
// memory of the parts in which they are equal, and addresses are far quicker to compare. It is by the address of the first container.
type siblings map[*corev1.Container]sibling

type sibling struct {
	pod   *corev1.Pod
	group *group
}

func (s siblings) add(pod *corev1.Pod, g *group) {
	if isPlain(pod) && g.workload.Kind != kindPod && !isResizing(pod) {
		s[&pod.Spec.Containers[0]] = sibling{pod, g}
	}
}

// groupOf returns the group of a pod that shares all that grouper.addPod reads, or nil.
func (s siblings) groupOf(pod *corev1.Pod) *group {
	if !isPlain(pod) {
		return nil
	}
	known, found := s[&pod.Spec.Containers[0]]
	if found && pod.Namespace == known.pod.Namespace && sameMap(pod.Labels, known.pod.Labels) &&
		sameSlice(pod.OwnerReferences, known.pod.OwnerReferences) && sameSpec(&pod.Spec, &known.pod.Spec) &&
		sameSlice(pod.Status.ContainerStatuses, known.pod.Status.ContainerStatuses) &&
		sameSlice(pod.Status.InitContainerStatuses, known.pod.Status.InitContainerStatuses) {
		return known.group
	}
	return nil
}

// isPlain reports whether a pod has none of the parts that are rare, or that siblings do not share.
func isPlain(pod *corev1.Pod) bool {
	spec := &pod.Spec
	return len(spec.Containers) > 0 && len(spec.Volumes)+len(spec.Overhead)+len(spec.ResourceClaims) == 0 && spec.Resources == nil &&
		pod.DeletionTimestamp == nil && !isUnsaved(pod) && !kube.IsMirror(pod)
}

func sameSpec(a, b *corev1.PodSpec) bool {
	return sameSlice(a.Containers, b.Containers) && sameSlice(a.InitContainers, b.InitContainers) && a.HostNetwork == b.HostNetwork &&
		ptr.Equal(a.Priority, b.Priority) && a.PriorityClassName == b.PriorityClassName && ptr.Equal(a.HostUsers, b.HostUsers) &&
		sameMap(a.NodeSelector, b.NodeSelector) && a.Affinity == b.Affinity &&
		sameSlice(a.TopologySpreadConstraints, b.TopologySpreadConstraints) && sameSlice(a.Tolerations, b.Tolerations)
}

func sameSlice[T any](a, b []T) bool { return len(a) == len(b) && (len(a) == 0 || &a[0] == &b[0]) }

func sameMap(a, b map[string]string) bool {
	return reflect.ValueOf(a).Pointer() == reflect.ValueOf(b).Pointer()
}
