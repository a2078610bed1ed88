package e2e

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/joiner-autoscaler/joiner/internal/sandbox/sandboxtest"
	"github.com/joiner-autoscaler/joiner/internal/sandbox/tooltest"
)

// hostState is what a kubelet and containerd would change, if they ran on the host.
func hostState(t *testing.T) map[string]string {
	t.Helper()
	interfaces, err := net.Interfaces()
	if err != nil {
		t.Fatal(err)
	}
	state := map[string]string{"interfaces": fmt.Sprint(interfaces)}
	for _, path := range []string{
		"/proc/self/mountinfo", "/proc/net/route", "/proc/sys/kernel/hostname", "/proc/sys/kernel/panic", "/proc/sys/kernel/panic_on_oops",
		"/proc/sys/vm/overcommit_memory", "/proc/sys/net/ipv4/ip_forward",
	} {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		state[path] = string(text)
	}
	for _, path := range []string{"/var/lib/kubelet", "/var/lib/containerd", "/var/lib/cni", "/var/log/pods", "/run/containerd", "/etc/cni"} {
		entries, err := os.ReadDir(path)
		state[path] = fmt.Sprint(entries, err)
	}
	return state
}

// descendants returns the name of each process under one, by its folder in /proc.
func descendants(t *testing.T, pid string) map[string]string {
	t.Helper()
	table, err := exec.CommandContext(t.Context(), "ps", "-A", "-o", "ppid=", "-o", "pid=", "-o", "comm=").Output()
	if err != nil {
		t.Fatal(err)
	}
	found := map[string]string{}
	for parents := []string{pid}; len(parents) > 0; parents = parents[1:] {
		for line := range strings.Lines(string(table)) {
			if fields := strings.Fields(line); fields[0] == parents[0] {
				found["/proc/"+fields[1]], parents = fields[2], append(parents, fields[1])
			}
		}
	}
	return found
}

func TestDemoOnRealNodesChangesNothingOfTheHostAndEndsWithAKill(t *testing.T) {
	needRealNodes(t)
	kubectl := tooltest.Need(t, "kubectl")
	before := hostState(t)
	d := startDemo(t, "--real-nodes", "--skip-tour")
	_, kubeconfig := d.connect()
	d.readUntil("14/14")
	d.readUntil("The cluster stays up")
	page, err := runTool(t.Context(), d.scratch, kubeconfig, kubectl, "--cache-dir="+t.TempDir(),
		"exec", "deployment/web", "--", "wget", "-qO-", "http://127.0.0.1:8080")
	if err != nil || !strings.HasPrefix(page, "web v2 on web-") {
		t.Errorf("the shop serves %q (%v)", page, err)
	}
	if diff := cmp.Diff(before, hostState(t)); diff != "" {
		t.Errorf("the host has changed:\n%s", diff)
	}
	demo := fmt.Sprint(d.cmd.Process.Pid)
	ownCgroups, _ := os.ReadFile("/proc/" + demo + "/cgroup")
	processes, servers := descendants(t, demo), 0
	for dir, name := range processes {
		if cgroups, err := os.ReadFile(dir + "/cgroup"); err == nil && string(cgroups) != string(ownCgroups) {
			t.Errorf("%s has a cgroup of its own, which would be left behind:\n%s", name, cgroups)
		}
		if name == "httpd" {
			servers++
		}
	}
	if servers < 14 {
		t.Errorf("14 pods run %d web servers: %v", servers, processes)
	}

	if err := d.cmd.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	_ = d.cmd.Wait() // It was killed.
	sandboxtest.Eventually(t, "nothing is left", func() error {
		for dir, name := range processes {
			// A zombie has no program.
			if _, err := os.Readlink(dir + "/exe"); err == nil {
				return fmt.Errorf("%s runs as %s", name, dir)
			}
		}
		left, _ := os.ReadDir(d.scratch)
		return expect(len(left) == 0, "these files are: %v", left)
	})
}

func TestDemoSaysWhyRealNodesCannotRun(t *testing.T) {
	needRealNodes(t)
	t.Parallel()
	notAnImage := filepath.Join(t.TempDir(), "app.tar")
	if err := os.WriteFile(notAnImage, []byte("FROM scratch\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	// In a user namespace, the same user has another ID.
	unprivileged := &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWUSER, UidMappings: []syscall.SysProcIDMap{{ContainerID: 1000, Size: 1}}}
	for want, change := range map[string]func(*exec.Cmd){
		"real nodes need root":               func(cmd *exec.Cmd) { cmd.SysProcAttr = unprivileged },
		"real nodes need containerd":         func(cmd *exec.Cmd) { cmd.Env = []string{"PATH=" + t.TempDir()} },
		"app.tar: it is not an uncompressed": func(cmd *exec.Cmd) { cmd.Args = append(cmd.Args, "--load-image", notAnImage) },
		"--load-image needs --real-nodes":    func(cmd *exec.Cmd) { cmd.Args = append(cmd.Args[:2], "--load-image", notAnImage) },
		"missing.tar: no such file":          func(cmd *exec.Cmd) { cmd.Args = append(cmd.Args, "--load-image", "missing.tar") },
	} {
		cmd := exec.CommandContext(t.Context(), joinerBinary(), "demo", "--real-nodes")
		change(cmd)
		if output, err := cmd.CombinedOutput(); err == nil || !strings.Contains(string(output), want) {
			t.Errorf("got %v, want an error with %q:\n%s", err, want, output)
		}
	}
}
