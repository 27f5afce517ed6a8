package runner

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/task"
)

type metrics struct {
	duration, attempts *prometheus.HistogramVec
	retries, changes   *prometheus.CounterVec
}

func newMetrics(registry prometheus.Registerer) *metrics {
	factory, labels := promauto.With(registry), []string{"hub", "rule"}
	return &metrics{
		duration: factory.NewHistogramVec(prometheus.HistogramOpts{
			Name: "sexton_task_duration_seconds", Help: "Time from a task's creation to its end.",
			Buckets: prometheus.ExponentialBuckets(0.05, 4, 12),
		}, labels),
		attempts: factory.NewHistogramVec(prometheus.HistogramOpts{
			Name: "sexton_task_attempt_duration_seconds", Help: "Time that one attempt took.",
			Buckets: prometheus.ExponentialBuckets(0.005, 4, 9),
		}, labels),
		retries: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "sexton_task_retries_total", Help: "Attempts that failed and will be repeated.",
		}, labels),
		changes: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "sexton_changes_total", Help: "Changes that tasks made, by their receipts' action.",
		}, []string{"hub", "rule", "action", "forced"}),
	}
}

func (m *metrics) observe(before, after *task.Record) {
	m.attempts.WithLabelValues(after.Hub, after.Rule).Observe(after.Took.Seconds())
	retries := m.retries.WithLabelValues(after.Hub, after.Rule)
	if after.State == apiv1.Retrying {
		retries.Inc()
	}
	if after.State.Ended() && !before.State.Ended() {
		m.duration.WithLabelValues(after.Hub, after.Rule).Observe(after.UpdatedAt.Sub(after.CreatedAt).Seconds())
	}
}
