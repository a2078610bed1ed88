package report_test

import (
	"context"
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/analysis/bill"
	"github.com/joiner-autoscaler/joiner/internal/cli/report"
	"github.com/joiner-autoscaler/joiner/internal/sandbox/tooltest"
	"github.com/joiner-autoscaler/joiner/internal/snapshot"
	"github.com/joiner-autoscaler/joiner/test/scenario"
)

var picture = flag.String("picture", "", "file to write the picture for the documentation to")

// tab is a page in headless Chromium.
type tab struct {
	*testing.T
	ctx context.Context
}

func startBrowser(t *testing.T) context.Context {
	t.Helper()
	if testing.Short() {
		t.Skip("needs a browser, which -short leaves out")
	}
	program := tooltest.Need(t, "chromium", "google-chrome")
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(program), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-lcd-text", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"), chromedp.Flag("no-sandbox", os.Geteuid() == 0))
	allocator, stop := chromedp.NewExecAllocator(t.Context(), options...)
	t.Cleanup(stop)
	browser, quit := chromedp.NewContext(allocator)
	t.Cleanup(quit)
	if err := chromedp.Do(browser); err != nil {
		t.Fatal(err)
	}
	return browser
}

// open shows the page, which must ask its server for nothing more.
func open(t *testing.T, browser context.Context, write func(io.Writer) error) tab {
	t.Helper()
	var document strings.Builder
	if err := write(&document); err != nil {
		t.Fatal(err)
	}
	t.Logf("the page has %d bytes", document.Len())
	var once sync.Once
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		answer := func() { t.Errorf("the page asks for %s", request.URL) }
		once.Do(func() { answer = func() { fmt.Fprint(w, document.String()) } })
		w.Header().Set("Content-Type", "text/html")
		answer()
	}))
	t.Cleanup(server.Close)
	b := tab{t, browser}
	run(b, chromedp.Navigate(server.URL))
	return b
}

func run[T any](b tab, action chromedp.Action[T]) T {
	b.Helper()
	result, err := chromedp.Run(b.ctx, action)
	if err != nil {
		b.Fatal(err)
	}
	return result
}

func (b tab) texts(selector string) []string {
	b.Helper()
	return run(b, chromedp.Evaluate[[]string](fmt.Sprintf("[...document.querySelectorAll(%q)].map(e => e.textContent)", selector)))
}

// dollars reads the sum with which each of the elements starts.
func (b tab) dollars(selector string) (sums []float64) {
	b.Helper()
	for _, text := range run(b, chromedp.Evaluate[[]string](fmt.Sprintf("[...document.querySelectorAll(%q)].map(e => e.firstChild.data)",
		selector))) {
		sum, err := strconv.ParseFloat(strings.NewReplacer("$", "", ",", "").Replace(text), 64)
		if err != nil {
			b.Fatal(err)
		}
		sums = append(sums, sum)
	}
	return sums
}

// addsUpTo allows for the rounding of each figure to a dollar.
func (b tab) addsUpTo(selector string, hourly float64) {
	b.Helper()
	sums, difference := b.dollars(selector), -730*hourly
	for _, sum := range sums {
		difference += sum
	}
	if len(sums) == 0 || max(difference, -difference) > float64(len(sums))/2 {
		b.Errorf("%s: %v does not add up to %.2f", selector, sums, 730*hourly)
	}
}

func (b tab) show(width, height int64, scheme string) {
	b.Helper()
	run(b, chromedp.EmulateViewport(width, height))
	if _, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	}); err != nil {
		b.Fatal(err)
	}
}

func (b tab) save(path string, shot chromedp.Action[[]byte]) {
	b.Helper()
	if err := os.WriteFile(path, run(b, shot), 0o644); err != nil {
		b.Fatal(err)
	}
}

// isReadable checks the page on a desk and on a phone, in light and dark. go test -artifacts keeps a picture of each.
func (b tab) isReadable() {
	b.Helper()
	script, err := os.ReadFile("testdata/faults.js")
	if err != nil {
		b.Fatal(err)
	}
	papers := map[string]bool{}
	for _, scheme := range []string{"light", "dark"} {
		for _, width := range []int64{1200, 360} {
			b.show(width, 800, scheme)
			if problems := run(b, chromedp.Evaluate[[]string](string(script))); len(problems) > 0 {
				b.Errorf("%s at %d pixels: %q", scheme, width, problems)
			}
			if flag.Lookup("test.artifacts").Value.String() == "true" {
				b.save(filepath.Join(b.ArtifactDir(), fmt.Sprint(scheme, width, ".png")), chromedp.FullScreenshot(100))
			}
		}
		papers[run(b, chromedp.Evaluate[string]("getComputedStyle(document.body).backgroundColor"))] = true
	}
	if len(papers) != 2 {
		b.Error("light and dark look the same")
	}
}

