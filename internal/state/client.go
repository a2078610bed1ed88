// Package state is the controllers' view of the API: a cache that shows our own writes at once,
// and that serves no read while its watch is broken. It also remembers the nominations of pending pods.
package state

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/runtime"
	expiring "k8s.io/apimachinery/pkg/util/cache"
	restclient "k8s.io/client-go/rest"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	requestv1 "github.com/joiner-autoscaler/joiner/api/autoscaling/v1"
	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/events"
	"github.com/joiner-autoscaler/joiner/internal/kube"
	"github.com/joiner-autoscaler/joiner/internal/provider"
	"github.com/joiner-autoscaler/joiner/internal/state/trim"
)

// MaxParallelWrites is how many writes of one batch are in flight at once.
const MaxParallelWrites = 16

// Options are what a Client is made from, besides the manager.
type Options struct {
	// Provider says which NodePools and NodeClaims are ours.
	Provider provider.Provider
	Clock    clock.Clock
	Events   *events.Recorder
	// DryRun says that nothing can be written, and that even the CRDs of NodePools and NodeClaims may be missing.
	DryRun bool
	// Selectors says that plans need Services and ReplicationControllers. Otherwise those take no watch, and no permission.
	Selectors bool
}

// Client reads and writes the API's objects. It is safe for concurrent use.
type Client struct {
	// Client reads from the cache, which shows every write made through it except evictions.
	client.Client
	// Live reads from the API server.
	Live client.Reader

	options Options
	cache   cache.Cache
	gate    *watchGate
	// warnedAt is when the deletion of a CRD was last logged, in Unix seconds.
	warnedAt atomic.Int64
	// servedGenerations holds whether each generation of a CRD serves our version.
	servedGenerations sync.Map
	dra               draDiscovery
	// commitments and requests are those that were last read.
	commitments atomic.Pointer[[]*joinerv1.Commitment]
	requests    atomic.Pointer[[]*requestv1.ProvisioningRequest]
}

// ManagerOptions returns the options that New relies on its manager to have.
func ManagerOptions(scheme *runtime.Scheme) manager.Options {
	all := &watchGate{outdated: expiring.NewExpiring()}
	return manager.Options{
		Scheme: scheme,
		Cache:  all.options(trim.CacheOptions(), scheme),
		Client: client.Options{FieldOwner: kube.FieldOwner, Cache: &client.CacheOptions{EnableReadYourWritesConsistency: new(true)}},
		NewCache: func(config *restclient.Config, options cache.Options) (cache.Cache, error) {
			plain, err := cache.New(config, options)
			return gatedCache{plain, all}, err
		},
		NewClient: func(config *restclient.Config, options client.Options) (client.Client, error) {
			plain, err := client.New(config, options)
			return gatedClient{plain, all}, err
		},
	}
}

// New prepares the watches and indexes of a manager that has not started.
func New(ctx context.Context, mgr manager.Manager, options Options) (*Client, error) {
	cached, ok := mgr.GetCache().(gatedCache)
	if !ok {
		return nil, errors.New("the manager was not made with ManagerOptions")
	}
	c := &Client{Client: mgr.GetClient(), Live: mgr.GetAPIReader(), options: options, cache: cached, gate: cached.gate}
	if err := c.watch(ctx); err != nil {
		return nil, err
	}
	return c, nil
}

// Serves reports whether the NodeClaim belongs to our provider.
func (c *Client) Serves(claim *karpv1.NodeClaim) bool {
	return c.options.Provider.Serves(claim.Spec.NodeClassRef)
}

// PatchStatus writes how object differs from before, if it does. It fails with a
// conflict if someone else wrote in between, since a patch replaces all conditions.
func (c *Client) PatchStatus(ctx context.Context, object, before client.Object) error {
	if equality.Semantic.DeepEqual(object, before) {
		return nil
	}
	if err := c.Status().Patch(ctx, object, lockedPatch(before)); err != nil {
		return fmt.Errorf("writing the status of %s: %w", object.GetName(), err)
	}
	c.announceTransitions(object, before)
	return nil
}

// PatchChanges is PatchStatus for metadata and spec. On success, object is what the server holds.
func (c *Client) PatchChanges(ctx context.Context, object, before client.Object) error {
	if equality.Semantic.DeepEqual(object, before) {
		return nil
	}
	if err := c.Patch(ctx, object, lockedPatch(before)); err != nil {
		return fmt.Errorf("patching %s: %w", object.GetName(), err)
	}
	return nil
}

func lockedPatch(before client.Object) client.Patch {
	return client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})
}
