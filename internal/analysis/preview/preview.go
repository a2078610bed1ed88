// Package preview simulates the controllers' first reaction to a change of manifests, so that a plan can be made
// for the cluster as the change would leave it.
package preview

import (
	"fmt"
	"path"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	awsv1 "github.com/joiner-autoscaler/joiner/api/aws/v1"
	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/manifest"
	"github.com/joiner-autoscaler/joiner/internal/planner"
	"github.com/joiner-autoscaler/joiner/internal/snapshot"
)

type cluster struct {
	*snapshot.Objects
	classHash func(*awsv1.EC2NodeClass) string
	// pods are those of each workload that are neither finished nor terminating.
	pods map[planner.Workload][]*corev1.Pod
	// selected are those of each edited PodDisruptionBudget.
	selected map[*policyv1.PodDisruptionBudget][]*corev1.Pod
	gone     map[*corev1.Pod]bool
}

// Apply removes the pods that the edits would terminate, and marks the NodeClaims that they would drift. The pods
// that they would add are left for the snapshot to expand from their workloads. It returns a line for each edit that matters to a plan.
// It changes the lists of objects and the edits' new objects, but no other. classHash is the AWS provider's.
func Apply(objects *snapshot.Objects, edits []manifest.Edit, classHash func(*awsv1.EC2NodeClass) string) []string {
	c := cluster{
		Objects: objects, classHash: classHash, pods: livePods(objects), selected: selectedPods(objects.Pods, edits),
		gone: map[*corev1.Pod]bool{},
	}
	lines := []string{}
	for _, edit := range edits {
		effects := c.apply(edit)
		if edit.Old == nil {
			effects = slices.Insert(effects, 0, "new")
		}
		if len(effects) > 0 {
			lines = append(lines, fmt.Sprintf("%s %s: %s", edit.Kind, path.Join(edit.New.GetNamespace(), edit.New.GetName()),
				strings.Join(effects, "; ")))
		}
	}
	objects.Pods = slices.DeleteFunc(objects.Pods, func(pod *corev1.Pod) bool { return c.gone[pod] })
	return lines
}

func (c cluster) apply(edit manifest.Edit) []string {
	if budget, ok := edit.New.(*policyv1.PodDisruptionBudget); ok {
		return c.recount(budget)
	}
	if edit.Old == nil {
		return nil
	}
	switch object := edit.New.(type) {
	case *appsv1.Deployment, *appsv1.ReplicaSet, *appsv1.StatefulSet, *appsv1.DaemonSet:
		return c.roll(planner.Workload{
			Kind: edit.Kind, Namespace: object.GetNamespace(), Name: object.GetName(),
		}, rolloutOf(edit.Old), rolloutOf(object))
	case *karpv1.NodePool:
		return c.driftPool(edit.Old.(*karpv1.NodePool), object)
	case *joinerv1.TeamPool:
		return c.driftTeam(object)
	case *awsv1.EC2NodeClass:
		return c.driftEC2(edit.Old.(*awsv1.EC2NodeClass), object)
	case *joinerv1.SimNodeClass:
		if edit.Old.(*joinerv1.SimNodeClass).Spec.Image != object.Spec.Image {
			return c.driftClass(edit.Kind, object.Name, joinerv1.ReasonImageDrift)
		}
	}
	return []string{"replaced"}
}
