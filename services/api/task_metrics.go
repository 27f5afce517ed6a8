package api

import (
	"slices"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/sexton-hq/sexton/internal/apiv1"
)

// maxStuckSeries bounds the series that name an owner. The oldest are kept.
const maxStuckSeries = 100

var (
	tasksDesc = prometheus.NewDesc("sexton_tasks", "Tasks by state.",
		[]string{"hub", "rule", "state", "dry_run"}, nil)
	stuckDesc = prometheus.NewDesc("sexton_tasks_stuck",
		"Tasks that have waited or failed for longer than their rule's stuckAfter, or whose owner still hangs.",
		[]string{"hub", "rule"}, nil)
	stuckSinceDesc = prometheus.NewDesc("sexton_task_stuck_since_seconds",
		"When a stuck task began to wait, for the 100 oldest.",
		[]string{"hub", "rule", "kind", "namespace", "name"}, nil)
)

// taskCollector builds each scrape from the index, so a task's series go when the
// task does, on every replica.
type taskCollector struct{ *api }

// Describe implements prometheus.Collector.
func (c taskCollector) Describe(out chan<- *prometheus.Desc) {
	out <- tasksDesc
	out <- stuckDesc
	out <- stuckSinceDesc
}

// Collect implements prometheus.Collector.
func (c taskCollector) Collect(out chan<- prometheus.Metric) {
	inForce := c.state()
	if !c.index.Loaded(inForce.Served) {
		return
	}
	counts, stuckCounts := map[[4]string]int{}, map[[2]string]int{}
	for _, hub := range inForce.Served {
		for _, rule := range inForce.Rules.On(hub) {
			stuckCounts[[2]string{hub, rule.Name}] = 0
			for _, state := range apiv1.States {
				counts[[4]string{hub, rule.Name, string(state), strconv.FormatBool(rule.DryRun)}] = 0
			}
		}
	}
	var stuck []*apiv1.Task
	c.index.Each(func(t *apiv1.Task) {
		counts[[4]string{t.Hub, t.Rule, string(t.State), strconv.FormatBool(t.DryRun)}]++
		if t.Stuck && !t.DryRun {
			stuckCounts[[2]string{t.Hub, t.Rule}]++
			stuck = append(stuck, t)
		}
	})
	for labels, count := range counts {
		out <- prometheus.MustNewConstMetric(tasksDesc, prometheus.GaugeValue, float64(count), labels[:]...)
	}
	for labels, count := range stuckCounts {
		out <- prometheus.MustNewConstMetric(stuckDesc, prometheus.GaugeValue, float64(count), labels[:]...)
	}
	slices.SortFunc(stuck, func(a, b *apiv1.Task) int { return a.WaitingSince.Compare(b.WaitingSince) })
	seen := map[[5]string]bool{}
	for _, t := range stuck[:min(len(stuck), maxStuckSeries)] {
		if labels := [5]string{t.Hub, t.Rule, t.Owner.Kind, t.Owner.Namespace, t.Owner.Name}; !seen[labels] {
			seen[labels] = true
			since := float64(t.WaitingSince.Unix())
			out <- prometheus.MustNewConstMetric(stuckSinceDesc, prometheus.GaugeValue, since, labels[:]...)
		}
	}
}
