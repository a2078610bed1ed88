// Package zonalshift follows the EKS cluster's shifts in Amazon Application Recovery Controller (ARC).
package zonalshift

import (
	"context"
	"fmt"
	"sync"
	"time"

	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/log"

	awsv1 "github.com/joiner-autoscaler/joiner/api/aws/v1"
	"github.com/joiner-autoscaler/joiner/internal/provider"
	"github.com/joiner-autoscaler/joiner/internal/provider/aws/account"
)

const (
	period = 30 * time.Second
	// readTimeout keeps a call that hangs, as one may in an outage, from delaying the start or the next call.
	readTimeout = 10 * time.Second
)

// Watcher holds the shifts that ARC last reported. It is safe for concurrent use, except that Refresh has one caller at a time.
type Watcher struct {
	account    *account.Account
	clock      clock.PassiveClock
	clusterARN string

	mu     sync.Mutex
	shifts []account.ZonalShift
}

// New reads the shifts once. Only a refusal is an error, since the controller must be able to start during an outage.
func New(ctx context.Context, acct *account.Account, clk clock.PassiveClock) (*Watcher, error) {
	w := &Watcher{account: acct, clock: clk}
	if err := w.Refresh(ctx); account.IsRefused(err) {
		return nil, fmt.Errorf("--enable-zonal-shift needs zonal shift turned on for the EKS cluster %q, "+
			"and the permissions eks:DescribeCluster and arc-zonal-shift:GetManagedResource: %w", acct.Cluster, err)
	} else if err != nil {
		log.FromContext(ctx).Error(err, "starting without the cluster's zonal shifts")
	}
	return w, nil
}

// Start refreshes the shifts until ctx ends.
func (w *Watcher) Start(ctx context.Context) error {
	provider.Repeat(ctx, period, "reading the cluster's zonal shifts", w.Refresh)
	return nil
}

// NeedLeaderElection is false, so that a standby does not take over with the shifts of its own start.
func (*Watcher) NeedLeaderElection() bool { return false }

// Refresh reads the shifts. A failure starts and ends none.
func (w *Watcher) Refresh(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	if w.clusterARN == "" {
		cluster, err := w.account.ControlPlane(ctx)
		if err != nil {
			return err
		}
		w.clusterARN = cluster.ARN
	}
	shifts, err := w.account.ZonalShifts(ctx, w.clusterARN)
	if err != nil {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.shifts = shifts
	return nil
}

// Zones describes the shift of each of the subnets' zones that has one, by the zone's name. A nil Watcher knows of none.
func (w *Watcher) Zones(subnets []awsv1.Subnet) (zones map[string]string) {
	if w == nil {
		return nil
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, shift := range w.shifts {
		text := "zonal autoshift"
		if !shift.Expires.IsZero() {
			if !w.clock.Now().Before(shift.Expires) {
				continue
			}
			text = "zonal shift until " + shift.Expires.UTC().Format(time.RFC3339)
		}
		for _, subnet := range subnets {
			if subnet.ZoneID != shift.ZoneID {
				continue
			}
			if zones == nil {
				zones = map[string]string{}
			}
			zones[subnet.Zone] = text
		}
	}
	return zones
}
