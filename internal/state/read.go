package state

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
)

// ErrMultipleNodes means that several Nodes name one instance.
var ErrMultipleNodes = errors.New("several Nodes have the same provider ID")

// objectPointer is a pointer to a Kubernetes type.
type objectPointer[T any] interface {
	*T
	client.Object
}

// All returns every object of a kind, in no order, or none if the kind is optional and
// not installed. The objects are the cache's own and must not be changed.
func All[T any, P objectPointer[T]](ctx context.Context, c *Client) ([]*T, error) {
	kind := P(new(T))
	if installed, err := c.Installed(ctx, kind); !installed {
		return nil, err
	}
	store, err := c.currentStore(ctx, kind)
	if err != nil {
		return nil, fmt.Errorf("listing %T: %w", kind, err)
	}
	items := store.List()
	objects := make([]*T, 0, len(items))
	for _, item := range items {
		if object, ok := item.(*T); ok {
			objects = append(objects, object)
		}
	}
	return objects, nil
}

// currentStore returns the cache's store of a kind once it shows our writes.
// Reading it directly spares the copy of every object that List makes.
func (c *Client) currentStore(ctx context.Context, kind client.Object) (toolscache.Store, error) {
	gvk, err := c.GroupVersionKindFor(kind)
	if err != nil {
		return nil, err
	}
	list, err := newList(c.Scheme(), gvk.GroupVersion().WithKind(gvk.Kind+"List"))
	if err != nil {
		return nil, err
	}
	// Any listing waits for that. No namespace has this name, so this one visits no object.
	if err := c.List(ctx, list, client.InNamespace("-")); err != nil {
		return nil, err
	}
	informer, err := c.cache.GetInformer(ctx, kind)
	if err != nil {
		return nil, err
	}
	shared, ok := informer.(toolscache.SharedInformer)
	if !ok {
		return nil, fmt.Errorf("informer %T has no store", informer)
	}
	return shared.GetStore(), nil
}

func newList(scheme *runtime.Scheme, gvk schema.GroupVersionKind) (client.ObjectList, error) {
	object, err := scheme.New(gvk)
	if err != nil {
		return nil, err
	}
	list, ok := object.(client.ObjectList)
	if !ok {
		return nil, fmt.Errorf("%s is not a list", gvk.Kind)
	}
	return list, nil
}

// Claims returns the NodeClaims of our provider. They must not be changed.
func (c *Client) Claims(ctx context.Context) ([]*karpv1.NodeClaim, error) {
	claims, err := All[karpv1.NodeClaim](ctx, c)
	return slices.DeleteFunc(claims, func(claim *karpv1.NodeClaim) bool { return !c.Serves(claim) }), err
}

// LiveClaims asks the API server for the NodeClaims of every provider.
func (c *Client) LiveClaims(ctx context.Context) ([]*karpv1.NodeClaim, error) {
	var list karpv1.NodeClaimList
	if err := c.Live.List(ctx, &list); err != nil {
		return nil, fmt.Errorf("listing NodeClaims: %w", err)
	}
	return pointers(list.Items), nil
}

// Pools returns the NodePools of our provider. They must not be changed.
func (c *Client) Pools(ctx context.Context) ([]*karpv1.NodePool, error) {
	pools, err := All[karpv1.NodePool](ctx, c)
	return slices.DeleteFunc(pools, func(pool *karpv1.NodePool) bool {
		return !c.options.Provider.Serves(pool.Spec.Template.Spec.NodeClassRef)
	}), err
}

// PodsOn returns the pods bound to a node. They must not be changed.
func (c *Client) PodsOn(ctx context.Context, nodeName string) ([]*corev1.Pod, error) {
	return c.podsBy(ctx, byNodeName, nodeName)
}

func (c *Client) podsBy(ctx context.Context, index, value string) ([]*corev1.Pod, error) {
	var list corev1.PodList
	if err := c.List(ctx, &list, client.MatchingFields{index: value}, client.UnsafeDisableDeepCopy); err != nil {
		return nil, fmt.Errorf("listing pods: %w", err)
	}
	return pointers(list.Items), nil
}

// AttachmentsOn returns the attachments of volumes to a node. They must not be changed.
func (c *Client) AttachmentsOn(ctx context.Context, nodeName string) ([]*storagev1.VolumeAttachment, error) {
	var list storagev1.VolumeAttachmentList
	if err := c.List(ctx, &list, client.MatchingFields{byNodeName: nodeName}, client.UnsafeDisableDeepCopy); err != nil {
		return nil, fmt.Errorf("listing volume attachments: %w", err)
	}
	return pointers(list.Items), nil
}

