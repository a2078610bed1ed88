package explain

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/joiner-autoscaler/joiner/internal/analysis/display"
	"github.com/joiner-autoscaler/joiner/internal/planner"
	"github.com/joiner-autoscaler/joiner/internal/snapshot"
)

const (
	// rowsShown and poolsShown keep a screen readable. The JSON has all.
	rowsShown, poolsShown = 12, 8
	// findingsShown keeps an answer short.
	findingsShown = 3
	// ruleWidth is where a rule with a long list of values is cut.
	ruleWidth = 100
)

// WriteAnswer writes the answer for a terminal, in a few lines.
func (e *Explanation) WriteAnswer(out io.Writer) error {
	p := page{out: bufio.NewWriter(out)}
	p.answer(e, findingsShown)
	if e.Source == SourcePlan || len(e.Findings) > findingsShown {
		p.section("Add --verbose for the details.")
	}
	return p.out.Flush()
}

// WriteText writes the answer for a terminal, and then its details.
func (e *Explanation) WriteText(out io.Writer) error {
	p := page{out: bufio.NewWriter(out), forJobs: snapshot.IsJob(e.Kind) || e.Node != nil && e.Node.ForJobs}
	p.answer(e, rowsShown)
	switch {
	case e.Pods != nil:
		p.pods(e.Pods)
	case e.Node != nil:
		p.node(e.Node)
	}
	if e.Source == SourcePlan {
		p.section("Prices: %s", e.Prices)
	}
	return p.out.Flush()
}

func (p page) answer(e *Explanation, findings int) {
	p.line("%s %s.", e.subject(), e.Summary)
	for _, f := range e.Findings[:min(len(e.Findings), findings)] {
		p.section("  Cause:    %s", f.Message)
		if f.Object != "" {
			p.line("  Look at:  %s", f.Object)
		}
		lead := "To do:"
		for _, advice := range f.ToDo {
			p.line("  %-9s %s", lead, advice)
			lead = "Or:"
		}
	}
	if more := len(e.Findings) - findings; more > 0 {
		var causes []string
		for _, f := range e.Findings[findings:] {
			causes = append(causes, f.Cause)
		}
		slices.Sort(causes)
		p.section("  And %s: %s.", display.Count(more, "more cause"), strings.Join(slices.Compact(causes), ", "))
	}
	if len(e.Notes) > 0 {
		p.line("")
	}
	for _, note := range e.Notes {
		p.line("  %s", note)
	}
}

// page is the one way out for text, which keeps control characters in names from reaching the terminal. Its buffer
// keeps the first write error.
type page struct {
	out *bufio.Writer
	// forJobs says that the costs end with a Job.
	forJobs bool
}

func (p page) line(format string, args ...any) {
	fmt.Fprintln(p.out, display.Printable(fmt.Sprintf(format, args...)))
}

func (p page) section(format string, args ...any) {
	p.line("")
	p.line(format, args...)
}

func (p page) table(rows [][]string) {
	columns := tabwriter.NewWriter(p.out, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i, cell := range row {
			row[i] = display.Printable(cell)
		}
		fmt.Fprintln(columns, "  "+strings.TrimRight(strings.Join(row, "\t"), "\t"))
	}
	_ = columns.Flush()
}

func (p page) pods(pods *Pods) {
	p.placements("Running:", pods.Running)
	p.placements("Planned:", pods.Planned)
	for _, g := range pods.Pending[:min(len(pods.Pending), rowsShown)] {
		asking := "asking for " + amounts(g.Requests)
		switch {
		case g.Unschedulable > 0:
			p.section("No node for %s %s:", display.Count(g.Unschedulable, "pod"), asking)
			if len(g.Pools) == 0 || slices.ContainsFunc(g.Pools, func(f Diagnosis) bool { return f.Left > 0 }) {
				p.line("  %s", g.Reason)
			}
		case len(g.Pools) > 0:
			p.section("What each pool has for a pod %s:", asking)
		}
		p.diagnoses(g.Pools)
		p.advice(g)
	}
	p.more(len(pods.Pending)-rowsShown, "group")
}

func (p page) more(count int, noun string) {
	if count > 0 {
		p.line("  and %s; -o json lists all", display.Count(count, "more "+noun))
	}
}

