package replay

import (
	"cmp"
	"maps"
	"math/bits"
	"slices"
	"strconv"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/joiner-autoscaler/joiner/internal/analysis/replay/trace"
	"github.com/joiner-autoscaler/joiner/internal/kube"
	"github.com/joiner-autoscaler/joiner/internal/planner"
	"github.com/joiner-autoscaler/joiner/internal/snapshot"
)

// workload is a controller of pods.
type workload struct {
	*trace.Workload
	// sets are its revisions, oldest first, or its running Jobs.
	sets     []*podSet
	replicas int
	rules    rules
	isDirty  bool

	budget    *policyv1.PodDisruptionBudget
	daemonSet *appsv1.DaemonSet
	// updateObject, if set, copies its replicas and template to the object that a CapacityBuffer refers to.
	updateObject func()
}

// podSet is pods with one template: a ReplicaSet, a revision of a StatefulSet, or a Job.
type podSet struct {
	workload *workload
	owner    metav1.OwnerReference
	// owners is that alone. Its pods share it, as they do in the controller's cache.
	owners   []metav1.OwnerReference
	template corev1.PodTemplateSpec
	requests planner.Resources
	replicas int
	runTime  time.Duration
	pods     []*pod
}

func (w *workload) newest() *podSet { return w.sets[len(w.sets)-1] }

func (w *workload) pods(yield func(*pod) bool) {
	for _, set := range w.sets {
		for _, p := range set.pods {
			if !yield(p) {
				return
			}
		}
	}
}

// workloadLabel selects a workload's pods for its PodDisruptionBudget.
const workloadLabel = "replay.example.com/workload"

func (c *cluster) addWorkloads() {
	for i := range c.Trace.Workloads {
		w := &workload{Workload: &c.Trace.Workloads[i]}
		c.workloads = append(c.workloads, w)
		w.Workload = withDefaultSpread(*w.Workload, c.Options.Scheduler.DefaultConstraints)
		meta := metav1.ObjectMeta{Namespace: w.Namespace, Name: w.Name, UID: types.UID(w.Kind + "/" + w.Namespace + "/" + w.Name)}
		if w.Kind != trace.Job {
			c.addSet(w, templateOf(w.Workload))
		}
		if w.Kind == trace.DaemonSet {
			w.daemonSet = &appsv1.DaemonSet{ObjectMeta: meta, Spec: appsv1.DaemonSetSpec{Template: w.newest().template}}
			c.objects.DaemonSets = append(c.objects.DaemonSets, w.daemonSet)
		} else if w.MaxUnavailable != nil {
			w.budget = &policyv1.PodDisruptionBudget{ObjectMeta: meta, Spec: policyv1.PodDisruptionBudgetSpec{
				MaxUnavailable: w.MaxUnavailable, Selector: &metav1.LabelSelector{MatchLabels: labels.Set{workloadLabel: w.Kind + "." + w.Name}},
			}}
			c.objects.Budgets = append(c.objects.Budgets, w.budget)
		}
		c.playChanges(w, w.Changes)
		c.playRuns(w, w.Runs)
	}
	c.compileRules()
}

// withDefaultSpread writes kube-scheduler's default constraints into a template, for the planner and the model of the scheduler alike.
// A trace has no Services, so they select the pods of one ReplicaSet or StatefulSet.
func withDefaultSpread(w trace.Workload, defaults []corev1.TopologySpreadConstraint) *trace.Workload {
	if len(defaults) == 0 || len(w.Template.Spec.TopologySpreadConstraints) > 0 || w.Kind != trace.Deployment && w.Kind != trace.StatefulSet {
		return &w
	}
	w.Template = templateOf(&w)
	w.Template.Spec.TopologySpreadConstraints = slices.Clone(defaults)
	for i := range defaults {
		constraint := &w.Template.Spec.TopologySpreadConstraints[i]
		constraint.LabelSelector = &metav1.LabelSelector{MatchLabels: labels.Set{workloadLabel: w.Kind + "." + w.Name}}
		if w.Kind == trace.Deployment {
			constraint.MatchLabelKeys = []string{appsv1.DefaultDeploymentUniqueLabelKey}
		}
	}
	return &w
}

