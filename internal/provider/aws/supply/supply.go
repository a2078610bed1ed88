// Package supply keeps track of what EC2 can launch now: types, prices,
// reservations, subnet addresses, and the offerings that have recently failed.
package supply

import (
	"context"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"

	awsv1 "github.com/joiner-autoscaler/joiner/api/aws/v1"
	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	"github.com/joiner-autoscaler/joiner/internal/provider/aws/account"
	"github.com/joiner-autoscaler/joiner/internal/provider/aws/catalog"
)

// Settings shape every NodeClass's instance types.
type Settings struct {
	MemoryOverhead float64
	ReservedENIs   int64
	// IsolatedVPC means that neither the Pricing API nor IAM can be counted on.
	IsolatedVPC bool
	// NoReservations turns the feature gate ReservedCapacity off.
	NoReservations bool
}

// Supply is safe for concurrent use.
type Supply struct {
	Settings
	account *account.Account
	clock   clock.PassiveClock
	podENIs map[string]int64
	feeds   feeds

	mu       sync.Mutex
	listings []catalog.Listing
	builder  *catalog.Builder
	blocks   map[Block]blockage
	subnets  map[string]*addresses
	room     map[string]int
	groups   map[awsv1.PlacementGroupSelector]*catalog.PlacementGroup
	// views holds the answers of Types. Whatever changes one clears them all.
	views map[viewKey]*view
}

type viewKey struct {
	class     types.UID
	tenancies string
}

type view struct {
	generation int64
	status     awsv1.EC2NodeClassStatus
	// until is when the first block in it ends.
	until time.Time
	types []joinerv1.InstanceType
}

// New returns a Supply that has no instance types until Load.
func New(acct *account.Account, clk clock.PassiveClock, settings Settings) (*Supply, error) {
	podENIs, err := catalog.PodENIs()
	return &Supply{
		Settings: settings, account: acct, clock: clk, podENIs: podENIs, feeds: feeds{market: catalog.Market{Region: acct.Region}},
		builder: catalog.NewBuilder(nil, podENIs),
		blocks:  map[Block]blockage{}, subnets: map[string]*addresses{}, room: map[string]int{},
		groups: map[awsv1.PlacementGroupSelector]*catalog.PlacementGroup{}, views: map[viewKey]*view{},
	}, err
}

// Hardware returns the facts of a type, or nil.
func (s *Supply) Hardware(name string) *catalog.Hardware {
	s.mu.Lock()
	defer s.mu.Unlock()
	at, found := slices.BinarySearchFunc(s.listings, name, func(l catalog.Listing, name string) int { return strings.Compare(l.Name, name) })
	if !found {
		return nil
	}
	return &s.listings[at].Hardware
}

// Types returns a NodeClass's instance types, by name. It calls AWS only when it first
// meets a placement group or a reservation. Callers do not change the result.
func (s *Supply) Types(ctx context.Context, class *awsv1.EC2NodeClass, tenancies []string) ([]joinerv1.InstanceType, error) {
	group, err := s.KnownPlacementGroup(ctx, class)
	if err != nil {
		return nil, err
	}
	inputs := &awsv1.EC2NodeClass{ObjectMeta: class.ObjectMeta, Spec: class.Spec, Status: *class.Status.DeepCopy()}
	inputs.Status.Conditions = nil
	if s.NoReservations {
		inputs.Status.CapacityReservations = nil
	} else if err := s.loadReservations(ctx, class); err != nil {
		return nil, err
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	key, now := viewKey{class.UID, strings.Join(tenancies, ",")}, s.clock.Now()
	if v := s.views[key]; v != nil && v.generation == class.Generation && now.Before(v.until) && reflect.DeepEqual(v.status, inputs.Status) {
		return v.types, nil
	}
	built, err := s.builder.Build(inputs, catalog.Options{
		Region: s.account.Region, MemoryOverhead: s.MemoryOverhead, ReservedENIs: s.ReservedENIs,
		Tenancies: tenancies, Placement: group, Room: s.room,
	})
	if err != nil {
		return nil, err
	}
	built, until := s.withBlocks(built, class, now)
	s.views[key] = &view{class.Generation, inputs.Status, until, built}
	return built, nil
}