func (p page) placements(heading string, placements []Placement) {
	if len(placements) == 0 {
		return
	}
	p.section("%s", heading)
	rows := [][]string{{"NODE", "POOL", "TYPE", "ZONE", "CAPACITY", "$/HOUR", "PODS", "THEIR PART"}}
	var cost, added, list float64
	for i, s := range placements {
		cost += s.Cost
		if s.Node == "" {
			added, list = added+s.added(), list+s.Price
		}
		if i < rowsShown {
			rows = append(rows, []string{
				cmp.Or(s.Node, "(new)"), cmp.Or(s.pool(), "-"), cmp.Or(s.InstanceType, "-"), cmp.Or(s.Zone, "-"), cmp.Or(s.CapacityType, "-"),
				display.Price(s.Price), strconv.Itoa(s.Pods), display.Price(s.Cost), s.Note,
			})
		}
	}
	p.table(rows)
	p.more(len(placements)-rowsShown, "node")
	switch {
	case display.Rounded(list-added) > 0:
		p.line("  By requests, that is %s, amortized. The new nodes add %s to the bill.", p.money(cost), p.money(added))
	case added > 0:
		p.line("  By requests, that is %s. The new nodes cost %s in all.", p.money(cost), p.money(added))
	case cost > 0:
		p.line("  By requests, that is %s of what the nodes cost anyway.", p.money(cost))
	}
}

func (p page) diagnoses(pools []Diagnosis) {
	// The pools that came nearest are first.
	pools = slices.SortedStableFunc(slices.Values(pools), func(a, b Diagnosis) int {
		return cmp.Or(min(b.Left, 1)-min(a.Left, 1), b.reach-a.reach)
	})
	for _, f := range pools[:min(len(pools), poolsShown)] {
		p.section("  %s, %s", f.Pool, display.Count(f.Offerings, "offering"))
		if len(f.Steps) > 0 {
			p.line("    %7s  %6s  %s", "REMOVED", "LEFT", "BY")
		}
		for _, step := range f.Steps {
			rule := []rune(step.Rule)
			if len(rule) > ruleWidth {
				rule = append(rule[:ruleWidth], []rune("...")...)
			}
			p.line("    %7d  %6d  %s", step.Removed, step.Left, string(rule))
		}
		if f.Refusal != "" {
			p.line("    None left: %s", f.Refusal)
		}
	}
	p.more(len(pools)-poolsShown, "pool")
}

func (p page) advice(g Group) {
	switch {
	case len(g.Advice) == 1:
		p.section("The smallest change found, checked by planning with it:")
	case len(g.Advice) > 1:
		p.section("Any one of these would do, smallest first. Each was checked by planning with it:")
	case g.Unschedulable > 0 && len(g.Pools) > 0 && g.obstacle == nil:
		p.section("No change to the pods' own rules and to one pool was found that gives them all a node.")
	}
	for i, advice := range g.Advice {
		lead := strconv.Itoa(i+1) + "."
		for _, change := range advice.Changes {
			p.line("  %-3s %s: %s", lead, change.Object, change.Text)
			lead = "and"
		}
		p.line("      -> %s", advice.outcome())
	}
}

// outcome says where the pods go with the advice.
func (a Advice) outcome() string {
	var running []string
	var launched []Offering
	own := 0.0
	for _, placement := range a.Planned {
		if placement.Node == "" {
			launched, own = append(launched, placement.Offering), own+placement.added()
		} else {
			running = append(running, placement.Node)
		}
	}
	outcome := destinations(launched, running)
	if a.Architecture != "" {
		outcome += ", if the images run on " + a.Architecture
	}
	if display.Rounded(own) != a.AddedCost {
		outcome += fmt.Sprintf("; the whole plan changes by %+.4f $/h", a.AddedCost)
	}
	return outcome
}

func destinations(launched []Offering, running []string) string {
	var parts []string
	if len(launched) > 0 {
		parts = append(parts, describeLaunches(launched))
	}
	if len(running) > 0 {
		parts = append(parts, "room on "+someOf(running))
	}
	return strings.Join(parts, ", and ")
}

// describeLaunches describes new nodes: "2 new m (on-demand, pool general) for $0.3800/h".
func describeLaunches(offerings []Offering) string {
	counts, total := map[string]int{}, 0.0
	for _, o := range offerings {
		counts[fmt.Sprintf("%s (%s, pool %s)", o.InstanceType, o.CapacityType, o.pool())]++
		total += o.Price
	}
	var parts []string
	for _, kind := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprintf("%d new %s", counts[kind], kind))
	}
	return fmt.Sprintf("%s for %s", someOf(parts), perHour(total)) + coverSuffix(offerings)
}

func (p page) node(n *Node) {
	price := "unknown"
	if n.Price > 0 {
		price = p.money(n.Price)
	}
	amortized := ""
	if n.Covered != nil {
		price, amortized = price+" at list price", p.money(n.amortized())
	}
	var use []string
	for _, name := range slices.Sorted(maps.Keys(n.Allocatable)) {
		if asked, has := n.Requested[name], n.Allocatable[name]; !asked.IsZero() && !has.IsZero() {
			use = append(use, display.Percent(asked.AsApproximateFloat64()/has.AsApproximateFloat64())+" of "+string(name))
		}
	}
	p.line("")
	p.table(without([][]string{
		{"Node", n.NodeName}, {"NodeClaim", n.NodeClaim}, {"NodePool", cmp.Or(n.NodePool, "none")}, {"TeamPool", n.TeamPool},
		{"Instance", strings.Join(without([]string{n.InstanceType, n.CapacityType, n.Zone}, func(s string) bool { return s == "" }), ", ")},
		{"Price", price}, {"Amortized", amortized}, {"Requested", cmp.Or(strings.Join(use, ", "), "nothing")},
		{"Unhealthy", n.Unhealthy}, {"Drifted", n.Drift}, {"Too full", n.TooFull},
	}, func(row []string) bool { return row[1] == "" }))
	p.removal(n)
	p.unneeded(n.Unneeded)
	p.launch(n)
}

