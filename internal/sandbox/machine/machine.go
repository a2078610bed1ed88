package machine

import (
	"context"
	"errors"
	"net"
	"os"
	"path/filepath"
	"sync"
)

// machine is a running init process, and the thread of ours that shares its mounts and its network.
type machine struct {
	init      *os.Process
	apiServer relay
	// calls run on that thread.
	calls chan func()
	// done is closed once every process of the machine has ended.
	done    chan struct{}
	network sync.Once
}

// inside calls a function with the machine's files and network in place of the host's. Goroutines that it starts have the host's.
func (m *machine) inside(call func() error) error {
	result := make(chan error, 1)
	select {
	case m.calls <- func() { result <- call() }:
		return <-result
	case <-m.done:
		return errors.New("the machine has ended")
	}
}

func (m *machine) dial(address string) (conn net.Conn, err error) {
	err = m.inside(func() error {
		conn, err = (&net.Dialer{}).DialContext(context.Background(), "tcp", address)
		return err
	})
	return conn, err
}

// setUpNetwork does what a CNI's DaemonSet would, once. Until then the Node is not Ready.
func (m *machine) setUpNetwork(config string) (err error) {
	m.network.Do(func() { err = m.inside(func() error { return writeFile(networkPath, config) }) })
	return err
}

func (m *machine) kill() {
	_ = m.init.Kill() // It may have ended already.
	<-m.done
}

func writeFile(path, content string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, []byte(content), 0o644)
}