// templateOf returns a workload's first template, with the defaults that matter.
func templateOf(w *trace.Workload) corev1.PodTemplateSpec {
	template := w.Template
	template.Labels = labels.Merge(template.Labels, labels.Set{workloadLabel: w.Kind + "." + w.Name})
	if w.Kind == trace.Job && template.Spec.RestartPolicy != corev1.RestartPolicyOnFailure {
		template.Spec.RestartPolicy = corev1.RestartPolicyNever
	}
	return template
}

func withRequests(template corev1.PodTemplateSpec, requests corev1.ResourceList) corev1.PodTemplateSpec {
	if requests != nil {
		template.Spec.Containers = slices.Clone(template.Spec.Containers)
		template.Spec.Containers[0].Resources = corev1.ResourceRequirements{Requests: requests}
	}
	return template
}

func (c *cluster) addSet(w *workload, template corev1.PodTemplateSpec) *podSet {
	set := &podSet{workload: w, template: template, requests: snapshot.RequestsOf(&corev1.Pod{Spec: template.Spec})}
	set.owner = metav1.OwnerReference{APIVersion: "apps/v1", Kind: w.Kind, Name: w.Name, Controller: new(true)}
	revision := strings.TrimPrefix(c.name(""), "-")
	switch w.Kind {
	case trace.Deployment:
		set.owner.Kind, set.owner.Name = "ReplicaSet", w.Name+"-"+revision
		set.template.Labels = labels.Merge(template.Labels, labels.Set{appsv1.DefaultDeploymentUniqueLabelKey: revision})
	case trace.StatefulSet:
		set.template.Labels = labels.Merge(template.Labels, labels.Set{appsv1.ControllerRevisionHashLabelKey: revision})
	case trace.Job:
		set.owner.APIVersion, set.owner.Name = "batch/v1", w.Name+"-"+revision
	}
	set.owner.UID = types.UID(set.owner.Kind + "/" + w.Namespace + "/" + set.owner.Name)
	set.owners, w.sets = []metav1.OwnerReference{set.owner}, append(w.sets, set)
	return set
}

// playChanges keeps one timer for a workload, so that the heap does not grow with the trace.
func (c *cluster) playChanges(w *workload, changes []trace.Change) {
	if len(changes) == 0 {
		return
	}
	change, at := changes[0], c.start.Add(changes[0].At.Duration)
	if change.At.Duration == 0 {
		at = c.now
	}
	c.at(at, func() {
		w.replicas = ptr.Deref(change.Replicas, w.replicas)
		if change.Deploy || change.Requests != nil {
			c.addSet(w, withRequests(w.newest().template, change.Requests))
		}
		if w.updateObject != nil {
			w.updateObject()
			c.joiner.extendBatch(c.now)
		}
		c.wake(w)
		c.playChanges(w, changes[1:])
	})
}

func (c *cluster) playRuns(w *workload, runs []trace.Run) {
	if len(runs) == 0 {
		return
	}
	c.at(c.start.Add(runs[0].At.Duration), func() {
		set := c.addSet(w, templateOf(w.Workload))
		set.replicas, set.runTime = runs[0].Pods, runs[0].RunTime.Duration
		c.wake(w)
		c.playRuns(w, runs[1:])
	})
}

func (c *cluster) wake(w *workload) {
	if !w.isDirty && w.daemonSet == nil {
		w.isDirty, c.dirty = true, append(c.dirty, w)
	}
}

// runWorkloads runs the controllers of the workloads in which something has changed.
func (c *cluster) runWorkloads() {
	dirty := c.dirty
	c.dirty = nil
	for _, w := range dirty {
		w.isDirty = false
		switch w.Kind {
		case trace.StatefulSet:
			c.syncStatefulSet(w)
		case trace.Deployment:
			w.rollOut()
			fallthrough
		default:
			for _, set := range w.sets {
				c.scale(set)
			}
		}
		var newest *podSet
		if w.Kind == trace.Job {
			w.replicas = 0
			for _, set := range w.sets {
				w.replicas += set.replicas
			}
		} else {
			newest = w.newest()
		}
		w.sets = slices.DeleteFunc(w.sets, func(set *podSet) bool { return set != newest && set.replicas+len(set.pods) == 0 })
		w.updateBudget()
	}
}

