package manifest

import (
	"cmp"
	"io"
	"maps"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/joiner-autoscaler/joiner/internal/manifest/document"
)

// Edit is an object that an overlay adds or replaces.
type Edit struct {
	Kind string
	// Old is nil for an addition. New is in the overlaid Set alone.
	Old, New metav1.Object
}

type objectName struct {
	kind, namespace, name string
}

// Overlay returns the Set as it would be just after kubectl apply of the files, before any controller has
// acted. Objects that name no namespace are in the given one. The receiver is only read.
func (s *Set) Overlay(paths []string, stdin io.Reader, namespace string) (*Set, []Edit, error) {
	reader := newReader()
	reader.namespace = namespace
	present, namespaced := map[objectName]metav1.Object{}, map[string]bool{}
	for _, k := range reader.kinds {
		namespaced[k.name] = k.namespaced
		for _, object := range k.in(s) {
			present[objectName{k.name, object.GetNamespace(), object.GetName()}] = object
		}
	}
	entries, err := document.Read(paths, stdin, func(object *document.Object) (entry, error) {
		if _, isMap := object.Object["metadata"].(map[string]any); isMap && (namespaced[object.GetKind()] || isAutoscaler(object)) {
			object.SetNamespace(cmp.Or(object.GetNamespace(), namespace))
			keepReplicas(object, present[objectName{object.GetKind(), object.GetNamespace(), object.GetName()}])
		}
		return reader.take(object)
	})
	if err != nil {
		return nil, nil, err
	}
	files, err := reader.assemble(entries)
	if err != nil {
		return nil, nil, err
	}

	overlaid := &Set{Kubelets: merged(s.Kubelets, files.Kubelets), Warnings: slices.Concat(s.Warnings, files.Warnings)}
	overlaid.Autoscalers = slices.Concat(s.Autoscalers, files.Autoscalers)
	overlaid.Services = latestOfEach(slices.Concat(s.Services, files.Services))
	overlaid.ReplicationControllers = latestOfEach(slices.Concat(s.ReplicationControllers, files.ReplicationControllers))
	var edits []Edit
	for _, k := range reader.kinds {
		replaced := map[metav1.Object]bool{}
		for _, object := range k.in(files) {
			old := present[objectName{k.name, object.GetNamespace(), object.GetName()}]
			if old == nil || inheritFrom(old, object) {
				replaced[old], edits = true, append(edits, Edit{k.name, old, object})
				k.addTo(overlaid, object)
			}
		}
		for _, object := range k.in(s) {
			if !replaced[object] {
				k.addTo(overlaid, object)
			}
		}
	}
	overlaid.custom = slices.Concat(s.custom, files.custom)
	for _, w := range files.custom {
		w.edited = true
	}
	return overlaid, edits, overlaid.resolveDemand(reader.kinds)
}

// keepReplicas gives a workload that leaves its replicas to an autoscaler the number that it has now.
func keepReplicas(object *document.Object, old metav1.Object) {
	if w, ok := workloadOf(old); ok && w.replicas != nil && w.replicasPath.String() == "spec.replicas" {
		if given, _, _ := unstructured.NestedFieldNoCopy(object.Object, "spec", "replicas"); given == nil {
			_ = unstructured.SetNestedField(object.Object, int64(**w.replicas), "spec", "replicas") // decoding reports a spec that is no map
		}
	}
}

// inheritFrom copies to an object what the cluster has added to the old one, and reports whether the two then differ.
func inheritFrom(old, object metav1.Object) bool {
	switch o := object.(type) {
	case *corev1.Pod, *corev1.PersistentVolumeClaim, *corev1.PersistentVolume:
		// What a plan reads of these cannot be edited, and a file lacks their bindings.
		return false
	case *corev1.Node:
		o.Spec.ProviderID = old.(*corev1.Node).Spec.ProviderID
	}
	labels, annotations := merged(old.GetLabels(), object.GetLabels()), merged(old.GetAnnotations(), object.GetAnnotations())
	from, to := reflect.ValueOf(old).Elem(), reflect.ValueOf(object).Elem()
	for _, part := range []string{"TypeMeta", "ObjectMeta", "Status"} {
		if field := to.FieldByName(part); field.IsValid() {
			field.Set(from.FieldByName(part))
		}
	}
	object.SetLabels(labels)
	object.SetAnnotations(annotations)
	if equality.Semantic.DeepEqual(old, object) {
		return false
	}
	object.SetGeneration(old.GetGeneration() + 1)
	return true
}

func merged[V any](under, over map[string]V) map[string]V {
	all := make(map[string]V, len(under)+len(over))
	maps.Copy(all, under)
	maps.Copy(all, over)
	return all
}
