package kube

import (
	"fmt"
	"iter"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
)

// PDBs tells how the Eviction API would answer for a pod. It is safe for concurrent use.
type PDBs struct {
	namespaces map[string]*namespacePDBs
	// exempt may be nil.
	exempt func(*corev1.Pod) bool
}

// namespacePDBs indexes each budget by one label that it requires, so that a pod is
// tested against few of them.
type namespacePDBs struct {
	keys    []string
	byLabel map[[2]string][]selectingPDB
	others  []selectingPDB
}

type selectingPDB struct {
	*policyv1.PodDisruptionBudget
	// selector is parsed when first needed, since most uses of an index concern few of its budgets.
	selector func() labels.Selector
}

// NewPDBs indexes PodDisruptionBudgets. One with a malformed selector covers no pod.
func NewPDBs(budgets []*policyv1.PodDisruptionBudget) *PDBs {
	index := &PDBs{namespaces: map[string]*namespacePDBs{}}
	sharing := map[[2]string]int{}
	for _, budget := range budgets {
		for key, values := range requiredLabels(budget.Spec.Selector) {
			for _, value := range values {
				sharing[[2]string{key, value}]++
			}
		}
	}
	for _, budget := range budgets {
		if budget.Spec.Selector == nil {
			continue
		}
		selector := sync.OnceValue(func() labels.Selector {
			parsed, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
			if err != nil {
				return labels.Nothing()
			}
			return parsed
		})
		namespace := index.namespaces[budget.Namespace]
		if namespace == nil {
			namespace = &namespacePDBs{byLabel: map[[2]string][]selectingPDB{}}
			index.namespaces[budget.Namespace] = namespace
		}
		rarest, fewest, rarestValues := "", math.MaxInt, []string(nil)
		for key, values := range requiredLabels(budget.Spec.Selector) {
			shared := 0
			for _, value := range values {
				shared += sharing[[2]string{key, value}]
			}
			if shared < fewest {
				rarest, fewest, rarestValues = key, shared, values
			}
		}
		if len(rarestValues) == 0 {
			namespace.others = append(namespace.others, selectingPDB{budget, selector})
		} else if !slices.Contains(namespace.keys, rarest) {
			namespace.keys = append(namespace.keys, rarest)
		}
		for _, value := range rarestValues {
			label := [2]string{rarest, value}
			namespace.byLabel[label] = append(namespace.byLabel[label], selectingPDB{budget, selector})
		}
	}
	return index
}

// requiredLabels yields each key that a selected pod must have, with the distinct values that it may have.
func requiredLabels(selector *metav1.LabelSelector) iter.Seq2[string, []string] {
	return func(yield func(string, []string) bool) {
		if selector == nil {
			return
		}
		for key, value := range selector.MatchLabels {
			if !yield(key, []string{value}) {
				return
			}
		}
		for _, r := range selector.MatchExpressions {
			if r.Operator == metav1.LabelSelectorOpIn && !yield(r.Key, slices.Compact(slices.Sorted(slices.Values(r.Values)))) {
				return
			}
		}
	}
}

// Except returns the same budgets, without effect on the pods for which exempt is true. It is called only for pods that are not Ready.
func (p *PDBs) Except(exempt func(*corev1.Pod) bool) *PDBs {
	return &PDBs{namespaces: p.namespaces, exempt: exempt}
}

// Covering returns the budgets that select a pod, sorted by name.
func (p *PDBs) Covering(pod *corev1.Pod) []*policyv1.PodDisruptionBudget {
	namespace := p.namespaces[pod.Namespace]
	if namespace == nil {
		return nil
	}
	var covering []*policyv1.PodDisruptionBudget
	collect := func(candidates []selectingPDB) {
		for _, candidate := range candidates {
			if candidate.selector().Matches(labels.Set(pod.Labels)) {
				covering = append(covering, candidate.PodDisruptionBudget)
			}
		}
	}
	collect(namespace.others)
	for _, key := range namespace.keys {
		collect(namespace.byLabel[[2]string{key, pod.Labels[key]}])
	}
	slices.SortFunc(covering, func(a, b *policyv1.PodDisruptionBudget) int { return strings.Compare(a.Name, b.Name) })
	return covering
}

// binding returns the budgets that the Eviction API would consult. It skips them for a pod
// that is still Pending.
func (p *PDBs) binding(pod *corev1.Pod) []*policyv1.PodDisruptionBudget {
	if pod.Status.Phase == corev1.PodPending || pod.DeletionTimestamp != nil {
		return nil
	}
	covering := p.Covering(pod)
	if len(covering) > 0 && p.exempt != nil && !IsPodReady(pod) && p.exempt(pod) {
		return nil
	}
	return covering
}

// Blocks says why a drain could not evict a pod now because of a budget, or returns "".
func (p *PDBs) Blocks(pod *corev1.Pod, now time.Time) string {
	budgets := p.binding(pod)
	switch {
	case len(budgets) == 0, !IsEvictable(pod, now):
		return ""
	case len(budgets) > 1:
		return fmt.Sprintf("pod %s/%s cannot be evicted while several PodDisruptionBudgets select it (%s and %s)",
			pod.Namespace, pod.Name, budgets[0].Name, budgets[1].Name)
	case budgets[0].Status.DisruptionsAllowed > 0, allowsUnhealthyEviction(budgets[0], pod):
		return ""
	default:
		return fmt.Sprintf("PodDisruptionBudget %s/%s allows no eviction of pod %s", pod.Namespace, budgets[0].Name, pod.Name)
	}
}

// NeverAllows reports whether a pod's eviction will be refused until someone edits a budget.
func (p *PDBs) NeverAllows(pod *corev1.Pod) bool {
	budgets := p.binding(pod)
	if len(budgets) != 1 {
		return len(budgets) > 1
	}
	is := func(value *intstr.IntOrString, texts ...string) bool {
		return value != nil && slices.Contains(texts, value.String())
	}
	spec := budgets[0].Spec
	allowsNone := is(spec.MaxUnavailable, "0", "0%") || is(spec.MinAvailable, "100%")
	return allowsNone && !allowsUnhealthyEviction(budgets[0], pod)
}

// allowsUnhealthyEviction reports whether a pod may be evicted without using the budget, because it is not Ready.
func allowsUnhealthyEviction(budget *policyv1.PodDisruptionBudget, pod *corev1.Pod) bool {
	unready := slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status != corev1.ConditionTrue
	})
	healthy := budget.Status.DesiredHealthy > 0 && budget.Status.CurrentHealthy >= budget.Status.DesiredHealthy
	return unready && (healthy || ptr.Deref(budget.Spec.UnhealthyPodEvictionPolicy, "") == policyv1.AlwaysAllow)
}
