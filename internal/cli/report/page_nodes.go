package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/joiner-autoscaler/joiner/internal/analysis/display"
	"github.com/joiner-autoscaler/joiner/internal/disruption/payback"
)

const (
	// manyColumns is the number of nodes above which a column is too narrow to point at, or to set apart.
	manyColumns = 200
	// rowsPerList is how many nodes a browser has to lay out when one list is opened.
	rowsPerList = 500
)

func (c comparison) packing() element {
	widest := max(c.now.cost().total, c.then.cost().total)
	if widest == 0 {
		return nil
	}
	legend := el("p.legend", key(string(stays), "Stays"), key(string(goes), "Goes"), key(string(launched), "New"))
	if display.Rounded(c.unusedEntry().larger()) > 0 {
		add(legend, key("unused", unusedTitle))
	}
	return section("card", "How the nodes are packed",
		"Each column is a node, as wide as its price and filled as far as pods request it. Pale area is money spent on idle capacity.",
		legend, packingChart("Now", c.now, widest, 0), packingChart("Planned", c.then, widest, c.saving()))
}

// packingChart draws a fleet so that area is money, on a scale on which widest fills the page.
func packingChart(title string, f *fleet, widest, saving float64) element {
	total := f.cost()
	if total.total == 0 {
		return nil
	}
	const width = 1000
	nodes := slices.SortedStableFunc(slices.Values(f.nodes), func(a, b packedNode) int {
		// The actions that both fleets have come first, so that they line up.
		return cmp.Or(cmp.Compare(b.action, a.action), cmp.Compare(b.used, a.used))
	})
	caption := display.Count(total.nodes, "node")
	if priced := total.total - f.bill.Unused; priced > 0 {
		caption += ", " + display.Percent(1-total.idle/priced) + " requested"
	}
	columns := set(el("svg"), "viewBox", fmt.Sprint("0 0 ", width, " 100"), "preserveAspectRatio", "none", "aria-hidden", "true")

	many, left := len(nodes) > manyColumns, 0.0
	if many {
		// Smoothing would leave seams between columns that are thinner than a pixel.
		set(columns, "shape-rendering", "crispEdges")
	}
	var whole, filled strings.Builder
	for i, node := range nodes {
		span := width * node.price / widest
		drawn := span
		if !many {
			drawn -= min(1.5, span/4)
		}
		fmt.Fprintf(&whole, "M%.3f 100h%.3fV0H%.3[1]fz", left, drawn)
		fmt.Fprintf(&filled, "M%.3f 100h%.3fV%.1fH%.3[1]fz", left, drawn, 100*(1-node.used))
		left += span
		if many && i+1 < len(nodes) && nodes[i+1].action == node.action {
			continue
		}
		column := el("g." + string(node.action))
		if !many {
			add(column, say("title", fmt.Sprintf("%s: %s, %s a month, CPU %s, memory %s", node.name,
				node.instanceType, monthly(node.price), display.Percent(node.cpu), display.Percent(node.memory))))
		}
		add(columns, add(column, set(el("path.idle"), "d", whole.String()), set(el("path"), "d", filled.String())))
		whole.Reset()
		filled.Reset()
	}
	if display.Rounded(f.bill.Unused) > 0 {
		add(columns, el("g.unused", say("title", unusedTitle+": "+perMonth(f.bill.Unused)),
			set(el("path"), "d", fmt.Sprintf("M%.3f 100h%.3fV0H%.3[1]fz", left, width*f.bill.Unused/widest))))
	}
	svg := set(el("svg.packing", columns), "role", "img", "aria-label", title+": "+caption)
	return el("figure", el("figcaption", say("b", title), text(" "+caption)), add(svg, saved(saving, widest)...))
}

// saved outlines the end of the chart that the plan saves, and names its price if there is room.
func saved(hourly, widest float64) []element {
	share := 100 * hourly / widest
	if share < 1 {
		return nil
	}
	parts := []element{
		set(el("rect.saved"), "x", decimal(100.3-share, 1)+"%", "y", "1%", "width", decimal(share-0.5, 1)+"%", "height", "98%"),
	}
	if share > 40 {
		parts = append(parts, set(say("text", monthly(hourly)+" saved"), "x", decimal(100-share/2, 1)+"%", "y", "50%"))
	}
	return parts
}

func (c comparison) nodes() element {
	if len(c.now.nodes)+len(c.planned.nodes) == 0 {
		return nil
	}
	reasons := map[string]string{}
	for _, node := range c.Remove {
		reasons[node.Name] = node.Reason
		if node.DueSeconds > 0 {
			reasons[node.Name] += ": goes " + payback.When(node.wait())
		}
	}
	for _, node := range c.Kept {
		reasons[node.Name] = "Stays because " + node.Reason
	}
	lists := section("card", "Every node",
		"CPU and memory are the shares that pods request: now on the nodes that go, and after the plan on the others.")
	for _, part := range []struct {
		title  string
		action nodeAction
		of     *fleet
	}{{"New", launched, c.planned}, {"Going", goes, c.now}, {"Staying", stays, c.planned}} {
		nodes := slices.DeleteFunc(slices.Clone(part.of.nodes), func(node packedNode) bool { return node.action != part.action })
		slices.SortStableFunc(nodes, func(a, b packedNode) int { return cmp.Compare(b.price, a.price) })
		first := 1
		for chunk := range slices.Chunk(nodes, rowsPerList) {
			var rows []element
			var sum cost
			for _, node := range chunk {
				rows, sum = append(rows, node.row(reasons[node.name])), sum.plus(node)
			}
			which := display.Count(len(nodes), "node")
			if len(nodes) > rowsPerList {
				which = fmt.Sprintf("%s to %s of %s", display.Number(first), display.Number(first+len(chunk)-1), which)
			}
			first += len(chunk)
			add(lists, el("details", el("summary", say("b", part.title), text(" "+which+", "+monthly(sum.total)+" a month")),
				table("nodes", []string{"Node", "CPU ", "Memory ", "A month "}, rows...)))
		}
	}
	return lists
}

func (n packedNode) row(reason string) element {
	mean := ""
	if n.meanPrice > 0 {
		mean = "spot mean " + monthly(n.meanPrice)
	}
	list, cover := "", ""
	if n.jobsPrice == 0 && display.Rounded(n.instance.Price-n.price) != 0 {
		list = "list price " + monthly(n.instance.Price)
	}
	if n.coveredBy != "" {
		cover = "covered " + n.coveredBy
	}
	facts := slices.DeleteFunc([]string{
		n.instanceType, n.capacityType, mean, list, cover, n.zone, n.pool, display.Count(n.pods, "pod"), reason,
	}, func(fact string) bool { return fact == "" })
	gauge := func(share float64) element {
		return el("td.n", text(display.Percent(share)), bar(string(n.action), cost{total: 1, idle: 1 - share}, 1))
	}
	price := "unknown"
	if n.price > 0 || list != "" {
		price = monthly(n.price)
	} else if n.jobsPrice > 0 {
		price = perHour(n.jobsPrice)
	}
	return el("tr", rowHead(name(n.name), say("small", strings.Join(facts, " · "))), gauge(n.cpu), gauge(n.memory), say("td.n", price))
}
