package monitor

import (
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"hardrace/decoder"
	"hardrace/internal/finding"
	"hardrace/internal/report"
	"hardrace/internal/trace"
)

// metrics have no labels, so neither processes nor races add to the series.
type metrics struct {
	registry *prometheus.Registry

	races, suppressed, processes, live, backlog prometheus.Gauge
	records, lostBytes, losses                  prometheus.Counter
	costs                                       map[trace.Measure]prometheus.Counter
	// caughtUp is kept as a time, so that the lag grows even if the monitor is stuck.
	caughtUp atomic.Pointer[time.Time]
}

func newMetrics() *metrics {
	m := &metrics{registry: prometheus.NewRegistry()}
	m.registry.MustRegister(collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	factory := promauto.With(m.registry)
	gauge := func(name, help string) prometheus.Gauge {
		return factory.NewGauge(prometheus.GaugeOpts{Name: name, Help: help})
	}
	counter := func(name, help string) prometheus.Counter {
		return factory.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	m.races = gauge("hardrace_races", "Distinct races found in the folder, by this monitor and earlier ones.")
	m.suppressed = gauge("hardrace_suppressed_races", "Distinct races that a suppression or the baseline covers.")
	m.processes = gauge("hardrace_processes", "Processes that the report covers.")
	m.live = gauge("hardrace_live_processes", "Processes that are being followed.")
	m.backlog = gauge("hardrace_lag_bytes", "Trace that has been written and not yet read.")
	m.records = counter("hardrace_records_total", "Accesses and events analysed.")
	m.lostBytes = counter("hardrace_lost_bytes_total", "Trace that was overwritten or damaged before it was read.")
	m.losses = counter("hardrace_losses_total", "Losses stated in the report, each cause once for a process.")
	m.costs = map[trace.Measure]prometheus.Counter{
		trace.Spent:   counter("hardrace_overhead_seconds_total", "Time that threads of processes with a budget spent on tracing."),
		trace.Allowed: counter("hardrace_budget_seconds_total", "Time that their budgets gave to tracing."),
		trace.Elapsed: counter("hardrace_elapsed_seconds_total", "Processor time of processes with a budget, or wall time where that is more."),
		trace.Watched: counter("hardrace_watched_seconds_total", "The part of that time in which they recorded."),
	}
	m.caughtUp.Store(new(time.Now()))
	factory.NewGaugeFunc(
		prometheus.GaugeOpts{Name: "hardrace_lag_seconds", Help: "Time since the trace that is furthest behind was last read to its end."},
		func() float64 { return time.Since(*m.caughtUp.Load()).Seconds() })
	return m
}

// Metrics serves the monitor's figures to Prometheus, from any goroutine.
func (m *Monitor) Metrics() http.Handler {
	return promhttp.HandlerFor(m.metrics.registry, promhttp.HandlerOpts{})
}

func (m *metrics) advance(from, to decoder.Progress) {
	m.records.Add(float64(to.Records - from.Records))
	m.lostBytes.Add(float64(to.LostBytes - from.LostBytes))
}

func (m *metrics) charge(costs finding.Account) {
	for measure, counter := range m.costs {
		counter.Add(float64(costs[measure]) / float64(time.Second))
	}
}

// countLosses takes two reports of one trace, of which the first may be nil.
func (m *metrics) countLosses(before, after *report.Report) {
	for _, loss := range after.Losses {
		if before == nil || !slices.ContainsFunc(before.Losses, func(old report.Loss) bool { return old.Reason == loss.Reason }) {
			m.losses.Inc()
		}
	}
}

func (m *metrics) survey(traces map[string]*followed, now time.Time) {
	var live, backlog uint64
	for _, t := range traces {
		if t.tail == nil || t.progress.Ended {
			continue
		}
		live, backlog = live+1, backlog+t.progress.BacklogBytes
		if t.caughtUp.Before(now) {
			now = t.caughtUp
		}
	}
	m.live.Set(float64(live))
	m.backlog.Set(float64(backlog))
	m.caughtUp.Store(&now)
}

func (m *metrics) show(found *report.Report) {
	suppressed := 0
	for _, pruned := range found.Pruned {
		if pruned.Reason == report.Suppressed && !pruned.Potential {
			suppressed++
		}
	}
	m.races.Set(float64(len(found.Races)))
	m.suppressed.Set(float64(suppressed))
	m.processes.Set(float64(found.Processes))
}
