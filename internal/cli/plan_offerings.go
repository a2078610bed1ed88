package cli

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	awsv1 "github.com/joiner-autoscaler/joiner/api/aws/v1"
	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/analysis/display"
	"github.com/joiner-autoscaler/joiner/internal/kube"
	"github.com/joiner-autoscaler/joiner/internal/manifest"
	"github.com/joiner-autoscaler/joiner/internal/provider/aws/catalog"
	"github.com/joiner-autoscaler/joiner/internal/snapshot"
)

// offeringSource replaces a provider when there is only a plan to make.
type offeringSource struct {
	catalogFile, region string
	// file is kept once it has been read, since it may be a pipe.
	file *joinerv1.InstanceCatalog
}

// poolOfferings is what the NodePools of some input can launch.
type poolOfferings struct {
	offerings map[string]snapshot.PoolOfferings
	// description says where the prices come from.
	description string
	warnings    []string
	// notes say what the catalog could not answer. They are warnings that a plan's report repeats.
	notes []string
	// region is that of the built-in data, and is empty with a catalog file.
	region string
	// plain returns the types of a pool that has no NodeClass.
	plain func() ([]joinerv1.InstanceType, error)
}

func (o *poolOfferings) note(format string, args ...any) {
	if note := fmt.Sprintf(format, args...); !slices.Contains(o.notes, note) {
		o.notes = append(o.notes, note)
	}
}

// everyType returns the types of the built-in data, whatever the pools allow.
func (o *poolOfferings) everyType() []joinerv1.InstanceType {
	types, _ := o.plain() // It fails only for an unknown region, which load has refused.
	return types
}

func (s *offeringSource) load(input *manifest.Set, now time.Time) (poolOfferings, error) {
	offers, err := s.list(input, now)
	if err != nil {
		return poolOfferings{}, err
	}
	relabelled := map[*joinerv1.InstanceType][]joinerv1.InstanceType{}
	for _, pool := range input.NodePools {
		if offered := offers.offerings[pool.Name]; isAutoMode(pool) && len(offered.Types) > 0 {
			first := &offered.Types[0]
			if relabelled[first] == nil {
				relabelled[first] = autoModeTypes(offered.Types)
			}
			offered.Types = relabelled[first]
			offers.offerings[pool.Name] = offered
			offers.note("EKS Auto Mode's pools are planned as EC2's: its fee, its own choice of types and its NodeClass's settings are left out")
		}
		offers.checkPool(pool)
	}
	return offers, nil
}

// list gives each pool the types of the catalog file, or else of the built-in data.
func (s *offeringSource) list(input *manifest.Set, now time.Time) (_ poolOfferings, err error) {
	if s.catalogFile == "" {
		return builtInOfferings(input, cmp.Or(s.region, regionOf(input)), now)
	}
	if s.file == nil {
		if s.file, err = manifest.ReadCatalog(s.catalogFile); err != nil {
			return poolOfferings{}, err
		}
	}
	offers := poolOfferings{offerings: map[string]snapshot.PoolOfferings{}, description: "from " + s.catalogFile}
	offers.plain = func() ([]joinerv1.InstanceType, error) { return s.file.InstanceTypes, nil }
	for _, pool := range input.NodePools {
		offers.offerings[pool.Name] = snapshot.PoolOfferings{Types: s.file.InstanceTypes}
	}
	return offers, nil
}

