package supply

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/joiner-autoscaler/joiner/internal/provider/aws/catalog"
)

const (
	marketTTL = 12 * time.Hour
	// priceTimeout limits how long start-up waits for prices, which an isolated network may never deliver.
	priceTimeout = 15 * time.Second
)

// feeds holds the market and when each part of it was fetched.
type feeds struct {
	sync.Mutex
	market                catalog.Market
	types, onDemand, spot time.Time
}

// Load fetches the market for the first time. Without live prices it goes on with the built-in ones.
func (s *Supply) Load(ctx context.Context) error {
	s.feeds.Lock()
	defer s.feeds.Unlock()
	if err := s.fetchTypes(ctx); err != nil {
		return err
	}
	brief, cancel := context.WithTimeout(ctx, priceTimeout)
	defer cancel()
	if err := s.fetchPrices(brief); err != nil {
		log.FromContext(ctx).Error(err, "using built-in prices until live ones arrive", "pricesOf", catalog.PriceDate(s.account.Region))
	}
	return s.publish()
}

// Refresh fetches each part of the market that is old or missing. One that fails stays as it was.
func (s *Supply) Refresh(ctx context.Context) error {
	s.feeds.Lock()
	defer s.feeds.Unlock()
	return errors.Join(s.fetchTypes(ctx), s.fetchPrices(ctx), s.publish())
}

// Listings returns every type of the region, by name. Callers do not change the result.
func (s *Supply) Listings() []catalog.Listing {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.listings
}

func (s *Supply) publish() error {
	listings, err := s.feeds.market.Listings()
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.listings, s.builder = listings, catalog.NewBuilder(listings, s.podENIs)
	clear(s.views)
	return nil
}

// whenDue runs fetch if its last success is old.
func (s *Supply) whenDue(fetched *time.Time, what string, fetch func() error) error {
	if s.clock.Since(*fetched) < marketTTL {
		return nil
	}
	if err := fetch(); err != nil {
		return fmt.Errorf("fetching %s: %w", what, err)
	}
	*fetched = s.clock.Now()
	return nil
}

func (s *Supply) fetchTypes(ctx context.Context) error {
	return s.whenDue(&s.feeds.types, "instance types", func() error {
		types, zones, err := s.account.InstanceTypes(ctx)
		if err == nil {
			s.feeds.market.Types, s.feeds.market.Zones = types, zones
		}
		return err
	})
}

func (s *Supply) fetchPrices(ctx context.Context) error {
	market := &s.feeds.market
	var onDemandErr error
	var both sync.WaitGroup
	if !s.IsolatedVPC && s.account.HasPriceList() {
		both.Go(func() {
			onDemandErr = s.whenDue(&s.feeds.onDemand, "on-demand prices", func() error {
				prices, err := s.account.OnDemandPrices(ctx)
				market.OnDemand = overlaid(market.OnDemand, prices)
				return err
			})
		})
	}
	spotErr := s.whenDue(&s.feeds.spot, "spot prices", func() error {
		prices, err := s.account.SpotPrices(ctx, s.clock.Now())
		for name, byZone := range prices {
			prices[name] = overlaid(market.Spot[name], byZone)
		}
		market.Spot = overlaid(market.Spot, prices)
		return err
	})
	both.Wait()
	return errors.Join(onDemandErr, spotErr)
}

func overlaid[V any](known, fresh map[string]V) map[string]V {
	if known == nil {
		return fresh
	}
	maps.Copy(known, fresh)
	return known
}
