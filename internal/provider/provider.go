// Package provider defines what Joiner needs from a cloud.
package provider

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
)

// Provider launches and terminates instances. Its methods are safe for concurrent use
// and return the errors of this package where one applies.
type Provider interface {
	// Name is the value of --provider that selects it.
	Name() string
	// Serves reports whether NodePools and NodeClaims with this NodeClass are its own.
	Serves(class karpv1.NodeClassReference) bool
	// NodeClass reports the state of a NodeClass. A missing one is not ready, and no error.
	NodeClass(ctx context.Context, class karpv1.NodeClassReference) (NodeClass, error)
	// InstanceTypes lists every type of the NodePool's NodeClass, unavailable offerings included.
	// It is called for every plan, so it answers from memory. Callers do not change the result.
	InstanceTypes(ctx context.Context, pool *karpv1.NodePool) ([]joinerv1.InstanceType, error)

	// Define returns what the NodeClass asks for now, with all that it refers to resolved, or ErrNodeClassNotReady.
	// It answers from memory, and gives the same digest and spec for as long as nothing changes.
	Define(ctx context.Context, class karpv1.NodeClassReference) (joinerv1.NodeClassDefinition, error)
	// At returns a view of the provider in which a NodeClass is as of the revision. NodeClass says whether that can still
	// launch, InstanceTypes and Create use it, and Drift compares with it. Nil means the NodeClass as it is now.
	At(revision *joinerv1.NodeClassRevision) Provider

	// Create launches the NodeClaim's instance on the best offering that its requirements allow and that
	// has capacity: reserved, then spot, then on-demand, and the cheapest of those. However often it
	// is called for one NodeClaim UID, by whichever process, there is at most one instance.
	Create(ctx context.Context, claim *karpv1.NodeClaim) (Instance, error)
	// Get returns the NodeClaim's instance, by its provider ID or else its UID, or ErrNotFound once
	// it is certain that there is none. If the cloud is known to have reclaimed it, the error is also ErrReclaimed.
	Get(ctx context.Context, claim *karpv1.NodeClaim) (Instance, error)
	// Delete starts to terminate an instance, and returns ErrNotFound once it is gone.
	Delete(ctx context.Context, providerID string) error
	// List returns all of this cluster's instances, or an error. A list that comes with an error is
	// correct but incomplete. An instance launched moments ago may be missing.
	List(ctx context.Context) ([]Instance, error)

	// Drift names how the NodeClaim's instance differs from what its NodeClass now asks for, or is empty.
	Drift(ctx context.Context, claim *karpv1.NodeClaim) (string, error)
	// RepairPolicies lists the Node conditions for which a node is replaced.
	RepairPolicies() []RepairPolicy
	// Watch hands interruption notices to handle until ctx ends. A notice for which handle fails comes again.
	Watch(ctx context.Context, handle func(context.Context, Notice) error) error
}

// NodeClass is the state of a provider's configuration object.
type NodeClass struct {
	Ready bool
	// Reason and Message say why it is not ready.
	Reason, Message string
	Generation      int64
	// Incomplete says that some of its instance types cannot be listed now, so a missing one proves nothing.
	Incomplete bool
	// Fingerprint changes whenever instances launched from the NodeClass would differ.
	Fingerprint string
	// ShiftedZones says, for each zone that the cloud is moving traffic away from now, why and until when. The keys are
	// values of topology.kubernetes.io/zone. The offerings there stay available, for the pods that can run nowhere else.
	ShiftedZones map[string]string
}

// Instance is one instance in the cloud.
type Instance struct {
	ProviderID string
	// Provisional says that the instance is still being created. Its ID works for Get and Delete, but will not be its Node's.
	Provisional bool
	// ClaimUID is empty for an instance that another autoscaler launched.
	ClaimUID   types.UID
	LaunchedAt time.Time
	ImageID    string
	// Labels and Annotations belong on the NodeClaim.
	Labels, Annotations   map[string]string
	Capacity, Allocatable corev1.ResourceList
}

// RepairPolicy says how long a Node may show a condition.
type RepairPolicy struct {
	Condition corev1.NodeConditionType
	Status    corev1.ConditionStatus
	Tolerance time.Duration
	// Only, if set, limits the policy to the instances of one fleet.
	Only Fleet
}

// Notice is the cloud's warning that an instance will or may be interrupted.
type Notice struct {
	ProviderID string
	// Kind labels metrics (spot_interrupted); Reason and Message make the event (SpotInterrupted).
	Kind, Reason, Message string
	// Advisory notices only cause an event.
	Advisory bool
	// Reclaimed says that the cloud takes back a healthy instance, as for spot or maintenance.
	// Without it, the loss of an instance that is still booting is a failed launch.
	Reclaimed bool
	// Deadline is when the instance will be lost, or zero if that is unknown.
	Deadline time.Time
}
