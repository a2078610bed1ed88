package nodeclaim

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	clocktest "k8s.io/utils/clock/testing"
)

// waitOut lets time pass until the pool may launch, and returns how long that took.
func waitOut(b *Backoff, clock *clocktest.FakeClock) time.Duration {
	start := clock.Now()
	for b.Problem("general") != "" {
		clock.Step(time.Second)
	}
	return clock.Since(start)
}

func TestARestoredBackoffLastsAndKeepsGrowing(t *testing.T) {
	clock := clocktest.NewFakeClock(time.Unix(1e9, 0))
	b := NewBackoff(clock)
	b.Failed("general", Failure{Created: clock.Now()})
	for _, want := range []time.Duration{30 * time.Second, time.Minute, 2 * time.Minute} {
		b.Failed("general", Failure{Created: clock.Now(), Message: "no luck"})
		next := NewBackoff(clock)
		next.Restore("general", b.Of("general"))
		if got, want := next.Problem("general"), b.Problem("general"); got != want {
			t.Errorf("the problem is %q, want %q", got, want)
		}
		b = next
		if got := waitOut(b, clock); got != want {
			t.Errorf("the pool waited %s, want %s", got, want)
		}
	}
	clock.Step(resetAfter + time.Second)
	if left := b.Of("general"); len(left) > 0 {
		t.Errorf("%v is still listed", left)
	}
}

func TestBackoffGrowsByRound(t *testing.T) {
	const s, m = time.Second, time.Minute
	tests := map[string]struct {
		claimsPerRound int
		refused        bool
		want           []time.Duration
	}{
		"one timeout is bad luck":       {1, false, []time.Duration{0, 30 * s, m, 2 * m, 4 * m, 8 * m, 10 * m, 10 * m}},
		"a whole batch fails as one":    {50, false, []time.Duration{30 * s, m, 2 * m}},
		"refusals first fall back free": {5, true, []time.Duration{0, 0, 0, s, 2 * s, 4 * s, 8 * s, 15 * s, 15 * s}},
	}
	for name, tc := range tests {
		t.Run(name, func(t *testing.T) {
			clock := clocktest.NewFakeClock(time.Unix(1e9, 0))
			b := NewBackoff(clock)
			var got []time.Duration
			for range tc.want {
				created := clock.Now()
				clock.Step(time.Second)
				for range tc.claimsPerRound {
					b.Failed("general", Failure{Created: created, Refused: tc.refused, Message: "no luck"})
				}
				if problem := b.Problem("other"); problem != "" {
					t.Fatalf("another pool has the problem %q", problem)
				}
				got = append(got, waitOut(b, clock))
			}
			if diff := cmp.Diff(tc.want, got); diff != "" {
				t.Errorf("waits (-want +got):\n%s", diff)
			}
		})
	}
}

func TestBackoffEnds(t *testing.T) {
	tests := map[string]struct {
		then  func(*Backoff, string)
		waits bool
	}{
		"when a node initializes":        {func(b *Backoff, pool string) { b.Initialized(pool, time.Time{}) }, false},
		"when the pool changes":          {(*Backoff).Reset, false},
		"not when a node merely started": {(*Backoff).Launched, true},
	}
	for name, tc := range tests {
		t.Run(name, func(t *testing.T) {
			clock := clocktest.NewFakeClock(time.Unix(1e9, 0))
			b := NewBackoff(clock)
			for range 2 {
				b.Failed("general", Failure{Created: clock.Now(), Message: "no luck"})
			}
			tc.then(b, "general")
			if problem := b.Problem("general"); strings.Contains(problem, "no luck") != tc.waits {
				t.Errorf("problem is %q, but waiting should be %v", problem, tc.waits)
			}
		})
	}
}

func TestHealthJudgesTheLastFourOutcomes(t *testing.T) {
	// j is a node that joined, t one that timed out, r a refused launch.
	for outcomes, want := range map[string]string{
		"": "unknown", "t": "unknown", "rrrr": "unknown", "j": "healthy", "tj": "healthy",
		"tt": "failing", "tjjt": "failing", "ttjj": "failing", "ttjjj": "healthy",
	} {
		b := NewBackoff(clocktest.NewFakeClock(time.Unix(1e9, 0)))
		for _, outcome := range outcomes {
			if outcome == 'j' {
				b.Initialized("general", time.Time{})
			} else {
				b.Failed("general", Failure{Refused: outcome == 'r'})
			}
		}
		got := "unknown"
		if healthy, failure := b.Health("general"); failure != nil {
			got = "failing"
		} else if healthy {
			got = "healthy"
		}
		if got != want {
			t.Errorf("after %q the pool is %s, want %s", outcomes, got, want)
		}
	}
}

func TestReplacementsThatAreReadyWithinASecondStillCountAsRounds(t *testing.T) {
	clock := clocktest.NewFakeClock(time.Unix(1e9, 0))
	b := NewBackoff(clock)
	for range freeEarlyEnds + 1 {
		drifted := clock.Now()
		b.Initialized("general", drifted)
		clock.Step(time.Second / 2)
		b.DriftedEarly("general", Failure{Created: drifted, Message: "they drift"})
		clock.Step(5*time.Second + time.Second/2)
	}
	if b.DriftProblem("general") == "" {
		t.Error("three generations have drifted, and nothing waits")
	}
}
