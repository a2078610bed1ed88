package e2e

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

func TestChartRefusesUnknownKeysAndWrongTypes(t *testing.T) {
	needTools(t, "helm")
	t.Parallel()
	for flag, want := range map[string]string{
		"--set=dryrun=true":                           "dryrun",
		"--set=dryRun=yes":                            "dryRun",
		"--set=dryRun=":                               "dryRun",
		"--set-string=dryRun=false":                   "dryRun",
		"--set=settings.dryRun=false":                 "dryRun",
		"--set=enabled=false":                         "enabled",
		"--set-string=holds.enabled=false":            "enabled",
		"--set=holds.enable=false":                    "enable",
		"--set=deletionCosts.enable=false":            "enable",
		"--set=settings.evictionCost=5":               "evictionCost",
		"--set=surge=true":                            "surge",
		"--set=settings.interuptionQueue=prod":        "interuptionQueue",
		"--set=settings.isolatedVPC=yes":              "isolatedVPC",
		"--set=settings.batchMaxDuration=10":          "batchMaxDuration",
		"--set=settings.featureGates.nodeRepiar=true": "nodeRepiar",
		"--set=controller.image.tags=1":               "tags",
		"--set=controller.resources.request.cpu=1":    "request",
		"--set=controller.env[0].Name=A":              "Name",
		"--set=extensions.secrets[0].names=tls":       "names",
		"--set=teams.exemptNamespaces=logging":        "exemptNamespaces",
	} {
		_, err := render(t, "{provider: sim, crds: {create: false}}", flag)
		if err == nil {
			t.Errorf("%s is accepted", flag)
			continue
		}
		if _, faults, _ := strings.Cut(err.Error(), "schema"); !strings.Contains(faults, want) {
			t.Errorf("%s is refused, but not for %s: %v", flag, want, err)
		}
	}
}

func TestChartAcceptsWhatUsersWrite(t *testing.T) {
	needTools(t, "helm")
	t.Parallel()
	const karpenters = `
initContainers: {}
logErrorOutputPaths: [stderr]
podDisruptionBudget: {name: karpenter, maxUnavailable: 50%}
serviceMonitor: {enabled: true, sampleLimit: 1000}
webhook: {enabled: false, port: 8443}
controller: {securityContext: {appArmorProfile: {}}, image: {tag: 1.2}}
settings:
  isolatedVPC: "true"
  legacyNodeRepair: false
  ignoreDRARequests: true
  awsFeatureGates: {nodeClassCEL: false, draEFA: null}
  featureGates: {drift: true, NodeRepair: "true", terminateFirstDrift: false}
`
	for _, tc := range []struct{ values, flag, want string }{
		{karpenters, "--set=settings.vmMemoryOverheadPercent=0.05", `"0.05"`},
		{"{}", "--set=deletionCosts.enabled=false", "DISABLE_DELETION_COSTS\n              value: \"true\""},
		{karpenters, "--set=settings.legacyNodeRepair=true", "LEGACY_NODE_REPAIR\n              value: \"true\""},
		{karpenters, "--set=settings.enableDRA=false", "IGNORE_DRA_REQUESTS\n              value: \"true\""},
		{karpenters, "--set=settings.enableDRA=true", "IGNORE_DRA_REQUESTS\n              value: \"false\""},
		{karpenters, "--set=settings.awsFeatureGates.rebootForRepair=true", "value: NodeClassCEL=false,RebootForRepair=true\n"},
		{"{}", "--set=dryRun=True", "DRY_RUN"},
		{"{global: {region: eu}, enabled: true}", "--set=replicas=1,topologySpreadConstraints=null", "replicas: 1"},
		{"{podAnnotations: null, affinity: null, tolerations: null}", `--set=podLabels.example\.com/team=a`, "example.com/team: a"},
		{"{}", "--set=controller.resources.requests.cpu=1,controller.resources.limits.memory=1Gi", "memory: 1Gi"},
	} {
		text, err := render(t, tc.values, "--set=provider=sim,crds.create=false", tc.flag)
		if !strings.Contains(text, tc.want) {
			t.Errorf("%s with %s does not render %q (%v)", tc.values, tc.flag, tc.want, err)
		}
	}
}

// Helm checks values.yaml against the schema on every run. This is the other direction.
func TestChartSchemaHasOnlyTheKeysOfItsValues(t *testing.T) {
	read := func(name string) (tree map[string]any) {
		text, err := os.ReadFile(filepath.Join(chartPath, name))
		if err := errors.Join(err, yaml.UnmarshalStrict(text, &tree)); err != nil {
			t.Fatal(err)
		}
		return tree
	}
	var compare func(path string, schema, values map[string]any)
	compare = func(path string, schema, values map[string]any) {
		properties, _ := schema["properties"].(map[string]any)
		if properties == nil {
			return
		}
		if schema["additionalProperties"] != false {
			t.Errorf("the schema lets unknown keys into %q", path)
		}
		for _, key := range slices.Sorted(maps.Keys(properties)) {
			inner, _ := properties[key].(map[string]any)
			value, listed := values[key]
			// A description gives the reason why values.yaml leaves a key out.
			if _, explained := inner["description"]; listed == explained {
				t.Errorf("%s%s must be in values.yaml or have a description in the schema, and not both", path, key)
			}
			tree, _ := value.(map[string]any)
			compare(path+key+".", inner, tree)
		}
		for key := range values {
			if properties[key] == nil {
				t.Errorf("%s%s is not in the schema", path, key)
			}
		}
	}
	compare("", read("values.schema.json"), read("values.yaml"))
}
