package disruption

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/kube"
)

// IsPinned reports whether a short wait will not make a pod evictable.
func IsPinned(pod *corev1.Pod, pdbs *kube.PDBs, now time.Time) bool {
	return kube.DoNotDisrupt(pod, now).Active || kube.IsEvictable(pod, now) && pdbs.NeverAllows(pod)
}

// PDBProblem says why a PodDisruptionBudget blocks the eviction of one of the node's pods, or returns "". Surge gets a
// pod past a budget that is only exhausted for now, because the pod's successor starts first.
func (c *Candidate) PDBProblem(pod *corev1.Pod) string {
	why := c.PDBs.Blocks(pod, c.Now)
	if why != "" && c.Surges != nil && c.Surges(pod) && !c.PDBs.NeverAllows(pod) {
		return ""
	}
	return why
}

// protections lists the do-not-disrupt annotations and the PodDisruptionBudgets that keep the node with these pods.
// Pods do not block a replacement if the NodeClaim has a terminationGracePeriod.
func (c *Candidate) protections(reason karpv1.DisruptionReason, pods []*corev1.Pod) []Blocker {
	var blockers []Blocker
	repair := reason == karpv1.DisruptionUnhealthy
	if kube.NodeDoNotDisrupt(c.Node) && !repair {
		blockers = c.nodeBlocker(CauseDoNotDisrupt, "the node has "+karpv1.AnnotationDoNotDisrupt)
	}
	if IsReplacement(reason) && c.Claim != nil && c.Claim.Spec.TerminationGracePeriod != "" || repair && kube.IsDown(c.Node) {
		return blockers
	}
	for _, pod := range pods {
		if repair && !IsPinned(pod, c.PDBs, c.Now) {
			// The node's own pods may be what uses up their budget. The drain takes those first, and waits for the budget.
			continue
		}
		if protection := kube.DoNotDisrupt(pod, c.Now); protection.Active {
			blockers = append(blockers, doNotDisruptBlocker(pod, protection.Until))
			// The annotation would hide what a PodDisruptionBudget says.
			pod = new(*pod)
			pod.Annotations = nil
		}
		why := c.PDBProblem(pod)
		if why == "" {
			continue
		}
		for _, pdb := range c.PDBs.Covering(pod) {
			blocker := Blocker{Cause: CausePodDisruptionBudget, Kind: "PodDisruptionBudget", Namespace: pdb.Namespace, Name: pdb.Name, Reason: why}
			if !slices.ContainsFunc(blockers, blocker.hasSameObject) {
				blockers = append(blockers, blocker)
			}
		}
	}
	return blockers
}

func doNotDisruptBlocker(pod *corev1.Pod, until time.Time) Blocker {
	reason := fmt.Sprintf("pod %s/%s has %s", pod.Namespace, pod.Name, karpv1.AnnotationDoNotDisrupt)
	if !until.IsZero() {
		reason += " until " + until.UTC().Format(time.RFC3339)
	}
	return Blocker{Cause: CauseDoNotDisrupt, Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, Reason: reason}
}
