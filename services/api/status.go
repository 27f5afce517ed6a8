package api

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/hub/inventory"
	"github.com/sexton-hq/sexton/internal/process"
	"github.com/sexton-hq/sexton/internal/rule"
	"github.com/sexton-hq/sexton/internal/text"
)

// status reads only the bus, so a hub that is away delays no answer.
func (a *api) status(r *request, hubs []string) (apiv1.Status, error) {
	return a.statusFor(r.Context(), r.caller, hubs)
}

func (a *api) statusFor(ctx context.Context, who caller, hubs []string) (status apiv1.Status, err error) {
	tallies := a.tally(hubs)
	twins, err := a.Brakes.Twins(ctx)
	if err != nil {
		return status, err
	}
	status.Hubs, status.SnapshotsOff = []apiv1.HubStatus{}, a.Snapshots.Off
	status.Loading = a.state().Unlisted != nil
	for _, name := range hubs {
		hubStatus, reports, err := a.hubStatus(ctx, name)
		if err != nil {
			return status, err
		}
		hubStatus.Twins = onlySeen(who, twins[name])
		hideBrakes(&hubStatus.Brakes, who, a.state().Rules)
		status.Config = addConfigProblems(status.Config, reports, who)
		addReported(&hubStatus, reports, who)
		tallies[name].addTo(&hubStatus)
		a.addUnserved(&hubStatus, reports, tallies[name])
		addOnlyPlanned(&hubStatus, reports)
		addLacks(&hubStatus, reports)
		addRefused(&hubStatus, a.state())
		status.Hubs, status.Loading = append(status.Hubs, hubStatus), status.Loading || hubStatus.Loading
	}
	if len(who.hubs) == 0 {
		status.RemovedHubs = a.removed.list()
	}
	status.Judge()
	return status, nil
}

// hideBrakes leaves out the brakes of other hubs' rules. A hub gets those from another name of its
// cluster, or from a pause of a rule on every hub, and they stop none of its work.
func hideBrakes(brakes *apiv1.Brakes, who caller, rules rule.Set) {
	hidden := func(name string, _ apiv1.Stop) bool { return !knowsOf(who, rules, name) }
	maps.DeleteFunc(brakes.Pauses, hidden)
	maps.DeleteFunc(brakes.Breakers, hidden)
	brakes.Records = slices.DeleteFunc(brakes.Records, func(b apiv1.Brake) bool { return !knowsOf(who, rules, b.Rule) })
}

// addReported adds what the processes say of themselves, and names those that have gone silent.
func addReported(status *apiv1.HubStatus, reports []process.Report, who caller) {
	faults, warnings := sets.New[string](), sets.New[string]()
	for _, report := range reports {
		for _, fault := range report.Faults {
			if status.Problem == "" || !strings.HasSuffix(fault, status.Problem) {
				faults.Insert(report.Process() + ": " + fault)
			}
		}
		for _, fault := range report.SharedFaults {
			if len(who.hubs) > 0 {
				part, _, _ := strings.Cut(fault, ": ")
				fault = part + ": a token for every hub can see the cause"
			}
			faults.Insert(report.Process() + ": " + fault)
		}
		warnings.Insert(report.Warnings...)
		replaces := func(other process.Report) bool {
			return other.Command == report.Command && other.StartedAt.After(report.WrittenAt)
		}
		if !report.Current() && !slices.ContainsFunc(reports, replaces) {
			warnings.Insert(fmt.Sprintf("%s stopped reporting %s ago: it has died, hangs, or has lost the bus",
				report.Process(), text.Age(report.WrittenAt)))
		}
	}
	status.Faults, status.Warnings = sets.List(faults), sets.List(warnings)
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
	reports, err := a.Reports.Read(ctx, name)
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
		if time.Since(watch.WrittenAt) > process.Silence {
			watch.Problem = "no watcher is reporting"
		}
		status.Watches = append(status.Watches, watch)
		status.Problem = cmp.Or(status.Problem, watch.Problem)
	}
	return status, reports, nil
}
