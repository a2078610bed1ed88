package extension

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/sdk/v1alpha1"
)

// ConditionBeforeDisruption is False on a NodeClaim while a handler keeps it out of moves, and absent otherwise.
const ConditionBeforeDisruption = "BeforeDisruptionPassed"

const (
	// approvalTTL is how long a move may rely on an approval.
	approvalTTL = 30 * time.Second
	// objectionTTL is how long an objection stays in the condition after the next call was due.
	// If no call was made by then, no move wants the node any more.
	objectionTTL = time.Minute
)

// Candidate is a node that a move would remove.
type Candidate struct {
	Claim  *karpv1.NodeClaim
	Node   *corev1.Node
	Reason karpv1.DisruptionReason
}

// Approves reports whether every handler has recently approved the candidate's removal. If not, they are called.
func (h Hooks) Approves(ctx context.Context, c Candidate) bool {
	q := h.disruption(c)
	if len(q.handlers) == 0 {
		return true
	}
	result := h.caller.poll(ctx, q)
	return result != nil && len(result.blockers) == 0
}

// Objection returns the current refusal to remove a candidate, or "". It repeats a call when that is due,
// but never makes the first one, so that handlers are called only for moves that were planned.
func (h Hooks) Objection(ctx context.Context, c Candidate) string {
	q := h.disruption(c)
	if len(q.handlers) == 0 || h.caller.refusal(q.topic, q.handlers) == nil {
		return ""
	}
	if result := h.caller.poll(ctx, q); result != nil {
		return result.message()
	}
	return ""
}

// ShowObjection edits the NodeClaim's condition to say what keeps it out of moves, if anything does.
func (h Hooks) ShowObjection(claim *karpv1.NodeClaim, now time.Time) {
	for _, reason := range karpv1.DisruptionReasons() {
		q := h.disruption(Candidate{Claim: claim, Reason: reason})
		if len(q.handlers) == 0 {
			break
		}
		if result := h.caller.refusal(q.topic, q.handlers); result != nil && now.Sub(result.next) < objectionTTL {
			claim.EditConditions(now).Set(ConditionBeforeDisruption, metav1.ConditionFalse, result.reason(), result.message())
			h.caller.wake(q.hook, claim.Name, objectionTTL)
			return
		}
	}
	claim.EditConditions(now).Remove(ConditionBeforeDisruption)
}

func (h Hooks) disruption(c Candidate) question {
	hook := v1alpha1.BeforeDisruption()
	handlers := h.handlers.of(hook.Name).selecting(c.Claim.Labels)
	if len(handlers) == 0 {
		return question{}
	}
	return question{
		topic:       topic{subject: c.Claim.UID, hook: hook.Name, detail: string(c.Reason)},
		subjectName: c.Claim.Name, handlers: handlers, approvalTTL: approvalTTL,
		prepare: func() func(context.Context, handler) (v1alpha1.GateResponse, error) {
			request := v1alpha1.DisruptionRequest{ClaimRequest: claimRequest(c.Claim, c.Node), Reason: string(c.Reason)}
			return func(ctx context.Context, each handler) (v1alpha1.GateResponse, error) {
				return call(ctx, h.caller, each, hook, request)
			}
		},
	}
}
