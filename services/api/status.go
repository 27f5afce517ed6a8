package api

import (
	"cmp"
	"context"
	"reflect"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/hub/inventory"
	"github.com/sexton-hq/sexton/internal/process"
)

// silence is how long a watcher may go without a checkpoint before it counts as gone.
const silence = 35 * time.Second

// status reads only the bus, so a hub that is away delays no answer.
func (a *api) status(r *request, hubs []string) (status apiv1.Status, err error) {
	counts := map[string]map[string]*apiv1.RuleStatus{}
	for _, name := range hubs {
		counts[name] = map[string]*apiv1.RuleStatus{}
		for _, written := range a.state().Rules.On(name) {
			counts[name][written.Name] = &apiv1.RuleStatus{
				Name: written.Name, DryRun: written.DryRun, Tasks: map[apiv1.State]int{},
			}
		}
	}
	a.index.Each(func(t *apiv1.Task) {
		rules := counts[t.Hub]
		if rules != nil && rules[t.Rule] == nil && !t.State.Ended() {
			rules[t.Rule] = &apiv1.RuleStatus{Name: t.Rule, Removed: true, Tasks: map[apiv1.State]int{}}
		}
		if rule := rules[t.Rule]; rule != nil {
			rule.Tasks[t.State]++
			if t.Stuck {
				rule.Stuck++
			}
		}
	})
	twins, err := a.Brakes.Twins(r.Context())
	if err != nil {
		return status, err
	}
	status.Hubs, status.SnapshotsOff = []apiv1.HubStatus{}, a.Snapshots.Off
	for _, name := range hubs {
		hubStatus, reports, err := a.hubStatus(r.Context(), name)
		if err != nil {
			return status, err
		}
		hubStatus.Twins = slices.DeleteFunc(twins[name], func(twin string) bool { return !r.caller.sees(twin) })
		status.Config = addConfigProblems(status.Config, reports, r.caller)
		for _, rule := range counts[name] {
			for _, watch := range hubStatus.Watches {
				rule.Problem = cmp.Or(rule.Problem, watch.Refused[rule.Name])
			}
			hubStatus.Rules = append(hubStatus.Rules, *rule)
		}
		slices.SortFunc(hubStatus.Rules, func(x, y apiv1.RuleStatus) int { return cmp.Compare(x.Name, y.Name) })
		status.Hubs = append(status.Hubs, hubStatus)
	}
	return status, nil
}

// addConfigProblems adds each problem once, however many hubs and replicas report it.
func addConfigProblems(problems []apiv1.ConfigProblem, reports []process.Report, who caller) []apiv1.ConfigProblem {
	for _, report := range reports {
		if report.Config == nil {
			continue
		}
		problem := *report.Config
		if problem.Error != "" && len(who.hubs) > 0 {
			problem.Error = "the file has a mistake; a token for every hub can see which"
		}
		same := func(other apiv1.ConfigProblem) bool { return reflect.DeepEqual(other, problem) }
		if !slices.ContainsFunc(problems, same) {
			problems = append(problems, problem)
		}
	}
	return problems
}

// hubStatus returns all but a hub's rules, and what the processes report about it.
func (a *api) hubStatus(ctx context.Context, name string) (apiv1.HubStatus, []process.Report, error) {
	status := apiv1.HubStatus{Name: name, Watches: []apiv1.Watch{}, Rules: []apiv1.RuleStatus{}}
	brakes, err := a.Brakes.Read(ctx, name)
	if err != nil {
		return status, nil, err
	}
	status.Brakes = brakes.View(name, a.state().Rules)
	reports, err := process.Reports(ctx, a.Bus, name)
	if err != nil {
		return status, nil, err
	}
	for _, report := range reports {
		status.Problem = cmp.Or(status.Problem, report.Unopened)
		status.MissingGrants = sets.List(sets.New(status.MissingGrants...).Insert(report.MissingGrants...))
	}
	resources := a.state().Rules.On(name).WithTasks().Resources()
	slices.SortFunc(resources, func(x, y hub.Resource) int { return cmp.Compare(x.String(), y.String()) })
	for _, resource := range resources {
		row, err := a.Inventory.Checkpoints.Get(ctx, inventory.CheckpointKey(name, resource.String()))
		if err != nil {
			return status, nil, err
		}
		stored := cmp.Or(row.Value, &inventory.Checkpoint{})
		watch := apiv1.Watch{
			Hub: name, Resource: resource.String(), At: stored.At, Problem: stored.Problem,
			NotInstalled: stored.NotInstalled, WrittenAt: stored.WrittenAt, Refused: stored.Refused,
		}
		if time.Since(watch.WrittenAt) > silence {
			watch.Problem = "no watcher is reporting"
		}
		status.Watches = append(status.Watches, watch)
		status.Problem = cmp.Or(status.Problem, watch.Problem)
	}
	return status, reports, nil
}

var (
	hubUpDesc = prometheus.NewDesc("sexton_hub_up",
		"1 while a watcher follows every installed watched type of the hub.", []string{"hub"}, nil)
	pausedDesc = prometheus.NewDesc("sexton_paused",
		"1 while a pause stops the rule on the hub.", []string{"hub", "rule"}, nil)
	breakerDesc = prometheus.NewDesc("sexton_breaker_open",
		"1 while the rule's breaker is open on the hub.", []string{"hub", "rule"}, nil)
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
	for _, name := range c.state().Served {
		status, _, err := c.hubStatus(ctx, name)
		if err != nil {
			return // Without the bus nothing is known; sexton_problems shows that.
		}
		flag(hubUpDesc, status.Problem == "", name)
		_, all := status.Brakes.Pauses[apiv1.EveryRule]
		for _, r := range c.state().Rules.On(name) {
			_, paused := status.Brakes.Pauses[r.Name]
			_, open := status.Brakes.Breakers[r.Name]
			flag(pausedDesc, all || paused, name, r.Name)
			flag(breakerDesc, open, name, r.Name)
		}
	}
}
