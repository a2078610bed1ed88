package engine

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/rollout"
	"github.com/joiner-autoscaler/joiner/internal/snapshot"
)

// atLimit makes the pool static, with all the nodes that it may have.
func atLimit(f *fixture) {
	f.pool.Spec.Replicas = new(int64(len(f.Nodes)))
	f.pool.Spec.Limits = corev1.ResourceList{karpv1.ResourceNodes: *resource.NewQuantity(*f.pool.Spec.Replicas, resource.DecimalSI)}
}

// inFullReservation puts all nodes in a reservation that has no more room, and lets the pool launch nothing else.
func inFullReservation(f *fixture) {
	f.types = f.types[:1]
	f.types[0].Offerings = []joinerv1.Offering{
		{Zone: "a", CapacityType: karpv1.CapacityTypeReserved, Price: 0.001, Unavailable: true, Reservation: &joinerv1.Reservation{ID: "r"}},
	}
	for i := range f.Nodes {
		f.Nodes[i].Labels[karpv1.LabelCapacityType] = karpv1.CapacityTypeReserved
		f.NodeClaims[i].Labels[karpv1.LabelCapacityType] = karpv1.CapacityTypeReserved
	}
}

func staticInFullReservation(f *fixture) {
	inFullReservation(f)
	f.pool.Spec.Replicas = new(int64(len(f.Nodes)))
}

func poolsThatCannotGrow() map[string]func(*fixture) {
	return map[string]func(*fixture){"at its limit": atLimit, "reserved": inFullReservation, "static and reserved": staticInFullReservation}
}

func TestTerminateFirst(t *testing.T) {
	const first = "Drifted [old] 0"
	sicken := func(f *fixture) {
		f.NodeClaims[0].EditConditions(f.now).Remove(karpv1.ConditionDrifted)
		f.markUnhealthy("old", joinerv1.ReasonToleranceExceeded)
	}
	tests := map[string]struct {
		change         func(*fixture)
		started        string
		event, message string
	}{
		"with the gate": {func(*fixture) {}, first, "TerminatingFirst", "room for a replacement"},
		"without it": {
			func(f *fixture) { f.gates = snapshot.Gates{TerminateFirstRepair: true} }, "", disruptionBlocked, "feature gate TerminateFirstDrift",
		},
		"a repair has its own gate": {sicken, "", "NodeRepairBlocked", "feature gate TerminateFirstRepair"},
		"a repair with it": {
			func(f *fixture) { sicken(f); f.gates = snapshot.Gates{TerminateFirstRepair: true} }, "Unhealthy [old] 0", "NodeRepair", "a fault",
		},
		"a PodDisruptionBudget allows both pods": {func(f *fixture) { f.cover(2, 2) }, first, "TerminatingFirst", ""},
		"it allows only one":                     {func(f *fixture) { f.cover(1, 1) }, "", disruptionBlocked, "PodDisruptionBudget default/all"},
		"a pod is protected": {
			func(f *fixture) { f.Pods[0].Annotations = map[string]string{karpv1.AnnotationDoNotDisrupt: "true"} }, "", disruptionBlocked, "do-not-disrupt",
		},
		"new nodes drift at once": {func(f *fixture) { f.driftProblem = "its nodes drift" }, "", disruptionBlocked, "its nodes drift"},
		"the budget is zero":      {change: func(f *fixture) { f.pool.Spec.Disruption.Budgets = []karpv1.Budget{{Nodes: "0"}} }},
		"the pool is paused":      {change: func(f *fixture) { f.Pauses = []*joinerv1.DisruptionPause{{}} }},
	}
	for kind, constrain := range poolsThatCannotGrow() {
		for name, tc := range tests {
			t.Run(kind+"/"+name, func(t *testing.T) {
				f := newFixture(t)
				f.gates.TerminateFirstDrift = true
				f.run("old", "small", "1", "1")
				f.NodeClaims[0].EditConditions(f.now).SetTrue(karpv1.ConditionDrifted)
				constrain(f)
				tc.change(f)
				f.pass(30 * time.Second)
				f.expect("moves", f.started(), tc.started)
				if tc.started != "" {
					f.expect("evicted, and deleted", f.evictedFrom()+", "+f.deleted(), "old old, old")
				}
				f.expectEvent(tc.event, tc.message)
			})
		}
	}
}

