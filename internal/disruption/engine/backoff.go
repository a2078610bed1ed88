package engine

import (
	"fmt"
	"maps"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/backoff"
	"github.com/joiner-autoscaler/joiner/internal/snapshot"
)

// The first backoff after a move is aborted. Each further failure doubles it, up to maxBackoff.
const (
	shortBackoff = 15 * time.Second
	longBackoff  = 2 * time.Minute
	maxBackoff   = time.Hour
)

// backoffs keep a move that has failed from being tried again at once.
type backoffs struct {
	// nodes are not moved, and pools launch no replacements.
	nodes, pools map[string]backoffEntry
	// versions tell when a pool or its NodeClass was changed, which may have fixed it.
	versions map[string]string
}

type backoffEntry struct {
	until  time.Time
	length time.Duration
	rounds int32
	why    string
	// hasNoPlan marks a node that is due for replacement, and for whose pods the last plan found no place.
	hasNoPlan bool
}

func (r backoffEntry) extended(first time.Duration, why string, now time.Time) backoffEntry {
	if now.Before(r.until) {
		// Moves that were begun together fail as one.
		return r
	}
	length := backoff.Schedule{First: first, Max: maxBackoff}.After(r.length)
	return backoffEntry{until: now.Add(length), length: length, rounds: r.rounds + 1, why: why}
}

// problem says why the backoff applies now, or is empty.
func (r backoffEntry) problem(now time.Time) string { return snapshot.MoveProblem(r.export(), now) }

func (r backoffEntry) export() joinerv1.Backoff {
	return joinerv1.Backoff{
		Cause: joinerv1.BackoffMoveAborted, Rounds: r.rounds, Message: r.why,
		Since: metav1.NewTime(r.until.Add(-r.length)), Until: metav1.NewTime(r.until),
	}
}

// Backoffs returns the backoffs that follow aborted moves, by the name of a pool and of a NodeClaim.
func (e *Engine) Backoffs() (pools, nodes map[string]joinerv1.Backoff) {
	export := func(entries map[string]backoffEntry) map[string]joinerv1.Backoff {
		exported := map[string]joinerv1.Backoff{}
		for name, entry := range entries {
			// Any plan finds again that a node's pods have no place.
			if !entry.hasNoPlan {
				exported[name] = entry.export()
			}
		}
		return exported
	}
	return export(e.backoffs.pools), export(e.backoffs.nodes)
}

// RestoreBackoffs continues the Backoffs of another Engine. It comes before the first Plan, whose pools are taken to be unchanged.
func (e *Engine) RestoreBackoffs(pools, nodes map[string]joinerv1.Backoff) {
	restore := func(entries map[string]backoffEntry, stored map[string]joinerv1.Backoff) {
		for name, b := range stored {
			entries[name] = backoffEntry{until: b.Until.Time, length: b.Until.Sub(b.Since.Time), rounds: b.Rounds, why: b.Message}
		}
	}
	restore(e.backoffs.pools, pools)
	restore(e.backoffs.nodes, nodes)
}

// backOffNode keeps a node out of moves for a while, after its move was aborted.
func (e *Engine) backOffNode(s *cycle, at *nodeState, first time.Duration, why string) {
	e.backoffs.nodes[at.name] = e.backoffs.nodes[at.name].extended(first, "its last move was aborted, because "+why, s.Now)
}

// deferNode gives a node's place in the budget to the next one that is due for replacement. These waits
// end together, so that nodes which can only go in one move are planned together again.
func (e *Engine) deferNode(s *cycle, at *nodeState, why string) {
	e.backoffs.nodes[at.name] = backoffEntry{until: s.Now.Truncate(replanPeriod).Add(replanPeriod), hasNoPlan: true, why: why}
}

// forget drops the backoffs of what is gone or has changed.
func (r *backoffs) forget(s *cycle, offerings map[string]snapshot.PoolOfferings) {
	maps.DeleteFunc(r.nodes, func(name string, _ backoffEntry) bool { return s.named[name] == nil })
	versions := make(map[string]string, len(s.pools))
	for name, pool := range s.pools {
		versions[name] = versionOf(pool) + offerings[name].ClassFingerprint
	}
	for name, pool := range s.teams {
		versions[name] = s.poolVersion(name) + offerings[pool.Spec.ParentRef.Name].ClassFingerprint
	}
	for name, entry := range r.pools {
		version, exists := versions[name]
		switch {
		case exists && (version == r.versions[name] || r.versions[name] == ""):
		case exists && entry.until.After(s.Now):
			// The change may end the drift, which the NodeClaims do not show at once.
			r.pools[name] = backoffEntry{until: s.Now.Add(time.Second), why: entry.why}
		default:
			delete(r.pools, name)
		}
	}
	r.versions = versions
}

func versionOf(pool *karpv1.NodePool) string {
	if pool == nil {
		return ""
	}
	return fmt.Sprintf("%s/%d/", pool.UID, pool.Generation)
}

// closePools keeps a plan from launching in the pools that are backing off.
func (r *backoffs) closePools(built *snapshot.Snapshot, now time.Time) {
	for i := range built.Pools {
		if problem := r.pools[built.Pools[i].Name].problem(now); problem != "" && built.Pools[i].Closed == "" {
			built.Pools[i].Closed = "is backing off: " + problem
		}
	}
}
