package engine

import (
	"fmt"

	"sigs.k8s.io/controller-runtime/pkg/client"

	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/nodepool/team"
)

// poolObject returns the NodePool, or the TeamPool, that team.PoolKey names. It is nil if that is gone.
func (s *cycle) poolObject(name string) client.Object {
	if pool := s.pools[name]; pool != nil {
		return pool
	}
	if pool := s.teams[name]; pool != nil {
		return pool
	}
	return nil
}

// poolVersion changes with the settings of a NodePool, or of a TeamPool and its parent.
func (s *cycle) poolVersion(name string) string {
	if pool := s.teams[name]; pool != nil {
		return versionOf(s.pools[pool.Spec.ParentRef.Name]) + fmt.Sprintf("%s/%d/", pool.UID, pool.Generation)
	}
	return versionOf(s.pools[name])
}

// forceRemove returns the move that removes a node which the planner would keep for its pods' sake, if its team
// has lost the right to it. Pods that select a withdrawn pool can run nowhere, and would keep it for ever.
func (o *candidates) forceRemove(node int) *plannedMove {
	if !o.NodeInfos[node].Withdrawn || !team.IsWithdrawn(o.states[node].claim) {
		return nil
	}
	p := unplannedMove(karpv1.DisruptionDrifted, o.states[node])
	p.saving = o.SavingWithout(node)
	return p
}
