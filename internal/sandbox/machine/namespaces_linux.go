package machine

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

// staging is where a machine's root is mounted before it becomes the root. Every host has it, and keeps no program there.
const staging = "/sys"

// onOwnThread calls a function on a thread that nothing else uses, and that ends with the call. The call may enter namespaces.
func onOwnThread(call func()) {
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() != unix.Getpid() {
			call()
			return
		}
		// The main thread never ends. It stays taken until the call has started on another.
		defer runtime.UnlockOSThread()
		started := make(chan struct{})
		onOwnThread(func() {
			close(started)
			call()
		})
		<-started
	}()
}

// enterNamespaces gives this thread namespaces of its own, and an empty file system at staging.
func enterNamespaces(size int64) error {
	if err := unix.Unshare(unix.CLONE_NEWNS | unix.CLONE_NEWNET | unix.CLONE_NEWUTS | unix.CLONE_NEWIPC | unix.CLONE_NEWCGROUP); err != nil {
		return os.NewSyscallError("unshare", err)
	}
	// From here on, no mount reaches the host, and no file of the host can be written.
	isolated := &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY, Propagation: unix.MS_PRIVATE}
	if err := unix.MountSetattr(unix.AT_FDCWD, "/", unix.AT_RECURSIVE, isolated); err != nil {
		return os.NewSyscallError("mount_setattr", err)
	}
	return os.NewSyscallError("mount", unix.Mount("machine", staging, "tmpfs", 0, fmt.Sprintf("mode=755,size=%d", size)))
}

func tryNamespaces() error {
	result := make(chan error)
	onOwnThread(func() { result <- enterNamespaces(0) })
	return <-result
}

// start boots a machine, whose connections to apiServer lead to the same address on the host.
func start(contents disk, apiServer string, log *os.File) (*machine, error) {
	m := &machine{calls: make(chan func()), done: make(chan struct{})}
	started := make(chan error)
	onOwnThread(func() {
		listener, err := m.boot(contents, apiServer, log)
		started <- err
		if err != nil {
			return
		}
		defer func() { _ = listener.Close() }()
		go m.apiServer.serve(listener)
		for {
			select {
			case call := <-m.calls:
				call()
			case <-m.done:
				return
			}
		}
	})
	return m, <-started
}

func (m *machine) boot(contents disk, apiServer string, log *os.File) (net.Listener, error) {
	if err := enterNamespaces(contents.size); err != nil {
		return nil, err
	}
	if err := changeRoot(contents); err != nil {
		return nil, err
	}
	listener, err := (&net.ListenConfig{}).Listen(context.Background(), "tcp", apiServer)
	if err != nil {
		return nil, err
	}
	cmd := exec.Command("/opt/bin/busybox", append([]string{"sh", initPath}, contents.arguments...)...) //nolint:noctx // kill ends it.
	cmd.Env = []string{"PATH=/opt/bin:/usr/sbin:/usr/bin:/sbin:/bin:/opt/busybox", "GOARCH=" + runtime.GOARCH}
	cmd.Stdout, cmd.Stderr = log, log
	// The kernel kills the first process when this thread ends, however that happens, and with it every other in its namespace.
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWPID, Pdeathsig: unix.SIGKILL, Setsid: true}
	if err := cmd.Start(); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	m.init = cmd.Process
	go func() {
		_ = cmd.Wait() // It never ends without an error. Its log has the reason.
		close(m.done)
	}()
	return listener, nil
}

// changeRoot fills the file system at staging, and makes it this thread's root.
func changeRoot(contents disk) error {
	var failures []error
	// The programs need the host's libraries.
	for _, path := range []string{"/usr", "/bin", "/sbin", "/lib", "/lib64"} {
		if err := bind(path, staging+path); !errors.Is(err, fs.ErrNotExist) {
			failures = append(failures, err)
		}
	}
	for _, device := range []string{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"} {
		failures = append(failures, bind(device, staging+device))
	}
	for path, source := range contents.mounts {
		failures = append(failures, bind(source, staging+path))
	}
	for path, content := range contents.files {
		failures = append(failures, writeFile(staging+path, content))
	}
	for _, dir := range []string{"/proc", "/sys", "/run", "/tmp", "/dev/shm", "/var/log", "/opt/busybox", filepath.Dir(networkPath)} {
		failures = append(failures, os.MkdirAll(staging+dir, 0o755))
	}
	if err := errors.Join(append(failures, os.Symlink("../run", staging+"/var/run"), unix.Chdir(staging))...); err != nil {
		return err
	}
	if err := unix.PivotRoot(".", "."); err != nil {
		return os.NewSyscallError("pivot_root", err)
	}
	return os.NewSyscallError("umount", unix.Unmount(".", unix.MNT_DETACH))
}

// bind shows a file or folder of the host at another path.
func bind(source, target string) error {
	info, err := os.Stat(source)
	switch {
	case err != nil:
	case info.IsDir():
		err = os.MkdirAll(target, 0o755)
	default:
		err = writeFile(target, "")
	}
	if err != nil {
		return err
	}
	return os.NewSyscallError("mount "+source, unix.Mount(source, target, "", unix.MS_BIND|unix.MS_REC, ""))
}
