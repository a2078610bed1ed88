package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/yaml"

	"github.com/joiner-autoscaler/joiner/api/crds"
	"github.com/joiner-autoscaler/joiner/internal/cli/report"
	"github.com/joiner-autoscaler/joiner/internal/manifest"
	"github.com/joiner-autoscaler/joiner/internal/sandbox"
	"github.com/joiner-autoscaler/joiner/internal/sandbox/sandboxtest"
)

const casesCatalog = "testdata/cases/catalog.json"

// outcome is what a case's second line expects. A launch is TYPE, or TYPE@ZONE where the zone matters.
type outcome struct {
	Launch, Remove []string
	Unplaced       int
	// Reason is a part of the reason that the unplaced pods are given.
	Reason string
}

// TestCases plans small inputs that autoscalers are known to get wrong.
func TestCases(t *testing.T) {
	forEachFile(t, "testdata/cases/*.yaml", func(t *testing.T, path string) {
		expectation := strings.TrimPrefix(strings.Split(readFile(t, path), "\n")[1], "# expect:")
		var want, got outcome
		if err := json.Unmarshal([]byte(expectation), &want); err != nil {
			t.Fatal(err)
		}
		plan := planOf(t, "-f", path, "--catalog", casesCatalog)
		for _, node := range plan.Nodes {
			if strings.Contains(expectation, "@") {
				node.InstanceType += "@" + node.Zone
			}
			got.Launch = append(got.Launch, node.InstanceType)
		}
		for _, node := range plan.Remove {
			got.Remove = append(got.Remove, node.Name)
		}
		for _, pods := range plan.Unschedulable {
			got.Unplaced += pods.Count
			got.Reason += strings.ToLower(pods.Reason)
		}
		if strings.Contains(got.Reason, want.Reason) {
			got.Reason = want.Reason
		}
		if diff := cmp.Diff(want, got, cmpopts.EquateEmpty(), cmpopts.SortSlices(strings.Compare)); diff != "" {
			t.Errorf("(-want +got):\n%s", diff)
		}
	})
}

// TestExamples runs the commands at the head of each example.
func TestExamples(t *testing.T) {
	t.Chdir("../..")
	// A plan says so in its summary, and a replay in a row of its table.
	launches := regexp.MustCompile(`(?m)^(Plan: +launch|Launches +[1-9])`)
	forEachFile(t, "examples/*.yaml", func(t *testing.T, path string) {
		planned := false
		for line := range strings.Lines(readFile(t, path)) {
			command, found := strings.CutPrefix(line, "#   joiner ")
			if !found {
				continue
			}
			out, err := execute(t, strings.Fields(command)...)
			if err != nil {
				t.Errorf("%s: %v", command, err)
			}
			planned = planned || launches.MatchString(out)
		}
		if !planned {
			t.Error("none of its commands launches a node")
		}
	})
}

