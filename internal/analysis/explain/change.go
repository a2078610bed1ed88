package explain

import (
	"fmt"
	"slices"
	"sort"

	corev1 "k8s.io/api/core/v1"

	"github.com/joiner-autoscaler/joiner/internal/planner"
)

// Action is what a Change does. The comments say what its Key and Values are.
type Action string

// Changes to the pods.
const (
	// Tolerate has a taint's key, and its value and effect.
	Tolerate Action = "Tolerate"
	// DropSelector has the label, or none for the whole of a node affinity with several terms.
	DropSelector Action = "DropSelector"
	// LowerRequest has the resource and the new request.
	LowerRequest Action = "LowerRequest"
	// DropHostPort has the port.
	DropHostPort Action = "DropHostPort"
	// DropAffinity, DropAntiAffinity and DropSpread have the topology key.
	DropAffinity     Action = "DropAffinity"
	DropAntiAffinity Action = "DropAntiAffinity"
	DropSpread       Action = "DropSpread"
)

// Changes to a pool.
const (
	// AllowValues has a requirement's key and the values to allow as well.
	AllowValues Action = "AllowValues"
	// DropRequirement and DropMinValues have a requirement's key, and DropLabel that of a label in the template.
	DropRequirement Action = "DropRequirement"
	DropMinValues   Action = "DropMinValues"
	DropLabel       Action = "DropLabel"
	// SetLabel has the label and its value.
	SetLabel Action = "SetLabel"
	// RaiseLimit has the resource and the new limit.
	RaiseLimit Action = "RaiseLimit"
	// RaiseReplicas has the new number.
	RaiseReplicas Action = "RaiseReplicas"
	// FixPool fixes the fault that keeps a pool from launching.
	FixPool Action = "FixPool"
)

// Change is one edit to one object.
type Change struct {
	Action Action `json:"action"`
	// Object is "Deployment shop/web" or "NodePool general".
	Object string   `json:"object"`
	Key    string   `json:"key,omitempty"`
	Values []string `json:"values,omitempty"`
	Text   string   `json:"text"`
}

// selectorWeight is the weight of removing one requirement from a selector.
const selectorWeight = 1.25

// edit is a change as the planner sees it.
type edit struct {
	Change
	// weight ranks changes by how much of someone's intent they give up. Most weigh 1.
	weight float64
	// An edit has one of these. Neither may write to what its argument points to.
	class func(*planner.Class)
	pool  func(*planner.Pool)
	// reaches picks the pools to edit.
	reaches func(*planner.Pool) bool
	// bindsRunning says that the workload's running pods must have the edit too.
	bindsRunning bool
	// tighten, if set, returns a milder edit that does as well, or false. It is given the plan that the edit led to.
	tighten func(plan *planner.Plan, works func(edit) bool) (edit, bool)
}

