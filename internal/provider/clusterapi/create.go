package clusterapi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/provider"
	"github.com/joiner-autoscaler/joiner/internal/provider/offer"
)

const defaultProvisioningTimeout = 10 * time.Minute

// The values of endedAnnotation.
const (
	endedByClaim   = "ClaimDeleted"
	endedByFailure = "ProvisioningFailed"
	endedByTimeout = "ProvisioningTimedOut"
)

// Create implements provider.Provider. Each call takes the NodeClaim's Machine one step
// further, and gives provider.ErrLaunching until that has its provider ID.
func (p *Provider) Create(ctx context.Context, claim *karpv1.NodeClaim) (provider.Instance, error) {
	found, err := p.readMachine(ctx, claim.Name)
	if isAbsent(err) {
		found, err = p.begin(ctx, claim)
	}
	switch {
	case err != nil:
		return provider.Instance{}, err
	case !p.isOurs(found) || found.claimUID() != claim.UID:
		return provider.Instance{}, fmt.Errorf("the name %s is taken by a Machine that was not made for this NodeClaim", claim.Name)
	case found.Spec.ProviderID != "" && found.DeletionTimestamp == nil && found.Annotations[endedAnnotation] == "":
		return p.describe(found), nil
	default:
		return provider.Instance{}, p.advance(ctx, claim, found)
	}
}

// begin chooses an offering and creates the Machine. The Machine comes before its clones and owns
// them from the start, so that nothing is left behind wherever a launch is cut short.
func (p *Provider) begin(ctx context.Context, claim *karpv1.NodeClaim) (*machine, error) {
	if why, overdue := p.overdue.Get(claim.UID); overdue {
		return nil, provisioningFailed(why)
	}
	state, err := p.LookupAt(ctx, claim.Spec.NodeClassRef.Name, p.revision)
	if err := cmp.Or(err, state.Launchable()); err != nil {
		return nil, err
	}
	available, mismatch := p.availableTypes(&state.Supply, &claim.Spec.NodeClaimTemplateSpec)
	candidates := offer.CandidatesByEstimate(claim, available)
	from := make([]*template, len(candidates))
	for i, candidate := range candidates {
		from[i] = state.Supply.Detail[candidate.Offering.Labels[joinerv1.MachineDeploymentLabel]]
	}
	if slices.ContainsFunc(from, (*template).isBounded) {
		p.bounded.Lock()
		defer p.bounded.Unlock()
	}
	counts, err := p.countMachines(ctx, from)
	if err != nil {
		return nil, err
	}
	at := slices.IndexFunc(from, func(t *template) bool { return !t.isFull(counts[t.Name]) })
	if at < 0 {
		// The last place may have gone to another call for this very NodeClaim.
		if found, err := p.readMachine(ctx, claim.Name); !isAbsent(err) {
			return found, err
		}
		if why, failed := p.failed.Get(claim.UID); failed {
			return nil, provisioningFailed(why)
		}
		if class, err := p.readClass(ctx, claim); err == nil && len(from) > 0 {
			p.Refresh(ctx, class, p.revision)
		}
		full := errors.New("each MachineDeployment that suits the NodeClaim is at its max-size, or failed to provision a moment ago")
		return nil, fmt.Errorf("%w: %w", provider.ErrNoCapacity, cmp.Or(mismatch, full))
	}
	object, err := newMachine(claim, from[at], candidates[at])
	if err != nil {
		return nil, err
	}
	err = p.client.Create(ctx, object)
	switch {
	case apierrors.IsAlreadyExists(err):
		return p.readMachine(ctx, claim.Name)
	case err != nil:
		return nil, failure("creating Machine "+claim.Name, err)
	}
	return decode[machine](object)
}

func provisioningFailed(why string) error {
	return fmt.Errorf("%w, or %w: %s", provider.ErrNoCapacity, provider.ErrProvisioningFailed, why)
}

func (p *Provider) readClass(ctx context.Context, claim *karpv1.NodeClaim) (*joinerv1.ClusterAPINodeClass, error) {
	class := p.New()
	return class, p.Client.Get(ctx, client.ObjectKey{Name: claim.Spec.NodeClassRef.Name}, class)
}

