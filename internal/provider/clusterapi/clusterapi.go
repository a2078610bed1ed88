// Package clusterapi gets nodes from Cluster API. MachineDeployments serve only as templates:
// each NodeClaim is one stand-alone Machine of the same name, so there is no race on a replica count.
package clusterapi

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/provider"
	"github.com/joiner-autoscaler/joiner/internal/provider/classes"
	"github.com/joiner-autoscaler/joiner/internal/provider/expiring"
	"github.com/joiner-autoscaler/joiner/internal/provider/offer"
)

// Name is the value of --provider that selects Cluster API.
const Name = "clusterapi"

// Options say where the provider works.
type Options struct {
	// Workload reads NodeClasses, from a cache if it has one.
	Workload client.Client
	// Management reads and writes Cluster API's objects, and has no cache.
	Management client.Client
	// Cluster names the Cluster object of the workload cluster.
	Cluster types.NamespacedName
	// Period is how often templates and deletions are looked at. Zero means ten seconds.
	Period time.Duration
}

// Provider implements provider.Provider.
type Provider struct {
	*classes.Cache[*joinerv1.ClusterAPINodeClass, templates]
	management

	// revision, if set, is used in place of its NodeClass. Views for different revisions share the other fields.
	revision *joinerv1.NodeClassRevision

	shortages *offer.Shortages
	// names holds Machines' names by provider ID.
	names *expiring.Map[string, string]
	// overdue holds, by NodeClaim UID, why a NodeClaim has no time left for another Machine.
	overdue *expiring.Map[types.UID, string]
	// failed holds, by NodeClaim UID, how the NodeClaim's last Machine failed.
	failed *expiring.Map[types.UID, string]
	// failingSince holds, by Machine UID, when a condition of its infrastructure first said that it had failed.
	failingSince *expiring.Map[types.UID, time.Time]
	// bounded makes launches take the last places of a MachineDeployment one at a time.
	bounded *sync.Mutex
}

// templates are a NodeClass's MachineDeployments by name.
type templates map[string]*template

var _ provider.Provider = (*Provider)(nil)

// New makes no request, so a management cluster that is down does not delay the start of other providers.
func New(options Options) *Provider {
	p := &Provider{
		management: management{
			client: options.Management, cluster: options.Cluster, versions: expiring.New[schema.GroupKind, string](clock.RealClock{}),
		},
		shortages:    &offer.Shortages{},
		bounded:      &sync.Mutex{},
		names:        expiring.New[string, string](clock.RealClock{}),
		failed:       expiring.New[types.UID, string](clock.RealClock{}),
		failingSince: expiring.New[types.UID, time.Time](clock.RealClock{}),
		overdue:      expiring.New[types.UID, string](clock.RealClock{}),
	}
	p.Cache = &classes.Cache[*joinerv1.ClusterAPINodeClass, templates]{
		Kind: joinerv1.ClusterAPINodeClassKind, Client: options.Workload, Period: cmp.Or(options.Period, 10*time.Second),
		New: func() *joinerv1.ClusterAPINodeClass { return &joinerv1.ClusterAPINodeClass{} }, Resolve: p.resolve,
		Spec: func(class *joinerv1.ClusterAPINodeClass) any { return class.Spec },
	}
	return p
}

// Name implements provider.Provider.
func (*Provider) Name() string { return Name }

// RepairPolicies implements provider.Provider. A MachineHealthCheck does not replace stand-alone Machines.
func (*Provider) RepairPolicies() []provider.RepairPolicy { return provider.ReadinessPolicies() }

// InstanceTypes implements provider.Provider.
func (p *Provider) InstanceTypes(ctx context.Context, pool *karpv1.NodePool) ([]joinerv1.InstanceType, error) {
	spec := &pool.Spec.Template.Spec
	state, err := p.LookupAt(ctx, spec.NodeClassRef.Name, p.revision)
	if err != nil {
		return nil, err
	}
	return p.availableTypes(&state.Supply, spec)
}

// machinesFail is the cause of every shortage, since Cluster API does not tell a lack of capacity from other failures.
const machinesFail = "Machines have failed to start, so the cloud may be out of capacity"

// availableTypes returns the types that are available to a NodePool or NodeClaim. It also returns an error if taints rule out all of them.
func (p *Provider) availableTypes(supply *classes.Supply[templates], spec *karpv1.NodeClaimTemplateSpec) ([]joinerv1.InstanceType, error) {
	available := p.shortages.Mark(p.scope(spec.NodeClassRef), machinesFail, supply.Types, time.Now())
	declared := slices.Concat(spec.Taints, spec.StartupTaints)
	isUndeclared := func(taint corev1.Taint) bool {
		return !slices.ContainsFunc(declared, func(other corev1.Taint) bool { return other.MatchTaint(&taint) && other.Value == taint.Value })
	}
	var mismatch error
	suitable := false
	for i := range available {
		available[i].Offerings = slices.Clone(available[i].Offerings)
		for j := range available[i].Offerings {
			// Plans know only the NodePool's taints, and would launch this node for pods that do not tolerate its taints.
			t := supply.Detail[available[i].Offerings[j].Labels[joinerv1.MachineDeploymentLabel]]
			if at := slices.IndexFunc(t.taints, isUndeclared); at >= 0 {
				available[i].Offerings[j].Unavailable, available[i].Offerings[j].Shortage = true, ""
				mismatch = fmt.Errorf("nodes of MachineDeployment %s have the taint %s: list it in the NodePool's taints or startupTaints",
					t.Name, t.taints[at].ToString())
			} else {
				suitable = true
			}
		}
	}
	if suitable {
		return available, nil
	}
	return available, mismatch
}

// Drift implements provider.Provider. A NodeClaim has drifted when a MachineDeployment would roll its own Machines.
func (p *Provider) Drift(ctx context.Context, claim *karpv1.NodeClaim) (string, error) {
	state, err := p.LookupAt(ctx, claim.Spec.NodeClassRef.Name, p.revision)
	name, revision := claim.Labels[joinerv1.MachineDeploymentLabel], claim.Annotations[joinerv1.RevisionAnnotation]
	if err != nil || !state.Ready || name == "" || revision == "" {
		return "", err
	}
	t := state.Supply.Detail[name]
	switch {
	case t == nil:
		return "MachineDeploymentNotSelected", nil
	case t.revision() != revision:
		return "MachineDeploymentDrifted", nil
	default:
		return "", nil
	}
}