// rollOut sizes a Deployment's ReplicaSets, with the default maxSurge and maxUnavailable of 25%.
func (w *workload) rollOut() {
	newest, old := w.newest(), w.sets[:len(w.sets)-1]
	oldReplicas, ready := 0, map[*podSet]int{}
	for _, set := range old {
		oldReplicas += set.replicas
	}
	newest.replicas = min(w.replicas, max(newest.replicas, w.replicas+(w.replicas+3)/4-oldReplicas))
	for p := range w.pods {
		if p.isReady() {
			ready[p.set]++
		}
	}
	spare := oldReplicas + min(ready[newest], newest.replicas) - (w.replicas - w.replicas/4)
	for _, set := range old {
		fewer := min(max(spare, 0), set.replicas)
		set.replicas, spare = set.replicas-fewer, spare-fewer
	}
}

// scale creates or deletes pods as the ReplicaSet controller does.
func (c *cluster) scale(set *podSet) {
	live := slices.DeleteFunc(slices.Clone(set.pods), func(p *pod) bool { return !p.isLive() })
	for range set.replicas - len(live) {
		c.newPod(set, "")
	}
	if len(live) <= set.replicas {
		return
	}
	together := map[*instance]int{}
	for p := range set.workload.pods {
		if p.isLive() {
			together[p.on]++
		}
	}
	// Ages are compared by their order of magnitude, and ties go by the UID, which is random.
	c.random.Shuffle(len(live), func(i, j int) { live[i], live[j] = live[j], live[i] })
	age := func(p *pod) int { return bits.Len64(uint64(c.now.Sub(cmp.Or(p.readySince, p.CreationTimestamp.Time)))) }
	stage := func(p *pod) int {
		return len(slices.DeleteFunc([]bool{p.on != nil, p.isReady()}, func(reached bool) bool { return !reached }))
	}
	slices.SortStableFunc(live, func(a, b *pod) int {
		return cmp.Or(stage(a)-stage(b), cmp.Compare(kube.DeletionCost(a.Pod), kube.DeletionCost(b.Pod)), together[b.on]-together[a.on], age(a)-age(b))
	})
	for _, p := range live[:len(live)-set.replicas] {
		c.deletePod(p)
	}
}

// syncStatefulSet starts and stops pods in parallel, and updates one at a time from the last.
func (c *cluster) syncStatefulSet(w *workload) {
	byName, settled := map[string]*pod{}, true
	for p := range w.pods {
		byName[p.Name] = p
	}
	var outdated *pod
	for ordinal := range w.replicas {
		name := w.Name + "-" + strconv.Itoa(ordinal)
		p := byName[name]
		if p == nil {
			p = c.newPod(w.newest(), name)
		} else if p.set != w.newest() {
			outdated = p
		}
		settled = settled && p.isReady()
		delete(byName, name)
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		if byName[name].isLive() {
			c.deletePod(byName[name])
		}
	}
	if settled && outdated != nil {
		c.deletePod(outdated)
	}
}

func (w *workload) updateBudget() {
	if w.budget == nil {
		return
	}
	unavailable, _ := intstr.GetScaledValueFromIntOrPercent(w.MaxUnavailable, w.replicas, true) // The trace is valid.
	status := &w.budget.Status
	status.ExpectedPods, status.DesiredHealthy, status.CurrentHealthy = int32(w.replicas), int32(max(w.replicas-unavailable, 0)), 0
	for p := range w.pods {
		if p.isReady() {
			status.CurrentHealthy++
		}
	}
	status.DisruptionsAllowed = max(status.CurrentHealthy-status.DesiredHealthy, 0)
}
