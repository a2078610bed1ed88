package e2e

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/disruption/move"
	"github.com/joiner-autoscaler/joiner/internal/kube"
)

// startEager is start with short waits before a node may be consolidated.
func (w *world) startEager(flags ...string) *controller {
	w.t.Helper()
	return w.start(append([]string{"--consolidation-delay=1s", "--batch-max-duration=2s"}, flags...)...)
}

// letConsolidate turns consolidation on for an unconsolidatedPool, among these types.
func (w *world) letConsolidate(pool *karpv1.NodePool, types ...string) {
	w.t.Helper()
	w.update(pool, func() {
		pool.Spec.Template.Spec.Requirements[0] = ofType(types...)
		pool.Spec.Disruption.ConsolidateAfter = "0s"
	})
}

// watchBudget fails the test if a node starts to drain while the limit is used up. Only the NodeClaims' own watch is
// read, so the order is the API server's.
func (w *world) watchBudget(limit func(nodes int) int) {
	nodes, disrupted := sets.New[string](), sets.New[string]()
	observe(w.history, func(claim *karpv1.NodeClaim, gone bool) {
		conditions := claim.Status.Conditions
		if gone || !conditions.IsTrue(karpv1.ConditionInitialized) || conditions.IsTrue(karpv1.ConditionInstanceTerminating) {
			nodes.Delete(claim.Name)
			disrupted.Delete(claim.Name)
			return
		}
		nodes.Insert(claim.Name)
		voluntary := move.IsDraining(claim)
		if voluntary && !disrupted.Has(claim.Name) && len(disrupted) >= limit(len(nodes)) {
			w.t.Errorf("%s starts to drain while %v do, of %d nodes", claim.Name, sets.List(disrupted), len(nodes))
		}
		disrupted.Delete(claim.Name)
		if voluntary || claim.DeletionTimestamp != nil {
			disrupted.Insert(claim.Name)
		}
	})
}

func inPool(name string) client.MatchingLabels {
	return client.MatchingLabels{karpv1.LabelNodePool: name}
}

func tenPercent(nodes int) int { return (nodes + 9) / 10 }

func (w *world) awaitCost(dollars float64) {
	w.t.Helper()
	w.eventually(fmt.Sprintf("the cluster costs $%.2f/h", dollars), func() error {
		cost := w.hourlyCost()
		return expect(math.Abs(cost-dollars) < 1e-6, "it costs $%.2f/h", cost)
	})
}

// awaitNoMarks waits until nothing is left of any move.
func (w *world) awaitNoMarks() {
	w.t.Helper()
	w.eventually("no move has left a mark", func() error {
		for _, claim := range w.claims() {
			if claim.Annotations[joinerv1.MoveAnnotation]+claim.Annotations[joinerv1.ReplacementAnnotation] != "" ||
				claim.Status.Conditions.Get(karpv1.ConditionDisruptionReason) != nil {
				return fmt.Errorf("claim %s has one", claim.Name)
			}
		}
		for _, node := range w.nodes() {
			if len(node.Spec.Taints) > 0 || node.Labels[corev1.LabelNodeExcludeBalancers] != "" {
				return fmt.Errorf("node %s has the taints %v and labels %v", node.Name, node.Spec.Taints, node.Labels)
			}
		}
		return nil
	})
}

func (w *world) expectHistory(launches, evictions int) {
	w.t.Helper()
	w.eventually(fmt.Sprintf("there were %d launches and %d evictions", launches, evictions), func() error {
		launched := len(w.history.launches())
		evicted := len(slices.DeleteFunc(w.history.evictions(), kube.IsDaemon))
		return expect(launched == launches && evicted == evictions, "there were %d and %d", launched, evicted)
	})
}

// createLoneReplicas runs pods of 1300m in a pool, all with the label of the app "web". Each has its own
// Deployment, so that the spread of replicas does not keep one move from gathering them.
func (w *world) createLoneReplicas(pool string, count int) {
	w.t.Helper()
	for i := range count {
		d := keptToPool(pool, deployment("web", 1, "1300m", "256Mi"))
		d.Name = fmt.Sprint("web", i)
		d.Spec.Selector.MatchLabels["part"], d.Spec.Template.Labels["part"] = d.Name, d.Name
		w.create(d)
	}
}