// podEdits lists all that a class could give up, and the tolerations that it lacks for some taints.
func podEdits(class *planner.Class, taints []corev1.Taint) []edit {
	var edits []edit
	object := class.Workload.String()
	add := func(action Action, key, text string, weight float64, change func(*planner.Class)) *edit {
		edits = append(edits, edit{Change: Change{Action: action, Object: object, Key: key, Text: text}, weight: weight, class: change})
		return &edits[len(edits)-1]
	}
	for _, amount := range class.Requests {
		if _, requested := class.Requests.List()[amount.Name]; requested && amount.Name != corev1.ResourcePods {
			edits = append(edits, lowerRequest(object, amount, 0))
		}
	}
	for _, taint := range taints {
		if mustTolerate(class, taint) {
			add(Tolerate, taint.Key, "tolerate the taint "+taint.ToString(), 1, func(c *planner.Class) {
				c.Tolerations = append(slices.Clip(c.Tolerations), corev1.Toleration{
					Key: taint.Key, Operator: corev1.TolerationOpEqual, Value: taint.Value, Effect: taint.Effect,
				})
			}).Values = []string{taint.Value, string(taint.Effect)}
		}
	}
	for _, clause := range class.Selector {
		if len(clause.AnyOf) != 1 {
			add(DropSelector, "", "remove the required "+clause.Source, 1.5, func(c *planner.Class) {
				c.Selector = without(c.Selector, func(other planner.Clause) bool { return other.Source == clause.Source })
			})
			continue
		}
		for _, r := range clause.AnyOf[0] {
			add(DropSelector, r.Key, fmt.Sprintf("remove %s from the %s", r, clause.Source), selectorWeight, func(c *planner.Class) {
				c.Selector = slices.Clone(c.Selector)
				for i, other := range c.Selector {
					if other.Source == clause.Source && len(other.AnyOf) == 1 {
						c.Selector[i].AnyOf = []planner.Term{without(other.AnyOf[0], sameAs(r))}
					}
				}
			})
		}
	}
	for _, port := range class.HostPorts {
		add(DropHostPort, fmt.Sprint(port.Port), fmt.Sprintf("give up the host port %d/%s", port.Port, port.Protocol), 1.5,
			func(c *planner.Class) {
				c.HostPorts = without(c.HostPorts, func(other planner.HostPort) bool { return other == port })
			})
	}
	for _, term := range class.Topology.Affinity {
		add(DropAffinity, term.Key, "remove the pod affinity by "+term.Key, 1.5, func(c *planner.Class) {
			c.Topology.Affinity = without(c.Topology.Affinity, func(other planner.PodTerm) bool { return other.Key == term.Key })
		})
	}
	for _, term := range class.Topology.AntiAffinity {
		add(DropAntiAffinity, term.Key, "remove the pod anti-affinity by "+term.Key+", from running pods too", 1.5, func(c *planner.Class) {
			c.Topology.AntiAffinity = without(c.Topology.AntiAffinity, func(other planner.PodTerm) bool { return other.Key == term.Key })
		}).bindsRunning = true
	}
	for _, spread := range class.Topology.Spread {
		advice := "remove the topology spread by " + spread.Key
		if spread.IsDefault {
			advice = "give it a topology spread constraint of its own, in place of kube-scheduler's default by " + spread.Key + " (--scheduler-config)"
		}
		add(DropSpread, spread.Key, advice, 1.5, func(c *planner.Class) {
			c.Topology.Spread = without(c.Topology.Spread, func(other planner.Spread) bool { return other.Key == spread.Key })
		})
	}
	return edits
}

func lowerRequest(object string, asked planner.Amount, value int64) edit {
	lowered := planner.Amount{Name: asked.Name, Value: value}
	e := edit{
		Change: Change{LowerRequest, object, string(asked.Name), []string{quantity(lowered)},
			fmt.Sprintf("lower the pod's %s request from %s to %s", asked.Name, quantity(asked), quantity(lowered))},
		weight: 1 + 2*(1-float64(value)/float64(asked.Value)),
		class:  func(c *planner.Class) { c.Requests = c.Requests.With(asked.Name, value) },
	}
	if value > 0 {
		return e
	}
	e.Text = "request no " + string(asked.Name)
	e.tighten = func(_ *planner.Plan, works func(edit) bool) (edit, bool) {
		// Where not even one step works, the search goes on below it in finer ones.
		for tooMuch := asked.Value; tooMuch > 1; {
			grain := grainOf(planner.Amount{Name: asked.Name, Value: tooMuch})
			failing, _ := least((tooMuch-1)/grain, func(grains int64) bool { return !works(lowerRequest(object, asked, grains*grain)) })
			if failing > 1 {
				return lowerRequest(object, asked, (failing-1)*grain), true
			}
			tooMuch = grain
		}
		return edit{}, false
	}
	return e
}

// grainOf is the step in which advice lowers a request: a round amount, and a small part of it.
func grainOf(asked planner.Amount) int64 {
	const leastSteps = 32
	grains := map[corev1.ResourceName][]int64{
		corev1.ResourceCPU: {1000, 100, 10}, corev1.ResourceMemory: {1 << 30, 64 << 20, 1 << 20},
		corev1.ResourceEphemeralStorage: {1 << 30, 1 << 20},
	}[asked.Name]
	if at := slices.IndexFunc(grains, func(grain int64) bool { return grain*leastSteps <= asked.Value }); at >= 0 {
		return grains[at]
	}
	return 1
}

// least finds by bisection the least number from 1 to most that passes, given that all above it do, or else returns most+1.
func least(most int64, passes func(int64) bool) (int64, bool) {
	found := 1 + int64(sort.Search(int(most), func(i int) bool { return passes(int64(i) + 1) }))
	return found, found <= most
}

func without[S ~[]E, E any](list S, unwanted func(E) bool) S {
	return slices.DeleteFunc(slices.Clone(list), unwanted)
}

func sameAs(r planner.Requirement) func(planner.Requirement) bool {
	return func(other planner.Requirement) bool {
		return other.Key == r.Key && other.Operator == r.Operator && slices.Equal(other.Values, r.Values)
	}
}

func quantity(amount planner.Amount) string { return new(amount.Quantity()).String() }
