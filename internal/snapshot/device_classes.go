package snapshot

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"

	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/device"
	"github.com/joiner-autoscaler/joiner/internal/planner"
)

// addToClasses gives the classes of one demand their requests, and says on which nodes those can be met.
func (m *deviceModel) addToClasses(demand int, classes []int) {
	fits, problem := m.Summary(demand)
	suitable, unproven := sync.OnceValue(func() []planner.Term { return m.suitable(demand) }), m.unprovenPools(demand)
	for _, class := range classes {
		c, names := &m.out.Classes[class], m.claimNeeds[class].names
		c.Requests = c.Requests.Plus(m.Requests[demand], 1)
		clause := planner.Clause{Source: "resource claim " + strings.Join(names, " and "), Text: "devices that match"}
		if len(names) == 0 {
			clause.Source = "the request for " + m.demands[demand].Extended[0].String()
		}
		switch {
		case slices.Contains(m.out.Daemons, class):
			clause.AnyOf = suitable()
			c.Selector = append(slices.Clip(c.Selector), clause)
			if declared, isDaemonSet := m.declared[class]; isDaemonSet {
				m.declared[class] = append(slices.Clip(declared), clause)
			}
			continue
		case c.NodeBound:
			continue
		case !fits && len(names) > 0:
			c.Refused = cmp.Or(c.Refused, m.refusal(clause.Source, problem))
		case m.NeedsSelector(demand):
			clause.AnyOf = suitable()
			c.Needs = append(slices.Clip(c.Needs), clause)
		}
		if len(unproven) > 0 && len(names) > 0 {
			preferNodes(c, planner.Clause{Source: clause.Source, Text: "a NodePool that has run its driver", AnyOf: []planner.Term{{
				{Key: karpv1.LabelNodePool, Operator: planner.NotIn, Values: unproven},
			}}})
		}
	}
}

func (m *deviceModel) refusal(source, problem string) string {
	if problem != "" {
		return source + " cannot be allocated: " + problem
	}
	reason := source + " needs devices that no node has free, and that no NodePool's instance type is known to have"
	if slices.ContainsFunc(m.shown, shownDevices.usesPlugin) {
		reason += "; a NodePool whose nodes run a GPU device plugin has no GPUs for claims"
	}
	return reason
}

// unprovenPools returns the NodePools that may lack a driver of the demand, if another has shown that it runs them.
func (m *deviceModel) unprovenPools(demand int) (unproven []string) {
	anyProven := false
	for pool, kinds := range m.typeKinds {
		fits, proven := false, false
		for _, kind := range kinds {
			if fit := m.Kinds[kind].Fits[demand]; fit.Pods > 0 && !proven {
				fits, proven = true, true
				for driver := range fit.Shares {
					proven = proven && m.shown[pool].drivers[driver]
				}
			}
		}
		if anyProven = anyProven || proven; fits && !proven {
			unproven = append(unproven, m.pools[pool].Name)
		}
	}
	if !anyProven {
		return nil
	}
	return unproven
}

// preferNodes gives a class a preference that outranks its own.
func preferNodes(c *planner.Class, clause planner.Clause) {
	first := append(slices.Clone(c.Preferences), planner.Preference{})
	for i := range first {
		first[i].Selector = append(slices.Clip(first[i].Selector), clause)
	}
	c.Preferences = append(first, c.Preferences...)
}

// separateFromPlugins keeps pods that claim GPUs off the nodes of pods that get them from a device plugin.
// A new node is expected to have both, and gets one.
func (m *deviceModel) separateFromPlugins() {
	const key, value = "joiner.dev/gpus", "from-a-device-plugin"
	var requesting, claiming []*planner.Class
	for i := range m.out.Classes {
		c := &m.out.Classes[i]
		demand, has := m.demandOf[i]
		switch {
		case c.NodeBound:
		case has && slices.ContainsFunc(m.Requests[demand], isClaimedGPU):
			claiming = append(claiming, c)
		case slices.ContainsFunc(c.Requests, isAccelerator):
			requesting = append(requesting, c)
		}
	}
	if len(requesting) == 0 || len(claiming) == 0 {
		return
	}
	for _, c := range requesting {
		addLabel(c, key, value)
	}
	for _, c := range claiming {
		c.Topology.AntiAffinity = append(slices.Clip(c.Topology.AntiAffinity), planner.PodTerm{Key: corev1.LabelHostname, Pods: planner.PodSelector{
			AllNamespaces: true, Labels: planner.Term{is(key, value)}, Text: "a pod that gets its GPUs from a device plugin",
		}})
	}
}

func isClaimedGPU(amount planner.Amount) bool {
	driver, isDevice := planner.DriverOf(amount.Name)
	return isDevice && device.IsGPUDriver(driver)
}

// addLabel leaves the pods' own labels as they are, which a class may share.
func addLabel(c *planner.Class, key, value string) {
	labels := map[string]string{key: value}
	maps.Copy(labels, c.Labels)
	c.Labels = labels
}

// suitable selects the nodes, and the new nodes, whose devices meet a demand.
func (m *deviceModel) suitable(demand int) []planner.Term {
	fits := func(kind int) bool { return m.Kinds[kind].Fits[demand].Pods > 0 }
	terms, yes, no := []planner.Term{}, []string(nil), make([][]string, len(m.pools))
	for i, kind := range m.nodeKinds {
		if n := &m.nodeStates[i]; fits(kind) {
			yes = append(yes, n.nodeName())
		} else if n.pool != none {
			no[n.pool] = append(no[n.pool], n.nodeName())
		}
	}
	if len(yes) > 0 {
		terms = append(terms, planner.Term{is(planner.NodeNameKey, yes...)})
	}
	for pool, kinds := range m.typeKinds {
		var names []string
		for i, kind := range kinds {
			if fits(kind) {
				names = append(names, m.pools[pool].overlaid[i].Name)
			}
		}
		term := planner.Term{is(karpv1.LabelNodePool, m.pools[pool].Name), is(corev1.LabelInstanceTypeStable, names...)}
		if len(no[pool]) > 0 {
			term = append(term, planner.Requirement{Key: planner.NodeNameKey, Operator: planner.NotIn, Values: no[pool]})
		}
		if len(names) > 0 {
			terms = append(terms, term)
		}
	}
	return terms
}
