package kube

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

const (
	// minUnreachable is how many nodes it takes to suspect their zone. One can fail by itself.
	minUnreachable = 2
	// shutdownTaint marks a Node whose instance the cloud reports as stopped.
	shutdownTaint = "node.cloudprovider.kubernetes.io/shutdown"
)

// ImpairedZones says, by zone, why it gets no launch while another zone will do.
type ImpairedZones map[string]string

// With returns the zones of both. It changes neither, and keeps the receiver's causes.
func (z ImpairedZones) With(other ImpairedZones) ImpairedZones {
	if len(other) == 0 {
		return z
	}
	both := maps.Clone(other)
	maps.Copy(both, z)
	return both
}

// Names returns the zones, sorted.
func (z ImpairedZones) Names() []string { return slices.Sorted(maps.Keys(z)) }

// Describe says what becomes of one of the zones, and why.
func (z ImpairedZones) Describe(zone string) string {
	return fmt.Sprintf("zone %s gets new nodes only where no other zone will do: %s", zone, z[zone])
}

// UnreachableZones returns the zones in which every node has stopped answering. If that is so of
// several zones and no zone answers, the fault is more likely the control plane's, and it returns none.
func UnreachableZones(nodes []*corev1.Node) ImpairedZones {
	if !slices.ContainsFunc(nodes, isUnreachable) {
		return nil
	}
	unreachable, answering := map[string]int{}, map[string]bool{}
	for _, node := range nodes {
		switch zone := node.Labels[corev1.LabelTopologyZone]; {
		case zone == "":
		case !isUnreachable(node):
			answering[zone] = true
		case !wasStopped(node):
			unreachable[zone]++
		}
	}
	if len(answering) == 0 && len(unreachable) > 1 {
		return nil
	}
	zones := ImpairedZones{}
	for zone, count := range unreachable {
		if count >= minUnreachable && !answering[zone] {
			zones[zone] = "all its nodes have stopped answering"
		}
	}
	return zones
}

func isUnreachable(node *corev1.Node) bool { return readiness(node).Status == corev1.ConditionUnknown }

// wasStopped reports whether a node's deletion, or the stop of its instance, explains why it does not answer.
func wasStopped(node *corev1.Node) bool {
	since := readiness(node).LastTransitionTime
	return node.DeletionTimestamp != nil && !since.Before(node.DeletionTimestamp) || HasTaint(node, shutdownTaint)
}
