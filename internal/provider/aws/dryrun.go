package aws

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	awsv1 "github.com/joiner-autoscaler/joiner/api/aws/v1"
	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	"github.com/joiner-autoscaler/joiner/internal/provider/aws/nodeclass"
	"github.com/joiner-autoscaler/joiner/internal/provider/expiring"
)

// dryRunPeriod is how often a dry run asks AWS again. It shares the account's quota of calls with the autoscaler that acts.
const dryRunPeriod = 5 * time.Minute

// SetupDryRun takes the place of Setup. Prices are kept fresh, and NodeClasses are resolved in memory alone.
func (p *Provider) SetupDryRun(mgr manager.Manager) error {
	p.host.Client = previews{Client: p.host.Client, classes: p.classes, known: expiring.New[classVersion, *awsv1.EC2NodeClass](p.host.Clock)}
	return p.setupRefresh(mgr)
}

// previews is a client whose EC2NodeClasses have the status that Joiner would give them.
type previews struct {
	client.Client
	classes *nodeclass.Reconciler
	known   *expiring.Map[classVersion, *awsv1.EC2NodeClass]
}

type classVersion struct {
	uid        types.UID
	generation int64
}

func (p previews) Get(ctx context.Context, key client.ObjectKey, object client.Object, options ...client.GetOption) error {
	err := p.Client.Get(ctx, key, object, options...)
	class, isClass := object.(*awsv1.EC2NodeClass)
	if err != nil || !isClass {
		return err
	}
	version := classVersion{class.UID, class.Generation}
	preview, known := p.known.Get(version)
	if !known {
		life := dryRunPeriod
		if preview, err = p.classes.Preview(ctx, class); err != nil {
			log.FromContext(ctx).Error(fmt.Errorf("resolving EC2NodeClass %s: %w", class.Name, err), "going by the NodeClass's stored status")
			preview, life = class.DeepCopy(), nodeclass.Period
		}
		p.known.Set(version, preview, life)
	}
	preview.Status.DeepCopyInto(&class.Status)
	return nil
}

// DefaultTypes lists what the region offers, at the account's prices, to a NodeClass with AL2023 and default settings.
func (p *Provider) DefaultTypes(ctx context.Context) ([]joinerv1.InstanceType, error) {
	zones := sets.New[string]()
	for _, listing := range p.supply.Listings() {
		zones.Insert(slices.Collect(maps.Keys(listing.Spot))...)
	}
	class := &awsv1.EC2NodeClass{Spec: awsv1.EC2NodeClassSpec{AMIFamily: awsv1.FamilyAL2023}}
	for _, zone := range sets.List(zones) {
		class.Status.Subnets = append(class.Status.Subnets, awsv1.Subnet{Zone: zone})
	}
	return p.supply.Types(ctx, class, nil)
}
