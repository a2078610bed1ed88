package machine

import (
	"archive/tar"
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
)

func TestOnlyAWholeImageArchiveIsCopied(t *testing.T) {
	archiveWith := func(name string) []byte {
		var file bytes.Buffer
		archive := tar.NewWriter(&file)
		if err := archive.AddFS(fstest.MapFS{name: {}, "z.tar": {Data: make([]byte, 5000)}}); err != nil || archive.Close() != nil {
			t.Fatal("cannot write an archive:", err)
		}
		return file.Bytes()
	}
	tests := map[string]struct {
		content []byte
		want    string
	}{
		"from docker save": {archiveWith("manifest.json"), "<nil>"},
		"the OCI layout":   {archiveWith("index.json"), "<nil>"},
		"a file system":    {archiveWith("bin"), "not an uncompressed archive"},
		"a Dockerfile":     {[]byte("FROM scratch\n"), "not an uncompressed archive"},
		"an empty file":    {nil, "not an uncompressed archive"},
		"half an archive":  {archiveWith("manifest.json")[:3000], "truncated"},
	}
	for name, tc := range tests {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "app.tar")
			if err := os.WriteFile(path, tc.content, 0o600); err != nil {
				t.Fatal(err)
			}
			copied, err := copyArchive(path, t.TempDir())
			if !strings.Contains(fmt.Sprint(err), tc.want) {
				t.Fatalf("got %v, want %s", err, tc.want)
			}
			if content, _ := os.ReadFile(copied); err == nil && !bytes.Equal(content, tc.content) {
				t.Errorf("the copy has %d bytes of %d", len(content), len(tc.content))
			}
		})
	}
}
