package machine

import (
	"archive/tar"
	"errors"
	"io"
	"os"
	"path/filepath"
)

// copyArchive keeps a copy of an image archive in a folder, so that every machine loads the same.
// It refuses a wrong or truncated file, on which each of them would fail to boot.
func copyArchive(path, dir string) (string, error) {
	source, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer func() { _ = source.Close() }()
	target, err := os.CreateTemp(dir, "image-*.tar")
	if err != nil {
		return "", err
	}
	return target.Name(), errors.Join(checkArchive(io.TeeReader(source, target)), target.Close())
}

// checkArchive reads an archive to its end.
func checkArchive(file io.Reader) error {
	archive, entries, hasManifest := tar.NewReader(file), 0, false
	for ; ; entries++ {
		entry, err := archive.Next()
		switch {
		case err == nil:
			name := filepath.Clean(entry.Name)
			hasManifest = hasManifest || name == "manifest.json" || name == "index.json"
		case errors.Is(err, io.EOF) && hasManifest:
			return nil
		case errors.Is(err, io.EOF) || entries == 0:
			return errors.New("it is not an uncompressed archive from docker save, or in the OCI layout")
		case errors.Is(err, io.ErrUnexpectedEOF):
			return errors.New("the archive is truncated")
		default:
			return err
		}
	}
}
