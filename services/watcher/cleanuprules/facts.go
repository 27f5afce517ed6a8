package cleanuprules

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/sexton-hq/sexton/internal/discover"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/hub/inventory"
	"github.com/sexton-hq/sexton/internal/manager"
	"github.com/sexton-hq/sexton/internal/process"
	"github.com/sexton-hq/sexton/internal/rule"
	"github.com/sexton-hq/sexton/internal/text"
)

// facts is what the processes have said of the hubs under one state. Each hub is read when it is first needed.
type facts struct {
	*Keeper
	state      *manager.State
	readAt     time.Time
	hubs       map[string]hubFacts
	holdsByHub map[string][]inventory.Hold
}

type hubFacts struct {
	// reports are those of the processes that run.
	reports     []process.Report
	checkpoints map[string]inventory.Checkpoint
	// away is why nothing can be said of the hub.
	away string
}

func (k *Keeper) newFacts(state *manager.State) *facts {
	return &facts{
		Keeper: k, state: state, readAt: time.Now(), hubs: map[string]hubFacts{}, holdsByHub: map[string][]inventory.Hold{},
	}
}

func (f *facts) hub(ctx context.Context, name string) hubFacts {
	found, known := f.hubs[name]
	if known {
		return found
	}
	reports, err := f.Reports.Read(ctx, name)
	found.reports = slices.DeleteFunc(reports, func(r process.Report) bool { return !r.Current() })
	found.checkpoints = map[string]inventory.Checkpoint{}
	for _, resource := range f.state.Rules.On(name).Objects().WithTasks().Resources() {
		row, failure := f.inventory.Checkpoints.Get(ctx, inventory.CheckpointKey(name, resource.String()))
		err = cmp.Or(err, failure)
		if row.Value != nil && time.Since(row.Value.WrittenAt) <= process.Silence {
			found.checkpoints[resource.String()] = *row.Value
		}
	}
	for _, report := range found.reports {
		if report.Objects.Unasked {
			found.away = cmp.Or(hub.Named(f.state.Hubs, name).Refused, "it does not answer")
		}
	}
	if err != nil {
		found.away = err.Error()
	}
	f.hubs[name] = found
	return found
}

// standing gathers what there is to say of an object.
func (f *facts) standing(ctx context.Context, verdict manager.RuleObject) standing {
	s := standing{verdict: verdict}
	r := f.state.Rules.Objects().Get(verdict.Name)
	if r == nil {
		return s
	}
	s.dryRun, s.tasks = r.DryRun, f.counts.of(r.Name, r.DryRun, everyHub)
	s.resting = f.counts.unfinished(r.Name, func(hubName string) bool { return r.DryRun || !r.AppliesTo(hubName) })
	lacks := map[string]sets.Set[string]{}
	for _, name := range slices.Sorted(slices.Values(r.Hubs)) {
		if hub.Named(f.state.Hubs, name) == nil {
			s.undiscovered = append(s.undiscovered, name)
			continue
		}
		s.hubs = append(s.hubs, name)
		there := f.hub(ctx, name)
		s.behind = append(s.behind, f.behind(there, r, name)...)
		f.addWatches(&s, there, r, name)
		for _, report := range there.reports {
			for _, lack := range report.Objects.Lacks {
				if lack.Rule == r.Name {
					lacks[lack.Hub] = lacks[lack.Hub].Union(sets.New(lack.Rights...))
				}
			}
		}
		ours := func(duty process.Duty) bool { return duty.Name == "rule "+r.Name }
		unclaimed := process.Unclaimed(f.Reports.Duties(name), there.reports)
		if i := slices.IndexFunc(unclaimed, ours); i >= 0 && there.away == "" && !there.runs(unclaimed[i].Worker) {
			s.noWorker = unclaimed[i].Worker
		}
	}
	s.missing = f.missingRights(r, lacks)
	return s
}

func (h hubFacts) runs(worker string) bool {
	return slices.ContainsFunc(h.reports, func(r process.Report) bool { return slices.Contains(r.Workers, worker) })
}

// behind names what has yet to take up the CleanupRules of a hub as they are now.
func (f *facts) behind(there hubFacts, r *rule.Rule, hubName string) (waiting []string) {
	rules := f.state.Rules.On(hubName)
	for _, report := range there.reports {
		if !report.Stopped && report.Objects.Versions != rules.Versions() {
			waiting = append(waiting, fmt.Sprintf("%q", "sexton "+report.Command))
		}
	}
	for _, resource := range (rule.Set{r}).WithTasks().Resources() {
		checkpoint := there.checkpoints[resource.String()]
		if there.away == "" && checkpoint.Versions != rules.WithTasks().Watching(resource.String()).Versions() {
			waiting = append(waiting, fmt.Sprintf("the watch of %s on hub %s", resource, hubName))
		}
	}
	return waiting
}

func (f *facts) addWatches(s *standing, there hubFacts, r *rule.Rule, hubName string) {
	problem, installed := "", r.Action.Run == nil
	for _, resource := range r.Watch.Resources {
		checkpoint := there.checkpoints[resource.String()]
		problem, installed = cmp.Or(problem, checkpoint.Problem), installed || !checkpoint.NotInstalled
		if refused := checkpoint.Refused[r.Name]; refused != "" {
			s.unfit = cmp.Or(s.unfit, "on hub "+hubName+": "+refused)
		}
	}
	switch {
	case there.away != "":
		s.away, s.whyAway = append(s.away, hubName), cmp.Or(s.whyAway, "hub "+hubName+": "+cmp.Or(problem, there.away))
	case problem != "":
		s.unwatched = append(s.unwatched, "hub "+hubName+": "+problem)
	case !installed:
		s.notInstalled = append(s.notInstalled, hubName)
	}
}

// missingRights has one entry for all hubs that lack the same.
func (f *facts) missingRights(r *rule.Rule, lacks map[string]sets.Set[string]) (missing []discover.MissingRights) {
	for _, name := range slices.Sorted(maps.Keys(lacks)) {
		role, _ := text.YAML(f.Build.RuleRole(f.state.Rules.WithImplied(r), name, process.RoleOptions{}))
		entry := discover.MissingRights{Hubs: []string{name}, Rights: sets.List(lacks[name]), Role: string(role)}
		i := slices.IndexFunc(missing, func(other discover.MissingRights) bool {
			return other.Role == entry.Role && slices.Equal(other.Rights, entry.Rights)
		})
		if i >= 0 {
			missing[i].Hubs = append(missing[i].Hubs, name)
		} else if len(missing) < maxMissing {
			missing = append(missing, entry)
		}
	}
	return missing
}
