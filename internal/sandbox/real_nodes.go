package sandbox

import (
	"context"
	"fmt"
	"net"
	"os"

	"github.com/joiner-autoscaler/joiner/internal/sandbox/machine"
)

// Files in the sandbox's folder. The API server reaches kubelets through the socket, so they need no port on the host.
const (
	egressFile   = "egress.yaml"
	tunnelSocket = "kubelets.sock"
)

const egressConfig = `apiVersion: apiserver.k8s.io/v1beta1
kind: EgressSelectorConfiguration
egressSelections:
  - name: cluster
    connection: {proxyProtocol: HTTPConnect, transport: {uds: {udsName: ` + tunnelSocket + `}}}
`

// RealNodes configure the machines of a sandbox.
type RealNodes struct {
	// Images are archives of container images, which each machine loads.
	Images []string
}

// prepareRealNodes runs before the API server starts.
func (s *Sandbox) prepareRealNodes(ctx context.Context) error {
	kubelet, err := kubeletBinary(ctx, s.options.Progress)
	if err != nil {
		return err
	}
	if err := os.WriteFile(s.Path(egressFile), []byte(egressConfig), 0o600); err != nil {
		return err
	}
	// A socket's path has about a hundred bytes at most, which the folder's may exceed.
	dir, err := os.Open(s.group.dir)
	if err != nil {
		return err
	}
	defer func() { _ = dir.Close() }()
	tunnel, err := net.ListenUnix("unix", &net.UnixAddr{Name: fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), tunnelSocket)})
	if err != nil {
		return err
	}
	tunnel.SetUnlinkOnClose(false)
	s.Machines, err = machine.NewHost(machine.Options{
		Config: s.Config, Kubelet: kubelet, Images: s.options.RealNodes.Images, Dir: s.group.dir, Tunnel: tunnel,
	})
	if err != nil {
		_ = tunnel.Close()
	}
	return err
}
