package snapshot

import (
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/joiner-autoscaler/joiner/internal/hold"
	"github.com/joiner-autoscaler/joiner/internal/kube"
	"github.com/joiner-autoscaler/joiner/internal/planner"
)

// podState is what a plan makes of a pod.
type podState uint8

const (
	// unplanned pods take no room and get none: they are gated, say, or on a node that is not in the input.
	unplanned podState = iota
	// bound pods stay on their node.
	bound
	// incoming pods are assigned to a node, by preemption or by a move, and are counted there.
	incoming
	// pending pods need a node, and may be nominated to one.
	pending
)

// podEntry is what Build made of one pod.
type podEntry struct {
	// group is nil for a pod that does not matter.
	group *group
	node  int
	state podState
}

// classify sorts pods, those that exist and those that will, into the snapshot's classes.
// Its result is parallel to Objects.Pods.
func (b *builder) classify() []podEntry {
	reader := b.newPodReader()
	all := reader.newGrouper()
	b.readRequests(reader.admission)
	entries := b.groupPods(all)
	existing := all.podsByWorkload()
	b.addDaemons(all, existing)
	b.addPlaceholders(all)
	b.addRequestedPods(all)
	if b.ExpandWorkloads {
		b.addMissingReplicas(all, existing)
	}
	if b.ExpandWorkloads && !b.FromCluster {
		b.warnOfGaps(entries, existing)
	}

	groups := make([]*group, 0, len(all.groups))
	for _, g := range all.groups {
		if g.planned {
			groups = append(groups, g)
		}
	}
	slices.SortFunc(groups, func(x, y *group) int { return strings.Compare(x.fingerprint, y.fingerprint) })
	reader.namespaces = newNamespaces(b.Namespaces, groups)

	b.out.Classes, b.out.PendingPods = make([]planner.Class, len(groups)), make([][]*corev1.Pod, len(groups))
	inParallel(len(groups), 64, func(from, to int) {
		for i := from; i < to; i++ {
			g := groups[i]
			slices.SortFunc(g.waiting, byName)
			g.class, b.out.Classes[i], b.out.PendingPods[i] = i, reader.class(g), g.waiting
		}
	})
	b.claimNeeds, b.featureNeeds = map[int]claimNeeds{}, map[int][]string{}
	for i, g := range groups {
		if g.claims != nil && len(g.claims.wanted) > 0 {
			b.claimNeeds[i] = *g.claims
		}
		if len(g.features) > 0 {
			b.featureNeeds[i] = g.features
		}
		if g.role == everyNode {
			b.out.Daemons = append(b.out.Daemons, i)
		}
	}
	return entries
}

// groupPods puts the pods that exist into groups.
func (b *builder) groupPods(all *grouper) []podEntry {
	entries := make([]podEntry, len(b.Pods))
	var merging sync.Mutex
	inParallel(len(b.Pods), 512, func(from, to int) {
		part := all.newGrouper()
		for i := from; i < to; i++ {
			pod, s := b.Pods[i], &entries[i]
			if kube.IsFinished(pod) {
				continue
			}
			// ExpandWorkloads counts unplanned pods too, as replicas that are not missing.
			s.state, s.node = b.podStateOf(pod)
			if s.state != unplanned || b.ExpandWorkloads {
				s.group = part.addPod(pod)
			}
		}
		merging.Lock()
		defer merging.Unlock()
		all.absorb(part)
	})
	for i := range entries {
		s := &entries[i]
		if s.group == nil {
			continue
		}
		s.group = s.group.merged
		if reason := b.consumers[b.Pods[i]].refused; reason != "" {
			s.group = all.refusing(s.group, reason)
		}
		s.group.planned = s.group.planned || s.state != unplanned
		if s.state == pending {
			s.group.waiting = append(s.group.waiting, b.Pods[i])
		}
		if b.ExpandWorkloads || s.group.role == fixed {
			s.group.members = append(s.group.members, b.Pods[i])
		}
	}
	return entries
}