func TestPlanOfALiveCluster(t *testing.T) {
	const example = "../../examples/shop.yaml"
	// Only Karpenter's kinds, as on a cluster that Joiner has yet to take over.
	installed := slices.DeleteFunc(crds.All(), func(d *apiextensionsv1.CustomResourceDefinition) bool {
		return !strings.HasPrefix(d.Spec.Group, "karpenter.")
	})
	box := sandboxtest.StartAPI(t, sandbox.Options{CRDs: installed})
	if err := box.Apply(t.Context(), readFile(t, example)); err != nil {
		t.Fatal(err)
	}
	want := planOf(t, "-f", example)
	same := func(t *testing.T, got *report.Report) {
		t.Helper()
		if diff := cmp.Diff(want, got, cmpopts.IgnoreFields(report.Report{}, "SolveSeconds", "Prices")); diff != "" || len(got.Nodes) == 0 {
			t.Errorf("(-files +cluster):\n%s", diff)
		}
	}
	reader := readerOf(t, box)

	t.Run("a kind that cannot be listed is an error", func(t *testing.T) {
		if out, err := execute(t, "plan", "--kubeconfig", reader); err == nil ||
			!strings.Contains(err.Error(), "nodepools.karpenter.sh is forbidden") || out != "" {
			t.Errorf("got %v and %q", err, out)
		}
	})
	t.Run("the documented role is enough", func(t *testing.T) {
		grant(t, box, reader, documentedRole(t))
		same(t, planOf(t, "--kubeconfig", reader))
	})
	t.Run("a dump gives the same plan", func(t *testing.T) {
		var args []string
		for _, kind := range []schema.GroupVersionKind{
			{Group: "karpenter.sh", Version: "v1", Kind: "NodePoolList"}, {
				Group: "karpenter.k8s.aws", Version: "v1", Kind: "EC2NodeClassList",
			},
			{Group: "apps", Version: "v1", Kind: "DeploymentList"}, {Group: "apps", Version: "v1", Kind: "StatefulSetList"},
			{Group: "apps", Version: "v1", Kind: "DaemonSetList"}, {Version: "v1", Kind: "ServiceList"},
		} {
			list := &unstructured.UnstructuredList{}
			list.SetGroupVersionKind(kind)
			listErr := box.Client.List(t.Context(), list)
			text, marshalErr := yaml.Marshal(list)
			path := filepath.Join(t.TempDir(), "dump.yaml")
			if err := errors.Join(listErr, marshalErr, os.WriteFile(path, text, 0o600)); err != nil {
				t.Fatal(err)
			}
			args = append(args, "-f", path)
		}
		same(t, planOf(t, args...))
	})
	t.Run("an autoscaler's minimum counts", func(t *testing.T) {
		if err := box.Apply(t.Context(), `apiVersion: apps/v1
kind: Deployment
metadata: {name: scaled}
spec:
  selector: {matchLabels: {app: scaled}}
  template: {metadata: {labels: {app: scaled}}, spec: {containers: [{name: a, image: a}]}}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: scaled}
spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: scaled}, minReplicas: 7, maxReplicas: 9}`); err != nil {
			t.Fatal(err)
		}
		got := 0
		for _, node := range planOf(t, "--kubeconfig", reader).Nodes {
			for _, pods := range node.Pods {
				if pods.Name == "scaled" {
					got += pods.Count
				}
			}
		}
		if got != 7 {
			t.Errorf("planned %d of 7 replicas", got)
		}
	})
	t.Run("every page is read", func(t *testing.T) {
		var pods strings.Builder
		for i := range 501 {
			fmt.Fprintf(&pods, "---\napiVersion: v1\nkind: Pod\nmetadata: {name: p%d}\nspec: {nodeSelector: {disk: none}, "+
				"containers: [{name: a, image: a}]}\n", i)
		}
		if err := box.Apply(t.Context(), pods.String()); err != nil {
			t.Fatal(err)
		}
		if got := len(planOf(t, "--kubeconfig", box.Kubeconfig).Unschedulable); got != 501 {
			t.Errorf("saw %d of 501 pods", got)
		}
	})
}

func TestPlanReadsAClustersDevices(t *testing.T) {
	const example = "../../examples/dra.yaml"
	box := sandboxtest.StartAPI(t, sandbox.Options{CRDs: crds.All()})
	reader := readerOf(t, box)
	grant(t, box, reader, strings.Replace(documentedRole(t), " resource.k8s.io,", "", 1))
	if err := box.Apply(t.Context(), readFile(t, example)); err != nil {
		t.Fatal(err)
	}
	want, got := planOf(t, "-f", example), planOf(t, "--kubeconfig", box.Kubeconfig)
	if diff := cmp.Diff(want.Nodes, got.Nodes); diff != "" || len(got.Nodes) == 0 {
		t.Errorf("(-files +cluster):\n%s", diff)
	}

	if got = planOf(t, "--kubeconfig", reader); len(got.Nodes) > 0 || len(got.Unschedulable) == 0 {
		t.Errorf("without the permission, it launches %v", got.Nodes)
	}
	config, err := clientcmd.BuildConfigFromFlags("", reader)
	if err != nil {
		t.Fatal(err)
	}
	set, err := manifest.ReadCluster(t.Context(), config, false, func(string, int) {})
	if err != nil {
		t.Fatal(err)
	}
	if len(set.Warnings) != 1 || !strings.Contains(set.Warnings[0], "no permission to list deviceclasses.resource.k8s.io") {
		t.Errorf("without the permission, the warnings are %q", set.Warnings)
	}
}

func TestPlanReadsAClustersCommitments(t *testing.T) {
	const shop, commitments = "../../examples/shop.yaml", "../../examples/commitments.yaml"
	box := sandboxtest.StartAPI(t, sandbox.Options{CRDs: crds.All()})
	if err := box.Apply(t.Context(), readFile(t, shop)+"---\n"+readFile(t, commitments)); err != nil {
		t.Fatal(err)
	}
	want, got := planOf(t, "-f", shop, "-f", commitments), planOf(t, "--kubeconfig", box.Kubeconfig)
	if diff := cmp.Diff(want.Bill, got.Bill); diff != "" || got.Bill == nil {
		t.Errorf("(-files +cluster):\n%s", diff)
	}

	reader := readerOf(t, box)
	grant(t, box, reader, strings.Replace(documentedRole(t), " joiner.dev,", "", 1)+
		"  - {apiGroups: [joiner.dev], resources: [nodepoolpolicies, teampools, simnodeclasses], verbs: [list]}")
	got = planOf(t, "--kubeconfig", reader)
	if list := planOf(t, "-f", shop).HourlyCost; got.Bill != nil || got.HourlyCost != list ||
		!strings.Contains(strings.Join(got.Notes, "\n"), "no permission to list Commitments") {
		t.Errorf("without the permission, the cost is %v with the notes %q, want %v and a note", got.HourlyCost, got.Notes, list)
	}
}

