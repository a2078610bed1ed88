package metrics

import (
	"errors"
	"io"
	"math"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
)

// scrape returns what is served in a format as text, and whether it came compressed.
func scrape(t *testing.T, m *Metrics, dryRun bool, format expfmt.FormatType) (_ string, compressed bool) {
	t.Helper()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	libraries := prometheus.NewRegistry()
	promauto.With(libraries).NewGauge(prometheus.GaugeOpts{Name: "library", Help: "Theirs."})
	handler, err := m.Handler(libraries, dryRun)
	must(err)
	server := httptest.NewServer(handler)
	defer server.Close()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, server.URL, nil)
	must(err)
	request.Header.Set("Accept", string(expfmt.NewFormat(format)))
	response, err := server.Client().Do(request)
	must(err)
	defer response.Body.Close()
	served := expfmt.ResponseFormat(response.Header)
	if served.FormatType() != format {
		t.Fatalf("asked for %s, and got %s", expfmt.NewFormat(format), served)
	}
	var text strings.Builder
	if format == expfmt.TypeTextPlain {
		_, err = io.Copy(&text, response.Body)
		must(err)
		return text.String(), response.Uncompressed
	}
	for decoder := expfmt.NewDecoder(response.Body, served); ; {
		var family dto.MetricFamily
		if err = decoder.Decode(&family); errors.Is(err, io.EOF) {
			return text.String(), response.Uncompressed
		}
		must(err)
		_, err = expfmt.MetricFamilyToText(&text, &family)
		must(err)
	}
}

func TestSamplesGetTheirOwnLabels(t *testing.T) {
	gauge := newSampled(Series{Name: "load", Help: "Load.", Labels: []string{"zone", "kind"}})
	m := &Metrics{Registry: prometheus.NewRegistry()}
	m.Sample(func(out Sink) { out.Gauge(gauge, 2, "cpu", "a") })
	m.Sample(func(out Sink) {
		out.Gauge(gauge.With(NewLabels(map[string]string{"node": "n1", "arch": "arm64"})), 1, "a", "cpu")
		out.Gauge(gauge, 3, "a value is missing")
		out.Gauge(gauge, 4, "a", "\xff")
	})
	want := `# HELP library Theirs.
# TYPE library gauge
library 0
# HELP load Load.
# TYPE load gauge
load{arch="arm64",kind="cpu",node="n1",zone="a"} 1
load{kind="a",zone="cpu"} 2
`
	got, _ := scrape(t, m, false, expfmt.TypeTextPlain)
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestTextIsWhatPrometheusWouldWrite(t *testing.T) {
	m := &Metrics{Registry: prometheus.NewRegistry()}
	bare := newSampled(Series{Name: "bare", Help: "A \\ and a \"\n."})
	gauge := newSampled(Series{Name: "load", Help: "Load.", Labels: []string{"m", "c"}})
	m.Sample(func(out Sink) {
		random := rand.New(rand.NewPCG(1, 0))
		text := func() (text string) {
			for range random.IntN(6) {
				text += []string{"a", `\`, `"`, "\n", "é", "}", ",", " ", "\t"}[random.IntN(9)]
			}
			return text
		}
		out.Gauge(bare, 1)
		for _, value := range []float64{0, -1, 0.25, 1e6, 17179869184, 1e-9, math.Inf(1), math.Inf(-1), math.NaN()} {
			for range 50 {
				further := map[string]string{}
				for range random.IntN(4) {
					further[[]string{"a", "d", "e", "z"}[random.IntN(4)]] = text()
				}
				out.Gauge(gauge.With(NewLabels(further)), value, text(), text())
			}
		}
	})
	want, _ := scrape(t, m, false, expfmt.TypeProtoDelim)
	got, compressed := scrape(t, m, false, expfmt.TypeTextPlain)
	if diff := cmp.Diff(want, got); diff != "" || !compressed || strings.Count(got, "\nload{") != 450 {
		t.Errorf("got %d samples, compressed: %t\n%s", strings.Count(got, "\nload{"), compressed, diff)
	}
}

func TestADryRunServesNoSeriesOfKarpenter(t *testing.T) {
	m := New()
	m.Sample(func(out Sink) {
		out.Gauge(m.State.NodeCount, 1)
		out.Gauge(m.State.HeldNodes, 1, "general")
	})
	for _, dryRun := range []bool{false, true} {
		got, _ := scrape(t, m, dryRun, expfmt.TypeTextPlain)
		for name, want := range map[string]bool{
			"karpenter_cluster_state_node_count": !dryRun, "karpenter_voluntary_disruption_decisions_total": !dryRun,
			"joiner_nodes_held": true, "joiner_holds_lifted_total": true,
		} {
			if strings.Contains(got, "\n"+name) != want {
				t.Errorf("with dryRun %t, %s should be served: %t", dryRun, name, want)
			}
		}
	}
}
