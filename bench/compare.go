package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// reference is what the optional folder's baseline.json says of a scenario.
type reference struct {
	Bound, Target    float64
	KarpenterSettled struct{ Cost float64 }
}

// comparison is both sides' measurements of one scenario. Figures that were not taken are zero.
type comparison struct {
	name string
	reference
	joiner, fromPods, karpenter     measurement
	joinerVerdict, karpenterVerdict string
}

func (b *bench) compare(ctx context.Context) (string, error) {
	chosen := slices.DeleteFunc(compared(), func(r generator) bool { return !b.wants("compare", r.name) })
	if len(chosen) == 0 {
		return "", nil
	}
	references, err := b.prepare(ctx)
	if err != nil {
		return "", err
	}
	var rows []comparison
	for _, r := range chosen {
		row := comparison{name: r.name}
		file := b.dataFile("scenarios/*" + r.name + ".yaml")
		if b.generated || file == "" {
			file = filepath.Join(b.dir, r.name+".yaml")
		} else {
			row.name = strings.TrimSuffix(filepath.Base(file), ".yaml")
			row.reference = references[row.name]
		}
		if err := b.measureBoth(ctx, &row, file); err != nil {
			return "", err
		}
		rows = append(rows, row)
	}
	return costTable(rows) + riskTable(rows) + speedTable(rows) + commandTable(rows), nil
}

// prepare builds both commands and generates the inputs. It returns the references, if they are for this catalog.
func (b *bench) prepare(ctx context.Context) (map[string]reference, error) {
	if err := b.buildJoiner(ctx); err != nil {
		return nil, err
	}
	if b.peer {
		if err := execute(ctx, "bench/peer", "go", "build", "-o", filepath.Join(b.dir, "peer"), "."); err != nil {
			return nil, err
		}
	}
	if err := execute(ctx, ".", b.again("-write", b.dir, "-only", "compare")...); err != nil {
		return nil, err
	}
	references := map[string]reference{}
	if file := b.dataFile("baseline.json"); file != "" && b.catalog == b.dataFile("catalog.json") {
		text, err := os.ReadFile(file)
		if err != nil {
			return nil, err
		}
		if err := json.Unmarshal(text, &references); err != nil {
			return nil, fmt.Errorf("reading %s: %w", file, err)
		}
	}
	return references, nil
}

func (b *bench) catalogFile() string {
	if b.catalog != "" {
		return b.catalog
	}
	return filepath.Join(b.dir, "catalog.json")
}

func (b *bench) measureBoth(ctx context.Context, row *comparison, file string) error {
	side := func(name string, command ...string) (measurement, string, error) {
		m, err := b.measure(ctx, row.name+" with "+name, append(command, "-f", file, "--catalog", b.catalogFile())...)
		if err != nil {
			return measurement{}, "", err
		}
		if m.risk, err = b.riskOf(ctx, file, m); err != nil {
			return measurement{}, "", err
		}
		verdict, err := b.checkPlan(ctx, file, m)
		return m, verdict, err
	}
	var err error
	if row.joiner, row.joinerVerdict, err = side("Joiner", filepath.Join(b.dir, "joiner"), "plan", "-o", "json"); err != nil {
		return err
	}
	if row.joinerVerdict != accepted && row.joinerVerdict != absent {
		b.faults = append(b.faults, fmt.Errorf("%s: %s", row.name, row.joinerVerdict))
	}
	if row.fromPods, err = b.measure(ctx, row.name+" with Joiner, from pods", b.again("-solve", file)...); err != nil {
		return err
	}
	if left := row.fromPods.unplaced(); left > 0 || row.fromPods.HourlyCost < row.joiner.LowerBound*0.999 {
		b.faults = append(b.faults,
			fmt.Errorf("%s: from pods, the plan costs %g and leaves %d unplaced", row.name, row.fromPods.HourlyCost, left))
	}
	if b.peer {
		row.karpenter, row.karpenterVerdict, err = side("Karpenter", filepath.Join(b.dir, "peer"))
	}
	return err
}

const accepted = "valid"

// checkPlan has the optional folder's checker validate a plan. It needs Python with PyYAML.
func (b *bench) checkPlan(ctx context.Context, file string, m measurement) (string, error) {
	if left := m.unplaced(); left > 0 {
		return fmt.Sprintf("%d pods unplaced", left), nil
	}
	script := b.dataFile("referee.py")
	if script == "" {
		return absent, nil
	}
	output, err := exec.CommandContext(ctx, "python3", script, b.catalogFile(), file, m.output).Output()
	var exit *exec.ExitError
	switch firstFault, _, _ := strings.Cut(string(output), "\n"); {
	case err == nil:
		return accepted, nil
	case firstFault != "":
		return "refused: " + firstFault, nil
	case errors.As(err, &exit):
		return "", fmt.Errorf("%s: %w\n%s", script, err, exit.Stderr)
	default:
		return "", fmt.Errorf("%s: %w", script, err)
	}
}

func costTable(rows []comparison) string {
	t := newTable("Cost, in dollars an hour", "Scenario", "Joiner", "Karpenter", "Saving", "Karpenter, settled", "Target", "Known bound",
		"Joiner's bound",
		"Above its bound", "Nodes, Joiner", "Nodes, Karpenter", "Joiner's plan", "Karpenter's plan")
	var shares, gaps []float64
	for _, r := range rows {
		share, gap := ratio(r.joiner.HourlyCost, r.karpenter.HourlyCost), ratio(r.joiner.HourlyCost, r.joiner.LowerBound)
		shares, gaps = append(shares, share), append(gaps, gap)
		target := dollars(r.Target)
		if r.Target > 0 && r.joiner.HourlyCost > r.Target {
			target += " (missed)"
		}
		t.add(r.name, dollars(r.joiner.HourlyCost), dollars(r.karpenter.HourlyCost), below(share), dollars(r.KarpenterSettled.Cost), target,
			dollars(r.Bound), dollars(r.joiner.LowerBound), above(gap), whole(len(r.joiner.Nodes)), whole(len(r.karpenter.Nodes)), r.joinerVerdict, r.karpenterVerdict)
	}
	t.add("Geometric mean", absent, absent, below(geometricMean(shares)), absent, absent, absent, absent, above(geometricMean(gaps)))
	return t.String()
}

func speedTable(rows []comparison) string {
	t := newTable("Time to solve", "Scenario", "Karpenter", "Joiner", "Ratio", "Joiner, from pods", "Ratio, from pods")
	var direct, fromPods []float64
	for i, r := range rows {
		direct = append(direct, ratio(r.karpenter.SolveSeconds, r.joiner.SolveSeconds))
		fromPods = append(fromPods, ratio(r.karpenter.SolveSeconds, r.fromPods.SolveSeconds))
		t.add(r.name, seconds(r.karpenter.SolveSeconds), seconds(r.joiner.SolveSeconds), times(direct[i]),
			seconds(r.fromPods.SolveSeconds), times(fromPods[i]))
	}
	t.add("Geometric mean", absent, absent, times(geometricMean(direct)), absent, times(geometricMean(fromPods)))
	return t.String()
}

func commandTable(rows []comparison) string {
	t := newTable("The whole command", "Scenario", "Time, Karpenter", "Time, Joiner", "Peak memory, Karpenter", "Peak memory, Joiner",
		"Peak memory, Joiner from pods")
	for _, r := range rows {
		t.add(r.name, seconds(r.karpenter.commandSeconds), seconds(r.joiner.commandSeconds),
			megabytes(r.karpenter.peakBytes), megabytes(r.joiner.peakBytes), megabytes(r.fromPods.peakBytes))
	}
	return t.String()
}