func (p page) removal(n *Node) {
	if r := n.Removal; r != nil {
		p.section("The plan:")
		for _, sentence := range r.sentences(p.forJobs) {
			p.line("  %s", sentence)
		}
		p.payback(r.Payback)
	}
	if len(n.KeptBy) == 0 && n.Verdict == "" {
		return
	}
	p.section("What keeps it:")
	var rows [][]string
	for _, blocker := range n.KeptBy {
		why := blocker.Reason
		if blocker.Cause == causeNowhereElse {
			why = blocker.Object() + " " + why
		} else if !slices.Contains([]string{kindNode, kindPod, "Hook", "FeatureGate"}, blocker.Kind) && !strings.Contains(why, blocker.Object()) {
			why += " (see " + blocker.Object() + ")"
		}
		rows = append(rows, []string{string(blocker.Cause), why})
	}
	p.table(rows)
	switch {
	case n.Verdict != "" && len(n.KeptBy) > 0:
		p.line("  It would stay anyway: %s.", n.Verdict)
	case n.Verdict != "":
		p.line("  Nothing blocks it, but %s.", n.Verdict)
	case n.BlockedSaving > 0:
		p.line("  With all of that lifted, the plan saves %s more.", p.money(n.BlockedSaving))
	}
	if n.SharedSaving > 0 && n.ClusterSaving != n.BlockedSaving {
		p.line("  With every node's blockers lifted, the plan saves %s more; this node's part is %s.", p.money(n.ClusterSaving),
			perHour(n.SharedSaving))
	}
}

func (p page) launch(n *Node) {
	if r := n.Recorded; r == nil {
		p.section("Why it was launched is not recorded: it has no NodeClaim.")
	} else {
		p.section("Why it was launched, as recorded on its NodeClaim:")
		if !r.Created.IsZero() {
			p.line("  The NodeClaim was created at %s.", r.Created.Format(time.RFC3339))
		}
		if len(r.Requests) > 0 {
			p.line("  It was sized for %s, DaemonSets included.", amounts(r.Requests))
		} else {
			p.line("  It records no requests.")
		}
		anyOr := func(values []string) string { return cmp.Or(someOf(values), "any") }
		p.line("  It allowed the types: %s; zones: %s; capacity types: %s.", anyOr(r.InstanceTypes), anyOr(r.Zones), anyOr(r.CapacityTypes))
		switch at := slices.Index(r.InstanceTypes, n.InstanceType); {
		case r.Ranked && at == 0:
			p.line("  %s was the planner's first choice.", n.InstanceType)
		case r.Ranked && at > 0:
			p.line("  The planner's first choice was %s. The provider launched %s, number %d on the list; why is not recorded.",
				r.InstanceTypes[0], n.InstanceType, at+1)
		}
		for _, note := range r.Notes {
			p.line("  Note: %s.", note)
		}
	}
	if n.Today.ForClaim == nil && len(n.Today.ForPods) == 0 {
		return
	}
	p.section("Worked out from the prices below, which may not be those at its launch:")
	if o := n.Today.ForClaim; o != nil {
		p.line("  For the same NodeClaim, the first choice is %s (%s, %s) for %s%s.", o.InstanceType, o.CapacityType, o.Zone, perHour(o.Price),
			coverSuffix([]Offering{*o}))
	}
	if len(n.Today.ForPods) > 0 {
		p.line("  Its present pods, on their own, would get %s.", describeLaunches(n.Today.ForPods))
	}
}

func amounts(list corev1.ResourceList) string {
	var parts []string
	for _, amount := range planner.ResourcesOf(list) {
		parts = append(parts, amount.String())
	}
	return cmp.Or(strings.Join(parts, ", "), "no resources")
}

func perHour(dollars float64) string { return "$" + display.Price(dollars) + "/h" }

func (p page) money(hourly float64) string { return costText(hourly, p.forJobs) }

// costText gives a cost by the month too, unless it ends with a Job.
func costText(hourly float64, forJobs bool) string {
	if forJobs {
		return perHour(hourly) + " (while Jobs run)"
	}
	return perHour(hourly) + " ($" + display.Monthly(hourly) + " a month)"
}

func someOf(names []string) string { return display.SomeOf(names, 4) }
