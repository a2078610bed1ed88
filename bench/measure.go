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
	"time"
)

// repeatLimit is the time after which a measurement is not run again.
const repeatLimit = 10 * time.Second

// measurement is the median, figure by figure, of several runs of a command.
type measurement struct {
	result
	commandSeconds, cpuSeconds, peakBytes float64
	risk                                  riskCounts
	// output is the file with the last run's JSON.
	output string
}

// measure is how every command is measured, whichever side it is on.
func (b *bench) measure(ctx context.Context, label string, command ...string) (measurement, error) {
	return b.repeat(label, func() (measurement, error) { return runOnce(ctx, filepath.Join(b.dir, "plan.json"), command) })
}

func (b *bench) repeat(label string, once func() (measurement, error)) (measurement, error) {
	fmt.Fprintln(os.Stderr, "measuring", label)
	var runs []measurement
	for start := time.Now(); len(runs) == 0 || len(runs) < b.runs && time.Since(start) < repeatLimit; {
		run, err := once()
		if err != nil {
			return measurement{}, fmt.Errorf("%s: %w", label, err)
		}
		runs = append(runs, run)
	}
	m := runs[len(runs)-1]
	m.SolveSeconds = median(runs, func(m measurement) float64 { return m.SolveSeconds })
	m.SnapshotSeconds = median(runs, func(m measurement) float64 { return m.SnapshotSeconds })
	m.commandSeconds = median(runs, func(m measurement) float64 { return m.commandSeconds })
	m.cpuSeconds = median(runs, func(m measurement) float64 { return m.cpuSeconds })
	m.peakBytes = median(runs, func(m measurement) float64 { return m.peakBytes })
	return m, nil
}

func runOnce(ctx context.Context, output string, command []string) (measurement, error) {
	file, err := os.Create(output)
	if err != nil {
		return measurement{}, err
	}
	defer func() { _ = file.Close() }()
	var complaints strings.Builder
	process := exec.CommandContext(ctx, command[0], command[1:]...)
	process.Stdout, process.Stderr = file, &complaints
	m, runErr := runMeasured(process)
	m.output = output

	text, err := os.ReadFile(output)
	if err == nil {
		err = json.Unmarshal(text, &m.result)
	}
	// `joiner plan` exits with 2 after a plan that leaves pods out, which the tables report.
	if err != nil || runErr != nil && m.unplaced() == 0 {
		return measurement{}, fmt.Errorf("%w\n%s", errors.Join(runErr, err), &complaints)
	}
	return m, nil
}

// runMeasured runs a process. It returns what the process used, even if that failed.
func runMeasured(process *exec.Cmd) (measurement, error) {
	start := time.Now()
	err := process.Run()
	m := measurement{commandSeconds: time.Since(start).Seconds()}
	if state := process.ProcessState; state != nil {
		m.cpuSeconds, m.peakBytes = (state.UserTime() + state.SystemTime()).Seconds(), peakMemory(state)
	}
	return m, err
}

func median(runs []measurement, figure func(measurement) float64) float64 {
	values := make([]float64, len(runs))
	for i, run := range runs {
		values[i] = figure(run)
	}
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

// execute runs a command whose output matters only if it fails.
func execute(ctx context.Context, dir string, command ...string) error {
	process := exec.CommandContext(ctx, command[0], command[1:]...)
	process.Dir = dir
	if output, err := process.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", strings.Join(command, " "), err, output)
	}
	return nil
}

// again returns the command that runs this program with the same inputs.
func (b *bench) again(args ...string) []string {
	return append([]string{b.self, "-data", b.data, "-catalog", b.catalog, "-seed", fmt.Sprint(b.seed)}, args...)
}