// readerOf returns the kubeconfig of a new account that may do nothing yet.
func readerOf(t *testing.T, box *sandbox.Sandbox) string {
	t.Helper()
	if err := box.Apply(t.Context(), "apiVersion: v1\nkind: ServiceAccount\nmetadata: {name: reader}"); err != nil {
		t.Fatal(err)
	}
	kubeconfig, err := box.KubeconfigFor(t.Context(), "default", "reader")
	if err != nil {
		t.Fatal(err)
	}
	return kubeconfig
}

func documentedRole(t *testing.T) string {
	t.Helper()
	_, rest, _ := strings.Cut(readFile(t, "../../docs/reference/plan.md"), "role is enough:\n\n```yaml\n")
	role, _, _ := strings.Cut(rest, "```")
	return role
}

// grant gives the reader the role joiner-plan, and waits until it can plan.
func grant(t *testing.T, box *sandbox.Sandbox, reader, role string) {
	t.Helper()
	err := box.Apply(t.Context(), role+`
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: reader}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: joiner-plan}
subjects: [{kind: ServiceAccount, namespace: default, name: reader}]`)
	if err != nil {
		t.Fatal(err)
	}
	sandboxtest.Eventually(t, "the role counts", func() error {
		_, err := execute(t, "plan", "--kubeconfig", reader)
		return err
	})
}

func TestPlanOfAClusterOfNodeGroups(t *testing.T) {
	const cluster = "testdata/node-groups.yaml"
	box := sandboxtest.StartAPI(t, sandbox.Options{CRDs: []*apiextensionsv1.CustomResourceDefinition{}})
	for text := range strings.SplitSeq(readFile(t, cluster), "\n---\n") {
		object := &unstructured.Unstructured{}
		if err := errors.Join(yaml.Unmarshal([]byte(text), object), box.Client.Create(t.Context(), object)); err != nil {
			t.Fatal(err)
		}
		// Admission marks a new node as not ready, and no controller runs to lift that.
		if object.GetKind() == "Node" {
			unstructured.RemoveNestedField(object.Object, "spec", "taints")
			if err := box.Client.Update(t.Context(), object); err != nil {
				t.Fatal(err)
			}
		}
	}
	reader := readerOf(t, box)
	builtInOnly, _, _ := strings.Cut(documentedRole(t), "# Only where")
	// A role that may not list autoscalers still gets its plan.
	grant(t, box, reader, strings.Replace(builtInOnly, "autoscaling, ", "", 1))

	got := planOf(t, "--kubeconfig", reader)
	const m5TwoXLarge = 0.384
	if len(got.AssumedPools) != 1 || got.CurrentHourlyCost != 3*m5TwoXLarge || got.HourlyCost > m5TwoXLarge {
		t.Errorf("%d pools take the cost from %v to %v, want one that needs at most one of the three nodes",
			len(got.AssumedPools), got.CurrentHourlyCost, got.HourlyCost)
	}
	if diff := cmp.Diff(planOf(t, "-f", cluster), got, cmpopts.IgnoreFields(report.Report{}, "SolveSeconds")); diff != "" {
		t.Errorf("(-files +cluster):\n%s", diff)
	}
	if page, err := execute(t, "plan", "--kubeconfig", reader, "-o", "html"); err != nil ||
		!strings.Contains(page, "NodePool assumed-web") {
		t.Errorf("the page does not state the pool: %v", err)
	}

	// What the API server has added to an object is no change.
	if change := planOf(t, "--kubeconfig", reader, "--with", cluster).Change; slices.ContainsFunc(change.Effects, func(effect string) bool {
		return !strings.HasPrefix(effect, "Node ")
	}) {
		t.Errorf("the cluster's own manifests change it: %q", change.Effects)
	}
	scaled := filepath.Join(t.TempDir(), "web.yaml")
	deployment, _, _ := strings.Cut(readFile(t, cluster), "\n---\n")
	if err := os.WriteFile(scaled, []byte(strings.Replace(deployment, "replicas: 3", "replicas: 30", 1)), 0o600); err != nil {
		t.Fatal(err)
	}
	after := planOf(t, "--kubeconfig", reader, "--with", scaled)
	want := &report.Change{
		Effects: []string{"Deployment default/web: replicas from 3 to 30"}, Stuck: []string{}, HourlyCostWithout: got.HourlyCost,
	}
	if diff := cmp.Diff(want, after.Change); diff != "" || after.HourlyCost <= after.CurrentHourlyCost {
		t.Errorf("the cost becomes %v; (-want +got):\n%s", after.HourlyCost, diff)
	}
}
