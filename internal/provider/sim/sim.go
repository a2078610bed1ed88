// Package sim is a cloud that exists only in the API server. Its instances are SimInstance objects,
// whose kubelets package kubelet simulates. Its faults are set on those and on SimNodeClass objects.
package sim

import (
	"context"
	"crypto/sha256"
	"fmt"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/pager"
	"sigs.k8s.io/controller-runtime/pkg/client"

	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/provider"
	"github.com/joiner-autoscaler/joiner/internal/provider/offer"
	"github.com/joiner-autoscaler/joiner/internal/provider/sim/kubelet"
)

// Name is the value of --provider that selects the simulated cloud.
const Name = "sim"

// Options configure the cloud.
type Options struct {
	Catalog Catalog
	// ClassOptional lets a NodePool name a SimNodeClass that does not exist.
	ClassOptional bool
	// BootTime runs from a launch to the Node's joining, and ReadyTime from there to its being Ready.
	BootTime, ReadyTime Delay
	// RepairTolerance is how long a Node may be unhealthy.
	RepairTolerance time.Duration
}

// Cloud implements provider.Provider.
type Cloud struct {
	live    client.Client
	cache   client.Reader
	options Options

	// revision, if set, is used in place of its NodeClass. Views for different revisions share the other fields.
	revision *joinerv1.NodeClassRevision

	shortages *offer.Shortages
	// reserving makes launches take a reservation's last instances one at a time.
	reserving *sync.Mutex
}

var _ provider.Provider = (*Cloud)(nil)

// New returns the cloud, unless the cluster is a real one. The client must not read from a cache.
func New(ctx context.Context, live client.Client, cache client.Reader, options Options) (*Cloud, error) {
	if err := refuseRealCluster(ctx, live); err != nil {
		return nil, err
	}
	return &Cloud{live: live, cache: cache, options: options, shortages: &offer.Shortages{}, reserving: &sync.Mutex{}}, nil
}

// Name implements provider.Provider.
func (*Cloud) Name() string { return Name }

// Serves takes every kind of NodeClass, so that manifests for a real cloud can be tried unchanged.
func (*Cloud) Serves(karpv1.NodeClassReference) bool { return true }

// Get implements provider.Provider.
func (c *Cloud) Get(ctx context.Context, claim *karpv1.NodeClaim) (provider.Instance, error) {
	found, err := c.find(ctx, claim)
	if err != nil {
		return provider.Instance{}, err
	}
	class, err := readClass(ctx, c.live, claim.Spec.NodeClassRef.Name)
	if err != nil {
		return provider.Instance{}, err
	}
	if class != nil && isUnlisted(found, &class.Spec) {
		return provider.Instance{}, fmt.Errorf("the cloud cannot yet tell whether the instance exists, as SimNodeClass %s asks", class.Name)
	}
	return found, nil
}

// find is Get without the cloud's faults.
func (c *Cloud) find(ctx context.Context, claim *karpv1.NodeClaim) (provider.Instance, error) {
	providerID := claim.Status.ProviderID
	if providerID == "" {
		providerID = kubelet.ProviderID(instanceName(claim.UID))
	}
	instance, err := readInstance(ctx, c.live, providerID)
	if err != nil {
		return provider.Instance{}, err
	}
	return describe(instance), nil
}

func isUnlisted(m provider.Instance, class *joinerv1.SimNodeClassSpec) bool {
	return class.ListsLate && time.Since(m.LaunchedAt) < time.Minute
}

// Delete implements provider.Provider.
func (c *Cloud) Delete(ctx context.Context, providerID string) error {
	instance, err := readInstance(ctx, c.live, providerID)
	if err != nil {
		return err
	}
	class, err := readClass(ctx, c.live, instance.Spec.NodeClass)
	if err != nil {
		return err
	}
	if class != nil && class.Spec.Throttled {
		return throttled(class.Name)
	}
	if err := c.live.Delete(ctx, instance); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("terminating %s: %w", providerID, err)
	}
	if class != nil && class.Spec.LosesReplies {
		return lostReply(class.Name)
	}
	return nil
}

