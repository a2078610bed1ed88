package interruption

import (
	"context"
	"errors"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/log"

	awsv1 "github.com/joiner-autoscaler/joiner/api/aws/v1"
	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/provider"
	"github.com/joiner-autoscaler/joiner/internal/provider/aws/account"
	"github.com/joiner-autoscaler/joiner/internal/provider/aws/supply"
)

// listen reads the queue until that fails. A message that cannot be handled stays in the queue, and blocks no other.
func (w *Watcher) listen(ctx context.Context, handle Handler) error {
	url, err := w.Account.QueueURL(ctx, w.queue)
	if err != nil {
		return err
	}
	for {
		messages, err := w.Account.Receive(ctx, url)
		if err != nil {
			return err
		}
		claims, err := w.claimsByInstance(ctx)
		if err != nil {
			return err
		}
		var batch sync.WaitGroup
		for _, message := range messages {
			batch.Go(func() {
				if err := w.consume(ctx, message, claims, handle); err != nil && ctx.Err() == nil {
					log.FromContext(ctx).Error(err, "handling an interruption message, which will come again")
				}
			})
		}
		batch.Wait()
	}
}

func (w *Watcher) consume(ctx context.Context, message account.Message, claims map[string]*karpv1.NodeClaim, handle Handler) (err error) {
	notice, ids, sent := parse(message.Body)
	ours := false
	for _, id := range ids {
		instance, known := w.JustLaunched(id)
		notice.ProviderID = instance.ProviderID()
		claim := claims[id]
		if claim != nil {
			known, notice.ProviderID = true, claim.Status.ProviderID
			instance = account.Instance{
				Type: claim.Labels[corev1.LabelInstanceTypeStable], Zone: claim.Labels[corev1.LabelTopologyZone],
				Reservation: claim.Labels[awsv1.LabelReservationID],
			}
		}
		if !known {
			continue // the rules that feed the queue cover the whole account
		}
		// This comes first, so that the replacement is not launched on the offering that is being interrupted.
		switch notice.Kind {
		case kindSpot:
			w.Supply.Block(supply.Block{Type: instance.Type, Zone: instance.Zone, CapacityType: karpv1.CapacityTypeSpot}, joinerv1.OutOfCapacity)
		case kindReservation:
			w.Supply.Exhaust(instance.Reservation)
		case kindStopped, kindTerminated:
			if claim == nil || claim.DeletionTimestamp == nil && !claim.Status.Conditions.IsTrue(karpv1.ConditionInitialized) {
				w.addStateReason(ctx, &notice)
			}
		}
		ours, err = true, errors.Join(err, handle(ctx, notice))
	}
	if !ours {
		w.Metrics.InterruptionsReceived.WithLabelValues(notice.Kind).Inc()
	}
	if err != nil {
		return err
	}
	if !sent.IsZero() {
		w.queued.Observe(w.Clock.Since(sent).Seconds())
	}
	if err = w.Account.Acknowledge(ctx, message); err == nil {
		w.acknowledged.Inc()
	}
	return err
}

// addStateReason asks EC2 why an instance terminated during boot. Without an answer, the launch counts as failed.
func (w *Watcher) addStateReason(ctx context.Context, notice *provider.Notice) {
	instance, _, err := w.Account.Instance(ctx, notice.ProviderID)
	if err != nil || instance.StateMessage == "" {
		return
	}
	w.Supply.BlockLost(instance)
	notice.Reclaimed, notice.Message = instance.Reclaimed(), notice.Message+" ("+instance.StateMessage+")"
}
