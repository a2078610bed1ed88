package aws

import (
	"context"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/log"

	awsv1 "github.com/joiner-autoscaler/joiner/api/aws/v1"
	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/provider"
	"github.com/joiner-autoscaler/joiner/internal/provider/aws/account"
	"github.com/joiner-autoscaler/joiner/internal/provider/aws/launch"
	"github.com/joiner-autoscaler/joiner/internal/provider/aws/nodeclass"
)

// maxAttempts is enough to fall from reservations through spot to on-demand. Beyond it, a new plan does better.
const maxAttempts = 6

// A failed attempt wraps one of these if another attempt should be made at once.
var (
	errNoOfferings  = errors.New("EC2 has none of the offerings asked for")
	errTemplateGone = errors.New("EC2 does not show a launch template")
)

// Create launches the NodeClaim's instance, or finds the one that an earlier call launched.
func (p *Provider) Create(ctx context.Context, given *karpv1.NodeClaim) (provider.Instance, error) {
	claim, err := p.reread(ctx, given)
	if err != nil {
		return provider.Instance{}, fmt.Errorf("reading the NodeClaim: %w", err)
	}
	if claim == nil {
		return provider.Instance{}, errClaimChanged
	}
	if claim.Status.ProviderID != "" {
		instance, err := p.liveInstance(ctx, claim)
		if err != nil {
			return provider.Instance{}, err
		}
		described, err := p.describe(ctx, instance, claim)
		return described, typed(err)
	}
	var last error
	for range maxAttempts {
		described, err := p.advance(ctx, claim)
		switch {
		case errors.Is(err, errNoOfferings), errors.Is(err, errTemplateGone) && !errors.Is(last, errTemplateGone):
			last = err
		case errors.Is(err, provider.ErrNoCapacity) && last != nil:
			return described, fmt.Errorf("%w: %w", provider.ErrNoCapacity, last)
		default:
			return described, typed(err)
		}
	}
	return provider.Instance{}, fmt.Errorf("%w: %w", provider.ErrNoCapacity, last)
}

// advance completes the NodeClaim's open attempt, or makes a new one.
func (p *Provider) advance(ctx context.Context, claim *karpv1.NodeClaim) (provider.Instance, error) {
	a, err := attemptOf(claim)
	if err != nil {
		return provider.Instance{}, err
	}
	if a.open() {
		instance, found, err := p.instanceOfClaim(ctx, claim)
		// The search fails while any zone is disrupted. A recent request is repeated, as it is when EC2 does not show its instance yet.
		if err != nil && (!account.IsServerError(err) || !p.mayAppear(claim)) {
			return provider.Instance{}, err
		}
		if found {
			return p.describe(ctx, instance, claim)
		}
	}
	if err := p.account.AwaitFleetTurn(ctx); err != nil {
		return provider.Instance{}, fmt.Errorf("%w: %w", provider.ErrThrottled, err)
	}
	var instance account.Instance
	if a.open() {
		instance, err = p.send(ctx, claim, a)
	} else {
		instance, err = p.begin(ctx, claim, a.Number+1)
	}
	if err != nil {
		return provider.Instance{}, err
	}
	return p.describe(ctx, instance, claim)
}

// launchable returns the NodeClaim's NodeClass. If its readiness is not known yet, the error asks for a retry.
func (p *Provider) launchable(ctx context.Context, claim *karpv1.NodeClaim) (*awsv1.EC2NodeClass, error) {
	class, err := p.class(ctx, claim.Spec.NodeClassRef)
	if err != nil {
		return nil, err
	}
	if class == nil {
		return nil, fmt.Errorf("%w: %s", provider.ErrNodeClassNotReady, missing(claim.Spec.NodeClassRef))
	}
	status, _, message := nodeclass.Readiness(class)
	switch status {
	case metav1.ConditionTrue:
		return class, nil
	case metav1.ConditionFalse:
		return nil, fmt.Errorf("%w: %s", provider.ErrNodeClassNotReady, message)
	default:
		return nil, errors.New(message)
	}
}

// begin makes a new attempt from the offerings that are available now.
func (p *Provider) begin(ctx context.Context, claim *karpv1.NodeClaim, number int) (instance account.Instance, err error) {
	order := &launch.Order{Claim: claim, Region: p.account.Region}
	if order.UseOpenReservations, err = p.classes.UseOpenReservations(ctx); err != nil {
		return instance, err
	}
	if order.Class, err = p.launchable(ctx, claim); err != nil {
		return instance, err
	}
	if order.Cluster, err = p.controlPlane.For(ctx, order.Class.Spec.Family()); err != nil {
		return instance, err
	}
	types, err := p.supply.Types(ctx, order.Class, []string{launch.Tenancy(claim)})
	if err != nil {
		return instance, err
	}
	if order.Candidates, err = launch.Choose(claim, types, int(p.turns.Add(1))); err != nil {
		return instance, fmt.Errorf("%w: %w", provider.ErrNoCapacity, err)
	}
	subnets, settle := p.supply.PickSubnets(order.Class.Status.Subnets, launch.AddressesNeeded(order.Candidates))
	defer func() { settle(instance.Subnet) }()
	order.Subnets, order.Candidates = subnets, slices.DeleteFunc(order.Candidates, func(c launch.Candidate) bool {
		return subnets[c.Zone] == ""
	})
	if len(order.Candidates) == 0 {
		return instance, fmt.Errorf("%w: the subnets have just run out of addresses", errNoOfferings)
	}
	request, templates, err := order.Request()
	if err != nil {
		return instance, err
	}
	if err := p.templates.Ensure(ctx, templates); account.IsGone(account.Code(err)) {
		return instance, p.markUnusable(err)
	} else if err != nil {
		return instance, err
	}
	return p.send(ctx, claim, attempt{Number: number, Request: request, Annotations: map[string]string{
		awsv1.AnnotationHash: nodeclass.Hash(order.Class, order.Cluster.CABundle), awsv1.AnnotationHashVersion: nodeclass.HashVersion,
		awsv1.AnnotationInstanceProfile: order.Class.Status.InstanceProfile,
	}})
}