func pointers[T any](items []T) []*T {
	result := make([]*T, len(items))
	for i := range items {
		result[i] = &items[i]
	}
	return result
}

// NodeOf returns a copy of the NodeClaim's Node, or nil if it has none.
func (c *Client) NodeOf(ctx context.Context, claim *karpv1.NodeClaim) (*corev1.Node, error) {
	nodes, err := c.NodesByProviderID(ctx, claim.Status.ProviderID)
	switch {
	case len(nodes) == 0:
		return nil, err
	case len(nodes) > 1:
		return nil, fmt.Errorf("%w: %s and %s", ErrMultipleNodes, min(nodes[0].Name, nodes[1].Name), max(nodes[0].Name, nodes[1].Name))
	default:
		return nodes[0], nil
	}
}

// NodesByProviderID returns copies of an instance's Nodes, of which there should be one at most.
func (c *Client) NodesByProviderID(ctx context.Context, providerID string) ([]*corev1.Node, error) {
	if providerID == "" {
		return nil, nil
	}
	var list corev1.NodeList
	if err := c.List(ctx, &list, client.MatchingFields{byProviderID: providerID}); err != nil {
		return nil, fmt.Errorf("listing nodes: %w", err)
	}
	return pointers(list.Items), nil
}

// ClaimOf returns a copy of the Node's NodeClaim, or nil if our provider has none for it.
func (c *Client) ClaimOf(ctx context.Context, node *corev1.Node) (*karpv1.NodeClaim, error) {
	return c.ClaimByProviderID(ctx, node.Spec.ProviderID)
}

// ClaimByProviderID returns a copy of an instance's NodeClaim, or nil if our provider has none for it.
func (c *Client) ClaimByProviderID(ctx context.Context, providerID string) (*karpv1.NodeClaim, error) {
	claims, err := c.claimsBy(ctx, byProviderID, providerID)
	if len(claims) == 0 {
		return nil, err
	}
	return claims[0].DeepCopy(), nil
}

// ClaimsIn returns the NodeClaims of a NodePool. They must not be changed.
func (c *Client) ClaimsIn(ctx context.Context, pool string) ([]*karpv1.NodeClaim, error) {
	return c.claimsBy(ctx, byPool, pool)
}

func (c *Client) claimsBy(ctx context.Context, index, value string, options ...client.ListOption) ([]*karpv1.NodeClaim, error) {
	claims, err := c.anyClaimsBy(ctx, index, value, options...)
	return slices.DeleteFunc(claims, func(claim *karpv1.NodeClaim) bool { return !c.Serves(claim) }), err
}

// AnyClaimsOf returns the NodeClaims of every provider that name a Node's instance. They must not be changed.
func (c *Client) AnyClaimsOf(ctx context.Context, node *corev1.Node) ([]*karpv1.NodeClaim, error) {
	return c.anyClaimsBy(ctx, byProviderID, node.Spec.ProviderID)
}

func (c *Client) anyClaimsBy(ctx context.Context, index, value string, options ...client.ListOption) ([]*karpv1.NodeClaim, error) {
	if value == "" {
		return nil, nil
	}
	var list karpv1.NodeClaimList
	if err := c.List(ctx, &list, append(options, client.MatchingFields{index: value}, client.UnsafeDisableDeepCopy)...); err != nil {
		return nil, fmt.Errorf("listing NodeClaims: %w", err)
	}
	return pointers(list.Items), nil
}

// PolicyOf returns a NodePool's NodePoolPolicy, or nil if it has none. It must not be changed.
func (c *Client) PolicyOf(ctx context.Context, pool string) (*joinerv1.NodePoolPolicy, error) {
	policies, err := All[joinerv1.NodePoolPolicy](ctx, c)
	for _, policy := range policies {
		if policy.Name == pool {
			return policy, nil
		}
	}
	return nil, err
}

// NominatedPods returns the pods that were nominated to a node and have no node yet. They must not be changed.
func (c *Client) NominatedPods(ctx context.Context, nominations *Nominations, node string) ([]*corev1.Pod, error) {
	var pods []*corev1.Pod
	for _, uid := range nominations.For(node) {
		found, err := c.podsBy(ctx, byUnboundUID, string(uid))
		if err != nil {
			return nil, err
		}
		pods = append(pods, found...)
	}
	return pods, nil
}
