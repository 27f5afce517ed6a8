package api

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"

	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/discover"
	"github.com/sexton-hq/sexton/internal/hub"
	"github.com/sexton-hq/sexton/internal/manager"
	"github.com/sexton-hq/sexton/internal/process"
	"github.com/sexton-hq/sexton/internal/rule"
	"github.com/sexton-hq/sexton/internal/safety/policy"
	"github.com/sexton-hq/sexton/internal/text"
)

const beingDeleted = "its object was deleted, and goes when nothing depends on it"

func (a *api) inForceRoutes() []route {
	only := map[string]string{"hub": "Only this hub"}
	return []route{
		get(route{path: "/v1/rules", summary: "List the rules, with their sources and health", query: only}, a.listRules),
		get(route{path: "/v1/hubs", summary: "List the hubs, with their sources and health", query: only}, a.listHubs),
	}
}

// listed refuses a request whose answer would take the rules and hubs that are not known yet for removed.
func (a *api) listed() error {
	if err := a.state().Unlisted; err != nil {
		return apiv1.Errorf(http.StatusServiceUnavailable, "the rules and hubs are not known yet: %v", err)
	}
	return nil
}

func (a *api) listHubs(r *request) (apiv1.HubList, error) {
	state, list := a.state(), apiv1.HubList{Items: []apiv1.Hub{}}
	status, err := a.getStatus(r)
	if err := cmp.Or(err, a.listed()); err != nil {
		return list, err
	}
	for _, s := range status.Hubs {
		settings := cmp.Or(hub.Named(state.Hubs, s.Name), &hub.Settings{})
		item := apiv1.Hub{
			Name: s.Name, Source: apiv1.FromFile, Labels: settings.Labels,
			Rules: state.Rules.On(s.Name).Written().Names(), Health: s.Health, Problems: s.Problems,
		}
		if settings.Secret != "" {
			item.Source = "Secret " + settings.Secret
		}
		list.Items = append(list.Items, item)
	}
	if r.param("hub") == "" && r.caller.sees(state.Discovery.Hub) {
		for _, unused := range state.Unused {
			list.Unused = append(list.Unused, apiv1.UnusedSecret(unused))
		}
	}
	return list, nil
}

func (a *api) listRules(r *request) (apiv1.RuleList, error) {
	state, list := a.state(), apiv1.RuleList{Items: []apiv1.Rule{}}
	status, err := a.getStatus(r)
	if err := cmp.Or(err, a.listed()); err != nil {
		return list, err
	}
	// What runs on none of the caller's hubs is the business of the hub that holds the objects.
	seesAll := r.param("hub") == "" && r.caller.sees(state.Discovery.Hub)
	for _, written := range state.Rules.Written() {
		// That hub holds the CleanupRules, but not the file.
		whole := seesAll && (written.Object != nil || len(r.caller.hubs) == 0)
		if item := describeRule(state, written, status, whole); whole || len(item.Hubs) > 0 {
			list.Items = append(list.Items, item)
		}
	}
	for _, object := range state.Objects {
		if seesAll && object.InForce.Spec == "" {
			item := newRule(object.Name, discover.Kind)
			item.Health, item.Problems = "refused", []string{object.Problem}
			if object.Deleted {
				item.Health, item.Problems = "deleting", []string{beingDeleted}
			}
			list.Items = append(list.Items, item)
		}
	}
	slices.SortStableFunc(list.Items, func(x, y apiv1.Rule) int { return cmp.Compare(x.Name, y.Name) })
	return list, nil
}

func newRule(name, source string) apiv1.Rule {
	return apiv1.Rule{
		Name: name, Source: source, Watches: []string{}, Hubs: []string{}, Tasks: map[apiv1.State]int{}, Problems: []string{},
	}
}

