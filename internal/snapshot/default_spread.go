package snapshot

import (
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/joiner-autoscaler/joiner/internal/planner"
)

const kindReplicationController = "ReplicationController"

// defaultSpread gives pods kube-scheduler's default topology spread constraints. The zero value gives none.
type defaultSpread struct {
	constraints []corev1.TopologySpreadConstraint
	// services has each Service's selector, under one of its labels.
	services    map[namespacedLabel][]labels.Set
	controllers map[planner.Workload]*metav1.LabelSelector
}

type namespacedLabel struct{ namespace, key, value string }

// defaultSpreadOf also adds the labels that the constraints select by to selectedKeys.
func defaultSpreadOf(objects *Objects, constraints []corev1.TopologySpreadConstraint, selectedKeys map[string]bool) defaultSpread {
	if len(constraints) == 0 {
		return defaultSpread{}
	}
	d := defaultSpread{constraints, map[namespacedLabel][]labels.Set{}, map[planner.Workload]*metav1.LabelSelector{}}
	for _, service := range objects.Services {
		keys := slices.Sorted(maps.Keys(service.Spec.Selector))
		for _, key := range keys {
			selectedKeys[key] = true
		}
		if len(keys) > 0 {
			label := namespacedLabel{service.Namespace, keys[0], service.Spec.Selector[keys[0]]}
			d.services[label] = append(d.services[label], service.Spec.Selector)
		}
	}
	add := func(kind string, object metav1.Object, selector *metav1.LabelSelector) {
		if selector != nil {
			d.controllers[workload(kind, object)] = selector
			for _, r := range labelTerm(selector) {
				selectedKeys[r.Key] = true
			}
		}
	}
	for _, o := range objects.ReplicationControllers {
		add(kindReplicationController, o, &metav1.LabelSelector{MatchLabels: o.Spec.Selector})
	}
	for _, o := range objects.ReplicaSets {
		add(kindReplicaSet, o, o.Spec.Selector)
	}
	for _, o := range objects.StatefulSets {
		add(kindStatefulSet, o, o.Spec.Selector)
	}
	for _, o := range objects.Deployments {
		add(kindDeployment, o, o.Spec.Selector)
	}
	selectedKeys[appsv1.DefaultDeploymentUniqueLabelKey] = true
	return d
}

// apply returns a copy of the pod with the default constraints, or the pod itself if kube-scheduler would give it none.
func (d *defaultSpread) apply(pod *corev1.Pod, top planner.Workload) *corev1.Pod {
	if len(d.constraints) == 0 || len(pod.Spec.TopologySpreadConstraints) > 0 {
		return pod
	}
	selector := d.selectorOf(pod, top)
	if len(selector.MatchLabels)+len(selector.MatchExpressions) == 0 {
		return pod
	}
	defaulted := *pod
	defaulted.Spec.TopologySpreadConstraints = slices.Clone(d.constraints)
	for i := range d.constraints {
		defaulted.Spec.TopologySpreadConstraints[i].LabelSelector = selector
	}
	return &defaulted
}

// selectorOf selects the pods that all of a pod's Services, and its controller, select.
func (d *defaultSpread) selectorOf(pod *corev1.Pod, top planner.Workload) *metav1.LabelSelector {
	selector := &metav1.LabelSelector{MatchLabels: map[string]string{}}
	for key, value := range pod.Labels {
		for _, wanted := range d.services[namespacedLabel{pod.Namespace, key, value}] {
			if labels.ValidatedSetSelector(wanted).Matches(labels.Set(pod.Labels)) {
				maps.Copy(selector.MatchLabels, wanted)
			}
		}
	}
	owner := top
	if ref := metav1.GetControllerOfNoCopy(pod); ref != nil {
		// Other projects have kinds of the same names.
		if ref.APIVersion != appsv1.SchemeGroupVersion.String() && ref.APIVersion != corev1.SchemeGroupVersion.String() {
			return selector
		}
		// A Deployment stands in for a ReplicaSet that is not in the input.
		if direct := (planner.Workload{Kind: ref.Kind, Namespace: pod.Namespace, Name: ref.Name}); d.controllers[direct] != nil {
			owner = direct
		}
	}
	if own := d.controllers[owner]; own != nil {
		maps.Copy(selector.MatchLabels, own.MatchLabels)
		selector.MatchExpressions = own.MatchExpressions
		if hash := pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]; hash != "" && owner.Kind == kindDeployment {
			selector.MatchLabels[appsv1.DefaultDeploymentUniqueLabelKey] = hash
		}
	}
	return selector
}