// List implements provider.Provider.
func (c *Cloud) List(ctx context.Context) ([]provider.Instance, error) {
	instances, err := listInPages[joinerv1.SimInstance](ctx, c.live, &joinerv1.SimInstanceList{})
	if err != nil {
		return nil, fmt.Errorf("listing SimInstances: %w", err)
	}
	var classes joinerv1.SimNodeClassList
	if err := c.live.List(ctx, &classes); err != nil {
		return nil, fmt.Errorf("listing SimNodeClasses: %w", err)
	}
	faults := map[string]joinerv1.SimNodeClassSpec{}
	for _, class := range classes.Items {
		faults[class.Name] = class.Spec
	}
	var listed []provider.Instance
	var partial error
	for i := range instances {
		instance := &instances[i]
		found, class := describe(instance), faults[instance.Spec.NodeClass]
		switch {
		case class.Throttled:
			partial = throttled(instance.Spec.NodeClass)
		case !isUnlisted(found, &class):
			listed = append(listed, found)
		}
	}
	return listed, partial
}

// listInPages lists a kind from the API server. One reply with thousands of objects
// may time out, and decoding it would take as much memory as the controller's cache.
func listInPages[T any](ctx context.Context, live client.Reader, empty client.ObjectList) (items []T, _ error) {
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		page := empty.DeepCopyObject().(client.ObjectList)
		return page, live.List(ctx, page, client.Limit(options.Limit), client.Continue(options.Continue))
	})
	err := pages.EachListItem(ctx, metav1.ListOptions{}, func(item runtime.Object) error {
		items = append(items, *any(item).(*T))
		return nil
	})
	return items, err
}

// RepairPolicies implements provider.Provider.
func (c *Cloud) RepairPolicies() []provider.RepairPolicy {
	tolerance := c.options.RepairTolerance
	return []provider.RepairPolicy{
		{Condition: corev1.NodeReady, Status: corev1.ConditionFalse, Tolerance: tolerance},
		{Condition: corev1.NodeReady, Status: corev1.ConditionUnknown, Tolerance: tolerance},
		{Condition: "KernelReady", Status: corev1.ConditionFalse, Tolerance: tolerance},
	}
}

// instanceName follows from the NodeClaim alone, so the API server itself refuses a second instance.
func instanceName(claim types.UID) string {
	digest := sha256.Sum256([]byte(claim))
	return fmt.Sprintf("sim-%x", digest[:8])
}

// readInstance never reports another cloud's instance as gone, which would get its NodeClaim garbage collected.
func readInstance(ctx context.Context, reader client.Reader, providerID string) (*joinerv1.SimInstance, error) {
	name, ours := strings.CutPrefix(providerID, kubelet.ProviderIDPrefix)
	if !ours {
		return nil, fmt.Errorf("%s is not an instance of the simulated cloud", providerID)
	}
	var instance joinerv1.SimInstance
	err := reader.Get(ctx, client.ObjectKey{Name: name}, &instance)
	switch {
	case apierrors.IsNotFound(err) && !apierrors.IsUnexpectedServerError(err):
		return nil, fmt.Errorf("%s: %w", providerID, provider.ErrNotFound)
	case err != nil:
		return nil, fmt.Errorf("reading SimInstance %s: %w", name, err)
	}
	return &instance, nil
}

func describe(instance *joinerv1.SimInstance) provider.Instance {
	return provider.Instance{
		ProviderID:  kubelet.ProviderID(instance.Name),
		ClaimUID:    instance.Spec.ClaimUID,
		LaunchedAt:  instance.CreationTimestamp.Time,
		ImageID:     instance.Spec.Image,
		Labels:      instance.Spec.Labels,
		Capacity:    instance.Spec.Capacity,
		Allocatable: instance.Spec.Allocatable,
	}
}

func throttled(class string) error {
	return fmt.Errorf("%w, as SimNodeClass %s asks", provider.ErrThrottled, class)
}

func lostReply(class string) error {
	return fmt.Errorf("the cloud's reply was lost, as SimNodeClass %s asks", class)
}