// send records an attempt, makes its call, and closes it if it surely launched nothing.
func (p *Provider) send(ctx context.Context, claim *karpv1.NodeClaim, a attempt) (account.Instance, error) {
	a.Sends, a.Sent = a.Sends+1, metav1.NewTime(p.host.Clock.Now())
	if err := p.record(ctx, claim, a); err != nil {
		return account.Instance{}, err
	}
	var outcome launch.Outcome
	reply, err := p.account.CreateFleet(ctx, a.Request.Fleet(a.token(claim)))
	switch {
	case err == nil && a.Sends > 1 && len(reply.Instances)+len(reply.Errors) == 0:
		return account.Instance{}, errors.New("the outcome of the launch is not known yet: EC2 answered its repeat with no instance and no error")
	case err == nil:
		if outcome, err = a.Request.Read(reply); err != nil {
			return account.Instance{}, err
		}
	case a.Sends == 1 && account.Code(err) != "IdempotentParameterMismatch" && (account.IsRefused(err) || account.IsThrottled(err)):
		outcome = a.Request.Refused(err)
	default:
		// If a repeated request is refused, an earlier one may still have launched an instance.
		return account.Instance{}, fmt.Errorf("the outcome of the launch is not known yet: %w", err)
	}
	failure := p.recordFaults(ctx, claim, a.Request, outcome)
	if instance := outcome.Instance; instance != nil {
		instance.LaunchedAt = p.host.Clock.Now()
		p.launched.Set(instance.ID, *instance, visibilityLag)
		p.launchedFor.Set(claim.UID, *instance, visibilityLag)
		if instance.Reservation != "" {
			p.supply.Take(instance.Reservation)
		}
		return *instance, nil
	}
	if err := p.record(ctx, claim, attempt{Number: a.Number}); err != nil {
		return account.Instance{}, err
	}
	return account.Instance{}, failure
}

// recordFaults marks offerings unavailable for an outcome's faults, which come with successes too, and returns them as an error.
func (p *Provider) recordFaults(ctx context.Context, claim *karpv1.NodeClaim, request *launch.Request, outcome launch.Outcome) error {
	soldOut, templateGone := len(outcome.Faults) > 0, false
	zoneIDs := p.zoneIDs(ctx, claim.Spec.NodeClassRef)
	counted := map[[2]string]bool{}
	for _, fault := range outcome.Faults {
		block, reservation, ok := request.UnavailableAfter(fault)
		switch {
		case !ok:
			soldOut, templateGone = false, templateGone || account.IsTemplateMissing(fault.Code)
		case reservation != "":
			p.supply.Exhaust(reservation)
		default:
			p.supply.Block(block, fault.Shortage())
		}
		if fault.Code == launch.NoSpotRole {
			p.host.Events.Warning(claim, "SpotServiceLinkedRoleCreationFailure", outcome.Summary())
		}
		if reason, _ := fault.Explain(); !counted[[2]string{fault.Zone, reason}] {
			counted[[2]string{fault.Zone, reason}] = true
			p.host.Metrics.AWS.LaunchFailures.WithLabelValues(fault.Zone, zoneIDs[fault.Zone], request.CapacityType, reason).Inc()
		}
	}
	if len(outcome.Faults) > 0 {
		log.FromContext(ctx).V(1).Info("EC2 could not launch some offerings", "capacityType", request.CapacityType, "cause", outcome.Summary())
	}
	switch {
	case templateGone:
		p.templates.Forget(request)
		return fmt.Errorf("%w: %s", errTemplateGone, outcome.Summary())
	case slices.ContainsFunc(outcome.Faults, func(fault launch.Fault) bool { return account.IsThrottleCode(fault.Code) }):
		return fmt.Errorf("%w: %s", provider.ErrThrottled, outcome.Summary())
	case soldOut:
		return fmt.Errorf("%w: %s", errNoOfferings, outcome.Summary())
	case outcome.Instance == nil && slices.ContainsFunc(outcome.Faults, func(fault launch.Fault) bool { return account.IsGone(fault.Code) }):
		return p.markUnusable(errors.New(outcome.Summary()))
	default:
		return errors.New(outcome.Summary())
	}
}

// zoneIDs labels metrics, so it does without a NodeClass that cannot be read.
func (p *Provider) zoneIDs(ctx context.Context, ref karpv1.NodeClassReference) map[string]string {
	ids := map[string]string{}
	if class, _ := p.class(ctx, ref); class != nil {
		for _, subnet := range class.Status.Subnets {
			ids[subnet.Zone] = subnet.ZoneID
		}
	}
	return ids
}
