package disrupt

import (
	"encoding/binary"
	"fmt"
	"hash/fnv"
	"math"
	"slices"
	"strconv"

	"github.com/joiner-autoscaler/joiner/internal/policy/move"
	"github.com/joiner-autoscaler/joiner/internal/snapshot"
)

// demand stands for all that makes one end state better than another, wherever the pods now are:
// how many pods each workload has, the pools' settings and the prices.
type demand string

func demandOf(s *scene, supplies map[string]snapshot.Supply) demand {
	sum := 1 + s.headroom()
	for _, pod := range s.Objects.Pods {
		if needsSeat(pod) {
			owner := ownerOf(pod)
			if owner == "" {
				owner = pod.UID
			}
			sum += digest(string(owner))
		}
	}
	for name, pool := range s.pools {
		var prices uint64
		for _, instanceType := range supplies[name].Types {
			for _, offering := range instanceType.Offerings {
				prices += math.Float64bits(offering.Price)
			}
		}
		sum += digest(string(binary.AppendUvarint([]byte(versionOf(pool)), prices)))
	}
	for _, pool := range s.Objects.TeamPools {
		sum += digest(fmt.Sprint(pool.UID, pool.Generation))
	}
	for _, overlay := range s.Objects.Overlays {
		sum += digest(fmt.Sprint(overlay.UID, overlay.Generation))
	}
	return demand(strconv.FormatUint(sum, 36))
}

// headroomOf changes with the objects that can keep a node that no pod needs: NodePoolPolicies and CapacityBuffers.
func headroomOf(o *snapshot.Objects) (sum uint64) {
	for _, settings := range o.Policies {
		sum += digest(fmt.Sprint(settings.UID, settings.Generation))
	}
	for _, buffer := range o.Buffers {
		sum += digest(fmt.Sprint(buffer.UID, buffer.Generation))
	}
	return sum
}

// unsettle forgets what was settled for another demand, since that may come back with its pods on other nodes.
// During a move the count of pods proves nothing: an evicted one may have no successor yet.
func (s *scene) unsettle(current demand) {
	if slices.ContainsFunc(s.machines, func(at *machine) bool { return at.moving }) {
		return
	}
	for _, at := range s.machines {
		if settled := at.settledFor(); settled != "" && settled != current && !at.isDeleted() {
			delete(at.edit().Annotations, move.SettledAnnotation)
		}
	}
}

func digest(text string) uint64 {
	h := fnv.New64a()
	h.Write([]byte(text))
	return h.Sum64()
}
