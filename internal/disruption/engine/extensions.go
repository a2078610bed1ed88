package engine

import (
	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/disruption"
	"github.com/joiner-autoscaler/joiner/internal/disruption/health"
	"github.com/joiner-autoscaler/joiner/internal/extension"
)

// Extensions lets hooks refuse or delay moves. No method blocks. See extension.Hooks.
type Extensions interface {
	Approves(extension.Candidate) bool
	Objection(extension.Candidate) string
	Holds(extension.Gate, *karpv1.NodeClaim) bool
}

// hookCandidate goes by the node alone, not by its move, so that a refusal is found again when the next plan is made.
func (s *cycle) hookCandidate(n *nodeState) extension.Candidate {
	reason := karpv1.DisruptionUnderutilized
	switch {
	case health.NeedsRepair(n.node, n.claim) && s.ledger.Limit(n.pool, karpv1.DisruptionUnhealthy) > 0:
		reason = karpv1.DisruptionUnhealthy
	case (n.is(karpv1.ConditionDrifted) || n.makesRoomForCanary) && s.ledger.Limit(n.pool, karpv1.DisruptionDrifted) > 0:
		reason = karpv1.DisruptionDrifted
	case disruption.IsEmpty(n.pods):
		reason = karpv1.DisruptionEmpty
	}
	return extension.Candidate{Claim: n.claim, Node: n.node, Reason: reason}
}

// isApproved reports whether extensions let all these nodes go. Those that have no fresh answer are asked.
func (s *cycle) isApproved(nodes ...*nodeState) bool {
	approved := true
	for _, n := range nodes {
		approved = (s.Extensions == nil || s.Extensions.Approves(s.hookCandidate(n))) && approved
	}
	return approved
}

// objection says which extension keeps a node out of moves, or is empty.
func (s *cycle) objection(n *nodeState) string {
	if s.Extensions == nil || n.claim == nil || n.isDraining() {
		return ""
	}
	return s.Extensions.Objection(s.hookCandidate(n))
}

// awaitsBeforeDrain reports whether a node's evictions must wait for an extension.
// That has a deadline of its own, so the move does not count as stalled meanwhile.
func (s *cycle) awaitsBeforeDrain(mv *activeMove, n *nodeState) bool {
	held := s.Extensions != nil && s.Extensions.Holds(extension.BeforeDrain, n.claim)
	if held {
		mv.progress = s.Now
	}
	return held
}
