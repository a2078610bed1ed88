// Package status keeps the ControllerStatus, and gives a new leader the backoffs that it holds.
package status

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	"github.com/joiner-autoscaler/joiner/internal/metrics"
	"github.com/joiner-autoscaler/joiner/internal/nodeclaim"
	"github.com/joiner-autoscaler/joiner/internal/reconciling"
	"github.com/joiner-autoscaler/joiner/internal/snapshot"
	"github.com/joiner-autoscaler/joiner/internal/state"
	"github.com/joiner-autoscaler/joiner/internal/state/observer"
)

const (
	gatherPeriod = 2 * time.Second
	writePeriod  = time.Second
	// checkPeriod is how soon a failed write is repeated at most, and a deleted object is written again.
	checkPeriod = 30 * time.Second
	// requestTimeout bounds a read or write, and how long launches wait for a ControllerStatus that cannot be read.
	requestTimeout = 10 * time.Second
)

// Workloads holds the backoffs of workloads, buffers and minimums.
type Workloads interface {
	WorkloadBackoffs() []joinerv1.WorkloadBackoff
	RestoreWorkloadBackoffs([]joinerv1.WorkloadBackoff)
}

// Controller writes the ControllerStatus.
type Controller struct {
	Client       *state.Client
	Observer     *observer.Observer
	Backoff      *nodeclaim.Backoff
	MoveBackoffs *state.MoveBackoffs
	Workloads    Workloads
	Progress     *state.Progress
	Clock        clock.Clock
	Metrics      *metrics.Metrics
	// Restored is closed once the last leader's backoffs apply.
	Restored chan<- struct{}

	// Name is the Lease's. The Leader's ElectedAt is left out.
	Name   string
	Leader joinerv1.Leader
}

// Setup adds two loops. Gathering can hang for the same reason as the loops that make decisions, and writing must then go on.
func (c *Controller) Setup(mgr manager.Manager) error {
	g := &gatherer{Controller: c}
	w := &writer{Controller: c, gathered: &g.gathered}
	return errors.Join(
		reconciling.Every(mgr, "controllerstatus.gather", gatherPeriod, g.pass),
		reconciling.Every(mgr, "controllerstatus.write", writePeriod, w.pass),
	)
}

// read returns the stored object, or a new one.
func (c *Controller) read(ctx context.Context) (*joinerv1.ControllerStatus, error) {
	object := &joinerv1.ControllerStatus{ObjectMeta: metav1.ObjectMeta{Name: c.Name}}
	return object, client.IgnoreNotFound(c.Client.Live.Get(ctx, client.ObjectKeyFromObject(object), object))
}

// isUnavailable reports whether the CRD, or the permission for it, is missing.
func isUnavailable(err error) bool {
	return meta.IsNoMatchError(err) || apierrors.IsNotFound(err) || apierrors.IsForbidden(err) || apierrors.IsMethodNotSupported(err)
}

type writer struct {
	*Controller
	// gathered has the Pools, Nodes and Workloads. Its UpdatedAt is when they were gathered.
	gathered *atomic.Pointer[joinerv1.ControllerState]

	elected time.Time
	written joinerv1.ControllerState
	// checkAt is when the object is next read, and retryAt when a failure allows the next request.
	checkAt, retryAt time.Time
	failures         int
}

func (w *writer) pass(ctx context.Context) error {
	now, gathered := w.Clock.Now(), w.gathered.Load()
	if w.elected.IsZero() {
		w.elected = now
	}
	if gathered == nil || now.Before(w.retryAt) {
		return nil
	}
	wanted := *gathered.DeepCopy()
	if now.Sub(gathered.UpdatedAt.Time) > snapshot.StatusHeartbeat {
		keepOnlyBackoffs(&wanted)
	}
	wanted.Leader, wanted.UpdatedAt, wanted.StalledLoops = w.Leader, metav1.NewTime(now), w.Progress.Stalled(w.elected, now)
	wanted.Leader.ElectedAt = metav1.NewTime(w.elected)
	bound(&wanted)
	if !isDue(&w.written, &wanted) && now.Before(w.checkAt) {
		return nil
	}
	err := w.write(ctx, wanted)
	if err == nil {
		w.checkAt, w.failures = now.Add(checkPeriod), 0
		return nil
	}
	w.failures++
	w.retryAt = now.Add(min(time.Duration(w.failures)*writePeriod, checkPeriod))
	if !isUnavailable(err) {
		return fmt.Errorf("writing the ControllerStatus: %w", err)
	}
	if w.failures == 1 {
		log.FromContext(ctx).Info("the ControllerStatus cannot be written, so commands see no shortage or backoff, and a restart loses backoffs",
			"cause", err.Error(), "fix", "apply `joiner crds`, and upgrade the chart")
	}
	return nil
}

// write stores the state, unless the object is up to date.
func (w *writer) write(ctx context.Context, wanted joinerv1.ControllerState) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if installed, err := w.Client.Installed(ctx, &joinerv1.ControllerStatus{}); err == nil && !installed {
		w.written = wanted
		return nil
	}
	object, err := w.read(ctx)
	if err != nil {
		return err
	}
	if isDue(&object.Status, &wanted) {
		object.Status = wanted
		if object.UID == "" {
			err = w.Client.Create(ctx, object.DeepCopy(), client.DisableReadYourWritesConsistency)
		} else {
			err = w.Client.Update(ctx, object.DeepCopy(), client.DisableReadYourWritesConsistency)
		}
	}
	if err == nil {
		w.written = object.Status
	}
	return err
}

// isDue reports whether the wanted state differs from the stored one, or readers need to see that it still holds.
func isDue(stored, wanted *joinerv1.ControllerState) bool {
	same := *wanted
	same.UpdatedAt = stored.UpdatedAt
	if !equality.Semantic.DeepEqual(stored, &same) {
		return true
	}
	// The margin covers the loop's period, and times that are stored in whole seconds.
	return needsHeartbeat(wanted) && wanted.UpdatedAt.Sub(stored.UpdatedAt.Time) >= snapshot.StatusHeartbeat-5*writePeriod
}

func needsHeartbeat(s *joinerv1.ControllerState) bool {
	for _, pool := range s.Pools {
		if pool.Problem != "" || len(pool.Shortages) > 0 {
			return true
		}
	}
	return len(s.ShiftedZones) > 0 || s.Leader.LeaseNamespace == ""
}
