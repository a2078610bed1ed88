// Package aws launches nodes on EC2. It keeps to Karpenter's objects, tags and
// permissions, so that either can take a running cluster over from the other.
package aws

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	awsv1 "github.com/joiner-autoscaler/joiner/api/aws/v1"
	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/events"
	"github.com/joiner-autoscaler/joiner/internal/kube"
	"github.com/joiner-autoscaler/joiner/internal/metrics"
	"github.com/joiner-autoscaler/joiner/internal/provider"
	"github.com/joiner-autoscaler/joiner/internal/provider/aws/account"
	"github.com/joiner-autoscaler/joiner/internal/provider/aws/catalog"
	"github.com/joiner-autoscaler/joiner/internal/provider/aws/controlplane"
	"github.com/joiner-autoscaler/joiner/internal/provider/aws/interruption"
	"github.com/joiner-autoscaler/joiner/internal/provider/aws/launch"
	"github.com/joiner-autoscaler/joiner/internal/provider/aws/nodeclass"
	"github.com/joiner-autoscaler/joiner/internal/provider/aws/supply"
	"github.com/joiner-autoscaler/joiner/internal/provider/aws/zonalshift"
	"github.com/joiner-autoscaler/joiner/internal/provider/expiring"
)

// Name is the value of --provider.
const Name = "aws"

// Host is what the provider gets from the process that runs it.
type Host struct {
	Config *rest.Config
	// Client may read from a cache, and Live never does.
	Client  client.Client
	Live    client.Reader
	Clock   clock.Clock
	Events  *events.Recorder
	Metrics *metrics.Metrics
}

// Provider is a provider.Provider.
type Provider struct {
	host         Host
	account      *account.Account
	controlPlane *controlplane.ControlPlane
	supply       *supply.Supply
	templates    *launch.Templates
	classes      *nodeclass.Reconciler
	watcher      *interruption.Watcher
	// shifts is nil without --enable-zonal-shift.
	shifts *zonalshift.Watcher

	// launched and launchedFor hold instances that EC2 may not show yet, by ID and by NodeClaim.
	launched    *expiring.Map[string, account.Instance]
	launchedFor *expiring.Map[types.UID, account.Instance]
	// seen holds the instances that EC2 has recently shown, by ID.
	seen *expiring.Map[string, account.Instance]
	// turns counts launches, to take the partitions of a placement group in turn.
	turns *atomic.Int64

	// revision, if set, is used in place of its NodeClass. Views for different revisions share the other fields.
	revision *joinerv1.NodeClassRevision
	// unusable holds why revisions cannot launch, by UID.
	unusable *expiring.Map[types.UID, string]
}

// New checks that AWS and the cluster answer, and loads the region's instance types. It changes nothing.
func New(ctx context.Context, host Host, config aws.Config, settings Settings) (*Provider, error) {
	if err := settings.Validate(); err != nil {
		return nil, err
	}
	p := &Provider{
		host:     host,
		launched: expiring.New[string, account.Instance](host.Clock), launchedFor: expiring.New[types.UID, account.Instance](host.Clock),
		seen: expiring.New[string, account.Instance](host.Clock), unusable: expiring.New[types.UID, string](host.Clock), turns: &atomic.Int64{},
	}
	p.account = account.New(config, settings.ClusterName, func(name string, size int, gathered time.Duration) {
		host.Metrics.AWS.BatchTime.WithLabelValues(name).Observe(gathered.Seconds())
		host.Metrics.AWS.BatchSize.WithLabelValues(name).Observe(float64(size))
	})
	var err error
	if p.supply, err = supply.New(p.account, host.Clock, settings.Supply); err != nil {
		return nil, err
	}
	if p.controlPlane, err = controlplane.Discover(ctx, p.account, host.Config, host.Live, host.Clock, settings.ControlPlane); err != nil {
		return nil, err
	}
	if err := p.supply.Load(ctx); err != nil {
		return nil, err
	}
	if settings.ZonalShift {
		if p.shifts, err = zonalshift.New(ctx, p.account, host.Clock); err != nil {
			return nil, err
		}
	}
	p.templates = launch.NewTemplates(p.account, host.Clock)
	p.classes = nodeclass.New(nodeclass.Dependencies{
		Client: host.Client, Live: host.Live, Events: host.Events, Clock: host.Clock,
		Account: p.account, Supply: p.supply, Templates: p.templates, ControlPlane: p.controlPlane,
	}, settings.Classes)
	p.watcher = interruption.New(interruption.Dependencies{
		Client: host.Client, Clock: host.Clock, Metrics: host.Metrics, Account: p.account, Supply: p.supply, JustLaunched: p.launched.Get,
	}, settings.InterruptionQueue)
	host.Metrics.Sample(func(out metrics.Sink) { p.supply.Collect(out, &host.Metrics.AWS) })
	return p, nil
}

