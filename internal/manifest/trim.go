package manifest

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/joiner-autoscaler/joiner/internal/manifest/document"
)

// trim drops from a stored object what no plan depends on, which is most of a large cluster's bytes.
func (r *reader) trim(source *document.Object) {
	for _, spec := range [][]string{{"spec"}, {"spec", "template", "spec"}} {
		for _, list := range []string{"containers", "initContainers"} {
			containers := itemsAt(source, append(spec, list)...)
			dropFields(slices.DeleteFunc(slices.Clone(containers), hasMountOptions), r.decoder.Irrelevant...)
		}
	}
	if source.GetKind() != "Pod" {
		return
	}
	for _, list := range []string{"containerStatuses", "initContainerStatuses"} {
		dropFields(itemsAt(source, "status", list), irrelevantStatus()...)
	}
	if volumes := itemsAt(source, "spec", "volumes"); volumes != nil {
		source.Object["spec"].(map[string]any)["volumes"] = slices.DeleteFunc(volumes, func(item any) bool {
			volume, _ := item.(map[string]any)
			return volume["projected"] != nil || volume["configMap"] != nil || volume["secret"] != nil || volume["downwardAPI"] != nil
		})
	}
}

// hasMountOptions reports whether a container's volumeMounts make it need a feature of its node.
func hasMountOptions(container any) bool {
	fields, _ := container.(map[string]any)
	mounts, _ := fields["volumeMounts"].([]any)
	return slices.ContainsFunc(mounts, func(item any) bool {
		mount, _ := item.(map[string]any)
		return mount["bindMountOptions"] != nil
	})
}

// irrelevantStatus names fields of a container's status.
func irrelevantStatus() []string {
	return []string{"containerID", "image", "imageID", "user", "volumeMounts"}
}

func itemsAt(source *document.Object, path ...string) []any {
	found, _, _ := unstructured.NestedFieldNoCopy(source.Object, path...)
	items, _ := found.([]any)
	return items
}

func dropFields(items []any, names ...string) {
	for _, item := range items {
		fields, _ := item.(map[string]any)
		maps.DeleteFunc(fields, func(key string, _ any) bool { return slices.Contains(names, key) })
	}
}
