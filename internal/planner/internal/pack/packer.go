package pack

import (
	"cmp"
	"math/rand/v2"
	"slices"

	"github.com/joiner-autoscaler/joiner/internal/planner/internal/dense"
	"github.com/joiner-autoscaler/joiner/internal/planner/internal/lp"
)

// packer solves one problem. It works on its own copy of everything that
// it changes, so several can try one problem at once.
type packer struct {
	Strategy
	checker Checker
	// free is the checker's, and weights are the problem's.
	free    dense.Vector
	weights []float64
	limits  dense.Limits
	random  *rand.Rand
	// steps counts the work done, which bounds the effort where a clock would not be repeatable.
	steps int
	// randomStart makes the next instance a random one, as the best value is not always the best start.
	randomStart bool
	// most is how many more instances may be drafted, and is negative once more were wanted.
	most int

	groups []*packGroup
	// all is every item. waiting is those being packed, in index order, and queue the same with the hardest first.
	all, waiting, queue []*item
	perNodeItems        []*item
	buckets             int
	pricing

	// Scratch space for trials.
	cursors    []cursor
	freeBlocks []block
	taken      []*item
	used       dense.Vector
	noise      []float64
	ordered    []*packGroup
	// repacked and urgentItems are scratch space for recreate and urgent.
	repacked, urgentItems []*item
}

// item is a PodSet as the packer sees it.
type item struct {
	*PodSet
	index int
	// request and needsOnlyRoom repeat the set's, to save the inner loop a pointer lookup.
	request       dense.Vector
	needsOnlyRoom bool
	// inverse is one over each amount, and infinite where nothing is requested.
	inverse []block
	// weight is what each pod that fits adds to the item's score in a trial.
	weight float64
	left   int
	quota  []int
	// taken is how many are in the trial under way, and abandoned how many were given up on.
	taken, abandoned int
	// groups are where an instance can be launched for the item alone.
	groups []*packGroup
	// home is the pricing group where it is cheapest.
	home        *pricingGroup
	perNodeRule *perNodeRule
	workload    *workload
	// zoneRoom is the workload's, if that binds this item.
	zoneRoom []int
	// value is the least that a pod costs at the pricing group's prices, and initialValue is what it was at first.
	value, initialValue float64
	// bonus moves pods that have few other chances ahead in a trial.
	bonus              float64
	bucket, queueOrder int
	indexOrder         int
}

// perNodeRule is the pods of which a node may hold only a few.
type perNodeRule struct {
	// nodes is how many the waiting ones need.
	nodes float64
}

// workload is a Workload as the packer sees it.
type workload struct {
	maxPerNode int
	zoneRoom   []int
	// taken is how many replicas are in the trial under way.
	taken int
}

// packGroup is a Group as the packer sees it.
type packGroup struct {
	*Group
	index        int
	pricingGroup *pricingGroup
	// candidates are best first, and byIndex holds them in the order of the offerings.
	candidates []*candidate
	byIndex    []candidate
	// least are the least charges of the candidates.
	least dense.Least
	// twin, if set, is an earlier group of the pricing group whose candidates always score the same, as in another zone.
	twin *packGroup
	// demandValue is the value of the pods that may come here, each shared among its groups.
	demandValue float64
	// spent is the cost of the drafts here.
	spent      float64
	shapeIndex shapeIndex
}

// candidate is an offering with its score at the dual prices.
type candidate struct {
	*Offering
	index     int
	packGroup *packGroup
	cost      float64
	// score is the value per dollar if the instance is filled exactly.
	score float64
	// discount, once set, is how much of its score the instance kept after minValues took pods off it.
	discount float64
}

// draft is an instance with its pods, before it joins the plan.
type draft struct {
	candidate *candidate
	charges   []dense.Charge
	picks     []pick
	// waste is the share of the price that the pods' value does not account for.
	waste float64
}

type pick struct {
	item  *item
	count int
}

