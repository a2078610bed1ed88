package manifest

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/joiner-autoscaler/joiner/internal/manifest/document"
)

// selectorOf returns a Service or a ReplicationController with only its name and selector, or nil for another kind.
// Only default topology spread constraints depend on these, so no fault in them stops a plan.
func (r *reader) selectorOf(source *document.Object) metav1.Object {
	if source.GetAPIVersion() != corev1.SchemeGroupVersion.String() || source.GetName() == "" {
		return nil
	}
	meta := metav1.ObjectMeta{Name: source.GetName(), Namespace: cmp.Or(source.GetNamespace(), r.namespace)}
	selector, _, _ := unstructured.NestedStringMap(source.Object, "spec", "selector")
	switch source.GetKind() {
	case "Service":
		return &corev1.Service{ObjectMeta: meta, Spec: corev1.ServiceSpec{Selector: selector}}
	case "ReplicationController":
		if len(selector) == 0 {
			selector, _, _ = unstructured.NestedStringMap(source.Object, "spec", "template", "metadata", "labels")
		}
		return &corev1.ReplicationController{ObjectMeta: meta, Spec: corev1.ReplicationControllerSpec{Selector: selector}}
	default:
		return nil
	}
}

// addSelectors adds the results of selectorOf.
func (s *Set) addSelectors(entries []entry) {
	for _, e := range entries {
		switch o := e.selector.(type) {
		case *corev1.Service:
			s.Services = append(s.Services, o)
		case *corev1.ReplicationController:
			s.ReplicationControllers = append(s.ReplicationControllers, o)
		}
	}
	s.Services, s.ReplicationControllers = latestOfEach(s.Services), latestOfEach(s.ReplicationControllers)
}

// latestOfEach keeps the last object of each name, as kubectl apply would.
func latestOfEach[T metav1.Object](objects []T) (kept []T) {
	seen := map[objectName]bool{}
	for _, object := range slices.Backward(objects) {
		if name := (objectName{namespace: object.GetNamespace(), name: object.GetName()}); !seen[name] {
			seen[name], kept = true, append(kept, object)
		}
	}
	return kept
}

// addSelectors lists Services and ReplicationControllers for their selectors alone.
func (l *lister) addSelectors(ctx context.Context, progress func(resource string, read int)) error {
	for _, resource := range []string{"services", "replicationcontrollers"} {
		first := len(l.entries)
		if err := l.add(ctx, corev1.SchemeGroupVersion.WithResource(resource), false, func(read int) { progress(resource, read) }); err != nil {
			return err
		}
		for i, e := range l.entries[first:] {
			l.entries[first+i] = entry{selector: e.selector}
		}
	}
	return nil
}
