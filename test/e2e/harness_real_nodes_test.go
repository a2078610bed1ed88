package e2e

import (
	"context"
	"os"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/kubernetes"

	"github.com/joiner-autoscaler/joiner/api/crds"
	"github.com/joiner-autoscaler/joiner/internal/provider/sim/kubelet"
	"github.com/joiner-autoscaler/joiner/internal/sandbox"
	"github.com/joiner-autoscaler/joiner/internal/sandbox/machine"
)

// needRealNodes skips the test where they cannot run, or in CI fails it.
func needRealNodes(t *testing.T) {
	t.Helper()
	if testing.Short() {
		t.Skip("needs a control plane, which -short leaves out")
	}
	switch err := machine.Supported(); {
	case err == nil:
	case os.Getenv("CI") == "true":
		t.Fatal(err)
	default:
		t.Skip(err)
	}
}

// newRealWorld is newWorld with a real kubelet and containerd for each instance.
func newRealWorld(t *testing.T) *world {
	t.Helper()
	needRealNodes(t)
	w := newEmptyWorld(t, sandbox.Options{CRDs: crds.All(), RealNodes: &sandbox.RealNodes{}})
	w.create(simClass("default"))
	w.history = watchHistory(w)
	w.background("the cloud", func(ctx context.Context) error { return kubelet.RunReal(ctx, w.Config, w.Machines) })
	return w
}

// runScript makes the pod's container run a shell script, which SIGTERM ends. What it starts in the background keeps it running.
func runScript(spec *corev1.PodSpec, script string) *corev1.Container {
	container := &spec.Containers[0]
	container.Image = machine.BusyboxImage
	container.Command = []string{"sh", "-ec", "trap 'echo terminated; exit 0' TERM\n" + script + "\nwait"}
	return container
}

// webServer is a Deployment whose pods run a script, and then serve the file that their readiness probe asks for.
func webServer(name string, replicas int32, cpu, before string) *appsv1.Deployment {
	web := deployment(name, replicas, cpu, "64Mi")
	container := runScript(&web.Spec.Template.Spec, before+"\necho ok >/tmp/ready\nhttpd -f -p 8080 -h /tmp &")
	container.ReadinessProbe = &corev1.Probe{
		ProbeHandler:  corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: "/ready", Port: intstr.FromInt32(8080)}},
		PeriodSeconds: 1, TimeoutSeconds: 30,
	}
	return web
}

// logs returns what the pod's container has written, as kubectl logs would.
func (w *world) logs(pod *corev1.Pod) string {
	w.t.Helper()
	text, err := kubernetes.NewForConfigOrDie(w.Config).CoreV1().Pods(pod.Namespace).GetLogs(pod.Name, &corev1.PodLogOptions{}).DoRaw(w.ctx)
	w.must(err)
	return string(text)
}
