package kube

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/joiner-autoscaler/joiner/internal/kube/kubetest"
)

func TestUnreachableZones(t *testing.T) {
	type nodes = []*corev1.Node
	node := func(zone, status, meta, taints string) *corev1.Node {
		return kubetest.Parse[corev1.Node](t, "metadata: {labels: {topology.kubernetes.io/zone: '"+zone+"'}, "+meta+"}, spec: {taints: ["+taints+
			"]}, status: {conditions: [{type: Ready, status: '"+status+"', lastTransitionTime: '2026-01-01T12:00:00Z'}]}")
	}
	up := func(zone string) *corev1.Node { return node(zone, "True", "", "") }
	lost := func(zone string) *corev1.Node { return node(zone, "Unknown", "", "") }
	deleted := func(at string) *corev1.Node {
		return node("a", "Unknown", "deletionTimestamp: '2026-01-01T"+at+":00Z'", "")
	}
	for name, tc := range map[string]struct {
		nodes nodes
		want  string
	}{
		"all of a zone's nodes":                 {nodes{lost("a"), lost("a"), up("b")}, "a"},
		"two zones, while a third answers":      {nodes{lost("a"), lost("a"), lost("b"), lost("b"), up("c")}, "a b"},
		"the only zone that has nodes":          {nodes{lost("a"), lost("a")}, "a"},
		"one node is too few":                   {nodes{lost("a"), up("b")}, ""},
		"one that answers is enough":            {nodes{lost("a"), lost("a"), up("a")}, ""},
		"even if it is not Ready":               {nodes{lost("a"), lost("a"), node("a", "False", "", "")}, ""},
		"every zone at once":                    {nodes{lost("a"), lost("a"), lost("b")}, ""},
		"nodes with no zone":                    {nodes{lost(""), lost(""), up("b")}, ""},
		"a node that was deleted first":         {nodes{lost("a"), deleted("11:59"), up("b")}, ""},
		"a node that was deleted once lost":     {nodes{lost("a"), deleted("12:01"), up("b")}, "a"},
		"a node whose instance someone stopped": {nodes{lost("a"), node("a", "Unknown", "", "{key: "+shutdownTaint+"}"), up("b")}, ""},
	} {
		if got := strings.Join(UnreachableZones(tc.nodes).Names(), " "); got != tc.want {
			t.Errorf("%s: the zones are %q, want %q", name, got, tc.want)
		}
	}
}
