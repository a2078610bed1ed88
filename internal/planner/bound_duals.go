package planner

import (
	"slices"

	"github.com/joiner-autoscaler/joiner/internal/planner/internal/bound"
	"github.com/joiner-autoscaler/joiner/internal/planner/internal/dense"
	"github.com/joiner-autoscaler/joiner/internal/planner/internal/siteset"
)

// classDuals gives each class a value such that no new instance can hold pods worth more than
// its price. Whatever holds a set of pods then costs at least their value, less that of any
// room that is paid for already.
type classDuals struct {
	// multipliers give the prices.
	multipliers multipliers
	// values are by class.
	values []float64
	// maxPrices are by site: the most that a unit of each dimension can be worth there.
	maxPrices [][]float64
	// nodeValue is the most that these per-node rules add to the pods on any one node.
	nodeValue    float64
	perNodeRules map[*topologyRule]bool
}

// solvedDuals are the duals for some numbers of pods, by class.
type solvedDuals struct {
	pods []int
	classDuals
}

// dualsFor is solveDuals at list prices, but remembers its last answer of each kind, since a plan often asks twice.
func (s *state) dualsFor(pods []int, refine bool) classDuals {
	last := &s.firstDuals
	if refine {
		last = &s.refinedDuals
	}
	if last.pods == nil || !slices.Equal(pods, last.pods) {
		*last = solvedDuals{pods, s.solveDuals(pods, nil, refine)}
	}
	return last.classDuals
}

// solveDuals values the given number of pods of each class, by their required rules alone.
func (s *state) solveDuals(pods []int, m multipliers, refine bool) classDuals {
	var sets []*podSet
	hasMinimums := s.hasMinimums()
	shared := s.sharedGroups(pods)
	for i := range s.demands {
		if pods[i] == 0 {
			continue
		}
		p := s.demands[i].base()
		set := &podSet{profile: p, demand: &s.demands[i], launchable: p.groups, left: pods[i]}
		// These pods can also get a new node that they could not have had launched for themselves.
		if p.follows || hasMinimums {
			set.launchable = slices.Collect(s.groupsIn(p.sites))
		}
		for _, g := range shared {
			if p.sites.Has(g.site) && !slices.Contains(set.launchable, g) && g.cheapest(p.request, nil) != nil {
				set.launchable = append(slices.Clip(set.launchable), g)
			}
		}
		sets = append(sets, set)
	}
	duals := classDuals{
		values: make([]float64, len(s.demands)), maxPrices: make([][]float64, len(s.table.sites)),
		perNodeRules: map[*topologyRule]bool{}, multipliers: m,
	}
	for _, sub := range subproblems(sets, func(*offeringGroup) bool { return true }) {
		duals.addSubproblem(s.model, sub, refine)
	}
	return duals
}

// sharedGroups returns the groups that are not ordinary and that some of the pods may launch in. Any other pod may then join them.
func (s *state) sharedGroups(pods []int) (shared []*offeringGroup) {
	listed := make([]bool, len(s.groups))
	for i, count := range pods {
		for j := 0; count > 0 && j < len(s.classes[i].profiles); j++ {
			for _, g := range s.classes[i].profiles[j].groups {
				if !g.isOrdinary() && !listed[g.index] {
					shared, listed[g.index] = append(shared, g), true
				}
			}
		}
	}
	return shared
}

func (sub subproblem) boundProblem(dimensions int, hasNodes bool, m multipliers) *bound.Problem {
	problem := &bound.Problem{
		Resources: dimensions, Groups: make([][]bound.Offering, len(sub.groups)),
		Sets: make([]bound.PodSet, len(sub.sets)),
	}
	for i, g := range sub.groups {
		problem.Groups[i] = make([]bound.Offering, 0, len(g.candidates))
		for _, cand := range g.candidates {
			// Reservations are limited in number, so boundBy counts them as it counts running nodes.
			if cand.Reservation == "" {
				problem.Groups[i] = append(problem.Groups[i], bound.Offering{Room: cand.room, Price: cand.Price})
			}
		}
		for _, cand := range g.covered {
			if price := m.price(cand.Instance()); price < cand.Price {
				problem.Groups[i] = append(problem.Groups[i], bound.Offering{Room: cand.room, Price: price})
			}
		}
	}
	for i, launchable := range sub.launchableIndexes() {
		set := sub.sets[i]
		problem.Sets[i] = bound.PodSet{Request: set.request, Count: set.left, Groups: launchable}
		// A spread by host does not bound the pods on a running node, once every node has some.
		if set.perNodeRule != nil && (!hasNodes || set.perNodeRule.kind != spread) {
			problem.Sets[i].MaxPerNode, problem.Sets[i].Rule = set.maxPerNode, set.perNodeRule.id
		}
	}
	return problem
}

// addSubproblem adds the values of one subproblem's pods.
func (duals *classDuals) addSubproblem(m *model, sub subproblem, refine bool) {
	problem := sub.boundProblem(len(m.dimensions), len(m.snapshot.Nodes) > 0, duals.multipliers)
	solved := bound.Solve(problem, refine)
	if solved.Rule != bound.NoRule {
		duals.nodeValue += solved.NodePrice
		duals.perNodeRules[m.rules[solved.Rule]] = true
	}
	// Room on a running node is valued at the dual prices, scaled up to cover every pod that may go there.
	markups := map[*siteset.Set]float64{}
	var selections []*siteset.Set
	for i, set := range sub.sets {
		duals.values[set.demand.index] = solved.Total(problem, i)
		if _, known := markups[set.sites]; !known {
			markups[set.sites], selections = 0, append(selections, set.sites)
		}
		if value := solved.Values[i]; value > 0 {
			markups[set.sites] = max(markups[set.sites], value/set.request.Value(solved.Prices))
		}
	}
	for _, sites := range selections {
		duals.raiseMaxPrices(sites, markups[sites], solved.Prices)
	}
}

func (duals *classDuals) raiseMaxPrices(sites *siteset.Set, markup float64, prices []float64) {
	for site := range sites.From(0) {
		if duals.maxPrices[site] == nil {
			duals.maxPrices[site] = make([]float64, len(prices))
		}
		for dim, price := range prices {
			duals.maxPrices[site][dim] = max(duals.maxPrices[site][dim], markup*price)
		}
	}
}

// maxValue returns the most that pods in this room at a site can be worth.
func (duals *classDuals) maxValue(site int, room dense.Vector) float64 {
	if duals.maxPrices[site] == nil {
		return 0
	}
	return room.Value(duals.maxPrices[site]) + duals.nodeValue
}
