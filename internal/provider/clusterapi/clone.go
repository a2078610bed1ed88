package clusterapi

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"

	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/provider/offer"
)

// launch is the choice that was made for a NodeClaim. It is stored with the Machine in one
// write, so that whoever comes next finishes this launch instead of choosing again.
type launch struct {
	// Templates are those to clone: the bootstrap template, if there is one, and the infrastructure template.
	Templates   []reference         `json:"templates"`
	Revision    string              `json:"revision"`
	Labels      map[string]string   `json:"labels"`
	Capacity    corev1.ResourceList `json:"capacity"`
	Allocatable corev1.ResourceList `json:"allocatable"`
}

// newMachine returns the NodeClaim's Machine, whose references name clones that do not exist yet.
func newMachine(claim *karpv1.NodeClaim, t *template, choice offer.Candidate) (*unstructured.Unstructured, error) {
	object := &unstructured.Unstructured{Object: map[string]any{"spec": runtime.DeepCopyJSON(t.machineSpec)}}
	object.SetGroupVersionKind(coreKind("Machine"))
	object.SetNamespace(t.Namespace)
	object.SetName(claim.Name)

	record := launch{Revision: t.revision(), Labels: choice.Labels(), Capacity: choice.Type.Capacity, Allocatable: choice.Type.Allocatable}
	var failures []error
	set := func(value string, path ...string) {
		failures = append(failures, unstructured.SetNestedField(object.Object, value, append([]string{"spec"}, path...)...))
	}
	refer := func(ref reference, path ...string) {
		if ref.Name != "" {
			record.Templates = append(record.Templates, ref)
			set(clonedKind(ref.Kind), append(path, "kind")...)
			set(claim.Name, append(path, "name")...)
		}
	}
	refer(t.Spec.Template.Spec.Bootstrap.ConfigRef, "bootstrap", "configRef")
	refer(t.Spec.Template.Spec.InfrastructureRef, "infrastructureRef")
	if domain := t.domains[choice.Offering.Zone]; domain != "" {
		set(domain, "failureDomain")
	}
	text, err := json.Marshal(record)
	object.SetAnnotations(labels.Merge(t.Spec.Template.Annotations, labels.Set{launchAnnotation: string(text)}))
	object.SetLabels(labels.Merge(t.standAloneLabels(), labels.Set{
		clusterNameLabel: t.Spec.ClusterName, claimUIDLabel: string(claim.UID), joinerv1.MachineDeploymentLabel: t.Name,
	}))
	return object, errors.Join(append(failures, err)...)
}

// standAloneLabels are the template's, less those by which a MachineSet or a ClusterClass would take the Machine for its own.
func (t *template) standAloneLabels() map[string]string {
	kept := maps.Clone(t.Spec.Template.Labels)
	maps.DeleteFunc(kept, func(key, _ string) bool {
		_, selected := t.Spec.Selector.MatchLabels[key]
		domain, _, _ := strings.Cut(key, "/")
		return selected || domain == group || domain == "topology."+group || key == "machine-template-hash"
	})
	// Controllers that run with --watch-filter ignore any object without this label.
	if filter := cmp.Or(t.Spec.Template.Labels[watchFilterLabel], t.Labels[watchFilterLabel]); filter != "" {
		return labels.Merge(kept, labels.Set{watchFilterLabel: filter})
	}
	return kept
}

func clonedKind(templateKind string) string { return strings.TrimSuffix(templateKind, "Template") }

// clone returns the nameless object that a bootstrap or infrastructure template stands for.
func clone(template *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	content, _, err := unstructured.NestedMap(template.Object, "spec", "template")
	object := &unstructured.Unstructured{Object: content}
	object.SetAPIVersion(template.GetAPIVersion())
	object.SetKind(clonedKind(template.GetKind()))
	object.SetNamespace(template.GetNamespace())
	object.SetAnnotations(labels.Merge(object.GetAnnotations(), labels.Set{
		clonedFromAnnotation: template.GetName(), clonedKindAnnotation: template.GroupVersionKind().GroupKind().String(),
	}))
	if err == nil && isKubeadm(object) {
		err = addUnregistered(object)
	}
	if err != nil {
		return nil, fmt.Errorf("cloning %s %s: %w", template.GetKind(), template.GetName(), err)
	}
	return object, nil
}