func TestANodeTerminatesFirstOnlyIfThatIsNeededAndHelps(t *testing.T) {
	otherZone := func(f *fixture) {
		f.pool.Spec.Template.Spec.Requirements = []karpv1.Requirement{{Key: corev1.LabelTopologyZone, Operator: corev1.NodeSelectorOpIn, Values: []string{"b"}}}
	}
	withRoom := func(f *fixture) {
		f.types[0].Offerings[0].Unavailable, f.types[0].Offerings[0].Reservation.Available = false, 1
	}
	tests := map[string]struct {
		constrain, change func(*fixture)
		started           string
	}{
		"the limit has room":              {atLimit, func(f *fixture) { f.pool.Spec.Limits[karpv1.ResourceNodes] = resource.MustParse("2") }, "Drifted [old] 1"},
		"the pool is over its limit":      {atLimit, func(f *fixture) { f.pool.Spec.Limits[karpv1.ResourceNodes] = resource.MustParse("0") }, ""},
		"the cloud has nothing to launch": {atLimit, func(f *fixture) { f.types[0].Offerings, f.types[1].Offerings = nil, nil }, ""},
		"the reservation has room":        {inFullReservation, withRoom, "Drifted [old] 1"},
		"the static pool's has room":      {staticInFullReservation, withRoom, "Drifted [old] 1"},
		"the pool may launch on demand": {inFullReservation, func(f *fixture) {
			f.types[0].Offerings = append(f.types[0].Offerings, joinerv1.Offering{Zone: "a", CapacityType: karpv1.CapacityTypeOnDemand, Price: 0.1})
		}, "Drifted [old] 1"},
		"the pool no longer allows the reservation": {inFullReservation, otherZone, ""},
		"the reservation has ended":                 {inFullReservation, func(f *fixture) { f.types[0].Offerings = nil }, ""},
		"a pod could not run on a new node":         {inFullReservation, func(f *fixture) { f.Pods[0].Spec.NodeSelector = map[string]string{"a": "b"} }, ""},
		"a pending pod would take the room":         {inFullReservation, func(f *fixture) { refuse(f.addPod("", "1500m")) }, ""},
	}
	for name, tc := range tests {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.gates.TerminateFirstDrift = true
			f.run("old", "small", "2")
			f.NodeClaims[0].EditConditions(f.now).SetTrue(karpv1.ConditionDrifted)
			tc.constrain(f)
			tc.change(f)
			f.pass(30 * time.Second)
			f.expect("moves", f.started(), tc.started)
			f.expect("evicted", f.evictedFrom(), "")
		})
	}
}

// The ledger stops counting a node when its instance terminates, long before its replacement is up.
func TestANodeThatTerminatedFirstUsesTheBudgetUntilItIsReplaced(t *testing.T) {
	for kind, constrain := range poolsThatCannotGrow() {
		t.Run(kind, func(t *testing.T) {
			f := newFixture(t)
			f.gates.TerminateFirstDrift = true
			for name, cores := range map[string]string{"a": "2", "b": "1500m"} {
				f.run(name, "small", cores)
				named(f.NodeClaims, name).EditConditions(f.now).SetTrue(karpv1.ConditionDrifted)
			}
			constrain(f)
			stays := func(stage string) {
				t.Helper()
				f.pass(2 * time.Minute)
				f.expect("moves while "+stage, f.started(), "Drifted [a] 0")
			}
			stays("the first node is deleted")
			successor := f.addPod("", "2")
			refuse(successor)
			named(f.NodeClaims, "a").EditConditions(f.now).SetTrue(karpv1.ConditionInstanceTerminating)
			stays("its instance terminates")
			f.finishTerminations()
			stays("it is gone")
			if offering := &f.types[0].Offerings[0]; offering.Reservation != nil {
				offering.Unavailable, offering.Reservation.Available = false, 1
				f.pool.Spec.Disruption.ConsolidateAfter = karpv1.Never
				if f.pool.Spec.Replicas == nil {
					stays("its replacement is yet to be launched")
				}
				offering.Unavailable, offering.Reservation.Available = true, 0
			}
			f.run("new", "small")
			named(f.NodeClaims, "new").EditConditions(f.now).Remove(karpv1.ConditionInitialized)
			stays("its replacement boots")

			named(f.NodeClaims, "new").EditConditions(f.now).SetTrue(karpv1.ConditionInitialized)
			successor.Spec.NodeName = "new"
			f.setReady(successor, true)
			f.pass(2 * time.Minute)
			f.expect("moves", f.started(), "Drifted [a] 0, Drifted [b] 0")
		})
	}
}

// No node drifts to a new image before a canary has tested it, and such a pool has no room for one.
func TestOneNodeMakesRoomForACanary(t *testing.T) {
	for kind, constrain := range poolsThatCannotGrow() {
		for gate, want := range map[bool]string{true: "a", false: ""} {
			t.Run(fmt.Sprint(kind, " ", gate), func(t *testing.T) {
				f := newFixture(t)
				f.gates.TerminateFirstDrift, f.pool.Spec.Disruption.Budgets = gate, []karpv1.Budget{{Nodes: "100%"}}
				f.run("a", "small", "2")
				f.run("b", "small", "1500m")
				constrain(f)
				state := staticWithCanary(t, 1).standings["canary"]
				state.Revisions, state.Settings.CanaryNodes = state.Revisions[:2], 1
				state.Status.Phase, state.Status.StartedAt, state.Status.OutdatedNodes = joinerv1.RolloutCanary, new(metav1.NewTime(f.now)), 2
				f.rollingOut = map[string]*rollout.State{"p": state}
				f.pass(3 * time.Minute)
				f.expect("deleted", f.deleted(), want)
				if !gate {
					f.expectEvent("CanaryBlocked", "feature gate TerminateFirstDrift")
				}
			})
		}
	}
}
