// Command bench measures Joiner's planner beside Karpenter's scheduler, and on
// its own at scale, and prints Markdown tables. Run it from the repository root.
// docs/development/benchmarks.md has the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
)

type settings struct {
	only              string
	peer, generated   bool
	seed              uint64
	runs              int
	data, write       string
	solve, cpuProfile string
	catalog, risk     string
}

// wants says whether -only names a scenario or its section.
func (s settings) wants(section, name string) bool {
	return slices.ContainsFunc(strings.Split(s.only, ","), func(pattern string) bool {
		matches, _ := path.Match(pattern, name) // A malformed pattern matches nothing, which run reports.
		return matches || pattern == section
	})
}

func main() {
	var s settings
	flag.StringVar(&s.only, "only", "*",
		"scenarios to run, separated by commas: names, patterns such as 'web-*', or the sections compare, scale, growth, devices, day and week")
	flag.BoolVar(&s.peer, "peer", true, "also run Karpenter, which takes minutes on the large scenarios")
	flag.BoolVar(&s.generated, "generated", false, "generate the scenarios even where -data has some")
	flag.Uint64Var(&s.seed, "seed", 1, "seed of whatever is generated")
	flag.IntVar(&s.runs, "runs", 5, "most runs of each measurement, of which the median counts")
	flag.StringVar(&s.data, "data", "../shared/bench", "optional `folder` with scenarios/, catalog.json, baseline.json and referee.py")
	flag.StringVar(&s.catalog, "catalog", "", "InstanceCatalog `file`; by default that of -data, or else the built-in EC2 data")
	flag.StringVar(&s.write, "write", "", "only write the generated scenarios and the catalog to this `folder`")
	flag.StringVar(&s.solve, "solve", "", "only solve this scaling scenario, or this file as pods, in this process, and print JSON")
	flag.StringVar(&s.cpuProfile, "cpuprofile", "", "with -solve, write a CPU profile of the solve to this `file`")
	flag.StringVar(&s.risk, "risk", "", "with -solve FILE, only count the risks of this `plan` for that file, and print JSON")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, s, os.Stdout)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, s settings, out io.Writer) error {
	if s.runs < 1 {
		return fmt.Errorf("-runs is %d, and must be at least 1", s.runs)
	}
	if s.catalog == "" {
		s.catalog = s.dataFile("catalog.json")
	}
	switch {
	case s.write != "":
		return writeScenarios(s)
	case s.risk != "":
		return riskInProcess(s, out)
	case s.solve != "":
		return solveInProcess(s, out)
	}

	dir, err := os.MkdirTemp("", "joiner-bench-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	b := &bench{settings: s, dir: dir}
	if b.self, err = os.Executable(); err != nil {
		return err
	}

	printed := false
	for _, section := range []func(context.Context) (string, error){b.compare, b.scale, b.growth, b.devices, b.day, b.weeks} {
		text, err := section(ctx)
		if err != nil {
			return err
		}
		if text != "" && !printed {
			text = fmt.Sprintf("%s on %s/%s, %d cores, seed %d.\n%s", runtime.Version(), runtime.GOOS, runtime.GOARCH,
				runtime.GOMAXPROCS(0), s.seed, text)
			printed = true
		}
		if _, err := io.WriteString(out, text); err != nil {
			return err
		}
	}
	if !printed {
		return fmt.Errorf("-only %q matches no scenario; there are %s", s.only, strings.Join(scenarioNames(), ", "))
	}
	return errors.Join(b.faults...)
}

// bench is one run. It does its work in child processes, so that each has a peak memory of its own.
type bench struct {
	settings
	dir, self string
	// faults are Joiner's wrong or incomplete plans. They fail the run once the tables are out.
	faults []error
}

// buildJoiner builds the command into the run's folder, unless it is there.
func (b *bench) buildJoiner(ctx context.Context) error {
	file := filepath.Join(b.dir, "joiner")
	if _, err := os.Stat(file); err == nil {
		return nil
	}
	fmt.Fprintln(os.Stderr, "building")
	return execute(ctx, ".", "go", "build", "-o", file, "./cmd/joiner")
}