// podStateOf returns an unfinished pod's state, and the node that it concerns, if any.
func (b *builder) podStateOf(pod *corev1.Pod) (podState, int) {
	if pod.Spec.NodeName != "" {
		at, found := b.nodeNamed[pod.Spec.NodeName]
		switch {
		case !found:
			return unplanned, none
		case b.nodeStates[at].leaving && kube.IsMovable(pod):
			return b.podStateOnLeavingNode(pod, at)
		default:
			return bound, at
		}
	}
	if !kube.WantsNode(pod) {
		return unplanned, none
	}
	if at, found := b.nodeNamed[pod.Status.NominatedNodeName]; found && !b.nodeStates[at].leaving {
		return incoming, at
	}
	// A pod keeps its nomination whatever the scheduler last said of it, as after a failed binding.
	if nominated := b.nominatedTo(pod); nominated != none || b.ExpandWorkloads || kube.IsPending(pod) {
		return pending, nominated
	}
	return unplanned, none
}

func (b *builder) podStateOnLeavingNode(pod *corev1.Pod, at int) (podState, int) {
	n := &b.nodeStates[at]
	if target, found := n.record.Target(pod); found {
		if destination := b.destination(target); destination != none {
			return incoming, destination
		}
	}
	held := kube.DoNotDisrupt(pod, b.Now).Active || b.pdbs.NeverAllows(pod)
	if !n.terminating || held && !n.losesPodsSoon {
		return bound, at
	}
	return pending, b.nominatedTo(pod)
}

// nominatedTo returns the node that the latest plan to place a pod gave it, if that still stands.
func (b *builder) nominatedTo(pod *corev1.Pod) int {
	if name, found := b.Nominations[pod.UID]; found {
		if at := b.destination(name); at != none {
			return at
		}
	}
	for _, name := range slices.Backward(hold.HeldFor(pod)) {
		if at := b.destination(name); at != none {
			return at
		}
	}
	if name := b.consumers[pod].node; name != "" {
		return b.destination(name)
	}
	return none
}

// assignPods lists on each node the pods that it has, and those that it will get.
func (b *builder) assignPods(entries []podEntry) {
	counts, total := make([]int, len(b.nodeStates)), 0
	for _, s := range entries {
		if s.state == bound {
			counts[s.node]++
			total++
		}
	}
	boundPods := make([]BoundPod, total)
	for i, count := range counts {
		b.nodeStates[i].pods, boundPods = boundPods[:0:count], boundPods[count:]
	}
	for i, s := range entries {
		if s.group == nil || s.node == none {
			continue
		}
		switch n := &b.nodeStates[s.node]; s.state {
		case bound:
			n.pods = append(n.pods, BoundPod{b.Pods[i], s.group.class})
			if s.group.workload.Kind == kindStaticPod {
				n.staticPods = append(n.staticPods, s.group.class)
			}
		case incoming:
			n.incoming = append(n.incoming, s.group.class)
		default:
			n.nominated = append(n.nominated, s.group.class)
		}
	}
	pools := b.nodesByPool()
	b.expectDaemons(pools)
	b.expectZoneLabels(pools)
	b.expectAttachLimits(pools)
	b.requireFeatures(pools)
	b.addDevices()

	inParallel(len(b.nodeStates), 64, func(from, to int) {
		var classes []int
		for i := from; i < to; i++ {
			n, node := &b.nodeStates[i], &b.out.Nodes[i]
			classes = append(classes[:0], n.incoming...)
			for _, r := range n.pods {
				if b.isComingRoom(r.Pod, n) {
					b.out.NodeInfos[i].Stopping = append(b.out.NodeInfos[i].Stopping, r)
				} else {
					classes = append(classes, r.Class)
				}
			}
			if !node.Closed {
				classes, node.Nominated = b.withAwaitedDaemons(classes, n, node), countByClass(n.nominated)
			}
			node.Pods = countByClass(classes)
		}
	})
}

// countByClass counts pods by class. It sorts its argument.
func countByClass(classes []int) []planner.PodCount {
	if len(classes) == 0 {
		return nil
	}
	slices.Sort(classes)
	counted := make([]planner.PodCount, 0, len(classes))
	for i, class := range classes {
		if i == 0 || class != classes[i-1] {
			counted = append(counted, planner.PodCount{Class: class})
		}
		counted[len(counted)-1].Count++
	}
	return counted
}
