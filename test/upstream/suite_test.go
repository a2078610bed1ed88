package upstream

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/joiner-autoscaler/joiner/api/crds"
	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	"github.com/joiner-autoscaler/joiner/internal/sandbox"
	"github.com/joiner-autoscaler/joiner/internal/sandbox/sandboxtest"
)

// spec is what Ginkgo reports of one spec, or of the suite's setup.
type spec struct {
	ContainerHierarchyTexts    []string
	LeafNodeType, LeafNodeText string
	State                      string
	Failure                    struct {
		Message  string
		Location struct {
			FileName   string
			LineNumber int
		}
	}
}

func (s spec) name() string {
	return strings.Join(s.ContainerHierarchyTexts, " ") + " " + s.LeafNodeText
}

func (s spec) nodePool() string {
	if s.ContainerHierarchyTexts[0] == "CapacityBuffer" {
		return "testdata/nodepool-buffers.yaml"
	}
	return "testdata/nodepool.yaml"
}

// suite holds the programs of one run.
type suite struct{ specs, joiner string }

func buildSuite(t *testing.T) suite {
	dir := t.TempDir()
	s := suite{specs: filepath.Join(dir, "regression.test"), joiner: filepath.Join(dir, "joiner")}
	runGo(t, "-C", hackFolder(t, "regression"), "test", "-vet=off", "-c", "-o", s.specs, "sigs.k8s.io/karpenter/test/suites/regression")
	runGo(t, "build", "-ldflags=-s -w", "-o", s.joiner, "../../cmd/joiner")
	return s
}

// command can reach no cluster but that of the kubeconfig. It writes Ginkgo's report to a file.
func (s suite) command(t *testing.T, kubeconfig, report string, flags ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), s.specs, append(flags, "--ginkgo.no-color", "--ginkgo.json-report="+report)...)
	cmd.Env = []string{"HOME=" + filepath.Dir(report), "TMPDIR=" + filepath.Dir(report), "KUBECONFIG=" + kubeconfig}
	return cmd
}

// list returns the specs that are not about speed.
func (s suite) list(t *testing.T) []spec {
	report := filepath.Join(t.TempDir(), "report.json")
	if output, err := s.command(t, os.DevNull, report, "--ginkgo.dry-run", "--ginkgo.skip=^Regression Performance ").Output(); err != nil {
		t.Fatalf("listing the specs: %v\n%s", err, output)
	}
	return readReport(t, report)
}

// readReport returns the specs that were not skipped.
func readReport(t *testing.T, path string) (specs []spec) {
	var suites []struct{ SpecReports []spec }
	text, err := os.ReadFile(path)
	if err := errors.Join(err, json.Unmarshal(text, &suites)); err != nil {
		t.Fatalf("reading Ginkgo's report: %v", err)
	}
	for _, reported := range suites[0].SpecReports {
		if reported.LeafNodeType == "It" && reported.State != "skipped" {
			specs = append(specs, reported)
		}
	}
	return specs
}

// cluster is a sandbox in which Joiner runs. It starts when it is first needed.
type cluster struct {
	suite
	box        *sandbox.Sandbox
	controller *sandbox.Process
}

func (c *cluster) start(t *testing.T) (err error) {
	if c.box, err = sandbox.Start(t.Context(), sandbox.Options{CRDs: crds.All(), Progress: os.Stderr}); err != nil {
		return err
	}
	//nolint:noctx // The sandbox ends it.
	cmd := exec.Command(c.joiner, "run", "--provider=sim", "--kubeconfig="+c.box.Kubeconfig, "--disable-leader-election",
		"--bind-address=127.0.0.1", "--metrics-port=0", "--health-probe-port=0",
		// The suite expects the repair of its own release, and counts nodes as if each workload's pods came in one batch.
		"--feature-gates=NodeRepair=true", "--legacy-node-repair", "--batch-idle-duration=5s")
	cmd.Env = []string{"HOME=" + c.box.Path("")}
	if c.controller, err = c.box.Spawn("joiner", cmd); err != nil {
		return err
	}
	// One spec allows a NodeClass five seconds to get its status, which is too little for a controller that is still starting.
	sandboxtest.Eventually(t, "Joiner has written its status", func() error {
		if !c.controller.Running() {
			t.Fatal(c.controller.Failure())
		}
		var written joinerv1.ControllerStatusList
		if err := c.box.Client.List(t.Context(), &written); err != nil || len(written.Items) > 0 {
			return err
		}
		return errors.New("there is none")
	})
	return nil
}

func (c *cluster) stop(t *testing.T) {
	if c.box != nil {
		if err := errors.Join(c.box.Check(), c.box.Stop()); err != nil {
			t.Error(err)
		}
	}
	c.box = nil
}

// run returns why a spec failed, or nothing if it passed. Its output and Joiner's log go to the file.
// Each spec has a process of its own, since Ginkgo skips the rest of an ordered container after a failure.
func (c *cluster) run(t *testing.T, wanted spec, logFile string) (failure string) {
	passed := false
	defer func() {
		if !passed {
			c.stop(t) // The spec may have left objects behind.
		}
	}()
	if c.box == nil {
		if err := c.start(t); err != nil {
			t.Fatal(err)
		}
	}
	report, logged := filepath.Join(t.TempDir(), "report.json"), len(c.controller.Log())
	focus := "--ginkgo.focus=^Regression " + regexp.QuoteMeta(wanted.name()) + "$"
	output, err := os.Create(logFile)
	if err != nil {
		t.Fatal(err)
	}
	cmd := c.command(t, c.box.Kubeconfig, report, focus, "--ginkgo.v",
		"--default-nodeclass=testdata/nodeclass.yaml", "--default-nodepool="+wanted.nodePool())
	cmd.Stdout, cmd.Stderr = output, output
	exitErr := cmd.Run()
	_, err = fmt.Fprintf(output, "\nJoiner's log:\n%s", c.controller.Log()[logged:])
	if err := errors.Join(err, output.Close()); err != nil {
		t.Fatal(err)
	}
	if !c.controller.Running() {
		t.Fatal(c.controller.Failure())
	}
	ran := readReport(t, report)
	if len(ran) != 1 || ran[0].State == "passed" && exitErr != nil {
		t.Fatalf("%d specs ran, and the suite ended with %v; see %s", len(ran), exitErr, logFile)
	}
	if passed = ran[0].State == "passed"; passed {
		return ""
	}
	at := ran[0].Failure.Location
	return fmt.Sprintf("%s at %s:%d: %.300s", ran[0].State, filepath.Base(at.FileName), at.LineNumber, ran[0].Failure.Message)
}
