package api

import (
	"crypto/rand"
	"net/http"
	"slices"
	"time"

	"github.com/sexton-hq/sexton/events"
	"github.com/sexton-hq/sexton/internal/apiv1"
	"github.com/sexton-hq/sexton/internal/safety/brake"
	"github.com/sexton-hq/sexton/internal/task"
	"github.com/sexton-hq/sexton/internal/text"
)

func (a *api) controlRoutes() []route {
	return []route{
		steer(a, "retry", "Try a task again now", func(r *request, t *task.Task, _ apiv1.None) (*task.Task, error) {
			return a.Tasks.Retry(r.Context(), t.Hub, t.ID, r.caller.name)
		}),
		steer(a, "skip", "End a task with its work undone, and release its finalizer", func(r *request, t *task.Task, _ apiv1.None) (*task.Task, error) {
			if !t.RunsUnder(a.Config.Rule(t.Rule)) {
				return a.Tasks.SkipRemoved(r.Context(), t.Hub, t.ID, r.caller.name)
			}
			return a.Tasks.Skip(r.Context(), t.Hub, t.ID, r.caller.name)
		}),
		steer(a, "approve", "Let a held task go on", func(r *request, t *task.Task, shown apiv1.Approval) (*task.Task, error) {
			return a.Tasks.Approve(r.Context(), t.Hub, t.ID, r.caller.name, shown.Reason, shown.Message)
		}),
		steer(a, "release", "Force one finalizer off the objects that block a task", func(r *request, t *task.Task, body apiv1.Release) (*task.Task, error) {
			return a.Tasks.Release(r.Context(), t.Hub, t.ID, r.caller.name, body.Finalizer, body.Shown)
		}),
		post(route{path: "/v1/pause", summary: "Stop changes: everywhere, on a hub, or of a rule", role: admin}, a.pause),
		post(route{path: "/v1/resume", summary: "Lift pauses and close breakers", role: admin}, a.resume),
		get(route{path: "/v1/status", summary: "Get each hub's health, brakes and task counts", query: map[string]string{"hub": "Only this hub"}},
			func(r *request) (apiv1.Status, error) {
				hubs, err := a.hubsFor(r, r.param("hub"))
				if err != nil {
					return apiv1.Status{}, err
				}
				return a.status(r.Context(), hubs)
			}),
	}
}

// steer returns the route for something that an admin does to one task.
func steer[Body any](a *api, verb, summary string, do func(*request, *task.Task, Body) (*task.Task, error)) route {
	return post(route{path: "/v1/tasks/{id}/" + verb, summary: summary, role: admin}, func(r *request, body Body) (*task.Task, error) {
		t, err := a.getTask(r)
		if err != nil {
			return nil, err
		}
		return do(r, t, body)
	})
}

func (a *api) pause(r *request, scope apiv1.Scope) (apiv1.Status, error) {
	if scope.Rule != "" && a.Config.Rule(scope.Rule) == nil {
		return apiv1.Status{}, a.unknownRule(scope.Rule)
	}
	return a.brake(r, scope, events.OperatorPause, func(hub, rule string, log func() error) error {
		stop := brake.Stop{Since: time.Now().UTC(), By: r.caller.name, Reason: text.Clip(scope.Reason, maxReason)}
		if _, err := a.Brakes.Pause(r.Context(), hub, rule, stop); err != nil {
			return err
		}
		// The pause comes before its event: a full log must not keep anyone from stopping.
		if err := log(); err != nil {
			return apiv1.Errorf(http.StatusServiceUnavailable, "hub %s is paused, but that could not be logged: %v", hub, err)
		}
		return nil
	})
}

func (a *api) resume(r *request, scope apiv1.Scope) (apiv1.Status, error) {
	return a.brake(r, scope, events.OperatorResume, func(hub, rule string, log func() error) error {
		state, err := a.Brakes.Read(r.Context(), hub)
		if err != nil {
			return err
		}
		_, paused := state.Pauses[rule]
		if _, open := state.Breakers[rule]; scope.Rule != "" && !paused && !open && a.Config.Rule(rule) == nil {
			return a.unknownRule(rule)
		}
		if err := log(); err != nil {
			return err
		}
		_, err = a.Brakes.Resume(r.Context(), hub, rule)
		return err
	})
}

const maxReason = 500

func (a *api) unknownRule(name string) error {
	return apiv1.Errorf(http.StatusNotFound, "there is no rule %q; %s", name, text.Suggest(name, a.Config.RuleNames()))
}

// brake applies a change to every hub in scope, also past one that fails.
func (a *api) brake(r *request, scope apiv1.Scope, kind events.Type, change func(hub, rule string, log func() error) error) (apiv1.Status, error) {
	hubs, err := a.hubsFor(r, scope.Hub)
	if err != nil {
		return apiv1.Status{}, err
	}
	data, rule := events.Data{Actor: r.caller.name, Detail: text.Clip(scope.Reason, maxReason)}, brake.EveryRule
	if scope.Rule != "" {
		data.Task, rule = &events.Task{Rule: scope.Rule}, scope.Rule
	}
	if configured := a.Config.Rule(scope.Rule); configured != nil && scope.Hub == "" {
		hubs = slices.DeleteFunc(hubs, func(hub string) bool { return !configured.AppliesTo(hub) })
	}
	for _, data.Hub = range hubs {
		log := func() error { return a.Bus.Publish(r.Context(), events.New(kind, data, rand.Text())) }
		if failure := change(data.Hub, rule, log); err == nil {
			err = failure
		}
	}
	if err != nil {
		return apiv1.Status{}, err
	}
	return a.status(r.Context(), hubs)
}
