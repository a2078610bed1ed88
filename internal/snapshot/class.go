package snapshot

import (
	"cmp"
	"fmt"
	"iter"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcehelpers "k8s.io/component-helpers/resource"
	"k8s.io/utils/ptr"

	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	"github.com/joiner-autoscaler/joiner/internal/kube"
	"github.com/joiner-autoscaler/joiner/internal/planner"
)

// podReader holds what it takes to understand a pod. It is safe for concurrent use.
type podReader struct {
	expandWorkloads, ignorePreferences bool

	owners    owners
	admission admission
	storage   *storage
	claims    *resourceClaims
	pdbs      *kube.PDBs
	// selectedKeys are the pod labels that some rule selects by. No other tells pods apart.
	selectedKeys  map[string]bool
	defaultSpread defaultSpread
	softTaints    []corev1.Taint
	// namespaces are known only once all pods are grouped.
	namespaces *namespaces
}

func (b *builder) newPodReader() *podReader {
	keys := selectedKeys(b.Objects)
	return &podReader{
		expandWorkloads:   b.ExpandWorkloads,
		ignorePreferences: b.IgnorePreferences,
		owners:            ownersOf(b.Objects),
		admission:         admissionOf(b.Objects, b.countsAddresses),
		storage:           storageOf(b.Objects, b.ExpandWorkloads),
		claims:            resourceClaimsOf(b.Objects, b.IgnoreDRA),
		pdbs:              b.pdbs,
		selectedKeys:      keys,
		defaultSpread:     defaultSpreadOf(b.Objects, b.Scheduler.DefaultConstraints, keys),
		softTaints:        b.softTaints(),
	}
}

func (r *podReader) class(g *group) planner.Class {
	pod, spec := g.pod, &g.pod.Spec
	class := planner.Class{
		Workload:      g.workload,
		Pending:       len(g.waiting) + g.missing,
		NodeBound:     g.role != movable,
		Placeholder:   isPlaceholder(g.workload),
		Terminating:   pod.DeletionTimestamp != nil,
		Replica:       g.replica,
		HasBudget:     g.hasBudget,
		Labels:        r.selectedLabels(pod.Labels),
		Priority:      r.admission.priority(spec),
		Requests:      RequestsOf(pod),
		SharedVolumes: g.volumes.shared,
		HostPorts:     slices.Collect(hostPorts(spec)),
	}
	fault := faultOf(spec, class.Requests)
	class.Requests = slices.DeleteFunc(class.Requests, func(amount planner.Amount) bool { return amount.Value <= 0 })
	for _, driver := range g.volumes.own {
		class.Requests = class.Requests.Plus(planner.Resources{{Name: planner.VolumeResource(driver), Value: 1}}, 1)
	}
	if g.role == fixed {
		class.Topology.AntiAffinity = r.antiAffinity(pod)
		return class
	}

	class.Tolerations = tolerationsOf(spec)
	class.Selector = selectorOf(spec)
	class.Topology = planner.Topology{
		Affinity: r.affinity(pod), AntiAffinity: r.antiAffinity(pod), Spread: spreads(pod, corev1.DoNotSchedule),
	}
	for i := range class.Topology.Spread {
		class.Topology.Spread[i].IsDefault = g.defaulted
	}
	if g.role == movable {
		class.Refused = cmp.Or(fault, g.volumes.refused)
		class.Volumes = g.volumes.where
		class.Preferences = r.preferences(pod, class.Tolerations)
		if g.claims != nil {
			g.claims.addTo(&class)
		}
	}
	return class
}

func (r *podReader) selectedLabels(labels map[string]string) map[string]string {
	count := 0
	for key := range labels {
		if r.selectedKeys[key] {
			count++
		}
	}
	switch count {
	case 0:
		return nil
	case len(labels):
		return labels
	}
	selected := make(map[string]string, count)
	for key, value := range labels {
		if r.selectedKeys[key] {
			selected[key] = value
		}
	}
	return selected
}

// faultOf says why no node can be planned for a pod, or returns "".
func faultOf(spec *corev1.PodSpec, requests planner.Resources) string {
	for _, amount := range requests {
		if amount.Value < 0 {
			return fmt.Sprintf("requests a negative amount of %s", amount.Name)
		}
	}
	return cmp.Or(nodeAffinityFault(spec), topologyFault(spec))
}

