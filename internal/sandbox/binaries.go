package sandbox

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// condaKubernetesVersion is the release taken from conda-forge.
const condaKubernetesVersion = "1.34.3"

// source is a way to get some programs.
type source struct {
	// name is its folder in the cache.
	name string
	// tool must be on the PATH.
	tool string
	// install puts the programs in the folder bin under prefix.
	install func(ctx context.Context, job *installation) error
}

// installation is one attempt to get the programs.
type installation struct {
	*group
	tool, prefix string
	progress     io.Writer
}

// Binaries returns a folder that holds all four programs: the one in KUBEBUILDER_ASSETS, or else
// one in the user's cache. It fills the cache once, from conda-forge if micromamba is on the PATH
// and otherwise by a Go build, and says so on progress. Processes that ask at once share the work.
func Binaries(ctx context.Context, progress io.Writer) (string, error) {
	return obtain(ctx, progress, components(), []source{
		{name: "kubernetes-" + condaKubernetesVersion + "-conda", tool: "micromamba", install: fromConda("kubernetes-server", "etcd")},
		{name: "kubernetes-" + builtKubernetesVersion + "-built", tool: "go", install: buildFromSource},
	})
}

// kubeletBinary is Binaries for the kubelet, which is never built. Its release is no newer than either control plane's.
func kubeletBinary(ctx context.Context, progress io.Writer) (string, error) {
	dir, err := obtain(ctx, progress, []Component{"kubelet"}, []source{
		{name: "kubelet-" + condaKubernetesVersion + "-conda", tool: "micromamba", install: fromConda("kubernetes-node")},
	})
	return filepath.Join(dir, "kubelet"), err
}

func obtain(ctx context.Context, progress io.Writer, programs []Component, sources []source) (string, error) {
	if dir := os.Getenv("KUBEBUILDER_ASSETS"); dir != "" && hasPrograms(dir, programs) {
		return filepath.Abs(dir)
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("finding a place for %v: %w", programs, err)
	}
	cache = filepath.Join(cache, "joiner")
	if err := ownFolder(cache); err != nil {
		return "", err
	}
	return cached(ctx, cache, progress, programs, sources)
}

// ownFolder makes the cache if need be. Its programs are run, so nobody else must be able to put one there.
func ownFolder(cache string) error {
	if err := os.MkdirAll(cache, 0o700); err != nil {
		return err
	}
	info, err := os.Stat(cache)
	if err == nil && !isOwn(info) {
		return fmt.Errorf("another user could have put programs in %s: remove it, or set KUBEBUILDER_ASSETS", cache)
	}
	return err
}

func hasPrograms(dir string, programs []Component) bool {
	for _, component := range programs {
		if info, err := os.Stat(filepath.Join(dir, string(component))); err != nil || info.IsDir() || info.Mode()&0o111 == 0 {
			return false
		}
	}
	return true
}

func cached(ctx context.Context, cache string, progress io.Writer, programs []Component, sources []source) (string, error) {
	if dir, ok := lookIn(cache, programs, sources); ok {
		return dir, nil
	}
	lock, err := lockCache(ctx, cache, progress)
	if err != nil {
		return "", fmt.Errorf("locking %s: %w", cache, err)
	}
	defer func() { _ = lock.Close() }()
	if dir, ok := lookIn(cache, programs, sources); ok {
		return dir, nil
	}

	var failure error
	var tools []string
	for _, from := range sources {
		tools = append(tools, from.tool)
		tool, err := exec.LookPath(from.tool)
		if err != nil {
			continue
		}
		if failure != nil {
			say(progress, "That failed, so %s is tried instead: %v", from.tool, failure)
		}
		failure = fill(ctx, cache, programs, from, tool, progress)
		if failure == nil {
			return filepath.Join(cache, from.name, "bin"), nil
		}
		if ctx.Err() != nil {
			break
		}
	}
	if failure != nil {
		return "", fmt.Errorf("getting %v: %w", programs, failure)
	}
	return "", fmt.Errorf("put %s on the PATH, or set KUBEBUILDER_ASSETS to a folder with %v", strings.Join(tools, " or "), programs)
}

func lookIn(cache string, programs []Component, sources []source) (string, bool) {
	for _, from := range sources {
		if dir := filepath.Join(cache, from.name, "bin"); hasPrograms(dir, programs) {
			return dir, true
		}
	}
	return "", false
}

func lockCache(ctx context.Context, cache string, progress io.Writer) (io.Closer, error) {
	file, err := os.OpenFile(filepath.Join(cache, "lock"), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	locked, err := tryLock(file)
	if err == nil && !locked {
		say(progress, "Waiting for another process that is installing Kubernetes.")
		err = wait.PollUntilContextCancel(ctx, 200*time.Millisecond, false, func(context.Context) (bool, error) {
			return tryLock(file)
		})
	}
	if err != nil {
		_ = file.Close()
		return nil, err
	}
	return file, nil
}

// fill works in a folder of its own and renames the result, so the cache never shows half of one.
func fill(ctx context.Context, cache string, programs []Component, from source, tool string, progress io.Writer) error {
	g, err := newGroup(cache)
	if err != nil {
		return err
	}
	defer func() { _ = g.close() }()
	job := &installation{group: g, tool: tool, prefix: filepath.Join(g.dir, "prefix"), progress: progress}
	if err := from.install(ctx, job); err != nil {
		return err
	}
	if !hasPrograms(filepath.Join(job.prefix, "bin"), programs) {
		return fmt.Errorf("%s did not produce all of %v", from.tool, programs)
	}
	target := filepath.Join(cache, from.name)
	if err := os.RemoveAll(target); err != nil {
		return err
	}
	return os.Rename(job.prefix, target)
}

// fromConda installs a package of Kubernetes, and others in any version.
func fromConda(kubernetes string, others ...string) func(context.Context, *installation) error {
	return func(ctx context.Context, job *installation) error {
		packages := append([]string{kubernetes + "=" + condaKubernetesVersion}, others...)
		say(job.progress, "Installing %s from conda-forge. This is done once.", strings.Join(packages, " and "))
		create := []string{"create", "--yes", "--quiet", "--prefix", job.prefix, "--override-channels", "--channel", "conda-forge"}
		return job.run(ctx, job.command(append(create, packages...)...))
	}
}

func (job *installation) command(args ...string) *exec.Cmd {
	cmd := exec.Command(job.tool, args...) //nolint:noctx // Its group ends it.
	cmd.Dir = job.dir
	return cmd
}

func (job *installation) logPath() string { return filepath.Join(job.dir, "install.log") }

func (job *installation) run(ctx context.Context, cmd *exec.Cmd) error {
	p, err := job.start(filepath.Base(job.tool)+" "+cmd.Args[1], job.logPath(), cmd)
	if err != nil {
		return err
	}
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-p.Done():
	}
	if p.Wait() != nil {
		return p.Failure()
	}
	return nil
}

func say(progress io.Writer, format string, args ...any) {
	_, _ = fmt.Fprintf(progress, format+"\n", args...)
}