// Solve packs the problem's pods. It changes nothing in the problem, so several
// strategies can solve one problem at once, each with a checker of its own.
func Solve(problem *Problem, strategy Strategy, checker Checker) Result {
	resources := len(problem.Weights)
	p := &packer{
		Strategy: strategy, checker: checker, free: checker.Free(), weights: problem.Weights,
		limits: slices.Clone(problem.Limits), used: make(dense.Vector, resources), most: problem.MaxNodes - len(problem.Starts),
		random: rand.New(rand.NewPCG(strategy.Seed, 0)), //nolint:gosec // The search must be repeatable.
	}
	p.outstanding = make(dense.Vector, resources)
	p.addGroups(problem.Groups)
	p.addItems(problem.Sets)
	starts := p.draftsOf(problem.Starts)
	p.addPricingGroups()
	p.sortIntoBuckets()
	p.setWaiting(p.all)
	p.reprice()
	p.rankByValue()
	ideal := 0.0
	for _, pg := range p.pricingGroups {
		ideal += pg.leastCost
	}
	p.priceLimits(strategy.LimitPenalty)
	drafts := p.packWaiting(p.growAll(starts), unlimitedBudget)

	if p.most < 0 {
		return Result{Oversized: true}
	}
	var result Result
	for _, it := range p.all {
		result.Unplaced += it.left + it.abandoned
		it.left = 0
	}
	p.priceLimits(0)
	drafts = p.improve(drafts, ideal)
	result.Nodes = slices.Grow(result.Nodes, len(drafts))
	for _, d := range drafts {
		result.Nodes = append(result.Nodes, Node{d.candidate.packGroup.index, d.candidate.index, d.charges, loadsOf(d.picks)})
		result.Cost += d.candidate.Price
	}
	return result
}

func (p *packer) addGroups(groups []*Group) {
	for index, group := range groups {
		g := &packGroup{Group: group, index: index, candidates: make([]*candidate, len(group.Offerings))}
		g.byIndex = make([]candidate, len(group.Offerings))
		for i := range group.Offerings {
			o := &group.Offerings[i]
			g.byIndex[i] = candidate{Offering: o, index: i, packGroup: g, cost: p.costOf(o)}
			g.candidates[i] = &g.byIndex[i]
			g.least.Include(o.Charges)
		}
		p.groups = append(p.groups, g)
	}
}

// mayAfford reports false if the limits afford none of a group's offerings.
func (p *packer) mayAfford(g *packGroup) bool { return p.limits.Affords(g.least.Charges) > 0 }

func (p *packer) addItems(sets []PodSet) {
	blocks := (len(p.weights) + blockSize - 1) / blockSize
	items, inverses := make([]item, len(sets)), infiniteBlocks(len(sets)*blocks)
	p.freeBlocks, p.all = infiniteBlocks(blocks), make([]*item, 0, len(sets))
	rules := map[int]*perNodeRule{}
	workloads := map[*Workload]*workload{}
	for i := range sets {
		set, it := &sets[i], &items[i]
		*it = item{
			PodSet: set, index: i, request: set.Request, needsOnlyRoom: set.NeedsOnlyRoom, left: set.Count,
			quota: slices.Clone(set.Quota), inverse: inverses[i*blocks:][:blocks],
		}
		for dim, amount := range set.Request {
			if amount > 0 {
				it.inverse[dim/blockSize][dim%blockSize] = 1 / float64(amount)
			}
		}
		if i > 0 && slices.Equal(set.Groups, sets[i-1].Groups) {
			it.groups = items[i-1].groups
		} else {
			for _, index := range set.Groups {
				it.groups = append(it.groups, p.groups[index])
			}
		}
		if set.MaxPerNode > 0 {
			if rules[set.Rule] == nil {
				rules[set.Rule] = &perNodeRule{}
			}
			it.perNodeRule, p.perNodeItems = rules[set.Rule], append(p.perNodeItems, it)
		}
		if set.Workload != nil {
			if workloads[set.Workload] == nil {
				workloads[set.Workload] = &workload{maxPerNode: set.Workload.MaxPerNode, zoneRoom: slices.Clone(set.Workload.ZoneRoom)}
			}
			it.workload = workloads[set.Workload]
			if set.ByZone {
				it.zoneRoom = it.workload.zoneRoom
			}
		}
		p.all = append(p.all, it)
	}
}

// draftsOf converts the starts. Items and offerings must still be in the problem's order.
func (p *packer) draftsOf(starts []Node) []draft {
	drafts := make([]draft, len(starts))
	for i, start := range starts {
		drafts[i] = draft{candidate: p.groups[start.Group].candidates[start.Offering], charges: start.Charges}
		for _, l := range start.Loads {
			drafts[i].picks = append(drafts[i].picks, pick{p.all[l.Set], l.Count})
		}
	}
	return drafts
}

