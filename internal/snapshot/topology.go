package snapshot

import (
	"fmt"
	"iter"
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/joiner-autoscaler/joiner/internal/kube"
	"github.com/joiner-autoscaler/joiner/internal/planner"
)

func requiredAffinity(spec *corev1.PodSpec) []corev1.PodAffinityTerm {
	if spec.Affinity == nil || spec.Affinity.PodAffinity == nil {
		return nil
	}
	return spec.Affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution
}

func requiredAntiAffinity(spec *corev1.PodSpec) []corev1.PodAffinityTerm {
	if spec.Affinity == nil || spec.Affinity.PodAntiAffinity == nil {
		return nil
	}
	return spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution
}

func preferredTerms(spec *corev1.PodSpec) (affinity, antiAffinity []corev1.WeightedPodAffinityTerm) {
	if spec.Affinity != nil && spec.Affinity.PodAffinity != nil {
		affinity = spec.Affinity.PodAffinity.PreferredDuringSchedulingIgnoredDuringExecution
	}
	if spec.Affinity != nil && spec.Affinity.PodAntiAffinity != nil {
		antiAffinity = spec.Affinity.PodAntiAffinity.PreferredDuringSchedulingIgnoredDuringExecution
	}
	return affinity, antiAffinity
}

// affinity converts the required terms. Each gets the selector of them all, as in kube-scheduler.
func (r *podReader) affinity(pod *corev1.Pod) []planner.PodTerm {
	var terms []planner.PodTerm
	together := planner.PodSelector{AllNamespaces: true}
	for _, source := range requiredAffinity(&pod.Spec) {
		term := r.podTerm(pod, source)
		together = intersection(together, term.Pods)
		if !slices.ContainsFunc(terms, func(t planner.PodTerm) bool { return t.Key == term.Key }) {
			terms = append(terms, term)
		}
	}
	for i := range terms {
		terms[i].Pods = together
	}
	return terms
}

func intersection(a, b planner.PodSelector) planner.PodSelector {
	both := planner.PodSelector{AllNamespaces: a.AllNamespaces && b.AllNamespaces, Labels: canonical(slices.Concat(a.Labels, b.Labels))}
	if a.AllNamespaces {
		a, b = b, a
	}
	both.Namespaces = a.Namespaces
	// Terms with the same namespaceSelector share their list.
	shared := len(a.Namespaces) > 0 && len(a.Namespaces) == len(b.Namespaces) && &a.Namespaces[0] == &b.Namespaces[0]
	if !b.AllNamespaces && !shared {
		both.Namespaces = slices.DeleteFunc(slices.Clone(a.Namespaces), func(namespace string) bool {
			_, found := slices.BinarySearch(b.Namespaces, namespace)
			return !found
		})
	}
	return both
}

func (r *podReader) antiAffinity(pod *corev1.Pod) []planner.PodTerm {
	return r.selectingTerms(pod, requiredAntiAffinity(&pod.Spec))
}

// selectingTerms converts the terms that select any pod at all.
func (r *podReader) selectingTerms(pod *corev1.Pod, sources []corev1.PodAffinityTerm) []planner.PodTerm {
	var terms []planner.PodTerm
	for _, source := range sources {
		if term := r.podTerm(pod, source); term.Pods.AllNamespaces || len(term.Pods.Namespaces) > 0 {
			terms = append(terms, term)
		}
	}
	return terms
}

func (r *podReader) podTerm(pod *corev1.Pod, source corev1.PodAffinityTerm) planner.PodTerm {
	term := planner.PodTerm{Key: kube.StableKey(source.TopologyKey)}
	if source.LabelSelector == nil {
		return term
	}
	term.Pods.Labels = podLabelTerm(pod, source.LabelSelector, source.MatchLabelKeys, source.MismatchLabelKeys)
	switch {
	case source.NamespaceSelector != nil:
		selector := labelTerm(source.NamespaceSelector)
		if term.Pods.AllNamespaces = len(selector) == 0; !term.Pods.AllNamespaces {
			term.Pods.Namespaces = r.namespaces.selected(source.Namespaces, selector)
		}
	case len(source.Namespaces) > 0:
		term.Pods.Namespaces = sortedSet(source.Namespaces)
	default:
		term.Pods.Namespaces = []string{pod.Namespace}
	}
	return term
}

// podLabelTerm converts a selector, and adds the pod's own values of the keys that must, or must not, match.
func podLabelTerm(pod *corev1.Pod, selector *metav1.LabelSelector, match, mismatch []string) planner.Term {
	term := labelTerm(selector)
	add := func(keys []string, operator planner.Operator) {
		for _, key := range keys {
			if value, present := pod.Labels[key]; present {
				term = append(term, planner.Requirement{Key: key, Operator: operator, Values: []string{value}})
			}
		}
	}
	add(match, planner.In)
	add(mismatch, planner.NotIn)
	return canonical(term)
}

