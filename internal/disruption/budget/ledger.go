package budget

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/disruption/move"
	"github.com/joiner-autoscaler/joiner/internal/disruption/pause"
	"github.com/joiner-autoscaler/joiner/internal/kube"
)

// Ledger counts each pool's nodes, and those of them in disruption, at one moment.
type Ledger struct {
	now      time.Time
	accounts map[string]*account
	// all and zones are across pools.
	all   health
	zones map[string]*health
}

type account struct {
	pool  *karpv1.NodePool
	pause *joinerv1.DisruptionPause
	health
	// disrupted and dead are by the NodeClaim's name, and no node is in both.
	disrupted map[string]bool
	dead      map[string]*deadNode
	// leaving are those of them that are draining or deleted. Only these count against a repair, since
	// unhealthy nodes would otherwise use up the budget that is meant for them.
	leaving map[string]bool
	limits  map[karpv1.DisruptionReason]int
}

// NewLedger returns a ledger for the pools, with no node counted yet.
func NewLedger(pools []*karpv1.NodePool, pauses []*joinerv1.DisruptionPause, now time.Time) *Ledger {
	ledger := &Ledger{now: now, accounts: make(map[string]*account, len(pools)), zones: map[string]*health{}}
	for _, pool := range pools {
		ledger.accounts[pool.Name] = &account{
			pool: pool, pause: pause.Covering(pauses, pool.Name, now), disrupted: map[string]bool{}, dead: map[string]*deadNode{},
			leaving: map[string]bool{},
		}
	}
	return ledger
}

// Count enters a NodeClaim and its node, which may be nil. Whatever has taken a node
// out of service uses up the budget: a fault, an expiry or a user as much as a move.
// Only a dead node does not, since waiting would not bring it back, unless it is part of an outage.
func (l *Ledger) Count(claim *karpv1.NodeClaim, node *corev1.Node) {
	account, conditions := l.accounts[claim.Labels[karpv1.LabelNodePool]], claim.Status.Conditions
	if account == nil || node == nil || !conditions.IsTrue(karpv1.ConditionInitialized) ||
		conditions.IsTrue(karpv1.ConditionInstanceTerminating) {
		return
	}
	ready, zone := kube.IsReady(node), node.Labels[corev1.LabelTopologyZone]
	account.count(ready)
	l.all.count(ready)
	if zone != "" {
		if l.zones[zone] == nil {
			l.zones[zone] = &health{}
		}
		l.zones[zone].count(ready)
	}
	account.limits = nil
	leaving := claim.DeletionTimestamp != nil || node.DeletionTimestamp != nil || move.IsDraining(claim)
	if leaving {
		account.leaving[claim.Name] = true
	}
	switch {
	case isDead(node, l.now):
		account.dead[claim.Name] = &deadNode{zone: zone}
	case leaving || !ready:
		account.disrupted[claim.Name] = true
	}
}

// Pause returns the pause that covers a pool, or nil.
func (l *Ledger) Pause(pool string) *joinerv1.DisruptionPause {
	if account := l.accounts[pool]; account != nil {
		return account.pause
	}
	return nil
}

// Limit returns how many of the pool's nodes may be in disruption now. An unknown or paused pool allows none.
func (l *Ledger) Limit(pool string, reason karpv1.DisruptionReason) int {
	account := l.accounts[pool]
	if account == nil || account.pause != nil {
		return 0
	}
	limit, known := account.limits[reason]
	if !known {
		limit, _ = Limit(account.pool, reason, account.nodes, l.now)
		if account.limits == nil {
			account.limits = map[karpv1.DisruptionReason]int{}
		}
		account.limits[reason] = limit
	}
	return limit
}

// Left returns how many more of the pool's nodes may start to drain.
func (l *Ledger) Left(pool string, reason karpv1.DisruptionReason) int {
	account := l.accounts[pool]
	if account == nil {
		return 0
	}
	if reason == karpv1.DisruptionUnhealthy {
		return max(l.Limit(pool, reason)-len(account.leaving), 0)
	}
	return max(l.Limit(pool, reason)-len(account.disrupted)-l.countedDead(account), 0)
}

// Allows reports whether the NodeClaim's node may start to drain. One that is already
// counted, because it is not Ready, needs no more room than it has.
// A dead one may still run pods, so it is drained only if the budget covers every node that is out of service.
func (l *Ledger) Allows(claim *karpv1.NodeClaim, reason karpv1.DisruptionReason) bool {
	pool := claim.Labels[karpv1.LabelNodePool]
	switch account := l.accounts[pool]; {
	case reason == karpv1.DisruptionUnhealthy:
		return l.Left(pool, reason) > 0
	case l.HasDead(claim):
		return len(account.disrupted)+len(account.dead) <= l.Limit(pool, reason)
	case account != nil && account.disrupted[claim.Name]:
		return len(account.disrupted)+l.countedDead(account) <= l.Limit(pool, reason)
	default:
		return l.Left(pool, reason) > 0
	}
}

// Take counts the NodeClaim's node as disrupted, if the budget allows that.
func (l *Ledger) Take(claim *karpv1.NodeClaim, reason karpv1.DisruptionReason) bool {
	if !l.Allows(claim, reason) {
		return false
	}
	account := l.accounts[claim.Labels[karpv1.LabelNodePool]]
	account.leaving[claim.Name] = true
	if !l.HasDead(claim) {
		account.disrupted[claim.Name] = true
	}
	return true
}
