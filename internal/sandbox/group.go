package sandbox

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"

	"github.com/joiner-autoscaler/joiner/internal/sandbox/machine"
)

// watchdogScript waits for its input to end, which happens however the parent
// dies, and then takes the folder and its whole process group with it.
const watchdogScript = `read -r _; rm -rf -- "$1"; kill -s KILL 0`

// group is a private folder and the processes that work in it. Neither outlives
// this process, even if it is killed. Signals from the terminal do not reach the group.
type group struct {
	dir      string
	watchdog *exec.Cmd
	lifeline io.Closer

	mu      sync.Mutex
	members []*Process
	closed  bool
}

// newGroup makes its folder under parent, or among the temporary files if that is empty.
func newGroup(parent string) (*group, error) {
	dir, err := os.MkdirTemp(parent, "joiner-sandbox-")
	if err != nil {
		return nil, err
	}
	watchdog := exec.Command("/bin/sh", "-c", watchdogScript, "joiner-watchdog", dir) //nolint:noctx // It must outlive this process.
	g := &group{dir: dir, watchdog: watchdog}
	if g.lifeline, err = g.watchdog.StdinPipe(); err == nil {
		err = startInGroup(g.watchdog, 0)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("starting the watchdog: %w", err), os.Remove(dir))
	}
	return g, nil
}

// start runs the command in the group, with its output added to the file at logPath.
func (g *group) start(name, logPath string, cmd *exec.Cmd) (*Process, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.closed {
		return nil, fmt.Errorf("starting %s: the sandbox has stopped", name)
	}
	log, err := os.OpenFile(logPath, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }()
	cmd.Stderr = log
	if cmd.Stdout == nil {
		cmd.Stdout = log
	}
	if err := startInGroup(cmd, g.watchdog.Process.Pid); err != nil {
		return nil, fmt.Errorf("starting %s: %w", name, err)
	}
	p := &Process{Name: name, LogPath: logPath, cmd: cmd, done: make(chan struct{})}
	go func() {
		p.exit = cmd.Wait()
		close(p.done)
	}()
	g.members = append(g.members, p)
	return p, nil
}

// close kills every process, their children too, and removes the folder.
func (g *group) close() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.closed {
		return nil
	}
	g.closed = true
	_ = g.lifeline.Close()
	killGroup(g.watchdog.Process.Pid)
	_ = g.watchdog.Wait() // It was killed.
	for _, p := range g.members {
		<-p.done
	}
	return os.RemoveAll(g.dir)
}

// Process is a program that ends with its sandbox.
type Process struct {
	Name string
	// LogPath is the file that takes its output.
	LogPath string

	cmd  *exec.Cmd
	done chan struct{}
	exit error
}

// PID is its process ID.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Done is closed once it has exited.
func (p *Process) Done() <-chan struct{} { return p.done }

// Running reports whether it has not exited yet.
func (p *Process) Running() bool {
	select {
	case <-p.done:
		return false
	default:
		return true
	}
}

// Wait waits for it to exit, and returns nil if it succeeded.
func (p *Process) Wait() error {
	<-p.done
	return p.exit
}

// Signal sends it a signal.
func (p *Process) Signal(signal os.Signal) error { return p.cmd.Process.Signal(signal) }

// Kill kills it with no chance to clean up, and waits until it is gone.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // It may have exited already.
	<-p.done
}

// Log returns its output so far.
func (p *Process) Log() string {
	text, err := os.ReadFile(p.LogPath)
	if err != nil {
		return err.Error()
	}
	return string(text)
}

// Tail returns the last lines of its output.
func (p *Process) Tail(lines int) string { return machine.Tail(p.Log(), lines) }

// Failure waits for it to exit, and returns an error with its last output.
func (p *Process) Failure() error {
	<-p.done
	return fmt.Errorf("%s ended (%s); its last output:\n%s", p.Name, p.cmd.ProcessState, p.Tail(15))
}
