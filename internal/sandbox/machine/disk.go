package machine

import (
	_ "embed" // for the files that every machine has
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/netip"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	"github.com/joiner-autoscaler/joiner/internal/kube"
)

// BusyboxImage is on every machine. It holds the host's busybox, with all its commands in /bin.
const BusyboxImage = "localhost/busybox:static"

const (
	initPath    = "/etc/init.sh"
	networkPath = "/etc/cni/net.d/bridge.conflist"
	// kubeletAddress is within the machine's network, where no pod but one on the host network reaches it.
	kubeletAddress = "127.0.0.1:10250"
)

var (
	//go:embed init.sh
	initScript string
	//go:embed containerd.toml
	containerdConfig string
)

// disk is a machine's root file system.
type disk struct {
	// size is in bytes. Only what is written takes memory.
	size int64
	// files holds the content of each path, and mounts the host's file or folder that is seen there, read-only.
	files, mounts map[string]string
	// arguments are those of the init script.
	arguments []string
}

func newDisk(instance *joinerv1.SimInstance, providerID string, address netip.Addr, found programs, options Options) (disk, error) {
	spec := &instance.Spec
	kubelet, kubeletErr := json.Marshal(kubeletConfig(spec, providerID))
	kubeconfig, kubeconfigErr := clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"sim": {Server: options.Config.Host, CertificateAuthorityData: options.Config.CAData}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"sim": {Token: options.Config.BearerToken}},
		Contexts:       map[string]*clientcmdapi.Context{"sim": {Cluster: "sim", AuthInfo: "sim"}},
		CurrentContext: "sim",
	})
	d := disk{
		size: max(spec.Capacity.StorageEphemeral().Value(), 1<<30),
		files: map[string]string{
			initPath:                      initScript,
			"/etc/containerd/config.toml": fmt.Sprintf(containerdConfig, BusyboxImage),
			"/etc/kubernetes/kubelet":     string(kubelet),
			"/etc/kubernetes/kubeconfig":  string(kubeconfig),
			"/etc/os-release":             fmt.Sprintf("PRETTY_NAME=%q\n", spec.Image),
			"/etc/passwd":                 "root:x:0:0::/:/bin/sh\n",
			"/etc/hosts":                  "127.0.0.1 localhost\n",
			"/etc/resolv.conf":            "",
			"/etc/machine-id":             instance.Name + "\n",
		},
		mounts:    map[string]string{"/opt/cni": found.plugins},
		arguments: []string{instance.Name, labels.Set(kube.KubeletLabels(spec.Labels)).String(), BusyboxImage, address.String()},
	}
	maps.Copy(d.files, kernelFiles(spec.Capacity))
	for name, path := range found.onPath {
		d.mounts["/opt/bin/"+name] = path
	}
	for i, path := range options.Images {
		d.mounts[fmt.Sprintf("/opt/images/%d.tar", i)] = path
	}
	return d, errors.Join(kubeletErr, kubeconfigErr)
}

// kernelFiles are laid over /proc and /sys. They give the machine its instance type's size, and the settings that a kubelet insists on.
func kernelFiles(capacity corev1.ResourceList) map[string]string {
	kibibytes, cpus := capacity.Memory().Value()/1024, max(capacity.Cpu().Value(), 1)
	files := map[string]string{
		"/etc/proc/meminfo": fmt.Sprintf(
			"MemTotal: %[1]d kB\nMemFree: %[1]d kB\nMemAvailable: %[1]d kB\nSwapTotal: 0 kB\nSwapFree: 0 kB\n", kibibytes),
		"/etc/proc/swaps":                         "Filename Type Size Used Priority\n",
		"/etc/proc/sys/vm/overcommit_memory":      "1",
		"/etc/proc/sys/vm/panic_on_oom":           "0",
		"/etc/proc/sys/kernel/panic":              "10",
		"/etc/proc/sys/kernel/panic_on_oops":      "1",
		"/etc/proc/sys/kernel/keys/root_maxkeys":  "1000000",
		"/etc/proc/sys/kernel/keys/root_maxbytes": "25000000",
		"/etc/system/cpu/online":                  fmt.Sprintf("0-%d\n", cpus-1),
	}
	for cpu := range cpus {
		files[fmt.Sprintf("/etc/system/cpu/cpu%d/topology/core_id", cpu)] = fmt.Sprintln(cpu)
		files[fmt.Sprintf("/etc/system/cpu/cpu%d/topology/physical_package_id", cpu)] = "0\n"
	}
	return files
}

func kubeletConfig(spec *joinerv1.SimInstanceSpec, providerID string) map[string]any {
	reserved := corev1.ResourceList{}
	for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory, corev1.ResourceEphemeralStorage} {
		amount := spec.Capacity[name].DeepCopy()
		amount.Sub(spec.Allocatable[name])
		reserved[name] = amount
	}
	return map[string]any{
		"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration",
		"providerID": providerID, "registerWithTaints": spec.Taints,
		"maxPods": spec.Allocatable.Pods().Value(), "kubeReserved": reserved,

		// Only the tunnel reaches it.
		"address":        "127.0.0.1",
		"authentication": map[string]any{"anonymous": map[string]bool{"enabled": true}, "webhook": map[string]bool{"enabled": false}},
		"authorization":  map[string]string{"mode": "AlwaysAllow"},
		// No server answers there. Without an address, every pod gets a warning.
		"clusterDNS": []string{"10.96.0.10"},

		// It has no cgroups of its own, so the usage that it sees is the host's, and is no reason to evict.
		"cgroupsPerQOS": false, "enforceNodeAllocatable": []string{}, "evictionHard": map[string]string{"memory.available": "0%"},
		"imageGCHighThresholdPercent": 100, "volumePluginDir": "/var/lib/kubelet/volume-plugins",
		"protectKernelDefaults": true, "makeIPTablesUtilChains": false, "oomScoreAdj": 0, "maxOpenFiles": 1024,
	}
}

// networkConfig gives pods addresses on a bridge. Without a gateway the machine has no route to them, so their probes fail.
func networkConfig(gateway bool) string {
	return fmt.Sprintf(`{"cniVersion": "0.4.0", "name": "pods", "plugins": [
  {"type": "bridge", "isDefaultGateway": %t, "ipam": {"type": "host-local", "subnet": "10.244.0.0/16"}}
]}`, gateway)
}
