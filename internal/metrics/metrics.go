// Package metrics defines all of Joiner's Prometheus series. Names and labels are
// Karpenter's wherever it has the same series, so that dashboards carry over.
package metrics

import (
	"runtime"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// The prefixes of the series that Karpenter has too, and of Joiner's own.
const (
	karpenter = "karpenter_"
	joiner    = "joiner_"
)

// Metrics is one process's series. Each field's comment lists its labels in order.
type Metrics struct {
	// Registry has all but the Sampled gauges.
	Registry *prometheus.Registry
	// Sections define every series, whether or not it has a value yet.
	Sections []Section

	Plan        Plan
	Commitments Commitments
	State       State
	Rollouts    Rollouts
	Conditions  Conditions
	AWS         AWS

	NodeClaimsCreated    *prometheus.CounterVec   // reason, nodepool, min_values_relaxed
	NodeClaimsDisrupted  *prometheus.CounterVec   // reason, nodepool, capacity_type
	NodeClaimsTerminated *prometheus.CounterVec   // nodepool, capacity_type, zone
	NodesCreated         *prometheus.CounterVec   // nodepool, zone
	NodesTerminated      *prometheus.CounterVec   // nodepool, zone
	NodeTermination      *prometheus.SummaryVec   // nodepool
	ClaimTermination     *prometheus.HistogramVec // nodepool
	InstanceTermination  *prometheus.HistogramVec // nodepool

	PodStartup           prometheus.Observer
	SchedulingDuration   *prometheus.HistogramVec // controller
	UnschedulablePods    prometheus.Gauge
	UnavailableOfferings *prometheus.GaugeVec   // nodepool
	HoldsLifted          *prometheus.CounterVec // reason

	Decisions           *prometheus.CounterVec   // decision, reason, consolidation_type
	QueueFailures       *prometheus.CounterVec   // decision, reason, consolidation_type
	DecisionDuration    *prometheus.HistogramVec // reason, consolidation_type
	EligibleNodes       *prometheus.GaugeVec     // reason
	WaitingForWorkloads *prometheus.GaugeVec     // nodepool
	RolloutsEnded       *prometheus.CounterVec   // nodepool, outcome, reason
	Paused              Sampled                  // nodepool
	PauseStart          Sampled                  // name, has_end
	evictions           evictionCounter

	InterruptionsReceived *prometheus.CounterVec   // message_type
	ProviderDuration      *prometheus.HistogramVec // method, provider
	ProviderErrors        *prometheus.CounterVec   // method, provider, error

	ExtensionCalls    *prometheus.CounterVec   // extension, handler, hook, outcome
	ExtensionDuration *prometheus.HistogramVec // extension, handler, hook

	build, dryRun   *prometheus.GaugeVec
	requests        *prometheus.CounterVec
	requestDuration *prometheus.HistogramVec
	collectors      collectors
}

// New registers every series in a registry of its own.
func New() *Metrics {
	m := &Metrics{Registry: prometheus.NewRegistry()}
	b := &builder{auto: promauto.With(m.Registry)}
	m.Plan = definePlan(b)
	m.Commitments = defineCommitments(b)
	m.State = defineState(b)
	m.defineProvisioning(b)
	m.defineDisruption(b)
	m.defineRollouts(b)
	m.defineCalls(b)
	m.AWS = defineAWS(b)
	m.Conditions = defineConditions(b)
	m.defineProcess(b)
	m.Sections = b.sections
	m.startAtZero()
	return m
}

// startAtZero serves the counters whose labels are known in advance, since rate() misses the first increase of a new series.
func (m *Metrics) startAtZero() {
	for _, move := range [][]string{
		{"delete", "empty", "empty"}, {"delete", "drifted", ""}, {"replace", "drifted", ""},
		{"delete", "underutilized", "single"}, {"replace", "underutilized", "single"},
		{"delete", "underutilized", "multi"}, {"replace", "underutilized", "multi"},
	} {
		m.Decisions.WithLabelValues(move...)
		m.QueueFailures.WithLabelValues(move...)
	}
	for _, reason := range []string{"completed", "stalled", "expired", "abandoned"} {
		m.HoldsLifted.WithLabelValues(reason)
	}
	for _, reason := range []string{"empty", "underutilized", "drifted", "forceful_termination"} {
		for _, outcome := range []string{evicted, deleted, refused, failed} {
			// These stay at zero, and give a sum a value before the first eviction.
			m.evictions.WithLabelValues(reason, outcome, "", "")
		}
	}
}

func (m *Metrics) defineProvisioning(b *builder) {
	b.section("Provisioning", "")
	m.SchedulingDuration = b.histogram(karpenter+"scheduler_scheduling_duration_seconds",
		"Time taken to make a plan, by the provisioner or for disruption.", durationBuckets(), "controller")
	m.UnschedulablePods = b.gauge(karpenter+"scheduler_unschedulable_pods_count",
		"Pending pods for which the last plan found no node.").WithLabelValues()
	m.UnavailableOfferings = b.gauge(joiner+"nodepool_unavailable_offerings",
		"Offerings that a NodePool allows but avoids for now, because of a capacity shortage, a quota or the like.", "nodepool")
	m.NodeClaimsCreated = b.counter(karpenter+"nodeclaims_created_total", "NodeClaims created.", "reason", "nodepool", "min_values_relaxed")
	m.NodesCreated = b.counter(karpenter+"nodes_created_total", "Nodes that registered.", "nodepool", "zone")
	m.PodStartup = b.summary(karpenter+"pods_startup_duration_seconds", "Time from the creation of a pod until it is Ready.").WithLabelValues()
	m.HoldsLifted = b.counter(joiner+"holds_lifted_total", "Holds that ended: completed, stalled, expired or abandoned.", "reason")
}

func (m *Metrics) defineDisruption(b *builder) {
	const voluntary = karpenter + "voluntary_disruption_"
	b.section("Disruption", "")
	m.EligibleNodes = b.gauge(voluntary+"eligible_nodes", "Nodes that a move may remove.", "reason")
	m.DecisionDuration = b.histogram(voluntary+"decision_evaluation_duration_seconds", "Time taken to look for moves.",
		durationBuckets(), "reason", "consolidation_type")
	m.Decisions = b.counter(voluntary+"decisions_total", "Moves started.", "decision", "reason", "consolidation_type")
	m.QueueFailures = b.counter(voluntary+"queue_failures_total", "Moves aborted, other than by a pause.",
		"decision", "reason", "consolidation_type")
	m.Paused = b.sampled(joiner+"disruption_paused", "1 while a DisruptionPause covers the pool, and otherwise 0.", "nodepool")
	m.PauseStart = b.sampled(joiner+"disruption_pause_start_time_seconds",
		"When each DisruptionPause that has yet to end was created, in Unix time. has_end is true or false.", "name", "has_end")
	m.WaitingForWorkloads = b.gauge(joiner+"nodes_waiting_for_workloads",
		"Drifted nodes that are not replaced, because new pods of a workload on them do not turn Ready.", "nodepool")
	m.InterruptionsReceived = b.counter(karpenter+"interruption_received_messages_total", "Interruption notices received.", "message_type")
	m.NodeClaimsDisrupted = b.counter(karpenter+"nodeclaims_disrupted_total", "NodeClaims that Joiner deleted, and why.",
		"reason", "nodepool", "capacity_type")
	m.evictions.CounterVec = b.counter(joiner+"evictions_total",
		"Evictions asked for. The outcome is evicted, deleted (without the Eviction API), "+
			"refused (by a PodDisruptionBudget, and asked again later) or failed. A series may be dropped after a week with no change.",
		"reason", "outcome", "nodepool", "namespace")
	m.NodeClaimsTerminated = b.counter(karpenter+"nodeclaims_terminated_total", "NodeClaims whose instance was terminated.",
		"nodepool", "capacity_type", "zone")
	m.NodesTerminated = b.counter(karpenter+"nodes_terminated_total", "Nodes whose instance was terminated.", "nodepool", "zone")
	m.NodeTermination = b.summary(karpenter+"nodes_termination_duration_seconds", "Time from a Node's deletion until it is gone.", "nodepool")
	m.ClaimTermination = b.histogram(karpenter+"nodeclaims_termination_duration_seconds", "Time from a NodeClaim's deletion until it is gone.",
		prometheus.ExponentialBuckets(1, 2, 12), "nodepool")
	m.InstanceTermination = b.histogram(karpenter+"nodeclaims_instance_termination_duration_seconds",
		"Time that the provider takes to terminate an instance.",
		prometheus.ExponentialBuckets(1, 2, 11), "nodepool")
}

func (m *Metrics) defineCalls(b *builder) {
	b.section("Calls to providers and extensions", "")
	m.ProviderDuration = b.histogram(karpenter+"cloudprovider_duration_seconds", "Time taken by calls to the provider.",
		prometheus.DefBuckets, "method", "provider")
	m.ProviderErrors = b.counter(karpenter+"cloudprovider_errors_total",
		"Calls to the provider that failed. NodeClaimNotFoundError also confirms that an instance is terminated.", "method", "provider", "error")
	m.ExtensionCalls = b.counter(joiner+"extension_calls_total",
		"Calls to extensions. The outcome is success, failure, no_answer or error.", "extension", "handler", "hook", "outcome")
	m.ExtensionDuration = b.histogram(joiner+"extension_call_duration_seconds", "Time taken by calls to extensions.",
		append(prometheus.ExponentialBuckets(0.005, 2, 13), 30), "extension", "handler", "hook")
}

func (m *Metrics) defineProcess(b *builder) {
	b.section("The process",
		"Libraries add `controller_runtime_*` and `workqueue_*` for each loop, and `leader_election_*`, `rest_client_*`, `go_*` and `process_*`.")
	m.build = b.gauge(karpenter+"build_info", "Always 1; the labels name the build.", "version", "commit", "goversion", "goarch")
	m.dryRun = b.gauge(joiner+"dry_run", "1 in a dry run, and otherwise 0.")
	m.requests = b.counter("client_go_request_total", "Requests to the API server.", "code", "method")
	m.requestDuration = b.histogram("client_go_request_duration_seconds",
		"Time until the API server answers, watches aside. The kind is the plural of the URL.",
		prometheus.ExponentialBuckets(0.001, 2, 15), "verb", "group", "version", "kind", "subresource")
}

// SetBuild publishes which build is running, and whether as a dry run.
func (m *Metrics) SetBuild(version, commit string, dryRun bool) {
	m.build.WithLabelValues(version, commit, runtime.Version(), runtime.GOARCH).Set(1)
	gauge := m.dryRun.WithLabelValues()
	if dryRun {
		gauge.Set(1)
	}
}
