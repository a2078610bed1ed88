package main

import (
	"bufio"
	"bytes"
	"fmt"
	"path/filepath"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/joiner-autoscaler/joiner/internal/provider/aws/catalog"
	"github.com/joiner-autoscaler/joiner/internal/snapshot"
	"github.com/joiner-autoscaler/joiner/test/scenario"
)

// shape is an input that has many of one thing, and the command to run on it.
type shape struct {
	name    string
	smaller int
	command []string
	// write may leave errors to the writer, which keeps the first.
	write func(w *bufio.Writer, size int, seed uint64) error
}

func (s shape) sizes() [2]int { return [2]int{s.smaller, s.smaller * growthFactor} }

func (s shape) file(dir string, size int) string {
	return filepath.Join(dir, fmt.Sprintf("%s-%d.yaml", s.name, size))
}

func shapes() []shape {
	plan := []string{"plan"}
	return []shape{
		{"limits", 3, []string{"explain", "deployment/app-0-4"}, repeated(nodeClass("default", 110), poolAtLimit)},
		{"overlays", 30, plan, repeated(nodeClass("default", 110), poolWithOverlay)},
		{"nodeclasses", 30, plan, repeated("", poolWithClass)},
		{"namespaces", 600, plan, repeated(nodeClass("default", 110)+nodePool(0, "default", ""), namespaceWithAntiAffinity)},
		{"claims", 100, plan, repeated(nodeClass("default", 110)+gpuPool, distinctClaim)},
		{"budgets", 600, plan, writeBudgets},
		{"dump", 500, []string{"convert"}, writeDump},
		{"consolidation", 100, plan, writeLooseCluster},
	}
}

// repeated writes the shared documents once, and those of an item for each number below the size.
func repeated(shared string, item func(i int) string) func(*bufio.Writer, int, uint64) error {
	return func(w *bufio.Writer, size int, _ uint64) error {
		fmt.Fprint(w, shared)
		for i := range size {
			fmt.Fprint(w, item(i))
		}
		return nil
	}
}

func nodeClass(name string, maxPods int) string {
	return fmt.Sprintf(`---
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata: {name: %s}
spec:
  role: node
  amiSelectorTerms: [{alias: al2023@latest}]
  subnetSelectorTerms: [{tags: {cluster: bench}}]
  securityGroupSelectorTerms: [{tags: {cluster: bench}}]
  kubelet: {maxPods: %d}
`, name, maxPods)
}

// nodePool is for one team, whose pods deployment gives.
func nodePool(team int, class, limits string) string {
	return fmt.Sprintf(`---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: team-%[1]d}
spec:
  limits: {%[3]s}
  template:
    metadata: {labels: {team: team-%[1]d}}
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: %[2]s}
      taints: [{key: team, value: team-%[1]d, effect: NoSchedule}]
      requirements:
      - {key: kubernetes.io/arch, operator: In, values: [amd64]}
      - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
      - {key: karpenter.k8s.aws/instance-category, operator: In, values: [c, m, r]}
      - {key: topology.kubernetes.io/zone, operator: In, values: [us-east-1a, us-east-1b, us-east-1c]}
`, team, class, limits)
}

// deployment ends in the pod's spec, so that more fields can follow. Its requests vary with its number.
func deployment(namespace string, team, number, replicas int) string {
	return fmt.Sprintf(`---
apiVersion: apps/v1
kind: Deployment
metadata: {name: app-%[2]d-%[3]d, namespace: %[1]s}
spec:
  replicas: %[4]d
  selector: {matchLabels: {app: app-%[2]d-%[3]d}}
  template:
    metadata: {labels: {app: app-%[2]d-%[3]d}}
    spec:
      containers: [{name: app, image: app, resources: {requests: {cpu: %[5]dm, memory: %[6]dMi}}}]
      nodeSelector: {team: team-%[2]d}
      tolerations: [{key: team, value: team-%[2]d}]
`, namespace, team, number, replicas, 250*(1+number%5), 256<<(number%4))
}

func teamDeployments(team int) (text string) {
	for number := range 5 {
		text += deployment("default", team, number, 6)
	}
	return text
}

func poolAtLimit(i int) string { return nodePool(i, "default", "cpu: 8") + teamDeployments(i) }

func poolWithClass(i int) string {
	name := fmt.Sprint("team-", i)
	return nodeClass(name, 30+i) + nodePool(i, name, "") + teamDeployments(i)
}

