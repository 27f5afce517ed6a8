package api

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/hub/inventory"
	"github.com/sexton-hq/sexton/internal/safety/brake"
	"github.com/sexton-hq/sexton/internal/task"
	"github.com/sexton-hq/sexton/internal/task/action"
)

// silence is how long a watcher may go without a checkpoint before it counts as gone.
const silence = 35 * time.Second

// status reads only the bus, so a hub that is away delays no answer.
func (a *api) status(ctx context.Context, hubs []string) (status apiv1.Status, err error) {
	counts := map[string]map[string]*apiv1.RuleStatus{}
	for _, hub := range hubs {
		counts[hub] = map[string]*apiv1.RuleStatus{}
		for _, rule := range a.Config.RulesOn(hub) {
			counts[hub][rule.Name] = &apiv1.RuleStatus{Name: rule.Name, DryRun: rule.DryRun, Tasks: map[task.State]int{}}
		}
	}
	a.index.Each(func(t *task.Task) {
		rules := counts[t.Hub]
		if rules != nil && rules[t.Rule] == nil && !t.State.Ended() {
			rules[t.Rule] = &apiv1.RuleStatus{Name: t.Rule, Removed: true, Tasks: map[task.State]int{}}
		}
		if rule := rules[t.Rule]; rule != nil {
			if rule.Tasks[t.State]++; t.Stuck {
				rule.Stuck++
			}
		}
	})
	status.Hubs = []apiv1.HubStatus{}
	for _, name := range hubs {
		hub, err := a.hubStatus(ctx, name)
		if err != nil {
			return status, err
		}
		for _, rule := range counts[name] {
			hub.Rules = append(hub.Rules, *rule)
		}
		slices.SortFunc(hub.Rules, func(x, y apiv1.RuleStatus) int { return cmp.Compare(x.Name, y.Name) })
		status.Hubs = append(status.Hubs, hub)
	}
	return status, nil
}

func (a *api) hubStatus(ctx context.Context, name string) (hub apiv1.HubStatus, err error) {
	hub = apiv1.HubStatus{Name: name, Watches: []inventory.Checkpoint{}, Rules: []apiv1.RuleStatus{}}
	if hub.Brakes, err = a.Brakes.Read(ctx, name); err != nil {
		return hub, err
	}
	var resources []string
	for _, rule := range action.TaskRules(a.Config, name) {
		for _, resource := range rule.Watch.Resources {
			resources = append(resources, resource.String())
		}
	}
	slices.Sort(resources)
	for _, resource := range slices.Compact(resources) {
		row, err := a.Inventory.Checkpoints.Get(ctx, inventory.CheckpointKey(name, resource))
		if err != nil {
			return hub, err
		}
		watch := cmp.Or(row.Value, &inventory.Checkpoint{Hub: name, Resource: resource})
		if time.Since(watch.WrittenAt) > silence {
			watch.Problem = "no watcher is reporting"
		}
		hub.Watches, hub.Problem = append(hub.Watches, *watch), cmp.Or(hub.Problem, watch.Problem)
	}
	return hub, nil
}

var (
	hubUpDesc   = prometheus.NewDesc("sexton_hub_up", "1 while a watcher follows every installed watched type of the hub.", []string{"hub"}, nil)
	pausedDesc  = prometheus.NewDesc("sexton_paused", "1 while a pause stops the rule on the hub.", []string{"hub", "rule"}, nil)
	breakerDesc = prometheus.NewDesc("sexton_breaker_open", "1 while the rule's breaker is open on the hub.", []string{"hub", "rule"}, nil)
)

type statusCollector struct{ *api }

func (statusCollector) Describe(out chan<- *prometheus.Desc) {
	out <- hubUpDesc
	out <- pausedDesc
	out <- breakerDesc
}

func (c statusCollector) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Second)
	defer cancel()
	flag := func(desc *prometheus.Desc, set bool, labels ...string) {
		value := 0.0
		if set {
			value = 1
		}
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
	}
	for _, name := range c.Hubs {
		hub, err := c.hubStatus(ctx, name)
		if err != nil {
			return // Without the bus nothing is known; sexton_problems shows that.
		}
		flag(hubUpDesc, hub.Problem == "", name)
		_, all := hub.Brakes.Pauses[brake.EveryRule]
		for _, rule := range c.Config.RulesOn(name) {
			_, paused := hub.Brakes.Pauses[rule.Name]
			_, open := hub.Brakes.Breakers[rule.Name]
			flag(pausedDesc, all || paused, name, rule.Name)
			flag(breakerDesc, open, name, rule.Name)
		}
	}
}
