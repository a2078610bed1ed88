// Package nodeclaim builds NodeClaims, and remembers how their launches went. It has no client:
// package claimclient creates and deletes them.
package nodeclaim

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"

	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/disruption/drift"
	"github.com/joiner-autoscaler/joiner/internal/kube"
	"github.com/joiner-autoscaler/joiner/internal/nodepool"
	"github.com/joiner-autoscaler/joiner/internal/nodepool/team"
	"github.com/joiner-autoscaler/joiner/internal/offerings"
	"github.com/joiner-autoscaler/joiner/internal/planner"
	"github.com/joiner-autoscaler/joiner/internal/snapshot"
)

const (
	// maxRequirements is the most that the NodeClaim schema allows.
	maxRequirements = 100
	// A NodeClaim's name is also a taint's value, which has at most 63 characters.
	maxNameLength = 63
	// Pods and moves name a NodeClaim before it exists, so the name must be free without asking.
	// With the API server's five characters, one batch of a thousand in thirty would repeat one.
	suffixLength = 10
)

// Builder builds the NodeClaims of a plan that was made from its snapshot.
type Builder struct {
	*snapshot.Snapshot
	// Offerings are by NodePool name.
	Offerings map[string]snapshot.PoolOfferings
}

// Claim returns the NodeClaim for one launch of the plan.
func (b *Builder) Claim(launch planner.Launch) *karpv1.NodeClaim {
	return b.claim(launch, purposeOf(&launch, b.Classes))
}

// Replacement is Claim for a launch of a move.
func (b *Builder) Replacement(launch planner.Launch) *karpv1.NodeClaim {
	purpose := purposeOf(&launch, b.Classes)
	purpose.Cause = ForReplacement
	return b.claim(launch, purpose)
}

func (b *Builder) claim(launch planner.Launch, purpose Purpose) *karpv1.NodeClaim {
	pool := b.NodePoolOf(launch.Pool)
	claim := newClaim(pool, b.Offerings[pool.Name], launch.Requirements, launch.Labels)
	purpose.writeTo(claim)
	if t := b.TeamOf(launch.Pool); t != nil {
		AssignToTeam(claim, t.Object)
	}
	claim.Spec.Resources.Requests = launch.Requests.List()
	claim.Annotations[karpv1.AnnotationMinValuesRelaxed] = strconv.FormatBool(launch.MinValuesRelaxed)
	if drivers := b.DriversOf(&launch); len(drivers) > 0 {
		claim.Annotations[karpv1.AnnotationRequestedDRADrivers] = strings.Join(drivers, ",")
	}
	if launch.Premium > 0 {
		claim.Annotations[joinerv1.PremiumAnnotation] = strconv.FormatFloat(launch.Premium, 'f', 6, 64)
	}
	for _, requirement := range launch.Requirements {
		if requirement.Key != corev1.LabelInstanceTypeStable || requirement.Operator != planner.In {
			continue
		}
		for _, name := range requirement.Values {
			price, capacity := b.Overlaid(launch.Pool, name)
			if price {
				claim.Annotations[karpv1.AnnotationPriceOverlayApplied] = "true"
			}
			if capacity {
				claim.Annotations[karpv1.AnnotationCapacityOverlayApplied] = "true"
			}
		}
	}
	return claim
}

// AssignToTeam gives a NodeClaim of the parent NodePool to a TeamPool. It keeps the parent's hash, so the parent's changes reach it.
func AssignToTeam(claim *karpv1.NodeClaim, pool *joinerv1.TeamPool) {
	maps.Copy(claim.Labels, team.Labels(pool))
	claim.Spec.Taints = append(claim.Spec.Taints, team.Taints(pool)...)
	claim.Annotations[joinerv1.TeamPoolHashAnnotation] = team.Hash(pool)
}

// New returns a NodeClaim for one of a static NodePool's replicas: any node that the pool allows.
func New(pool *karpv1.NodePool, offered snapshot.PoolOfferings) *karpv1.NodeClaim {
	claim := newWithLabels(pool, offered, nil)
	avoidZones(claim, offered.Types, offered.ImpairedZones)
	Purpose{Cause: ForReplicas}.writeTo(claim)
	return claim
}

// newWithLabels prefers these values for the custom labels that the NodePool leaves open.
func newWithLabels(pool *karpv1.NodePool, offered snapshot.PoolOfferings, preferred map[string]string) *karpv1.NodeClaim {
	requirements := kube.Requirements(pool.Spec.Template.Spec.Requirements)
	fixed, picked := nodepool.Labels(pool), map[string]string{}
	for _, requirement := range requirements {
		key := requirement.Key
		if _, isFixed := fixed[key]; isFixed || kube.IsWellKnown(key) || offerings.ProviderSets(offered.Types, key) {
			continue
		}
		if value, ok := pickValue(requirements, key, preferred[key]); ok {
			picked[key] = value
		}
	}
	return newClaim(pool, offered, requirements, picked)
}

