package aws

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/provider"
	"github.com/joiner-autoscaler/joiner/internal/provider/aws/account"
	"github.com/joiner-autoscaler/joiner/internal/provider/aws/nodeclass"
)

const (
	// visibilityLag is the longest that AWS says a new instance may be missing from EC2's answers.
	visibilityLag = 5 * time.Minute
	// seenTTL is longer than the time between two listings by the garbage collector.
	seenTTL = 3 * time.Minute
)

// errNotShown means that it is too soon to tell whether an instance exists.
var errNotShown = errors.New("EC2 does not show the instance, but may yet")

// Get returns the NodeClaim's instance. One that EC2 does not show counts as gone only when it has had time to appear.
func (p *Provider) Get(ctx context.Context, claim *karpv1.NodeClaim) (provider.Instance, error) {
	if claim.Status.ProviderID == "" {
		latest, err := p.reread(ctx, claim)
		if err != nil {
			return provider.Instance{}, fmt.Errorf("reading the NodeClaim: %w", err)
		}
		if latest != nil {
			claim = latest
		}
	}
	instance, err := p.liveInstance(ctx, claim)
	if err != nil {
		return provider.Instance{}, err
	}
	described, _ := p.describe(ctx, instance, claim) // the outline is enough to terminate it
	return described, nil
}

// liveInstance returns provider.ErrNotFound only if it is certain that the NodeClaim has no instance, or a terminated one.
func (p *Provider) liveInstance(ctx context.Context, claim *karpv1.NodeClaim) (account.Instance, error) {
	instance, found, err := p.instanceOfClaim(ctx, claim)
	switch {
	case err != nil:
		return account.Instance{}, typed(err)
	case found && !instance.Terminated():
		return instance, nil
	case found && instance.Reclaimed():
		p.supply.BlockLost(instance)
		return account.Instance{}, fmt.Errorf("%w: %w: %s", provider.ErrNotFound, provider.ErrReclaimed, instance.StateMessage)
	case found && instance.StateMessage != "":
		return account.Instance{}, fmt.Errorf("%w: %s", provider.ErrNotFound, instance.StateMessage)
	case !found && p.mayAppear(claim):
		return account.Instance{}, errNotShown
	default:
		return account.Instance{}, fmt.Errorf("%w: NodeClaim %s has no instance", provider.ErrNotFound, claim.Name)
	}
}

func (p *Provider) instanceOfClaim(ctx context.Context, claim *karpv1.NodeClaim) (account.Instance, bool, error) {
	if claim.Status.ProviderID != "" {
		return p.instance(ctx, claim.Status.ProviderID)
	}
	instance, found, err := p.account.InstanceOfClaim(ctx, string(claim.UID))
	// The search fails while any zone is disrupted. With no open attempt, it could only have confirmed that nothing was launched.
	if a, unreadable := attemptOf(claim); err != nil && unreadable == nil && a.Number > 0 && !a.open() {
		err = nil
	}
	if err == nil && !found {
		instance, found = p.launchedFor.Get(claim.UID)
	}
	return instance, found, err
}

// instance returns what EC2 shows now, or failing that, what it said at a recent launch.
func (p *Provider) instance(ctx context.Context, providerID string) (account.Instance, bool, error) {
	id, ok := account.InstanceID(providerID)
	if !ok {
		return account.Instance{}, false, fmt.Errorf("%q is not the provider ID of an EC2 instance", providerID)
	}
	instance, found, err := p.account.Instance(ctx, providerID)
	if found {
		p.seen.Set(id, instance, seenTTL)
	} else if err == nil {
		instance, found = p.launched.Get(id)
	}
	return instance, found, err
}

// mayAppear reports whether the NodeClaim may have an instance too new for EC2 to show.
func (p *Provider) mayAppear(claim *karpv1.NodeClaim) bool {
	a, err := attemptOf(claim)
	launched := a.Sent.Time
	if claim.Status.ProviderID != "" || err != nil {
		launched = claim.CreationTimestamp.Time
		if condition := claim.Status.Conditions.Get(karpv1.ConditionLaunched); condition != nil {
			launched = condition.LastTransitionTime.Time
		}
	}
	return p.host.Clock.Since(launched) < visibilityLag
}

// Delete starts to terminate an instance of this cluster, and returns provider.ErrNotFound once it is terminated.
func (p *Provider) Delete(ctx context.Context, providerID string) error {
	instance, found, err := p.instance(ctx, providerID)
	switch {
	case err != nil:
		return typed(err)
	case !found:
		return p.deleteUnseen(ctx, providerID)
	case instance.Terminated():
		return fmt.Errorf("%w: %s is terminated", provider.ErrNotFound, instance.ID)
	case instance.Ending():
		return nil
	case !instance.Tags.OwnedBy(p.account.Cluster):
		return fmt.Errorf("not terminating %s, whose tags do not show it to be a node of the cluster %q: check --cluster-name",
			instance.ID, p.account.Cluster)
	}
	if err := p.account.Terminate(ctx, providerID); err != nil {
		zoneIDs := p.zoneIDs(ctx, karpv1.NodeClassReference{Name: instance.Tags[account.TagNodeClass]})
		p.host.Metrics.AWS.TerminationFailures.WithLabelValues(instance.Zone, zoneIDs[instance.Zone]).Inc()
		return typed(err)
	}
	return nil
}

// deleteUnseen has the caller ask again for as long as the instance may still appear.
func (p *Provider) deleteUnseen(ctx context.Context, providerID string) error {
	claims, err := nodeclass.Claims(ctx, p.host.Client)
	if err != nil || slices.ContainsFunc(claims, func(claim *karpv1.NodeClaim) bool {
		return claim.Status.ProviderID == providerID && p.mayAppear(claim)
	}) {
		return err
	}
	return fmt.Errorf("%w: EC2 has no %s", provider.ErrNotFound, providerID)
}

// List returns the cluster's instances, those that Karpenter launched included.
func (p *Provider) List(ctx context.Context) ([]provider.Instance, error) {
	instances, err := p.account.Instances(ctx)
	if err != nil {
		return nil, typed(err)
	}
	listed := make([]provider.Instance, len(instances))
	for i, instance := range instances {
		p.seen.Set(instance.ID, instance, seenTTL)
		listed[i] = p.outline(instance)
	}
	return listed, nil
}
