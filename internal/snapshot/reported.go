package snapshot

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	"github.com/joiner-autoscaler/joiner/internal/kube"
)

const (
	// StatusHeartbeat is how often a leader rewrites a ControllerStatus that has a problem, a shortage or a shifted zone.
	StatusHeartbeat = time.Minute
	// staleAfter leaves room for a change of leader, and for clocks that differ.
	staleAfter = 5 * StatusHeartbeat
)

// Report is the part of the ControllerStatuses that still holds.
type Report struct {
	// Pools are by name, which is NAMESPACE/NAME for a TeamPool. Their backoffs may have ended.
	Pools map[string]joinerv1.PoolState
	// Nodes are by NodeClaim name.
	Nodes map[string]joinerv1.Backoff
	// ShiftedZones are those that the cloud is moving traffic away from.
	ShiftedZones kube.ImpairedZones
	// Stale names the ControllerStatuses whose problems, shortages and zones were left out, because no leader has confirmed them lately.
	Stale []string
}

// Reported reads the ControllerStatuses. It leaves out the pools that have changed since. The latest status that lists a pool wins.
func Reported(objects *Objects, now time.Time) Report {
	if len(objects.ControllerStatuses) == 0 {
		return Report{}
	}
	pools := map[string]metav1.Object{}
	for _, pool := range objects.NodePools {
		pools[pool.Name] = pool
	}
	for _, pool := range objects.TeamPools {
		pools[pool.Namespace+"/"+pool.Name] = pool
	}
	statuses := sortedByName(objects.ControllerStatuses)
	slices.SortStableFunc(statuses, func(a, b *joinerv1.ControllerStatus) int { return a.Status.UpdatedAt.Compare(b.Status.UpdatedAt.Time) })
	report := Report{Pools: map[string]joinerv1.PoolState{}, Nodes: map[string]joinerv1.Backoff{}}
	for _, status := range statuses {
		isStale := now.Sub(status.Status.UpdatedAt.Time) > staleAfter
		if !isStale {
			report.ShiftedZones = report.ShiftedZones.With(status.Status.ShiftedZones)
		} else if len(status.Status.ShiftedZones) > 0 {
			report.Stale = append(report.Stale, status.Name)
		}
		for _, state := range status.Status.Pools {
			if pool := pools[state.Name]; pool == nil || !IsVersionOf(state.Version, pool) {
				continue
			}
			if isStale && (state.Problem != "" || len(state.Shortages) > 0) {
				state.Problem, state.Shortages, report.Stale = "", nil, append(report.Stale, status.Name)
			}
			report.Pools[state.Name] = state
		}
		for _, node := range status.Status.Nodes {
			report.Nodes[node.NodeClaim] = node.Backoff
		}
	}
	report.Stale = slices.Compact(report.Stale)
	return report
}

// PoolVersion returns the Version of a PoolState, from the pool and the version of what it is based on.
func PoolVersion(pool metav1.Object, base string) string {
	return fmt.Sprintf("%s/%d/%s", pool.GetUID(), pool.GetGeneration(), base)
}

// IsVersionOf reports whether a pool itself is as it was at a version, whatever has become of its NodeClass.
func IsVersionOf(version string, pool metav1.Object) bool {
	return version == "" || strings.HasPrefix(version, PoolVersion(pool, ""))
}

// LaunchProblem says why a pool with these backoffs must not launch now, or is empty.
func LaunchProblem(backoffs []joinerv1.Backoff, now time.Time) string {
	for _, cause := range []joinerv1.BackoffCause{
		joinerv1.BackoffNodeNeverJoined, joinerv1.BackoffNodesEndedEarly, joinerv1.BackoffLaunchRefused,
	} {
		if backoff := activeBackoff(backoffs, cause, now); backoff != nil {
			return fmt.Sprintf("its launches keep failing, so it is backing off until %s: %s", endOf(backoff), backoff.Message)
		}
	}
	return ""
}

// DriftProblem says why a pool with these backoffs must not launch replacements for drifted nodes now, or is empty.
func DriftProblem(backoffs []joinerv1.Backoff, now time.Time) string {
	if backoff := activeBackoff(backoffs, joinerv1.BackoffNodesDriftedEarly, now); backoff != nil {
		return fmt.Sprintf("it is backing off until %s, as %s", endOf(backoff), backoff.Message)
	}
	return ""
}

// MoveProblem says why an aborted move keeps a node or a pool out of moves now, or is empty.
func MoveProblem(backoff joinerv1.Backoff, now time.Time) string {
	if !now.Before(backoff.Until.Time) {
		return ""
	}
	return fmt.Sprintf("%s; the next try is at %s", backoff.Message, endOf(&backoff))
}

func activeBackoff(backoffs []joinerv1.Backoff, cause joinerv1.BackoffCause, now time.Time) *joinerv1.Backoff {
	for i := range backoffs {
		if backoffs[i].Cause == cause && now.Before(backoffs[i].Until.Time) {
			return &backoffs[i]
		}
	}
	return nil
}

func endOf(backoff *joinerv1.Backoff) string { return backoff.Until.UTC().Format(time.RFC3339) }

// readReport must come before the pools are gathered.
func (b *builder) readReport() {
	b.report = Reported(b.Objects, b.Now)
	for _, name := range b.report.Stale {
		b.warn("the shortages and problems in ControllerStatus %s are ignored: no controller has updated it for over %.0f minutes",
			name, staleAfter.Minutes())
	}
}

// reportedProblem says why the controller does not launch in a NodePool or a TeamPool, or is empty.
func (b *builder) reportedProblem(pool string) string {
	state := b.report.Pools[pool]
	return cmp.Or(state.Problem, LaunchProblem(state.Backoffs, b.Now))
}

// withShortages returns the types with the offerings of the shortages unavailable. It copies what it changes.
func withShortages(types []joinerv1.InstanceType, shortages []joinerv1.Shortage) []joinerv1.InstanceType {
	if len(shortages) == 0 {
		return types
	}
	byType := map[string][]*joinerv1.Shortage{}
	for i := range shortages {
		for _, name := range shortages[i].InstanceTypes {
			byType[name] = append(byType[name], &shortages[i])
		}
	}
	marked := slices.Clone(types)
	for i := range marked {
		t := &marked[i]
		if len(byType[t.Name]) > 0 {
			t.Offerings = slices.Clone(t.Offerings)
		}
		for _, shortage := range byType[t.Name] {
			for j := range t.Offerings {
				if o := &t.Offerings[j]; o.Zone == shortage.Zone && o.CapacityType == shortage.CapacityType {
					o.MarkShort(cmp.Or(shortage.Message, joinerv1.OutOfCapacity))
				}
			}
		}
	}
	return marked
}
