package trim

import (
	"maps"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
)

// mostInterned bounds what is kept of values that no object may have any more. It is several times the nodes of a large cluster.
const mostInterned = 1 << 16

// interned holds one copy of each value that was seen lately, by a text that spells it out.
type interned[T any] struct {
	mu     sync.Mutex
	values map[string]T
}

// get returns the copy with this key. If there is none, value becomes it.
func (i *interned[T]) get(key string, value T) T {
	i.mu.Lock()
	defer i.mu.Unlock()
	if known, found := i.values[key]; found {
		return known
	}
	if i.values == nil || len(i.values) >= mostInterned {
		i.values = map[string]T{}
	}
	i.values[key] = value
	return value
}

// intern swaps a text for the copy that other objects have.
func intern[T ~string](t *Trimmer, texts ...*T) {
	for _, text := range texts {
		if *text != "" {
			*text = T(t.texts.get(string(*text), string(*text)))
		}
	}
}

// labels returns equal labels, whose texts other objects share.
func (t *Trimmer) labels(labels map[string]string) map[string]string {
	if len(labels) == 0 {
		return labels
	}
	shared := make(map[string]string, len(labels))
	for key, value := range labels {
		intern(t, &key, &value)
		shared[key] = value
	}
	return shared
}

// resources returns an equal list that other objects share. Even a list of one resource takes 700 bytes.
func (t *Trimmer) resources(list corev1.ResourceList) corev1.ResourceList {
	if len(list) == 0 {
		return list
	}
	var key strings.Builder
	for _, name := range slices.Sorted(maps.Keys(list)) {
		amount := list[name]
		key.WriteString(string(name) + "=" + amount.String() + ",")
	}
	return t.lists.get(key.String(), list)
}

func (t *Trimmer) requirements(r corev1.ResourceRequirements) corev1.ResourceRequirements {
	r.Requests, r.Limits = t.resources(r.Requests), t.resources(r.Limits)
	return r
}

// internPod shares the texts that many pods have, whichever controller they belong to.
func (t *Trimmer) internPod(pod *corev1.Pod) {
	spec, status := &pod.Spec, &pod.Status
	intern(t, &pod.Namespace, &pod.GenerateName, &spec.NodeName, &spec.ServiceAccountName, &spec.DeprecatedServiceAccount,
		&spec.SchedulerName, &spec.PriorityClassName)
	intern(t, &spec.RestartPolicy)
	intern(t, &spec.DNSPolicy)
	intern(t, &status.Phase)
	intern(t, &status.QOSClass)
	for i := range status.Conditions {
		intern(t, &status.Conditions[i].Type)
		intern(t, &status.Conditions[i].Status)
	}
}
