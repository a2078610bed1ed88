package machine

import (
	"debug/elf"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

const installHint = "on Debian or Ubuntu, install the packages containerd, runc, containernetworking-plugins and busybox-static"

// programs are the host's paths of what a machine runs.
type programs struct {
	// onPath is by the name that the program has on a machine.
	onPath map[string]string
	// plugins is the folder of the CNI plugins.
	plugins string
}

// Supported returns why this computer cannot run machines, or nil if it can. It does not look for a kubelet.
func Supported() error {
	_, err := findPrograms()
	return err
}

func findPrograms() (programs, error) {
	switch {
	case runtime.GOOS != "linux":
		return programs{}, errors.New("real nodes need Linux")
	case os.Geteuid() != 0:
		return programs{}, errors.New("real nodes need root, to make namespaces and run containers")
	}
	if err := tryNamespaces(); err != nil {
		return programs{}, fmt.Errorf("real nodes need Linux 5.12 and the right to make namespaces, which most containers lack: %w", err)
	}
	found := programs{onPath: map[string]string{}, plugins: findPlugins()}
	var missing []string
	for _, name := range []string{"containerd", "containerd-shim-runc-v2", "ctr", "runc", "busybox"} {
		path, err := exec.LookPath(name)
		if err != nil {
			missing = append(missing, name)
		}
		found.onPath[name] = path
	}
	if path := found.onPath["busybox"]; path != "" && !isStatic(path) {
		missing = append(missing, "a statically linked busybox")
	}
	if found.plugins == "" {
		missing = append(missing, "the CNI plugins bridge, host-local and loopback")
	}
	if len(missing) > 0 {
		return programs{}, fmt.Errorf("real nodes need %s; %s", strings.Join(missing, ", "), installHint)
	}
	return found, nil
}

func findPlugins() string {
	for _, dir := range append(filepath.SplitList(os.Getenv("CNI_PATH")), "/usr/lib/cni", "/usr/libexec/cni", "/opt/cni/bin") {
		lacks := func(plugin string) bool {
			_, err := exec.LookPath(filepath.Join(dir, plugin))
			return err != nil
		}
		if filepath.IsAbs(dir) && !slices.ContainsFunc([]string{"bridge", "host-local", "loopback"}, lacks) {
			return dir
		}
	}
	return ""
}

// isStatic reports whether a program runs in an image that holds nothing else.
func isStatic(path string) bool {
	program, err := elf.Open(path)
	if err != nil {
		return false
	}
	defer func() { _ = program.Close() }()
	return !slices.ContainsFunc(program.Progs, func(segment *elf.Prog) bool { return segment.Type == elf.PT_INTERP })
}
