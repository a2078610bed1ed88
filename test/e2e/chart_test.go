package e2e

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/joiner-autoscaler/joiner/api/crds"
	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	"github.com/joiner-autoscaler/joiner/internal/disruption/payback"
	"github.com/joiner-autoscaler/joiner/internal/kube"
	"github.com/joiner-autoscaler/joiner/internal/sandbox"
)

// render runs "helm template" with values given as YAML.
func render(t *testing.T, values string, flags ...string) (string, error) {
	t.Helper()
	home := t.TempDir()
	file := filepath.Join(home, "values.yaml")
	if err := os.WriteFile(file, []byte(values), 0o600); err != nil {
		t.Fatal(err)
	}
	return runTool(t.Context(), home, os.DevNull, "helm",
		append([]string{"template", "joiner", chartPath, "--namespace=kube-system", "--values=" + file}, flags...)...)
}

const karpenterUsersValues = `
settings:
  clusterName: "{{ .Release.Name }}-prod"
  clusterEndpoint: https://api.example.invalid
  clusterCABundle: Y2E=
  eksControlPlane: true
  interruptionQueue: prod
  isolatedVPC: false
  vmMemoryOverheadPercent: 0
  reservedENIs: "1"
  disableDryRun: true
  enableZonalShift: true
  amiRefreshInterval: 2m
  subnetRefreshInterval: 3m
  securityGroupRefreshInterval: 1m
  legacyNodeRepair: false
  enableDRA: false
  batchMaxDuration: 20s
  batchIdleDuration: 2s
  preferencePolicy: Ignore
  minValuesPolicy: BestEffort
  schedulerConfig: |
    podTopologySpread:
      defaultConstraints: [{maxSkew: 3, topologyKey: kubernetes.io/hostname, whenUnsatisfiable: ScheduleAnyway}]
  ignoreDRARequests: true
  disableClusterStateObservability: true
  launchTimeout: 1m
  registrationTimeout: 2m
  consolidationDelay: 3s
  evictionCost: 0s
  replacementTimeout: 4m
  adoptionGrace: 5h
  assumeRoleARN: ""
  featureGates: {spotToSpotConsolidation: true, reservedCapacity: false, inPlaceDrift: false}
controller:
  env: [{name: LOG_LEVEL, value: debug}]
  resources: {requests: {cpu: 1, memory: 1Gi}}
  sidecarContainer: [{name: proxy, image: proxy}]
  sidecarVolumeMounts: [{name: certs, mountPath: /certs}]
extraVolumes: [{name: certs, emptyDir: {}}]
podLabels: {team: platform}
serviceAccount:
  annotations: {eks.amazonaws.com/role-arn: "arn:aws:iam::111122223333:role/karpenter"}
serviceMonitor: {enabled: true, endpointConfig: {interval: 15s}}
`

func TestChartTakesKarpentersValues(t *testing.T) {
	needTools(t, "helm")
	if testing.Short() {
		t.Skip("needs the joiner program, which -short does not build")
	}
	t.Parallel()
	text, err := render(t, karpenterUsersValues, "--show-only=templates/deployment.yaml")
	var rendered appsv1.Deployment
	if err := errors.Join(err, yaml.UnmarshalStrict([]byte(text), &rendered)); err != nil {
		t.Fatal(err)
	}
	pod := rendered.Spec.Template.Spec
	env := variablesOf(pod.Containers[0])
	for _, want := range []string{
		"PROVIDER=aws", "CLUSTER_NAME=joiner-prod", "VM_MEMORY_OVERHEAD_PERCENT=0", "ISOLATED_VPC=false", "LOG_LEVEL=debug",
		"FEATURE_GATES=InPlaceDrift=false,ReservedCapacity=false,SpotToSpotConsolidation=true",
		"SECURITY_GROUP_REFRESH_INTERVAL=1m", "EVICTION_COST=0s", "DISABLE_DELETION_COSTS=false",
		"ENABLE_ZONAL_SHIFT=true", "LEADER_ELECTION_NAME=karpenter-leader-election", "LEADER_ELECTION_NAMESPACE=kube-system",
	} {
		if !slices.Contains(env, want) {
			t.Errorf("%s is not among %v", want, env)
		}
	}
	if slices.Contains(env, "LOG_LEVEL=info") || len(pod.Containers[1].VolumeMounts) != 1 || *rendered.Spec.Replicas != 2 {
		t.Errorf("the Deployment is:\n%s", text)
	}
	if diff := cmp.Diff(rendered.Spec.Selector,
		pod.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution[0].LabelSelector); diff != "" {
		t.Errorf("the replicas do not avoid each other: %s", diff)
	}

	// Each variable is a flag, and the program reads every value before it finds that it has no cluster.
	home := t.TempDir()
	help, err := runTool(t.Context(), home, os.DevNull, joinerBinary(), "run", "--help")
	for _, variable := range pod.Containers[0].Env {
		if flag := "--" + strings.ToLower(strings.ReplaceAll(variable.Name, "_", "-")) + " "; !strings.Contains(help, flag) {
			t.Errorf("there is no flag %s(%v)", flag, err)
		}
	}
	logged, err := runTool(t.Context(), home, os.DevNull, "env", append(env, "AWS_EC2_METADATA_DISABLED=true", joinerBinary(), "run")...)
	if err == nil || !strings.Contains(err.Error(), "no cluster is configured") {
		t.Errorf("got %v", err)
	}
	if !strings.Contains(logged, "feature gate InPlaceDrift=false has no effect") {
		t.Errorf("the log does not name the gate that Joiner lacks:\n%s", logged)
	}

	text, err = render(t, karpenterUsersValues, "--set=crds.create=false")
	for _, want := range []string{"kind: ServiceMonitor", "interval: 15s", "replacement: karpenter", "role/karpenter"} {
		if !strings.Contains(text, want) {
			t.Errorf("%q is not rendered (%v)", want, err)
		}
	}
}

