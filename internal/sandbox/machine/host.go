// Package machine boots the simulated cloud's instances as a real kubelet with containerd, each in Linux namespaces of its own.
//
// A machine's files are in memory, it sees the host's programs and cgroups read-only, and it has no link to the host's network.
// So it changes nothing of the host, and the kernel removes all of it when the process that booted it ends.
package machine

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/client-go/rest"

	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
)

// Options configure a Host.
type Options struct {
	// Config is how the kubelets reach the API server, which must listen on 127.0.0.1.
	Config *rest.Config
	// Kubelet is the path of that program. The others are looked for on the PATH.
	Kubelet string
	// Images are archives, as "docker save" writes them, that each machine loads beside BusyboxImage.
	Images []string
	// Dir gets the file NAME.log for each machine, and copies of the images.
	Dir string
	// Tunnel takes the API server's HTTP CONNECT requests for kubelets. The Host closes it.
	Tunnel net.Listener
}

// Host runs machines on this computer. It implements kubelet.Machines.
type Host struct {
	options  Options
	programs programs

	mu       sync.Mutex
	machines map[string]*machine
	// names holds the name of each machine that has had an address. The last one given out is lastAddress.
	names       map[netip.Addr]string
	lastAddress netip.Addr
	closed      bool
	// failure is the first failure of a machine.
	failure error
}

// NewHost returns a Host with no machines, or says why this computer cannot run any.
func NewHost(options Options) (*Host, error) {
	found, err := findPrograms()
	if err != nil {
		return nil, err
	}
	options.Images = slices.Clone(options.Images)
	for i, path := range options.Images {
		if options.Images[i], err = copyArchive(path, options.Dir); err != nil {
			return nil, fmt.Errorf("loading the image %s: %w", path, err)
		}
	}
	found.onPath["kubelet"] = options.Kubelet
	h := &Host{
		options: options, programs: found, machines: map[string]*machine{},
		names: map[netip.Addr]string{}, lastAddress: netip.AddrFrom4([4]byte{10, 0, 0, 0}),
	}
	go serveTunnel(options.Tunnel, h.dialKubelet)
	return h, nil
}

// Run boots the instance's machine unless it has booted before, and applies the instance's faults to it.
func (h *Host) Run(instance *joinerv1.SimInstance, providerID string, now time.Time) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.closed {
		return nil
	}
	m := h.machines[instance.Name]
	if m == nil {
		var err error
		if m, err = h.boot(instance, providerID); err != nil {
			return h.fail(fmt.Errorf("booting %s: %w", instance.Name, err))
		}
		h.machines[instance.Name] = m
	}
	m.apiServer.setConnected(!instance.Spec.Unreachable)
	if instance.Spec.Fault == joinerv1.NeverReady || now.Before(instance.Spec.ReadyAt.Time) {
		return nil
	}
	return m.setUpNetwork(networkConfig(instance.Spec.Fault != joinerv1.PodsNeverReady))
}

func (h *Host) boot(instance *joinerv1.SimInstance, providerID string) (*machine, error) {
	h.lastAddress = h.lastAddress.Next()
	h.names[h.lastAddress] = instance.Name
	contents, err := newDisk(instance, providerID, h.lastAddress, h.programs, h.options)
	if err != nil {
		return nil, err
	}
	log, err := os.Create(filepath.Join(h.options.Dir, instance.Name+".log"))
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }()
	m, err := start(contents, strings.TrimPrefix(h.options.Config.Host, "https://"), log)
	if err != nil {
		return nil, err
	}
	go func() {
		<-m.done
		h.mu.Lock()
		defer h.mu.Unlock()
		if h.machines[instance.Name] == m {
			output, _ := os.ReadFile(log.Name()) // The log is only an aid.
			_ = h.fail(fmt.Errorf("the kubelet of %s ended; its last output:\n%s", instance.Name, Tail(string(output), 15)))
		}
	}()
	return m, nil
}

// Tail returns the last lines of a log.
func Tail(log string, lines int) string {
	all := strings.Split(strings.TrimSpace(log), "\n")
	return strings.Join(all[max(0, len(all)-lines):], "\n")
}

func (h *Host) fail(err error) error {
	if h.failure == nil {
		h.failure = err
	}
	return err
}

// Check returns an error if a machine could not boot, or has ended by itself.
func (h *Host) Check() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.failure
}

// PowerOff kills a machine with its containers, if there is one of this name.
func (h *Host) PowerOff(name string) {
	h.mu.Lock()
	m := h.machines[name]
	delete(h.machines, name)
	h.mu.Unlock()
	if m != nil {
		m.kill()
	}
}

// Close kills every machine, and waits until they are gone.
func (h *Host) Close() {
	h.mu.Lock()
	running := h.machines
	h.machines, h.closed = nil, true
	h.mu.Unlock()
	_ = h.options.Tunnel.Close()
	for _, m := range running {
		m.kill()
	}
}

func (h *Host) dialKubelet(address netip.Addr) (net.Conn, error) {
	h.mu.Lock()
	m := h.machines[h.names[address]]
	h.mu.Unlock()
	if m == nil || !m.apiServer.isConnected() {
		return nil, fmt.Errorf("no node answers at %s", address)
	}
	return m.dial(kubeletAddress)
}
