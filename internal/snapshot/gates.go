package snapshot

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Gates switch features. In the zero value, those that a user asks for by creating an
// object are on, and those that would act on their own are off. *Gates is a flag value.
type Gates struct {
	NodeRepair bool
	SpotToSpot bool
	// LegacyRepair makes NodeRepair forceful. It has a flag of its own.
	LegacyRepair bool
	// TerminateFirstDrift and TerminateFirstRepair let a node go before its replacement is launched, if there is no other way.
	TerminateFirstDrift, TerminateFirstRepair bool

	NoReservedCapacity bool
	NoOverlays         bool
	NoStaticPools      bool
	NoBuffers          bool

	// unimplemented holds the entries that name no gate of Joiner's, each with a comma before it.
	unimplemented string
}

type gate struct {
	name  string
	field *bool
	// onByDefault gates have a field that says the opposite.
	onByDefault bool
}

func (g *Gates) all() []gate {
	return []gate{
		{"CapacityBuffer", &g.NoBuffers, true},
		{"NodeOverlay", &g.NoOverlays, true},
		{"NodeRepair", &g.NodeRepair, false},
		{"ReservedCapacity", &g.NoReservedCapacity, true},
		{"SpotToSpotConsolidation", &g.SpotToSpot, false},
		{"StaticCapacity", &g.NoStaticPools, true},
		{"TerminateFirstDrift", &g.TerminateFirstDrift, false},
		{"TerminateFirstRepair", &g.TerminateFirstRepair, false},
	}
}

// whyUnimplemented says what Joiner does in place of one of Karpenter's gates.
func whyUnimplemented(name string) string {
	switch strings.ToLower(name) {
	case "drift":
		return "drifted nodes are always replaced, within budgets"
	case "nodepooldriftbackoff":
		return "a NodePool whose replacements fail always backs off"
	case "poddeletioncostmanagement":
		return "Joiner sets deletion costs unless --disable-deletion-costs is given"
	case "predictionenabled":
		return "pods are planned by their current requests"
	case "inplacedrift", "podoverheaddoublecounting":
		return "Joiner does not implement it"
	default:
		return "Joiner knows no gate of that name"
	}
}

// Warnings name each gate that was given and has no effect.
func (g *Gates) Warnings() []string {
	var warnings []string
	warn := func(entry, why string) { warnings = append(warnings, "feature gate "+entry+" has no effect: "+why) }
	for _, entry := range strings.Split(g.unimplemented, ",")[1:] {
		name, _, _ := strings.Cut(entry, "=")
		warn(entry, whyUnimplemented(name))
	}
	if g.TerminateFirstRepair && (!g.NodeRepair || g.LegacyRepair) {
		warn("TerminateFirstRepair=true", "it needs NodeRepair=true, without --legacy-node-repair")
	}
	if g.LegacyRepair && !g.NodeRepair {
		warnings = append(warnings, "--legacy-node-repair has no effect: it needs the feature gate NodeRepair=true")
	}
	return warnings
}

// Set reads a list such as "NodeRepair=true,NodeOverlay=false". Gates that it leaves out keep
// their value. Other names are accepted, so that any Karpenter version's setting works, and Warnings lists them.
func (g *Gates) Set(list string) error {
	parsed := *g
	for entry := range strings.SplitSeq(list, ",") {
		entry = strings.TrimSpace(entry)
		if entry == "" {
			continue
		}
		name, value, _ := strings.Cut(entry, "=")
		on, err := strconv.ParseBool(strings.TrimSpace(value))
		if err != nil {
			return fmt.Errorf("%q must have the form Name=true or Name=false", entry)
		}
		name, gates := strings.TrimSpace(name), parsed.all()
		if i := slices.IndexFunc(gates, func(known gate) bool { return strings.EqualFold(known.name, name) }); i >= 0 {
			*gates[i].field = on != gates[i].onByDefault
		} else {
			parsed.unimplemented += "," + name + "=" + strconv.FormatBool(on)
		}
	}
	*g = parsed
	return nil
}

// String lists every gate in the form that Set reads.
func (g *Gates) String() string {
	var entries []string
	for _, gate := range g.all() {
		entries = append(entries, gate.name+"="+strconv.FormatBool(*gate.field != gate.onByDefault))
	}
	return strings.Join(entries, ",") + g.unimplemented
}

// Type names the flag's argument in help.
func (*Gates) Type() string { return "gates" }