func TestChartNamesBadValues(t *testing.T) {
	needTools(t, "helm")
	t.Parallel()
	for values, want := range map[string]string{
		"{}":                   "settings.clusterName is required",
		"provider: gce":        "provider must be aws, clusterapi or remote",
		"provider: remote,sim": "provider must be",
		"provider: clusterapi": "settings.clusterapiCluster is required",
		"{provider: sim, settings: {interuptionQueue: prod}}":                                  "interuptionQueue",
		"{provider: sim, settings: {assumeRoleARN: admin}}":                                    "not supported",
		"{provider: sim, serviceAccount: {create: false}}":                                     "serviceAccount.name must name",
		"{provider: sim, controller: {image: {repository: example.com/karpenter/controller}}}": "names Karpenter's image",
	} {
		if _, err := render(t, values, "--set=crds.create=false"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v, want %q", values, err, want)
		}
	}
}

func TestChartCarriesTheCurrentCRDs(t *testing.T) {
	for _, want := range crds.All() {
		var got apiextensionsv1.CustomResourceDefinition
		text, err := os.ReadFile(filepath.Join(chartPath, "files", want.Spec.Group+"_"+want.Spec.Names.Plural+".yaml"))
		if err := errors.Join(err, yaml.Unmarshal(text, &got)); err != nil || !cmp.Equal(&got, want) {
			t.Errorf("the chart's %s is out of date, so run make generate (%v)", want.Name, err)
		}
	}
}

// addSystemNodes gives the chart's pods somewhere to run, as a node group would, and waits for it.
func (w *world) addSystemNodes() {
	w.t.Helper()
	for _, zone := range []string{"zone-a", "zone-b"} {
		size := instanceType("medium", 4, 8, 0)
		size.Labels[corev1.LabelTopologyZone] = zone
		w.create(&joinerv1.SimInstance{ObjectMeta: metav1.ObjectMeta{Name: "system-" + zone}, Spec: joinerv1.SimInstanceSpec{
			// No provider takes this for an instance of its own that has lost its NodeClaim.
			ProviderID: "kind://" + zone, Labels: size.Labels, Capacity: size.Capacity, Allocatable: size.Allocatable,
			Taints: []corev1.Taint{{Key: "CriticalAddonsOnly", Effect: corev1.TaintEffectNoSchedule}},
		}})
	}
}

// whileReleasing runs an uninstall, and meanwhile does the work of its Job's container, under that Job's account.
// The checks run just before that work.
func (w *world) whileReleasing(namespace string, uninstall func() error, checks ...func()) {
	w.t.Helper()
	done := make(chan error, 1)
	go func() { done <- uninstall() }()
	var pods []corev1.Pod
	w.until("the release Job runs", func() bool {
		select {
		case err := <-done:
			w.t.Fatalf("the uninstall ended first: %v", err)
		default:
		}
		pods = w.pods(client.InNamespace(namespace), client.MatchingLabels{batchv1.JobNameLabel: "joiner-release"})
		return len(pods) == 1 && isPodReady(pods[0])
	})
	pod := &pods[0]
	for _, check := range checks {
		check()
	}
	_, err := runTool(w.ctx, w.Path(""), w.identity(namespace, pod.Spec.ServiceAccountName), joinerBinary(), pod.Spec.Containers[0].Args...)
	w.must(err)
	w.update(pod, func() { metav1.SetMetaDataAnnotation(&pod.ObjectMeta, joinerv1.SimRunTimeAnnotation, "0s") })
	w.must(<-done)
}

