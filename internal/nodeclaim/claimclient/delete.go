package claimclient

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/disruption/journal"
	"github.com/joiner-autoscaler/joiner/internal/metrics"
	"github.com/joiner-autoscaler/joiner/internal/nodeclaim"
	"github.com/joiner-autoscaler/joiner/internal/rollout/revisionclient"
	"github.com/joiner-autoscaler/joiner/internal/state"
)

// Deleter deletes NodeClaims, and tells the backoff and the journal why. It is safe for concurrent use.
type Deleter struct {
	Client    *state.Client
	Revisions *revisionclient.Client
	Backoff   *nodeclaim.Backoff
	Journal   *journal.Journal
	Clock     clock.Clock
	Metrics   *metrics.Metrics
}

// Delete starts the termination of a NodeClaim, unless a CRD is being deleted. The reason labels
// the metric, as in "expired", and tells the backoff whether the launch was wasted. A NodeClaim that is already deleted is not an error.
func (d *Deleter) Delete(ctx context.Context, claim *karpv1.NodeClaim, reason string) error {
	return d.delete(ctx, claim, journal.Cause{Reason: reason}, nil)
}

// DeleteIfUnchanged is Delete for a decision that depends on the NodeClaim's status. It fails with a conflict if that was written since.
func (d *Deleter) DeleteIfUnchanged(ctx context.Context, claim *karpv1.NodeClaim, reason string) error {
	return d.delete(ctx, claim, journal.Cause{Reason: reason}, new(claim.ResourceVersion))
}

func (d *Deleter) delete(ctx context.Context, claim *karpv1.NodeClaim, cause journal.Cause, resourceVersion *string) error {
	if claim.DeletionTimestamp != nil {
		return nil
	}
	if err := d.Client.CheckCRDsPresent(ctx); err != nil {
		return err
	}
	reason := cause.Reason
	d.Backoff.RecordDeletion(claim, reason)
	undo := d.Journal.RecordDeletion(claim.UID, cause)
	err := d.Client.Delete(ctx, claim.DeepCopy(), client.Preconditions{UID: new(claim.UID), ResourceVersion: resourceVersion})
	switch {
	case apierrors.IsNotFound(err):
		return nil
	case err != nil:
		// After any other error the deletion may have happened.
		if apierrors.IsConflict(err) || apierrors.IsForbidden(err) {
			undo()
		}
		return fmt.Errorf("deleting NodeClaim %s: %w", claim.Name, err)
	}
	d.Metrics.NodeClaimsDisrupted.WithLabelValues(reason, claim.Labels[karpv1.LabelNodePool], claim.Labels[karpv1.LabelCapacityType]).Inc()
	log.FromContext(ctx).Info("deleted NodeClaim", "claim", claim.Name, "node", claim.Status.NodeName, "reason", reason)
	return nil
}

// ForceDelete deletes a NodeClaim whose instance no longer works, unless it is deleted already, and ends its drain within a time.
// Its pods get what is left of that, and at least a second, whatever protects them.
func (d *Deleter) ForceDelete(ctx context.Context, claim *karpv1.NodeClaim, reason string, within time.Duration) error {
	latest := d.Clock.Now().Add(within)
	deadline, err := time.Parse(time.RFC3339, claim.Annotations[karpv1.AnnotationTerminationTimestamp])
	if err != nil || deadline.After(latest) {
		if err := d.Client.CheckCRDsPresent(ctx); err != nil {
			return err
		}
		patched := claim.DeepCopy()
		metav1.SetMetaDataAnnotation(&patched.ObjectMeta, karpv1.AnnotationTerminationTimestamp, latest.UTC().Format(time.RFC3339))
		if err := d.Client.PatchChanges(ctx, patched, claim); err != nil {
			return err
		}
	}
	return d.Delete(ctx, claim, reason)
}

// DeleteFailed deletes a NodeClaim that will not become a working node, and counts it against its pool.
func (d *Deleter) DeleteFailed(ctx context.Context, claim *karpv1.NodeClaim, reason string, failure nodeclaim.Failure) error {
	log.FromContext(ctx).Info("NodeClaim failed", "claim", claim.Name, "because", failure.Message)
	// The pool must be backing off by the time that the deletion triggers the next plan.
	d.Backoff.RecordFailure(claim, failure)
	return d.delete(ctx, claim, journal.Cause{Reason: reason, Message: failure.Message}, nil)
}

// Loss is the termination of an instance that Joiner did not ask for.
type Loss struct {
	// Reason labels the metric, and Message is for people.
	Reason, Message string
	// Reclaimed says that the cloud took back a healthy instance.
	Reclaimed bool
}

// DeleteLost deletes a NodeClaim whose instance is terminated, or soon will be. Before initialization that is a failed launch,
// unless the instance was reclaimed. A canary that failed is left to its rollout, which counts and deletes it.
func (d *Deleter) DeleteLost(ctx context.Context, claim *karpv1.NodeClaim, loss Loss) error {
	switch {
	case claim.DeletionTimestamp != nil:
		return nil
	case loss.Reclaimed:
		d.Backoff.RecordDeletion(claim, nodeclaim.ReasonReclaimed)
	case claim.Status.Conditions.IsTrue(karpv1.ConditionInitialized):
	case d.Revisions.IsUnderTest(ctx, claim):
		return nil
	default:
		message := "an instance ended before its node was initialized; check its image, volumes and encryption keys: " + loss.Message
		return d.DeleteFailed(ctx, claim, "ended_at_boot", nodeclaim.Failure{Reason: karpv1.ReasonRegistrationFailed, Message: message})
	}
	return d.delete(ctx, claim, journal.Cause{Reason: loss.Reason, Message: loss.Message}, nil)
}