func describeRule(state *manager.State, r *rule.Rule, status apiv1.Status, seesAll bool) apiv1.Rule {
	item := newRule(r.Name, apiv1.FromFile)
	item.InForce, item.Preset, item.Worker, item.DryRun, item.Watches = true, r.Preset, r.Worker, r.DryRun, r.Scope().Resources
	problem := func(applies bool, health, format string, args ...any) {
		if applies {
			item.Health, item.Problems = cmp.Or(item.Health, health), append(item.Problems, fmt.Sprintf(format, args...))
		}
	}
	for _, object := range state.Objects {
		if r.Object != nil && object.UID == r.Object.UID {
			item.Source, item.Generation = discover.Kind, r.Object.Generation
			problem(object.Deleted, "deleting", beingDeleted)
			problem(object.Problem != "" && seesAll, "stale", "generation %d is refused: %s", object.Generation, object.Problem)
			problem(object.Problem != "" && !seesAll, "stale", "generation %d is refused", object.Generation)
		}
	}
	for _, s := range status.Hubs {
		i := slices.IndexFunc(s.Rules, func(there apiv1.RuleStatus) bool { return there.Name == r.Name && !there.Removed })
		if i < 0 {
			continue
		}
		there := s.Rules[i]
		item.Hubs, item.Loading = append(item.Hubs, s.Name), item.Loading || s.Loading
		for state, count := range there.Tasks {
			item.Tasks[state] += count
		}
		_, paused := s.Brakes.Pauses[r.Name]
		_, allPaused := s.Brakes.Pauses[apiv1.EveryRule]
		_, broken := s.Brakes.Breakers[r.Name]
		for _, fault := range there.Faults {
			problem(true, "failing", "on hub %s it %s", s.Name, fault)
		}
		problem(s.Problem != "", "away", "hub %s is away: %s", s.Name, s.Problem)
		problem(there.Problem != "", "failing", "it does not fit hub %s: %s", s.Name, there.Problem)
		problem(broken, "breaker", "its breaker is open on hub %s", s.Name)
		problem(paused || allPaused, "paused", "it is paused on hub %s", s.Name)
		for _, count := range []struct {
			word  string
			tasks int
		}{{"dead", there.Tasks[apiv1.Dead]}, {"held", there.Tasks[apiv1.Held]}, {"stuck", there.Stuck}} {
			problem(count.tasks > 0 && !r.DryRun, count.word, "hub %s has %s", s.Name, text.Count(count.tasks, count.word+" task"))
		}
	}
	for _, name := range r.Hubs {
		problem(seesAll && hub.Named(state.Hubs, name) == nil, "warning", "there is no hub %s", name)
	}
	problem(len(r.Hubs) == 0, "warning", "its hubSelector matches no hub")
	item.Health = cmp.Or(item.Health, policy.HealthOK)
	return item
}

// addLacks names the rights that the processes lack for a hub's CleanupRules.
func addLacks(status *apiv1.HubStatus, reports []process.Report) {
	for _, report := range reports {
		for _, lack := range report.Objects.Lacks {
			addRuleFault(status, lack.Rule, fmt.Sprintf("cannot work, as \"sexton %s\" lacks %s", report.Command, lack))
		}
	}
}

// addRuleFault gives a fault to a rule and to its hub, once however many replicas have it.
func addRuleFault(status *apiv1.HubStatus, ruleName, fault string) {
	if line := "rule " + ruleName + " " + fault; !slices.Contains(status.Faults, line) {
		status.Faults = append(status.Faults, line)
	}
	for i := range status.Rules {
		if r := &status.Rules[i]; r.Name == ruleName && !slices.Contains(r.Faults, fault) {
			r.Faults = append(r.Faults, fault)
		}
	}
}

// addRefused warns, on the hub that holds them, of the objects that are not in force as they are written.
func addRefused(status *apiv1.HubStatus, state *manager.State) {
	if status.Name != state.Discovery.Hub {
		return
	}
	for _, object := range state.Objects {
		if object.Problem != "" && object.Reason != discover.Starting {
			status.Warnings = append(status.Warnings,
				fmt.Sprintf(`the CleanupRule %s is not in force as it is written; "sexton rules" says why`, object.Name))
		}
	}
	for _, unused := range state.Unused {
		status.Warnings = append(status.Warnings, "the Secret "+unused.Secret+" is no hub: "+unused.Problem)
	}
}
