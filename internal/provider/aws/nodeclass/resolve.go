package nodeclass

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	awsv1 "github.com/joiner-autoscaler/joiner/api/aws/v1"
	"github.com/joiner-autoscaler/joiner/internal/provider/aws/account"
)

const (
	reasonLookupFailed = "LookupFailed"

	profileTTL    = 15 * time.Minute
	validationTTL = 30 * time.Minute
)

// conditionTypes lists those on which Ready depends. Validation depends on all before it.
func conditionTypes() []string {
	return []string{
		awsv1.ConditionAMIs, awsv1.ConditionSubnets, awsv1.ConditionSecurityGroups, awsv1.ConditionInstanceProfile,
		awsv1.ConditionPlacementGroup, awsv1.ConditionReservations, awsv1.ConditionValidated,
	}
}

// refusal is a definite answer that makes a condition False. Any other error says nothing about the NodeClass.
type refusal struct{ reason, message string }

// step updates one part of the status, unless it fails.
type step func(context.Context, *awsv1.EC2NodeClass) (*refusal, error)

// resolve updates the status in memory, and returns how long each check that passed stays good.
func (r *Reconciler) resolve(ctx context.Context, class *awsv1.EC2NodeClass) (map[check]time.Duration, error) {
	editor := conditions(class).Edit(class.Generation, r.Clock.Now())
	passed := map[check]time.Duration{}
	var failures []error
	run := func(condition string, do step, life time.Duration, inputs string) {
		key := check{class.UID, class.Generation, condition, inputs}
		if _, fresh := r.fresh.Get(key); fresh && Holds(class, condition) {
			return
		}
		refused, err := do(ctx, class)
		switch {
		case err != nil:
			failures = append(failures, fmt.Errorf("%s: %w", condition, err))
			// Keep what was known of this spec. If nothing was, show why.
			old := conditions(class).Get(condition)
			if old == nil || old.ObservedGeneration != class.Generation || old.Status == metav1.ConditionUnknown {
				editor.SetUnknown(condition, reasonLookupFailed, err.Error())
			}
		case refused != nil:
			editor.SetFalse(condition, refused.reason, refused.message)
		default:
			editor.SetTrue(condition)
			passed[key] = life
		}
	}
	// Half a period off, so that an interval of whole periods does not just miss its turn.
	run(awsv1.ConditionAMIs, r.resolveImages, r.settings.AMIRefresh-Period/2, "")
	run(awsv1.ConditionSubnets, r.resolveSubnets, r.settings.SubnetRefresh-Period/2, "")
	run(awsv1.ConditionSecurityGroups, r.resolveSecurityGroups, r.settings.SecurityGroupRefresh-Period/2, "")
	run(awsv1.ConditionInstanceProfile, r.resolveProfile, profileTTL, "")
	run(awsv1.ConditionPlacementGroup, r.resolvePlacementGroup, 0, "")
	run(awsv1.ConditionReservations, r.resolveReservations, 0, "")

	all := conditionTypes()
	waiting := slices.DeleteFunc(slices.Clone(all[:len(all)-1]), func(name string) bool { return Holds(class, name) })
	switch {
	case len(waiting) == 0:
		run(awsv1.ConditionValidated, r.validate, validationTTL, Fingerprint(class, "")+fmt.Sprint(class.Annotations))
	case slices.ContainsFunc(waiting, conditions(class).IsFalse):
		editor.SetFalse(awsv1.ConditionValidated, "DependenciesNotReady", fmt.Sprint("waiting for ", waiting))
	default:
		editor.SetUnknown(awsv1.ConditionValidated, "DependenciesNotReady", fmt.Sprint("waiting for ", waiting))
	}
	editor.Summarize(all...)
	return passed, errors.Join(failures...)
}

func (r *Reconciler) resolveSubnets(ctx context.Context, class *awsv1.EC2NodeClass) (*refusal, error) {
	subnets, err := r.Supply.Subnets(ctx, class)
	if err != nil {
		return nil, err
	}
	class.Status.Subnets = subnets
	if len(subnets) == 0 {
		return &refusal{"SubnetsNotFound", "spec.subnetSelectorTerms match no subnet in " + r.Account.Region}, nil
	}
	return nil, nil
}

func (r *Reconciler) resolveSecurityGroups(ctx context.Context, class *awsv1.EC2NodeClass) (*refusal, error) {
	groups, err := r.Account.SecurityGroups(ctx, class.Spec.SecurityGroupSelectorTerms)
	if err != nil {
		return nil, err
	}
	class.Status.SecurityGroups = groups
	if len(groups) == 0 {
		return &refusal{"SecurityGroupsNotFound", "spec.securityGroupSelectorTerms match no security group in " + r.Account.Region}, nil
	}
	return nil, nil
}

func (r *Reconciler) resolveProfile(ctx context.Context, class *awsv1.EC2NodeClass) (*refusal, error) {
	if class.Spec.Role == "" {
		class.Status.InstanceProfile = class.Spec.InstanceProfile
		return nil, nil
	}
	name, err := r.Account.EnsureProfile(ctx, class)
	if err != nil {
		return nil, fmt.Errorf("making an instance profile for the role %s: %w", class.Spec.Role, err)
	}
	class.Status.InstanceProfile = name
	return nil, nil
}

func (r *Reconciler) resolvePlacementGroup(ctx context.Context, class *awsv1.EC2NodeClass) (*refusal, error) {
	group, err := r.Supply.PlacementGroup(ctx, class)
	switch {
	case account.IsRefused(err):
		return &refusal{"PlacementGroupResolutionFailed", err.Error()}, nil
	case err == nil && group == nil && class.Spec.PlacementGroupSelector != nil:
		return &refusal{"PlacementGroupNotFound", "spec.placementGroupSelector names no group that is available in " + r.Account.Region}, nil
	default:
		return nil, err
	}
}

func (r *Reconciler) resolveReservations(ctx context.Context, class *awsv1.EC2NodeClass) (*refusal, error) {
	if r.Supply.NoReservations {
		class.Status.CapacityReservations = nil
		return nil, nil
	}
	reservations, err := r.Supply.Reservations(ctx, class)
	if err == nil {
		class.Status.CapacityReservations = reservations
	}
	return nil, err
}
