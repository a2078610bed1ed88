package rollout

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
)

const (
	// unhealthyTolerance is how long a canary that was healthy may be unhealthy. It allows for the update of a DaemonSet.
	unhealthyTolerance = time.Minute
	// maxLostCanaries is how many canaries must terminate during boot before the image is blamed. Canaries that
	// boot at the same time are often lost together, so each one after the first raises the limit by one.
	maxLostCanaries = 3
	// catchUpTime is for a canary that booted while no controller was there to register it.
	catchUpTime = 5 * time.Minute

	// instanceGone is stored in the status, where it marks the canaries that LostCanaries already counts.
	// Stored objects have this text, so it must not change.
	instanceGone = "its machine is gone"
)

// checkCanaries checks the canaries, and rolls back, bakes or promotes the target.
func (s *transition) checkCanaries() {
	status, target := &s.Status, s.Status.TargetRevision
	wasBaking := status.Phase == joinerv1.RolloutBaking
	lost := s.countLost()
	canaries := s.pickCanaries()
	status.Canaries = append(status.Canaries, lost...)
	if reason, message := s.failure(canaries); reason != "" {
		s.record(joinerv1.RolloutRolledBack, reason, message)
		status.Phase, status.Canaries = joinerv1.RolloutFailed, nil
		return
	}
	status.Phase = joinerv1.RolloutCanary
	unhealthy := slices.IndexFunc(status.Canaries, func(c joinerv1.Canary) bool { return c.Problem != "" })
	switch {
	case unhealthy >= 0:
		status.Message = fmt.Sprintf("trying revision %d on %s: %s",
			target, status.Canaries[unhealthy].NodeClaim, status.Canaries[unhealthy].Problem)
	case len(canaries) >= s.canariesNeeded():
		s.bake()
	case wasBaking && !s.Spec.Paused && s.count(func(n *Node) bool { return n.Outdated || n.DriftUnknown }) == 0:
		// The canaries were healthy and are gone, and there is no running node to replace.
		s.promote()
	case len(canaries) == 0 && s.Unusable[target] != "":
		s.wait(fmt.Sprintf("revision %d cannot launch: %s", target, s.Unusable[target]))
	default:
		status.Message = fmt.Sprintf("revision %d has %d of %d canaries; the NodePool's next launch is one",
			target, len(canaries), s.canariesNeeded())
	}
}

// canariesNeeded is never more than the number of nodes to replace, since there may be no other launches.
func (s *transition) canariesNeeded() int {
	return min(s.Settings.CanaryNodes, max(s.count(func(n *Node) bool { return n.Outdated && n.Initialized }), 1))
}

// pickCanaries brings the status's list up to date, and returns the nodes on it.
func (s *transition) pickCanaries() (picked []*Node) {
	status := &s.Status
	var others []*Node
	for i := range s.Nodes {
		n := &s.Nodes[i]
		switch {
		case n.Lost || !s.Equivalent(n.Revision, status.TargetRevision):
		case s.isCanary(n.Name):
			picked = append(picked, n)
		case n.isHealthy() || s.isNew(n.Created) && !n.UnprovenTeamConfig:
			// A node from before the rollout is taken only if it is healthy: its problems may have other causes.
			others = append(others, n)
		}
	}
	slices.SortFunc(others, func(a, b *Node) int {
		return cmp.Or(cmp.Compare(b.Stage, a.Stage), cmp.Compare(a.Problem, b.Problem), a.Created.Compare(b.Created), cmp.Compare(a.Name, b.Name))
	})
	places := s.Settings.CanaryNodes
	if status.Phase == joinerv1.RolloutBaking {
		places = s.canariesNeeded()
	}
	picked = append(picked, others[:min(max(places-len(picked), 0), len(others))]...)
	slices.SortFunc(picked, func(a, b *Node) int { return cmp.Compare(a.Name, b.Name) })

	var list []joinerv1.Canary
	for _, n := range picked {
		list = append(list, s.canaryStatus(n))
	}
	status.Canaries = list
	return picked
}

// canaryStatus returns a canary's entry, with the clock restarted if its health has changed.
func (s *transition) canaryStatus(n *Node) joinerv1.Canary {
	c := joinerv1.Canary{NodeClaim: n.Name, Problem: "it is new", Since: metav1.NewTime(n.Created)}
	if at := slices.IndexFunc(s.Status.Canaries, func(c joinerv1.Canary) bool { return c.NodeClaim == n.Name }); at >= 0 {
		c = s.Status.Canaries[at]
	}
	// A Node may have been down and come back between two steps.
	healthy := n.isHealthy()
	if healthy != (c.Problem == "") || healthy && n.ReadySince.After(c.Since.Time) {
		// The API keeps whole seconds. Round up, so that no wait is too short.
		c.Since = metav1.NewTime(s.Now.Add(time.Second - 1).Truncate(time.Second))
	}
	c.Problem, c.WasHealthy = "", c.WasHealthy || n.isHealthy()
	if !n.isHealthy() {
		c.Problem = cmp.Or(n.Problem, "it is not Ready")
	}
	return c
}

