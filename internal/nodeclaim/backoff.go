package nodeclaim

import (
	"maps"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"
	"k8s.io/utils/lru"

	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	"github.com/joiner-autoscaler/joiner/internal/backoff"
	"github.com/joiner-autoscaler/joiner/internal/snapshot"
)

// The waits after each kind of failure.
var (
	// An instance that never joined was paid for, so the waits are long.
	timeoutWaits = backoff.Schedule{First: 30 * time.Second, Max: 10 * time.Minute}
	// A refused launch costs nothing, and the pool's other offerings may be fine. These waits only keep the loop from spinning.
	refusalWaits  = backoff.Schedule{Free: 3, First: time.Second, Max: 15 * time.Second}
	earlyEndWaits = backoff.Schedule{Free: freeEarlyEnds, First: 30 * time.Second, Max: 10 * time.Minute}
	// Drifted nodes still work, so their replacement can wait longer.
	earlyDriftWaits = backoff.Schedule{Free: freeEarlyEnds, First: time.Minute, Max: time.Hour}
)

const (
	// Nodes are also lost by chance, and deleted by hand. Only the third generation in a row shows a loop.
	freeEarlyEnds = 2
	// resetAfter is how long after its wait a failure still lengthens the next one.
	resetAfter = time.Hour

	outcomesKept, failuresTolerated = 4, 1
	endsKept                        = 10000
)

// Failure is a NodeClaim that gave no node, or one that did not last.
type Failure struct {
	// Created is when the NodeClaim was made. NodeClaims made before the previous failure was known fail as one round with it.
	Created time.Time
	// Refused says that the launch was turned down at once, rather than timing out.
	Refused bool
	// InImpairedZone says that it timed out there. That says nothing of the pool's other zones, and the timeout paces the next launch.
	InImpairedZone bool
	// Reason suits a condition; Message is for people.
	Reason, Message string
}

// Backoff delays the launches of pools whose launches keep failing. It is safe for concurrent use.
type Backoff struct {
	clock clock.PassiveClock

	mu    sync.Mutex
	pools map[string]*record
	// ended holds the UIDs of the NodeClaims whose deletion has been recorded.
	ended *lru.Cache
}

type record struct {
	timeouts, refusals streak
	// outcomes are the latest initializations and timeouts, oldest first. Nil stands for a success.
	outcomes []*Failure

	earlyEnds, earlyDrifts losses
	// initialized holds the creation times of the NodeClaims that initialized within resetAfter.
	initialized []time.Time
}

// losses is a streak whose rounds are generations of nodes, most of which did not last.
type losses struct {
	streak
	// created holds the creation times of the NodeClaims lost since the last round.
	created []time.Time
}

type streak struct {
	rounds    int32
	at, until time.Time
	message   string
}

// NewBackoff returns a Backoff in which every pool may launch.
func NewBackoff(clk clock.PassiveClock) *Backoff {
	return &Backoff{clock: clk, pools: map[string]*record{}, ended: lru.New(endsKept)}
}

// Failed records a NodeClaim that gave no node.
func (b *Backoff) Failed(pool string, failure Failure) {
	if failure.InImpairedZone {
		return
	}
	b.edit(pool, func(r *record) {
		if failure.Refused {
			r.refusals.extend(failure, b.clock.Now(), refusalWaits)
			return
		}
		r.remember(&failure)
		// One bad instance among good ones is not the pool's fault. A streak that was restored has no outcomes.
		if r.failures() > failuresTolerated || r.timeouts.rounds > 0 {
			r.timeouts.extend(failure, b.clock.Now(), timeoutWaits)
		}
	})
}

// Launched records that the provider accepted a launch.
func (b *Backoff) Launched(pool string) {
	b.edit(pool, func(r *record) { r.refusals = streak{} })
}

// Initialized records that a NodeClaim, which was made at the given time, has a working node.
func (b *Backoff) Initialized(pool string, created time.Time) {
	b.edit(pool, func(r *record) {
		r.timeouts = streak{}
		r.remember(nil)
		r.initialized = append(since(r.initialized, b.clock.Now().Add(-resetAfter)), created)
	})
}

// EndedEarly records a node that did not last. Other nodes that initialize do not end the wait that this can start.
func (b *Backoff) EndedEarly(pool string, failure Failure) {
	b.edit(pool, func(r *record) { r.earlyEnds.add(failure, r.initialized, b.clock.Now(), earlyEndWaits) })
}

// DriftedEarly records a node that drifted soon after its launch. That holds up only the replacement of drifted nodes.
func (b *Backoff) DriftedEarly(pool string, failure Failure) {
	b.edit(pool, func(r *record) {
		// Creation times are in whole seconds. A replacement from the second of the last round was created before it.
		r.earlyDrifts.add(failure, since(slices.Clone(r.initialized), r.earlyDrifts.at), b.clock.Now(), earlyDriftWaits)
	})
}

