package engine

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
)

func (f *fixture) markUnhealthy(name, reason string) {
	named(f.NodeClaims, name).EditConditions(f.now).Set(joinerv1.ConditionUnhealthy, metav1.ConditionTrue, reason, "it has shown a fault")
}

// stopKubelet makes a node and its pods look as they do half an hour after the kubelet's last report.
func (f *fixture) stopKubelet(name string) {
	ready := &named(f.Nodes, name).Status.Conditions[0]
	ready.Status, ready.LastTransitionTime = corev1.ConditionUnknown, metav1.NewTime(f.now.Add(-30*time.Minute))
	for _, pod := range f.Pods {
		if pod.Spec.NodeName == name {
			f.setReady(pod, false)
		}
	}
}

// cover puts every pod under one PodDisruptionBudget.
func (f *fixture) cover(maxUnavailable, allowed int32) {
	f.Budgets = []*policyv1.PodDisruptionBudget{{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "all"},
		Spec:       policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{}, MaxUnavailable: new(intstr.FromInt32(maxUnavailable))},
		Status:     policyv1.PodDisruptionBudgetStatus{DisruptionsAllowed: allowed},
	}}
}

func (f *fixture) bootReplacements() {
	for _, claim := range f.NodeClaims {
		if claim.Status.ProviderID == "" {
			f.boot(claim, "small")
		}
	}
}

// started lists each move as its reason, its nodes and its number of launches.
func (f *fixture) started() string {
	var moves []string
	for _, start := range f.done.Start {
		moves = append(moves, fmt.Sprint(start.Reason, " ", start.Nodes, " ", start.Launches))
	}
	return strings.Join(moves, ", ")
}

func (f *fixture) expectEvent(reason, text string) {
	f.t.Helper()
	var messages []string
	for _, event := range f.done.Events {
		if event.Reason == reason && !slices.Contains(messages, event.Message) {
			messages = append(messages, event.Message)
		}
	}
	if !strings.Contains(strings.Join(messages, "\n"), text) {
		f.t.Errorf("no %s event says %q: %q", reason, text, messages)
	}
}

func TestRepair(t *testing.T) {
	const repair = "Unhealthy [sick] 1"
	protected := map[string]string{karpv1.AnnotationDoNotDisrupt: "true"}
	budgets := func(budgets ...karpv1.Budget) func(*fixture) {
		return func(f *fixture) { f.pool.Spec.Disruption.Budgets = budgets }
	}
	tests := map[string]struct {
		change           func(*fixture)
		started, evicted string
		blocked          string
	}{
		"a Ready node is drained":               {change: func(*fixture) {}, started: repair, evicted: "sick"},
		"a static pool's too":                   {change: func(f *fixture) { f.pool.Spec.Replicas = new(int64(1)) }, started: repair, evicted: "sick"},
		"a budget with no reasons passes it by": {change: budgets(karpv1.Budget{Nodes: "0"}), started: repair, evicted: "sick"},
		"a budget for Unhealthy stops it": {
			change:  budgets(karpv1.Budget{Nodes: "0", Reasons: []karpv1.DisruptionReason{karpv1.DisruptionUnhealthy}}),
			blocked: "allow no Unhealthy node",
		},
		"a pause stops it": {change: func(f *fixture) { f.Pauses = []*joinerv1.DisruptionPause{{}} }, blocked: "paused"},
		"do-not-repair stops it": {
			change:  func(f *fixture) { f.Nodes[0].Annotations = map[string]string{karpv1.AnnotationDoNotRepair: "true"} },
			blocked: "do-not-repair",
		},
		"do-not-disrupt on the node does not": {change: func(f *fixture) { f.Nodes[0].Annotations = protected }, started: repair, evicted: "sick"},
		"do-not-disrupt on a pod does":        {change: func(f *fixture) { f.Pods[0].Annotations = protected }, blocked: "do-not-disrupt"},
		"unless the drain has a deadline": {
			change:  func(f *fixture) { f.Pods[0].Annotations, f.NodeClaims[0].Spec.TerminationGracePeriod = protected, "1h" },
			started: repair,
		},
		"a budget that never allows an eviction stops it": {change: func(f *fixture) { f.cover(0, 0) }, blocked: "default/all"},
		"unless the pod is not Ready": {
			change: func(f *fixture) { f.cover(0, 0); f.setReady(f.Pods[0], false) }, started: repair, evicted: "sick",
		},
		"a node that is down is not drained, whatever protects its pods": {
			change: func(f *fixture) { f.stopKubelet("sick"); f.cover(0, 0); f.Pods[0].Annotations = protected }, started: repair,
		},
		"a StatefulSet's pod that is stuck terminating gets its node first": {
			change: func(f *fixture) {
				f.stopKubelet("sick")
				f.Pods[0].OwnerReferences[0].Kind, f.Pods[0].DeletionTimestamp = "StatefulSet", new(metav1.NewTime(f.now.Add(-time.Hour)))
			},
			started: repair,
		},
		"a ReplicaSet's has its successor already": {
			change: func(f *fixture) {
				f.stopKubelet("sick")
				f.Pods[0].DeletionTimestamp = new(metav1.NewTime(f.now.Add(-time.Hour)))
			},
			started: "Unhealthy [sick] 0",
		},
		"one of many stays": {
			change: func(f *fixture) { f.markUnhealthy("sick", joinerv1.ReasonTooManyUnhealthyNodes) }, blocked: "it has shown a fault",
		},
		"one of many is still replaced for drift": {
			change: func(f *fixture) {
				f.markUnhealthy("sick", joinerv1.ReasonTooManyUnhealthyNodes)
				f.NodeClaims[0].EditConditions(f.now).SetTrue(karpv1.ConditionDrifted)
			},
			started: "Drifted [sick] 1", evicted: "sick",
		},
		"pods with nowhere to go keep it": {change: func(f *fixture) { f.Pods[0].Spec.NodeSelector = map[string]string{"a": "b"} }, blocked: "nowhere else"},
	}
	for name, tc := range tests {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.pool.Spec.Disruption.ConsolidateAfter = karpv1.Never
			f.run("sick", "small", "2")
			f.markUnhealthy("sick", joinerv1.ReasonToleranceExceeded)
			tc.change(f)
			f.pass(20 * time.Second)
			f.expect("moves", f.started(), tc.started)
			if strings.HasSuffix(tc.started, "1") {
				f.expect("removed before the replacement is up", f.deleted()+f.evictedFrom(), "")
			}
			f.bootReplacements()
			f.pass(40 * time.Second)
			f.expect("evicted", f.evictedFrom(), tc.evicted)
			if tc.blocked != "" {
				f.expect("deleted", f.deleted(), "")
				f.expectEvent("NodeRepairBlocked", tc.blocked)
			} else {
				f.expect("deleted", f.deleted(), "sick")
			}
		})
	}
}

