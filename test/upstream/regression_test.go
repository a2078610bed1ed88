package upstream

import (
	"errors"
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

const (
	// differencesPage names, in backquotes, each spec that Joiner fails on purpose.
	differencesPage = "../../docs/reference/karpenter-differences.md"
	mostDifferences = 4
)

var (
	logs      = flag.String("upstream.logs", "", "run Karpenter's regression suite, and write each spec's log to this folder")
	sandboxes = flag.Int("upstream.sandboxes", 1, "how many specs run at once, each in a sandbox of its own")
	focus     = flag.String("upstream.focus", "", "run only the specs whose names match this regular expression")
)

// TestRegressionSuite runs Karpenter's own regression suite, unchanged, against Joiner on the simulated cloud.
func TestRegressionSuite(t *testing.T) {
	if *logs == "" {
		t.Skip("make upstream runs it")
	}
	page, readErr := os.ReadFile(differencesPage)
	selected, focusErr := regexp.Compile(*focus)
	if err := errors.Join(readErr, focusErr, os.MkdirAll(*logs, 0o750)); err != nil {
		t.Fatal(err)
	}
	differs := func(s spec) bool {
		return strings.Contains(string(page), "`"+s.LeafNodeText+"`") && strings.HasPrefix(s.LeafNodeText, "should ")
	}
	built := buildSuite(t)
	specs := slices.DeleteFunc(built.list(t), func(s spec) bool { return !selected.MatchString(s.name()) })
	if len(specs) == 0 || *sandboxes < 1 {
		t.Fatalf("%d specs match %q, for %d sandboxes", len(specs), *focus, *sandboxes)
	}

	var ran, passed, different atomic.Int32
	queue := batches(specs, differs)
	var workers sync.WaitGroup
	for range *sandboxes {
		workers.Go(func() {
			c := &cluster{suite: built}
			defer c.stop(t)
			for batch := range queue {
				for _, s := range batch {
					t.Run(s.name(), func(t *testing.T) {
						ran.Add(1)
						logFile := filepath.Join(*logs, strings.Join(regexp.MustCompile(`\w+`).FindAllString(s.name(), -1), "-")+".log")
						switch failure := c.run(t, s, logFile); {
						case failure == "":
							passed.Add(1)
						case differs(s):
							different.Add(1)
							t.Skipf("a deliberate difference: %s", failure)
						default:
							t.Errorf("%s\nsee %s", failure, logFile)
						}
					})
				}
			}
		})
	}
	workers.Wait()
	t.Logf("%d of %d specs pass, and %d fail as the manual says", passed.Load(), ran.Load(), different.Load())
	if different.Load() > mostDifferences {
		t.Errorf("at most %d specs may differ", mostDifferences)
	}
}

// batches returns the specs in groups that run one after another, with those that take a quarter of an hour first.
func batches(specs []spec, differs func(spec) bool) <-chan []spec {
	var chaos []spec
	var slow, rest [][]spec
	for _, s := range specs {
		switch {
		case s.ContainerHierarchyTexts[0] == "Chaos": // Each of them listens on port 8080.
			chaos = append(chaos, s)
		case differs(s), strings.Contains(s.LeafNodeText, "registration timeout"):
			slow = append(slow, []spec{s})
		default:
			rest = append(rest, []spec{s})
		}
	}
	queue := make(chan []spec, len(specs)+1)
	for _, batch := range slices.Concat(slow, [][]spec{chaos}, rest) {
		queue <- batch
	}
	close(queue)
	return queue
}