// Setup adds the provider's own loops. Those that write run only while the manager leads.
func (p *Provider) Setup(mgr manager.Manager) error {
	return errors.Join(
		p.classes.Setup(mgr),
		p.setupTagging(mgr),
		mgr.Add(every(time.Minute, "relabelling nodes whose reservation has ended", p.relabel)),
		p.setupRefresh(mgr),
		mgr.Add(every(5*time.Minute, "deleting idle launch templates", p.templates.Sweep)),
		mgr.Add(every(30*time.Minute, "deleting unused instance profiles", p.classes.SweepProfiles)),
	)
}

// setupRefresh keeps instance types, prices and zonal shifts current.
func (p *Provider) setupRefresh(mgr manager.Manager) error {
	err := mgr.Add(every(5*time.Minute, "refreshing instance types and prices", p.supply.Refresh))
	if p.shifts == nil {
		return err
	}
	return errors.Join(err, mgr.Add(p.shifts))
}

func every(period time.Duration, doing string, pass func(context.Context) error) manager.Runnable {
	return manager.RunnableFunc(func(ctx context.Context) error {
		provider.Repeat(ctx, period, doing, pass)
		return nil
	})
}

// Name returns aws.
func (p *Provider) Name() string { return Name }

// Serves reports whether the NodeClass is an EC2NodeClass.
func (p *Provider) Serves(class karpv1.NodeClassReference) bool { return nodeclass.IsClass(class) }

// NodeClass returns a NodeClass as of the provider's revision. It returns nil, and no error, for one that does not exist.
func (p *Provider) class(ctx context.Context, ref karpv1.NodeClassReference) (*awsv1.EC2NodeClass, error) {
	live, err := p.liveClass(ctx, ref)
	if live == nil || p.revision == nil || p.revision.Spec.NodeClassRef != ref {
		return live, err
	}
	obstacle, _ := p.unusable.Get(p.revision.UID)
	return nodeclass.AsOf(live, p.revision, obstacle)
}

func (p *Provider) liveClass(ctx context.Context, ref karpv1.NodeClassReference) (*awsv1.EC2NodeClass, error) {
	class := &awsv1.EC2NodeClass{}
	err := p.host.Client.Get(ctx, client.ObjectKey{Name: ref.Name}, class)
	switch {
	case apierrors.IsNotFound(err):
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("reading EC2NodeClass %s: %w", ref.Name, err)
	default:
		return class, nil
	}
}

func missing(ref karpv1.NodeClassReference) string { return "there is no EC2NodeClass " + ref.Name }

// NodeClass reports what the NodeClass's status says.
func (p *Provider) NodeClass(ctx context.Context, ref karpv1.NodeClassReference) (provider.NodeClass, error) {
	class, err := p.class(ctx, ref)
	if class == nil {
		return provider.NodeClass{Reason: karpv1.ReasonNodeClassNotFound, Message: missing(ref)}, err
	}
	status, reason, message := nodeclass.Readiness(class)
	return provider.NodeClass{
		Ready: status == metav1.ConditionTrue, Reason: reason, Message: message,
		Generation: class.Generation, Fingerprint: nodeclass.Fingerprint(class, p.controlPlane.CABundle()),
		ShiftedZones: p.shifts.Zones(class.Status.Subnets),
	}, nil
}

// InstanceTypes lists the types that the NodePool's NodeClass can launch in the zones of its subnets.
func (p *Provider) InstanceTypes(ctx context.Context, pool *karpv1.NodePool) ([]joinerv1.InstanceType, error) {
	template := &pool.Spec.Template.Spec
	class, err := p.class(ctx, template.NodeClassRef)
	if err != nil {
		return nil, err
	}
	if class == nil {
		return nil, fmt.Errorf("%w: %s", provider.ErrNodeClassNotReady, missing(template.NodeClassRef))
	}
	if len(class.Status.Subnets) == 0 {
		return nil, fmt.Errorf("%w: EC2NodeClass %s has no subnets", provider.ErrNodeClassNotReady, class.Name)
	}
	return p.supply.Types(ctx, class, catalog.Tenancies(kube.Requirements(template.Requirements)))
}

// RepairPolicies covers the kubelet's own condition and those of the EKS node monitoring agent.
func (p *Provider) RepairPolicies() []provider.RepairPolicy {
	policies := []provider.RepairPolicy{
		{Condition: corev1.NodeReady, Status: corev1.ConditionUnknown, Tolerance: 30 * time.Minute},
		{Condition: "AcceleratedHardwareReady", Status: corev1.ConditionFalse, Tolerance: 10 * time.Minute},
	}
	for _, condition := range []corev1.NodeConditionType{
		corev1.NodeReady, "StorageReady", "NetworkingReady", "KernelReady", "ContainerRuntimeReady",
	} {
		policies = append(policies, provider.RepairPolicy{Condition: condition, Status: corev1.ConditionFalse, Tolerance: 30 * time.Minute})
	}
	return policies
}

// Watch hands over interruption notices until ctx ends.
func (p *Provider) Watch(ctx context.Context, handle func(context.Context, provider.Notice) error) error {
	p.watcher.Watch(ctx, handle)
	return nil
}

// typed marks an error from AWS with what the caller should do about it.
func typed(err error) error {
	if account.IsThrottled(err) {
		return fmt.Errorf("%w: %w", provider.ErrThrottled, err)
	}
	return err
}
