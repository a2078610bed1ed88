package metrics

import (
	"bufio"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/klauspost/compress/gzhttp"
	"github.com/klauspost/compress/gzip"
	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
)

// Handler serves the series, and those of the libraries, whose names differ. A dry run leaves out
// the series that the autoscaler beside it serves too, and that its dashboards would add up.
//
// It stands in for promhttp. A large cluster has hundreds of thousands of samples, and
// checking, sorting and converting each would take many times as long as working it out.
func (m *Metrics) Handler(libraries prometheus.Gatherer, dryRun bool) (http.Handler, error) {
	compress, err := gzhttp.NewWrapper(gzhttp.CompressionLevel(gzip.BestSpeed), gzhttp.EnableZstd(false))
	if err != nil {
		return nil, err
	}
	isServed := func(name string) bool { return !dryRun || !strings.HasPrefix(name, karpenter) }
	return compress(http.HandlerFunc(func(reply http.ResponseWriter, request *http.Request) {
		// After an error, a registry still returns what it could gather.
		ours, _ := m.Registry.Gather()
		theirs, _ := libraries.Gather()
		registered := slices.DeleteFunc(append(ours, theirs...), func(f *dto.MetricFamily) bool { return !isServed(f.GetName()) })
		sampled := slices.DeleteFunc(m.collectors.collect(), func(f family) bool { return !isServed(f.Name) })
		format := expfmt.Negotiate(request.Header)
		reply.Header().Set("Content-Type", string(format))
		_ = write(reply, format, registered, sampled) // The client has gone.
	})), nil
}

func write(reply io.Writer, format expfmt.Format, registered []*dto.MetricFamily, sampled []family) error {
	out := bufio.NewWriterSize(reply, 64<<10)
	encoder := expfmt.NewEncoder(out, format)
	for _, f := range registered {
		if err := encoder.Encode(f); err != nil {
			return err
		}
	}
	for _, f := range sampled {
		var err error
		if format.FormatType() == expfmt.TypeTextPlain {
			err = f.writeText(out)
		} else {
			err = encoder.Encode(f.message())
		}
		if err != nil {
			return err
		}
	}
	return out.Flush()
}

// writeText writes the family in Prometheus's text format.
func (f family) writeText(out io.Writer) error {
	help := strings.NewReplacer(`\`, `\\`, "\n", `\n`).Replace(f.Help)
	if _, err := io.WriteString(out, "# HELP "+f.Name+" "+help+"\n# TYPE "+f.Name+" gauge\n"); err != nil {
		return err
	}
	var line []byte
	for i := range f.samples {
		line = append(line[:0], f.Name...)
		separator := byte('{')
		f.eachLabel(&f.samples[i], func(l label) {
			line, separator = append(append(line, separator), l.text...), ','
			if l.text == "" {
				line = appendLabel(line, l.name, l.value)
			}
		})
		if separator == ',' {
			line = append(line, '}')
		}
		line = append(strconv.AppendFloat(append(line, ' '), f.samples[i].value, 'g', -1, 64), '\n')
		if _, err := out.Write(line); err != nil {
			return err
		}
	}
	return nil
}

func appendLabel(text []byte, name, value string) []byte {
	text = append(append(text, name...), '=', '"')
	plain := 0
	for i := range len(value) {
		switch c := value[i]; c {
		case '\\', '"':
			text, plain = append(append(text, value[plain:i]...), '\\', c), i+1
		case '\n':
			text, plain = append(append(text, value[plain:i]...), '\\', 'n'), i+1
		}
	}
	return append(append(text, value[plain:]...), '"')
}

// message returns the family for the formats of protobuf, which a scraper asks for to get the libraries' native histograms.
func (f family) message() *dto.MetricFamily {
	message := &dto.MetricFamily{Name: &f.Name, Help: &f.Help, Type: dto.MetricType_GAUGE.Enum()}
	// With a series for each pod, pairs of their own would be most of the process's memory.
	shared := map[[2]string]*dto.LabelPair{}
	for i := range f.samples {
		s := &f.samples[i]
		pairs := make([]*dto.LabelPair, 0, len(s.further)+len(s.values))
		f.eachLabel(s, func(l label) {
			pair := shared[[2]string{l.name, l.value}]
			if pair == nil {
				pair = &dto.LabelPair{Name: new(l.name), Value: new(l.value)}
				shared[[2]string{l.name, l.value}] = pair
			}
			pairs = append(pairs, pair)
		})
		message.Metric = append(message.Metric, &dto.Metric{Label: pairs, Gauge: &dto.Gauge{Value: &s.value}})
	}
	return message
}
