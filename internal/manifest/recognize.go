package manifest

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	awsv1 "github.com/joiner-autoscaler/joiner/api/aws/v1"
	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/manifest/document"
)

var errNoKind = errors.New("kind: needed, as in every Kubernetes object")

// kindOf returns the object's kind, or nil if no plan depends on it. What looks like a mistaken attempt
// at one of the kinds is an error; what another project calls by the same name is not.
func (r *reader) kindOf(object *document.Object) (*kind, error) {
	name, apiVersion := object.GetKind(), object.GetAPIVersion()
	if name == "" {
		return nil, errNoKind
	}
	given := schema.GroupKind{Kind: name}
	if group, _, found := strings.Cut(apiVersion, "/"); found {
		given.Group = group
	}
	for _, k := range r.kinds {
		if k.name == name && k.resource.GroupVersion().String() == apiVersion {
			return k, nil
		}
	}
	var intended *kind
	for _, k := range r.kinds {
		if k.mayBeMeantBy(given) && (intended == nil || k.name == name) {
			intended = k
		}
	}
	switch {
	case name == "Trace" && given.Group == joinerv1.Group:
		return nil, errors.New("kind: a Trace is not an object of a cluster; give it to joiner replay with --trace")
	case intended == nil && !object.Stored() && r.cannotExist(given):
		return nil, fmt.Errorf("kind: the group %s has no such kind", given.Group)
	case intended == nil:
		return nil, nil
	case intended.name != name:
		return nil, fmt.Errorf("kind: unknown; did you mean %s?", intended.name)
	default:
		return nil, fmt.Errorf("apiVersion: found %q, but a %s needs %s", apiVersion, name, intended.resource.GroupVersion())
	}
}

func (k *kind) mayBeMeantBy(given schema.GroupKind) bool {
	// Only the groups of Kubernetes itself have no dot.
	if !strings.Contains(given.Group, ".") || document.Resembles(given.Group, k.resource.Group) {
		return document.Resembles(given.Kind, k.name)
	}
	// Neither Kubernetes, Karpenter nor Joiner has a second kind of one of these names.
	project, _, _ := strings.Cut(given.Group, ".")
	return given.Kind == k.name &&
		(strings.HasSuffix(given.Group, ".k8s.io") || strings.HasSuffix(given.Group, ".kubernetes.io") ||
			project == "karpenter" || project == "joiner")
}

// cannotExist reports whether this program knows all the kinds of the group, and this is none of them.
func (r *reader) cannotExist(given schema.GroupKind) bool {
	return slices.Contains([]string{appsv1.GroupName, batchv1.GroupName, karpv1.Group, awsv1.Group, joinerv1.Group}, given.Group) &&
		given.Kind != joinerv1.InstanceCatalogKind && len(r.scheme().VersionsForGroupKind(given)) == 0
}