// threeSmallNodes runs three pods of 1300m, for $0.30/h. One medium node would hold them for $0.19/h.
func threeSmallNodes(t *testing.T, flags ...string) (*world, *controller, *karpv1.NodePool) {
	t.Helper()
	w := newWorld(t)
	pool := unconsolidatedPool("general", ofType("small"))
	w.create(pool)
	w.createLoneReplicas(pool.Name, 3)
	c := w.startEager(flags...)
	w.awaitPods(3)
	w.awaitClaims(3)
	w.watchBudget(tenPercent)
	return w, c, pool
}

// awaitReplacement waits until a move has launched an instance, which stays booting while BootTime is long.
func (w *world) awaitReplacement() (instance joinerv1.SimInstance) {
	w.t.Helper()
	w.until("a replacement is launched", func() bool {
		instances := w.instances()
		i := slices.IndexFunc(instances, func(instance joinerv1.SimInstance) bool { return !instance.Status.Joined })
		if i >= 0 {
			instance = instances[i]
		}
		return i >= 0
	})
	return instance
}

func (w *world) finishBoot(name string) {
	w.t.Helper()
	w.editInstance(name, func(spec *joinerv1.SimInstanceSpec) {
		spec.JoinAt, spec.ReadyAt = metav1.MicroTime{}, metav1.MicroTime{}
	})
}

// The new nodes are exactly full, so the move works only if each pod lands where it was planned.
func TestConsolidationReachesATightPacking(t *testing.T) {
	w := newWorld(t)
	pool := unconsolidatedPool("general", ofType("small"))
	w.create(pool, daemonSet("agent", "100m", "64Mi"), disruptionBudget("big", 1),
		deployment("big", 4, "1400m", "256Mi"), deployment("little", 8, "250m", "64Mi"))
	w.startEager()
	w.awaitPods(4, app("big"))
	w.awaitPods(8, app("little"))
	w.awaitPods(4 + 8 + len(w.claims()))
	before := len(w.history.launches())
	w.watchBudget(tenPercent)

	w.letConsolidate(pool, "small", "medium")
	w.awaitCost(0.38)
	w.awaitPods(4 + 8 + 2)
	w.awaitNoMarks()
	w.expectHistory(before+2, 12)
	w.consistently("the cluster stays still", 5*time.Second, func() error {
		return expect(len(w.history.launches()) == before+2 && len(w.nodes()) == 2, "it has changed again")
	})
}

func TestEmptyNodesGoOnceNothingKeepsThem(t *testing.T) {
	w := newWorld(t)
	pool, web := nodePool("general", ofType("small")), deployment("web", 3, "1300m", "256Mi")
	pool.Spec.Disruption = karpv1.Disruption{
		ConsolidationPolicy: karpv1.WhenEmpty, ConsolidateAfter: "2s",
		Budgets: []karpv1.Budget{
			{Nodes: "0", Reasons: []karpv1.DisruptionReason{karpv1.DisruptionEmpty}, Schedule: "@hourly", Duration: "2h"},
		},
	}
	w.create(pool, web)
	w.startEager()
	w.awaitPods(3)
	kept := &w.nodes()[0]
	w.update(kept, func() { metav1.SetMetaDataAnnotation(&kept.ObjectMeta, karpv1.AnnotationDoNotDisrupt, "true") })
	w.watchBudget(func(int) int { return 1 })

	w.scale(web, 0)
	w.awaitEvent("DisruptionBlocked", "allows no node to go as Empty")
	w.awaitEvent("DisruptionBlocked", "the node has karpenter.sh/do-not-disrupt")
	w.until("the claims are Consolidatable", func() bool {
		return !slices.ContainsFunc(w.awaitClaims(3), func(c karpv1.NodeClaim) bool {
			return !c.Status.Conditions.IsTrue(karpv1.ConditionConsolidatable)
		})
	})

	w.update(pool, func() { pool.Spec.Disruption.Budgets = []karpv1.Budget{{Nodes: "1"}} })
	if left := w.awaitClaims(1)[0]; left.Status.NodeName != kept.Name {
		t.Fatalf("%s is left, not %s", left.Status.NodeName, kept.Name)
	}
	w.update(kept, func() { delete(kept.Annotations, karpv1.AnnotationDoNotDisrupt) })
	w.awaitNoInstances()
}

