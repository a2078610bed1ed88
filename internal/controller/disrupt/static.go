package disrupt

import (
	"slices"

	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/cluster"
	"github.com/joiner-autoscaler/joiner/internal/policy/rollout"
	"github.com/joiner-autoscaler/joiner/internal/snapshot"
)

// replaceStatic plans the replacement of static pools' drifted nodes, one for one.
func (m *Mover) replaceStatic(s *scene, options snapshot.Options) []*plannedMove {
	var drifted []*machine
	existing, staying := map[string]int64{}, map[string]int64{}
	for _, at := range s.machines {
		if !s.isStatic(at) || options.Gates.NoStaticPools {
			continue
		}
		existing[at.pool]++
		if !at.isDeleted() && !at.moving && !rollout.IsExtra(at.claim, s.canaries()) {
			staying[at.pool]++
			if at.is(karpv1.ConditionDrifted) && at.is(karpv1.ConditionInitialized) && at.replaces() == "" {
				drifted = append(drifted, at)
			}
		}
	}
	slices.SortFunc(drifted, compareDrifted)
	spoken := m.spokenFor()
	var planned []*plannedMove
	for _, at := range drifted {
		pool, supply := s.pools[at.pool], options.Supplies[at.pool]
		if spoken.leaving[at.name] || staying[at.pool] > *pool.Spec.Replicas || !pool.Status.Conditions.IsTrue(karpv1.ConditionReady) {
			continue
		}
		s.Eligible[karpv1.DisruptionDrifted]++
		problems := []string{
			s.obstacle(at, karpv1.DisruptionDrifted), s.blocker(at, karpv1.DisruptionDrifted), supply.Problem,
			m.wariness(s, at), m.rests.pools[at.pool].problem(s.Now),
		}
		if canary := s.canaries()[at.name]; canary != nil && !s.isProved(canary) {
			problems = append(problems, "its replacement, the canary "+canary.Name+", has yet to prove its revision; see `joiner rollout status "+at.pool+"`")
		}
		replaced := s.isReplacedByCanary(at)
		if limit, limited := pool.Spec.Limits[karpv1.ResourceNodes]; limited && !replaced && existing[at.pool] >= limit.Value() {
			problems = append(problems, "spec.limits.nodes of its pool leaves no room for a replacement")
		}
		if i := slices.IndexFunc(problems, func(problem string) bool { return problem != "" }); i >= 0 {
			s.tell(at, disruptionBlocked, "The node has drifted, but stays: "+problems[i])
		} else if replaced && spoken.takeDriftSlot(s, at) {
			planned = append(planned, newPlannedMove(s, karpv1.DisruptionDrifted, []*machine{at}))
		} else if s.canaries()[at.name] == nil && spoken.takeDriftSlot(s, at) {
			existing[at.pool]++
			planned = append(planned, newPlannedMove(s, karpv1.DisruptionDrifted, []*machine{at}, cluster.NewClaim(pool, supply)))
		}
	}
	return planned
}

// isReplacedByCanary reports whether a canary that was launched for the machine has proved its revision, and is up.
func (s *scene) isReplacedByCanary(m *machine) bool {
	canary := s.canaries()[m.name]
	return canary != nil && s.isProved(canary) && s.named[canary.Name].isUp() && !canary.Status.Conditions.IsTrue(karpv1.ConditionDrifted)
}

// isProved reports whether a canary's revision has become its pool's current one. The old node's
// drift does not show that, since an edit of the pool's template drifts it during a trial too.
func (s *scene) isProved(canary *karpv1.NodeClaim) bool {
	standing := s.Standings[canary.Name]
	return standing != nil && standing.Alike(joinerv1.RevisionOf(canary), standing.Status.CurrentRevision)
}

// hasLostCanary reports whether a move with so many launches leaves a static pool's machine with no replacement.
func (s *scene) hasLostCanary(m *machine, launches int) bool {
	return launches == 0 && s.isStatic(m) && !s.isReplacedByCanary(m)
}
