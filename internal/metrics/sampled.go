package metrics

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"
)

// Sampled is a gauge whose values a collector works out at each scrape.
type Sampled struct {
	definition *definition
	further    Labels
}

// definition is what all samples of a gauge have in common.
type definition struct {
	Series
	// order has the positions of the series' Labels, sorted by name.
	order []int
}

func newSampled(series Series) Sampled {
	d := &definition{Series: series}
	for _, name := range slices.Sorted(slices.Values(series.Labels)) {
		d.order = append(d.order, slices.Index(series.Labels, name))
	}
	return Sampled{definition: d}
}

// Labels are further labels of an object, whose names may differ from one object to the next.
type Labels []label

type label struct {
	name, value string
	// text is both, in the text format.
	text string
}

// NewLabels prepares labels for any number of gauges. The names must be valid, and not among a gauge's own.
func NewLabels(values map[string]string) Labels {
	labels := make(Labels, 0, len(values))
	var text []byte
	for name, value := range values {
		value = strings.ToValidUTF8(value, "")
		text = appendLabel(text[:0], name, value)
		labels = append(labels, label{name, value, string(text)})
	}
	slices.SortFunc(labels, func(a, b label) int { return strings.Compare(a.name, b.name) })
	return labels
}

// With returns the gauge with further labels.
func (s Sampled) With(labels Labels) Sampled { return Sampled{s.definition, labels} }

// sample shares its texts with the objects that it describes.
type sample struct {
	further Labels
	values  []string
	value   float64
}

// eachLabel visits the sample's labels in the order of their names. Only the further ones have their text.
func (d *definition) eachLabel(s *sample, visit func(label)) {
	further := s.further
	for _, at := range d.order {
		for ; len(further) > 0 && further[0].name < d.Labels[at]; further = further[1:] {
			visit(further[0])
		}
		visit(label{name: d.Labels[at], value: s.values[at]})
	}
	for _, l := range further {
		visit(l)
	}
}

// Sink takes the samples of one scrape, from one goroutine.
type Sink struct {
	samples map[*definition][]sample
}

// Gauge emits one sample, and keeps the slice of values. No two samples of a gauge may have the same labels.
// One with the wrong number of values, or one that is not UTF-8, is dropped, since it would spoil the whole scrape.
func (s Sink) Gauge(gauge Sampled, value float64, values ...string) {
	d := gauge.definition
	if len(values) == len(d.Labels) && !slices.ContainsFunc(values, func(v string) bool { return !utf8.ValidString(v) }) {
		s.samples[d] = append(s.samples[d], sample{gauge.further, values, value})
	}
}

// collectors are the functions that give samples.
type collectors struct {
	mu  sync.Mutex
	all []func(Sink)
}

// Sample has collect called at each scrape.
func (m *Metrics) Sample(collect func(Sink)) {
	m.collectors.mu.Lock()
	defer m.collectors.mu.Unlock()
	m.collectors.all = append(m.collectors.all, collect)
}

// family is the samples of one gauge.
type family struct {
	*definition
	samples []sample
}

// collect returns the families by name. The collectors run side by side, since each may wait for a broken watch.
func (c *collectors) collect() []family {
	c.mu.Lock()
	all := c.all
	c.mu.Unlock()
	sinks := make([]Sink, len(all))
	var running sync.WaitGroup
	for i, collect := range all {
		sinks[i] = Sink{map[*definition][]sample{}}
		running.Go(func() { collect(sinks[i]) })
	}
	running.Wait()
	byName := map[string]family{}
	for _, sink := range sinks {
		for d, samples := range sink.samples {
			byName[d.Name] = family{d, append(samples, byName[d.Name].samples...)}
		}
	}
	return slices.SortedFunc(maps.Values(byName), func(a, b family) int { return strings.Compare(a.Name, b.Name) })
}