// pickValue finds a value of a custom key that every requirement allows. Without it the node would drift at once.
func pickValue(requirements planner.Term, key, preferred string) (string, bool) {
	onKey := slices.DeleteFunc(slices.Clone(requirements), func(r planner.Requirement) bool { return r.Key != key })
	candidates := []string{cmp.Or(preferred, "0"), "0"}
	for _, requirement := range onKey {
		for _, value := range requirement.Values {
			candidates = append(candidates, value)
			if number, err := strconv.Atoi(value); err == nil && number >= 0 {
				candidates = append(candidates, strconv.Itoa(number+1))
			}
		}
	}
	at := slices.IndexFunc(candidates, func(value string) bool { return onKey.Matches(map[string]string{key: value}) })
	if at < 0 {
		return "", false
	}
	return candidates[at], true
}

// newClaim names the NodeClaim itself, so that pods can be given to it before it exists.
func newClaim(
	pool *karpv1.NodePool, offered snapshot.PoolOfferings, requirements planner.Term, picked map[string]string,
) *karpv1.NodeClaim {
	template := pool.Spec.Template.DeepCopy()
	labels, annotations := map[string]string{}, map[string]string{}
	maps.Copy(labels, template.Metadata.Labels)
	maps.Copy(labels, nodepool.Labels(pool))
	maps.Copy(labels, picked)
	maps.Copy(annotations, template.Metadata.Annotations)
	annotations[karpv1.AnnotationNodePoolHash] = drift.Hash(pool)
	annotations[karpv1.AnnotationNodePoolHashVersion] = drift.HashVersion
	if offered.ClassFingerprint != "" {
		annotations[joinerv1.ClassFingerprintAnnotation] = offered.ClassFingerprint
	}
	template.Spec.Requirements = claimRequirements(requirements, labels)
	prefix := strings.TrimRight(pool.Name[:min(len(pool.Name), maxNameLength-suffixLength-1)], ".") + "-"
	return &karpv1.NodeClaim{
		ObjectMeta: metav1.ObjectMeta{
			Name:            prefix + rand.String(suffixLength),
			GenerateName:    prefix,
			Labels:          labels,
			Annotations:     annotations,
			Finalizers:      []string{karpv1.FinalizerTermination},
			OwnerReferences: []metav1.OwnerReference{OwnedBy(pool, "NodePool")},
		},
		Spec: karpv1.NodeClaimSpec{NodeClaimTemplateSpec: template.Spec},
	}
}

// OwnedBy returns a reference to a NodePool or NodeClaim, whose deletion then reaches the object that bears it.
func OwnedBy(owner metav1.Object, kind string) metav1.OwnerReference {
	return metav1.OwnerReference{
		APIVersion: karpv1.APIVersion, Kind: kind, Name: owner.GetName(), UID: owner.GetUID(), BlockOwnerDeletion: new(true),
	}
}

// claimRequirements adds each label as a requirement. Well-known labels bind the provider's
// choice. The others only repeat the NodeClaim's labels, and are left out once the list is full.
func claimRequirements(term planner.Term, labels map[string]string) []karpv1.Requirement {
	requirements := make([]karpv1.Requirement, 0, len(term)+len(labels))
	for _, r := range term {
		requirement := karpv1.Requirement{Key: r.Key, Operator: corev1.NodeSelectorOperator(r.Operator), Values: slices.Clone(r.Values)}
		if r.MinValues > 0 {
			requirement.MinValues = new(r.MinValues)
		}
		requirements = append(requirements, requirement)
	}
	for _, wellKnown := range []bool{true, false} {
		for _, key := range slices.Sorted(maps.Keys(labels)) {
			stable, values := kube.StableKey(key), []string{labels[key]}
			stated := slices.ContainsFunc(requirements, func(r karpv1.Requirement) bool {
				return r.Key == stable && r.Operator == corev1.NodeSelectorOpIn && slices.Equal(r.Values, values)
			})
			if !stated && kube.IsWellKnown(stable) == wellKnown && (wellKnown || len(requirements) < maxRequirements) {
				requirements = append(requirements, karpv1.Requirement{Key: stable, Operator: corev1.NodeSelectorOpIn, Values: values})
			}
		}
	}
	return requirements
}
