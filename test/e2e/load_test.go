package e2e

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bufferv1 "github.com/joiner-autoscaler/joiner/api/autoscaling/v1beta1"
	"github.com/joiner-autoscaler/joiner/api/crds"
	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/sandbox"
	"github.com/joiner-autoscaler/joiner/test/scenario"
)

// atEachSize runs a measurement for each percentage of the full size that JOINER_LOAD lists.
func atEachSize(t *testing.T, measure func(t *testing.T, percent int)) {
	sizes := strings.Fields(os.Getenv("JOINER_LOAD"))
	if len(sizes) == 0 {
		t.Skip(`set JOINER_LOAD="10 100", or run make load`)
	}
	for _, size := range sizes {
		percent, err := strconv.Atoi(size)
		if err != nil || percent < 1 {
			t.Fatalf("JOINER_LOAD has %q, which is no percentage", size)
		}
		t.Run(size, func(t *testing.T) { measure(t, percent) })
	}
}

// newAPIWorld has only etcd and the API server, which leaves the CPU to the controller.
func newAPIWorld(t *testing.T) *world {
	return newEmptyWorld(t, sandbox.Options{CRDs: crds.All(), Without: []sandbox.Component{sandbox.Scheduler, sandbox.ControllerManager}})
}

func (w *world) figure(name, format string, args ...any) {
	fmt.Fprintf(w.t.Output(), "%-44s %s\n", name, fmt.Sprintf(format, args...))
}

func (w *world) reportLoad() {
	system, err := procfs.NewDefaultFS()
	w.must(err)
	load, err := system.LoadAvg()
	w.must(err)
	w.figure("load average, 1 and 5 minutes", "%.1f, %.1f", load.Load1, load.Load5)
}

// TestLoadBurst measures a batch of 10,000 pending pods in an empty cluster, until each is nominated to a NodeClaim.
func TestLoadBurst(t *testing.T) {
	atEachSize(t, func(t *testing.T, percent int) {
		w := newAPIWorld(t)
		objects := w.fleet(100 * percent)
		w.create(objects.NodePools[0])
		samples := w.createWorkloads(objects, func(*corev1.Pod) corev1.PodStatus {
			return corev1.PodStatus{Phase: corev1.PodPending, Conditions: []corev1.PodCondition{{
				Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable,
				Message: "no nodes available to schedule pods",
			}}}
		})
		var pods []*corev1.Pod
		for i, d := range objects.Deployments {
			for range *d.Spec.Replicas {
				pods = append(pods, replicate(samples[i], ""))
			}
		}

		m := w.startMetered("--batch-idle-duration=5s", "--batch-max-duration=1h")
		before := m.awaitSilence(5 * time.Second)
		var batch struct {
			Claims  int     `json:"claims"`
			Seconds float64 `json:"seconds"`
		}
		cpu, _ := m.cpuDuring(func() {
			w.storePods(pods, 1)
			m.awaitLines(`"finished batch"`, 1)
		})
		w.must(json.Unmarshal([]byte(m.logged(`"finished batch"`)[0]), &batch))
		w.figure("pods, and NodeClaims", "%d, %d", len(pods), batch.Claims)
		w.figure("from the batch closing to the last NodeClaim", "%.2f s", batch.Seconds)
		w.figure("CPU until then", "%.1f s", cpu)

		var writes tally
		cpu, _ = m.cpuDuring(func() {
			for writes["PATCH pods"] < len(pods) {
				last := writes["PATCH pods"]
				w.until("more pods are steered", func() bool {
					time.Sleep(5 * time.Second)
					writes = m.writes().since(before)
					return writes["PATCH pods"] > last
				})
			}
		})
		_, peak := m.memory()
		w.figure("CPU to launch, and to steer the pods", "%.1f s", cpu)
		w.figure("writes", "%d %v", writes.total(), writes)
		w.figure("peak memory", "%.0f MB", peak)
		w.reportLoad()
		if claims := len(w.claims()); claims != batch.Claims {
			t.Errorf("the first batch had %d of %d claims", batch.Claims, claims)
		}
	})
}

