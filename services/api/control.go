package api

import (
	"cmp"
	"crypto/rand"
	"net/http"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/rule"
	"github.com/sexton-hq/sexton/internal/safety/brake"
	"github.com/sexton-hq/sexton/internal/text"
)

func (a *api) controlRoutes() []route {
	return []route{
		post(route{
			path: "/v1/pause", summary: "Stop changes: everywhere, on a hub, or of a rule", role: admin,
		}, a.pause),
		post(route{path: "/v1/resume", summary: "Lift pauses and close breakers", role: admin}, a.resume),
		get(route{
			path: "/v1/status", summary: "Get each hub's health, brakes and task counts",
			query: map[string]string{"hub": "Only this hub"},
		}, a.getStatus),
	}
}

func (a *api) getStatus(r *request) (apiv1.Status, error) {
	hubs, err := a.hubsFor(r, r.param("hub"))
	if err != nil {
		return apiv1.Status{}, err
	}
	return a.status(r, hubs)
}

func (a *api) pause(r *request, scope apiv1.Scope) (apiv1.Status, error) {
	state := a.state()
	hubs, err := a.hubsToPause(r, scope)
	if err != nil {
		return apiv1.Status{}, err
	}
	pause := brake.Pause{
		Since: time.Now().UTC(), By: r.caller.name, Reason: reasonOf(scope.Reason),
		EveryHub: scope.Hub == "" && len(r.caller.hubs) == 0 && len(state.Served) == len(state.Hubs),
	}
	// It goes on past a hub that fails.
	paused := sets.New[string]()
	apply := func(names []string) {
		for _, hubName := range sets.List(sets.New(names...).Difference(paused)) {
			err = cmp.Or(err, a.pauseHub(r, hubName, scope, pause))
			paused.Insert(hubName)
		}
	}
	apply(hubs)
	// Brakes hold by cluster. A name that is first reached after this read inherits the pause itself.
	twins, unread := a.Brakes.Twins(r.Context())
	for _, hubName := range hubs {
		apply(twins[hubName])
	}
	// A hub that was added just now may have looked for such a pause too early.
	for _, name := range a.state().Served {
		if !slices.Contains(state.Served, name) {
			err = cmp.Or(err, a.Brakes.Inherit(r.Context(), name))
		}
	}
	if err := cmp.Or(err, unread); err != nil {
		return apiv1.Status{}, err
	}
	return a.status(r, hubs)
}

func (a *api) hubsToPause(r *request, scope apiv1.Scope) ([]string, error) {
	if err := onlyScope(scope); err != nil {
		return nil, err
	}
	configured := a.rulesFor(r.caller).Get(scope.Rule)
	if scope.Rule != "" && configured == nil {
		return nil, a.unknownRule(r.caller, scope.Rule)
	}
	hubs, err := a.hubsFor(r, scope.Hub)
	if err != nil {
		return nil, err
	}
	if configured != nil && scope.Hub == "" {
		hubs = slices.DeleteFunc(hubs, func(name string) bool { return !configured.Reaches(name) })
	}
	if len(hubs) == 0 {
		return nil, coversNoHub(r.caller)
	}
	return hubs, nil
}

func (a *api) pauseHub(r *request, hubName string, scope apiv1.Scope, pause brake.Pause) error {
	if err := a.Brakes.Pause(r.Context(), hubName, cmp.Or(scope.Rule, apiv1.EveryRule), pause); err != nil {
		return err
	}
	// The pause comes before its event: a full log must not keep anyone from stopping.
	if err := a.logOperator(r, events.OperatorPause, operatorData(r, hubName, scope)); err != nil {
		return apiv1.Errorf(http.StatusServiceUnavailable, "hub %s is paused, but that could not be logged: %v",
			hubName, err)
	}
	return nil
}

const maxReason = 500

// reasonOf bounds the reason that a person has given.
func reasonOf(given string) string { return text.Clip(given, maxReason) }

// operatorData says who has asked for something on a hub, and why.
func operatorData(r *request, hubName string, scope apiv1.Scope) events.Data {
	data := events.Data{Hub: hubName, Actor: r.caller.name, Detail: reasonOf(scope.Reason)}
	if scope.Rule != "" {
		data.Task = &events.Task{Rule: scope.Rule}
	}
	return data
}

func (a *api) logOperator(r *request, kind events.Type, data events.Data) error {
	return a.Bus.Publish(r.Context(), events.New(kind, data, rand.Text()))
}

// onlyScope refuses the fields that only a resume takes.
func onlyScope(scope apiv1.Scope) error {
	if scope.ID != "" || scope.DryRun || scope.Digest != "" {
		return apiv1.Errorf(http.StatusBadRequest, "only a resume takes id, dryRun or digest")
	}
	return nil
}

func coversNoHub(who caller) error {
	return apiv1.Errorf(http.StatusNotFound,
		"nothing has changed: this covers none of the hubs that %s can use here", who)
}

// knowsOf reports whether a caller may hear of a rule: all but those that run only on other hubs.
func knowsOf(who caller, rules rule.Set, name string) bool {
	r := rules.Get(name)
	return r == nil || len(who.hubs) == 0 || slices.ContainsFunc(who.hubs, r.Reaches)
}

// rulesFor returns the rules that a caller may hear of. To that caller, the others do not exist.
func (a *api) rulesFor(who caller) rule.Set {
	rules := a.state().Rules
	return rules.Where(func(r *rule.Rule) bool { return knowsOf(who, rules, r.Name) })
}

func (a *api) unknownRule(who caller, name string) error {
	hint := text.Suggest(name, a.rulesFor(who).Written().Names())
	return apiv1.Errorf(http.StatusNotFound, "there is no rule %q; %s", text.Clip(name, 100), hint)
}