func (w *world) definitions() map[string]apiextensionsv1.CustomResourceDefinition {
	w.t.Helper()
	var list apiextensionsv1.CustomResourceDefinitionList
	w.must(w.Client.List(w.ctx, &list))
	byName := map[string]apiextensionsv1.CustomResourceDefinition{}
	for _, crd := range list.Items {
		byName[crd.Name] = crd
	}
	return byName
}

func TestChartInstallsUpgradesAndUninstalls(t *testing.T) {
	needTools(t, "helm")
	w := newEmptyWorld(t, sandbox.Options{})
	const namespace = "autoscaling"
	helm := func(args ...string) { w.helm(append(args, "--namespace="+namespace)...) }
	w.create(&corev1.Namespace{
		ObjectMeta: metav1.ObjectMeta{Name: namespace, Labels: map[string]string{"pod-security.kubernetes.io/enforce": "restricted"}},
	})

	w.helm("package", chartPath, "--version=1.2.3", "--app-version=1.2.3", "--destination="+w.Path(""))
	helm("install", "joiner", w.Path("joiner-1.2.3.tgz"), "--set=provider=sim")
	w.until("every CRD is established", func() bool {
		return !slices.ContainsFunc(crds.All(), func(crd *apiextensionsv1.CustomResourceDefinition) bool {
			return new(w.definitions()[crd.Name]).Status.AcceptedNames.Kind == ""
		})
	})
	created := w.definitions()
	for _, want := range crds.All() {
		if diff := cmp.Diff(want.Spec.Versions, created[want.Name].Spec.Versions); diff != "" {
			t.Errorf("%s differs from ours: %s", want.Name, diff)
		}
	}
	w.eventually("the kinds are served", func() error { return w.Client.Create(w.ctx, simClass("default")) })

	// The controller plays the kubelet here, as it does on kind.
	c := w.startInstalled(namespace, "SIM_BOOT_TIME=0s", "SIM_READY_TIME=0s")
	w.create(unconsolidatedPool("general", ofType("m5.large")), deployment("web", 1, "1", "1Gi"))
	pod := &w.awaitPods(1, app("web"))[0]
	w.awaitClaims(1)
	c.expectNoRefusal()
	c.Kill()
	w.runKubelet()
	w.addSystemNodes()
	if replicas := w.awaitPods(2, client.InNamespace(namespace)); replicas[0].Spec.NodeName == replicas[1].Spec.NodeName ||
		!strings.HasPrefix(replicas[0].Spec.NodeName, "system-") || !strings.HasPrefix(replicas[1].Spec.NodeName, "system-") {
		t.Errorf("the replicas run on %s and %s", replicas[0].Spec.NodeName, replicas[1].Spec.NodeName)
	}

	costs := w.createCostPods()
	allows := func(allowed ...string) { w.expectPodPatches(namespace, "joiner", pod, allowed...) }
	allows("hold", "mark", "unmark")
	// Each step changes one value, and together they reach every combination.
	for _, step := range [][]string{
		{"surge.enabled=true", "hold", "detach", "mark", "unmark"},
		{"holds.enabled=false", "detach", "mark", "unmark"},
		{"surge.enabled=false", "mark", "unmark"},
		{"deletionCosts.enabled=false"},
		{"surge.enabled=true", "detach", "unmark"},
		{"holds.enabled=true", "hold", "detach", "unmark"},
		{"surge.enabled=false", "hold", "unmark"},
	} {
		helm("upgrade", "joiner", chartPath, "--reuse-values", "--set="+step[0])
		allows(step[1:]...)
	}
	helm("rollback", "joiner", "1")

	// The controller died with a node held, and someone else has cordoned another.
	held, cordoned := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: pod.Spec.NodeName}},
		&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "system-zone-a"}}
	w.update(held, func() {
		held.Spec.Taints = append(held.Spec.Taints,
			corev1.Taint{Key: joinerv1.HeldTaintKey, Value: "claim", Effect: corev1.TaintEffectNoSchedule}, payback.Taint())
	})
	claim := &w.claims()[0]
	w.update(claim, func() { metav1.SetMetaDataAnnotation(&claim.ObjectMeta, joinerv1.WasteAnnotation, "{}") })
	w.update(cordoned, func() { cordoned.Spec.Unschedulable = true })
	w.whileReleasing(namespace, func() error {
		_, err := runTool(w.ctx, w.Path(""), w.Kubeconfig, "helm", "uninstall", "joiner", "--namespace="+namespace)
		return err
	}, func() { w.expectPodPatches(namespace, "joiner-release", pod, "unmark") })
	for name, want := range map[string]map[string]string{
		"marked": nil, "marker-only": nil, "users": {corev1.PodDeletionCost: "-1"}, "overridden": {corev1.PodDeletionCost: "7"},
	} {
		if !w.refresh(costs[name]) || !maps.Equal(costs[name].Annotations, want) {
			t.Errorf("after the uninstall the pod %s has the annotations %v, want %v", name, costs[name].Annotations, want)
		}
	}
	if w.refresh(claim); metav1.HasAnnotation(claim.ObjectMeta, joinerv1.WasteAnnotation) || kube.HasTaint(&w.nodes(inPool("general"))[0],
		joinerv1.UnneededTaintKey) {
		t.Error("after the uninstall a node is still marked as unneeded, or its waste is still recorded")
	}
	if !w.refresh(held) || held.DeletionTimestamp != nil || kube.HasTaint(held, joinerv1.HeldTaintKey) || !w.refresh(cordoned) ||
		!cordoned.Spec.Unschedulable {
		t.Errorf("after the uninstall the nodes have %+v and %+v", held.Spec, cordoned.Spec)
	}
	w.awaitClaims(1)
	w.expectUnchanged(created)
	w.until("no permission is left", func() bool {
		patchNodes := authorizationv1.ResourceAttributes{Verb: "patch", Resource: "nodes"}
		return !w.may(namespace, "joiner", patchNodes) && !w.may(namespace, "joiner-release", patchNodes)
	})

	helm("install", "joiner", chartPath, "--set=settings.clusterName=prod")
	w.expectUnchanged(created)
	w.identity(namespace, "joiner")
	for _, action := range []authorizationv1.ResourceAttributes{
		{Verb: "create", Resource: "nodes"}, {Verb: "update", Resource: "pods", Subresource: "status"}, {Verb: "create", Resource: "pods"},
		{Verb: "list", Resource: "secrets"}, {Verb: "patch", Group: "apps", Resource: "deployments"},
		{Verb: "delete", Group: "karpenter.sh", Resource: "nodepools"},
		{Verb: "update", Group: "coordination.k8s.io", Resource: "leases", Namespace: namespace, Name: "another"},
	} {
		if w.may(namespace, "joiner", action) {
			t.Errorf("with aws, Joiner may %+v", action)
		}
	}
}