// advance takes the next step for a Machine that is not usable, and returns what it waits for.
func (p *Provider) advance(ctx context.Context, claim *karpv1.NodeClaim, m *machine) error {
	class, err := p.readClass(ctx, claim)
	if client.IgnoreNotFound(err) != nil {
		return err
	}
	timeout := cmp.Or(time.Duration(class.Spec.ProvisioningTimeoutSeconds)*time.Second, defaultProvisioningTimeout)
	ended, fault := m.Annotations[endedAnnotation], p.faultOf(ctx, m, timeout/retryShare)
	switch {
	case ended != "", m.DeletionTimestamp != nil:
	case fault != "":
		ended = endedByFailure
	case time.Since(m.CreationTimestamp.Time) > timeout:
		ended = endedByTimeout
	default:
		return cmp.Or(p.makeClones(ctx, m), fmt.Errorf("%w: Machine %s has no provider ID yet%s", provider.ErrLaunching, m.Name, m.progress()))
	}

	// Cluster API does not report a lack of capacity, so any failure to provision is treated as one.
	chosen := m.launch().Labels
	key := offer.Key{
		Class: p.scope(claim.Spec.NodeClassRef), InstanceType: chosen[corev1.LabelInstanceTypeStable],
		Zone: chosen[corev1.LabelTopologyZone], CapacityType: chosen[karpv1.LabelCapacityType],
		Deployment: chosen[joinerv1.MachineDeploymentLabel],
	}
	switch ended {
	case endedByFailure:
		p.shortages.Learn(key, time.Now())
		// A Machine that is being deleted may no longer report its cause.
		if _, known := p.failed.Get(claim.UID); fault != "" || !known {
			why := fmt.Sprintf("a Machine of MachineDeployment %s failed: %s", key.Deployment, cmp.Or(fault, ended))
			p.failed.Set(claim.UID, why, time.Hour)
		}
	case endedByTimeout:
		// The longer an offering takes to fail, the longer it is avoided. The NodeClaim has timed out, so its pods get a new one.
		p.shortages.Learn(key, time.Now().Add(timeout))
		why := fmt.Sprintf("a Machine of MachineDeployment %s had no provider ID after %s%s", key.Deployment, timeout, m.progress())
		p.overdue.Set(claim.UID, why, time.Hour)
	}
	cause := cmp.Or(fault, ended, "by someone else")
	return cmp.Or(p.deleteMachine(ctx, m, ended), fmt.Errorf("%w: Machine %s is being deleted (%s)", provider.ErrLaunching, m.Name, cause))
}

// progress quotes the first condition that blocks a Machine.
func (m *machine) progress() string {
	for _, name := range []string{"BootstrapConfigReady", "InfrastructureReady"} {
		if c := meta.FindStatusCondition(m.Status.Conditions, name); c != nil && c.Status != metav1.ConditionTrue {
			return "; " + name + ": " + cmp.Or(c.Message, c.Reason)
		}
	}
	return ""
}

// makeClones creates what the Machine refers to, once. The annotation that records this also
// wakes Cluster API, which would otherwise look for them again only much later.
func (p *Provider) makeClones(ctx context.Context, m *machine) error {
	if m.Annotations[clonedAnnotation] != "" {
		return nil
	}
	for _, ref := range m.launch().Templates {
		source, err := p.follow(ctx, ref)
		if err != nil {
			return err
		}
		object, err := clone(source)
		if err != nil {
			return err
		}
		object.SetName(m.Name)
		object.SetLabels(labels.Merge(object.GetLabels(), m.Labels))
		object.SetOwnerReferences([]metav1.OwnerReference{{APIVersion: group + "/" + version, Kind: "Machine", Name: m.Name, UID: m.UID}})
		if err = p.client.Create(ctx, object); apierrors.IsAlreadyExists(err) {
			object, err = p.get(ctx, object.GroupVersionKind(), m.Name)
		}
		if err != nil {
			return failure("cloning "+ref.Kind+" "+ref.Name, withoutValues(err))
		}
		if !slices.ContainsFunc(object.GetOwnerReferences(), func(owner metav1.OwnerReference) bool { return owner.UID == m.UID }) {
			return fmt.Errorf("%s %s is left from an earlier Machine, and has yet to go", object.GetKind(), m.Name)
		}
	}
	return p.annotate(ctx, m, map[string]string{clonedAnnotation: "true"})
}

// withoutValues keeps only the names of the fields from an object's failed validation.
// The API server quotes their values, and a template's secrets are not to leave the management cluster.
func withoutValues(err error) error {
	refusal, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || !apierrors.IsInvalid(refusal) {
		return err
	}
	parts := []string{"the management cluster finds the clone invalid"}
	if details := refusal.Status().Details; details != nil {
		for _, cause := range details.Causes {
			parts = append(parts, fmt.Sprintf("%s: %s", cause.Field, cause.Type))
		}
	}
	return errors.New(strings.Join(parts, "; "))
}