// slowBoots makes the next instances of the pool "general" take an hour to join.
func (w *world) slowBoots() {
	w.t.Helper()
	w.awaitRollout("general", joinerv1.RolloutComplete, 1, 1)
	w.editCloud(func(spec *joinerv1.SimNodeClassSpec) { spec.BootTime = "1h" })
	w.awaitRollout("general", joinerv1.RolloutComplete, 2, 2)
}

func TestAMoveSurvivesKillingTheController(t *testing.T) {
	w, c, pool := threeSmallNodes(t)
	w.slowBoots()
	w.letConsolidate(pool, "small", "medium")

	replacement := w.awaitReplacement()
	w.until("the old nodes are closed", func() bool {
		return !slices.ContainsFunc(w.nodes(), func(node corev1.Node) bool { return !kube.HasTaint(&node, joinerv1.ClosedTaintKey) })
	})
	w.until("their NodeClaims say why", func() bool {
		isSilent := func(c karpv1.NodeClaim) bool { return !c.Status.Conditions.IsTrue(karpv1.ConditionDisruptionReason) }
		return len(slices.DeleteFunc(w.claims(), isSilent)) == 3
	})
	for _, node := range w.nodes() {
		w.must(expect(!kube.HasTaint(&node, karpv1.TaintKeyDisrupted), "node %s has left its load balancers before its drain", node.Name))
	}
	w.expectHistory(4, 0)
	c.restart()
	w.finishBoot(replacement.Name)
	w.until("the first pod is evicted", func() bool { return len(w.history.evictions()) > 0 })
	c.restart()

	w.awaitCost(0.19)
	w.awaitPods(3)
	w.awaitNoMarks()
	w.expectHistory(4, 3)
}

func TestAMoveIsUndoneIfAPodBecomesProtected(t *testing.T) {
	w, c, pool := threeSmallNodes(t)
	w.slowBoots()
	w.letConsolidate(pool, "small", "medium")
	w.awaitReplacement()

	c.Kill()
	for _, pod := range w.pods()[:2] {
		w.update(&pod, func() { metav1.SetMetaDataAnnotation(&pod.ObjectMeta, karpv1.AnnotationDoNotDisrupt, "true") })
	}
	c.restart()
	w.awaitEvent("DisruptionAbandoned", "has karpenter.sh/do-not-disrupt")
	w.awaitCost(0.30)
	w.awaitNoMarks()
	w.expectHistory(4, 0)
}

func TestAMoveStopsIfEvictedPodsDoNotLand(t *testing.T) {
	w := newWorld(t)
	pool, web := unconsolidatedPool("general", ofType("small")), deployment("web", 3, "1300m", "256Mi")
	set := &appsv1.ReplicaSet{
		ObjectMeta: web.ObjectMeta,
		Spec:       appsv1.ReplicaSetSpec{Replicas: web.Spec.Replicas, Selector: web.Spec.Selector, Template: web.Spec.Template},
	}
	w.create(pool, set)
	w.startEager()
	w.awaitPods(3)
	// A ReplicaSet leaves its running pods as they are, so no plan can know of this.
	w.update(set, func() { set.Spec.Template.Spec.NodeSelector = map[string]string{"example.com/rack": "none"} })

	w.letConsolidate(pool, "small", "medium")
	w.awaitEvent("DisruptionAbandoned", "has found no node")
	w.expectHistory(4, 1)
	w.awaitCost(0.20)
	w.awaitNoMarks()
}

func TestDriftLaunchesFirstAndBacksOffFromAReplacementThatNeverComes(t *testing.T) {
	w, c, pool := threeSmallNodes(t, "--replacement-timeout=3s")
	w.slowBoots()
	w.update(pool, func() { pool.Spec.Template.Metadata.Labels = map[string]string{"example.com/revision": "1"} })
	w.awaitEvent("DisruptionBlocked", "is not ready after 3s")
	w.awaitClaims(3)
	w.consistently("the pool backs off", 4*time.Second, func() error {
		return expect(len(w.history.launches()) == 4, "it has launched again")
	})
	w.expectHistory(4, 0)

	// Going back to the old template ends the drift. Another change starts another.
	w.update(pool, func() { pool.Spec.Template.Metadata.Labels = nil })
	w.editCloud(func(spec *joinerv1.SimNodeClassSpec) { spec.BootTime = "" })
	w.awaitRollout("general", joinerv1.RolloutComplete, 3, 3)
	w.until("nothing has drifted", func() bool {
		return !slices.ContainsFunc(w.claims(), func(c karpv1.NodeClaim) bool {
			return c.Status.Conditions.IsTrue(karpv1.ConditionDrifted)
		})
	})
	c.restart("--replacement-timeout=10m")
	observe(w.history, func(pod *corev1.Pod, _ bool) {
		if kube.IsPending(pod) {
			t.Errorf("pod %s found no node", pod.Name)
		}
	})
	w.update(pool, func() { pool.Spec.Template.Metadata.Labels = map[string]string{"example.com/revision": "2"} })
	w.until("every node is new", func() bool {
		nodes := w.nodes()
		return len(nodes) == 3 && !slices.ContainsFunc(nodes, func(node corev1.Node) bool {
			return node.Labels["example.com/revision"] != "2"
		})
	})
	w.awaitPods(3)
	w.expectHistory(7, 3)
}

