package kube

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"github.com/joiner-autoscaler/joiner/internal/kube/kubetest"
)

func TestCoveringFindsEachBudgetOnce(t *testing.T) {
	var budgets []*policyv1.PodDisruptionBudget
	for name, selector := range map[string]string{
		"labels":    "matchLabels: {app: web}",
		"in":        "matchExpressions: [{key: app, operator: In, values: [web, db, web]}]",
		"both":      "matchLabels: {tier: front}, matchExpressions: [{key: app, operator: In, values: [db]}]",
		"not-in":    "matchExpressions: [{key: app, operator: NotIn, values: [web]}]",
		"no-values": "matchExpressions: [{key: app, operator: In}]",
	} {
		budgets = append(budgets,
			kubetest.Parse[policyv1.PodDisruptionBudget](t, "metadata: {name: "+name+"}, spec: {selector: {"+selector+"}}"))
	}
	index := NewPDBs(budgets)
	for labels, want := range map[string]string{
		"app: web": "in labels", "app: db": "in not-in", "app: db, tier: front": "both in not-in", "": "not-in",
	} {
		var got []string
		for _, budget := range index.Covering(kubetest.Parse[corev1.Pod](t, "metadata: {labels: {"+labels+"}}")) {
			got = append(got, budget.Name)
		}
		if strings.Join(got, " ") != want {
			t.Errorf("a pod with {%s} is covered by %q, want %s", labels, got, want)
		}
	}
}
