package statemetrics

import (
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/kube"
	"github.com/joiner-autoscaler/joiner/internal/metrics"
	"github.com/joiner-autoscaler/joiner/internal/snapshot"
)

func collectPods(out metrics.Sink, series *metrics.State, usage *snapshot.Snapshot, pods []*corev1.Pod) {
	infos := map[string]snapshot.NodeInfo{}
	for _, info := range usage.NodeInfos {
		if info.Node != nil {
			infos[info.Node.Name] = info
		}
	}
	for _, pod := range pods {
		node := pod.Spec.NodeName
		var place map[string]string
		info, known := infos[node]
		if known {
			place = info.Node.Labels
		}
		out.Gauge(series.Pods, 1, pod.Name, pod.Namespace, owner(pod), node,
			strconv.FormatBool(node != ""), string(pod.Status.Phase), strconv.FormatBool(kube.IsPodReady(pod)),
			place[karpv1.LabelNodePool], place[corev1.LabelTopologyZone], place[corev1.LabelArchStable],
			place[karpv1.LabelCapacityType], place[corev1.LabelInstanceTypeStable], strconv.FormatBool(info.Claim != nil))
	}
}

func owner(pod *corev1.Pod) string {
	if len(pod.OwnerReferences) == 0 {
		return ""
	}
	ref := pod.OwnerReferences[0]
	return "/apis/" + ref.APIVersion + "/namespaces/" + pod.Namespace + "/" + strings.ToLower(ref.Kind) + "s/" + ref.Name
}

// setupStartup times each pod that is seen pending, until it is first Ready.
func (c *Controller) setupStartup(mgr manager.Manager) error {
	starting := sets.New[types.UID]()
	return follow(mgr, &corev1.Pod{}, func(before, pod *corev1.Pod) {
		switch {
		case pod == nil:
			starting.Delete(before.UID)
		case pod.Status.Phase == corev1.PodPending:
			starting.Insert(pod.UID)
		case starting.Has(pod.UID) && kube.IsPodReady(pod):
			starting.Delete(pod.UID)
			c.Metrics.PodStartup.Observe(c.Clock.Since(pod.CreationTimestamp.Time).Seconds())
		}
	})
}
