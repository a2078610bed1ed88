//go:build !linux

package machine

import (
	"errors"
	"os"
)

func tryNamespaces() error { return errors.ErrUnsupported }

func start(disk, string, *os.File) (*machine, error) { return nil, errors.ErrUnsupported }
