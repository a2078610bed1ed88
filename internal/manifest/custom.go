package manifest

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/joiner-autoscaler/joiner/internal/manifest/document"
	"github.com/joiner-autoscaler/joiner/internal/planner"
)

// customWorkload is an object that makes pods, of a kind that has no list in a Set.
type customWorkload struct {
	id     planner.Workload
	owners []metav1.OwnerReference
	// nameLabel is as nameLabelOf gives it.
	nameLabel string
	// layout is nil if its pods cannot be told from it.
	layout   *layout
	replicas int64
	// groups are its pods for each replica.
	groups []podGroup
	// templateFrom is a Rollout's workloadRef, and scalesDown says that the Rollout takes that workload's place.
	templateFrom planner.Workload
	scalesDown   bool
	// clusters are the RayClusters that its status names.
	clusters []string
	// idle says that it starts no pods: it is suspended, finished or being deleted.
	idle bool
	// edited says that it came from an overlay, so that its pods may be of an older spec.
	edited bool
	// generated says that its name is only a prefix so far.
	generated bool
}

type podGroup struct {
	template *corev1.PodTemplateSpec
	count    int64
}

// readCustom returns nil for an object that makes no pods.
func (r *reader) readCustom(source *document.Object) (*customWorkload, []string, error) {
	kind, root := source.GroupVersionKind().GroupKind(), &fields{value: source.Object}
	layout := layoutOf(kind)
	if layout == nil && !mayMakePods(kind, root.at("spec"), source.Stored()) || isOccasionalHelmHook(source) && !source.Stored() {
		return nil, nil, nil
	}
	w := &customWorkload{
		id:     planner.Workload{Kind: kind.Kind, Namespace: cmp.Or(source.GetNamespace(), r.namespace), Name: source.GetName()},
		owners: source.GetOwnerReferences(), replicas: 1, idle: source.GetDeletionTimestamp() != nil || hasFinished(layout, root),
		nameLabel: nameLabelOf(kind),
	}
	if w.id.Name == "" {
		w.id.Name, w.generated = source.GetGenerateName(), true
	}
	if layout == nil {
		w.idle = w.idle || root.at("spec.replicas") == int64(0) || root.at("spec.suspend") == true
		return w, nil, nil
	}
	w.idle = w.idle || layout.suspend != "" && root.at(layout.suspend) == true
	if layout.replicas != "" {
		w.replicas = root.count(layout.replicas, 1)
	}
	w.clusters = []string{
		root.text("status.rayClusterName"), root.text("status.activeServiceStatus.rayClusterName"),
		root.text("status.pendingServiceStatus.rayClusterName"),
	}
	if name := root.text("spec.workloadRef.name"); name != "" {
		kind := cmp.Or(root.text("spec.workloadRef.kind"), "Deployment")
		w.templateFrom = planner.Workload{Kind: kind, Namespace: w.id.Namespace, Name: name}
		w.scalesDown = slices.Contains([]string{"onsuccess", "progressively"}, strings.ToLower(root.text("spec.workloadRef.scaleDown")))
		w.layout = layout
		return w, nil, root.err
	}
	warnings, err := r.readGroups(w, layout, root, source.Stored())
	// A RayJob that selects a running cluster makes none.
	if len(w.groups) == 0 && root.at("spec.clusterSelector") != nil {
		w.idle = true
	}
	return w, warnings, cmp.Or(root.err, err)
}

// readGroups gives w its groups, and its layout if every template is where that says.
func (r *reader) readGroups(w *customWorkload, layout *layout, root *fields, stored bool) (warnings []string, err error) {
	for _, role := range layout.roles {
		for _, part := range root.each(role.at) {
			at := slices.IndexFunc(role.templates, func(path string) bool { return part.at(path) != nil })
			if at < 0 {
				w.groups = nil
				return nil, nil
			}
			template, more, err := r.readTemplate(part.pathTo(role.templates[at]), part.at(role.templates[at]), stored)
			group := podGroup{template: template, count: 1}
			if role.count != nil {
				group.count = role.count(part)
			}
			if err := cmp.Or(err, part.err); err != nil {
				return nil, err
			}
			if w.nameLabel != "" {
				template.Labels = merged(map[string]string{w.nameLabel: w.id.Name}, template.Labels)
			}
			w.groups, warnings = append(w.groups, group), append(warnings, more...)
		}
	}
	if len(w.groups) > 0 {
		w.layout = layout
	}
	return warnings, nil
}

// readTemplate decodes, defaults and checks a template as it would a PodTemplate's.
func (r *reader) readTemplate(path string, value any, stored bool) (*corev1.PodTemplateSpec, []string, error) {
	source, object := &document.Object{Origin: path}, &corev1.PodTemplate{}
	source.Object = map[string]any{"template": value}
	if stored {
		source.SetResourceVersion("1")
	}
	// An error names the field from the PodTemplate on, and the user knows it from the workload on.
	relocated := func(err error) error { return errors.New(strings.Replace(err.Error(), path+": template", path, 1)) }
	warnings, err := r.decoder.Decode(source, object)
	if err != nil {
		return nil, nil, relocated(err)
	}
	setDefaults(object, true)
	if !stored {
		var c checker
		c.fields(object)
		if err := firstError(c.problems); err != nil {
			return nil, nil, relocated(source.WrapError(err))
		}
	}
	return &object.Template, append(warnings, likelyMistakes(object)...), nil
}

// hasFinished is false for a kind that keeps a number of replicas running. A Rollout is Completed whenever no update is under way.
func hasFinished(layout *layout, root *fields) bool {
	if layout != nil && layout.replicas != "" {
		return false
	}
	states := []string{"status.jobDeploymentStatus", "status.applicationState.state", "status.phase"}
	final := []string{"Complete", "Completed", "COMPLETED", "Succeeded", "Failed", "FAILED"}
	return slices.ContainsFunc(root.each("status.conditions.*"), func(condition *fields) bool {
		return condition.text("status") == string(metav1.ConditionTrue) && slices.Contains(final, condition.text("type"))
	}) || slices.ContainsFunc(states, func(path string) bool {
		return slices.Contains(final, root.text(path))
	})
}