func (w *world) expectUnchanged(before map[string]apiextensionsv1.CustomResourceDefinition) {
	w.t.Helper()
	after := w.definitions()
	for name, was := range before {
		if is := after[name]; is.UID != was.UID || is.Generation != was.Generation || is.DeletionTimestamp != nil ||
			!cmp.Equal(is.Annotations, was.Annotations) {
			w.t.Errorf("the CRD %s was changed, from %+v to %+v", name, was.Annotations, is.ObjectMeta)
		}
	}
}

// createCostPods returns a pod for each state of a deletion cost and its marker, by name. None is ever scheduled.
func (w *world) createCostPods() map[string]*corev1.Pod {
	w.t.Helper()
	pods := map[string]*corev1.Pod{}
	for name, annotations := range map[string]map[string]string{
		"plain":       nil,
		"marked":      {corev1.PodDeletionCost: "-1", joinerv1.DeletionCostAnnotation: "true"},
		"marker-only": {joinerv1.DeletionCostAnnotation: "true"},
		"users":       {corev1.PodDeletionCost: "-1"},
		"overridden":  {corev1.PodDeletionCost: "7", joinerv1.DeletionCostAnnotation: "true"},
	} {
		pod := barePod(name, "1", "1Gi")
		pod.Annotations, pod.Spec.SchedulerName = annotations, "none"
		w.create(pod)
		pods[name] = pod
	}
	return pods
}

// podPatch is a patch of a pod. A test allows it by its name, up to any colon.
type podPatch struct {
	pod   *corev1.Pod
	patch client.Patch
}

