package demo

import (
	"context"
	_ "embed" // for the pool
	"fmt"
	"runtime"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	"github.com/joiner-autoscaler/joiner/internal/sandbox"
	"github.com/joiner-autoscaler/joiner/internal/sandbox/machine"
)

// poolName names the NodePool, its policy and its NodeClass.
const poolName = "default"

//go:embed pool.yaml
var nodePool string

func poolManifests(policy, class string, realNodes bool) string {
	architecture, limits := "amd64", "{}"
	if realNodes {
		// Each takes the computer's memory.
		architecture, limits = runtime.GOARCH, "{nodes: 30}"
	}
	const object = "{apiVersion: joiner.dev/v1alpha1, kind: %s, metadata: {name: " + poolName + "}, spec: %s}\n---\n"
	return "---\n" + fmt.Sprintf(object, "SimNodeClass", class) + fmt.Sprintf(object, "NodePoolPolicy", policy) +
		fmt.Sprintf(nodePool, architecture, limits)
}

// shop is the demo's workload: the replicas of its Deployments, and their version.
type shop struct {
	web, api, cache, reports int
	version                  string
}

// These labels mark the shop's pods.
const (
	shopLabel, shopName = "app.kubernetes.io/part-of", "joiner-demo"
	versionLabel        = "app.kubernetes.io/version"
)

func (s shop) pods() int { return s.web + s.api + s.cache + s.reports }

func (s shop) manifests() string {
	return s.deployment("web", s.web, "250m", "256Mi") + s.deployment("api", s.api, "500m", "1Gi") +
		s.deployment("cache", s.cache, "100m", "1Gi") + s.deployment("reports", s.reports, "2900m", "1Gi")
}

// deployment asks for small nodes, so that a few pods make a cluster with several nodes in each zone.
func (s shop) deployment(name string, replicas int, cpu, memory string) string {
	return fmt.Sprintf(`---
apiVersion: apps/v1
kind: Deployment
metadata: {name: %[1]s}
spec:
  replicas: %[2]d
  selector: {matchLabels: {app: %[1]s}}
  template:
    metadata:
      labels: {app: %[1]s, `+shopLabel+`: `+shopName+`, `+versionLabel+`: %[3]s}
    spec:
      nodeSelector: {karpenter.k8s.aws/instance-cpu: "4"}
      containers:
        - name: %[1]s
          image: `+machine.BusyboxImage+`
          command: [sh, -c, "trap exit TERM; echo %[1]s %[3]s on $HOSTNAME | tee /tmp/index.html; httpd -f -p 8080 -h /tmp & wait"]
          readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 2}
          resources: {requests: {cpu: %[4]q, memory: %[5]s}}
`, name, replicas, s.version, cpu, memory)
}

// spotNotice is how long before a spot interruption EC2 gives notice of it.
const spotNotice = 2 * time.Minute

func interruptBusiest(ctx context.Context, box *sandbox.Sandbox, now state) error {
	if now.busiestSpot == "" {
		return nil
	}
	before := &joinerv1.SimInstance{ObjectMeta: metav1.ObjectMeta{Name: now.busiestSpot}}
	instance := before.DeepCopy()
	instance.Spec.Notice = &joinerv1.SimNotice{Kind: joinerv1.SpotInterruption, Deadline: metav1.NewTime(now.at.Add(spotNotice))}
	if err := box.Client.Patch(ctx, instance, client.MergeFrom(before)); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("interrupting %s: %w", instance.Name, err)
	}
	return nil
}
