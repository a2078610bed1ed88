// Package events publishes Kubernetes events without repeating itself.
package events

import (
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/tools/record"
	"k8s.io/client-go/util/flowcontrol"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Component is the source of every event. It is Karpenter's, so that filters and alerts carry over.
const Component = "karpenter"

// Reasons with rules of their own.
const (
	Nominated        = "Nominated"
	FailedScheduling = "FailedScheduling"
)

// Recorder drops an event that it has published lately. It is safe for concurrent use.
type Recorder struct {
	sink record.EventRecorder
	// paces cap the events that every pod of a batch draws at once. The sink queues a thousand and
	// silently drops the rest, whereas one that is held back here is published when it is next offered.
	paces map[string]flowcontrol.PassiveRateLimiter

	mu     sync.Mutex
	recent *cache.Expiring
}

type identity struct {
	object                types.UID
	name, reason, message string
}

// NewRecorder returns a Recorder that publishes to sink.
func NewRecorder(sink record.EventRecorder, clk clock.Clock) *Recorder {
	return &Recorder{
		sink: sink,
		paces: map[string]flowcontrol.PassiveRateLimiter{
			Nominated:        flowcontrol.NewTokenBucketPassiveRateLimiterWithClock(5, 10, clk),
			FailedScheduling: flowcontrol.NewTokenBucketPassiveRateLimiterWithClock(50, 500, clk),
		},
		recent: cache.NewExpiringWithClock(clk),
	}
}

// Normal reports something that is expected to happen.
func (r *Recorder) Normal(object client.Object, reason, message string) {
	r.publish(object, corev1.EventTypeNormal, reason, message)
}

// Warning reports something that a person may have to mend.
func (r *Recorder) Warning(object client.Object, reason, message string) {
	r.publish(object, corev1.EventTypeWarning, reason, message)
}

// Transition reports a change of state. It is never dropped, since changing back is news too.
func (r *Recorder) Transition(object client.Object, reason, message string) {
	r.sink.Event(object, corev1.EventTypeNormal, reason, message)
}

func (r *Recorder) publish(object client.Object, kind, reason, message string) {
	if r.admit(identity{object.GetUID(), object.GetName(), reason, message}) {
		r.sink.Event(object, kind, reason, message)
	}
}

func (r *Recorder) admit(event identity) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if _, seen := r.recent.Get(event); seen {
		return false
	}
	if pace := r.paces[event.reason]; pace != nil && !pace.TryAccept() {
		return false
	}
	r.recent.Set(event, struct{}{}, quietTime(event.reason))
	return true
}

func quietTime(reason string) time.Duration {
	switch reason {
	case "NoCompatibleInstanceTypes":
		return time.Minute
	case FailedScheduling:
		return 5 * time.Minute
	case "Unconsolidatable", "DisruptionBlocked":
		// Each node of a settled cluster has one, so it is only kept from lapsing: the API server forgets an event after an hour.
		return 45 * time.Minute
	case "NodeRepairBlocked":
		return 15 * time.Minute
	default:
		return 2 * time.Minute
	}
}