func poolWithOverlay(i int) string {
	return nodePool(i, "default", "") + teamDeployments(i) + fmt.Sprintf(`---
apiVersion: karpenter.sh/v1alpha1
kind: NodeOverlay
metadata: {name: team-%[1]d}
spec:
  requirements: [{key: karpenter.sh/nodepool, operator: In, values: [team-%[1]d]}]
  priceAdjustment: "-%.1[2]f%%"
`, i, 1+float64(i)/10)
}

func namespaceWithAntiAffinity(i int) string {
	name := fmt.Sprint("tenant-", i)
	return deployment(name, 0, i, 2) + fmt.Sprintf(`      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
          - topologyKey: kubernetes.io/hostname
            labelSelector: {matchLabels: {app: app-0-%d}}
            namespaceSelector: {matchLabels: {tier: tenant}}
---
apiVersion: v1
kind: Namespace
metadata: {name: %s, labels: {tier: tenant}}
`, i, name)
}

const gpuPool = `---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: gpu}
spec:
  template:
    metadata: {labels: {team: team-0}}
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements: [{key: karpenter.k8s.aws/instance-category, operator: In, values: [g, p]}]
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: gpu.nvidia.com}
spec:
  selectors: [{cel: {expression: "device.driver == 'gpu.nvidia.com'"}}]
`

// distinctClaim asks for a GPU with an amount of memory that no other claim asks for.
func distinctClaim(i int) string {
	return deployment("default", 0, i, 1) + fmt.Sprintf(`      resourceClaims: [{name: gpu, resourceClaimTemplateName: gpu-%[1]d}]
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: gpu-%[1]d}
spec:
  spec:
    devices:
      requests:
      - name: gpu
        exactly:
          deviceClassName: gpu.nvidia.com
          selectors: [{cel: {expression: "device.capacity['gpu.nvidia.com'].memory.compareTo(quantity('%[2]dMi')) >= 0"}}]
`, i, 1000+i*7919%30_000)
}

func runningCluster(cluster scenario.Cluster) (*snapshot.Objects, error) {
	types, err := catalog.BuiltIn(nil, catalog.DefaultRegion)
	if err != nil {
		return nil, err
	}
	return cluster.Generate(types)
}

func writeLooseCluster(w *bufio.Writer, nodes int, seed uint64) error {
	objects, err := runningCluster(scenario.Cluster{Nodes: nodes, Pods: nodes * podsPerNode, Slack: 1, Seed: seed})
	if err != nil {
		return err
	}
	return scenario.WriteYAML(w, objects)
}

// writeBudgets gives each of so many workloads three pods and a PodDisruptionBudget with no status.
func writeBudgets(w *bufio.Writer, budgets int, seed uint64) error {
	objects, err := scenario.Generate(scenario.Distinct, budgets, seed)
	if err != nil {
		return err
	}
	for _, d := range objects.Deployments {
		d.Spec.Replicas = new(int32(3))
		budget := &policyv1.PodDisruptionBudget{
			Spec: policyv1.PodDisruptionBudgetSpec{Selector: d.Spec.Selector, MaxUnavailable: new(intstr.FromInt32(1))},
		}
		budget.Namespace, budget.Name = d.Namespace, d.Name
		objects.Budgets = append(objects.Budgets, budget)
	}
	var text bytes.Buffer
	if err := scenario.WriteYAML(&text, scenario.WithPods(objects)); err != nil {
		return err
	}
	const emptyStatus = "status:\n  currentHealthy: 0\n  desiredHealthy: 0\n  disruptionsAllowed: 0\n  expectedPods: 0\n"
	_, err = w.Write(bytes.ReplaceAll(text.Bytes(), []byte(emptyStatus), nil))
	return err
}

// writeDump writes so many pods of a production cluster as one List, as `kubectl get -o yaml` does.
func writeDump(w *bufio.Writer, pods int, seed uint64) error {
	objects, err := scenario.Generate(scenario.Fleet, pods, seed)
	if err != nil {
		return err
	}
	fmt.Fprint(w, "apiVersion: v1\nitems:\n")
	for _, pod := range scenario.WithPods(objects).Pods {
		scenario.AddDetail(&pod.ObjectMeta, &pod.Spec)
		pod.Status = scenario.RunningStatus(pod, scenario.Now())
		var text bytes.Buffer
		if err := scenario.WriteYAML(&text, &snapshot.Objects{Pods: []*corev1.Pod{pod}}); err != nil {
			return err
		}
		indent := "- "
		for line := range bytes.Lines(bytes.TrimPrefix(text.Bytes(), []byte("---\n"))) {
			fmt.Fprintf(w, "%s%s", indent, line)
			indent = "  "
		}
	}
	fmt.Fprint(w, "kind: List\nmetadata:\n  resourceVersion: \"\"\n")
	return nil
}
