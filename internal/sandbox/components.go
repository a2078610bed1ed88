package sandbox

import (
	"strconv"
	"strings"
)

// Component is a program of the control plane.
type Component string

// The components.
const (
	Etcd              Component = "etcd"
	APIServer         Component = "kube-apiserver"
	Scheduler         Component = "kube-scheduler"
	ControllerManager Component = "kube-controller-manager"
)

func components() []Component { return []Component{Etcd, APIServer, Scheduler, ControllerManager} }

// etcd asks for no credentials, so it listens on sockets in the sandbox's private folder and on
// no port. Their names are relative to that folder, and shaped like addresses because etcd insists.
const (
	etcdSocket    = "localhost:2379"
	etcdClientURL = "unix://" + etcdSocket
	etcdPeerURL   = "unix://localhost:2380"
)

// arguments name files relative to the sandbox's folder, where every component runs.
func (c Component) arguments(port int) []string {
	client := []string{
		"--kubeconfig=" + kubeconfigFile, "--kube-api-qps=2000", "--kube-api-burst=4000", "--leader-elect=false", "--secure-port=0",
	}
	switch c {
	case Etcd:
		return []string{
			"--data-dir=etcd", "--unsafe-no-fsync", "--logger=zap", "--log-level=error", "--quota-backend-bytes=8589934592",
			"--listen-client-urls=" + etcdClientURL, "--advertise-client-urls=" + etcdClientURL,
			"--listen-peer-urls=" + etcdPeerURL, "--initial-advertise-peer-urls=" + etcdPeerURL,
			"--initial-cluster=default=" + etcdPeerURL,
		}
	case APIServer:
		return []string{
			"--etcd-servers=" + etcdClientURL,
			"--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--secure-port=" + strconv.Itoa(port),
			"--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.96.0.0/16",
			"--tls-cert-file=" + certFile, "--tls-private-key-file=" + keyFile,
			"--anonymous-auth=false", "--token-auth-file=" + tokenFile, "--authorization-mode=RBAC",
			"--service-account-issuer=https://kubernetes.default.svc",
			"--service-account-key-file=" + signingKeyFile, "--service-account-signing-key-file=" + signingKeyFile,
			// No container reaches it, so none needs a token; and permissions are tried as on the strictest clusters.
			"--disable-admission-plugins=ServiceAccount", "--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
			"--allow-privileged", "--profiling=false",
			"--enable-priority-and-fairness=false", "--max-requests-inflight=0", "--max-mutating-requests-inflight=0",
		}
	case ControllerManager:
		// Taints follow a Node's conditions promptly, however many Nodes change at once.
		return append(client, "--node-monitor-period=1s", "--node-eviction-rate=100", "--controllers="+strings.Join(controllers(), ","))
	default:
		return client
	}
}

func (o *Options) flagsOf(c Component) (flags []string) {
	if c != Etcd && o.FeatureGates != "" {
		flags = append(flags, "--feature-gates="+o.FeatureGates)
	}
	if c == APIServer {
		flags = append(flags, o.APIServerFlags...)
	}
	if c == APIServer && o.RealNodes != nil {
		flags = append(flags, "--egress-selector-config-file="+egressFile, "--kubelet-preferred-address-types=InternalIP")
	}
	return flags
}

// controllers are those that make, guard and remove pods, and look after their nodes, volumes and devices.
func controllers() []string {
	return []string{
		"clusterrole-aggregation-controller",
		"cronjob-controller",
		"daemonset-controller",
		"deployment-controller",
		"disruption-controller",
		"ephemeral-volume-controller",
		"garbage-collector-controller",
		"horizontal-pod-autoscaler-controller",
		"job-controller",
		"namespace-controller",
		"node-lifecycle-controller",
		"persistentvolume-binder-controller",
		"persistentvolume-protection-controller",
		"persistentvolumeclaim-protection-controller",
		"pod-garbage-collector-controller",
		"replicaset-controller",
		"replicationcontroller-controller",
		"resourceclaim-controller",
		"statefulset-controller",
		"taint-eviction-controller",
	}
}