// firstEnd reports whether this is the first call for a NodeClaim.
func (b *Backoff) firstEnd(claim types.UID) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	_, known := b.ended.Get(claim)
	b.ended.Add(claim, nil)
	return !known
}

// Reset forgets a pool's past, because it or its NodeClass has changed.
func (b *Backoff) Reset(pool string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.pools, pool)
}

// Problem says why a pool must not launch now, or is empty.
func (b *Backoff) Problem(pool string) string {
	return snapshot.LaunchProblem(b.Of(pool), b.clock.Now())
}

// DriftProblem says why a pool must not launch replacements for drifted nodes now, or is empty.
func (b *Backoff) DriftProblem(pool string) string {
	return snapshot.DriftProblem(b.Of(pool), b.clock.Now())
}

// Of lists a pool's waits by cause, with those that have ended but would lengthen the next.
func (b *Backoff) Of(pool string) (backoffs []joinerv1.Backoff) {
	b.edit(pool, func(r *record) {
		streaks := r.streaks()
		for _, cause := range slices.Sorted(maps.Keys(streaks)) {
			if s := streaks[cause]; s.rounds > 0 && b.clock.Since(s.until) <= resetAfter {
				backoffs = append(backoffs, joinerv1.Backoff{
					Cause: cause, Rounds: s.rounds, Since: metav1.NewTime(s.at), Until: metav1.NewTime(s.until), Message: s.message,
				})
			}
		}
	})
	return backoffs
}

// Restore continues the waits that Of listed in another process, unless this one has counted more rounds.
func (b *Backoff) Restore(pool string, backoffs []joinerv1.Backoff) {
	b.edit(pool, func(r *record) {
		for _, stored := range backoffs {
			if s := r.streaks()[stored.Cause]; s != nil && stored.Rounds >= s.rounds {
				*s = streak{rounds: stored.Rounds, at: stored.Since.Time, until: stored.Until.Time, message: stored.Message}
			}
		}
	})
}

func (r *record) streaks() map[joinerv1.BackoffCause]*streak {
	return map[joinerv1.BackoffCause]*streak{
		joinerv1.BackoffLaunchRefused: &r.refusals, joinerv1.BackoffNodeNeverJoined: &r.timeouts,
		joinerv1.BackoffNodesEndedEarly: &r.earlyEnds.streak, joinerv1.BackoffNodesDriftedEarly: &r.earlyDrifts.streak,
	}
}

// Health rates a pool by its last four outcomes. It returns the latest failure if more than one
// failed, or if its nodes keep ending early, and otherwise whether the latest node initialized.
func (b *Backoff) Health(pool string) (healthy bool, failure *Failure) {
	b.edit(pool, func(r *record) {
		if r.earlyEnds.rounds > freeEarlyEnds && b.clock.Since(r.earlyEnds.until) < ShortLife {
			failure = &Failure{Reason: reasonEndedEarly, Message: r.earlyEnds.message}
			return
		}
		if r.failures() <= failuresTolerated {
			healthy = len(r.outcomes) > 0 && r.outcomes[len(r.outcomes)-1] == nil
			return
		}
		for _, outcome := range r.outcomes {
			if outcome != nil {
				failure = outcome
			}
		}
	})
	return healthy, failure
}

func (b *Backoff) edit(pool string, change func(*record)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.pools[pool] == nil {
		b.pools[pool] = &record{}
	}
	change(b.pools[pool])
}

func (r *record) remember(outcome *Failure) {
	r.outcomes = append(r.outcomes, outcome)
	r.outcomes = slices.Delete(r.outcomes, 0, max(len(r.outcomes)-outcomesKept, 0))
}

func (r *record) failures() (count int) {
	for _, outcome := range r.outcomes {
		if outcome != nil {
			count++
		}
	}
	return count
}

// add starts the next round once most of the nodes launched since the last one are lost.
// A few losses among many nodes that last are not the pool's fault.
func (l *losses) add(failure Failure, initialized []time.Time, now time.Time, waits backoff.Schedule) {
	from := now.Add(-resetAfter)
	if l.at.After(from) {
		from = l.at.Truncate(time.Second)
	}
	l.created = since(append(l.created, failure.Created), from)
	if !failure.Created.Before(from) && 2*len(l.created) > len(since(slices.Clone(initialized), from)) {
		l.extend(failure, now, waits)
		l.created = nil
	}
}

// since drops the times before from.
func since(times []time.Time, from time.Time) []time.Time {
	return slices.DeleteFunc(times, func(at time.Time) bool { return at.Before(from) })
}

// extend starts the next wait, unless the failure belongs to a round that is already counted.
func (s *streak) extend(failure Failure, now time.Time, waits backoff.Schedule) {
	s.message = failure.Message
	// Creation times are in whole seconds.
	if failure.Created.Before(s.at.Truncate(time.Second)) {
		return
	}
	if now.Sub(s.until) > resetAfter {
		s.rounds = 0
	}
	s.rounds++
	s.at, s.until = now, now.Add(waits.Wait(int(s.rounds)))
}