// TestLoadCluster measures a settled cluster of 1,000 nodes and 30,000 pods. Five times that size needs about 12 GB.
func TestLoadCluster(t *testing.T) {
	atEachSize(t, func(t *testing.T, percent int) {
		w := newAPIWorld(t)
		pods := w.buildCluster(10 * percent)
		m := w.startMetered("--adoption-grace=0s")
		defer m.stop()
		w.measureCluster(m, pods)
		w.measureCommands(pods[0])
	})
}

// buildCluster makes one in which consolidation is on and can save nothing, and returns its Deployments' pods.
func (w *world) buildCluster(count int) []*corev1.Pod {
	// A part of it is made through the API server, and the rest are copies of that.
	const mostLaunched = 100
	launched := min(count, mostLaunched)
	copies := count/launched - 1
	if count%launched != 0 {
		w.t.Fatal("above 10, JOINER_LOAD takes only multiples of 10")
	}
	objects := w.fleet(launched * podsPerNode)
	pool := objects.NodePools[0]
	pool.Spec.Template.Spec.Requirements = append(pool.Spec.Template.Spec.Requirements, in("karpenter.k8s.aws/instance-cpu", "16"))
	pool.Spec.Disruption.ConsolidateAfter = "Never"
	w.create(pool)

	m := w.startMetered()
	var nodes []string
	cpu, _ := m.cpuDuring(func() { nodes = w.launchNodes(m, pool, launched) })
	writes := m.awaitSilence(5 * time.Second)
	m.stop()
	w.figure("nodes, and pods beside the DaemonSets'", "%d, %d", count, count*podsPerNode)
	w.figure("CPU to launch nodes", "%.1f s for %d", cpu, launched)
	w.figure("writes to launch them", "%d %v", writes.total(), writes)

	pods := w.fillNodes(objects, append(nodes, w.copyNodes(copies)...), copies)
	// Each of these gives more loops work to do. With a buffer, provisioning plans although no pod is pending.
	spare := &corev1.PodTemplate{ObjectMeta: workloadMeta("spare"), Template: podTemplate("spare", "1m", "1Mi")}
	team := teamPool("team", pool.Name, nil)
	team.Namespace = metav1.NamespaceDefault
	w.create(savingsPlan("compute", fmt.Sprint(count/5)), spare, team,
		&joinerv1.NodePoolPolicy{
			ObjectMeta: metav1.ObjectMeta{Name: pool.Name},
			Spec:       joinerv1.NodePoolPolicySpec{Teams: joinerv1.Teams{NamespaceSelector: &metav1.LabelSelector{}}},
		},
		&bufferv1.CapacityBuffer{ObjectMeta: workloadMeta("spare"), Spec: bufferv1.CapacityBufferSpec{
			PodTemplateRef: &bufferv1.LocalObjectRef{Name: spare.Name}, Replicas: new(int32(1)),
		}})
	w.update(pool, func() { pool.Spec.Disruption.ConsolidateAfter = "0s" })
	w.figure("size of a pod, in protobuf", "%d bytes", pods[0].Size())
	return pods
}

