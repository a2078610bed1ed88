package engine

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/joiner-autoscaler/joiner/internal/nodeclaim"
	"github.com/joiner-autoscaler/joiner/internal/planner"
	"github.com/joiner-autoscaler/joiner/internal/snapshot"
)

// target is room for one pod.
type target struct {
	node, zone string
}

// targetsByClass is the targets that a plan has, by class.
type targetsByClass map[int][]target

func (g targetsByClass) add(counts []planner.PodCount, node, zone string) {
	for _, count := range counts {
		g[count.Class] = append(g[count.Class], slices.Repeat([]target{{node, zone}}, count.Count)...)
	}
}

// assign gives each pod a target of its class, while they last. Pods for which the preference holds choose first.
func (g targetsByClass) assign(pods []snapshot.BoundPod, preference func(*corev1.Pod, target) bool) map[types.UID]string {
	targets := make(map[types.UID]string, len(pods))
	for _, suits := range []func(*corev1.Pod, target) bool{preference, func(*corev1.Pod, target) bool { return true }} {
		for _, r := range pods {
			free := g[r.Class]
			if targets[r.Pod.UID] != "" {
				continue
			}
			if i := slices.IndexFunc(free, func(at target) bool { return suits(r.Pod, at) }); i >= 0 {
				targets[r.Pod.UID] = free[i].node
				free[i] = free[0]
				g[r.Class] = free[1:]
			}
		}
	}
	return targets
}

// sameZone prefers the zone that a pod is in. Such a move leaves every spread as it is, so it can be made at any time.
func (s *cycle) sameZone(pod *corev1.Pod, at target) bool {
	from := s.onNode[pod.Spec.NodeName]
	return from != nil && from.node.Labels[corev1.LabelTopologyZone] == at.zone
}

// describe gives the planner's move its NodeClaims, and each pod its target.
func (s *cycle) describe(view *nodeclaim.Builder, proposed planner.Move) *plannedMove {
	p := &plannedMove{reason: view.ReasonOf(&proposed), saving: proposed.Saving}
	var pods []snapshot.BoundPod
	for _, i := range proposed.Remove {
		p.old, pods = append(p.old, s.named[view.NodeInfos[i].Name()]), append(pods, view.NodeInfos[i].Pods...)
	}
	targets := targetsByClass{}
	for _, e := range proposed.Existing {
		targets.add(e.Pods, view.NodeInfos[e.Node].Name(), view.Nodes[e.Node].Labels[corev1.LabelTopologyZone])
	}
	for _, launch := range proposed.Launches {
		claim := view.Replacement(launch)
		p.replacements = append(p.replacements, claim)
		targets.add(launch.Pods, claim.Name, launch.Zone)
	}
	p.targets = targets.assign(pods, s.sameZone)
	return p
}

// setTargets updates the record with the targets of the node's pods. Those that are not given keep theirs.
func (n *nodeState) setTargets(targets map[types.UID]string) {
	kept := map[types.UID]string{}
	for _, pod := range n.pods {
		if name := cmp.Or(targets[pod.UID], n.record.Targets[pod.UID]); name != "" {
			kept[pod.UID] = name
		}
	}
	n.record.Targets = kept
}

// fits reports whether the node, which must be up, has these resources beside those of its own pods.
func (s *cycle) fits(n *nodeState, needed planner.Resources) bool {
	if n.free == nil {
		n.free = s.devices().allocatableOf(n.node).Plus(s.devices().requestsOf(n.pods...), -1)
	}
	return !slices.ContainsFunc(needed, func(a planner.Amount) bool { return a.Value > 0 && a.Value > n.free.Get(a.Name) })
}

// hasRoomForIncoming reports whether a node, which may be nil, can still take all the pods that are assigned to it.
func (s *cycle) hasRoomForIncoming(n *nodeState) bool {
	if !n.isUp() {
		return false
	}
	if n.fitsIncoming == nil {
		n.fitsIncoming = new(s.fits(n, s.devices().requestsOf(n.incoming...)))
	}
	return *n.fitsIncoming
}

// targetsHaveRoom reports whether every pod that a move has yet to evict still has room where it is due.
func (s *cycle) targetsHaveRoom(mv *activeMove) bool {
	for _, n := range mv.old {
		for _, pod := range n.pods {
			if needsTarget(pod) && s.requiresTargets(n) && !s.hasRoomForIncoming(s.named[n.record.Targets[pod.UID]]) {
				return false
			}
		}
	}
	return true
}

// needsTargets reports whether a node has pods that may be evicted only with a target.
func (s *cycle) needsTargets(n *nodeState) bool {
	return s.requiresTargets(n) && slices.ContainsFunc(n.pods, needsTarget)
}
