package engine

import (
	"fmt"
	"hash/fnv"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/joiner-autoscaler/joiner/internal/kube"
)

// digest changes with nearly all that a plan depends on. Prices, and pods that are resized, wait for replanPeriod.
func (o *candidates) digest(s *cycle) uint64 {
	objects := s.Objects
	sum := generations(objects.NodePools) + generations(objects.TeamPools) + generations(objects.Policies) +
		generations(objects.Buffers) + generations(objects.Overlays) + generations(objects.DaemonSets)
	sum += generations(objects.Commitments) + hash(fmt.Sprint(o.Commitments))
	sum += generations(objects.DeviceClasses) + generations(objects.ResourceSlices) + generations(objects.ResourceClaims) +
		generations(objects.ResourceClaimTemplates)
	for i := range o.Pools {
		sum += hash(o.Pools[i].Name + strconv.FormatBool(o.Pools[i].Closed == ""))
	}
	for _, node := range o.Nodes {
		sum += hash(fmt.Sprint(node.Name, node.Disruption, node.Closed, node.NoMoveTarget, node.DisruptionCost))
	}
	for _, pod := range objects.Pods {
		sum += hash(string(pod.UID), pod.Spec.NodeName, strconv.FormatBool(pod.DeletionTimestamp != nil || kube.IsFinished(pod)))
	}
	return sum
}

func generations[T metav1.Object](objects []T) (sum uint64) {
	for _, object := range objects {
		sum += hash(fmt.Sprint(object.GetUID(), object.GetGeneration()))
	}
	return sum
}

func hash(texts ...string) uint64 {
	h := fnv.New64a()
	for _, text := range texts {
		_, _ = h.Write([]byte(text))
	}
	return h.Sum64()
}
