package trim

import (
	"reflect"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	resourcehelpers "k8s.io/component-helpers/resource"
)

// mostFamilies bounds what is kept of controllers that may be gone. Pods are listed by
// name and scaled in bursts, so siblings mostly arrive together.
const mostFamilies = 4096

// family is the parts in which one controller's pods tend to be equal. They are most of what is left of a trimmed pod.
type family struct {
	sync.Mutex
	labels, annotations, nodeSelector map[string]string
	owners                            []metav1.OwnerReference
	containers, initContainers        []corev1.Container
	statuses, initStatuses            []corev1.ContainerStatus
	tolerations                       []corev1.Toleration
	affinity                          *corev1.Affinity
	spread                            []corev1.TopologySpreadConstraint
	priority                          *int32
	gracePeriod                       *int64
	preemption                        *corev1.PreemptionPolicy
	serviceLinks                      *bool
}

func (t *Trimmer) share(pod *corev1.Pod) {
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil {
		return
	}
	known, _ := t.families.Get(owner.UID)
	f, found := known.(*family)
	if !found {
		f = &family{}
		t.families.Add(owner.UID, f)
	}
	f.Lock()
	defer f.Unlock()
	reuse(&pod.Labels, &f.labels)
	reuse(&pod.Annotations, &f.annotations)
	reuse(&pod.OwnerReferences, &f.owners)
	reuse(&pod.Spec.NodeSelector, &f.nodeSelector)
	reuse(&pod.Spec.Containers, &f.containers)
	reuse(&pod.Spec.InitContainers, &f.initContainers)
	reuse(&pod.Spec.Tolerations, &f.tolerations)
	reuse(&pod.Spec.Affinity, &f.affinity)
	reuse(&pod.Spec.TopologySpreadConstraints, &f.spread)
	reuse(&pod.Spec.Priority, &f.priority)
	reuse(&pod.Spec.TerminationGracePeriodSeconds, &f.gracePeriod)
	reuse(&pod.Spec.PreemptionPolicy, &f.preemption)
	reuse(&pod.Spec.EnableServiceLinks, &f.serviceLinks)
	reuse(&pod.Status.ContainerStatuses, &f.statuses)
	reuse(&pod.Status.InitContainerStatuses, &f.initStatuses)
}

// reuse swaps a part for the last one seen if they are equal, and otherwise remembers it.
func reuse[T any](part, last *T) {
	switch {
	case reflect.ValueOf(part).Elem().IsNil():
	case reflect.DeepEqual(part, last):
		*part = *last
	default:
		*last = *part
	}
}

// SizeKey is equal only for pods with the same requests and limits. It is for most siblings in the cache, since it holds addresses.
type SizeKey struct {
	containers, initContainers *corev1.Container
	statuses, initStatuses     *corev1.ContainerStatus
	// own is set for a pod whose size depends on parts that siblings do not share.
	own *corev1.Pod
}

// SizeKeyOf returns the key of a cached pod.
func SizeKeyOf(pod *corev1.Pod) SizeKey {
	if len(pod.Spec.Overhead) > 0 || pod.Spec.Resources != nil || resourcehelpers.IsPodResizeInfeasible(pod) {
		return SizeKey{own: pod}
	}
	return SizeKey{
		containers: first(pod.Spec.Containers), initContainers: first(pod.Spec.InitContainers),
		statuses: first(pod.Status.ContainerStatuses), initStatuses: first(pod.Status.InitContainerStatuses),
	}
}

func first[T any](items []T) *T {
	if len(items) == 0 {
		return nil
	}
	return &items[0]
}
