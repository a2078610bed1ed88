package manifest

import (
	"context"
	"reflect"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"

	"github.com/joiner-autoscaler/joiner/internal/manifest/document"
)

// isNumerous reports whether a kind is among those that make up most of a large cluster.
// They are listed as protobuf, which is many times as quick to decode as JSON.
func (k *kind) isNumerous() bool {
	switch k.empty().(type) {
	case *corev1.Pod, *corev1.Node, *appsv1.Deployment, *appsv1.ReplicaSet:
		return true
	}
	return false
}

func newProtobufClient(config *rest.Config, scheme *runtime.Scheme) (*rest.RESTClient, error) {
	config = rest.CopyConfig(config)
	config.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	return rest.UnversionedRESTClientFor(config)
}

// listNumerous is list for such a kind.
func (l *lister) listNumerous(ctx context.Context, k *kind, progress func(read int)) (entries []entry, _ error) {
	root := "apis"
	if k.resource.Group == "" {
		root = "api"
	}
	for next := ""; ; {
		progress(len(entries))
		page, err := l.protobuf.Get().AbsPath(root, k.resource.Group, k.resource.Version, k.resource.Resource).
			Param("limit", strconv.Itoa(pageSize)).Param("continue", next).Do(ctx).Get()
		if err != nil {
			return nil, err
		}
		if err := meta.EachListItemWithAlloc(page, func(item runtime.Object) error {
			e, err := l.reader.admitDecoded(k, item)
			entries = append(entries, e)
			return err
		}); err != nil {
			return nil, err
		}
		if next, err = meta.NewAccessor().Continue(page); next == "" {
			return entries, err
		}
	}
}

// admitDecoded is admit for a cluster's object that has been decoded already.
func (r *reader) admitDecoded(k *kind, item runtime.Object) (entry, error) {
	item.GetObjectKind().SetGroupVersionKind(k.resource.GroupVersion().WithKind(k.name))
	object := item.(metav1.Object)
	source := &document.Object{Origin: "cluster"}
	source.SetKind(k.name)
	source.SetNamespace(object.GetNamespace())
	source.SetName(object.GetName())
	source.SetResourceVersion(object.GetResourceVersion())

	r.trimDecoded(object)
	setDefaults(object, k.namespaced)
	if err := validate(source, object, k); err != nil {
		return entry{}, source.WrapError(err)
	}
	return entry{kind: k, object: object, title: source.String(), warnings: likelyMistakes(object), hasStatus: true}, nil
}

// trimDecoded is trim for an object that has been decoded already.
func (r *reader) trimDecoded(object metav1.Object) {
	object.SetManagedFields(nil)
	if w, ok := workloadOf(object); ok {
		clearFields(r.decoder.Irrelevant, func(c *corev1.Container) bool {
			return slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return len(m.BindMountOptions) > 0 })
		}, w.spec.Containers, w.spec.InitContainers)
	}
	if pod, ok := object.(*corev1.Pod); ok {
		clearFields(irrelevantStatus(), nil, pod.Status.ContainerStatuses, pod.Status.InitContainerStatuses)
		pod.Spec.Volumes = slices.Clone(slices.DeleteFunc(pod.Spec.Volumes, func(v corev1.Volume) bool {
			return v.Projected != nil || v.ConfigMap != nil || v.Secret != nil || v.DownwardAPI != nil
		}))
	}
}

// clearFields clears the fields that have these names in JSON, except in the items that are spared. That may be nil.
func clearFields[T any](names []string, isSpared func(*T) bool, lists ...[]T) {
	for field := range reflect.TypeFor[T]().Fields() {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); !slices.Contains(names, name) {
			continue
		}
		for _, items := range lists {
			for i := range items {
				if isSpared == nil || !isSpared(&items[i]) {
					reflect.ValueOf(&items[i]).Elem().FieldByIndex(field.Index).SetZero()
				}
			}
		}
	}
}