// RequestsOf returns a pod's size as kube-scheduler computes it, and its pod slot.
func RequestsOf(pod *corev1.Pod) planner.Resources {
	spec, resizing := &pod.Spec, isResizing(pod)
	if len(spec.Containers) == 1 && len(spec.InitContainers)+len(spec.Overhead) == 0 && spec.Resources == nil && !resizing {
		// There is nothing to add up, and adding up is most of what a class costs.
		return planner.ResourcesOf(spec.Containers[0].Resources.Requests).With(corev1.ResourcePods, 1)
	}
	return planner.ResourcesOf(resourcehelpers.PodRequests(pod, resourcehelpers.PodResourcesOptions{
		UseStatusResources: resizing, InPlacePodLevelResourcesVerticalScalingEnabled: resizing,
	})).With(corev1.ResourcePods, 1)
}

// isResizing reports whether a pod's status may give it another size than its spec does.
func isResizing(pod *corev1.Pod) bool {
	if pod.Spec.Resources != nil && pod.Status.Resources != nil {
		return true
	}
	return statusDiffers(pod.Spec.Containers, pod.Status.ContainerStatuses) ||
		statusDiffers(pod.Spec.InitContainers, pod.Status.InitContainerStatuses)
}

func statusDiffers(containers []corev1.Container, statuses []corev1.ContainerStatus) bool {
	for i := range statuses {
		status := &statuses[i]
		for j := range containers {
			if containers[j].Name != status.Name {
				continue
			}
			asked := containers[j].Resources.Requests
			if differs(status.AllocatedResources, asked) || status.Resources != nil && differs(status.Resources.Requests, asked) {
				return true
			}
		}
	}
	return false
}

// differs compares the two resources that can be resized.
func differs(given, asked corev1.ResourceList) bool {
	return given != nil && (!given[corev1.ResourceCPU].Equal(asked[corev1.ResourceCPU]) ||
		!given[corev1.ResourceMemory].Equal(asked[corev1.ResourceMemory]))
}

// hostPorts yields the ports that a pod holds while it runs: those of its containers and its sidecars.
func hostPorts(spec *corev1.PodSpec) iter.Seq[planner.HostPort] {
	return func(yield func(planner.HostPort) bool) {
		for kind, containers := range [...][]corev1.Container{spec.Containers, spec.InitContainers} {
			for i := range containers {
				if kind > 0 && ptr.Deref(containers[i].RestartPolicy, "") != corev1.ContainerRestartPolicyAlways {
					continue
				}
				for _, port := range containers[i].Ports {
					held := planner.HostPort{IP: port.HostIP, Protocol: cmp.Or(port.Protocol, corev1.ProtocolTCP), Port: port.HostPort}
					if spec.HostNetwork && held.Port == 0 {
						held.Port = port.ContainerPort
					}
					if held.IP == "0.0.0.0" || held.IP == "::" {
						held.IP = ""
					}
					if held.Port > 0 && !yield(held) {
						return
					}
				}
			}
		}
	}
}

// tolerationsOf returns a pod's tolerations without those of holds, and with the two that admission gives every pod.
func tolerationsOf(spec *corev1.PodSpec) []corev1.Toleration {
	tolerations := make([]corev1.Toleration, 0, len(spec.Tolerations)+2)
	for _, t := range spec.Tolerations {
		if isDistinctive(t) {
			tolerations = append(tolerations, corev1.Toleration{Key: t.Key, Operator: operatorOf(t), Value: t.Value, Effect: t.Effect})
		}
	}
	return append(tolerations,
		tolerate(corev1.TaintNodeNotReady, corev1.TaintEffectNoExecute), tolerate(corev1.TaintNodeUnreachable, corev1.TaintEffectNoExecute))
}

// isDistinctive reports whether a toleration can set a pod apart from its siblings.
func isDistinctive(t corev1.Toleration) bool {
	standard := t.Effect == corev1.TaintEffectNoExecute && (t.Key == corev1.TaintNodeNotReady || t.Key == corev1.TaintNodeUnreachable)
	return !standard && t.Key != joinerv1.HeldTaintKey
}

func operatorOf(t corev1.Toleration) corev1.TolerationOperator {
	return cmp.Or(t.Operator, corev1.TolerationOpEqual)
}

func tolerate(key string, effect corev1.TaintEffect) corev1.Toleration {
	return corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists, Effect: effect}
}

// hasUntolerated reports whether one of the taints is not tolerated.
func hasUntolerated(tolerations []corev1.Toleration, taints []corev1.Taint) bool {
	return slices.ContainsFunc(taints, func(taint corev1.Taint) bool { return !kube.Tolerates(tolerations, taint) })
}