func (b tab) agreesWith(r *report.Report) {
	b.Helper()
	for i, hourly := range []float64{r.CurrentHourlyCost, r.HourlyCost, r.LowerBound} {
		b.addsUpTo(fmt.Sprintf(".totals > :nth-child(%d) strong", i+1), hourly)
	}
	for _, table := range []string{".pools", ".namespaces"} {
		b.addsUpTo(table+" td:nth-child(2)", r.CurrentHourlyCost)
		b.addsUpTo(table+" td:nth-child(3)", r.HourlyCost)
	}
}

func TestPage(t *testing.T) {
	browser := startBrowser(t)

	t.Run("a running cluster", func(t *testing.T) {
		page := generated(t, scenario.Cluster{Nodes: 40, Pods: 600, Slack: 1, Seed: 1}, func(objects *snapshot.Objects) {
			// A plan fills a few protected nodes with other pods, and so loses nothing by them.
			for _, node := range objects.Nodes[25:] {
				node.Annotations = map[string]string{karpv1.AnnotationDoNotDisrupt: "true"}
			}
		})
		b := open(t, browser, page.Write)
		if *picture != "" {
			b.show(1120, 760, "light")
			b.save(*picture, chromedp.CaptureScreenshot())
		}
		b.agreesWith(page.Report)
		if sums := b.dollars(".blockers td:last-child"); len(sums) < 2 ||
			!slices.IsSortedFunc(sums, func(x, y float64) int { return int(y - x) }) {
			t.Errorf("the blocked savings are %v, want several, largest first", sums)
		}
		if got, want := len(b.texts(".packing g")), 2*40+len(page.Report.Nodes)-len(page.Report.Remove); got != want {
			t.Errorf("%d nodes are drawn, want %d", got, want)
		}
		run(b, chromedp.Focus(chromedp.CSS("details:has(.nodes) summary")))
		run(b, chromedp.KeyEvent("\r"))
		if got := len(b.texts("details[open] tbody tr")); got == 0 || got != len(page.Report.Nodes) {
			t.Errorf("the keyboard opens a list of %d nodes, want the %d new ones", got, len(page.Report.Nodes))
		}
		b.isReadable()
	})

	t.Run("with commitments", func(t *testing.T) {
		page := generated(t, scenario.Cluster{Nodes: 40, Pods: 600, Slack: 1, Seed: 1}, committed(3))
		b := open(t, browser, page.Write)
		b.agreesWith(page.Report)
		for column, bill := range map[string]bill.Bill{"td:nth-child(2)": page.Report.Bill.Now, "td:nth-child(3)": page.Report.Bill.Planned} {
			b.addsUpTo(".bill tbody tr:first-child "+column, bill.List)
			b.addsUpTo(".bill .total "+column, bill.Total)
			b.addsUpTo(".uses "+column, bill.Spend)
		}
		b.isReadable()
	})

	t.Run("names stay text", func(t *testing.T) {
		const markup = `</title></style></svg><img src="/fetched"><script>document.title="ran"</script>&amp;`
		odd := markup + "\u202e\x1b\x00" + strings.Repeat("w", 200)
		page := generated(t, scenario.Cluster{Nodes: 40, Pods: 200, Pending: 5, Slack: 1, Seed: 1}, func(objects *snapshot.Objects) {
			for _, pod := range objects.Pods {
				pod.Namespace += odd
				if pod.Spec.NodeName == "" {
					pod.Spec.NodeSelector = map[string]string{"disk": odd}
				} else {
					pod.Spec.NodeName += odd
				}
			}
			for _, node := range objects.Nodes {
				node.Name += odd
			}
			objects.Deployments, objects.ReplicaSets = nil, nil
			committed(0.1)(objects)
			objects.Commitments[1].Name += odd
		})
		page.Subject, page.Report.Notes, page.Report.Change = odd, []string{odd}, &report.Change{Effects: []string{odd}}
		b := open(t, browser, page.Write)
		for _, place := range []string{
			"head title", ".masthead", ".alert", ".packing title", ".blockers", ".costs", ".nodes", ".card li", ".basis li", ".uses",
		} {
			if !strings.Contains(strings.Join(b.texts(place), ""), markup) {
				t.Errorf("%s does not show the name as it is", place)
			}
		}
		if n := len(b.texts("img, script")); n > 0 || strings.ContainsAny(b.texts("html")[0], "\u202e\x1b\x00") {
			t.Errorf("the names made %d elements, or kept their control characters", n)
		}
		b.isReadable()
	})

	t.Run("50000 pods", func(t *testing.T) {
		page := generated(t, scenario.Cluster{Nodes: 2000, Pods: 50_000, Slack: 1, Seed: 1}, nil)
		b := open(t, browser, page.Write)
		b.agreesWith(page.Report)
		if got, want := len(b.texts(".nodes tbody tr")), 2000+len(page.Report.Nodes); got != want {
			t.Errorf("%d nodes are listed, want %d", got, want)
		}
		b.show(1200, 800, "light")
		if screens := run(b, chromedp.Evaluate[float64]("document.body.scrollHeight / innerHeight")); screens > 5 {
			t.Errorf("the page is %.0f screens long", screens)
		}
		b.isReadable()
	})
}