func TestExpiry(t *testing.T) {
	w := newWorld(t)
	for _, name := range []string{"forceful", "budgeted"} {
		pool, pod := unconsolidatedPool(name, ofType("small")), deployment(name, 1, "1", "256Mi")
		pool.Spec.Template.Spec.ExpireAfter, pool.Spec.Disruption.Budgets = "15s", []karpv1.Budget{{Nodes: "0"}}
		pod.Spec.Template.Spec.NodeSelector = map[string]string{karpv1.LabelNodePool: name}
		w.create(pool, pod)
	}
	w.create(&joinerv1.NodePoolPolicy{
		ObjectMeta: metav1.ObjectMeta{Name: "budgeted"}, Spec: joinerv1.NodePoolPolicySpec{Expiry: joinerv1.ExpiryWithinBudgets},
	})
	w.startEager()
	firstClaim := func(pool string) *karpv1.NodeClaim {
		var claims []karpv1.NodeClaim
		w.until("the pool has a claim", func() bool { claims = w.claims(inPool(pool)); return len(claims) > 0 })
		return &claims[0]
	}
	forceful, budgeted := firstClaim("forceful"), firstClaim("budgeted")

	w.awaitGone(forceful)
	w.awaitEvent("DisruptionBlocked", "allows no node to go as Drifted")
	var waiting karpv1.NodeClaim
	w.until("an expired claim waits for the budget", func() bool {
		waiting = *firstClaim("budgeted")
		drifted := waiting.Status.Conditions.Get(karpv1.ConditionDrifted)
		return drifted != nil && drifted.Reason == "Expired" && waiting.DeletionTimestamp == nil
	})
	pool := nodePool("budgeted")
	w.update(pool, func() { pool.Spec.Disruption.Budgets = []karpv1.Budget{{Nodes: "1"}} })
	w.awaitGone(budgeted, &waiting)
}

func TestLegacyRepairStopsAtTheCircuitBreaker(t *testing.T) {
	w, c, _ := threeSmallNodes(t)
	w.create(disruptionBudget("web", 0))
	nodes := w.nodes()
	setKernel := func(node *corev1.Node, status corev1.ConditionStatus) {
		w.editInstance(node.Name, func(spec *joinerv1.SimInstanceSpec) {
			spec.Conditions = []corev1.NodeCondition{
				{Type: "KernelReady", Status: status, LastTransitionTime: metav1.NewTime(time.Now().Add(-time.Hour))},
			}
		})
		w.until("the node reports it", func() bool {
			return w.refresh(node) && slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
				return c.Type == "KernelReady" && c.Status == status
			})
		})
	}
	setKernel(&nodes[0], corev1.ConditionFalse)
	setKernel(&nodes[1], corev1.ConditionFalse)
	c.restart("--feature-gates=NodeRepair=true", "--legacy-node-repair")
	w.awaitEvent("NodeRepairBlocked", "2 of the 3 nodes in pool general")
	w.awaitClaims(3)

	setKernel(&nodes[1], corev1.ConditionTrue)
	w.awaitGone(&nodes[0])
	w.awaitPods(3)
	w.expectHistory(4, 0)
}