func (w *world) measureCluster(m *meter, pods []*corev1.Pod) {
	// The idle window spans several rounds of the periodic loops, whose cost is uneven.
	const scrapePeriod, idleScrapes, churnWindow = 30 * time.Second, 4, 30 * time.Second
	w.figure("CPU to start", "%.1f s", m.cpu())
	nodes := w.nodes()
	// Each plan tells a hundred nodes why they stay, so in the largest clusters that never ends for long.
	m.ignoresEvents = len(nodes) > 1000
	settled := m.awaitSilence(40 * time.Second)
	w.figure("writes after the start", "%d %v", settled.total(), settled)

	var idle tally
	var scrapes []float64
	var heartbeats sync.WaitGroup
	cpu, wall := m.cpuDuring(func() {
		heartbeats.Go(func() { w.reportStatus(nodes, idleScrapes*scrapePeriod) })
		ticks := time.NewTicker(scrapePeriod)
		defer ticks.Stop()
		for range idleScrapes {
			scrape, _ := m.cpuDuring(func() { idle = m.writes() })
			scrapes = append(scrapes, scrape)
			<-ticks.C
		}
	})
	heartbeats.Wait()
	steady, _ := m.memory()
	w.figure("idle: CPU, with scrapes and Nodes' reports", "%.0f millicores", 1000*cpu/wall)
	w.figure("idle: writes", "%d %v", idle.since(settled).total(), idle.since(settled))
	w.figure("idle: memory", "%.0f MB", steady)
	// Other loops run during some of them.
	w.figure("CPU during a scrape of the metrics", "%.2f to %.2f s", slices.Min(scrapes), slices.Max(scrapes))

	replaced := 0
	cpu, wall = m.cpuDuring(func() { replaced = w.replacePods(pods, churnWindow) })
	writes := m.writes().since(idle)
	_, peak := m.memory()
	w.figure("trickle: CPU", "%.0f millicores, for %d pods replaced in %.0f s", 1000*cpu/wall, replaced, wall)
	w.figure("trickle: writes", "%d %v", writes.total(), writes)
	w.figure("peak memory", "%.0f MB", peak)
	w.reportLoad()
	if written := idle.since(settled); len(written) > 0 {
		w.t.Errorf("nothing changed, and yet the controller wrote %v", written)
	}
	if moves := m.logged("began move"); len(moves) > 0 {
		w.t.Fatalf("the cluster was not settled: %s", moves[0])
	}
}

// replacePods replaces three pods a second, each by one of another Deployment on the same node, and returns how many it did.
func (w *world) replacePods(pods []*corev1.Pod, period time.Duration) (replaced int) {
	ticks := time.NewTicker(time.Second / 3)
	defer ticks.Stop()
	for end := time.Now().Add(period); (<-ticks.C).Before(end); replaced++ {
		at := rand.IntN(len(pods))
		next := replicate(pods[rand.IntN(len(pods))], pods[at].Spec.NodeName).DeepCopy()
		w.create(next)
		next.Status = scenario.RunningStatus(next, time.Now())
		w.must(w.Client.Status().Update(w.ctx, next))
		w.must(w.Client.Delete(w.ctx, pods[at].DeepCopy(), client.GracePeriodSeconds(0)))
		pods[at] = next
	}
	return replaced
}

// reportStatus writes the Nodes' status for a while, at the pace of kubelets: each once in five minutes.
func (w *world) reportStatus(nodes []corev1.Node, period time.Duration) {
	ticks := time.NewTicker(5 * time.Minute / time.Duration(len(nodes)))
	defer ticks.Stop()
	for i, end := 0, time.Now().Add(period); (<-ticks.C).Before(end); i++ {
		patch := fmt.Appendf(nil, `{"status":{"conditions":[{"type":"Ready","lastHeartbeatTime":%q}]}}`, time.Now().Format(time.RFC3339))
		if err := w.Client.Status().Patch(w.ctx, &nodes[i%len(nodes)], client.RawPatch(types.StrategicMergePatchType, patch)); err != nil {
			w.t.Error(err)
			return
		}
	}
}

// measureCommands runs the commands that read a cluster.
func (w *world) measureCommands(pod *corev1.Pod) {
	pool := w.claims(client.Limit(1))[0].Labels[karpv1.LabelNodePool]
	for _, args := range [][]string{
		{"status"}, {"history"}, {"rollout", "status", pool}, {"plan"}, {"explain", "node/" + pod.Spec.NodeName}, {"pause"}, {"resume"},
	} {
		cmd := exec.CommandContext(w.ctx, joinerBinary(), append(args, "--kubeconfig="+w.Kubeconfig)...)
		cmd.Env = []string{"HOME=" + w.Path(""), "AWS_EC2_METADATA_DISABLED=true"}
		output, err := cmd.CombinedOutput()
		// The exit status 2 says that something needs attention, which is an answer too.
		if err != nil && cmd.ProcessState.ExitCode() != 2 {
			w.t.Errorf("joiner %v: %v\n%s", args, err, output)
			continue
		}
		w.figure("CPU for joiner "+args[0], "%.2f s", (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds())
	}
}