// Nodes that are not Ready use up the budgets of other reasons, and must not use up that of their own repair.
func TestDeadNodesAreRepairedAtThePaceOfTheirBudget(t *testing.T) {
	for nodes, want := range map[string]string{"1": "a", "2": "a b"} {
		f := newFixture(t)
		f.pool.Spec.Disruption.ConsolidateAfter = karpv1.Never
		f.pool.Spec.Disruption.Budgets = []karpv1.Budget{{Nodes: nodes, Reasons: []karpv1.DisruptionReason{karpv1.DisruptionUnhealthy}}}
		for _, name := range []string{"a", "b", "c"} {
			f.run(name, "small")
			f.stopKubelet(name)
			f.markUnhealthy(name, joinerv1.ReasonToleranceExceeded)
		}
		f.pass(time.Minute)
		f.expect("deleted", f.deleted(), want)
		f.expectEvent("NodeRepairBlocked", noRepairBudget)
		f.finishTerminations()
		f.pass(time.Minute)
		f.expect("deleted next", f.deleted(), map[string]string{"1": "b", "2": "c"}[nodes])
	}
}

func TestARepairIsUndone(t *testing.T) {
	for why, change := range map[string]func(*fixture){
		"no longer unhealthy":  func(f *fixture) { f.NodeClaims[0].EditConditions(f.now).Remove(joinerv1.ConditionUnhealthy) },
		"it has shown a fault": func(f *fixture) { f.markUnhealthy("sick", joinerv1.ReasonTooManyUnhealthyNodes) },
		"do-not-repair":        func(f *fixture) { f.Nodes[0].Annotations = map[string]string{karpv1.AnnotationDoNotRepair: "true"} },
	} {
		f := newFixture(t)
		f.run("sick", "small", "2")
		f.markUnhealthy("sick", joinerv1.ReasonToleranceExceeded)
		f.pass(10 * time.Second)
		change(f)
		f.pass(10 * time.Second)
		f.expectGivenUp(why)
		f.expect("deleted", f.deleted(), f.NodeClaims[1].Name)
		f.expect("closed", f.tainted(joinerv1.ClosedTaintKey), "")
	}
}

func TestARepairGetsTheBudgetBeforeDrift(t *testing.T) {
	f := newFixture(t)
	f.pool.Spec.Disruption.Budgets = []karpv1.Budget{{Nodes: "1", Reasons: karpv1.DisruptionReasons()}}
	f.run("drifted", "small", "2")
	f.NodeClaims[0].EditConditions(f.now).SetTrue(karpv1.ConditionDrifted)
	f.run("sick", "small", "1500m")
	f.markUnhealthy("sick", joinerv1.ReasonToleranceExceeded)
	f.pass(time.Minute)
	f.expect("moves", f.started(), "Unhealthy [sick] 1")
}