func TestANodeAboutToBeLostIsReplacedAtOnce(t *testing.T) {
	w := newWorld(t)
	pool, web := unconsolidatedPool("general", ofType("small")), deployment("web", 2, "1300m", "256Mi")
	pool.Spec.Disruption.Budgets = []karpv1.Budget{{Nodes: "0"}}
	// Its pods cannot be evicted while both are needed, so any launch is ahead of the drain.
	budget := disruptionBudget("web", 0)
	budget.Spec.MaxUnavailable, budget.Spec.MinAvailable = nil, disruptionBudget("web", 2).Spec.MaxUnavailable
	w.create(pool, web, budget)
	w.startEager()
	w.awaitPods(2)
	nodes := w.nodes()

	w.editInstance(nodes[0].Name, func(spec *joinerv1.SimInstanceSpec) { spec.Notice = &joinerv1.SimNotice{Kind: joinerv1.Rebalance} })
	w.awaitEvent("SpotRebalanceRecommendation", "")
	w.awaitClaims(2)
	w.editInstance(nodes[0].Name, func(spec *joinerv1.SimInstanceSpec) {
		spec.Notice = &joinerv1.SimNotice{Kind: joinerv1.SpotInterruption}
	})
	w.awaitEvent("SpotInterrupted", "")
	w.awaitEvent("FailedDraining", "disruption budget")
	w.expectHistory(3, 0)

	w.editInstance(nodes[1].Name, func(spec *joinerv1.SimInstanceSpec) {
		spec.Conditions = []corev1.NodeCondition{
			{Type: corev1.NodeReady, Status: corev1.ConditionFalse, Reason: "KubeletNotReady", Message: "node is shutting down"},
		}
	})
	w.expectHistory(4, 0)
	w.delete(budget)
	w.awaitGone(&nodes[0])
}

func TestSurgeKeepsALoneReplicaAvailable(t *testing.T) {
	w := newWorld(t)
	pool, lone, budget := unconsolidatedPool("general", ofType("large")), deployment("lone", 1, "1", "256Mi"), disruptionBudget("lone", 1)
	budget.Spec.MaxUnavailable, budget.Spec.MinAvailable = nil, budget.Spec.MaxUnavailable
	lone.Spec.Template.Annotations[joinerv1.SimStartTimeAnnotation] = "3s"
	w.create(pool, lone, budget)
	c := w.startEager()
	first := w.awaitPods(1)[0]
	w.refresh(lone)
	generation, ready := lone.Generation, sets.New(first.Name)
	observe(w.history, func(pod *corev1.Pod, gone bool) {
		ready.Delete(pod.Name)
		if !gone && isPodReady(*pod) {
			ready.Insert(pod.Name)
		}
		if len(ready) == 0 {
			t.Errorf("no replica is Ready after a change to %s", pod.Name)
		}
	})

	w.letConsolidate(pool, "large", "small")
	w.awaitEvent("DisruptionBlocked", "PodDisruptionBudget default/lone")
	w.create(&joinerv1.NodePoolPolicy{ObjectMeta: metav1.ObjectMeta{Name: pool.Name}, Spec: joinerv1.NodePoolPolicySpec{Surge: true}})
	w.until("the successor exists", func() bool { return len(w.pods()) == 2 || !w.refresh(&first) })
	c.restart()

	w.awaitCost(0.10)
	w.expectHistory(2, 1)
	if last := w.awaitPods(1)[0]; last.UID == first.UID || metav1.GetControllerOf(&last) == nil {
		t.Errorf("the pod left is %s, with the owners %v", last.Name, last.OwnerReferences)
	}
	w.refresh(lone)
	if lone.Generation != generation {
		t.Error("the Deployment was changed")
	}
}

func TestAdoptedNodesAreLeftAloneAtFirst(t *testing.T) {
	w, c, pool := threeSmallNodes(t)
	c.Kill()
	// This is how Karpenter leaves NodeClaims, and nodes that it had begun to disrupt.
	for _, claim := range w.claims() {
		w.update(&claim, func() { delete(claim.Annotations, joinerv1.ClassFingerprintAnnotation) })
	}
	claim, node := &w.claims()[0], &w.nodes()[0]
	w.updateStatus(claim, func() { claim.EditConditions(time.Now()).SetTrue(karpv1.ConditionDisruptionReason) })
	w.update(node, func() { node.Spec.Taints = append(node.Spec.Taints, karpv1.DisruptedTaint()) })
	w.letConsolidate(pool, "small", "medium")

	c.restart()
	c.awaitLog("and launch [medium] to save $0.110/h")
	w.awaitNoMarks()
	w.consistently("nothing is launched", 3*time.Second, func() error {
		return expect(!strings.Contains(c.Log(), "began move"), "a move has begun")
	})

	c.restart("--adoption-grace=1s")
	c.awaitLog("began move")
}
