// Package sandbox runs a real Kubernetes control plane on loopback, for the demo and for tests.
// It has fresh credentials, is closed to the machine's other users, never touches the user's
// kubeconfig, and leaves no process or file behind, even if the program that started it is killed.
package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/joiner-autoscaler/joiner/api"
	"github.com/joiner-autoscaler/joiner/internal/sandbox/machine"
)

// waitTimeout bounds each wait, and is meant for a machine that is badly overloaded.
const waitTimeout = 5 * time.Minute

// Options say what to start.
type Options struct {
	// CRDs are installed before the controller manager starts, whose garbage collector is slow to notice later ones.
	CRDs []*apiextensionsv1.CustomResourceDefinition
	// Without leaves out the scheduler, the controller manager or both. Resume starts them later.
	Without []Component
	// FeatureGates, such as A=true,B=true, are given to every component but etcd.
	FeatureGates string
	// APIServerFlags are added to its own.
	APIServerFlags []string
	// RealNodes, if set, lets the sandbox boot machines with real kubelets. See machine.Supported.
	RealNodes *RealNodes
	// Progress, if set, is told when the programs must first be fetched or built.
	Progress io.Writer
}

// Sandbox is a running control plane.
type Sandbox struct {
	// Config, Client and the file at Kubeconfig act as its administrator.
	Config     *rest.Config
	Client     client.WithWatch
	Kubeconfig string
	// Machines is set with Options.RealNodes.
	Machines *machine.Host

	options  Options
	group    *group
	binaries string
	port     int

	mu      sync.Mutex
	running map[Component]*Process
}

// Start boots a control plane, which runs until Stop. The context only bounds the start.
func Start(ctx context.Context, options Options) (*Sandbox, error) {
	if options.Progress == nil {
		options.Progress = io.Discard
	}
	if options.RealNodes != nil {
		if err := machine.Supported(); err != nil {
			return nil, err
		}
	}
	binaries, err := Binaries(ctx, options.Progress)
	if err != nil {
		return nil, err
	}
	g, err := newGroup("")
	if err != nil {
		return nil, err
	}
	s := &Sandbox{options: options, group: g, binaries: binaries, running: map[Component]*Process{}}
	s.Kubeconfig = s.Path(kubeconfigFile)
	if err := s.boot(ctx, options); err != nil {
		return nil, errors.Join(fmt.Errorf("starting the control plane: %w", err), s.Stop())
	}
	return s, nil
}

func (s *Sandbox) boot(ctx context.Context, options Options) (err error) {
	if s.Config, err = s.writeCredentials(); err != nil {
		return err
	}
	if options.RealNodes != nil {
		if err := s.prepareRealNodes(ctx); err != nil {
			return err
		}
	}
	if err := s.Resume(ctx, Etcd); err != nil {
		return err
	}
	// Another program may take the port between our finding it free and the server's binding it.
	for range 3 {
		if err = s.serveOnFreePort(ctx); err == nil || ctx.Err() != nil {
			break
		}
		s.Kill(APIServer)
	}
	if err != nil {
		return err
	}
	if err := s.InstallCRDs(ctx, options.CRDs); err != nil {
		return err
	}
	for _, component := range []Component{Scheduler, ControllerManager} {
		if slices.Contains(options.Without, component) {
			continue
		}
		if err := s.Resume(ctx, component); err != nil {
			return err
		}
	}
	return nil
}

func (s *Sandbox) serveOnFreePort(ctx context.Context) error {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return err
	}
	s.port = listener.Addr().(*net.TCPAddr).Port
	s.Config.Host = "https://" + listener.Addr().String()
	if err := errors.Join(listener.Close(), s.writeKubeconfig(s.Kubeconfig, metav1.NamespaceDefault, s.Config.BearerToken)); err != nil {
		return err
	}
	if s.Client, err = client.NewWithWatch(s.Config,
		client.Options{Scheme: api.NewScheme(), Log: logr.FromSlogHandler(slog.DiscardHandler)}); err != nil {
		return err
	}
	return s.Resume(ctx, APIServer)
}

// Stop kills every process and removes every file. It may be called again.
func (s *Sandbox) Stop() error {
	if s.Machines != nil {
		s.Machines.Close()
	}
	return s.group.close()
}

// Path names a file in the sandbox's private folder.
func (s *Sandbox) Path(name string) string { return filepath.Join(s.group.dir, name) }

// Spawn starts a program that ends with the sandbox. Its output is added to the file name.log.
func (s *Sandbox) Spawn(name string, cmd *exec.Cmd) (*Process, error) {
	return s.group.start(name, s.Path(name+".log"), cmd)
}

// Kill kills a component at once. What etcd holds is kept.
func (s *Sandbox) Kill(component Component) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if p := s.running[component]; p != nil {
		p.Kill()
		delete(s.running, component)
	}
}

// Resume starts a component that was killed or left out. The API server is ready when it returns.
func (s *Sandbox) Resume(ctx context.Context, component Component) error {
	if err := s.launch(component); err != nil || component != APIServer {
		return err
	}
	server, err := discovery.NewDiscoveryClientForConfig(s.Config)
	if err != nil {
		return err
	}
	return s.await(ctx, func(ctx context.Context) error {
		if err := server.RESTClient().Get().AbsPath("/readyz").MaxRetries(0).Do(ctx).Error(); err != nil {
			return err
		}
		return s.Client.Get(ctx, client.ObjectKey{Name: metav1.NamespaceDefault}, &corev1.Namespace{})
	})
}

func (s *Sandbox) launch(component Component) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.running[component] != nil {
		return nil
	}
	if component == Etcd {
		if err := s.removeEtcdSockets(); err != nil {
			return err
		}
	}
	arguments := append(component.arguments(s.port), s.options.flagsOf(component)...)
	cmd := exec.Command(filepath.Join(s.binaries, string(component)), arguments...) //nolint:noctx // Its group ends it.
	cmd.Dir = s.group.dir
	// Nothing of the user's environment leaks in. Memory is spent to save on garbage collection, up to a limit.
	cmd.Env = []string{
		"HOME=" + s.group.dir, "TMPDIR=" + s.group.dir, "GOGC=300", "GOMEMLIMIT=8GiB", "ETCD_UNSUPPORTED_ARCH=" + runtime.GOARCH,
	}
	p, err := s.Spawn(string(component), cmd)
	if err == nil {
		s.running[component] = p
	}
	return err
}

// Check returns an error, with its last output, for each component or machine that has exited by itself.
func (s *Sandbox) Check() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	var failures []error
	for _, component := range components() {
		if p := s.running[component]; p != nil && !p.Running() {
			failures = append(failures, p.Failure())
		}
	}
	if s.Machines != nil {
		failures = append(failures, s.Machines.Check())
	}
	return errors.Join(failures...)
}

// await tries until it succeeds, and gives up early if a component exits.
func (s *Sandbox) await(ctx context.Context, try func(context.Context) error) error {
	var last error
	err := wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, waitTimeout, true, func(ctx context.Context) (bool, error) {
		last = try(ctx)
		return last == nil, s.Check()
	})
	if errors.Is(err, context.DeadlineExceeded) {
		return errors.Join(err, last)
	}
	return err
}