// countLost counts the canaries that newly terminated during boot, and returns the entries of all lost canaries.
// The entries stay in the status for as long as the NodeClaims exist, so that a repeated step counts none twice.
func (s *transition) countLost() (entries []joinerv1.Canary) {
	for i := range s.Nodes {
		n := &s.Nodes[i]
		if !s.isLostCanary(n) {
			continue
		}
		if !slices.ContainsFunc(s.Status.Canaries, func(c joinerv1.Canary) bool { return c.NodeClaim == n.Name && c.Problem == instanceGone }) {
			s.Status.LostCanaries++
		}
		entries = append(entries, joinerv1.Canary{NodeClaim: n.Name, Problem: instanceGone, Since: metav1.NewTime(n.Created)})
	}
	return entries
}

func (s *transition) isLostCanary(n *Node) bool {
	return n.Lost && !n.Initialized && s.Equivalent(n.Revision, s.Status.TargetRevision)
}

// failure returns why the target has failed, if it has. A canary with no instance does not fail it, unless its launch was refused.
func (s *transition) failure(canaries []*Node) (reason, message string) {
	if int(s.Status.LostCanaries) >= maxLostCanaries+s.canariesNeeded()-1 {
		return joinerv1.ReasonCanaryNeverJoined, fmt.Sprintf("the instances of %d canaries terminated before they were Ready",
			s.Status.LostCanaries)
	}
	timeout := s.Settings.JoinTimeout
	for i, n := range canaries {
		c := s.Status.Canaries[i]
		switch {
		case c.Problem == "":
		case n.Refused && s.Unusable[s.Status.CurrentRevision] == "":
			return joinerv1.ReasonCanaryLaunchFailed, fmt.Sprintf("its canary %s could not be launched: %s", n.Name, c.Problem)
		case c.WasHealthy:
			tolerance := min(unhealthyTolerance, timeout)
			if s.Now.Sub(c.Since.Time) >= tolerance {
				return joinerv1.ReasonCanaryUnhealthy, fmt.Sprintf("its canary %s has not been healthy for %s: %s", n.Name, tolerance, c.Problem)
			}
		case !s.isOverdue(n):
		case n.Provisional:
			return joinerv1.ReasonCanaryNeverJoined, fmt.Sprintf("its canary %s did not join within %s: %s", n.Name, timeout, c.Problem)
		case n.Stage == Unlaunched:
		case n.Stage == Launched:
			return joinerv1.ReasonCanaryNeverJoined, fmt.Sprintf(
				"its canary %s did not join within %s; check its image, user data, network and permissions", n.Name, timeout)
		default:
			return joinerv1.ReasonCanaryNeverReady, fmt.Sprintf("its canary %s was not ready within %s: %s", n.Name, timeout, c.Problem)
		}
	}
	return "", ""
}

// isOverdue reports whether a node's join timeout has passed.
func (s *transition) isOverdue(n *Node) bool {
	timeout := s.Settings.JoinTimeout
	return s.Now.Sub(n.Started) >= timeout+n.ExtraBootTime && s.Now.Sub(s.WatchedSince) >= min(timeout, catchUpTime)
}

// bake promotes the target once all canaries have been healthy for the bake time. The previous revision needs no bake time.
func (s *transition) bake() {
	status := &s.Status
	done := slices.MaxFunc(status.Canaries, func(a, b joinerv1.Canary) int { return a.Since.Compare(b.Since.Time) }).Since.Time
	if !s.Equivalent(status.TargetRevision, status.PreviousRevision) {
		done = done.Add(s.Settings.BakeTime)
	}
	if !s.Now.Before(done) && !s.Spec.Paused {
		s.promote()
		return
	}
	status.Phase, status.BakedAt = joinerv1.RolloutBaking, new(metav1.NewTime(done))
	status.Message = fmt.Sprintf("revision %d is healthy, and bakes until %s", status.TargetRevision, formatTime(done))
}

func (s *transition) promote() {
	status := &s.Status
	status.PreviousRevision, status.CurrentRevision, status.Phase = status.CurrentRevision, status.TargetRevision, joinerv1.RolloutReplacing
	s.replace()
}

// resumeIfHealthy resumes the rollout of a failed target if the NodePool had to keep launching it, and one of those nodes works.
func (s *transition) resumeIfHealthy() bool {
	status := &s.Status
	if status.LaunchRevision != status.TargetRevision || len(status.History) == 0 {
		return false
	}
	failure := status.History[len(status.History)-1]
	failedAt := failure.EndedAt
	// A healthy node does not show that pods work on it.
	if failure.Reason == joinerv1.ReasonPodsNotReady || s.count(func(n *Node) bool {
		return n.isHealthy() && s.Equivalent(n.Revision, status.TargetRevision) && n.Created.After(failedAt.Time)
	}) == 0 {
		return false
	}
	status.Phase, status.StartedAt, status.LostCanaries = joinerv1.RolloutCanary, &failedAt, 0
	return true
}

func (s *transition) canariesToLaunch() int {
	if !s.WantsCanaries() || s.Unusable[s.Status.TargetRevision] != "" {
		return 0
	}
	return max(s.canariesNeeded()-len(s.Status.Canaries), 0)
}