// spreads converts the constraints of one kind. One with a missing or empty selector counts
// no pod, but still keeps its pods to nodes that have its key.
func spreads(pod *corev1.Pod, kind corev1.UnsatisfiableConstraintAction) []planner.Spread {
	var converted []planner.Spread
	for _, source := range pod.Spec.TopologySpreadConstraints {
		if source.WhenUnsatisfiable != kind {
			continue
		}
		spread := planner.Spread{
			PodTerm:        planner.PodTerm{Key: kube.StableKey(source.TopologyKey)},
			MaxSkew:        max(int(source.MaxSkew), 1),
			MinDomains:     int(ptr.Deref(source.MinDomains, 0)),
			IgnoreSelector: ptr.Deref(source.NodeAffinityPolicy, "") == corev1.NodeInclusionPolicyIgnore,
			HonorTaints:    ptr.Deref(source.NodeTaintsPolicy, "") == corev1.NodeInclusionPolicyHonor,
		}
		if source.LabelSelector != nil {
			if labels := podLabelTerm(pod, source.LabelSelector, source.MatchLabelKeys, nil); len(labels) > 0 {
				spread.Pods = planner.PodSelector{Namespaces: []string{pod.Namespace}, Labels: labels}
			}
		}
		converted = append(converted, spread)
	}
	return converted
}

// topologyFault names a rule among pods that the API server would refuse, or returns "".
func topologyFault(spec *corev1.PodSpec) string {
	for _, spread := range spec.TopologySpreadConstraints {
		if spread.WhenUnsatisfiable != corev1.DoNotSchedule && spread.WhenUnsatisfiable != corev1.ScheduleAnyway {
			return "has a topology spread constraint whose whenUnsatisfiable is neither DoNotSchedule nor ScheduleAnyway"
		}
		if spread.MaxSkew < 1 {
			return "has a topology spread constraint whose maxSkew is not at least 1"
		}
	}
	for rule := range podRules(spec) {
		if rule.TopologyKey == "" {
			return "has a pod affinity term or topology spread constraint with no topologyKey"
		}
		for _, r := range ptr.Deref(rule.LabelSelector, metav1.LabelSelector{}).MatchExpressions {
			switch r.Operator {
			case metav1.LabelSelectorOpIn, metav1.LabelSelectorOpNotIn, metav1.LabelSelectorOpExists, metav1.LabelSelectorOpDoesNotExist:
			default:
				return fmt.Sprintf("selects pods by %s with %q, which is not In, NotIn, Exists or DoesNotExist", r.Key, r.Operator)
			}
		}
	}
	return ""
}

// podRules yields every rule of a pod, required or preferred, that selects other pods.
func podRules(spec *corev1.PodSpec) iter.Seq[corev1.PodAffinityTerm] {
	return func(yield func(corev1.PodAffinityTerm) bool) {
		for _, terms := range [...][]corev1.PodAffinityTerm{requiredAffinity(spec), requiredAntiAffinity(spec)} {
			for _, term := range terms {
				if !yield(term) {
					return
				}
			}
		}
		affinity, antiAffinity := preferredTerms(spec)
		for _, terms := range [...][]corev1.WeightedPodAffinityTerm{affinity, antiAffinity} {
			for _, term := range terms {
				if !yield(term.PodAffinityTerm) {
					return
				}
			}
		}
		for _, spread := range spec.TopologySpreadConstraints {
			if !yield(corev1.PodAffinityTerm{
				LabelSelector: spread.LabelSelector, TopologyKey: spread.TopologyKey, MatchLabelKeys: spread.MatchLabelKeys,
			}) {
				return
			}
		}
	}
}

// selectedKeys returns the pod labels that any pod or template selects by.
func selectedKeys(objects *Objects) map[string]bool {
	all := map[string]bool{}
	for _, template := range objects.Templates() {
		addSelectedKeys(all, &template.Spec)
	}
	var merging sync.Mutex
	inParallel(len(objects.Pods), 2048, func(from, to int) {
		keys := map[string]bool{}
		for _, pod := range objects.Pods[from:to] {
			addSelectedKeys(keys, &pod.Spec)
		}
		merging.Lock()
		defer merging.Unlock()
		maps.Copy(all, keys)
	})
	return all
}

func addSelectedKeys(keys map[string]bool, spec *corev1.PodSpec) {
	for rule := range podRules(spec) {
		if rule.LabelSelector == nil {
			continue
		}
		for key := range rule.LabelSelector.MatchLabels {
			keys[key] = true
		}
		for _, r := range rule.LabelSelector.MatchExpressions {
			keys[r.Key] = true
		}
		for _, key := range slices.Concat(rule.MatchLabelKeys, rule.MismatchLabelKeys) {
			keys[key] = true
		}
	}
}
