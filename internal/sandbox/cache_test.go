//go:build unix

package sandbox

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestACacheThatOthersCanWriteIsRefused(t *testing.T) {
	home := t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("XDG_CACHE_HOME", home)
	t.Setenv("KUBEBUILDER_ASSETS", "")
	t.Setenv("PATH", "")
	parent, err := os.UserCacheDir()
	if err != nil {
		t.Fatal(err)
	}
	cache := filepath.Join(parent, "joiner")
	expect := func(want string) {
		t.Helper()
		if _, err := Binaries(t.Context(), io.Discard); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}

	expect("put micromamba or go on the PATH")
	if info, err := os.Stat(cache); err != nil || info.Mode().Perm() != 0o700 {
		t.Fatalf("a new cache is %v (%v)", info, err)
	}
	if err := os.Chmod(cache, 0o777); err != nil {
		t.Fatal(err)
	}
	expect("another user")
	// Only root can give a folder away.
	if os.Chmod(cache, 0o755) == nil && os.Chown(cache, os.Geteuid()+1, -1) == nil {
		expect("another user")
	}
}
