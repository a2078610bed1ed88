package clusterapi

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// retryShare divides the provisioning timeout into the time for which an infrastructure provider may retry after a failure.
const retryShare = 10

// faultOf says why a Machine has failed to provision, if it has.
//
// The v1beta1 contract has fields for a terminal failure. The v1beta2 contract leaves that to conditions with reasons
// of each provider's own, such as InstanceProvisionFailed. Those may clear on a retry, so they must last for patience.
func (p *Provider) faultOf(ctx context.Context, m *machine, patience time.Duration) string {
	terminal := m.Status.Deprecated.V1Beta1
	if fault := cmp.Or(terminal.FailureMessage, terminal.FailureReason); fault != "" || m.Annotations[clonedAnnotation] == "" {
		return fault
	}
	// The Machine's own InfrastructureReady may be a summary, which has lost the reason.
	object, err := p.follow(ctx, m.Spec.InfrastructureRef)
	if err != nil {
		return "" // the timeout still applies
	}
	infrastructure, err := decode[infrastructureMachine](object)
	conditions := infrastructure.Status.Conditions
	at := slices.IndexFunc(conditions, func(c metav1.Condition) bool {
		return c.Status == metav1.ConditionFalse && strings.HasSuffix(c.Reason, "Failed")
	})
	if err != nil || at < 0 {
		p.failingSince.Delete(m.UID)
		return ""
	}
	// A condition's own time does not change with its reason, as from waiting to failed.
	since, seen := p.failingSince.Get(m.UID)
	if !seen {
		p.failingSince.Set(m.UID, time.Now(), patience+time.Hour)
	}
	if !seen || time.Since(since) < patience {
		return ""
	}
	return strings.TrimSuffix(conditions[at].Reason+": "+conditions[at].Message, ": ")
}
