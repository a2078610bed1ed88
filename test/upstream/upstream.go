// Package upstream gives tests the files and programs of other projects, from the releases that the modules in hack pin.
// It imports none of their code. Its own test runs Karpenter's regression suite against Joiner.
package upstream

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// The AWS provider's module also has the core CRDs, in the form that its chart installs.
const module = "github.com/aws/karpenter-provider-aws"

// Files returns the content of each file of Karpenter that matches a pattern, such as "examples/v1/*.yaml", in the order of their names.
// The first call downloads the module into Go's module cache. The test fails if that is impossible, or if no file matches.
func Files(t testing.TB, pattern string) [][]byte {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(moduleDir(t), pattern))
	if err != nil || len(paths) == 0 {
		t.Fatalf("%s has no file that matches %s (%v)", module, pattern, err)
	}
	texts := make([][]byte, len(paths))
	for i, path := range paths {
		texts[i], err = os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
	}
	return texts
}

// CRDs returns Karpenter's CustomResourceDefinitions, each as a YAML document.
func CRDs(t testing.TB) [][]byte {
	t.Helper()
	return Files(t, "pkg/apis/crds/*.yaml")
}

func moduleDir(t testing.TB) string {
	t.Helper()
	output := runGo(t, "-C", hackFolder(t, "karpenter"), "mod", "download", "-json", module)
	var download struct{ Dir string }
	if err := json.Unmarshal(output, &download); err != nil {
		t.Fatal(err)
	}
	return download.Dir
}

func runGo(t testing.TB, args ...string) []byte {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), "go", args...)
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("go %v: %v\n%s%s", args, err, output, &stderr)
	}
	return bytes.TrimSpace(output)
}
