// Package history builds a trace from what kube-state-metrics has recorded in a Prometheus.
package history

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	promv1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	"github.com/joiner-autoscaler/joiner/internal/analysis/display"
	"github.com/joiner-autoscaler/joiner/internal/analysis/replay/trace"
)

// mostSteps gives a week a step of five minutes.
const mostSteps = 2016

// Source says which history to read.
type Source struct {
	API promv1.API
	// Labels pick one cluster's series, where a server has those of several. Their names must be valid.
	Labels map[string]string
	// The history is the time Since before Now.
	Since time.Duration
	Now   time.Time
	// Types price the nodes, and supply the names of labels and resources.
	Types []joinerv1.InstanceType
	// Progress, if set, is told how many parts have been read. Calls do not overlap.
	Progress func(done, total int)
}

// Read returns the trace, and notes that say where it is less than exact. A partial answer from the server is an error.
func Read(ctx context.Context, source Source) (*trace.Trace, []string, error) {
	if source.Since < time.Minute {
		return nil, nil, fmt.Errorf("a history must be at least a minute long, not %s", source.Since)
	}
	asked := newTimeline(source.Now, source.Since)
	line, err := source.readTimeline(ctx, asked)
	if err != nil {
		return nil, nil, err
	}
	recorded, err := source.readRecords(ctx, line)
	if err != nil {
		return nil, nil, err
	}
	b := &builder{records: recorded, types: source.Types, names: newNames(source.Types)}
	b.noteCoverage(asked)
	t := &trace.Trace{
		APIVersion: trace.APIVersion, Kind: trace.Kind,
		Start: metav1.NewTime(line.start), Duration: line.offset(len(line.known) - 1),
		Workloads: b.workloads(),
	}
	t.Paid, t.PaidOnDemand = b.paid()
	if len(t.Workloads) == 0 {
		return nil, nil, errors.New("no pod ran in that time")
	}
	return t, b.notes, nil
}

// timeline divides a period into steps.
type timeline struct {
	start time.Time
	step  time.Duration
	// known is false for each step in a gap.
	known []bool
}

// newTimeline puts the steps on multiples of their length since 1970, where Prometheus puts those of a subquery.
func newTimeline(now time.Time, since time.Duration) timeline {
	step := ((since - 1) / mostSteps).Truncate(time.Minute) + time.Minute
	end := time.Unix(now.Unix()-now.Unix()%int64(step.Seconds()), 0).UTC()
	return timeline{start: end.Add(-since.Truncate(step)), step: step, known: make([]bool, since/step+1)}
}

func (l timeline) offset(i int) metav1.Duration {
	return metav1.Duration{Duration: time.Duration(i) * l.step}
}

func (l timeline) at(i int) time.Time { return l.start.Add(l.offset(i).Duration) }

func (l timeline) end() time.Time { return l.at(len(l.known) - 1) }

// index returns the first step that is not before a time. After the last step it is their number.
func (l timeline) index(t time.Time) int {
	return min(max(int((t.Sub(l.start)+l.step-1)/l.step), 0), len(l.known))
}

// nextKnown returns the first step from i on that is not in a gap.
func (l timeline) nextKnown(i int) int {
	for i < len(l.known) && !l.known[i] {
		i++
	}
	return i
}

// builder turns records into a trace.
type builder struct {
	*records
	types []joinerv1.InstanceType
	names names
	notes []string
}

func (b *builder) note(format string, args ...any) {
	b.notes = append(b.notes, fmt.Sprintf(format, args...))
}

// noteAbout adds a note that ends with the first few names, if there are any.
func (b *builder) noteAbout(text string, names []string) {
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	if len(names) == 0 {
		return
	}
	b.note("%s: %s.", text, display.Printable(display.SomeOf(names, 4)))
}

func (b *builder) noteCoverage(asked timeline) {
	if b.start.After(asked.start) || b.end().Before(asked.end()) {
		b.note("Prometheus has data only from %s to %s, so the trace covers %s of the %s that were asked for.",
			b.start.Format(time.RFC3339), b.end().Format(time.RFC3339),
			model.Duration(b.end().Sub(b.start)), model.Duration(asked.end().Sub(asked.start)))
	}
	var missing time.Duration
	for _, known := range b.known {
		if !known {
			missing += b.step
		}
	}
	if missing > 0 {
		b.note("The data has gaps of %s in all, the first at %s. Replicas and nodes are taken to stay as they were in a gap.",
			model.Duration(missing), b.at(slices.Index(b.known, false)).Format(time.RFC3339))
	}
}