// costPatches are patches of the pods of createCostPods.
func costPatches() map[string]podPatch {
	of := func(pod, annotations string) podPatch {
		annotations = strings.NewReplacer("COST", `"`+corev1.PodDeletionCost+`"`, "MARKER", `"`+joinerv1.DeletionCostAnnotation+`"`).
			Replace(annotations)
		return podPatch{barePod(pod, "1", "1Gi"), client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"annotations":`+annotations+`}}`))}
	}
	return map[string]podPatch{
		"mark":                         of("plain", `{COST:"-1",MARKER:"true"}`),
		"mark: again":                  of("marker-only", `{COST:"-1"}`),
		"unmark":                       of("marked", `null`),
		"unmark: beside a user's cost": of("overridden", `{MARKER:null}`),
		"unmark: with no cost":         of("marker-only", `{MARKER:null}`),
		"set a cost with no marker":    of("plain", `{COST:"-1"}`),
		"set a marker with no cost":    of("plain", `{MARKER:"true"}`),
		"set another cost":             of("plain", `{COST:"-2",MARKER:"true"}`),
		"set another marker":           of("plain", `{COST:"-1",MARKER:"x"}`),
		"mark and annotate":            of("plain", `{COST:"-1",MARKER:"true","note":"x"}`),
		"mark a user's cost":           of("users", `{MARKER:"true"}`),
		"remove a user's cost":         of("users", `{COST:null}`),
		"remove a user's newer cost":   of("overridden", `null`),
		"replace a user's cost":        of("overridden", `{COST:"-1"}`),
		"remove the cost alone":        of("marked", `{COST:null}`),
		"unmark and change the cost":   of("marked", `{COST:"5",MARKER:null}`),
	}
}

// expectPodPatches waits until, of some patches that an administrator may make, an account may make just these.
// It needs the pods of createCostPods.
func (w *world) expectPodPatches(namespace, account string, pod *corev1.Pod, allowed ...string) {
	w.t.Helper()
	tolerate := func(toleration string) string {
		return `{"op":"add","path":"/spec/tolerations/-","value":` + toleration + `}`
	}
	hold := tolerate(`{"key":"joiner.dev/held","operator":"Equal","value":"claim","effect":"NoSchedule"}`)
	operations := map[string]string{
		"hold": hold,
		"detach": `{"op":"remove","path":"/metadata/labels/pod-template-hash"},
			{"op":"add","path":"/metadata/annotations","value":{"joiner.dev/surge":"{}"}},
			{"op":"add","path":"/metadata/ownerReferences/-","value":{"apiVersion":"apps/v1","kind":"Deployment","name":"web","uid":"1"}}`,
		"tolerate everything":  tolerate(`{"operator":"Exists"}`),
		"tolerate every hold":  tolerate(`{"key":"joiner.dev/held","operator":"Exists","effect":"NoSchedule"}`),
		"hold and a new image": hold + `,{"op":"replace","path":"/spec/containers/0/image","value":"other"}`,
		"shorten a toleration": `{"op":"replace","path":"/spec/tolerations/0/tolerationSeconds","value":1}`,
		"set a deadline":       `{"op":"add","path":"/spec/activeDeadlineSeconds","value":1}`,
		"relabel":              `{"op":"replace","path":"/metadata/labels/app","value":"other"}`,
		"drop all labels":      `{"op":"remove","path":"/metadata/labels"}`,
		"annotate":             `{"op":"add","path":"/metadata/annotations","value":{"note":"x"}}`,
		"add a finalizer":      `{"op":"add","path":"/metadata/finalizers","value":["example.com/x"]}`,
		"disown":               `{"op":"remove","path":"/metadata/ownerReferences"}`,
	}
	patches := costPatches()
	for name, text := range operations {
		patches[name] = podPatch{pod, client.RawPatch(types.JSONPatchType, []byte("["+text+"]"))}
	}
	path, err := w.KubeconfigFor(w.ctx, namespace, account)
	w.must(err)
	config, err := clientcmd.BuildConfigFromFlags("", path)
	w.must(err)
	config.QPS = -1
	joiner, err := client.New(config, client.Options{})
	w.must(err)
	try := func(as client.Client, p podPatch) error {
		return as.Patch(w.ctx, p.pod.DeepCopy(), p.patch, client.DryRunAll)
	}
	for _, patch := range patches {
		w.must(try(w.Client, patch))
	}
	w.eventually("Joiner may make just the patches "+strings.Join(allowed, " and "), func() (err error) {
		for name, patch := range patches {
			refusal := try(joiner, patch)
			// A policy that cannot be evaluated also refuses, but not in its own words.
			says := func(text string) bool { return refusal != nil && strings.Contains(refusal.Error(), text) }
			refused := says("Joiner may change nothing") || apierrors.IsForbidden(refusal) && len(allowed) == 0 ||
				// This account may not delete pods, so the API server refuses it a change of owners before the policy is asked.
				account == "joiner-release" && says("cannot set an ownerRef")
			if kind, _, _ := strings.Cut(name, ":"); slices.Contains(allowed, kind) {
				err = errors.Join(err, refusal)
			} else {
				err = errors.Join(err, expect(refused, "%q gave %v", name, refusal))
			}
		}
		return err
	})
}