func builtInOfferings(input *manifest.Set, region string, now time.Time) (poolOfferings, error) {
	date := catalog.PriceDate(region)
	collected, err := time.Parse(time.DateOnly, date)
	if err != nil {
		return poolOfferings{}, err
	}
	if regions := catalog.Regions(); !slices.Contains(regions, region) {
		return poolOfferings{}, fmt.Errorf("there are no built-in prices for the region %q; use --catalog, or --region with one of %s",
			region, strings.Join(regions, ", "))
	}
	builtIn, err := catalog.OpenRegion(region)
	if err != nil {
		return poolOfferings{}, err
	}
	offers := poolOfferings{
		offerings:   map[string]snapshot.PoolOfferings{},
		description: fmt.Sprintf("built-in EC2 prices for %s, from %s (%d days old)", region, date, int(now.Sub(collected).Hours()/24)),
		region:      region,
		plain:       sync.OnceValues(func() ([]joinerv1.InstanceType, error) { return builtIn.Types(nil) }),
	}

	// Pools that share a list of types are planned faster.
	type settings struct {
		class     *awsv1.EC2NodeClass
		tenancies string
	}
	lists := map[settings][]joinerv1.InstanceType{}
	for _, pool := range input.NodePools {
		if reference := pool.Spec.Template.Spec.NodeClassRef; !launchesEC2(pool) {
			return poolOfferings{}, fmt.Errorf("NodePool %s has a NodeClass of kind %s, and only EC2's types and prices are built in; "+
				"give its own with --catalog", pool.Name, display.Printable(reference.Kind))
		}
		class := offers.classOf(pool, input)
		tenancies := catalog.Tenancies(ec2Requirements(pool))
		key := settings{class, strings.Join(tenancies, ",")}
		if _, listed := lists[key]; !listed {
			if lists[key], err = builtIn.Types(class, tenancies...); err != nil {
				return poolOfferings{}, err
			}
			if class != nil {
				offers.openReservations(lists[key], class, input)
			}
		}
		offers.offerings[pool.Name] = snapshot.PoolOfferings{Types: lists[key]}
		offers.checkReserved(pool, class)
	}
	return offers, nil
}

// launchesEC2 reports whether the built-in data describes a pool's nodes. The simulator offers it by default.
func launchesEC2(pool *karpv1.NodePool) bool {
	reference := pool.Spec.Template.Spec.NodeClassRef
	return reference.Kind == awsv1.Kind || reference.Kind == "SimNodeClass" || isAutoMode(pool)
}

// classOf returns the EC2NodeClass that sizes a pool's nodes, or nil for the default settings.
func (o *poolOfferings) classOf(pool *karpv1.NodePool, input *manifest.Set) *awsv1.EC2NodeClass {
	reference := pool.Spec.Template.Spec.NodeClassRef
	for _, class := range input.EC2NodeClasses {
		if reference.Kind == awsv1.Kind && reference.Name == class.Name {
			return class
		}
	}
	if reference.Kind == awsv1.Kind {
		o.warnings = append(o.warnings,
			fmt.Sprintf("NodePool %s: EC2NodeClass %s was not found, so its nodes get the default settings", pool.Name, reference.Name))
	}
	if kubelet := input.Kubelets[pool.Name]; kubelet != nil {
		class := &awsv1.EC2NodeClass{Spec: awsv1.EC2NodeClassSpec{AMIFamily: awsv1.FamilyAL2023, Kubelet: kubelet}}
		class.Name = reference.Name
		return class
	}
	return nil
}

// regionOf returns the first region that the input points to: by its nodes, its subnets, its reservations or its pools' zones.
func regionOf(input *manifest.Set) string {
	var places []string
	for _, node := range input.Nodes {
		places = append(places, node.Labels[corev1.LabelTopologyRegion], node.Labels[corev1.LabelTopologyZone])
	}
	for _, class := range input.EC2NodeClasses {
		for _, subnet := range class.Status.Subnets {
			places = append(places, subnet.Zone)
		}
		for _, reservation := range class.Status.CapacityReservations {
			places = append(places, reservation.AvailabilityZone)
		}
	}
	for _, pool := range input.NodePools {
		for _, requirement := range pool.Spec.Template.Spec.Requirements {
			if key := kube.StableKey(requirement.Key); key == corev1.LabelTopologyZone || key == corev1.LabelTopologyRegion {
				places = append(places, requirement.Values...)
			}
		}
	}
	for _, place := range places {
		if region := awsRegionPrefix.FindString(place); region != "" {
			return region
		}
	}
	return catalog.DefaultRegion
}

var awsRegionPrefix = regexp.MustCompile(`^[a-z]{2}(-[a-z]+)+-[0-9]+`)
