//go:build unix

package sandbox

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

func writePrograms(dir string, programs ...Component) error {
	err := os.MkdirAll(dir, 0o700)
	for _, program := range programs {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, string(program)), nil, 0o700))
	}
	return err
}

func working(name string, calls *atomic.Int32) source {
	return source{name: name, tool: "sh", install: func(_ context.Context, job *installation) error {
		calls.Add(1)
		return writePrograms(filepath.Join(job.prefix, "bin"), components()...)
	}}
}

func TestCallersShareOneInstallation(t *testing.T) {
	cache := t.TempDir()
	var calls atomic.Int32
	var callers sync.WaitGroup
	for range 8 {
		callers.Go(func() {
			dir, err := cached(t.Context(), cache, io.Discard, components(), []source{working("only", &calls)})
			if err != nil || !hasPrograms(dir, components()) {
				t.Errorf("got %q, %v", dir, err)
			}
		})
	}
	callers.Wait()
	if calls.Load() != 1 {
		t.Errorf("installed %d times", calls.Load())
	}
}

func TestSourcesAreTriedInOrder(t *testing.T) {
	var calls atomic.Int32
	absent := source{name: "absent", tool: "joiner-no-such-tool"}
	failing := source{name: "failing", tool: "sh", install: func(ctx context.Context, job *installation) error {
		return job.run(ctx, job.command("-c", "echo no such package; exit 3"))
	}}
	partial := source{name: "partial", tool: "sh", install: func(_ context.Context, job *installation) error {
		return writePrograms(filepath.Join(job.prefix, "bin"), Etcd)
	}}
	tests := map[string]struct {
		sources      []source
		want, reason string
	}{
		"the first that works":       {sources: []source{absent, failing, partial, working("a", &calls), working("b", &calls)}, want: "a"},
		"a failure shows its output": {sources: []source{failing}, reason: "no such package"},
		"half a result is none":      {sources: []source{partial}, reason: "did not produce"},
		"no tool at all":             {sources: []source{absent}, reason: "KUBEBUILDER_ASSETS"},
	}
	for name, tc := range tests {
		t.Run(name, func(t *testing.T) {
			cache := t.TempDir()
			dir, err := cached(t.Context(), cache, io.Discard, components(), tc.sources)
			if tc.want != "" && (err != nil || dir != filepath.Join(cache, tc.want, "bin")) {
				t.Errorf("got %q, %v; want the source %q", dir, err, tc.want)
			}
			if tc.reason != "" && (err == nil || !strings.Contains(err.Error(), tc.reason)) {
				t.Errorf("got %v, want an error with %q", err, tc.reason)
			}
			entries, _ := os.ReadDir(cache)
			for _, entry := range entries {
				if entry.Name() != "lock" && entry.Name() != tc.want {
					t.Errorf("%s was left in the cache", entry.Name())
				}
			}
		})
	}
}

func TestCancellingEndsTheInstallation(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	var calls atomic.Int32
	slow := source{name: "slow", tool: "sh", install: func(ctx context.Context, job *installation) error {
		cancel()
		return job.run(ctx, job.command("-c", "sleep 3600; true"))
	}}
	_, err := cached(ctx, t.TempDir(), io.Discard, components(), []source{slow, working("next", &calls)})
	if !errors.Is(err, context.Canceled) || calls.Load() != 0 {
		t.Errorf("got %v, and the next source was tried %d times", err, calls.Load())
	}
}

func TestAssetsMustBeComplete(t *testing.T) {
	assets := t.TempDir()
	t.Setenv("KUBEBUILDER_ASSETS", assets)
	t.Setenv("PATH", t.TempDir())
	t.Setenv("HOME", t.TempDir())
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	if err := writePrograms(assets, Etcd, APIServer); err != nil {
		t.Fatal(err)
	}
	if dir, err := Binaries(t.Context(), io.Discard); err == nil {
		t.Errorf("took %s, which has no scheduler", dir)
	}
	if err := writePrograms(assets, Scheduler, ControllerManager); err != nil {
		t.Fatal(err)
	}
	if dir, err := Binaries(t.Context(), io.Discard); err != nil || dir != assets {
		t.Errorf("got %q, %v; want %q", dir, err, assets)
	}
}
