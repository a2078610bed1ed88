package statemetrics

import (
	"path"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcehelpers "k8s.io/component-helpers/resource"

	"github.com/joiner-autoscaler/joiner/internal/kube"
	"github.com/joiner-autoscaler/joiner/internal/metrics"
	"github.com/joiner-autoscaler/joiner/internal/planner"
	"github.com/joiner-autoscaler/joiner/internal/snapshot"
	"github.com/joiner-autoscaler/joiner/internal/state/trim"
)

// load is what the unfinished pods of one node ask for.
type load struct {
	requests, limits, daemonRequests, daemonLimits planner.Resources
}

func loadByNode(pods []*corev1.Pod) map[string]load {
	type size struct{ requests, limits planner.Resources }
	loads, sizes := map[string]load{}, map[trim.SizeKey]size{}
	for _, pod := range pods {
		if pod.Spec.NodeName == "" || kube.IsFinished(pod) {
			continue
		}
		key := trim.SizeKeyOf(pod)
		own, known := sizes[key]
		if !known {
			options := resourcehelpers.PodResourcesOptions{UseStatusResources: true}
			own.requests = planner.ResourcesOf(resourcehelpers.PodRequests(pod, options)).With(corev1.ResourcePods, 1)
			own.limits = planner.ResourcesOf(resourcehelpers.PodLimits(pod, options)).With(corev1.ResourcePods, 1)
			sizes[key] = own
		}
		sum := loads[pod.Spec.NodeName]
		sum.requests, sum.limits = sum.requests.Plus(own.requests, 1), sum.limits.Plus(own.limits, 1)
		if kube.IsDaemon(pod) {
			sum.daemonRequests, sum.daemonLimits = sum.daemonRequests.Plus(own.requests, 1), sum.daemonLimits.Plus(own.limits, 1)
		}
		loads[pod.Spec.NodeName] = sum
	}
	return loads
}

// nodeLabels are those of a node's series. A label that the node lacks is left out, which to Prometheus is the same as empty.
func nodeLabels(info snapshot.NodeInfo) metrics.Labels {
	node := info.Node
	labels := map[string]string{
		"node_name": node.Name, "phase": string(node.Status.Phase), "managed": strconv.FormatBool(info.Claim != nil),
	}
	for key, value := range node.Labels {
		if stable := kube.StableKey(key); kube.IsWellKnown(stable) && (key == stable || node.Labels[stable] == "") {
			labels[strings.ReplaceAll(path.Base(stable), "-", "_")] = value
		}
	}
	return metrics.NewLabels(labels)
}

func collectNodes(out metrics.Sink, series *metrics.State, usage *snapshot.Snapshot, pods []*corev1.Pod) {
	loads := loadByNode(pods)
	for _, info := range usage.NodeInfos {
		node := info.Node
		if node == nil {
			continue
		}
		labels, load := nodeLabels(info), loads[node.Name]
		overhead := planner.ResourcesOf(node.Status.Capacity).Plus(planner.ResourcesOf(node.Status.Allocatable), -1)
		collectResources(out, series.Allocatable.With(labels), node.Status.Allocatable)
		collectResources(out, series.Overhead.With(labels), overhead.List())
		collectResources(out, series.Requests.With(labels), load.requests.List())
		collectResources(out, series.Limits.With(labels), load.limits.List())
		collectResources(out, series.DaemonRequests.With(labels), load.daemonRequests.List())
		collectResources(out, series.DaemonLimits.With(labels), load.daemonLimits.List())
	}
}