// keepMinValues asks the checker how much of the loads an offering may take.
func (p *packer) keepMinValues(c *candidate, loads []Load) ([]Load, []dense.Charge) {
	if !c.packGroup.HasMinValues {
		return loads, c.Charges
	}
	return p.checker.KeepMinValues(c.packGroup.index, c.index, loads, p.limits)
}

func loadsOf(picks []pick) []Load {
	loads := make([]Load, len(picks))
	for i, picked := range picks {
		loads[i] = Load{picked.item.index, picked.count}
	}
	return loads
}

// costOf is the price, except that of two free instances the smaller is cheaper.
func (p *packer) costOf(o *Offering) float64 {
	if o.Price >= lp.MinCost {
		return o.Price
	}
	return lp.MinCost * (1 + o.Room.Value(p.weights))
}

// rankByValue fixes the order in which items get an instance of their own: the most expensive first.
func (p *packer) rankByValue() {
	ranked := slices.Clone(p.all)
	for _, it := range ranked {
		it.initialValue, _ = it.home.value(it)
		it.bonus = 1
		if it.Within != it.Selected {
			it.bonus = p.PinnedBonus
		}
		p.weigh(it)
	}
	slices.SortFunc(ranked, func(a, b *item) int {
		return cmp.Or(cmp.Compare(b.initialValue, a.initialValue), a.indexOrder-b.indexOrder)
	})
	for i, it := range ranked {
		it.queueOrder = i
	}
	p.queue = ranked
}

// setWaiting makes the items' pods the ones to be packed.
func (p *packer) setWaiting(items []*item) {
	p.waiting, p.queue, p.perNodeItems = append(p.waiting[:0], items...), slices.Clone(items), p.perNodeItems[:0]
	slices.SortFunc(p.waiting, func(a, b *item) int { return a.indexOrder - b.indexOrder })
	slices.SortFunc(p.queue, func(a, b *item) int { return a.queueOrder - b.queueOrder })
	for _, g := range p.groups {
		g.shapeIndex.current = false
	}
	for _, it := range p.waiting {
		if it.perNodeRule != nil {
			p.perNodeItems = append(p.perNodeItems, it)
		}
	}
	p.stale = true
	p.steps += 4 * len(items)
}

// apply takes a draft's pods and charges out of what is left, or with a negative number puts them back.
func (p *packer) apply(d draft, times int) {
	p.limits.Pay(d.charges, times)
	p.most -= times
	for _, picked := range d.picks {
		it, pods := picked.item, picked.count*times
		it.left -= pods
		if it.quota != nil {
			it.quota[it.DomainOf[d.candidate.packGroup.Site]] -= pods
		}
		if w, zone := it.workload, d.candidate.packGroup.Zone; w != nil && w.zoneRoom != nil && zone >= 0 {
			w.zoneRoom[zone] -= pods
		}
		p.notePacked(it, pods)
	}
	d.candidate.packGroup.spent += float64(d.candidate.cost * float64(times))
}

// availableAt returns how many of the item's pods could still go to a group.
func (it *item) availableAt(g *packGroup) int {
	pods := it.left
	if it.quota != nil {
		pods = min(pods, it.quota[it.DomainOf[g.Site]])
	}
	if it.isLimitedIn(g) {
		pods = max(min(pods, it.zoneRoom[g.Zone]), 0)
	}
	return pods
}

func (it *item) isLimitedIn(g *packGroup) bool { return it.zoneRoom != nil && g.Zone >= 0 }

// replicaRoom returns how many more of the item's pods its workload allows on the node of the trial under way.
func (it *item) replicaRoom(g *packGroup) int {
	w := it.workload
	switch {
	case w == nil:
		return dense.Unbounded
	case it.isLimitedIn(g):
		return min(w.maxPerNode, w.zoneRoom[g.Zone]) - w.taken
	default:
		return w.maxPerNode - w.taken
	}
}

// withReplicas calls do while each workload's taken is its replicas in the picks.
func withReplicas(picks []pick, do func()) {
	count := func(sign int) {
		for _, picked := range picks {
			if w := picked.item.workload; w != nil {
				w.taken += sign * picked.count
			}
		}
	}
	count(1)
	do()
	count(-1)
}
