// Package trim makes objects small on their way into the controller's cache. What it drops, no loop can read.
//
// A trimmed object must never be written back whole. A merge patch is safe as long as it changes no list that is
// trimmed here, and so labels, annotations, owners, taints and tolerations of pods and Nodes are kept in full.
package trim

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/lru"

	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/hold"
)

// Trimmer is safe for concurrent use.
type Trimmer struct {
	// families holds the last parts seen of each controller's pods, by the controller's UID.
	families *lru.Cache
	texts    interned[string]
	lists    interned[corev1.ResourceList]
}

// New returns a Trimmer for one cache.
func New() *Trimmer {
	return &Trimmer{families: lru.New(mostFamilies)}
}

// Object trims in place, and may be applied again. Afterwards the object shares memory with others, and must not be changed.
func (t *Trimmer) Object(item any) {
	switch o := item.(type) {
	case *corev1.Pod:
		t.podSpec(&o.Spec)
		t.podStatus(&o.Status)
		t.internPod(o)
		t.share(o)
		if hold.HasAppliedTolerations(o) {
			// A hold must see this, so that it leaves the pod unchanged.
			return
		}
	case *corev1.Node:
		o.Labels, o.Status.Images = t.labels(o.Labels), nil
		o.Status.Capacity, o.Status.Allocatable = t.resources(o.Status.Capacity), t.resources(o.Status.Allocatable)
		if hold.HasOwnCordon(o) {
			// The record of who wrote which field is the proof that the cordon is still ours.
			return
		}
	case *karpv1.NodeClaim:
		o.Labels = t.labels(o.Labels)
		o.Status.Capacity, o.Status.Allocatable = t.resources(o.Status.Capacity), t.resources(o.Status.Allocatable)
	case *joinerv1.NodeDisruption:
		o.Status.Evicted = nil
	case *resourcev1.ResourceClaim:
		o.Spec.Devices.Config, o.Status.Devices = nil, nil
		if o.Status.Allocation != nil {
			o.Status.Allocation.Devices.Config = nil
		}
	case *resourcev1.ResourceClaimTemplate:
		delete(o.Annotations, corev1.LastAppliedConfigAnnotation)
		o.Spec.Spec.Devices.Config = nil
	case *corev1.Service:
		o.Annotations, o.Spec, o.Status = nil, corev1.ServiceSpec{Selector: o.Spec.Selector}, corev1.ServiceStatus{}
	case *corev1.ReplicationController:
		o.Annotations, o.Spec.Template = nil, nil
	case *corev1.PodTemplate:
		t.workload(o, &o.Template)
	case *appsv1.DaemonSet:
		t.workload(o, &o.Spec.Template)
	case *appsv1.Deployment:
		t.workload(o, &o.Spec.Template)
	case *appsv1.ReplicaSet:
		t.workload(o, &o.Spec.Template)
	case *appsv1.StatefulSet:
		t.workload(o, &o.Spec.Template)
	}
	if object, ok := item.(metav1.Object); ok && object.GetManagedFields() != nil {
		object.SetManagedFields(nil)
	}
}

func (t *Trimmer) workload(object metav1.Object, template *corev1.PodTemplateSpec) {
	delete(object.GetAnnotations(), corev1.LastAppliedConfigAnnotation)
	t.podSpec(&template.Spec)
}

func (t *Trimmer) podSpec(spec *corev1.PodSpec) {
	spec.Containers, spec.InitContainers = keep(spec.Containers, t.container), keep(spec.InitContainers, t.container)
	spec.Volumes = keep(spec.Volumes, func(v *corev1.Volume) (corev1.Volume, bool) {
		return *v,
			v.Projected == nil && v.ConfigMap == nil && v.Secret == nil && v.DownwardAPI == nil && v.EmptyDir == nil && v.HostPath == nil
	})
	spec.EphemeralContainers, spec.SecurityContext, spec.ImagePullSecrets, spec.HostAliases, spec.DNSConfig = nil, nil, nil, nil, nil
}

func (t *Trimmer) container(c *corev1.Container) (corev1.Container, bool) {
	return corev1.Container{
		Name: c.Name, Resources: t.requirements(c.Resources), Ports: c.Ports, RestartPolicy: c.RestartPolicy,
		// These show which features the pod needs its node to declare.
		RestartPolicyRules: c.RestartPolicyRules,
		VolumeMounts:       keep(c.VolumeMounts, func(m *corev1.VolumeMount) (corev1.VolumeMount, bool) { return *m, len(m.BindMountOptions) > 0 }),
	}, true
}

func (t *Trimmer) podStatus(status *corev1.PodStatus) {
	status.ContainerStatuses = keep(status.ContainerStatuses, t.containerStatus)
	status.InitContainerStatuses = keep(status.InitContainerStatuses, t.containerStatus)
	status.Conditions = keep(status.Conditions, func(c *corev1.PodCondition) (corev1.PodCondition, bool) {
		return corev1.PodCondition{Type: c.Type, Status: c.Status, Reason: c.Reason, LastTransitionTime: c.LastTransitionTime},
			c.Type == corev1.PodScheduled || c.Type == corev1.PodReady || c.Type == corev1.PodResizePending ||
				c.Type == corev1.DisruptionTarget
	})
	status.EphemeralContainerStatuses, status.HostIPs, status.PodIPs = nil, nil, nil
	status.HostIP, status.PodIP = "", ""
}

// containerStatus keeps what a resize in progress shows in, restarts, and when a container that is not ready was started.
func (t *Trimmer) containerStatus(c *corev1.ContainerStatus) (corev1.ContainerStatus, bool) {
	kept := corev1.ContainerStatus{
		Name: c.Name, Ready: c.Ready, RestartCount: c.RestartCount, AllocatedResources: t.resources(c.AllocatedResources),
	}
	if c.Resources != nil {
		kept.Resources = new(t.requirements(*c.Resources))
	}
	if !c.Ready {
		kept.State.Running = c.State.Running
	}
	return kept, true
}

// keep returns what is wanted of the items in a new slice, since theirs may be shared.
func keep[T any](items []T, wanted func(*T) (T, bool)) (kept []T) {
	for i := range items {
		if item, ok := wanted(&items[i]); ok {
			kept = append(kept, item)
		}
	}
	return kept
}
