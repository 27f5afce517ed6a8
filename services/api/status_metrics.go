package api

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/sexton-hq/sexton/internal/apiv1"
)

var (
	hubUpDesc = prometheus.NewDesc("sexton_hub_up",
		"1 while a watcher follows every installed watched type of the hub.", []string{"hub"}, nil)
	hubOKDesc = prometheus.NewDesc("sexton_hub_ok",
		"1 while no work on the hub is stopped or needs a person.", []string{"hub"}, nil)
	faultsDesc = prometheus.NewDesc("sexton_hub_faults",
		"Parts, workers and rules that do not work on the hub; status names them.", []string{"hub"}, nil)
	warningsDesc = prometheus.NewDesc("sexton_hub_warnings",
		"Things on the hub that need a look but stop no work; status names them.", []string{"hub"}, nil)
	removedDesc = prometheus.NewDesc("sexton_removed_hub_tasks",
		"Unfinished tasks of a hub that is not configured any more.", []string{"hub"}, nil)
	pausedDesc = prometheus.NewDesc("sexton_paused",
		"1 while a pause stops the rule on the hub.", []string{"hub", "rule"}, nil)
	breakerDesc = prometheus.NewDesc("sexton_breaker_open",
		"1 while the rule's breaker is open on the hub.", []string{"hub", "rule"}, nil)
)

type statusCollector struct{ *api }

func (statusCollector) Describe(out chan<- *prometheus.Desc) {
	out <- hubUpDesc
	out <- hubOKDesc
	out <- faultsDesc
	out <- warningsDesc
	out <- removedDesc
	out <- pausedDesc
	out <- breakerDesc
}

func (c statusCollector) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Second)
	defer cancel()
	gauge := func(desc *prometheus.Desc, value int, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), labels...)
	}
	flag := func(desc *prometheus.Desc, set bool, labels ...string) {
		value := 0
		if set {
			value = 1
		}
		gauge(desc, value, labels...)
	}
	whole, err := c.statusFor(ctx, caller{}, c.state().Served)
	if err != nil {
		return // Without the bus nothing is known, and an alert says that these series are absent.
	}
	for _, removed := range whole.RemovedHubs {
		gauge(removedDesc, removed.Unfinished, removed.Name)
	}
	for _, status := range whole.Hubs {
		name, faults := status.Name, len(status.Faults)
		for _, r := range status.Rules {
			if r.Problem != "" {
				faults++
			}
		}
		flag(hubUpDesc, status.Problem == "", name)
		flag(hubOKDesc, status.OK, name)
		gauge(faultsDesc, faults, name)
		gauge(warningsDesc, len(status.Warnings)+len(status.MissingGrants), name)
		_, all := status.Brakes.Pauses[apiv1.EveryRule]
		// A brake outlasts its rule, and keeps the hub from being ok.
		rules := sets.KeySet(status.Brakes.Pauses).Union(sets.KeySet(status.Brakes.Breakers)).Delete(apiv1.EveryRule)
		for _, r := range c.state().Rules.On(name) {
			rules.Insert(r.Name)
		}
		for rule := range rules {
			_, paused := status.Brakes.Pauses[rule]
			_, open := status.Brakes.Breakers[rule]
			flag(pausedDesc, all || paused, name, rule)
			flag(breakerDesc, open, name, rule)
		}
	}
}
