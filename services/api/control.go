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
	if scope.Rule != "" && a.state().Rules.Get(scope.Rule) == nil {
		return apiv1.Status{}, a.unknownRule(scope.Rule)
	}
	state := a.state()
	stop := brake.Stop{
		Since: time.Now().UTC(), By: r.caller.name, Reason: text.Clip(scope.Reason, maxReason),
		EveryHub: scope.Hub == "" && len(r.caller.hubs) == 0 && len(state.Served) == len(state.Hubs),
	}
	status, err := a.brake(r, scope, events.OperatorPause, func(hubName, ruleName string, log func() error) error {
		if _, err := a.Brakes.Pause(r.Context(), hubName, ruleName, stop); err != nil {
			return err
		}
		// The pause comes before its event: a full log must not keep anyone from stopping.
		if err := log(); err != nil {
			return apiv1.Errorf(http.StatusServiceUnavailable, "hub %s is paused, but that could not be logged: %v",
				hubName, err)
		}
		return nil
	})
	// A hub that was added just now may have looked for such a pause too early.
	for _, name := range a.state().Served {
		if !slices.Contains(state.Served, name) {
			err = cmp.Or(err, a.Brakes.Inherit(r.Context(), name))
		}
	}
	return status, err
}

func (a *api) resume(r *request, scope apiv1.Scope) (apiv1.Status, error) {
	return a.brake(r, scope, events.OperatorResume, func(hubName, ruleName string, log func() error) error {
		state, err := a.Brakes.Read(r.Context(), hubName)
		if err != nil {
			return err
		}
		_, paused := state.Pauses[ruleName]
		_, open := state.Breakers[ruleName]
		if scope.Rule != "" && !paused && !open && a.state().Rules.Get(ruleName) == nil {
			return a.unknownRule(ruleName)
		}
		if err := log(); err != nil {
			return err
		}
		_, err = a.Brakes.Resume(r.Context(), hubName, ruleName)
		return err
	})
}

const maxReason = 500

func (a *api) unknownRule(name string) error {
	hint := text.Suggest(name, a.state().Rules.Written().Names())
	return apiv1.Errorf(http.StatusNotFound, "there is no rule %q; %s", name, hint)
}

// brake applies a change to every hub in scope, also past one that fails.
func (a *api) brake(
	r *request, scope apiv1.Scope, kind events.Type, change func(hubName, ruleName string, log func() error) error,
) (apiv1.Status, error) {
	hubs, err := a.hubsFor(r, scope.Hub)
	if err != nil {
		return apiv1.Status{}, err
	}
	data := events.Data{Actor: r.caller.name, Detail: text.Clip(scope.Reason, maxReason)}
	ruleName := apiv1.EveryRule
	if scope.Rule != "" {
		data.Task = &events.Task{Rule: scope.Rule}
		ruleName = scope.Rule
	}
	if configured := a.state().Rules.Get(scope.Rule); configured != nil && scope.Hub == "" {
		hubs = slices.DeleteFunc(hubs, func(name string) bool { return !configured.Reaches(name) })
	}
	if len(hubs) == 0 {
		return apiv1.Status{}, apiv1.Errorf(http.StatusNotFound,
			"nothing has changed: this covers none of the hubs that %s can use here", r.caller)
	}
	changed := sets.New[string]()
	apply := func(names []string) {
		for _, hubName := range sets.List(sets.New(names...).Difference(changed)) {
			data.Hub = hubName
			log := func() error { return a.Bus.Publish(r.Context(), events.New(kind, data, rand.Text())) }
			err = cmp.Or(err, change(hubName, ruleName, log))
			changed.Insert(hubName)
		}
	}
	apply(hubs)
	// Brakes hold by cluster. A name that is first reached after this read inherits the pause itself.
	twins, unread := a.Brakes.Twins(r.Context())
	for _, hubName := range hubs {
		apply(twins[hubName])
	}
	if err := cmp.Or(err, unread); err != nil {
		return apiv1.Status{}, err
	}
	return a.status(r, hubs)
}
