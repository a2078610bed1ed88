package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// growthFactor is how much larger the second input of a shape is than the first.
const growthFactor = 10

// growth measures a whole command on each wanted shape, at two sizes. It uses the built-in catalog, as users do.
func (b *bench) growth(ctx context.Context) (string, error) {
	t := newTable("Commands at ten times the size", "Shape", "Size", "CPU time", "Growth in time", "Peak memory", "Growth in peak",
		"Times its plan")
	for _, s := range shapes() {
		if !b.wants("growth", s.name) {
			continue
		}
		if err := b.buildJoiner(ctx); err != nil {
			return "", err
		}
		// A child process starts with its parent's peak memory, so another one writes the inputs.
		if err := execute(ctx, ".", b.again("-write", b.dir, "-only", s.name)...); err != nil {
			return "", err
		}
		var smaller measurement
		for _, size := range s.sizes() {
			file := s.file(b.dir, size)
			m, err := b.measureCommand(ctx, file, s.command...)
			var plan measurement
			if err == nil && s.command[0] == "explain" {
				plan, err = b.measureCommand(ctx, file, "plan")
			}
			if err != nil {
				return "", err
			}
			t.add(s.name, whole(size), seconds(m.cpuSeconds), times(ratio(m.cpuSeconds, smaller.cpuSeconds)),
				megabytes(m.peakBytes), times(ratio(m.peakBytes, smaller.peakBytes)), times(ratio(m.cpuSeconds, plan.cpuSeconds)))
			smaller = m
		}
	}
	return t.String(), nil
}

// measureCommand measures joiner on a file, and discards what it prints.
func (b *bench) measureCommand(ctx context.Context, file string, args ...string) (measurement, error) {
	return b.repeat(args[0]+" "+filepath.Base(file), func() (measurement, error) {
		var complaints strings.Builder
		process := exec.CommandContext(ctx, filepath.Join(b.dir, "joiner"), slices.Concat(args, []string{"-f", file})...)
		process.Stderr = &complaints
		m, err := runMeasured(process)
		// The status is 2 if pods are left out, as some are on purpose. A Go program that crashes has the same status.
		if err != nil && (process.ProcessState.ExitCode() != 2 || strings.Contains(complaints.String(), "\ngoroutine ")) {
			return measurement{}, fmt.Errorf("%w\n%s", err, &complaints)
		}
		return m, nil
	})
}

// writeShapes writes both inputs of each shape that -only asks for. The largest are too large to write unasked.
func writeShapes(s settings) error {
	for _, shape := range shapes() {
		if s.only == "*" || !s.wants("growth", shape.name) {
			continue
		}
		for _, size := range shape.sizes() {
			file, err := os.Create(shape.file(s.write, size))
			if err != nil {
				return err
			}
			out := bufio.NewWriter(file)
			if err := errors.Join(shape.write(out, size, s.seed), out.Flush(), file.Close()); err != nil {
				return fmt.Errorf("writing %s: %w", shape.name, err)
			}
		}
	}
	return nil
}
