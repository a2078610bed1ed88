package snapshot

import (
	"fmt"
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/joiner-autoscaler/joiner/internal/planner"
)

// namespaces answers namespace selectors. It is safe for concurrent use.
type namespaces struct {
	index func() namespaceIndex
	// answers holds the results of selected.
	answers sync.Map
}

type namespaceIndex struct {
	labels  map[string]map[string]string
	byLabel map[[2]string][]string
}

// newNamespaces knows the given namespaces, and those that only the pods show to exist.
func newNamespaces(objects []*corev1.Namespace, groups []*group) *namespaces {
	return &namespaces{index: sync.OnceValue(func() namespaceIndex {
		index := namespaceIndex{labels: map[string]map[string]string{}, byLabel: map[[2]string][]string{}}
		add := func(name string, labels map[string]string) {
			if index.labels[name] != nil {
				return
			}
			index.labels[name] = map[string]string{corev1.LabelMetadataName: name}
			maps.Copy(index.labels[name], labels)
			for key, value := range index.labels[name] {
				index.byLabel[[2]string{key, value}] = append(index.byLabel[[2]string{key, value}], name)
			}
		}
		for _, namespace := range objects {
			add(namespace.Name, namespace.Labels)
		}
		for _, g := range groups {
			add(g.workload.Namespace, nil)
		}
		return index
	})}
}

// selected returns the named namespaces and those that match, sorted. Equal questions share one slice, which nobody may change.
func (n *namespaces) selected(named []string, selector planner.Term) []string {
	question := fmt.Sprintf("%q %#v", named, selector)
	answer, known := n.answers.Load(question)
	if !known {
		index := n.index()
		names := slices.DeleteFunc(index.shortlist(selector), func(name string) bool { return !selector.Matches(index.labels[name]) })
		answer, _ = n.answers.LoadOrStore(question, sortedSet(slices.Concat(named, names)))
	}
	return answer.([]string)
}

// shortlist returns a new list that holds every namespace that matches.
func (index namespaceIndex) shortlist(selector planner.Term) []string {
	var shortest [][]string
	fewest := len(index.labels)
	for _, r := range selector {
		lists, total := make([][]string, len(r.Values)), 0
		for i, value := range r.Values {
			lists[i] = index.byLabel[[2]string{r.Key, value}]
			total += len(lists[i])
		}
		if r.Operator == planner.In && total < fewest {
			shortest, fewest = lists, total
		}
	}
	if fewest < len(index.labels) {
		return slices.Concat(shortest...)
	}
	return slices.Collect(maps.Keys(index.labels))
}

func sortedSet(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }
