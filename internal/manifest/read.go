// Package manifest reads the objects on which a plan depends, from files or from a
// cluster, and treats those from files as an API server would: defaults, then checks.
package manifest

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"sync"

	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/joiner-autoscaler/joiner/api"
	awsv1 "github.com/joiner-autoscaler/joiner/api/aws/v1"
	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	"github.com/joiner-autoscaler/joiner/internal/manifest/convert"
	"github.com/joiner-autoscaler/joiner/internal/manifest/document"
	"github.com/joiner-autoscaler/joiner/internal/snapshot"
)

// Set is what was read.
type Set struct {
	snapshot.Objects
	EC2NodeClasses []*awsv1.EC2NodeClass
	SimNodeClasses []*joinerv1.SimNodeClass
	// Autoscalers are those of pods, as they were read. ReadCluster leaves out the vertical ones, which change no plan.
	Autoscalers []*document.Object
	// Kubelets are by pool name: the settings of older pools whose NodeClass is not in the input.
	Kubelets map[string]*awsv1.Kubelet
	// Uncounted are those of the Budgets that came without a status, which is not the same as one that allows no eviction.
	Uncounted []Edit
	// Forbidden names the kinds that ReadCluster had no permission to list, and did without. Each has a warning too.
	Forbidden []string
	// Warnings are one line each.
	Warnings []string

	custom []*customWorkload
}

// Read reads files and folders, and stdin for the path "-". Objects of older
// Karpenter APIs arrive as v1. An error is one line: file, object, field and cause.
func Read(paths []string, stdin io.Reader) (*Set, error) {
	reader := newReader()
	entries, err := document.Read(paths, stdin, reader.take)
	if err != nil {
		return nil, err
	}
	return reader.complete(entries)
}

// complete is assemble for entries that are the whole input.
func (r *reader) complete(entries []entry) (*Set, error) {
	set, err := r.assemble(entries)
	if err != nil {
		return nil, err
	}
	return set, set.resolveDemand(r.kinds)
}

type reader struct {
	kinds   []*kind
	scheme  func() *runtime.Scheme
	decoder *document.Decoder
	// namespace is that of an operator's workload that names none.
	namespace string
}

func newReader() *reader {
	decoder := &document.Decoder{Irrelevant: []string{
		"args", "automountServiceAccountToken", "command", "dnsConfig", "dnsPolicy", "enableServiceLinks", "env", "envFrom",
		"hostAliases", "image", "imagePullPolicy", "imagePullSecrets", "lifecycle", "livenessProbe", "minReadySeconds",
		"progressDeadlineSeconds", "readinessProbe", "revisionHistoryLimit", "securityContext", "serviceAccountName",
		"startupProbe", "terminationMessagePath", "terminationMessagePolicy", "volumeMounts", "workingDir",
	}, Needs: map[string]string{"spec.discount": "a percentage, such as 30%"}}
	return &reader{kinds: allKinds(), scheme: sync.OnceValue(api.NewScheme), decoder: decoder, namespace: metav1.NamespaceDefault}
}

// entry is the result of reading one object of the input.
type entry struct {
	// deferred is the object as it was read, if its meaning may depend on others.
	deferred *document.Object
	// autoscaler is the object as it was read, if it scales pods.
	autoscaler *document.Object
	// custom is set for an operator's workload.
	custom *customWorkload
	// selector is set for a Service or a ReplicationController.
	selector metav1.Object
	// kind and object are nil for an object that is skipped.
	kind      *kind
	object    metav1.Object
	title     string
	warnings  []string
	hasStatus bool
}

func (r *reader) take(object *document.Object) (entry, error) {
	if convert.Concerns(object) {
		return entry{deferred: object}, nil
	}
	return r.admit(object)
}

// admit decodes, defaults and checks an object, which it may change.
func (r *reader) admit(source *document.Object) (entry, error) {
	result := entry{title: source.String()}
	k, err := r.kindOf(source)
	switch {
	case isKustomization(source):
		result.warnings = []string{
			"a kustomization is not applied, so its patches and replicas are missing; give the output of kustomize build",
		}
		return result, nil
	case isNoManifest(source):
		return result, nil
	case err != nil:
		return result, source.WrapError(err)
	case isAutoscaler(source):
		result.autoscaler = source
		return result, nil
	case k == nil:
		result.selector = r.selectorOf(source)
		if result.custom, result.warnings, err = r.readCustom(source); err != nil {
			return result, source.WrapError(err)
		}
		return result, nil
	}

	unstructured.RemoveNestedField(source.Object, "metadata", "managedFields")
	if source.Stored() {
		r.trim(source)
	}
	moved, err := convert.DropMovedFields(source)
	if err != nil {
		return result, source.WrapError(err)
	}
	if k.schema != nil {
		k.schema().Default(source.Object)
	}
	object := k.empty()
	if result.warnings, err = r.decoder.Decode(source, object); err != nil {
		return result, err
	}
	if isOccasionalHelmHook(object) && !source.Stored() {
		return result, nil
	}
	setDefaults(object, k.namespaced)
	if err := validate(source, object, k); err != nil {
		return result, source.WrapError(err)
	}
	status, _ := source.Object["status"].(map[string]any)
	result.kind, result.object, result.hasStatus = k, object, len(status) > 0
	result.warnings = slices.Concat(moved, result.warnings, likelyMistakes(object))
	return result, nil
}

// assemble converts the deferred entries, and gathers all into a Set.
func (r *reader) assemble(entries []entry) (*Set, error) {
	var waiting []*document.Object
	for _, e := range entries {
		if e.deferred != nil {
			waiting = append(waiting, e.deferred)
		}
	}
	set := &Set{}
	var conversion *convert.Result
	// Beside v1 pools alone the old names mean nothing, and the plan must show that.
	if first := slices.IndexFunc(waiting, convert.IsOutdated); first >= 0 {
		var err error
		if conversion, err = convert.Convert(waiting); err != nil {
			return nil, err
		}
		set.Kubelets = conversion.Kubelets
		set.Warnings = append(set.Warnings,
			fmt.Sprintf("%s: older Karpenter objects are read as v1; joiner convert shows how", waiting[first]))
	}

	admitted := make([]entry, 0, len(entries))
	for _, e := range entries {
		if e.deferred == nil {
			admitted = append(admitted, e)
			continue
		}
		objects := []*document.Object{e.deferred}
		if conversion != nil {
			objects = conversion.Outputs[e.deferred]
		}
		for _, object := range objects {
			e, err := r.admit(object)
			if err != nil {
				return nil, err
			}
			admitted = append(admitted, e)
		}
	}

	for i, e := range admitted {
		if w := e.custom; w != nil {
			if w.generated {
				w.id.Name += strconv.Itoa(i + 1)
			}
			set.custom = append(set.custom, w)
		}
		if e.autoscaler != nil {
			set.Autoscalers = append(set.Autoscalers, e.autoscaler)
		}
	}
	set.addSelectors(admitted)
	var total int64
	for _, e := range withoutDuplicates(admitted) {
		total += podCount(e.object)
		if total > maxPods {
			return nil, fmt.Errorf("%s: with its replicas the input passes the limit of %d pods", e.title, maxPods)
		}
		e.kind.addTo(set, e.object)
		if _, isBudget := e.object.(*policyv1.PodDisruptionBudget); isBudget && !e.hasStatus {
			set.Uncounted = append(set.Uncounted, Edit{Kind: e.kind.name, New: e.object})
		}
	}
	set.Warnings = append(set.Warnings, warningsOf(admitted)...)
	return set, nil
}

// withoutDuplicates returns the entries that hold an object. As with kubectl apply, of two objects
// with one name the later wins; if they differ, it gets a warning in entries.
func withoutDuplicates(entries []entry) []entry {
	type identity struct {
		kind            *kind
		namespace, name string
	}
	positions := make(map[identity]int, len(entries))
	unique := make([]entry, 0, len(entries))
	for i, e := range entries {
		if e.object == nil {
			continue
		}
		if e.object.GetName() == "" {
			e.object.SetName(fmt.Sprintf("%s%d", e.object.GetGenerateName(), i+1))
		}
		id := identity{e.kind, e.object.GetNamespace(), e.object.GetName()}
		position, seen := positions[id]
		if !seen {
			positions[id] = len(unique)
			unique = append(unique, e)
			continue
		}
		earlier := unique[position]
		if !equality.Semantic.DeepEqual(earlier.object, e.object) {
			entries[i].warnings = append(entries[i].warnings, "replaces a different duplicate, "+earlier.title)
		}
		// An edit of a dumped workload still owns that workload's pods.
		if e.object.GetUID() == "" {
			e.object.SetUID(earlier.object.GetUID())
		}
		unique[position] = e
	}
	return unique
}

// warningsOf gives each warning once, with the first object that caused it.
func warningsOf(entries []entry) []string {
	var warnings, texts []string
	counts := map[string]int{}
	for _, e := range entries {
		for _, text := range slices.Compact(slices.Sorted(slices.Values(e.warnings))) {
			counts[text]++
			if counts[text] == 1 {
				warnings, texts = append(warnings, e.title+": "+text), append(texts, text)
			}
		}
	}
	for i, text := range texts {
		if others := counts[text] - 1; others > 0 {
			warnings[i] += fmt.Sprintf(" (and in %d more)", others)
		}
	}
	return warnings
}
