package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	"github.com/joiner-autoscaler/joiner/internal/manifest"
	"github.com/joiner-autoscaler/joiner/internal/provider/aws/catalog"
	"github.com/joiner-autoscaler/joiner/internal/snapshot"
	"github.com/joiner-autoscaler/joiner/test/scenario"
)

// generator makes one scenario.
type generator struct {
	name     string
	generate func(types []joinerv1.InstanceType, seed uint64) (*snapshot.Objects, error)
	// live scenarios are read as the controller reads a cluster, and the others as `joiner plan` reads files.
	live, disrupt bool
}

func short(n int) string {
	if n%1000 == 0 {
		return fmt.Sprint(n/1000, "k")
	}
	return fmt.Sprint(n)
}

func deployments(kind scenario.Kind, pods int) generator {
	return generator{name: string(kind) + "-" + short(pods),
		generate: func(_ []joinerv1.InstanceType, seed uint64) (*snapshot.Objects, error) {
			return scenario.Generate(kind, pods, seed)
		}}
}

func pendingPods(kind scenario.Kind, pods int) generator {
	return generator{name: string(kind) + "-pods-" + short(pods), live: true,
		generate: func(_ []joinerv1.InstanceType, seed uint64) (*snapshot.Objects, error) {
			objects, err := scenario.Generate(kind, pods, seed)
			if err != nil {
				return nil, err
			}
			return scenario.WithPods(objects), nil
		}}
}

// podsPerNode is for running clusters, and leaves out the pods of DaemonSets.
const podsPerNode = 30

func running(name string, cluster scenario.Cluster) generator {
	cluster.Pods = cluster.Nodes * podsPerNode
	return generator{
		name: name + "-" + short(cluster.Nodes), live: true, disrupt: cluster.Pending == 0,
		generate: func(types []joinerv1.InstanceType, seed uint64) (*snapshot.Objects, error) {
			cluster.Seed = seed
			return cluster.Generate(types)
		},
	}
}

// compared are the scenarios that both sides plan.
func compared() []generator {
	return []generator{
		deployments(scenario.Startup, 60), deployments(scenario.Web, 500), deployments(scenario.Batch, 2000),
		deployments(scenario.HA, 2000), deployments(scenario.Spot, 3000), deployments(scenario.SaaS, 5000),
		deployments(scenario.GPU, 8000), deployments(scenario.Constrained, 10_000), deployments(scenario.Fleet, 50_000),
	}
}

// scaled are pairs of scenarios, the second ten times the size of the first.
func scaled() [][2]generator {
	growing := func(nodes int) generator { return running("grow", scenario.Cluster{Nodes: nodes, Pending: 100}) }
	loose := func(nodes int) generator { return running("consolidate", scenario.Cluster{Nodes: nodes, Slack: 1}) }
	return [][2]generator{
		{deployments(scenario.Fleet, 50_000), deployments(scenario.Fleet, 500_000)},
		{pendingPods(scenario.Fleet, 50_000), pendingPods(scenario.Fleet, 500_000)},
		{deployments(scenario.Constrained, 10_000), deployments(scenario.Constrained, 100_000)},
		{deployments(scenario.Distinct, 5000), deployments(scenario.Distinct, 50_000)},
		{growing(500), growing(5000)},
		{loose(500), loose(5000)},
	}
}

// generators lists every scenario once.
func generators() []generator {
	all, listed := compared(), map[string]bool{}
	for _, r := range all {
		listed[r.name] = true
	}
	for _, pair := range slices.Concat(scaled(), claimed()) {
		for _, r := range pair {
			if !listed[r.name] {
				all = append(all, r)
			}
		}
	}
	return all
}

func scenarioNames() []string {
	var names []string
	for _, r := range generators() {
		names = append(names, r.name)
	}
	for _, s := range shapes() {
		names = append(names, s.name)
	}
	names = append(names, "day")
	for _, w := range committedWeeks() {
		names = append(names, w.name)
	}
	return names
}

// dataFile returns the file in the optional folder that a pattern matches, or nothing.
func (s settings) dataFile(pattern string) string {
	matches, err := filepath.Glob(filepath.Join(s.data, pattern))
	if err != nil || len(matches) == 0 {
		return ""
	}
	return matches[0]
}

func (s settings) instanceTypes() ([]joinerv1.InstanceType, error) {
	if s.catalog == "" {
		return catalog.BuiltIn(nil, catalog.DefaultRegion)
	}
	file, err := manifest.ReadCatalog(s.catalog)
	if err != nil {
		return nil, err
	}
	return file.InstanceTypes, nil
}

// writeScenarios leaves out those with an object for each pod, which are very large, unless -only asks for them.
func writeScenarios(s settings) error {
	types, err := s.instanceTypes()
	if err != nil {
		return err
	}
	encoded, err := json.Marshal(joinerv1.InstanceCatalog{
		APIVersion: joinerv1.APIVersion, Kind: joinerv1.InstanceCatalogKind, InstanceTypes: types,
	})
	if err != nil {
		return err
	}
	if err := os.MkdirAll(s.write, 0o750); err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(s.write, "catalog.json"), encoded, 0o600); err != nil {
		return err
	}
	for i, r := range generators() {
		section := "scale"
		if i < len(compared()) {
			section = "compare"
		}
		if !s.wants(section, r.name) || r.live && s.only == "*" {
			continue
		}
		objects, err := r.generate(types, s.seed)
		if err != nil {
			return fmt.Errorf("generating %s: %w", r.name, err)
		}
		var text bytes.Buffer
		if err := scenario.WriteYAML(&text, objects); err != nil {
			return fmt.Errorf("writing %s: %w", r.name, err)
		}
		if err := os.WriteFile(filepath.Join(s.write, r.name+".yaml"), text.Bytes(), 0o600); err != nil {
			return err
		}
	}
	return writeShapes(s)
}
