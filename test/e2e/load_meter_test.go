package e2e

import (
	"bufio"
	"bytes"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"github.com/prometheus/procfs"
)

// meter reads what a controller has used: its writes from its own metrics, and the rest from /proc.
type meter struct {
	*controller
	port string
	// ignoresEvents leaves them out of the writes.
	ignoresEvents bool
}

func (w *world) startMetered(flags ...string) *meter {
	w.t.Helper()
	m := &meter{port: w.loopbackPort()}
	m.controller = w.start(append(flags, "--metrics-port="+m.port, "--enable-profiling")...)
	w.t.Logf("profiles are at http://127.0.0.1:%s/debug/pprof/", m.port)
	w.awaitServed(m.port, "/metrics", "karpenter_cluster_state_synced 1")
	return m
}

// writes counts the requests so far that were no reads, by verb and resource. It leaves out the ControllerStatus,
// which stands in for the Lease that these controllers do not renew.
func (m *meter) writes() tally {
	w := m.world
	w.t.Helper()
	request, err := http.NewRequestWithContext(w.ctx, http.MethodGet, "http://127.0.0.1:"+m.port+"/metrics", nil)
	w.must(err)
	response, err := http.DefaultClient.Do(request)
	w.must(err)
	defer response.Body.Close()
	// The series of pods and nodes would take long to parse.
	const family = "client_go_request_duration_seconds"
	var wanted bytes.Buffer
	lines := bufio.NewScanner(response.Body)
	for lines.Scan() {
		if bytes.HasPrefix(bytes.TrimPrefix(lines.Bytes(), []byte("# TYPE ")), []byte(family)) {
			wanted.WriteString(lines.Text() + "\n")
		}
	}
	w.must(lines.Err())
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(&wanted)
	w.must(err)
	counts := tally{}
	for _, series := range families[family].GetMetric() {
		labels := map[string]string{}
		for _, pair := range series.GetLabel() {
			labels[pair.GetName()] = pair.GetValue()
		}
		isIgnored := labels["kind"] == "controllerstatuses" || labels["kind"] == "events" && m.ignoresEvents
		if verb := labels["verb"]; verb != "GET" && verb != "LIST" && !isIgnored {
			counts[verb+" "+labels["kind"]] += int(series.GetHistogram().GetSampleCount())
		}
	}
	return counts
}

type tally map[string]int

func (t tally) since(before tally) tally {
	added := tally{}
	for key, count := range t {
		if count > before[key] {
			added[key] = count - before[key]
		}
	}
	return added
}

func (t tally) total() (sum int) {
	for _, count := range t {
		sum += count
	}
	return sum
}

// awaitSilence waits until the controller has written nothing for a while.
func (m *meter) awaitSilence(period time.Duration) tally {
	m.world.t.Helper()
	const looks = 4
	last, quiet := m.writes(), 0
	for deadline := time.Now().Add(10 * time.Minute); quiet < looks; quiet++ {
		time.Sleep(period / looks)
		now := m.writes()
		if added := now.since(last); len(added) > 0 {
			last, quiet = now, -1
			if time.Now().After(deadline) {
				m.world.t.Fatalf("the controller does not stop writing: lately %v, and in all %v", added, now)
			}
		}
	}
	return last
}

// awaitLines waits until the log holds the text so many times, for as long as that count grows.
func (m *meter) awaitLines(text string, count int) {
	m.world.t.Helper()
	for seen := 0; seen < count; time.Sleep(time.Second) {
		before := seen
		m.world.until(fmt.Sprintf("%s is logged more than %d times", text, before), func() bool {
			seen = strings.Count(m.Log(), text)
			return seen > before
		})
	}
}

func (m *meter) process() procfs.Proc {
	process, err := procfs.NewProc(m.PID())
	m.world.must(err)
	return process
}

// cpu is in seconds since the start.
func (m *meter) cpu() float64 {
	stat, err := m.process().Stat()
	m.world.must(err)
	return stat.CPUTime()
}

// cpuDuring returns the CPU seconds used while something is done, and the seconds that it took.
func (m *meter) cpuDuring(do func()) (cpu, wall float64) {
	before, started := m.cpu(), time.Now()
	do()
	return m.cpu() - before, time.Since(started).Seconds()
}

// memory is the resident set in megabytes, now and at its largest.
func (m *meter) memory() (now, peak float64) {
	status, err := m.process().NewStatus()
	m.world.must(err)
	return float64(status.VmRSS) / 1e6, float64(status.VmHWM) / 1e6
}
